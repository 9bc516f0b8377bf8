/* --profile: where the time of chosen steps goes, as a table in the record and a trace beside it.
 *
 * The rows are timed by the device and the step by the host. The gaps are rows too, so work that no
 * table times shows as idle, and does not keep them from adding up. */
#pragma once

#include "base/file.h"
#include "device/timeline.h"
#include "model/compute.h"
#include "result/record.h"

struct profile_settings {
    bool is_wanted;
    const char *steps; /* such as "10,20-22", which implies the above; NULL for a few early ones */
};

/* The rows of a command's option table. `offset` is that of its profile_settings. */
/* clang-format off */
#define PROFILE_OPTIONS(offset)                                                                    \
    {"profile", OPTION_FLAG, (offset) + offsetof(struct profile_settings, is_wanted), NULL, NULL,  \
     NULL, "time each operation of a few steps, for a table in the report and a trace"},           \
    {"profile-steps", OPTION_LIST, (offset) + offsetof(struct profile_settings, steps), "STEPS",   \
     NULL, NULL, "the steps to profile, such as 10,20-22 (default: up to three early ones)"}
/* clang-format on */

/* Refuses steps that cannot be read, or that lie past `step_count` (UINT64_MAX for no end). */
enum status profile_settings_check(const struct profile_settings *settings, uint64_t step_count,
                                   struct error *error);

enum {
    PROFILE_MOST_STEPS = 64,
    PROFILE_MOST_ROWS = 96,
};

/* All but the last kind add up to the step. */
enum row_kind {
    ROW_OPERATION,
    ROW_COMMUNICATION,
    ROW_DATA_WAIT,
    ROW_IDLE,
    ROW_OVERLAPPED, /* on another stream, beside the others */
};

/* Sums over the profiled steps. */
struct profile_row {
    const char *name;
    enum row_kind kind;
    double calls;
    double duration_s;
    double flops;
    double bytes;
};

struct chosen_steps {
    uint64_t steps[PROFILE_MOST_STEPS];
    size_t count;
};

/* Start it with its settings. Once it is finished it holds no memory. */
struct profile {
    struct profile_settings settings;

    struct profile_row rows[PROFILE_MOST_ROWS];
    size_t row_count;
    struct chosen_steps chosen;
    size_t taken_count;
    double duration_s; /* of those that were taken, by the host's clock */
    double flops;      /* the model's, as MFU counts them */

    /* Its own. */
    struct compute *compute;
    uint64_t open_step; /* 0 outside a profiled step */
    struct timeline timeline;
    struct text trace;
    double first_started_s;
};

/* Chooses the steps. By default they come after `first_steady_step`, and leave some steady ones to
 * compare with. */
enum status profile_open(struct profile *profile, struct compute *compute,
                         uint64_t first_steady_step, uint64_t step_count, struct error *error);

bool profile_covers(const struct profile *profile, uint64_t step);

/* These do nothing in a step that is not chosen. One that is never ended is left out. */
enum status profile_begin_step(struct profile *profile, uint64_t step, struct error *error);
void profile_enter_block(const struct profile *profile, size_t layer, bool is_backward);
void profile_enter_section(const struct profile *profile, const char *name); /* NULL for none */
enum status profile_end_step(struct profile *profile, double duration_s, double flops,
                             struct error *error);

/* Writes this rank's trace into the run folder, if it has one. Call it whatever became of the run,
 * with the run's status, whose failure is the one that it returns. */
enum status profile_finish(struct profile *profile, const char *folder, enum status status,
                           struct error *error);

/* Where a rank's trace is, within the run folder. */
struct path profile_trace_path(int rank);

/* What a profile is held against. Each is 0 if it is not known. */
struct profile_yardsticks {
    double peak_flops;
    double peak_bytes_per_s;
    double steady_s_per_flop; /* of the steps that were not profiled */
};

void profile_report(const struct profile *profile, const struct profile_yardsticks *yardsticks,
                    const char *subject, struct record *record);
