/* The diagnostic family: making test data on the device, and checking it there. */
#pragma once

#include <stdint.h>

#include "device/matmul_ops.h"
#include "device/random.h"

/* Word i is first + i * step, modulo 2^64. That one form gives constants (step 0), each word's own
 * address (step 8) and scrambled data (RANDOM_STEP), and is closed under inversion and sums, so
 * the result of a triad can be checked as a pattern too. */
struct pattern {
    uint64_t first;
    uint64_t step;
};

HOST_AND_DEVICE static inline uint64_t pattern_word(struct pattern pattern, uint64_t index)
{
    return pattern.first + index * pattern.step;
}

/* Lives in device memory. Checks add to it, so one read-back serves any number of them. */
struct mismatches {
    uint64_t count;
    uint64_t first_index; /* the lowest; UINT64_MAX while there is none */
};

/* Word buffers are aligned to 16 bytes. */
struct pattern_args {
    uint64_t *words;
    size_t word_count;
    struct pattern pattern;
    uint64_t base_index;           /* the index of words[0] in the pattern and in mismatches */
    struct mismatches *mismatches; /* for checking only */
};

enum {
    TRIAD_FACTOR = 3,
};

/* target = left + TRIAD_FACTOR * right: two reads and a write a word, as in STREAM. */
struct triad_args {
    uint64_t *target;
    const uint64_t *left;
    const uint64_t *right;
    size_t word_count;
};

struct compare_args {
    const uint64_t *actual;
    const uint64_t *expected;
    size_t word_count;
    struct mismatches *mismatches;
};

/* Element i is random_bell(seed, i) * scale, rounded to the nearest value of the type. */
struct random_args {
    void *elements;
    size_t count;
    enum element_type type;
    uint64_t seed;
    double scale;
    bool is_single; /* rounded to fp32 on the way, which shortens an fp64 element's mantissa */
};

HOST_AND_DEVICE static inline double random_element(const struct random_args *args, size_t index)
{
    double value = random_bell(args->seed, index) * args->scale;
    return args->is_single ? (double)(float)value : value;
}

enum {
    AUDIT_TILE = 16,
};

/* Recomputes one element in every 16 x 16 tile of a product, in double precision and without the
 * matrix units. That is finer than any kernel's tile, so a unit that is wrong the same way every
 * time, which comparing repeats cannot see, is sampled too. An element is a mismatch unless
 *     |output - exact| <= tolerance * (|exact| + sqrt(sum of the terms' squares)). */
struct audit_args {
    struct matmul_shape shape; /* both of whose inputs have the precision's own type */
    const void *left;
    const void *right;
    const void *output;
    double tolerance;
    uint64_t seed; /* picks the element in each tile */
    struct mismatches *mismatches;
};

HOST_AND_DEVICE static inline size_t audit_tiles_along(size_t length)
{
    return (length + AUDIT_TILE - 1) / AUDIT_TILE;
}

/* The index in the output of the element that is audited in `tile`. */
HOST_AND_DEVICE static inline size_t audit_element(const struct audit_args *args, size_t tile)
{
    size_t tiles_across = audit_tiles_along(args->shape.columns);
    uint64_t draw = random_word(args->seed, tile);
    size_t row = tile / tiles_across * AUDIT_TILE + draw % AUDIT_TILE;
    size_t column = tile % tiles_across * AUDIT_TILE + draw / AUDIT_TILE % AUDIT_TILE;
    row = row < args->shape.rows ? row : args->shape.rows - 1;
    column = column < args->shape.columns ? column : args->shape.columns - 1;
    return row * args->shape.columns + column;
}

/* Data for collectives. Element i is copies * a(i) + weight * b(i), where a and b are random whole
 * numbers, 1 to `first_range` and 1 to `second_range`. A rank sends one copy and its own weight.
 * Any sum over ranks then has the same form, and below 2^24 it is exact in any order. */
struct addend_args {
    float *elements;
    size_t count;
    uint64_t seed;
    uint64_t base_index; /* the i of elements[0] */
    uint32_t first_range;
    uint32_t second_range;
    uint32_t copies;
    uint32_t weight;
    struct mismatches *mismatches; /* for checking only */
};

HOST_AND_DEVICE static inline float addend_element(const struct addend_args *args, size_t index)
{
    uint64_t word = random_mix(args->seed + (args->base_index + index) * RANDOM_STEP);
    uint64_t first = 1 + ((word & UINT32_MAX) * args->first_range >> 32);
    uint64_t second = 1 + ((word >> 32) * args->second_range >> 32);
    return (float)(uint32_t)(args->copies * first + args->weight * second);
}

/* Flips the lowest bit of one byte: the means of planting a fault. */
struct flip_args {
    unsigned char *byte;
};

struct diagnostic_ops {
    enum status (*pattern_fill)(struct stream *stream, const struct pattern_args *args,
                                struct error *error);
    enum status (*pattern_check)(struct stream *stream, const struct pattern_args *args,
                                 struct error *error);
    enum status (*triad)(struct stream *stream, const struct triad_args *args, struct error *error);
    enum status (*compare)(struct stream *stream, const struct compare_args *args,
                           struct error *error);
    enum status (*random_fill)(struct stream *stream, const struct random_args *args,
                               struct error *error);
    enum status (*audit)(struct stream *stream, const struct audit_args *args, struct error *error);
    enum status (*flip)(struct stream *stream, const struct flip_args *args, struct error *error);
    enum status (*addend_fill)(struct stream *stream, const struct addend_args *args,
                               struct error *error);
    enum status (*addend_check)(struct stream *stream, const struct addend_args *args,
                                struct error *error);
};
