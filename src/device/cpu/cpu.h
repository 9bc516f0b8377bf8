/* The CPU back end: oneDNN for products, and OpenMP over vector loops for the rest. */
#pragma once

#include "base/memory.h"
#include "device/backend.h"

/* With the kernels for the widest instruction set that this processor has. */
const struct backend *cpu_backend(void);

/* With those for "portable", "avx2" or "avx512"; NULL if this processor cannot run them. */
const struct backend *cpu_backend_for(const char *instruction_set);

extern const struct collective_ops cpu_collective_ops;
extern const struct matmul_ops cpu_matmul_ops;
extern const struct diagnostic_ops cpu_diagnostic_ops;

struct backend_library cpu_matmul_library(void);

enum {
    CPU_LARGEST_HEAD = 256,
};

#define CPU_SCRATCH_BYTES (8 * MIB)

/* One thread's scratch in a stream, aligned to a page. It keeps nothing between operations. */
void *cpu_scratch(const struct stream *stream, int thread);

/* A product that is computed in fp32 without oneDNN. */
typedef void own_product(struct stream *stream, const struct matmul_shape *shape,
                         const struct matmul_args *args);

/* Applies the shape's epilogue to one product that is done. */
typedef void own_epilogue(struct stream *stream, const struct matmul_shape *shape,
                          const struct matmul_args *args);

/* The back end with one instruction set's kernels. A CPU device's `backend` points at one. */
struct cpu_variant {
    struct backend backend;
    const char *instruction_set;
    own_product *multiply_widened; /* of bf16 or fp16 inputs */
    own_product *multiply_floats;  /* of fp32 inputs; NULL where it is not known to beat oneDNN */
    own_epilogue *finish_product;
};

/* What kernels/ defines, each time that it is compiled. */
#define CPU_DECLARE_KERNELS(set)                                                                   \
    extern const struct tensor_ops cpu_tensor_ops_##set;                                           \
    extern const struct layer_ops cpu_layer_ops_##set;                                             \
    extern const struct attention_ops cpu_attention_ops_##set;                                     \
    extern const struct elementary_ops cpu_elementary_ops_##set;                                   \
    extern const struct optimizer_ops cpu_optimizer_ops_##set;                                     \
    extern const struct sublayer_ops cpu_sublayer_ops_##set;                                       \
    extern const struct inference_ops cpu_inference_ops_##set;                                     \
    own_product cpu_multiply_widened_##set;                                                        \
    own_epilogue cpu_finish_product_##set;                                                         \
    own_product cpu_multiply_sparse_##set;                                                         \
    own_product cpu_multiply_floats_##set

CPU_DECLARE_KERNELS(portable);
CPU_DECLARE_KERNELS(avx2);
CPU_DECLARE_KERNELS(avx512);
