#include "model/costs.h"

#define FLOAT sizeof(float)
#define BF16 sizeof(uint16_t)

/* The size of an element of a tensor that may be left out. */
static size_t size_if(const void *tensor, enum element_type type)
{
    return tensor != NULL ? element_size(type) : 0;
}

/* `element_bytes` are moved for each element of the matrix. */
static struct activity over_rows(const char *name, size_t row_count, size_t width,
                                 size_t element_bytes)
{
    return (struct activity){.name = name,
                             .bytes = (double)(row_count * width * element_bytes),
                             .shape = {row_count, width}};
}

static struct activity over_run(const char *name, size_t count, size_t element_bytes)
{
    return (struct activity){
        .name = name, .bytes = (double)(count * element_bytes), .shape = {count}};
}

/* A linear layer's weight is stored transposed, so the layouts tell its three products apart. In
 * FP8 they have one layout, and the types do. */
static const char *role_of(const struct matmul_shape *shape)
{
    if (shape->precision == PRECISION_FP8 && !shape->left_is_e5m2) {
        return "matmul.fp8.forward";
    }
    if (shape->precision == PRECISION_FP8) {
        return shape->output_type == ELEMENT_FP32 ? "matmul.fp8.weight_gradient"
                                                  : "matmul.fp8.input_gradient";
    }
    if (shape->left_transposed) {
        return "matmul.weight_gradient";
    }
    return shape->right_transposed ? "matmul.forward" : "matmul.input_gradient";
}

struct activity cost_of_matmul(const struct matmul_shape *shape)
{
    size_t count = matmul_batch_count(shape);
    size_t left_rows = shape->batch.left_step > 0 ? count * shape->rows : shape->rows;
    size_t input_count = (left_rows + count * shape->columns) * shape->depth;
    size_t output_count = count * shape->rows * shape->columns * (shape->accumulate ? 2 : 1);
    return (struct activity){
        .name = role_of(shape),
        .flops = 2 * (double)(count * shape->rows) * (double)shape->columns * (double)shape->depth,
        .bytes = (double)(input_count * element_size(precision_input_type(shape->precision)) +
                          output_count * element_size(shape->output_type)),
        .shape = {shape->rows, shape->columns, shape->depth},
    };
}

struct activity cost_of_clear(const struct clear_args *args)
{
    return over_run("clear", args->size_bytes, 1);
}

struct activity cost_of_convert(const struct convert_args *args)
{
    return over_run("convert", args->count,
                    element_size(args->source_type) + element_size(args->target_type));
}

struct activity cost_of_initialise(const struct initialise_args *args)
{
    return over_run("initialise", args->count, element_size(args->type));
}

struct activity cost_of_gather(const struct gather_args *args)
{
    return over_rows("gather", args->row_count, args->width,
                     element_size(args->source_type) + element_size(args->target_type));
}

/* As if no two rows had one target. */
struct activity cost_of_scatter(const struct scatter_args *args)
{
    return over_rows("scatter", args->row_count, args->width, 3 * FLOAT);
}

struct activity cost_of_add_bias(const struct bias_args *args)
{
    return over_rows("bias.forward", args->row_count, args->width, 2 * element_size(args->type));
}

struct activity cost_of_sum_rows(const struct bias_args *args)
{
    return over_rows("bias.backward", args->row_count, args->width, element_size(args->type));
}

struct activity cost_of_norm_forward(const struct norm_forward_args *args)
{
    size_t read = FLOAT + size_if(args->branch, args->type);
    size_t written = size_if(args->sum, ELEMENT_FP32) + size_if(args->normalised, args->type) +
                     element_size(args->type);
    return over_rows("norm.forward", args->row_count, args->width, read + written);
}

struct activity cost_of_norm_backward(const struct norm_backward_args *args)
{
    size_t read = 2 * element_size(args->type) + (args->is_first ? 0 : FLOAT);
    size_t written =
        FLOAT + size_if(args->branch_gradient, args->type) + size_if(args->output, args->type);
    return over_rows("norm.backward", args->row_count, args->width, read + written);
}

