// A batch is coded in bulk where each value is one number. If anything in it is refused, it is coded again a value at a
// time, which finds the first fault and its row.
#include "data/parquet_cell.h"

#include <inttypes.h>

#include "base/headroom.h"
#include "data/carry.h"
#include "data/parquet_value.h"

void dtf_cell_run_free(dtf_cell_run *run) {
    dtf_coded_free(&run->coded);
    free(run->starts.items);
}

void dtf_parquet_cell_start(dtf_parquet_cell *state, const dtf_parquet_shard *shard, const dtf_parquet_group *group,
                            size_t cell, const dtf_coder *coder, int64_t position) {
    state->coder = coder;
    state->position = position;
    state->shard = shard;
    state->group = group;
    state->cell = cell;
    state->next_row = 0;
    state->dictionary_state = DTF_DICTIONARY_UNSEEN;
}

void dtf_parquet_cell_free(dtf_parquet_cell *state) {
    dtf_parquet_reader_free(&state->reader);
    dtf_coded_free(&state->dictionary);
    dtf_coded_free(&state->dense);
    free(state->missing_entries.items);
}

static const dtf_parquet_column *column_of(const dtf_parquet_cell *state) {
    return dtf_parquet_shard_column(state->shard, state->cell);
}

static bool gives_one_number(const dtf_coder *coder) {
    return !coder->splits && coder->kind != DTF_CODE_CARRIED;
}

static bool takes_lists(const dtf_coder *coder) {
    return coder->column->lists.per_example && coder->kind != DTF_CODE_CARRIED;
}

static bool succeeds(dtf_status status) {
    bool succeeded = !status;
    dtf_status_free(status);
    return succeeded;
}

// A few bytes of a file can stand for any number of values.
static dtf_status check_growth(dtf_parquet_cell *state, const dtf_cell_run *run) {
    size_t bytes = run->coded.bytes.count;
    if (bytes <= state->granted)
        return DTF_OK;
    state->granted = 2 * bytes;
    return dtf_check_headroom(4 * (double)bytes, "the values of these rows");
}

// `values` are NULL for a null, and are not indexes.
static dtf_status code_one(const dtf_parquet_cell *state, const dtf_parquet_values *values, size_t index,
                           dtf_coded *out) {
    const dtf_parquet_column *column = column_of(state);
    bool carried = state->coder->kind == DTF_CODE_CARRIED;
    dtf_parquet_room room;
    dtf_value value = {.kind = DTF_VALUE_NULL};
    if (values)
        DTF_TRY(dtf_parquet_value(column, values, index, carried, &room, &value));
    return carried ? dtf_carry_add_typed(value, dtf_parquet_carried_type(column), out)
                   : dtf_coder_add(state->coder, state->position, value, out);
}

static dtf_status code_texts(const dtf_parquet_cell *state, const dtf_parquet_values *values, dtf_coded *out) {
    const dtf_coder coder = *state->coder; // a copy, which writes to `out` cannot be thought to change
    const dtf_parquet_bytes *texts = values->varying;
    const size_t start = out->bytes.count, count = values->count;
    const int64_t position = state->position;
    char *place = dtf_coded_extend(out, count * coder.size);
    for (size_t i = 0; i < count; i++) {
        if (dtf_coder_put_plain_text(&coder, position, texts[i].bytes, texts[i].length, place + i * coder.size))
            continue;
        out->bytes.count = start + i * coder.size;
        DTF_TRY(code_one(state, values, i, out));
    }
    out->bytes.count = start + count * coder.size;
    return DTF_OK;
}

static dtf_status code_values(const dtf_parquet_cell *state, const dtf_parquet_values *values, dtf_coded *out) {
    const dtf_parquet_column *column = column_of(state);
    dtf_number_type type;
    int64_t bad;
    if (dtf_parquet_number_type(column, &type))
        return dtf_coder_add_numbers(state->coder, state->position, type, values->fixed, (int64_t)values->count, out,
                                     &bad);
    if (values->varying && dtf_parquet_holds_texts(column))
        return code_texts(state, values, out);
    for (size_t i = 0; i < values->count; i++)
        DTF_TRY(code_one(state, values, i, out));
    return DTF_OK;
}

static dtf_status code_dictionary(dtf_parquet_cell *state) {
    const dtf_parquet_values *entries = &state->reader.dictionary;
    const size_t size = state->coder->size;
    dtf_coded_clear(&state->dictionary);
    state->missing_entries.count = 0;
    DTF_TRY(dtf_check_headroom((double)entries->count * (double)(size + 2), "a dictionary"));
    DTF_TRY(code_values(state, entries, &state->dictionary));
    DTF_CLEANUP(dtf_coded_free) dtf_coded again = {0};
    for (size_t i = 0; state->dictionary.missing && i < entries->count; i++) {
        dtf_coded_clear(&again);
        if (memcmp(state->dictionary.bytes.items + i * size, state->coder->missing, size) == 0)
            DTF_TRY(code_one(state, entries, i, &again));
        DTF_PUSH(&state->missing_entries, again.missing > 0);
    }
    return DTF_OK;
}

