#include "import/import.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/progress.h"
#include "import/intake.h"
#include "import/unpack.h"
#include "result/checksums.h"
#include "result/run_folder.h"

#define MOST_EVIDENCE_BYTES (256 * MIB)
#define QUIET_S 1.0 /* most imports are over before progress is worth showing */

struct source {
    const char *path;
    const char *short_path; /* from the operand's last step down */
};

struct importer {
    struct harvest harvest;
    struct intake *intake;
    struct source *sources;
    size_t source_count;
    json_object *seen; /* the set of files, by device and inode */
    size_t evidence_bytes;
    struct pool pool;
};

static bool is_new(struct importer *importer, const char *key)
{
    bool is_first = json_get(importer->seen, key) == NULL;
    json_set_flag(importer->seen, key, true);
    return is_first;
}

static void add_source(struct importer *importer, const char *path, const char *short_path,
                       const struct stat *information)
{
    struct path identity =
        path_format("%ju:%ju", (uintmax_t)information->st_dev, (uintmax_t)information->st_ino);
    if (is_new(importer, identity.text)) {
        struct source source = {pool_copy(&importer->pool, path),
                                pool_copy(&importer->pool, short_path)};
        APPEND(importer->sources, importer->source_count, source);
    } else {
        intake_pass_over(importer->intake, path, "given more than once, and read once.");
    }
}

/* An earlier import keeps copies of its logs, which `assay import .` would find again. */
static bool is_run_folder(const char *path)
{
    return file_exists(path_join(path, RESULT_FILE).text) &&
           file_exists(path_join(path, CHECKSUMS_FILE).text);
}

static void add_folder(struct importer *importer, const char *folder, const char *short_folder)
{
    struct strings names = {0};
    struct error problem;
    if (folder_list(folder, &names, &problem) != STATUS_OK) {
        intake_lose(importer->intake, folder, problem.message);
    }
    for (size_t index = 0; index < names.count; index++) {
        if (draft_is_hideout(names.items[index])) {
            continue; /* this very import, perhaps */
        }
        char *path = string_copy(path_join(folder, names.items[index]).text);
        char *short_path = string_format("%s/%s", short_folder, names.items[index]);
        struct stat information;
        bool is_folder = lstat(path, &information) == 0 && S_ISDIR(information.st_mode);
        if (is_folder && is_run_folder(path)) {
            intake_pass_over(importer->intake, path, "a run of assay's own, so not imported.");
        } else if (is_folder) {
            add_folder(importer, path, short_path);
        } else if (stat(path, &information) != 0) {
            error_format_errno(&problem, "cannot read %s/%s", folder, names.items[index]);
            intake_lose(importer->intake, short_path, problem.message);
        } else if (S_ISREG(information.st_mode)) {
            add_source(importer, path, short_path, &information);
        } else {
            intake_pass_over(importer->intake, path, "not a plain file, so not opened.");
        }
        free(path);
        free(short_path);
    }
    strings_destroy(&names);
}

static enum status add_operand(struct importer *importer, const char *path, struct error *error)
{
    struct stat information;
    if (stat(path, &information) != 0) {
        return FAIL_ERRNO(error, STATUS_BAD_INPUT, "cannot read %s", path);
    }
    struct strings steps = {0};
    strings_split(&steps, path, "/");
    const char *last = steps.count > 0 ? steps.items[steps.count - 1] : "";
    if (S_ISDIR(information.st_mode)) {
        add_folder(importer, path, last);
    } else {
        add_source(importer, path, last, &information);
    }
    strings_destroy(&steps);
    return STATUS_OK;
}

/* A path of plain characters below inputs/, which no other copy has. */
static struct path choose_evidence_path(const struct importer *importer, const char *short_path)
{
    struct strings steps = {0};
    struct text tidy = {0};
    strings_split(&steps, short_path, "/");
    for (size_t index = 0; index < steps.count; index++) {
        if (!string_equal(steps.items[index], ".") && !string_equal(steps.items[index], "..")) {
            text_format(&tidy, "/%s", host_tidy(steps.items[index]).text);
        }
    }
    struct path path = path_format("inputs%s", text_string(&tidy));
    struct stat information;
    if (lstat(path_join(importer->harvest.folder, path.text).text, &information) == 0 ||
        errno != ENOENT) {
        path =
            path_format("inputs/+%zu%s", importer->harvest.record->input_count, text_string(&tidy));
    }
    text_destroy(&tidy);
    strings_destroy(&steps);
    return path;
}

static void read_source(struct importer *importer, const struct source *source)
{
    struct harvest *harvest = &importer->harvest;
    struct text bytes = {0};
    struct error problem;
    if (file_read(source->path, UNPACK_LARGEST_FILE_BYTES, &bytes, &problem) != STATUS_OK) {
        intake_lose(importer->intake, source->path, problem.message);
        text_destroy(&bytes);
        return;
    }
    struct digest digest = digest_bytes(text_string(&bytes), bytes.length);
    record_add_input(harvest->record, &(struct input){source->path, digest.hex});
    bool has_room = importer->evidence_bytes + bytes.length <= MOST_EVIDENCE_BYTES;
    struct path evidence = choose_evidence_path(importer, source->short_path);
    bool holds_log =
        intake_add(importer->intake, source->path, &bytes, has_room ? evidence.text : NULL);
    if (holds_log && has_room) {
        intake_censor(importer->intake, source->path, &bytes);
        harvest_write(harvest, evidence.text, &bytes);
        importer->evidence_bytes += bytes.length;
    } else if (holds_log) {
        struct path remark = path_format("not copied into the run, whose limit for copies is %zu "
                                         "MiB; keep the original, whose SHA-256 is recorded.",
                                         MOST_EVIDENCE_BYTES / MIB);
        harvest_remark(harvest, source->path, remark.text);
    }
    text_destroy(&bytes);
}

static void read_sources(struct importer *importer)
{
    struct progress progress = progress_start();
    double started_s = clock_now_s();
    for (size_t index = 0; index < importer->source_count; index++) {
        read_source(importer, &importer->sources[index]);
        double elapsed_s = clock_now_s() - started_s;
        size_t left = importer->source_count - index - 1;
        if (elapsed_s > QUIET_S && left > 0) {
            progress_update(&progress, "reading logs",
                            elapsed_s * (double)left / (double)(index + 1));
        }
    }
    progress_clear(&progress);
}

static enum status gather(struct importer *importer, const struct strings *paths,
                          struct error *error)
{
    for (size_t index = 0; index < paths->count; index++) {
        TRY(add_operand(importer, paths->items[index], error));
    }
    read_sources(importer);
    TRY(intake_finish(importer->intake, error));
    return harvest_finish(&importer->harvest, error);
}

enum status import_paths(const struct import_settings *settings, const struct strings *paths,
                         const struct spec *spec, const char *folder, struct record *record,
                         struct error *error)
{
    struct importer importer = {.seen = json_object_new_object()};
    enum status status = harvest_start(&importer.harvest, settings, error);
    importer.harvest.record = record;
    importer.harvest.spec = spec;
    importer.harvest.folder = folder;
    importer.intake = intake_create(&importer.harvest);
    if (status == STATUS_OK) {
        status = gather(&importer, paths, error);
    }
    intake_destroy(importer.intake);
    harvest_destroy(&importer.harvest);
    json_object_put(importer.seen);
    free(importer.sources);
    pool_destroy(&importer.pool);
    return status;
}
