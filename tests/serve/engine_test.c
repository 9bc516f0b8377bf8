/* What the engine offers its callers in C, beyond what `assay generate` shows. */
#include "support/testing.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "serve/dispatcher.h"
#include "tasks/inference.h"

enum {
    PROMPT_LENGTH = 40,
    OUTPUT_LENGTH = 6,
};

struct answer {
    struct scored_token tokens[OUTPUT_LENGTH];
    size_t count;
    size_t cached_count;
};

struct bench {
    struct inference_settings settings;
    struct progress progress;
    struct inference inference;
    int32_t prompt[PROMPT_LENGTH];
};

/* A step takes less than a prompt. */
static void bench_open(struct bench *bench)
{
    struct error error;
    *bench = (struct bench){
        .settings = {.preset = "tiny",
                     .device = "cpu",
                     .precision = -1,
                     .most_length = 64,
                     .most_sequences = 4,
                     .most_step_tokens = 25,
                     .block_count = 16,
                     .block_size = 16},
        .inference = {.settings = &bench->settings, .progress = &bench->progress},
    };
    for (size_t index = 0; index < PROMPT_LENGTH; index++) {
        bench->prompt[index] = (int32_t)(7 * index + 1);
    }
    assert_ok(inference_read(&bench->inference, &error));
    assert_ok(inference_start(&bench->inference, (struct inference_demand){0}, &error));
}

static struct engine_request request_for(const struct bench *bench, struct answer *answer)
{
    *answer = (struct answer){0};
    return (struct engine_request){
        .prompt = bench->prompt,
        .prompt_length = PROMPT_LENGTH,
        .sampling = {.temperature = 1, .top_p = 1, .most_new_tokens = OUTPUT_LENGTH},
        .owner = answer,
    };
}

static void step(struct engine *engine)
{
    struct error error;
    const struct engine_output *outputs = NULL;
    size_t count = 0;
    assert_ok(engine_step(engine, &outputs, &count, &error));
    for (size_t index = 0; index < count; index++) {
        struct answer *answer = outputs[index].owner;
        answer->tokens[answer->count++] = outputs[index].token;
        answer->cached_count = outputs[index].cached_count;
    }
}

static void run(struct engine *engine, struct engine_request request)
{
    struct error error;
    assert_ok(engine_add(engine, &request, NULL, &error));
    while (!engine_is_idle(engine)) {
        step(engine);
    }
    assert_int_equal(engine_counts(engine).used_blocks, 0);
}

static void assert_same(const struct answer *one, const struct answer *other)
{
    assert_int_equal(one->count, OUTPUT_LENGTH);
    for (size_t index = 0; index < OUTPUT_LENGTH; index++) {
        assert_int_equal(one->tokens[index].id, other->tokens[index].id);
        assert_near(one->tokens[index].log_probability, other->tokens[index].log_probability, 1e-5);
    }
}

TEST(embeddings_stand_in_for_tokens_across_chunks_and_stay_out_of_the_cache)
{
    struct bench bench;
    struct answer plain;
    struct answer embedded;
    bench_open(&bench);
    run(bench.inference.engine, request_for(&bench, &plain));

    const float *table = bench.inference.decoder.embedding->working;
    float rows[20][128];
    assert_int_equal(bench.inference.config.width, COUNT_OF(rows[0]));
    struct engine_request request = request_for(&bench, &embedded);
    request.embeddings = rows[0];
    request.first_embedded = 18;
    request.embedded_count = COUNT_OF(rows);
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        int32_t *id = &bench.prompt[request.first_embedded + row];
        memcpy(rows[row], table + (size_t)*id * COUNT_OF(rows[0]), sizeof rows[0]);
        *id = 0;
    }
    run(bench.inference.engine, request);
    assert_same(&embedded, &plain);
    assert_int_equal(embedded.cached_count, 0);
    run(bench.inference.engine, request_for(&bench, &plain));
    assert_int_equal(plain.cached_count, 16);
    inference_destroy(&bench.inference);
}

