/* `kernels cpu|cuda` times every operation of a training step but the products, at the shapes of
 * Qwen3-1.7B in bf16 and of the base Transformer in fp16, beside a copy within the device. A CPU
 * gets fewer rows of the same widths.
 *
 * Bytes are the least that an operation must move. Attention's FLOPs are those under the causal
 * mask, and its backward pass counts as 2.5 forward ones. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/statistics.h"
#include "base/text.h"
#include "device/device.h"
#include "device/random.h"

#define HIDDEN ((size_t)2048)
#define MLP ((size_t)6144)
#define QUERY_HEADS ((size_t)16)
#define KEY_HEADS ((size_t)8)
#define HEAD_SIZE ((size_t)128)
#define QUERY_WIDTH (QUERY_HEADS * HEAD_SIZE)
#define KEY_WIDTH (KEY_HEADS * HEAD_SIZE)
#define FUSED_WIDTH (QUERY_WIDTH + 2 * KEY_WIDTH)
#define VOCABULARY ((size_t)151936)
#define EPSILON 1e-6F

#define BASE_WIDTH ((size_t)512)
#define BASE_FFN ((size_t)2048)
#define BASE_HEADS ((size_t)8)
#define BASE_VOCABULARY ((size_t)32768)
#define SMALL_VOCABULARY ((size_t)9712)
#define SENTENCE_LENGTH ((size_t)32)
#define BEAM_CANDIDATES ((size_t)13)

enum {
    MOST_RUNS = 11,
    MOST_TENSORS = 16,
};

struct sizes {
    size_t rows;
    size_t few_rows; /* at which the base Transformer is bound by latency */
    size_t embedding_rows;
    size_t gradient_count;
    size_t runs; /* the first only warms up */
};

static const struct sizes gpu_sizes = {16384, 2560, VOCABULARY, 1720574976, MOST_RUNS};
static const struct sizes cpu_sizes = {256, 64, 2048, (size_t)16 << 20, 3};

struct bench {
    const struct backend *backend;
    struct device *device;
    struct stream *stream;
    struct sizes sizes;
    struct event *start;
    struct event *end;
    double copy_bytes_per_s;

    /* The first failure, after which nothing more is run. */
    enum status status;
    struct error error;

    /* Of the operation in hand. A tensor with a deviation is drawn afresh before each run, since
     * many operations overwrite their input, and zeros would move faster than real data. */
    struct initialise_args tensors[MOST_TENSORS];
    size_t tensor_count;
    size_t runs_begun;
    double seconds[MOST_RUNS];
};

/* Calls an operation whose last parameter is the error, unless something has failed. */
#define RUN(bench, operation, ...)                                                                 \
    do {                                                                                           \
        if ((bench)->status == STATUS_OK) {                                                        \
            (bench)->status = (operation)(__VA_ARGS__, &(bench)->error);                           \
        }                                                                                          \
    } while (0)

/* Times an operation of a kernel family, for `report_bytes` or `report_flops`. */
#define TIME(bench, operation, args)                                                               \
    while (next_run(bench)) {                                                                      \
        RUN(bench, operation, (bench)->stream, args);                                              \
    }

static void *random_tensor(struct bench *bench, enum element_type type, size_t count, float mean,
                           float deviation)
{
    void *target = NULL;
    RUN(bench, bench->device->runtime.allocate, bench->device, MEMORY_DEVICE,
        count * element_size(type), &target);
    bench->tensors[bench->tensor_count] = (struct initialise_args){
        target, type, count, .seed = bench->tensor_count, .mean = mean, .deviation = deviation};
    bench->tensor_count++;
    return target;
}

static void *input(struct bench *bench, enum element_type type, size_t count)
{
    return random_tensor(bench, type, count, 0, 1);
}

static float *near_one(struct bench *bench, size_t count)
{
    return random_tensor(bench, ELEMENT_FP32, count, 1, 0.1F);
}

