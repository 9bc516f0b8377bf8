#include "model/linear_batch.h"

enum operand {
    INPUT,
    OUTPUT,
    WEIGHT,
    BIAS,
    OPERAND_COUNT,
};

enum direction {
    FORWARD,
    TO_WEIGHTS, /* the weight is its gradient, and there is no bias */
};

/* Jobs that share a product. */
struct run {
    size_t count;
    void *first[OPERAND_COUNT];
    size_t step_bytes[OPERAND_COUNT];
};

static struct run run_of_one(const struct linear_batch *batch, size_t index,
                             enum direction direction)
{
    const struct linear_job *job = &batch->jobs[index];
    const struct parameter *weight = job->linear->parts[0].weight;
    bool is_forward = direction == FORWARD;
    return (struct run){
        .count = 1,
        .first[INPUT] = (void *)job->input,
        .first[OUTPUT] = job->output,
        .first[WEIGHT] = is_forward ? weight->working : weight->gradient,
        .first[BIAS] = is_forward ? linear_fused_bias(job->linear, batch->pass->compute) : NULL,
    };
}

static bool extend(struct run *run, const struct run *next)
{
    struct run longer = *run;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        uintptr_t first = (uintptr_t)run->first[operand];
        uintptr_t added = (uintptr_t)next->first[operand];
        if (run->count == 1) {
            longer.step_bytes[operand] = added - first;
        }
        if (added < first || added - first != run->count * longer.step_bytes[operand]) {
            return false;
        }
    }
    longer.count++;
    *run = longer;
    return true;
}

static struct run longest_run(const struct linear_batch *batch, size_t first,
                              enum direction direction)
{
    struct run run = run_of_one(batch, first, direction);
    while (first + run.count < batch->count) {
        struct run next = run_of_one(batch, first + run.count, direction);
        if (!extend(&run, &next)) {
            break;
        }
    }
    return run;
}

static enum status forward_run(const struct linear_batch *batch, const struct run *run,
                               struct error *error)
{
    struct compute *compute = batch->pass->compute;
    const struct linear *linear = batch->jobs[0].linear;
    size_t size = element_size(compute->type);
    struct matmul_shape shape =
        compute_shape(compute, batch->pass->row_count, linear->output_width, linear->input_width);
    shape.right_transposed = true;
    shape.epilogue = batch->is_rectified ? EPILOGUE_BIAS_RELU : EPILOGUE_BIAS;
    shape.batch = (struct matmul_batch){
        run->count, run->step_bytes[INPUT] / size, run->step_bytes[WEIGHT] / size,
        run->step_bytes[OUTPUT] / size, run->step_bytes[BIAS] / size};
    struct matmul_args args = {.left = run->first[INPUT],
                               .right = run->first[WEIGHT],
                               .output = run->first[OUTPUT],
                               .bias = run->first[BIAS]};
    return compute_run_product(compute, shape, args, error);
}

enum status linear_batch_forward(const struct linear_batch *batch, struct error *error)
{
    for (size_t done = 0; done < batch->count;) {
        const struct linear_job *job = &batch->jobs[done];
        if (linear_fused_bias(job->linear, batch->pass->compute) != NULL) {
            struct run run = longest_run(batch, done, FORWARD);
            TRY(forward_run(batch, &run, error));
            done += run.count;
        } else {
            TRY(linear_forward(job->linear, batch->pass, job->input, job->output, error));
            done++;
        }
    }
    return STATUS_OK;
}

static enum status gradients_of_run(const struct linear_batch *batch, const struct run *run,
                                    struct error *error)
{
    struct compute *compute = batch->pass->compute;
    const struct linear *linear = batch->jobs[0].linear;
    size_t size = element_size(compute->type);
    struct matmul_shape shape =
        compute_shape(compute, linear->output_width, linear->input_width, batch->pass->row_count);
    shape.left_transposed = true;
    shape.output_type = ELEMENT_FP32;
    shape.accumulate = batch->pass->accumulates;
    shape.batch = (struct matmul_batch){run->count, run->step_bytes[OUTPUT] / size,
                                        run->step_bytes[INPUT] / size,
                                        run->step_bytes[WEIGHT] / sizeof(float), 0};
    struct matmul_args args = {
        .left = run->first[OUTPUT], .right = run->first[INPUT], .output = run->first[WEIGHT]};
    if (linear->precedes_relu) {
        args.zeros = ZEROS_IN_LEFT;
    } else if (linear->follows_relu) {
        args.zeros = ZEROS_IN_RIGHT;
    }
    return compute_run_product(compute, shape, args, error);
}

enum status linear_batch_weight_gradients(const struct linear_batch *batch, struct error *error)
{
    for (size_t done = 0; done < batch->count;) {
        struct run run = longest_run(batch, done, TO_WEIGHTS);
        TRY(gradients_of_run(batch, &run, error));
        done += run.count;
    }
    return STATUS_OK;
}
