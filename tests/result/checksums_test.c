#include "support/testing.h"

#include <sys/time.h>
#include <unistd.h>

#include "result/checksums.h"

/* Of "abc", from FIPS 180. */
#define ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"

static void assert_names(const struct strings *names, const char *expected)
{
    struct text joined = {0};
    strings_append_command(names, &joined);
    assert_string_equal(text_string(&joined), expected);
    text_destroy(&joined);
}

TEST(a_sealed_folder_is_listed_as_sha256sum_lists_it)
{
    struct error error;
    struct text listing = {0};
    struct differences differences = {0};
    struct path folder = scratch_folder();
    scratch_write(folder.text, "a\\b\nc", "abc");
    scratch_write(folder.text, "runs/SHA256SUMS", "abc");
    assert_ok(checksums_seal_folder(folder.text, &error));
    assert_ok(file_read(path_join(folder.text, CHECKSUMS_FILE).text, MIB, &listing, &error));
    assert_string_equal(listing.data, "\\" ABC "  a\\\\b\\nc\n" ABC "  runs/SHA256SUMS\n");
    assert_ok(checksums_verify_folder(folder.text, &differences, &error));
    assert_int_equal(differences.intact_count, 2);
    differences_destroy(&differences);
    text_destroy(&listing);
}

static void write_at(const char *folder, const char *name, const char *contents, time_t time_s)
{
    const struct timeval times[] = {{time_s, 0}, {time_s, 0}};
    assert_int_equal(utimes(scratch_write(folder, name, contents).text, times), 0);
}

/* Neither file holds what its checkpoint lists, so only the one that was not read shows as changed.
 */
TEST(sealing_takes_a_checkpoints_own_digests_for_files_not_written_since)
{
    struct error error;
    struct differences differences = {0};
    struct path folder = scratch_folder();
    write_at(folder.text, "checkpoints/step-1/decayed", "abd", 1000);
    write_at(folder.text, "checkpoints/step-1/SHA256SUMS", ABC "  decayed\n" ABC "  edited\n",
             2000);
    write_at(folder.text, "checkpoints/step-1/edited", "abd", 3000);
    assert_ok(checksums_seal_folder(folder.text, &error));
    assert_ok(checksums_verify_folder(folder.text, &differences, &error));
    assert_names(&differences.changed, "checkpoints/step-1/decayed");
    assert_int_equal(differences.intact_count, 2);
    differences_destroy(&differences);
}

TEST(each_changed_missing_and_added_file_is_named)
{
    struct error error;
    struct differences differences = {0};
    struct path folder = scratch_folder();
    scratch_write(folder.text, CHECKSUMS_FILE,
                  ABC " *./same\r\n" ABC "  edited\n\n" ABC "  gone\n" ABC "  linked\n");
    scratch_write(folder.text, "same", "abc");
    scratch_write(folder.text, "edited", "abd");
    scratch_write(folder.text, "a/new", "");
    scratch_write(folder.text, "z", "");
    assert_int_equal(symlink("same", path_join(folder.text, "linked").text), 0);
    assert_ok(checksums_verify_folder(folder.text, &differences, &error));
    assert_names(&differences.changed, "edited linked");
    assert_names(&differences.missing, "gone");
    assert_names(&differences.added, "a/new z");
    assert_int_equal(differences.intact_count, 1);
    differences_destroy(&differences);
}

TEST(a_listing_that_is_empty_or_damaged_verifies_nothing)
{
    struct error error;
    struct checksums checksums = {0};
    assert_refused(checksums_parse("S", "\n", &checksums, &error), "lists no file");
    assert_refused(checksums_parse("S", ABC "  a\nba78  b\n", &checksums, &error), "S:2: expected");
    assert_refused(checksums_parse("S", ABC, &checksums, &error), "S:1: expected");
    checksums_destroy(&checksums);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sealed_folder_is_listed_as_sha256sum_lists_it),
        cmocka_unit_test(sealing_takes_a_checkpoints_own_digests_for_files_not_written_since),
        cmocka_unit_test(each_changed_missing_and_added_file_is_named),
        cmocka_unit_test(a_listing_that_is_empty_or_damaged_verifies_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
