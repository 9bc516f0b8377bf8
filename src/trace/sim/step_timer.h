/* Times made-up steps on an idle engine's runner.
 *
 * A step's time depends on how long its contexts are, and not on what they hold. So no context is
 * ever computed: each sequence is simply given blocks of its own, and a step over 131,072 tokens
 * costs no more to time than to run. */
#pragma once

#include "serve/runner.h"
#include "trace/sim/costs.h"

struct step_timer {
    struct runner *runner;
    size_t block_count; /* that it uses */
    int32_t *blocks;    /* 0, 1, 2 and so on */
    int32_t *ids;
};

/* Fills the cache's first `block_count` blocks with real keys and values, since a GPU that
 * multiplies zeros draws less power and so runs faster. Close the timer even on failure. */
enum status step_timer_open(struct step_timer *timer, struct runner *runner, size_t block_count,
                            struct error *error);

void step_timer_close(struct step_timer *timer);

/* The median time of a step with these parts, of which one of a single token is a decode. They
 * must keep within the engine's limits and the timer's blocks. */
enum status step_timer_measure(const struct step_timer *timer, const struct chunk *parts,
                               size_t part_count, double *time_s, struct error *error);
