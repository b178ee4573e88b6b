// LevelDB's file of sorted keys and their values, which a checkpoint's index is.
#pragma once

#include "base/text.h"

enum {
    DTF_SORTED_TABLE_MAX_BYTES = 256 << 20, // of the file, and of its keys and values once unpacked
    DTF_SORTED_TABLE_MAX_KEY = 16 << 10,
};

// The bytes last only for the call, and the key's are followed by a zero.
typedef dtf_status dtf_record_fn(void *context, const dtf_text *key, const uint8_t *value, size_t length);

// Whether the file ends as a table does.
bool dtf_sorted_table_matches(int fd);

// Visits every record, in ascending order. Errors leave it to the caller to name the file.
DTF_MUST_USE dtf_status dtf_sorted_table_read(const dtf_text *file, dtf_record_fn *visit, void *context);

typedef struct {
    dtf_text key, value;
} dtf_record;

// Sorts the records, whose keys must differ, and makes the file.
void dtf_sorted_table_write(dtf_record *records, size_t count, dtf_text *file);

// As the table orders them.
int dtf_compare_keys(const dtf_text *a, const dtf_text *b);
