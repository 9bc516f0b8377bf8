/* Seeded random traffic through small schedulers, on a stand-in for a device. A slot of its cache
 * holds a hash of the prefix that ends there, so a block that is shared wrongly, reused too soon or
 * read before it is written shows at once. */
#include "support/testing.h"

#include "device/random.h"
#include "sched/scheduler.h"

enum {
    CLIENT_COUNT = 60,
    MOST_LENGTH = 40,
    MOST_BLOCKS = 48,
    MOST_BLOCK_SIZE = 5,
};

struct client {
    struct sequence *sequence; /* NULL before it comes and after it has gone */
    uint64_t prefixes[MOST_LENGTH];
    size_t length; /* of what has been committed */
    size_t most_length;
    size_t hash_count;
};

struct world {
    uint64_t seed;
    uint64_t draw_count;
    struct scheduler_settings settings;
    struct scheduler *scheduler;
    struct client clients[CLIENT_COUNT];
    size_t come_count;
    size_t gone_count;
    uint64_t cache[MOST_BLOCKS][MOST_BLOCK_SIZE];
    const struct plan *plans[SCHEDULER_MOST_PLANS];
    size_t plan_count;
};

static size_t draw(struct world *world, size_t least, size_t most)
{
    return least + random_word(world->seed, world->draw_count++) % (most - least + 1);
}

static void give_hashes(struct world *world, struct client *client)
{
    size_t block_size = world->settings.block_size;
    while ((client->hash_count + 1) * block_size <= client->length) {
        scheduler_add_hashes(world->scheduler, client->sequence,
                             &client->prefixes[++client->hash_count * block_size - 1], 1);
    }
}

/* Texts are mostly one token, so that they share prefixes of all lengths, outputs included. */
static void come(struct world *world)
{
    struct client *client = &world->clients[world->come_count++];
    size_t longest = scheduler_most_length(&world->settings);
    client->most_length = draw(world, 2, longest < MOST_LENGTH ? longest : MOST_LENGTH);
    client->length = draw(world, 1, client->most_length - 1);
    uint64_t prefix = 0;
    for (size_t position = 0; position < client->most_length; position++) {
        prefix = random_word(prefix, draw(world, 0, 9) == 0);
        client->prefixes[position] = prefix;
    }
    struct scheduler_request request = {client->length, client->most_length, .owner = client};
    client->sequence = scheduler_add(world->scheduler, &request);
    give_hashes(world, client);
}

static uint64_t *slot_of(struct world *world, const struct share *share, size_t position)
{
    size_t block_size = world->settings.block_size;
    assert_true(position / block_size < share->block_count);
    int32_t block = share->blocks[position / block_size];
    assert_in_range(block, 0, world->settings.block_count - 1);
    return &world->cache[block][position % block_size];
}

static void carry_out(struct world *world, const struct plan *plan)
{
    const struct share *end = plan->shares + plan->share_count;
    size_t token_count = 0;
    for (const struct share *share = plan->shares; share < end; share++) {
        const struct client *client = share->owner;
        /* Only the step just before may have drawn a token that is not yet known. */
        assert_in_range(share->first + share->token_count, share->first + 1,
                        client->length + world->plan_count);
        for (size_t index = 0; index < share->token_count; index++) {
            *slot_of(world, share, share->first + index) = client->prefixes[share->first + index];
        }
        token_count += share->token_count;
    }
    for (const struct share *share = plan->shares; share < end; share++) {
        const struct client *client = share->owner;
        for (size_t position = 0; position < share->first + share->token_count; position++) {
            assert_int_equal(*slot_of(world, share, position), client->prefixes[position]);
        }
    }
    assert_int_equal(plan->token_count, token_count);
    assert_in_range(token_count, 1, world->settings.most_step_tokens);
    assert_in_range(plan->share_count, 1, world->settings.most_sequences);
}

static void commit(struct world *world, const struct plan *plan)
{
    for (size_t index = 0; index < plan->share_count; index++) {
        const struct share *share = &plan->shares[index];
        struct client *client = share->owner;
        if (client != NULL && share->yields) {
            assert_int_equal(share->first + share->token_count, client->length++);
            assert_int_equal(share->ends, client->length == client->most_length);
            give_hashes(world, client);
            client->sequence = share->ends ? NULL : client->sequence;
            world->gone_count += share->ends;
        }
    }
    scheduler_commit(world->scheduler);
}

static void take_turn(struct world *world, size_t most_plans)
{
    while (world->come_count < CLIENT_COUNT &&
           (world->come_count == world->gone_count || draw(world, 0, 3) == 0)) {
        come(world);
    }
    while (world->plan_count < most_plans) {
        const struct plan *plan = scheduler_plan(world->scheduler);
        if (plan == NULL) {
            break;
        }
        carry_out(world, plan);
        world->plans[world->plan_count++] = plan;
    }
    if (world->plan_count == 0) {
        fail_msg("the scheduler has stalled");
        return;
    }
    struct client *leaving = &world->clients[draw(world, 0, CLIENT_COUNT - 1)];
    if (leaving->sequence != NULL && draw(world, 0, 9) == 0) {
        scheduler_cancel(world->scheduler, leaving->sequence);
        leaving->sequence = NULL;
        world->gone_count++;
    }
    commit(world, world->plans[0]);
    world->plans[0] = world->plans[1];
    world->plan_count--;
    struct scheduler_counts counts = scheduler_counts(world->scheduler);
    assert_int_equal(counts.running + counts.waiting, world->come_count - world->gone_count);
}

TEST(every_sequence_reads_its_own_prefix_and_ends_and_no_block_is_lost)
{
    uint64_t preemptions = 0;
    uint64_t cached_tokens = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        struct world world = {.seed = seed};
        world.settings.block_size = draw(&world, 1, MOST_BLOCK_SIZE);
        world.settings.block_count = draw(&world, 1, MOST_BLOCKS);
        world.settings.most_sequences = draw(&world, 1, 12);
        world.settings.most_step_tokens = draw(&world, 1, 50);
        world.scheduler = scheduler_create(&world.settings);
        while (world.gone_count < CLIENT_COUNT) {
            take_turn(&world, 1 + seed % SCHEDULER_MOST_PLANS);
        }
        struct scheduler_counts counts = scheduler_counts(world.scheduler);
        assert_int_equal(counts.used_blocks, 0);
        preemptions += counts.preemptions;
        cached_tokens += counts.cached_tokens;
        scheduler_destroy(world.scheduler);
    }
    assert_true(preemptions > 1000 && cached_tokens > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_sequence_reads_its_own_prefix_and_ends_and_no_block_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
