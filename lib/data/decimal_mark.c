#include "data/decimal_mark.h"

#include <inttypes.h>
#include <stdatomic.h>

// What one cell shows.
enum {
    POINT = 1,      // it can be read with that decimal mark alone
    COMMA = 2,      //
    GROUPED = 4,    // and has the other between thousands
    BARE = 8,       // 980
    LAST_ZERO = 16, // 12.500
    EITHER = 32,    // 12.500 or 1,234
    THOUSANDS = 64, // 12.500 €, or 12.000 where an integer is wanted
    MIXED = BARE | LAST_ZERO,
};

typedef struct {
    bool wants_groups;
    const dtf_csv_table *table;
    unsigned mark;             // POINT or COMMA, by the first of the numbers that are read to show one
    bool grouped;              // one of them has that mark and groups
    unsigned elsewhere;        // what any cell shows
    bool semicolons;           // some file has those
    int64_t unrounded;         // how many more of the numbers like 12.345 do not end in a zero than do
    bool point_delimiter;      // every file has a delimiter that goes with decimal points
    DTF_VEC(unsigned) columns; // what each chosen column shows
} findings;

static unsigned shown_by(const char *text, size_t length) {
    dtf_csv_cell cell = dtf_csv_trim((dtf_csv_cell){.text = text, .length = (uint32_t)length});
    dtf_decimal point, comma;
    bool with_point = dtf_decimal_parse(cell.text, cell.length, '.', &point);
    if (with_point && !point.marked)
        return !point.real && point.digits > 0 && point.digits < 1000 ? BARE : 0;
    bool with_comma = dtf_decimal_parse(cell.text, cell.length, ',', &comma);
    if (with_point && with_comma)
        return EITHER | (point.digits % 10 == 0 ? LAST_ZERO : 0) |
               ((unsigned char)cell.text[cell.length - 1] > '9' ? THOUSANDS : 0);
    if (with_point)
        return POINT | (point.grouped && memchr(cell.text, ',', cell.length) ? GROUPED : 0);
    return with_comma ? COMMA | (comma.grouped && memchr(cell.text, '.', cell.length) ? GROUPED : 0) : 0;
}

static bool is_answered(const findings *found) {
    return found->mark && (found->grouped || !found->wants_groups);
}

static void look_at_cell(findings *found, const dtf_coder *coder, dtf_csv_cell cell, unsigned *column) {
    const char *split = coder->column->source.split, *end = cell.text + cell.length;
    for (const char *at = cell.text, *stop; at < end; at = stop + (split ? strlen(split) : 0)) {
        stop = split ? memmem(at, (size_t)(end - at), split, strlen(split)) : NULL;
        stop = stop ? stop : end;
        unsigned shown = shown_by(at, (size_t)(stop - at));
        *column |= shown;
        if (coder->kind != DTF_CODE_NUMBERS)
            continue;
        *column |= shown & LAST_ZERO && coder->column->spec.dtype != DTF_FLOAT32 ? THOUSANDS : 0;
        found->unrounded += shown & LAST_ZERO ? -1 : (shown & EITHER) != 0;
        found->mark = found->mark ? found->mark : shown & (POINT | COMMA);
        found->grouped |= shown & found->mark && shown & GROUPED;
    }
}

static bool look_at_row(void *context, const dtf_csv_table_row *row) {
    findings *found = context;
    const dtf_csv_table *table = found->table;
    if (row->cells->count != table->cells)
        return true;
    size_t column = 0;
    for (size_t i = 0; i < table->source.coders->count; i++) {
        const dtf_coder *coder = &table->source.coders->items[i];
        for (size_t position = 0; coder->kind != DTF_CODE_CARRIED && position < table->choice.chosen[i].count;
             position++) {
            if (column == found->columns.count)
                DTF_PUSH(&found->columns, 0);
            look_at_cell(found, coder, row->cells->cells[table->choice.chosen[i].items[position]],
                         &found->columns.items[column++]);
        }
    }
    for (size_t i = 0; !found->mark && i < table->cells; i++)
        found->elsewhere |= shown_by(row->cells->cells[i].text, row->cells->cells[i].length);
    return !is_answered(found);
}

static dtf_status look_at_file(void *context, dtf_csv_table *table, bool *done) {
    findings *found = context;
    found->table = table;
    found->point_delimiter &=
        !table->cells || strcmp(table->dialect.delimiter, ",") == 0 || strcmp(table->dialect.delimiter, " ") == 0;
    found->semicolons |= table->dialect.delimiter[0] == ';';
    DTF_TRY(dtf_csv_table_walk(table, true, look_at_row, found));
    *done = is_answered(found);
    return DTF_OK;
}

