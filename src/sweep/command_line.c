#include "sweep/command_line.h"

#include <stdlib.h>

#include "base/memory.h"

enum status command_line_parse(const struct training_command *command, json_object *flags,
                               struct command_line *line, struct error *error)
{
    struct strings *words = &line->words;
    for (size_t index = 0; index < command->operands->count; index++) {
        strings_add(words, command->operands->items[index]);
    }
    JSON_FOR_EACH (flag, flags) {
        json_object *value = json_member_value(flag);
        strings_add(words, path_format("--%s", json_member_key(flag)).text);
        if (!json_object_is_type(value, json_type_boolean)) {
            strings_add(words, json_object_get_string(value));
        }
    }
    line->settings = memory_allocate(1, command->kind->settings_size);
    TRY(options_parse(&(struct option_group){command->options, line->settings}, 1,
                      (int)words->count, words->items, &line->parsed, error));
    return command->kind->resolve(line->settings, &line->parsed, &line->device, error);
}

void command_line_destroy(struct command_line *line)
{
    strings_destroy(&line->words);
    options_destroy(&line->parsed);
    free(line->settings);
    *line = (struct command_line){0};
}

void command_line_spell(const struct training_command *command, const struct command_line *line,
                        struct text *text)
{
    struct text words = {0};
    strings_append_command(&line->words, &words);
    text_format(text, "assay %s %s", command->kind->command, text_string(&words));
    text_destroy(&words);
}
