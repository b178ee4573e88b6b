// Finding the rows of a text table that may be no examples: units, totals, notes and headers. Internal to this module.
//
// None is dropped on a guess. The file is refused, unless the option "odd_rows" says to skip or to keep them.
#pragma once

#include "data/table.h"

typedef struct dtf_odd_search dtf_odd_search;

// Searches the first block, or the whole file if they are to be skipped. `*search` is to be freed either way.
DTF_MUST_USE dtf_status dtf_odd_search_begin(dtf_csv_table *table, dtf_odd_search **search);

// Once the table is decoded: searches all of it, if its last row or a suspect gives cause to.
DTF_MUST_USE dtf_status dtf_odd_search_end(dtf_odd_search *search);

// For DTF_CLEANUP.
void dtf_odd_search_free_at(dtf_odd_search **at);

// How many rows are skipped, and whether the one at this offset is.
int64_t dtf_odd_search_count(const dtf_odd_search *search);
bool dtf_odd_search_skips(const dtf_odd_search *search, int64_t offset);

// True if a blank row at this offset is an example.
bool dtf_odd_search_keeps(const dtf_odd_search *search, const dtf_csv_row *row, int64_t offset);

// True if a row that has not been searched starts with a capitalized name such as "Total", which no example before it
// had.
bool dtf_odd_search_suspects(const dtf_odd_search *search, const dtf_csv_row *row);

// Sets `*repeats` if the row is the header again, and is to be passed over.
DTF_MUST_USE dtf_status dtf_odd_search_check_header(const dtf_odd_search *search, const dtf_csv_row *row,
                                                    bool *repeats);

// True for a text with a word such as "Total".
bool dtf_names_a_total(const char *text, size_t length);
