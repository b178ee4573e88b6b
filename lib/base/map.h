// A hash table from strings to pointers.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Empty when zeroed. It borrows its keys, which must outlive it.
typedef struct dtf_map {
    struct dtf_map_slot *slots;
    size_t count, capacity;
} dtf_map;

// NULL when the key is absent.
void *dtf_map_get(const dtf_map *map, const char *key);
void dtf_map_put(dtf_map *map, const char *key, void *value);
void dtf_map_free(dtf_map *map);
