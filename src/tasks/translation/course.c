#include "tasks/translation/course.h"

#include <math.h>
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "device/random.h"
#include "tasks/fit.h"
#include "train/passes.h"
#include "train/share.h"

enum {
    MOST_REHEARSED_BATCHES = 1000,
};

/* The longest source first, as in fairseq. */
static void fill_batch(struct course *course, const struct split *split, size_t batch)
{
    const struct batches *batches = &split->batches;
    if (course->filled_split == split && course->filled_batch == batch) {
        return;
    }
    course->filled_split = split;
    course->filled_batch = batch;
    pair_batch_reset(&course->batch);
    for (size_t end = batches->starts[batch + 1]; end > batches->starts[batch]; end--) {
        size_t pair = batches->order[end - 1];
        pairs_read(&split->pairs, pair, SIDE_SOURCE, course->ids[SIDE_SOURCE]);
        pairs_read(&split->pairs, pair, SIDE_TARGET, course->ids[SIDE_TARGET]);
        pair_batch_add(&course->batch, course->ids[SIDE_SOURCE],
                       pairs_length(&split->pairs, pair, SIDE_SOURCE), course->ids[SIDE_TARGET],
                       pairs_length(&split->pairs, pair, SIDE_TARGET));
    }
    pair_batch_seal(&course->batch, &course->compute);
}

static struct pair_pass pass_of(struct course *course, bool trains, struct block_hooks hooks)
{
    const struct update_flags *flags = &course->settings->update;
    double symbols = (double)course->model.config.decoder.vocabulary_size;
    double spread = flags->smoothing_form == FAIRSEQ_0_9 ? 1 : symbols / (symbols - 1);
    return (struct pair_pass){
        .translator = &course->model,
        .activations = &course->activations,
        .batch = &course->batch,
        .compute = &course->compute,
        .smoothing = (float)(flags->smoothing * spread),
        .trains = trains,
        .has_dropout = trains,
        .hooks = hooks,
        .replays = &course->replays,
    };
}

/* Of the batch that is filled. Its losses are added to the work as sums. */
static enum status run_batch(struct course *course, const struct pair_pass *pass, double weight,
                             uint64_t dropout_key, struct work *work, struct error *error)
{
    struct pair_batch *batch = &course->batch;
    struct pair_losses losses;
    TRY(pair_batch_upload(batch, &course->compute, (float)weight, dropout_key, error));
    TRY(pair_pass_run(pass, error));
    TRY(pair_batch_sum_losses(batch, &course->compute, &losses, error));
    work->samples += batch->target.count;
    work->tokens += batch->target.token_count;
    work->flops += translator_training_flops(&course->model, &batch->counts);
    work->loss += losses.smoothed;
    work->plain_loss += losses.nll;
    return STATUS_OK;
}

/* Some of a split's batches: those from `first` in an order. */
struct batch_run {
    const struct split *split;
    const uint32_t *order; /* NULL for the split's own */
    size_t first;
    size_t count;
    bool trains;
};

static size_t batch_in(const struct batch_run *run, size_t index)
{
    return run->order != NULL ? run->order[run->first + index] : run->first + index;
}

/* Each batch is a pass. */
static struct share share_of(const struct course *course, const struct batch_run *run)
{
    const struct batches *batches = &run->split->batches;
    struct load *loads = memory_allocate(run->count, sizeof *loads);
    for (size_t index = 0; index < run->count; index++) {
        size_t batch = batch_in(run, index);
        loads[index].size = 1;
        for (size_t place = batches->starts[batch]; place < batches->starts[batch + 1]; place++) {
            for (enum side side = 0; side < SIDE_COUNT; side++) {
                loads[index].cost +=
                    (double)pairs_length(&run->split->pairs, batches->order[place], side);
            }
        }
    }
    struct share share = share_deal(course->compute.mesh, loads, run->count, 1);
    free(loads);
    return share;
}

/* A batch's dropout depends on its place in the epoch, and not on the rank that takes it. */
static enum status run_share(struct course *course, const struct batch_run *run,
                             const struct share *share, struct block_hooks hooks, struct work *work,
                             struct error *error)
{
    const struct train_state *state = course->state;
    double scale = state->loss_scale.factor > 0 ? state->loss_scale.factor : 1;
    uint64_t update_key = random_word(course->settings->seed, state->step);
    struct passes passes = {.workload = &course->workload,
                            .count = share->pass_count,
                            .trains = run->trains,
                            .outer = hooks};
    struct pair_pass pass = pass_of(course, run->trains, passes_hooks(&passes));
    *work = (struct work){0};
    TRY(passes_begin(&passes, error));
    for (size_t index = 0; index < share->pass_count; index++, pass.accumulates = true) {
        size_t item = share->items[index];
        fill_batch(course, run->split, batch_in(run, item));
        TRY(run_batch(course, &pass, scale, random_word(update_key, run->first + item), work,
                      error));
    }
    TRY(passes_end(&passes, work, error));
    work->supervised_tokens = work->tokens;
    work->loss /= (double)work->tokens;
    work->plain_loss /= (double)work->tokens;
    work->gradient_gain = scale * (double)work->tokens;
    return STATUS_OK;
}

