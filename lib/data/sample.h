// The first rows of a text table, and what they show of its header. Internal to this module.
#pragma once

#include "data/coder.h"
#include "formats/csv.h"

enum { DTF_SAMPLE_ROWS = 100 };

typedef struct {
    const char **cells;
    size_t count, filled; // the cells after `filled` are empty
    int64_t line, next_line;
    const char *start, *next; // in the text that was sampled
} dtf_sample_row;

// Empty when zeroed, but for `coders`.
typedef struct {
    const dtf_coders *coders;
    dtf_sample_row rows[DTF_SAMPLE_ROWS]; // without the blank ones
    size_t count;
    bool needs_quotes; // some cell of one line could not do without them
    dtf_arena arena;
} dtf_sample;

// Adds the text's first rows. Returns an error that stopped it.
DTF_MUST_USE dtf_status dtf_sample_take(dtf_sample *sample, const dtf_csv_dialect *dialect, const char *at,
                                        const char *end, int64_t line);

typedef struct {
    size_t width, rows, first;
} dtf_usual_width;

// The width that most rows from `first` on have, the greater on a tie. Comments at the top do not count.
dtf_usual_width dtf_sample_width(const dtf_sample *sample, size_t first, bool filled);

// What a column has from some row on. Missing values do not count.
typedef struct {
    size_t numbers, classes, others;
    size_t without_digits;  // of the others
    size_t worded, phrases; // of all: those that start with a word that has no digit, and those of several such words
} dtf_cell_counts;

dtf_cell_counts dtf_sample_count(const dtf_sample *sample, size_t first, size_t cell);

typedef enum {
    DTF_ROW_VALUES,   // it has a number, a date or a class
    DTF_ROW_TEXTS,    // nothing sets it apart
    DTF_ROW_DOUBTFUL, // it may be a header, or an example
    DTF_ROW_NAMES,
} dtf_row_kind;

// Compares a row with the sample's from `first` on.
dtf_row_kind dtf_sample_judge(const dtf_sample *sample, const dtf_sample_row *row, size_t first);

// True for a comment or a title, where no header follows to show that it is one.
bool dtf_sample_is_title(const dtf_sample *sample, size_t index);

// The first row that has the most of the names, or -1. Those of another file may be some example's texts too, so they
// count only in a row that has no values.
int dtf_sample_find_names(const dtf_sample *sample, json_t *given, json_t *of_another_file);

// With either decimal mark.
bool dtf_is_number(const char *text);
bool dtf_is_date(const char *text);

// "# " is how numpy.savetxt starts a header or a footer.
static inline bool dtf_is_comment(const char *text, size_t length) {
    return length > 0 && text[0] == '#' && (length == 1 || text[1] == ' ');
}
