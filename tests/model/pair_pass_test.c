/* The short cuts of an encoder-decoder's pass change no bit: blocks that share products, and
 * graphs.
 *
 * The CPU has no graphs, so it is lent some, which keep each operation's arguments as they were at
 * the capture. A batch that is given the graph of one that it does not resemble then goes wrong. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/cpu/cpu.h"
#include "device/random.h"
#include "model/translator/pair_pass.h"
#include "support/testing.h"

enum {
    LAYERS = 3,
    VOCABULARY = 40,
    LONGEST = 40,
    ROOM_FOR_ONE_BLOCK = 512, /* these are capacities, which decide how many blocks form a group */
    ROOM_FOR_TWO_BLOCKS = 256,
    ROOM_FOR_ALL_BLOCKS = 128,
};

typedef enum status operation(struct stream *stream, const void *args, struct error *error);

struct call {
    operation *run;
    void *args;
};

struct graph {
    struct call *calls;
    size_t count;
};

/* compute_of gives the whole of it. */
struct bench {
    struct compute compute;
    struct translator translator;
    struct pair_batch batch;
    struct pair_activations activations;
    struct replays replays;
    void *memory;

    struct layer_ops layer;
    struct sublayer_ops sublayer;
    struct attention_ops attention;
    struct graph *capture;
    size_t launch_count;
    size_t product_count;
};

static struct bench *bench_of(const struct stream *stream)
{
    return (struct bench *)compute_of(stream);
}

static enum status run_or_record(struct stream *stream, operation *run, const void *args,
                                 size_t size_bytes, struct error *error)
{
    struct graph *capture = bench_of(stream)->capture;
    if (capture == NULL) {
        return run(stream, args, error);
    }
    struct call call = {run, memcpy(memory_allocate(size_bytes, 1), args, size_bytes)};
    APPEND(capture->calls, capture->count, call);
    return STATUS_OK;
}

