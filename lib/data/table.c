// Finding a table's delimiter, header and decimal mark.
//
// Each delimiter that parts most of the first rows alike is tried, and the first with which the wanted columns are
// found and hold what they should wins. Lines are passed over only above a header, and a row is a header only if it has
// a wanted name, or cannot be data. So a fault in the first row is reported, and not dropped.
#include "data/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "formats/csv.h"
#include "formats/decimal.h"

enum { SAMPLE_ROWS = 100, SAMPLE_CELLS = 1 << 16 };

typedef struct {
    const char **cells;
    size_t count, filled; // the cells after `filled` are empty
    int64_t line, next_line;
    const char *next;
} sample_row;

// One way to read the file.
typedef struct {
    dtf_table table;
    sample_row rows[SAMPLE_ROWS]; // without the blank ones
    size_t row_count, first_data;
    dtf_status status;
} reading;

// The file's first whole lines, after any that are to be skipped.
typedef struct {
    const char *at, *end;
    int64_t line;
    const dtf_source *options;
    const dtf_coders *coders;
    const dtf_table *model;
    const dtf_decoding *decoding;
} sample;

void dtf_table_free(dtf_table *table) {
    dtf_choice_free(&table->choice);
    dtf_arena_free(&table->arena);
}

// Returns an error that stopped it.
static dtf_status split_sample(const sample *text, reading *way) {
    DTF_AUTO_FREE dtf_csv_row row = {.next = text->at};
    DTF_AUTO_FREE dtf_text cell = {0};
    DTF_CLEANUP(dtf_utf8_maker_free) dtf_utf8_maker maker = {0};
    size_t cells = 0;
    for (int64_t line = text->line; row.next < text->end && way->row_count < SAMPLE_ROWS; line += row.lines) {
        DTF_TRY_IN(dtf_csv_split(way->table.delimiter, row.next, text->end, &row), "line %" PRId64, line);
        if (!row.next)
            return dtf_invalid("line %" PRId64 ": a quote is opened and never closed", line);
        if (dtf_csv_is_blank(&row, 0))
            continue;
        if (cells > SAMPLE_CELLS && way->row_count >= 8)
            break;
        sample_row *kept = &way->rows[way->row_count++];
        *kept = (sample_row){DTF_ARENA_ARRAY(&way->table.arena, const char *, row.count),
                             row.count,
                             0,
                             line,
                             line + row.lines,
                             row.next};
        for (size_t i = 0; i < row.count; i++, cells++) {
            dtf_csv_text(row.cells[i], &cell);
            dtf_status_free(dtf_to_utf8(&maker, &cell)); // it is reported later if the cell is used
            kept->cells[i] = cell.length ? dtf_arena_strdup(&way->table.arena, cell.chars) : "";
            kept->filled = cell.length ? i + 1 : kept->filled;
        }
    }
    return DTF_OK;
}

typedef struct {
    size_t width, rows, first;
} usual;

// The width that most rows from `first` on have, the greater on a tie.
static usual usual_width(const reading *way, size_t first, bool filled) {
    usual best = {0};
    for (size_t i = first; i < way->row_count; i++) {
        usual this = {filled ? way->rows[i].filled : way->rows[i].count, 0, i};
        for (size_t j = i; j < way->row_count; j++)
            this.rows += (filled ? way->rows[j].filled : way->rows[j].count) == this.width;
        if (this.rows > best.rows || (this.rows == best.rows && this.width > best.width))
            best = this;
    }
    return best;
}

static bool is_number(const char *text) {
    dtf_decimal number;
    return dtf_decimal_parse(text, strlen(text), '.', &number) || dtf_decimal_parse(text, strlen(text), ',', &number);
}

static bool is_missing(const char *text) {
    return dtf_is_missing_value(text, strlen(text));
}

static bool is_class(const dtf_coders *coders, const char *text) {
    DTF_EACH (coder, coders)
        if (coder->classes.count && dtf_coder_find_class(coder, text) >= 0)
            return true;
    return false;
}

