/* The lines that fairseq-train logs, with its fields and their meanings. They go to standard error,
 * and to LOG_FILE in the run folder, from the first rank alone. */
#pragma once

#include "tasks/translation/settings.h"
#include "train/loop.h"

#define LOG_FILE "train.log"

/* Sums over the updates since a line was last written. */
struct tally {
    double started_s;
    double updates;
    double tokens;
    double sentences;
    double loss; /* these two are in nats */
    double nll;
    double gradient_norm;
    double clipped;
    double step_s;
};

/* Fill in the first four, then start it. */
struct log {
    const struct mt_settings *settings;
    const struct loop *loop;
    size_t batch_count; /* of an epoch */
    uint64_t batches_per_update;

    double started_s;
    struct tally recent;
    struct tally epoch;
};

/* Rounded as they are logged, which is how fairseq compares them. */
struct scores {
    double
        values[METRIC_BLEU + 1]; /* by enum best_metric; losses are in bits, and BLEU may be NaN */
};

struct scores scores_of(const struct work *work, double bleu);

void log_start(struct log *log);

/* `tag` is the name of the fairseq logger that says such things. */
enum status log_line(const struct log *log, const char *tag, const char *message,
                     struct error *error);

/* Counts a step, and writes a line if one is due or the step overflowed. */
enum status log_step(struct log *log, const struct step_metrics *step, struct error *error);

struct validation_line {
    uint64_t epoch;
    struct work work;
    struct scores scores;
    size_t batch_count;
    double duration_s;
    double best;
};

enum status log_validation(const struct log *log, const struct validation_line *validation,
                           struct error *error);

/* Sums up the epoch so far, and starts the next one's tally. */
enum status log_epoch(struct log *log, uint64_t epoch, struct error *error);
