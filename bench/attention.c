/* `attention cpu|cuda` compares two ways to attend over a row of packed samples: within each
 * sample, as training does, and under one causal mask over the whole row, as a framework does that
 * packs without telling its attention. Both use the same kernels, with Qwen3-1.7B's heads in bf16.
 *
 * The second is not only slower: it lets each sample see the ones before it.
 *
 * `attention cpu|cuda TOKENS LENGTH SPREAD SECONDS` is for bench/run. It repeats both passes over
 * one row, packed as pack_row says, for at least that long, and prints their rate as JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/statistics.h"
#include "base/text.h"
#include "device/device.h"
#include "device/random.h"

#define QUERY_HEADS ((size_t)16)
#define KEY_HEADS ((size_t)8)
#define HEAD_SIZE ((size_t)128)
#define QUERY_WIDTH (QUERY_HEADS * HEAD_SIZE)
#define KEY_WIDTH (KEY_HEADS * HEAD_SIZE)
#define FUSED_WIDTH (QUERY_WIDTH + 2 * KEY_WIDTH)

enum {
    MOST_RUNS = 11,
    GPU_REPEATS = 100, /* between waits for the device, in a sustained run */
    LONGEST_ROW = 1 << 20,
};

struct sizes {
    size_t row_lengths[3];
    size_t sample_lengths[3];
    size_t runs; /* the first only warms up */
    size_t repeats;
};

struct sustained {
    size_t row_length;
    size_t sample_length;
    double spread;
    double least_s;
};

static const struct sizes gpu_sizes = {
    {2048, 8192, 32768}, {128, 512, 2048}, MOST_RUNS, GPU_REPEATS};
static const struct sizes cpu_sizes = {{128, 256, 512}, {16, 64, 256}, 3, 1};

enum buffer {
    PROJECTED,
    PROJECTED_GRADIENT,
    ATTENDED,
    ATTENDED_GRADIENT,
    LOG_SUMS,
    SCRATCH,
    QUERY_SUMS,
    OFFSETS,
    BUFFER_COUNT,
};

struct bench {
    struct device *device;
    struct stream *stream;
    struct event *events[3]; /* before, between and after the two passes */
    struct sizes sizes;
    void *buffers[BUFFER_COUNT];
    int32_t *offsets; /* on the host */
};

struct timing {
    double forward_s;
    double backward_s;
    double pairs; /* of a query and a key that it sees */
};

static enum status create_buffers(struct bench *bench, size_t rows, struct error *error)
{
    const struct initialise_args contents[BUFFER_COUNT] = {
        [PROJECTED] = {.type = ELEMENT_BF16, .count = rows * FUSED_WIDTH},
        [PROJECTED_GRADIENT] = {.type = ELEMENT_BF16, .count = rows * FUSED_WIDTH},
        [ATTENDED] = {.type = ELEMENT_BF16, .count = rows * QUERY_WIDTH},
        [ATTENDED_GRADIENT] = {.type = ELEMENT_BF16, .count = rows * QUERY_WIDTH},
        [LOG_SUMS] = {.type = ELEMENT_FP32, .count = rows * QUERY_HEADS},
        [SCRATCH] = {.type = ELEMENT_FP32, .count = rows * QUERY_HEADS},
        [QUERY_SUMS] = {.type = ELEMENT_FP32, .count = rows * QUERY_WIDTH},
        [OFFSETS] = {.type = ELEMENT_FP32, .count = rows + 1},
    };
    struct device *device = bench->device;
    bench->offsets = memory_allocate(rows + 1, sizeof *bench->offsets);
    for (enum buffer buffer = 0; buffer < BUFFER_COUNT; buffer++) {
        struct initialise_args args = contents[buffer];
        TRY(device->runtime.allocate(device, MEMORY_DEVICE, args.count * element_size(args.type),
                                     &bench->buffers[buffer], error));
        args.target = bench->buffers[buffer];
        args.seed = buffer;
        args.deviation = 1;
        TRY(device->backend->tensor->initialise(bench->stream, &args, error));
    }
    return STATUS_OK;
}

