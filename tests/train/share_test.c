#include <stdlib.h>

#include "base/memory.h"
#include "device/random.h"
#include "support/testing.h"
#include "train/share.h"

enum {
    RANK_COUNT = 4,
    LOAD_COUNT = 300,
    CAPACITY = 1000,
};

static struct share share_of(struct layout layout, int rank, const struct load *loads, size_t count,
                             size_t capacity)
{
    struct mesh *mesh = mesh_imagine(&layout, rank);
    struct share share = share_deal(mesh, loads, count, capacity);
    mesh_destroy(mesh);
    return share;
}

static struct load sum_of_pass(const struct share *share, size_t pass, const struct load *loads)
{
    struct load sum = {0};
    for (size_t place = share->starts[pass]; place < share->starts[pass + 1]; place++) {
        sum.cost += loads[share->items[place]].cost;
        sum.size += loads[share->items[place]].size;
    }
    return sum;
}

static void one_rank_fills_its_passes_in_order(void **state)
{
    (void)state;
    const struct load loads[] = {{1, 6}, {9, 4}, {1, 1}, {1, 12}, {5, 3}};
    struct share share = share_deal(NULL, loads, COUNT_OF(loads), 10);
    assert_int_equal(share.pass_count, 4);
    assert_memory_equal(share.starts, ((size_t[]){0, 2, 3, 4, 5}), 5 * sizeof(size_t));
    assert_memory_equal(share.items, ((size_t[]){0, 1, 2, 3, 4}), 5 * sizeof(size_t));
    share_destroy(&share);
}

static void every_load_is_taken_once_in_passes_of_like_cost(void **state)
{
    (void)state;
    struct load loads[LOAD_COUNT];
    size_t takers[LOAD_COUNT] = {0};
    double total_cost = 0;
    for (size_t index = 0; index < LOAD_COUNT; index++) {
        size_t length = 1 + random_word(1, index) % 300;
        loads[index] = (struct load){(double)(length * (length + 1000)), length};
        total_cost += loads[index].cost;
    }
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        struct share share =
            share_of((struct layout){RANK_COUNT, 1, 1, 1}, rank, loads, LOAD_COUNT, CAPACITY);
        for (size_t pass = 0; pass < share.pass_count; pass++) {
            struct load sum = sum_of_pass(&share, pass, loads);
            double percent = 100 * sum.cost * (double)(RANK_COUNT * share.pass_count) / total_cost;
            assert_in_range(sum.size, 3 * CAPACITY / 4, CAPACITY);
            assert_in_range((size_t)percent, 97, 102);
        }
        for (size_t place = 0; place < share.starts[share.pass_count]; place++) {
            takers[share.items[place]]++;
        }
        share_destroy(&share);
    }
    for (size_t index = 0; index < LOAD_COUNT; index++) {
        assert_int_equal(takers[index], 1);
    }
}

static void a_rank_may_get_nothing_and_context_ranks_get_the_same(void **state)
{
    (void)state;
    const struct load loads[] = {{1, 1}, {2, 1}};
    const struct layout layout = {.rank_count = 6, .tensor = 1, .context = 2, .shard = 1};
    for (int rank = 0; rank < layout.rank_count; rank++) {
        struct share share = share_of(layout, rank, loads, COUNT_OF(loads), CAPACITY);
        assert_int_equal(share.pass_count, rank < 4);
        if (share.pass_count > 0) {
            assert_int_equal(share.items[0], rank < 2);
        }
        share_destroy(&share);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_rank_fills_its_passes_in_order),
        cmocka_unit_test(every_load_is_taken_once_in_passes_of_like_cost),
        cmocka_unit_test(a_rank_may_get_nothing_and_context_ranks_get_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
