#include "trace/formats/scanner.h"

#include <ctype.h>
#include <endian.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

#define EACH_BYTE UINT64_C(0x0101010101010101)

enum {
    DEEPEST_NESTING = 128,
    WORD_BYTES = 8,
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

char scan_peek(struct scanner *scanner)
{
    const char *at = scanner->at;
    for (; *at == ' ' || *at == '\n' || *at == '\t' || *at == '\r'; at++) {
        scanner->line += *at == '\n';
    }
    scanner->at = at;
    return *at;
}

static bool take(struct scanner *scanner, char mark)
{
    bool is_there = scan_peek(scanner) == mark;
    scanner->at += is_there;
    return is_there;
}

bool scan_open(struct scanner *scanner, char opening)
{
    if (!take(scanner, opening)) {
        scan_fail(scanner, scanner->at, opening == '{' ? "an object" : "a list");
        return false;
    }
    return !take(scanner, opening == '{' ? '}' : ']');
}

bool scan_more(struct scanner *scanner, char closing)
{
    if (take(scanner, ',')) {
        return true;
    }
    if (!take(scanner, closing)) {
        scan_fail(scanner, scanner->at, closing == '}' ? "',' or '}'" : "',' or ']'");
    }
    return false;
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

struct snippet scan_key(struct scanner *scanner)
{
    if (!take(scanner, '"')) {
        scan_fail(scanner, scanner->at, "a name in double quotes");
    }
    struct snippet key = scan_string(scanner);
    if (!take(scanner, ':')) {
        scan_fail(scanner, scanner->at, "':'");
    }
    return key;
}

bool scan_expected_key(struct scanner *scanner, struct snippet name)
{
    size_t length = name.length + strlen("\"\":");
    if (scan_peek(scanner) != '"' || (size_t)(scanner->end - scanner->at) < length) {
        return false;
    }
    const char *start = scanner->at + 1;
    if (memcmp(start + name.length, "\":", 2) != 0 || memcmp(start, name.start, name.length) != 0) {
        return false;
    }
    scanner->at += length;
    return true;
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
    if (take(scanner, '"')) {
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

/* Eight bytes, the first lowest, with each digit turned into its value. */
static inline uint64_t load_digits(const char *at)
{
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    return le64toh(word) ^ EACH_BYTE * '0';
}

/* The top bit of each byte that is no digit, up to the first such at least. */
static inline uint64_t mark_others(uint64_t word)
{
    return (word | (word + EACH_BYTE * (0x80 - 10))) & EACH_BYTE * 0x80;
}

/* Drops what follows the first `count` bytes, from 1 to 8, and puts zeros before them. */
static inline uint64_t keep_first(uint64_t word, size_t count)
{
    return word << CHAR_BIT * (WORD_BYTES - count);
}

/* Neighbours are merged into pairs, fours and an eight (Lemire, Number parsing at a gigabyte per
 * second, 2021). */
static inline uint64_t merge_digits(uint64_t word)
{
    word = word * (10 << 8 | 1) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
    word = word * (100 << 16 | 1) >> 16 & UINT64_C(0x0000ffff0000ffff);
    return word * (UINT64_C(10000) << 32 | 1) >> 32;
}

/* Returns how many of the next eight bytes are digits before any other, and gives their value. */
static inline size_t take_digits(const char *at, uint64_t *value)
{
    uint64_t word = load_digits(at);
    uint64_t others = mark_others(word);
    size_t count = others == 0 ? WORD_BYTES : (size_t)__builtin_ctzll(others) / CHAR_BIT;
    *value = count == 0 ? 0 : merge_digits(keep_first(word, count));
    return count;
}

/* Whether an integer of this length and a comma are there. An id is mostly as long as the one
 * before it, and a right guess lets the processor start on the next without waiting for this one's
 * end. */
static inline bool take_guessed(const char *at, size_t length, uint64_t *value)
{
    if (length > WORD_BYTES || at[length] != ',' || *at == '0') {
        return false;
    }
    uint64_t word = keep_first(load_digits(at), length);
    *value = merge_digits(word);
    return mark_others(word) == 0;
}

/* Returns the length of the integer at `start`; 0 if none is there, or it passes 64 bits. */
static inline size_t take_integer(const char *start, uint64_t *value)
{
    static const uint64_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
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
        *value = merge_digits(first) * powers[count] + rest;
        return WORD_BYTES + count;
    }
    const size_t known = 2 * sizeof first;
    size_t count = take_digits(start + known, &rest);
    uint64_t high = merge_digits(first) * powers[WORD_BYTES] + merge_digits(second);
    bool overflows = __builtin_mul_overflow(high, powers[count], value) ||
                     __builtin_add_overflow(*value, rest, value);
    return overflows ? 0 : known + count;
}

/* Most of a trace's bytes go through this loop, which takes a list's plain integers. It returns
 * true after the last item of the list, and false before one that it leaves to slower code. */
static bool take_plain_ids(struct scanner *scanner, struct hash_list *ids)
{
    const char *at = scanner->at;
    const char *end = scanner->end;
    uint64_t *items = ids->items;
    size_t count = ids->count;
    size_t length = 1;
    bool is_last = false;
    for (size_t capacity = ids->capacity; count < capacity && end - at >= ID_REACH;) {
        if (*at == ' ') {
            at++;
            continue;
        }
        if (!take_guessed(at, length, &items[count])) {
            length = take_integer(at, &items[count]);
        }
        if (length == 0 || at[length] != ',') {
            is_last = length > 0 && at[length] == ']';
            count += is_last;
            at += is_last ? length : 0;
            break;
        }
        count++;
        at += length + 1;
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
