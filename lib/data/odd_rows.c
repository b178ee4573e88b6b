#include "data/odd_rows.h"

#include <inttypes.h>
#include <strings.h>

#include "data/totals.h"

enum { WATCHED_GAPS = 64, LONGEST_NAME = 11, LONGEST_LABEL = 40, MOST_MOVED_NAMES = 256 };

#define ADVICE "; set \"odd_rows\" to \"skip\" to leave such rows out, or to \"keep\" if they are examples"

struct dtf_odd_search {
    const dtf_csv_table *table;
    char mark;
    size_t usually_filled;                                 // cells of a row
    size_t totalled[DTF_TOTALLED_COLUMNS], totalled_count; // the cells that are added up
    uint64_t name_lengths[256];                            // by a name's first byte, a bit for each length that one has
    bool names_fit;                                        // the header could be read as an example
    bool names_may_move; // they are sought in any order; not so numbers, which many an example has

    dtf_totals *totals;
    int64_t examples;
    uint64_t gaps;  // a bit for each cell that some example has left empty
    json_t *labels; // the words for totals that examples have had
    dtf_row_places found, if_last;
    const char *what, *what_if_last; // the first of each looks like
    bool whole;
    int64_t last_offset; // of the last row that is not blank
};

static void begin_rows(dtf_odd_search *search) {
    dtf_totals_free(search->totals);
    search->totals = dtf_totals_new(search->totalled_count);
    json_object_clear(search->labels);
    search->examples = 0;
    search->gaps = 0;
    search->if_last.count = 0;
}

void dtf_odd_search_free_at(dtf_odd_search **at) {
    dtf_odd_search *search = *at;
    if (!search)
        return;
    dtf_totals_free(search->totals);
    json_decref(search->labels);
    free(search->found.items);
    free(search->if_last.items);
    free(search);
}

static dtf_csv_cell cell_at(const dtf_csv_row *row, size_t index) {
    return index < row->count ? dtf_csv_trim(row->cells[index]) : (dtf_csv_cell){.text = ""};
}

static bool is_text(dtf_csv_cell cell, const char *text) {
    return strncasecmp(cell.text, text, cell.length) == 0 && text[cell.length] == '\0';
}

static bool has_name(const dtf_header *header, dtf_csv_cell cell) {
    for (size_t i = 0; i < header->cells; i++)
        if (is_text(cell, header->names[i]))
            return true;
    return false;
}

static uint64_t length_bit(size_t length) {
    return UINT64_C(1) << length % 64;
}

// False at the first cell of nearly every row.
static bool has_only_names(const dtf_odd_search *search, const dtf_csv_row *row, bool *in_order) {
    const dtf_header *header = &search->table->choice.header;
    *in_order = true;
    for (size_t i = 0; i < row->count; i++) {
        dtf_csv_cell cell = cell_at(row, i);
        if (!(search->name_lengths[cell.length ? (unsigned char)cell.text[0] | 0x20 : 0] & length_bit(cell.length)))
            return false;
        bool in_place = i < header->cells ? is_text(cell, header->names[i]) : !cell.length;
        if (!in_place && !(search->names_may_move && has_name(header, cell)))
            return false;
        *in_order = *in_order && in_place;
    }
    return row->count >= header->cells - header->empty_cells && row->count <= search->table->cells + 1;
}

dtf_status dtf_odd_search_check_header(const dtf_odd_search *search, const dtf_csv_row *row, bool *repeats) {
    int option = search->table->options->odd_rows;
    bool in_order;
    *repeats = has_only_names(search, row, &in_order) && (!search->names_fit || option != DTF_KEEP_ODD_ROWS);
    if (!*repeats || (in_order && (!search->names_fit || option == DTF_SKIP_ODD_ROWS)))
        return DTF_OK;
    if (in_order)
        return dtf_invalid("found the same as the header" ADVICE);
    *repeats = false;
    for (size_t i = 0; i < row->count; i++) // a header has each name once
        for (size_t j = 0; j < i; j++)
            if (row->cells[i].length == row->cells[j].length &&
                memcmp(row->cells[i].text, row->cells[j].text, row->cells[i].length) == 0)
                return DTF_OK;
    return dtf_invalid("found the header's names in another order; keep tables that differ so in files of their own%s",
                       search->names_fit ? ", or set \"odd_rows\" to \"keep\" if this is an example" : "");
}

