#include "model/fp8_layout.h"

#include "base/counts.h"
#include "base/memory.h"

/* A block's linear layers, in the order of the forward pass. */
enum role {
    ATTENTION_INPUT,
    ATTENTION_OUTPUT,
    MLP_INPUT,
    MLP_OUTPUT,
    ROLE_COUNT,
};

struct fp8_layout {
    struct arena *arena;
    const struct activation_plan *plan;
    size_t own_rows;
    bool fuses_norm;
    bool fuses_swiglu;

    /* What all blocks use in turn. */
    void *input_rows;
    void *input_columns[ROLE_COUNT];
    void *weight; /* by rows or by columns */

    /* A norm's backward pass writes a branch's gradient while that of its own reader is in use. */
    struct fp8_matrix inner_gradient;
    struct fp8_matrix branch_gradient;
};

static struct linear *layer_of(struct block *block, enum role role)
{
    struct linear *layers[ROLE_COUNT] = {&block->attention_input, &block->attention_output,
                                         &block->mlp_input, &block->mlp_output};
    return layers[role];
}

static bool learns(const struct linear *linear)
{
    return linear->parts[0].weight->is_trainable;
}

static size_t input_bytes(const struct fp8_layout *layout, const struct linear *linear)
{
    return layout->own_rows * linear->rank_count * linear->input_width;
}

static size_t output_bytes(const struct fp8_layout *layout, const struct linear *linear)
{
    return layout->own_rows * linear->rank_count * linear->output_width;
}

static size_t weight_bytes(const struct linear *linear)
{
    return linear->input_width * linear->output_width;
}

/* SwiGLU's output is the widest input, and its backward pass rebuilds it anyway. Tensor ranks would
 * each keep the rows of all. */
static bool keeps_input(const struct linear *linear, enum role role)
{
    return role != MLP_OUTPUT && linear->sharing != LINEAR_BY_OUTPUTS;
}

static bool has_own_columns(const struct fp8_layout *layout, const struct linear *linear,
                            enum role role)
{
    return keeps_input(linear, role) && layout->plan->recompute != RECOMPUTE_FULL;
}

/* A whole copy would undo what sharding saves. */
static bool keeps_weight(const struct linear *linear)
{
    return !linear->parts[0].weight->is_sharded;
}

static struct fp8_matrix cut_gradient(const struct fp8_layout *layout, const struct linear *one,
                                      const struct linear *other)
{
    size_t size_bytes = most_of(output_bytes(layout, one), output_bytes(layout, other));
    struct fp8_matrix gradient = {.type = ELEMENT_FP8_E5M2};
    if (layout->plan->has_backward) {
        gradient.by_rows = arena_take(layout->arena, ARENA_SCRATCH, size_bytes, 1);
    }
    if (learns(one)) {
        gradient.by_columns = arena_take(layout->arena, ARENA_SCRATCH, size_bytes, 1);
    }
    return gradient;
}

static void cut_shared(struct fp8_layout *layout, struct block *block)
{
    size_t most_input_bytes = 0;
    size_t most_weight_bytes = 0;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        const struct linear *linear = layer_of(block, role);
        size_t size_bytes = input_bytes(layout, linear);
        most_input_bytes = most_of(most_input_bytes, size_bytes);
        most_weight_bytes =
            most_of(most_weight_bytes, keeps_weight(linear) ? 0 : weight_bytes(linear));
        if (learns(linear) && !has_own_columns(layout, linear, role)) {
            layout->input_columns[role] = arena_take(layout->arena, ARENA_SCRATCH, size_bytes, 1);
        }
    }
    layout->input_rows = arena_take(layout->arena, ARENA_SCRATCH, most_input_bytes, 1);
    layout->weight = arena_take(layout->arena, ARENA_SCRATCH, most_weight_bytes, 1);
    layout->inner_gradient = cut_gradient(layout, &block->attention_input, &block->mlp_input);
    layout->branch_gradient = cut_gradient(layout, &block->attention_output, &block->mlp_output);
}

/* Each operand of each layer has its own, which is then nearly always right for the next pass. */
static float *cut_scale(const struct fp8_layout *layout)
{
    return arena_take(layout->arena, ARENA_SCRATCH, 1, sizeof(float));
}

static struct fp8_matrix cut_weight(const struct fp8_layout *layout, const struct linear *linear)
{
    struct fp8_matrix weight = {ELEMENT_FP8_E4M3, layout->weight, layout->weight,
                                cut_scale(layout)};
    if (keeps_weight(linear)) {
        weight.by_rows = arena_take(layout->arena, ARENA_WEIGHTS, weight_bytes(linear), 1);
        weight.by_columns = layout->plan->has_backward
                                ? arena_take(layout->arena, ARENA_WEIGHTS, weight_bytes(linear), 1)
                                : NULL;
    }
    return weight;
}

