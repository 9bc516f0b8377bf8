#include "support/testing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/json.h"
#include "device/random.h"
#include "trace/formats/scanner.h"

enum {
    TRIALS = 3000,
};

static uint64_t draw(uint64_t *position, uint64_t count)
{
    return random_word(7, (*position)++) % count;
}

static struct snippet snippet_of(const char *string)
{
    return (struct snippet){string, strlen(string)};
}

/* Of every size, and of both signs. */
static json_object *random_id(uint64_t *position)
{
    uint64_t value = random_word(8, *position);
    value >>= draw(position, 64);
    return draw(position, 8) == 0 ? json_object_new_int64(-(int64_t)(value / 2))
                                  : json_object_new_uint64(value);
}

static json_object *random_value(uint64_t *position, size_t depth)
{
    static const char *const strings[] = {"", "plain", "\"}],\\", "\n\t\x01/", "caf\xc3\xa9"};
    uint64_t kind = draw(position, depth < 3 ? 6 : 4);
    if (kind == 0) {
        return json_object_new_string(strings[draw(position, COUNT_OF(strings))]);
    }
    if (kind == 1) {
        return json_object_new_double(random_flat(9, *position) * 1e-7);
    }
    if (kind < 4) {
        return kind == 2 ? NULL : json_object_new_boolean(draw(position, 2) == 0);
    }
    json_object *value = kind == 4 ? json_object_new_array() : json_object_new_object();
    for (uint64_t count = draw(position, 4); count > 0; count--) {
        json_object *item = random_value(position, depth + 1);
        (void)(kind == 4 ? json_object_array_add(value, item)
                         : json_object_object_add(value, strings[count], item));
    }
    return value;
}

/* The caller frees it. */
static char *random_row(uint64_t *position)
{
    static const int styles[] = {JSON_C_TO_STRING_PLAIN, JSON_C_TO_STRING_SPACED,
                                 JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_PRETTY_TAB};
    json_object *row = json_object_new_object();
    json_object_object_add(row, "before", random_value(position, 0));
    json_object *ids = json_add_array(row, "ids");
    for (uint64_t count = draw(position, 20); count > 0; count--) {
        json_object_array_add(ids, random_id(position));
    }
    json_set_number(row, "time", (double)draw(position, 1U << 30) / 1000);
    json_object_object_add(row, "after", random_value(position, 0));
    char *text = string_copy(json_object_to_json_string_ext(row, styles[draw(position, 3)]));
    json_object_put(row);
    return text;
}

static bool scan_row(const char *text, struct hash_list *ids, double *time)
{
    struct scanner scanner = {.at = text, .end = text + strlen(text)};
    ids->count = 0;
    for (bool more = scan_open(&scanner, '{'); more; more = scan_more(&scanner, '}')) {
        struct snippet key = scan_key(&scanner);
        if (snippet_equals(key, "ids")) {
            scan_ids(&scanner, ids);
        } else if (snippet_equals(key, "time")) {
            value_parse_number(scan_scalar(&scanner), time);
        } else {
            scan_skip(&scanner);
        }
    }
    return scan_peek(&scanner) == '\0' && scanner.expected == NULL;
}

static json_object *parse_strictly(const char *text)
{
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *object = json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
    json_tokener_free(tokener);
    return object;
}

TEST(an_id_as_long_as_the_last_is_still_checked)
{
    static const char *const items[] = {"012", "000", "1x2", "1:2", "1/2", "1 2"};
    struct hash_list ids = {0};
    double time = 0;
    hash_list_reserve(&ids, 8);
    assert_true(scan_row("{\"ids\": [123, 456, 7,8, 90], \"room\": \"for the loop of plain ids\"}",
                         &ids, &time));
    assert_int_equal(ids.count, 5);
    assert_memory_equal(ids.items, ((uint64_t[]){123, 456, 7, 8, 90}), 5 * sizeof *ids.items);
    for (size_t index = 0; index < COUNT_OF(items); index++) {
        char text[128];
        snprintf(text, sizeof text,
                 "{\"ids\": [123, %s, 4], \"room\": \"for the loop of plain ids\"}", items[index]);
        assert_false(scan_row(text, &ids, &time));
    }
    free(ids.items);
}

TEST(a_long_id_after_another_is_still_checked)
{
    static const char *const items[] = {"01234567890123456789", "123456789012345x789",
                                        "1234567890123456789x", "18446744073709551615",
                                        "18446744073709551616", "99999999999999999999",
                                        "123456789012345678901"};
    const size_t first_valid = 3;
    struct hash_list ids = {0};
    hash_list_reserve(&ids, 8);
    for (size_t index = 0; index < COUNT_OF(items); index++) {
        char text[128];
        double time = 0;
        snprintf(text, sizeof text,
                 "{\"ids\": [12345678901234567, %s, 4], \"room\": \"for the loop of plain ids\"}",
                 items[index]);
        assert_int_equal(scan_row(text, &ids, &time), index >= first_valid);
        assert_true(index < first_valid ||
                    ids.items[1] == value_parse_id(snippet_of(items[index])));
    }
    free(ids.items);
}

