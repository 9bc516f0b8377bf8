/* Inputs that once broke a parser, or a property of its fuzz target, and what each must give. */
#include "support/testing.h"

#include <string.h>

#include "fuzz/target.h"

static enum status try(fuzz_target *target, const char *input, struct error *error)
{
    return target_try(target, scratch_folder().text, input, strlen(input), error);
}

TEST(an_nccl_table_may_have_fewer_columns_than_its_rows)
{
    struct error error;
    assert_ok(try(fuzz_logs, "# size count\n8 2 float sum\n", &error));
}

TEST(a_result_opens_though_its_journal_had_a_key_that_is_not_utf8)
{
    struct error error;
    assert_ok(try(fuzz_bundle,
                  "--- report/a/journal.jsonl\n{\"settings\": {\"se\xf2\": 1}, \"checks\": "
                  "[{\"name\": \"link\", \"subject\": \"n\", \"status\": \"completed\"}]}\n",
                  &error));
}

/* Three rows of the matrix, as tensors of one row each, at the rows that `rows` names. */
static enum status restore_rows(const char *const rows[3], struct error *error)
{
    static const char *const states[] = {"weight", "first_moment", "second_moment"};
    const size_t row_bytes = 16;
    struct text input = {0};
    size_t size = 0;
    text_append(&input, "--- checkpoints/step-2/checkpoint.json\n"
                        "{\"format\": 2, \"step\": 2, \"epoch\": 0, \"position\": 0, "
                        "\"files\": [\"state\"]}\n"
                        "--- checkpoints/step-2/state\n########{\"__metadata__\": {}");
    for (size_t index = 0; index < 4 * COUNT_OF(states); index++, size += row_bytes) {
        bool is_vector = index % 4 == 3;
        text_format(&input,
                    ", \"%s:%s:%s\": {\"dtype\": \"F32\", \"shape\": [4], "
                    "\"data_offsets\": [%zu, %zu]}",
                    is_vector ? "vector" : "matrix", states[index / 4],
                    is_vector ? "0" : rows[index % 4], size, size + row_bytes);
    }
    text_format(&input, "}\n%*s", (int)size, "");
    enum status status = try(fuzz_checkpoint, input.data, error);
    text_destroy(&input);
    return status;
}

TEST(slices_that_overlap_do_not_make_up_for_a_gap)
{
    struct error error;
    assert_ok(restore_rows((const char *[]){"0", "1", "2"}, &error));
    assert_refused(restore_rows((const char *[]){"0", "1", "1:0"}, &error), "state twice");
}

/* Python's Decimal prints the exact value of a float so. */
TEST(a_time_in_a_trace_may_have_any_number_of_digits)
{
    struct error error;
    assert_ok(
        try(fuzz_trace,
            "{\"timestamp\": 0.00100000000000000002081668171172168513294309377670288085937500, "
            "\"input_length\": 20, \"output_length\": 3}\n",
            &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_nccl_table_may_have_fewer_columns_than_its_rows),
        cmocka_unit_test(a_result_opens_though_its_journal_had_a_key_that_is_not_utf8),
        cmocka_unit_test(slices_that_overlap_do_not_make_up_for_a_gap),
        cmocka_unit_test(a_time_in_a_trace_may_have_any_number_of_digits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
