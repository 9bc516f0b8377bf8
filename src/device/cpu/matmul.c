/* Products through oneDNN's matmul primitive, with the C API of either 2.x or 3.x. Those in bf16
 * or fp16 that it lacks, and that may be widened, go to kernels/widened.c. Large ones in fp32
 * go to kernels/product.c, where that is faster. */
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "device/cpu/fp8.h"
#include "device/cpu/processor.h"

enum {
    SHORTEST_OWN_SIDE = 64, /* below it, copying the operands costs more than it gains */
};

enum operand {
    LEFT,
    RIGHT,
    OUTPUT,
    OPERAND_COUNT,
};

struct matmul_plan {
    struct matmul_shape shape;
    own_product *own; /* if set, the plan holds nothing of oneDNN's */
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_memory_t operands[OPERAND_COUNT]; /* pointed at the caller's buffers on each run */
};

/* The descriptions from which a primitive is made. */
struct recipe {
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t layouts[OPERAND_COUNT];
#else
    dnnl_memory_desc_t storage[OPERAND_COUNT];
    const dnnl_memory_desc_t *layouts[OPERAND_COUNT];
#endif
    dnnl_primitive_attr_t attributes;
    dnnl_post_ops_t after;
    dnnl_primitive_desc_t description;
};

static enum status check(dnnl_status_t outcome, struct error *error)
{
    if (outcome == dnnl_success) {
        return STATUS_OK;
    }
    if (outcome == dnnl_unimplemented) {
        return FAIL(error, STATUS_UNSUPPORTED, "oneDNN has no such product on this processor");
    }
    return FAIL(error, STATUS_DEVICE, "oneDNN failed: %s", dnnl_status2str(outcome));
}

static dnnl_data_type_t data_type(enum element_type type)
{
    switch (type) {
    case ELEMENT_FP32:
        return dnnl_f32;
    case ELEMENT_FP16:
        return dnnl_f16;
    case ELEMENT_BF16:
        return dnnl_bf16;
    case ELEMENT_INT8:
        return dnnl_s8;
    case ELEMENT_INT32:
        return dnnl_s32;
    default:
        return dnnl_data_type_undef;
    }
}

static enum status describe_operand(struct recipe *recipe, const struct matmul_shape *shape,
                                    enum operand operand, struct error *error)
{
    dnnl_dims_t sizes = {(dnnl_dim_t)(operand == RIGHT ? shape->depth : shape->rows),
                         (dnnl_dim_t)(operand == LEFT ? shape->depth : shape->columns)};
    bool is_transposed = (operand == LEFT && shape->left_transposed) ||
                         (operand == RIGHT && shape->right_transposed);
    const size_t line_strides[OPERAND_COUNT] = {
        [LEFT] = matmul_left_stride(shape),
        [RIGHT] = matmul_right_stride(shape),
        [OUTPUT] = matmul_output_stride(shape),
    };
    dnnl_dims_t strides = {1, 1};
    strides[is_transposed ? 1 : 0] = (dnnl_dim_t)line_strides[operand];
    dnnl_data_type_t type =
        data_type(operand == OUTPUT ? shape->output_type : precision_input_type(shape->precision));
    if (type == dnnl_data_type_undef) {
        return check(dnnl_unimplemented, error);
    }
#if DNNL_VERSION_MAJOR >= 3
    return check(
        dnnl_memory_desc_create_with_strides(&recipe->layouts[operand], 2, sizes, type, strides),
        error);
#else
    recipe->layouts[operand] = &recipe->storage[operand];
    return check(
        dnnl_memory_desc_init_by_strides(&recipe->storage[operand], 2, sizes, type, strides),
        error);
#endif
}

static enum status describe_accumulation(struct recipe *recipe, struct error *error)
{
    TRY(check(dnnl_post_ops_create(&recipe->after), error));
#if DNNL_VERSION_MAJOR >= 3
    TRY(check(dnnl_post_ops_append_sum(recipe->after, 1.0F, 0, dnnl_data_type_undef), error));
#else
    TRY(check(dnnl_post_ops_append_sum(recipe->after, 1.0F), error));
#endif
    return check(dnnl_primitive_attr_set_post_ops(recipe->attributes, recipe->after), error);
}