static enum status run_batches(struct course *course, const struct batch_run *run,
                               struct block_hooks hooks, struct work *work, struct error *error)
{
    struct share share = share_of(course, run);
    enum status status = run_share(course, run, &share, hooks, work, error);
    share_destroy(&share);
    return status;
}

static const uint32_t *order_of(struct course *course, uint64_t epoch)
{
    if (course->order == NULL || course->ordered_epoch != epoch) {
        free(course->order);
        course->order =
            batches_shuffle(&course->training.batches, (uint32_t)course->settings->seed, epoch);
        course->ordered_epoch = epoch;
    }
    return course->order;
}

uint64_t course_batches_per_update(const struct course *course)
{
    return (uint64_t)course->settings->update.batch_count *
           (uint64_t)mesh_size(course->compute.mesh, AXIS_DATA);
}

/* The batches of the step at the cursor, which it moves on. They last until the next call. */
static struct batch_run take_step(struct course *course, struct cursor *cursor)
{
    size_t wanted = course_batches_per_update(course);
    size_t left = course->training.batches.count - cursor->position;
    struct batch_run run = {&course->training, order_of(course, cursor->epoch), cursor->position,
                            least_of(wanted, left), true};
    *cursor = wanted < left ? (struct cursor){cursor->epoch, cursor->position + wanted}
                            : (struct cursor){cursor->epoch + 1, 0};
    return run;
}

/* Fills the first batch of the step at the cursor, while the device is busy with the one before. */
static void fill_ahead(struct course *course, struct cursor cursor)
{
    struct batch_run run = take_step(course, &cursor);
    struct share share = share_of(course, &run);
    if (share.pass_count > 0) {
        fill_batch(course, run.split, batch_in(&run, share.items[0]));
    }
    share_destroy(&share);
}

static enum status differentiate(struct workload *workload, struct cursor *cursor,
                                 struct block_hooks hooks, struct work *work, struct error *error)
{
    struct course *course = (struct course *)workload;
    struct batch_run run = take_step(course, cursor);
    TRY(run_batches(course, &run, hooks, work, error));
    if (cursor->position > 0) {
        fill_ahead(course, *cursor);
    }
    return STATUS_OK;
}

static enum status rehearse_step(struct course *course, const struct batch_run *run,
                                 struct error *error)
{
    struct share share = share_of(course, run);
    struct pair_pass pass = pass_of(course, true, (struct block_hooks){0});
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < share.pass_count; index++) {
        fill_batch(course, run->split, batch_in(run, share.items[index]));
        pass.accumulates = index > 0;
        status = pair_pass_prepare(&pass, error);
    }
    share_destroy(&share);
    return status;
}

enum status course_rehearse(struct course *course, uint64_t last_step, struct error *error)
{
    struct cursor cursor = course->state->cursor;
    size_t left = least_of(course->training.batches.count, MOST_REHEARSED_BATCHES);
    if (!pair_pass_can_replay(&course->compute)) {
        return STATUS_OK;
    }
    for (uint64_t step = course->state->step; step < last_step && left > 0; step++) {
        struct batch_run run = take_step(course, &cursor);
        progress_update(course->progress, "capturing graphs", NAN);
        TRY(rehearse_step(course, &run, error));
        left -= least_of(run.count, left);
    }
    return STATUS_OK;
}

static enum status evaluate(struct workload *workload, struct block_hooks hooks, struct work *work,
                            struct error *error)
{
    struct course *course = (struct course *)workload;
    struct batch_run run = {.split = &course->validation,
                            .count = course->validation.batches.count};
    TRY(run_batches(course, &run, hooks, work, error));
    course->bleu = NAN;
    if (course->generator.model != NULL && isfinite(work->loss)) {
        return course_score_bleu(course, hooks, error);
    }
    return STATUS_OK;
}

