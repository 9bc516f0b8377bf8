/* The paged cache, and attention over it.
 *
 * A task takes a band of one sequence's queries for one key head. A row of the band is one query
 * head of one token, so even a single token's group shares the keys that are gathered. Keys lie
 * along the lanes of a panel. A row meets the same panels whatever else its step holds, so its bits
 * do not depend on how a prompt was cut into chunks. */
#include <omp.h>

#include "device/cpu/kernels/sample.h"
#include "device/cpu/kernels/softmax.h"
#include "device/cpu/kernels/tile.h"

#define BAND_ROWS ((size_t)96)

static enum status check(const struct device *device, const struct paged_cache *cache,
                         struct error *error)
{
    TRY(paged_cache_check_block_size(cache, error));
    return device->backend->attention->check(device, &cache->shape, error);
}

static struct row head_of(const struct attention_shape *shape, struct heads heads, size_t token,
                          size_t head)
{
    return row_at(heads.elements, shape->type, token * heads.stride + head * shape->head_size,
                  shape->head_size);
}

static struct row cached_head(const struct paged_cache *cache, const void *part, size_t slot,
                              size_t key_head)
{
    return row_at(part, cache->shape.type, paged_cache_index(cache, slot, key_head),
                  cache->shape.head_size);
}

static enum status store(struct stream *stream, const struct paged_store_args *args,
                         struct error *error)
{
    const struct paged_cache *cache = &args->cache;
    const struct attention_shape *shape = &cache->shape;
    TRY(check(stream->device, cache, error));
#pragma omp parallel for num_threads(threads_for(stream, args->token_count * args->keys.stride))
    for (size_t token = 0; token < args->token_count; token++) {
        for (size_t head = 0; head < shape->key_heads && args->slots[token] >= 0; head++) {
            size_t slot = (size_t)args->slots[token];
            row_copy(cached_head(cache, cache->keys, slot, head),
                     head_of(shape, args->keys, token, head));
            row_copy(cached_head(cache, cache->values, slot, head),
                     head_of(shape, args->values, token, head));
        }
    }
    return STATUS_OK;
}

struct band {
    const struct paged_attention_args *args;
    const struct paged_sequence *sequence;
    size_t key_head;
    size_t group_size;
    size_t first_row;
    size_t row_count;
    size_t stride; /* of heads that have been widened */
};

/* The softmax of each row, over the keys so far. */
struct workspace {
    float queries[BAND_ROWS * CPU_LARGEST_HEAD];
    float outputs[BAND_ROWS * CPU_LARGEST_HEAD]; /* not yet divided by the sums */
    vector sums[BAND_ROWS];
    float largest[BAND_ROWS]; /* score, before scaling */
    float scores[BAND_ROWS * PANEL];
    float gathered[PANEL * CPU_LARGEST_HEAD];
    float key_panel[CPU_LARGEST_HEAD * PANEL];
};

static struct row band_head(const struct band *band, struct heads heads, size_t row)
{
    size_t token = (size_t)band->sequence->first_token + (band->first_row + row) / band->group_size;
    size_t head = band->key_head * band->group_size + (band->first_row + row) % band->group_size;
    return head_of(&band->args->cache.shape, heads, token, head);
}

static size_t keys_seen_by(const struct band *band, size_t row)
{
    size_t prefix_length = (size_t)(band->sequence->length - band->sequence->query_count);
    return prefix_length + (band->first_row + row) / band->group_size + 1;
}

static struct row widened(const struct band *band, const float *matrix, size_t row)
{
    return row_of_floats(matrix + row * band->stride, band->args->cache.shape.head_size);
}

/* Widens `count` heads of one part of the cache. */
static struct block gather(const struct band *band, const void *part, size_t first_key,
                           size_t count, float *target)
{
    const struct paged_cache *cache = &band->args->cache;
    const int32_t *blocks = band->args->blocks + band->sequence->first_block;
    for (size_t done = 0; done < count;) {
        size_t place = (first_key + done) % cache->block_size;
        size_t slot = (size_t)blocks[(first_key + done) / cache->block_size] * cache->block_size;
        size_t end = least_of(count, done + cache->block_size - place);
        for (; done < end; done++, place++) {
            row_copy(widened(band, target, done),
                     cached_head(cache, part, slot + place, band->key_head));
        }
    }
    return (struct block){target, ELEMENT_FP32, band->stride, count, cache->shape.head_size};
}

