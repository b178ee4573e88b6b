// The Tables of a checkpoint, as its manifest describes them.
//
// Each part is a chain of files of records (keyed/records.h), of which a key's newest counts. A file never changes, and
// later checkpoints share it by hard links. Each holds what changed since the one before, and all keys of some stripes,
// taken in turn, so an old file can go once the newer ones have been round all stripes.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "keyed/records.h"

typedef struct {
    uint64_t id;
    const char *path;
    int64_t steps;                   // the table's, when it was written
    int64_t counts[DTF_KEYED_KINDS]; // of records; the waiting keys come first
    int64_t bytes;
    int64_t stripes;  // how many it has whole
    int64_t modified; // its time in nanoseconds, when it had been written
    const char *checksums;
} dtf_table_file;

typedef struct {
    dtf_keyed_form form;
    int shard; // an index into the checkpoint's `shards`
    int64_t steps, next_stripe;
    int64_t counts[DTF_KEYED_KINDS]; // of keys
    dtf_table_file *files;           // the newest first
    size_t file_count;
} dtf_table_part;

typedef struct {
    const char *name;
    dtf_keyed_form form;   // of its first part
    dtf_table_part *parts; // form.parts of them, in order
    int64_t steps;         // the most that a part has made
    int64_t counts[DTF_KEYED_KINDS], bytes;
} dtf_saved_table;

typedef struct {
    dtf_saved_table *items;
    size_t count;
    dtf_map by_name;
} dtf_saved_tables;

// Checksums cover so many records each.
int64_t dtf_table_block_records(const dtf_keyed_form *form, dtf_keyed_kind kind);

// To free().
DTF_NEVER_NULL char *dtf_table_file_path(const char *folder, uint64_t id);

// For a shard's "tables". NULL if the name is not UTF-8.
json_t *dtf_table_part_to_json(const char *name, const dtf_table_part *part);

// From the manifest's "shards", whose strings it borrows. Every table must have each of its parts once.
DTF_MUST_USE dtf_status dtf_saved_tables_parse(const char *folder, const json_t *shards, dtf_arena *arena,
                                               dtf_saved_tables *tables);
