#include "tasks/inference_limits.h"

#include <inttypes.h>

#include "base/counts.h"
#include "base/memory.h"
#include "tasks/fit.h"

static const struct defaults {
    size_t most_sequences;
    size_t most_step_tokens;
    double cache_share; /* of the memory that is left */
    size_t most_cache_bytes;
} gpu_defaults = {1024, 8192, 0.9, SIZE_MAX}, cpu_defaults = {256, 512, 0.5, 4 * GIB};

static const struct defaults *defaults_of(const struct inference *inference)
{
    return compute_is_cpu(&inference->compute) ? &cpu_defaults : &gpu_defaults;
}

enum status inference_check_limits(const struct inference_settings *settings, struct error *error)
{
    const struct {
        const char *flag;
        int64_t value;
        int64_t least;
        int64_t most;
    } ranges[] = {
        {"max-model-len", settings->most_length, 2, INT32_MAX},
        {"max-num-seqs", settings->most_sequences, 1, 1 << 15},
        {"max-num-batched-tokens", settings->most_step_tokens, 1, 1 << 20},
        {"kv-blocks", settings->block_count, 1, INT32_MAX},
        {"block-size", settings->block_size, 1, 1 << 12},
    };
    for (size_t index = 0; index < COUNT_OF(ranges); index++) {
        int64_t value = ranges[index].value;
        if (value >= 0 && (value < ranges[index].least || value > ranges[index].most)) {
            return FAIL(error, STATUS_BAD_INPUT, "--%s must be from %" PRId64 " to %" PRId64,
                        ranges[index].flag, ranges[index].least, ranges[index].most);
        }
    }
    if ((settings->block_size & (settings->block_size - 1)) != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--block-size must be a power of two");
    }
    return STATUS_OK;
}

static size_t choose(int64_t flag, size_t demand, size_t usual)
{
    if (flag > 0) {
        return (size_t)flag;
    }
    return demand > 0 ? least_of(demand, usual) : usual;
}

enum status inference_choose_limits(struct inference *inference, struct inference_demand demand,
                                    struct error *error)
{
    const struct inference_settings *settings = inference->settings;
    const struct defaults *defaults = defaults_of(inference);
    size_t most_positions = inference->config.most_positions;
    size_t length = choose(settings->most_length, demand.most_length, most_positions);
    size_t sequences =
        choose(settings->most_sequences, demand.most_sequences, defaults->most_sequences);
    if (length > most_positions) {
        return FAIL(error, STATUS_BAD_INPUT, "--max-model-len is above the model's %zu positions",
                    most_positions);
    }
    /* When all are decoding, there must still be room to prefill. */
    size_t step_tokens =
        2 * sequences > defaults->most_step_tokens ? 2 * sequences : defaults->most_step_tokens;
    inference->limits = (struct engine_settings){
        .block_size = (size_t)settings->block_size,
        .most_sequences = sequences,
        .most_step_tokens = choose(settings->most_step_tokens, sequences * length, step_tokens),
        .most_length = length,
        .caches_prefixes = !settings->forgoes_prefix_cache,
        .uses_graphs = !settings->forgoes_graphs,
    };
    return STATUS_OK;
}

/* Never more than the running sequences could fill. */
static size_t usual_block_count(const struct inference *inference, size_t left_bytes,
                                size_t block_bytes)
{
    const struct defaults *defaults = defaults_of(inference);
    const struct engine_settings *limits = &inference->limits;
    size_t share_bytes = (size_t)(defaults->cache_share * (double)left_bytes);
    size_t fitting = least_of(share_bytes, defaults->most_cache_bytes) / block_bytes;
    size_t useful = limits->most_sequences * (limits->most_length / limits->block_size + 1);
    return least_of(least_of(fitting, useful), INT32_MAX / limits->block_size);
}

enum status inference_size_cache(struct inference *inference, size_t other_bytes,
                                 struct error *error)
{
    const struct inference_settings *settings = inference->settings;
    struct engine_settings *limits = &inference->limits;
    size_t budget_bytes = 0;
    TRY(fit_budget(&inference->compute, &budget_bytes, error));
    size_t left_bytes = budget_bytes > other_bytes ? budget_bytes - other_bytes : 0;
    size_t block_bytes =
        engine_block_bytes(&inference->config, inference->compute.type, limits->block_size);
    limits->block_count =
        choose(settings->block_count, 0, usual_block_count(inference, left_bytes, block_bytes));
    if (limits->block_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the model does not fit: it needs %.1f GiB before any cache, and %s has %.1f "
                    "GiB to give; try --precision bf16, or a lower --max-num-batched-tokens",
                    (double)other_bytes / GIB, inference->venue.subject.model,
                    (double)budget_bytes / GIB);
    }
    if (limits->block_count > left_bytes / block_bytes) {
        return FAIL(error, STATUS_BAD_INPUT, "--kv-blocks is above the %zu that fit on %s",
                    left_bytes / block_bytes, inference->venue.subject.model);
    }
    size_t held_length = limits->block_count * limits->block_size;
    if (settings->most_length > 0 && limits->most_length > held_length) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--max-model-len is above the %zu tokens that the cache holds; lower it, or "
                    "raise --kv-blocks",
                    held_length);
    }
    limits->most_length = least_of(limits->most_length, held_length);
    return STATUS_OK;
}