static void index_names(dtf_odd_search *search) {
    const dtf_csv_table *table = search->table;
    const dtf_header *header = &table->choice.header;
    bool has_word = false;
    search->names_fit = true;
    search->names_may_move = table->cells <= MOST_MOVED_NAMES;
    for (size_t i = 0; header->names && i < header->cells; i++) {
        bool word =
            !dtf_is_number(header->names[i]) && !dtf_is_missing_value(header->names[i], strlen(header->names[i]));
        has_word |= word;
        search->names_may_move &= !dtf_is_number(header->names[i]);
        search->names_fit &= !(word && table->columns[i].numeric);
    }
    // Many an example is 0, or 0 and 1.
    for (size_t i = 0; header->names && (has_word || header->cells > 2) && i < header->cells; i++)
        search->name_lengths[header->names[i][0] ? (unsigned char)header->names[i][0] | 0x20 : 0] |=
            length_bit(strlen(header->names[i]));
    search->name_lengths[0] |= header->names && header->cells < table->cells;
}

static bool parse_number(const dtf_odd_search *search, dtf_csv_cell cell, dtf_decimal *number) {
    return dtf_decimal_parse(cell.text, cell.length, search->mark, number) ||
           dtf_decimal_parse(cell.text, cell.length, search->mark == '.' ? ',' : '.', number);
}

static bool is_word(const dtf_odd_search *search, dtf_csv_cell cell) {
    return !dtf_is_missing_value(cell.text, cell.length) && !parse_number(search, cell, &(dtf_decimal){0});
}

// A name only lowers the bar for the arithmetic, except in a last row: the means of a pandas pivot table, named "All",
// are of rows that the file does not have.
static dtf_summary find_name(dtf_csv_cell cell) {
    static const char *const sums[] = {"total", "totals",  "subtotal", "grand total", "sum",    "mean",   "average",
                                       "avg",   "overall", "gesamt",   "summe",       "totale", "totaal", "summa",
                                       "suma",  "somme",   "razem",    "Итого",       "Всего",  "合計",   "合计",
                                       "总计",  "総計",    "총합계",   "합계",        NULL};
    static const char *const least[] = {"min", "minimum", NULL}, *const most[] = {"max", "maximum", NULL};
    static const char *const others[] = {"median", "count", "std", "stdev", NULL};
    static const char *const *const names[] = {
        [DTF_SUM_OR_MEAN] = sums, [DTF_LEAST] = least, [DTF_MOST] = most, [DTF_OTHER_SUMMARY] = others};
    cell.length -= cell.length && cell.text[cell.length - 1] == ':';
    if (cell.length < 3 || cell.length > LONGEST_NAME || !dtf_byte_traits[(unsigned char)cell.text[cell.length - 1]])
        return DTF_NO_SUMMARY;
    if (cell.length == 3 && (memcmp(cell.text, "All", 3) == 0 || memcmp(cell.text, "ALL", 3) == 0))
        return DTF_SUM_OR_MEAN;
    for (dtf_summary kind = DTF_SUM_OR_MEAN; kind < DTF_COUNT(names); kind++)
        for (const char *const *name = names[kind]; *name; name++)
            if (!((**name ^ cell.text[0]) & ~0x20) && is_text(cell, *name))
                return kind;
    return DTF_NO_SUMMARY;
}

