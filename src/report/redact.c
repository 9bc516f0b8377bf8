#include "report/redact.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/append.h"
#include "base/memory.h"
#include "report/aliases_learn.h"
#include "report/publish.h"
#include "result/checksums.h"
#include "result/judge.h"
#include "result/name_index.h"
#include "result/record_json.h"
#include "result/run_folder.h"

#define LARGEST_TEXT_BYTES GIB
#define SNIFFED_BYTES (4 * KIB)

enum {
    MOST_NAMED_FILES = 8,
};

/* A folder with checksums or a result, which are written again. */
struct sealed_folder {
    char *path;            /* relative, and empty or ending in a slash */
    struct record *record; /* as it was; NULL if it is no run, such as a checkpoint */
};

struct redactor {
    struct redaction *redaction;
    struct aliases *aliases;
    const char *from;
    const char *to;
    struct strings files;
    struct sealed_folder *folders;
    size_t folder_count;
    struct name_index paths; /* of those folders */
};

static enum status read_record(const char *folder, struct record *record, struct error *error)
{
    json_object *result = NULL;
    TRY(json_read_file(path_join(folder, RESULT_FILE).text, &result, error));
    enum status status = record_from_json(result, record, error);
    json_object_put(result);
    return status;
}

static struct path folder_of(const char *file)
{
    return path_format("%.*s", (int)(path_name(file) - file), file);
}

/* A result.json that is not assay's is one more text. */
static void find_folders(struct redactor *redactor)
{
    for (size_t index = 0; index < redactor->files.count; index++) {
        const char *file = redactor->files.items[index];
        struct path path = folder_of(file);
        bool is_listing = string_equal(path_name(file), CHECKSUMS_FILE);
        if ((!is_listing && !string_equal(path_name(file), RESULT_FILE)) ||
            name_index_find(&redactor->paths, path.text) != NAME_ABSENT) {
            continue;
        }
        struct record *record = record_create();
        struct error ignored;
        if (read_record(path_join(redactor->from, path.text).text, record, &ignored) != STATUS_OK) {
            record_destroy(record);
            record = NULL;
        }
        if (record != NULL || is_listing) {
            name_index_add(&redactor->paths, path.text);
            APPEND(redactor->folders, redactor->folder_count,
                   ((struct sealed_folder){string_copy(path.text), record}));
        }
    }
}

/* The record of the run in whose own folder the file lies, or NULL. */
static const struct record *run_beside(const struct redactor *redactor, const char *file)
{
    size_t position = name_index_find(&redactor->paths, folder_of(file).text);
    return position != NAME_ABSENT ? redactor->folders[position].record : NULL;
}

static bool is_made_anew(const struct redactor *redactor, const char *file)
{
    const char *name = path_name(file);
    return string_equal(name, CHECKSUMS_FILE) ||
           (is_published_file(name) && !string_equal(name, RESULT_FILE) &&
            run_beside(redactor, file) != NULL);
}

/* In what is packed, UTF-16 or binary, a name could not be seen. */
static bool is_plain_text(const struct text *contents)
{
    for (size_t offset = 0; offset < contents->length;) {
        size_t length = string_character_length(contents->data + offset);
        if (length == 0 || contents->data[offset] == '\0') {
            return false;
        }
        offset += length;
    }
    return true;
}

/* So that weights are not read to their end. One that cannot be opened is left for file_read. */
static bool may_be_text(const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return true;
    }
    char start[SNIFFED_BYTES];
    size_t size = fread(start, 1, sizeof start, file);
    struct stat facts;
    bool is_too_large =
        fstat(fileno(file), &facts) == 0 && (size_t)facts.st_size > LARGEST_TEXT_BYTES;
    fclose(file);
    return !is_too_large && memchr(start, '\0', size) == NULL;
}

