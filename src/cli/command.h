/* A command of the program. A new one is a file here and a row in main.c. */
#pragma once

#include "base/options.h"
#include "result/run_folder.h"
#include "result/spec.h"

enum exit_status {
    EXIT_PASS = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_INCOMPLETE = 3,
};

/* The options that the commands which write a result share. */
struct output_settings {
    const char *out;
    bool json;
};

extern const struct option output_options[];

/* The rows, for a command that words --out in its own way. */
#define OUT_OPTION(value_name, help)                                                               \
    {                                                                                              \
        "out", OPTION_PATH, offsetof(struct output_settings, out), value_name, NULL, NULL, help    \
    }
#define JSON_OPTION                                                                                \
    {                                                                                              \
        "json", OPTION_FLAG, offsetof(struct output_settings, json), NULL, NULL, NULL,             \
            "print result.json, and nothing else, on standard output"                              \
    }

struct invocation {
    const struct command *command;
    void *settings; /* the command's own */
    void *borrowed_settings;
    struct output_settings output;
    struct parsed_options parsed;
    struct record *record;   /* so far it holds the command line and the version */
    const struct spec *spec; /* while a judged run (judged_run.h) is being filled */
    enum exit_status exit_status;
};

/* Another command's options, which a command takes too unless it has one of the same name. */
struct borrowed_options {
    const struct option *options;
    size_t settings_size;
    const char *const *unlisted; /* accepted, and left out of the help; NULL-terminated, or NULL */
};

struct command {
    const char *name;     /* one word, or two */
    const char *operands; /* as in the usage line */
    size_t least_operands;
    size_t most_operands;
    const char *summary; /* one line; NULL hides the command */
    const char *description;
    const char *examples;         /* a command a line */
    const struct option *options; /* may be NULL, like the next */
    const struct option *output_options;
    size_t settings_size;
    struct borrowed_options borrowed; /* may be empty */
    /* Picks the command that the words after the name are meant for; may be NULL. */
    const struct command *(*redirect)(int word_count, char *const *words);
    /* A failure is printed and decides the exit status; otherwise `exit_status` does. */
    enum status (*run)(struct invocation *invocation, struct error *error);
};

/* NULL-terminated. */
extern const struct command *const commands[];

extern const struct command accept_command;
extern const struct command fabric_command;
extern const struct command ceiling_command;
extern const struct command tokenize_command;
extern const struct command sft_command;
extern const struct command mt_prepare_command;
extern const struct command mt_train_command;
extern const struct command mt_translate_command;
extern const struct command mt_bleu_command;
extern const struct command generate_command;
extern const struct command serve_command;
extern const struct command trace_audit_command;
extern const struct command trace_window_command;
extern const struct command trace_pair_command;
extern const struct command trace_replay_command;
extern const struct command trace_profile_command;
extern const struct command trace_simulate_command;
extern const struct command trace_compare_command;
extern const struct command trace_campaign_command;
extern const struct command sweep_command;
extern const struct command sweep_mt_command;
extern const struct command rl_command;
extern const struct command wordle_data_command;
extern const struct command wordle_eval_command;
extern const struct command import_command;
extern const struct command judge_command;
extern const struct command diff_command;
extern const struct command report_command;
extern const struct command bundle_command;
extern const struct command verify_command;
extern const struct command specs_command;
extern const struct command manual_command;
extern const struct command completion_command;
extern const struct command worker_command;

/* Puts the options' values, the config file and the time of starting into the record. */
enum status invocation_describe(struct invocation *invocation, struct error *error);

/* Prints the record, as JSON or as a summary, and takes the exit status from its verdict. `folder`
 * is where it was published, or NULL. */
enum status invocation_show(struct invocation *invocation, const char *folder, struct error *error);

/* Publishes the record in its folder, then shows it. */
enum status invocation_finish(struct invocation *invocation, const struct run_folder *folder,
                              struct error *error);

/* Ends a run that began at `started_s`: notes how long it took, judges it, and finishes. */
enum status invocation_conclude(struct invocation *invocation, const struct spec *spec,
                                const struct run_folder *folder, double started_s,
                                struct error *error);

/* Writes to standard output, and destroys the text. */
enum status print_and_destroy(struct text *text, struct error *error);
