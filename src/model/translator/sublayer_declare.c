/* A sublayer's parameters, with the names and distributions of fairseq's multihead_attention.py and
 * transformer_layer.py. */
#include <math.h>

#include "base/file.h"
#include "model/block.h"
#include "model/translator/sublayer.h"

static float xavier_deviation(size_t input_width, size_t output_width)
{
    return sqrtf(2 / (float)(input_width + output_width));
}

/* Of the weight and the bias of torch.nn.Linear: uniform within 1 / sqrt(input_width). */
static float default_deviation(size_t input_width)
{
    return 1 / sqrtf(3 * (float)input_width);
}

static struct linear_description describe_projections(const char *prefix, size_t input_width,
                                                      size_t width, float gain)
{
    return (struct linear_description){
        .prefix = prefix,
        .input_width = input_width,
        .has_bias = true,
        .deviation = gain * xavier_deviation(input_width, width),
        .bias_deviation = default_deviation(input_width),
        .is_flat = true,
        .widths = {width, width, width},
    };
}

static void declare_attention(struct sublayer *sublayer, struct parameters *parameters,
                              const struct tuning *tuning, const char *prefix, size_t width,
                              size_t key_input_width)
{
    float gain = key_input_width == width ? sqrtf(0.5F) : 1;
    struct linear_description input = describe_projections(prefix, width, width, gain);
    struct linear_description memory = describe_projections(prefix, key_input_width, width, gain);
    struct linear_description output = describe_projections(prefix, width, width, 1);
    bool is_cross = sublayer->kind == SUBLAYER_CROSS_ATTENTION;
    const char **key_names = is_cross ? memory.names : &input.names[1];
    input.names[0] = "q_proj";
    key_names[0] = "k_proj";
    key_names[1] = "v_proj";
    output.names[0] = "out_proj";
    output.bias_deviation = 0;
    sublayer->input = linear_declare(parameters, &input, tuning);
    if (is_cross) {
        sublayer->memory = linear_declare(parameters, &memory, tuning);
    }
    sublayer->output = linear_declare(parameters, &output, tuning);
}

static struct linear_description describe_ffn(const char *prefix, const char *name,
                                              size_t input_width, size_t width, bool is_xavier)
{
    struct linear_description description = describe_projections(prefix, input_width, width, 1);
    description.names[0] = name;
    if (is_xavier) {
        description.bias_deviation = 0;
    } else {
        description.deviation = default_deviation(input_width);
    }
    return description;
}

struct sublayer sublayer_declare(struct parameters *parameters,
                                 const struct translator_config *config,
                                 const struct stack_config *stack, enum sublayer_kind kind,
                                 const char *prefix, bool trains)
{
    static const char *const names[] = {
        [SUBLAYER_SELF_ATTENTION] = "self_attn",
        [SUBLAYER_CROSS_ATTENTION] = "encoder_attn",
        [SUBLAYER_FFN] = "final",
    };
    struct sublayer sublayer = {.kind = kind, .head_count = stack->head_count};
    struct tuning tuning = {.trains_weights = trains};
    size_t width = stack->width;
    if (kind == SUBLAYER_FFN) {
        bool is_xavier = config->has_xavier_ffn;
        struct linear_description input =
            describe_ffn(prefix, "fc1", width, stack->ffn_width, is_xavier);
        struct linear_description output =
            describe_ffn(prefix, "fc2", stack->ffn_width, width, is_xavier);
        sublayer.input = linear_declare(parameters, &input, &tuning);
        sublayer.output = linear_declare(parameters, &output, &tuning);
        sublayer.input.precedes_relu = true;
        sublayer.output.follows_relu = true;
    } else {
        struct path own = path_format("%s.%s", prefix, names[kind]);
        declare_attention(&sublayer, parameters, &tuning, own.text, width,
                          kind == SUBLAYER_CROSS_ATTENTION ? config->encoder.width : width);
    }
    struct path norm = path_format("%s_layer_norm", names[kind]);
    struct parameter bias = {
        .kind = PARAMETER_VECTOR, .rows = 1, .columns = width, .is_trainable = trains};
    sublayer.norm_weight = norm_declare(parameters, &tuning, width, prefix, norm.text);
    sublayer.norm_bias = parameters_add(parameters, bias, "%s.%s.bias", prefix, norm.text);
    return sublayer;
}