/* Turns a row's scores into weights, and moves what it has summed to the new largest score. */
static void weigh(const struct band *band, size_t row, size_t first_key, struct workspace *space)
{
    float scale = 1 / sqrtf((float)band->args->cache.shape.head_size);
    struct row scores = row_of_floats(space->scores + row * PANEL, PANEL);
    float seen_count = (float)keys_seen_by(band, row) - (float)first_key;
    vector highest = vector_of(-INFINITY);
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vector_mask is_seen = vector_count_from((float)lane) < seen_count;
        row_store(scores, lane,
                  vector_select(is_seen, row_load(scores, lane), vector_of(-INFINITY)));
        highest = vector_max(row_load(scores, lane), highest);
    }
    if (vector_any(highest > space->largest[row])) {
        float largest = largest_logit(scores);
        vector shrink = vector_exp(vector_of((space->largest[row] - largest) * scale));
        struct row output = widened(band, space->outputs, row);
        for (size_t column = 0; column < output.width; column += LANES) {
            row_store(output, column, shrink * row_load(output, column));
        }
        space->sums[row] *= shrink;
        space->largest[row] = largest;
    }
    for (size_t lane = 0; lane < PANEL; lane += LANES) {
        vector weights = vector_exp((row_load(scores, lane) - space->largest[row]) * scale);
        row_store(scores, lane, weights);
        space->sums[row] += weights;
    }
}

static void meet_keys(const struct band *band, size_t first_key, size_t count,
                      struct workspace *space)
{
    const struct paged_cache *cache = &band->args->cache;
    block_to_panel(gather(band, cache->keys, first_key, count, space->gathered), space->key_panel);
    tile_multiply(&(struct tile_product){.rows = band->row_count,
                                         .columns = PANEL,
                                         .depth = cache->shape.head_size,
                                         .left = space->queries,
                                         .left_row_stride = band->stride,
                                         .left_depth_stride = 1,
                                         .right = space->key_panel,
                                         .right_stride = PANEL,
                                         .output = space->scores,
                                         .output_stride = PANEL});
    for (size_t row = 0; row < band->row_count; row++) {
        weigh(band, row, first_key, space);
    }
    gather(band, cache->values, first_key, count, space->gathered);
    tile_multiply(&(struct tile_product){.rows = band->row_count,
                                         .columns = band->stride,
                                         .depth = count,
                                         .left = space->scores,
                                         .left_row_stride = PANEL,
                                         .left_depth_stride = 1,
                                         .right = space->gathered,
                                         .right_stride = band->stride,
                                         .output = space->outputs,
                                         .output_stride = band->stride,
                                         .accumulate = true});
}

static void attend_band(const struct band *band, struct workspace *space)
{
    size_t tiled_length = round_up(band->row_count, TILE_ROWS) * band->stride;
    row_clear(row_of_floats(space->queries, tiled_length));
    row_clear(row_of_floats(space->outputs, tiled_length));
    for (size_t row = 0; row < band->row_count; row++) {
        row_copy(widened(band, space->queries, row), band_head(band, band->args->queries, row));
        space->largest[row] = -INFINITY;
        space->sums[row] = vector_of(0);
    }
    size_t key_count = keys_seen_by(band, band->row_count - 1);
    for (size_t key = 0; key < key_count; key += PANEL) {
        meet_keys(band, key, least_of(PANEL, key_count - key), space);
    }
    for (size_t row = 0; row < band->row_count; row++) {
        struct row output = band_head(band, band->args->output, row);
        float sum = vector_sum(space->sums[row]);
        for (size_t column = 0; column < output.width; column += LANES) {
            row_store(output, column, row_load(widened(band, space->outputs, row), column) / sum);
        }
    }
}

static enum status attend(struct stream *stream, const struct paged_attention_args *args,
                          struct error *error)
{
    const struct attention_shape *shape = &args->cache.shape;
    TRY(check(stream->device, &args->cache, error));
    size_t group_size = shape->query_heads / shape->key_heads;
    size_t key_count = 0;
    for (size_t index = 0; index < args->sequence_count; index++) {
        key_count += (size_t)args->sequences[index].length;
    }
#pragma omp parallel num_threads(                                                                  \
    threads_for(stream, key_count * shape->key_heads * shape->head_size))
    for (size_t index = 0; index < args->sequence_count; index++) {
        size_t row_count = (size_t)args->sequences[index].query_count * group_size;
        size_t band_count = divide_up(row_count, BAND_ROWS);
        /* The last queries see the most keys, so they go first. */
#pragma omp for schedule(dynamic) nowait
        for (size_t task = 0; task < band_count * shape->key_heads; task++) {
            size_t first_row = (band_count - 1 - task / shape->key_heads) * BAND_ROWS;
            struct band band = {.args = args,
                                .sequence = &args->sequences[index],
                                .key_head = task % shape->key_heads,
                                .group_size = group_size,
                                .first_row = first_row,
                                .row_count = least_of(BAND_ROWS, row_count - first_row),
                                .stride = round_up(shape->head_size, LANES)};
            attend_band(&band, cpu_scratch(stream, omp_get_thread_num()));
        }
    }
    return STATUS_OK;
}

static enum status feed(struct stream *stream, const struct feed_args *args, struct error *error)
{
    (void)stream;
    (void)error;
    for (size_t index = 0; index < args->count; index++) {
        if (args->ids[index] < 0) {
            args->ids[index] = args->tokens[-1 - args->ids[index]].id;
        }
    }
    return STATUS_OK;
}

const struct inference_ops VARIANT(cpu_inference_ops) = {
    .check = check,
    .store = store,
    .attend = attend,
    .sample = sample_rows,
    .feed = feed,
};