static enum status bench_open(struct bench *bench, const char *backend_name, struct error *error)
{
    const struct backend *backend = NULL;
    int device_count = 0;
    TRY(backend_load(backend_name, &backend, error));
    TRY(backend->runtime->count(&device_count, error));
    TRY(device_open(backend, &(struct device_request){0}, &bench->device, error));
    TRY(backend->runtime->stream_create(bench->device, &bench->stream, error));
    for (size_t index = 0; index < COUNT_OF(bench->events); index++) {
        TRY(backend->runtime->event_create(bench->device, &bench->events[index], error));
    }
    bench->sizes = string_equal(backend->kind, "cpu") ? cpu_sizes : gpu_sizes;
    return STATUS_OK;
}

static void bench_close(struct bench *bench)
{
    struct device *device = bench->device;
    for (size_t index = 0; index < BUFFER_COUNT && bench->buffers[index] != NULL; index++) {
        device->runtime.release(device, MEMORY_DEVICE, bench->buffers[index]);
    }
    for (size_t index = 0; index < COUNT_OF(bench->events) && bench->events[index] != NULL;
         index++) {
        device->runtime.event_destroy(bench->events[index]);
    }
    if (bench->stream != NULL) {
        device->runtime.stream_destroy(bench->stream);
    }
    device_close(device);
    free(bench->offsets);
}

static struct heads heads_at(const struct bench *bench, enum buffer buffer, size_t column)
{
    return (struct heads){(uint16_t *)bench->buffers[buffer] + column, FUSED_WIDTH};
}

static struct attention_backward_args arguments_for(const struct bench *bench, size_t token_count,
                                                    size_t sequence_count)
{
    return (struct attention_backward_args){
        .forward = {.shape = {ELEMENT_BF16, QUERY_HEADS, KEY_HEADS, HEAD_SIZE},
                    .token_count = token_count,
                    .sequence_count = sequence_count,
                    .offsets = bench->buffers[OFFSETS],
                    .queries = heads_at(bench, PROJECTED, 0),
                    .keys = heads_at(bench, PROJECTED, QUERY_WIDTH),
                    .values = heads_at(bench, PROJECTED, QUERY_WIDTH + KEY_WIDTH),
                    .output = {bench->buffers[ATTENDED], QUERY_WIDTH},
                    .log_sums = bench->buffers[LOG_SUMS]},
        .output_gradient = {bench->buffers[ATTENDED_GRADIENT], QUERY_WIDTH},
        .query_gradient = heads_at(bench, PROJECTED_GRADIENT, 0),
        .key_gradient = heads_at(bench, PROJECTED_GRADIENT, QUERY_WIDTH),
        .value_gradient = heads_at(bench, PROJECTED_GRADIENT, QUERY_WIDTH + KEY_WIDTH),
        .scratch = bench->buffers[SCRATCH],
        .query_sums = bench->buffers[QUERY_SUMS],
    };
}

/* Lengths are log-normal about `median`, and the last sample is cut to fill the row. With a
 * `spread` of zero they are all the median. Returns their number. */
static size_t pack_row(int32_t *offsets, size_t row_length, size_t median, double spread)
{
    size_t count = 0;
    for (size_t end = 0; end < row_length; count++) {
        end += (size_t)fmax(1, round((double)median * exp(spread * random_bell(median, count))));
        offsets[count + 1] = (int32_t)(end < row_length ? end : row_length);
    }
    return count;
}

