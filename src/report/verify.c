#include "report/verify.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/utf8_locale.h"
#include "report/manifest.h"
#include "result/checksums.h"
#include "result/run_folder.h"

#define LARGEST_LISTING_BYTES (256 * MIB)
#define MOST_GROWTH 2000 /* gzip cannot pass 1,032 */
#define FREE_BYTES GIB   /* that any archive may unpack to, and that its names may take */
#define MOST_ENTRIES 10000000

/* The outermost file of one name in an archive. */
struct kept_file {
    char *path; /* NULL if there is none */
    struct text bytes;
};

/* What an archive holds. */
struct contents {
    struct checksums files;
    struct kept_file listing;
    struct kept_file manifest;
    struct strings escapes; /* names that would be unpacked outside the current folder */
    struct text damage;     /* why reading stopped early */
    size_t entry_count;
    size_t name_bytes;
    double bytes_left; /* below zero once it has passed a limit */
};

/* Where the entry's bytes are to go; NULL if they are only hashed. */
static struct text *place_for(struct contents *contents, const char *name)
{
    bool is_listing = string_equal(path_name(name), CHECKSUMS_FILE);
    struct kept_file *kept = is_listing ? &contents->listing : &contents->manifest;
    if ((!is_listing && !string_equal(path_name(name), MANIFEST_FILE)) ||
        (kept->path != NULL && strlen(name) >= strlen(kept->path))) {
        return NULL;
    }
    free(kept->path);
    kept->path = string_copy(name);
    text_destroy(&kept->bytes);
    return &kept->bytes;
}

static void kept_file_destroy(struct kept_file *kept)
{
    free(kept->path);
    text_destroy(&kept->bytes);
}

static bool read_entry(struct archive *archive, struct archive_entry *entry,
                       struct contents *contents)
{
    const char *name = archive_entry_pathname(entry);
    name = name != NULL ? name : "(unreadable name)";
    name += string_starts_with(name, "./") ? 2 : 0;
    if (*name != '\0' && !path_is_inside(name)) {
        strings_add(&contents->escapes, name);
    }
    if (archive_entry_filetype(entry) == AE_IFDIR) {
        return true;
    }
    struct text *kept = place_for(contents, name);
    struct digester *digester = digester_create();
    char block[64 * KIB];
    la_ssize_t size = 0;
    while ((size = archive_read_data(archive, block, sizeof block)) > 0) {
        digester_add(digester, block, (size_t)size);
        if (kept != NULL && kept->length < LARGEST_LISTING_BYTES) {
            text_append_bytes(kept, block, (size_t)size);
        }
    }
    struct digest digest = digester_finish(digester);
    bool is_plain =
        archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == NULL;
    checksums_add(&contents->files, name, is_plain ? digest : (struct digest){""});
    return size == 0;
}

/* By what the entry says of itself, so that nothing of an endless one is read. */
static bool admit(struct archive_entry *entry, struct contents *contents)
{
    const char *name = archive_entry_pathname(entry);
    contents->name_bytes += name != NULL ? strlen(name) : 0;
    contents->bytes_left -= (double)archive_entry_size(entry);
    if (++contents->entry_count > MOST_ENTRIES || contents->name_bytes > FREE_BYTES) {
        contents->bytes_left = -1;
    }
    return contents->bytes_left >= 0;
}

static void read_archive(const char *path, struct contents *contents)
{
    struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    /* tar -i unpacks what follows an archive's end, so it must not go unseen. */
    archive_read_set_options(archive, "tar:read_concatenated_archives");
    int outcome = archive_read_open_filename(archive, path, 64 * KIB);
    while (outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN) {
        struct archive_entry *entry = NULL;
        locale_t previous = utf8_locale_enter();
        outcome = archive_read_next_header(archive, &entry);
        utf8_locale_leave(previous);
        if ((outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN) &&
            !(admit(entry, contents) && read_entry(archive, entry, contents))) {
            outcome = ARCHIVE_FATAL;
        }
    }
    if (outcome != ARCHIVE_EOF) {
        const char *cause = archive_error_string(archive);
        text_append(&contents->damage, cause != NULL ? cause : "it cannot be read to its end");
    }
    archive_read_free(archive);
}

/* If a bundle has lost its own listing, the outermost is that of one of its runs/NAME. */
static bool has_own_listing(const struct contents *contents)
{
    if (contents->listing.path == NULL) {
        return false;
    }
    struct path runs = path_parent(path_parent(contents->listing.path).text);
    struct path merged_result = path_join(path_parent(runs.text).text, RESULT_FILE);
    for (size_t index = 0; index < contents->files.count; index++) {
        if (string_equal(contents->files.items[index].path, merged_result.text)) {
            return !string_equal(path_name(runs.text), "runs");
        }
    }
    return true;
}

/* A listing cannot vouch for what lies outside its folder, so such a file counts as added. */
static void forget_outside(struct checksums *listed)
{
    size_t kept_count = 0;
    for (size_t index = 0; index < listed->count; index++) {
        if (path_is_inside(listed->items[index].path)) {
            listed->items[kept_count++] = listed->items[index];
        } else {
            free(listed->items[index].path);
        }
    }
    listed->count = kept_count;
}

