#include "formats/parquet/reader.h"

#include <inttypes.h>
#include <string.h>

#define LIKE_VECTORS "the lists within a list must be of one length, like vectors"

enum { BLOCK = 64 }; // entries that are marked in one word

static dtf_status wrong_count(void) {
    return dtf_invalid("the file is damaged: the column's rows are not as many as the footer says");
}

static dtf_status damaged_levels(const dtf_parquet_reader *reader) {
    return dtf_parquet_damaged_page(&reader->pages, "its levels cannot be decoded");
}

dtf_status dtf_parquet_start_reading(dtf_parquet_reader *reader, const dtf_parquet_file *file,
                                     const dtf_parquet_group *group, const dtf_parquet_column *column) {
    DTF_TRY(dtf_parquet_check_readable(column));
    const dtf_parquet_chunk *chunk = &group->chunks[column->leaf];
    DTF_TRY(dtf_parquet_start_pages(&reader->pages, file, column, chunk));
    if (chunk->entries < group->rows || (column->depth == 0 && chunk->entries > group->rows))
        return wrong_count();
    if (chunk->entries > DTF_PARQUET_MOST_VALUES)
        return dtf_invalid("a row group has more values than the limit of %lld", DTF_PARQUET_MOST_VALUES);
    // Levels are written and read in whole blocks.
    size_t room = (size_t)DTF_MIN(chunk->entries, DTF_PARQUET_BATCH_ITEMS) / BLOCK * BLOCK + 2 * BLOCK;
    DTF_TRY(dtf_parquet_reserve(&reader->levels, (column->depth ? 3 + sizeof *reader->row_starts : 1) * room));
    reader->present = reader->levels.bytes;
    if (column->depth) {
        reader->repetition = memset(reader->present + room, 0, 2 * room);
        reader->definition = reader->repetition + room;
        reader->row_starts = (uint32_t *)(reader->definition + room);
    }
    reader->group = group;
    reader->rows = reader->page_entries = 0;
    reader->next_level = reader->level_count = 0;
    reader->chunk_entries = chunk->entries;
    reader->had_page = false;
    reader->dictionary = (dtf_parquet_values){0};
    memset(reader->inner, 0, sizeof reader->inner);
    return DTF_OK;
}

void dtf_parquet_reader_free(dtf_parquet_reader *reader) {
    dtf_parquet_pages_free(&reader->pages);
    dtf_parquet_decoder_free(&reader->decoder);
    dtf_parquet_decoder_free(&reader->dictionary_decoder);
    free(reader->dictionary_page.bytes);
    free(reader->levels.bytes);
}

static dtf_status keep_dictionary(dtf_parquet_reader *reader, dtf_parquet_page page) {
    size_t bytes = (size_t)(page.values.end - page.values.at);
    DTF_TRY(dtf_parquet_reserve(&reader->dictionary_page, bytes));
    uint8_t *copy = memcpy(reader->dictionary_page.bytes, page.values.at, bytes + DTF_PARQUET_PADDING);
    page.values = (dtf_parquet_span){copy, copy + bytes};
    DTF_TRY(dtf_parquet_start_values(&reader->dictionary_decoder, &reader->pages, &page, 0));
    return dtf_parquet_read_values(&reader->dictionary_decoder, (size_t)page.entries, &reader->dictionary);
}

static dtf_parquet_runs start_levels(dtf_parquet_span span, uint32_t most) {
    return (dtf_parquet_runs){span.at, span.end, .width = most ? 32 - (unsigned)__builtin_clz(most) : 0};
}

// Moves to a page that has entries, which the chunk must still have.
static dtf_status open_page(dtf_parquet_reader *reader) {
    const dtf_parquet_column *column = reader->pages.column;
    while (reader->page_entries == 0) {
        dtf_parquet_page page;
        DTF_TRY(dtf_parquet_next_page(&reader->pages, &page));
        if (page.is_dictionary && reader->had_page)
            return dtf_parquet_damaged_page(&reader->pages, "it is a dictionary, but not the column's first page");
        reader->had_page = true;
        if (page.is_dictionary) {
            DTF_TRY(keep_dictionary(reader, page));
            continue;
        }
        if (page.entries > reader->chunk_entries)
            return dtf_parquet_damaged_page(&reader->pages, "it has more values than the footer says");
        DTF_TRY(dtf_parquet_start_values(&reader->decoder, &reader->pages, &page, reader->dictionary.count));
        reader->repetition_runs = start_levels(page.repetition, (uint32_t)column->depth);
        reader->definition_runs = start_levels(page.definition, column->present_level);
        reader->page_entries = page.entries;
    }
    return DTF_OK;
}

