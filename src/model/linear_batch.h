/* Linear layers of one shape, run together. A product of a few thousand rows by a narrow weight
 * cannot fill a GPU, but those of all a model's blocks can.
 *
 * The layers are whole, and have biases and no adapters. Neighbours whose tensors lie at equal
 * steps in memory share a product, and any others get their own, so the layout affects only the
 * speed. */
#pragma once

#include "model/linear.h"

struct linear_job {
    const struct linear *linear;
    const void *input;
    void *output; /* for the weights' gradients, it is the output's gradient */
};

struct linear_batch {
    const struct linear_pass *pass;
    const struct linear_job *jobs;
    size_t count;
    bool is_rectified; /* forward, ReLU follows the bias. Each layer must then fuse its bias */
};

enum status linear_batch_forward(const struct linear_batch *batch, struct error *error);

/* The biases' gradients are left to the caller. */
enum status linear_batch_weight_gradients(const struct linear_batch *batch, struct error *error);
