/* Checkpoints: all that a run needs to go on as if it had never stopped. docs/training.md gives the
 * format.
 *
 * One is written under another name and renamed when it is whole, and only then are older ones
 * removed. Its tensors are slices of logical parameters, whatever was fused or sharded, so any
 * layout resumes from it. Every rank calls these functions, and all get the same status. */
#pragma once

#include "base/file.h"
#include "base/json.h"
#include "base/progress.h"
#include "result/checksums.h"
#include "train/loss_scale.h"
#include "train/workload.h"

struct train_state {
    uint64_t step; /* the steps that are done */
    struct cursor cursor;
    struct loss_scale loss_scale; /* restored only into a run that has one */
    json_object *job; /* the caller's, or NULL: an object that is saved and restored too */
};

/* Before training goes on from `step`, for the first rank alone: removes what a killed save left,
 * and fails if no checkpoint could be saved. */
enum status checkpoint_make_ready(const char *run_folder, uint64_t step, uint64_t kept_count,
                                  struct error *error);

/* `identity` is an object of whatever must not differ when the run goes on. */
enum status checkpoint_save(const char *run_folder, const struct train_state *state,
                            json_object *identity, const struct workload *workload,
                            uint64_t kept_count, struct error *error);

/* Restores the newest checkpoint that is whole, and says which it passes over. With none at all,
 * `state` is left as it is. A difference in identity is an error that names it. */
enum status checkpoint_restore(const char *run_folder, json_object *identity,
                               const struct workload *workload, struct progress *progress,
                               struct train_state *state, struct error *error);

struct path checkpoint_path(const char *run_folder, uint64_t step);