// Counts as many entries as decoded as a batch may have, and no more than `most`.
static size_t claim_entries(dtf_parquet_reader *reader, int64_t most) {
    int64_t count = (int64_t)DTF_MIN(reader->decoder.most_at_once, DTF_PARQUET_BATCH_ITEMS);
    count = DTF_MIN(count, DTF_MIN(reader->page_entries, most));
    reader->page_entries -= count;
    reader->chunk_entries -= count;
    return (size_t)count;
}

static dtf_status read_present_values(dtf_parquet_reader *reader, size_t present, dtf_parquet_batch *batch) {
    batch->present = present < batch->items ? reader->present : NULL;
    reader->rows += (int64_t)batch->rows;
    return dtf_parquet_read_values(&reader->decoder, present, &batch->values);
}

_Static_assert(DTF_PARQUET_BATCH_ITEMS <= UINT16_MAX, "a narrow count of values fills wider vectors");

static dtf_status read_flat(dtf_parquet_reader *reader, int64_t end_row, dtf_parquet_batch *batch) {
    if (reader->rows == end_row)
        return DTF_OK;
    DTF_TRY(open_page(reader));
    batch->rows = batch->items = claim_entries(reader, end_row - reader->rows);
    if (!reader->pages.column->present_level || dtf_parquet_pass_repeats(&reader->definition_runs, batch->items, 1))
        return read_present_values(reader, batch->items, batch);
    if (!dtf_parquet_read_byte_runs(&reader->definition_runs, batch->items, reader->present))
        return damaged_levels(reader);
    uint16_t present = 0;
    for (size_t i = 0; i < batch->items; i++)
        present += reader->present[i];
    return read_present_values(reader, present, batch);
}

static uint8_t highest(const uint8_t *levels, size_t count) {
    uint8_t found = 0;
    for (size_t i = 0; i < count; i++)
        found = DTF_MAX(found, levels[i]);
    return found;
}

static dtf_status decode_levels(dtf_parquet_reader *reader) {
    const dtf_parquet_column *column = reader->pages.column;
    DTF_TRY(open_page(reader));
    size_t count = claim_entries(reader, INT64_MAX);
    if (!dtf_parquet_read_byte_runs(&reader->repetition_runs, count, reader->repetition) ||
        !dtf_parquet_read_byte_runs(&reader->definition_runs, count, reader->definition))
        return damaged_levels(reader);
    bool wrong = (reader->rows == 0 && reader->repetition[0] != 0) ||
                 highest(reader->repetition, count) > column->depth ||
                 highest(reader->definition, count) > column->present_level;
    reader->next_level = 0;
    reader->level_count = count;
    return wrong ? damaged_levels(reader) : DTF_OK;
}

// Ends those of this depth and deeper, in the row that is the last of `rows`.
static dtf_status end_inner_lists(dtf_parquet_reader *reader, int depth, int64_t rows) {
    for (dtf_parquet_inner_list *list = reader->inner + DTF_MAX(depth, 1);
         list < reader->inner + reader->pages.column->depth; list++) {
        if (list->so_far && list->length && list->so_far != list->length)
            return dtf_invalid("row %" PRId64 " (from 0) has an inner list of %" PRId64 " after one of %" PRId64
                               "; " LIKE_VECTORS,
                               reader->group->first_row + rows - 1, list->so_far, list->length);
        *list = (dtf_parquet_inner_list){DTF_MAX(list->length, list->so_far), 0};
    }
    return DTF_OK;
}

