/* RMSNorm of one row in double precision, for the tests of the norm and of rotary's heads. */
#pragma once

#include "device/rig_trial.h"

/* Returns the scale. */
double reference_norm(const double *input, size_t width, double epsilon, double *normalised);

/* The relative error in fp32 of the scale, and of its product with an element and a weight. */
double norm_error(size_t width);

struct norm_gradient {
    size_t width;
    const double *weight;
    const double *normalised;
    double scale;
    const double *incoming;
    const double *magnitudes; /* of the terms that `incoming` was summed from, or of itself */
    double *result;           /* the gradient of the input */
    double *result_magnitudes;
};

void reference_norm_backward(const struct norm_gradient *row);

/* Expects the sum over the rows to be added to what it holds. */
void expect_norm_weight_gradient(struct matrix *weight_gradient,
                                 const struct matrix *output_gradient,
                                 const struct matrix *normalised);
