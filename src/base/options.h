/* One table of options per command drives its flags, `--config` keys, help, manual page, shell
 * completion and the `settings` of its result. */
#pragma once

#include <stddef.h>

#include "base/pool.h"

/* Each names the C type of the field that it fills. */
enum option_type {
    OPTION_FLAG,   /* bool */
    OPTION_TEXT,   /* const char *, NULL when not given */
    OPTION_PATH,   /* the same, completed as a file name */
    OPTION_LIST,   /* the same: names joined by commas; it may be given several times */
    OPTION_PHRASE, /* the same, such as {"a": 1, "b": 2}, even if a shell has split it into words */
    OPTION_OPTIONAL, /* the same, but the flag alone gives "true" */
    OPTION_CHOICE,   /* int: the position in `choices`, or -1 when not given */
    OPTION_SECONDS,  /* double above zero, or 0 when not given; "90", "90s", "30m" or "2h" */
    OPTION_UNSIGNED, /* uint64_t */
    OPTION_COUNT,    /* int64_t from zero up, or -1 when not given */
    OPTION_NUMBER,   /* double from zero up, or NaN when not given */
    OPTION_LETTER,   /* no field: a one-letter flag for the option in the next row */
};

struct option {
    const char *name; /* without the dashes; NULL ends a table */
    enum option_type type;
    size_t offset;              /* of the field in the command's settings */
    const char *value_name;     /* shown in help; NULL for flags and choices */
    const char *default_value;  /* as a user would type it; may be NULL */
    const char *const *choices; /* NULL-terminated, for OPTION_CHOICE */
    const char *help;
};

/* A table and the struct that it fills. */
struct option_group {
    const struct option *options;
    void *settings;
};

/* Start it as `{0}`. It owns the strings that the settings point to. */
struct parsed_options {
    struct strings operands;
    const char *config_path; /* NULL without --config */
    struct strings given;    /* the names of the options that a flag or a config has set */
    bool wants_help;
    struct pool pool;
};

/* Fills the groups from defaults, then `--config FILE`, then flags. `--config` and `--help` are
 * understood for every command. */
enum status options_parse(const struct option_group *groups, size_t group_count, int word_count,
                          char *const *words, struct parsed_options *parsed, struct error *error);

/* Reads one more config file, for the options that are not given yet. */
enum status options_complete(const struct option_group *groups, size_t group_count,
                             const char *path, struct parsed_options *parsed, struct error *error);

void options_destroy(struct parsed_options *parsed);

bool options_have(const struct option *options, const char *name);

/* Adds the group's values to a JSON object, keyed by option name. */
void options_to_json(const struct option_group *group, json_object *settings);

/* Appends the option as it is typed: "--level quick|standard|full", or for a letter and its
 * option "-n, --iters N". */
void option_describe_usage(const struct option *option, struct text *usage);
