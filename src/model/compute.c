#include "model/compute.h"

#include <stdlib.h>
#include <string.h>

#include "base/counts.h"
#include "base/memory.h"
#include "base/text.h"
#include "device/random.h"
#include "model/costs.h"
#include "model/timed.h"

enum {
    CPU_BUCKET = 16,
    GPU_BUCKET = 128,
    CPU_MOST_PLANS = 1024, /* each holds machine code of its own */
    GPU_MOST_PLANS = 8192,
    PLAN_SLOTS = 2 * GPU_MOST_PLANS,
};

struct cached_plan {
    struct matmul_shape shape;
    struct matmul_plan *plan; /* NULL in an empty slot */
};

static enum precision plain_precision(enum precision precision)
{
    return precision == PRECISION_FP8 ? PRECISION_BF16 : precision;
}

enum element_type compute_type_for(enum precision precision)
{
    return precision_input_type(plain_precision(precision));
}

enum status compute_open(struct compute *compute, struct device *device, enum precision precision,
                         struct error *error)
{
    const struct backend *backend = device->backend;
    *compute = (struct compute){
        .device = device,
        .tensor = backend->tensor,
        .layer = backend->layer,
        .sublayer = backend->sublayer,
        .attention = backend->attention,
        .optimizer = backend->optimizer,
        .inference = backend->inference,
        .fused_product = backend->fused_product,
        .fp8 = backend->fp8,
        .precision = precision,
        .type = compute_type_for(precision),
    };
    if (compute->tensor == NULL || compute->layer == NULL || compute->attention == NULL ||
        compute->optimizer == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "the %s back end cannot run models", backend->name);
    }
    TRY(device->runtime.stream_create(device, &compute->stream, error));
    compute->stream->owner = compute;
    TRY(device->runtime.event_create(device, &compute->mark, error));
    return device->runtime.allocate(device, MEMORY_HOST, STAGING_LENGTH * sizeof(float),
                                    &compute->host_staging, error);
}

static void forget_plans(struct compute *compute)
{
    for (size_t index = 0; compute->plans != NULL && index < PLAN_SLOTS; index++) {
        if (compute->plans[index].plan != NULL) {
            compute->device->matmul.plan_destroy(compute->plans[index].plan);
        }
    }
    free(compute->plans);
    compute->plans = NULL;
    compute->plan_count = 0;
}

void compute_close(struct compute *compute)
{
    forget_plans(compute);
    if (compute->host_staging != NULL) {
        compute->device->runtime.release(compute->device, MEMORY_HOST, compute->host_staging);
    }
    if (compute->mark != NULL) {
        compute->device->runtime.event_destroy(compute->mark);
    }
    if (compute->stream != NULL) {
        compute->device->runtime.stream_destroy(compute->stream);
    }
    *compute = (struct compute){0};
}

void compute_lay_out(struct compute *compute, struct arena *arena)
{
    for (size_t index = 0; index < COUNT_OF(compute->staging); index++) {
        compute->staging[index] = arena_take(arena, ARENA_SCRATCH, STAGING_LENGTH, sizeof(float));
    }
    compute->fusion.scratch = arena_take(arena, ARENA_SCRATCH, compute->fusion.scratch_bytes, 1);
}

bool compute_is_cpu(const struct compute *compute)
{
    return string_equal(compute->device->backend->kind, "cpu");
}

size_t compute_bucket(const struct compute *compute, size_t row_count)
{
    size_t bucket = compute_is_cpu(compute) ? CPU_BUCKET : GPU_BUCKET;
    return round_up(row_count, bucket);
}

struct matmul_shape compute_shape(const struct compute *compute, size_t rows, size_t columns,
                                  size_t depth)
{
    return (struct matmul_shape){
        .rows = rows,
        .columns = columns,
        .depth = depth,
        .precision = plain_precision(compute->precision),
        .output_type = compute->type,
        .may_widen = true,
    };
}

static bool is_same_shape(const struct matmul_shape *one, const struct matmul_shape *other)
{
    return one->rows == other->rows && one->columns == other->columns &&
           one->depth == other->depth && one->precision == other->precision &&
           one->output_type == other->output_type &&
           one->left_transposed == other->left_transposed &&
           one->right_transposed == other->right_transposed &&
           one->accumulate == other->accumulate && one->left_stride == other->left_stride &&
           one->output_stride == other->output_stride && one->epilogue == other->epilogue &&
           one->left_is_e5m2 == other->left_is_e5m2 && one->promotes_sums == other->promotes_sums &&
           memcmp(&one->batch, &other->batch, sizeof one->batch) == 0;
}

