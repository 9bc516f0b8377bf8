#include "base/options.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/duration.h"
#include "base/home.h"
#include "base/number.h"
#include "base/suggest.h"
#include "base/yaml.h"

struct parser {
    const struct option_group *groups;
    size_t group_count;
    struct parsed_options *parsed;
    struct error *error;
};

/* An option, and where its value goes. */
struct target {
    const struct option *option;
    void *field;
};

static struct target target_of(const struct option_group *group, const struct option *option)
{
    return (struct target){option, (char *)group->settings + option->offset};
}

static enum status find(struct parser *parser, const char *name, const char *dashes,
                        struct target *target)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t index = 0; index < parser->group_count; index++) {
        const struct option_group *group = &parser->groups[index];
        for (const struct option *option = group->options; option->name != NULL; option++) {
            if (string_equal(option->name, name)) {
                *target = target_of(group, option->type == OPTION_LETTER ? option + 1 : option);
                return STATUS_OK;
            }
            if (option->type != OPTION_LETTER) {
                suggestion_offer(&suggestion, option->name);
            }
        }
    }
    if (*dashes != '\0') {
        suggestion_offer(&suggestion, "config");
        suggestion_offer(&suggestion, "help");
    }
    error_format(parser->error, "unknown option '%s%s'", dashes, name);
    suggestion_append(&suggestion, dashes, parser->error);
    return STATUS_BAD_INPUT;
}

static enum status parse_flag(const char *value, bool *flag, struct error *error)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t index = 0; index < COUNT_OF(spellings); index++) {
        if (strcasecmp(value, spellings[index]) == 0) {
            *flag = index % 2 == 1;
            return STATUS_OK;
        }
    }
    return FAIL(error, STATUS_BAD_INPUT, "expected true or false, not '%s'", value);
}

static enum status parse_seconds(const char *value, double *seconds, struct error *error)
{
    if (!duration_parse(value, seconds) || *seconds == 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "expected a time above zero and under a year, such as 90, 30m or 2h, not '%s'",
                    value);
    }
    return STATUS_OK;
}

static enum status parse_count(const char *value, int64_t *count, struct error *error)
{
    uint64_t number = 0;
    if (!number_parse_unsigned(value, &number) || number > INT32_MAX) {
        return FAIL(error, STATUS_BAD_INPUT, "expected a whole number up to %d, not '%s'",
                    INT32_MAX, value);
    }
    *count = (int64_t)number;
    return STATUS_OK;
}

/* The default is known by its address: the first name that a user gives replaces it. */
static const char *extend_list(struct pool *pool, struct target target, const char *value)
{
    const char *earlier = *(const char **)target.field;
    if (value == target.option->default_value) {
        return value;
    }
    bool is_first = earlier == NULL || earlier == target.option->default_value;
    return is_first ? pool_copy(pool, value) : pool_format(pool, "%s,%s", earlier, value);
}

static enum status parse_value(struct parser *parser, struct target target, const char *value)
{
    struct error *error = parser->error;
    struct pool *pool = &parser->parsed->pool;
    const char **string = target.field;
    if (*value == '\0') {
        return FAIL(error, STATUS_BAD_INPUT, "the value is empty");
    }
    switch (target.option->type) {
    case OPTION_FLAG:
        return parse_flag(value, target.field, error);
    case OPTION_SECONDS:
        return parse_seconds(value, target.field, error);
    case OPTION_UNSIGNED:
        if (!number_parse_unsigned(value, target.field)) {
            return FAIL(error, STATUS_BAD_INPUT, "expected a whole number, not '%s'", value);
        }
        return STATUS_OK;
    case OPTION_COUNT:
        return parse_count(value, target.field, error);
    case OPTION_NUMBER:
        if (!number_parse(value, target.field) || *(double *)target.field < 0) {
            return FAIL(error, STATUS_BAD_INPUT, "expected a number from zero up, not '%s'", value);
        }
        return STATUS_OK;
    case OPTION_CHOICE:
        *(int *)target.field = choice_index(target.option->choices, value);
        if (*(int *)target.field < 0) {
            return suggest_among("value", value, target.option->choices, error);
        }
        return STATUS_OK;
    case OPTION_LIST:
    case OPTION_PHRASE:
        *string = extend_list(pool, target, value);
        return STATUS_OK;
    case OPTION_TEXT:
    case OPTION_OPTIONAL:
        *string = pool_copy(pool, value);
        return STATUS_OK;
    case OPTION_PATH:
        *string = pool_copy(pool, home_expand(value).text);
        return STATUS_OK;
    case OPTION_LETTER:
        break;
    }
    return STATUS_OK;
}

