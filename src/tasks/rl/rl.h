/* Reinforcement learning, from a model and an environment to a Hugging Face folder.
 *
 * The model is read, planned, saved and exported as for fine-tuning. The engine generates with the
 * very weights that the optimizer updates, so there is nothing to copy between the two. */
#pragma once

#include "tasks/rl/grpo.h"
#include "tasks/rl/settings.h"
#include "tasks/sft.h"
#include "tasks/stop_ids.h"
#include "tasks/wordle/words.h"

/* Start it with the first two members, and those that `sft` starts with. */
struct rl {
    struct sft sft;
    struct rl_settings *settings; /* resolved; preparing fills in the rest of the defaults */

    struct words words;
    struct stop_ids stops;
    struct engine_settings limits;
    struct decoder reference; /* the starting model, where there is a KL term */
    struct arena arena;       /* of the engine and the reference */
    struct grpo grpo;
};

/* Starts the environment, fits the run to the device, and restores any checkpoint. */
enum status rl_prepare(struct rl *rl, struct error *error);

/* Adds the device and the inputs to the record. */
enum status rl_describe(struct rl *rl, struct record *record, struct error *error);

/* Trains, exports the model, and reports. */
enum status rl_run(struct rl *rl, const struct spec *spec, struct record *record,
                   struct error *error);

void rl_destroy(struct rl *rl);
