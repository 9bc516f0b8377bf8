/* Tables that put each of a compute's operations on the device's timeline, with its FLOPs and the
 * least bytes that it must move. They wrap whatever --fuse has chosen, so a plain composition is
 * one activity, with the name and the bytes of the fused operation. */
#pragma once

#include "device/fp8_ops.h"
#include "device/timeline.h"
#include "model/compute.h"
#include "model/sequence_lengths.h"

struct timed_tables {
    struct tensor_ops tensor;
    struct layer_ops layer;
    struct sublayer_ops sublayer;
    struct attention_ops attention;
    struct optimizer_ops optimizer;
    struct inference_ops inference;
    struct fp8_ops fp8;
    struct fused_product_ops fused_product;

    struct {
        const struct tensor_ops *tensor;
        const struct layer_ops *layer;
        const struct sublayer_ops *sublayer;
        const struct attention_ops *attention;
        const struct optimizer_ops *optimizer;
        const struct inference_ops *inference;
        const struct fp8_ops *fp8;
        const struct fused_product_ops *fused_product;
    } wrapped;

    struct sequence_lengths lengths;
};

void timed_tables_install(struct compute *compute);
void timed_tables_remove(struct compute *compute);
