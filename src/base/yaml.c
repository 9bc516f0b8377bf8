#include "base/yaml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/input.h"

#define OPENING_QUOTE "\u201c"
#define CLOSING_QUOTE "\u201d"
#define FULL_WIDTH_COLON "\uff1a"
#define FULL_WIDTH_SPACE "\u3000"

enum {
    DEEPEST_NESTING = 32,
    MOST_VALUES = 200000,
};

struct reader {
    const char *name;
    const char *contents;
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    size_t value_count;
    struct error *error;
};

/* What each node remembers. */
struct origin {
    size_t line;
    bool is_null;
};

static void release_origin(json_object *node, void *origin)
{
    (void)node;
    free(origin);
}

static void set_origin(json_object *node, struct origin origin)
{
    struct origin *stored = memory_allocate(1, sizeof *stored);
    *stored = origin;
    json_object_set_userdata(node, stored, release_origin);
}

enum status yaml_locate(const char *name, json_object *node, struct error *error)
{
    const struct origin *origin = json_object_get_userdata(node);
    error_prefix(error, "%s:%zu", name, origin != NULL ? origin->line : 1);
    return STATUS_BAD_INPUT;
}

bool yaml_is_null(json_object *node)
{
    const struct origin *origin = json_object_get_userdata(node);
    return origin != NULL && origin->is_null;
}

void yaml_drop_nulls(json_object *node)
{
    struct strings keys = {0};
    JSON_FOR_EACH (member, node) {
        if (yaml_is_null(json_member_value(member))) {
            strings_add(&keys, json_member_key(member));
        }
        yaml_drop_nulls(json_member_value(member));
    }
    for (size_t index = 0; index < keys.count; index++) {
        json_object_object_del(node, keys.items[index]);
    }
    strings_destroy(&keys);
    for (size_t index = 0; index < json_length(node); index++) {
        yaml_drop_nulls(json_at(node, index));
    }
}

static bool spells_null(const yaml_event_t *scalar)
{
    static const char *const spellings[] = {"null", "Null", "NULL", "~", NULL};
    return scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           string_index(spellings, (const char *)scalar->data.scalar.value) >= 0;
}

static size_t current_line(const struct reader *reader)
{
    return reader->event.start_mark.line + 1;
}

static enum status refuse(struct reader *reader, const char *cause)
{
    return FAIL(reader->error, STATUS_BAD_INPUT, "%s:%zu: %s", reader->name, current_line(reader),
                cause);
}

/* In double quotes, a backslash and a zero make one. */
static bool holds_zero_byte(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT &&
           strlen((const char *)event->data.scalar.value) != event->data.scalar.length;
}

static enum status advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    const yaml_parser_t *parser = &reader->parser;
    if (yaml_parser_parse(&reader->parser, &reader->event)) {
        return holds_zero_byte(&reader->event)
                   ? refuse(reader, "a zero byte would cut this text short; use single quotes")
                   : STATUS_OK;
    }
    size_t line = parser->error == YAML_READER_ERROR
                      ? input_line_at(reader->contents, parser->problem_offset)
                      : parser->problem_mark.line + 1;
    return FAIL(reader->error, STATUS_BAD_INPUT,
                "%s:%zu: not valid YAML: %s; indent with spaces, and quote text that holds ': ' "
                "or starts with '*'",
                reader->name, line, parser->problem != NULL ? parser->problem : "unreadable");
}

static enum status read_node(struct reader *reader, int depth, json_object **node);

static enum status read_member(struct reader *reader, int depth, json_object *mapping)
{
    if (reader->event.type != YAML_SCALAR_EVENT) {
        return refuse(reader, "a key must be plain text; quote one that starts with '*'");
    }
    char *key = string_copy((const char *)reader->event.data.scalar.value);
    size_t line = current_line(reader);
    json_object *value = NULL;
    enum status status = STATUS_OK;
    if (json_get(mapping, key) != NULL) {
        status = FAIL(reader->error, STATUS_BAD_INPUT, "%s:%zu: '%s' is given twice; keep one",
                      reader->name, line, key);
    } else {
        status = advance(reader);
    }
    if (status == STATUS_OK) {
        status = read_node(reader, depth, &value);
    }
    if (value != NULL) {
        set_origin(value, (struct origin){line, yaml_is_null(value)});
        json_set(mapping, key, value);
    }
    free(key);
    return status;
}

static enum status read_children(struct reader *reader, int depth, json_object *parent)
{
    if (depth > DEEPEST_NESTING) {
        return refuse(reader, "nested more than 32 levels deep");
    }
    TRY(advance(reader));
    while (reader->event.type != YAML_MAPPING_END_EVENT &&
           reader->event.type != YAML_SEQUENCE_END_EVENT) {
        if (json_object_is_type(parent, json_type_object)) {
            TRY(read_member(reader, depth, parent));
        } else {
            json_object *item = NULL;
            enum status status = read_node(reader, depth, &item);
            json_object_array_add(parent, item);
            TRY(status);
        }
        TRY(advance(reader));
    }
    return STATUS_OK;
}

