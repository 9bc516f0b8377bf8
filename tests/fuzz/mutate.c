#include "fuzz/mutate.h"

#include <string.h>

#include "base/memory.h"
#include "device/random.h"
#include "text/span.h"

#define DIGITS "0123456789"

struct mutation {
    struct text *input;
    uint64_t seed;
    uint64_t draw_count;
};

static size_t draw(struct mutation *mutation, size_t count)
{
    return random_word(mutation->seed, mutation->draw_count++) % count;
}

/* From `offset` to the next of these characters, or to the end. */
static size_t find_any(const struct text *input, size_t offset, const char *characters)
{
    while (offset < input->length &&
           (input->data[offset] == '\0' || strchr(characters, input->data[offset]) == NULL)) {
        offset++;
    }
    return offset;
}

static size_t draw_place(struct mutation *mutation)
{
    return draw(mutation, mutation->input->length + 1);
}

/* What lies between one of these characters and the next, with the second. */
static struct span draw_piece(struct mutation *mutation, const char *separators)
{
    const struct text *input = mutation->input;
    size_t begin = find_any(input, draw_place(mutation), separators);
    begin = begin < input->length ? begin + 1 : 0;
    size_t end = find_any(input, begin, separators);
    return (struct span){begin, end < input->length ? end + 1 : end};
}

static void replace(struct text *input, struct span span, const void *bytes, size_t size)
{
    struct text changed = {0};
    text_append_bytes(&changed, input->data, span.begin);
    text_append_bytes(&changed, bytes, size);
    text_append_bytes(&changed, input->data + span.end, input->length - span.end);
    text_destroy(input);
    *input = changed;
}

static void change_number(struct mutation *mutation)
{
    static const char *const numbers[] = {
        "0",          "1",          "2",           "-1",         "7",           "255",
        "65536",      "16777216",   "2147483647",  "2147483648", "-2147483649", "4294967295",
        "4294967296", "1000000000", "99999999999", "0.5",        "1e-320",      "1e18",
        "1e308",      "-1e308",     "1e999",       "NaN",        "inf",         "-0",
    };
    static const char *const wide_numbers[] = {"9223372036854775807", "-9223372036854775808",
                                               "18446744073709551615", "18446744073709551616"};
    size_t begin = find_any(mutation->input, draw_place(mutation), DIGITS);
    struct span span = {begin, begin + strspn(mutation->input->data + begin, DIGITS ".")};
    const char *number = draw(mutation, 6) == 0
                             ? wide_numbers[draw(mutation, COUNT_OF(wide_numbers))]
                             : numbers[draw(mutation, COUNT_OF(numbers))];
    replace(mutation->input, span, number, strlen(number));
}

/* The end of the JSON or YAML value that starts at `offset`, strings aside. */
static size_t find_value_end(const struct text *input, size_t offset)
{
    size_t depth = 0;
    for (;; offset++) {
        offset = find_any(input, offset, depth > 0 ? "[]{}" : "[]{},\n");
        if (input->data[offset] == '[' || input->data[offset] == '{') {
            depth++;
        } else if (depth == 0 || offset == input->length) {
            return offset;
        } else {
            depth--;
        }
    }
}

static void change_value(struct mutation *mutation)
{
    static const char *const values[] = {" null",         " true",
                                         " \"\"",         " \"x\"",
                                         " -1",           " []",
                                         " {}",           " [null]",
                                         " [[1], \"a\"]", " [{}]",
                                         " 1e99",         " 0",
                                         " {\"\": null}", " \"\\u0000\\ud800\""};
    const struct text *input = mutation->input;
    size_t colon = find_any(input, draw_place(mutation), ":[");
    if (colon < input->length) {
        const char *value = values[draw(mutation, COUNT_OF(values))];
        struct span span = {colon + 1, find_value_end(input, colon + 1)};
        replace(mutation->input, span, value, strlen(value));
    }
}

static void change_binary_number(struct mutation *mutation)
{
    static const uint64_t numbers[] = {0, 1, INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};
    size_t size = (size_t)1 << draw(mutation, 4);
    size_t begin = draw_place(mutation);
    if (begin + size <= mutation->input->length) {
        memcpy(mutation->input->data + begin, &numbers[draw(mutation, COUNT_OF(numbers))], size);
    }
}

static void flip_bit(struct mutation *mutation)
{
    if (mutation->input->length > 0) {
        unsigned char *bytes = (unsigned char *)mutation->input->data;
        size_t place = draw(mutation, mutation->input->length);
        bytes[place] ^= (unsigned char)(1U << draw(mutation, 8));
    }
}

/* Drops a line, an item or a word, doubles it, or puts it in another's place. */
static void move_piece(struct mutation *mutation)
{
    static const char *const separators[] = {"\n", ",", " ", "\""};
    const char *separator = separators[draw(mutation, COUNT_OF(separators))];
    struct span from = draw_piece(mutation, separator);
    struct span choices[] = {from, {from.end, from.end}, draw_piece(mutation, separator)};
    size_t choice = draw(mutation, COUNT_OF(choices));
    replace(mutation->input, choices[choice], mutation->input->data + from.begin,
            choice == 0 ? 0 : from.end - from.begin);
}

static void cut_short(struct mutation *mutation)
{
    replace(mutation->input, (struct span){draw_place(mutation), mutation->input->length}, "", 0);
}

void mutate(struct text *input, uint64_t seed)
{
    static void (*const changes[])(struct mutation *) = {
        change_number, change_number, change_number,        change_value, change_value, move_piece,
        move_piece,    move_piece,    change_binary_number, flip_bit,     cut_short,
    };
    struct mutation mutation = {input, seed, 0};
    text_append(input, "");
    changes[draw(&mutation, COUNT_OF(changes))](&mutation);
}