static void *output(struct bench *bench, enum element_type type, size_t count)
{
    return random_tensor(bench, type, count, 0, 0);
}

static void *upload(struct bench *bench, const void *source, size_t size_bytes)
{
    struct copy_args args = {output(bench, ELEMENT_INT8, size_bytes), source, size_bytes};
    RUN(bench, bench->device->runtime.copy, bench->stream, &args);
    RUN(bench, bench->device->runtime.synchronize, bench->stream);
    return args.target;
}

/* `count` numbers below `limit`. */
static int32_t *random_numbers(struct bench *bench, size_t count, size_t limit)
{
    int32_t *numbers = memory_allocate(count, sizeof *numbers);
    for (size_t index = 0; index < count; index++) {
        numbers[index] = (int32_t)(random_word(0, index) % limit);
    }
    int32_t *uploaded = upload(bench, numbers, count * sizeof *numbers);
    free(numbers);
    return uploaded;
}

static void release_tensors(struct bench *bench)
{
    for (size_t index = 0; index < bench->tensor_count; index++) {
        bench->device->runtime.release(bench->device, MEMORY_DEVICE, bench->tensors[index].target);
    }
    bench->tensor_count = 0;
}

/* Ends the timing of one run and begins that of the next, if there is one. Drawing the inputs also
 * keeps a GPU busy while the host launches the operation. */
static bool next_run(struct bench *bench)
{
    const struct runtime_ops *runtime = &bench->device->runtime;
    if (bench->runs_begun > 0) {
        RUN(bench, runtime->event_record, bench->stream, bench->end);
        RUN(bench, runtime->event_elapsed, bench->start, bench->end,
            &bench->seconds[bench->runs_begun - 1]);
    }
    if (bench->runs_begun == bench->sizes.runs || bench->status != STATUS_OK) {
        bench->runs_begun = 0;
        return false;
    }
    for (size_t index = 0; index < bench->tensor_count; index++) {
        if (bench->tensors[index].deviation > 0) {
            RUN(bench, bench->backend->tensor->initialise, bench->stream, &bench->tensors[index]);
        }
    }
    RUN(bench, runtime->event_record, bench->stream, bench->start);
    bench->runs_begun++;
    return true;
}

static double median_seconds(const struct bench *bench)
{
    return statistics_summarize(bench->seconds + 1, bench->sizes.runs - 1).median;
}

static void report_bytes(const struct bench *bench, const char *name, size_t size_bytes)
{
    if (bench->status == STATUS_OK) {
        double rate = (double)size_bytes / median_seconds(bench);
        printf("%-36s %10.1f us %8.1f GB/s %4.0f%% of a copy\n", name, 1e6 * median_seconds(bench),
               1e-9 * rate, 100 * rate / bench->copy_bytes_per_s);
    }
}

static void report_flops(const struct bench *bench, const char *name, const char *lengths,
                         double flops)
{
    if (bench->status == STATUS_OK) {
        printf("%-19s %-16s %10.1f us %8.3g TFLOP/s\n", name, lengths, 1e6 * median_seconds(bench),
               1e-12 * flops / median_seconds(bench));
    }
}

static void time_elements(struct bench *bench)
{
    const struct tensor_ops *tensor = bench->backend->tensor;
    size_t count = bench->sizes.embedding_rows * HIDDEN;
    float *source = input(bench, ELEMENT_FP32, count);
    float *target = output(bench, ELEMENT_FP32, count);
    TIME(bench, bench->device->runtime.copy, (&(struct copy_args){target, source, 4 * count}));
    bench->copy_bytes_per_s = (double)(8 * count) / median_seconds(bench);
    report_bytes(bench, "copy", 8 * count);
    TIME(bench, tensor->clear, (&(struct clear_args){target, 4 * count}));
    report_bytes(bench, "clear", 4 * count);
    TIME(bench, tensor->initialise,
         (&(struct initialise_args){target, ELEMENT_FP32, count, .deviation = 1}));
    report_bytes(bench, "initialise fp32", 4 * count);
    TIME(bench, tensor->convert,
         (&(struct convert_args){target, ELEMENT_BF16, source, ELEMENT_FP32, count, 1}));
    report_bytes(bench, "convert fp32 to bf16", 6 * count);
    release_tensors(bench);
}

