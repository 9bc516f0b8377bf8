#include "tasks/sft.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/counts.h"
#include "base/memory.h"
#include "model/weights.h"
#include "tasks/fit.h"
#include "text/chat.h"
#include "train/replicas.h"

enum {
    DEFAULT_MAX_LENGTH = 2048,
};

static enum status read_model(struct sft *sft, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    if (settings->preset != NULL) {
        return config_from_preset(settings->preset, &sft->config, error);
    }
    /* The config first, so that no weights are fetched for a model that is then refused. */
    TRY(hub_resolve(settings->model, HUB_WITHOUT_WEIGHTS, &sft->progress, &sft->model, error));
    TRY(config_read(sft->model.folder.text, &sft->config, error));
    if (sft->skips_weights) {
        return STATUS_OK;
    }
    TRY(hub_resolve(settings->model, HUB_WITH_WEIGHTS, &sft->progress, &sft->model, error));
    return safetensors_open(sft->model.folder.text, &sft->weights, error);
}

enum status sft_declare(struct sft *sft, struct error *error)
{
    struct sft_settings *settings = sft->settings;
    if (settings->precision < 0) {
        bool is_cpu = string_equal(sft->venue.subject.kind, "cpu");
        settings->precision = is_cpu ? FORMAT_FP32 : FORMAT_BF16;
    }
    struct tuning tuning = {.trains_weights =
                                settings->tuning == TUNING_FULL && settings->steps != 0};
    if (settings->tuning == TUNING_LORA) {
        strings_split(&sft->lora_targets,
                      settings->lora_targets != NULL ? settings->lora_targets : "", ",");
        tuning.lora_rank = (size_t)settings->lora_rank;
        tuning.lora_alpha = settings->lora_alpha;
        tuning.lora_targets = sft->lora_targets.count > 0 ? &sft->lora_targets : NULL;
    }
    enum precision precision =
        (enum precision)string_index(precision_names, number_format_names[settings->precision]);
    sft->language.optimizer.settings = settings->optimizer;
    TRY(language_declare(&sft->language, sft->venue.device, precision, &sft->config, &tuning,
                         error));
    TRY(fusion_apply(&sft->language.compute, settings->fuse, error));
    TRY(sft_projector_declare(sft, error));
    if (sft->weights == NULL) {
        return STATUS_OK;
    }
    return weights_check(&sft->language.decoder.parameters, sft->weights, sft->model.folder.text,
                         error);
}

static bool has_tokenizer(const char *folder)
{
    return *folder != '\0' && (file_exists(path_join(folder, "tokenizer.json").text) ||
                               file_exists(path_join(folder, "vocab.json").text));
}

/* A model without a tokenizer can still learn from ready-made ids. */
static enum status read_tokenizer(struct sft *sft, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    struct hub_model source = sft->model;
    if (settings->tokenizer != NULL) {
        TRY(hub_resolve(settings->tokenizer, HUB_WITHOUT_WEIGHTS, &sft->progress, &source, error));
    } else if (!has_tokenizer(source.folder.text)) {
        return settings->chat_template == NULL
                   ? STATUS_OK
                   : FAIL(error, STATUS_BAD_INPUT, "--chat-template needs a --tokenizer");
    }
    sft->tokenizer_folder = source.folder;
    return chat_encoder_create(source.folder.text, settings->chat_template,
                               (enum reasoning_policy)settings->reasoning, &sft->encoder, error);
}

static enum status read_corpus(struct sft *sft, const char *path, struct corpus **corpus,
                               struct feed *feed, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    struct corpus_request request = {
        .path = path,
        .encoder = sft->encoder,
        .vocabulary_size = sft->config.vocabulary_size,
        .max_length = (size_t)settings->max_length,
        .overlong = (enum overlong_policy)settings->overlong,
        .scratch_folder = sft->folder,
        .progress = &sft->progress,
        .inputs = settings->tuning == TUNING_PROJECTOR ? &sft->projector.inputs : NULL,
    };
    if (path != NULL) {
        TRY(corpus_create(&request, corpus, error));
    }
    *feed = (struct feed){
        .corpus = *corpus,
        .vocabulary_size = request.vocabulary_size,
        .max_length = request.max_length,
        .rows_per_step = (size_t)(settings->batch_tokens / settings->max_length),
        .mode = (enum packing_mode)settings->packing,
        .shuffles = !settings->keeps_order,
        .seed = settings->seed,
    };
    return STATUS_OK;
}