static void cut_layer(const struct fp8_layout *layout, struct linear *linear, enum role role)
{
    bool makes_branch = role == ATTENTION_OUTPUT || role == MLP_OUTPUT;
    struct linear_fp8 *fp8 = &linear->fp8;
    *fp8 = (struct linear_fp8){
        .is_used = true,
        .weight = cut_weight(layout, linear),
        .input = {ELEMENT_FP8_E4M3, layout->input_rows, layout->input_columns[role], NULL},
        .output_gradient = makes_branch ? layout->branch_gradient : layout->inner_gradient,
        .keeps_weight = keeps_weight(linear),
        .keeps_input = keeps_input(linear, role),
        .is_input_written =
            makes_branch ? role == MLP_OUTPUT && layout->fuses_swiglu : layout->fuses_norm,
        .is_gradient_written =
            makes_branch ? layout->fuses_norm : role == MLP_INPUT && layout->fuses_swiglu,
    };
    fp8->input.scale = cut_scale(layout);
    fp8->output_gradient.scale = cut_scale(layout);
    if (learns(linear) && has_own_columns(layout, linear, role)) {
        fp8->input.by_columns =
            arena_take(layout->arena, ARENA_ACTIVATIONS, input_bytes(layout, linear), 1);
    }
}

/* Tells each norm of the layer that reads it, and of the one whose output it adds to the stream. */
static void connect_norms(struct activations *activations, const struct decoder *decoder)
{
    const struct fp8_matrix *earlier_gradient = NULL;
    for (size_t index = 0; index < decoder->config->layer_count; index++) {
        struct block *block = &decoder->blocks[index];
        struct block_buffers *buffers = &activations->blocks[index];
        buffers->attention_norm.fp8_output = &block->attention_input.fp8.input;
        buffers->attention_norm.fp8_branch_gradient = earlier_gradient;
        buffers->mlp_norm.fp8_output = &block->mlp_input.fp8.input;
        buffers->mlp_norm.fp8_branch_gradient = &block->attention_output.fp8.output_gradient;
        earlier_gradient = &block->mlp_output.fp8.output_gradient;
        if (activations->plan.recompute == RECOMPUTE_SELECTIVE) {
            /* The codes are kept in the room that the output would have had. */
            block->mlp_input.fp8.input.by_rows = buffers->mlp_norm.output;
            buffers->mlp_norm.output = activations->scratch.normed;
        }
    }
    activations->final_norm.fp8_branch_gradient = earlier_gradient;
}

void fp8_lay_out(struct activations *activations, const struct decoder *decoder,
                 const struct compute *compute, struct arena *arena)
{
    const struct decoder_config *config = decoder->config;
    unsigned plain = compute->fusion.plain;
    bool may_fuse =
        activations->plan.has_backward && decoder->tuning.lora_rank == 0 && !config->has_mlp_bias;
    struct fp8_layout layout = {
        .arena = arena,
        .plan = &activations->plan,
        .own_rows = activations->plan.token_capacity / split_run_count(&decoder->split),
        .fuses_norm = may_fuse && (plain & 1U << FUSED_NORM) == 0 &&
                      decoder->split.tensor_count == 1 && !config->has_attention_output_bias,
        .fuses_swiglu = may_fuse && (plain & 1U << FUSED_SWIGLU) == 0,
    };
    cut_shared(&layout, &decoder->blocks[0]);
    for (size_t index = 0; index < config->layer_count; index++) {
        for (enum role role = 0; role < ROLE_COUNT; role++) {
            cut_layer(&layout, layer_of(&decoder->blocks[index], role), role);
        }
    }
    if (layout.fuses_norm) {
        connect_norms(activations, decoder);
    }
}

enum status fp8_prepare(const struct decoder *decoder, struct compute *compute, struct error *error)
{
    size_t count = compute->precision == PRECISION_FP8 ? decoder->config->layer_count : 0;
    for (size_t number = 0; number < count * ROLE_COUNT; number++) {
        const struct linear_fp8 *fp8 =
            &layer_of(&decoder->blocks[number / ROLE_COUNT], number % ROLE_COUNT)->fp8;
        TRY(compute_clear(compute, fp8->weight.scale, sizeof(float), error));
        TRY(compute_clear(compute, fp8->input.scale, sizeof(float), error));
        TRY(compute_clear(compute, fp8->output_gradient.scale, sizeof(float), error));
    }
    return STATUS_OK;
}

enum status fp8_check(const struct decoder_config *config, const struct compute *compute,
                      struct error *error)
{
    const struct device *device = compute->device;
    size_t tensor_count = split_of(compute->mesh).tensor_count;
    const struct {
        const char *key;
        size_t width;
    } widths[] = {
        {"hidden_size", config->width},
        {tensor_count > 1 ? "intermediate_size, divided by --tp," : "intermediate_size",
         config->mlp_width / tensor_count},
        {"head_dim", config->head_size},
    };
    for (size_t index = 0; index < COUNT_OF(widths); index++) {
        if (widths[index].width % FP8_STEP != 0) {
            return FAIL(error, STATUS_BAD_INPUT,
                        "--precision fp8 needs widths that are multiples of %d, and the model's %s "
                        "is %zu; use bf16",
                        FP8_STEP, widths[index].key, widths[index].width);
        }
    }
    if (compute->fp8 == NULL || compute_check_precision(compute, error) != STATUS_OK) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--precision fp8 needs FP8 products, which this %s (%s) lacks; use bf16",
                    device->facts.name, device->facts.architecture);
    }
    return STATUS_OK;
}
