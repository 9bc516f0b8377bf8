/* The one linear layer: output = input x weight' + bias. It owns fusion, freezing, LoRA, FP8 and
 * tensor parallelism.
 *
 * Its parts are logical layers that read the same input, and whose outputs lie side by side. The
 * backward pass has two halves, since the input that the second needs is often rebuilt by the
 * operation that consumes the first. */
#pragma once

#include "base/text.h"
#include "model/linear_fp8.h"
#include "model/parameters.h"
#include "model/split.h"

enum {
    LINEAR_MOST_PARTS = 3,
};

/* Which weights learn. */
struct tuning {
    bool trains_weights;
    size_t lora_rank; /* 0 for no adapters */
    double lora_alpha;
    const struct strings *lora_targets; /* such as "q_proj"; NULL for every layer */
};

/* Tensor parallelism with sequence parallelism (Korthikanti et al., 2022). On the side of a layer
 * that the ranks share out, each has some of the columns, of all their rows; on the other side each
 * has its own rows, whole. An adapter needs no traffic of its own: the matrix on the shared side is
 * cut like the weight, and the other is whole on every rank. */
enum linear_sharing {
    LINEAR_WHOLE,
    LINEAR_BY_OUTPUTS, /* "column parallel": the input is all-gathered */
    LINEAR_BY_INPUTS,  /* "row parallel": the output is reduce-scattered */
};

/* The widths are those of the whole layer. */
struct linear_description {
    const char *prefix; /* "model.layers.0.self_attn" */
    size_t input_width;
    bool has_bias;
    float deviation;
    float bias_deviation;
    bool is_flat;                         /* both are drawn uniformly */
    const char *names[LINEAR_MOST_PARTS]; /* NULL after the last */
    size_t widths[LINEAR_MOST_PARTS];
    enum linear_sharing sharing;
    struct work_split split; /* read only with sharing */
};

/* A LoRA adapter adds scale x up x down to its part's weight. */
struct linear_part {
    size_t first_column;
    struct parameter *weight;
    struct parameter *down; /* NULL without an adapter */
    struct parameter *up;
};

/* The widths are this rank's. */
struct linear {
    size_t input_width;
    size_t output_width;
    struct linear_part parts[LINEAR_MOST_PARTS];
    size_t part_count;
    struct parameter *bias; /* the first part's, which the others' follow; may be NULL */
    float adapter_scale;
    enum linear_sharing sharing;
    size_t rank_count; /* that share it */
    struct linear_fp8 fp8;

    /* The owner may set these. The input, or the output's gradient, is then largely zeros. */
    bool follows_relu;
    bool precedes_relu;
};

/* What the layers of one pass share. */
struct linear_pass {
    struct compute *compute;
    size_t row_count;      /* this rank's own */
    bool accumulates;      /* an earlier pass of this step has set the gradients */
    void *adapter_scratch; /* [rank_count x row_count][lora_rank] */
    void *all_rows; /* for a shared layer: [rank_count x row_count][the width that is whole] */
};

struct linear linear_declare(struct parameters *parameters,
                             const struct linear_description *description,
                             const struct tuning *tuning);

/* The layer, with no bias, whose weight is a table that is already declared. */
struct linear linear_of_table(struct parameter *table);

enum status linear_forward(const struct linear *linear, const struct linear_pass *pass,
                           const void *input, void *output, struct error *error);

enum status linear_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                  const void *output_gradient, void *input_gradient,
                                  struct error *error);

/* The same in fp32, for an input that several layers read: all but the first add to `sum`. The
 * layer is not shared, nor in FP8. */
enum status linear_sum_input_gradient(const struct linear *linear, const struct linear_pass *pass,
                                      const void *output_gradient, float *sum, bool is_first,
                                      struct error *error);

/* For a shared layer, or in FP8, it follows linear_input_gradient with no other layer between,
 * since it reads the rows that were gathered or cast there. */
enum status linear_weight_gradients(const struct linear *linear, const struct linear_pass *pass,
                                    const void *input, void *output_gradient, struct error *error);

/* The bias in the model's type, if the layer's product is to add it; else NULL. */
void *linear_fused_bias(const struct linear *linear, const struct compute *compute);

/* Whether it is one product by its weight and no more, which another operation may then make. */
bool linear_is_bare(const struct linear *linear);

bool linear_learns(const struct linear *linear);

/* Of the forward and backward passes of one row through the whole layer, leaving out what is
 * computed twice. */
double linear_training_flops(const struct linear *linear);
