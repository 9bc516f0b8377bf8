/* The number formats by their definitions, sharing no code with a back end, and the errors that
 * fp32 arithmetic may make. Tolerances are built from these and from nothing measured. */
#pragma once

#include "device/element.h"

/* The relative error of one rounding to fp32. */
#define ROUNDING 0x1p-24

/* An absolute error. Values near fp32's least may be flushed to zero, and then be multiplied. */
#define UNDERFLOW 0x1p-100

/* Those that every operation of a model takes, and those with fp16, which most take. */
extern const enum element_type model_types[2];
extern const enum element_type sublayer_types[3];

const char *type_name(enum element_type type);

double reference_load(const void *elements, enum element_type type, size_t index);

/* Returns the value as rounded. For fp64, fp32, fp16, bf16, FP8 and int32. */
double reference_store(void *elements, enum element_type type, size_t index, double value);

/* To the nearest, ties to even, for fp32, fp16, bf16 and FP8. Other types keep the value. */
double reference_round(double value, enum element_type type);

/* The distance from 1 to the next value of a floating-point type; 0 for an integer. */
double reference_epsilon(enum element_type type);

/* The absolute error of rounding to a subnormal. Only fp16's and FP8's are above UNDERFLOW. */
double subnormal_error(enum element_type type);

/* The error of a sum of `count` products in fp32, in any order, as a share of the sum of their
 * magnitudes. Each step errs by at most ROUNDING of that. Taken as independent, the steps' errors
 * pass 8 sqrt(count) of these with a chance below 2 exp(-32), by Hoeffding's inequality. */
double sum_error(size_t count);

/* The relative error of e^x, where x is the difference of numbers whose magnitudes add up to
 * `magnitude`: a few roundings of the result, and a few of the exponent, which e^x magnifies. */
double exp_error(double magnitude);

/* Fails unless `gradient` is that of `function` at `inputs`, by central differences. */
void assert_gradient(double (*function)(void *context), void *context, double *inputs,
                     const double *gradient, size_t count);

/* Fills an array with unrelated values between -1.5 and 1.5. */
void fill_irregular(double *values, size_t count, double seed);

double dot(const double *left, const double *right, size_t count);
