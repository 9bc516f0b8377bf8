/* How well a deployment served its requests: the `serve.*` measurements, which a replay and a
 * simulation work out in the same way from their outcomes. A failed request counts in no latency
 * and no rate. specs/serving.yaml has the gates. */
#pragma once

#include "base/options.h"
#include "result/record.h"
#include "trace/latencies.h"

#define SERVICE_SUBJECT "deployment"
#define QUEUE_FILE "tables/queue.csv"

/* Service-level objectives, by `enum latency`. One that is zero or NaN is not set. */
struct objectives {
    double most_ms[LATENCY_COUNT];
};

/* Rows for the option table of a command whose settings hold a `struct objectives` at `offset`. */
/* clang-format off */
#define OBJECTIVE_FIELD(offset, latency) ((offset) + offsetof(struct objectives, most_ms[latency]))
#define OBJECTIVE_OPTIONS(offset) \
    {"slo-ttft-ms", OPTION_NUMBER, OBJECTIVE_FIELD(offset, LATENCY_TTFT), "MS", NULL, NULL, \
     "goodput counts the requests whose first token comes within this"}, \
    {"slo-tpot-ms", OPTION_NUMBER, OBJECTIVE_FIELD(offset, LATENCY_TPOT), "MS", NULL, NULL, \
     "and whose later tokens take at most this each, on average"}, \
    {"slo-e2e-ms", OPTION_NUMBER, OBJECTIVE_FIELD(offset, LATENCY_E2E), "MS", NULL, NULL, \
     "and whose last token comes within this"}
/* clang-format on */

bool objectives_are_set(const struct objectives *objectives);

struct service_totals {
    size_t completed;
    size_t failed;
    size_t good; /* completed within every objective */
    uint64_t input_tokens;
    uint64_t output_tokens;
    double duration_s; /* from the first sending to the last ending */
    double hit_ratio;  /* cached over prompt tokens, of the requests that tell; NaN if none does */
};

struct service_totals service_total(const struct outcomes *outcomes,
                                    const struct objectives *objectives);

/* Whether the queue diverges: the rise in median TTFT from the first third of the requests to the
 * last, in percent of the time between them. A server that is offered 1.2 times what it can serve
 * gives 20. NaN if the requests are too few, or too close in time, to tell. */
double service_queue_growth(const struct outcomes *outcomes);

#define STABLE_QUEUE_GROWTH 5.0 /* as in specs/serving.yaml */

/* The requests in a deployment as a client sees them, on average over an interval. Counts at
 * instants would hinge on which side of one a trace's bursts fall. */
struct queue_depth {
    double waiting; /* for their first token */
    double in_flight;
};

/* Fills in the depths of the intervals that start at 0, `interval_s`, and so on. */
void service_queue_curve(const struct outcomes *outcomes, double interval_s,
                         struct queue_depth *depths, size_t count);

/* Writes that curve to `path` within the run folder, as a series of the subject. */
enum status service_add_queue(const struct outcomes *outcomes, const char *subject,
                              const char *folder, const char *path, struct record *record,
                              struct error *error);

struct service {
    const struct outcomes *outcomes;
    const struct token_gaps *gaps;
    struct objectives objectives;
    enum origin origin; /* measured, which gives the subject the kind "server", or simulated */
    const char *title;  /* of the deployment, for people; may be NULL */
    double hit_ratio;   /* from the server's counters, for when no request tells; else NaN */
};

/* Adds SERVICE_SUBJECT, its measurements, and two tables: QUEUE_FILE, which it writes, and
 * OUTCOMES_FILE, which the caller does. The caller also adds its check. */
enum status service_measure(const struct service *service, const char *folder,
                            struct record *record, struct error *error);