/* Leaves `contents` empty and `is_text` false for what is not. */
static enum status read_text(const char *path, struct text *contents, bool *is_text,
                             struct error *error)
{
    *is_text = may_be_text(path);
    if (*is_text) {
        TRY(file_read(path, LARGEST_TEXT_BYTES, contents, error));
        *is_text = is_plain_text(contents);
    }
    if (!*is_text) {
        text_destroy(contents);
    }
    return STATUS_OK;
}

static enum status learn_file(struct redactor *redactor, const char *file, struct error *error)
{
    struct text contents = {0};
    bool is_text = false;
    enum status status =
        read_text(path_join(redactor->from, file).text, &contents, &is_text, error);
    aliases_learn_text(redactor->aliases, text_string(&contents));
    aliases_learn_text(redactor->aliases, file);
    text_destroy(&contents);
    return status;
}

static struct path renamed(const struct redactor *redactor, const char *file)
{
    char *name = aliases_apply(redactor->aliases, file);
    struct path path = path_format("%s", name);
    free(name);
    return path;
}

static enum status write_text(const struct redactor *redactor, const char *file, const char *text,
                              struct error *error)
{
    struct path path = path_join(redactor->to, renamed(redactor, file).text);
    if (file_exists(path.text)) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s and another file would get the same name; rename one of them", file);
    }
    const struct record *run = run_beside(redactor, file);
    char *spelt = run != NULL && string_equal(path_name(file), SPEC_FILE)
                      ? redact_spell_out_spec(redactor->aliases, text, run)
                      : NULL;
    char *rewritten = aliases_apply(redactor->aliases, spelt != NULL ? spelt : text);
    enum status status = append_to_file(path.text, rewritten, strlen(rewritten), error);
    free(rewritten);
    free(spelt);
    return status;
}

static enum status rewrite_file(struct redactor *redactor, const char *file, struct error *error)
{
    struct text contents = {0};
    bool is_text = false;
    enum status status =
        read_text(path_join(redactor->from, file).text, &contents, &is_text, error);
    if (status == STATUS_OK && is_text) {
        status = write_text(redactor, file, text_string(&contents), error);
    } else if (status == STATUS_OK) {
        strings_add(&redactor->redaction->left_out, renamed(redactor, file).text);
    }
    text_destroy(&contents);
    return status;
}

static enum status visit_files(struct redactor *redactor,
                               enum status (*visit)(struct redactor *redactor, const char *file,
                                                    struct error *error),
                               struct error *error)
{
    for (size_t index = 0; index < redactor->files.count; index++) {
        if (!is_made_anew(redactor, redactor->files.items[index])) {
            TRY(visit(redactor, redactor->files.items[index], error));
        }
    }
    return STATUS_OK;
}

/* Counts the gates of each verdict that the run gets under its own spec. */
static enum status judge_again(const char *folder, size_t counts[VERDICT_COUNT],
                               struct error *error)
{
    struct path path = path_join(folder, SPEC_FILE);
    struct spec *spec = NULL;
    TRY(spec_load(file_exists(path.text) ? path.text : NULL, &spec, error));
    struct record *record = record_create();
    enum status status = read_record(folder, record, error);
    if (status == STATUS_OK) {
        record_judge(record, spec, folder);
        for (size_t index = 0; index < record->gate_count; index++) {
            counts[record->gates[index].verdict]++;
        }
    }
    record_destroy(record);
    spec_destroy(spec);
    return status;
}

static enum status require_same_verdicts(const char *original, const char *copy, const char *name,
                                         struct error *error)
{
    size_t before[VERDICT_COUNT] = {0};
    size_t after[VERDICT_COUNT] = {0};
    TRY(judge_again(original, before, error));
    if (judge_again(copy, after, error) != STATUS_OK || memcmp(before, after, sizeof after) != 0) {
        return FAIL(error, STATUS_BAD_INPUT,
                    "%s would be judged otherwise once redacted: a host is named like a "
                    "measurement, or its spec picks hosts in a way that aliases cannot follow; "
                    "bundle it without --redact",
                    name);
    }
    return STATUS_OK;
}

