#include "cli/help.h"

#include <string.h>

enum {
    USAGE_WIDTH = 20,
};

static bool is_hidden(const struct command *borrower, const char *name)
{
    if (borrower == NULL) {
        return false;
    }
    const char *const *unlisted = borrower->borrowed.unlisted;
    return options_have(borrower->options, name) ||
           (unlisted != NULL && string_index(unlisted, name) >= 0);
}

/* `borrower` is NULL for a command's own rows. */
static void visit_rows(const struct option *option, const struct command *borrower,
                       option_visitor *visit, struct text *text)
{
    for (; option != NULL && option->name != NULL; option++) {
        struct text usage = {0};
        option_describe_usage(option, &usage);
        option += option->type == OPTION_LETTER;
        if (!is_hidden(borrower, option->name)) {
            visit(option, text_string(&usage), text);
        }
        text_destroy(&usage);
    }
}

void help_visit_options(const struct command *command, option_visitor *visit, struct text *text)
{
    static const struct option config[] = {
        {"config", OPTION_PATH, 0, "FILE.yaml", NULL, NULL,
         "read options from a file, with the same names; flags win"},
        {0},
    };
    static const struct option help[] = {
        {"help", OPTION_FLAG, 0, NULL, NULL, NULL, "show this help"},
        {0},
    };
    visit_rows(command->options, NULL, visit, text);
    visit_rows(command->borrowed.options, command, visit, text);
    visit_rows(command->output_options, NULL, visit, text);
    bool has_options = command->options != NULL || command->output_options != NULL;
    visit_rows(has_options ? config : NULL, NULL, visit, text);
    visit_rows(help, NULL, visit, text);
}

static void describe_option(const struct option *option, const char *usage, struct text *help)
{
    if (strlen(usage) > USAGE_WIDTH) {
        text_format(help, "  %s\n", usage);
        usage = "";
    }
    text_format(help, "  %-*s  %s", USAGE_WIDTH, usage, option->help);
    if (option->default_value != NULL) {
        text_format(help, " (default: %s)", option->default_value);
    }
    text_append(help, "\n");
}

enum status help_print_command(const struct command *command, struct error *error)
{
    struct text help = {0};
    struct strings examples = {0};
    text_format(&help, "Usage: assay %s %s%s[OPTIONS]\n\n%s\nOptions:\n", command->name,
                command->operands, *command->operands != '\0' ? " " : "", command->description);
    help_visit_options(command, describe_option, &help);
    strings_split(&examples, command->examples, "\n");
    text_append(&help, examples.count > 0 ? "\nExamples:\n" : "");
    for (size_t index = 0; index < examples.count; index++) {
        text_format(&help, "  %s\n", examples.items[index]);
    }
    text_append(&help, "\n" EXIT_STATUS_HELP);
    strings_destroy(&examples);
    return print_and_destroy(&help, error);
}

static bool is_in_family(const struct command *command, const char *family)
{
    return string_starts_with(command->name, family) && command->name[strlen(family)] == ' ';
}

bool help_is_family(const char *name)
{
    bool has_members = false;
    for (size_t index = 0; commands[index] != NULL; index++) {
        if (string_equal(commands[index]->name, name)) {
            return false;
        }
        has_members |= is_in_family(commands[index], name);
    }
    return has_members;
}

enum status help_print_overview(const char *family, struct error *error)
{
    struct text help = {0};
    if (family == NULL) {
        text_append(&help, "assay: " PROGRAM_SUMMARY "\n\nUsage: assay COMMAND [OPTIONS]\n");
    } else {
        text_format(&help, "Usage: assay %s COMMAND [OPTIONS]\n", family);
    }
    text_append(&help, "\nCommands:\n");
    for (size_t index = 0; commands[index] != NULL; index++) {
        const struct command *command = commands[index];
        if (command->summary != NULL && (family == NULL || is_in_family(command, family))) {
            text_format(&help, "  %-15s %s\n", command->name, command->summary);
        }
    }
    if (family == NULL) {
        text_append(
            &help,
            "\nStart with: assay accept --level quick\n"
            "assay COMMAND --help gives options and examples; assay --version the version.\n");
    } else {
        text_format(&help, "\nassay %s COMMAND --help gives options and examples.\n", family);
    }
    return print_and_destroy(&help, error);
}