TEST(new_weights_are_used_once_the_cache_is_forgotten)
{
    struct error error;
    struct bench benches[2];
    struct answer answers[2];
    bench_open(&benches[0]);
    bench_open(&benches[1]);
    run(benches[0].inference.engine, request_for(&benches[0], &answers[0]));
    float before = answers[0].tokens[0].log_probability;
    for (size_t index = 0; index < 2; index++) {
        struct inference *inference = &benches[index].inference;
        assert_ok(parameters_initialise(&inference->decoder.parameters, &inference->compute, 99,
                                        false, &error));
        engine_forget(inference->engine);
        run(inference->engine, request_for(&benches[index], &answers[index]));
        inference_destroy(inference);
    }
    assert_same(&answers[0], &answers[1]);
    assert_true(answers[0].tokens[0].log_probability != before);
}

TEST(a_request_cancelled_in_flight_is_not_heard_of_and_its_ticket_goes_stale)
{
    struct error error;
    struct bench bench;
    struct answer alone;
    struct answer cancelled;
    struct answer next;
    bench_open(&bench);
    struct engine *engine = bench.inference.engine;
    run(engine, request_for(&bench, &alone));

    uint64_t ticket = 0;
    struct engine_request request = request_for(&bench, &cancelled);
    assert_ok(engine_add(engine, &request, &ticket, &error));
    step(engine);
    engine_cancel(engine, ticket);
    assert_int_equal(engine_counts(engine).used_blocks, 0);
    request = request_for(&bench, &next);
    assert_ok(engine_add(engine, &request, NULL, &error));
    engine_cancel(engine, ticket);
    while (!engine_is_idle(engine)) {
        step(engine);
    }
    assert_int_equal(cancelled.count, 1);
    assert_same(&next, &alone);
    inference_destroy(&bench.inference);
}

static enum status fail_to_sample(struct stream *stream, const struct sample_args *args,
                                  struct error *error)
{
    (void)stream;
    (void)args;
    return FAIL(error, STATUS_DEVICE, "the device has fallen off the bus");
}

static void *dispatch(void *dispatcher)
{
    struct error error;
    return dispatcher_run(dispatcher, &error) == STATUS_DEVICE ? dispatcher : NULL;
}

TEST(a_failed_device_drops_the_jobs_of_before_and_after)
{
    struct error error;
    struct bench bench;
    bench_open(&bench);
    struct inference_ops broken = *bench.inference.compute.inference;
    broken.sample = fail_to_sample;
    bench.inference.compute.inference = &broken;

    struct dispatcher *dispatcher = NULL;
    pthread_t thread;
    assert_ok(dispatcher_create(bench.inference.engine, &dispatcher, &error));
    assert_int_equal(pthread_create(&thread, NULL, dispatch, dispatcher), 0);
    for (int round = 0; round < 2; round++) {
        struct answer answer;
        struct job job = {.request = request_for(&bench, &answer)};
        dispatcher_submit(dispatcher, &job);
        struct pollfd wanted = {dispatcher_descriptor(dispatcher), POLLIN, 0};
        assert_int_equal(poll(&wanted, 1, 60000), 1);
        struct news *news = dispatcher_collect(dispatcher);
        assert_true(news->is_dropped && news->output.owner == &answer && news->next == NULL);
        assert_contains(dispatcher_failure(dispatcher), "off the bus");
        free(news);
    }
    void *outcome = NULL;
    dispatcher_stop(dispatcher);
    pthread_join(thread, &outcome);
    assert_non_null(outcome);
    dispatcher_destroy(dispatcher);
    inference_destroy(&bench.inference);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embeddings_stand_in_for_tokens_across_chunks_and_stay_out_of_the_cache),
        cmocka_unit_test(new_weights_are_used_once_the_cache_is_forgotten),
        cmocka_unit_test(a_request_cancelled_in_flight_is_not_heard_of_and_its_ticket_goes_stale),
        cmocka_unit_test(a_failed_device_drops_the_jobs_of_before_and_after),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
