/* The device's half of the engine: the paged cache, and a step from token ids to drawn tokens.
 *
 * Begin a step, add its parts to the draft, and launch it. A second may be launched before the
 * first is finished, and they finish in order. */
#pragma once

#include "model/activations.h"
#include "model/replay.h"
#include "sched/scheduler.h"
#include "serve/engine.h"
#include "serve/step_tables.h"

/* fp32 rows on the host that stand in for the embeddings of some of a step's tokens. */
struct embedded_rows {
    const float *values;
    size_t first_token;
    size_t count;
};

/* A row for each of a step's parts. */
struct draws {
    struct sampled_token *tokens;
    struct sampled_token *alternatives; /* SAMPLE_MOST_ALTERNATIVES a row */
};

/* What a step needs of its own while it is on the device. Its memory is pinned. */
struct flight {
    void *tables;
    struct draws draws;
    struct event *start;
    struct event *end;
};

/* Start it with the first two members set. */
struct runner {
    const struct decoder *decoder;
    struct compute *compute;

    struct engine_settings settings;
    struct activations activations;
    struct paged_cache *caches; /* of each layer */
    size_t most_drawn;
    size_t tables_bytes;
    void *tables;
    struct draws draws;

    struct step_draft draft;
    struct flight flights[SCHEDULER_MOST_PLANS];
    uint64_t launched_count;
    uint64_t finished_count;
    double busy_s;

    struct replays replays;
};

/* For timing steps on an engine that is open and idle. They spoil its prefix cache. */
struct runner *engine_runner(struct engine *engine);

void runner_lay_out(struct runner *runner, const struct engine_settings *settings,
                    struct arena *arena);

/* Close it even if this fails. */
enum status runner_open(struct runner *runner, struct error *error);
void runner_close(struct runner *runner);

/* The counts are those of the parts that will be added. */
struct step_draft *runner_begin(struct runner *runner, size_t token_count, size_t sequence_count);

/* Only enqueues. The embedded rows have been read when it returns. */
enum status runner_launch(struct runner *runner, const struct embedded_rows *embedded,
                          size_t embedded_count, struct error *error);

/* Waits for the oldest step. Its draws last until the next launch. */
enum status runner_finish(struct runner *runner, struct draws *draws, struct error *error);
