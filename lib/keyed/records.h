// A table in bulk, for checkpoints, copies between tasks, exports and --init. These calls take the lock themselves.
#pragma once

#include "keyed/table.h"

// Records of a table that has made `steps` steps.
typedef struct {
    const dtf_keyed_form *form;
    int64_t steps;
} dtf_keyed_layout;

// Rewrites one record for a table of the same dim, as if `idle` more steps had passed it by. Slots go by name, and one
// that is new starts as in a new row. False, and nothing is written, if the key has expired by either ttl.
bool dtf_keyed_convert(dtf_keyed_layout from, dtf_keyed_layout to, int64_t idle, dtf_keyed_kind kind,
                       const void *record, void *out);

int64_t dtf_keyed_steps(dtf_keyed *table);

// The keys that have not expired. With a ttl it looks at each.
int64_t dtf_keyed_count(dtf_keyed *table, dtf_keyed_kind kind);

// --- Filling

// Drops every key, and sets the count of steps.
void dtf_keyed_clear(dtf_keyed *table, int64_t steps);

// Optional, before adding about so many.
DTF_MUST_USE dtf_status dtf_keyed_expect(dtf_keyed *table, dtf_keyed_kind kind, int64_t count);

// Records of the table's own layout. It passes over the keys of other parts and those that it has, so rows must come
// before waiting keys, and of several versions the newest first. `added` may be NULL.
DTF_MUST_USE dtf_status dtf_keyed_add(dtf_keyed *table, dtf_keyed_kind kind, const void *records, int64_t count,
                                      int64_t *added);

// --- Reading. If steps go on meanwhile, a key may come twice, but none that stays is missed.

#define DTF_KEYED_FIRST_CURSOR INT64_MAX

typedef struct {
    dtf_keyed_kind kind;
    size_t bytes;   // to take from the start of each record
    bool changes;   // only what has changed, which then counts as unchanged; for whoever has begun a save
    int64_t cursor; // 0 at the end
} dtf_keyed_scan;

// Returns how many it took, which is `most` unless the scan has ended.
int64_t dtf_keyed_read(dtf_keyed *table, dtf_keyed_scan *scan, int64_t most, void *out);

// --- Saving. A table knows the last file that it went into, and which records have changed since.

// That file's id, or 0. False if another save is reading the changes.
bool dtf_keyed_begin_save(dtf_keyed *table, uint64_t *last_file);

// `file` has taken the changes. If it is lost, no later save can build on it.
void dtf_keyed_end_save(dtf_keyed *table, uint64_t file);

// The table has been restored from this file and those before it, and is just what they hold.
void dtf_keyed_adopt(dtf_keyed *table, uint64_t file);

// Of all records, or of those that have changed.
int64_t dtf_keyed_record_total(dtf_keyed *table, bool changes);

// Makes the keys of `count` stripes from `first` on, round the end, count as changed.
void dtf_keyed_change_stripes(dtf_keyed *table, int first, int count);