static enum status describe_product(struct recipe *recipe, dnnl_engine_t engine,
                                    struct error *error)
{
#if DNNL_VERSION_MAJOR >= 3
    return check(dnnl_matmul_primitive_desc_create(
                     &recipe->description, engine, recipe->layouts[LEFT], recipe->layouts[RIGHT],
                     NULL, recipe->layouts[OUTPUT], recipe->attributes),
                 error);
#else
    dnnl_matmul_desc_t product;
    TRY(check(dnnl_matmul_desc_init(&product, recipe->layouts[LEFT], recipe->layouts[RIGHT], NULL,
                                    recipe->layouts[OUTPUT]),
              error));
    return check(dnnl_primitive_desc_create(&recipe->description, &product, recipe->attributes,
                                            engine, NULL),
                 error);
#endif
}

static void recipe_destroy(struct recipe *recipe)
{
    dnnl_primitive_desc_destroy(recipe->description);
    dnnl_post_ops_destroy(recipe->after);
    dnnl_primitive_attr_destroy(recipe->attributes);
#if DNNL_VERSION_MAJOR >= 3
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        dnnl_memory_desc_destroy(recipe->layouts[operand]);
    }
#endif
}

/* oneDNN's "ref" routines are plain loops, hundreds of times slower than the hardware. */
static enum status refuse_reference_routine(const struct recipe *recipe, struct error *error)
{
    const char *routine = "";
    TRY(check(dnnl_primitive_desc_query(recipe->description, dnnl_query_impl_info_str, 0, &routine),
              error));
    return check(string_starts_with(routine, "ref") ? dnnl_unimplemented : dnnl_success, error);
}

static enum status build(struct matmul_plan *plan, struct recipe *recipe,
                         const struct matmul_shape *shape, struct error *error)
{
    TRY(check(dnnl_engine_create(&plan->engine, dnnl_cpu, 0), error));
    TRY(check(dnnl_stream_create(&plan->stream, plan->engine, dnnl_stream_default_flags), error));
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        TRY(describe_operand(recipe, shape, (enum operand)operand, error));
        TRY(check(dnnl_memory_create(&plan->operands[operand], recipe->layouts[operand],
                                     plan->engine, NULL),
                  error));
    }
    TRY(check(dnnl_primitive_attr_create(&recipe->attributes), error));
    if (shape->accumulate) {
        TRY(describe_accumulation(recipe, error));
    }
    TRY(describe_product(recipe, plan->engine, error));
    TRY(refuse_reference_routine(recipe, error));
    return check(dnnl_primitive_create(&plan->primitive, recipe->description), error);
}

static void plan_destroy(struct matmul_plan *plan)
{
    for (int operand = 0; operand < OPERAND_COUNT; operand++) {
        dnnl_memory_destroy(plan->operands[operand]);
    }
    dnnl_primitive_destroy(plan->primitive);
    if (plan->engine != NULL) {
        dnnl_stream_destroy(plan->stream);
        dnnl_engine_destroy(plan->engine);
    }
    free(plan);
}

static bool can_widen(const struct matmul_shape *shape)
{
    enum element_type type = precision_input_type(shape->precision);
    return shape->may_widen && (type == ELEMENT_BF16 || type == ELEMENT_FP16) &&
           (shape->output_type == type || shape->output_type == ELEMENT_FP32);
}

static bool suits_own_floats(const struct matmul_shape *shape)
{
    return precision_input_type(shape->precision) == ELEMENT_FP32 &&
           shape->output_type == ELEMENT_FP32 && shape->rows >= SHORTEST_OWN_SIDE &&
           shape->columns >= SHORTEST_OWN_SIDE && shape->depth >= SHORTEST_OWN_SIDE;
}

static struct matmul_plan *plan_own(const struct matmul_shape *shape, own_product *own)
{
    struct matmul_plan *plan = memory_allocate(1, sizeof *plan);
    plan->shape = *shape;
    plan->own = own;
    return plan;
}

static enum status plan_library(const struct device *device, const struct matmul_shape *shape,
                                struct matmul_plan **plan, struct error *error)
{
    omp_set_num_threads(device->facts.thread_count); /* oneDNN splits its work by this */
    struct matmul_plan *created = memory_allocate(1, sizeof *created);
    created->shape = *shape;
    struct recipe recipe = {0};
    enum status status = build(created, &recipe, shape, error);
    recipe_destroy(&recipe);
    if (status != STATUS_OK) {
        plan_destroy(created);
        return status;
    }
    *plan = created;
    return STATUS_OK;
}

