/* Graham's rule (1969): the costliest load first, each into the pass that costs the least so far.
 * It is tried with the fewest passes that could do, and with more until all the loads fit. */
#include "train/share.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    GROWTH_DIVISOR = 16, /* each try has this fraction more passes, so there are few tries */
};

#define NOT_OWN SIZE_MAX

/* A load, or the loads of a pass together. */
struct numbered_load {
    struct load load;
    size_t number;
};

static int compare_costliest_first(const void *left, const void *right)
{
    const struct numbered_load *one = left;
    const struct numbered_load *other = right;
    if (one->load.cost != other->load.cost) {
        return one->load.cost > other->load.cost ? -1 : 1;
    }
    return (one->number > other->number) - (one->number < other->number);
}

static bool is_lighter(const struct numbered_load *one, const struct numbered_load *other)
{
    if (one->load.cost != other->load.cost) {
        return one->load.cost < other->load.cost;
    }
    if (one->load.size != other->load.size) {
        return one->load.size < other->load.size;
    }
    return one->number < other->number;
}

/* Restores a heap, lightest first, whose top has grown. */
static void sink_top(struct numbered_load *heap, size_t count)
{
    struct numbered_load top = heap[0];
    size_t place = 0;
    for (size_t child = 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && is_lighter(&heap[child + 1], &heap[child]);
        if (!is_lighter(&heap[child], &top)) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = top;
}

static bool fits(size_t used, size_t size, size_t capacity)
{
    return used == 0 || used + size <= capacity;
}

/* Fills `pass_of`, by load, and returns whether all of them fit. */
static bool try_to_balance(const struct numbered_load *sorted, size_t count, size_t capacity,
                           size_t pass_count, size_t *pass_of)
{
    struct numbered_load *passes = memory_allocate(pass_count, sizeof *passes);
    for (size_t pass = 0; pass < pass_count; pass++) {
        passes[pass].number = pass;
    }
    size_t index = 0;
    for (; index < count && fits(passes[0].load.size, sorted[index].load.size, capacity); index++) {
        passes[0].load.cost += sorted[index].load.cost;
        passes[0].load.size += sorted[index].load.size;
        pass_of[sorted[index].number] = passes[0].number;
        sink_top(passes, pass_count);
    }
    free(passes);
    return index == count;
}

/* These two fill `pass_of` with each load's pass on this rank, or NOT_OWN, and return a number that
 * is above all of those. Passes go to the ranks to and fro, since the first ones tend to cost more.
 */
static size_t deal_evenly(const struct mesh *mesh, const struct load *loads, size_t count,
                          size_t capacity, size_t *pass_of)
{
    size_t rank_count = (size_t)mesh_size(mesh, AXIS_DATA);
    struct numbered_load *sorted = memory_allocate(count, sizeof *sorted);
    size_t total_size = 0;
    for (size_t index = 0; index < count; index++) {
        sorted[index] = (struct numbered_load){loads[index], index};
        total_size += loads[index].size;
    }
    qsort(sorted, count, sizeof *sorted, compare_costliest_first);
    size_t round_count = 1 + (total_size - 1) / capacity / rank_count;
    while (!try_to_balance(sorted, count, capacity, round_count * rank_count, pass_of)) {
        round_count += 1 + round_count / GROWTH_DIVISOR;
    }
    free(sorted);
    for (size_t index = 0; index < count; index++) {
        size_t round = pass_of[index] / rank_count;
        size_t turn = pass_of[index] % rank_count;
        size_t taker = round % 2 == 0 ? turn : rank_count - 1 - turn;
        pass_of[index] = taker == (size_t)mesh_index(mesh, AXIS_DATA) ? round : NOT_OWN;
    }
    return round_count;
}

static size_t deal_in_order(const struct load *loads, size_t count, size_t capacity,
                            size_t *pass_of)
{
    size_t pass = 0;
    size_t used = 0;
    for (size_t index = 0; index < count; index++) {
        if (!fits(used, loads[index].size, capacity)) {
            pass++;
            used = 0;
        }
        used += loads[index].size;
        pass_of[index] = pass;
    }
    return pass + 1;
}

/* A counting sort. Any empty passes come last, since the loads fill them in order. */
static struct share group_by_pass(const size_t *pass_of, size_t count, size_t pass_count)
{
    struct share share = {pass_count, memory_allocate(pass_count + 1, sizeof *share.starts),
                          memory_allocate(count, sizeof *share.items)};
    for (size_t index = 0; index < count; index++) {
        if (pass_of[index] != NOT_OWN) {
            share.starts[pass_of[index]]++;
        }
    }
    for (size_t pass = 0; pass < pass_count; pass++) {
        share.starts[pass + 1] += share.starts[pass];
    }
    for (size_t index = count; index > 0; index--) {
        if (pass_of[index - 1] != NOT_OWN) {
            share.items[--share.starts[pass_of[index - 1]]] = index - 1;
        }
    }
    while (share.pass_count > 0 &&
           share.starts[share.pass_count - 1] == share.starts[share.pass_count]) {
        share.pass_count--;
    }
    return share;
}

struct share share_deal(const struct mesh *mesh, const struct load *loads, size_t count,
                        size_t capacity)
{
    size_t *pass_of = memory_allocate(count, sizeof *pass_of);
    size_t pass_count = mesh_size(mesh, AXIS_DATA) > 1 && count > 0
                            ? deal_evenly(mesh, loads, count, capacity, pass_of)
                            : deal_in_order(loads, count, capacity, pass_of);
    struct share share = group_by_pass(pass_of, count, pass_count);
    free(pass_of);
    return share;
}

void share_destroy(struct share *share)
{
    free(share->starts);
    free(share->items);
    *share = (struct share){0};
}
