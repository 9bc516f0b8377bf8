#include "tasks/rl/objective.h"

#include <math.h>

#define LEAST_DEVIATION 1e-6 /* added to a group's, as verl does */

struct token_term objective_term(const struct objective *objective, double advantage,
                                 struct token_odds odds)
{
    double ratio = exp(odds.now - odds.drawn);
    double bounded = fmin(fmax(ratio, 1 - objective->clip), 1 + objective->clip);
    struct token_term term = {.is_clipped = bounded * advantage < ratio * advantage};
    term.loss = -(term.is_clipped ? bounded : ratio) * advantage;
    term.weight = term.is_clipped ? 0 : ratio * advantage;
    if (objective->kl_weight > 0) {
        double gap = odds.reference - odds.now;
        term.divergence = expm1(gap) - gap;
        term.loss += objective->kl_weight * term.divergence;
        term.weight += objective->kl_weight * expm1(gap);
    }
    return term;
}

void objective_rank_group(struct episode *group, size_t size)
{
    double mean = 0;
    double variance = 0;
    bool differ = false;
    for (size_t index = 0; index < size; index++) {
        mean += group[index].reward / (double)size;
        differ |= group[index].reward != group[0].reward;
    }
    for (size_t index = 0; differ && index < size; index++) {
        variance += pow(group[index].reward - mean, 2) / (double)(size - 1);
    }
    for (size_t index = 0; index < size; index++) {
        double surplus = differ ? group[index].reward - mean : 0;
        group[index].advantage = surplus / (sqrt(variance) + LEAST_DEVIATION);
    }
}