#define DEFINE_RECORDED(name, arguments)                                                           \
    static enum status recorded_##name(struct stream *stream, const struct arguments *args,        \
                                       struct error *error)                                        \
    {                                                                                              \
        return run_or_record(stream, run_##name, args, sizeof *args, error);                       \
    }

#define DEFINE_OPERATION(family, name, arguments)                                                  \
    static enum status run_##name(struct stream *stream, const void *args, struct error *error)    \
    {                                                                                              \
        return cpu_backend()->family->name(stream, args, error);                                   \
    }                                                                                              \
    DEFINE_RECORDED(name, arguments)

#define INSTALL_OPERATION(family, name, arguments) bench->family.name = recorded_##name;

/* clang-format off */
#define FOR_EACH_OPERATION(visit)                                                                  \
    visit(layer, cross_entropy, cross_entropy_args)                                                \
    visit(sublayer, embed_forward, embed_forward_args)                                             \
    visit(sublayer, embed_backward, embed_backward_args)                                           \
    visit(sublayer, layer_norm_forward, layer_norm_forward_args)                                   \
    visit(sublayer, layer_norm_backward, layer_norm_backward_args)                                 \
    visit(sublayer, relu_backward, relu_args)                                                      \
    visit(sublayer, sum_columns, sum_columns_args)                                                 \
    visit(attention, backward, attention_backward_args)

/* clang-format on */

FOR_EACH_OPERATION(DEFINE_OPERATION)

static enum status run_product(struct stream *stream, const void *args, struct error *error)
{
    bench_of(stream)->product_count++;
    return cpu_matmul_ops.run(stream, args, error);
}

/* A GPU relies on `longest`, and the CPU does not. */
static enum status run_attention(struct stream *stream, const void *given, struct error *error)
{
    const struct attention_forward_args *args = given;
    const int32_t *key_offsets = args->key_offsets != NULL ? args->key_offsets : args->offsets;
    for (size_t index = 0; index < args->sequence_count; index++) {
        assert_in_range(args->offsets[index + 1] - args->offsets[index], 0, args->longest);
        assert_in_range(key_offsets[index + 1] - key_offsets[index], 0, args->longest);
    }
    assert_int_equal(args->offsets[args->sequence_count], args->token_count);
    return cpu_backend()->attention->forward(stream, args, error);
}

DEFINE_RECORDED(product, matmul_args)
DEFINE_RECORDED(attention, attention_forward_args)

static enum status graph_begin(struct stream *stream, struct error *error)
{
    (void)error;
    bench_of(stream)->capture = memory_allocate(1, sizeof(struct graph));
    return STATUS_OK;
}

static enum status graph_end(struct stream *stream, struct graph **graph, struct error *error)
{
    (void)error;
    *graph = bench_of(stream)->capture;
    bench_of(stream)->capture = NULL;
    return STATUS_OK;
}

static enum status graph_launch(struct stream *stream, struct graph *graph, struct error *error)
{
    bench_of(stream)->launch_count++;
    for (size_t index = 0; index < graph->count; index++) {
        TRY(graph->calls[index].run(stream, graph->calls[index].args, error));
    }
    return STATUS_OK;
}

static void graph_destroy(struct graph *graph)
{
    for (size_t index = 0; index < graph->count; index++) {
        free(graph->calls[index].args);
    }
    free(graph->calls);
    free(graph);
}

static void lend_graphs(struct bench *bench)
{
    struct compute *compute = &bench->compute;
    struct runtime_ops *runtime = &compute->device->runtime;
    bench->layer = *compute->layer;
    bench->sublayer = *compute->sublayer;
    bench->attention = *compute->attention;
    FOR_EACH_OPERATION(INSTALL_OPERATION)
    bench->attention.forward = recorded_attention;
    compute->device->matmul.run = recorded_product;
    compute->layer = &bench->layer;
    compute->sublayer = &bench->sublayer;
    compute->attention = &bench->attention;
    runtime->graph_begin = graph_begin;
    runtime->graph_end = graph_end;
    runtime->graph_launch = graph_launch;
    runtime->graph_destroy = graph_destroy;
}

static void lay_out(struct bench *bench, size_t capacity, struct arena *arena)
{
    translator_lay_out(&bench->translator, &bench->compute, arena);
    pair_batch_lay_out(&bench->batch, &bench->compute, capacity, capacity, arena);
    pair_activations_lay_out(&bench->activations, &bench->translator, &bench->compute,
                             &bench->batch, arena);
    compute_lay_out(&bench->compute, arena);
}

static void bench_open(struct bench *bench, size_t capacity)
{
    struct stack_config stack = {VOCABULARY, 16, 24, 2, LAYERS};
    struct translator_config config = {stack,   stack,          SHARING_DECODER,
                                       LONGEST, .dropout = 0.3, .attention_dropout = 0.1};
    struct device *device = NULL;
    struct arena dry = {0};
    struct error error;
    *bench = (struct bench){.translator = translator_declare(&config, true)};
    assert_ok(device_open(cpu_backend(), &(struct device_request){0}, &device, &error));
    device->facts.thread_count = 1;
    assert_ok(compute_open(&bench->compute, device, PRECISION_FP32, &error));
    lay_out(bench, capacity, &dry);
    assert_ok(
        device->runtime.allocate(device, MEMORY_DEVICE, dry.used_bytes, &bench->memory, &error));
    lay_out(bench, capacity, &(struct arena){.base = bench->memory});
    assert_ok(pair_batch_open(&bench->batch, &bench->compute, &error));
    assert_ok(translator_prepare(&bench->translator, &bench->compute, &error));
    assert_ok(translator_initialise(&bench->translator, &bench->compute, 1, &error));
    lend_graphs(bench);
}

static void bench_close(struct bench *bench)
{
    struct device *device = bench->compute.device;
    replays_destroy(&bench->replays, device);
    pair_batch_close(&bench->batch, &bench->compute);
    device->runtime.release(device, MEMORY_DEVICE, bench->memory);
    pair_activations_destroy(&bench->activations);
    translator_destroy(&bench->translator);
    compute_close(&bench->compute);
    device_close(device);
}

enum purpose {
    SETS,
    ADDS,
    SCORES,
};

/* A batch is `count` pairs of the same two lengths. */
struct lesson {
    size_t count;
    size_t source_length;
    size_t target_length;
    enum purpose purpose;
};

static struct pair_pass set_lesson(struct bench *bench, const struct lesson *lesson, uint64_t seed,
                                   struct replays *replays)
{
    struct pair_pass pass = {&bench->translator,
                             &bench->activations,
                             &bench->batch,
                             &bench->compute,
                             .smoothing = 0.1F,
                             .trains = lesson->purpose != SCORES,
                             .has_dropout = lesson->purpose != SCORES,
                             .accumulates = lesson->purpose == ADDS,
                             .replays = replays};
    pair_batch_reset(&bench->batch);
    for (size_t pair = 0; pair < lesson->count; pair++) {
        int32_t ids[LONGEST];
        for (size_t index = 0; index < LONGEST; index++) {
            ids[index] = (int32_t)(random_word(seed, pair * LONGEST + index) % VOCABULARY);
        }
        pair_batch_add(&bench->batch, ids, lesson->source_length, ids, lesson->target_length);
    }
    pair_batch_seal(&bench->batch, &bench->compute);
    return pass;
}

static double take_lesson(struct bench *bench, const struct lesson *lesson, uint64_t seed,
                          struct replays *replays)
{
    struct error error;
    struct pair_losses losses;
    struct pair_pass pass = set_lesson(bench, lesson, seed, replays);
    if (pass.trains && !pass.accumulates) {
        assert_ok(parameters_begin_step(&bench->translator.parameters, &bench->compute, &error));
    }
    assert_ok(pair_batch_upload(&bench->batch, &bench->compute, 1, seed, &error));
    assert_ok(pair_pass_run(&pass, &error));
    assert_ok(pair_batch_sum_losses(&bench->batch, &bench->compute, &losses, &error));
    assert_true(isfinite(losses.smoothed));
    return losses.smoothed;
}

static void assert_same_gradients(const struct bench *one, const struct bench *other)
{
    const struct parameters *parameters = &one->translator.parameters;
    assert_memory_equal(parameters->gradients, other->translator.parameters.gradients,
                        parameters->state_length * sizeof(float));
}

TEST(a_batch_is_replayed_only_from_the_graphs_of_its_like)
{
    /* The second is like the first, and each of the others differs from it in one way. */
    static const struct lesson lessons[] = {
        {4, 10, 11, SETS}, {5, 9, 7, SETS},   {4, 13, 11, SETS},   {4, 10, 13, SETS},
        {11, 4, 4, SETS},  {2, 24, 16, SETS}, {3, 16, 10, SETS},   {2, 16, 24, SETS},
        {3, 10, 16, SETS}, {4, 10, 11, ADDS}, {4, 10, 11, SCORES},
    };
    struct bench plain;
    struct bench replayed;
    bench_open(&plain, ROOM_FOR_ALL_BLOCKS);
    bench_open(&replayed, ROOM_FOR_ALL_BLOCKS);
    for (size_t turn = 0; turn < 2 * COUNT_OF(lessons); turn++) {
        const struct lesson *lesson = &lessons[turn % COUNT_OF(lessons)];
        size_t earlier_launches = replayed.launch_count;
        assert_true(take_lesson(&plain, lesson, turn, NULL) ==
                    take_lesson(&replayed, lesson, turn, &replayed.replays));
        assert_same_gradients(&plain, &replayed);
        bool is_known = turn == 1 || turn >= COUNT_OF(lessons);
        assert_int_equal(replayed.launch_count > earlier_launches, is_known);
    }
    bench_close(&plain);
    bench_close(&replayed);
}

TEST(a_pass_that_is_prepared_runs_nothing_and_is_replayed_from_the_first)
{
    const struct lesson lesson = {4, 10, 11, SETS};
    struct error error;
    struct bench plain;
    struct bench prepared;
    bench_open(&plain, ROOM_FOR_ALL_BLOCKS);
    bench_open(&prepared, ROOM_FOR_ALL_BLOCKS);
    struct pair_pass pass = set_lesson(&prepared, &lesson, 1, &prepared.replays);
    assert_ok(pair_pass_prepare(&pass, &error));
    assert_int_equal(prepared.product_count, 0);
    assert_true(take_lesson(&plain, &lesson, 2, NULL) ==
                take_lesson(&prepared, &lesson, 2, &prepared.replays));
    assert_same_gradients(&plain, &prepared);
    assert_int_equal(prepared.launch_count, 2);
    bench_close(&plain);
    bench_close(&prepared);
}

/* An encoder's block has four linear layers and a decoder's seven, and each of those and the head
 * has three products. A group shares those for the weights, and one for the keys and values. */
TEST(blocks_share_products_without_changing_a_bit)
{
    const size_t capacities[] = {ROOM_FOR_ONE_BLOCK, ROOM_FOR_TWO_BLOCKS, ROOM_FOR_ALL_BLOCKS};
    const size_t unshared_count = 3 * (11 * (size_t)LAYERS + 1);
    struct bench benches[COUNT_OF(capacities)];
    for (size_t index = 0; index < COUNT_OF(capacities); index++) {
        struct bench *bench = &benches[index];
        bench_open(bench, capacities[index]);
        take_lesson(bench, &(struct lesson){7, 9, 12, SETS}, 1, NULL);
        assert_int_equal(bench->product_count, unshared_count - index * (11 + 1));
        take_lesson(bench, &(struct lesson){3, 20, 5, ADDS}, 2, NULL);
        assert_same_gradients(&benches[0], bench);
    }
    for (size_t index = 0; index < COUNT_OF(capacities); index++) {
        bench_close(&benches[index]);
    }
}

TEST(a_step_owes_nothing_to_the_gradients_that_an_overflow_left)
{
    struct bench fresh;
    struct bench spoiled;
    bench_open(&fresh, ROOM_FOR_ALL_BLOCKS);
    bench_open(&spoiled, ROOM_FOR_ALL_BLOCKS);
    const struct parameters *parameters = &spoiled.translator.parameters;
    for (size_t item = 0; item < parameters->count; item++) {
        for (size_t index = 0; index < parameter_length(parameters->items[item]); index++) {
            parameters->items[item]->gradient[index] = NAN;
        }
    }
    take_lesson(&fresh, &(struct lesson){4, 10, 11, SETS}, 1, NULL);
    take_lesson(&spoiled, &(struct lesson){4, 10, 11, SETS}, 1, NULL);
    assert_same_gradients(&fresh, &spoiled);
    bench_close(&fresh);
    bench_close(&spoiled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_is_replayed_only_from_the_graphs_of_its_like),
        cmocka_unit_test(a_pass_that_is_prepared_runs_nothing_and_is_replayed_from_the_first),
        cmocka_unit_test(blocks_share_products_without_changing_a_bit),
        cmocka_unit_test(a_step_owes_nothing_to_the_gradients_that_an_overflow_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