static enum status plan_create(struct device *device, const struct matmul_shape *shape,
                               struct matmul_plan **plan, int *variant_count, struct error *error)
{
    if (shape->precision == PRECISION_TF32 && !shape->may_widen) {
        return FAIL(error, STATUS_UNSUPPORTED, "this processor has no tf32 arithmetic");
    }
    if (shape->precision == PRECISION_INT8 && !processor_has_exact_int8()) {
        return FAIL(error, STATUS_UNSUPPORTED, "int8 products saturate on x86 without VNNI");
    }
    const struct cpu_variant *variant = (const struct cpu_variant *)device->backend;
    *variant_count = 1;
    if (shape->precision == PRECISION_FP8 && shape->may_widen && shape->right_transposed &&
        !shape->left_transposed) {
        *plan = plan_own(shape, cpu_multiply_fp8);
        return STATUS_OK;
    }
    if (variant->multiply_floats != NULL && suits_own_floats(shape)) {
        *plan = plan_own(shape, variant->multiply_floats);
        return STATUS_OK;
    }
    enum status status = plan_library(device, shape, plan, error);
    if (status == STATUS_UNSUPPORTED && can_widen(shape)) {
        *plan = plan_own(shape, variant->multiply_widened);
        return STATUS_OK;
    }
    return status;
}

static enum status multiply(struct stream *stream, const struct matmul_args *args,
                            struct error *error)
{
    struct matmul_plan *plan = args->plan;
    if (plan->own != NULL) {
        plan->own(stream, &plan->shape, args);
        return STATUS_OK;
    }
    omp_set_num_threads(stream->device->facts.thread_count);
    TRY(check(dnnl_memory_set_data_handle(plan->operands[LEFT], (void *)args->left), error));
    TRY(check(dnnl_memory_set_data_handle(plan->operands[RIGHT], (void *)args->right), error));
    TRY(check(dnnl_memory_set_data_handle(plan->operands[OUTPUT], args->output), error));
    dnnl_exec_arg_t operands[OPERAND_COUNT] = {
        {DNNL_ARG_SRC, plan->operands[LEFT]},
        {DNNL_ARG_WEIGHTS, plan->operands[RIGHT]},
        {DNNL_ARG_DST, plan->operands[OUTPUT]},
    };
    TRY(check(dnnl_primitive_execute(plan->primitive, plan->stream, OPERAND_COUNT, operands),
              error));
    return check(dnnl_stream_wait(plan->stream), error);
}

/* The operands of one product of a batch. */
static struct matmul_args member_of(const struct matmul_args *args, size_t index)
{
    const struct matmul_shape *shape = &args->plan->shape;
    size_t input_size = element_size(precision_input_type(shape->precision));
    size_t output_size = element_size(shape->output_type);
    struct matmul_args member = *args;
    member.left = (const char *)args->left + index * shape->batch.left_step * input_size;
    member.right = (const char *)args->right + index * shape->batch.right_step * input_size;
    member.output = (char *)args->output + index * shape->batch.output_step * output_size;
    if (shape->epilogue != EPILOGUE_NONE) {
        member.bias = (const char *)args->bias + index * shape->batch.bias_step * output_size;
    }
    return member;
}

static enum status run(struct stream *stream, const struct matmul_args *args, struct error *error)
{
    const struct cpu_variant *variant = (const struct cpu_variant *)stream->device->backend;
    const struct matmul_shape *shape = &args->plan->shape;
    for (size_t index = 0; index < matmul_batch_count(shape); index++) {
        struct matmul_args member = member_of(args, index);
        TRY(multiply(stream, &member, error));
        if (shape->epilogue != EPILOGUE_NONE) {
            variant->finish_product(stream, shape, &member);
        }
    }
    return STATUS_OK;
}

struct backend_library cpu_matmul_library(void)
{
    struct backend_library library = {.name = "onednn"};
    const dnnl_version_t *version = dnnl_version();
    snprintf(library.version, sizeof library.version, "%d.%d.%d", version->major, version->minor,
             version->patch);
    return library;
}

const struct matmul_ops cpu_matmul_ops = {plan_create, plan_destroy, run};
