/* The gradient of GRPO's loss over episodes that have been played.
 *
 * The loss is a mean over the step's generated tokens, on all ranks. Its gradient is that of cross
 * entropy with a weight for each token, and the weights depend on the log-probabilities. So a pass
 * runs the output head twice: to learn those, and then to go back through it. */
#pragma once

#include "tasks/language.h"
#include "tasks/rl/objective.h"

struct policy {
    struct language *language;       /* allocated */
    const struct decoder *reference; /* frozen; NULL without a KL term */
    struct objective objective;
};

/* Sums over this rank's generated tokens. */
struct policy_sums {
    double surprise; /* minus the log-probability as drawn, whose mean estimates the entropy */
    double gap;      /* between that and training's own, without its sign */
    double divergence;
    double clipped;
};

/* Sets the gradients from this rank's episodes, of which there may be none. */
enum status policy_differentiate(const struct policy *policy, const struct episode *episodes,
                                 size_t count, struct block_hooks hooks, struct work *work,
                                 struct policy_sums *sums, struct error *error);
