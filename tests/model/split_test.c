/* What can be known of tensor and context ranks without any: layouts, memory and runs of rows. */
#include "model/split.h"

#include <stdlib.h>

#include "model/batch.h"
#include "model/traffic.h"
#include "support/testing.h"

struct fixture {
    struct device *device;
    struct compute compute;
    struct decoder_config config;
};

static int set_up(void **state)
{
    struct fixture *fixture = memory_allocate(1, sizeof *fixture);
    const struct backend *backend = NULL;
    struct error error;
    *state = fixture;
    assert_ok(backend_load("cpu", &backend, &error));
    assert_int_equal(device_open(backend, &(struct device_request){0, 1}, &fixture->device, &error),
                     STATUS_OK);
    return (int)compute_open(&fixture->compute, fixture->device, PRECISION_BF16, &error);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    mesh_destroy(fixture->compute.mesh);
    config_destroy(&fixture->config);
    compute_close(&fixture->compute);
    device_close(fixture->device);
    free(fixture);
    return 0;
}

static const struct decoder_config *take_preset(struct fixture *fixture, const char *name)
{
    struct error error;
    config_destroy(&fixture->config);
    assert_ok(config_from_preset(name, &fixture->config, &error));
    return &fixture->config;
}

static void become(struct fixture *fixture, struct layout layout, int rank)
{
    mesh_destroy(fixture->compute.mesh);
    fixture->compute.mesh = mesh_imagine(&layout, rank);
}

static void every_layout_that_suits_the_heads_is_listed(void **state)
{
    /* 12 query heads and 2 key heads. */
    const struct layout expected[] = {{6, 1, 1, 1}, {6, 1, 1, 2}, {6, 1, 1, 3}, {6, 1, 1, 6},
                                      {6, 1, 2, 1}, {6, 1, 2, 2}, {6, 1, 2, 3}, {6, 1, 2, 6},
                                      {6, 1, 6, 1}, {6, 1, 6, 2}, {6, 1, 6, 3}, {6, 1, 6, 6},
                                      {6, 2, 1, 1}, {6, 2, 1, 3}, {6, 2, 3, 1}, {6, 2, 3, 3}};
    struct layout *layouts = NULL;
    size_t count = split_list_layouts(take_preset(*state, "qwen2.5-1.5b"), 6, &layouts);
    assert_int_equal(count, COUNT_OF(expected));
    assert_memory_equal(layouts, expected, sizeof expected);
    free(layouts);
}

static void a_refusal_gives_the_cause_and_what_works(void **state)
{
    const struct {
        const char *preset;
        struct layout layout;
        const char *message;
    } cases[] = {
        {"qwen2.5-1.5b",
         {8, 4, 1, 1},
         "--tp 4 does not divide the model's 2 key heads. On 8 ranks these work: --tp 1 with --cp "
         "1, 2, 4; --tp 2 with --cp 1, 2"},
        {"qwen2.5-0.5b",
         {4, 2, 2, 1},
         "--tp 2 with --cp 2 makes 4 shares, which do not divide the model's 14 query heads. On 4 "
         "ranks these work: --tp 1 with --cp 1, 2; --tp 2 with --cp 1"},
        {"qwen2.5-1.5b",
         {3, 1, 3, 1},
         "--cp 3 makes 3 shares, which neither divide the model's 2 key heads nor are a multiple "
         "of them. On 3 ranks these work: --tp 1 with --cp 1"},
    };
    for (size_t index = 0; index < COUNT_OF(cases); index++) {
        const struct decoder_config *config = take_preset(*state, cases[index].preset);
        struct error error;
        assert_int_equal(split_check(config, &cases[index].layout, &error), STATUS_BAD_INPUT);
        assert_string_equal(error.message, cases[index].message);
    }
}

static size_t kept_bytes(struct fixture *fixture, struct layout layout, enum recompute recompute)
{
    become(fixture, layout, layout.rank_count - 1);
    struct decoder decoder = decoder_declare_part(
        &fixture->config, &(struct tuning){.trains_weights = true}, fixture->compute.mesh);
    struct activation_plan plan = {batch_rows(&fixture->compute, 8192), 8192, recompute, true};
    struct activations activations = {0};
    struct arena arena = {0};
    activations_lay_out(&activations, &decoder, &fixture->compute, &plan, &arena);
    activations_destroy(&activations);
    decoder_destroy(&decoder);
    return arena.bytes_by_use[ARENA_ACTIVATIONS];
}

static void kept_activations_are_divided_among_the_ranks(void **state)
{
    struct fixture *fixture = *state;
    take_preset(fixture, "qwen3-8b");
    for (enum recompute mode = RECOMPUTE_NONE; mode <= RECOMPUTE_FULL; mode++) {
        size_t whole = kept_bytes(fixture, (struct layout){1, 1, 1, 1}, mode);
        size_t attended_again = mode == RECOMPUTE_FULL ? 0 : (size_t)36 * 8192 * 4096 * 2;
        assert_int_equal(kept_bytes(fixture, (struct layout){8, 8, 1, 1}, mode), whole / 8);
        assert_int_equal(kept_bytes(fixture, (struct layout){8, 2, 4, 1}, mode),
                         (whole + attended_again) / 8);
    }
}

