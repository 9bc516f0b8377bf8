/* Arithmetic on counts and sizes. */
#pragma once

#include <stddef.h>

static inline size_t least_of(size_t one, size_t other)
{
    return one < other ? one : other;
}

static inline size_t most_of(size_t one, size_t other)
{
    return one > other ? one : other;
}

static inline size_t divide_up(size_t count, size_t unit)
{
    return (count + unit - 1) / unit;
}

static inline size_t round_up(size_t count, size_t unit)
{
    return divide_up(count, unit) * unit;
}
