// Memory that grows at its end without being copied, so that a table's peak is its size. Internal to this module.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Empty when zeroed.
typedef struct {
    char *start; // it may move when the region grows
    size_t bytes;
} dtf_region;

// What growing has found out about the process's memory, by base/headroom.h.
typedef struct {
    size_t refused; // the bytes that could not be had, or 0
    double left;    // the least headroom that a growth has left; the caller starts it at infinity
} dtf_region_room;

// Makes it at least that long. The new bytes are zero, and resident. False if there is no room.
bool dtf_region_grow(dtf_region *region, size_t bytes, dtf_region_room *room);

void dtf_region_free(dtf_region *region);
