/* What became of each request of a replay or a simulation, and the file that holds it. */
#pragma once

#include <stdint.h>

#include "base/text.h"

#define OUTCOMES_FILE "requests.csv" /* in the run folder */

/* Times are seconds from the run's start. */
struct outcome {
    uint64_t id;          /* its paired request's */
    double due_s;         /* when it should have been sent */
    double sent_s;        /* latencies count from here */
    double first_token_s; /* NaN if none came */
    double ended_s;       /* at its last token, or when it failed */
    uint32_t input_tokens;
    uint32_t output_tokens; /* that came */
    double cached_tokens;   /* of its prompt; NaN if the server did not say */
    uint32_t replica;
    bool has_failed;
};

/* As `vllm bench serve` defines them. */
enum latency {
    LATENCY_TTFT,
    LATENCY_TPOT,
    LATENCY_E2E,
    LATENCY_COUNT,
};

extern const char *const latency_names[]; /* "ttft", "tpot", "e2e" and NULL */

/* NaN for a request that failed, and for the TPOT of one with a single token. */
double outcome_latency_ms(const struct outcome *outcome, enum latency latency);

/* In any order. Start it as `{0}`. */
struct outcomes {
    struct outcome *items;
    size_t count;
};

void outcomes_add(struct outcomes *outcomes, const struct outcome *outcome);
void outcomes_sort_by_id(struct outcomes *outcomes);
void outcomes_destroy(struct outcomes *outcomes);

/* OUTCOMES_FILE while it grows. */
struct outcome_log;

enum status outcome_log_open(const char *folder, struct outcome_log **log, struct error *error);

/* Only buffers the row. `failure` says why it failed, and is NULL if it did not. */
void outcome_log_add(struct outcome_log *log, const struct outcome *outcome, const char *failure);

/* Writes the buffered rows, whole, without waiting for the disk. */
enum status outcome_log_flush(struct outcome_log *log, struct error *error);

/* Flushes, and destroys the log even if that fails. NULL is fine. */
enum status outcome_log_close(struct outcome_log *log, struct error *error);

/* The whole file at once. */
enum status outcomes_write(const struct outcomes *outcomes, const char *folder,
                           struct error *error);

/* Adds the rows of a folder's file. A last one that was cut short is left out. */
enum status outcomes_read(const char *folder, struct outcomes *outcomes, struct error *error);
