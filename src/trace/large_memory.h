/* As memory_allocate and memory_resize, for tables that grow with a trace. A large one asks for
 * huge pages, which spare it most faults and most misses of the TLB. */
#pragma once

#include <stddef.h>

void *large_memory_allocate(size_t count, size_t item_size) __attribute__((returns_nonnull));
void *large_memory_resize(void *items, size_t count, size_t item_size)
    __attribute__((returns_nonnull));
