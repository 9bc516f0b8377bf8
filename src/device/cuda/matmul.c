/* Products through cuBLASLt, but for those of few_rows.cu.
 *
 * cuBLASLt is column-major, and a row-major matrix read that way is its transpose. So it is asked
 * for output' = right' x left': its A is our right, its B our left, and no data moves. */
#include <stdlib.h>

#include "base/memory.h"
#include "device/cuda/cublas.h"
#include "device/cuda/kernels.h"

enum {
    MOST_VARIANTS = 8,
    MOST_ALIGNMENT_BYTES = 16, /* what the tensor cores' kernels ask for */
};

/* alpha and beta, in the type that the product is scaled in. */
union scale {
    double fp64;
    float fp32;
    int32_t int32;
};

struct matmul_plan {
    struct matmul_shape shape;
    const struct cublas *cublas; /* NULL, and the rest unused, for a product of few rows */
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t left;
    cublasLtMatrixLayoutOpaque_t right;
    cublasLtMatrixLayoutOpaque_t output;
    union scale alpha;
    union scale beta;
    cublasLtMatmulHeuristicResult_t variants[MOST_VARIANTS];
};

static cudaDataType_t data_type(enum element_type type)
{
    static const cudaDataType_t types[] = {
        [ELEMENT_FP64] = CUDA_R_64F,         [ELEMENT_FP32] = CUDA_R_32F,
        [ELEMENT_FP16] = CUDA_R_16F,         [ELEMENT_BF16] = CUDA_R_16BF,
        [ELEMENT_FP8_E4M3] = CUDA_R_8F_E4M3, [ELEMENT_INT8] = CUDA_R_8I,
        [ELEMENT_INT32] = CUDA_R_32I,        [ELEMENT_FP8_E5M2] = CUDA_R_8F_E5M2,
    };
    return types[type];
}

static enum status describe_arithmetic(struct matmul_plan *plan, const struct matmul_shape *shape,
                                       struct error *error)
{
    cublasComputeType_t compute =
        shape->precision == PRECISION_TF32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    cudaDataType_t scale_type = CUDA_R_32F;
    plan->alpha.fp32 = 1;
    plan->beta.fp32 = shape->accumulate ? 1 : 0;
    if (shape->precision == PRECISION_FP64) {
        compute = CUBLAS_COMPUTE_64F;
        scale_type = CUDA_R_64F;
        plan->alpha.fp64 = 1;
        plan->beta.fp64 = shape->accumulate ? 1 : 0;
    } else if (shape->precision == PRECISION_INT8) {
        compute = CUBLAS_COMPUTE_32I;
        scale_type = CUDA_R_32I;
        plan->alpha.int32 = 1;
        plan->beta.int32 = shape->accumulate ? 1 : 0;
    }
    const struct cublas *cublas = plan->cublas;
    return cublas_check(
        cublas,
        cublas->operation_init(&plan->operation, sizeof plan->operation, compute, scale_type),
        error);
}

static enum status set_attribute(struct matmul_plan *plan, cublasLtMatmulDescAttributes_t attribute,
                                 const void *value, size_t size, struct error *error)
{
    return cublas_check(
        plan->cublas, plan->cublas->operation_set(&plan->operation, attribute, value, size), error);
}

static enum status point_at_bias(struct matmul_plan *plan, const void *bias, struct error *error)
{
    return set_attribute(plan, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias, error);
}

static enum status point_at_scales(struct matmul_plan *plan, const struct matmul_args *args,
                                   struct error *error)
{
    TRY(set_attribute(plan, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, &args->right_scale,
                      sizeof args->right_scale, error));
    return set_attribute(plan, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, &args->left_scale,
                         sizeof args->left_scale, error);
}

