#include "model/translator/pair_batch.h"

#include <string.h>

#include "model/batch.h"

/* Points one set of arrays, the host's or the device's, into `memory`, and returns their size. The
 * dropout's key comes first, and the losses last. */
static size_t cut(struct pair_batch *batch, enum memory_place place, void *memory)
{
    bool is_host = place == MEMORY_HOST;
    struct pair_arrays *arrays = is_host ? &batch->host : &batch->device;
    struct arena arena = {.base = memory};
    size_t rows = batch->target.capacity;
    arrays->dropout_key = arena_take(&arena, ARENA_SCRATCH, 1, sizeof(uint64_t));
    sentences_cut(&batch->source, place, &arena);
    sentences_cut(&batch->target, place, &arena);
    arrays->targets = arena_take(&arena, ARENA_SCRATCH, rows, sizeof(int32_t));
    arrays->weights = arena_take(&arena, ARENA_SCRATCH, rows, sizeof(float));
    arrays->losses = arena_take(&arena, ARENA_SCRATCH, rows, sizeof(float));
    arrays->smoothed_losses = arena_take(&arena, ARENA_SCRATCH, rows, sizeof(float));
    return arena.used_bytes;
}

void pair_batch_lay_out(struct pair_batch *batch, const struct compute *compute,
                        size_t source_capacity, size_t target_capacity, struct arena *arena)
{
    batch->source.capacity = compute_bucket(compute, source_capacity);
    batch->target.capacity = compute_bucket(compute, target_capacity);
    batch->size_bytes = cut(batch, MEMORY_DEVICE, NULL);
    cut(batch, MEMORY_DEVICE, arena_take(arena, ARENA_SCRATCH, batch->size_bytes, 1));
}

enum status pair_batch_open(struct pair_batch *batch, struct compute *compute, struct error *error)
{
    void *memory = NULL;
    TRY(compute->device->runtime.allocate(compute->device, MEMORY_HOST, batch->size_bytes, &memory,
                                          error));
    cut(batch, MEMORY_HOST, memory);
    pair_batch_reset(batch);
    return STATUS_OK;
}

void pair_batch_close(struct pair_batch *batch, struct compute *compute)
{
    if (batch->host.dropout_key != NULL) {
        compute->device->runtime.release(compute->device, MEMORY_HOST, batch->host.dropout_key);
    }
    cut(batch, MEMORY_HOST, NULL);
}

void pair_batch_reset(struct pair_batch *batch)
{
    sentences_reset(&batch->source);
    sentences_reset(&batch->target);
    batch->counts = (struct translator_counts){0};
    batch->is_sealed = false;
}

void pair_batch_add(struct pair_batch *batch, const int32_t *source, size_t source_length,
                    const int32_t *target, size_t target_length)
{
    memcpy(sentences_add(&batch->source, source_length), source, source_length * sizeof *source);
    memcpy(batch->host.targets + batch->target.token_count, target, target_length * sizeof *target);
    int32_t *input = sentences_add(&batch->target, target_length);
    input[0] = TRANSLATOR_EOS_ID;
    memcpy(input + 1, target, (target_length - 1) * sizeof *target);

    double sources = (double)source_length;
    double targets = (double)target_length;
    batch->counts.source_tokens += sources;
    batch->counts.target_tokens += targets;
    batch->counts.source_pairs += sources * sources;
    batch->counts.target_pairs += targets * (targets + 1) / 2;
    batch->counts.cross_pairs += targets * sources;
}

void pair_batch_seal(struct pair_batch *batch, const struct compute *compute)
{
    if (!batch->is_sealed) {
        sentences_seal(&batch->source, compute);
        sentences_seal(&batch->target, compute);
        sentences_round(&batch->source);
        sentences_round(&batch->target);
        batch->is_sealed = true;
    }
}

enum status pair_batch_upload(struct pair_batch *batch, struct compute *compute, float weight,
                              uint64_t dropout_key, struct error *error)
{
    struct pair_arrays *host = &batch->host;
    pair_batch_seal(batch, compute);
    *host->dropout_key = dropout_key;
    for (size_t row = 0; row < batch->target.token_count; row++) {
        host->weights[row] = weight;
    }
    for (size_t row = batch->target.token_count; row < batch->target.row_count; row++) {
        host->targets[row] = NO_TARGET;
        host->weights[row] = 0;
    }
    size_t size_bytes = (size_t)((char *)host->losses - (char *)host->dropout_key);
    return compute_feed(compute, batch->device.dropout_key, host->dropout_key, size_bytes, error);
}

enum status pair_batch_fetch_losses(const struct pair_batch *batch, struct compute *compute,
                                    struct error *error)
{
    const struct pair_arrays *host = &batch->host;
    size_t length = (size_t)(host->smoothed_losses - host->losses) + batch->target.token_count;
    TRY(compute_copy(compute, host->losses, batch->device.losses, length * sizeof(float), error));
    return compute_mark(compute, error);
}

enum status pair_batch_sum_losses(struct pair_batch *batch, struct compute *compute,
                                  struct pair_losses *sums, struct error *error)
{
    struct pair_arrays *host = &batch->host;
    size_t count = batch->target.token_count;
    TRY(compute_wait_for_mark(compute, error));
    *sums = (struct pair_losses){0};
    for (size_t row = 0; row < count; row++) {
        sums->nll += host->losses[row];
        sums->smoothed += host->smoothed_losses[row];
    }
    return STATUS_OK;
}