static bool has_unit(const char *text) {
    dtf_decimal number;
    return (dtf_decimal_parse(text, strlen(text), '.', &number) ||
            dtf_decimal_parse(text, strlen(text), ',', &number)) &&
           number.has_unit;
}

// "95%" above numbers that have no unit is a name.
static bool is_number_at(const reading *way, size_t row, size_t cell) {
    const char *text = way->rows[row].cells[cell];
    if (!has_unit(text))
        return is_number(text);
    for (const sample_row *below = way->rows + row + 1; below < way->rows + way->row_count; below++)
        if (cell < below->count && is_number(below->cells[cell]))
            return has_unit(below->cells[cell]);
    return true;
}

// True for a word above a column of numbers or classes.
static bool stands_out(const reading *way, size_t row, size_t cell) {
    const dtf_coders *coders = way->table.coders;
    const char *text = way->rows[row].cells[cell];
    if (is_missing(text) || is_number_at(way, row, cell))
        return false;
    size_t values = 0, others = 0;
    for (const sample_row *below = way->rows + row + 1; below < way->rows + way->row_count; below++)
        if (cell < below->count && !is_missing(below->cells[cell]))
            ++*(is_number(below->cells[cell]) || is_class(coders, below->cells[cell]) ? &values : &others);
    bool all_hashed = true;
    DTF_EACH (coder, coders)
        all_hashed = all_hashed && coder->buckets;
    if (all_hashed) // any text may be data, so only another column can tell
        return (int64_t)way->rows[row].count > coders->items[0].column->width && values > 0 && others == 0;
    return values > 0 ? values >= others : row + 1 == way->row_count;
}

static bool cannot_be_data(const reading *way, size_t index) {
    const sample_row *row = &way->rows[index];
    // Numbers that count up, such as years or pandas's 0, 1, 2, may be names. Any other number is data.
    size_t numbers = 0;
    long long last = 0;
    for (size_t i = 0; i < row->count; i++) {
        const char *text = row->cells[i];
        if (is_class(way->table.coders, text) && !is_number(text))
            return false;
        if (!is_number_at(way, index, i))
            continue;
        if (strspn(text, "0123456789") != strlen(text) || strlen(text) > 9)
            return false;
        long long value = strtoll(text, NULL, 10);
        if (numbers++ ? value != last + 1 : value != 0 && (value < 1800 || value > 2200))
            return false;
        last = value;
    }
    for (size_t i = 0; numbers != 1 && i < row->count; i++)
        if (stands_out(way, index, i))
            return true;
    return false;
}

static void add_names(json_t *items, json_t *names) {
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++) {
        if (dtf_column_span(dtf_item_at(items, i), &first, &last))
            continue;
        DTF_AUTO_FREE char *lower = dtf_lower_case(json_string_value(dtf_item_at(items, i)));
        json_object_set_new_nocheck(names, lower, json_true());
    }
}

// The first row with the most of the names that the sources give, or -1.
static int find_named_header(const reading *way) {
    json_auto_t *names = json_object();
    DTF_EACH (coder, way->table.coders) {
        add_names(coder->column->source.columns, names);
        add_names(coder->column->source.except, names);
        add_names(coder->column->trained_names, names);
    }
    int best = -1;
    for (size_t row = 0, most = 0; row < way->row_count && json_object_size(names) > 0; row++) {
        json_auto_t *found = json_object();
        for (size_t i = 0; i < way->rows[row].filled; i++) {
            DTF_AUTO_FREE char *lower = dtf_lower_case(way->rows[row].cells[i]);
            if (way->rows[row].cells[i][0] && json_object_get(names, lower))
                json_object_set_new_nocheck(found, lower, json_true());
        }
        // A title may be the same word as a column's name, and is then narrower.
        size_t count = json_object_size(found);
        if (count > most || (count > 0 && count == most && way->rows[best].filled < way->rows[row].filled &&
                             way->rows[best].filled < usual_width(way, 0, true).width))
            best = (int)row, most = count;
    }
    return best;
}

