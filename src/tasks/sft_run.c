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
    struct path command =
        path_format("assay %s --resume %s", record->command.items[1], sft->folder);
    struct session session = {&sft->loop, export_model, sft, command.text};
    return session_run(&session, spec, record, error);
}
