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

    size_t cells;  // in each row; 0 in a file that has none
    bool *numeric; // for each cell, whether the sample shows a column of numbers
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
} dtf_csv_table_row;

// Shows the rows that are not blank to `visit`, on this thread, until it returns false. With `whole` it reads on to the
// file's end; otherwise it stays within the first block, and the table can still be decoded.
DTF_MUST_USE dtf_status dtf_csv_table_walk(dtf_csv_table *table, bool whole,
                                           bool (*visit)(void *context, const dtf_csv_table_row *row), void *context);

// For a row of several lines: an error if a stray quote may have run them together.
DTF_MUST_USE dtf_status dtf_csv_table_check_quotes(const dtf_csv_table *table, const char *start, const char *end);
