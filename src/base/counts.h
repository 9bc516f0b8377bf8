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
