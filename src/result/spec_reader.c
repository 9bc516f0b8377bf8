#include "result/spec_reader.h"

#include <string.h>
#include <strings.h>

#include "base/number.h"
#include "base/suggest.h"
#include "base/yaml.h"

enum status spec_locate(struct spec_reader *reader, json_object *node)
{
    return yaml_locate(reader->file, node, reader->error);
}

enum status spec_refuse(struct spec_reader *reader, json_object *node, const char *key,
                        const char *expectation)
{
    error_format(reader->error, "'%s' %s", key, expectation);
    return spec_locate(reader, node);
}

bool spec_node_is(json_object *node, json_type type)
{
    return node == NULL || json_object_is_type(node, type) || yaml_is_null(node) ||
           (json_object_is_type(node, json_type_string) && json_object_get_string_len(node) == 0);
}

enum status spec_check_keys(struct spec_reader *reader, json_object *mapping,
                            const char *const *keys)
{
    JSON_FOR_EACH (member, mapping) {
        if (string_index(keys, json_member_key(member)) < 0) {
            suggest_among("key", json_member_key(member), keys, reader->error);
            return spec_locate(reader, json_member_value(member));
        }
    }
    return STATUS_OK;
}

enum status spec_read_text(struct spec_reader *reader, json_object *mapping, const char *key,
                           const char **text)
{
    json_object *node = json_get(mapping, key);
    if (node == NULL || yaml_is_null(node)) {
        return STATUS_OK;
    }
    const char *value = json_get_string(mapping, key);
    if (value == NULL || value[strspn(value, " \t\n")] == '\0') {
        return spec_refuse(reader, node, key, "needs a plain value");
    }
    *text = value;
    return STATUS_OK;
}

enum status spec_read_choice(struct spec_reader *reader, json_object *mapping, const char *key,
                             const char *const *choices, const char **choice)
{
    TRY(spec_read_text(reader, mapping, key, choice));
    if (*choice == NULL) {
        return STATUS_OK;
    }
    int known = choice_index(choices, *choice);
    if (known < 0) {
        suggest_among(key, *choice, choices, reader->error);
        return spec_locate(reader, json_get(mapping, key));
    }
    *choice = choices[known];
    return STATUS_OK;
}

static bool parse_share(struct spec_reader *reader, const char *text, struct bound *bound)
{
    struct strings words = {0};
    strings_split(&words, text, "% ");
    bool is_share = strchr(text, '%') != NULL && words.count == 3 &&
                    number_parse(words.items[0], &bound->value) && bound->value >= 0 &&
                    string_equal(words.items[1], "of");
    if (is_share) {
        bound->reference = pool_copy(&reader->spec->pool, words.items[2]);
    }
    strings_destroy(&words);
    return is_share;
}

enum status spec_read_bound(struct spec_reader *reader, json_object *node, const char *key,
                            struct bound *bound)
{
    const char *text =
        json_object_is_type(node, json_type_string) ? json_object_get_string(node) : "";
    if (strcasecmp(text, "none") == 0) {
        bound->kind = BOUND_NONE;
    } else if (number_parse(text, &bound->value)) {
        bound->kind = BOUND_NUMBER;
    } else if (parse_share(reader, text, bound)) {
        bound->kind = BOUND_SHARE;
    } else {
        error_format(
            reader->error,
            "'%s' is '%s'; write a bare number in the measurement's unit (such as 1200.5), "
            "a share (such as 80%% of peak) or none",
            key, text);
        return spec_locate(reader, node);
    }
    return STATUS_OK;
}

enum status spec_read_section(struct spec_reader *reader, json_object *mapping, const char *key,
                              spec_member_reader *read)
{
    json_object *section = json_get(mapping, key);
    if (!spec_node_is(section, json_type_object)) {
        return spec_refuse(reader, section, key, "needs indented lines of the form 'name: value'");
    }
    JSON_FOR_EACH (member, section) {
        TRY(read(reader, json_member_key(member), json_member_value(member)));
    }
    return STATUS_OK;
}
