// The pages of a column chunk in turn, checked and unpacked.
#pragma once

#include "formats/parquet/buffer.h"
#include "formats/parquet/footer.h"

// DTF_PARQUET_PADDING bytes after `end` may be read.
typedef struct {
    const uint8_t *at, *end;
} dtf_parquet_span;

typedef struct {
    bool is_dictionary;
    int64_t entries;
    dtf_parquet_encoding encoding; // as the file gives it, so it may be none of these
    dtf_parquet_span repetition, definition, values;
} dtf_parquet_page;

// Its memory serves for one chunk after another. It starts zeroed.
typedef struct {
    const dtf_parquet_file *file;
    const dtf_parquet_column *column;
    int codec;
    int64_t page_offset, next_offset, end_offset; // in the file
    dtf_parquet_buffer window, unpacked;
    int64_t window_offset;
    size_t window_length;
    struct dtf_parquet_early_page *early; // NULL, or DTF_PARQUET_EARLY_PAGES of them
    int64_t planned_offset;               // after the last of those
} dtf_parquet_pages;

DTF_MUST_USE dtf_status dtf_parquet_start_pages(dtf_parquet_pages *pages, const dtf_parquet_file *file,
                                                const dtf_parquet_column *column, const dtf_parquet_chunk *chunk);
void dtf_parquet_pages_free(dtf_parquet_pages *pages);

// The page lasts until the next is read. It is an error if there is none.
DTF_MUST_USE dtf_status dtf_parquet_next_page(dtf_parquet_pages *pages, dtf_parquet_page *page);

// Unpacking is most of a column's work, so a thread that has no column of its own may do it ahead of the reader.
enum { DTF_PARQUET_EARLY_PAGES = 8 };

// Chooses coming pages, and says whether there is one. Until the next page is read, any thread may then unpack each.
// A fault in one is left for dtf_parquet_next_page to find again.
bool dtf_parquet_plan_early_pages(dtf_parquet_pages *pages);
void dtf_parquet_unpack_early_page(const dtf_parquet_pages *pages, int index);

// "the page at byte 4 is damaged: CAUSE", of the last page read.
DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_parquet_damaged_page(const dtf_parquet_pages *pages, const char *cause);
