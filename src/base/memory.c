#include "base/memory.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    EXIT_INCOMPLETE = 3,
};

_Noreturn void memory_give_up(void)
{
    fputs("assay: out of memory; give it more, or a smaller input\n", stderr);
    _exit(EXIT_INCOMPLETE);
}

static void *require(void *allocation)
{
    if (allocation == NULL) {
        memory_give_up();
    }
    return allocation;
}

void *memory_allocate(size_t count, size_t item_size)
{
    return require(calloc(count > 0 ? count : 1, item_size));
}

void *memory_resize(void *items, size_t count, size_t item_size)
{
    return require(reallocarray(items, count > 0 ? count : 1, item_size));
}

void *memory_grow(void *items, size_t count, size_t item_size)
{
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? memory_resize(items, 2 * count, item_size) : require(items);
}
