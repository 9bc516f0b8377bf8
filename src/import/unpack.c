#include "import/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/input.h"
#include "base/utf8_locale.h"

enum {
    SNIFFED_BYTES = 512,
};

struct unpacker {
    const struct unpack_visitor *visitor;
    size_t unpacked_bytes;
    size_t member_count;
    bool has_given_up;
};

static void unpack_level(struct unpacker *unpacker, const char *name, const struct text *bytes,
                         int level);

static void report(const struct unpacker *unpacker, const char *name, const char *problem)
{
    unpacker->visitor->damage(unpacker->visitor->context, name, problem);
}

/* A crash leaves runs of zero bytes in a log, and a driver may print bytes that are not UTF-8.
 * Neither may hide the rest of it. */
static void mend(const struct text *bytes, struct text *mended)
{
    for (size_t offset = 0; offset < bytes->length;) {
        size_t length = string_character_length(bytes->data + offset);
        if (length == 0) {
            text_append(mended, "?");
        } else if (bytes->data[offset] != '\0') {
            text_append_bytes(mended, bytes->data + offset, length);
        } else if (bytes->data[offset + 1] != '\0') {
            text_append(mended, "\n");
        }
        offset += length > 0 ? length : 1;
    }
}

/* UTF-16 of an odd length was cut short, or had a line feed added by a shell. Returns false for
 * other bytes. */
static bool mend_utf16(const struct text *bytes, struct text *mended)
{
    bool has_mark = string_starts_with(text_string(bytes), "\xff\xfe") ||
                    string_starts_with(text_string(bytes), "\xfe\xff");
    if (has_mark) {
        text_append_bytes(mended, bytes->data, bytes->length - bytes->length % 2);
    }
    return has_mark;
}

/* Binary files have zero bytes too, but among other control codes. */
static bool starts_like_text(const struct text *bytes)
{
    bool has_zero = false;
    bool has_control = false;
    for (size_t offset = 0; offset < bytes->length && offset < SNIFFED_BYTES; offset++) {
        char byte = bytes->data[offset];
        has_zero |= byte == '\0';
        has_control |= byte > '\0' && byte < ' ' && strchr("\a\b\t\n\r\033", byte) == NULL;
    }
    return !has_zero || !has_control;
}

static void visit_file(const struct unpacker *unpacker, const char *name, const struct text *bytes)
{
    struct text text = {0};
    struct error ignored;
    bool is_text =
        input_decode(name, bytes, UNPACK_LARGEST_FILE_BYTES, &text, &ignored) == STATUS_OK;
    if (!is_text && starts_like_text(bytes)) {
        struct text mended = {0};
        if (!mend_utf16(bytes, &mended)) {
            mend(bytes, &mended);
        }
        text_destroy(&text);
        is_text =
            input_decode(name, &mended, UNPACK_LARGEST_FILE_BYTES, &text, &ignored) == STATUS_OK;
        text_destroy(&mended);
    }
    if (text.length > UNPACK_MOST_LINES &&
        input_line_at(text.data, text.length) > UNPACK_MOST_LINES) {
        struct path problem = path_format("%s has more than the limit of %d lines; split it", name,
                                          UNPACK_MOST_LINES);
        report(unpacker, name, problem.text);
    } else {
        unpacker->visitor->file(unpacker->visitor->context, name, bytes, is_text ? &text : NULL);
    }
    text_destroy(&text);
}

static const char *describe_damage(struct archive *archive)
{
    const char *cause = archive_error_string(archive);
    return cause != NULL ? cause : "it cannot be read to its end";
}

static void report_damage(const struct unpacker *unpacker, const char *name,
                          struct archive *archive)
{
    struct path problem = path_format("%s is damaged or cut short (%.200s); copy it again", name,
                                      describe_damage(archive));
    report(unpacker, name, problem.text);
}

static void read_member(struct unpacker *unpacker, const char *name, struct archive *archive,
                        int level)
{
    struct text bytes = {0};
    char block[64 * KIB];
    la_ssize_t size = 0;
    while (bytes.length <= UNPACK_LARGEST_FILE_BYTES &&
           (size = archive_read_data(archive, block, sizeof block)) > 0) {
        text_append_bytes(&bytes, block, (size_t)size);
    }
    unpacker->unpacked_bytes += bytes.length;
    if (size > 0) {
        struct path problem = path_format("%s unpacks to more than the limit of %zu MiB", name,
                                          UNPACK_LARGEST_FILE_BYTES / MIB);
        report(unpacker, name, problem.text);
    } else {
        if (size < 0) {
            report_damage(unpacker, name, archive);
        }
        unpack_level(unpacker, name, &bytes, level + 1);
    }
    text_destroy(&bytes);
}