// "Total", "North total" or "Sum of sales". Max is also somebody's name.
static bool is_label(dtf_csv_cell cell) {
    if (cell.length > LONGEST_LABEL)
        return false;
    const char *space = memchr(cell.text, ' ', cell.length);
    dtf_summary name = find_name(cell);
    if (name || !space)
        return name && name != DTF_LEAST && name != DTF_MOST;
    const char *last = (const char *)memrchr(cell.text, ' ', cell.length) + 1;
    dtf_csv_cell first_word = {.text = cell.text, .length = (uint32_t)(space - cell.text)};
    dtf_csv_cell last_word = {.text = last, .length = (uint32_t)(cell.text + cell.length - last)};
    return (!is_text(first_word, "all") && find_name(first_word) == DTF_SUM_OR_MEAN) ||
           (!is_text(last_word, "all") && find_name(last_word) == DTF_SUM_OR_MEAN);
}

bool dtf_names_a_total(const char *text, size_t length) {
    return length <= LONGEST_LABEL && is_label((dtf_csv_cell){.text = text, .length = (uint32_t)length});
}

typedef struct {
    dtf_figures figures;
    uint64_t gaps;
    size_t filled, numbers;
    size_t
        words_for_numbers; // that the sources would refuse, and in a row that has lost all its numbers, unread ones too
    size_t first_cell;     // that is filled
    dtf_csv_cell first;
    dtf_summary name; // as the first says, if no example has had it
} row_summary;

static dtf_summary find_new_name(const dtf_odd_search *search, dtf_csv_cell cell) {
    dtf_summary name = find_name(cell);
    return name && json_object_getn(search->labels, cell.text, cell.length) ? DTF_NO_SUMMARY : name;
}

static void summarize(const dtf_odd_search *search, const dtf_csv_row *row, row_summary *it) {
    it->figures.labelled = it->figures.named = false;
    it->gaps = it->filled = it->numbers = it->words_for_numbers = it->first_cell = 0;
    size_t words = 0, unread_words = 0;
    for (size_t i = 0, totalled = 0; i < DTF_MAX(search->table->cells, row->count); i++) {
        dtf_csv_cell cell = cell_at(row, i);
        it->gaps |= i < WATCHED_GAPS && !cell.length ? length_bit(i) : 0;
        it->first_cell = it->filled ? it->first_cell : i;
        it->filled += cell.length > 0;
        if (totalled < search->totalled_count && search->totalled[totalled] == i) {
            bool number = it->figures.has_number[totalled] = parse_number(search, cell, &it->figures.numbers[totalled]);
            totalled++;
            it->numbers += number;
            if (number || dtf_is_missing_value(cell.text, cell.length))
                continue;
            words++;
            it->words_for_numbers += search->table->columns[i].read_as_numbers;
            unread_words += !search->table->columns[i].read_as_text;
        }
        if (is_label(cell))
            it->figures.labelled = true, it->figures.named |= find_name(cell) != DTF_NO_SUMMARY;
    }
    if (!it->numbers && search->totalled_count > 1)
        it->words_for_numbers = DTF_MAX(it->words_for_numbers, unread_words);
    it->first = cell_at(row, it->first_cell);
    it->name = find_new_name(search, it->first);
    it->figures.unusual = search->examples > 1 && (it->gaps & ~search->gaps || words);
}

static bool is_phrase(const dtf_odd_search *search, dtf_csv_cell cell) {
    bool letters = false, spaces = false;
    for (uint32_t i = 0; i < cell.length; i++) {
        letters |= (unsigned char)cell.text[i] >= 'A';
        spaces |= cell.text[i] == ' ' || cell.text[i] == ':';
    }
    return letters && spaces && dtf_byte_traits[(unsigned char)cell.text[0]] && is_word(search, cell); // not a time
}

