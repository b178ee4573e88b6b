// Decoding a file of lines or records: a block at a time, each cut into parts for the team. Internal to this module.
//
// A cut may be a guess, as a line end inside quotes is. The part before it then stops short, and the parts after it are
// thrown away and read again, so the result never depends on the cuts.
#pragma once

#include "base/text.h"
#include "base/text_stream.h"
#include "data/coded.h"
#include "data/decode.h"

enum { DTF_LONGEST_RECORD = 64000000 };

typedef struct {
    dtf_decoding *decoding;
    dtf_stream *stream;
    dtf_text_stream *text; // NULL for a binary file
    char *bytes;           // followed by DTF_CSV_PADDING bytes that may be read
    size_t start, length, capacity;
    bool ended;
    int64_t place;                        // the line or record at `start`, from 1
    int64_t offset;                       // of `bytes` in all that has been read
    bool is_table;                        // which has the options "encoding" and "quotes"
    int64_t empty_rows, repeated_headers; // so far
    bool has_suspect;                     // a part has had one
    int64_t *tallies;                     // borrowed: the sums of the parts' own
    size_t tally_count;
    dtf_text last_row; // a copy of the last that a part has named
} dtf_records;

// Reads on until the buffer is full, after growing it if it was. `place_name` is "line" or "record".
DTF_MUST_USE dtf_status dtf_records_fill(dtf_records *records, const char *place_name);
void dtf_records_close(dtf_records *records);

typedef struct {
    const char *at, *end; // the parser moves `at` past each whole row
    bool last;            // the file ends at `end`
    int64_t places;       // the lines or records that it has passed
    int64_t empty_rows, repeated_headers;
    bool has_suspect;                    // a row that calls for a closer look at the whole file
    const char *last_row, *last_row_end; // may be NULL
    int64_t *tallies;                    // whatever the parser counts, from 0
    dtf_coded *columns;
    size_t column_count;
    size_t output_bytes;
    dtf_status status;
} dtf_part;

// Room for one more example of a column, in its stored type.
char *dtf_part_add_example(dtf_part *part, size_t column, size_t bytes);

// For a parser that fills `columns` itself, after each row.
void dtf_part_count_output(dtf_part *part);

// False at the part's end, and once it holds as much output as it should.
static inline bool dtf_part_has_more(const dtf_part *part) {
    return part->at < part->end && part->output_bytes < (size_t)1 << 24;
}

typedef struct {
    const char *place_name;
    // The last place in (from, limit] at which a row seems to start, or else `from`.
    const char *(*cut)(const char *from, const char *limit, const char *end);
    // May run on several threads at once. An error is about the row at `at`.
    dtf_status (*parse)(const void *context, dtf_part *part);
} dtf_record_format;

// Appends the rest of the file to the decoding's columns.
DTF_MUST_USE dtf_status dtf_records_decode(dtf_records *records, const dtf_record_format *format, const void *context);
