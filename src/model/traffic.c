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
    int laps = collective == COLLECTIVE_ALL_REDUCE ? 2 : 1;
    struct flow *flow = &tally->traffic.flows[axis][collective];
    if (rank_count > 1 && size_bytes > 0) {
        flow->calls += (double)call_count;
        flow->bytes += (double)size_bytes * laps * (rank_count - 1) / rank_count;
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

static void add_parameter_traffic(struct tally *tally, const struct decoder *decoder,
                                  const struct traffic_step *step)
{
    size_t weight_bytes = 0;
    size_t gradient_bytes = 0;
    size_t whole_gradient_bytes = 0;
    for (size_t index = 0; index < decoder->parameters.count; index++) {
        const struct parameter *parameter = decoder->parameters.items[index];
        size_t length = parameter_length(parameter);
        size_t own_bytes = parameter->is_trainable ? length * sizeof(float) : 0;
        weight_bytes +=
            length * element_size(parameter->kind == PARAMETER_VECTOR ? ELEMENT_FP32 : step->type);
        gradient_bytes += own_bytes;
        whole_gradient_bytes += parameter_is_portion(parameter) ? 0 : own_bytes;
    }
    size_t unit_count = decoder->config->layer_count + 1;
    size_t passes = step->pass_count;
    size_t shard_count = (size_t)tally->layout->shard;
    add(tally, AXIS_SHARD, COLLECTIVE_ALL_GATHER, 2 * passes * unit_count,
        2 * passes * weight_bytes);
    add(tally, AXIS_SHARD, COLLECTIVE_REDUCE_SCATTER, passes * unit_count, passes * gradient_bytes);
    add(tally, AXIS_REPLICA, COLLECTIVE_ALL_REDUCE, unit_count, gradient_bytes / shard_count);
    add(tally, AXIS_TENSOR, COLLECTIVE_ALL_REDUCE, unit_count, whole_gradient_bytes / shard_count);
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
