#include <string.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/training_options.h"
#include "comm/launcher.h"
#include "result/judge.h"
#include "sweep/sweep.h"
#include "tasks/sft_settings.h"
#include "tasks/translation/settings.h"

/* The training command's flags that were given, less those that a sweep has no use for. */
static json_object *borrowed_flags(struct invocation *invocation)
{
    const struct command *command = invocation->command;
    const struct strings *given = &invocation->parsed.given;
    json_object *flags = pool_take_json(&invocation->parsed.pool, json_object_new_object());
    json_object *values = pool_take_json(&invocation->parsed.pool, json_object_new_object());
    options_to_json(
        &(struct option_group){command->borrowed.options, invocation->borrowed_settings}, values);
    for (size_t index = 0; index < given->count; index++) {
        const char *name = given->items[index];
        json_object *value = json_get(values, name);
        bool is_off =
            json_object_is_type(value, json_type_boolean) && !json_object_get_boolean(value);
        if (string_index(command->borrowed.unlisted, name) >= 0) {
            record_add_note(invocation->record, "--%s is set aside: a sweep has no use for it.",
                            name);
        } else if (!is_off && !options_have(command->options, name)) {
            json_set(flags, name, json_object_get(value));
        }
    }
    /* A plan needs no more of the data than a length, unless it has a projector's inputs. */
    const struct sweep_settings *settings = invocation->settings;
    if (settings->only_plans && json_get(flags, "data") == NULL &&
        json_get(flags, "encoder") == NULL && invocation->parsed.operands.count == 0) {
        json_set_flag(flags, "synthetic", true);
    }
    return flags;
}

static enum status measure(struct invocation *invocation, struct sweep *sweep,
                           const struct run_folder *folder, struct error *error)
{
    struct record *record = invocation->record;
    double started_s = clock_now_s();
    json_merge(record->settings, sweep->command.flags);
    TRY(invocation_describe(invocation, error));
    TRY(sweep_prepare(sweep, error));
    TRY(spec_store(sweep->spec, sweep->folder, record, error));
    TRY(sweep_run(sweep, error));
    return invocation_conclude(invocation, sweep->spec, folder, started_s, error);
}

static enum status run_job(struct invocation *invocation, const struct job_kind *kind,
                           struct error *error)
{
    struct launcher launcher;
    TRY(launcher_detect(&launcher, error));
    if (launcher.rank_count > 1) {
        return FAIL(error, STATUS_BAD_INPUT, "assay sweep measures one device; start one rank");
    }
    struct run_folder folder = {.lock = -1};
    struct spec *spec = NULL;
    struct sweep sweep = {
        .settings = invocation->settings,
        .command = {kind, invocation->command->borrowed.options, &invocation->parsed.operands,
                    borrowed_flags(invocation)},
        .folder = folder.path.text,
        .record = invocation->record,
    };
    enum status status = sweep_settings_resolve(invocation->settings, kind->usual_batches, error);
    if (status == STATUS_OK) {
        status = spec_load(json_get_string(sweep.command.flags, "spec"), &spec, error);
        sweep.spec = spec;
    }
    if (status == STATUS_OK) {
        status = run_folder_claim(invocation->output.out, "sweep", &folder, error);
    }
    if (status == STATUS_OK) {
        status = measure(invocation, &sweep, &folder, error);
    }
    sweep_destroy(&sweep);
    run_folder_release(&folder);
    spec_destroy(spec);
    sweep_settings_destroy(invocation->settings);
    return status;
}

static enum status run_sft(struct invocation *invocation, struct error *error)
{
    return run_job(invocation, &sft_job_kind, error);
}

static enum status run_translation(struct invocation *invocation, struct error *error)
{
    return run_job(invocation, &translation_job_kind, error);
}

/* A flag that only `mt train` has, or a data folder, says as much as the word `mt`. */
static const struct command *redirect(int word_count, char *const *words)
{
    bool translates = word_count > 0 && words[0][0] != '-';
    for (int index = 0; index < word_count; index++) {
        const char *word = words[index] + strspn(words[index], "-");
        struct path name = path_format("%.*s", (int)strcspn(word, "="), word);
        if (word != words[index] &&
            options_have(sft_options, name.text) != options_have(mt_train_options, name.text)) {
            translates = options_have(mt_train_options, name.text);
            break;
        }
    }
    return translates ? &sweep_mt_command : &sweep_command;
}

const struct command sweep_command = {
    .name = "sweep",
    .operands = "",
    .summary = "find the batch and settings that fine-tune fastest, and what fits",
    .description =
        "Times steps of assay sft at each batch, and at each mix of the listed settings, on "
        "samples\n"
        "of like length. It ends with the command that runs the best of them. It takes the flags "
        "of\n"
        "assay sft, and hands those that change no step on to that command. With the flags of\n"
        "mt train it is assay sweep mt.\n",
    .examples =
        "assay sweep --model Qwen/Qwen3-1.7B --data chats.jsonl\n"
        "assay sweep --preset qwen3-1.7b --synthetic --batches 4,8,16 --recompute none,full\n"
        "assay sweep --preset qwen3-8b --train lora --batches auto --plan --memory 80GiB\n"
        "assay sweep --preset qwen3-8b --max-length 8192 --plan --gpus 64 --fabric fabric-run\n",
    .options = sweep_options,
    .borrowed = {sft_options, sizeof(struct sft_settings), sweep_unlisted_options},
    .output_options = output_options,
    .settings_size = sizeof(struct sweep_settings),
    .redirect = redirect,
    .run = run_sft,
};

const struct command sweep_mt_command = {
    .name = "sweep mt",
    .operands = "[DATA_DIR]",
    .most_operands = 1,
    .summary = "the same for a translation Transformer",
    .description =
        "Times updates of assay mt train at each batch, and at each mix of the listed settings, "
        "on\n"
        "pairs of like length. It ends with the command that runs the best of them. It takes the\n"
        "flags of assay mt train, and hands those that change no update on to that command.\n",
    .examples = "assay sweep mt data-bin --arch transformer_iwslt_de_en --precision fp32,fp16\n"
                "assay sweep mt --synthetic --batches 64,128,256 --accumulation 1,2\n",
    .options = sweep_mt_options,
    .borrowed = {mt_train_options, sizeof(struct mt_settings), sweep_unlisted_options},
    .output_options = output_options,
    .settings_size = sizeof(struct sweep_settings),
    .run = run_translation,
};
