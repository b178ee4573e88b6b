// A hash table from 64-bit numbers to pointers.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Empty when zeroed.
typedef struct {
    struct dtf_int_map_slot *slots;
    size_t count, capacity;
} dtf_int_map;

// NULL when the key is absent.
void *dtf_int_map_get(const dtf_int_map *map, uint64_t key);

// `value` is not NULL.
void dtf_int_map_put(dtf_int_map *map, uint64_t key, void *value);
void dtf_int_map_free(dtf_int_map *map);