/* 40 tokens on four ranks: two full runs of 16, one that ends in the tail, and one of tail alone.
 */
static void each_rank_keeps_its_run_of_a_batch(void **state)
{
    struct fixture *fixture = *state;
    const size_t real_counts[] = {16, 16, 8, 0};
    const size_t loss_counts[] = {0, 12, 8, 0};
    int32_t ids[40];
    int32_t targets[COUNT_OF(ids)];
    for (int32_t token = 0; token < (int32_t)COUNT_OF(ids); token++) {
        ids[token] = 100 + token;
        targets[token] = token < 20 ? NO_TARGET : 200 + token;
    }
    for (size_t rank = 0; rank < COUNT_OF(real_counts); rank++) {
        int32_t memory[1024];
        struct batch batch = {0};
        struct error error;
        become(fixture, (struct layout){4, 2, 2, 1}, (int)rank);
        batch_lay_out(&batch, batch_rows(&fixture->compute, COUNT_OF(ids)),
                      &(struct arena){.base = (char *)memory});
        assert_ok(batch_open(&batch, &fixture->compute, &error));
        batch_add(&batch, ids, targets, COUNT_OF(ids), 1);
        assert_ok(batch_upload(&batch, &fixture->compute, -1, &error));
        assert_ok(compute_wait(&fixture->compute, &error));
        assert_int_equal(batch.row_count, 16);
        assert_int_equal(batch.order_count, real_counts[rank]);
        assert_int_equal(batch.loss_count, loss_counts[rank]);
        for (size_t place = 0; place < batch.loss_count; place++) {
            int32_t row = batch.device.rows[place];
            assert_int_equal(batch.device.ids[row], 100 + 16 * rank + (size_t)row);
            assert_int_equal(batch.device.targets[place], batch.device.ids[row] + 100);
            assert_int_equal(batch.device.places[row], place);
        }
        batch_close(&batch, &fixture->compute);
    }
}

/* Qwen3-8B on 64 ranks, with two passes of 8,192 rows. The expected figures are
 * docs/parallelism.md's formulas, with the sizes of its config.json. */
static void a_step_sends_what_the_formulas_say(void **state)
{
    struct fixture *fixture = *state;
    struct layout layout = {64, 4, 2, 8};
    become(fixture, layout, 0);
    struct decoder decoder =
        decoder_declare_part(take_preset(fixture, "qwen3-8b"),
                             &(struct tuning){.trains_weights = true}, fixture->compute.mesh);
    struct traffic traffic = traffic_of_step(
        &decoder, &layout, &(struct traffic_step){ELEMENT_BF16, RECOMPUTE_NONE, 2, 8192});
    decoder_destroy(&decoder);

    double rows = 2.0 * 8192;
    double block = 4096.0 * (2 * 4096 + 2 * 1024 + 3 * 12288) / 4;
    double tables = 2.0 * 151936 * 4096;
    double vectors = 36.0 * (2 * 4096 + 2 * 128) + 4096;
    const struct {
        enum axis axis;
        enum collective collective;
        double bytes;
    } expected[] = {
        {AXIS_TENSOR, COLLECTIVE_ALL_GATHER, 0.75 * 6 * 36 * rows / 2 * 4096 * 2},
        {AXIS_TENSOR, COLLECTIVE_REDUCE_SCATTER, 0.75 * 4 * 36 * rows / 2 * 4096 * 2},
        {AXIS_TENSOR, COLLECTIVE_ALL_REDUCE, 2 * 0.75 * (tables / 8 + vectors) * 4},
        {AXIS_TENSOR, COLLECTIVE_BROADCAST, vectors * 4},
        {AXIS_CONTEXT, COLLECTIVE_ALLTOALL, 0.5 * 2 * 36 * rows * (2 * 4 + 2 * 1) * 128 * 2},
        {AXIS_SHARD, COLLECTIVE_ALL_GATHER, 0.875 * (tables + (2 + 2 * 2 * 34) * block) * 2},
        {AXIS_SHARD, COLLECTIVE_REDUCE_SCATTER, 0.875 * (tables + 2 * 36 * block) * 4},
        {AXIS_SHARD, COLLECTIVE_ALL_REDUCE, 2 * 0.875 * vectors * 4},
        {AXIS_REPLICA, COLLECTIVE_ALL_REDUCE, 2 * 0.5 * ((tables + 36 * block) / 8 + vectors) * 4},
    };
    for (size_t index = 0; index < COUNT_OF(expected); index++) {
        assert_near(traffic.flows[expected[index].axis][expected[index].collective].bytes,
                    expected[index].bytes, 0.5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_layout_that_suits_the_heads_is_listed),
        cmocka_unit_test(a_refusal_gives_the_cause_and_what_works),
        cmocka_unit_test(kept_activations_are_divided_among_the_ranks),
        cmocka_unit_test(each_rank_keeps_its_run_of_a_batch),
        cmocka_unit_test(a_step_sends_what_the_formulas_say),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
