/* Host memory for bookkeeping: names, lists and records.
 *
 * These never return NULL: a process that cannot get a few bytes says so and exits with 3. Buffers
 * sized by a workload come from the device seam, and those sized by a file are bounded by its
 * reader first. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* Ends the process in that way, for a library whose own allocation has failed. */
_Noreturn void memory_give_up(void);

/* Zeroed memory for `count` items. Release it with free(). */
void *memory_allocate(size_t count, size_t item_size) __attribute__((returns_nonnull));

void *memory_resize(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

/* Makes room for one more item in an array that holds `count` and has only ever been sized by this
 * function. The capacity is the next power of two, so it need not be stored. */
void *memory_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

/* Appends `item` to such an array. */
#define APPEND(items, count, item)                                                                 \
    do {                                                                                           \
        (items) = memory_grow((items), (count), sizeof(__typeof__(*(items))));                     \
        (items)[(count)] = (item);                                                                 \
        (count)++;                                                                                 \
    } while (0)