static int find_header(const sample *text, const reading *way) {
    json_t *given = text->options->header;
    if (json_is_false(given))
        return -1;
    bool at_top = text->options->skip_lines != DTF_NO_OPTION;
    int named = find_named_header(way);
    if (named >= 0)
        return at_top ? 0 : named;
    size_t first_wide = 0, width = at_top ? 0 : usual_width(way, 0, true).width;
    while (way->rows[first_wide].filled < width)
        first_wide++;
    if (cannot_be_data(way, first_wide))
        return (int)first_wide;
    // A header may leave the last columns without names.
    if (first_wide > 0 && 2 * way->rows[first_wide - 1].filled > width && cannot_be_data(way, first_wide - 1))
        return (int)first_wide - 1;
    return given ? (int)first_wide : -1;
}

static dtf_status take_header(reading *way, size_t index) {
    const sample_row *header = &way->rows[index];
    for (const sample_row *row = way->rows; row < header; row++) {
        if (row->count >= header->filled && is_number(row->cells[row->filled - 1]) &&
            (row->filled >= header->filled || is_number(row->cells[0])))
            return dtf_invalid("line %" PRId64 " may be data, but lies above the header on line %" PRId64
                               "; set \"skip_lines\" to the number of lines above the table",
                               row->line, header->line);
        way->table.title_lines += row->next_line - row->line;
    }
    way->table.header_line = header->line;
    way->table.names = header->cells;
    way->table.name_count = header->count;
    way->first_data = index + 1;
    return DTF_OK;
}

// True if the row has no number, and a word above a column of nothing but numbers.
static bool looks_like_units(const reading *way, size_t index) {
    const sample_row *row = &way->rows[index];
    bool word_above_numbers = false;
    for (size_t cell = 0; cell < row->filled; cell++) {
        if (is_number(row->cells[cell]))
            return false;
        size_t numbers = 0, words = 0;
        for (const sample_row *below = row + 1; below < way->rows + way->row_count; below++)
            if (cell < below->count && !is_missing(below->cells[cell]))
                ++*(is_number(below->cells[cell]) ? &numbers : &words);
        word_above_numbers |= !is_missing(row->cells[cell]) && numbers > 1 && words == 0;
    }
    return word_above_numbers;
}

static dtf_status lay_out(const sample *text, reading *way) {
    dtf_table *table = &way->table;
    int header = find_header(text, way);
    if (header >= 0)
        DTF_TRY(take_header(way, (size_t)header));
    size_t filled = header >= 0 ? way->rows[header].filled : 0;
    table->cells = usual_width(way, way->first_data, false).width;
    if (table->cells < filled)
        table->cells = table->name_count;
    table->filled_cells = header >= 0 ? DTF_MIN(table->cells, table->name_count) : table->cells;
    for (size_t i = way->first_data; i < way->row_count; i++)
        filled = DTF_MAX(filled, way->rows[i].filled);
    table->first_line = way->first_data < way->row_count ? way->rows[way->first_data].line : 0;
    if (header >= 0 && table->first_line && looks_like_units(way, way->first_data))
        table->units_line = table->first_line;
    dtf_header found = {
        table->names,      NULL, NULL, table->filled_cells, table->filled_cells - DTF_MIN(filled, table->filled_cells),
        table->header_line};
    DTF_TRY(dtf_choose_cells(table->decoding, &found, text->model ? &text->model->choice : NULL, &table->choice));
    table->filled_cells = table->choice.filled_cells;
    return DTF_OK;
}

static reading *read_with(const sample *text, const char *delimiter) {
    reading *way = DTF_NEW(reading);
    way->table.coders = text->coders;
    way->table.decoding = text->decoding;
    (void)snprintf(way->table.delimiter, sizeof way->table.delimiter, "%s", delimiter);
    way->status = split_sample(text, way);
    if (way->row_count > 0) {
        dtf_status_free(way->status); // decoding will come to it, unless an earlier fault stops that
        way->status = lay_out(text, way);
    }
    return way;
}

