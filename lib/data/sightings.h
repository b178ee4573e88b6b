// Which of a column's cells have held dates, and which plain numbers. Internal to this module.
//
// Both become numbers, so a cell that has held both would silently mix seconds since 1970 with something else.
#pragma once

#include <stdint.h>

enum { DTF_WATCHED_CELLS = 64 };

// A bit for each position. Empty when zeroed.
typedef struct {
    uint64_t numbers, dates;
    int64_t first_dates[DTF_WATCHED_CELLS]; // in microseconds
} dtf_sightings;

static inline uint64_t dtf_position_bit(int64_t position) {
    return (uint64_t)(position < DTF_WATCHED_CELLS) << (position & (DTF_WATCHED_CELLS - 1));
}

static inline void dtf_note_number(dtf_sightings *seen, int64_t position) {
    seen->numbers |= dtf_position_bit(position);
}

static inline void dtf_note_date(dtf_sightings *seen, int64_t position, int64_t micros) {
    if (dtf_position_bit(position) & ~seen->dates)
        seen->first_dates[position] = micros;
    seen->dates |= dtf_position_bit(position);
}

static inline void dtf_add_sightings(dtf_sightings *seen, const dtf_sightings *later) {
    seen->numbers |= later->numbers;
    for (uint64_t dates = later->dates; dates; dates &= dates - 1)
        dtf_note_date(seen, __builtin_ctzll(dates), later->first_dates[__builtin_ctzll(dates)]);
}
