#include "support/testing.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/input_stream.h"
#include "device/random.h"

#define BYTES(literal) (literal), sizeof(literal) - 1

/* The same characters three ways. They are drawn at random, so that the file does not pack into one
 * block, and blocks end inside characters, surrogate pairs and CRLFs. */
struct forms {
    struct text expected;
    struct text utf8;
    struct text utf16;
};

static struct forms forms_create(void)
{
    static const struct {
        const char *expected;
        const char *utf8;
        const char *utf16;
        size_t utf16_size;
    } pieces[] = {
        {"\xf0\x9f\x98\x80", "\xf0\x9f\x98\x80", BYTES("\x3d\xd8\x00\xde")},
        {"\xc3\xa9", "\xc3\xa9", BYTES("\xe9\x00")},
        {"\n", "\r\n", BYTES("\r\0\n\0")},
        {"\nx", "\rx", BYTES("\r\0x\0")},
        {"z", "z", BYTES("z\0")},
    };
    struct forms forms = {0};
    text_append(&forms.utf8, "\xef\xbb\xbf");
    text_append(&forms.utf16, "\xff\xfe");
    for (uint64_t index = 0; index < 1000000; index++) {
        size_t piece = random_word(1, index) % COUNT_OF(pieces);
        text_append(&forms.expected, pieces[piece].expected);
        text_append(&forms.utf8, pieces[piece].utf8);
        text_append_bytes(&forms.utf16, pieces[piece].utf16, pieces[piece].utf16_size);
    }
    return forms;
}

static void forms_destroy(struct forms *forms)
{
    text_destroy(&forms->expected);
    text_destroy(&forms->utf8);
    text_destroy(&forms->utf16);
}

static struct path write_plain(const struct text *bytes)
{
    return scratch_write_bytes(scratch_folder().text, "file", bytes->data, bytes->length);
}

/* These two write a stream for each half. */
static struct path write_gzip(const struct text *bytes)
{
    struct path path = path_join(scratch_folder().text, "file");
    size_t ends[] = {0, bytes->length / 2, bytes->length};
    for (size_t half = 0; half < 2; half++) {
        gzFile file = gzopen(path.text, "ab1");
        gzwrite(file, bytes->data + ends[half], (unsigned)(ends[half + 1] - ends[half]));
        assert_int_equal(gzclose(file), Z_OK);
    }
    return path;
}

static struct path write_zstd(const struct text *bytes)
{
    char *packed = memory_allocate(bytes->length, 1);
    size_t half = bytes->length / 2;
    size_t size = ZSTD_compress(packed, half, bytes->data, half, 1);
    size += ZSTD_compress(packed + size, half, bytes->data + half, bytes->length - half, 1);
    struct path path = scratch_write_bytes(scratch_folder().text, "file", packed, size);
    free(packed);
    return path;
}

static enum status read_all(const char *path, struct text *contents, struct digest *digest,
                            struct error *error)
{
    struct input_stream *stream = NULL;
    TRY(input_stream_open(path, &stream, error));
    enum status status = STATUS_OK;
    size_t before = 0;
    do {
        before = contents->length;
        status = input_stream_read(stream, contents, error);
        assert_in_range(contents->length - before, 0, 128 * KIB);
    } while (status == STATUS_OK && contents->length > before);
    *digest = input_stream_close(stream);
    return status;
}

static void assert_reads(struct path path, const struct text *expected)
{
    struct error error;
    struct text contents = {0};
    struct digest digest;
    struct digest on_disk;
    assert_ok(read_all(path.text, &contents, &digest, &error));
    assert_int_equal(contents.length, expected->length);
    assert_true(string_equal(text_string(&contents), text_string(expected)));
    assert_ok(digest_file(path.text, &on_disk, &error));
    assert_string_equal(digest.hex, on_disk.hex);
    text_destroy(&contents);
}

static void assert_rejects(const char *path, const char *part)
{
    struct error error;
    struct text contents = {0};
    struct digest digest;
    assert_refused(read_all(path, &contents, &digest, &error), part);
    text_destroy(&contents);
}

TEST(every_form_gives_the_same_text_across_blocks)
{
    struct forms forms = forms_create();
    const struct text *encodings[] = {&forms.utf8, &forms.utf16};
    for (size_t index = 0; index < COUNT_OF(encodings); index++) {
        assert_reads(write_plain(encodings[index]), &forms.expected);
        assert_reads(write_gzip(encodings[index]), &forms.expected);
        assert_reads(write_zstd(encodings[index]), &forms.expected);
    }
    forms_destroy(&forms);
}

TEST(a_file_may_end_at_the_end_of_a_block)
{
    struct text bytes = {0};
    for (size_t size = 128 * KIB - 1; size <= 128 * KIB + 1; size++) {
        while (bytes.length < size) {
            text_append(&bytes, "a");
        }
        assert_reads(write_plain(&bytes), &bytes);
        assert_reads(write_gzip(&bytes), &bytes);
        assert_reads(write_zstd(&bytes), &bytes);
    }
    text_destroy(&bytes);
    assert_reads(scratch_write(scratch_folder().text, "empty", ""), &bytes);
}

TEST(a_file_that_is_cut_short_is_refused)
{
    struct forms forms = forms_create();
    struct path paths[] = {write_gzip(&forms.utf8), write_zstd(&forms.utf8)};
    for (size_t index = 0; index < COUNT_OF(paths); index++) {
        assert_int_equal(truncate(paths[index].text, 128 * KIB), 0);
        assert_rejects(paths[index].text, "cut short");
    }
    forms.utf16.length--;
    assert_rejects(write_plain(&forms.utf16).text, "is not UTF-8 or UTF-16");
    forms_destroy(&forms);
}

TEST(a_bad_byte_far_into_a_file_is_placed_by_line)
{
    struct text bytes = {0};
    for (size_t line = 0; line < 100000; line++) {
        text_append(&bytes, "a\r\n");
    }
    text_append(&bytes, "caf\xe9\n");
    assert_rejects(write_gzip(&bytes).text, "file:100001: byte 0xe9");
    assert_rejects(scratch_folder().text, "Is a directory");
    text_destroy(&bytes);
}

TEST(a_bad_byte_is_found_wherever_it_stands_in_plain_text)
{
    char bytes[300];
    for (size_t place = 2; place < sizeof bytes; place++) {
        memset(bytes, '\n', sizeof bytes);
        bytes[place] = place % 2 == 0 ? '\0' : '\x80';
        struct path path = scratch_write_bytes(scratch_folder().text, "file", bytes, sizeof bytes);
        assert_rejects(path.text, path_format("file:%zu: byte 0x", place + 1).text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_gives_the_same_text_across_blocks),
        cmocka_unit_test(a_file_may_end_at_the_end_of_a_block),
        cmocka_unit_test(a_file_that_is_cut_short_is_refused),
        cmocka_unit_test(a_bad_byte_far_into_a_file_is_placed_by_line),
        cmocka_unit_test(a_bad_byte_is_found_wherever_it_stands_in_plain_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
