#include "tasks/fit.h"

#include "base/memory.h"

enum {
    SHORTEST_SUGGESTED = 128,
    SUGGESTED_RANK = 16,
};

static bool fits(struct language *language, struct language_plan plan, size_t budget_bytes)
{
    return language_measure(language, &plan).used_bytes <= budget_bytes;
}

/* The largest pass up to the plan's that fits, or else one of the longest sample alone. */
static size_t most_pass_tokens(struct language *language, struct language_plan plan,
                               size_t budget_bytes)
{
    size_t least = plan.longest;
    size_t most = plan.pass_tokens;
    while (least < most) {
        plan.pass_tokens = least + (most - least + 1) / 2;
        if (fits(language, plan, budget_bytes)) {
            least = plan.pass_tokens;
        } else {
            most = plan.pass_tokens - 1;
        }
    }
    return least;
}

/* The same number of passes, of one size, so that none is a small and slow remainder. */
static size_t even_out(const struct fit_request *request, size_t pass_tokens)
{
    size_t pass_count = (request->step_tokens + pass_tokens - 1) / pass_tokens;
    size_t row_count = (request->step_tokens + request->row_tokens - 1) / request->row_tokens;
    size_t even = (row_count + pass_count - 1) / pass_count * request->row_tokens;
    return even < pass_tokens ? even : pass_tokens;
}

/* Adds the least drastic flags that make this model fit, and returns whether there are any. */
static bool suggest_flags(struct language *language, struct language_plan plan, size_t budget_bytes,
                          struct text *flags)
{
    struct language_plan trial = plan;
    trial.pass_tokens = plan.longest;
    while (!fits(language, trial, budget_bytes)) {
        if (trial.recompute != RECOMPUTE_FULL) {
            trial.recompute++;
        } else if (trial.longest / 2 >= SHORTEST_SUGGESTED) {
            trial.longest /= 2;
            trial.pass_tokens = trial.longest;
        } else {
            return false;
        }
    }
    if (trial.recompute != plan.recompute) {
        text_format(flags, " --recompute %s", recompute_names[trial.recompute]);
    }
    if (trial.longest != plan.longest) {
        text_format(flags, " --max-length %zu", trial.longest);
    }
    trial.pass_tokens = plan.pass_tokens;
    text_format(flags, " --micro-batch-tokens %zu",
                most_pass_tokens(language, trial, budget_bytes));
    return true;
}

/* Another way to train the same model. */
struct variant {
    enum precision precision;
    struct tuning tuning;
    struct layout layout;
};

static void spell_variant(const struct language *language, const struct variant *variant,
                          struct text *flags)
{
    if (variant->layout.shard != mesh_layout(language->compute.mesh).shard) {
        text_format(flags, " --fsdp %d", variant->layout.shard);
    }
    if (variant->precision != language->compute.precision) {
        text_append(flags, " --precision bf16");
    }
    if (variant->tuning.lora_rank != language->decoder.tuning.lora_rank) {
        text_append(flags, " --train lora");
    }
}

static bool suggest_variant(const struct language *language, const struct variant *variant,
                            struct language_plan plan, size_t budget_bytes, struct text *flags)
{
    struct mesh *mesh = language->compute.mesh != NULL ? mesh_imagine(&variant->layout, 0) : NULL;
    struct language trial = {
        .decoder = decoder_declare_part(language->decoder.config, &variant->tuning, mesh)};
    trial.compute.mesh = mesh;
    trial.compute.device = language->compute.device;
    trial.compute.fusion = language->compute.fusion;
    trial.compute.precision = variant->precision;
    trial.compute.type = compute_type_for(variant->precision);
    if (language->projection != NULL) {
        trial.projection = projection_create(&language->projection->design);
    }
    struct text own = {0};
    spell_variant(language, variant, &own);
    bool is_found = suggest_flags(&trial, plan, budget_bytes, &own);
    if (is_found) {
        text_separate(flags, ", or with");
        text_append(flags, text_string(&own));
    }
    text_destroy(&own);
    language_destroy(&trial);
    mesh_destroy(mesh);
    return is_found;
}

