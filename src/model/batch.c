#include "model/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/counts.h"
#include "base/memory.h"
#include "model/split.h"

enum {
    ARRAY_COUNT = 9,
    SPARE_OFFSETS = 2, /* the end, and the tail's sequence */
    RUN_STEP = 16,     /* a rank's rows are a multiple of this, as every bucket is */
    DIGIT_BITS = 11,   /* two digits cover the largest vocabulary that a config may have */
    DIGIT_COUNT = 1 << DIGIT_BITS,
};

static size_t size_bytes_of(const struct batch *batch)
{
    return (ARRAY_COUNT * batch->capacity + SPARE_OFFSETS) * sizeof(int32_t);
}

static struct batch_arrays arrays_in(void *memory, size_t capacity)
{
    size_t array_bytes = capacity * sizeof(int32_t);
    return (struct batch_arrays){
        .ids = memory,
        .positions = arena_within(memory, array_bytes),
        .places = arena_within(memory, 2 * array_bytes),
        .order = arena_within(memory, 3 * array_bytes),
        .rows = arena_within(memory, 4 * array_bytes),
        .targets = arena_within(memory, 5 * array_bytes),
        .weights = arena_within(memory, 6 * array_bytes),
        .losses = arena_within(memory, 7 * array_bytes),
        .offsets = arena_within(memory, 8 * array_bytes),
    };
}

size_t batch_rows(const struct compute *compute, size_t token_count)
{
    struct work_split split = split_of(compute->mesh);
    size_t step = RUN_STEP * split_run_count(&split);
    return round_up(compute_bucket(compute, token_count > 0 ? token_count : 1), step);
}

void batch_lay_out(struct batch *batch, size_t capacity, struct arena *arena)
{
    batch->capacity = capacity;
    batch->device = arrays_in(arena_take(arena, ARENA_SCRATCH, size_bytes_of(batch), 1), capacity);
}

enum status batch_open(struct batch *batch, struct compute *compute, struct error *error)
{
    void *memory = NULL;
    TRY(compute->device->runtime.allocate(compute->device, MEMORY_HOST, size_bytes_of(batch),
                                          &memory, error));
    batch->host = arrays_in(memory, batch->capacity);
    batch_reset(batch);
    return STATUS_OK;
}

void batch_close(struct batch *batch, struct compute *compute)
{
    if (batch->host.ids != NULL) {
        compute->device->runtime.release(compute->device, MEMORY_HOST, batch->host.ids);
    }
    batch->host = (struct batch_arrays){0};
}

void batch_reset(struct batch *batch)
{
    batch->token_count = 0;
    batch->sequence_count = 0;
    batch->supervised_count = 0;
    batch->pair_count = 0;
    batch->host.offsets[0] = 0;
}

void batch_add(struct batch *batch, const int32_t *ids, const int32_t *targets, size_t length,
               float weight)
{
    struct batch_arrays *host = &batch->host;
    for (size_t position = 0; position < length; position++) {
        size_t token = batch->token_count++;
        host->ids[token] = ids[position];
        host->positions[token] = (int32_t)position;
        host->places[token] = -1;
        if (targets[position] != NO_TARGET) {
            size_t place = batch->supervised_count++;
            host->places[token] = (int32_t)place;
            host->rows[place] = (int32_t)token;
            host->targets[place] = targets[position];
            host->weights[place] = weight;
        }
    }
    host->offsets[++batch->sequence_count] = (int32_t)batch->token_count;
    batch->pair_count += (double)length * (double)(length + 1) / 2;
}

static void fill_tail(struct batch *batch, size_t row_count)
{
    struct batch_arrays *host = &batch->host;
    for (size_t token = batch->token_count; token < row_count; token++) {
        host->ids[token] = 0;
        host->positions[token] = 0;
        host->places[token] = -1;
    }
    host->offsets[batch->sequence_count + 1] = (int32_t)row_count;
}

