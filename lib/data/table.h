// What is understood of one CSV file before its rows are decoded. Internal to this module.
#pragma once

#include "data/choice.h"
#include "data/records.h"
#include "data/sample.h"

typedef struct dtf_csv_table dtf_csv_table;

// What the files of a decoding have in common. What an earlier file has settled holds for the later ones.
typedef struct {
    const dtf_decoding *decoding;
    const dtf_coders *coders;
    const dtf_csv_table *first, *first_named; // the first that had a row, and a header; NULL until then
} dtf_csv_table_source;

// What the sample shows of a column, and what the sources take from it.
typedef struct {
    bool numeric, worded, phrases; // as most of its cells are
    bool read_as_numbers, read_as_text;
    const dtf_coder *listed; // one that lists its classes, or NULL
} dtf_csv_column;

struct dtf_csv_table {
    dtf_csv_table_source source;
    const dtf_source *options;
    dtf_records records; // which start at the first row of data
    dtf_csv_dialect dialect;
    dtf_sample sample;

    const dtf_sample_row *header; // NULL if there is none
    dtf_row_kind top_kind;        // of the header, or else of the first row of data
    size_t first_data;            // in the sample
    int64_t title_lines;          // that were passed over above the table
    const char *skipped;          // the last of the `skip_lines`, if it could be an example
    bool skipped_has_values;

    size_t cells; // in each row; 0 in a file that has none
    dtf_csv_column *columns;
    bool takes_empty_rows; // every source has `missing`
    dtf_choice choice;
};

// Looks at the file's first block. `*table` is to be closed whether or not this fails.
DTF_MUST_USE dtf_status dtf_csv_table_open(const dtf_csv_table_source *source, const char *path, dtf_csv_table **table);
void dtf_csv_table_close(dtf_csv_table *table);

// For DTF_CLEANUP.
void dtf_csv_table_close_at(dtf_csv_table **table);

// Opens the decoding's files in turn, until a visit fails or sets `*done`.
DTF_MUST_USE dtf_status dtf_csv_tables_visit(const dtf_decoding *decoding, const dtf_coders *coders,
                                             dtf_status (*visit)(void *context, dtf_csv_table *table, bool *done),
                                             void *context);

typedef struct {
    const dtf_csv_row *cells;
    int64_t line, offset; // as the records count them
    int64_t empty_line;   // the first of the rows just above for which dtf_csv_table_may_be_missing holds, or 0
} dtf_csv_table_row;

// Shows the rows that are not blank to `visit`, on this thread, until it returns false. With `whole` it reads on to the
// file's end; otherwise it stays within the first block, and the table can still be decoded.
DTF_MUST_USE dtf_status dtf_csv_table_walk(dtf_csv_table *table, bool whole,
                                           bool (*visit)(void *context, const dtf_csv_table_row *row), void *context);

// True for a file that --input gives, whose options were written for another.
bool dtf_csv_table_stands_in(const dtf_csv_table *table);

// For a blank row: true if it may be an example whose values are all missing.
static inline bool dtf_csv_table_may_be_missing(const dtf_csv_table *table, const dtf_csv_row *row) {
    return table->takes_empty_rows && row->count == table->cells && !(row->count == 1 && row->cells[0].quoted);
}

// For a row of several lines: an error if a stray quote may have run them together.
DTF_MUST_USE dtf_status dtf_csv_table_check_quotes(const dtf_csv_table *table, const char *start, const char *end);