static void add_notes(const struct strings *left_out, const char *folder, struct record *record)
{
    record_add_note(record, "This copy is redacted: aliases stand for host names, addresses and "
                            "serial numbers. Whoever packed it has the key.");
    struct text names = {0};
    size_t count = 0;
    for (size_t index = 0; index < left_out->count; index++) {
        if (string_starts_with(left_out->items[index], folder) && ++count <= MOST_NAMED_FILES) {
            text_separate(&names, ", ");
            text_append(&names, left_out->items[index] + strlen(folder));
        }
    }
    if (count > MOST_NAMED_FILES) {
        text_format(&names, " and %zu more, which manifest.json lists", count - MOST_NAMED_FILES);
    }
    if (count > 0) {
        record_add_note(record, "Left out, as only plain text can be redacted: %s.", names.data);
    }
    text_destroy(&names);
}

/* `record` is empty, and gets the redacted result if the folder is a run's. */
static enum status seal_again(const struct redactor *redactor, const struct sealed_folder *folder,
                              struct record *record, struct error *error)
{
    struct path name = renamed(redactor, folder->path);
    struct path copy = path_join(redactor->to, name.text);
    if (folder->record == NULL) {
        return file_is_folder(copy.text) ? checksums_seal_folder(copy.text, error) : STATUS_OK;
    }
    if (folder->record->member_count == 0) {
        TRY(require_same_verdicts(path_join(redactor->from, folder->path).text, copy.text,
                                  folder->path, error));
    }
    TRY(read_record(copy.text, record, error));
    add_notes(&redactor->redaction->left_out, name.text, record);
    return publish(record, copy.text, error);
}

static int compare_depths(const void *left, const void *right)
{
    size_t left_length = strlen(((const struct sealed_folder *)left)->path);
    size_t right_length = strlen(((const struct sealed_folder *)right)->path);
    return (left_length < right_length) - (left_length > right_length);
}

/* A folder's checksums cover those of the folders in it, so the top one comes last. */
static enum status seal_all(struct redactor *redactor, struct record *top, struct error *error)
{
    qsort(redactor->folders, redactor->folder_count, sizeof *redactor->folders, compare_depths);
    enum status status = STATUS_OK;
    for (size_t index = 0; status == STATUS_OK && index < redactor->folder_count; index++) {
        struct record *record = record_create();
        status = seal_again(redactor, &redactor->folders[index], record, error);
        if (status == STATUS_OK && redactor->folders[index].path[0] == '\0') {
            struct record unredacted = *top;
            *top = *record;
            *record = unredacted;
        }
        record_destroy(record);
    }
    return status;
}

static enum status redact(struct redactor *redactor, struct record *record, struct error *error)
{
    TRY(folder_walk(redactor->from, &redactor->files, error));
    find_folders(redactor);
    if (run_beside(redactor, RESULT_FILE) == NULL) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a run folder", redactor->from);
    }
    aliases_learn_record(redactor->aliases, record);
    for (size_t index = 0; index < redactor->folder_count; index++) {
        if (redactor->folders[index].record != NULL) {
            aliases_learn_record(redactor->aliases, redactor->folders[index].record);
        }
    }
    TRY(visit_files(redactor, learn_file, error));
    TRY(visit_files(redactor, rewrite_file, error));
    return seal_all(redactor, record, error);
}

enum status redact_folder(struct redaction *redaction, const char *from, const char *to,
                          struct record *record, struct error *error)
{
    struct redactor redactor = {
        .redaction = redaction, .aliases = redaction->aliases, .from = from, .to = to};
    enum status status = redact(&redactor, record, error);
    for (size_t index = 0; index < redactor.folder_count; index++) {
        free(redactor.folders[index].path);
        record_destroy(redactor.folders[index].record);
    }
    free(redactor.folders);
    name_index_destroy(&redactor.paths);
    strings_destroy(&redactor.files);
    return status;
}

void redaction_destroy(struct redaction *redaction)
{
    aliases_destroy(redaction->aliases);
    strings_destroy(&redaction->left_out);
}
