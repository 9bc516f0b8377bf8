/* The encoded bytes here were written by Python's codecs, gzip and the zstd program. */
#include "support/testing.h"

#include "base/input.h"

#define PLAIN "a: \xc3\xa9\xf0\x9f\x98\x80\nb\n"
#define LITTLE_ENDIAN_UTF16                                                                        \
    "\x61\x00\x3a\x00\x20\x00\xe9\x00\x3d\xd8\x00\xde\x0a\x00\x62\x00\x0a\x00"
#define BIG_ENDIAN_UTF16 "\x00\x61\x00\x3a\x00\x20\x00\xe9\xd8\x3d\xde\x00\x00\x0a\x00\x62\x00\x0a"
#define GZIP                                                                                       \
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x4b\xb4\x52\x38\xbc\xf2\xc3\xfc\x19\x0d"             \
    "\x5c\x49\x5c\x00\x22\x14\x1a\x47\x0c\x00\x00\x00"
#define ZSTD                                                                                       \
    "\x28\xb5\x2f\xfd\x04\x58\x61\x00\x00\x61\x3a\x20\xc3\xa9\xf0\x9f\x98\x80\x0a\x62"             \
    "\x0a\xac\xe1\xa2\x92"
#define GZIP_OF_UTF16                                                                              \
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\xfb\xff\x2f\x91\xc1\x8a\x41\x81\xe1\x25"             \
    "\x83\xed\x0d\x86\x7b\xbc\x0c\x5c\x0c\x49\x0c\x20\x12\x00\xc7\xb8\x80\xcc\x18\x00"             \
    "\x00\x00"

/* For string literals, which may hold zeros. */
#define BYTES(literal) (literal), sizeof(literal) - 1

static enum status decode(const char *bytes, size_t size, size_t limit_bytes, struct text *contents,
                          struct error *error)
{
    struct text raw = {0};
    text_append_bytes(&raw, bytes, size);
    enum status status = input_decode("sample", &raw, limit_bytes, contents, error);
    text_destroy(&raw);
    return status;
}

static void assert_decodes(const char *bytes, size_t size, const char *expected)
{
    struct error error;
    struct text contents = {0};
    assert_ok(decode(bytes, size, MIB, &contents, &error));
    assert_string_equal(text_string(&contents), expected);
    text_destroy(&contents);
}

static void assert_rejects(const char *bytes, size_t size, size_t limit_bytes, const char *part)
{
    struct error error;
    struct text contents = {0};
    assert_refused(decode(bytes, size, limit_bytes, &contents, &error), part);
    text_destroy(&contents);
}

TEST(line_ends_and_byte_order_marks_are_normalized)
{
    assert_decodes(BYTES(PLAIN), PLAIN);
    assert_decodes(BYTES("\xef\xbb\xbf" PLAIN), PLAIN);
    assert_decodes(BYTES("a\r\nb\rc\r\n\r\nd\r"), "a\nb\nc\n\nd\n");
    assert_decodes(BYTES("a\r\r\nb\r\rc"), "a\nb\n\nc");
    assert_decodes(BYTES(""), "");
}

TEST(utf16_is_read_in_both_orders_with_or_without_a_mark)
{
    assert_decodes(BYTES("\xff\xfe" LITTLE_ENDIAN_UTF16), PLAIN);
    assert_decodes(BYTES(LITTLE_ENDIAN_UTF16), PLAIN);
    assert_decodes(BYTES("\xfe\xff" BIG_ENDIAN_UTF16), PLAIN);
    assert_decodes(BYTES(BIG_ENDIAN_UTF16), PLAIN);
    assert_decodes(BYTES("\0\x4e\n\0"), "\u4e00\n");
    assert_decodes(BYTES("\x4e\0\0\n"), "\u4e00\n");
}

TEST(compressed_text_is_unpacked_through_its_last_stream)
{
    assert_decodes(BYTES(GZIP), PLAIN);
    assert_decodes(BYTES(ZSTD), PLAIN);
    assert_decodes(BYTES(GZIP GZIP), PLAIN PLAIN);
    assert_decodes(BYTES(ZSTD ZSTD), PLAIN PLAIN);
    assert_decodes(BYTES(GZIP_OF_UTF16), PLAIN);
}

TEST(a_compressed_file_cut_at_any_byte_is_refused)
{
    for (size_t size = 2; size < sizeof GZIP - 1; size++) {
        assert_rejects(GZIP, size, MIB, "cut short");
    }
    for (size_t size = 4; size < sizeof ZSTD - 1; size++) {
        assert_rejects(ZSTD, size, MIB, "cut short");
    }
}

TEST(a_wrong_checksum_is_refused)
{
    char gzip[] = GZIP;
    char zstd[] = ZSTD;
    gzip[sizeof gzip - 6] ^= 1;
    zstd[sizeof zstd - 2] ^= 1;
    assert_rejects(BYTES(gzip), MIB, "damaged");
    assert_rejects(BYTES(zstd), MIB, "damaged");
}

TEST(the_limit_holds_after_unpacking)
{
    assert_rejects(BYTES(GZIP), sizeof PLAIN - 2, "more than the limit");
    assert_rejects(BYTES(ZSTD), sizeof PLAIN - 2, "more than the limit");
}

TEST(bytes_that_are_not_text_are_placed_by_line)
{
    assert_rejects(BYTES("one\ncaf\xe9\n"), MIB, "sample:2: byte 0xe9");
    assert_rejects(BYTES("one\rtwo\r\ncaf\xe9\r"), MIB, "sample:3: byte 0xe9");
    assert_rejects(BYTES("one\n\n\0two\n"), MIB, "sample:3: byte 0x00");
    assert_rejects(BYTES("overlong \xc0\xaf"), MIB, "sample:1");
    assert_rejects(BYTES("cut \xf0\x9f\x98"), MIB, "sample:1");
    assert_rejects(BYTES("\xff\xfe\x3d\xd8\n\0"), MIB, "sample:1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(line_ends_and_byte_order_marks_are_normalized),
        cmocka_unit_test(utf16_is_read_in_both_orders_with_or_without_a_mark),
        cmocka_unit_test(compressed_text_is_unpacked_through_its_last_stream),
        cmocka_unit_test(a_compressed_file_cut_at_any_byte_is_refused),
        cmocka_unit_test(a_wrong_checksum_is_refused),
        cmocka_unit_test(the_limit_holds_after_unpacking),
        cmocka_unit_test(bytes_that_are_not_text_are_placed_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
