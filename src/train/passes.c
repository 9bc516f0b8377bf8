/* While a sharded block runs in one slot, the next is gathered into the other. The last two blocks
 * of a forward pass are thus still there for the backward one, and its last two for the next pass.
 *
 * A block's whole gradient lasts for one backward pass. It is scattered while the next block runs,
 * and added to the shard when its slot is next needed, so accumulating takes no memory. What is
 * outside the blocks is gathered once, accumulates where it is, and is scattered once.
 *
 * Copies of a gradient are summed only in the last pass. A rank that has run out of passes goes
 * through the hooks of those that remain, with gradients of zero, and computes nothing. */
#include "train/passes.h"

#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"

enum {
    OUTSIDE_BLOCKS = 0,        /* the stage */
    WIDEST_ADDITION = 1 << 20, /* a GPU's add_bias limits the width of a row */
};

typedef enum status bundle_action(struct passes *passes, const struct bundle *bundle,
                                  struct slot *slot, struct error *error);

static int shard_count(const struct passes *passes)
{
    return mesh_size(passes->workload->compute->mesh, AXIS_SHARD);
}

static bool has_sharded_gradient(const struct bundle *bundle)
{
    return bundle->is_trainable && bundle->section & SECTION_SHARDED;
}

/* From the last to the first, as buckets want them. */
static enum status for_stage(struct passes *passes, size_t stage, bundle_action *action,
                             struct slot *slot, struct error *error)
{
    const struct parameters *parameters = passes->workload->parameters;
    for (size_t left = parameters->bundle_count; left > 0; left--) {
        if (parameters->bundles[left - 1].stage == stage) {
            TRY(action(passes, &parameters->bundles[left - 1], slot, error));
        }
    }
    return STATUS_OK;
}

static enum status await(const struct passes *passes, uint64_t ticket, struct error *error)
{
    struct compute *compute = passes->workload->compute;
    return mesh_await(compute->mesh, compute->stream, ticket, error);
}

static enum status gather_bundle(struct passes *passes, const struct bundle *bundle,
                                 struct slot *slot, struct error *error)
{
    struct compute *compute = passes->workload->compute;
    struct transmission gather = {AXIS_SHARD,   COLLECTIVE_ALL_GATHER, compute->type,
                                  bundle->part, bundle->working,       bundle->part_length};
    return bundle->section & SECTION_SHARDED
               ? mesh_start(compute->mesh, compute->stream, &gather, &slot->gather_ticket, error)
               : STATUS_OK;
}

static enum status clear_bundle(struct passes *passes, const struct bundle *bundle,
                                struct slot *slot, struct error *error)
{
    (void)slot;
    size_t size_bytes = (size_t)shard_count(passes) * bundle->part_length * sizeof(float);
    return has_sharded_gradient(bundle)
               ? compute_clear(passes->workload->compute, bundle->gradient, size_bytes, error)
               : STATUS_OK;
}

static float *held_gradient(const struct passes *passes, const struct bundle *bundle)
{
    return passes->workload->parameters->gradients + bundle->state.first;
}

/* A step's first sum goes straight to the shard, and a later one stays among the parts. */
static float *landing_of(const struct passes *passes, const struct bundle *bundle,
                         const struct slot *slot)
{
    size_t own = (size_t)mesh_index(passes->workload->compute->mesh, AXIS_SHARD);
    bool is_first = slot->scattered_pass == 0 || bundle->stage == OUTSIDE_BLOCKS;
    return is_first ? held_gradient(passes, bundle) : bundle->gradient + own * bundle->part_length;
}

static bool is_last(const struct passes *passes, const struct slot *slot)
{
    return slot->scattered_pass + 1 == passes->round_count;
}

static enum status send_bundle(struct passes *passes, const struct bundle *bundle,
                               struct slot *slot, struct error *error)
{
    struct compute *compute = passes->workload->compute;
    if (!has_sharded_gradient(bundle)) {
        return is_last(passes, slot) ? buckets_add(&passes->buckets, bundle, error) : STATUS_OK;
    }
    struct transmission scatter = {
        AXIS_SHARD,       COLLECTIVE_REDUCE_SCATTER,        ELEMENT_FP32,
        bundle->gradient, landing_of(passes, bundle, slot), bundle->part_length};
    return mesh_start(compute->mesh, compute->stream, &scatter, &slot->scatter_ticket, error);
}

