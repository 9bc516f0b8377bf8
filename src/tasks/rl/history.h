/* What the episodes of each step came to: a row of rl.csv as the step ends, and the run's figures
 * at the end. */
#pragma once

#include "base/file.h"
#include "base/progress.h"
#include "result/record.h"
#include "tasks/rl/policy.h"

struct history_step {
    uint64_t step;
    const struct episode *episodes; /* this rank's, in whole groups */
    size_t count;
    size_t group_size;
    struct policy_sums sums;
    bool has_reference;
    double rollout_s; /* 0 for a step that learns from episodes of an earlier one's weights */
};

/* Start it with the first four members. Every rank makes every call. */
struct history {
    const char *folder;
    struct mesh *mesh;
    struct progress *progress;
    uint64_t episodes_every; /* the steps whose episodes are written out; 0 for none */
    double said_s;
};

/* Cuts off the rows after `last_step`: those steps are about to be taken again. */
enum status history_open(struct history *history, uint64_t last_step, struct error *error);

enum status history_add(struct history *history, const struct history_step *step,
                        struct error *error);

/* Adds the figures and the curves to the record. `step_s` is the mean time of a step. */
enum status history_report(const struct history *history, double step_s, const char *subject,
                           struct record *record, struct error *error);
