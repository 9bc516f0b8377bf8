#include "tasks/translation/training.h"
#include "train/replicas.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_SAVE_FOLDER "models"

/* An update can take less time than a write to a shared file system. */
#define METRICS_DELAY_S 1.0

enum {
    SYNTHETIC_BATCHES = 100,
    SYNTHETIC_MOST_SENTENCES = 1 << 20,
    KEPT_CHECKPOINTS = 2,
};

static struct path save_folder_of(const struct mt_settings *settings, const char *folder)
{
    const char *given = settings->save.folder;
    return given != NULL ? path_format("%s", given) : path_join(folder, DEFAULT_SAVE_FOLDER);
}

/* As a run leaves it that is killed before the first line of its log. */
static bool holds_only_a_bare_shelf(const char *folder)
{
    struct strings names = {0};
    struct strings shelved = {0};
    struct error ignored;
    struct path shelf = path_join(folder, DEFAULT_SAVE_FOLDER);
    bool is_bare = folder_list(folder, &names, &ignored) == STATUS_OK && names.count == 1 &&
                   folder_list(shelf.text, &shelved, &ignored) == STATUS_OK &&
                   shelved.count == (size_t)shelf_is_provisional(shelf.text);
    strings_destroy(&names);
    strings_destroy(&shelved);
    return is_bare;
}

bool mt_training_goes_on_in(const struct mt_settings *settings, const char *folder)
{
    struct path shelf = save_folder_of(settings, folder);
    if (!file_exists(path_join(folder, LOG_FILE).text)) {
        return holds_only_a_bare_shelf(folder);
    }
    return file_exists(path_join(shelf.text, CHECKPOINTS_FOLDER).text) ||
           shelf_is_provisional(shelf.text);
}

struct mt_training mt_training_start(const struct mt_settings *settings, const char *folder,
                                     struct mesh *mesh)
{
    struct mt_training training = {
        .settings = settings,
        .folder = folder,
        .progress = progress_start(),
        .mesh = mesh,
        .shelf.folder = save_folder_of(settings, folder),
        .shelf_lock.lock = -1,
    };
    training.progress.is_terminal &= !settings->hides_progress;
    training.progress.is_muted = mesh_rank(mesh) > 0;
    return training;
}

static struct batch_limits limits_of(const struct data_flags *flags, int64_t most_tokens)
{
    return (struct batch_limits){
        .tokens = most_tokens > 0 ? (size_t)most_tokens : 0,
        .sentences = flags->most_sentences > 0 ? (size_t)flags->most_sentences : 0,
        .multiple = (size_t)flags->batch_multiple,
        .lengths = {(size_t)flags->most_positions[SIDE_SOURCE],
                    (size_t)flags->most_positions[SIDE_TARGET]},
    };
}

static enum status form_batches(const struct mt_settings *settings, const char *name,
                                int64_t most_tokens, struct split *split, struct error *error)
{
    struct batch_limits limits = limits_of(&settings->data, most_tokens);
    split->batches = batches_form(&split->pairs, &limits, (uint32_t)settings->seed);
    if (split->batches.count == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "every %s pair is too long; raise --max-tokens, --max-source-positions or "
                    "--max-target-positions",
                    name);
    }
    return STATUS_OK;
}

static enum status make_up_data(struct mt_training *training, struct error *error)
{
    const struct data_flags *flags = &training->settings->data;
    int64_t sentences =
        flags->most_tokens > 0 ? flags->most_tokens / flags->synthetic_length : INT32_MAX;
    if (flags->most_sentences > 0 && flags->most_sentences < sentences) {
        sentences = flags->most_sentences;
    }
    if (sentences > flags->batch_multiple) {
        sentences -= sentences % flags->batch_multiple;
    }
    if (sentences > SYNTHETIC_MOST_SENTENCES) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "a --synthetic batch has at most %d sentences; lower --max-tokens",
                    SYNTHETIC_MOST_SENTENCES);
    }
    training->course.training.pairs = (struct pairs){
        .count = SYNTHETIC_BATCHES * (size_t)sentences,
        .random_length = (size_t)flags->synthetic_length,
        .random_vocabulary_size = (size_t)flags->synthetic_vocabulary_size,
        .seed = training->settings->seed,
    };
    return form_batches(training->settings, "synthetic", flags->most_tokens,
                        &training->course.training, error);
}

static enum status read_validation(struct mt_training *training, struct error *error)
{
    const struct data_flags *flags = &training->settings->data;
    const char *name = flags->validation_split;
    struct split *split = &training->course.validation;
    if (!data_folder_has_split(&training->data, name)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s has no %s split; prepare it with --validpref, or give --disable-validation",
                    flags->folder, name);
    }
    TRY(pairs_open(&split->pairs, &training->data, name, error));
    TRY(form_batches(training->settings, name, flags->most_validation_tokens, split, error));
    if (split->batches.pair_count < split->pairs.count && !flags->skips_long_validation_pairs) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%zu pairs of the %s split exceed --max-tokens-valid or the most positions; "
                    "--skip-invalid-size-inputs-valid-test leaves them out",
                    split->pairs.count - split->batches.pair_count, name);
    }
    return STATUS_OK;
}