/* Moves the run that starts at `first_row`, and its supervised tokens, to the front. */
static void keep_run(struct batch *batch, size_t first_row)
{
    struct batch_arrays *host = &batch->host;
    memmove(host->ids, host->ids + first_row, batch->row_count * sizeof *host->ids);
    batch->loss_count = 0;
    for (size_t row = 0; row < batch->row_count; row++) {
        int32_t old_place = host->places[first_row + row];
        host->places[row] = -1;
        if (old_place >= 0) {
            size_t place = batch->loss_count++;
            host->places[row] = (int32_t)place;
            host->rows[place] = (int32_t)row;
            host->targets[place] = host->targets[old_place];
            host->weights[place] = host->weights[old_place];
        }
    }
}

static void fill_supervised_tail(struct batch *batch, const struct compute *compute)
{
    struct batch_arrays *host = &batch->host;
    size_t bucket = compute_bucket(compute, batch->loss_count > 0 ? batch->loss_count : 1);
    batch->supervised_row_count = least_of(bucket, batch->row_count);
    for (size_t place = batch->loss_count; place < batch->supervised_row_count; place++) {
        host->rows[place] = -1;
        host->targets[place] = NO_TARGET;
        host->weights[place] = 0;
    }
}

/* One stable pass of a radix sort. The device waits for the sort, and qsort is far slower. */
static void sort_by_digit(const int32_t *ids, const int32_t *tokens, size_t count, int shift,
                          int32_t *sorted)
{
    size_t starts[DIGIT_COUNT + 1] = {0};
    for (size_t index = 0; index < count; index++) {
        starts[(ids[tokens[index]] >> shift) % DIGIT_COUNT + 1]++;
    }
    for (size_t digit = 1; digit < DIGIT_COUNT; digit++) {
        starts[digit] += starts[digit - 1];
    }
    for (size_t index = 0; index < count; index++) {
        sorted[starts[(ids[tokens[index]] >> shift) % DIGIT_COUNT]++] = tokens[index];
    }
}

size_t batch_order_by_id(const int32_t *ids, size_t token_count, int32_t padding_id, int32_t *order)
{
    size_t count = 0;
    for (size_t token = 0; token < token_count; token++) {
        if (ids[token] != padding_id) {
            order[count++] = (int32_t)token;
        }
    }
    int32_t *halfway = memory_allocate(count, sizeof *halfway);
    sort_by_digit(ids, order, count, 0, halfway);
    sort_by_digit(ids, halfway, count, DIGIT_BITS, order);
    free(halfway);
    return count;
}

enum status batch_upload(struct batch *batch, struct compute *compute, int32_t padding_id,
                         struct error *error)
{
    struct work_split split = split_of(compute->mesh);
    size_t all_rows = batch_rows(compute, batch->token_count);
    fill_tail(batch, all_rows);
    batch->row_count = all_rows / split_run_count(&split);
    batch->loss_count = batch->supervised_count;
    size_t first_row = split_run_index(&split) * batch->row_count;
    if (batch->row_count < all_rows) {
        keep_run(batch, first_row);
    }
    fill_supervised_tail(batch, compute);

    size_t left = batch->token_count > first_row ? batch->token_count - first_row : 0;
    size_t real_count = least_of(left, batch->row_count);
    batch->order_count =
        batch_order_by_id(batch->host.ids, real_count, padding_id, batch->host.order);
    return compute_feed(compute, batch->device.ids, batch->host.ids, size_bytes_of(batch), error);
}

enum status batch_sum_losses(struct batch *batch, struct compute *compute, double *sum,
                             struct error *error)
{
    TRY(compute_copy(compute, batch->host.losses, batch->device.losses,
                     batch->supervised_row_count * sizeof(float), error));
    TRY(compute_wait(compute, error));
    *sum = 0;
    for (size_t place = 0; place < batch->loss_count; place++) {
        *sum += batch->host.losses[place];
    }
    return STATUS_OK;
}
