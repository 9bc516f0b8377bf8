#include "import/log.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_text.h"
#include "base/json_weight.h"
#include "base/memory.h"
#include "result/name_index.h"

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define MARKDOWN_FENCE "```"
#define NO_BREAK_SPACE "\xc2\xa0"
#define STREAM_MARK_LENGTH (sizeof "<stdout>:" - 1)

enum {
    BRIEF_NAME_LENGTH = 40,
};

/* Colours and cursor movements (ESC [ ... letter), and window titles (ESC ] ... BEL). */
static size_t escape_length(const char *text)
{
    size_t length = 1;
    if (text[1] == '[') {
        length = 2 + strspn(text + 2, DIGITS ";?");
    } else if (text[1] == ']') {
        length = strcspn(text, "\a");
    } else if (text[1] == '(') {
        length = 2;
    }
    return length + (text[length] != '\0');
}

static void remove_decoration(char *text)
{
    char *end = text;
    for (const char *rest = text; *rest != '\0';) {
        if (*rest == '\033') {
            rest += escape_length(rest);
        } else if (*rest == NO_BREAK_SPACE[0] && rest[1] == NO_BREAK_SPACE[1]) {
            *end++ = ' ';
            rest += strlen(NO_BREAK_SPACE);
        } else {
            *end++ = *rest++;
        }
    }
    while (end > text && isspace((unsigned char)end[-1])) {
        end--;
    }
    *end = '\0';
}

static char *find_stream_mark(char *text)
{
    char *mark = strstr(text, "<std");
    bool is_mark = mark != NULL &&
                   (string_starts_with(mark, "<stdout>:") || string_starts_with(mark, "<stderr>:"));
    return is_mark ? mark : NULL;
}

/* Open MPI writes "[1,0]<stdout>:" before each piece that it forwards, so a row that was printed
 * in parts has tags inside it too. */
static char *remove_open_mpi_tags(char *text, const char **tag)
{
    char *mark = find_stream_mark(text);
    if (mark == NULL) {
        return text;
    }
    *mark = '\0';
    char *comma = strrchr(text, ',');
    if (comma != NULL) {
        comma[1 + strspn(comma + 1, DIGITS)] = '\0';
        *tag = comma + 1;
    }
    text = mark + STREAM_MARK_LENGTH;
    char *end = text;
    char *rest = text;
    while ((mark = find_stream_mark(rest)) != NULL) {
        const char *bracket = memrchr(rest, '[', (size_t)(mark - rest));
        size_t kept = (size_t)((bracket != NULL ? bracket : mark) - rest);
        memmove(end, rest, kept);
        end += kept;
        rest = mark + STREAM_MARK_LENGTH;
    }
    memmove(end, rest, strlen(rest) + 1);
    return text;
}

static bool ends_tag(const char *text, char closer)
{
    return text[0] == closer && (text[1] == ' ' || text[1] == '\0');
}

/* `closer` is the last character of a tag. Returns what follows it and its space. */
static char *cut_tag(char *closer)
{
    *closer = '\0';
    return closer + 1 + (closer[1] == ' ');
}

/* " 3: " from srun --label, and "[3] " from MPICH's and Intel's -prepend-rank. */
static char *remove_rank_label(char *text, const char **tag)
{
    bool is_bracketed = *text == '[';
    char *number = text + (is_bracketed ? 1 : strspn(text, " "));
    char *closer = number + strspn(number, DIGITS);
    if (closer == number || !ends_tag(closer, is_bracketed ? ']' : ':')) {
        return text;
    }
    *tag = number;
    return cut_tag(closer);
}

/* As kubectl logs --timestamps and CI systems write it. */
static char *remove_timestamp(char *text)
{
    size_t length = strspn(text, DIGITS "-:.T");
    bool is_stamp = length >= strlen("2026-01-31T12:00:00") && text[4] == '-' && text[10] == 'T' &&
                    ends_tag(text + length, 'Z');
    return is_stamp ? cut_tag(text + length) : text;
}

static struct line clean_line(char *text, size_t number)
{
    struct line line = {.number = number};
    remove_decoration(text);
    text = remove_timestamp(text);
    text = remove_open_mpi_tags(text, &line.tag);
    line.text = line.tag == NULL ? remove_rank_label(text, &line.tag) : text;
    return line;
}

/* 0 if the line does not start with "HOST: ". The driver's own prefixes look like that too. */
static size_t host_tag_length(const char *text)
{
    size_t length = strspn(text, HOST_CHARACTERS);
    bool is_driver = string_starts_with(text, "NVRM:") || string_starts_with(text, "nvidia-") ||
                     string_starts_with(text, "kernel:");
    return ends_tag(text + length, ':') && !is_driver ? length : 0;
}

/* Many lines start with a word and a colon, so they are hosts only if nearly all do. */
static void remove_host_tags(struct log *log)
{
    size_t tagged = 0;
    size_t others = 0;
    for (size_t index = 0; index < log->count; index++) {
        const char *text = log->lines[index].text;
        bool is_tagged = host_tag_length(text) > 0;
        tagged += is_tagged;
        others += !is_tagged && *text != '\0' && !string_starts_with(text, "pdsh@");
    }
    log->tags_are_hosts = tagged > 1 && tagged >= 9 * others;
    for (size_t index = 0; log->tags_are_hosts && index < log->count; index++) {
        struct line *line = &log->lines[index];
        size_t length = host_tag_length(line->text);
        line->tag = length > 0 ? line->text : NULL;
        if (length > 0) {
            line->text = cut_tag(log->storage + (line->text - log->storage) + length);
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
