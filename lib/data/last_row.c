#include "data/last_row.h"

#include <inttypes.h>
#include <math.h>

#include "data/json_line.h"
#include "data/odd_rows.h"
#include "data/parquet_value.h"
#include "data/spelling.h"
#include "data/totals.h"
#include "formats/parquet/reader.h"

// Larger tables, and those in shards, are not made for people to read.
enum { MOST_ROWS = 2000, MOST_BYTES = 1000000, MOST_CELLS = 64 };

// Fewer add up by chance too often to be refused without a word such as "Total".
enum { LEAST_UNLABELLED_ROWS = 6 };

#define LOOKS_LIKE_TOTALS \
    "the last row looks like a row of totals or means; set \"odd_rows\" to \"skip\" to leave it out, or to \"keep\" " \
    "if it is an example"

typedef struct {
    dtf_figures figures;
    uint64_t gaps, labels; // a bit for each cell
} row_summary;

typedef struct {
    DTF_VEC(row_summary) rows;
    size_t totalled;             // how many cells have had a number, up to the limit
    size_t place_of[MOST_CELLS]; // among those, from 1
} summary;

static void free_summary(summary *table) {
    free(table->rows.items);
}

static bool succeeds(dtf_status status) {
    bool succeeded = !status;
    dtf_status_free(status);
    return succeeded;
}

static bool is_searched(const dtf_decoding *decoding) {
    return decoding->files->count == 1 && decoding->files->items[0].bytes <= MOST_BYTES &&
           decoding->columns[0]->source.odd_rows != DTF_KEEP_ODD_ROWS;
}

static bool is_skipped(const dtf_decoding *decoding) {
    return decoding->columns[0]->source.odd_rows == DTF_SKIP_ODD_ROWS;
}

static void add_value(summary *table, row_summary *row, size_t cell, dtf_value value) {
    bool real = value.kind == DTF_VALUE_FLOAT || value.kind == DTF_VALUE_DOUBLE;
    bool text = value.kind == DTF_VALUE_TEXT;
    if (value.kind == DTF_VALUE_NULL || (real && isnan(value.real)) || (text && value.length == 0))
        return;
    row->gaps &= ~(UINT64_C(1) << cell);
    row->labels |= (uint64_t)(text && dtf_names_a_total(value.text, value.length)) << cell;
    if (!real && value.kind != DTF_VALUE_INTEGER)
        return;
    if (!table->place_of[cell] && table->totalled < DTF_TOTALLED_COLUMNS)
        table->place_of[cell] = ++table->totalled;
    size_t place = table->place_of[cell];
    DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {0};
    if (!place-- || !succeeds(dtf_spell(value, (dtf_number_style){0}, &spelling)))
        return;
    dtf_decimal *number = &row->figures.numbers[place];
    row->figures.has_number[place] = dtf_decimal_parse(spelling.text, spelling.length, '.', number);
    number->plain = NULL;
}

static row_summary *add_row(summary *table) {
    DTF_PUSH(&table->rows, (row_summary){.figures.place.line = (int64_t)table->rows.count, .gaps = UINT64_MAX});
    return &table->rows.items[table->rows.count - 1];
}

static bool ends_with(const dtf_row_places *places, int64_t line) {
    return places->count && places->items[places->count - 1].line == line;
}

static bool ends_in_totals(summary *table) {
    size_t count = table->rows.count;
    if (count < 2 || (count < LEAST_UNLABELLED_ROWS && !table->rows.items[count - 1].labels))
        return false;
    dtf_totals *totals = dtf_totals_new(table->totalled);
    DTF_AUTO_FREE dtf_row_places sure = {0}, if_last = {0};
    uint64_t gaps = 0;
    DTF_EACH (row, &table->rows) {
        row->figures.labelled = row->labels != 0;
        row->figures.unusual = row > table->rows.items && row->gaps & ~gaps;
        gaps |= row->gaps;
        dtf_totals_add(totals, &row->figures, &sure, &if_last);
    }
    dtf_totals_free(totals);
    int64_t last = (int64_t)count - 1;
    return ends_with(&sure, last) || ends_with(&if_last, last);
}

