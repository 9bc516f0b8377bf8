/* A model's hold on one device: its stream, its type of number, and its plans for products. */
#pragma once

#include "comm/mesh.h"
#include "device/device.h"
#include "device/fused_product_ops.h"
#include "model/arena.h"
#include "model/fusion.h"

/* Of each staging buffer, in fp32 elements. */
#define STAGING_LENGTH ((size_t)1 << 21)

/* It must not move once it is open. Its tables are the back end's, until --fuse or --profile swaps
 * them, so look an operation up when it is called. */
struct compute {
    struct device *device;
    struct stream *stream;
    struct event *mark;
    const struct tensor_ops *tensor;
    const struct layer_ops *layer;
    const struct sublayer_ops *sublayer; /* may be NULL */
    const struct attention_ops *attention;
    const struct optimizer_ops *optimizer;
    const struct inference_ops *inference; /* may be NULL, like the next */
    const struct fp8_ops *fp8;
    const struct fused_product_ops *fused_product; /* see compute_fuses_product */

    /* The ranks that it works with. compute_open leaves it NULL, for a rank on its own; the caller
     * may then set it, before any model is declared, and keeps it. */
    struct mesh *mesh;

    enum precision precision; /* fp32, tf32, bf16, fp16, or fp8: bf16 but for linear_fp8.h */
    enum element_type type;   /* of activations, and of the weights that products read */
    bool weights_are_settled; /* every product meanwhile has matmul_args.right_is_settled */

    /* Tensors pass through these on their way to and from files. */
    void *host_staging;
    void *staging[2];

    struct cached_plan *plans; /* a hash table */
    size_t plan_count;

    struct fusion fusion;
    struct timed_tables *timed; /* NULL unless a step is being profiled; see timed.h */
};

enum element_type compute_type_for(enum precision precision);

/* The device stays the caller's. Close it even if this fails. */
enum status compute_open(struct compute *compute, struct device *device, enum precision precision,
                         struct error *error);
void compute_close(struct compute *compute);

/* The compute whose stream this is. */
static inline struct compute *compute_of(const struct stream *stream)
{
    return stream->owner;
}

void compute_lay_out(struct compute *compute, struct arena *arena);

bool compute_is_cpu(const struct compute *compute);

/* Rounds a number of rows up to its bucket, so that few shapes need plans. */
size_t compute_bucket(const struct compute *compute, size_t row_count);

/* A plain product in the model's type, for the caller to adjust. */
struct matmul_shape compute_shape(const struct compute *compute, size_t rows, size_t columns,
                                  size_t depth);

/* STATUS_UNSUPPORTED, and the reason, if the device has no products in the model's precision. */
enum status compute_check_precision(const struct compute *compute, struct error *error);

/* Always by the library's first choice of algorithm, which depends on no timing. */
enum status compute_multiply(struct compute *compute, struct matmul_shape shape, const void *left,
                             const void *right, void *output, struct error *error);

/* The same with any arguments. It fills in the plan and `right_is_settled`. */
enum status compute_run_product(struct compute *compute, struct matmul_shape shape,
                                struct matmul_args args, struct error *error);

/* Whether a product of this shape and the operator after it are to be one operation of the fused
 * product family. */
bool compute_fuses_product(const struct compute *compute, enum fused_operator after,
                           const struct fused_product_shape *shape);

/* These two only enqueue. */
enum status compute_copy(struct compute *compute, void *target, const void *source,
                         size_t size_bytes, struct error *error);
enum status compute_clear(struct compute *compute, void *target, size_t size_bytes,
                          struct error *error);

/* The copy that brings a batch from the host. A profile counts the time for which the device stood
 * idle before it as a wait for data. */
enum status compute_feed(struct compute *compute, void *target, const void *source,
                         size_t size_bytes, struct error *error);

enum status compute_wait(struct compute *compute, struct error *error);

/* The second waits for what was enqueued before the first, and the device goes on with the rest. */
enum status compute_mark(struct compute *compute, struct error *error);
enum status compute_wait_for_mark(struct compute *compute, struct error *error);

/* The element at `index` of a buffer in the model's type. */
void *compute_element(const struct compute *compute, const void *buffer, size_t index);
