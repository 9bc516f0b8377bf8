#include "support/testing.h"

#include <math.h>

#include "base/csv.h"

static enum status read_sample(const char *contents, struct csv *csv, struct error *error)
{
    return csv_read(scratch_write(scratch_folder().text, "a.csv", contents).text, csv, error);
}

TEST(cells_are_numbers_or_nan_and_the_first_is_also_text)
{
    struct error error;
    struct csv csv = {0};
    assert_ok(read_sample("from,gpu0,gpu1\r\ngpu0,,370.5\r\n\r\ngpu1,-2e3,n/a\r\n", &csv, &error));
    assert_int_equal(csv.first_cells.count, 2);
    assert_string_equal(csv.header.items[2], "gpu1");
    assert_string_equal(csv.first_cells.items[1], "gpu1");
    assert_near(csv_number(&csv, 0, 2), 370.5, 0);
    assert_near(csv_number(&csv, 1, 1), -2000, 0);
    assert_true(isnan(csv_number(&csv, 0, 1)));
    assert_true(isnan(csv_number(&csv, 1, 2)));
    assert_true(isnan(csv_number(&csv, 0, 3)));
    assert_true(isnan(csv_number(&csv, 2, 0)));
    csv_destroy(&csv);
}

TEST(a_row_cut_short_by_a_kill_is_not_misread)
{
    struct error error;
    struct csv csv = {0};
    assert_ok(read_sample("time_s,power_w\n1,700\n2,70", &csv, &error));
    assert_int_equal(csv.first_cells.count, 1);
    csv_destroy(&csv);
}

TEST(a_row_of_the_wrong_width_is_placed_by_line)
{
    struct error error;
    struct csv csv = {0};
    assert_refused(read_sample("a,b\n1,2\n\n1,2,3\n", &csv, &error), "a.csv:4: expected 2 cells");
    csv_destroy(&csv);
}

TEST(text_is_quoted_and_never_left_as_a_formula)
{
    const char *const cells[] = {"plain", "a,b", "say \"hi\"", "=1+1", "-x,y", ""};
    struct text line = {0};
    for (size_t index = 0; index < COUNT_OF(cells); index++) {
        csv_append_text(&line, cells[index]);
        text_append(&line, "|");
    }
    assert_string_equal(line.data, "plain|\"a,b\"|\"say \"\"hi\"\"\"|'=1+1|\"'-x,y\"||");
    text_destroy(&line);
}

TEST(quoted_cells_read_back_in_their_own_columns)
{
    struct error error;
    struct csv csv = {0};
    assert_ok(read_sample("\"a,b\",,c\n\"say \"\"x,\ny\"\"\",\"1.5\",2\n", &csv, &error));
    assert_int_equal(csv.header.count, 3);
    assert_string_equal(csv.header.items[0], "a,b");
    assert_string_equal(csv.first_cells.items[0], "say \"x,\ny\"");
    assert_near(csv_number(&csv, 0, 1), 1.5, 0);
    assert_near(csv_number(&csv, 0, 2), 2, 0);
    csv_destroy(&csv);
    assert_refused(read_sample("a,b\n\"1\n\",2\n\"open,2\n3,4\n", &csv, &error),
                   "a.csv:4: a quote is never closed");
    csv_destroy(&csv);
}

TEST(a_guard_spoils_no_number_and_is_taken_off_again)
{
    const char *const cells[][2] = {{"-1.5", "-1.5"},    {"-1+1", "'-1+1"}, {" =a", "' =a"},
                                    {"'=a", "''=a"},     {"'a", "'a"},      {"@a", "'@a"},
                                    {"a;=b", "\"a;=b\""}};
    for (size_t index = 0; index < COUNT_OF(cells); index++) {
        struct error error;
        struct csv csv = {0};
        struct text line = {0};
        csv_append_text(&line, cells[index][0]);
        assert_string_equal(line.data, cells[index][1]);
        assert_ok(read_sample(path_format("a,b\n%s,1\n", line.data).text, &csv, &error));
        assert_string_equal(csv.first_cells.items[0], cells[index][0]);
        csv_destroy(&csv);
        text_destroy(&line);
    }
}

TEST(a_row_of_over_a_million_cells_is_refused)
{
    struct error error;
    struct csv csv = {0};
    struct text line = {0};
    for (size_t index = 0; index < 1100000; index++) {
        text_append(&line, ",");
    }
    text_append(&line, "\n");
    assert_refused(read_sample(line.data, &csv, &error), ":1: the table passes the limit");
    csv_destroy(&csv);
    text_destroy(&line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_numbers_or_nan_and_the_first_is_also_text),
        cmocka_unit_test(a_row_cut_short_by_a_kill_is_not_misread),
        cmocka_unit_test(a_row_of_the_wrong_width_is_placed_by_line),
        cmocka_unit_test(a_row_of_over_a_million_cells_is_refused),
        cmocka_unit_test(text_is_quoted_and_never_left_as_a_formula),
        cmocka_unit_test(a_guard_spoils_no_number_and_is_taken_off_again),
        cmocka_unit_test(quoted_cells_read_back_in_their_own_columns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
