#include "support/testing.h"

#include <math.h>

#include "base/json.h"

static json_object *parse(const char *contents)
{
    struct error error;
    json_object *object = NULL;
    assert_ok(json_parse("a.json", contents, &object, &error));
    return object;
}

static void assert_rejects(const char *contents, const char *part)
{
    struct error error;
    json_object *object = NULL;
    assert_refused(json_parse("a.json", contents, &object, &error), part);
    assert_null(object);
}

TEST(only_one_whole_object_is_accepted)
{
    assert_rejects("", "a.json:1: not valid JSON");
    assert_rejects("{\n\"a\": 1,\n\"b\": }", "a.json:3: not valid JSON");
    assert_rejects("{\n\"a\": [1, 2", "a.json:2: not valid JSON");
    assert_rejects("{}\n{}", "a.json:2: not valid JSON");
    assert_rejects("[1]", "expected a JSON object");
    assert_rejects("null", "expected a JSON object");
}

TEST(every_escaped_pair_is_its_character)
{
    struct text escaped = {0};
    struct text expected = {0};
    text_append(&escaped, "{\"text\": \"\\\\ud836\\\\udc00");
    text_append(&expected, "\\ud836\\udc00");
    for (unsigned point = 0x10000; point < 0x110000; point += 61) {
        text_format(&escaped, "\\u%04x\\u%04X", 0xd7c0 + (point >> 10), 0xdc00 + point % 1024);
        text_format(&expected, "%c%c%c%c", 0xf0 + (point >> 18), 0x80 + (point >> 12) % 64,
                    0x80 + (point >> 6) % 64, 0x80 + point % 64);
    }
    text_append(&escaped, "\"}");
    json_object *object = parse(escaped.data);
    assert_true(string_equal(json_get_string(object, "text"), expected.data));
    json_object_put(object);
    text_destroy(&escaped);
    text_destroy(&expected);
}

TEST(getters_answer_absent_for_the_wrong_type)
{
    json_object *object = parse("{\"text\": \"7\", \"number\": 7, \"huge\": 1e999, \"list\": [3]}");
    assert_near(json_get_number(object, "number"), 7, 0);
    assert_true(isnan(json_get_number(object, "text")));
    assert_true(isnan(json_get_number(object, "huge")));
    assert_true(isnan(json_get_number(NULL, "number")));
    assert_null(json_get_string(object, "number"));
    assert_null(json_at(json_get(object, "list"), 1));
    assert_null(json_first_member(json_get(object, "list")));
    assert_int_equal(json_length(object), 0);
    json_object_put(object);
}

TEST(setters_never_write_what_json_or_a_terminal_cannot_hold)
{
    json_object *object = json_object_new_object();
    json_set_number(object, "nan", NAN);
    json_set_number(object, "infinite", INFINITY);
    json_set_string(object, "null", NULL);
    json_set_number(object, "whole", 8);
    json_set_string(object, "text", "a/\x1b[1m\xff\xc2\x9b\xc3\xa9");
    assert_string_equal(json_to_line(object), "{\"whole\":8,\"text\":\"a/ [1m? \xc3\xa9\"}");
    json_object_put(object);
}

TEST(merging_joins_objects_and_replaces_the_rest)
{
    json_object *target = parse("{\"a\": {\"x\": 1, \"y\": 2}, \"b\": [1], \"c\": 1}");
    json_object *source = parse("{\"a\": {\"y\": 3}, \"b\": [2], \"d\": 4}");
    json_merge(target, source);
    json_object_put(source);
    assert_string_equal(json_to_line(target),
                        "{\"a\":{\"x\":1,\"y\":3},\"b\":[2],\"c\":1,\"d\":4}");
    json_object_put(target);
}

TEST(a_file_reads_back_as_it_was_written)
{
    struct error error;
    const char *line = "{\"id\":18446744073709551615,\"third\":0.3333333333333333}";
    struct path path = path_join(scratch_folder().text, "a.json");
    json_object *written = parse(line);
    json_object *read = NULL;
    assert_ok(json_write_file(path.text, written, &error));
    assert_ok(json_read_file(path.text, &read, &error));
    assert_string_equal(json_to_line(read), line);
    json_object_put(written);
    json_object_put(read);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_one_whole_object_is_accepted),
        cmocka_unit_test(every_escaped_pair_is_its_character),
        cmocka_unit_test(getters_answer_absent_for_the_wrong_type),
        cmocka_unit_test(setters_never_write_what_json_or_a_terminal_cannot_hold),
        cmocka_unit_test(merging_joins_objects_and_replaces_the_rest),
        cmocka_unit_test(a_file_reads_back_as_it_was_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
