#include <math.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/training_options.h"
#include "comm/launcher.h"
#include "result/judge.h"
#include "tasks/translation/training.h"

static enum status train(struct invocation *invocation, struct mt_training *training,
                         const struct spec *spec, const struct run_folder *folder,
                         struct error *error)
{
    struct record *record = invocation->record;
    double started_s = clock_now_s();
    TRY(mt_training_prepare(training, error));
    TRY(invocation_describe(invocation, error));
    TRY(mt_training_describe(training, record, error));
    TRY(spec_store(spec, training->folder, record, error));
    TRY(mt_training_run(training, spec, record, error));
    record->duration_s = round(10 * (clock_now_s() - started_s)) / 10;
    record_judge(record, spec, training->folder);
    return invocation_finish(invocation, folder, error);
}

static enum status run_in(struct invocation *invocation, const struct run_folder *folder,
                          struct error *error)
{
    const struct mt_settings *settings = invocation->settings;
    struct spec *spec = NULL;
    TRY(spec_load(settings->spec, &spec, error));
    struct mt_training training = mt_training_start(settings, folder->path.text);
    enum status status = train(invocation, &training, spec, folder, error);
    mt_training_destroy(&training);
    spec_destroy(spec);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    struct mt_settings *settings = invocation->settings;
    const struct strings *operands = &invocation->parsed.operands;
    const char *out = invocation->output.out;
    struct launcher launcher;
    TRY(launcher_detect(&launcher, error));
    if (launcher.rank_count > 1) {
        return FAIL(error, STATUS_BAD_INPUT, "assay mt train runs on one device; start one rank");
    }
    settings->data.folder = operands->count > 0 ? operands->items[0] : NULL;
    TRY(mt_settings_resolve(settings, &invocation->parsed.pool, error));
    struct run_folder folder = {.lock = -1};
    enum status status = out != NULL && mt_training_goes_on_in(settings, out)
                             ? run_folder_reopen(out, &folder, error)
                             : run_folder_claim(out, "mt-train", &folder, error);
    if (status == STATUS_OK) {
        status = run_in(invocation, &folder, error);
    }
    run_folder_release(&folder);
    return status;
}

const struct command mt_train_command = {
    .name = "mt train",
    .operands = "[DATA_DIR]",
    .most_operands = 1,
    .summary = "train a translation Transformer, with fairseq-train's flags",
    .description =
        "Trains an encoder-decoder on a fairseq data folder, and validates and saves it after "
        "each\n"
        "epoch. A save folder that holds a checkpoint is resumed from. SIGTERM and Ctrl-C save "
        "one\n"
        "first. A flag of fairseq's that is not listed here is not implemented, and is refused.\n",
    .examples = "assay mt train data-bin --arch transformer_iwslt_de_en --lr 5e-4 "
                "--lr-scheduler inverse_sqrt --max-tokens 4096 --max-epoch 50 --save-dir models\n"
                "assay mt train --synthetic --lr 5e-4 --max-tokens 2560 --fp16\n",
    .options = mt_train_options,
    .output_options = output_options,
    .settings_size = sizeof(struct mt_settings),
    .run = run,
};
