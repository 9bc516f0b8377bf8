/* A linear layer's three products in FP8: E4M3 for weights and inputs, and E5M2 for gradients.
 *
 * An operand is cast here, from the bf16 matrix that the layer is given, unless the operation that
 * makes it has written its codes instead. model/fp8_layout.h decides which, and finds the room. */
#pragma once

#include "device/fp8_ops.h"

struct linear;
struct linear_pass;

/* All zeros in any other precision. A matrix lacks the layouts that no product reads. */
struct linear_fp8 {
    bool is_used;
    struct fp8_matrix weight;
    struct fp8_matrix input;
    struct fp8_matrix output_gradient;

    bool keeps_weight; /* from a step's first pass to its last; else each product casts it */
    bool keeps_input;  /* by columns, from the forward pass; else it is rebuilt, and cast again */
    bool is_input_written; /* by the operation that makes it, like the next */
    bool is_gradient_written;
};

/* For linear.c, with the rows that the products see. They leave out biases and adapters. */
enum status linear_fp8_forward(const struct linear *linear, const struct linear_pass *pass,
                               const void *input, void *output, struct error *error);
enum status linear_fp8_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                      const void *output_gradient, void *input_gradient,
                                      struct error *error);

/* It reads the output's gradient as the function above left it. */
enum status linear_fp8_weight_gradient(const struct linear *linear, const struct linear_pass *pass,
                                       const void *input, struct error *error);
