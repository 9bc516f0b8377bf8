#include "model/translator/translator.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

static struct parameter *declare_table(struct translator *translator,
                                       const struct stack_config *stack, bool trains,
                                       const char *name)
{
    struct parameter table = {
        .kind = PARAMETER_TABLE,
        .rows = stack->vocabulary_size,
        .columns = stack->width,
        .is_trainable = trains,
        .deviation = 1 / sqrtf((float)stack->width),
    };
    return parameters_add(&translator->parameters, table, "%s.weight", name);
}

static void declare_blocks(struct translator *translator, struct stack *stack, bool trains)
{
    static const enum sublayer_kind encoder_kinds[] = {SUBLAYER_SELF_ATTENTION, SUBLAYER_FFN};
    static const enum sublayer_kind decoder_kinds[] = {SUBLAYER_SELF_ATTENTION,
                                                       SUBLAYER_CROSS_ATTENTION, SUBLAYER_FFN};
    bool is_encoder = stack == &translator->encoder;
    const enum sublayer_kind *kinds = is_encoder ? encoder_kinds : decoder_kinds;
    size_t per_block = is_encoder ? COUNT_OF(encoder_kinds) : COUNT_OF(decoder_kinds);
    stack->sublayers_per_block = per_block;
    stack->sublayer_count = stack->config.layer_count * per_block;
    stack->sublayers = memory_allocate(stack->sublayer_count, sizeof *stack->sublayers);
    for (size_t layer = 0; layer < stack->config.layer_count; layer++) {
        size_t first_item = translator->parameters.count;
        struct path prefix =
            path_format("%s.layers.%zu", is_encoder ? "encoder" : "decoder", layer);
        for (size_t index = 0; index < per_block; index++) {
            struct sublayer *sublayer = &stack->sublayers[layer * per_block + index];
            *sublayer = sublayer_declare(&translator->parameters, &translator->config,
                                         &stack->config, kinds[index], prefix.text, trains);
            sublayer->block = stack->first_block + layer;
        }
        for (size_t item = first_item; item < translator->parameters.count; item++) {
            translator->parameters.items[item]->is_set_by_pass = true;
        }
        parameters_end_block(&translator->parameters, first_item);
    }
}

struct translator translator_declare(const struct translator_config *config, bool trains)
{
    struct translator translator = {
        .config = *config,
        .encoder = {.config = config->encoder, .sees_ahead = true},
        .decoder = {.config = config->decoder, .first_block = config->encoder.layer_count},
    };
    translator.encoder.embedding =
        declare_table(&translator, &config->encoder, trains, "encoder.embed_tokens");
    declare_blocks(&translator, &translator.encoder, trains);
    translator.decoder.embedding =
        config->sharing == SHARING_ALL
            ? translator.encoder.embedding
            : declare_table(&translator, &config->decoder, trains, "decoder.embed_tokens");
    declare_blocks(&translator, &translator.decoder, trains);
    translator.head = linear_of_table(
        config->sharing == SHARING_NONE
            ? declare_table(&translator, &config->decoder, trains, "decoder.output_projection")
            : translator.decoder.embedding);
    translator.head.parts[0].weight->is_set_by_pass = true;
    return translator;
}

void translator_destroy(struct translator *translator)
{
    parameters_destroy(&translator->parameters);
    free(translator->encoder.sublayers);
    free(translator->decoder.sublayers);
    *translator = (struct translator){0};
}

static enum status check_stack(const struct stack_config *stack, const char *name,
                               const struct compute *compute, struct error *error)
{
    struct attention_shape shape = {compute->type, stack->head_count, stack->head_count,
                                    stack->width / stack->head_count};
    const char *key = "embed_dim";
    enum status status = compute->layer->check_width(compute->device, stack->width, error);
    if (status == STATUS_OK) {
        key = "ffn_embed_dim";
        status = compute->layer->check_width(compute->device, stack->ffn_width, error);
    }
    if (status == STATUS_OK) {
        key = "attention_heads";
        status = compute->attention->check(compute->device, &shape, error);
    }
    if (status != STATUS_OK) {
        error_prefix(error, "this device cannot run the model's %s_%s", name, key);
        return STATUS_BAD_INPUT;
    }
    return STATUS_OK;
}

enum status translator_check(const struct translator_config *config, const struct compute *compute,
                             struct error *error)
{
    if (compute->sublayer == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "the %s back end cannot run translation models",
                    compute->device->backend->name);
    }
    enum status status = compute_check_precision(compute, error);
    if (status != STATUS_OK) {
        error_prefix(error, "this device cannot run the model in %s",
                     precision_names[compute->precision]);
        return status == STATUS_UNSUPPORTED ? STATUS_BAD_INPUT : status;
    }
    TRY(check_stack(&config->encoder, "encoder", compute, error));
    return check_stack(&config->decoder, "decoder", compute, error);
}

