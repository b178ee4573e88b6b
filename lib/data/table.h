// What is understood of one CSV file before its rows are decoded. Internal to this module.
#pragma once

#include "data/choice.h"
#include "data/coder.h"
#include "data/records.h"

typedef struct {
    const dtf_decoding *decoding;
    const dtf_coders *coders;
    char delimiter[8];
    char decimal_mark; // '.' or ',', as given or as the first numbers show; else 0

    int64_t header_line; // from 1, or 0 if there is none
    int64_t title_lines; // that were passed over above the header
    int64_t units_line;  // the first of the data, if it has words above columns of numbers; else 0
    const char **names;
    size_t name_count;

    int64_t first_line;  // of the data
    size_t cells;        // in each row
    size_t filled_cells; // those after these must be empty
    dtf_choice choice;

    dtf_arena arena;
} dtf_table;

// Looks at the file's first block, and moves the records' start to the first row of data. `model` is an earlier file
// of the same source, or NULL. A file without a row has no `cells`.
DTF_MUST_USE dtf_status dtf_table_understand(dtf_records *records, const dtf_table *model, dtf_table *table);

void dtf_table_free(dtf_table *table);
