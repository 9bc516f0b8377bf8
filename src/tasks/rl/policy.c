#include "tasks/rl/policy.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "train/passes.h"
#include "train/share.h"

struct strand {
    const struct thread *thread;
    double advantage;
};

struct descent {
    const struct policy *policy;
    struct strand *strands;
    size_t strand_count;
    double token_count; /* generated, on all ranks */
    struct work *work;
    struct policy_sums *sums;

    /* For each supervised token of a pass. */
    struct token_odds *odds;
    double *advantages;
};

static enum status fill_batch(struct descent *descent, const size_t *items, size_t count,
                              struct error *error)
{
    struct language *language = descent->policy->language;
    struct batch *batch = &language->batch;
    int32_t *targets = language->sample.targets;
    batch_reset(batch);
    for (size_t item = 0; item < count; item++) {
        const struct strand *strand = &descent->strands[items[item]];
        const struct thread *thread = strand->thread;
        size_t place = batch->supervised_count;
        for (size_t next = 1; next < thread->length; next++) {
            float drawn = thread->log_probabilities[next];
            targets[next - 1] = isnan(drawn) ? NO_TARGET : thread->ids[next];
            if (!isnan(drawn)) {
                descent->odds[place] = (struct token_odds){NAN, drawn, NAN};
                descent->advantages[place++] = strand->advantage;
            }
        }
        batch_add(batch, thread->ids, targets, thread->length - 1, 0);
    }
    return batch_upload(batch, &language->compute, language->decoder.config->padding_id, error);
}

/* Leaves minus each log-probability among the batch's losses, on the host. */
static enum status score(const struct pass *pass, struct batch *batch, struct error *error)
{
    double sum = 0;
    TRY(pass_run(pass, false, error));
    return batch_sum_losses(batch, pass->compute, &sum, error);
}

static enum status score_reference(struct descent *descent, struct pass pass, struct error *error)
{
    struct batch *batch = &descent->policy->language->batch;
    pass.decoder = descent->policy->reference;
    pass.hooks = (struct block_hooks){0};
    TRY(score(&pass, batch, error));
    for (size_t place = 0; place < batch->supervised_count; place++) {
        descent->odds[place].reference = -batch->host.losses[place];
    }
    return STATUS_OK;
}

static enum status weigh_tokens(struct descent *descent, struct error *error)
{
    struct language *language = descent->policy->language;
    struct batch *batch = &language->batch;
    struct policy_sums *sums = descent->sums;
    for (size_t place = 0; place < batch->supervised_count; place++) {
        struct token_odds odds = descent->odds[place];
        odds.now = -batch->host.losses[place];
        struct token_term term =
            objective_term(&descent->policy->objective, descent->advantages[place], odds);
        batch->host.weights[place] = (float)(term.weight / descent->token_count);
        descent->work->loss += term.loss / descent->token_count;
        sums->surprise -= odds.drawn;
        sums->gap += fabs(odds.now - odds.drawn);
        sums->divergence += term.divergence;
        sums->clipped += term.is_clipped;
    }
    return compute_copy(&language->compute, batch->device.weights, batch->host.weights,
                        batch->supervised_count * sizeof(float), error);
}

static enum status run_pass(struct descent *descent, const struct pass *pass, struct error *error)
{
    struct batch *batch = &descent->policy->language->batch;
    struct work *work = descent->work;
    if (descent->policy->reference != NULL) {
        TRY(score_reference(descent, *pass, error));
    }
    TRY(score(pass, batch, error));
    TRY(weigh_tokens(descent, error));
    TRY(pass_loss(pass, true, error));
    TRY(pass_backward(pass, error));
    TRY(pass_embed_backward(pass, error));
    work->tokens += batch->token_count;
    work->supervised_tokens += batch->supervised_count;
    work->flops += decoder_training_flops(pass->decoder, (double)batch->token_count,
                                          (double)batch->supervised_count, batch->pair_count);
    return compute_wait(pass->compute, error); /* the next pass fills the host's arrays again */
}

static enum status run_passes(struct descent *descent, const struct share *share,
                              struct block_hooks hooks, struct error *error)
{
    struct language *language = descent->policy->language;
    struct passes passes = {.workload = &language->workload,
                            .count = share->pass_count,
                            .trains = true,
                            .outer = hooks};
    struct pass pass = {.decoder = &language->decoder,
                        .activations = &language->activations,
                        .batch = &language->batch,
                        .compute = &language->compute,
                        .hooks = passes_hooks(&passes)};
    TRY(passes_begin(&passes, error));
    for (size_t index = 0; index < share->pass_count; index++, pass.accumulates = true) {
        size_t start = share->starts[index];
        TRY(fill_batch(descent, share->items + start, share->starts[index + 1] - start, error));
        TRY(run_pass(descent, &pass, error));
    }
    return passes_end(&passes, descent->work, error);
}

/* The episodes are this rank's own already, so they are dealt as if it were alone. */
static struct share deal(const struct descent *descent)
{
    struct load *loads = memory_allocate(descent->strand_count, sizeof *loads);
    for (size_t index = 0; index < descent->strand_count; index++) {
        size_t size = descent->strands[index].thread->length - 1;
        loads[index] = (struct load){(double)size, size};
    }
    struct share share =
        share_deal(NULL, loads, descent->strand_count, descent->policy->language->pass_tokens);
    free(loads);
    return share;
}

enum status policy_differentiate(const struct policy *policy, const struct episode *episodes,
                                 size_t count, struct block_hooks hooks, struct work *work,
                                 struct policy_sums *sums, struct error *error)
{
    struct language *language = policy->language;
    struct descent descent = {
        .policy = policy,
        .work = work,
        .sums = sums,
        .odds = memory_allocate(language->pass_tokens, sizeof(struct token_odds)),
        .advantages = memory_allocate(language->pass_tokens, sizeof(double)),
    };
    *work = (struct work){.samples = count};
    *sums = (struct policy_sums){0};
    for (const struct episode *episode = episodes; episode < episodes + count; episode++) {
        descent.token_count += (double)episode->generated_count;
        for (size_t index = 0; index < episode->thread_count; index++) {
            struct strand strand = {&episode->threads[index], episode->advantage};
            APPEND(descent.strands, descent.strand_count, strand);
        }
    }
    struct share share = deal(&descent);
    enum status status = mesh_sum(language->compute.mesh, &descent.token_count, 1, error);
    if (status == STATUS_OK) {
        status = run_passes(&descent, &share, hooks, error);
    }
    share_destroy(&share);
    free(descent.strands);
    free(descent.odds);
    free(descent.advantages);
    return status;
}
