#include "trace/large_memory.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

/* Below it, whether one huge page happens to fit would move a tenth of the memory in use. */
#define LEAST_ADVISED_BYTES (8 * MIB)

/* The advice covers the allocator's whole mapping, which could not be moved if it were split. A
 * kernel that does not take it is only slower. */
static void *advise(void *items, size_t wanted_bytes)
{
    if (wanted_bytes >= LEAST_ADVISED_BYTES) {
        size_t offset = (uintptr_t)items % (size_t)getpagesize();
        madvise((char *)items - offset, offset + malloc_usable_size(items), MADV_HUGEPAGE);
    }
    return items;
}

void *large_memory_allocate(size_t count, size_t item_size)
{
    return advise(memory_allocate(count, item_size), count * item_size);
}

void *large_memory_resize(void *items, size_t count, size_t item_size)
{
    return advise(memory_resize(items, count, item_size), count * item_size);
}
