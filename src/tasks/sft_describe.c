/* What a fine-tuning run says of itself before its first step. */
#include <inttypes.h>

#include "base/memory.h"
#include "tasks/fit.h"
#include "tasks/sft.h"

static void add(const struct sft *sft, struct record *record, const char *name, double value,
                const char *unit, const char *detail)
{
    struct measurement measurement = {.name = name,
                                      .subject = venue_run_subject(&sft->venue),
                                      .value = value,
                                      .unit = unit,
                                      .detail = detail};
    record_add_measurement(record, &measurement);
}

/* Both on the terminal now, and in the report. */
static void note(struct sft *sft, struct record *record, struct path sentence)
{
    progress_say(&sft->progress, "%s", sentence.text);
    record_add_note(record, "%s", sentence.text);
}

static void note_losses(struct sft *sft, struct record *record, const char *name,
                        const struct corpus_counts *counts)
{
    const struct {
        const char *what;
        uint64_t count;
    } losses[] = {
        {"samples with nothing to learn are left out", counts->empty},
        {"turns lose their reasoning, which the chat template does not write",
         counts->lost_reasoning},
        {"turns lose their tool calls, which the chat template does not write",
         counts->lost_tool_calls},
    };
    for (size_t index = 0; index < COUNT_OF(losses); index++) {
        if (losses[index].count > 0) {
            note(sft, record,
                 path_format("In %s, %" PRIu64 " %s.", name, losses[index].count,
                             losses[index].what));
        }
    }
}

static void describe_inputs(struct sft *sft, struct record *record, const char *stem,
                            const char *name, const struct corpus_counts *counts)
{
    add(sft, record, path_format("%s.characters", stem).text, (double)counts->characters, "", NULL);
    add(sft, record, path_format("%s.unknown_characters", stem).text,
        (double)counts->unknown_characters, "", NULL);
    if (counts->unknown_characters > 0) {
        note(sft, record,
             path_format("In %s, %" PRIu64 " of %" PRIu64 " input characters are not in the "
                         "encoder's vocabulary, and are read as its unknown token.",
                         name, counts->unknown_characters, counts->characters));
    }
}

static struct path describe_limit(const struct sft *sft)
{
    if (sft->language.projection == NULL) {
        return path_format("%" PRId64 " tokens", sft->settings->max_length);
    }
    return path_format("%" PRId64 " tokens or %zu input characters", sft->settings->max_length,
                       sft->projector.frame.most_characters);
}

static void describe_corpus(struct sft *sft, struct record *record, const char *stem,
                            const char *path, const struct corpus *corpus)
{
    const struct corpus_counts *counts = &corpus->counts;
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"rows", counts->rows},           {"samples", corpus->sample_count},
        {"tokens", counts->tokens},       {"supervised_tokens", counts->supervised_tokens},
        {"empty", counts->empty},         {"dropped", counts->dropped},
        {"truncated", counts->truncated}, {"split", counts->split},
        {"longest", counts->longest},
    };
    for (size_t index = 0; index < COUNT_OF(figures); index++) {
        add(sft, record, path_format("%s.%s", stem, figures[index].name).text,
            (double)figures[index].value, "", NULL);
    }
    record_add_input(record, &(struct input){path, corpus->file_digest.hex});
    progress_say(&sft->progress, "%s: %zu samples (%s), %" PRIu64 " tokens, %" PRIu64 " supervised",
                 path_name(path), corpus->sample_count, corpus->format, counts->tokens,
                 counts->supervised_tokens);
    if (counts->truncated + counts->dropped > 0) {
        note(sft, record,
             path_format("Samples of %s over %s: %" PRIu64 " cut short, %" PRIu64
                         " left out. The longest has %" PRIu64 ".",
                         path_name(path), describe_limit(sft).text, counts->truncated,
                         counts->dropped, counts->longest));
    }
    note_losses(sft, record, path_name(path), counts);
    if (sft->language.projection != NULL) {
        describe_inputs(sft, record, stem, path_name(path), counts);
    }
}