/* The shape's slot, or else the empty one where it belongs. */
static struct cached_plan *find_slot(struct compute *compute, const struct matmul_shape *shape)
{
    if (compute->plans == NULL) {
        compute->plans = memory_allocate(PLAN_SLOTS, sizeof *compute->plans);
    }
    size_t index = random_word(random_word(shape->rows, shape->columns), shape->depth) % PLAN_SLOTS;
    while (compute->plans[index].plan != NULL &&
           !is_same_shape(&compute->plans[index].shape, shape)) {
        index = (index + 1) % PLAN_SLOTS;
    }
    return &compute->plans[index];
}

static enum status find_plan(struct compute *compute, const struct matmul_shape *shape,
                             struct matmul_plan **plan, struct error *error)
{
    *plan = find_slot(compute, shape)->plan;
    if (*plan != NULL) {
        return STATUS_OK;
    }
    if (compute->plan_count == (compute_is_cpu(compute) ? CPU_MOST_PLANS : GPU_MOST_PLANS)) {
        forget_plans(compute);
    }
    int variant_count = 0;
    enum status status =
        compute->device->matmul.plan(compute->device, shape, plan, &variant_count, error);
    if (status != STATUS_OK) {
        error_prefix(error, "a %s product of %zu x %zu x %zu", precision_names[shape->precision],
                     shape->rows, shape->columns, shape->depth);
        return status;
    }
    *find_slot(compute, shape) = (struct cached_plan){*shape, *plan};
    compute->plan_count++;
    return STATUS_OK;
}

enum status compute_check_precision(const struct compute *compute, struct error *error)
{
    struct matmul_shape shape = compute_shape(compute, GPU_BUCKET, GPU_BUCKET, GPU_BUCKET);
    shape.precision = compute->precision;
    shape.right_transposed = true;
    struct matmul_plan *plan = NULL;
    int variant_count = 0;
    TRY(compute->device->matmul.plan(compute->device, &shape, &plan, &variant_count, error));
    compute->device->matmul.plan_destroy(plan);
    return STATUS_OK;
}

enum status compute_multiply(struct compute *compute, struct matmul_shape shape, const void *left,
                             const void *right, void *output, struct error *error)
{
    struct matmul_args args = {.left = left, .right = right, .output = output};
    return compute_run_product(compute, shape, args, error);
}

enum status compute_run_product(struct compute *compute, struct matmul_shape shape,
                                struct matmul_args args, struct error *error)
{
    args.right_is_settled = compute->weights_are_settled;
    TRY(find_plan(compute, &shape, &args.plan, error));
    timeline_begin(compute->stream, cost_of_matmul(&shape));
    enum status status = compute->device->matmul.run(compute->stream, &args, error);
    timeline_end(compute->stream);
    return status;
}

bool compute_fuses_product(const struct compute *compute, enum fused_operator after,
                           const struct fused_product_shape *shape)
{
    return compute->fused_product != NULL && compute->type == ELEMENT_BF16 &&
           (compute->fusion.plain & 1U << after) == 0 &&
           compute->fused_product->suits(compute->device, shape);
}

static enum status copy(struct compute *compute, struct activity activity, struct copy_args args,
                        struct error *error)
{
    if (compute->timed != NULL) {
        sequence_lengths_forget(&compute->timed->lengths, args.target, args.size_bytes);
    }
    activity.shape[0] = args.size_bytes;
    timeline_begin(compute->stream, activity);
    enum status status = compute->device->runtime.copy(compute->stream, &args, error);
    timeline_end(compute->stream);
    return status;
}

enum status compute_copy(struct compute *compute, void *target, const void *source,
                         size_t size_bytes, struct error *error)
{
    return copy(compute, (struct activity){.name = "copy"},
                (struct copy_args){target, source, size_bytes}, error);
}

enum status compute_feed(struct compute *compute, void *target, const void *source,
                         size_t size_bytes, struct error *error)
{
    return copy(compute, (struct activity){.name = "upload", .kind = ACTIVITY_FEED},
                (struct copy_args){target, source, size_bytes}, error);
}

enum status compute_clear(struct compute *compute, void *target, size_t size_bytes,
                          struct error *error)
{
    struct clear_args args = {target, size_bytes};
    return size_bytes > 0 ? compute->tensor->clear(compute->stream, &args, error) : STATUS_OK;
}

enum status compute_wait(struct compute *compute, struct error *error)
{
    return compute->device->runtime.synchronize(compute->stream, error);
}

enum status compute_mark(struct compute *compute, struct error *error)
{
    return compute->device->runtime.event_record(compute->stream, compute->mark, error);
}

enum status compute_wait_for_mark(struct compute *compute, struct error *error)
{
    double no_time_s = 0;
    return compute->device->runtime.event_elapsed(compute->mark, compute->mark, &no_time_s, error);
}

void *compute_element(const struct compute *compute, const void *buffer, size_t index)
{
    return arena_within(buffer, index * element_size(compute->type));
}