static enum status describe_epilogue(struct matmul_plan *plan, const struct matmul_shape *shape,
                                     struct error *error)
{
    if (shape->epilogue == EPILOGUE_NONE) {
        return STATUS_OK;
    }
    uint32_t epilogue =
        shape->epilogue == EPILOGUE_BIAS ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_RELU_BIAS;
    int64_t step = (int64_t)shape->batch.bias_step;
    TRY(set_attribute(plan, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue, error));
    return set_attribute(plan, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, &step, sizeof step, error);
}

static enum status describe_operation(struct matmul_plan *plan, const struct matmul_shape *shape,
                                      struct error *error)
{
    int32_t turn_a = shape->right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t turn_b = shape->left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    TRY(describe_arithmetic(plan, shape, error));
    TRY(describe_epilogue(plan, shape, error));
    TRY(set_attribute(plan, CUBLASLT_MATMUL_DESC_TRANSA, &turn_a, sizeof turn_a, error));
    TRY(set_attribute(plan, CUBLASLT_MATMUL_DESC_TRANSB, &turn_b, sizeof turn_b, error));
    if (shape->precision != PRECISION_FP8) {
        return STATUS_OK;
    }
    int8_t is_fast = shape->promotes_sums ? 0 : 1;
    return set_attribute(plan, CUBLASLT_MATMUL_DESC_FAST_ACCUM, &is_fast, sizeof is_fast, error);
}

/* A matrix of ours as it is stored. */
struct operand {
    enum element_type type;
    size_t line_length;
    size_t line_count;
    size_t stride;
    size_t batch_step;
};

struct operands {
    struct operand left;
    struct operand right;
    struct operand output;
};

static struct operands operands_of(const struct matmul_shape *shape)
{
    enum element_type input = precision_input_type(shape->precision);
    size_t right_length = matmul_right_stride(shape);
    return (struct operands){
        .left = {matmul_left_type(shape), shape->left_transposed ? shape->rows : shape->depth,
                 shape->left_transposed ? shape->depth : shape->rows, matmul_left_stride(shape),
                 shape->batch.left_step},
        .right = {input, right_length, shape->right_transposed ? shape->columns : shape->depth,
                  right_length, shape->batch.right_step},
        .output = {shape->output_type, shape->columns, shape->rows, matmul_output_stride(shape),
                   shape->batch.output_step},
    };
}

static enum status describe_matrix(const struct matmul_plan *plan, cublasLtMatrixLayout_t layout,
                                   const struct operand *operand, struct error *error)
{
    const struct cublas *cublas = plan->cublas;
    int32_t count = (int32_t)matmul_batch_count(&plan->shape);
    int64_t step = (int64_t)operand->batch_step;
    TRY(cublas_check(cublas,
                     cublas->layout_init(layout, sizeof *layout, data_type(operand->type),
                                         operand->line_length, operand->line_count,
                                         (int64_t)operand->stride),
                     error));
    TRY(cublas_check(
        cublas,
        cublas->layout_set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count),
        error));
    return cublas_check(
        cublas,
        cublas->layout_set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &step, sizeof step),
        error);
}

/* What an operand's address can be relied on for. It may be any run of rows of a larger matrix, or
 * one of several matrices that lie side by side. Unless told, cuBLASLt assumes 256 bytes. */
static uint32_t alignment_of(const struct operand *operand)
{
    size_t size = element_size(operand->type);
    uint32_t alignment = MOST_ALIGNMENT_BYTES;
    while (operand->stride * size % alignment != 0 ||
           operand->line_length * size % alignment != 0 ||
           operand->batch_step * size % alignment != 0) {
        alignment /= 2;
    }
    return alignment;
}