/* As in text, a few tokens are common: one in 16 is the first, and the others are all different. */
static void time_embedding(struct bench *bench)
{
    size_t rows = bench->sizes.rows;
    size_t common = rows / 16;
    int32_t *tokens = memory_allocate(rows, sizeof *tokens);
    int32_t *order = memory_allocate(rows, sizeof *order);
    for (size_t place = 0; place < rows; place++) {
        order[place] = (int32_t)(place * 77 % rows); /* a shuffle, as `rows` is a power of two */
        size_t token = place < common ? 0 : place * (bench->sizes.embedding_rows / rows);
        tokens[order[place]] = (int32_t)token;
    }
    struct scatter_args scatter = {.row_count = rows, .width = HIDDEN};
    scatter.rows = upload(bench, tokens, rows * sizeof *tokens);
    scatter.order = upload(bench, order, rows * sizeof *order);
    free(tokens);
    free(order);
    scatter.target = input(bench, ELEMENT_FP32, bench->sizes.embedding_rows * HIDDEN);
    float *stream_rows = input(bench, ELEMENT_FP32, rows * HIDDEN);
    scatter.source = stream_rows;
    TIME(bench, bench->backend->tensor->scatter, &scatter);
    report_bytes(bench, "scatter", (4 * rows + 8 * (rows - common + 1)) * HIDDEN);
    const void *table = input(bench, ELEMENT_BF16, bench->sizes.embedding_rows * HIDDEN);
    TIME(bench, bench->backend->tensor->gather,
         (&(struct gather_args){stream_rows, ELEMENT_FP32, table, ELEMENT_BF16, scatter.rows, rows,
                                HIDDEN}));
    report_bytes(bench, "gather bf16 to fp32", (4 * rows + 2 * (rows - common + 1)) * HIDDEN);
    release_tensors(bench);
}

static void time_bias(struct bench *bench, enum element_type type, size_t rows, size_t width)
{
    size_t size_bytes = rows * width * element_size(type);
    char name[64];
    struct bias_args args = {type, .row_count = rows, .width = width};
    args.matrix = input(bench, type, rows * width);
    args.vector = input(bench, ELEMENT_FP32, width);
    TIME(bench, bench->backend->tensor->add_bias, &args);
    snprintf(name, sizeof name, "add_bias, width %zu", width);
    report_bytes(bench, name, 2 * size_bytes);
    TIME(bench, bench->backend->tensor->sum_rows, &args);
    snprintf(name, sizeof name, "sum_rows, width %zu", width);
    report_bytes(bench, name, size_bytes);
    release_tensors(bench);
}

static void time_norm(struct bench *bench, size_t width)
{
    size_t rows = bench->sizes.rows;
    size_t count = rows * width;
    char name[64];
    struct norm_forward_args forward = {ELEMENT_BF16, rows, width, .epsilon = EPSILON};
    forward.weight = near_one(bench, width);
    forward.sum = input(bench, ELEMENT_FP32, count);
    forward.residual = forward.sum;
    void *branch = input(bench, ELEMENT_BF16, count);
    forward.branch = branch;
    forward.normalised = output(bench, ELEMENT_BF16, count);
    forward.scales = output(bench, ELEMENT_FP32, rows);
    forward.output = output(bench, ELEMENT_BF16, count);
    TIME(bench, bench->backend->layer->norm_forward, &forward);
    snprintf(name, sizeof name, "norm_forward, width %zu", width);
    report_bytes(bench, name, 14 * count);

    struct norm_backward_args backward = {
        .type = ELEMENT_BF16,
        .row_count = rows,
        .width = width,
        .weight = forward.weight,
        .normalised = forward.normalised,
        .scales = forward.scales,
        .output_gradient = branch,
        .residual_gradient = forward.sum,
        .branch_gradient = branch,
        .output = forward.output,
        .weight_gradient = input(bench, ELEMENT_FP32, width),
    };
    TIME(bench, bench->backend->layer->norm_backward, &backward);
    snprintf(name, sizeof name, "norm_backward, width %zu", width);
    report_bytes(bench, name, 16 * count);
    release_tensors(bench);
}

