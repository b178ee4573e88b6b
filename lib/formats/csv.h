// Cutting delimited text into rows and cells.
#pragma once

#include "base/memory.h"
#include "base/text.h"

enum {
    DTF_CSV_MAX_CELLS = 1 << 20,
    DTF_CSV_PADDING = 64, // bytes after the text's end that may be read, to no effect
};

typedef struct {
    const char *text; // without its quotes
    uint32_t length;
    bool quoted;
    bool escaped; // it has doubled quotes or carriage returns: dtf_csv_text undoes them
} dtf_csv_cell;

// Empty when zeroed. DTF_AUTO_FREE works on one.
typedef struct {
    dtf_csv_cell *cells;
    size_t count, capacity;
    const char *next; // where the next row starts, or NULL if the text ends inside quotes
    int64_t lines;
} dtf_csv_row;

#define DTF_CSV_OPEN_QUOTE "a quote is opened and never closed; set \"quotes\" to false if quotes are plain text"

typedef struct {
    char delimiter[8]; // " " stands for any run of spaces and tabs, and "" for none
    bool unquoted;     // a quote is a character like any other
} dtf_csv_dialect;

// Splits the row at `at`. The text ends at a line's end, or the file's. A line ends in LF, CRLF or CR. A
// byte-order mark before the row, as files that were joined have, is passed over.
DTF_MUST_USE dtf_status dtf_csv_split(const dtf_csv_dialect *dialect, const char *at, const char *end,
                                      dtf_csv_row *row);

// The last place in (from, limit] at which a line surely starts, or else `from`. `end` is the end of what is known.
const char *dtf_csv_last_line_start(const char *from, const char *limit, const char *end);

static inline bool dtf_csv_is_space(char c) {
    return c == ' ' || c == '\t';
}

static inline dtf_csv_cell dtf_csv_trim(dtf_csv_cell cell) {
    for (; cell.length && dtf_csv_is_space(cell.text[0]); cell.length--)
        cell.text++;
    while (cell.length && dtf_csv_is_space(cell.text[cell.length - 1]))
        cell.length--;
    return cell;
}

// True if the cells from `first` on hold nothing but spaces.
bool dtf_csv_is_blank(const dtf_csv_row *row, size_t first);

// Replaces `text` by what the cell says: trimmed, with single quotes, and with LF for each line end.
void dtf_csv_text(dtf_csv_cell cell, dtf_text *text);
