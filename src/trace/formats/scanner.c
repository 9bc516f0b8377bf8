#include "trace/formats/scanner.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

enum {
    DEEPEST_NESTING = 128,
    ID_REACH = 4 * WORD_BYTES, /* a space, three words of digits, and what follows them */
};

void scan_fail(struct scanner *scanner, const char *place, const char *expected)
{
    if (scanner->expected == NULL) {
        scanner->expected = expected;
        scanner->failed_at = place;
    }
    scanner->at = scanner->end;
}

/* Of the escape that starts at a backslash; 0 if it is none. */
static size_t escape_length(const char *at)
{
    if (at[1] != 'u') {
        return at[1] != '\0' && strchr("\"\\/bfnrt", at[1]) != NULL ? 2 : 0;
    }
    size_t length = strlen("\\u");
    while (length < strlen("\\u0000") && isxdigit((unsigned char)at[length])) {
        length++;
    }
    return length == strlen("\\u0000") ? length : 0;
}

/* From just after the opening quote. */
static struct snippet scan_string(struct scanner *scanner)
{
    const char *start = scanner->at;
    const char *at = start;
    while (*at != '"') {
        if (*at >= ' ' && *at != '\\') {
            at++;
            continue;
        }
        size_t length = *at == '\\' ? escape_length(at) : (unsigned char)*at >= ' ';
        if (length == 0) {
            scan_fail(scanner, at, "the rest of a string");
            return (struct snippet){start, 0};
        }
        at += length;
    }
    scanner->at = at + 1;
    return (struct snippet){start, (size_t)(at - start)};
}

struct key_pattern key_pattern_of(struct snippet key)
{
    char text[sizeof(struct key_pattern){0}.words] = {0};
    char mask[sizeof text] = {0};
    size_t length = key.length + strlen("\":");
    if (length > sizeof text) {
        return (struct key_pattern){0};
    }
    memcpy(text, key.start, key.length);
    text[key.length] = '"';
    text[key.length + 1] = ':';
    memset(mask, UCHAR_MAX, length);
    return (struct key_pattern){length,
                                {load_word(text), load_word(text + WORD_BYTES)},
                                {load_word(mask), load_word(mask + WORD_BYTES)}};
}

struct snippet scan_key(struct scanner *scanner)
{
    if (!scan_mark(scanner, '"')) {
        scan_fail(scanner, scanner->at, "a name in double quotes");
    }
    struct snippet key = scan_string(scanner);
    if (!scan_mark(scanner, ':')) {
        scan_fail(scanner, scanner->at, "':'");
    }
    return key;
}

/* These two return the end of what they name, or NULL if it does not start there. */
static const char *pass_digits(const char *start)
{
    const char *at = start;
    while (is_digit(*at)) {
        at++;
    }
    return at > start ? at : NULL;
}

static const char *pass_number(const char *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : pass_digits(at);
    if (at != NULL && *at == '.') {
        at = pass_digits(at + 1);
    }
    if (at != NULL && (*at == 'e' || *at == 'E')) {
        at = pass_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
    }
    return at;
}

struct snippet scan_scalar(struct scanner *scanner)
{
    static const struct {
        const char *word;
        bool is_empty;
    } words[] = {{"null", true}, {"NaN", true}, {"true", false}, {"false", false}};
    if (scan_mark(scanner, '"')) {
        return scan_string(scanner);
    }
    const char *start = scanner->at;
    const char *end = pass_number(start);
    if (end != NULL) {
        scanner->at = end;
        return (struct snippet){start, (size_t)(end - start)};
    }
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        if (string_starts_with(start, words[index].word)) {
            scanner->at += strlen(words[index].word);
            return (struct snippet){start, words[index].is_empty ? 0 : strlen(words[index].word)};
        }
    }
    scan_fail(scanner, start, "a number or a string");
    return (struct snippet){start, 0};
}

/* Returns the length of the integer at `start`; 0 if none is there, or it passes 64 bits. */
static inline size_t take_integer(const char *start, uint64_t *value)
{
    uint64_t first = load_digits(start);
    uint64_t second = load_digits(start + WORD_BYTES);
    uint64_t rest = 0;
    if (*start == '0') {
        *value = 0;
        return !is_digit(start[1]);
    }
    if (mark_others(first) != 0) {
        return take_digits(start, value);
    }
    if (mark_others(second) != 0) {
        size_t count = take_digits(start + WORD_BYTES, &rest);
        *value = merge_digits(first) * power_of_ten(count) + rest;
        return WORD_BYTES + count;
    }
    const size_t known = 2 * sizeof first;
    size_t count = take_digits(start + known, &rest);
    uint64_t high = merge_digits(first) * power_of_ten(WORD_BYTES) + merge_digits(second);
    bool overflows = __builtin_mul_overflow(high, power_of_ten(count), value) ||
                     __builtin_add_overflow(*value, rest, value);
    return overflows ? 0 : known + count;
}

