#include "base/map.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

struct dtf_map_slot {
    const char *key;
    void *value;
    uint64_t hash;
};

static uint64_t hash_key(const char *key) {
    uint64_t hash = dtf_hash_bytes(key, strlen(key));
    return hash ^ (hash >> 32);
}

static struct dtf_map_slot *probe(const dtf_map *map, const char *key, uint64_t hash) {
    for (size_t at = hash;; at++) {
        struct dtf_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static void grow(dtf_map *map) {
    dtf_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->slots = DTF_NEW_ARRAY(struct dtf_map_slot, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *probe(map, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *dtf_map_get(const dtf_map *map, const char *key) {
    return map->count ? probe(map, key, hash_key(key))->value : NULL;
}

void dtf_map_put(dtf_map *map, const char *key, void *value) {
    if (2 * map->count >= map->capacity)
        grow(map);
    uint64_t hash = hash_key(key);
    struct dtf_map_slot *slot = probe(map, key, hash);
    map->count += !slot->key;
    *slot = (struct dtf_map_slot){key, value, hash};
}

void dtf_map_free(dtf_map *map) {
    free(map->slots);
    *map = (dtf_map){0};
}
