#include "result/checksums.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/input.h"
#include "base/memory.h"

void checksums_add(struct checksums *checksums, const char *path, struct digest digest)
{
    struct checksum checksum = {string_copy(path), digest};
    APPEND(checksums->items, checksums->count, checksum);
}

void checksums_destroy(struct checksums *checksums)
{
    for (size_t index = 0; index < checksums->count; index++) {
        free(checksums->items[index].path);
    }
    free(checksums->items);
    *checksums = (struct checksums){0};
}

static bool is_earlier(struct timespec one, struct timespec other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec < other.tv_sec : one.tv_nsec < other.tv_nsec;
}

/* A checkpoint lists the digests that were taken as it was written. They hold for any of its files
 * that has not been written to since; if the disk has changed one, verifying shows that. */
static bool recall_digest(const char *path, struct timespec written, struct digest *digest)
{
    struct path checkpoint = path_parent(path);
    struct path listing_path = path_join(checkpoint.text, CHECKSUMS_FILE);
    struct stat information;
    if (!string_equal(path_name(path_parent(checkpoint.text).text), CHECKPOINTS_FOLDER) ||
        stat(listing_path.text, &information) != 0 || !is_earlier(written, information.st_mtim)) {
        return false;
    }
    struct text listing = {0};
    struct checksums listed = {0};
    struct error unusable;
    if (file_read(listing_path.text, GIB, &listing, &unusable) == STATUS_OK) {
        checksums_parse(listing_path.text, text_string(&listing), &listed, &unusable);
    }
    for (size_t index = 0; index < listed.count; index++) {
        if (string_equal(listed.items[index].path, path_name(path))) {
            *digest = listed.items[index].digest;
        }
    }
    checksums_destroy(&listed);
    text_destroy(&listing);
    return *digest->hex != '\0';
}

static enum status list_digests(const char *folder, bool may_recall, struct checksums *checksums,
                                struct error *error)
{
    struct strings files = {0};
    enum status status = folder_walk(folder, &files, error);
    for (size_t index = 0; status == STATUS_OK && index < files.count; index++) {
        if (string_equal(files.items[index], CHECKSUMS_FILE)) {
            continue;
        }
        struct path path = path_join(folder, files.items[index]);
        struct digest digest = {""};
        struct stat information;
        if (lstat(path.text, &information) == 0 && S_ISREG(information.st_mode) &&
            !(may_recall && recall_digest(path.text, information.st_mtim, &digest))) {
            status = digest_file(path.text, &digest, error);
        }
        checksums_add(checksums, files.items[index], digest);
    }
    strings_destroy(&files);
    return status;
}

enum status checksums_of_folder(const char *folder, struct checksums *checksums,
                                struct error *error)
{
    return list_digests(folder, false, checksums, error);
}

/* A name with a backslash or a line break is escaped, and its line starts with a backslash. */
void checksums_format(const struct checksums *checksums, struct text *listing)
{
    for (size_t index = 0; index < checksums->count; index++) {
        const struct checksum *checksum = &checksums->items[index];
        bool is_escaped = strpbrk(checksum->path, "\\\n\r") != NULL;
        text_format(listing, "%s%s  ", is_escaped ? "\\" : "", checksum->digest.hex);
        for (const char *character = checksum->path; *character != '\0'; character++) {
            if (*character == '\\') {
                text_append(listing, "\\\\");
            } else if (*character == '\n' || *character == '\r') {
                text_append(listing, *character == '\n' ? "\\n" : "\\r");
            } else {
                text_append_bytes(listing, character, 1);
            }
        }
        text_append(listing, "\n");
    }
}

static void unescape(char *name)
{
    char *target = name;
    for (const char *source = name; *source != '\0'; source++) {
        char character = *source;
        if (character == '\\' && source[1] != '\0') {
            source++;
            character = (char)(*source == 'n' ? '\n' : (*source == 'r' ? '\r' : *source));
        }
        *target++ = character;
    }
    *target = '\0';
}

