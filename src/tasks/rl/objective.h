/* GRPO's objective (Shao et al., DeepSeekMath, 2024), a token at a time. */
#pragma once

#include "tasks/rl/episode.h"

struct objective {
    double clip;      /* the ratio counts from 1 - clip to 1 + clip */
    double kl_weight; /* 0 for no reference model */
};

/* A generated token's log-probability under each model. */
struct token_odds {
    double now;
    double drawn;
    double reference; /* NaN without one */
};

struct token_term {
    double loss;
    double weight;     /* minus the derivative of the loss by `now`: a weight for cross entropy */
    double divergence; /* Schulman's unbiased estimate of KL(now, reference); 0 without one */
    bool is_clipped;
};

struct token_term objective_term(const struct objective *objective, double advantage,
                                 struct token_odds odds);

/* Sets each episode's advantage: its reward less the group's mean, over the group's deviation. If
 * all the rewards are equal, it is exactly zero. */
void objective_rank_group(struct episode *group, size_t size);
