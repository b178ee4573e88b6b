// Telling rows of totals, subtotals and means by arithmetic on the rows above them. Internal to this module.
//
// A small number is often the sum of others by chance. So each column that adds up counts as so many bits of evidence
// as that is unlikely, and a row needs more of them the less its label and its place speak for it.
#pragma once

#include "base/memory.h"
#include "formats/decimal.h"

enum { DTF_TOTALLED_COLUMNS = 24 };

typedef struct {
    int64_t line, offset;
} dtf_row_place;

typedef DTF_VEC(dtf_row_place) dtf_row_places;

typedef struct {
    dtf_row_place place;
    bool labelled; // it has a word such as "Total"
    bool named;    // and no other word in that cell, unlike "Total Recall"
    bool unusual;  // it has a gap or a word where no row above had
    bool has_number[DTF_TOTALLED_COLUMNS];
    dtf_decimal numbers[DTF_TOTALLED_COLUMNS];
} dtf_figures;

typedef struct dtf_totals dtf_totals;

DTF_NEVER_NULL dtf_totals *dtf_totals_new(size_t columns);
void dtf_totals_free(dtf_totals *totals);

// Takes the next row. If it is one of totals, it is added to `sure`, with any earlier ones that it confirms. They go to
// `if_last` instead if that holds only at the table's end.
void dtf_totals_add(dtf_totals *totals, const dtf_figures *row, dtf_row_places *sure, dtf_row_places *if_last);

// After the last row: adds the first one or a labelled or unusual one, if it has the sums of all the others, and the
// rows that have the sums of those below them.
void dtf_totals_end(const dtf_totals *totals, dtf_row_places *sure);

// True if the last row is over twice any other in some column that is no running count.
bool dtf_totals_last_towers(const dtf_totals *totals);

// What a row's name says that it is.
typedef enum { DTF_NO_SUMMARY, DTF_SUM_OR_MEAN, DTF_LEAST, DTF_MOST, DTF_OTHER_SUMMARY } dtf_summary;

// For the next row: false if its numbers speak against its name. The table may have only some of the rows that it is
// of.
bool dtf_totals_bear_out(const dtf_totals *totals, const dtf_figures *row, dtf_summary name);

// After only some rows: true if the first one, or this one from much further on, is far enough from them to be a total.
bool dtf_totals_suspect(const dtf_totals *totals, const dtf_figures *row);
