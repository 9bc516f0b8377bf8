#include "cli/training_options.h"
#include "cli/tuning_job.h"
#include "tasks/sft_run.h"

static enum status describe(struct training_job *job, struct sft *sft, struct error *error)
{
    struct record *record = job->invocation->record;
    TRY(invocation_describe(job->invocation, error));
    TRY(sft_describe(sft, record, error));
    return tuning_job_store(job, error);
}

static enum status run_stage(void *sft, const struct spec *spec, struct record *record,
                             struct error *error)
{
    return sft_run(sft, spec, record, error);
}

static enum status train(struct training_job *job, struct sft *sft, struct error *error)
{
    TRY(mesh_regroup(job->mesh, sft_prepare(sft, error), error));
    TRY(mesh_regroup(job->mesh, describe(job, sft, error), error));
    return training_job_train(job, &(struct training_stage){&sft->loop, run_stage, sft}, error);
}

static enum status resolve(struct training_job *job, struct error *error)
{
    struct sft_settings *settings = job->invocation->settings;
    TRY(tuning_job_recall(job, settings, error));
    TRY(sft_settings_resolve(settings, error));
    return training_job_configure(job, &settings->ranks, settings->spec, error);
}

static enum status run_rank(struct training_job *job, struct error *error)
{
    TRY(tuning_job_take_folder(job, job->invocation->settings, error));
    TRY(mesh_regroup(job->mesh, resolve(job, error), error));
    struct sft sft = tuning_job_start(job, job->invocation->settings);
    enum status status = train(job, &sft, error);
    sft_destroy(&sft);
    return status;
}

static enum status run(struct invocation *invocation, struct error *error)
{
    return training_job_run(invocation, run_rank, error);
}

const struct command sft_command = {
    .name = "sft",
    .operands = "[RUN]",
    .most_operands = 1,
    .summary = "fine-tune a language model, from chats to a Hugging Face folder",
    .description =
        "Trains a model, or LoRA adapters for it, on the assistant's turns of chats. The model is\n"
        "written to model/ in the run folder, and the figures of each step to metrics.jsonl.\n"
        "SIGTERM and Ctrl-C save a checkpoint first.\n",
    .examples =
        "assay sft --model HuggingFaceTB/SmolLM2-135M-Instruct --data chats.jsonl --out run\n"
        "assay sft --model Qwen/Qwen3-1.7B --data chats.jsonl --train lora --epochs 2\n"
        "assay sft --model run/model --eval-data held-out.jsonl --steps 0\n"
        "assay sft --preset qwen3-1.7b --synthetic --steps 20 --no-save\n"
        "assay sft --model Qwen/Qwen3-8B --train projector --encoder rna-bert --data rna.fasta\n"
        "mpirun -np 8 assay sft --model Qwen/Qwen3-8B --data chats.jsonl --fsdp 8\n"
        "assay sft --resume run\n",
    .options = sft_options,
    .output_options = output_options,
    .settings_size = sizeof(struct sft_settings),
    .run = run,
};
