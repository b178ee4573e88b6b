// Examples that are lists of any length: how they fit a placeholder, and where each list ends. Internal to this module.
#pragma once

#include <string.h>

#include "data/cache.h"
#include "data/source.h"

enum { DTF_MOST_LIST_NUMBERS = 1 << 26 };

// The axes before the lists' own have one place for each list of an example.
typedef struct {
    int64_t per_example; // 0 if the column has no lists
    int axis;
    int64_t item_width;                   // the numbers in one place along the axis
    int64_t fewest_numbers, most_numbers; // that a list may have
} dtf_list_layout;

// `asked` is an example's shape, which may have one open axis.
DTF_MUST_USE dtf_status dtf_lay_out_lists(const dtf_shape *asked, const dtf_source *source, int64_t per_example,
                                          dtf_list_layout *layout);

// Where each of a column's lists ends among its numbers. It starts zeroed.
typedef struct {
    int64_t count, numbers;
    int64_t shortest, longest; // in numbers
    uint64_t hash;             // of the lengths
    const char *mapped;        // an int64_t for each list, in the cache's entry
    dtf_cache_draft draft;     // which holds those while the numbers are still being written
} dtf_list_ends;

DTF_MUST_USE dtf_status dtf_list_ends_add(dtf_list_ends *ends, const dtf_cache *cache, dtf_cache_key key,
                                          const uint32_t *lengths, size_t count);
DTF_MUST_USE dtf_status dtf_list_ends_move(dtf_list_ends *ends, dtf_cache_draft *entry);

// False if the mapped ends do not agree with the rest, as in a damaged entry.
bool dtf_list_ends_are_sound(const dtf_list_ends *ends, int64_t item_width);

// The list may be the one after the last.
static inline int64_t dtf_list_start(const dtf_list_ends *ends, int64_t list) {
    int64_t start = 0;
    if (list > 0)
        memcpy(&start, ends->mapped + (size_t)(list - 1) * sizeof start, sizeof start);
    return start;
}
