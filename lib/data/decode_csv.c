// The rows of CSV files.
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "data/decimal_mark.h"
#include "data/mixed_dates.h"
#include "data/odd_rows.h"
#include "formats/fast_float.h"

// What the threads share.
typedef struct {
    dtf_decoding *decoding;
    dtf_coders coders;
    dtf_coder *asking;      // the same, with styles that ask `marks`
    dtf_coder *among_words; // and those again, for columns of words
    dtf_mark_search marks;
    const dtf_csv_table *table;
    const dtf_odd_search *odd_rows;
} csv_reader;

static void free_reader(csv_reader *reader) {
    free(reader->asking);
    free(reader->among_words);
    dtf_coders_free(&reader->coders);
    pthread_mutex_destroy(&reader->marks.lock);
}

// One to seven digits, which every dtype wider than a byte holds exactly, read without a branch for each.
static inline bool parse_short_integer(dtf_csv_cell cell, int64_t *value) {
    if (cell.length - 1 >= 7)
        return false;
    uint64_t word;
    memcpy(&word, cell.text, sizeof word);
    word = (word ^ 0x3030303030303030U) << (64 - 8 * cell.length);
    if (((word + 0x7676767676767676U) | word) & 0x8080808080808080U)
        return false;
    word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ffU;
    word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffffU;
    *value = (uint32_t)(word * 10000 + (word >> 32));
    return true;
}

// NaN unless the cell is a number with a point. Few digits are exact as an integer, and then dividing is quicker.
static inline double parse_fraction(dtf_csv_cell cell) {
    if (cell.length > DBL_DIG || cell.length < 3)
        return memchr(cell.text, '.', cell.length) ? dtf_fast_float(cell.text, cell.length) : NAN;
    const char *end = cell.text + cell.length, *point = NULL;
    dtf_decimal number = {.negative = cell.text[0] == '-'};
    for (const char *at = cell.text + number.negative; at < end; at++) {
        if ((unsigned)(*at - '0') <= 9)
            number.digits = 10 * number.digits + (unsigned)(*at - '0');
        else if (*at == '.' && !point)
            point = at;
        else
            return point ? dtf_fast_float(cell.text, cell.length) : NAN;
    }
    number.exponent = point ? point + 1 - end : 0;
    return point ? dtf_decimal_to_double(&number) : NAN;
}

// A number with a point, for a column of reals in a source that has decimal points.
static bool put_plain_fraction(const dtf_coder *coder, dtf_csv_cell cell, char *out) {
    double value = coder->column->spec.dtype == DTF_FLOAT32 ? parse_fraction(cell) : NAN;
    if (!(value == 0 || (fabs(value) >= FLT_MIN && fabs(value) <= FLT_MAX)) ||
        !(coder->style.given ? coder->style.mark == '.'
                             : dtf_mark_search_answer(coder->style.source, DTF_HAS_DECIMAL_POINTS)))
        return false;
    if (coder->stored == DTF_NUMBER_F64)
        memcpy(out, &value, sizeof value);
    else
        memcpy(out, &(float){(float)value}, sizeof(float));
    return true;
}

static dtf_status add_cell(const csv_reader *reader, size_t column, size_t position, const dtf_csv_cell *cells,
                           dtf_text *room, dtf_coded *out) {
    size_t chosen = reader->table->choice.chosen[column].items[position];
    const dtf_coder *coder = &(reader->table->columns[chosen].worded ? reader->among_words : reader->asking)[column];
    dtf_csv_cell cell = dtf_csv_trim(cells[chosen]);
    dtf_value value = {.kind = DTF_VALUE_CELL, .text = cell.text, .length = cell.length};
    if (cell.escaped) {
        dtf_csv_text(cell, room);
        value.text = room->chars;
        value.length = room->length;
    }
    return dtf_coder_add(coder, (int64_t)position, value, out);
}

// The commonest cells: short integers, fractions, empty ones, and plain texts to hash.
static inline bool put_common_cell(const dtf_coder *coder, size_t position, dtf_csv_cell cell, int64_t *missing,
                                   uint64_t *numbers, char *out) {
    int64_t value;
    if (cell.length == 0)
        return dtf_coder_put_plain_missing(coder, out) && ++*missing;
    if (coder->kind == DTF_CODE_NUMBERS) {
        bool put = parse_short_integer(cell, &value) ? dtf_coder_put_plain_integer(coder, value, out)
                                                     : put_plain_fraction(coder, cell, out);
        *numbers |= put ? dtf_position_bit((int64_t)position) : 0;
        return put;
    }
    cell = dtf_csv_trim(cell);
    return !cell.escaped && dtf_coder_put_plain_text(coder, (int64_t)position, cell.text, cell.length, out);
}