// Runs a statement with `number` as the unsigned type of that size.
#define WITH_NUMBER_OF(size, ...) \
    if ((size) == sizeof(uint64_t)) { \
        typedef uint64_t number; \
        __VA_ARGS__; \
    } else if ((size) == sizeof(uint32_t)) { \
        typedef uint32_t number; \
        __VA_ARGS__; \
    } else { \
        typedef uint8_t number; \
        __VA_ARGS__; \
    }

static void gather(const void *restrict entries, const uint32_t *restrict indexes, size_t count, size_t size,
                   void *restrict out) {
    WITH_NUMBER_OF(size, for (size_t i = 0; i < count; i++)((number *)out)[i] = ((const number *)entries)[indexes[i]])
}

// `dense` starts with what stands for a null. Where nulls fall cannot be foreseen, so this does not branch on them.
static void spread(const void *restrict dense, const uint8_t *restrict present, size_t count, size_t size,
                   void *restrict out) {
    WITH_NUMBER_OF(
        size, for (size_t i = 0, seen = 0; i < count; i++) {
            seen += present[i];
            ((number *)out)[i] = ((const number *)dense)[seen & -(size_t)present[i]];
        })
}

static bool code_dense(dtf_parquet_cell *state, const dtf_parquet_values *values, dtf_coded *out) {
    if (!values->indexes)
        return succeeds(code_values(state, values, out));
    // An entry that is refused is no fault unless a row uses it.
    if (state->dictionary_state == DTF_DICTIONARY_UNSEEN)
        state->dictionary_state = succeeds(code_dictionary(state)) ? DTF_DICTIONARY_CODED : DTF_DICTIONARY_REFUSED;
    if (state->dictionary_state == DTF_DICTIONARY_REFUSED)
        return false;
    size_t size = state->coder->size;
    gather(state->dictionary.bytes.items, values->indexes, values->count, size,
           dtf_coded_extend(out, values->count * size));
    int64_t missing = 0;
    for (size_t i = 0; state->missing_entries.count && i < values->count; i++)
        missing += state->missing_entries.items[values->indexes[i]];
    out->missing += missing;
    return true;
}

static bool code_with_nulls(dtf_parquet_cell *state, const dtf_parquet_batch *batch, dtf_coded *out) {
    dtf_coded *dense = &state->dense;
    dtf_coded_clear(dense);
    if (!succeeds(code_one(state, NULL, 0, dense)))
        return false;
    dense->missing *= (int64_t)(batch->items - batch->values.count);
    if (batch->values.count && !code_dense(state, &batch->values, dense))
        return false;
    size_t size = state->coder->size;
    spread(dense->bytes.items, batch->present, batch->items, size, dtf_coded_extend(out, batch->items * size));
    out->missing += dense->missing;
    return true;
}

// False, with nothing added, if the batch needs a closer look.
static bool code_in_bulk(dtf_parquet_cell *state, const dtf_parquet_batch *batch, dtf_cell_run *run) {
    dtf_coded *out = &run->coded;
    size_t start = out->bytes.count;
    int64_t missing = out->missing;
    if (batch->items &&
        !(batch->present ? code_with_nulls(state, batch, out) : code_dense(state, &batch->values, out))) {
        out->bytes.count = start;
        out->missing = missing;
        return false;
    }
    for (size_t row = 0; batch->row_starts && row < batch->rows; row++)
        DTF_PUSH(&run->starts, start + batch->row_starts[row] * state->coder->size);
    state->next_row += (int64_t)batch->rows;
    return true;
}

static dtf_status code_one_by_one(dtf_parquet_cell *state, const dtf_parquet_batch *batch, dtf_cell_run *run) {
    const dtf_parquet_values *values = &batch->values, *from = values->indexes ? &state->reader.dictionary : values;
    bool marks_rows = batch->row_starts || !gives_one_number(state->coder);
    for (size_t item = 0, row = 0, value = 0;; item++) {
        for (; row < batch->rows && (batch->row_starts ? batch->row_starts[row] : row) == item; row++) {
            state->next_row++;
            if (marks_rows)
                DTF_PUSH(&run->starts, run->coded.bytes.count);
        }
        if (item == batch->items)
            return DTF_OK;
        bool present = !batch->present || batch->present[item];
        DTF_TRY(code_one(state, present ? from : NULL, present && values->indexes ? values->indexes[value] : value,
                         &run->coded));
        DTF_TRY(check_growth(state, run));
        value += present;
    }
}

