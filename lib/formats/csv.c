#include "formats/csv.h"

#include <string.h>
#if defined(__SSE2__)
#include <emmintrin.h>
#endif

static bool is_line_end(char c) {
    return c == '\n' || c == '\r';
}

static const char *past_line_end(const char *at, const char *end) {
    return at == end ? end : at + (at[0] == '\r' && at + 1 < end && at[1] == '\n' ? 2 : 1);
}

static void make_room(dtf_csv_row *row, size_t more) {
    if (row->capacity - row->count < more)
        row->cells = dtf_realloc(row->cells, row->capacity = 2 * row->count + more, sizeof *row->cells);
}

#if defined(__SSE2__)
// Finds the delimiters 64 bytes at a time. Gives up on a row that has a quote, or no line end.
static bool split_unquoted(char delimiter, char quote, const char *at, const char *end, dtf_csv_row *row) {
    for (const char *chunk = at; chunk < end && row->count < DTF_CSV_MAX_CELLS - 64; chunk += 64) {
        uint64_t delimiters = 0, stops = 0;
        for (int i = 0; i < 64; i += 16) {
            __m128i bytes = _mm_loadu_si128((const __m128i *)(chunk + i));
            __m128i line_ends =
                _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n')), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\r')));
            stops |= (uint64_t)_mm_movemask_epi8(_mm_or_si128(line_ends, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(quote))))
                     << i;
            delimiters |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(delimiter))) << i;
        }
        const char *stop = stops ? chunk + __builtin_ctzll(stops) : NULL;
        if (stop && (stop >= end || *stop == '"'))
            return false;
        make_room(row, 64);
        dtf_csv_cell *cell = row->cells + row->count;
        // The row's last cell ends at the stop, and what lies beyond is the next row's.
        for (uint64_t ends = (delimiters | stops) & (stops ^ (stops - 1)); ends; ends &= ends - 1) {
            const char *cell_end = chunk + __builtin_ctzll(ends);
            *cell++ = (dtf_csv_cell){.text = at, .length = (uint32_t)(cell_end - at)};
            at = cell_end + 1;
        }
        row->count = (size_t)(cell - row->cells);
        if (stop) {
            row->next = past_line_end(stop, end);
            return true;
        }
    }
    return false;
}
#endif

typedef struct {
    const char *at, *end, *delimiter;
    size_t delimiter_length;
    bool by_spaces, quotes;
} scanner;

static inline bool at_delimiter(const scanner *scan) {
    if (scan->by_spaces)
        return dtf_csv_is_space(*scan->at);
    return *scan->at == scan->delimiter[0] && scan->delimiter_length > 0 &&
           (scan->delimiter_length == 1 || ((size_t)(scan->end - scan->at) >= scan->delimiter_length &&
                                            memcmp(scan->at, scan->delimiter, scan->delimiter_length) == 0));
}

static inline bool at_row_end(const scanner *scan) {
    return scan->at == scan->end || is_line_end(*scan->at);
}

static inline void skip_spaces(scanner *scan) {
    while (scan->at < scan->end && dtf_csv_is_space(*scan->at) && (scan->by_spaces || !at_delimiter(scan)))
        scan->at++;
}

// False if the text ends first.
static bool take_quoted(scanner *scan, dtf_csv_cell *cell, int64_t *lines) {
    *cell = (dtf_csv_cell){.text = scan->at + 1, .quoted = true};
    for (const char *at = cell->text; at < scan->end; at++) {
        if (*at == '"' && (at + 1 == scan->end || at[1] != '"')) {
            cell->length = (uint32_t)(at - cell->text);
            scan->at = at + 1;
            return true;
        }
        cell->escaped |= *at == '"' || *at == '\r';
        *lines += *at == '\r' || (*at == '\n' && at[-1] != '\r');
        at += *at == '"';
    }
    return false;
}

static dtf_status split_any(scanner scan, dtf_csv_row *row) {
    for (skip_spaces(&scan);; skip_spaces(&scan)) {
        if (row->count == DTF_CSV_MAX_CELLS)
            return dtf_invalid("the row has more than the limit of %d cells", DTF_CSV_MAX_CELLS);
        make_room(row, 1);
        dtf_csv_cell *cell = &row->cells[row->count++];
        if (scan.quotes && scan.at < scan.end && *scan.at == '"') {
            if (!take_quoted(&scan, cell, &row->lines))
                return DTF_OK;
            if (!scan.by_spaces)
                skip_spaces(&scan);
            if (!at_row_end(&scan) && !at_delimiter(&scan))
                return dtf_invalid("column %zu (from 0): found more text after the closing quote, expected the end of "
                                   "the cell; a quote inside quotes is written twice, or set \"quotes\" to false if "
                                   "they are plain text",
                                   row->count - 1);
        } else {
            const char *start = scan.at;
            while (!at_row_end(&scan) && !at_delimiter(&scan))
                scan.at++;
            *cell = (dtf_csv_cell){.text = start, .length = (uint32_t)(scan.at - start)};
        }
        if (scan.by_spaces)
            skip_spaces(&scan);
        if (at_row_end(&scan)) {
            row->next = past_line_end(scan.at, scan.end);
            return DTF_OK;
        }
        scan.at += scan.by_spaces ? 0 : scan.delimiter_length;
    }
}

dtf_status dtf_csv_split(const dtf_csv_dialect *dialect, const char *at, const char *end, dtf_csv_row *row) {
    const char *delimiter = dialect->delimiter;
    at += end - at >= 3 && memcmp(at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    row->count = 0;
    row->lines = 1;
    row->next = NULL;
#if defined(__SSE2__)
    if (delimiter[0] && delimiter[0] != ' ' && !delimiter[1] &&
        split_unquoted(delimiter[0], dialect->unquoted ? '\n' : '"', at, end, row))
        return DTF_OK;
    row->count = 0;
#endif
    return split_any((scanner){at, end, delimiter, strlen(delimiter), strcmp(delimiter, " ") == 0, !dialect->unquoted},
                     row);
}

const char *dtf_csv_last_line_start(const char *from, const char *limit, const char *end) {
    while (limit > from && limit[-1] != '\n' && !(limit[-1] == '\r' && limit < end && *limit != '\n'))
        limit--;
    return limit;
}

bool dtf_csv_is_blank(const dtf_csv_row *row, size_t first) {
    for (size_t i = first; i < row->count; i++)
        if (dtf_csv_trim(row->cells[i]).length > 0)
            return false;
    return true;
}

void dtf_csv_text(dtf_csv_cell cell, dtf_text *text) {
    cell = dtf_csv_trim(cell);
    text->length = 0;
    dtf_text_append(text, cell.text, cell.length);
    if (!cell.escaped)
        return;
    char *out = text->chars;
    for (const char *in = text->chars, *end = in + text->length; in < end; in++) {
        char c = *in;
        in += c == '"' || (c == '\r' && in[1] == '\n');
        *out++ = c == '\r' ? '\n' : c;
    }
    *out = '\0';
    text->length = (size_t)(out - text->chars);
}
