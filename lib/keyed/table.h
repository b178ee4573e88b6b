// One task's part of a Table: rows by 64-bit key with their slots and ages, and the sightings of keys that have no row
// yet.
//
// A table counts its own steps. A key that none of the last `ttl` of them has met is absent, whether or not its memory
// has been swept, so nothing that a caller sees depends on the sweeping.
//
// Readers hold the lock shared, from finding a row until they have copied it. Whatever changes the table holds it
// alone, since growing and sweeping move rows. A row's number and address last only while the lock is held. The holder
// may give work to a team's other threads, which take no lock.
#pragma once

#include "keyed/form.h"

typedef struct dtf_keyed dtf_keyed;

// It is empty. The form has been checked, and `name` is for messages.
DTF_NEVER_NULL dtf_keyed *dtf_keyed_new(const char *name, const dtf_keyed_form *form);
void dtf_keyed_free(dtf_keyed *table);

const dtf_keyed_form *dtf_keyed_form_of(const dtf_keyed *table);

// Neither may be nested. A writer that waits goes before new readers.
void dtf_keyed_lock_shared(dtf_keyed *table);
void dtf_keyed_lock(dtf_keyed *table);
void dtf_keyed_unlock(dtf_keyed *table);

// Reading, under either lock.

// rows[i] is the key's `dim` values, followed by `dim` for each slot, or NULL if it has no row. The values have been
// prefetched, so take some hundreds of keys at a time.
void dtf_keyed_find(const dtf_keyed *table, const int64_t *keys, int64_t count, float **rows);

// Copies column `column` of each key's row to out[i * dim], or zeros. `found` may be NULL.
void dtf_keyed_gather(const dtf_keyed *table, const int64_t *keys, int64_t count, int column, float *out, bool *found);

// How often each key that has no row has been met; 0 for the others.
void dtf_keyed_sightings(const dtf_keyed *table, const int64_t *keys, int64_t count, int64_t *sightings);

// Rows are numbered from 0 in no meaningful order. Some numbers have none: those give NULL. `key` may be NULL.
int64_t dtf_keyed_row_limit(const dtf_keyed *table);
float *dtf_keyed_row(const dtf_keyed *table, int64_t number, int64_t *key);

// A step, under the lock alone: dtf_keyed_meet, changes to the rows that it gave, dtf_keyed_end_step.

// Takes the memory that meeting these keys may need, and changes nothing that can be seen. For before a step's commit.
// DTF_FULL if there is no room.
DTF_MUST_USE dtf_status dtf_keyed_reserve(dtf_keyed *table, const int64_t *keys, int64_t count, int64_t min_count);

// The same, with room besides for so many steps like this one: at most 256 MB, or an eighth of the table if that is
// more.
DTF_MUST_USE dtf_status dtf_keyed_reserve_ahead(dtf_keyed *table, const int64_t *keys, int64_t count, int64_t min_count,
                                                int64_t later_steps);

// Notes that the step has met each key, sightings[i] times, or once if that is NULL. A key whose sightings reach
// `min_count` gets a row. rows[i] is as in dtf_keyed_find, and counts as changed. If fresh[i] is set the row is new:
// its slots have their `initial`, and the caller gives it its values, and then calls dtf_keyed_start_slots. It reserves
// first, which cannot fail straight after a dtf_keyed_reserve of the same keys; a failure changes nothing.
DTF_MUST_USE dtf_status dtf_keyed_meet(dtf_keyed *table, const int64_t *keys, const int64_t *sightings, int64_t count,
                                       int64_t min_count, float **rows, bool *fresh);

// Copies a new row's values to the slots that start as it does.
void dtf_keyed_start_slots(const dtf_keyed *table, float *row);

// For a step that changes every row, through dtf_keyed_row.
void dtf_keyed_change_all(dtf_keyed *table);

// Once for each step that trains the table, on every part, also if the part met no key. It sweeps a little.
void dtf_keyed_end_step(dtf_keyed *table);

// What a table holds in memory, absent keys included until they are swept. It needs no lock.
typedef struct {
    int64_t rows, waiting; // keys with a row, and with only a count
    int64_t bytes;
} dtf_keyed_size;

dtf_keyed_size dtf_keyed_size_of(const dtf_keyed *table);