// Where no number that is read settles the mark, every point has just three digits after it. A program that writes
// three decimals gives them to 980 too, and one that writes the fewest does not end on a zero. So a column with both
// "980" and "12.500" looks like thousands, whatever else speaks for a decimal point.
// Amounts in thousands are mostly round, or some are below a thousand, so very many that are neither are fractions.
static bool suggests_point(const findings *found) {
    unsigned any = 0;
    DTF_EACH (column, &found->columns) {
        if ((*column & MIXED) == MIXED)
            return false;
        any |= *column & EITHER ? *column : 0;
    }
    if (found->elsewhere & (COMMA | POINT))
        return !(found->elsewhere & COMMA);
    return !(any & THOUSANDS) &&
           (found->point_delimiter || (!found->semicolons && !(any & BARE) && found->unrounded >= 100));
}

static void search_files(dtf_mark_search *search, dtf_mark_question question) {
    findings found = {.wants_groups = question == DTF_HAS_THOUSANDS, .point_delimiter = true};
    // Decoding comes to the same fault, and reports it.
    dtf_status_free(dtf_csv_tables_visit(search->decoding, search->coders, look_at_file, &found));
    bool point = found.mark ? found.mark == POINT : suggests_point(&found);
    search->true_of_it |= (unsigned)point << DTF_HAS_DECIMAL_POINTS |
                          (unsigned)(found.mark == COMMA) << DTF_HAS_DECIMAL_COMMAS |
                          (unsigned)found.grouped << DTF_HAS_THOUSANDS;
    search->known |= 1U << DTF_HAS_DECIMAL_POINTS | 1U << DTF_HAS_DECIMAL_COMMAS | 1U << question;
    free(found.columns.items);
}

bool dtf_mark_search_answer(void *context, dtf_mark_question question) {
    dtf_mark_search *search = context;
    if (!(search->known >> question & 1)) {
        pthread_mutex_lock(&search->lock);
        if (!(search->known >> question & 1))
            search_files(search, question);
        pthread_mutex_unlock(&search->lock);
    }
    return search->true_of_it >> question & 1;
}

// What a column of the sample shows. `*example` is its first row with a number that can be read in two ways.
static unsigned shown_by_column(const dtf_csv_table *table, size_t cell, const dtf_sample_row **example) {
    unsigned shown = 0;
    for (size_t i = table->first_data; i < table->sample.count; i++) {
        const dtf_sample_row *row = &table->sample.rows[i];
        shown |= cell < row->count ? shown_by(row->cells[cell], strlen(row->cells[cell])) : 0;
        *example = !*example && shown & EITHER ? row : *example;
    }
    return shown;
}

dtf_status dtf_mark_search_check_file(dtf_mark_search *search, const dtf_csv_table *table) {
    const char *given = table->options->decimal;
    if (given && !dtf_csv_table_stands_in(table))
        return DTF_OK;
    unsigned file = 0;
    for (size_t cell = 0; cell < table->cells; cell++)
        file |= table->columns[cell].numeric ? shown_by_column(table, cell, &(const dtf_sample_row *){0}) : 0;
    for (size_t cell = 0; cell < table->cells; cell++) {
        const dtf_sample_row *row = NULL;
        unsigned shown = table->columns[cell].read_as_numbers ? shown_by_column(table, cell, &row) : 0;
        if (!row || shown & (POINT | COMMA))
            continue;
        const char *text = row->cells[cell];
        bool mixed = (shown & MIXED) == MIXED;
        if (!given && strchr(text, '.') && (mixed || (file & (POINT | COMMA)) == COMMA) &&
            dtf_mark_search_answer(search, DTF_HAS_DECIMAL_POINTS))
            return dtf_invalid(
                "line %" PRId64 ": found %s, which seems to be in thousands, though other numbers have "
                "decimal points; set \"decimal\" to \".\" if it is a fraction, or else save it without the mark",
                row->line, dtf_quote_text(text, strlen(text)).chars);
        bool commas = given && given[0] == ',';
        if (given && !strchr(text, given[0]) && !mixed && !(file & (commas ? COMMA : POINT)) &&
            (file & (commas ? POINT : COMMA) || table->dialect.delimiter[0] == (commas ? ',' : ';')))
            return dtf_invalid("line %" PRId64 ": found %s, which the source's \"decimal\" would read as thousands, "
                               "though this file seems to have the other mark; set that to the file's own, or if it is "
                               "right, give the file as the source's \"path\"",
                               row->line, dtf_quote_text(text, strlen(text)).chars);
    }
    return DTF_OK;
}

char dtf_mark_search_mark(const dtf_mark_search *search) {
    return search->true_of_it >> DTF_HAS_DECIMAL_COMMAS & 1 ? ',' : '.';
}
