/* A run of fp32, bf16 or fp16 elements of any width, read and written a vector of floats at a time.
 * Kernels step `column` by LANES; the last vector may reach past the end, and touches nothing
 * there. */
#pragma once

#include "base/counts.h"
#include "device/cpu/cpu.h"
#include "device/cpu/kernels/vector.h"

struct row {
    void *elements; /* NULL for a row of an optional matrix that was left out */
    enum element_type type;
    size_t width;
};

/* Waking the other threads takes longer than a small operation does. */
ALWAYS_INLINE int threads_for(const struct stream *stream, size_t element_count)
{
    return element_count < 16384 ? 1 : stream->device->facts.thread_count;
}

/* The `width` elements from index `start` on. */
ALWAYS_INLINE struct row row_at(const void *elements, enum element_type type, size_t start,
                                size_t width)
{
    size_t start_bytes = start * (type == ELEMENT_FP32 ? sizeof(float) : sizeof(uint16_t));
    return (struct row){(char *)elements + start_bytes, type, width};
}

/* The same, of a matrix that may be NULL. */
ALWAYS_INLINE struct row row_if_present(const void *elements, enum element_type type, size_t start,
                                        size_t width)
{
    return elements != NULL ? row_at(elements, type, start, width)
                            : (struct row){NULL, type, width};
}

ALWAYS_INLINE struct row row_of_floats(const float *elements, size_t width)
{
    return (struct row){(float *)elements, ELEMENT_FP32, width};
}

ALWAYS_INLINE struct row row_part(struct row row, size_t start, size_t width)
{
    return row_at(row.elements, row.type, start, width);
}

ALWAYS_INLINE vector widen_halves(vector_halves halves, enum element_type type)
{
    return __builtin_expect(type == ELEMENT_BF16, 1) ? vector_from_bf16(halves)
                                                     : vector_from_fp16(halves);
}

ALWAYS_INLINE vector_halves narrow_to_halves(vector value, enum element_type type)
{
    return __builtin_expect(type == ELEMENT_BF16, 1) ? vector_to_bf16(value)
                                                     : vector_to_fp16(value);
}

#define row_load_end VARIANT(row_load_end)
#define row_store_end VARIANT(row_store_end)
vector row_load_end(const void *elements, enum element_type type, size_t column, size_t width);
void row_store_end(void *elements, enum element_type type, size_t column, size_t width,
                   vector value);

/* Lanes past the end are zero. */
ALWAYS_INLINE vector row_load(struct row row, size_t column)
{
    if (__builtin_expect(column + LANES > row.width, 0)) {
        return row_load_end(row.elements, row.type, column, row.width);
    }
    if (row.type == ELEMENT_FP32) {
        return vector_load((const float *)row.elements + column);
    }
    vector_halves halves;
    memcpy(&halves, (const uint16_t *)row.elements + column, sizeof halves);
    return widen_halves(halves, row.type);
}

/* Lanes past the end are `filler`. */
ALWAYS_INLINE vector row_load_or(struct row row, size_t column, float filler)
{
    vector value = row_load(row, column);
    if (column + LANES <= row.width) {
        return value;
    }
    vector_mask is_inside = vector_count_from(0) < (float)(row.width - column);
    return vector_select(is_inside, value, vector_of(filler));
}

ALWAYS_INLINE void row_store(struct row row, size_t column, vector value)
{
    if (__builtin_expect(column + LANES > row.width, 0)) {
        row_store_end(row.elements, row.type, column, row.width, value);
    } else if (row.type == ELEMENT_FP32) {
        vector_store((float *)row.elements + column, value);
    } else {
        vector_halves halves = narrow_to_halves(value, row.type);
        memcpy((uint16_t *)row.elements + column, &halves, sizeof halves);
    }
}

ALWAYS_INLINE void row_accumulate(struct row row, size_t column, vector term)
{
    row_store(row, column, row_load(row, column) + term);
}

ALWAYS_INLINE void row_store_if_present(struct row row, size_t column, vector value)
{
    if (row.elements != NULL) {
        row_store(row, column, value);
    }
}

/* For loops with so much arithmetic that the processor does not look far enough ahead by itself.
 * The address may lie past the matrix, which a prefetch allows and a C pointer does not. */
ALWAYS_INLINE void row_prefetch_ahead(struct row row, size_t column)
{
    uintptr_t address = (uintptr_t)row_part(row, column, 1).elements + 1024;
    __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
}

#define LINE_FLOATS ((size_t)16) /* in a line of the cache */

/* Into the second-level cache. This address too may lie past the matrix. */
ALWAYS_INLINE void prefetch_float(const float *elements, size_t index)
{
    uintptr_t address = (uintptr_t)elements + index * sizeof(float);
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

ALWAYS_INLINE float row_get(struct row row, size_t column)
{
    return row_load(row_part(row, column, 1), 0)[0];
}

ALWAYS_INLINE void row_set(struct row row, size_t column, float value)
{
    row_store(row_part(row, column, 1), 0, vector_of(value));
}

ALWAYS_INLINE void row_clear(struct row row)
{
    memset(row.elements, 0, row.width * element_size(row.type));
}

/* In these three the rows have one width, and may have two types. */
ALWAYS_INLINE void row_copy(struct row target, struct row source)
{
    for (size_t column = 0; column < target.width; column += LANES) {
        row_store(target, column, row_load(source, column));
    }
}

ALWAYS_INLINE void row_add(struct row target, struct row source)
{
    for (size_t column = 0; column < target.width; column += LANES) {
        row_accumulate(target, column, row_load(source, column));
    }
}

ALWAYS_INLINE float row_dot(struct row left, struct row right)
{
    vector sum = vector_of(0);
    for (size_t column = 0; column < left.width; column += LANES) {
        sum = vector_multiply_add(row_load(left, column), row_load(right, column), sum);
    }
    return vector_sum(sum);
}

/* Leaves a product's sums in its output. */
ALWAYS_INLINE void row_write(struct row target, struct row source, bool accumulate)
{
    if (accumulate) {
        row_add(target, source);
    } else {
        row_copy(target, source);
    }
}