/* A projector cannot be sharded, nor a model that generates its own data. */
static bool can_shard(const struct language *language)
{
    return language->projection == NULL &&
           (language->training != NULL || language->held_out != NULL);
}

/* Sharding changes nothing that is learnt, so it comes before LoRA and a lower precision. */
static void suggest(const struct language *language, struct language_plan plan, size_t budget_bytes,
                    struct text *flags)
{
    struct variant variant = {language->compute.precision, language->decoder.tuning,
                              mesh_layout(language->compute.mesh)};
    int most_shards = variant.layout.rank_count / variant.layout.tensor;
    bool is_found = suggest_variant(language, &variant, plan, budget_bytes, flags);
    if (can_shard(language) && variant.layout.shard < most_shards) {
        variant.layout.shard = most_shards;
        is_found |= suggest_variant(language, &variant, plan, budget_bytes, flags);
    }
    if (variant.tuning.trains_weights) {
        variant.tuning = (struct tuning){.lora_rank = SUGGESTED_RANK};
        is_found |= suggest_variant(language, &variant, plan, budget_bytes, flags);
    }
    if (!is_found && variant.precision != PRECISION_BF16) {
        variant.precision = PRECISION_BF16;
        suggest_variant(language, &variant, plan, budget_bytes, flags);
    }
}

void fit_describe(const struct arena *arena, struct text *description)
{
    for (size_t use = 0; use < ARENA_USE_COUNT; use++) {
        text_format(description, "%s%s %.3g", use > 0 ? ", " : "", arena_use_names[use],
                    (double)arena->bytes_by_use[use] / GIB);
    }
}

static enum status refuse(struct language *language, struct language_plan plan, size_t budget_bytes,
                          struct error *error)
{
    struct arena needed = language_measure(language, &plan);
    struct text sizes = {0};
    struct text flags = {0};
    fit_describe(&needed, &sizes);
    suggest(language, plan, budget_bytes, &flags);
    error_format(
        error, "the run does not fit: it needs %.1f GiB (%s), and %s has %.1f GiB to give. %s%s",
        (double)needed.used_bytes / GIB, text_string(&sizes), language->compute.device->facts.name,
        (double)budget_bytes / GIB,
        flags.length > 0 ? "It would fit with" : "No setting would fit; take a smaller model",
        text_string(&flags));
    text_destroy(&sizes);
    text_destroy(&flags);
    return STATUS_BAD_INPUT;
}

enum status fit_budget(const struct compute *compute, size_t *budget_bytes, struct error *error)
{
    size_t free_bytes = 0;
    TRY(compute->device->runtime.free_memory(compute->device, &free_bytes, error));
    size_t reserve_bytes = compute_is_cpu(compute) ? 0 : GPU_RESERVE_BYTES;
    *budget_bytes = free_bytes > reserve_bytes ? free_bytes - reserve_bytes : 0;
    return STATUS_OK;
}

enum status fit_plan(struct language *language, const struct fit_request *request,
                     struct language_plan *plan, struct error *error)
{
    bool is_cpu = compute_is_cpu(&language->compute);
    size_t budget_bytes = 0;
    TRY(fit_budget(&language->compute, &budget_bytes, error));

    size_t useful =
        request->step_tokens > request->longest ? request->step_tokens : request->longest;
    *plan = (struct language_plan){useful, request->longest, request->recompute};
    if (request->pass_tokens == 0) {
        /* A host's memory is shared with everything else on it. */
        size_t share_bytes = is_cpu ? budget_bytes / 2 : budget_bytes;
        plan->pass_tokens = even_out(request, most_pass_tokens(language, *plan, share_bytes));
    } else if (request->pass_tokens < request->longest) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "--micro-batch-tokens %zu is less than the longest sample, of %zu tokens; raise "
            "it, or lower --max-length",
            request->pass_tokens, request->longest);
    } else if (request->pass_tokens < useful) {
        plan->pass_tokens = request->pass_tokens;
    }
    return fits(language, *plan, budget_bytes) ? STATUS_OK
                                               : refuse(language, *plan, budget_bytes, error);
}
