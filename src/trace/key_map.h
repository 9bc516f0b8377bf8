/* A hash table from a pair of 64-bit words to an index. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KEY_ABSENT SIZE_MAX

/* Start it as `{0}`. */
struct key_map {
    struct key_slot *slots;
    size_t slot_count;
    size_t count;
};

size_t key_map_find(const struct key_map *map, uint64_t space, uint64_t key);

/* The key's index, which becomes `index` if the key is new. */
size_t key_map_add(struct key_map *map, uint64_t space, uint64_t key, size_t index);

void key_map_destroy(struct key_map *map);