static void time_rotary(struct bench *bench)
{
    size_t rows = bench->sizes.rows;
    size_t count = rows * (QUERY_WIDTH + KEY_WIDTH);
    size_t position_count = 2048;
    struct rotary_shape shape = {ELEMENT_BF16, rows,      QUERY_HEADS,
                                 KEY_HEADS,    HEAD_SIZE, .epsilon = EPSILON};
    shape.query_weight = near_one(bench, HEAD_SIZE);
    shape.key_weight = near_one(bench, HEAD_SIZE);
    shape.positions = random_numbers(bench, rows, position_count);
    shape.angles = input(bench, ELEMENT_FP32, position_count * HEAD_SIZE);
    const void *heads = input(bench, ELEMENT_BF16, rows * FUSED_WIDTH);
    void *rotated = input(bench, ELEMENT_BF16, rows * FUSED_WIDTH);
    TIME(bench, bench->backend->layer->rotary_forward,
         (&(struct rotary_forward_args){shape, heads, FUSED_WIDTH, rotated, FUSED_WIDTH}));
    report_bytes(bench, "rotary_forward", 4 * count);

    struct rotary_backward_args backward = {shape, heads, rotated, .stride = FUSED_WIDTH};
    backward.query_weight_gradient = input(bench, ELEMENT_FP32, HEAD_SIZE);
    backward.key_weight_gradient = input(bench, ELEMENT_FP32, HEAD_SIZE);
    TIME(bench, bench->backend->layer->rotary_backward, &backward);
    report_bytes(bench, "rotary_backward", 6 * count);
    release_tensors(bench);
}

static void time_swiglu(struct bench *bench)
{
    size_t rows = bench->sizes.rows;
    void *wide = input(bench, ELEMENT_BF16, 2 * rows * MLP);
    void *narrow = input(bench, ELEMENT_BF16, rows * MLP);
    TIME(bench, bench->backend->layer->swiglu_forward,
         (&(struct swiglu_forward_args){ELEMENT_BF16, rows, MLP, wide, narrow}));
    report_bytes(bench, "swiglu_forward", 6 * rows * MLP);
    TIME(bench, bench->backend->layer->swiglu_backward,
         (&(struct swiglu_backward_args){ELEMENT_BF16, rows, MLP, wide, narrow}));
    report_bytes(bench, "swiglu_backward", 12 * rows * MLP);
    release_tensors(bench);
}

static void time_cross_entropy(struct bench *bench)
{
    size_t rows = bench->sizes.rows / 4;
    struct cross_entropy_args args = {ELEMENT_BF16, rows, .width = VOCABULARY};
    args.logits = random_tensor(bench, ELEMENT_BF16, rows * VOCABULARY, 0, 3);
    args.targets = random_numbers(bench, rows, VOCABULARY);
    args.losses = output(bench, ELEMENT_FP32, rows);
    TIME(bench, bench->backend->layer->cross_entropy, &args);
    report_bytes(bench, "cross_entropy, losses alone", 2 * rows * VOCABULARY);
    args.weights = near_one(bench, rows);
    TIME(bench, bench->backend->layer->cross_entropy, &args);
    report_bytes(bench, "cross_entropy", 4 * rows * VOCABULARY);
    release_tensors(bench);
}