// A phrase alone may be an example, where its column has such and the other values may be missing.
static bool is_lone_phrase(const dtf_odd_search *search, const row_summary *it) {
    const dtf_csv_table *table = search->table;
    return it->filled == 1 && is_phrase(search, it->first) &&
           !(table->takes_empty_rows && it->first_cell < table->cells && table->columns[it->first_cell].phrases &&
             !memchr(it->first.text, ':', it->first.length));
}

// What the row looks like by itself, wherever it is; or NULL.
static const char *judge_alone(const dtf_odd_search *search, const dtf_csv_row *row, const row_summary *it) {
    const dtf_csv_table *table = search->table;
    if (!search->examples && table->header && it->words_for_numbers > it->numbers && row->count > 1)
        return "a row of units, or more of the header";
    dtf_csv_cell start = cell_at(row, 0);
    if (dtf_is_comment(start.text, start.length) && (table->columns[0].numeric || !it->numbers))
        return "a comment";
    return search->usually_filled > 2 && is_lone_phrase(search, it) ? "a heading or a note" : NULL;
}

static const char *judge_as_last(const dtf_odd_search *search, const dtf_csv_row *row, const row_summary *it) {
    const dtf_csv_column *first = &search->table->columns[0];
    if (!search->examples || search->usually_filled < 2)
        return NULL;
    if (it->name && dtf_totals_bear_out(search->totals, &it->figures, it->name))
        return "a row of totals";
    bool new_gaps = it->filled == 1 && it->gaps & ~search->gaps;
    bool note = (first->numeric && (first->read_as_numbers || new_gaps) && is_word(search, cell_at(row, 0))) ||
                is_lone_phrase(search, it) ||
                (is_phrase(search, it->first) && (new_gaps || it->first.text[it->first.length - 1] == ':')) ||
                (it->words_for_numbers && !it->numbers);
    return note ? "a footer" : NULL;
}

static bool is_refusal_due(const dtf_odd_search *search) {
    return search->found.count && search->table->options->odd_rows != DTF_SKIP_ODD_ROWS;
}

static bool look_at_row(void *context, const dtf_csv_table_row *row) {
    dtf_odd_search *search = context;
    bool in_order;
    if (has_only_names(search, row->cells, &in_order) && in_order)
        return true;
    row_summary it;
    summarize(search, row->cells, &it);
    it.figures.place = (dtf_row_place){row->line, row->offset};
    size_t found = search->found.count, if_last = search->if_last.count;
    const char *what = judge_alone(search, row->cells, &it), *as_last = judge_as_last(search, row->cells, &it);
    if (what)
        DTF_PUSH(&search->found, it.figures.place);
    else if (row->cells->count == search->table->cells)
        dtf_totals_add(search->totals, &it.figures, &search->found, &search->if_last);
    if (search->found.count > found) {
        search->what = found ? search->what : what ? what : "a row of totals or means";
        return !is_refusal_due(search);
    }
    search->last_offset = row->offset;
    if (row->empty_line && !as_last && search->table->options->odd_rows != DTF_SKIP_ODD_ROWS) {
        DTF_PUSH(&search->found, ((dtf_row_place){row->empty_line, row->offset}));
        search->what = "an empty row, but may be an example whose values are missing";
        return false;
    }
    if (search->if_last.count > if_last)
        as_last = "a row of totals or means";
    else if (as_last)
        DTF_PUSH(&search->if_last, it.figures.place);
    // Only so many rows at the end are footers, or a table whose examples all look like them would be.
    if (!as_last || search->if_last.count > (size_t)search->examples + 8) {
        search->if_last.count = 0;
        search->gaps |= it.gaps;
        search->examples++;
    }
    search->what_if_last = if_last ? search->what_if_last : as_last;
    if (it.name)
        json_object_setn_new_nocheck(search->labels, it.first.text, it.first.length, json_true());
    return true;
}

static int compare_places(const void *a, const void *b) {
    int64_t first = ((const dtf_row_place *)a)->offset, second = ((const dtf_row_place *)b)->offset;
    return (first > second) - (first < second);
}

