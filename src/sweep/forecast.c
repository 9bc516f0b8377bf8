#include "sweep/forecast.h"

#include <math.h>

#include "model/traffic.h"
#include "tasks/sft.h"

#define BACKWARD_SHARE (2.0 / 3) /* of a pass's time */

/* What one row of a step holds on average: a sample, or under packing as many as fill it. */
struct row {
    double tokens;
    double pairs; /* of a token and one that it attends to */
};

static struct row mean_row(const struct band *band, bool is_packed)
{
    struct row row = {band_mean_tokens(band), 0};
    for (size_t index = 0; index < band->count; index++) {
        double tokens = band->samples[index].tokens;
        row.pairs += tokens * (tokens + 1) / 2 / (double)band->count;
    }
    double samples = is_packed ? floor((double)band->lengths->row_tokens / row.tokens) : 1;
    return (struct row){samples * row.tokens, samples * row.pairs};
}

/* The forward products that model/activations.h says are done twice. */
static double repeated_flops(const struct decoder_config *config, enum recompute recompute,
                             struct row row)
{
    double width = (double)config->width;
    double query_width = (double)(config->query_heads * config->head_size);
    double key_width = (double)(config->key_heads * config->head_size);
    double flops =
        recompute != RECOMPUTE_NONE ? 4 * width * (double)config->mlp_width * row.tokens : 0;
    if (recompute == RECOMPUTE_FULL) {
        flops += 4 * width * (query_width + key_width) * row.tokens + 4 * query_width * row.pairs;
    }
    return flops * (double)config->layer_count;
}

/* Tensor and context ranks wait for each of their collectives. Shards move beside all of the
 * passes, and replicas' gradients beside the last backward pass; each still exposes one call. */
static void add_communication(struct forecast *forecast, const struct forecast_request *request,
                              const struct traffic *traffic)
{
    const double cover_s[AXIS_COUNT] = {
        [AXIS_SHARD] = forecast->compute_s,
        [AXIS_REPLICA] = BACKWARD_SHARE * forecast->compute_s / forecast->pass_count,
    };
    for (enum axis axis = 0; axis < AXIS_COUNT; axis++) {
        double time_s = 0;
        double ends_s = 0;
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
            const struct flow *flow = &traffic->flows[axis][collective];
            double own_s = interconnect_time_s(request->interconnect, &request->layout, axis,
                                               collective, flow);
            time_s += own_s;
            ends_s += own_s / fmax(flow->calls, 1);
            forecast->sent_bytes += flow->bytes;
        }
        forecast->communication_s += time_s;
        forecast->exposed_s += fmax(time_s - cover_s[axis], ends_s);
    }
}

/* The busiest data rank sets the pace. */
struct forecast forecast_step(struct job *job, const struct forecast_request *request)
{
    const struct sft *sft = sft_of_job(job);
    const struct language *language = &sft->language;
    const struct layout *layout = &request->layout;
    enum recompute recompute = (enum recompute)sft->settings->recompute;
    struct row row = mean_row(request->shape.band, sft->settings->packing != PACKING_NONE);
    double own_rows = ceil((double)request->shape.batch / layout_size(layout, AXIS_DATA));
    double row_flops =
        decoder_training_flops(&language->decoder, row.tokens, row.tokens, row.pairs) +
        repeated_flops(&sft->config, recompute, row);
    struct forecast forecast = {
        .tokens = (double)request->shape.batch * row.tokens,
        .pass_count = ceil(own_rows / (double)request->shape.pass_batch),
        .compute_s =
            own_rows * row_flops / (layout->tensor * layout->context) / request->flops_per_s,
    };
    struct traffic_step step = {
        .type = language->compute.type,
        .recompute = recompute,
        .pass_count = (size_t)forecast.pass_count,
        .pass_rows =
            batch_rows(&language->compute, (size_t)(own_rows * row.tokens / forecast.pass_count)),
    };
    struct traffic traffic = traffic_of_step(&language->decoder, layout, &step);
    add_communication(&forecast, request, &traffic);
    return forecast;
}

double forecast_step_s(const struct forecast *forecast)
{
    return forecast->compute_s + forecast->exposed_s;
}