static void free_reading(reading *way) {
    if (!way)
        return;
    dtf_table_free(&way->table);
    dtf_status_free(way->status);
    free(way);
}

static bool first_row_fits(const reading *way) {
    if (way->status || way->first_data == way->row_count)
        return !way->status;
    const sample_row *row = &way->rows[way->first_data];
    bool fits = row->count == way->table.cells && row->filled <= way->table.filled_cells;
    for (size_t i = 0; fits && i < way->table.coders->count; i++) {
        const dtf_coder *coder = &way->table.coders->items[i];
        for (int64_t position = 0; fits && !coder->buckets && position < (int64_t)way->table.choice.chosen[i].count;
             position++) {
            const char *text = row->cells[way->table.choice.chosen[i].items[position]];
            fits =
                is_missing(text) || (coder->classes.count ? dtf_coder_find_class(coder, text) >= 0 : is_number(text));
        }
    }
    return fits;
}

// Higher is better, and 0 is a delimiter that does not part the rows.
static size_t merit(const reading *way) {
    usual most = usual_width(way, 0, false);
    size_t parted = 0;
    for (size_t i = most.first; i < way->row_count; i++)
        parted += way->rows[i].count > 1;
    if (most.width < 2 || 2 * parted <= way->row_count - most.first)
        return 0;
    // In turn: the first row fits, the columns are found, the header is parted, and more rows are alike.
    bool header_parted = way->table.name_count > 1;
    return (first_row_fits(way) * 4U + !way->status * 2U + header_parted) * (SAMPLE_ROWS + 1) + most.rows;
}

static void keep_one(reading **best, reading *other, bool take_other) {
    free_reading(take_other ? *best : other);
    *best = take_other ? other : *best;
}

// Such a source takes any number of columns, so a line that is one cell does not show that it is meant as one.
static bool takes_any_width(const dtf_coders *coders) {
    DTF_EACH (coder, coders)
        if (coder->column->width == DTF_UNKNOWN && !coder->column->source.columns)
            return true;
    return false;
}

static reading *guess_delimiter(const sample *text) {
    static const char *const delimiters[] = {"\t", ";", "|", ","};
    reading *best = NULL;
    size_t best_merit = 0;
    for (size_t i = 0; i < DTF_COUNT(delimiters); i++) {
        if (!memchr(text->at, delimiters[i][0], (size_t)(text->end - text->at)))
            continue;
        reading *way = read_with(text, delimiters[i]);
        size_t its_merit = merit(way);
        keep_one(&best, way, its_merit > best_merit);
        best_merit = DTF_MAX(best_merit, its_merit);
    }
    // Commas are decimal marks in a single column only if its header, or the source, says so.
    bool commas = best && best->table.delimiter[0] == ',';
    bool decimal_commas = text->options->decimal && text->options->decimal[0] == ',';
    if (best && first_row_fits(best) && !(commas && decimal_commas))
        return best;
    reading *single = read_with(text, "");
    bool headed = single->table.header_line && !strchr(single->table.names[0], ',');
    bool take_single = !best || (commas && first_row_fits(single) && (decimal_commas || headed));
    keep_one(&best, single, take_single);
    if (take_single && (best->status || takes_any_width(text->coders))) {
        reading *spaced = read_with(text, " ");
        keep_one(&best, spaced, merit(spaced) > 0 && (best->status ? !spaced->status : first_row_fits(spaced)));
    }
    return best;
}

// A mark that the cell can only be read with, or 0.
static char decimal_mark_in(dtf_csv_cell cell) {
    dtf_decimal number;
    cell = dtf_csv_trim(cell);
    bool point = dtf_decimal_parse(cell.text, cell.length, '.', &number);
    return point == dtf_decimal_parse(cell.text, cell.length, ',', &number) ? 0 : point ? '.' : ',';
}

