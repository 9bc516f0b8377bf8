#include "result/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/confinement.h"
#include "base/durable.h"
#include "result/checksums.h"
#include "result/journal.h"
#include "result/record_json.h"

#define DEFAULT_PARENT "assay-runs"

static enum status create_default(const char *command, struct path *path, struct error *error)
{
    if (mkdir(DEFAULT_PARENT, 0777) != 0 && errno != EEXIST) {
        return FAIL_ERRNO(error, STATUS_SYSTEM,
                          "cannot create " DEFAULT_PARENT " here; choose a folder with --out");
    }
    struct path stem = path_format("%s/%s-%s", DEFAULT_PARENT, command, clock_timestamp().compact);
    *path = stem;
    for (int number = 2; mkdir(path->text, 0777) != 0; number++) {
        if (errno != EEXIST) {
            return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot create %s; choose a folder with --out",
                              path->text);
        }
        *path = path_format("%s-%d", stem.text, number);
    }
    return STATUS_OK;
}

/* Some network file systems cannot lock a folder; there the check for emptiness must do. */
static bool is_locked_elsewhere(int descriptor, int mode)
{
    return flock(descriptor, mode | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

/* A run that was killed as it wrote its first file has left nothing worth keeping. */
static enum status require_unused(const char *path, struct error *error)
{
    static const char *const first_files[] = {SPEC_FILE PARTIAL_SUFFIX,
                                              SETTINGS_FILE PARTIAL_SUFFIX, NULL};
    struct strings names = {0};
    enum status status = folder_list(path, &names, error);
    if (names.count == 1 && string_index(first_files, names.items[0]) >= 0) {
        durable_tidy(path);
    } else if (names.count == 1 && draft_is_hideout(names.items[0])) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "another run is writing to %s, or has left %s there; choose a new --out",
                      path, names.items[0]);
    } else if (names.count > 0) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "%s is not empty, and assay overwrites nothing; choose a new --out", path);
    }
    strings_destroy(&names);
    return status;
}

static void unlock(struct run_folder *folder)
{
    close(folder->lock);
    folder->lock = -1;
}

static enum status lock(const char *path, struct run_folder *folder, struct error *error)
{
    *folder = (struct run_folder){.path = path_format("%s", path),
                                  .lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (folder->lock < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot open %s", path);
    }
    if (is_locked_elsewhere(folder->lock, LOCK_EX)) {
        return FAIL(error, STATUS_BAD_INPUT, "another run is writing to %s; choose a new --out",
                    path);
    }
    draft_sweep(path);
    return STATUS_OK;
}

static enum status take(const char *path, bool must_be_unused, struct run_folder *folder,
                        struct error *error)
{
    enum status status = lock(path, folder, error);
    if (status == STATUS_OK && must_be_unused) {
        status = require_unused(path, error);
    }
    if (status == STATUS_OK) {
        status = durable_check_writable(path, error);
    }
    if (status != STATUS_OK && folder->lock >= 0) {
        unlock(folder);
    }
    return status;
}

enum status run_folder_reopen(const char *path, struct run_folder *folder, struct error *error)
{
    return take(path, false, folder, error);
}

enum status run_folder_claim(const char *requested, const char *command, struct run_folder *folder,
                             struct error *error)
{
    struct path path = path_format("%s", requested != NULL ? requested : "");
    folder->lock = -1;
    TRY(requested != NULL ? folder_create(requested, error)
                          : create_default(command, &path, error));
    return take(path.text, true, folder, error);
}

enum status run_folder_draft(const char *requested, const char *command, struct run_folder *folder,
                             struct error *error)
{
    TRY(run_folder_claim(requested, command, folder, error));
    TRY(draft_open(folder->path.text, &folder->draft, error));
    folder->path = folder->draft.files;
    return STATUS_OK;
}

enum status run_folder_commit(const struct run_folder *folder, struct error *error)
{
    return folder->draft.hideout.text[0] != '\0' ? draft_commit(&folder->draft, RESULT_FILE, error)
                                                 : durable_flush_tree(folder->path.text, error);
}

void run_folder_release(struct run_folder *folder)
{
    if (folder->lock >= 0) {
        draft_close(&folder->draft);
        /* This fails, as it should, unless the folder is empty. */
        rmdir(draft_destination_of(folder->path.text).text);
        unlock(folder);
    }
}

static bool is_in_progress(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return false;
    }
    bool is_locked = is_locked_elsewhere(descriptor, LOCK_SH);
    close(descriptor);
    return is_locked;
}

static enum status read_result(const char *path, struct record *record, struct error *error)
{
    json_object *result = NULL;
    TRY(json_read_file(path, &result, error));
    enum status status = record_from_json(result, record, error);
    if (status != STATUS_OK) {
        error_prefix(error, "%s", path);
    }
    json_object_put(result);
    return status;
}

static void describe_files(const char *what, const struct strings *files, struct text *description)
{
    for (size_t index = 0; index < files->count; index++) {
        text_separate(description, ", ");
        text_format(description, "%s %s", files->items[index], what);
    }
}

/* Judging or merging seals its output afresh, which must not hide an edit made before. */
static enum status check_evidence(struct stored_run *run, struct error *error)
{
    struct record *record = run->record;
    if (!file_exists(path_join(run->folder.text, CHECKSUMS_FILE).text)) {
        record_add_note(record, "The run had no SHA256SUMS, so its files could not be verified.");
        return STATUS_OK;
    }
    struct differences differences = {0};
    struct text reason = {0};
    enum status status = checksums_verify_folder(run->folder.text, &differences, error);
    describe_files("was changed", &differences.changed, &reason);
    describe_files("is missing", &differences.missing, &reason);
    run->is_altered = reason.length > 0;
    if (run->is_altered) {
        struct check check = {
            .name = "evidence",
            .subject = record->subject_count > 0 ? record->subjects[0].name : "run",
            .status = CHECK_ERROR,
            .reason = pool_format(&record->pool, "since the run, %s", text_string(&reason)),
            .duration_s = NAN,
        };
        record_add_check(record, &check);
    }
    text_destroy(&reason);
    differences_destroy(&differences);
    return status;
}

static enum status read_run(struct stored_run *run, struct error *error)
{
    const char *folder = run->folder.text;
    struct path result = path_join(folder, RESULT_FILE);
    struct path journal = path_join(folder, JOURNAL_FILE);
    if (is_in_progress(folder)) {
        return FAIL(error, STATUS_BAD_INPUT, "the run in %s is still going; wait for it", folder);
    }
    TRY(folder_require_confined(folder, error));
    if (file_exists(result.text)) {
        TRY(read_result(result.text, run->record, error));
    } else if (file_exists(journal.text)) {
        TRY(journal_replay(journal.text, run->record, error));
        run->is_rebuilt = true;
    } else {
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a run folder: it has no %s", folder,
                    RESULT_FILE);
    }
    return check_evidence(run, error);
}

enum status stored_run_open(const char *path, struct stored_run *run, struct error *error)
{
    *run = (struct stored_run){0};
    struct path folder =
        string_equal(path_name(path), RESULT_FILE) ? path_parent(path) : path_format("%s", path);
    if (realpath(folder.text, run->folder.text) == NULL) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot open the run %s", path);
    }
    if (!file_is_folder(run->folder.text)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s is not a run folder; unpack a bundle first", path);
    }
    run->record = record_create();
    enum status status = read_run(run, error);
    if (status != STATUS_OK) {
        record_destroy(run->record);
        run->record = NULL;
    }
    return status;
}
