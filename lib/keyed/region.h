// Memory that grows at its end without being copied, so that a table's peak is its size. Internal to this module.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Empty when zeroed.
typedef struct {
    char *start; // it may move when the region grows
    size_t bytes;
} dtf_region;

// Makes it at least that long. The new bytes are zero, and resident. False if that would leave the process, by
// base/headroom.h, too little to save a checkpoint with.
bool dtf_region_grow(dtf_region *region, size_t bytes);

void dtf_region_free(dtf_region *region);
