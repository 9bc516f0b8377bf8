/* What the timed steps of points come to, and how points compare. */
#pragma once

#include "sweep/sweep.h"

/* A point counts as the best's equal if it has this share of its rate. */
#define NEARLY_BEST 0.97

/* Every figure is NaN for a point that was not run. The rates are those of the median step, except
 * on a true mix of lengths, where they are those of all the steps together. */
struct pace {
    double step_s;  /* the median */
    double spread;  /* the median distance from that, as a share of it */
    double samples; /* of a mean step */
    double samples_per_s;
    double tokens_per_s;
    double flops_per_s;
    double longest_tokens;
    double padding_share;

    /* What points are compared by: samples a second where all draw on one band, and else tokens. */
    double rate;
    double rate_error; /* its standard error, from round to round, as a share; NaN with one round */
    size_t round_count;
};

bool sweep_compares_tokens(const struct sweep *sweep);

struct pace pace_of(const struct sweep *sweep, const struct point *point);

/* Whether the two rates differ by less than noise would make them, 19 times in 20. */
bool paces_tie(const struct pace *one, const struct pace *other);

/* These two give NULL if no point was run. The second is the smallest batch that is nearly as fast
 * as the first, and of several such the earliest that ties with their fastest. */
const struct point *sweep_best(const struct sweep *sweep);
const struct point *sweep_recommend(const struct sweep *sweep);
