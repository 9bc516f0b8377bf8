#include "trace/key_map.h"

#include <stdlib.h>

#include "base/memory.h"
#include "device/random.h"

enum {
    FIRST_SLOT_COUNT = 64,
};

struct key_slot {
    uint64_t space;
    uint64_t key;
    size_t successor; /* the index plus one, so that zeroed memory is empty */
};

/* The key's slot, or the empty one where it belongs: linear probing, over a power of two. */
static struct key_slot *slot_of(const struct key_map *map, uint64_t space, uint64_t key)
{
    for (size_t place = random_mix(space * RANDOM_STEP + key);; place++) {
        struct key_slot *slot = &map->slots[place & (map->slot_count - 1)];
        if (slot->successor == 0 || (slot->key == key && slot->space == space)) {
            return slot;
        }
    }
}

static void grow(struct key_map *map)
{
    struct key_map old = *map;
    map->slot_count = old.slot_count > 0 ? 2 * old.slot_count : FIRST_SLOT_COUNT;
    map->slots = memory_allocate(map->slot_count, sizeof *map->slots);
    for (size_t index = 0; index < old.slot_count; index++) {
        const struct key_slot *slot = &old.slots[index];
        if (slot->successor != 0) {
            *slot_of(map, slot->space, slot->key) = *slot;
        }
    }
    free(old.slots);
}

size_t key_map_find(const struct key_map *map, uint64_t space, uint64_t key)
{
    return map->count > 0 ? slot_of(map, space, key)->successor - 1 : KEY_ABSENT;
}

size_t key_map_add(struct key_map *map, uint64_t space, uint64_t key, size_t index)
{
    if (4 * map->count >= 3 * map->slot_count) {
        grow(map);
    }
    struct key_slot *slot = slot_of(map, space, key);
    if (slot->successor == 0) {
        *slot = (struct key_slot){space, key, index + 1};
        map->count++;
    }
    return slot->successor - 1;
}

void key_map_destroy(struct key_map *map)
{
    free(map->slots);
    *map = (struct key_map){0};
}
