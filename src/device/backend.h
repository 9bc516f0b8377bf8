/* The device seam: the table of operations that a back end fills.
 *
 * Operations that take a stream are asynchronous: they may return before the work is done, and a
 * fault may surface only at `synchronize`. (The CPU back end finishes each before returning.)
 * A new kernel family is a new header of argument structs and a new member here. */
#pragma once

#include "device/attention_ops.h"
#include "device/collective_ops.h"
#include "device/diagnostic_ops.h"
#include "device/elementary_ops.h"
#include "device/inference_ops.h"
#include "device/layer_ops.h"
#include "device/matmul_ops.h"
#include "device/optimizer_ops.h"
#include "device/runtime_ops.h"
#include "device/sublayer_ops.h"
#include "device/tensor_ops.h"

/* Raise it with any change to these tables or their structs: a module built for another version
 * is refused. */
#define BACKEND_VERSION 8

/* The one symbol that a module exports, of type backend_entry. */
#define BACKEND_ENTRY_SYMBOL "assay_backend"

struct backend_library {
    const char *name;
    char version[32];  /* empty if it could not be loaded */
    char problem[512]; /* why not */
};

enum {
    BACKEND_MOST_LIBRARIES = 4,
};

struct backend {
    int version;
    const char *name; /* as --device spells it */
    const char *kind; /* of its devices as subjects: "cpu" or "gpu" */

    /* Describes the libraries that the back end runs on, and returns their number. */
    size_t (*libraries)(struct backend_library libraries[BACKEND_MOST_LIBRARIES]);

    const struct runtime_ops *runtime;
    const struct matmul_ops *matmul;
    const struct diagnostic_ops *diagnostic;
    const struct collective_ops *collective;

    /* For models. A back end that only runs the node's checks leaves these NULL. */
    const struct tensor_ops *tensor;
    const struct layer_ops *layer;
    const struct attention_ops *attention;
    const struct optimizer_ops *optimizer;
    const struct elementary_ops *elementary;
    const struct sublayer_ops *sublayer;
    const struct inference_ops *inference;
    const struct fp8_ops *fp8;                     /* device/fp8_ops.h; may be NULL */
    const struct fused_product_ops *fused_product; /* device/fused_product_ops.h; may be NULL */
};

typedef const struct backend *backend_entry(void);

/* An open device. The tables are copies, so that a fault can be planted in one device alone. */
struct device {
    struct runtime_ops runtime;
    struct matmul_ops matmul;
    struct diagnostic_ops diagnostic;
    const struct backend *backend;
    struct device_request request;
    struct device_facts facts;
    void *state;               /* the back end's */
    struct fault *fault;       /* NULL unless one is planted */
    struct timeline *timeline; /* NULL unless a step is being profiled */
};

/* Each back end's stream starts with this. */
struct stream {
    struct device *device;
    void *owner; /* for whoever created the stream; NULL at first */
};