static struct activity over_heads(const char *name, const struct rotary_shape *shape, size_t passes)
{
    return over_rows(name, shape->row_count,
                     (shape->query_heads + shape->key_heads) * shape->head_size,
                     passes * element_size(shape->type));
}

struct activity cost_of_rotary_forward(const struct rotary_forward_args *args)
{
    return over_heads("rotary.forward", &args->shape, 2);
}

struct activity cost_of_rotary_backward(const struct rotary_backward_args *args)
{
    return over_heads("rotary.backward", &args->shape, args->shape.query_weight != NULL ? 3 : 2);
}

struct activity cost_of_swiglu_forward(const struct swiglu_forward_args *args)
{
    return over_rows("swiglu.forward", args->row_count, args->width, 3 * element_size(args->type));
}

struct activity cost_of_swiglu_backward(const struct swiglu_backward_args *args)
{
    return over_rows("swiglu.backward", args->row_count, args->width, 6 * element_size(args->type));
}

struct activity cost_of_cross_entropy(const struct cross_entropy_args *args)
{
    return over_rows("cross-entropy", args->row_count, args->width,
                     element_size(args->type) + size_if(args->weights, args->type));
}

static size_t size_of_codes(const struct fp8_matrix *matrix)
{
    return size_if(matrix->by_rows, matrix->type) + size_if(matrix->by_columns, matrix->type);
}

struct activity cost_of_fp8_cast(const struct fp8_cast_args *args)
{
    return over_rows("fp8.cast", args->row_count, args->width, BF16 + size_of_codes(&args->target));
}

struct activity cost_of_fp8_norm_forward(const struct fp8_norm_forward_args *args)
{
    const struct norm_forward_args *norm = &args->norm;
    size_t read = FLOAT + size_if(norm->branch, norm->type);
    size_t written = size_if(norm->sum, ELEMENT_FP32) + BF16 + size_of_codes(&args->output);
    return over_rows("norm.forward", norm->row_count, norm->width, read + written);
}

struct activity cost_of_fp8_norm_backward(const struct fp8_norm_backward_args *args)
{
    struct activity cost = cost_of_norm_backward(&args->norm);
    cost.bytes +=
        (double)(args->norm.row_count * args->norm.width * size_of_codes(&args->branch_gradient));
    return cost;
}

struct activity cost_of_fp8_swiglu_forward(const struct fp8_swiglu_forward_args *args)
{
    return over_rows("swiglu.forward", args->row_count, args->width,
                     2 * BF16 + size_of_codes(&args->output));
}

struct activity cost_of_fp8_swiglu_backward(const struct fp8_swiglu_backward_args *args)
{
    size_t written = 2 * size_of_codes(&args->input_gradient) + size_of_codes(&args->output);
    return over_rows("swiglu.backward", args->row_count, args->width, 3 * BF16 + written);
}

struct activity cost_of_embed_forward(const struct embed_forward_args *args)
{
    return over_rows("embed.forward", args->row_count, args->width,
                     element_size(args->table_type) + FLOAT + element_size(args->type));
}

struct activity cost_of_embed_backward(const struct embed_backward_args *args)
{
    return over_rows("embed.backward", args->row_count, args->width,
                     2 * FLOAT + element_size(args->type));
}

struct activity cost_of_layer_norm_forward(const struct layer_norm_forward_args *args)
{
    size_t read = FLOAT + size_if(args->branch, args->type);
    size_t written = FLOAT + size_if(args->normalised, args->type) + element_size(args->type);
    return over_rows("layer-norm.forward", args->row_count, args->width, read + written);
}

struct activity cost_of_layer_norm_backward(const struct layer_norm_backward_args *args)
{
    size_t read = element_size(args->type) + (args->is_first ? 0 : FLOAT) +
                  size_if(args->output_gradient, args->type);
    size_t written = FLOAT + element_size(args->type);
    return over_rows("layer-norm.backward", args->row_count, args->width, read + written);
}

struct activity cost_of_relu_forward(const struct relu_args *args)
{
    return over_rows("relu.forward", args->row_count, args->width, 2 * element_size(args->type));
}

struct activity cost_of_relu_backward(const struct relu_args *args)
{
    return over_rows("relu.backward", args->row_count, args->width, 3 * element_size(args->type));
}