static enum status receive_bundle(struct passes *passes, const struct bundle *bundle,
                                  struct slot *slot, struct error *error)
{
    struct compute *compute = passes->workload->compute;
    if (!has_sharded_gradient(bundle)) {
        return STATUS_OK;
    }
    float *held = held_gradient(passes, bundle);
    float *landed = landing_of(passes, bundle, slot);
    TRY(await(passes, slot->scatter_ticket, error));
    for (size_t first = 0; landed != held && first < bundle->part_length;
         first += WIDEST_ADDITION) {
        size_t left = bundle->part_length - first;
        struct bias_args sum = {ELEMENT_FP32, held + first, landed + first, 1,
                                least_of(left, WIDEST_ADDITION)};
        TRY(compute->tensor->add_bias(compute->stream, &sum, error));
    }
    return is_last(passes, slot) ? buckets_add(&passes->buckets, bundle, error) : STATUS_OK;
}

static struct slot *slot_of(struct passes *passes, size_t block)
{
    return &passes->slots[block % PARAMETER_SLOTS];
}

/* A block that does not exist is passed over. */
static enum status fetch(struct passes *passes, size_t block, struct error *error)
{
    struct slot *slot = slot_of(passes, block);
    if (block >= passes->workload->parameters->block_count || slot->gathered_stage == block + 1) {
        return STATUS_OK;
    }
    slot->gathered_stage = block + 1;
    return for_stage(passes, block + 1, gather_bundle, slot, error);
}

/* Takes in the gradient that was last sent from the slot. */
static enum status vacate(struct passes *passes, struct slot *slot, struct error *error)
{
    size_t stage = slot->scattered_stage;
    slot->scattered_stage = 0;
    return stage > 0 ? for_stage(passes, stage, receive_bundle, slot, error) : STATUS_OK;
}

static enum status enter_block(struct passes *passes, size_t block, bool is_backward,
                               struct error *error)
{
    struct slot *slot = slot_of(passes, block);
    if (shard_count(passes) == 1) {
        return STATUS_OK;
    }
    TRY(fetch(passes, block, error));
    if (!is_backward || block > 0) {
        TRY(fetch(passes, is_backward ? block - 1 : block + 1, error));
    }
    if (is_backward) {
        TRY(vacate(passes, slot, error));
        TRY(for_stage(passes, block + 1, clear_bundle, slot, error));
    }
    return await(passes, slot->gather_ticket, error);
}

static enum status leave_block(struct passes *passes, size_t block, bool is_backward,
                               struct error *error)
{
    struct slot *slot = slot_of(passes, block);
    if (!is_backward) {
        passes->done_count +=
            !passes->trains && block + 1 == passes->workload->parameters->block_count;
        return STATUS_OK;
    }
    slot->scattered_stage = block + 1;
    slot->scattered_pass = passes->done_count;
    passes->done_count += block == 0;
    return for_stage(passes, block + 1, send_bundle, slot, error);
}

static enum status before_block(void *context, size_t block, bool is_backward, struct error *error)
{
    struct passes *passes = context;
    if (passes->outer.before != NULL) {
        TRY(passes->outer.before(passes->outer.context, block, is_backward, error));
    }
    return enter_block(passes, block, is_backward, error);
}

static enum status after_block(void *context, size_t block, bool is_backward, struct error *error)
{
    struct passes *passes = context;
    TRY(leave_block(passes, block, is_backward, error));
    return passes->outer.after != NULL
               ? passes->outer.after(passes->outer.context, block, is_backward, error)
               : STATUS_OK;
}

static bool is_alone(const struct passes *passes)
{
    return mesh_layout(passes->workload->compute->mesh).rank_count == 1;
}

struct block_hooks passes_hooks(struct passes *passes)
{
    return is_alone(passes) ? passes->outer
                            : (struct block_hooks){before_block, after_block, passes};
}