static void time_optimizer(struct bench *bench)
{
    struct sum_squares_args squares = {.count = bench->sizes.gradient_count};
    squares.elements = input(bench, ELEMENT_FP32, squares.count);
    squares.total = output(bench, ELEMENT_FP64, 1);
    TIME(bench, bench->backend->optimizer->sum_squares, &squares);
    report_bytes(bench, "sum_squares", 4 * squares.count);
    release_tensors(bench);

    size_t count = bench->sizes.embedding_rows * HIDDEN;
    struct adamw_step step = {4, 1e-5F, 0.1F, 0.05F, 1, .gradient_scale = 1};
    struct adamw_args args = {
        .count = count, .beta1 = 0.9, .beta2 = 0.95, .epsilon = 1e-8F, .weight_decay = 0.1F};
    args.master = input(bench, ELEMENT_FP32, count);
    args.gradient = input(bench, ELEMENT_FP32, count);
    args.first_moment = input(bench, ELEMENT_FP32, count);
    args.second_moment = near_one(bench, count);
    args.working = output(bench, ELEMENT_BF16, count);
    args.working_type = ELEMENT_BF16;
    args.step = upload(bench, &step, sizeof step);
    TIME(bench, bench->backend->optimizer->adamw, &args);
    report_bytes(bench, "adamw", 30 * count);
    release_tensors(bench);
}

/* Cuts the tokens into sequences, of lengths drawn evenly from a range. Returns the number of
 * pairs of a query and a key under the mask. */
static double cut_sequences(struct bench *bench, size_t shortest, size_t longest,
                            struct attention_forward_args *args)
{
    int32_t *offsets = memory_allocate(args->token_count + 1, sizeof *offsets);
    double pairs = 0;
    for (size_t end = 0; end < args->token_count;) {
        size_t length = shortest + random_word(0, end) % (longest - shortest + 1);
        length = length < args->token_count - end ? length : args->token_count - end;
        end += length;
        offsets[++args->sequence_count] = (int32_t)end;
        pairs += 0.5 * (double)length * (double)(length + 1);
    }
    args->offsets = upload(bench, offsets, (args->sequence_count + 1) * sizeof *offsets);
    free(offsets);
    return pairs;
}

/* The heads of a bf16 matrix of queries, keys and values, from a column on. */
static struct heads fused_heads(uint16_t *matrix, size_t column)
{
    return (struct heads){matrix != NULL ? matrix + column : NULL, FUSED_WIDTH};
}

static void time_attention(struct bench *bench, size_t shortest, size_t longest)
{
    size_t rows = bench->sizes.rows;
    char lengths[48];
    snprintf(lengths, sizeof lengths, "%zu to %zu", shortest, longest);
    uint16_t *fused = input(bench, ELEMENT_BF16, rows * FUSED_WIDTH);
    struct attention_forward_args forward = {
        .shape = {ELEMENT_BF16, QUERY_HEADS, KEY_HEADS, HEAD_SIZE},
        .token_count = rows,
        .queries = fused_heads(fused, 0),
        .keys = fused_heads(fused, QUERY_WIDTH),
        .values = fused_heads(fused, QUERY_WIDTH + KEY_WIDTH),
        .output = {output(bench, ELEMENT_BF16, rows * QUERY_WIDTH), QUERY_WIDTH},
    };
    forward.log_sums = output(bench, ELEMENT_FP32, rows * QUERY_HEADS);
    double flops = 4 * (double)QUERY_WIDTH * cut_sequences(bench, shortest, longest, &forward);
    TIME(bench, bench->backend->attention->forward, &forward);
    report_flops(bench, "attention forward", lengths, flops);

    uint16_t *gradients = output(bench, ELEMENT_BF16, rows * FUSED_WIDTH);
    struct attention_backward_args backward = {
        .forward = forward,
        .output_gradient = {input(bench, ELEMENT_BF16, rows * QUERY_WIDTH), QUERY_WIDTH},
        .query_gradient = fused_heads(gradients, 0),
        .key_gradient = fused_heads(gradients, QUERY_WIDTH),
        .value_gradient = fused_heads(gradients, QUERY_WIDTH + KEY_WIDTH),
    };
    backward.scratch = output(bench, ELEMENT_FP32, rows * QUERY_HEADS);
    backward.query_sums = output(bench, ELEMENT_FP32, rows * QUERY_WIDTH);
    TIME(bench, bench->backend->attention->backward, &backward);
    report_flops(bench, "attention backward", lengths, 2.5 * flops);
    release_tensors(bench);
}

