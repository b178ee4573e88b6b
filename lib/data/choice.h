// From sources' `columns` or `except` to the cells of a table's rows, in any format. Internal to this module.
#pragma once

#include "data/decode.h"

// What one file has.
typedef struct {
    const char *const *names; // in UTF-8, one for each cell; NULL if the file has none
    const bool *lists;        // which cells hold lists; NULL if none does
    const bool *aside;        // which are read only when they are asked for, as a stored index; NULL if none is
    size_t cells;
    size_t empty_cells; // so many at the end seem to be padding, as after a separator that ends each line
    int64_t line;       // of the names, or 0 in a format that has no such line
} dtf_header;

typedef DTF_VEC(size_t) dtf_cell_list;

// Empty when zeroed.
typedef struct {
    dtf_header header;     // a copy
    dtf_cell_list *chosen; // for each column of the decoding, its cells by position
    size_t column_count;
    size_t filled_cells; // those after these were left out as padding, and must be empty
    dtf_arena arena;
} dtf_choice;

// `first` is the choice for the first file of the source that had names, or NULL or empty: later files are read by its
// names, in whatever order they have them. The choice is freed whether or not this fails. The caller adds the path.
DTF_MUST_USE dtf_status dtf_choose_cells(const dtf_decoding *decoding, const dtf_header *header,
                                         const dtf_choice *first, dtf_choice *choice);
void dtf_choice_free(dtf_choice *choice);

// Calls dtf_column_take_cells for each column.
DTF_MUST_USE dtf_status dtf_choice_settle(const dtf_choice *choice, const dtf_decoding *decoding, const char *path);

// After dtf_decoding_end_file: adds each column's "columns" and "names" to what was understood of the file.
void dtf_choice_add_facts(const dtf_choice *choice, const dtf_decoding *decoding);

// A new list of the names of one column's cells, or NULL if the file has none.
json_t *dtf_choice_names(const dtf_choice *choice, size_t column);

// What is compared of a name: not its letter case, its form in Unicode, or the "#" that numpy.savetxt puts first.
DTF_NEVER_NULL char *dtf_folded_name(const char *name);

// `column "age"`, or `column 3 (from 0)`.
dtf_phrase dtf_cell_text(const dtf_header *header, size_t cell);
