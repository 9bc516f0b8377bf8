/* Non-linear least squares by Levenberg and Marquardt's method, for a few unknowns and a function
 * that is costly and a little rough, such as a simulation. */
#pragma once

#include <stddef.h>

enum {
    LEAST_SQUARES_MOST_UNKNOWNS = 8,
};

struct least_squares {
    size_t unknown_count;
    size_t residual_count;
    double nudge;     /* of an unknown, for a derivative: wide enough to span the roughness */
    double most_move; /* of an unknown, in one iteration */
    void (*evaluate)(void *context, const double *unknowns, double *residuals);
    void *context;
};

/* Moves the unknowns from where they start to a local minimum, and returns the sum of squares. */
double least_squares_solve(const struct least_squares *problem, double *unknowns);