/* Takes up to `most` integers that each have `gap` spaces, `length` digits, from 1 to 8, and a
 * comma. An id is mostly as long as the one before it, and a right guess lets the processor start
 * on the next without waiting for this one's end. Returns how many it took. */
static inline size_t take_alike(const char *at, size_t gap, size_t length, size_t most,
                                uint64_t *items)
{
    const uint64_t least = power_of_ten(length - 1); /* what is less has a zero in front */
    size_t count = 0;
    for (; count < most && at[gap + length] == ',' && (gap == 0 || *at == ' '); count++) {
        uint64_t word = keep_first(load_digits(at + gap), length);
        uint64_t value = merge_digits(word);
        if (mark_others(word) != 0 || value < least) {
            break;
        }
        items[count] = value;
        at += gap + length + 1;
    }
    return count;
}

/* The same for integers of 17 to 20 digits, as nearly all 64-bit hashes are. It moves `*start` past
 * them. It is kept apart, so that its constants have the registers. */
__attribute__((noinline)) static size_t take_long(const char **start, size_t gap, size_t most,
                                                  uint64_t *items)
{
    const size_t known = 2 * sizeof *items;
    const char *at = *start + gap;
    size_t count = 0;
    for (; count < most && at[-1] == (gap > 0 ? ' ' : ',') && *at != '0'; count++) {
        uint64_t value = 0;
        uint32_t last = (uint32_t)load_digits(at + known);
        uint64_t beyond = UINT64_C(1) << CHAR_BIT * sizeof last;
        size_t rest = (size_t)__builtin_ctzll((uint32_t)mark_others(last) | beyond) / CHAR_BIT;
        if (!take_sixteen_digits(at, &value) || rest == 0 || at[known + rest] != ',') {
            break;
        }
        uint64_t low = merge_four_digits(last << CHAR_BIT * (sizeof last - rest));
        if (__builtin_mul_overflow(value, power_of_ten(rest), &value) ||
            __builtin_add_overflow(value, low, &items[count])) {
            break;
        }
        at += known + 1 + gap + rest;
    }
    *start = at - gap;
    return count;
}

/* Most of a trace's bytes go through this loop, which takes a list's plain integers. It returns
 * true after the last item of the list, and false before one that it leaves to slower code. */
static bool take_plain_ids(struct scanner *scanner, struct hash_list *ids)
{
    const char *at = scanner->at;
    const char *end = scanner->end;
    uint64_t *items = ids->items;
    size_t count = ids->count;
    bool is_last = false;
    for (size_t capacity = ids->capacity; count < capacity && end - at >= ID_REACH;) {
        if (*at == ' ') {
            at++;
            continue;
        }
        size_t length = take_integer(at, &items[count]);
        if (length == 0 || at[length] != ',') {
            is_last = length > 0 && at[length] == ']';
            count += is_last;
            at += is_last ? length : 0;
            break;
        }
        count++;
        at += length + 1;
        size_t gap = *at == ' ';
        size_t room = (size_t)(end - at) / ID_REACH;
        size_t most = capacity - count < room ? capacity - count : room;
        if (length <= WORD_BYTES) {
            size_t taken = gap > 0 ? take_alike(at, 1, length, most, items + count)
                                   : take_alike(at, 0, length, most, items + count);
            count += taken;
            at += taken * (gap + length + 1);
        } else if (length > 2 * sizeof *items) {
            count += take_long(&at, gap, most, items + count);
        }
    }
    ids->count = count;
    scanner->at = at;
    return is_last;
}

void scan_ids(struct scanner *scanner, struct hash_list *ids)
{
    if (scan_peek(scanner) == 'n') {
        scan_scalar(scanner);
        return;
    }
    for (bool more = scan_open(scanner, '['); more; more = scan_more(scanner, ']')) {
        if (take_plain_ids(scanner, ids)) {
            continue;
        }
        struct snippet item = scan_scalar(scanner);
        if (item.length == 0) {
            scan_fail(scanner, item.start, "an id");
        }
        hash_list_add(ids, value_parse_id(item));
    }
}

static void skip_value(struct scanner *scanner, size_t depth)
{
    char first = scan_peek(scanner);
    if (first != '{' && first != '[') {
        scan_scalar(scanner);
        return;
    }
    if (depth == DEEPEST_NESTING) {
        scan_fail(scanner, scanner->at, "less nesting");
        return;
    }
    char closing = first == '{' ? '}' : ']';
    for (bool more = scan_open(scanner, first); more; more = scan_more(scanner, closing)) {
        if (first == '{') {
            scan_key(scanner);
        }
        skip_value(scanner, depth + 1);
    }
}

void scan_skip(struct scanner *scanner)
{
    skip_value(scanner, 0);
}
