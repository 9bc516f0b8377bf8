/* The encoder or the decoder over packed sentences: its buffers and its two passes. */
#pragma once

#include "model/pass.h"
#include "model/translator/sentences.h"
#include "model/translator/translator.h"

enum {
    STACK_LARGEST_GROUP = 16,
};

/* Start it as `{0}`. Where no backward pass follows, the sublayers share all their buffers but
 * cross attention's keys and values. */
struct stack_buffers {
    struct sublayer_scratch scratch;
    void *embedded;
    struct sublayer_buffers *sublayers;
    void *output; /* the last sublayer's */
    size_t group_size;
};

struct stack_plan {
    size_t row_count;
    size_t memory_row_count; /* the encoder's rows, for a decoder */
    bool has_backward;

    /* The blocks that share their products for the weights' gradients, and for cross attention's
     * keys and values; 0 for 1. Each keeps its gradients until the group's first block has run, so
     * with more than one a block's hooks no longer bracket all use of its parameters. */
    size_t group_size;
};

void stack_lay_out(struct stack_buffers *buffers, const struct stack *stack,
                   const struct compute *compute, const struct stack_plan *plan,
                   struct arena *arena);
void stack_buffers_destroy(struct stack_buffers *buffers);

struct stack_pass {
    const struct stack *stack;
    const struct stack_buffers *buffers;
    const struct sentences *sentences;
    struct sublayer_pass sublayer;
    const struct stack_pass *encoder; /* NULL in the encoder's own */
    struct block_hooks hooks;
};

/* A pass with no dropout and no hooks, for the caller to adjust. */
struct stack_pass stack_pass_of(const struct translator *translator, const struct stack *stack,
                                const struct stack_buffers *buffers,
                                const struct sentences *sentences, struct compute *compute);

/* From the sentences' ids and positions to the stream and `embedded`. */
enum status stack_embed(const struct stack_pass *pass, struct error *error);

/* Of the decoder's sublayer `index`: from the encoder's output to its keys and values. */
enum status stack_project_memory(const struct stack_pass *pass, size_t index, struct error *error);

/* From the ids to `output`. */
enum status stack_forward(const struct stack_pass *pass, struct error *error);

/* From there to the gradient of each row's embedding. The decoder starts from its scratch's
 * `gradient`, and leaves the gradient of the encoder's output in the encoder's stream, where the
 * encoder starts. */
enum status stack_backward(const struct stack_pass *pass, struct error *error);

/* Adds those to the table's. It alone depends on the number of real tokens, and not of rows. */
enum status stack_scatter(const struct stack_pass *pass, struct error *error);