static char find_decimal_mark(const dtf_table *table, const char *at, const char *end) {
    // Only a comma within a cell can make the mark anything but a point.
    if (!memchr(at, strcmp(table->delimiter, ",") == 0 ? '"' : ',', (size_t)(end - at)))
        return 0;
    DTF_AUTO_FREE dtf_csv_row row = {.next = at};
    while (row.next && row.next < end) {
        dtf_status_free(dtf_csv_split(table->delimiter, row.next, end, &row));
        for (size_t i = 0; row.next && row.count == table->cells && i < table->coders->count; i++) {
            const dtf_coder *coder = &table->coders->items[i];
            for (int64_t position = 0;
                 !dtf_coder_takes_text(coder) && position < (int64_t)table->choice.chosen[i].count; position++) {
                char mark = decimal_mark_in(row.cells[table->choice.chosen[i].items[position]]);
                if (mark)
                    return mark;
            }
        }
    }
    return 0;
}

static const char *whole_lines_end(const dtf_records *records) {
    const char *end = records->bytes + records->length;
    return records->ended ? end : dtf_csv_last_line_start(records->bytes + records->start, end, end);
}

// Reads on until the buffer has this many lines, the file's end, or a good part of the longest line allowed.
static dtf_status need_lines(dtf_records *records, int wanted) {
    for (;;) {
        int lines = 0;
        const char *from = records->bytes + records->start, *end = records->bytes + records->length;
        for (const char *at = whole_lines_end(records); at > from && lines < wanted; lines++)
            at = dtf_csv_last_line_start(from, at - 1, end);
        if (records->ended || lines == wanted || (lines > 0 && records->capacity >= DTF_LONGEST_RECORD))
            return DTF_OK;
        DTF_TRY(dtf_records_fill(records, "line"));
    }
}

static void skip_line(dtf_records *records) {
    const char *at = records->bytes + records->start, *end = whole_lines_end(records);
    while (at < end && *at != '\n' && *at != '\r')
        at++;
    at += at == end ? 0 : at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    records->start = (size_t)(at - records->bytes);
    records->place++;
}

// Excel's "sep=;", which may be in quotes. Returns the delimiter, or 0.
static char declared_delimiter(const char *at) {
    at += at[0] == '"';
    bool declared = strncasecmp(at, "sep=", 4) == 0 && at[4] && !strchr("\"\r\n", at[4]) && strchr("\"\r\n,;\t", at[5]);
    return declared ? at[4] : 0;
}

static dtf_status skip_preamble(dtf_records *records, const dtf_source *options, char *declared) {
    DTF_TRY(dtf_records_fill(records, "line"));
    if (memcmp(records->bytes, "\xef\xbb\xbf", 3) == 0)
        records->start = 3;
    *declared = declared_delimiter(records->bytes + records->start);
    for (int64_t left = DTF_MAX(options->skip_lines, *declared != 0); left > 0; left--) {
        DTF_TRY(need_lines(records, 1));
        if (records->start == records->length)
            break;
        skip_line(records);
    }
    return need_lines(records, 8);
}

dtf_status dtf_table_understand(dtf_records *records, const dtf_table *model, dtf_table *table) {
    const dtf_source *options = &table->coders->items[0].column->source;
    char declared[2] = "";
    DTF_TRY(skip_preamble(records, options, declared));
    sample text = {records->bytes + records->start,
                   whole_lines_end(records),
                   records->place,
                   options,
                   table->coders,
                   model,
                   table->decoding};
    const char *given = options->delimiter ? options->delimiter : declared;
    DTF_AUTO_FREE reading *way = given[0] ? read_with(&text, given) : guess_delimiter(&text);
    *table = way->table;
    DTF_TRY_IN(way->status, "%s", dtf_stream_path(records->stream));
    if (table->header_line) {
        records->start = (size_t)(way->rows[way->first_data - 1].next - records->bytes);
        records->place = way->rows[way->first_data - 1].next_line;
    }
    if (options->decimal)
        table->decimal_mark = options->decimal[0];
    else if (table->cells > 0)
        table->decimal_mark = find_decimal_mark(table, records->bytes + records->start, text.end);
    return DTF_OK;
}
