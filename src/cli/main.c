#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/progress.h"
#include "base/secrets.h"
#include "base/suggest.h"
#include "cli/command.h"
#include "cli/help.h"

const struct command *const commands[] = {
    /* Measuring */
    &accept_command,
    &fabric_command,
    &ceiling_command,
    /* Training */
    &sft_command,
    &mt_prepare_command,
    &mt_train_command,
    &mt_translate_command,
    &mt_bleu_command,
    &sweep_command,
    &sweep_mt_command,
    &tokenize_command,
    /* Serving */
    &generate_command,
    &serve_command,
    /* Replaying and predicting traffic */
    &trace_audit_command,
    &trace_window_command,
    &trace_pair_command,
    &trace_replay_command,
    &trace_profile_command,
    &trace_simulate_command,
    &trace_compare_command,
    &trace_campaign_command,
    /* Learning from rewards */
    &rl_command,
    &wordle_data_command,
    &wordle_eval_command,
    /* Reading what other tools measured */
    &import_command,
    /* Judging and handing over */
    &judge_command,
    &diff_command,
    &report_command,
    &bundle_command,
    &verify_command,
    /* About the program */
    &specs_command,
    &manual_command,
    &completion_command,
    &worker_command,
    NULL,
};

static const struct command *command_named(const char *name)
{
    const struct command *const *command = commands;
    while (*command != NULL && !string_equal((*command)->name, name)) {
        command++;
    }
    return *command;
}

/* Takes the first two of `words` if they name a command, and else the first. */
static enum status find_command(int word_count, char **words, const struct command **command,
                                struct error *error)
{
    const char *name = words[0];
    *command = word_count > 1 ? command_named(path_format("%s %s", name, words[1]).text) : NULL;
    if (*command == NULL && strchr(name, ' ') == NULL) {
        *command = command_named(name);
    }
    if (*command != NULL) {
        return STATUS_OK;
    }
    struct path typed = word_count > 1 && help_is_family(name)
                            ? path_format("%s %s", name, words[1])
                            : path_format("%s", name);
    struct suggestion suggestion = {.typed = typed.text};
    for (size_t index = 0; commands[index] != NULL; index++) {
        if (commands[index]->summary != NULL) {
            suggestion_offer(&suggestion, commands[index]->name);
        }
    }
    error_format(error, "unknown command '%s' (assay --help lists them)", typed.text);
    suggestion_append(&suggestion, "", error);
    return STATUS_BAD_INPUT;
}

static enum status parse(struct invocation *invocation, void *settings, int word_count,
                         char **words, struct error *error)
{
    const struct command *command = invocation->command;
    struct option_group groups[3];
    size_t group_count = 0;
    if (command->options != NULL) {
        groups[group_count++] = (struct option_group){command->options, settings};
    }
    if (command->borrowed.options != NULL) {
        groups[group_count++] =
            (struct option_group){command->borrowed.options, invocation->borrowed_settings};
    }
    if (command->output_options != NULL) {
        groups[group_count++] = (struct option_group){command->output_options, &invocation->output};
    }
    TRY(options_parse(groups, group_count, word_count, words, &invocation->parsed, error));
    const struct strings *operands = &invocation->parsed.operands;
    if (operands->count > command->most_operands && !invocation->parsed.wants_help) {
        return FAIL(error, STATUS_BAD_INPUT, "unexpected '%s'; see assay %s --help",
                    operands->items[command->most_operands], command->name);
    }
    if (operands->count < command->least_operands && !invocation->parsed.wants_help) {
        return FAIL(error, STATUS_BAD_INPUT, "usage: assay %s %s; see assay %s --help",
                    command->name, command->operands, command->name);
    }
    return STATUS_OK;
}

/* The caller destroys them. */
static struct strings find_secrets(int word_count, char **words)
{
    struct strings secrets = {0};
    secrets_find_in_environment(&secrets);
    secrets_find_in_words(&secrets, &(struct strings){words, (size_t)word_count});
    return secrets;
}

