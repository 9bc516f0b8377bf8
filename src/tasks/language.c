#include "tasks/language.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/fp8_layout.h"
#include "train/passes.h"
#include "train/share.h"

static enum status fill_batch(struct language *language, const struct hand *hand,
                              const struct share *share, size_t pass, float weight,
                              struct error *error)
{
    struct batch *batch = &language->batch;
    batch_reset(batch);
    for (size_t place = share->starts[pass]; place < share->starts[pass + 1]; place++) {
        size_t index = share->items[place];
        TRY(hand_read(hand, index, &language->sample, error));
        batch_add(batch, language->sample.ids, language->sample.targets, hand_length(hand, index),
                  weight);
    }
    if (language->projection != NULL) {
        TRY(projection_take_inputs(language->projection, &language->compute, batch->host.ids,
                                   batch->token_count, error));
    }
    return batch_upload(batch, &language->compute, language->decoder.config->padding_id, error);
}

static struct share share_of(const struct language *language, const struct hand *hand)
{
    struct load *loads = memory_allocate(hand->count, sizeof *loads);
    for (size_t index = 0; index < hand->count; index++) {
        double length = (double)hand_length(hand, index);
        double flops = decoder_training_flops(&language->decoder, length,
                                              (double)hand_supervised_count(hand, index),
                                              length * (length + 1) / 2);
        loads[index] = (struct load){flops, hand_length(hand, index)};
    }
    struct share share =
        share_deal(language->compute.mesh, loads, hand->count, language->pass_tokens);
    free(loads);
    return share;
}

static enum status run_share(struct language *language, const struct hand *hand,
                             const struct share *share, struct passes *passes, struct work *work,
                             struct error *error)
{
    struct batch *batch = &language->batch;
    struct pass pass = {
        &language->decoder,  &language->activations, batch, &language->compute, false,
        passes_hooks(passes)};
    size_t supervised_count = 0;
    for (size_t index = 0; index < hand->count; index++) {
        supervised_count += hand_supervised_count(hand, index);
    }
    *work = (struct work){0};
    TRY(passes_begin(passes, error));
    for (size_t index = 0; index < share->pass_count; index++, pass.accumulates = true) {
        double loss_sum = 0;
        TRY(fill_batch(language, hand, share, index, 1 / (float)supervised_count, error));
        if (language->projection != NULL) {
            TRY(projection_run_pass(language->projection, &pass, passes->trains, error));
            work->flops += language->projection->flops;
        } else {
            TRY(pass_run(&pass, passes->trains, error));
        }
        TRY(batch_sum_losses(batch, &language->compute, &loss_sum, error));
        work->loss += loss_sum / (double)supervised_count;
        work->samples += batch->sequence_count;
        work->tokens += batch->token_count;
        work->supervised_tokens += batch->supervised_count;
        work->flops += decoder_training_flops(&language->decoder, (double)batch->token_count,
                                              (double)batch->supervised_count, batch->pair_count);
    }
    return passes_end(passes, work, error);
}

static enum status run_passes(struct language *language, const struct hand *hand, bool trains,
                              struct block_hooks hooks, struct work *work, struct error *error)
{
    struct share share = share_of(language, hand);
    struct passes passes = {.workload = &language->workload,
                            .count = share.pass_count,
                            .trains = trains,
                            .outer = hooks};
    enum status status = run_share(language, hand, &share, &passes, work, error);
    share_destroy(&share);
    return status;
}

static enum status differentiate(struct workload *workload, struct cursor *cursor,
                                 struct block_hooks hooks, struct work *work, struct error *error)
{
    struct language *language = (struct language *)workload;
    struct hand hand = feed_deal(language->training, cursor);
    return run_passes(language, &hand, true, hooks, work, error);
}

static enum status evaluate(struct workload *workload, struct block_hooks hooks, struct work *work,
                            struct error *error)
{
    struct language *language = (struct language *)workload;
    struct hand hand = feed_all(language->held_out);
    return run_passes(language, &hand, false, hooks, work, error);
}

enum status language_declare(struct language *language, struct device *device,
                             enum precision precision, const struct decoder_config *config,
                             const struct tuning *tuning, struct error *error)
{
    language->decoder = decoder_declare_part(config, tuning, language->mesh);
    TRY(compute_open(&language->compute, device, precision, error));
    language->compute.mesh = language->mesh;
    return decoder_check(config, &language->compute, error);
}

static void lay_out(struct language *language, const struct language_plan *plan,
                    struct arena *arena)
{
    struct compute *compute = &language->compute;
    struct decoder *decoder = &language->decoder;
    struct activation_plan activations = {
        .token_capacity = batch_rows(compute, plan->pass_tokens),
        .longest = plan->longest,
        .recompute = plan->recompute,
        .has_backward = decoder->tuning.trains_weights || decoder->tuning.lora_rank > 0,
    };
    if (language->projection != NULL) {
        activations.has_backward = language->projection->design.trains;
        projection_lay_out(language->projection, compute, activations.token_capacity, arena);
    }
    parameters_lay_out_among(&decoder->parameters, compute->type, compute->mesh, arena);
    optimizer_lay_out(&language->optimizer, arena);
    activations_lay_out(&language->activations, decoder, compute, &activations, arena);
    batch_lay_out(&language->batch, activations.token_capacity, arena);
    compute_lay_out(compute, arena);
}

struct arena language_measure(struct language *language, const struct language_plan *plan)
{
    struct arena dry = {0};
    lay_out(language, plan, &dry);
    return dry;
}

enum status language_allocate(struct language *language, const struct language_plan *plan,
                              struct error *error)
{
    struct compute *compute = &language->compute;
    void *memory = NULL;
    TRY(compute->device->runtime.allocate(compute->device, MEMORY_DEVICE,
                                          language_measure(language, plan).used_bytes, &memory,
                                          error));
    language->arena = (struct arena){.base = memory};
    lay_out(language, plan, &language->arena);
    language->pass_tokens = plan->pass_tokens;
    language->sample = (struct sample_buffer){memory_allocate(plan->longest, sizeof(int32_t)),
                                              memory_allocate(plan->longest, sizeof(int32_t)),
                                              memory_allocate(plan->longest, sizeof(uint8_t))};
    language->workload = (struct workload){compute, &language->decoder.parameters, differentiate,
                                           language->held_out != NULL ? evaluate : NULL};
    if (language->projection != NULL) {
        language->workload.parameters = &language->projection->projector.parameters;
        TRY(projection_prepare(language->projection, compute, error));
    }
    TRY(fp8_prepare(&language->decoder, compute, error));
    TRY(batch_open(&language->batch, compute, error));
    return activations_prepare(&language->activations, &language->decoder, compute, error);
}

void language_destroy(struct language *language)
{
    struct device *device = language->compute.device;
    batch_close(&language->batch, &language->compute);
    if (language->arena.base != NULL) {
        device->runtime.release(device, MEMORY_DEVICE, language->arena.base);
    }
    free(language->sample.ids);
    free(language->sample.targets);
    free(language->sample.marks);
    activations_destroy(&language->activations);
    projection_destroy(language->projection);
    decoder_destroy(&language->decoder);
    compute_close(&language->compute);
    *language = (struct language){0};
}
