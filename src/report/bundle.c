#include "report/bundle.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/draft.h"
#include "base/memory.h"
#include "report/delivery.h"
#include "report/publish.h"
#include "report/redact.h"
#include "result/checksums.h"

/* A bundle while it is made. */
struct packing {
    const char *path;
    struct draft draft;
    struct path folder;                /* its contents */
    struct path top;                   /* that folder's name in the archive */
    const struct redaction *redaction; /* NULL in a plain bundle */
    struct record *record;
    struct text *summary;
};

static void describe_runs(const struct delivery *delivery, json_object *runs)
{
    for (size_t index = 0; index < delivery->run_count; index++) {
        const struct delivered_run *run = &delivery->runs[index];
        json_object *entry = json_append_object(runs);
        json_set_string(entry, "name", run->member->name);
        json_set_string(entry, "path", run->member->path);
        json_set_string(entry, "verdict", verdict_names[run->member->verdict]);
        json_set_string(entry, "injected", run->record->injected);
        json_set_string(entry, "rerun", run->command);
    }
}

static void describe_blocker(const struct blocker *blocker, size_t number, json_object *entry)
{
    json_set_string(entry, "id", path_format("B%zu", number).text);
    json_set_string(entry, "title", blocker->finding.title);
    json_set_string(entry, "verdict", verdict_names[blocker->finding.gates[0]->verdict]);
    json_set_number(entry, "gates", (double)blocker->finding.gate_count);
    json_object *owners = json_add_array(entry, "owners");
    for (unsigned owner = 0; owner < OWNER_COUNT; owner++) {
        if ((blocker->owners & OWNED_BY(owner)) != 0) {
            json_object_array_add(owners, json_new_string(owner_names[owner]));
        }
    }
    json_object *runs = json_add_array(entry, "runs");
    for (size_t index = 0; index < blocker->run_count; index++) {
        json_object_array_add(runs, json_new_string(blocker->runs[index]->member->name));
    }
}

static void describe_redaction(const struct redaction *redaction, json_object *entry)
{
    json_object *left_out = json_add_array(entry, "left_out");
    for (size_t index = 0; index < redaction->left_out.count; index++) {
        json_object_array_add(left_out, json_new_string(redaction->left_out.items[index]));
    }
}

/* It lists every file but itself and SHA256SUMS, which in turn lists it. */
static enum status write_manifest(const struct packing *packing, const struct delivery *delivery,
                                  struct error *error)
{
    const char *folder = packing->folder.text;
    const struct record *record = delivery->outline.record;
    struct checksums checksums = {0};
    enum status status = checksums_of_folder(folder, &checksums, error);
    json_object *manifest = json_object_new_object();
    json_set_number(manifest, "schema", BUNDLE_SCHEMA);
    json_set_string(manifest, "created", clock_timestamp().iso);
    json_set_string(manifest, "assay_version", ASSAY_VERSION);
    json_set_string(manifest, "verdict", verdict_names[record->verdict]);
    json_set_string(manifest, "injected", record->injected);
    json_set_string(manifest, "status", delivery->status);
    if (packing->redaction != NULL) {
        describe_redaction(packing->redaction, json_add_object(manifest, "redacted"));
    }
    json_object *blockers = json_add_array(manifest, "blockers");
    for (size_t index = 0; index < delivery->blocker_count; index++) {
        describe_blocker(&delivery->blockers[index], index + 1, json_append_object(blockers));
    }
    describe_runs(delivery, json_add_array(manifest, "runs"));
    json_object *files = json_add_array(manifest, "files");
    for (size_t index = 0; index < checksums.count; index++) {
        json_object *entry = json_append_object(files);
        json_set_string(entry, "path", checksums.items[index].path);
        json_set_string(entry, "sha256", checksums.items[index].digest.hex);
    }
    if (status == STATUS_OK) {
        status = json_write_file(path_join(folder, MANIFEST_FILE).text, manifest, error);
    }
    json_object_put(manifest);
    checksums_destroy(&checksums);
    return status;
}

static bool pack_file(struct archive *archive, FILE *file, const char *name)
{
    struct stat information;
    if (fstat(fileno(file), &information) != 0) {
        return false;
    }
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_perm(entry, 0644);
    archive_entry_set_size(entry, information.st_size);
    archive_entry_set_mtime(entry, information.st_mtime, 0);
    bool is_written = archive_write_header(archive, entry) >= ARCHIVE_WARN;
    archive_entry_free(entry);
    char block[64 * KIB];
    while (is_written && !feof(file)) {
        size_t size = fread(block, 1, sizeof block, file);
        is_written = !ferror(file) && archive_write_data(archive, block, size) == (la_ssize_t)size;
    }
    return is_written;
}

/* GNU tar's format keeps names as bytes, whatever the locale. */
static bool pack_files(int descriptor, const char *folder, const struct strings *files,
                       const char *top)
{
    struct archive *archive = archive_write_new();
    archive_write_add_filter_gzip(archive);
    archive_write_set_format_gnutar(archive);
    bool is_written = archive_write_open_fd(archive, descriptor) == ARCHIVE_OK;
    for (size_t index = 0; is_written && index < files->count; index++) {
        FILE *file = fopen(path_join(folder, files->items[index]).text, "rbe");
        is_written =
            file != NULL && pack_file(archive, file, path_join(top, files->items[index]).text);
        if (file != NULL) {
            fclose(file);
        }
    }
    is_written &= archive_write_close(archive) == ARCHIVE_OK;
    archive_write_free(archive);
    return is_written && fsync(descriptor) == 0;
}

