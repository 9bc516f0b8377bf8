/* A run's figures, step by step: in memory, in metrics.jsonl as they come, and at the end as the
 * record's curves. */
#pragma once

#include "base/file.h"
#include "result/record.h"
#include "train/workload.h"

#define METRICS_FILE "metrics.jsonl"

struct step_metrics {
    uint64_t step;
    uint64_t epoch;
    struct work work;
    double gradient_norm;
    double learning_rate;
    double duration_s;
};

struct evaluation {
    uint64_t step;
    struct work work;
};

struct metrics {
    struct path folder;
    bool writes; /* only the first rank does */
    struct step_metrics *steps;
    size_t step_count;
    struct evaluation *evaluations;
    size_t evaluation_count;

    double delay_s; /* how long a step's line may wait for others; set it after opening */
    double flushed_s;
    struct text waiting;
};

/* Takes in what the folder's file has up to `last_step`, and cuts off the rest: those steps are
 * about to be taken again. Every rank calls it, and gets the same. Destroy the metrics even if this
 * fails. */
enum status metrics_open(struct metrics *metrics, const char *folder, uint64_t last_step,
                         struct mesh *mesh, struct error *error);
void metrics_destroy(struct metrics *metrics);

enum status metrics_add_step(struct metrics *metrics, const struct step_metrics *step,
                             struct error *error);
enum status metrics_add_evaluation(struct metrics *metrics, const struct evaluation *evaluation,
                                   struct error *error);

/* Writes the lines that are waiting. */
enum status metrics_flush(struct metrics *metrics, struct error *error);

/* Writes the curves as CSV, and lists them in the record. */
enum status metrics_publish(const struct metrics *metrics, struct record *record,
                            const char *subject, struct error *error);
