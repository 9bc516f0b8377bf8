#include "tasks/translation/course.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "device/random.h"
#include "tasks/fit.h"

static size_t larger(size_t one, size_t other)
{
    return one > other ? one : other;
}

/* The longest source first, as in fairseq. */
static void fill_batch(struct course *course, const struct split *split, size_t batch)
{
    const struct batches *batches = &split->batches;
    pair_batch_reset(&course->batch);
    for (size_t end = batches->starts[batch + 1]; end > batches->starts[batch]; end--) {
        size_t pair = batches->order[end - 1];
        pairs_read(&split->pairs, pair, SIDE_SOURCE, course->ids[SIDE_SOURCE]);
        pairs_read(&split->pairs, pair, SIDE_TARGET, course->ids[SIDE_TARGET]);
        pair_batch_add(&course->batch, course->ids[SIDE_SOURCE],
                       pairs_length(&split->pairs, pair, SIDE_SOURCE), course->ids[SIDE_TARGET],
                       pairs_length(&split->pairs, pair, SIDE_TARGET));
    }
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

static void take_means(struct work *work)
{
    work->supervised_tokens = work->tokens;
    work->loss /= (double)work->tokens;
    work->plain_loss /= (double)work->tokens;
}

static size_t batch_at(struct course *course, struct cursor cursor)
{
    if (course->order == NULL || course->ordered_epoch != cursor.epoch) {
        free(course->order);
        course->order = batches_shuffle(&course->training.batches, (uint32_t)course->settings->seed,
                                        cursor.epoch);
        course->ordered_epoch = cursor.epoch;
    }
    return course->order[cursor.position];
}

static enum status differentiate(struct workload *workload, struct cursor *cursor,
                                 struct block_hooks hooks, struct work *work, struct error *error)
{
    struct course *course = (struct course *)workload;
    const struct train_state *state = course->state;
    double scale = state->loss_scale.factor > 0 ? state->loss_scale.factor : 1;
    uint64_t update_key = random_word(course->settings->seed, state->step);
    size_t epoch_end = course->training.batches.count;
    uint64_t end = cursor->position + (uint64_t)course->settings->update.batch_count;
    struct pair_pass pass = pass_of(course, true, hooks);
    *work = (struct work){0};
    TRY(parameters_begin_step(workload->parameters, workload->compute, error));
    for (; cursor->position < end && cursor->position < epoch_end; cursor->position++) {
        fill_batch(course, &course->training, batch_at(course, *cursor));
        TRY(run_batch(course, &pass, scale, random_word(update_key, cursor->position), work,
                      error));
        pass.accumulates = true;
    }
    if (cursor->position >= epoch_end) {
        *cursor = (struct cursor){cursor->epoch + 1, 0};
    }
    take_means(work);
    work->gradient_gain = scale * (double)work->tokens;
    return STATUS_OK;
}

static enum status evaluate(struct workload *workload, struct block_hooks hooks, struct work *work,
                            struct error *error)
{
    struct course *course = (struct course *)workload;
    struct pair_pass pass = pass_of(course, false, hooks);
    *work = (struct work){0};
    for (size_t batch = 0; batch < course->validation.batches.count; batch++) {
        fill_batch(course, &course->validation, batch);
        TRY(run_batch(course, &pass, 1, 0, work, error));
    }
    take_means(work);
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
    course->model = translator_declare(config, true);
    course->optimizer.settings = course->settings->optimizer;
    TRY(compute_open(&course->compute, device, course->settings->precision, error));
    course->compute.mesh = course->mesh;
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
        larger(training->most_tokens[SIDE_SOURCE], validation->most_tokens[SIDE_SOURCE]),
        larger(training->most_tokens[SIDE_TARGET], validation->most_tokens[SIDE_TARGET]), arena);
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
    if (course->settings->validation.scores_bleu && validation->count > 0) {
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