static struct dropout base_dropout(struct bench *bench)
{
    const uint64_t key = 1;
    return (struct dropout){0.1F, upload(bench, &key, sizeof key), .site = 0};
}

static void time_base_embedding(struct bench *bench, size_t rows)
{
    size_t count = rows * BASE_WIDTH;
    struct embed_forward_args forward = {ELEMENT_FP16, rows, BASE_WIDTH, .scale = 22};
    forward.dropout = base_dropout(bench);
    forward.table = input(bench, ELEMENT_FP16, BASE_VOCABULARY * BASE_WIDTH);
    forward.table_type = ELEMENT_FP16;
    forward.ids = random_numbers(bench, rows, BASE_VOCABULARY);
    forward.position_table = input(bench, ELEMENT_FP32, SENTENCE_LENGTH * BASE_WIDTH);
    forward.positions = random_numbers(bench, rows, SENTENCE_LENGTH);
    forward.stream = input(bench, ELEMENT_FP32, count);
    forward.output = input(bench, ELEMENT_FP16, count);
    TIME(bench, bench->backend->sublayer->embed_forward, &forward);
    report_bytes(bench, "embed_forward", 8 * count);
    TIME(bench, bench->backend->sublayer->embed_backward,
         (&(struct embed_backward_args){ELEMENT_FP16, rows, BASE_WIDTH, forward.scale,
                                        forward.dropout, forward.stream, forward.output}));
    report_bytes(bench, "embed_backward", 10 * count);
    release_tensors(bench);
}

static void time_layer_norm(struct bench *bench, size_t rows)
{
    size_t count = rows * BASE_WIDTH;
    struct layer_norm_forward_args forward = {ELEMENT_FP16, rows, BASE_WIDTH, .epsilon = EPSILON};
    forward.dropout = base_dropout(bench);
    forward.weight = near_one(bench, BASE_WIDTH);
    forward.bias = input(bench, ELEMENT_FP32, BASE_WIDTH);
    forward.stream = input(bench, ELEMENT_FP32, count);
    forward.output = input(bench, ELEMENT_FP16, count);
    forward.branch = forward.output;
    forward.normalised = output(bench, ELEMENT_FP16, count);
    forward.scales = output(bench, ELEMENT_FP32, rows);
    TIME(bench, bench->backend->sublayer->layer_norm_forward, &forward);
    report_bytes(bench, "layer_norm_forward", 14 * count);

    struct layer_norm_backward_args backward = {
        .type = ELEMENT_FP16,
        .row_count = rows,
        .width = BASE_WIDTH,
        .dropout = forward.dropout,
        .weight = forward.weight,
        .normalised = forward.normalised,
        .scales = forward.scales,
        .stream_gradient = forward.stream,
        .output_gradient = forward.output,
        .branch_gradient = forward.output,
    };
    backward.part_count = (size_t)bench->device->facts.unit_count;
    backward.weight_parts = output(bench, ELEMENT_FP32, backward.part_count * BASE_WIDTH);
    backward.bias_parts = output(bench, ELEMENT_FP32, backward.part_count * BASE_WIDTH);
    backward.branch_parts = output(bench, ELEMENT_FP32, backward.part_count * BASE_WIDTH);
    TIME(bench, bench->backend->sublayer->layer_norm_backward, &backward);
    report_bytes(bench, "layer_norm_backward", 14 * count);
    release_tensors(bench);
}