/* An untimed forward pass keeps a GPU busy while the host launches the timed ones. */
static enum status time_once(struct bench *bench, const struct attention_backward_args *args,
                             double *forward_s, double *backward_s, struct error *error)
{
    const struct runtime_ops *runtime = &bench->device->runtime;
    const struct attention_ops *attention = bench->device->backend->attention;
    TRY(attention->forward(bench->stream, &args->forward, error));
    TRY(runtime->event_record(bench->stream, bench->events[0], error));
    TRY(attention->forward(bench->stream, &args->forward, error));
    TRY(runtime->event_record(bench->stream, bench->events[1], error));
    TRY(attention->backward(bench->stream, args, error));
    TRY(runtime->event_record(bench->stream, bench->events[2], error));
    TRY(runtime->event_elapsed(bench->events[0], bench->events[1], forward_s, error));
    return runtime->event_elapsed(bench->events[1], bench->events[2], backward_s, error);
}

/* These three are of the row that is packed. */
static enum status upload_row(struct bench *bench, size_t sequence_count,
                              struct attention_backward_args *args, struct error *error)
{
    const int32_t *offsets = bench->offsets;
    struct copy_args upload = {bench->buffers[OFFSETS], offsets,
                               (sequence_count + 1) * sizeof *offsets};
    *args = arguments_for(bench, (size_t)offsets[sequence_count], sequence_count);
    return bench->device->runtime.copy(bench->stream, &upload, error);
}

static double count_pairs(const struct bench *bench, size_t sequence_count)
{
    double pairs = 0;
    for (size_t sequence = 0; sequence < sequence_count; sequence++) {
        double length = bench->offsets[sequence + 1] - bench->offsets[sequence];
        pairs += length * (length + 1) / 2;
    }
    return pairs;
}

static enum status time_row(struct bench *bench, size_t sequence_count, struct timing *timing,
                            struct error *error)
{
    struct attention_backward_args args;
    double forward_s[MOST_RUNS];
    double backward_s[MOST_RUNS];
    size_t runs = bench->sizes.runs;
    TRY(upload_row(bench, sequence_count, &args, error));
    for (size_t run = 0; run < runs; run++) {
        TRY(time_once(bench, &args, &forward_s[run], &backward_s[run], error));
    }
    *timing = (struct timing){statistics_summarize(forward_s + 1, runs - 1).median,
                              statistics_summarize(backward_s + 1, runs - 1).median,
                              count_pairs(bench, sequence_count)};
    return STATUS_OK;
}

/* The backward pass counts as 2.5 forward ones. */
static double tflops_of(double pairs, double both_s)
{
    return 1e-12 * 3.5 * 4 * pairs * QUERY_WIDTH / both_s;
}

static void print_line(size_t row_length, const char *samples, const struct timing *timing,
                       const struct timing *whole)
{
    double both_s = timing->forward_s + timing->backward_s;
    printf("%6zu  %-24s %10.3f %11.3f %8.3g %8.2fx %11.2fx\n", row_length, samples,
           1e3 * timing->forward_s, 1e3 * timing->backward_s, tflops_of(timing->pairs, both_s),
           (whole->forward_s + whole->backward_s) / both_s, whole->pairs / timing->pairs);
}

static enum status compare_in_row(struct bench *bench, size_t row_length, struct error *error)
{
    const double spreads[] = {0, 0.8};
    struct timing whole;
    TRY(time_row(bench, pack_row(bench->offsets, row_length, row_length, 0), &whole, error));
    print_line(row_length, "one causal mask", &whole, &whole);
    for (size_t size = 0; size < COUNT_OF(bench->sizes.sample_lengths); size++) {
        size_t median = bench->sizes.sample_lengths[size];
        for (size_t index = 0; median < row_length && index < COUNT_OF(spreads); index++) {
            size_t count = pack_row(bench->offsets, row_length, median, spreads[index]);
            char samples[64];
            struct timing timing;
            snprintf(samples, sizeof samples, "%zu of %s%zu", count,
                     spreads[index] > 0 ? "about " : "", median);
            TRY(time_row(bench, count, &timing, error));
            print_line(row_length, samples, &timing, &whole);
        }
    }
    return STATUS_OK;
}

