#include "import/log.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_text.h"
#include "base/json_weight.h"
#include "base/memory.h"
#include "import/decoration.h"
#include "result/name_index.h"

#define MARKDOWN_FENCE "```"

enum {
    BRIEF_NAME_LENGTH = 40,
};

static struct line clean_line(char *text, size_t number)
{
    struct line line = {.number = number};
    line.text = decoration_remove(text, &line.tag);
    return line;
}

/* Many lines start with a word and a colon, so they are hosts only if nearly all do. */
static void remove_host_tags(struct log *log)
{
    size_t tagged = 0;
    size_t others = 0;
    for (size_t index = 0; index < log->count; index++) {
        const char *text = log->lines[index].text;
        bool is_tagged = decoration_has_host(text);
        tagged += is_tagged;
        others += !is_tagged && *text != '\0' && !string_starts_with(text, "pdsh@");
    }
    log->tags_are_hosts = tagged > 1 && tagged >= 9 * others;
    for (size_t index = 0; log->tags_are_hosts && index < log->count; index++) {
        struct line *line = &log->lines[index];
        line->tag = NULL;
        if (decoration_has_host(line->text)) {
            line->text =
                decoration_remove_host(log->storage + (line->text - log->storage), &line->tag);
        }
    }
}

struct log log_create(const char *name, struct text *text)
{
    struct log log = {.name = name, .storage = text_release(text)};
    for (char *rest = log.storage; rest != NULL && *rest != '\0';) {
        char *line = strsep(&rest, "\n");
        log.ends_mid_line = rest == NULL && !string_equal(line, MARKDOWN_FENCE);
        APPEND(log.lines, log.count, clean_line(line, log.count + 1));
    }
    remove_host_tags(&log);
    return log;
}

void log_destroy(struct log *log)
{
    free(log->lines);
    free(log->storage);
    *log = (struct log){0};
}

const char *log_brief_name(const char *name)
{
    const char *slash = NULL;
    while (strlen(name) > BRIEF_NAME_LENGTH && (slash = strchr(name, '/')) != NULL) {
        name = slash + 1;
    }
    return name;
}

struct streams log_split(const struct log *log)
{
    struct streams streams = {0};
    struct name_index tags = {0};
    for (size_t index = 0; index < log->count; index++) {
        const struct line *line = &log->lines[index];
        if (line->tag == NULL) {
            continue;
        }
        size_t position = name_index_add(&tags, line->tag);
        if (position >= streams.count) {
            struct log stream = {
                .name = log->name, .tags_are_hosts = log->tags_are_hosts, .tag = line->tag};
            APPEND(streams.items, streams.count, stream);
        }
        struct log *stream = &streams.items[position];
        APPEND(stream->lines, stream->count, *line);
        stream->ends_mid_line = log_may_cut(log, line);
    }
    name_index_destroy(&tags);
    return streams;
}

void streams_destroy(struct streams *streams)
{
    for (size_t index = 0; index < streams->count; index++) {
        log_destroy(&streams->items[index]);
    }
    free(streams->items);
}

const struct line *log_find(const struct log *log, const char *part)
{
    for (size_t index = 0; index < log->count; index++) {
        if (strstr(log->lines[index].text, part) != NULL) {
            return &log->lines[index];
        }
    }
    return NULL;
}

bool log_may_cut(const struct log *log, const struct line *line)
{
    return log->ends_mid_line && line == &log->lines[log->count - 1];
}

/* Returns the index of the line on which the document ends, or fails to. */
static size_t parse_document(const struct log *log, size_t index, struct json_weight *weight,
                             struct documents *documents)
{
    json_tokener *parser = json_tokener_new();
    json_object *document = NULL;
    for (; json_weight_add(weight, log->lines[index].text); index++) {
        char *unescaped = json_text_unescape_misread(log->lines[index].text);
        const char *text = unescaped != NULL ? unescaped : log->lines[index].text;
        document = json_tokener_parse_ex(parser, text, (int)strlen(text));
        free(unescaped);
        if (json_tokener_get_error(parser) != json_tokener_continue || index + 1 == log->count) {
            break;
        }
    }
    json_tokener_free(parser);
    if (document != NULL) {
        APPEND(documents->items, documents->count, document);
    } else if (documents->broken_line == 0) {
        documents->broken_line = log->lines[index].number;
    }
    return index;
}

struct documents log_documents(const struct log *log)
{
    struct documents documents = {0};
    struct json_weight weight = {0};
    for (size_t index = 0; index < log->count; index++) {
        const char *text = log->lines[index].text;
        if (text[strspn(text, " \t")] == '{') {
            index = parse_document(log, index, &weight, &documents);
        }
    }
    return documents;
}

void documents_destroy(struct documents *documents)
{
    for (size_t index = 0; index < documents->count; index++) {
        json_object_put(documents->items[index]);
    }
    free(documents->items);
}