static enum status describe_encoder(struct sft *sft, struct record *record, struct error *error)
{
    const struct encoder_source *source = &sft->projector.encoder;
    json_object *encoder = json_add_object(record->environment, "encoder");
    json_set_string(encoder, "name", sft->settings->encoder);
    json_set_string(encoder, "weights_sha256", source->weights != NULL ? source->digest.hex : NULL);
    add(sft, record, "encoder.parameters",
        (double)parameters_total_length(&sft->language.projection->encoder.parameters, false), "",
        NULL);
    if (sft->encoder == NULL) {
        note(sft, record, path_format("Without a --tokenizer, each byte of a target is a token."));
    }
    if (source->is_preset) {
        note(sft, record,
             path_format("The encoder %s is a preset, with random weights.", source->name.text));
        return STATUS_OK;
    }
    return record_add_file(record, path_join(sft->settings->encoder, CONFIG_FILE).text, error);
}

static enum status describe_model(struct sft *sft, struct record *record, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    const struct parameters *parameters = &sft->language.decoder.parameters;
    json_object *model = json_add_object(record->environment, "model");
    json_set_string(model, "name", settings->preset != NULL ? settings->preset : settings->model);
    json_set_string(model, "family", sft->config.family);
    json_set_string(model, "commit", *sft->model.commit != '\0' ? sft->model.commit : NULL);
    json_set_string(model, "weights_sha256", sft->weights != NULL ? sft->weights_digest.hex : NULL);
    add(sft, record, "model.parameters", (double)parameters_total_length(parameters, false), "",
        NULL);
    add(sft, record, "model.trainable_parameters",
        (double)parameters_total_length(sft->language.workload.parameters, true), "", NULL);
    if (sft->language.projection != NULL) {
        TRY(describe_encoder(sft, record, error));
    }
    if ((size_t)settings->max_length > sft->config.most_positions) {
        note(sft, record,
             path_format("--max-length is beyond the model's %zu positions.",
                         sft->config.most_positions));
    }
    if (settings->chat_template != NULL) {
        TRY(record_add_file(record, settings->chat_template, error));
    }
    if (settings->model == NULL) {
        return STATUS_OK;
    }
    return record_add_file(record, path_join(sft->model.folder.text, CONFIG_FILE).text, error);
}

static void describe_plan(struct sft *sft, struct record *record)
{
    const struct sft_settings *settings = sft->settings;
    const struct arena *arena = &sft->language.arena;
    struct text sizes = {0};
    fit_describe(arena, &sizes);
    add(sft, record, "train.planned_memory", (double)arena->used_bytes / GIB, "GiB",
        text_string(&sizes));
    text_destroy(&sizes);
    venue_describe_peak(&sft->venue, record);
    if (sft->language.training == NULL) {
        return;
    }
    double efficiency = 100 * feed_efficiency(&sft->training);
    add(sft, record, "packing.efficiency", efficiency, "%", packing_names[settings->packing]);
    progress_say(&sft->progress,
                 "%" PRIu64 " step%s of %zu x %" PRId64
                 " tokens, %.1f%% full, in passes of %" PRId64 "; %s, %.3g GiB on %s",
                 sft->loop.step_count, sft->loop.step_count == 1 ? "" : "s",
                 sft->training.rows_per_step, settings->max_length, efficiency,
                 settings->pass_tokens, number_format_names[settings->precision],
                 (double)arena->used_bytes / GIB, sft->venue.subject.model);
}

enum status sft_describe(struct sft *sft, struct record *record, struct error *error)
{
    const struct sft_settings *settings = sft->settings;
    venue_describe(&sft->venue, record);
    TRY(describe_model(sft, record, error));
    if (sft->training_corpus != NULL) {
        describe_corpus(sft, record, "data", settings->data, sft->training_corpus);
    }
    if (sft->held_out_corpus != NULL) {
        describe_corpus(sft, record, "eval_data", settings->eval_data, sft->held_out_corpus);
    }
    describe_plan(sft, record);
    if (sft->loop.state.step > 0) {
        note(sft, record, path_format("Resumed after step %" PRIu64 ".", sft->loop.state.step));
    } else if (settings->resumes) {
        progress_say(&sft->progress, "There is no checkpoint yet, so the run starts from step 1.");
    }
    return STATUS_OK;
}