// An entry's repetition level is how many of the lists around it go on.
static dtf_status measure_inner_lists(dtf_parquet_reader *reader, size_t first, size_t end) {
    const dtf_parquet_column *column = reader->pages.column;
    int64_t rows = reader->rows;
    for (size_t i = first; i < end; i++) {
        int going_on = (int)reader->repetition[i];
        if (going_on < column->depth)
            DTF_TRY(end_inner_lists(reader, going_on, rows));
        rows += going_on == 0;
        for (int depth = DTF_MAX(going_on - 1, 1);
             depth < column->depth && reader->definition[i] >= column->item_level[depth - 1]; depth++) {
            if (reader->definition[i] < column->item_level[depth])
                return dtf_invalid("row %" PRId64 " (from 0) has an inner list that is empty or null; " LIKE_VECTORS,
                                   reader->group->first_row + rows - 1);
            reader->inner[depth].so_far++;
        }
    }
    return DTF_OK;
}

// A bit for each entry of a block that starts a row or has no value.
static uint64_t mark_unusual(const uint8_t *repetition, const uint8_t *definition, size_t count,
                             uint8_t present_level) {
    uint8_t flags[BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        flags[i] = (repetition[i] == 0) | (definition[i] != present_level);
    uint64_t marks = 0, eight;
    for (size_t i = 0; i < sizeof flags; i += sizeof eight) {
        memcpy(&eight, flags + i, sizeof eight);
        marks |= eight * UINT64_C(0x0102040810204080) >> 56 << i; // the product gathers the bytes' low bits
    }
    return count < BLOCK ? marks & ((UINT64_C(1) << count) - 1) : marks;
}

// Most entries are values that go on with their row, and are not looked at one by one. Gives the number of nulls.
static size_t find_items(dtf_parquet_reader *reader, size_t most_rows, dtf_parquet_batch *batch) {
    const dtf_parquet_column *column = reader->pages.column;
    const uint8_t item_level = column->item_level[column->depth - 1], present_level = column->present_level;
    const uint8_t *repetition = reader->repetition + reader->next_level;
    const uint8_t *definition = reader->definition + reader->next_level;
    size_t count = reader->level_count - reader->next_level, rows = 0, no_items = 0, nulls = 0;
    for (size_t first = 0; first < count; first += BLOCK) {
        uint64_t marks = mark_unusual(repetition + first, definition + first, count - first, present_level);
        for (; marks; marks &= marks - 1) {
            size_t i = first + (size_t)__builtin_ctzll(marks);
            if (repetition[i] == 0 && rows == most_rows) {
                count = i;
                break;
            }
            reader->row_starts[rows] = (uint32_t)(i - no_items);
            rows += repetition[i] == 0;
            no_items += definition[i] < item_level;
            nulls += definition[i] >= item_level && definition[i] != present_level;
        }
    }
    for (size_t i = 0, item = 0; nulls && i < count; item += definition[i++] >= item_level)
        reader->present[item] = definition[i] == present_level;
    reader->next_level += count;
    *batch = (dtf_parquet_batch){.rows = rows, .items = count - no_items, .row_starts = reader->row_starts};
    return nulls;
}

static dtf_status read_lists(dtf_parquet_reader *reader, int64_t end_row, dtf_parquet_batch *batch) {
    if (reader->next_level == reader->level_count && reader->chunk_entries > 0)
        DTF_TRY(decode_levels(reader));
    size_t first = reader->next_level;
    size_t nulls = find_items(reader, (size_t)(end_row - reader->rows), batch);
    if (reader->pages.column->depth > 1)
        DTF_TRY(measure_inner_lists(reader, first, reader->next_level));
    if (batch->rows || batch->items)
        return read_present_values(reader, batch->items - nulls, batch);
    if (reader->next_level > first)
        return damaged_levels(reader);
    bool more = reader->next_level < reader->level_count;
    if (reader->rows < end_row || more != (end_row < reader->group->rows))
        return wrong_count();
    return end_inner_lists(reader, 0, reader->rows);
}

dtf_status dtf_parquet_read(dtf_parquet_reader *reader, int64_t end_row, dtf_parquet_batch *batch) {
    *batch = (dtf_parquet_batch){0};
    return (reader->pages.column->depth ? read_lists : read_flat)(reader, end_row, batch);
}