enum status course_declare(struct course *course, struct device *device,
                           const struct translator_config *config, struct error *error)
{
    TRY(translator_config_check(config, error));
    if (course->settings->validation.scores_bleu && mesh_size(course->mesh, AXIS_SHARD) > 1) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--eval-bleu searches with the whole model, which no rank has under --fsdp; "
                    "leave one of them out");
    }
    course->model = translator_declare(config, true);
    course->optimizer.settings = course->settings->optimizer;
    TRY(compute_open(&course->compute, device, course->settings->precision, error));
    course->compute.mesh = course->mesh;
    TRY(fusion_apply(&course->compute, course->settings->fuse, error));
    return translator_check(config, &course->compute, error);
}

static void lay_out(struct course *course, struct arena *arena)
{
    const struct batches *training = &course->training.batches;
    const struct batches *validation = &course->validation.batches;
    struct compute *compute = &course->compute;
    translator_lay_out(&course->model, compute, arena);
    optimizer_lay_out(&course->optimizer, arena);
    pair_batch_lay_out(
        &course->batch, compute,
        most_of(training->most_tokens[SIDE_SOURCE], validation->most_tokens[SIDE_SOURCE]),
        most_of(training->most_tokens[SIDE_TARGET], validation->most_tokens[SIDE_TARGET]), arena);
    pair_activations_lay_out(&course->activations, &course->model, compute, &course->batch, arena);
    if (course->generator.model != NULL) {
        generator_lay_out(&course->generator, arena);
    }
    compute_lay_out(compute, arena);
}

static enum status require_room(const struct course *course, const struct arena *needed,
                                struct error *error)
{
    size_t budget_bytes = 0;
    TRY(fit_budget(&course->compute, &budget_bytes, error));
    if (needed->used_bytes <= budget_bytes) {
        return STATUS_OK;
    }
    struct text sizes = {0};
    fit_describe(needed, &sizes);
    error_format(error,
                 "the run does not fit: it needs %.1f GiB (%s), and %s has %.1f GiB to give. Lower "
                 "--max-tokens and raise --update-freq, or take a smaller model",
                 (double)needed->used_bytes / GIB, text_string(&sizes),
                 course->compute.device->facts.name, (double)budget_bytes / GIB);
    text_destroy(&sizes);
    return STATUS_BAD_INPUT;
}

static void plan_generator(struct course *course)
{
    const struct batches *validation = &course->validation.batches;
    bool is_planned = course->generator.model != NULL;
    if (!is_planned && course->settings->validation.scores_bleu && validation->count > 0) {
        course->generator = (struct generator){
            .compute = &course->compute,
            .model = &course->model,
            .settings = course->settings->beam,
            .longest_source = validation->longest[SIDE_SOURCE],
            .most_tokens = validation->most_tokens[SIDE_SOURCE],
            .most_sentences = validation->most_sentences,
        };
    }
}

struct arena course_measure(struct course *course)
{
    struct arena dry = {0};
    plan_generator(course);
    lay_out(course, &dry);
    return dry;
}

enum status course_allocate(struct course *course, struct error *error)
{
    struct compute *compute = &course->compute;
    struct arena dry = course_measure(course);
    void *memory = NULL;
    TRY(require_room(course, &dry, error));
    TRY(compute->device->runtime.allocate(compute->device, MEMORY_DEVICE, dry.used_bytes, &memory,
                                          error));
    course->arena = (struct arena){.base = memory};
    lay_out(course, &course->arena);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        course->ids[side] = memory_allocate(course->model.config.most_positions, sizeof(int32_t));
    }
    course->workload = (struct workload){compute, &course->model.parameters, differentiate,
                                         course->validation.batches.count > 0 ? evaluate : NULL};
    TRY(pair_batch_open(&course->batch, compute, error));
    if (course->generator.model != NULL) {
        TRY(generator_open(&course->generator, error));
    }
    TRY(translator_prepare(&course->model, compute, error));
    TRY(translator_initialise(&course->model, compute, course->settings->seed, error));
    return compute_wait(compute, error);
}

static void split_destroy(struct split *split)
{
    batches_destroy(&split->batches);
    pairs_close(&split->pairs);
}

void course_destroy(struct course *course)
{
    struct device *device = course->compute.device;
    replays_destroy(&course->replays, device);
    generator_close(&course->generator);
    pair_batch_close(&course->batch, &course->compute);
    if (course->arena.base != NULL) {
        device->runtime.release(device, MEMORY_DEVICE, course->arena.base);
    }
    pair_activations_destroy(&course->activations);
    translator_destroy(&course->model);
    compute_close(&course->compute);
    split_destroy(&course->training);
    split_destroy(&course->validation);
    free(course->ids[SIDE_SOURCE]);
    free(course->ids[SIDE_TARGET]);
    free(course->order);
    *course = (struct course){0};
}
