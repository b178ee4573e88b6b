#include "base/int_map.h"

#include "base/memory.h"

struct dtf_int_map_slot {
    uint64_t key;
    void *value;
};

static struct dtf_int_map_slot *probe(const dtf_int_map *map, uint64_t key) {
    uint64_t hash = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t at = hash >> 32;; at++) {
        struct dtf_int_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->value || slot->key == key)
            return slot;
    }
}

static void grow(dtf_int_map *map) {
    dtf_int_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = DTF_NEW_ARRAY(struct dtf_int_map_slot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *probe(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void *dtf_int_map_get(const dtf_int_map *map, uint64_t key) {
    return map->count ? probe(map, key)->value : NULL;
}

void dtf_int_map_put(dtf_int_map *map, uint64_t key, void *value) {
    if (3 * map->count >= 2 * map->capacity)
        grow(map);
    struct dtf_int_map_slot *slot = probe(map, key);
    map->count += !slot->value;
    *slot = (struct dtf_int_map_slot){key, value};
}

void dtf_int_map_free(dtf_int_map *map) {
    free(map->slots);
    *map = (dtf_int_map){0};
}