static enum status assign(struct parser *parser, struct target target, const char *dashes,
                          const char *value)
{
    enum status status = parse_value(parser, target, value);
    if (status != STATUS_OK) {
        error_prefix(parser->error, "%s%s", dashes, target.option->name);
    }
    return status;
}

static enum status apply_defaults(struct parser *parser)
{
    for (size_t index = 0; index < parser->group_count; index++) {
        const struct option_group *group = &parser->groups[index];
        for (const struct option *option = group->options; option->name != NULL; option++) {
            struct target target = target_of(group, option);
            if (option->default_value != NULL) {
                TRY(assign(parser, target, "--", option->default_value));
            } else if (option->type == OPTION_CHOICE) {
                *(int *)target.field = -1;
            } else if (option->type == OPTION_COUNT) {
                *(int64_t *)target.field = -1;
            } else if (option->type == OPTION_NUMBER) {
                *(double *)target.field = NAN;
            }
        }
    }
    return STATUS_OK;
}

/* A shell that has lost a phrase's quotes splits it at its spaces, or else expands its braces into
 * one word for each "key:value". */
static bool continues_phrase(const char *phrase, const char *word)
{
    if (string_starts_with(word, "--")) {
        return false;
    }
    if (strpbrk(phrase, "{([") != NULL) {
        return strpbrk(phrase, "})]") == NULL;
    }
    return strchr(phrase, ':') != NULL && strchr(word, ':') != NULL;
}

static const char *join_phrase(struct pool *pool, const char *phrase, int word_count,
                               char *const *words, int *position)
{
    while (*position + 1 < word_count && continues_phrase(phrase, words[*position + 1])) {
        *position += 1;
        phrase = pool_format(pool, "%s %s", phrase, words[*position]);
    }
    return phrase;
}

/* Reads the flag at `*position`, and moves past its value if that is the next word. */
static enum status read_flag(struct parser *parser, int word_count, char *const *words,
                             int *position)
{
    static const struct option config = {.name = "config", .type = OPTION_PATH};
    const char *word = words[*position] + strspn(words[*position], "-");
    const char *value = strchr(word, '=');
    const char *name = pool_format(&parser->parsed->pool, "%.*s", (int)strcspn(word, "="), word);
    struct target target = {&config, &parser->parsed->config_path};
    if (!string_equal(name, config.name)) {
        TRY(find(parser, name, "--", &target));
    }
    name = target.option->name;
    enum option_type type = target.option->type;
    bool may_repeat = type == OPTION_LIST || type == OPTION_PHRASE;
    if (!may_repeat && strings_contain(&parser->parsed->given, name)) {
        return FAIL(parser->error, STATUS_BAD_INPUT, "--%s is given twice; keep one", name);
    }
    strings_add(&parser->parsed->given, name);
    bool has_next = *position + 1 < word_count && !string_starts_with(words[*position + 1], "--");
    bool has_plain_next = has_next && words[*position + 1][0] != '-';
    if (value != NULL) {
        value++;
    } else if (type == OPTION_FLAG || (type == OPTION_OPTIONAL && !has_plain_next)) {
        value = "true";
    } else if (has_next) {
        *position += 1;
        value = words[*position];
    } else {
        return FAIL(parser->error, STATUS_BAD_INPUT, "--%s needs a value", name);
    }
    if (type == OPTION_PHRASE) {
        value = join_phrase(&parser->parsed->pool, value, word_count, words, position);
    }
    return assign(parser, target, "--", value);
}

static enum status read_words(struct parser *parser, int word_count, char *const *words)
{
    bool only_operands = false;
    for (int position = 0; position < word_count; position++) {
        const char *word = words[position];
        if (only_operands || word[0] != '-' || word[1] == '\0') {
            strings_add(&parser->parsed->operands, word);
        } else if (string_equal(word, "--")) {
            only_operands = true;
        } else if (string_equal(word, "--help") || string_equal(word, "-h")) {
            parser->parsed->wants_help = true;
            break;
        } else {
            TRY(read_flag(parser, word_count, words, &position));
        }
    }
    return STATUS_OK;
}