enum status sft_read_data(struct sft *sft, struct error *error)
{
    struct sft_settings *settings = sft->settings;
    if (settings->max_length < 0) {
        size_t most = least_of(sft->config.most_positions, (size_t)settings->batch_tokens);
        settings->max_length = (int64_t)least_of(DEFAULT_MAX_LENGTH, most_of(most, 2));
    }
    if (settings->data != NULL || settings->is_synthetic) {
        TRY(read_corpus(sft, settings->data, &sft->training_corpus, &sft->training, error));
        sft->language.training = &sft->training;
    }
    if (settings->eval_data != NULL) {
        TRY(read_corpus(sft, settings->eval_data, &sft->held_out_corpus, &sft->held_out, error));
        sft->language.held_out = &sft->held_out;
    }
    return STATUS_OK;
}

/* One of several ranks may be dealt up to a sample more than its even part of a step. */
static void make_room_for(const struct feed *feed, size_t rank_count, struct fit_request *request)
{
    if (feed == NULL) {
        return;
    }
    size_t tokens = feed->rows_per_step * feed->max_length;
    if (feed->corpus != NULL && feed->corpus->counts.tokens < tokens) {
        tokens = feed->corpus->counts.tokens;
    }
    size_t longest = feed_longest(feed);
    size_t dealt = feed->corpus != NULL ? tokens / rank_count + longest
                                        : divide_up(feed->rows_per_step, rank_count) * longest;
    tokens = least_of(dealt, tokens);
    request->step_tokens = most_of(tokens, request->step_tokens);
    request->longest = most_of(longest, request->longest);
}

/* The ranks may have different room, and must all deal the samples alike. */
static enum status agree_on_least(struct mesh *mesh, size_t *value, struct error *error)
{
    size_t rank_count = (size_t)mesh_layout(mesh).rank_count;
    size_t *values = memory_allocate(rank_count, sizeof *values);
    enum status status = mesh_gather(mesh, value, sizeof *value, values, error);
    for (size_t rank = 0; status == STATUS_OK && rank < rank_count; rank++) {
        *value = least_of(values[rank], *value);
    }
    free(values);
    return status;
}

/* Only the first rank reads all of them, for their digest. */
static enum status load_weights(struct sft *sft, struct error *error)
{
    struct compute *compute = &sft->language.compute;
    struct digest *digest = &sft->weights_digest;
    progress_update(&sft->progress, "loading the weights", NAN);
    TRY(weights_load(&sft->language.decoder.parameters, compute, sft->weights,
                     mesh_rank(compute->mesh) == 0 ? digest : NULL, error));
    struct text hex = {0};
    text_append(&hex, digest->hex);
    enum status status = mesh_share(compute->mesh, 0, &hex, error);
    snprintf(digest->hex, sizeof digest->hex, "%s", text_string(&hex));
    text_destroy(&hex);
    return status;
}

static enum status place_model(struct sft *sft, size_t step_tokens, size_t longest,
                               struct error *error)
{
    struct sft_settings *settings = sft->settings;
    struct language *language = &sft->language;
    struct fit_request request = {
        .step_tokens = step_tokens,
        .row_tokens = (size_t)settings->max_length,
        .longest = longest,
        .pass_tokens = settings->pass_tokens > 0 ? (size_t)settings->pass_tokens : 0,
        .recompute = (enum recompute)settings->recompute,
    };
    size_t rank_count = (size_t)mesh_size(language->compute.mesh, AXIS_DATA);
    make_room_for(language->training, rank_count, &request);
    make_room_for(language->held_out, rank_count, &request);
    struct language_plan plan;
    TRY(fit_plan(language, &request, &plan, error));
    TRY(agree_on_least(language->compute.mesh, &plan.pass_tokens, error));
    settings->pass_tokens = (int64_t)plan.pass_tokens;
    TRY(venue_plan_peak(&sft->venue, language_measure(language, &plan).used_bytes, &sft->progress,
                        error));
    TRY(language_allocate(language, &plan, error));
    TRY(parameters_initialise(&language->decoder.parameters, &language->compute, settings->seed,
                              sft->weights != NULL, error));
    if (sft->weights != NULL) {
        TRY(load_weights(sft, error));
    }
    TRY(sft_projector_load(sft, error));
    return compute_wait(&language->compute, error);
}

