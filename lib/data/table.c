// Finding a table's delimiter and header.
//
// Each delimiter that parts most of the first rows alike is tried, and the first with which the wanted columns are
// found and hold what they should wins. A line is passed over only if it cannot be an example, and a row that may be
// either a header or an example is refused. So a fault in the first row is reported, and not dropped.
#include "data/table.h"

#include <inttypes.h>
#include <stdio.h>

#include "data/detect.h"
#include "formats/decimal.h"

// One way to read the file.
typedef struct {
    dtf_csv_table table;
    dtf_status status;
} reading;

// The file's first whole lines, after any that are to be skipped.
typedef struct {
    const dtf_csv_table *file;
    const char *at, *end;
} first_lines;

static void free_layout(dtf_csv_table *table) {
    dtf_choice_free(&table->choice);
    dtf_arena_free(&table->sample.arena);
}

void dtf_csv_table_close(dtf_csv_table *table) {
    if (!table)
        return;
    free_layout(table);
    dtf_records_close(&table->records);
    free(table);
}

void dtf_csv_table_close_at(dtf_csv_table **table) {
    dtf_csv_table_close(*table);
}

static const dtf_sample_row *top_row(const dtf_csv_table *table) {
    return table->header ? table->header : &table->sample.rows[table->first_data];
}

static bool same_cells(const dtf_sample_row *a, const dtf_sample_row *b) {
    bool same = a->filled == b->filled;
    for (size_t i = 0; same && i < a->filled; i++)
        same = strcmp(a->cells[i], b->cells[i]) == 0;
    return same;
}

static dtf_phrase line_text(const dtf_sample_row *row) {
    DTF_AUTO_FREE dtf_text text = {0};
    for (size_t i = 0; i < row->filled; i++)
        dtf_text_printf(&text, "%s%s", i ? ", " : "", row->cells[i]);
    return dtf_quote_text(dtf_text_get(&text), text.length);
}

static void add_name(json_t *names, const char *name) {
    DTF_AUTO_FREE char *folded = dtf_folded_name(name);
    json_object_set_new_nocheck(names, folded, json_true());
}

static void add_names(json_t *names, json_t *items) {
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++)
        if (!dtf_column_span(dtf_item_at(items, i), &first, &last))
            add_name(names, json_string_value(dtf_item_at(items, i)));
}

static int find_named_header(const dtf_csv_table *table) {
    json_auto_t *given = json_object();
    json_auto_t *earlier = json_object();
    DTF_EACH (coder, table->source.coders) {
        if (coder->kind == DTF_CODE_CARRIED)
            continue;
        add_names(given, coder->column->source.columns);
        add_names(given, coder->column->source.except);
        add_names(earlier, coder->column->trained_names);
    }
    const dtf_sample_row *header = table->source.first_named ? table->source.first_named->header : NULL;
    for (size_t i = 0; header && i < header->filled; i++)
        if (header->cells[i][0] && !dtf_is_number(header->cells[i]))
            add_name(earlier, header->cells[i]);
    return dtf_sample_find_names(&table->sample, given, earlier);
}

static dtf_row_kind judge(const dtf_csv_table *table, size_t index) {
    return dtf_sample_judge(&table->sample, &table->sample.rows[index], index + 1);
}

// Its index in the sample, or -1.
static int find_header(const dtf_csv_table *table) {
    const dtf_sample_row *rows = table->sample.rows;
    json_t *given = table->options->header;
    if (json_is_false(given))
        return -1;
    bool at_top = table->options->skip_lines != DTF_NO_OPTION;
    int named = find_named_header(table);
    if (named >= 0)
        return at_top ? 0 : named;
    dtf_usual_width usual = at_top ? (dtf_usual_width){0} : dtf_sample_width(&table->sample, 0, true);
    size_t wide = 0;
    while (rows[wide].filled < usual.width || (wide + 1 < usual.first && dtf_sample_is_title(&table->sample, wide)))
        wide++;
    if (judge(table, wide) == DTF_ROW_NAMES)
        return (int)wide;
    // A header may leave the last columns without names.
    if (wide > 0 && 2 * rows[wide - 1].filled > usual.width &&
        judge(table, wide - 1) >= (given ? DTF_ROW_TEXTS : DTF_ROW_NAMES))
        return (int)wide - 1;
    return given ? (int)wide : -1;
}