static enum status assign_scalar(struct parser *parser, struct target target, json_object *value)
{
    if (!json_object_is_type(value, json_type_string)) {
        return FAIL(parser->error, STATUS_BAD_INPUT, "%s takes a plain value", target.option->name);
    }
    return assign(parser, target, "", json_object_get_string(value));
}

static enum status read_config_key(struct parser *parser, const char *key, json_object *value)
{
    struct target target;
    TRY(find(parser, key, "", &target));
    if (yaml_is_null(value) || strings_contain(&parser->parsed->given, target.option->name)) {
        return STATUS_OK;
    }
    strings_add(&parser->parsed->given, target.option->name);
    if (target.option->type != OPTION_LIST || !json_object_is_type(value, json_type_array)) {
        return assign_scalar(parser, target, value);
    }
    for (size_t index = 0; index < json_length(value); index++) {
        TRY(assign_scalar(parser, target, json_at(value, index)));
    }
    return STATUS_OK;
}

static enum status read_config(struct parser *parser, const char *path)
{
    json_object *config = NULL;
    TRY(yaml_read_file(path, &config, parser->error));
    pool_take_json(&parser->parsed->pool, config);
    JSON_FOR_EACH (member, config) {
        json_object *value = json_member_value(member);
        if (read_config_key(parser, json_member_key(member), value) != STATUS_OK) {
            return yaml_locate(path, value, parser->error);
        }
    }
    return STATUS_OK;
}

enum status options_parse(const struct option_group *groups, size_t group_count, int word_count,
                          char *const *words, struct parsed_options *parsed, struct error *error)
{
    struct parser parser = {groups, group_count, parsed, error};
    enum status status = apply_defaults(&parser);
    if (status == STATUS_OK) {
        status = read_words(&parser, word_count, words);
    }
    if (status == STATUS_OK && parsed->config_path != NULL && !parsed->wants_help) {
        status = read_config(&parser, parsed->config_path);
    }
    return status;
}

enum status options_complete(const struct option_group *groups, size_t group_count,
                             const char *path, struct parsed_options *parsed, struct error *error)
{
    return read_config(&(struct parser){groups, group_count, parsed, error}, path);
}

void options_destroy(struct parsed_options *parsed)
{
    strings_destroy(&parsed->given);
    strings_destroy(&parsed->operands);
    pool_destroy(&parsed->pool);
}

bool options_have(const struct option *options, const char *name)
{
    while (options->name != NULL && !string_equal(options->name, name)) {
        options++;
    }
    return options->name != NULL;
}

static json_object *value_to_json(struct target target)
{
    switch (target.option->type) {
    case OPTION_FLAG:
        return json_object_new_boolean(*(bool *)target.field);
    case OPTION_SECONDS:
        return *(double *)target.field > 0 ? json_new_number(*(double *)target.field) : NULL;
    case OPTION_UNSIGNED:
        return json_object_new_uint64(*(uint64_t *)target.field);
    case OPTION_COUNT: {
        int64_t count = *(int64_t *)target.field;
        return count >= 0 ? json_object_new_int64(count) : NULL;
    }
    case OPTION_NUMBER:
        return json_new_number(*(double *)target.field);
    case OPTION_CHOICE: {
        int choice = *(int *)target.field;
        return choice >= 0 ? json_new_string(target.option->choices[choice]) : NULL;
    }
    case OPTION_LETTER:
        return NULL;
    default:
        return json_new_string(*(const char **)target.field);
    }
}

void options_to_json(const struct option_group *group, json_object *settings)
{
    for (const struct option *option = group->options; option->name != NULL; option++) {
        json_set(settings, option->name, value_to_json(target_of(group, option)));
    }
}

void option_describe_usage(const struct option *option, struct text *usage)
{
    if (option->type == OPTION_LETTER) {
        text_format(usage, "-%s, ", option->name);
        option++;
    }
    text_format(usage, "--%s", option->name);
    if (option->value_name != NULL) {
        text_format(usage, " %s", option->value_name);
    }
    for (size_t index = 0; option->choices != NULL && option->choices[index] != NULL; index++) {
        text_format(usage, "%s%s", index == 0 ? " " : "|", option->choices[index]);
    }
}