static bool parse_line(char *line, struct checksums *checksums)
{
    bool is_escaped = *line == '\\';
    line += is_escaped;
    if (strspn(line, "0123456789abcdefABCDEF") != DIGEST_LENGTH) {
        return false;
    }
    char *gap = line + DIGEST_LENGTH;
    if (!string_starts_with(gap, "  ") && !string_starts_with(gap, " *")) {
        return false;
    }
    struct digest digest = {""};
    for (size_t index = 0; index < DIGEST_LENGTH; index++) {
        digest.hex[index] = (char)tolower((unsigned char)line[index]);
    }
    char *name = gap + 2;
    if (is_escaped) {
        unescape(name);
    }
    checksums_add(checksums, string_starts_with(name, "./") ? name + 2 : name, digest);
    return true;
}

enum status checksums_parse(const char *name, const char *listing, struct checksums *checksums,
                            struct error *error)
{
    char *copy = string_copy(listing);
    char *rest = copy;
    enum status status = STATUS_OK;
    for (size_t number = 1; status == STATUS_OK && rest != NULL; number++) {
        char *line = strsep(&rest, "\n");
        if (line[strspn(line, " \t")] != '\0' && !parse_line(line, checksums)) {
            status = FAIL(error, STATUS_BAD_INPUT,
                          "%s:%zu: expected a SHA-256, two spaces and a file name", name, number);
        }
    }
    free(copy);
    if (status == STATUS_OK && checksums->count == 0) {
        status = FAIL(error, STATUS_BAD_INPUT, "%s lists no file", name);
    }
    return status;
}

enum status checksums_seal_folder(const char *folder, struct error *error)
{
    struct checksums checksums = {0};
    struct text listing = {0};
    enum status status = list_digests(folder, true, &checksums, error);
    if (status == STATUS_OK) {
        checksums_format(&checksums, &listing);
        struct path path = path_join(folder, CHECKSUMS_FILE);
        status = file_write_atomic(path.text, text_string(&listing), listing.length, error);
    }
    text_destroy(&listing);
    checksums_destroy(&checksums);
    return status;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct checksum *)left)->path, ((const struct checksum *)right)->path);
}

static void sort(struct checksums *checksums)
{
    if (checksums->count > 1) {
        qsort(checksums->items, checksums->count, sizeof *checksums->items, compare_paths);
    }
}

void checksums_compare(struct checksums *listed, struct checksums *found,
                       struct differences *differences)
{
    sort(listed);
    sort(found);
    size_t next_found = 0;
    for (size_t index = 0; index < listed->count; index++) {
        const struct checksum *expected = &listed->items[index];
        while (next_found < found->count &&
               compare_paths(&found->items[next_found], expected) < 0) {
            strings_add(&differences->added, found->items[next_found++].path);
        }
        if (next_found == found->count || compare_paths(&found->items[next_found], expected) > 0) {
            strings_add(&differences->missing, expected->path);
        } else if (string_equal(found->items[next_found++].digest.hex, expected->digest.hex)) {
            differences->intact_count++;
        } else {
            strings_add(&differences->changed, expected->path);
        }
    }
    while (next_found < found->count) {
        strings_add(&differences->added, found->items[next_found++].path);
    }
}

enum status checksums_verify_folder(const char *folder, struct differences *differences,
                                    struct error *error)
{
    struct path path = path_join(folder, CHECKSUMS_FILE);
    struct text listing = {0};
    struct checksums listed = {0};
    struct checksums found = {0};
    enum status status = input_read(path.text, GIB, &listing, error);
    if (status == STATUS_OK) {
        status = checksums_parse(path.text, text_string(&listing), &listed, error);
    }
    if (status == STATUS_OK) {
        status = checksums_of_folder(folder, &found, error);
    }
    if (status == STATUS_OK) {
        checksums_compare(&listed, &found, differences);
    }
    checksums_destroy(&listed);
    checksums_destroy(&found);
    text_destroy(&listing);
    return status;
}

void differences_destroy(struct differences *differences)
{
    strings_destroy(&differences->changed);
    strings_destroy(&differences->missing);
    strings_destroy(&differences->added);
}