struct path mt_training_data_file(const struct mt_training *training, const char *split,
                                  enum side side)
{
    const struct data_folder *data = &training->data;
    const char *language = side == SIDE_SOURCE ? data->source_language : data->target_language;
    return path_format("%s.bin", data_folder_prefix(data, split, language).text);
}

static enum status read_data(struct mt_training *training, struct error *error)
{
    const struct mt_settings *settings = training->settings;
    const struct data_flags *flags = &settings->data;
    struct data_folder *data = &training->data;
    struct split *split = &training->course.training;
    TRY(data_folder_open(flags->folder, flags->languages[SIDE_SOURCE],
                         flags->languages[SIDE_TARGET], data, error));
    if (settings->model.shares_all_embeddings &&
        !dictionary_equal(data->source_dictionary, data->target_dictionary)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "--share-all-embeddings needs one dictionary, and %s has two; prepare it with "
                    "--joined-dictionary",
                    flags->folder);
    }
    training->shelf.data = data;
    training->course.target_dictionary = data->target_dictionary;
    TRY(recipe_load(flags->folder, &training->shelf.recipe, error));
    TRY(pairs_open(&split->pairs, data, flags->training_split, error));
    TRY(form_batches(settings, flags->training_split, flags->most_tokens, split, error));
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        TRY(digest_file(mt_training_data_file(training, flags->training_split, side).text,
                        &training->data_digests[side], error));
    }
    return settings->validation.is_disabled ? STATUS_OK : read_validation(training, error);
}

enum status mt_training_read(struct mt_training *training, struct error *error)
{
    return training->settings->data.is_synthetic ? make_up_data(training, error)
                                                 : read_data(training, error);
}

enum status mt_training_regroup(struct mt_training *training, struct error *error)
{
    const struct mt_settings *settings = training->settings;
    const struct data_flags *flags = &settings->data;
    struct course *course = &training->course;
    batches_destroy(&course->training.batches);
    batches_destroy(&course->validation.batches);
    if (flags->is_synthetic) {
        return make_up_data(training, error);
    }
    if (!settings->validation.is_disabled) {
        TRY(form_batches(settings, flags->validation_split, flags->most_validation_tokens,
                         &course->validation, error));
    }
    return form_batches(settings, flags->training_split, flags->most_tokens, &course->training,
                        error);
}

static size_t vocabulary_size(const struct mt_training *training, const struct dictionary *own)
{
    return (size_t)(own != NULL ? dictionary_size(own)
                                : training->settings->data.synthetic_vocabulary_size);
}

enum status mt_training_declare(struct mt_training *training, struct error *error)
{
    struct translator_config config = architecture_config(training->settings);
    config.encoder.vocabulary_size = vocabulary_size(training, training->data.source_dictionary);
    config.decoder.vocabulary_size = vocabulary_size(training, training->data.target_dictionary);
    enum status status = course_declare(&training->course, training->venue.device, &config, error);
    return status == STATUS_UNSUPPORTED ? STATUS_BAD_INPUT : status;
}

static void identify_stack(json_object *identity, const char *name,
                           const struct stack_config *stack)
{
    struct path shape = path_format("%zu symbols, width %zu, FFN %zu, %zu heads, %zu layers",
                                    stack->vocabulary_size, stack->width, stack->ffn_width,
                                    stack->head_count, stack->layer_count);
    json_set_string(identity, name, shape.text);
}

/* What decides the model and the order of its data. The keys are for people, in an error. */
static json_object *identity_of(const struct mt_training *training)
{
    static const char *const sharing_names[] = {"none", "the decoder's", "all"};
    const struct data_flags *flags = &training->settings->data;
    const struct translator_config *config = &training->course.model.config;
    const struct batches *batches = &training->course.training.batches;
    struct path data = flags->is_synthetic
                           ? path_format("synthetic, of length %" PRId64, flags->synthetic_length)
                           : path_format("%s to %s", training->data_digests[SIDE_SOURCE].hex,
                                         training->data_digests[SIDE_TARGET].hex);
    json_object *identity = json_object_new_object();
    identify_stack(identity, "encoder", &config->encoder);
    identify_stack(identity, "decoder", &config->decoder);
    json_set_string(identity, "sharing of embeddings", sharing_names[config->sharing]);
    json_set_string(identity, "training data", data.text);
    json_set_number(identity, "--seed", (double)training->settings->seed);
    json_set_number(identity, "--max-tokens", (double)flags->most_tokens);
    json_set_number(identity, "--batch-size", (double)flags->most_sentences);
    json_set_number(identity, "--required-batch-size-multiple", (double)flags->batch_multiple);
    json_set_number(identity, "number of pairs that fit", (double)batches->pair_count);
    return identity;
}

