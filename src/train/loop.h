/* The one training loop: steps, evaluations and checkpoints, for any workload. */
#pragma once

#include "comm/traffic.h"
#include "train/checkpoint.h"
#include "train/metrics.h"
#include "train/optimizer.h"
#include "train/profile.h"
#include "train/venue.h"

enum loop_ending {
    LOOP_FINISHED,
    LOOP_STOPPED,  /* by a signal, or loop_halt */
    LOOP_DIVERGED, /* something was not finite, or replicas differ */
};

/* The steps of this process that count for speed: all but its first few and any that are
 * profiled, with no time spent on evaluating or saving. */
struct steady_state {
    uint64_t step_count;
    double tokens;
    double flops;
    double duration_s;
    double energy_j; /* NaN where it cannot be read */
    struct traffic traffic;
};

/* For a job that keeps a log of its own, and decides when to evaluate and save. With them the loop
 * does neither unasked, except to save on a stop. Set both or neither. */
struct loop_hooks {
    /* Also of a step that the loss scale dropped: its gradient's norm is not finite. */
    enum status (*after_step)(void *context, const struct step_metrics *step, struct error *error);

    /* Before each step and after the last. It may call loop_evaluate and loop_save, and may end the
     * run by lowering `step_count`. */
    enum status (*between_steps)(void *context, struct error *error);
    void *context;
};

struct loop {
    /* Set by the caller. */
    struct workload *workload;
    struct optimizer *optimizer;
    const struct venue *venue;
    struct progress *progress;
    const char *folder;
    const char *save_folder; /* which holds the checkpoints' folder */
    json_object *identity;   /* see checkpoint.h */
    uint64_t step_count;     /* UINT64_MAX for no end */
    uint64_t evaluate_every; /* 0 for only the start and the end */
    uint64_t save_every;     /* 0 for every half hour */
    uint64_t kept_count;
    bool saves;
    bool saves_at_end;
    double metrics_delay_s; /* see metrics.h */
    struct loop_hooks hooks;
    struct profile profile; /* only its settings; the loop fills in the rest */
    struct loss_scale_rules loss_scale_rules;
    struct train_state state; /* as at the start, or restored */

    /* What came of it. The caller destroys the metrics. */
    enum loop_ending ending;
    struct error reason; /* unless it finished */
    struct metrics metrics;
    struct steady_state steady;
    double peak_memory_bytes;
    uint64_t saved_step; /* of the latest checkpoint; 0 for none */

    /* The loop's own. */
    uint64_t first_steady_step;
    double saved_s;
    double energy_mark_j; /* NaN while the meter is paused */
    bool is_evaluating;
    double updating_since_s; /* the end of a step that left its update running; else NaN */
    double update_s;         /* how long the last that was waited for went on; NaN before any */
};

/* A failure is the device's or the disk's; how the training went is in `ending`. */
enum status loop_run(struct loop *loop, struct error *error);

/* For long work in a step that calls no block hook: shows progress, and fails if the run is to
 * stop. Pass the failure on. */
enum status loop_attend(struct loop *loop, struct error *error);

/* Fails if a signal has come to any rank, and the run is to stop. Every rank calls it, and passes
 * the failure on. */
enum status loop_heed_signal(struct loop *loop, struct error *error);

/* Stops the run as a signal would, so with a checkpoint, where a step cannot be taken and nothing
 * is damaged. Every rank calls it, and fails its step with what it returns. */
enum status loop_halt(struct loop *loop, const struct error *reason);

/* Adds an evaluation to the metrics, unless a stop cuts it short and sets `ending`. */
enum status loop_evaluate(struct loop *loop, struct error *error);

/* Sets `ending` if the weights are not finite, as a finite gradient can leave them, or if their
 * replicas differ. */
enum status loop_check_weights(struct loop *loop, struct error *error);

/* Saves a checkpoint, if the weights pass that check. */
enum status loop_save(struct loop *loop, struct error *error);

/* Adds the measurements and curves to the record. `peak_flops` is that of this rank's device, or 0
 * if it is not known. Every rank calls it. */
enum status loop_report(const struct loop *loop, double peak_flops, struct record *record,
                        struct error *error);