#define IN_CELL(call) DTF_TRY_IN(call, "%s", dtf_cell_text(&reader->table->choice.header, chosen[position]).chars)

// For a column in which each cell is one number.
static dtf_status add_single_values(const csv_reader *reader, size_t column, const dtf_csv_cell *cells, dtf_text *room,
                                    dtf_coded *coded) {
    const dtf_coder coder = reader->asking[column]; // a copy, which writes to `out` cannot be thought to change
    const size_t *chosen = reader->table->choice.chosen[column].items,
                 count = reader->table->choice.chosen[column].count;
    char *out = dtf_coded_extend(coded, count * coder.size);
    int64_t missing = 0;
    uint64_t numbers = 0;
    for (size_t position = 0; position < count; position++, out += coder.size) {
        if (put_common_cell(&coder, position, cells[chosen[position]], &missing, &numbers, out))
            continue;
        size_t end = coded->bytes.count;
        coded->bytes.count = (size_t)(out - coded->bytes.items); // so that the coder fills this place
        IN_CELL(add_cell(reader, column, position, cells, room, coded));
        coded->bytes.count = end;
    }
    coded->missing += missing;
    coded->sightings.numbers |= numbers;
    return DTF_OK;
}

static dtf_status add_lists(const csv_reader *reader, size_t column, const dtf_csv_cell *cells, dtf_text *room,
                            dtf_coded *coded) {
    const dtf_coder *coder = &reader->asking[column];
    const size_t *chosen = reader->table->choice.chosen[column].items;
    for (size_t position = 0; position < reader->table->choice.chosen[column].count; position++) {
        IN_CELL(add_cell(reader, column, position, cells, room, coded));
        IN_CELL(dtf_coded_end_cell(coder->column, coded));
    }
    return dtf_coded_end_example(coder->column, coded);
}

static dtf_status check_width(const dtf_csv_table *table, const dtf_csv_row *row) {
    size_t filled = table->choice.filled_cells;
    if (row->count == table->cells && (filled == table->cells || dtf_csv_is_blank(row, filled)))
        return DTF_OK;
    if (row->count < table->cells)
        return dtf_invalid("the row is short: found %zu cell%s, expected %zu; it ends before %s", row->count,
                           row->count == 1 ? "" : "s", table->cells,
                           dtf_cell_text(&table->choice.header, row->count).chars);
    return dtf_invalid("the row is long: found %zu cells, expected %zu; a cell that holds the delimiter needs quotes",
                       row->count, row->count > table->cells ? table->cells : filled);
}

static dtf_status add_row(const csv_reader *reader, const dtf_csv_row *row, dtf_text *room, dtf_part *part) {
    DTF_TRY(check_width(reader->table, row));
    for (size_t i = 0; i < reader->coders.count; i++) {
        const dtf_coder *coder = &reader->asking[i];
        bool lists = coder->splits || coder->column->lists.per_example;
        DTF_TRY(lists ? add_lists(reader, i, row->cells, room, &part->columns[i])
                      : add_single_values(reader, i, row->cells, room, &part->columns[i]));
    }
    dtf_part_count_output(part);
    part->last_row = part->at;
    part->last_row_end = row->next;
    return DTF_OK;
}

static dtf_status parse_rows(const void *context, dtf_part *part) {
    const csv_reader *reader = context;
    const dtf_csv_table *table = reader->table;
    DTF_AUTO_FREE dtf_csv_row row = {0};
    DTF_AUTO_FREE dtf_text room = {0};
    for (; dtf_part_has_more(part); part->at = row.next, part->places += row.lines) {
        DTF_TRY(dtf_csv_split(&table->dialect, part->at, part->end, &row));
        if (!row.next)
            return part->last ? dtf_invalid(DTF_CSV_OPEN_QUOTE) : DTF_OK;
        // In a table of one column, "" is how a missing value is told from an empty line.
        int64_t offset = table->records.offset + (part->at - table->records.bytes);
        if (dtf_csv_is_blank(&row, 0) && !(table->cells == 1 && row.cells[0].quoted) &&
            !dtf_odd_search_keeps(reader->odd_rows, &row, offset)) {
            part->empty_rows++;
            part->has_suspect |= dtf_csv_table_may_be_missing(table, &row);
            continue;
        }
        part->has_suspect |= dtf_odd_search_suspects(reader->odd_rows, &row);
        if (row.lines > 1)
            DTF_TRY(dtf_csv_table_check_quotes(table, part->at, row.next));
        bool repeats = false;
        if (table->choice.header.names)
            DTF_TRY(dtf_odd_search_check_header(reader->odd_rows, &row, &repeats));
        part->repeated_headers += repeats;
        if (!repeats && !dtf_odd_search_skips(reader->odd_rows, offset))
            DTF_TRY(add_row(reader, &row, &room, part));
    }
    return DTF_OK;
}

