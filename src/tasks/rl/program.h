/* An environment that is the user's own program, spoken to in JSON lines. docs/rl.md gives the
 * protocol. */
#pragma once

#include "tasks/rl/episode.h"

/* Starts `command` in a shell. `timeout_s` is the longest that it may be silent when asked. */
enum status program_environment_create(const char *command, uint64_t seed, double timeout_s,
                                       struct environment **environment, struct error *error);
