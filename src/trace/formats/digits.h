/* Decimal digits, eight at a time. A number's length then costs no branch, where a loop over its
 * digits is mispredicted about once a number. */
#pragma once

#include <endian.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#define EACH_BYTE UINT64_C(0x0101010101010101)

enum {
    WORD_BYTES = 8,
};

static inline bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Up to the eighth. */
static inline uint64_t power_of_ten(size_t exponent)
{
    static const uint64_t powers[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    return powers[exponent];
}

/* Eight bytes, the first lowest. */
static inline uint64_t load_word(const char *at)
{
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* The same, with each digit turned into its value. */
static inline uint64_t load_digits(const char *at)
{
    return load_word(at) ^ EACH_BYTE * '0';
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

static inline uint32_t merge_four_digits(uint32_t word)
{
    word = word * (10 << 8 | 1) >> 8 & 0x00ff00ff;
    return word * (100 << 16 | 1) >> 16;
}

/* Whether the next sixteen bytes are all digits. If so, it gives their value. */
static inline bool take_sixteen_digits(const char *at, uint64_t *value)
{
#if defined(__x86_64__)
    /* merge_digits on both words at once, with what every such processor has. */
    __m128i digits = _mm_xor_si128(_mm_loadu_si128((const __m128i *)at), _mm_set1_epi8('0'));
    __m128i pairs = _mm_srli_epi16(_mm_mullo_epi16(digits, _mm_set1_epi16(10 << 8 | 1)), 8);
    __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
    __m128i eights = _mm_madd_epi16(_mm_packs_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10000));
    uint64_t both = (uint64_t)_mm_cvtsi128_si64(eights);
    *value = (both & UINT32_MAX) * power_of_ten(WORD_BYTES) + (both >> 32);
    return _mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x80 - 10))) == 0;
#else
    uint64_t first = load_digits(at);
    uint64_t second = load_digits(at + WORD_BYTES);
    *value = merge_digits(first) * power_of_ten(WORD_BYTES) + merge_digits(second);
    return (mark_others(first) | mark_others(second)) == 0;
#endif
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

/* Appends the digits at `at` to a number, which may wrap, and returns their end. It is quickest if
 * the text goes on for a word after them. */
static inline const char *append_digits(const char *at, const char *end, uint64_t *number)
{
    while (end - at >= WORD_BYTES) {
        uint64_t value = 0;
        size_t count = take_digits(at, &value);
        *number = *number * power_of_ten(count) + value;
        at += count;
        if (count < WORD_BYTES) {
            return at;
        }
    }
    for (; at < end && is_digit(*at); at++) {
        *number = 10 * *number + (uint64_t)(*at - '0');
    }
    return at;
}