static json_t *describe(const csv_reader *reader) {
    const dtf_csv_table *table = reader->table;
    json_t *header = table->header ? json_array() : json_null();
    for (size_t i = 0; table->header && i < table->header->count; i++)
        json_array_append_new(header, dtf_json_text(table->header->cells[i]));
    char mark[2] = {table->options->decimal ? table->options->decimal[0] : dtf_mark_search_mark(&reader->marks)};
    return json_pack(
        "{s:s, s:o, s:s, s:o, s:I, s:I, s:I, s:I, s:I}", "encoding", dtf_text_stream_encoding(table->records.text),
        "delimiter", dtf_json_text(table->dialect.delimiter), "decimal", mark, "header", header, "header_line",
        (json_int_t)(table->header ? table->header->line : 0), "title_lines", (json_int_t)table->title_lines,
        "empty_rows", (json_int_t)table->records.empty_rows, "repeated_headers",
        (json_int_t)table->records.repeated_headers, "odd_rows", (json_int_t)dtf_odd_search_count(reader->odd_rows));
}

// A fault in the first row is often a line that was never meant as data.
static dtf_status with_layout_hint(dtf_status status, const dtf_csv_table *table) {
    if (!status || status->code != DTF_INVALID || table->header ||
        table->records.place != table->sample.rows[table->first_data].line)
        return status;
    dtf_status hinted = dtf_invalid("%s (if this line is not data, set \"header\" or \"skip_lines\")", status->message);
    dtf_status_free(status);
    return hinted;
}

dtf_status dtf_read_column_names(dtf_column *column, json_t **names) {
    dtf_decoding decoding = {.columns = &column, .count = 1};
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_TRY(dtf_coders_init(&decoding, &coders));
    DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *table = NULL;
    DTF_TRY(dtf_csv_table_open(&(dtf_csv_table_source){.decoding = &decoding, .coders = &coders},
                               column->files.items[0].path, &table));
    if (table->header)
        *names = dtf_choice_names(&table->choice, 0);
    return DTF_OK;
}

dtf_status dtf_measure_csv(dtf_decoding *decoding, const char *path) {
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_TRY(dtf_coders_init(decoding, &coders));
    DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *table = NULL;
    DTF_TRY(dtf_csv_table_open(&(dtf_csv_table_source){.decoding = decoding, .coders = &coders}, path, &table));
    return dtf_choice_settle(&table->choice, decoding, path);
}

static dtf_status decode_file(void *context, dtf_csv_table *table, bool *done) {
    static const dtf_record_format format = {"line", dtf_csv_last_line_start, parse_rows};
    csv_reader *reader = context;
    *done = false;
    DTF_TRY(dtf_choice_settle(&table->choice, reader->decoding, dtf_stream_path(table->records.stream)));
    DTF_CLEANUP(dtf_odd_search_free_at) dtf_odd_search *odd_rows = NULL;
    DTF_TRY(dtf_odd_search_begin(table, &odd_rows));
    DTF_TRY_IN(dtf_mark_search_check_file(&reader->marks, table), "%s", dtf_stream_path(table->records.stream));
    reader->table = table;
    reader->odd_rows = odd_rows;
    table->records.decoding = reader->decoding;
    DTF_TRY(with_layout_hint(dtf_records_decode(&table->records, &format, reader), table));
    DTF_TRY(dtf_odd_search_end(odd_rows));
    DTF_TRY(dtf_check_mixed_dates(&table->choice, reader->decoding, dtf_stream_path(table->records.stream)));
    dtf_decoding_end_file(reader->decoding, table->records.stream, describe(reader));
    dtf_choice_add_facts(&table->choice, reader->decoding);
    return DTF_OK;
}

dtf_status dtf_decode_csv(dtf_decoding *decoding) {
    DTF_CLEANUP(free_reader)
    csv_reader reader = {decoding, .marks = {decoding, &reader.coders, .lock = PTHREAD_MUTEX_INITIALIZER}};
    DTF_TRY(dtf_coders_init(decoding, &reader.coders));
    reader.asking = DTF_NEW_ARRAY(dtf_coder, reader.coders.count);
    reader.among_words = DTF_NEW_ARRAY(dtf_coder, reader.coders.count);
    for (size_t i = 0; i < reader.coders.count; i++) {
        reader.asking[i] = reader.coders.items[i];
        reader.asking[i].style.ask = dtf_mark_search_answer;
        reader.asking[i].style.source = &reader.marks;
        reader.among_words[i] = reader.asking[i];
        reader.among_words[i].style.among_words = true;
    }
    return dtf_csv_tables_visit(decoding, &reader.coders, decode_file, &reader);
}