/* Two runs must not share a save folder. The run folder is locked already. */
static enum status lock_shelf(struct mt_training *training, struct error *error)
{
    const char *folder = training->shelf.folder.text;
    struct path whole;
    struct path whole_run;
    TRY(folder_create(folder, error));
    if (realpath(folder, whole.text) != NULL &&
        realpath(training->folder, whole_run.text) != NULL &&
        string_equal(whole.text, whole_run.text)) {
        return STATUS_OK;
    }
    enum status status = run_folder_reopen(folder, &training->shelf_lock, error);
    if (status == STATUS_BAD_INPUT) {
        error_format(error, "another run is saving to %s; choose a new --save-dir", folder);
    }
    return status;
}

static enum status resume(struct mt_training *training, struct error *error)
{
    struct loop *loop = &training->loop;
    const struct cursor *cursor = &loop->state.cursor;
    const char *folder = loop->save_folder;
    TRY(checkpoint_restore(folder, loop->identity, loop->workload, &training->progress,
                           &loop->state, error));
    if (cursor->position >= training->course.training.batches.count) {
        return FAIL(error, STATUS_BAD_INPUT, "the checkpoint in %s is of other data", folder);
    }
    bool has_model =
        (file_exists(path_join(folder, LAST_MODEL).text) && !shelf_is_provisional(folder)) ||
        file_exists(path_join(folder, LAST_MODEL ".pt").text);
    if (has_model && cursor->epoch == 0 && cursor->position == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s holds a model, and no checkpoint of assay's to resume from; choose a new "
                    "--save-dir",
                    folder);
    }
    return STATUS_OK;
}

static void set_up_loop(struct mt_training *training)
{
    const struct mt_settings *settings = training->settings;
    const struct update_flags *update = &settings->update;
    training->loop = (struct loop){
        .workload = &training->course.workload,
        .optimizer = &training->course.optimizer,
        .venue = &training->venue,
        .progress = &training->progress,
        .folder = training->folder,
        .save_folder = training->shelf.folder.text,
        .identity = identity_of(training),
        .profile.settings = settings->profile,
        .kept_count = KEPT_CHECKPOINTS,
        .saves = !settings->save.is_disabled,
        .metrics_delay_s = METRICS_DELAY_S,
        .loss_scale_rules = {(uint64_t)update->loss_scale_window, update->least_loss_scale},
        .state.loss_scale.factor =
            settings->precision == PRECISION_FP16 ? update->first_loss_scale : 0,
        .state.job = json_object_new_object(),
    };
    training->log =
        (struct log){.settings = settings,
                     .loop = &training->loop,
                     .batch_count = training->course.training.batches.count,
                     .batches_per_update = course_batches_per_update(&training->course)};
}

enum status mt_training_prepare(struct mt_training *training, struct error *error)
{
    const struct mt_settings *settings = training->settings;
    training->course.settings = settings;
    training->course.state = &training->loop.state;
    training->course.progress = &training->progress;
    training->course.mesh = training->mesh;
    TRY(venue_join(&training->venue, settings->device.choice, training->mesh, error));
    TRY(mt_training_read(training, error));
    if (!settings->save.is_disabled) {
        bool is_first = mesh_rank(training->mesh) == 0;
        TRY(mesh_agree(training->mesh, is_first ? lock_shelf(training, error) : STATUS_OK, error));
    }
    TRY(mt_training_declare(training, error));
    TRY(venue_plan_peak(&training->venue, course_measure(&training->course).used_bytes,
                        &training->progress, error));
    TRY(course_allocate(&training->course, error));
    set_up_loop(training);
    TRY(replicas_check_identity(training->mesh, training->loop.identity, error));
    TRY(resume(training, error));
    training->loop.hooks = mt_training_hooks(training);
    TRY(profile_settings_check(&settings->profile, training->loop.step_count, error));
    TRY(course_rehearse(&training->course, training->loop.step_count, error));
    if (!training->loop.saves || mesh_rank(training->mesh) > 0) {
        return STATUS_OK;
    }
    const struct cursor *cursor = &training->loop.state.cursor;
    mt_training_prune(training);
    return shelf_begin(&training->shelf, cursor->epoch > 0 || cursor->position > 0, error);
}

void mt_training_destroy(struct mt_training *training)
{
    progress_clear(&training->progress);
    metrics_destroy(&training->loop.metrics);
    json_object_put(training->loop.identity);
    json_object_put(training->loop.state.job);
    course_destroy(&training->course);
    venue_close(&training->venue);
    run_folder_release(&training->shelf_lock);
    recipe_destroy(&training->shelf.recipe);
    data_folder_close(&training->data);
}
