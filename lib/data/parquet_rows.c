#include "data/parquet_rows.h"

#include <inttypes.h>

#include "base/headroom.h"

// A block stays in a core's cache while it is hashed and written, and a tile in the nearest while it is filled.
enum { BLOCK_BYTES = 1 << 18, TILE_BYTES = 1 << 14, LEAST_TILE_ROWS = 16 };

void dtf_parquet_store_free(dtf_parquet_store *store) {
    dtf_coded_free(&store->block);
    free(store->shares.items);
}

static const dtf_cell_list *cells_of(const dtf_parquet_rows *rows) {
    return &rows->shard->choice.chosen[rows->column];
}

static inline __attribute__((always_inline)) void interleave(const dtf_parquet_rows *rows, size_t first, size_t count,
                                                             size_t size, char *restrict out) {
    const size_t width = cells_of(rows)->count, tile = DTF_MAX(TILE_BYTES / (width * size), LEAST_TILE_ROWS);
    for (size_t start = 0; start < count; start += tile) {
        for (size_t position = 0; position < width; position++) {
            const char *restrict cell = rows->runs[position]->coded.bytes.items + first * size;
            for (size_t row = start, end = DTF_MIN(start + tile, count); row < end; row++)
                memcpy(out + (row * width + position) * size, cell + row * size, size);
        }
    }
}

static dtf_status store_single_numbers(const dtf_parquet_rows *rows, dtf_coded *block, dtf_column *column) {
    size_t size = dtf_number_size(column->stored), row_bytes = (size_t)column->width * size;
    DTF_ASSUME(row_bytes > 0);
    for (size_t first = 0, count; first < (size_t)rows->count; first += count) {
        count = DTF_MIN(BLOCK_BYTES / row_bytes + 1, (size_t)rows->count - first);
        char *out = dtf_coded_extend(block, count * row_bytes);
        if (size == sizeof(int64_t))
            interleave(rows, first, count, sizeof(int64_t), out);
        else if (size == sizeof(int32_t))
            interleave(rows, first, count, sizeof(int32_t), out);
        else
            interleave(rows, first, count, 1, out);
        DTF_TRY(dtf_coded_store(block, column));
        dtf_coded_clear(block);
    }
    return DTF_OK;
}

// A list that grew as its neighbour shrank would move numbers to other features.
static dtf_status check_share(dtf_parquet_store *store, size_t position, size_t bytes, size_t size) {
    if (position == store->shares.count)
        DTF_PUSH(&store->shares, bytes);
    if (bytes == store->shares.items[position])
        return DTF_OK;
    return dtf_invalid("found a list of %zu, but %zu in the first row; columns that share a fixed shape must each keep "
                       "their length, unless \"pad\" is set",
                       bytes / size, store->shares.items[position] / size);
}

static dtf_status add_example(const dtf_parquet_rows *rows, size_t row, size_t size, const dtf_column *column,
                              dtf_parquet_store *store) {
    dtf_coded *block = &store->block;
    const dtf_cell_list *cells = cells_of(rows);
    for (size_t position = 0; position < cells->count; position++) {
        const dtf_cell_run *run = rows->runs[position];
        size_t start = run->starts.count ? run->starts.items[row] : row * size;
        size_t bytes = run->starts.count ? run->starts.items[row + 1] - start : size;
        if (block->bytes.count + bytes > block->bytes.capacity)
            DTF_TRY(dtf_check_headroom((double)(2 * block->bytes.count + bytes), "an example"));
        if (bytes)
            memcpy(dtf_coded_extend(block, bytes), run->coded.bytes.items + start, bytes);
        bool shared = !column->lists.per_example && cells->count > 1;
        DTF_TRY_IN(shared ? check_share(store, position, bytes, size) : dtf_coded_end_cell(column, block), "%s",
                   dtf_cell_text(&rows->shard->choice.header, cells->items[position]).chars);
    }
    dtf_status status = dtf_coded_end_example(column, block);
    if (status && cells->count == 1)
        return dtf_context(status, "%s", dtf_cell_text(&rows->shard->choice.header, cells->items[0]).chars);
    return status;
}

static dtf_status store_any(const dtf_parquet_rows *rows, dtf_parquet_store *store, dtf_column *column) {
    dtf_coded *block = &store->block;
    size_t size = dtf_number_size(column->stored);
    for (int64_t row = 0; row < rows->count; row++) {
        DTF_TRY_IN(add_example(rows, (size_t)row, size, column, store), "%s: row %" PRId64 " (from 0)",
                   rows->shard->entry->path, rows->first_row + row);
        if (block->bytes.count < BLOCK_BYTES && row + 1 < rows->count)
            continue;
        DTF_TRY(dtf_coded_store(block, column));
        dtf_coded_clear(block);
    }
    return DTF_OK;
}

// True if a column's only cell needs no cutting, and has no fault. The block then has the lengths of any lists.
static bool fits_as_it_is(const dtf_parquet_rows *rows, const dtf_column *column, dtf_coded *block) {
    const dtf_cell_run *run = rows->runs[0];
    const dtf_list_layout *lists = &column->lists;
    if (!run->starts.count)
        return !lists->per_example && column->width == 1;
    int shift = __builtin_ctzll(dtf_number_size(column->stored));
    int64_t fewest = lists->per_example ? lists->fewest_numbers : column->width;
    int64_t most = lists->per_example ? lists->most_numbers : column->width;
    for (int64_t row = 0; row < rows->count; row++) {
        int64_t numbers = (int64_t)((run->starts.items[row + 1] - run->starts.items[row]) >> shift);
        if (numbers < fewest || numbers > most || (lists->item_width > 1 && numbers % lists->item_width)) {
            block->lengths.count = 0;
            return false;
        }
        if (lists->per_example)
            DTF_PUSH(&block->lengths, (uint32_t)numbers);
    }
    return true;
}

dtf_status dtf_parquet_rows_store(const dtf_parquet_rows *rows, dtf_parquet_store *store, dtf_column *column) {
    dtf_coded *block = &store->block;
    size_t cells = cells_of(rows)->count;
    bool single = !column->lists.per_example && (int64_t)cells == column->width;
    dtf_coded_clear(block);
    for (size_t position = 0; position < cells; position++) {
        single = single && !rows->runs[position]->starts.count;
        block->missing += rows->runs[position]->coded.missing;
    }
    if (cells == 1 && fits_as_it_is(rows, column, block)) {
        dtf_coded whole = rows->runs[0]->coded;
        whole.lengths = block->lengths;
        return dtf_coded_store(&whole, column);
    }
    return single ? store_single_numbers(rows, block, column) : store_any(rows, store, column);
}