static void find_top(dtf_csv_table *table) {
    dtf_sample *sample = &table->sample;
    int header = find_header(table);
    size_t top = header >= 0 ? (size_t)header : 0;
    while (header < 0 && dtf_sample_is_title(sample, top))
        top++;
    for (size_t i = 0; i < top; i++)
        table->title_lines += sample->rows[i].next_line - sample->rows[i].line;
    table->top_kind = judge(table, top);
    table->first_data = top + (header >= 0);
    table->cells = dtf_sample_width(sample, table->first_data, false).width;
    if (header < 0)
        return;
    dtf_sample_row *names = &sample->rows[top];
    if (table->dialect.delimiter[0] == ' ' && strcmp(names->cells[0], "#") == 0 &&
        names->filled > DTF_MAX(table->cells, 1))
        names->cells++, names->count--, names->filled--;
    table->header = names;
    if (table->cells < names->filled)
        table->cells = names->count;
}

// The cells up to the last that has a name or a value.
static size_t filled_cells(const dtf_csv_table *table) {
    size_t filled = 0;
    for (const dtf_sample_row *row = top_row(table); row < table->sample.rows + table->sample.count; row++)
        filled = DTF_MAX(filled, row->filled);
    return filled;
}

static dtf_status lay_out(dtf_csv_table *table) {
    find_top(table);
    const dtf_csv_table *named = table->source.first_named;
    const dtf_sample_row *names = table->header;
    // Of a file that was cut into pieces, only the first has the header.
    if (!names && named && named->cells == table->cells && table->top_kind == DTF_ROW_VALUES)
        names = named->header;
    dtf_header header = {.cells = table->cells};
    if (names)
        header = (dtf_header){.names = names->cells, .cells = DTF_MIN(table->cells, names->count), .line = names->line};
    header.empty_cells = header.cells - DTF_MIN(DTF_MAX(filled_cells(table), names ? names->filled : 0), header.cells);
    return dtf_choose_cells(table->source.decoding, &header, named ? &named->choice : NULL, &table->choice);
}

static reading *read_with(const first_lines *text, const char *delimiter) {
    reading *way = DTF_NEW(reading);
    dtf_csv_table *table = &way->table;
    *table = *text->file;
    (void)snprintf(table->dialect.delimiter, sizeof table->dialect.delimiter, "%s", delimiter);
    way->status = dtf_sample_take(&table->sample, &table->dialect, text->at, text->end, table->records.place);
    if (table->sample.count > 0) {
        dtf_status_free(way->status); // decoding will come to it, unless an earlier fault stops that
        way->status = lay_out(table);
    }
    return way;
}

static void free_reading(reading *way) {
    if (!way)
        return;
    free_layout(&way->table);
    dtf_status_free(way->status);
    free(way);
}

// True if the sources could read the row.
static bool fits(const dtf_csv_table *table, const dtf_sample_row *row) {
    bool fit = row->count == table->cells && row->filled <= table->choice.filled_cells;
    for (size_t i = 0; fit && i < table->source.coders->count; i++) {
        const dtf_coder *coder = &table->source.coders->items[i];
        bool classes = coder->column->source.classes;
        if (coder->splits || (coder->kind != DTF_CODE_NUMBERS && !classes))
            continue;
        DTF_EACH (cell, &table->choice.chosen[i]) {
            const char *text = row->cells[*cell];
            fit =
                fit && (dtf_is_missing_value(text, strlen(text)) ||
                        (classes ? dtf_coder_find_class(coder, text) >= 0 : dtf_is_number(text) || dtf_is_date(text)));
        }
    }
    return fit;
}

static bool first_row_fits(const reading *way) {
    const dtf_csv_table *table = &way->table;
    return !way->status &&
           (table->first_data == table->sample.count || fits(table, &table->sample.rows[table->first_data]));
}

