#include "result/journal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/append.h"
#include "base/file.h"
#include "base/memory.h"
#include "result/record_json.h"

struct journal {
    struct path path;
    int descriptor;
    struct record *record;
};

static enum status apply(struct record *record, json_object *fragment, struct error *error)
{
    size_t known_count = record->check_count;
    TRY(record_absorb(record, fragment, error));
    size_t total_count = record->check_count;
    record->check_count = known_count;
    for (size_t index = known_count; index < total_count; index++) {
        struct check check = record->checks[index];
        struct check *known = record_find_check(record, check.name, check.subject);
        *(known != NULL ? known : &record->checks[record->check_count++]) = check;
    }
    return STATUS_OK;
}

static enum status write_line(struct journal *journal, json_object *fragment, struct error *error)
{
    char *line = string_format("%s\n", json_to_line(fragment));
    enum status status =
        append_whole(journal->descriptor, journal->path.text, line, strlen(line), error);
    free(line);
    return status;
}

enum status journal_create(const char *folder, struct record *record, struct journal **journal,
                           struct error *error)
{
    struct path path = path_join(folder, JOURNAL_FILE);
    int descriptor = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot create %s", path.text);
    }
    *journal = memory_allocate(1, sizeof **journal);
    **journal = (struct journal){path, descriptor, record};
    json_object *start = record_to_fragment(record);
    enum status status = write_line(*journal, start, error);
    json_object_put(start);
    return status;
}

enum status journal_add(struct journal *journal, json_object *fragment, struct error *error)
{
    TRY(apply(journal->record, fragment, error));
    return write_line(journal, fragment, error);
}

enum status journal_set_check(struct journal *journal, const struct check *check,
                              struct error *error)
{
    struct record *part = record_create();
    record_add_check(part, check);
    json_object *fragment = record_to_fragment(part);
    enum status status = journal_add(journal, fragment, error);
    json_object_put(fragment);
    record_destroy(part);
    if (status == STATUS_OK && fdatasync(journal->descriptor) != 0) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", journal->path.text);
    }
    return status;
}

void journal_destroy(struct journal *journal)
{
    if (journal != NULL) {
        close(journal->descriptor);
        free(journal);
    }
}

static enum status replay_line(const char *line, struct record *record, struct error *error)
{
    json_object *fragment = NULL;
    if (json_parse("", line, &fragment, error) != STATUS_OK) {
        return FAIL(error, STATUS_BAD_INPUT, "the line is damaged");
    }
    enum status status = apply(record, fragment, error);
    json_object_put(fragment);
    return status;
}

static enum status replay_lines(const char *path, char *rest, struct record *record,
                                struct error *error)
{
    for (size_t number = 1; rest != NULL && strchr(rest, '\n') != NULL; number++) {
        if (replay_line(strsep(&rest, "\n"), record, error) != STATUS_OK) {
            error_prefix(error, "%s:%zu", path, number);
            return STATUS_BAD_INPUT;
        }
    }
    if (record->check_count == 0) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is empty: the run was killed as it began", path);
    }
    if (rest != NULL && *rest != '\0') {
        record_add_note(record, "The journal's last line was cut short, and is left out.");
    }
    return STATUS_OK;
}

enum status journal_replay(const char *path, struct record *record, struct error *error)
{
    struct text contents = {0};
    enum status status = file_read(path, GIB, &contents, error);
    if (status == STATUS_OK) {
        status = replay_lines(path, contents.data, record, error);
    }
    text_destroy(&contents);
    for (size_t index = 0; index < record->check_count; index++) {
        struct check *check = &record->checks[index];
        if (check->status == CHECK_RUNNING) {
            check->status = CHECK_INTERRUPTED;
            check->reason = "the run was killed, or the node went down, during this check";
        }
    }
    record_add_note(record, "The run did not finish. This result is rebuilt from its journal.");
    return status;
}