static void end_rows(dtf_odd_search *search) {
    dtf_row_places *found = &search->found;
    search->what = found->count ? search->what : search->if_last.count ? search->what_if_last : "a row of totals";
    DTF_EACH (place, &search->if_last)
        DTF_PUSH(found, *place);
    dtf_totals_end(search->totals, found);
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, compare_places);
    size_t kept = 0;
    DTF_EACH (place, found)
        if (!kept || found->items[kept - 1].offset != place->offset)
            found->items[kept++] = *place;
    found->count = kept;
}

// The last row of a source's last file may have the sums of all its files.
typedef struct {
    const dtf_odd_search *search;
    dtf_totals *totals;
    dtf_row_places found; // by the latest row
} grand_total;

static bool add_to_grand_total(void *context, const dtf_csv_table_row *row) {
    grand_total *total = context;
    row_summary it;
    summarize(total->search, row->cells, &it);
    it.figures.place = (dtf_row_place){row->line, row->offset};
    if (it.numbers) {
        total->found.count = 0;
        dtf_totals_add(total->totals, &it.figures, &total->found, &total->found);
    }
    return true;
}

static dtf_status add_file_to_grand_total(void *context, dtf_csv_table *table, bool *done) {
    *done = false;
    return dtf_csv_table_walk(table, true, add_to_grand_total, context);
}

static dtf_status find_grand_total(dtf_odd_search *search) {
    const dtf_csv_table_source *source = &search->table->source;
    const char *last_path = source->decoding->files->items[source->decoding->files->count - 1].path;
    if (!source->first || !dtf_totals_last_towers(search->totals) ||
        strcmp(last_path, dtf_stream_path(search->table->records.stream)) != 0)
        return DTF_OK;
    grand_total total = {search, dtf_totals_new(search->totalled_count), {0}};
    dtf_status status = dtf_csv_tables_visit(source->decoding, source->coders, add_file_to_grand_total, &total);
    if (!status && total.found.count && !search->if_last.count) {
        DTF_PUSH(&search->if_last, total.found.items[total.found.count - 1]);
        search->what_if_last = "the totals of all the files";
    }
    dtf_totals_free(total.totals);
    free(total.found.items);
    return status;
}

static dtf_status search_rows(dtf_odd_search *search, dtf_csv_table *table, bool whole) {
    begin_rows(search);
    search->whole = whole || table->records.ended;
    DTF_TRY(dtf_csv_table_walk(table, whole, look_at_row, search));
    if (search->whole && !is_refusal_due(search)) {
        DTF_TRY(find_grand_total(search));
        end_rows(search);
    }
    if (!is_refusal_due(search))
        return DTF_OK;
    return dtf_invalid("%s: line %" PRId64 " looks like %s" ADVICE, dtf_stream_path(table->records.stream),
                       search->found.items[0].line, search->what);
}

static bool note_offset(void *context, const dtf_csv_table_row *row) {
    ((dtf_odd_search *)context)->last_offset = row->offset;
    return true;
}

static dtf_status search_again(dtf_odd_search *search) {
    DTF_CLEANUP(dtf_csv_table_close_at) dtf_csv_table *again = NULL;
    DTF_TRY(dtf_csv_table_open(&search->table->source, dtf_stream_path(search->table->records.stream), &again));
    if (again->options->odd_rows == DTF_KEEP_ODD_ROWS)
        return dtf_csv_table_walk(again, true, note_offset, search);
    return search_rows(search, again, true);
}

// Those that are read as numbers come first.
static void choose_totalled(dtf_odd_search *search) {
    const dtf_csv_table *table = search->table;
    size_t spare = DTF_TOTALLED_COLUMNS;
    for (size_t i = 0; spare && i < table->cells; i++)
        spare -= table->columns[i].numeric && table->columns[i].read_as_numbers;
    for (size_t i = 0; i < table->cells && search->totalled_count < DTF_TOTALLED_COLUMNS; i++) {
        if (!table->columns[i].numeric || (!table->columns[i].read_as_numbers && !spare))
            continue;
        spare -= !table->columns[i].read_as_numbers;
        search->totalled[search->totalled_count++] = i;
    }
}

