/* The limits of a command's engine: from its flags, its demand, the model and the free memory. */
#pragma once

#include "tasks/inference.h"

enum status inference_check_limits(const struct inference_settings *settings, struct error *error);

/* Sets `limits`, as yet with no blocks. */
enum status inference_choose_limits(struct inference *inference, struct inference_demand demand,
                                    struct error *error);

/* Sets the number of blocks, and lowers a length that nobody asked for to what they hold.
 * `other_bytes` is all that is allocated besides them. */
enum status inference_size_cache(struct inference *inference, size_t other_bytes,
                                 struct error *error);
