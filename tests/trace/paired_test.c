/* tests/data/format_1_paired was written by version 1, and must open for ever. */
#include "support/testing.h"

#include <string.h>

#include "trace/paired.h"

#define STORED TEST_DATA "/format_1_paired"

static enum status open_path(const char *path, struct paired_trace *trace, struct error *error)
{
    return paired_open(&(struct trace_source){.path = path}, trace, NULL, error);
}

/* A copy of the stored synthetic trace, with one change to one of its files. */
static struct path copy_with(const char *name, const char *old, const char *new)
{
    static const char *const names[] = {PAIRED_MANIFEST, PAIRED_REQUESTS, PAIRED_FRONTIER};
    struct error error;
    struct path folder = scratch_folder();
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        struct text text = {0};
        assert_ok(file_read(path_join(STORED "/synthetic", names[index]).text, MIB, &text, &error));
        char *place = string_equal(name, names[index]) ? strstr(text.data, old) : NULL;
        for (size_t offset = 0; place != NULL && new[offset] != '\0'; offset++) {
            place[offset] = new[offset];
        }
        scratch_write(folder.text, names[index], text.data);
        text_destroy(&text);
    }
    return folder;
}

TEST(version_1_opens_whole_by_its_folder_or_any_file)
{
    static const char *const names[] = {"", PAIRED_MANIFEST, PAIRED_REQUESTS, PAIRED_FRONTIER};
    struct error error;
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        struct paired_trace trace = {0};
        assert_ok(open_path(path_join(STORED "/synthetic", names[index]).text, &trace, &error));
        assert_int_equal(trace.request_count, 3);
        assert_int_equal(trace.segment_tokens, 8);
        assert_int_equal(trace.block_size, 4);
        assert_int_equal(trace.most_total_tokens, 33);
        assert_near(trace.requests[2].arrival_s, 1.75, 0);
        assert_int_equal(trace.requests[1].parent, NO_PARENT);
        assert_int_equal(trace.requests[2].parent, 0);
        assert_near(paired_hit_ratio(&trace, 4), (8.0 + 16) / (20 + 9 + 31), 0);
        paired_destroy(&trace);
    }
}

TEST(real_prompts_come_back_and_the_others_stay_in_their_range)
{
    struct error error;
    struct paired_trace trace = {0};
    assert_ok(open_path(STORED "/mixed", &trace, &error));
    assert_int_equal(trace.mode, WORKLOAD_DECODE_ONLY);
    assert_int_equal(trace.synthetic_count, 2);
    int32_t tokens[32];
    int32_t others[32];
    paired_expand(&trace, &trace.requests[1], &(struct token_range){100, 50, 0}, tokens);
    assert_int_equal(tokens[8], 19);
    paired_expand(&trace, &trace.requests[2], &(struct token_range){100, 50, 0}, tokens);
    paired_expand(&trace, &trace.requests[2], &(struct token_range){100, 50, 1}, others);
    assert_memory_not_equal(tokens, others, 4 * sizeof *tokens);
    for (size_t index = 0; index < trace.requests[2].input_tokens; index++) {
        assert_in_range(tokens[index], 100, 149);
    }
    paired_destroy(&trace);
}

TEST(a_raw_trace_has_the_digest_of_its_pair_at_rho_1)
{
    struct error error;
    struct paired_trace raw = {0};
    struct paired_trace stored = {0};
    assert_ok(open_path(STORED "/source.jsonl", &raw, &error));
    assert_ok(open_path(STORED "/synthetic", &stored, &error));
    assert_string_equal(raw.digest.hex, stored.digest.hex);
    assert_near(raw.requests[1].sampling_u, stored.requests[1].sampling_u, 0);
    paired_destroy(&raw);
    paired_destroy(&stored);
}

TEST(a_window_of_version_1_opens)
{
    struct error error;
    struct paired_trace trace = {0};
    assert_ok(open_path(STORED "/window.jsonl", &trace, &error));
    assert_int_equal(trace.request_count, 2);
    assert_near(paired_hit_ratio(&trace, 8), 8.0 / (20 + 9), 0);
    paired_destroy(&trace);
}

TEST(what_is_newer_or_has_changed_is_refused)
{
    static const struct {
        const char *file;
        const char *old;
        const char *new; /* of the same length */
        const char *complaint;
    } changes[] = {
        {PAIRED_MANIFEST, "\"version\": 1", "\"version\": 2", "use a newer assay"},
        {PAIRED_MANIFEST, "segment_tokens", "segment_tokenz", "not a paired trace's manifest"},
        {PAIRED_REQUESTS, "\"output_length\": 5", "\"output_length\": 6", "does not match"},
        {PAIRED_REQUESTS, "[0,3]", "[0,1]", "does not match"},
        {PAIRED_REQUESTS, "[0,3]", "[0]  ", "real_requests.jsonl:2"},
        {PAIRED_FRONTIER, ",9,5,", ",9,6,", "has changed"},
    };
    struct error error;
    for (size_t index = 0; index < COUNT_OF(changes); index++) {
        struct paired_trace trace = {0};
        struct path folder = copy_with(changes[index].file, changes[index].old, changes[index].new);
        assert_refused(open_path(path_join(folder.text, changes[index].file).text, &trace, &error),
                       changes[index].complaint);
        paired_destroy(&trace);
    }
}

TEST(a_folder_of_several_pairs_asks_for_one)
{
    struct error error;
    struct paired_trace trace = {0};
    assert_refused(open_path(STORED, &trace, &error), "mixed, synthetic");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_opens_whole_by_its_folder_or_any_file),
        cmocka_unit_test(real_prompts_come_back_and_the_others_stay_in_their_range),
        cmocka_unit_test(a_raw_trace_has_the_digest_of_its_pair_at_rho_1),
        cmocka_unit_test(a_window_of_version_1_opens),
        cmocka_unit_test(what_is_newer_or_has_changed_is_refused),
        cmocka_unit_test(a_folder_of_several_pairs_asks_for_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