/* Names become relative to the listing's folder; one outside it keeps a "../" in front. */
static enum status compare_contents(const struct contents *contents,
                                    struct differences *differences, struct error *error)
{
    size_t top_length = strlen(contents->listing.path) - strlen(CHECKSUMS_FILE);
    struct checksums listed = {0};
    struct checksums found = {0};
    bool has_met_listing = false;
    for (size_t index = 0; index < contents->files.count; index++) {
        const struct checksum *file = &contents->files.items[index];
        if (!has_met_listing && string_equal(file->path, contents->listing.path)) {
            has_met_listing = true;
        } else if (strncmp(file->path, contents->listing.path, top_length) == 0) {
            checksums_add(&found, file->path + top_length, file->digest);
        } else {
            checksums_add(&found, path_format("../%s", file->path).text, file->digest);
        }
    }
    enum status status = checksums_parse(contents->listing.path,
                                         text_string(&contents->listing.bytes), &listed, error);
    if (status == STATUS_OK) {
        forget_outside(&listed);
        checksums_compare(&listed, &found, differences);
    }
    checksums_destroy(&listed);
    checksums_destroy(&found);
    return status;
}

static void add_failure(struct record *record, const char *name, const char *subject,
                        const char *reason)
{
    struct gate gate = gate_make(name, subject, VERDICT_FAIL);
    gate.reason = reason;
    gate.source = CHECKSUMS_FILE;
    record_add_gate(record, &gate);
}

static void add_differences(struct record *record, const char *name, const struct strings *files,
                            const char *reason)
{
    for (size_t index = 0; index < files->count; index++) {
        add_failure(record, name, files->items[index], reason);
    }
}

static enum status verify_bundle(const char *path, struct record *record,
                                 struct differences *differences, struct error *error)
{
    TRY(record_add_file(record, path, error));
    struct stat information = {0};
    stat(path, &information);
    struct contents contents = {.bytes_left =
                                    FREE_BYTES + MOST_GROWTH * (double)information.st_size};
    read_archive(path, &contents);
    enum status status = STATUS_OK;
    if (contents.bytes_left < 0) {
        status = FAIL(error, STATUS_BAD_INPUT,
                      "%s passes the limit of %d times its size or of %d files: it is cut short, "
                      "or no bundle of assay's",
                      path, MOST_GROWTH, MOST_ENTRIES);
    } else if (contents.files.count == 0) {
        status = FAIL(error, STATUS_BAD_INPUT, "%s is neither a bundle nor a run folder: %s", path,
                      contents.damage.length > 0 ? text_string(&contents.damage) : "it is empty");
    } else if (!has_own_listing(&contents)) {
        add_failure(record, "file.missing", CHECKSUMS_FILE, "without it nothing can be verified");
    } else {
        status = compare_contents(&contents, differences, error);
    }
    if (status == STATUS_OK) {
        status = manifest_examine(path, text_string(&contents.manifest.bytes), record, error);
    }
    add_differences(record, "file.outside", &contents.escapes,
                    "it would be unpacked outside the bundle's folder");
    if (contents.damage.length > 0) {
        add_failure(record, "archive", path,
                    pool_format(&record->pool, "it is damaged or cut short: %s",
                                text_string(&contents.damage)));
    }
    checksums_destroy(&contents.files);
    kept_file_destroy(&contents.listing);
    kept_file_destroy(&contents.manifest);
    strings_destroy(&contents.escapes);
    text_destroy(&contents.damage);
    return status;
}

enum status verify(const char *path, struct record *record, struct error *error)
{
    struct differences differences = {0};
    enum status status = STATUS_OK;
    record_add_subject(record, &(struct subject){.name = path, .kind = "evidence"});
    if (!file_is_folder(path)) {
        status = verify_bundle(path, record, &differences, error);
    } else if (file_exists(path_join(path, CHECKSUMS_FILE).text)) {
        TRY(manifest_examine_folder(path, record, error));
        status = checksums_verify_folder(path, &differences, error);
    } else {
        add_failure(record, "file.missing", CHECKSUMS_FILE,
                    "this is not a finished run; assay report rebuilds one that was killed");
    }
    add_differences(record, "file.changed", &differences.changed, "it does not match its checksum");
    add_differences(record, "file.missing", &differences.missing, "it is listed, and is not there");
    add_differences(record, "file.added", &differences.added, "it is there, and is not listed");
    struct measurement intact = {
        .name = "files.intact",
        .subject = path,
        .value = (double)differences.intact_count,
        .unit = "files",
        .is_headline = true,
    };
    record_add_measurement(record, &intact);
    if (record->gate_count == 0) {
        struct gate gate = gate_make(intact.name, path, VERDICT_PASS);
        gate.reason = "every listed file matches its checksum, and there is no other";
        gate.source = CHECKSUMS_FILE;
        record_add_gate(record, &gate);
    }
    record->verdict = record_conclude(record);
    differences_destroy(&differences);
    return status;
}