/* The ranks of a shard group need each other in every pass, and replicas only in their last. */
static enum status count_rounds(struct passes *passes, struct error *error)
{
    struct mesh *mesh = passes->workload->compute->mesh;
    struct layout layout = mesh_layout(mesh);
    passes->round_count = passes->count == 0 && passes->trains ? 1 : passes->count;
    if (layout.shard == 1) {
        return STATUS_OK;
    }
    size_t *counts = memory_allocate((size_t)layout.rank_count, sizeof *counts);
    enum status status = mesh_gather(mesh, &passes->count, sizeof *counts, counts, error);
    for (int index = 0; index < layout.shard; index++) {
        size_t count = counts[layout_member(&layout, AXIS_SHARD, mesh_rank(mesh), index)];
        passes->round_count = most_of(count, passes->round_count);
    }
    free(counts);
    return status;
}

enum status passes_begin(struct passes *passes, struct error *error)
{
    struct compute *compute = passes->workload->compute;
    struct parameters *parameters = passes->workload->parameters;
    struct slot outside = {0};
    passes->buckets = (struct buckets){.compute = compute, .parameters = parameters};
    TRY(count_rounds(passes, error));
    TRY(for_stage(passes, OUTSIDE_BLOCKS, gather_bundle, &outside, error));
    if (passes->trains) {
        size_t state_bytes = parameters->state_length * sizeof(float);
        TRY(passes->count > 0 ? parameters_begin_step(parameters, compute, error)
                              : compute_clear(compute, parameters->gradients, state_bytes, error));
        TRY(for_stage(passes, OUTSIDE_BLOCKS, clear_bundle, &outside, error));
    }
    return await(passes, outside.gather_ticket, error);
}

static enum status sit_through_pass(struct passes *passes, struct error *error)
{
    size_t block_count = passes->workload->parameters->block_count;
    for (size_t block = 0; block < block_count; block++) {
        TRY(enter_block(passes, block, false, error));
        TRY(leave_block(passes, block, false, error));
    }
    for (size_t left = block_count; passes->trains && left > 0; left--) {
        TRY(enter_block(passes, left - 1, true, error));
        TRY(leave_block(passes, left - 1, true, error));
    }
    return STATUS_OK;
}

static enum status finish_gradients(struct passes *passes, struct error *error)
{
    struct slot outside = {.scattered_pass = passes->round_count - 1};
    TRY(for_stage(passes, OUTSIDE_BLOCKS, send_bundle, &outside, error));
    for (size_t left = PARAMETER_SLOTS; left > 0; left--) {
        TRY(vacate(passes, slot_of(passes, left - 1), error));
    }
    TRY(for_stage(passes, OUTSIDE_BLOCKS, receive_bundle, &outside, error));
    return buckets_finish(&passes->buckets, error);
}

static enum status sum_work(struct mesh *mesh, struct work *work, struct error *error)
{
    double counts = mesh_index(mesh, AXIS_TENSOR) == 0 && mesh_index(mesh, AXIS_CONTEXT) == 0;
    double sums[] = {counts * (double)work->samples,
                     counts * (double)work->tokens,
                     counts * (double)work->supervised_tokens,
                     counts * work->flops,
                     work->loss,
                     work->plain_loss};
    TRY(mesh_sum(mesh, sums, COUNT_OF(sums), error));
    *work = (struct work){(uint64_t)sums[0], (uint64_t)sums[1], (uint64_t)sums[2],  sums[3],
                          sums[4],           sums[5],           work->gradient_gain};
    return STATUS_OK;
}

enum status passes_end(struct passes *passes, struct work *work, struct error *error)
{
    if (is_alone(passes)) {
        return STATUS_OK;
    }
    if (passes->workload->parameters->block_count > 0 && passes->done_count != passes->count) {
        return FAIL(error, STATUS_SYSTEM, "a workload announced %zu passes, and ran %zu",
                    passes->count, passes->done_count);
    }
    for (size_t round = passes->count; round < passes->round_count; round++) {
        TRY(sit_through_pass(passes, error));
    }
    if (passes->trains) {
        TRY(finish_gradients(passes, error));
    }
    return sum_work(passes->workload->compute->mesh, work, error);
}
