#include "model/traffic.h"

struct tally {
    const struct layout *layout;
    struct traffic traffic;
};

/* `size_bytes` is that of the larger buffer, over all the calls. */
static void add(struct tally *tally, enum axis axis, enum collective collective, size_t call_count,
                size_t size_bytes)
{
    int rank_count = layout_size(tally->layout, axis);
    double share =
        (collective == COLLECTIVE_ALL_REDUCE ? 2.0 : 1.0) * (rank_count - 1) / rank_count;
    struct flow *flow = &tally->traffic.flows[axis][collective];
    if (rank_count > 1 && size_bytes > 0) {
        flow->calls += (double)call_count;
        flow->bytes += (double)size_bytes * (collective == COLLECTIVE_BROADCAST ? 1 : share);
    }
}

/* Each half of a block gathers and scatters once in each direction, and gathers its input again for
 * the gradient of its first layer. */
static void add_tensor_traffic(struct tally *tally, const struct decoder *decoder,
                               const struct traffic_step *step)
{
    static const struct {
        size_t gathers;
        size_t scatters;
    } counts[] = {
        [RECOMPUTE_NONE] = {4, 4}, [RECOMPUTE_SELECTIVE] = {5, 4}, [RECOMPUTE_FULL] = {6, 5}};
    const struct block *block = &decoder->blocks[0];
    size_t visits = step->pass_count * decoder->config->layer_count;
    size_t gathers =
        visits * (counts[step->recompute].gathers + linear_learns(&block->attention_input) +
                  linear_learns(&block->mlp_input));
    size_t scatters = visits * counts[step->recompute].scatters;
    size_t size_bytes = step->pass_rows / decoder->split.context_count * decoder->config->width *
                        element_size(step->type);
    add(tally, AXIS_TENSOR, COLLECTIVE_ALL_GATHER, gathers, gathers * size_bytes);
    add(tally, AXIS_TENSOR, COLLECTIVE_REDUCE_SCATTER, scatters, scatters * size_bytes);
}

/* Queries, keys and values go one way, and attention's output the other. */
static void add_context_traffic(struct tally *tally, const struct decoder *decoder,
                                const struct traffic_step *step)
{
    const struct block *block = &decoder->blocks[0];
    size_t crossings = step->pass_count * decoder->config->layer_count *
                       (step->recompute == RECOMPUTE_FULL ? 3 : 2);
    size_t width = 2 * (block->query_heads + block->key_heads) * decoder->config->head_size;
    add(tally, AXIS_CONTEXT, COLLECTIVE_ALLTOALL, 2 * crossings,
        crossings * step->pass_rows * width * element_size(step->type));
}

/* In elements. */
struct sizes {
    size_t matrices;
    size_t learning_matrices;
    size_t learning_vectors;
    size_t repeated_matrices; /* these two learn, and are whole on every tensor rank */
    size_t repeated_vectors;
};

static struct sizes sizes_of_stage(const struct parameters *parameters, size_t stage)
{
    struct sizes sizes = {0};
    for (size_t index = 0; index < parameters->count; index++) {
        const struct parameter *parameter = parameters->items[index];
        size_t length = parameter->stage == stage ? parameter_length(parameter) : 0;
        size_t learning = parameter->is_trainable ? length : 0;
        size_t repeated = parameter_is_portion(parameter) ? 0 : learning;
        if (parameter->kind == PARAMETER_VECTOR) {
            sizes.learning_vectors += learning;
            sizes.repeated_vectors += repeated;
        } else {
            sizes.matrices += length;
            sizes.learning_matrices += learning;
            sizes.repeated_matrices += repeated;
        }
    }
    return sizes;
}

/* Vectors are not sharded, so their gradients are summed whole along every axis. A sum that more
 * than two ranks finish is then broadcast along the axes before theirs, so that copies agree. */
static void add_copies_traffic(struct tally *tally, struct sizes sizes, size_t stage_count)
{
    size_t shard_count = (size_t)tally->layout->shard;
    size_t element_bytes = stage_count * sizeof(float);
    add(tally, AXIS_SHARD, COLLECTIVE_ALL_REDUCE, stage_count,
        sizes.learning_vectors * element_bytes);
    add(tally, AXIS_REPLICA, COLLECTIVE_ALL_REDUCE, stage_count,
        (sizes.learning_matrices / shard_count + sizes.learning_vectors) * element_bytes);
    add(tally, AXIS_TENSOR, COLLECTIVE_ALL_REDUCE, stage_count,
        (sizes.repeated_matrices / shard_count + sizes.repeated_vectors) * element_bytes);
    if (layout_size(tally->layout, AXIS_REPLICA) > 2) {
        add(tally, AXIS_SHARD, COLLECTIVE_BROADCAST, stage_count,
            sizes.learning_vectors * element_bytes);
        add(tally, AXIS_TENSOR, COLLECTIVE_BROADCAST, stage_count,
            (sizes.repeated_matrices / shard_count + sizes.repeated_vectors) * element_bytes);
    } else if (shard_count > 2) {
        add(tally, AXIS_TENSOR, COLLECTIVE_BROADCAST, stage_count,
            sizes.repeated_vectors * element_bytes);
    }
}

/* What is outside the blocks travels once a step. A block is gathered for each direction of each
 * pass, unless it is still whole from the direction before. */
static void add_parameter_traffic(struct tally *tally, const struct decoder *decoder,
                                  const struct traffic_step *step)
{
    struct sizes outside = sizes_of_stage(&decoder->parameters, 0);
    struct sizes block = sizes_of_stage(&decoder->parameters, 1);
    size_t block_count = decoder->config->layer_count;
    size_t kept_count = block_count < PARAMETER_SLOTS ? block_count : PARAMETER_SLOTS;
    size_t gathers = kept_count + 2 * step->pass_count * (block_count - kept_count);
    size_t scatters = step->pass_count * block_count;
    add(tally, AXIS_SHARD, COLLECTIVE_ALL_GATHER, 1 + gathers,
        (outside.matrices + gathers * block.matrices) * element_size(step->type));
    add(tally, AXIS_SHARD, COLLECTIVE_REDUCE_SCATTER, 1 + scatters,
        (outside.learning_matrices + scatters * block.learning_matrices) * sizeof(float));
    add_copies_traffic(tally, outside, 1);
    add_copies_traffic(tally, block, block_count);
}

struct traffic traffic_of_step(const struct decoder *decoder, const struct layout *layout,
                               const struct traffic_step *step)
{
    struct tally tally = {.layout = layout};
    add_tensor_traffic(&tally, decoder, step);
    add_context_traffic(&tally, decoder, step);
    add_parameter_traffic(&tally, decoder, step);
    return tally.traffic;
}