static void note_command(int word_count, char **words, struct record *record)
{
    struct strings secrets = find_secrets(word_count, words);
    strings_add(&record->command, "assay");
    for (int index = 0; index < word_count; index++) {
        char *word = secrets_hide(&secrets, words[index]);
        strings_add(&record->command, word);
        free(word);
    }
    strings_destroy(&secrets);
}

/* `words` starts with the command's name. */
static enum status run_command(int word_count, char **words, enum exit_status *exit_status,
                               struct error *error)
{
    struct invocation invocation = {0};
    TRY(find_command(word_count, words, &invocation.command, error));
    int name_length = strchr(invocation.command->name, ' ') != NULL ? 2 : 1;
    if (invocation.command->redirect != NULL) {
        invocation.command =
            invocation.command->redirect(word_count - name_length, words + name_length);
    }
    invocation.borrowed_settings =
        memory_allocate(1, invocation.command->borrowed.settings_size + 1);
    void *settings = memory_allocate(1, invocation.command->settings_size + 1);
    invocation.settings = settings;
    invocation.record = record_create();
    json_set_string(invocation.record->environment, "assay_version", ASSAY_VERSION);
    note_command(word_count, words, invocation.record);
    enum status status =
        parse(&invocation, settings, word_count - name_length, words + name_length, error);
    if (status == STATUS_OK) {
        status = invocation.parsed.wants_help ? help_print_command(invocation.command, error)
                                              : invocation.command->run(&invocation, error);
    }
    *exit_status = invocation.exit_status;
    record_destroy(invocation.record);
    options_destroy(&invocation.parsed);
    free(invocation.borrowed_settings);
    free(settings);
    return status;
}

static enum status dispatch(int word_count, char **words, enum exit_status *exit_status,
                            struct error *error)
{
    static const char *const asks_for_help[] = {"--help", "-h", "help", NULL};
    if (word_count == 0) {
        *exit_status = EXIT_USAGE;
        return help_print_overview(NULL, error);
    }
    if (help_is_family(words[0]) &&
        (word_count == 1 || string_index(asks_for_help, words[1]) >= 0)) {
        *exit_status = word_count == 1 ? EXIT_USAGE : EXIT_PASS;
        return help_print_overview(words[0], error);
    }
    if (string_index(asks_for_help, words[0]) >= 0) {
        const struct command *command = NULL;
        if (word_count == 1 || (word_count == 2 && help_is_family(words[1]))) {
            return help_print_overview(word_count == 2 ? words[1] : NULL, error);
        }
        TRY(find_command(word_count - 1, words + 1, &command, error));
        return help_print_command(command, error);
    }
    if (string_equal(words[0], "--version")) {
        struct text version = {0};
        text_append(&version, "assay " ASSAY_VERSION "\n");
        return print_and_destroy(&version, error);
    }
    return run_command(word_count, words, exit_status, error);
}

/* If one were closed, the next file opened would take its number, and its output with it. */
static void occupy_standard_descriptors(void)
{
    int descriptor = 0;
    do {
        descriptor = open("/dev/null", O_RDWR);
    } while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close(descriptor);
}

int main(int argument_count, char **arguments)
{
    occupy_standard_descriptors();
    signal(SIGPIPE, SIG_IGN); /* these two then come back as errors from write() */
    signal(SIGXFSZ, SIG_IGN);
    struct error error;
    enum exit_status exit_status = EXIT_PASS;
    enum status status = dispatch(argument_count - 1, arguments + 1, &exit_status, &error);
    if (status == STATUS_OK) {
        return (int)exit_status;
    }
    struct strings secrets = find_secrets(argument_count - 1, arguments + 1);
    char *message = secrets_hide(&secrets, error.message);
    progress_say(&(struct progress){0}, "assay: %s", message);
    free(message);
    strings_destroy(&secrets);
    if (status == STATUS_BAD_INPUT) {
        return EXIT_USAGE;
    }
    return exit_status == EXIT_FAILED ? EXIT_FAILED : EXIT_INCOMPLETE;
}
