#include "model/timed.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/costs.h"

/* clang-format off */
/* Every operation but attention's two: its family, its name and its arguments' struct. */
#define FOR_EACH_OPERATION(visit)                                                                  \
    visit(tensor, clear, clear_args)                                                               \
    visit(tensor, convert, convert_args)                                                           \
    visit(tensor, initialise, initialise_args)                                                     \
    visit(tensor, gather, gather_args)                                                             \
    visit(tensor, scatter, scatter_args)                                                           \
    visit(tensor, add_bias, bias_args)                                                             \
    visit(tensor, sum_rows, bias_args)                                                             \
    visit(layer, norm_forward, norm_forward_args)                                                  \
    visit(layer, norm_backward, norm_backward_args)                                                \
    visit(layer, rotary_forward, rotary_forward_args)                                              \
    visit(layer, rotary_backward, rotary_backward_args)                                            \
    visit(layer, swiglu_forward, swiglu_forward_args)                                              \
    visit(layer, swiglu_backward, swiglu_backward_args)                                            \
    visit(layer, cross_entropy, cross_entropy_args)                                                \
    visit(sublayer, embed_forward, embed_forward_args)                                             \
    visit(sublayer, embed_backward, embed_backward_args)                                           \
    visit(sublayer, layer_norm_forward, layer_norm_forward_args)                                   \
    visit(sublayer, layer_norm_backward, layer_norm_backward_args)                                 \
    visit(sublayer, relu_forward, relu_args)                                                       \
    visit(sublayer, relu_backward, relu_args)                                                      \
    visit(sublayer, sum_columns, sum_columns_args)                                                 \
    visit(sublayer, gelu_forward, gelu_args)                                                       \
    visit(sublayer, gelu_backward, gelu_args)                                                      \
    visit(sublayer, best_logits, best_logits_args)                                                 \
    visit(fp8, fp8_cast, fp8_cast_args)                                                            \
    visit(fp8, fp8_norm_forward, fp8_norm_forward_args)                                            \
    visit(fp8, fp8_norm_backward, fp8_norm_backward_args)                                          \
    visit(fp8, fp8_swiglu_forward, fp8_swiglu_forward_args)                                        \
    visit(fp8, fp8_swiglu_backward, fp8_swiglu_backward_args)                                      \
    visit(fused_product, swiglu_product_forward, swiglu_product_args)                              \
    visit(fused_product, swiglu_product_backward, swiglu_product_args)                             \
    visit(fused_product, loss_product, loss_product_args)                                          \
    visit(fused_product, scale_rows, scale_rows_args)                                              \
    visit(inference, feed, feed_args)                                                              \
    visit(inference, store, paged_store_args)                                                      \
    visit(inference, attend, paged_attention_args)                                                 \
    visit(inference, sample, sample_args)                                                          \
    visit(optimizer, sum_squares, sum_squares_args)                                                \
    visit(optimizer, adamw, adamw_args)

/* clang-format on */

#define DEFINE_TIMED(family, operation, arguments)                                                 \
    static enum status timed_##operation(struct stream *stream, const struct arguments *args,      \
                                         struct error *error)                                      \
    {                                                                                              \
        const struct timed_tables *timed = compute_of(stream)->timed;                              \
        timeline_begin(stream, cost_of_##operation(args));                                         \
        enum status status = timed->wrapped.family->operation(stream, args, error);                \
        timeline_end(stream);                                                                      \
        return status;                                                                             \
    }

#define INSTALL_TIMED(family, operation, arguments) timed->family.operation = timed_##operation;

FOR_EACH_OPERATION(DEFINE_TIMED)

static enum status timed_attention_forward(struct stream *stream,
                                           const struct attention_forward_args *args,
                                           struct error *error)
{
    struct timed_tables *timed = compute_of(stream)->timed;
    double pairs = 0;
    TRY(sequence_lengths_count_pairs(&timed->lengths, stream, args, &pairs, error));
    timeline_begin(stream, cost_of_attention_forward(args, pairs));
    enum status status = timed->wrapped.attention->forward(stream, args, error);
    timeline_end(stream);
    return status;
}

static enum status timed_attention_backward(struct stream *stream,
                                            const struct attention_backward_args *args,
                                            struct error *error)
{
    struct timed_tables *timed = compute_of(stream)->timed;
    double pairs = 0;
    TRY(sequence_lengths_count_pairs(&timed->lengths, stream, &args->forward, &pairs, error));
    timeline_begin(stream, cost_of_attention_backward(&args->forward, pairs));
    enum status status = timed->wrapped.attention->backward(stream, args, error);
    timeline_end(stream);
    return status;
}

void timed_tables_install(struct compute *compute)
{
    struct timed_tables *timed = memory_allocate(1, sizeof *timed);
    *timed = (struct timed_tables){
        .tensor = *compute->tensor,
        .layer = *compute->layer,
        .attention = *compute->attention,
        .optimizer = *compute->optimizer,
        .wrapped = {compute->tensor, compute->layer, compute->sublayer, compute->attention,
                    compute->optimizer, compute->inference, compute->fp8, compute->fused_product},
    };
    if (compute->sublayer != NULL) {
        timed->sublayer = *compute->sublayer;
        compute->sublayer = &timed->sublayer;
    }
    if (compute->inference != NULL) {
        timed->inference = *compute->inference;
        compute->inference = &timed->inference;
    }
    if (compute->fp8 != NULL) {
        compute->fp8 = &timed->fp8;
    }
    if (compute->fused_product != NULL) {
        timed->fused_product = *compute->fused_product;
        compute->fused_product = &timed->fused_product;
    }
    FOR_EACH_OPERATION(INSTALL_TIMED)
    timed->attention.forward = timed_attention_forward;
    timed->attention.backward = timed_attention_backward;
    compute->tensor = &timed->tensor;
    compute->layer = &timed->layer;
    compute->attention = &timed->attention;
    compute->optimizer = &timed->optimizer;
    compute->timed = timed;
}

void timed_tables_remove(struct compute *compute)
{
    struct timed_tables *timed = compute->timed;
    compute->tensor = timed->wrapped.tensor;
    compute->layer = timed->wrapped.layer;
    compute->sublayer = timed->wrapped.sublayer;
    compute->attention = timed->wrapped.attention;
    compute->optimizer = timed->wrapped.optimizer;
    compute->inference = timed->wrapped.inference;
    compute->fp8 = timed->wrapped.fp8;
    compute->fused_product = timed->wrapped.fused_product;
    compute->timed = NULL;
    sequence_lengths_destroy(&timed->lengths);
    free(timed);
}