static size_t position_count(const struct translator *translator)
{
    return TRANSLATOR_FIRST_POSITION + translator->config.most_positions;
}

void translator_lay_out(struct translator *translator, const struct compute *compute,
                        struct arena *arena)
{
    struct stack *const stacks[] = {&translator->encoder, &translator->decoder};
    parameters_lay_out_among(&translator->parameters, compute->type, compute->mesh, arena);
    for (size_t index = 0; index < COUNT_OF(stacks); index++) {
        size_t length = position_count(translator) * stacks[index]->config.width;
        stacks[index]->position_table = arena_take(arena, ARENA_SCRATCH, length, sizeof(float));
    }
}

/* As in fairseq: all the sines and then all the cosines, down to a frequency of just 1 / 10,000. */
static void fill_position(size_t position, size_t width, float *row)
{
    size_t half = width / 2;
    for (size_t index = 0; index < half; index++) {
        double angle = (double)position * pow(10000, -(double)index / (double)(half - 1));
        row[index] = (float)sin(angle);
        row[half + index] = (float)cos(angle);
    }
}

static enum status fill_positions(const struct stack *stack, size_t row_count,
                                  struct compute *compute, struct error *error)
{
    size_t width = stack->config.width;
    size_t most_rows = STAGING_LENGTH / width;
    float *staged = compute->host_staging;
    for (size_t first = 0; first < row_count; first += most_rows) {
        size_t count = row_count - first < most_rows ? row_count - first : most_rows;
        for (size_t row = 0; row < count; row++) {
            fill_position(first + row, width, staged + row * width);
        }
        TRY(compute_copy(compute, stack->position_table + first * width, staged,
                         count * width * sizeof(float), error));
        TRY(compute_wait(compute, error));
    }
    return STATUS_OK;
}

enum status translator_prepare(const struct translator *translator, struct compute *compute,
                               struct error *error)
{
    TRY(fill_positions(&translator->encoder, position_count(translator), compute, error));
    return fill_positions(&translator->decoder, position_count(translator), compute, error);
}

static enum status clear_pad_row(const struct parameter *embedding, struct compute *compute,
                                 struct error *error)
{
    enum element_type type = ELEMENT_FP32;
    void *held = parameter_held_values(embedding, &type);
    struct rectangle row = {TRANSLATOR_PAD_ID, 0, 1, embedding->columns};
    struct piece pieces[PARAMETER_MOST_PIECES];
    size_t piece_count = parameter_pieces(embedding, pieces);
    for (size_t index = 0; index < piece_count; index++) {
        struct overlap run = rectangles_overlap(row, pieces[index].place);
        size_t offset = pieces[index].offset + run.target.first;
        TRY(compute_clear(compute, arena_within(held, offset * element_size(type)),
                          run.length * element_size(type), error));
    }
    return STATUS_OK;
}

enum status translator_initialise(struct translator *translator, struct compute *compute,
                                  uint64_t seed, struct error *error)
{
    TRY(parameters_initialise(&translator->parameters, compute, seed, false, error));
    TRY(clear_pad_row(translator->encoder.embedding, compute, error));
    TRY(clear_pad_row(translator->decoder.embedding, compute, error));
    return parameters_refresh(&translator->parameters, compute, error);
}

static double stack_flops(const struct stack *stack, double tokens, double own_pairs,
                          const struct translator_counts *counts)
{
    double per_pair = 12 * (double)stack->config.width; /* two products forward and four back */
    double flops = 0;
    for (size_t index = 0; index < stack->sublayer_count; index++) {
        const struct sublayer *sublayer = &stack->sublayers[index];
        flops += tokens * (linear_training_flops(&sublayer->input) +
                           linear_training_flops(&sublayer->output));
        if (sublayer->kind == SUBLAYER_SELF_ATTENTION) {
            flops += own_pairs * per_pair;
        } else if (sublayer->kind == SUBLAYER_CROSS_ATTENTION) {
            flops += counts->cross_pairs * per_pair +
                     counts->source_tokens * linear_training_flops(&sublayer->memory);
        }
    }
    return flops;
}

double translator_training_flops(const struct translator *translator,
                                 const struct translator_counts *counts)
{
    return stack_flops(&translator->encoder, counts->source_tokens, counts->source_pairs, counts) +
           stack_flops(&translator->decoder, counts->target_tokens, counts->target_pairs, counts) +
           counts->target_tokens * linear_training_flops(&translator->head);
}
