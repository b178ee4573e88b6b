// The rows of CSV files.
#include <inttypes.h>
#include <math.h>

#include "base/json.h"
#include "data/detect.h"
#include "data/table.h"
#include "formats/csv.h"
#include "formats/decimal.h"

// One thread's working space.
typedef struct {
    const dtf_table *table;
    dtf_csv_row row;
    dtf_text text;
    dtf_utf8_maker maker;
} row_reader;

static void free_reader(row_reader *reader) {
    free(reader->row.cells);
    free(reader->text.chars);
    dtf_utf8_maker_free(&reader->maker);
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

static dtf_status put_missing(const dtf_coder *coder, const char *text, size_t length, int64_t *missing, char *out) {
    if (!coder->has_missing)
        return dtf_invalid("found %s, expected %s; set \"missing\" to the value that stands in for a missing one",
                           length ? dtf_quote_text(text, length).chars : "an empty cell",
                           coder->classes.count ? "a class"
                           : coder->buckets     ? "a text"
                                                : "a number");
    ++*missing;
    memcpy(out, coder->missing, coder->size);
    return DTF_OK;
}

static dtf_status read_number(const dtf_table *table, const dtf_coder *coder, const char *text, size_t length,
                              dtf_decimal *number) {
    char mark = table->decimal_mark ? table->decimal_mark : '.', other_mark = mark == '.' ? ',' : '.';
    bool given = table->coders->items[0].column->source.decimal, read = dtf_decimal_parse(text, length, mark, number);
    if (read && (given || !number->grouped))
        return DTF_OK;
    dtf_decimal other;
    bool read_otherwise = dtf_decimal_parse(text, length, other_mark, &other);
    if (read && (!read_otherwise || other.grouped))
        return DTF_OK;
    dtf_phrase found = dtf_quote_text(text, length);
    if (read)
        return dtf_invalid("found %s, which is a fraction or in thousands; set \"decimal\" to \",\" or \".\" to say "
                           "which is the decimal mark",
                           found.chars);
    if (read_otherwise)
        return dtf_invalid("found %s, expected a number with '%c' as its decimal mark, as %s", found.chars, mark,
                           given ? "\"decimal\" says" : "the rows above suggest; \"decimal\" sets the mark");
    // Text in a float32 column is more likely a slip than a category.
    return dtf_invalid(
        "found %s, expected a number%s", found.chars,
        coder->stored == DTF_NUMBER_F32 ? "" : "; for a column of texts, set \"classes\" or \"hash_buckets\"");
}

// A number that is written with a fraction or an exponent is a measurement, and is expected to be rounded.
static bool changes_integer(const dtf_table *table, const char *text, size_t length, const dtf_decimal *number,
                            float real) {
    if (number->infinite || text[length - 1] == '%' ||
        memchr(text, table->decimal_mark ? table->decimal_mark : '.', length) || memchr(text, 'e', length) ||
        memchr(text, 'E', length))
        return false;
    return number->exponent != 0 || fabsf(real) >= 0x1p64F || (uint64_t)fabsf(real) != number->digits;
}

static dtf_status put_number(const dtf_table *table, const dtf_coder *coder, const char *text, size_t length,
                             int64_t *missing, char *out) {
    dtf_decimal number;
    if (length <= 4 && (length == 0 || text[0] > '9' || text[0] == '#') && dtf_is_missing_value(text, length))
        return put_missing(coder, text, length, missing, out);
    DTF_TRY(read_number(table, coder, text, length, &number));
    if (coder->stored == DTF_NUMBER_F32) {
        float real;
        if (!dtf_decimal_to_float(&number, &real))
            return dtf_invalid("found %s, which is too large for float32", dtf_quote_text(text, length).chars);
        if (fabsf(real) >= 0x1p24F && !coder->column->source.round &&
            changes_integer(table, text, length, &number, real))
            return dtf_invalid(
                "found %s, an integer that float32 would change to %.0f; set \"round\" to true to allow that",
                dtf_quote_text(text, length).chars, real);
        memcpy(out, &real, sizeof real);
        return DTF_OK;
    }
    int64_t value;
    if (!dtf_decimal_to_int64(&number, &value) || value < coder->min || value > coder->max)
        return dtf_invalid("found %s, expected %s, an integer from %" PRId64 " to %" PRId64,
                           dtf_quote_text(text, length).chars, dtf_dtype_names[coder->column->spec.dtype], coder->min,
                           coder->max);
    dtf_coder_put(coder, value, out);
    return DTF_OK;
}

static dtf_status put_text(const dtf_coder *coder, int64_t position, const dtf_text *text, int64_t *missing,
                           char *out) {
    int64_t index = coder->buckets ? -1 : dtf_coder_find_class(coder, text->chars);
    if (index >= 0)
        dtf_coder_put(coder, index, out);
    else if ((coder->has_missing || !coder->buckets || !text->length) &&
             dtf_is_missing_value(text->chars, text->length))
        return put_missing(coder, text->chars, text->length, missing, out);
    else if (coder->buckets)
        dtf_coder_put_hash(coder, position, text->chars, text->length, out);
    else
        return dtf_coder_unknown_class(coder, text->chars);
    return DTF_OK;
}

static inline bool is_ascii(dtf_csv_cell cell) {
    uint64_t bits = 0, word;
    for (uint32_t at = 0; at < cell.length; at += sizeof word) {
        memcpy(&word, cell.text + at, sizeof word);
        bits |= cell.length - at >= sizeof word ? word : word << (64 - 8 * (cell.length - at));
    }
    return !(bits & 0x8080808080808080U);
}

static dtf_status put_any_cell(row_reader *reader, const dtf_coder *coder, int64_t position, dtf_csv_cell cell,
                               int64_t *missing, char *out) {
    cell = dtf_csv_trim(cell);
    if (!dtf_coder_takes_text(coder) && is_ascii(cell))
        return put_number(reader->table, coder, cell.text, cell.length, missing, out);
    dtf_csv_text(cell, &reader->text);
    DTF_TRY(dtf_to_utf8(&reader->maker, &reader->text));
    if (dtf_coder_takes_text(coder))
        return put_text(coder, position, &reader->text, missing, out);
    return put_number(reader->table, coder, reader->text.chars, reader->text.length, missing, out);
}

// The commonest cells: short integers, empty ones, and plain texts to hash.
static inline bool put_common_cell(const dtf_coder *coder, int64_t position, dtf_csv_cell cell, int64_t *missing,
                                   char *out) {
    int64_t value;
    if (cell.length == 0 && coder->has_missing && !coder->classes.count) {
        ++*missing;
        if (coder->size == sizeof(int32_t))
            memcpy(out, coder->missing, sizeof(int32_t));
        else
            memcpy(out, coder->missing, coder->size);
    } else if (coder->buckets) {
        cell = dtf_csv_trim(cell);
        if (cell.escaped || !is_ascii(cell) || cell.length <= (coder->has_missing ? 4 : 0))
            return false;
        dtf_coder_put_hash(coder, position, cell.text, cell.length, out);
    } else if (!coder->classes.count && parse_short_integer(cell, &value) && value <= coder->max) {
        dtf_coder_put(coder, value, out);
    } else {
        return false;
    }
    return true;
}

static dtf_status put_row(row_reader *reader, dtf_part *part) {
    const dtf_table *table = reader->table;
    const dtf_csv_cell *cells = reader->row.cells;
    for (size_t i = 0; i < table->coders->count; i++) {
        const dtf_coder coder = table->coders->items[i]; // a copy, which writes to `out` cannot be thought to change
        const size_t *chosen = table->choice.chosen[i].items;
        int64_t width = coder.column->width, missing = 0;
        char *out = dtf_part_add_example(part, i, (size_t)width * coder.size);
        for (int64_t position = 0; position < width; position++, out += coder.size)
            if (!put_common_cell(&coder, position, cells[chosen[position]], &missing, out))
                DTF_TRY_IN(put_any_cell(reader, &table->coders->items[i], position, cells[chosen[position]],
                                        &part->columns[i].missing, out),
                           "%s", dtf_cell_text(&table->choice.header, chosen[position]).chars);
        part->columns[i].missing += missing;
    }
    return DTF_OK;
}

static dtf_status check_width(const dtf_table *table, const dtf_csv_row *row) {
    if (row->count == table->cells &&
        (table->filled_cells == table->cells || dtf_csv_is_blank(row, table->filled_cells)))
        return DTF_OK;
    if (row->count < table->cells)
        return dtf_invalid("the row is short: found %zu cell%s, expected %zu; it ends before %s", row->count,
                           row->count == 1 ? "" : "s", table->cells,
                           dtf_cell_text(&table->choice.header, row->count).chars);
    return dtf_invalid("the row is long: found %zu cells, expected %zu; a cell that holds the delimiter needs quotes",
                       row->count, row->count > table->cells ? table->cells : table->filled_cells);
}

static bool says_total(dtf_csv_cell cell) {
    static const char *const words[] = {"total", "totals", "total:", "grand total", "sum"};
    for (size_t i = 0; cell.length >= 3 && cell.text[0] > '9' && i < DTF_COUNT(words); i++)
        if (cell.length == strlen(words[i]) && strncasecmp(cell.text, words[i], cell.length) == 0)
            return true;
    return false;
}

static dtf_status parse_rows(const void *context, dtf_part *part) {
    const dtf_table *table = context;
    DTF_CLEANUP(free_reader) row_reader reader = {.table = table};
    const dtf_csv_row *row = &reader.row;
    for (; dtf_part_has_more(part); part->at = row->next, part->places += row->lines) {
        DTF_TRY(dtf_csv_split(table->delimiter, part->at, part->end, &reader.row));
        if (!row->next)
            return part->last ? dtf_invalid("a quote is opened and never closed") : DTF_OK;
        // In a table of one column, "" is how a missing value is told from an empty line.
        if (dtf_csv_is_blank(row, 0) && !(table->cells == 1 && row->cells[0].quoted)) {
            part->empty_rows++;
            continue;
        }
        DTF_TRY(check_width(table, row));
        DTF_TRY(put_row(&reader, part));
        part->total_row = says_total(dtf_csv_trim(row->cells[0])) ? part->places + 1 : 0;
    }
    return DTF_OK;
}

static json_t *describe(const dtf_table *table, const dtf_records *records) {
    json_t *header = table->header_line ? json_array() : json_null();
    for (size_t i = 0; i < table->name_count; i++)
        json_array_append_new(header, dtf_json_text(table->names[i]));
    return json_pack("{s:s, s:o, s:s, s:o, s:I, s:I, s:I, s:I, s:I}", "encoding",
                     dtf_text_stream_encoding(records->text), "delimiter", dtf_json_text(table->delimiter), "decimal",
                     table->decimal_mark == ',' ? "," : ".", "header", header, "header_line",
                     (json_int_t)table->header_line, "title_lines", (json_int_t)table->title_lines, "empty_rows",
                     (json_int_t)records->empty_rows, "total_line", (json_int_t)records->total_row, "units_line",
                     (json_int_t)table->units_line);
}

// A fault in the first row or two is often a line that was never meant as data.
static dtf_status with_layout_hint(dtf_status status, const dtf_table *table, const dtf_records *records) {
    if (!status || status->code != DTF_INVALID || records->place != table->first_line)
        return status;
    if (table->header_line && !table->units_line)
        return status;
    dtf_status hinted = dtf_invalid("%s (%s)", status->message,
                                    table->units_line ? "if this is a row of units, delete it"
                                                      : "if this line is not data, set \"header\" or \"skip_lines\"");
    dtf_status_free(status);
    return hinted;
}

static dtf_status open_table(const char *path, const dtf_table *model, dtf_records *records, dtf_table *table) {
    DTF_TRY(dtf_stream_open(path, &records->stream));
    size_t length;
    const unsigned char *head = dtf_stream_head(records->stream, &length);
    DTF_TRY(dtf_refuse_foreign_format(path, head, length));
    DTF_TRY(dtf_text_stream_open(records->stream, table->coders->items[0].column->source.encoding, &records->text));
    return dtf_table_understand(records, model, table);
}

dtf_status dtf_read_column_names(dtf_column *column, json_t **names) {
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    dtf_decoding *decoding = &(dtf_decoding){.columns = &column, .count = 1};
    DTF_TRY(dtf_coders_init(decoding, &coders));
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
    DTF_CLEANUP(dtf_table_free) dtf_table table = {.decoding = decoding, .coders = &coders};
    DTF_TRY(open_table(column->files.items[0].path, NULL, &records, &table));
    *names = dtf_choice_names(&table.choice, 0);
    return DTF_OK;
}

dtf_status dtf_measure_csv(dtf_decoding *decoding, const char *path) {
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_TRY(dtf_coders_init(decoding, &coders));
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
    DTF_CLEANUP(dtf_table_free) dtf_table table = {.decoding = decoding, .coders = &coders};
    DTF_TRY(open_table(path, NULL, &records, &table));
    return dtf_choice_settle(&table.choice, decoding, path);
}

static dtf_status decode_file(dtf_decoding *decoding, const char *path, const dtf_table *model, dtf_table *table) {
    static const dtf_record_format format = {"line", dtf_csv_last_line_start, parse_rows};
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.decoding = decoding, .place = 1};
    DTF_TRY(open_table(path, model, &records, table));
    dtf_status status = dtf_records_decode(&records, &format, table);
    DTF_TRY(with_layout_hint(status, table, &records));
    dtf_decoding_end_file(decoding, records.stream, describe(table, &records));
    dtf_choice_add_facts(&table->choice, decoding);
    return DTF_OK;
}

dtf_status dtf_decode_csv(dtf_decoding *decoding) {
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_TRY(dtf_coders_init(decoding, &coders));
    DTF_CLEANUP(dtf_table_free) dtf_table model = {0};
    DTF_EACH (file, decoding->files) {
        DTF_CLEANUP(dtf_table_free) dtf_table table = {.decoding = decoding, .coders = &coders};
        DTF_TRY(decode_file(decoding, file->path, model.header_line ? &model : NULL, &table));
        if (table.header_line && !model.header_line) {
            model = table;
            table = (dtf_table){0};
        }
    }
    return DTF_OK;
}