static void time_relu(struct bench *bench, size_t rows)
{
    size_t count = rows * BASE_FFN;
    struct relu_args args = {ELEMENT_FP16, rows, .width = BASE_FFN};
    args.activations = input(bench, ELEMENT_FP16, count);
    TIME(bench, bench->backend->sublayer->relu_forward, &args);
    report_bytes(bench, "relu_forward", 4 * count);
    args.dropout = base_dropout(bench);
    TIME(bench, bench->backend->sublayer->relu_forward, &args);
    report_bytes(bench, "relu_forward, with dropout", 4 * count);
    args.gradient = input(bench, ELEMENT_FP16, count);
    args.part_count = (size_t)bench->device->facts.unit_count;
    args.parts = output(bench, ELEMENT_FP32, args.part_count * BASE_FFN);
    TIME(bench, bench->backend->sublayer->relu_backward, &args);
    report_bytes(bench, "relu_backward", 6 * count);
    release_tensors(bench);
}

static void time_logits(struct bench *bench, size_t rows, size_t vocabulary)
{
    char name[64];
    struct cross_entropy_args loss = {ELEMENT_FP16, rows, vocabulary, .smoothing = 0.1F};
    loss.logits = random_tensor(bench, ELEMENT_FP16, rows * vocabulary, 0, 3);
    loss.targets = random_numbers(bench, rows, vocabulary);
    loss.weights = near_one(bench, rows);
    loss.losses = output(bench, ELEMENT_FP32, rows);
    loss.smoothed_losses = output(bench, ELEMENT_FP32, rows);
    TIME(bench, bench->backend->layer->cross_entropy, &loss);
    snprintf(name, sizeof name, "smoothed cross_entropy, width %zu", vocabulary);
    report_bytes(bench, name, 4 * rows * vocabulary);

    struct best_logits_args best = {ELEMENT_FP16, rows, vocabulary, loss.logits,
                                    .count = BEAM_CANDIDATES};
    best.ids = output(bench, ELEMENT_INT32, rows * best.count);
    best.log_probabilities = output(bench, ELEMENT_FP32, rows * (best.count + 1));
    TIME(bench, bench->backend->sublayer->best_logits, &best);
    snprintf(name, sizeof name, "best_logits, width %zu", vocabulary);
    report_bytes(bench, name, 2 * rows * vocabulary);
    release_tensors(bench);
}

static struct heads base_heads(struct bench *bench, size_t rows)
{
    return (struct heads){input(bench, ELEMENT_FP16, rows * BASE_WIDTH), BASE_WIDTH};
}

/* The encoder's. Sentences are so short that it is bound by memory. */
static void time_base_attention(struct bench *bench, size_t rows)
{
    struct attention_forward_args forward = {
        .shape = {ELEMENT_FP16, BASE_HEADS, BASE_HEADS, BASE_WIDTH / BASE_HEADS},
        .token_count = rows,
        .sees_ahead = true,
    };
    cut_sequences(bench, SENTENCE_LENGTH / 2, 3 * SENTENCE_LENGTH / 2, &forward);
    forward.dropout = base_dropout(bench);
    forward.queries = base_heads(bench, rows);
    forward.keys = base_heads(bench, rows);
    forward.values = base_heads(bench, rows);
    forward.output = (struct heads){output(bench, ELEMENT_FP16, rows * BASE_WIDTH), BASE_WIDTH};
    forward.log_sums = output(bench, ELEMENT_FP32, rows * BASE_HEADS);
    TIME(bench, bench->backend->attention->forward, &forward);
    report_bytes(bench, "attention forward", 8 * rows * BASE_WIDTH);

    struct attention_backward_args backward = {.forward = forward};
    backward.output_gradient = base_heads(bench, rows);
    backward.query_gradient = base_heads(bench, rows);
    backward.key_gradient = base_heads(bench, rows);
    backward.value_gradient = base_heads(bench, rows);
    backward.scratch = output(bench, ELEMENT_FP32, rows * BASE_HEADS);
    TIME(bench, bench->backend->attention->backward, &backward);
    report_bytes(bench, "attention backward", 16 * rows * BASE_WIDTH);
    release_tensors(bench);
}