static dtf_status add_chunk(summary *table, const dtf_parquet_file *file, const dtf_parquet_group *group, size_t cell) {
    const dtf_parquet_column *column = &file->columns.items[cell];
    DTF_CLEANUP(dtf_parquet_reader_free) dtf_parquet_reader reader = {0};
    DTF_TRY(dtf_parquet_start_reading(&reader, file, group, column));
    for (row_summary *row = table->rows.items + group->first_row;;) {
        dtf_parquet_batch batch;
        DTF_TRY(dtf_parquet_read(&reader, group->rows, &batch));
        if (!batch.items)
            return DTF_OK;
        const uint32_t *indexes = batch.values.indexes;
        for (size_t item = 0, next = 0; item < batch.items; item++, row++) {
            if (batch.present && !batch.present[item])
                continue;
            dtf_parquet_room room;
            dtf_value value;
            DTF_TRY(dtf_parquet_value(column, indexes ? &reader.dictionary : &batch.values,
                                      indexes ? indexes[next] : next, false, &room, &value));
            add_value(table, row, cell, value);
            next++;
        }
    }
}

dtf_status dtf_check_last_parquet_row(const dtf_decoding *decoding, const dtf_parquet_shard *shard, bool *skips) {
    const dtf_parquet_file *file = &shard->file;
    *skips = false;
    if (!is_searched(decoding) || file->rows < 2 || file->rows > MOST_ROWS)
        return DTF_OK;
    DTF_CLEANUP(free_summary) summary table = {0};
    while ((int64_t)table.rows.count < file->rows)
        add_row(&table);
    for (size_t cell = 0; cell < DTF_MIN(file->columns.count, MOST_CELLS); cell++)
        for (size_t i = 0; !file->columns.items[cell].depth && i < file->groups.count; i++)
            dtf_status_free(add_chunk(&table, file, &file->groups.items[i], cell));
    *skips = ends_in_totals(&table);
    if (!*skips || is_skipped(decoding))
        return DTF_OK;
    return dtf_invalid("%s: row %" PRId64 " (from 0): " LOOKS_LIKE_TOTALS, file->path, file->rows - 1);
}

static void add_record(summary *table, const dtf_json_keys *keys, json_t *record) {
    row_summary *row = add_row(table);
    const char *name;
    json_t *member;
    json_object_foreach (record, name, member) {
        const dtf_json_key *key = dtf_json_key_find(keys, record, name);
        dtf_value value;
        if (key && key->cell < MOST_CELLS && dtf_json_line_value(member, &value))
            add_value(table, row, key->cell, value);
    }
}

dtf_status dtf_check_last_json_line(const dtf_records *records, const dtf_json_keys *keys, int64_t *skipped) {
    *skipped = -1;
    if (!is_searched(records->decoding) || !records->ended)
        return DTF_OK;
    DTF_CLEANUP(free_summary) summary table = {0};
    DTF_AUTO_FREE dtf_text scratch = {0};
    dtf_row_place last = {0};
    const char *at = records->bytes, *end = at + records->length;
    for (int64_t line = 1; at < end; line++) {
        const char *stop = memchr(at, '\n', (size_t)(end - at));
        json_auto_t *record = NULL;
        if (!succeeds(dtf_json_line_parse(at, (size_t)((stop ? stop : end) - at), &scratch, &record)) ||
            (record && table.rows.count == MOST_ROWS))
            return DTF_OK;
        if (record) {
            add_record(&table, keys, record);
            last = (dtf_row_place){line, at - records->bytes};
        }
        at = stop ? stop + 1 : end;
    }
    if (!ends_in_totals(&table))
        return DTF_OK;
    *skipped = last.offset;
    if (is_skipped(records->decoding))
        return DTF_OK;
    return dtf_invalid("%s: line %" PRId64 ": " LOOKS_LIKE_TOTALS, dtf_stream_path(records->stream), last.line);
}