static bool may_go_on(struct unpacker *unpacker, const char *name)
{
    bool is_past_limit = unpacker->unpacked_bytes > UNPACK_MOST_BYTES ||
                         unpacker->member_count > UNPACK_MOST_MEMBERS;
    if (is_past_limit && !unpacker->has_given_up) {
        struct path problem =
            path_format("%s passes the limit of %d files or %zu GiB; unpack it, and import the "
                        "folder",
                        name, UNPACK_MOST_MEMBERS, UNPACK_MOST_BYTES / GIB);
        report(unpacker, name, problem.text);
        unpacker->has_given_up = true;
    }
    return !is_past_limit;
}

static void read_entry(struct unpacker *unpacker, const char *name, struct archive *archive,
                       struct archive_entry *entry, int level)
{
    unpacker->member_count++;
    if (archive_format(archive) == ARCHIVE_FORMAT_RAW) {
        read_member(unpacker, name, archive, level);
        return;
    }
    const char *path = archive_entry_pathname(entry);
    path = path != NULL ? path + (string_starts_with(path, "./") ? 2 : 0) : "(unreadable name)";
    char *member = string_format("%s/%.1000s", name, path);
    if (archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == NULL) {
        read_member(unpacker, member, archive, level);
    } else if (archive_entry_filetype(entry) != AE_IFDIR) {
        unpacker->visitor->file(unpacker->visitor->context, member, &(struct text){0}, NULL);
    }
    free(member);
}

static bool has_archive_magic(const struct text *bytes)
{
    const size_t tar_magic_offset = 257;
    const char *start = text_string(bytes);
    return string_starts_with(start, "PK\3\4") || string_starts_with(start, "BZh") ||
           string_starts_with(start, "\3757zXZ") ||
           (bytes->length > tar_magic_offset + strlen("ustar") &&
            string_starts_with(start + tar_magic_offset, "ustar") &&
            memchr(start, '\0', tar_magic_offset) != NULL);
}

static void read_archive(struct unpacker *unpacker, const char *name, const struct text *bytes,
                         int level)
{
    struct archive *archive = archive_read_new();
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip(archive);
    archive_read_support_format_raw(archive);
    archive_read_set_options(archive, "tar:read_concatenated_archives");
    int outcome = archive_read_open_memory(archive, bytes->data, bytes->length);
    while ((outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN) && may_go_on(unpacker, name)) {
        struct archive_entry *entry = NULL;
        locale_t previous = utf8_locale_enter();
        outcome = archive_read_next_header(archive, &entry);
        utf8_locale_leave(previous);
        if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN) {
            break;
        }
        if (archive_format(archive) == ARCHIVE_FORMAT_RAW && archive_filter_count(archive) == 1) {
            visit_file(unpacker, name, bytes); /* its first bytes misled */
        } else {
            read_entry(unpacker, name, archive, entry, level);
        }
    }
    if (outcome != ARCHIVE_EOF && !unpacker->has_given_up) {
        report_damage(unpacker, name, archive);
    }
    archive_read_free(archive);
}

/* libarchive could undo gzip too, but does not check its CRC: a flipped bit would be a figure. */
static void read_compressed(struct unpacker *unpacker, const char *name, const struct text *bytes,
                            int level)
{
    struct text plain = {0};
    struct error problem;
    if (input_decompress(name, bytes, UNPACK_LARGEST_FILE_BYTES, &plain, &problem) != STATUS_OK) {
        report(unpacker, name, problem.message);
    }
    unpacker->unpacked_bytes += plain.length;
    if (plain.length <= UNPACK_LARGEST_FILE_BYTES) {
        unpack_level(unpacker, name, &plain, level + 1);
    }
    text_destroy(&plain);
}

static void unpack_level(struct unpacker *unpacker, const char *name, const struct text *bytes,
                         int level)
{
    if (!input_is_compressed(bytes) && !has_archive_magic(bytes)) {
        visit_file(unpacker, name, bytes);
    } else if (level == UNPACK_MOST_LEVELS) {
        struct path problem =
            path_format("%s is packed more than %d deep; unpack it", name, UNPACK_MOST_LEVELS);
        report(unpacker, name, problem.text);
    } else if (input_is_compressed(bytes)) {
        read_compressed(unpacker, name, bytes, level);
    } else {
        read_archive(unpacker, name, bytes, level);
    }
}

void unpack(const char *name, const struct text *bytes, const struct unpack_visitor *visitor)
{
    struct unpacker unpacker = {.visitor = visitor};
    unpack_level(&unpacker, name, bytes, 0);
}
