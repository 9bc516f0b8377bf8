/* What a translation run says of itself, before its first update and after its last. */
#include <inttypes.h>
#include <math.h>

#include "base/memory.h"
#include "tasks/fit.h"
#include "tasks/session.h"
#include "tasks/translation/training.h"

static void add(const struct mt_training *training, struct record *record,
                struct measurement measurement)
{
    measurement.subject = venue_run_subject(&training->venue);
    if (isfinite(measurement.value)) {
        record_add_measurement(record, &measurement);
    }
}

static void add_count(const struct mt_training *training, struct record *record, const char *stem,
                      const char *name, uint64_t count)
{
    struct path whole = path_format("%s.%s", stem, name);
    add(training, record,
        (struct measurement){.name = whole.text, .value = (double)count, .unit = ""});
}

/* Both in the log now, and in the report. */
static enum status note(const struct mt_training *training, struct record *record,
                        struct path sentence, struct error *error)
{
    record_add_note(record, "%s", sentence.text);
    return log_line(&training->log, "trainer", sentence.text, error);
}

static enum status describe_split(const struct mt_training *training, struct record *record,
                                  const struct split *split, struct error *error)
{
    const struct data_flags *flags = &training->settings->data;
    const struct batches *batches = &split->batches;
    bool is_training = split == &training->course.training;
    const char *stem = is_training ? "data" : "eval_data";
    const char *name = is_training ? flags->training_split : flags->validation_split;
    size_t dropped = split->pairs.count - batches->pair_count;
    add_count(training, record, stem, "rows", split->pairs.count);
    add_count(training, record, stem, "samples", batches->pair_count);
    add_count(training, record, stem, "tokens", batches->tokens[SIDE_TARGET]);
    add_count(training, record, stem, "dropped", dropped);
    for (enum side side = 0; !flags->is_synthetic && side < SIDE_COUNT; side++) {
        struct path path = mt_training_data_file(training, name, side);
        struct digest digest = training->data_digests[side];
        if (!is_training) {
            TRY(digest_file(path.text, &digest, error));
        }
        record_add_input(record, &(struct input){path.text, digest.hex});
    }
    struct path line = path_format("%s: %zu pairs in %zu batches, with %" PRIu64
                                   " source and %" PRIu64 " target tokens",
                                   name, batches->pair_count, batches->count,
                                   batches->tokens[SIDE_SOURCE], batches->tokens[SIDE_TARGET]);
    TRY(log_line(&training->log, "data", line.text, error));
    if (dropped == 0) {
        return STATUS_OK;
    }
    return note(
        training, record,
        path_format("%zu pairs of the %s split are too long, and are left out.", dropped, name),
        error);
}

static enum status describe_model(const struct mt_training *training, struct record *record,
                                  struct error *error)
{
    const struct mt_settings *settings = training->settings;
    const struct arena *arena = &training->course.arena;
    const char *name = architecture_names[settings->model.architecture];
    size_t parameters = parameters_total_length(&training->course.model.parameters, false);
    struct text sizes = {0};
    fit_describe(arena, &sizes);
    json_set_string(json_add_object(record->environment, "model"), "name", name);
    add_count(training, record, "model", "parameters", parameters);
    add(training, record,
        (struct measurement){.name = "train.planned_memory",
                             .value = (double)arena->used_bytes / GIB,
                             .unit = "GiB",
                             .detail = text_string(&sizes)});
    text_destroy(&sizes);
    venue_describe_peak(&training->venue, record);
    struct path line = path_format("%s, with %zu parameters; %s, %.3g GiB on %s", name, parameters,
                                   precision_names[settings->precision],
                                   (double)arena->used_bytes / GIB, training->venue.subject.model);
    return log_line(&training->log, "model", line.text, error);
}

