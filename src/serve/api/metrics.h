/* The server's page for Prometheus. Where vLLM has the same figure, the name is vLLM's, with
 * `assay:` for `vllm:`. */
#pragma once

#include "serve/engine.h"

enum {
    HISTOGRAM_BOUND_COUNT = 18,
};

struct histogram {
    uint64_t counts[HISTOGRAM_BOUND_COUNT + 1];
    double sum_s;
};

/* Start it as `{0}`. All but the first count sequences. */
struct server_metrics {
    uint64_t rejected_count; /* of requests, because the queue was full */
    uint64_t stopped_count;
    uint64_t out_of_length_count;
    uint64_t dropped_count;
    struct histogram first_token;
    struct histogram between_tokens;
    struct histogram whole;
};

/* `latest_s` is when the sequence's last token came, or 0, and becomes now. */
void server_metrics_note(struct server_metrics *metrics, const struct engine_output *output,
                         double arrived_s, double *latest_s);

void server_metrics_write(const struct server_metrics *metrics, const struct engine_counts *counts,
                          const struct engine_settings *limits, struct text *page);