static void time_base_model(struct bench *bench, size_t rows)
{
    printf("\nThe base Transformer, %zu rows\n", rows);
    time_base_embedding(bench, rows);
    time_bias(bench, ELEMENT_FP16, rows, BASE_WIDTH);
    time_bias(bench, ELEMENT_FP16, rows, BASE_FFN);
    time_layer_norm(bench, rows);
    time_relu(bench, rows);
    time_logits(bench, rows, SMALL_VOCABULARY);
    time_logits(bench, rows, BASE_VOCABULARY);
    time_base_attention(bench, rows);
}

static void time_all(struct bench *bench)
{
    size_t rows = bench->sizes.rows;
    printf("%s, %zu rows, the median of %zu runs\n", bench->device->facts.name, rows,
           bench->sizes.runs - 1);
    time_elements(bench);
    time_embedding(bench);
    time_bias(bench, ELEMENT_BF16, rows, FUSED_WIDTH);
    time_norm(bench, 576);
    time_norm(bench, HIDDEN);
    time_norm(bench, 8192);
    time_rotary(bench);
    time_swiglu(bench);
    time_cross_entropy(bench);
    time_optimizer(bench);
    if (bench->backend->attention == NULL) {
        printf("This back end has no attention.\n");
        return;
    }
    time_attention(bench, rows / 32, rows / 32);
    time_attention(bench, rows / 8, rows / 8);
    time_attention(bench, rows / 2, rows / 2);
    time_attention(bench, rows / 256, rows / 8);
    time_base_model(bench, bench->sizes.few_rows);
    time_base_model(bench, rows);
}

static enum status open_bench(struct bench *bench, const char *name, struct error *error)
{
    int count = 0;
    TRY(backend_load(name, &bench->backend, error));
    TRY(bench->backend->runtime->count(&count, error));
    if (bench->backend->layer == NULL) {
        return FAIL(error, STATUS_UNSUPPORTED, "the %s back end has no kernels for models", name);
    }
    bench->sizes = string_equal(bench->backend->kind, "cpu") ? cpu_sizes : gpu_sizes;
    TRY(device_open(bench->backend, &(struct device_request){0}, &bench->device, error));
    const struct runtime_ops *runtime = &bench->device->runtime;
    TRY(runtime->stream_create(bench->device, &bench->stream, error));
    TRY(runtime->event_create(bench->device, &bench->start, error));
    return runtime->event_create(bench->device, &bench->end, error);
}

static void close_bench(struct bench *bench)
{
    if (bench->start != NULL) {
        bench->device->runtime.event_destroy(bench->start);
    }
    if (bench->end != NULL) {
        bench->device->runtime.event_destroy(bench->end);
    }
    if (bench->stream != NULL) {
        bench->device->runtime.stream_destroy(bench->stream);
    }
    device_close(bench->device);
}

int main(int argument_count, char **arguments)
{
    static const char *const names[] = {"cpu", "cuda", NULL};
    if (argument_count != 2 || string_index(names, arguments[1]) < 0) {
        fprintf(stderr, "Usage: kernels cpu|cuda\n");
        return 2;
    }
    struct bench bench = {0};
    bench.status = open_bench(&bench, arguments[1], &bench.error);
    if (bench.status == STATUS_OK) {
        time_all(&bench);
    }
    if (bench.status != STATUS_OK) {
        fprintf(stderr, "kernels: %s\n", bench.error.message);
    }
    close_bench(&bench);
    return bench.status != STATUS_OK;
}
