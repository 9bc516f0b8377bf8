/* What happens between updates.
 *
 * An epoch's end is validated, then its models are written, and then its checkpoint. A stop during
 * validation saves a checkpoint whose standing is behind its cursor, so the resumed run starts by
 * doing all three. */
#include <math.h>

#include "base/clock.h"
#include "tasks/translation/training.h"

static struct path metric_key(const struct mt_training *training, const char *prefix)
{
    const struct validation_flags *flags = &training->settings->validation;
    return path_format("%s_%s_%s", prefix, flags->maximises ? "highest" : "lowest",
                       best_metric_names[flags->metric]);
}

/* The keys name the metric, so a run that changes it starts counting afresh. */
static void store_standing(struct mt_training *training)
{
    const struct standing *standing = &training->standing;
    json_object *job = training->loop.state.job;
    json_set_number(job, "batches", standing->batches);
    json_object_object_add(job, "bleu", json_new_number(standing->bleu));
    json_set_number(job, metric_key(training, "overall").text, standing->best);
    json_set_number(job, metric_key(training, "epochs").text, standing->best_at_epoch_end);
    json_set_number(job, metric_key(training, "epochs_since").text, standing->stale_count);
}

static void restore_standing(struct mt_training *training)
{
    json_object *job = training->loop.state.job;
    training->standing = (struct standing){
        .batches = fmax(json_get_number(job, "batches"), 0),
        .bleu = json_get_number(job, "bleu"),
        .best = json_get_number(job, metric_key(training, "overall").text),
        .best_at_epoch_end = json_get_number(job, metric_key(training, "epochs").text),
        .stale_count = fmax(json_get_number(job, metric_key(training, "epochs_since").text), 0),
    };
}

bool mt_training_is_stale(const struct mt_training *training)
{
    int64_t patience = training->settings->update.patience;
    return patience > 0 && training->standing.stale_count >= (double)patience;
}

static uint64_t updates_in(const struct mt_training *training, uint64_t batch_count)
{
    uint64_t frequency = course_batches_per_update(&training->course);
    return (batch_count + frequency - 1) / frequency;
}

/* An overflow uses up batches and no update, so this is worked out anew each time. */
static uint64_t last_step(const struct mt_training *training)
{
    const struct update_flags *flags = &training->settings->update;
    const struct train_state *state = &training->loop.state;
    uint64_t most_epochs = (uint64_t)flags->most_epochs;
    uint64_t last = flags->most_updates > 0 ? (uint64_t)flags->most_updates : UINT64_MAX;
    if (mt_training_is_stale(training) || (most_epochs > 0 && state->cursor.epoch >= most_epochs)) {
        return state->step;
    }
    if (most_epochs == 0) {
        return last;
    }
    size_t batch_count = training->course.training.batches.count;
    uint64_t by_epochs =
        state->step + updates_in(training, batch_count - state->cursor.position) +
        (most_epochs - state->cursor.epoch - 1) * updates_in(training, batch_count);
    return by_epochs < last ? by_epochs : last;
}

static bool is_better(const struct mt_training *training, double score, double other)
{
    return isnan(other) ||
           (training->settings->validation.maximises ? score > other : score < other);
}

/* As in fairseq, a tie makes a new best model, and still tries the patience. */
static void take_score(struct mt_training *training, double score, bool *is_best)
{
    struct standing *standing = &training->standing;
    *is_best = score == standing->best || is_better(training, score, standing->best);
    standing->best = *is_best ? score : standing->best;
    standing->bleu = training->course.bleu;
    if (training->loop.state.cursor.position > 0) {
        return;
    }
    if (is_better(training, score, standing->best_at_epoch_end)) {
        standing->best_at_epoch_end = score;
        standing->stale_count = 0;
    } else {
        standing->stale_count++;
    }
}