/* What decides the model and the order of its data. The keys are for people, in an error. */
static json_object *identity_of(const struct sft *sft)
{
    const struct sft_settings *settings = sft->settings;
    const struct corpus *corpus = sft->training_corpus;
    json_object *identity = json_object_new_object();
    json_set_string(identity, "model",
                    settings->preset != NULL ? settings->preset : sft->weights_digest.hex);
    json_set_number(identity, "--max-length", (double)settings->max_length);
    json_set_string(identity, "tokenized data",
                    corpus != NULL ? corpus->token_digest.hex : "synthetic");
    json_set_string(identity, "--packing", packing_names[settings->packing]);
    json_set_flag(identity, "--no-shuffle", settings->keeps_order);
    json_set(identity, "--seed", json_object_new_uint64(settings->seed));
    json_set_string(identity, "--train", tuning_names[settings->tuning]);
    json_set_number(identity, "--lora-alpha", settings->lora_alpha);
    sft_projector_identify(sft, identity);
    return identity;
}

static uint64_t count_steps(struct sft *sft)
{
    const struct sft_settings *settings = sft->settings;
    if (settings->steps >= 0 && (settings->epochs < 0 || sft->training_corpus == NULL)) {
        return (uint64_t)settings->steps;
    }
    return feed_count_steps(&sft->training, settings->epochs > 0 ? (uint64_t)settings->epochs : 1,
                            settings->steps >= 0 ? (uint64_t)settings->steps : UINT64_MAX);
}

enum status sft_restore(struct sft *sft, struct error *error)
{
    struct loop *loop = &sft->loop;
    if (!sft->settings->resumes) {
        return STATUS_OK;
    }
    TRY(checkpoint_restore(sft->folder, loop->identity, loop->workload, &sft->progress,
                           &loop->state, error));
    if (loop->state.step == 0 && file_exists(path_join(sft->folder, MODEL_FOLDER).text)) {
        return FAIL(
            error, STATUS_BAD_INPUT,
            "%s holds a finished model and no checkpoint; start another run from that model",
            sft->folder);
    }
    if (loop->state.step > loop->step_count) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "the run has taken %" PRIu64 " steps, and these settings end it at %" PRIu64,
                    loop->state.step, loop->step_count);
    }
    return STATUS_OK;
}

enum status sft_read(struct sft *sft, struct error *error)
{
    TRY(sft_projector_read(sft, error));
    TRY(read_model(sft, error));
    TRY(sft_declare(sft, error));
    TRY(read_tokenizer(sft, error));
    TRY(sft_projector_frame(sft, error));
    return sft_read_data(sft, error);
}

enum status sft_open(struct sft *sft, struct error *error)
{
    sft->language.mesh = sft->mesh;
    TRY(venue_join(&sft->venue, sft->settings->device, sft->mesh, error));
    return sft_read(sft, error);
}

enum status sft_place(struct sft *sft, size_t step_tokens, size_t longest, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    TRY(place_model(sft, step_tokens, longest, error));
    sft->loop = (struct loop){
        .workload = &sft->language.workload,
        .optimizer = &sft->language.optimizer,
        .venue = &sft->venue,
        .progress = &sft->progress,
        .folder = sft->folder,
        .save_folder = sft->folder,
        .identity = identity_of(sft),
        .step_count = count_steps(sft),
        .evaluate_every = settings->evaluate_every > 0 ? (uint64_t)settings->evaluate_every : 0,
        .save_every = settings->save_every > 0 ? (uint64_t)settings->save_every : 0,
        .profile.settings = settings->profile,
        .kept_count = (uint64_t)settings->kept_count,
        .saves = !settings->saves_nothing,
        .saves_at_end =
            !settings->saves_nothing && (!settings->is_synthetic || settings->save_every > 0),
    };
    TRY(replicas_check_identity(sft->mesh, sft->loop.identity, error));
    return profile_settings_check(&settings->profile, sft->loop.step_count, error);
}

enum status sft_prepare(struct sft *sft, struct error *error)
{
    TRY(sft_open(sft, error));
    TRY(sft_place(sft, 0, 0, error));
    return sft_restore(sft, error);
}

void sft_destroy(struct sft *sft)
{
    progress_clear(&sft->progress);
    metrics_destroy(&sft->loop.metrics);
    json_object_put(sft->loop.identity);
    language_destroy(&sft->language);
    venue_close(&sft->venue);
    feed_destroy(&sft->training);
    feed_destroy(&sft->held_out);
    corpus_destroy(sft->training_corpus);
    corpus_destroy(sft->held_out_corpus);
    strings_destroy(&sft->lora_targets);
    sft_projector_destroy(&sft->projector);
    chat_encoder_destroy(sft->encoder);
    safetensors_close(sft->weights);
    config_destroy(&sft->config);
}
