/* The settings of `assay rl`, beside those that it shares with `assay sft`. docs/rl.md says what
 * each means. */
#pragma once

#include "tasks/rl/objective.h"
#include "tasks/sft_settings.h"

/* As --env and --train spell them; NULL-terminated. */
extern const char *const rl_environment_names[];
extern const char *const rl_tuning_names[];

/* What was not given is NULL, -1 or NaN. */
struct rl_settings {
    int environment;
    const char *words;
    const char *command;
    double timeout_s;

    uint64_t step_count;
    uint64_t group_count;
    uint64_t group_size;
    uint64_t round_steps;
    int tuning;
    double learning_rate;
    struct objective objective;

    uint64_t most_new_tokens;
    uint64_t most_turns;
    int64_t most_length;
    int64_t block_count;
    uint64_t episodes_every;
};

/* Refuses what makes no sense, fills in defaults, and passes on what the shared settings need. */
enum status rl_settings_resolve(struct rl_settings *settings, struct sft_settings *shared,
                                struct error *error);
