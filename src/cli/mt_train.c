#include "cli/training_job.h"
#include "cli/training_options.h"
#include "tasks/translation/training.h"

static enum status describe(struct training_job *job, struct mt_training *training,
                            struct error *error)
{
    TRY(invocation_describe(job->invocation, error));
    return mt_training_describe(training, job->invocation->record, error);
}

static enum status run_stage(void *training, const struct spec *spec, struct record *record,
                             struct error *error)
{
    return mt_training_run(training, spec, record, error);
}

static enum status train(struct training_job *job, struct mt_training *training,
                         struct error *error)
{
    TRY(mesh_regroup(job->mesh, mt_training_prepare(training, error), error));
    TRY(mesh_regroup(job->mesh, describe(job, training, error), error));
    return training_job_train(job, &(struct training_stage){&training->loop, run_stage, training},
                              error);
}

static enum status resolve(struct training_job *job, struct error *error)
{
    struct parsed_options *parsed = &job->invocation->parsed;
    struct mt_settings *settings = job->invocation->settings;
    settings->data.folder = parsed->operands.count > 0 ? parsed->operands.items[0] : NULL;
    TRY(mt_settings_resolve(settings, &job->launcher, &parsed->pool, error));
    return training_job_configure(job, &settings->ranks, settings->spec, error);
}

static enum status run_rank(struct training_job *job, struct error *error)
{
    const struct mt_settings *settings = job->invocation->settings;
    const char *out = job->invocation->output.out;
    TRY(mesh_regroup(job->mesh, resolve(job, error), error));
    bool goes_on = out != NULL && mt_training_goes_on_in(settings, out);
    TRY(training_job_take_folder(job, out, "mt-train", goes_on, error));
    struct mt_training training = mt_training_start(settings, job->folder.path.text, job->mesh);
    enum status status = train(job, &training, error);
    mt_training_destroy(&training);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    return training_job_run(invocation, run_rank, error);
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
