#include "tasks/sft_run.h"

#include "tasks/session.h"

static enum status export_model(void *context, struct record *record, struct error *error)
{
    struct sft *sft = context;
    if (sft->loop.step_count > 0 && sft->loop.saves) {
        TRY(sft_export(sft, error));
        record_add_note(record, "The model is in %s.", path_join(sft->folder, MODEL_FOLDER).text);
    }
    return STATUS_OK;
}

enum status sft_run(struct sft *sft, const struct spec *spec, struct record *record,
                    struct error *error)
{
    struct strings words = {0};
    struct text command = {0};
    strings_add(&words, sft->folder);
    text_format(&command, "assay %s --resume ", record->command.items[1]);
    strings_append_command(&words, &command);
    strings_destroy(&words);
    struct session session = {&sft->loop, export_model, sft,
                              pool_take_text(&record->pool, &command)};
    return session_run(&session, spec, record, error);
}