// Good enough to add up by. The numbers that are read have theirs settled by all the files.
static char guess_mark(const dtf_csv_table *table) {
    if (table->options->decimal)
        return table->options->decimal[0];
    for (const dtf_sample_row *row = table->sample.rows + table->first_data;
         row < table->sample.rows + table->sample.count; row++) {
        for (size_t i = 0; i < DTF_MIN(row->count, table->cells); i++) {
            dtf_decimal number;
            bool point = dtf_decimal_parse(row->cells[i], strlen(row->cells[i]), '.', &number);
            if (table->columns[i].numeric &&
                point != dtf_decimal_parse(row->cells[i], strlen(row->cells[i]), ',', &number))
                return point ? '.' : ',';
        }
    }
    return table->dialect.delimiter[0] == ';' ? ',' : '.';
}

dtf_status dtf_odd_search_begin(dtf_csv_table *table, dtf_odd_search **out) {
    dtf_odd_search *search = *out = DTF_NEW(dtf_odd_search);
    *search = (dtf_odd_search){.table = table, .labels = json_object(), .whole = true};
    if (!table->cells)
        return DTF_OK;
    index_names(search);
    if (table->options->odd_rows == DTF_KEEP_ODD_ROWS)
        return table->takes_empty_rows && table->cells > 1 ? search_again(search) : DTF_OK;
    search->mark = guess_mark(table);
    search->usually_filled = dtf_sample_width(&table->sample, table->first_data, true).width;
    choose_totalled(search);
    if (table->options->odd_rows == DTF_SKIP_ODD_ROWS && !table->records.ended)
        return search_again(search);
    return search_rows(search, table, false);
}

dtf_status dtf_odd_search_end(dtf_odd_search *search) {
    static const char padding[DTF_CSV_PADDING];
    const dtf_text *last = &search->table->records.last_row;
    if (search->whole || !last->length)
        return DTF_OK;
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_text_append(&text, last->chars, last->length);
    dtf_text_append(&text, padding, sizeof padding);
    DTF_AUTO_FREE dtf_csv_row row = {0};
    DTF_TRY(dtf_csv_split(&search->table->dialect, text.chars, text.chars + last->length, &row));
    row_summary it;
    summarize(search, &row, &it);
    bool suspect = search->table->records.has_suspect || judge_alone(search, &row, &it) ||
                   judge_as_last(search, &row, &it) || dtf_totals_suspect(search->totals, &it.figures);
    return suspect ? search_again(search) : DTF_OK;
}

int64_t dtf_odd_search_count(const dtf_odd_search *search) {
    return (int64_t)search->found.count;
}

// Empty rows at the end are a spreadsheet's padding. In one column they are how Polars and DuckDB write nulls.
bool dtf_odd_search_keeps(const dtf_odd_search *search, const dtf_csv_row *row, int64_t offset) {
    return search->table->options->odd_rows == DTF_KEEP_ODD_ROWS && dtf_csv_table_may_be_missing(search->table, row) &&
           (row->count == 1 || offset < search->last_offset);
}

bool dtf_odd_search_suspects(const dtf_odd_search *search, const dtf_csv_row *row) {
    dtf_csv_cell first = row->cells[0];
    return !search->whole && first.length && (first.text[0] < 'a' || first.text[0] > 'z') &&
           find_new_name(search, first) == DTF_SUM_OR_MEAN;
}

bool dtf_odd_search_skips(const dtf_odd_search *search, int64_t offset) {
    return search->found.count && bsearch(&(dtf_row_place){.offset = offset}, search->found.items, search->found.count,
                                          sizeof *search->found.items, compare_places);
}