static enum status validate(struct mt_training *training, uint64_t epoch, bool *is_best,
                            struct error *error)
{
    struct loop *loop = &training->loop;
    double started_s = clock_now_s();
    TRY(loop_evaluate(loop, error));
    if (loop->ending != LOOP_FINISHED) {
        return STATUS_OK;
    }
    struct validation_line line = {
        .epoch = epoch,
        .work = loop->metrics.evaluations[loop->metrics.evaluation_count - 1].work,
        .batch_count = training->course.validation.batches.count,
        .duration_s = clock_now_s() - started_s,
    };
    line.scores = scores_of(&line.work, training->course.bleu);
    take_score(training, line.scores.values[training->settings->validation.metric], is_best);
    line.best = training->standing.best;
    return log_validation(&training->log, &line, error);
}

void mt_training_prune(const struct mt_training *training)
{
    int64_t kept_count = training->settings->save.kept_epochs;
    if (kept_count > 0) {
        shelf_prune(&training->shelf, training->loop.state.cursor.epoch, (size_t)kept_count);
    }
}

static enum status save(struct mt_training *training, uint64_t epoch, bool is_epochs, bool is_best,
                        struct error *error)
{
    const struct save_flags *flags = &training->settings->save;
    const struct shelf *shelf = &training->shelf;
    TRY(loop_check_weights(&training->loop, error));
    if (training->loop.ending != LOOP_FINISHED) {
        return STATUS_OK;
    }
    bool is_first = mesh_rank(training->course.compute.mesh) == 0;
    TRY(shelf_save(shelf, LAST_MODEL, &training->course.model, &training->course.compute, error));
    if (is_first && is_best) {
        TRY(shelf_copy(shelf, LAST_MODEL, BEST_MODEL, error));
    }
    if (is_first && is_epochs && !flags->skips_epochs) {
        TRY(shelf_copy(shelf, LAST_MODEL, shelf_epoch_name(epoch).text, error));
    }
    TRY(loop_save(&training->loop, error));
    if (is_first) {
        shelf_confirm(shelf);
        mt_training_prune(training);
    }
    return STATUS_OK;
}

/* At the end of an epoch, or of the run. */
static enum status take_stock(struct mt_training *training, double batches, struct error *error)
{
    const struct mt_settings *settings = training->settings;
    struct loop *loop = &training->loop;
    bool is_whole = loop->state.cursor.position == 0;
    uint64_t epoch = loop->state.cursor.epoch + !is_whole;
    bool is_validation_due = epoch % (uint64_t)settings->validation.interval == 0;
    bool is_save_due = is_whole && epoch % (uint64_t)settings->save.interval == 0;
    bool is_best = false;
    training->standing.bleu = NAN;
    if (loop->workload->evaluate != NULL &&
        (is_validation_due || loop->state.step >= loop->step_count)) {
        TRY(validate(training, epoch, &is_best, error));
    }
    if (loop->ending != LOOP_FINISHED) {
        return STATUS_OK;
    }
    training->standing.batches = batches;
    store_standing(training);
    loop->step_count = last_step(training);
    if (loop->saves && (is_save_due || is_best || loop->state.step >= loop->step_count)) {
        TRY(save(training, epoch, is_save_due, is_best, error));
    }
    return log_epoch(&training->log, epoch, error);
}

static enum status between_steps(void *context, struct error *error)
{
    struct mt_training *training = context;
    struct loop *loop = &training->loop;
    struct cursor cursor = loop->state.cursor;
    double batches =
        (double)(cursor.epoch * training->course.training.batches.count + cursor.position);
    loop->step_count = last_step(training);
    bool is_due = cursor.position == 0 || loop->state.step >= loop->step_count;
    return is_due && batches > training->standing.batches ? take_stock(training, batches, error)
                                                          : STATUS_OK;
}

static enum status after_step(void *context, const struct step_metrics *step, struct error *error)
{
    struct mt_training *training = context;
    return log_step(&training->log, step, error);
}

struct loop_hooks mt_training_hooks(struct mt_training *training)
{
    restore_standing(training);
    training->loop.step_count = last_step(training);
    return (struct loop_hooks){after_step, between_steps, training};
}