static enum status describe_preference(const struct cublas *cublas,
                                       cublasLtMatmulPreference_t preference,
                                       const struct operands *operands, struct error *error)
{
    const struct {
        cublasLtMatmulPreferenceAttributes_t attribute;
        uint32_t value;
    } settings[] = {
        /* A split sum is finished in the compute type, never rounded through the output. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(&operands->right)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(&operands->left)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(&operands->output)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(&operands->output)},
    };
    TRY(cublas_check(cublas, cublas->preference_init(preference, sizeof *preference), error));
    for (size_t index = 0; index < COUNT_OF(settings); index++) {
        TRY(cublas_check(cublas,
                         cublas->preference_set(preference, settings[index].attribute,
                                                &settings[index].value, sizeof(uint32_t)),
                         error));
    }
    uint64_t workspace_bytes = CUDA_WORKSPACE_BYTES;
    return cublas_check(cublas,
                        cublas->preference_set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace_bytes, sizeof workspace_bytes),
                        error);
}

static enum status find_variants(struct matmul_plan *plan, const struct operands *operands,
                                 int *variant_count, struct error *error)
{
    const struct cublas *cublas = plan->cublas;
    cublasLtMatmulPreferenceOpaque_t preference;
    TRY(describe_preference(cublas, &preference, operands, error));
    cublasStatus_t outcome = cublas->heuristic(
        cublas->handle, &plan->operation, &plan->right, &plan->left, &plan->output, &plan->output,
        &preference, MOST_VARIANTS, plan->variants, variant_count);
    if (outcome == CUBLAS_STATUS_SUCCESS && *variant_count == 0) {
        outcome = CUBLAS_STATUS_NOT_SUPPORTED;
    }
    return cublas_check(cublas, outcome, error);
}

static enum status plan_create(struct device *device, const struct matmul_shape *shape,
                               struct matmul_plan **plan, int *variant_count, struct error *error)
{
    const double *rates = device->facts.operations_per_cycle;
    if (rates[PRECISION_FP32] > 0 && rates[shape->precision] == 0) {
        return FAIL(error, STATUS_UNSUPPORTED, "%s has no such arithmetic",
                    device->facts.architecture);
    }
    if (shape->epilogue == EPILOGUE_NONE && shape->batch.count == 0 && cuda_has_few_rows(shape)) {
        *plan = memory_allocate(1, sizeof **plan);
        (*plan)->shape = *shape;
        *variant_count = 1;
        return STATUS_OK;
    }
    struct cuda_device *state = device->state;
    TRY(cuda_select(device, error));
    if (state->cublas == NULL) {
        TRY(cublas_create(&state->cublas, error));
    }
    struct matmul_plan draft = {.shape = *shape, .cublas = state->cublas};
    struct operands operands = operands_of(shape);
    TRY(describe_operation(&draft, shape, error));
    TRY(describe_matrix(&draft, &draft.left, &operands.left, error));
    TRY(describe_matrix(&draft, &draft.right, &operands.right, error));
    TRY(describe_matrix(&draft, &draft.output, &operands.output, error));
    TRY(find_variants(&draft, &operands, variant_count, error));
    *plan = memory_allocate(1, sizeof **plan);
    **plan = draft;
    return STATUS_OK;
}

static void plan_destroy(struct matmul_plan *plan)
{
    free(plan);
}

static enum status run(struct stream *stream, const struct matmul_args *args, struct error *error)
{
    struct cuda_stream *cuda = (struct cuda_stream *)stream;
    struct matmul_plan *plan = args->plan;
    if (plan->cublas == NULL) {
        return cuda_multiply_few_rows(stream, &plan->shape, args, error);
    }
    TRY(cuda_select(stream->device, error));
    if (plan->shape.epilogue != EPILOGUE_NONE) {
        TRY(point_at_bias(plan, args->bias, error));
    }
    if (plan->shape.precision == PRECISION_FP8) {
        TRY(point_at_scales(plan, args, error));
    }
    cublasStatus_t outcome = plan->cublas->matmul(
        plan->cublas->handle, &plan->operation, &plan->alpha, args->right, &plan->right, args->left,
        &plan->left, &plan->beta, args->output, &plan->output, args->output, &plan->output,
        &plan->variants[args->variant].algo, cuda->workspace, CUDA_WORKSPACE_BYTES, cuda->handle);
    return cublas_check(plan->cublas, outcome, error);
}

const struct matmul_ops cuda_matmul_ops = {plan_create, plan_destroy, run};