static enum status compare(struct bench *bench, struct error *error)
{
    size_t longest = bench->sizes.row_lengths[COUNT_OF(bench->sizes.row_lengths) - 1];
    TRY(create_buffers(bench, longest, error));
    printf("%s: medians of %zu runs; the speed-up is of both passes, over one causal mask\n",
           bench->device->facts.name, bench->sizes.runs - 1);
    printf("%6s  %-24s %10s %11s %8s %9s %12s\n", "Row", "Samples", "Forward ms", "Backward ms",
           "TFLOP/s", "Speed-up", "Fewer FLOPs");
    for (size_t index = 0; index < COUNT_OF(bench->sizes.row_lengths); index++) {
        TRY(compare_in_row(bench, bench->sizes.row_lengths[index], error));
    }
    return STATUS_OK;
}

static enum status time_repeats(struct bench *bench, const struct attention_backward_args *args,
                                double *seconds, struct error *error)
{
    const struct runtime_ops *runtime = &bench->device->runtime;
    const struct attention_ops *attention = bench->device->backend->attention;
    TRY(runtime->event_record(bench->stream, bench->events[0], error));
    for (size_t repeat = 0; repeat < bench->sizes.repeats; repeat++) {
        TRY(attention->forward(bench->stream, &args->forward, error));
        TRY(attention->backward(bench->stream, args, error));
    }
    TRY(runtime->event_record(bench->stream, bench->events[1], error));
    return runtime->event_elapsed(bench->events[0], bench->events[1], seconds, error);
}

static enum status sustain(struct bench *bench, const struct sustained *work, struct error *error)
{
    TRY(create_buffers(bench, work->row_length, error));
    size_t count = pack_row(bench->offsets, work->row_length, work->sample_length, work->spread);
    struct attention_backward_args args;
    double seconds = 0;
    TRY(upload_row(bench, count, &args, error));
    TRY(time_repeats(bench, &args, &seconds, error)); /* only warms up */
    double timed_s = 0;
    double pairs = 0;
    do {
        TRY(time_repeats(bench, &args, &seconds, error));
        timed_s += seconds;
        pairs += (double)bench->sizes.repeats * count_pairs(bench, count);
    } while (timed_s < work->least_s);
    printf("{\"samples\": %zu, \"timed_s\": %g, \"tflops\": %g}\n", count, timed_s,
           tflops_of(pairs, timed_s));
    return STATUS_OK;
}

static bool read_number(const char *text, double least, double most, double *number)
{
    char *end = NULL;
    *number = strtod(text, &end);
    return end != text && *end == '\0' && *number >= least && *number <= most;
}

static bool read_sustained(char **words, struct sustained *work)
{
    double tokens = 0;
    double length = 0;
    bool is_valid = read_number(words[0], 1, LONGEST_ROW, &tokens) &&
                    read_number(words[1], 1, tokens, &length) &&
                    read_number(words[2], 0, 2, &work->spread) &&
                    read_number(words[3], 0, INFINITY, &work->least_s);
    work->row_length = is_valid ? (size_t)tokens : 0;
    work->sample_length = is_valid ? (size_t)length : 0;
    return is_valid;
}

int main(int argument_count, char **arguments)
{
    struct sustained work = {0};
    bool sustains = argument_count == 6 && read_sustained(arguments + 2, &work);
    if (argument_count != 2 && !sustains) {
        fprintf(stderr, "usage: attention cpu|cuda [TOKENS LENGTH SPREAD SECONDS]\n");
        return EXIT_FAILURE;
    }
    struct bench bench = {0};
    struct error error;
    enum status status = bench_open(&bench, arguments[1], &error);
    if (status == STATUS_OK) {
        status = sustains ? sustain(&bench, &work, &error) : compare(&bench, &error);
    }
    if (status != STATUS_OK) {
        fprintf(stderr, "attention: %s\n", error.message);
    }
    bench_close(&bench);
    return status == STATUS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