// Higher is better, and 0 is a delimiter that does not part the rows.
static size_t merit(const reading *way) {
    const dtf_sample *sample = &way->table.sample;
    dtf_usual_width most = dtf_sample_width(sample, 0, false);
    size_t parted = 0;
    for (size_t i = most.first; i < sample->count; i++)
        parted += sample->rows[i].count > 1;
    if (most.width < 2 || 2 * parted <= sample->count - most.first)
        return 0;
    // In turn: the first row fits, the columns are found, the header is parted, and more rows are alike.
    bool header_parted = way->table.header && way->table.header->count > 1;
    return (first_row_fits(way) * 4U + !way->status * 2U + header_parted) * (DTF_SAMPLE_ROWS + 1) + most.rows;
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

// What parts a list's items parts the cells too only if a header shows it.
static bool cuts_lists(const reading *way) {
    bool cuts = false;
    DTF_EACH (coder, way->table.source.coders)
        cuts = cuts || (coder->splits && strcmp(coder->column->source.split, way->table.dialect.delimiter) == 0);
    return cuts && !(way->table.header && way->table.header->count > 1) && !way->table.sample.needs_quotes;
}

static reading *guess_delimiter(const first_lines *text) {
    enum { SEARCHED_BYTES = 1 << 16 };
    static const char *const delimiters[] = {"\t", ";", "|", ",", "::"};
    const dtf_csv_table *first = text->file->source.first;
    reading *best = first ? read_with(text, first->dialect.delimiter) : NULL;
    if (best && best->table.cells == first->cells && first_row_fits(best))
        return best;
    keep_one(&best, NULL, true);
    size_t best_merit = 0;
    for (size_t i = 0; i < DTF_COUNT(delimiters); i++) {
        if (!memmem(text->at, (size_t)DTF_MIN(text->end - text->at, SEARCHED_BYTES), delimiters[i],
                    strlen(delimiters[i])))
            continue;
        reading *way = read_with(text, delimiters[i]);
        size_t its_merit = cuts_lists(way) ? 0 : merit(way);
        keep_one(&best, way, its_merit > best_merit);
        best_merit = DTF_MAX(best_merit, its_merit);
    }
    // Commas are decimal marks in a single column only if its header, or the source, says so.
    bool commas = best && best->table.dialect.delimiter[0] == ',';
    bool decimal_commas = text->file->options->decimal && text->file->options->decimal[0] == ',';
    if (best && first_row_fits(best) &&
        !(commas && (decimal_commas || (best->table.title_lines && !best->table.header))))
        return best;
    reading *single = read_with(text, "");
    bool headed = single->table.header && !strchr(single->table.header->cells[0], ',');
    bool take_single = !best || (commas && first_row_fits(single) && (decimal_commas || headed));
    keep_one(&best, single, take_single);
    if (take_single && (best->status || takes_any_width(text->file->source.coders))) {
        reading *spaced = read_with(text, " ");
        keep_one(&best, spaced,
                 merit(spaced) > 0 && !cuts_lists(spaced) && (best->status ? !spaced->status : first_row_fits(spaced)));
    }
    return best;
}

static void describe_columns(dtf_csv_table *table) {
    table->columns = DTF_ARENA_ARRAY(&table->sample.arena, dtf_csv_column, table->cells);
    size_t rows = table->sample.count - table->first_data;
    for (size_t cell = 0; cell < table->cells; cell++) {
        dtf_cell_counts counts = dtf_sample_count(&table->sample, table->first_data, cell);
        size_t words = counts.classes + counts.others; // such as a unit, or "Total"
        table->columns[cell] = (dtf_csv_column){.numeric = counts.numbers > words && words <= 2,
                                                .worded = 2 * counts.worded > counts.numbers + words,
                                                .phrases = 4 * counts.phrases > 3 * rows};
    }
    table->takes_empty_rows = true;
    for (size_t i = 0; i < table->source.coders->count; i++) {
        const dtf_coder *coder = &table->source.coders->items[i];
        if (coder->kind == DTF_CODE_CARRIED)
            continue;
        table->takes_empty_rows &= coder->has_missing;
        DTF_EACH (cell, &table->choice.chosen[i]) {
            dtf_csv_column *column = &table->columns[*cell];
            column->numeric &= !coder->splits;
            column->listed = coder->column->source.classes && !coder->splits ? coder : column->listed;
            column->read_as_numbers |= coder->kind == DTF_CODE_NUMBERS || column->listed;
            column->read_as_text |= coder->kind != DTF_CODE_NUMBERS;
        }
    }
}

static dtf_status check_titles(const dtf_csv_table *table) {
    const dtf_sample_row *header = table->header;
    for (const dtf_sample_row *row = table->sample.rows; row < table->sample.rows + table->first_data; row++) {
        if (row->next_line > row->line + 1)
            DTF_TRY_IN(dtf_csv_table_check_quotes(table, row->start, row->next), "line %" PRId64, row->line);
        if (!header || row == header || row->count < header->filled ||
            dtf_is_comment(row->cells[0], strlen(row->cells[0])))
            continue;
        bool full = row->filled >= header->filled;
        if (dtf_is_number(row->cells[row->filled - 1]) ? full || dtf_is_number(row->cells[0])
                                                       : full && header->filled > 1 && fits(table, row))
            return dtf_invalid("line %" PRId64 " may be data, but lies above the header on line %" PRId64
                               "; set \"skip_lines\" to the number of lines above the table",
                               row->line, header->line);
    }
    return DTF_OK;
}

static const char *path_of(const dtf_csv_table *table) {
    return dtf_stream_path(table->records.stream);
}

bool dtf_csv_table_stands_in(const dtf_csv_table *table) {
    DTF_EACH (coder, table->source.coders)
        if (coder->column->source.split_columns)
            return true;
    return false;
}

static dtf_status check_header(const dtf_csv_table *table) {
    const dtf_csv_table *first = table->source.first;
    const dtf_sample_row *top = top_row(table);
    bool as_first = first && same_cells(top, top_row(first));
    if (!table->options->header && !(first ? first->header : NULL)) {
        // The files of a source do not all start with the same example.
        bool starts_all =
            as_first && (table->header || (top->filled > 1 && table->top_kind == DTF_ROW_TEXTS) ||
                         (top->filled == 2 && strcmp(top->cells[0], "0") == 0 && strcmp(top->cells[1], "1") == 0));
        bool doubtful = !table->header && table->top_kind == DTF_ROW_DOUBTFUL && (!first || top->filled > 2);
        if (starts_all || doubtful)
            return dtf_invalid("line %" PRId64 " (%s) may be a header or an example; set \"header\" to true or false",
                               top->line, line_text(top).chars);
    }
    if (!json_is_true(table->options->header) || as_first)
        return DTF_OK;
    if (first && (first->top_kind == DTF_ROW_VALUES || table->top_kind == DTF_ROW_VALUES) &&
        find_named_header(table) < 0)
        return dtf_invalid("line %" PRId64 " (%s) is unlike the header of %s, so \"header\" may drop an example; leave "
                           "that option out, or give every file the header",
                           top->line, line_text(top).chars, path_of(first));
    if (dtf_csv_table_stands_in(table) && table->top_kind == DTF_ROW_VALUES && find_named_header(table) < 0 &&
        fits(table, top))
        return dtf_invalid("line %" PRId64 " (%s) looks like an example, which the source's \"header\" would drop; set "
                           "that to false, or if it is a header, give the file as the source's \"path\"",
                           top->line, line_text(top).chars);
    return DTF_OK;
}

// `skip_lines` is right for the file that it was written for, but another may start with its examples.
static dtf_status check_skipped(dtf_csv_table *table, const dtf_text *line) {
    const dtf_csv_table *first = table->source.first, *layout = table->cells ? table : first;
    if (!layout)
        return DTF_OK;
    DTF_AUTO_FREE dtf_sample *skipped = DTF_NEW(dtf_sample);
    if (line->length && !table->header)
        dtf_status_free(dtf_sample_take(skipped, &layout->dialect, line->chars, line->chars + strlen(line->chars), 0));
    if (skipped->count && fits(layout, skipped->rows)) {
        dtf_row_kind kind = dtf_sample_judge(&layout->sample, skipped->rows, layout->first_data);
        table->skipped = kind <= DTF_ROW_TEXTS ? dtf_arena_strdup(&table->sample.arena, line->chars) : NULL;
        table->skipped_has_values = kind == DTF_ROW_VALUES;
    }
    dtf_arena_free(&skipped->arena);
    if (table->skipped && dtf_csv_table_stands_in(table))
        return dtf_invalid("the source's \"skip_lines\" would drop %s, which looks like an example; set it to the "
                           "number of lines above this file's table, such as 0",
                           dtf_quote_text(table->skipped, strlen(table->skipped)).chars);
    if (!first || (table->skipped_has_values && first->skipped_has_values) ||
        strcmp(table->skipped ? table->skipped : "", first->skipped ? first->skipped : "") == 0)
        return DTF_OK;
    const dtf_csv_table *losing = table->skipped ? table : first;
    return dtf_invalid("it starts otherwise than %s, and \"skip_lines\" would drop %s from %s, which looks like an "
                       "example; give all the files the same lines above their tables",
                       path_of(first), dtf_quote_text(losing->skipped, strlen(losing->skipped)).chars, path_of(losing));
}

// Without names, nothing says which columns a wider or narrower file has.
static dtf_status check_width(const dtf_csv_table *table) {
    const dtf_csv_table *first = table->source.first;
    if (!first || (first->header && table->header) || first->cells == table->cells ||
        filled_cells(first) == filled_cells(table))
        return DTF_OK;
    return dtf_invalid("found %zu columns, but %s has %zu; files without headers must have the same", table->cells,
                       path_of(first), first->cells);
}

static dtf_status check_layout(dtf_csv_table *table, const dtf_text *skipped) {
    DTF_TRY(check_skipped(table, skipped));
    if (!table->cells)
        return DTF_OK;
    describe_columns(table);
    DTF_TRY(check_titles(table));
    DTF_TRY(check_header(table));
    return check_width(table);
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

static void skip_line(dtf_records *records, dtf_text *kept) {
    static const char padding[DTF_CSV_PADDING];
    const char *at = records->bytes + records->start;
    size_t length = strcspn(at, "\r\n");
    if (strspn(at, " \t") < length) {
        kept->length = 0;
        dtf_text_append(kept, at, length);
        dtf_text_append(kept, padding, sizeof padding);
    }
    records->start += length + (at[length] != '\0') + (at[length] == '\r' && at[length + 1] == '\n');
    records->place++;
}

// Excel's "sep=;", which may be in quotes. Returns the delimiter, or 0.
static char declared_delimiter(const char *at) {
    at += at[0] == '"';
    bool declared = strncasecmp(at, "sep=", 4) == 0 && at[4] && !strchr("\"\r\n", at[4]) && strchr("\"\r\n,;\t", at[5]);
    return declared ? at[4] : 0;
}

static dtf_status skip_preamble(dtf_records *records, int64_t skip_lines, char *declared, dtf_text *skipped) {
    DTF_TRY(dtf_records_fill(records, "line"));
    *declared = declared_delimiter(records->bytes);
    for (int64_t left = DTF_MAX(skip_lines, *declared != 0); left > 0; left--) {
        DTF_TRY(need_lines(records, 1));
        if (records->start == records->length)
            break;
        skip_line(records, skipped);
    }
    skipped->length = *declared && skip_lines <= 1 ? 0 : skipped->length;
    return need_lines(records, 8);
}

static dtf_status understand(dtf_csv_table *table) {
    dtf_records *records = &table->records;
    char declared[2] = "";
    DTF_AUTO_FREE dtf_text skipped = {0};
    DTF_TRY(skip_preamble(records, table->options->skip_lines, declared, &skipped));
    first_lines text = {table, records->bytes + records->start, whole_lines_end(records)};
    const char *given = table->options->delimiter ? table->options->delimiter : declared;
    DTF_AUTO_FREE reading *way = given[0] ? read_with(&text, given) : guess_delimiter(&text);
    *table = way->table;
    if (table->header)
        table->header = &table->sample.rows[table->first_data - 1];
    DTF_TRY_IN(way->status ? way->status : check_layout(table, &skipped), "%s", path_of(table));
    if (table->first_data > 0) {
        records->start = (size_t)(table->sample.rows[table->first_data - 1].next - records->bytes);
        records->place = table->sample.rows[table->first_data - 1].next_line;
    }
    return DTF_OK;
}

dtf_status dtf_csv_table_open(const dtf_csv_table_source *source, const char *path, dtf_csv_table **out) {
    dtf_csv_table *table = *out = DTF_NEW(dtf_csv_table);
    table->source = *source;
    table->options = &source->coders->items[0].column->source;
    table->sample.coders = source->coders;
    table->dialect.unquoted = json_is_false(table->options->quotes);
    table->records = (dtf_records){.place = 1, .is_table = true};
    DTF_TRY(dtf_stream_open(path, &table->records.stream));
    size_t length;
    const unsigned char *head = dtf_stream_head(table->records.stream, &length);
    DTF_TRY(dtf_refuse_foreign_format(path, head, length));
    DTF_TRY(dtf_text_stream_open(table->records.stream, table->options->encoding, &table->records.text));
    return understand(table);
}

dtf_status dtf_csv_tables_visit(const dtf_decoding *decoding, const dtf_coders *coders,
                                dtf_status (*visit)(void *context, dtf_csv_table *table, bool *done), void *context) {
    dtf_csv_table_source source = {.decoding = decoding, .coders = coders};
    DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *first = NULL;
    DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *first_named = NULL;
    bool done = false;
    for (size_t i = 0; !done && i < decoding->files->count; i++) {
        DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *table = NULL;
        DTF_TRY(dtf_csv_table_open(&source, decoding->files->items[i].path, &table));
        DTF_TRY(visit(context, table, &done));
        if (table->cells && !first)
            source.first = first = table, table = NULL;
        else if (table->header && !source.first_named)
            first_named = table, table = NULL;
        source.first_named = first && first->header ? first : first_named;
    }
    return DTF_OK;
}

dtf_status dtf_csv_table_walk(dtf_csv_table *table, bool whole,
                              bool (*visit)(void *context, const dtf_csv_table_row *row), void *context) {
    dtf_records *records = &table->records;
    const dtf_data_options *options = table->source.decoding->options;
    DTF_AUTO_FREE dtf_csv_row cells = {0};
    for (dtf_csv_table_row row = {&cells, records->place, 0, 0};;) {
        const char *at = records->bytes + records->start, *end = whole_lines_end(records);
        for (; at < end; at = cells.next, row.line += cells.lines) {
            DTF_TRY_IN(dtf_csv_split(&table->dialect, at, end, &cells), "%s: line %" PRId64, path_of(table), row.line);
            if (!cells.next)
                break;
            row.offset = records->offset + (at - records->bytes);
            if (dtf_csv_is_blank(&cells, 0)) {
                if (!row.empty_line && dtf_csv_table_may_be_missing(table, &cells))
                    row.empty_line = row.line;
                continue;
            }
            if (!visit(context, &row))
                return DTF_OK;
            row.empty_line = 0;
        }
        if (!whole || records->ended)
            return DTF_OK;
        if (options->cancel && atomic_load(options->cancel))
            return dtf_fail(DTF_CANCELLED, "reading %s was cancelled", path_of(table));
        records->start = (size_t)(at - records->bytes);
        records->place = row.line;
        DTF_TRY(dtf_records_fill(records, "line"));
    }
}

// True if a line, split as if quotes were text, has the table's cells, and numbers and classes where the table has. A
// file that quotes nothing may have its delimiter in a text, so after a number there may be more cells.
static bool could_be_a_row(const dtf_csv_table *table, const dtf_csv_row *row) {
    bool could =
        row->count == table->cells || (row->count > table->cells && table->cells > 1 && table->columns[0].numeric);
    for (size_t i = 0; could && i < table->cells; i++) {
        const dtf_csv_column *column = &table->columns[i];
        dtf_csv_cell cell = dtf_csv_trim(row->cells[i]);
        if (cell.length && cell.text[0] == '"')
            cell.text++, cell.length--;
        cell.length -= cell.length && cell.text[cell.length - 1] == '"';
        if ((!column->numeric && !column->listed) || dtf_is_missing_value(cell.text, cell.length))
            continue;
        DTF_AUTO_FREE char *text = dtf_format("%.*s", (int)cell.length, cell.text);
        could = column->listed ? dtf_coder_find_class(column->listed, text) >= 0 : dtf_is_number(text);
    }
    return could;
}

// As in prose, where a comma is followed by one.
static bool has_space_after_delimiter(const dtf_csv_table *table, const dtf_csv_row *row) {
    return table->dialect.delimiter[0] != '\t' && row->count > 1 && row->cells[1].length &&
           row->cells[1].text[0] == ' ';
}

dtf_status dtf_csv_table_check_quotes(const dtf_csv_table *table, const char *start, const char *end) {
    bool has_numbers = false, spaced = false;
    for (size_t i = 0; !has_numbers && i < table->cells; i++)
        has_numbers = table->columns[i].numeric;
    // Lines of texts alone fit by chance, so there a file that quotes its cells as it should is trusted.
    if (table->options->quotes || (table->sample.needs_quotes && !has_numbers))
        return DTF_OK;
    dtf_csv_dialect unquoted = table->dialect;
    unquoted.unquoted = true;
    DTF_AUTO_FREE dtf_csv_row row = {.next = start};
    int64_t lines = 0, rows = 0;
    while (row.next < end) {
        DTF_TRY(dtf_csv_split(&unquoted, row.next, end, &row));
        spaced = lines ? spaced : has_space_after_delimiter(table, &row);
        if (!dtf_csv_is_blank(&row, 0))
            lines++, rows += (spaced || !has_space_after_delimiter(table, &row)) && could_be_a_row(table, &row);
    }
    if (rows < 2 || 2 * rows <= lines)
        return DTF_OK;
    return dtf_invalid("a quote runs on over %" PRId64
                       " lines that look like rows; set \"quotes\" to false if quotes are "
                       "plain text in this file, or to true if those lines are one row",
                       lines);
}
