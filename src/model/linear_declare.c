#include "model/linear.h"

#include <math.h>

enum direction {
    NEITHER,
    ROWS,
    COLUMNS,
};

/* Narrows a whole tensor to this rank's rectangle. */
static struct parameter cut(struct parameter whole, enum direction direction,
                            const struct work_split *split)
{
    struct parameter own = whole;
    own.portion = (struct portion){.whole_rows = whole.rows, .whole_columns = whole.columns};
    if (direction == ROWS) {
        own.rows /= split->tensor_count;
        own.portion.first_row = split->tensor_index * own.rows;
    } else if (direction == COLUMNS) {
        own.columns /= split->tensor_count;
        own.portion.first_column = split->tensor_index * own.columns;
    }
    return own;
}

/* How each of a layer's tensors is cut. */
static const struct cuts {
    enum direction weight;
    enum direction bias;
    enum direction up;
    enum direction down;
} cuts_by_sharing[] = {
    [LINEAR_WHOLE] = {NEITHER, NEITHER, NEITHER, NEITHER},
    [LINEAR_BY_OUTPUTS] = {ROWS, COLUMNS, ROWS, NEITHER},
    [LINEAR_BY_INPUTS] = {COLUMNS, NEITHER, NEITHER, COLUMNS},
};

static bool is_adapted(const struct tuning *tuning, const char *name)
{
    return tuning->lora_rank > 0 &&
           (tuning->lora_targets == NULL || strings_contain(tuning->lora_targets, name));
}

static void declare_weight(struct linear *linear, struct parameters *parameters,
                           const struct linear_description *description,
                           const struct tuning *tuning, size_t index)
{
    struct parameter weight = {
        .kind = PARAMETER_MATRIX,
        .rows = description->widths[index],
        .columns = description->input_width,
        .is_trainable = tuning->trains_weights,
        .follows = index > 0,
        .deviation = description->deviation,
        .is_flat = description->is_flat,
    };
    weight = cut(weight, cuts_by_sharing[linear->sharing].weight, &description->split);
    linear->parts[index] = (struct linear_part){
        .first_column = linear->output_width,
        .weight = parameters_add(parameters, weight, "%s.%s.weight", description->prefix,
                                 description->names[index]),
    };
    linear->input_width = weight.columns;
    linear->output_width += weight.rows;
}

static void declare_bias(struct linear *linear, struct parameters *parameters,
                         const struct linear_description *description, const struct tuning *tuning,
                         size_t index)
{
    struct parameter bias = {
        .kind = PARAMETER_VECTOR,
        .rows = 1,
        .columns = description->widths[index],
        .is_trainable = tuning->trains_weights,
        .follows = index > 0,
        .deviation = description->bias_deviation,
        .is_flat = description->is_flat,
    };
    bias = cut(bias, cuts_by_sharing[linear->sharing].bias, &description->split);
    struct parameter *added = parameters_add(parameters, bias, "%s.%s.bias", description->prefix,
                                             description->names[index]);
    linear->bias = index == 0 ? added : linear->bias;
}

/* As in PEFT: `up` starts at zero, and `down` with the variance of PyTorch's linear layer. */
static void declare_adapter(struct linear *linear, struct parameters *parameters,
                            const struct linear_description *description,
                            const struct tuning *tuning, size_t index)
{
    const struct cuts *cuts = &cuts_by_sharing[linear->sharing];
    const char *name = description->names[index];
    struct linear_part *part = &linear->parts[index];
    struct parameter matrix = {.kind = PARAMETER_ADAPTER, .is_trainable = true};
    matrix.rows = description->widths[index];
    matrix.columns = tuning->lora_rank;
    part->up = parameters_add(parameters, cut(matrix, cuts->up, &description->split),
                              "%s.%s.lora_B.weight", description->prefix, name);
    matrix.rows = tuning->lora_rank;
    matrix.columns = description->input_width;
    matrix.deviation = 1 / sqrtf(3 * (float)matrix.columns);
    part->down = parameters_add(parameters, cut(matrix, cuts->down, &description->split),
                                "%s.%s.lora_A.weight", description->prefix, name);
    linear->adapter_scale = (float)(tuning->lora_alpha / (double)tuning->lora_rank);
}

struct linear linear_declare(struct parameters *parameters,
                             const struct linear_description *description,
                             const struct tuning *tuning)
{
    struct linear linear = {.rank_count = 1};
    if (description->sharing != LINEAR_WHOLE && description->split.tensor_count > 1) {
        linear.sharing = description->sharing;
        linear.rank_count = description->split.tensor_count;
    }
    while (linear.part_count < LINEAR_MOST_PARTS && description->names[linear.part_count] != NULL) {
        declare_weight(&linear, parameters, description, tuning, linear.part_count++);
    }
    for (size_t index = 0; description->has_bias && index < linear.part_count; index++) {
        declare_bias(&linear, parameters, description, tuning, index);
    }
    for (size_t index = 0; index < linear.part_count; index++) {
        if (is_adapted(tuning, description->names[index])) {
            declare_adapter(&linear, parameters, description, tuning, index);
        }
    }
    return linear;
}

struct linear linear_of_table(struct parameter *table)
{
    return (struct linear){
        .input_width = table->columns,
        .output_width = table->rows,
        .parts = {{.weight = table}},
        .part_count = 1,
        .rank_count = 1,
    };
}

bool linear_learns(const struct linear *linear)
{
    bool learns = linear->parts[0].weight->is_trainable;
    for (size_t index = 0; index < linear->part_count; index++) {
        learns |= linear->parts[index].down != NULL;
    }
    return learns;
}

bool linear_is_bare(const struct linear *linear)
{
    bool is_bare = linear->bias == NULL && linear->sharing == LINEAR_WHOLE && !linear->fp8.is_used;
    for (size_t index = 0; index < linear->part_count; index++) {
        is_bare &= linear->parts[index].down == NULL;
    }
    return is_bare;
}

static size_t whole_length(const struct parameter *parameter)
{
    return parameter->portion.whole_rows * parameter->portion.whole_columns;
}

double linear_training_flops(const struct linear *linear)
{
    size_t flops = 0;
    for (size_t index = 0; index < linear->part_count; index++) {
        const struct linear_part *part = &linear->parts[index];
        flops += (part->weight->is_trainable ? 6 : 4) * whole_length(part->weight);
        if (part->down != NULL) {
            flops += 6 * (whole_length(part->down) + whole_length(part->up));
        }
    }
    return (double)flops;
}