static enum status pack(const char *folder, const char *top, const char *path, struct error *error)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    }
    struct strings files = {0};
    enum status status = folder_walk(folder, &files, error);
    if (status == STATUS_OK && !pack_files(descriptor, folder, &files, top)) {
        status = FAIL_ERRNO(error, STATUS_SYSTEM, "cannot write %s", path);
    }
    strings_destroy(&files);
    close(descriptor);
    return status;
}

/* "handover" of "out/handover.tar.gz". */
static struct path top_folder_name(const char *path)
{
    const char *name = path_name(path);
    size_t length = strlen(name) - strlen(string_ends_with(name, ".tgz") ? ".tgz" : ".tar.gz");
    return strspn(name, ".") >= length ? path_format("bundle")
                                       : path_format("%.*s", (int)length, name);
}

struct path bundle_key_path(const char *path)
{
    return path_format("%.*s%s.key.json", (int)(path_name(path) - path), path,
                       top_folder_name(path).text);
}

static enum status write_paperwork(const struct packing *packing, const struct run_set *set,
                                   struct error *error)
{
    const char *folder = packing->folder.text;
    struct delivery delivery;
    enum status status =
        delivery_create(set, packing->record, folder, packing->top.text, &delivery, error);
    if (status == STATUS_OK) {
        text_append(packing->summary, delivery.status);
        status = delivery_write(&delivery, folder, error);
    }
    if (status == STATUS_OK) {
        status = write_manifest(packing, &delivery, error);
    }
    delivery_destroy(&delivery);
    return status;
}

/* `set` is the runs that the packing's folder holds. */
static enum status finish(const struct packing *packing, const struct run_set *set,
                          struct error *error)
{
    const char *name = path_name(packing->path);
    TRY(write_paperwork(packing, set, error));
    TRY(checksums_seal_folder(packing->folder.text, error));
    TRY(pack(packing->folder.text, packing->top.text,
             path_join(packing->draft.files.text, name).text, error));
    return draft_commit(&packing->draft, name, error);
}

/* It is for its owner's eyes only. */
static enum status write_key(const struct packing *packing, struct error *error)
{
    struct path path =
        path_join(packing->draft.files.text, path_name(bundle_key_path(packing->path).text));
    TRY(json_write_file(path.text, aliases_key(packing->redaction->aliases), error));
    if (chmod(path.text, S_IRUSR | S_IWUSR) != 0) {
        return FAIL_ERRNO(error, STATUS_SYSTEM, "cannot make %s private", path.text);
    }
    return STATUS_OK;
}

/* `set` gets the redacted runs. */
static enum status finish_redacted(struct packing packing, struct redaction *redaction,
                                   struct run_set *set, struct error *error)
{
    struct path plain = packing.folder;
    packing.folder = path_join(packing.draft.hideout.text, "redacted");
    packing.redaction = redaction;
    TRY(redact_folder(redaction, plain.text, packing.folder.text, packing.record, error));
    char *top = aliases_apply(redaction->aliases, packing.top.text);
    packing.top = path_format("%s", top);
    free(top);
    TRY(run_set_open(&(struct strings){&(char *){packing.folder.text}, 1}, set, error));
    TRY(write_key(&packing, error));
    TRY(finish(&packing, set, error));
    if (redaction->left_out.count > 0) {
        text_format(packing.summary, " Files left out, as they are not plain text: %zu.",
                    redaction->left_out.count);
    }
    if (!string_equal(packing.top.text, top_folder_name(packing.path).text)) {
        text_append(packing.summary, " The bundle's own name gives a machine away: rename it.");
    }
    return STATUS_OK;
}

static enum status build(struct packing *packing, struct run_set *set, bool redacts,
                         struct error *error)
{
    packing->top = top_folder_name(packing->path);
    packing->folder = path_join(packing->draft.hideout.text, "contents");
    const char *folder = packing->folder.text;
    TRY(folder_create(folder, error));
    TRY(run_set_combine(set, &(struct combination){.nests = true}, folder, packing->record, error));
    TRY(publish(packing->record, folder, error));
    if (!redacts) {
        return finish(packing, set, error);
    }
    struct redaction redaction = {.aliases = aliases_create()};
    struct run_set redacted = {0};
    enum status status = finish_redacted(*packing, &redaction, &redacted, error);
    run_set_destroy(&redacted);
    redaction_destroy(&redaction);
    return status;
}

static enum status require_absent(const char *path, struct error *error)
{
    if (file_exists(path)) {
        return FAIL(error, STATUS_BAD_INPUT, "%s exists, and assay overwrites nothing", path);
    }
    return STATUS_OK;
}

enum status bundle_write(struct run_set *set, const struct bundle_request *request,
                         struct record *record, struct text *summary, struct error *error)
{
    const char *path = request->path;
    if (!string_ends_with(path, ".tar.gz") && !string_ends_with(path, ".tgz")) {
        return FAIL(error, STATUS_BAD_INPUT, "--out names the bundle, so it must end in .tar.gz");
    }
    draft_sweep(path_parent(path).text);
    TRY(require_absent(path, error));
    if (request->redacts) {
        TRY(require_absent(bundle_key_path(path).text, error));
    }
    for (size_t index = 0; index < set->count; index++) {
        if (set->runs[index].is_altered) {
            return FAIL(error, STATUS_BAD_INPUT, "%s differs from its checksums; see assay verify",
                        set->runs[index].folder.text);
        }
    }
    TRY(folder_create(path_parent(path).text, error));
    struct packing packing = {.path = path, .record = record, .summary = summary};
    enum status status = draft_open(path_parent(path).text, &packing.draft, error);
    if (status == STATUS_OK) {
        status = build(&packing, set, request->redacts, error);
    }
    draft_close(&packing.draft);
    return status;
}