/* A word processor curls quotes, and YAML would take them for part of the text. */
static json_object *new_scalar(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    const size_t quote_size = strlen(OPENING_QUOTE);
    const char *closing = strstr(text, CLOSING_QUOTE);
    if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
        string_starts_with(text, OPENING_QUOTE) && string_equal(closing, CLOSING_QUOTE)) {
        return json_object_new_string_len(text + quote_size,
                                          (int)(closing - text) - (int)quote_size);
    }
    return json_object_new_string(text);
}

/* Even on failure `*node` may hold a partial tree, which the caller owns. */
static enum status read_node(struct reader *reader, int depth, json_object **node)
{
    if (++reader->value_count > MOST_VALUES) {
        return refuse(reader, "it has more than the limit of 200,000 values");
    }
    switch (reader->event.type) {
    case YAML_SCALAR_EVENT:
        *node = new_scalar(&reader->event);
        set_origin(*node, (struct origin){current_line(reader), spells_null(&reader->event)});
        return STATUS_OK;
    case YAML_MAPPING_START_EVENT:
        *node = json_object_new_object();
        break;
    case YAML_SEQUENCE_START_EVENT:
        *node = json_object_new_array();
        break;
    default:
        return refuse(reader, "aliases are not supported; write the value out");
    }
    set_origin(*node, (struct origin){.line = current_line(reader)});
    return read_children(reader, depth + 1, *node);
}

static enum status read_document(struct reader *reader, json_object **mapping)
{
    TRY(advance(reader)); /* the start of the stream */
    TRY(advance(reader));
    if (reader->event.type == YAML_STREAM_END_EVENT) {
        *mapping = json_object_new_object();
        return STATUS_OK;
    }
    TRY(advance(reader));
    if (reader->event.type == YAML_MAPPING_START_EVENT) {
        TRY(read_node(reader, 0, mapping));
    } else if (reader->event.type == YAML_SCALAR_EVENT && reader->event.data.scalar.length == 0) {
        *mapping = json_object_new_object(); /* "---", and then only comments */
    } else {
        return refuse(reader, "expected lines of the form 'key: value'");
    }
    TRY(advance(reader)); /* the end of the document */
    TRY(advance(reader));
    if (reader->event.type != YAML_STREAM_END_EVENT) {
        return refuse(reader, "a second document starts here; keep one in a file");
    }
    return STATUS_OK;
}

/* Text copied from a web page or a PDF has these for spaces, and no editor shows it. */
static char *replace_no_break_spaces(const char *contents)
{
    static const char no_break_space[] = "\xc2\xa0";
    struct text plain = {0};
    for (const char *found = strstr(contents, no_break_space); found != NULL;
         found = strstr(contents, no_break_space)) {
        text_append_bytes(&plain, contents, (size_t)(found - contents));
        text_append(&plain, " ");
        contents = found + strlen(no_break_space);
    }
    text_append(&plain, contents);
    return text_release(&plain);
}

/* A Chinese keyboard types these, which look like YAML's own. Where one stands in a key, it is the
 * likeliest cause of a failure, on whichever line that showed. */
static void blame_full_width(const struct reader *reader)
{
    for (const char *line = reader->contents; *line != '\0'; line += strspn(line, "\n")) {
        size_t length = strcspn(line, ":#\"'\n");
        if (memmem(line, length, FULL_WIDTH_COLON, strlen(FULL_WIDTH_COLON)) != NULL ||
            memmem(line, length, FULL_WIDTH_SPACE, strlen(FULL_WIDTH_SPACE)) != NULL) {
            size_t used = strlen(reader->error->message);
            snprintf(reader->error->message + used, sizeof reader->error->message - used,
                     "; line %zu has a full-width colon or space, where YAML needs ':' or ' '",
                     input_line_at(reader->contents, (size_t)(line - reader->contents)));
            return;
        }
        line = strchrnul(line, '\n');
    }
}

enum status yaml_parse(const char *name, const char *contents, json_object **mapping,
                       struct error *error)
{
    char *plain = replace_no_break_spaces(contents);
    struct reader reader = {.name = name, .contents = plain, .error = error};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)plain, strlen(plain));
    *mapping = NULL;
    enum status status = read_document(&reader, mapping);
    if (status != STATUS_OK) {
        blame_full_width(&reader);
        json_object_put(*mapping);
        *mapping = NULL;
    }
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    free(plain);
    return status;
}

enum status yaml_read_file(const char *path, json_object **mapping, struct error *error)
{
    struct text contents = {0};
    *mapping = NULL;
    enum status status = input_read(path, YAML_LARGEST_BYTES, &contents, error);
    if (status == STATUS_OK) {
        status = yaml_parse(path, text_string(&contents), mapping, error);
    }
    text_destroy(&contents);
    return status;
}