static enum status describe_start(const struct mt_training *training, struct record *record,
                                  struct error *error)
{
    const struct validation_flags *validation = &training->settings->validation;
    const struct train_state *state = &training->loop.state;
    if (training->loop.workload->evaluate == NULL && validation->scores_bleu) {
        TRY(note(training, record, path_format("The run has no validation, so it has no BLEU."),
                 error));
    } else if (validation->maximises != (validation->metric == METRIC_BLEU)) {
        TRY(note(training, record,
                 path_format("The best model is the one with the %s %s; see "
                             "--maximize-best-checkpoint-metric.",
                             validation->maximises ? "highest" : "lowest",
                             best_metric_names[validation->metric]),
                 error));
    }
    if (state->cursor.epoch == 0 && state->cursor.position == 0) {
        return STATUS_OK;
    }
    return note(training, record,
                path_format("Resumed from %s, in epoch %" PRIu64 ", after update %" PRIu64 ".",
                            checkpoint_path(training->loop.save_folder, state->step).text,
                            state->cursor.epoch + 1, state->step),
                error);
}

enum status mt_training_describe(struct mt_training *training, struct record *record,
                                 struct error *error)
{
    venue_describe(&training->venue, record);
    TRY(describe_split(training, record, &training->course.training, error));
    if (training->course.validation.batches.count > 0) {
        TRY(describe_split(training, record, &training->course.validation, error));
    }
    TRY(describe_model(training, record, error));
    return describe_start(training, record, error);
}

static enum status conclude(void *context, struct record *record, struct error *error)
{
    const struct mt_training *training = context;
    const struct mt_settings *settings = training->settings;
    if (mt_training_is_stale(training)) {
        TRY(note(training, record,
                 path_format("Stopped early: %" PRId64 " validations in a row brought no gain.",
                             settings->update.patience),
                 error));
    }
    if (settings->save.averaged_epochs > 0 && mesh_rank(training->mesh) == 0) {
        size_t count = (size_t)settings->save.averaged_epochs;
        TRY(shelf_average(&training->shelf, training->loop.state.cursor.epoch, &count, error));
        TRY(note(
            training, record,
            path_format(AVERAGE_MODEL " is the mean of the last %zu of the saved models.", count),
            error));
    }
    if (training->loop.saves) {
        record_add_note(record, "The models are in %s.", training->shelf.folder.text);
    }
    return STATUS_OK;
}

static void report(const struct mt_training *training, struct record *record)
{
    const struct steady_state *steady = &training->loop.steady;
    double tokens = (double)training->course.training.batches.tokens[SIDE_TARGET];
    struct path arithmetic = path_format(
        "%.0f target tokens at train.tokens_per_s, so without validating or saving", tokens);
    if (steady->step_count > 0) {
        add(training, record,
            (struct measurement){.name = "train.epoch_time",
                                 .value = tokens * steady->duration_s / steady->tokens,
                                 .unit = "s",
                                 .origin = ORIGIN_DERIVED,
                                 .detail = arithmetic.text,
                                 .is_headline = true});
    }
    add(training, record,
        (struct measurement){.name = "bleu",
                             .value = training->standing.bleu,
                             .unit = "",
                             .detail = "of the last validation, as fairseq's --eval-bleu counts it",
                             .is_headline = true});
}

enum status mt_training_run(struct mt_training *training, const struct spec *spec,
                            struct record *record, struct error *error)
{
    struct text command = {0};
    text_append(&command, "the same command with --save-dir ");
    strings_append_command(&(struct strings){&(char *){training->shelf.folder.text}, 1}, &command);
    struct session session = {&training->loop, conclude, training,
                              pool_take_text(&record->pool, &command)};
    log_start(&training->log);
    TRY(session_run(&session, spec, record, error));
    const struct loop *loop = &training->loop;
    if (loop->saves && mesh_rank(training->mesh) == 0 &&
        (loop->saved_step > 0 || loop->ending == LOOP_DIVERGED)) {
        shelf_confirm(&training->shelf);
    }
    report(training, record);
    return STATUS_OK;
}
