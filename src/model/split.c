#include "model/split.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

struct work_split split_of(const struct mesh *mesh)
{
    return (struct work_split){
        .tensor_count = (size_t)mesh_size(mesh, AXIS_TENSOR),
        .tensor_index = (size_t)mesh_index(mesh, AXIS_TENSOR),
        .context_count = (size_t)mesh_size(mesh, AXIS_CONTEXT),
        .context_index = (size_t)mesh_index(mesh, AXIS_CONTEXT),
    };
}

size_t split_run_count(const struct work_split *split)
{
    return split->tensor_count * split->context_count;
}

size_t split_run_index(const struct work_split *split)
{
    return split->context_index * split->tensor_count + split->tensor_index;
}

size_t split_query_heads(const struct work_split *split, const struct decoder_config *config)
{
    return config->query_heads / split_run_count(split);
}

size_t split_key_heads(const struct work_split *split, const struct decoder_config *config)
{
    size_t count = config->key_heads / split_run_count(split);
    return count > 0 ? count : 1;
}

static enum status check_tensor_ranks(const struct decoder_config *config, size_t count,
                                      struct error *error)
{
    if (config->key_heads % count != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--tp %zu does not divide the model's %zu key heads",
                    count, config->key_heads);
    }
    if (config->mlp_width % count != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--tp %zu does not divide the model's intermediate_size, %zu", count,
                    config->mlp_width);
    }
    return STATUS_OK;
}

static enum status check_shape(const struct decoder_config *config, const struct layout *layout,
                               struct error *error)
{
    size_t shares = (size_t)layout->tensor * (size_t)layout->context;
    char flags[64];
    TRY(check_tensor_ranks(config, (size_t)layout->tensor, error));
    if (layout->tensor > 1) {
        snprintf(flags, sizeof flags, "--tp %d with --cp %d", layout->tensor, layout->context);
    } else {
        snprintf(flags, sizeof flags, "--cp %d", layout->context);
    }
    if (config->query_heads % shares != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s makes %zu shares, which do not divide the model's %zu query heads", flags,
                    shares, config->query_heads);
    }
    if (config->key_heads % shares != 0 && shares % config->key_heads != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s makes %zu shares, which neither divide the model's %zu key heads nor are a "
                    "multiple of them",
                    flags, shares, config->key_heads);
    }
    return STATUS_OK;
}

size_t split_list_layouts(const struct decoder_config *config, int rank_count,
                          struct layout **layouts)
{
    size_t count = 0;
    *layouts = NULL;
    for (int tensor = 1; tensor <= rank_count; tensor++) {
        for (int context = 1; context <= rank_count / tensor; context++) {
            struct layout layout = {rank_count, tensor, context, 1};
            struct error ignored;
            if (rank_count % (tensor * context) != 0 ||
                check_shape(config, &layout, &ignored) != STATUS_OK) {
                continue;
            }
            for (; layout.shard <= rank_count / tensor; layout.shard++) {
                if (rank_count / tensor % layout.shard == 0) {
                    APPEND(*layouts, count, layout);
                }
            }
        }
    }
    return count;
}

/* "--tp 1 with --cp 1, 2, 4; --tp 2 with --cp 1, 2" */
static void describe_choices(const struct decoder_config *config, int rank_count,
                             struct text *choices)
{
    struct layout *layouts = NULL;
    size_t count = split_list_layouts(config, rank_count, &layouts);
    for (size_t index = 0; index < count; index++) {
        const struct layout *layout = &layouts[index];
        if (layout->shard > 1) {
            continue;
        }
        if (layout->context == 1) {
            text_separate(choices, "; ");
            text_format(choices, "--tp %d with --cp 1", layout->tensor);
        } else {
            text_format(choices, ", %d", layout->context);
        }
    }
    free(layouts);
}

enum status split_check(const struct decoder_config *config, const struct layout *layout,
                        struct error *error)
{
    struct error cause;
    if (check_shape(config, layout, &cause) == STATUS_OK) {
        return STATUS_OK;
    }
    struct text choices = {0};
    describe_choices(config, layout->rank_count, &choices);
    error_format(error, "%s. On %d ranks these work: %s", cause.message, layout->rank_count,
                 text_string(&choices));
    text_destroy(&choices);
    return STATUS_BAD_INPUT;
}
