// The columns of JSON Lines, which no header lists: the keys of the first records. Internal to this module.
#pragma once

#include "base/map.h"
#include "data/choice.h"
#include "data/records.h"

enum { DTF_SURVEYED_RECORDS = 1000 };

typedef struct dtf_json_key {
    const char *name;
    size_t cell;     // its place among the columns
    bool has_value;  // that is not null, in some record
    bool is_list;    // in some record
    int64_t numbers; // in its first value
    struct dtf_json_key *next;
} dtf_json_key;

// Empty when zeroed.
typedef struct {
    dtf_map exact, lower; // from a name to its dtf_json_key
    dtf_json_key **by_cell;
    dtf_header header;
    int64_t records; // that were read
    dtf_arena arena;
} dtf_json_keys;

DTF_MUST_USE dtf_status dtf_jsonl_open(const char *path, dtf_records *records);

// Reads the first records of the decoding's files, and goes on until each key that a source names has shown a value.
// The keys are freed whether or not this fails.
DTF_MUST_USE dtf_status dtf_json_keys_survey(dtf_decoding *decoding, dtf_json_keys *keys);
void dtf_json_keys_free(dtf_json_keys *keys);

// The key that one of a record's names stands for, or NULL. Names that differ only in letter case are one key, unless a
// record has both.
dtf_json_key *dtf_json_key_find(const dtf_json_keys *keys, const json_t *record, const char *name);