static dtf_status code_batch(dtf_parquet_cell *state, const dtf_parquet_batch *batch, dtf_cell_run *run) {
    if (gives_one_number(state->coder) && code_in_bulk(state, batch, run))
        return check_growth(state, run);
    return code_one_by_one(state, batch, run);
}

static dtf_status code_partition(dtf_parquet_cell *state, int64_t end_row, dtf_cell_run *run) {
    dtf_coded *once = &state->dense;
    dtf_coded_clear(once);
    int64_t first_row = state->next_row++;
    dtf_value value = state->shard->partitions.items[state->cell - state->shard->file.columns.count];
    DTF_TRY(dtf_coder_add(state->coder, state->position, value, once));
    for (int64_t row = first_row; row < end_row; row++) {
        if (!gives_one_number(state->coder))
            DTF_PUSH(&run->starts, run->coded.bytes.count);
        if (once->bytes.count)
            memcpy(dtf_coded_extend(&run->coded, once->bytes.count), once->bytes.items, once->bytes.count);
    }
    run->coded.missing = once->missing * (end_row - first_row);
    state->next_row = end_row;
    return DTF_OK;
}

static bool ends_shape(const dtf_shape *shape, int64_t numbers) {
    int64_t product = 1;
    for (int axis = shape->rank - 1; product < numbers && axis >= 0 && shape->dims[axis] != DTF_UNKNOWN; axis--)
        product *= shape->dims[axis];
    return product == numbers;
}

// Lists within lists are flattened, which must not move a number to another axis.
static dtf_status check_inner_lists(const dtf_parquet_cell *state) {
    const dtf_column *column = state->coder->column;
    const dtf_parquet_inner_list *inner = state->reader.inner;
    int depth = column_of(state)->depth;
    if (depth < 2 || !inner[1].length || (!column->lists.per_example && column->asked.rank < depth))
        return DTF_OK;
    dtf_shape found = {.rank = depth - 1};
    bool fits = true;
    int64_t numbers = 1;
    for (int axis = found.rank - 1; axis >= 0; axis--) {
        found.dims[axis] = inner[axis + 1].length;
        fits = fits && dtf_checked_mul(numbers, found.dims[axis], &numbers) && ends_shape(&column->asked, numbers);
    }
    if (fits && (!column->lists.per_example || numbers == column->lists.item_width))
        return DTF_OK;
    return dtf_invalid("found lists whose items have shape %s, expected placeholder \"%s\" to end in those axes, not "
                       "to have examples of shape %s",
                       dtf_shape_text(&found).chars, column->placeholder, dtf_shape_text(&column->asked).chars);
}

// Sets `*in_row` if an error is about the last row that has started.
static dtf_status code_rows(dtf_parquet_cell *state, int64_t end_row, dtf_cell_run *run, bool *in_row) {
    const dtf_parquet_column *column = column_of(state);
    *in_row = !column;
    if (!column)
        return code_partition(state, end_row, run);
    if (column->meaning == DTF_PARQUET_NOTHING && !column->depth && takes_lists(state->coder)) {
        for (; state->next_row < end_row; state->next_row++)
            DTF_PUSH(&run->starts, 0);
        return DTF_OK;
    }
    if (state->next_row == 0)
        DTF_TRY(dtf_parquet_start_reading(&state->reader, &state->shard->file, state->group, column));
    size_t row_items = 0; // at least
    for (dtf_parquet_batch batch;; *in_row = false) {
        DTF_TRY(dtf_parquet_read(&state->reader, end_row, &batch));
        if (!batch.rows && !batch.items)
            return check_inner_lists(state);
        *in_row = true;
        row_items = batch.rows ? 0 : row_items + batch.items;
        if (row_items > DTF_MOST_LIST_NUMBERS)
            return dtf_invalid("found a list of more than %d items, which is the limit", DTF_MOST_LIST_NUMBERS);
        DTF_TRY(code_batch(state, &batch, run));
    }
}

dtf_status dtf_parquet_cell_code(dtf_parquet_cell *state, int64_t end_row, dtf_cell_run *run) {
    dtf_coded_clear(&run->coded);
    run->starts.count = 0;
    bool in_row;
    dtf_status status = code_rows(state, end_row, run, &in_row);
    if (run->starts.count)
        DTF_PUSH(&run->starts, run->coded.bytes.count);
    if (!status)
        return DTF_OK;
    const char *path = state->shard->entry->path;
    dtf_phrase name = dtf_cell_text(&state->shard->choice.header, state->cell);
    return in_row ? dtf_context(status, "%s: row %" PRId64 " (from 0): %s", path,
                                state->group->first_row + state->next_row - 1, name.chars)
                  : dtf_context(status, "%s: %s", path, name.chars);
}