TEST(long_lists_of_ids_of_one_length_are_read_with_any_spacing)
{
    static const char *const separators[] = {",", ", ", ",  ", " ,"};
    struct hash_list ids = {0};
    uint64_t position = 0;
    for (uint64_t first = 1; first > 0; first = first <= UINT64_MAX / 10 ? 10 * first : 0) {
        for (size_t style = 0; style < COUNT_OF(separators); style++) {
            struct text row = {0};
            size_t count = 1 + draw(&position, 300);
            uint64_t start = first - draw(&position, first < count ? first : count);
            text_format(&row, "{\"ids\": [%" PRIu64, start);
            for (size_t index = 1; index < count; index++) {
                text_format(&row, "%s%" PRIu64, separators[style], start + index);
            }
            text_append(&row, "]}");
            double time = 0;
            assert_true(scan_row(row.data, &ids, &time));
            assert_int_equal(ids.count, count);
            for (size_t index = 0; index < count; index++) {
                assert_int_equal(ids.items[index], start + index);
            }
            text_destroy(&row);
        }
    }
    free(ids.items);
}

TEST(rows_read_as_json_c_reads_them)
{
    struct hash_list ids = {0};
    uint64_t position = 0;
    for (size_t trial = 0; trial < TRIALS; trial++) {
        char *text = random_row(&position);
        json_object *row = parse_strictly(text);
        double time = -1;
        assert_true(scan_row(text, &ids, &time));
        assert_near(time, json_get_number(row, "time"), 0);
        assert_int_equal(ids.count, json_length(json_get(row, "ids")));
        for (size_t index = 0; index < ids.count; index++) {
            json_object *id = json_at(json_get(row, "ids"), index);
            int64_t signed_id = json_object_get_int64(id);
            assert_int_equal(ids.items[index],
                             signed_id < 0 ? (uint64_t)signed_id : json_object_get_uint64(id));
        }
        json_object_put(row);
        free(text);
    }
    free(ids.items);
}

/* json-c lets a few things pass that JSON does not, such as "1.", so this holds one way only. */
TEST(what_json_c_refuses_is_refused)
{
    static const char marks[] = "{}[],:\"\\ 0-e.x";
    struct hash_list ids = {0};
    uint64_t position = 0;
    size_t refused_count = 0;
    for (size_t trial = 0; trial < (size_t)10 * TRIALS; trial++) {
        char *text = random_row(&position);
        size_t place = draw(&position, strlen(text));
        text[place] = marks[draw(&position, sizeof marks)]; /* its NUL cuts the row short */
        json_object *row = parse_strictly(text);
        double time = 0;
        if (scan_row(text, &ids, &time) && row == NULL) {
            fail_msg("accepted %s", text);
        }
        refused_count += row == NULL;
        json_object_put(row);
        free(text);
    }
    assert_true(refused_count > TRIALS);
    free(ids.items);
}

TEST(decimals_are_rounded_as_strtod_rounds_them)
{
    uint64_t position = 0;
    for (size_t trial = 0; trial < (size_t)10 * TRIALS; trial++) {
        double scale = (double)(UINT64_C(1) << draw(&position, 40));
        char text[64];
        snprintf(text, sizeof text, "%.*f", (int)draw(&position, 15),
                 random_flat(1, position) * scale);
        double value = 0;
        assert_true(value_parse_number(snippet_of(text), &value));
        assert_near(value, strtod(text, NULL), 0);
    }
}

TEST(dates_are_those_of_gmtime)
{
    struct date_minute last = {0};
    uint64_t position = 0;
    for (size_t trial = 0; trial < (size_t)10 * TRIALS; trial++) {
        time_t time = (time_t)draw(&position, UINT64_C(1) << 33);
        struct tm parts;
        char text[64];
        strftime(text, sizeof text, "%FT%T.25-01:30", gmtime_r(&time, &parts));
        double time_s = 0;
        assert_true(value_parse_date(snippet_of(text), &last, &time_s));
        assert_near(time_s, (double)time + 5400.25, 0);
    }
}

TEST(a_date_in_the_minute_of_the_last_has_its_own_seconds_and_zone)
{
    static const struct {
        const char *text;
        double time_s; /* NaN if it is no date */
    } dates[] = {
        {"1970-01-02 00:01:03.5", 86463.5}, {"1970-01-02 00:01:59", 86519},
        {"1970-01-02 00:01:03+01", 82863},  {"1970-01-02 00:01:03.250000000000000000Z", 86463.25},
        {"1970-01-02 00:01:3.", 86463},     {"1970-01-02 00:01:61", NAN},
        {"1970-01-02 00:01:3Z", NAN},       {"1970-01-02 00:01:03.1.2", NAN},
        {"1970-01-02 00:61:03", NAN},       {"1970-01-02 00:61:04", NAN},
        {"1970-01-02 00:02:00", 86520},
    };
    struct date_minute last = {0};
    for (size_t index = 0; index < COUNT_OF(dates); index++) {
        double time_s = 0;
        bool is_date = value_parse_date(snippet_of(dates[index].text), &last, &time_s);
        assert_int_equal(is_date, !isnan(dates[index].time_s));
        assert_true(!is_date || time_s == dates[index].time_s);
        char row[64];
        snprintf(row, sizeof row, "%s,1000,1000", dates[index].text);
        size_t length = value_take_near_date(snippet_of(row), &last, &time_s);
        bool is_whole = length == strlen(dates[index].text);
        assert_true(!is_whole || time_s == dates[index].time_s);
        assert_true(is_whole || index > 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_as_long_as_the_last_is_still_checked),
        cmocka_unit_test(a_long_id_after_another_is_still_checked),
        cmocka_unit_test(long_lists_of_ids_of_one_length_are_read_with_any_spacing),
        cmocka_unit_test(rows_read_as_json_c_reads_them),
        cmocka_unit_test(what_json_c_refuses_is_refused),
        cmocka_unit_test(decimals_are_rounded_as_strtod_rounds_them),
        cmocka_unit_test(dates_are_those_of_gmtime),
        cmocka_unit_test(a_date_in_the_minute_of_the_last_has_its_own_seconds_and_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