struct activity cost_of_sum_columns(const struct sum_columns_args *args)
{
    struct activity activity = {.name = "bias.backward", .shape = {args->count}};
    for (size_t index = 0; index < args->count; index++) {
        activity.bytes += cost_of_sum_rows(&args->items[index]).bytes;
    }
    return activity;
}

struct activity cost_of_gelu_forward(const struct gelu_args *args)
{
    return over_rows("gelu.forward", args->row_count, args->width, 2 * element_size(args->type));
}

struct activity cost_of_gelu_backward(const struct gelu_args *args)
{
    return over_rows("gelu.backward", args->row_count, args->width, 3 * element_size(args->type));
}

struct activity cost_of_best_logits(const struct best_logits_args *args)
{
    return over_rows("best-logits", args->row_count, args->width, element_size(args->type));
}

struct activity cost_of_feed(const struct feed_args *args)
{
    (void)args;
    return (struct activity){.name = "next-tokens"};
}

struct activity cost_of_store(const struct paged_store_args *args)
{
    (void)args;
    return (struct activity){.name = "paged.store"};
}

struct activity cost_of_attend(const struct paged_attention_args *args)
{
    (void)args;
    return (struct activity){.name = "paged.attention"};
}

struct activity cost_of_sample(const struct sample_args *args)
{
    return over_rows("sample", args->row_count, args->width, element_size(args->type));
}

/* A bf16 product of `columns`, whose epilogue moves `width_count` elements for each of the width.
 */
static struct activity over_product(const char *name, const struct fused_product_shape *shape,
                                    size_t columns, size_t width_count)
{
    size_t count =
        (shape->row_count + columns) * shape->depth + width_count * shape->row_count * shape->width;
    return (struct activity){
        .name = name,
        .flops = 2 * (double)shape->row_count * (double)columns * (double)shape->depth,
        .bytes = (double)(count * element_size(ELEMENT_BF16)),
        .shape = {shape->row_count, columns, shape->depth},
    };
}

struct activity cost_of_swiglu_product_forward(const struct swiglu_product_args *args)
{
    return over_product("matmul.swiglu.forward", &args->shape, 2 * args->shape.width, 3);
}

struct activity cost_of_swiglu_product_backward(const struct swiglu_product_args *args)
{
    return over_product("matmul.swiglu.backward", &args->shape, args->shape.width, 5);
}

struct activity cost_of_loss_product(const struct loss_product_args *args)
{
    return over_product("matmul.cross-entropy", &args->shape, args->shape.width,
                        args->weights != NULL ? 1 : 0);
}

struct activity cost_of_scale_rows(const struct scale_rows_args *args)
{
    return over_rows("scale-rows", args->row_count, args->width, 2 * element_size(ELEMENT_BF16));
}

struct activity cost_of_sum_squares(const struct sum_squares_args *args)
{
    return over_run("gradient-norm", args->count, FLOAT);
}

/* It reads the gradient, and reads and writes the master and two moments. */
struct activity cost_of_adamw(const struct adamw_args *args)
{
    return over_run("adamw", args->count, 7 * FLOAT + size_if(args->working, args->working_type));
}

struct activity cost_of_attention_forward(const struct attention_forward_args *args, double pairs)
{
    const struct attention_shape *shape = &args->shape;
    size_t key_count = args->key_offsets != NULL ? args->key_count : args->token_count;
    size_t head_count = args->token_count * shape->query_heads + key_count * shape->key_heads;
    return (struct activity){
        .name = "attention.forward",
        .flops = 4 * pairs * (double)(shape->query_heads * shape->head_size),
        .bytes = (double)(2 * head_count * shape->head_size * element_size(shape->type)),
        .shape = {args->token_count, shape->query_heads, shape->head_size},
    };
}

struct activity cost_of_attention_backward(const struct attention_forward_args *args, double pairs)
{
    struct activity activity = cost_of_attention_forward(args, pairs);
    activity.name = "attention.backward";
    activity.flops *= 2.5;
    activity.bytes *= 2; /* each tensor has a gradient */
    return activity;
}
