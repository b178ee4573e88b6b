#include "data/sample.h"

#include <inttypes.h>
#include <math.h>

#include "data/choice.h"
#include "formats/date.h"
#include "formats/decimal.h"

enum { SAMPLE_CELLS = 1 << 16 };

dtf_status dtf_sample_take(dtf_sample *sample, const dtf_csv_dialect *dialect, const char *at, const char *end,
                           int64_t line) {
    DTF_AUTO_FREE dtf_csv_row row = {0};
    DTF_AUTO_FREE dtf_text cell = {0};
    for (size_t cells = 0; at < end && sample->count < DTF_SAMPLE_ROWS; at = row.next, line += row.lines) {
        DTF_TRY_IN(dtf_csv_split(dialect, at, end, &row), "line %" PRId64, line);
        if (!row.next)
            return dtf_invalid("line %" PRId64 ": " DTF_CSV_OPEN_QUOTE, line);
        if (dtf_csv_is_blank(&row, 0))
            continue;
        if (cells > SAMPLE_CELLS && sample->count >= 8)
            break;
        dtf_sample_row *kept = &sample->rows[sample->count++];
        *kept = (dtf_sample_row){DTF_ARENA_ARRAY(&sample->arena, const char *, row.count),
                                 row.count,
                                 0,
                                 line,
                                 line + row.lines,
                                 at,
                                 row.next};
        for (size_t i = 0; i < row.count; i++, cells++) {
            dtf_csv_text(row.cells[i], &cell);
            kept->cells[i] = cell.length ? dtf_arena_strdup(&sample->arena, cell.chars) : "";
            kept->filled = cell.length ? i + 1 : kept->filled;
            sample->needs_quotes |= row.cells[i].quoted && row.lines == 1 &&
                                    (row.cells[i].escaped || strpbrk(kept->cells[i], dialect->delimiter));
        }
    }
    return DTF_OK;
}

static bool starts_as_comment(const dtf_sample_row *row) {
    return dtf_is_comment(row->cells[0], strlen(row->cells[0]));
}

dtf_usual_width dtf_sample_width(const dtf_sample *sample, size_t first, bool filled) {
    while (first + 1 < sample->count && starts_as_comment(&sample->rows[first]))
        first++;
    dtf_usual_width best = {0};
    for (size_t i = first; i < sample->count; i++) {
        dtf_usual_width this = {filled ? sample->rows[i].filled : sample->rows[i].count, 0, i};
        for (size_t j = i; j < sample->count; j++)
            this.rows += (filled ? sample->rows[j].filled : sample->rows[j].count) == this.width;
        if (this.rows > best.rows || (this.rows == best.rows && this.width > best.width))
            best = this;
    }
    return best;
}

static bool parse_number(const char *text, dtf_decimal *number) {
    return dtf_decimal_parse(text, strlen(text), '.', number) || dtf_decimal_parse(text, strlen(text), ',', number);
}

bool dtf_is_number(const char *text) {
    return parse_number(text, &(dtf_decimal){0});
}

bool dtf_is_date(const char *text) {
    return dtf_date_parse(text, strlen(text), DTF_NO_OPTION, &(int64_t){0}) != DTF_DATE_NONE;
}

static bool is_missing(const char *text) {
    return dtf_is_missing_value(text, strlen(text));
}

static bool has_digit(const char *text) {
    return strpbrk(text, "0123456789") != NULL;
}

static bool is_small_integer(const char *text) {
    return text[0] && strspn(text, "0123456789") == strlen(text) && strlen(text) <= 9;
}

static bool is_class(const dtf_coders *coders, const char *text) {
    DTF_EACH (coder, coders)
        if (coder->column->source.classes && dtf_coder_find_class(coder, text) >= 0)
            return true;
    return false;
}

// "1|2|3", where a source splits its cells at bars.
static bool is_list_of_numbers(const dtf_coders *coders, const char *text) {
    DTF_EACH (coder, coders) {
        const char *split = coder->splits ? coder->column->source.split : NULL;
        const char *stop = split ? strstr(text, split) : NULL;
        if (stop && dtf_decimal_parse(text, (size_t)(stop - text), '.', &(dtf_decimal){0}) &&
            !text[strcspn(text, "abcdfghijklmnopqrstuvwxyzABCDFGHIJKLMNOPQRSTUVWXYZ")])
            return true;
    }
    return false;
}

// Empty in a row that is too short.
static const char *cell_at(const dtf_sample *sample, size_t row, size_t cell) {
    return cell < sample->rows[row].count ? sample->rows[row].cells[cell] : "";
}

dtf_cell_counts dtf_sample_count(const dtf_sample *sample, size_t first, size_t cell) {
    dtf_cell_counts counts = {0};
    for (size_t row = first; row < sample->count; row++) {
        const char *text = cell_at(sample, row, cell);
        counts.worded += strcspn(text, "0123456789") > strcspn(text, " ") || (!has_digit(text) && !is_missing(text));
        counts.phrases += strchr(text, ' ') && !has_digit(text);
        if (dtf_is_number(text) || is_list_of_numbers(sample->coders, text))
            counts.numbers++;
        else if (is_class(sample->coders, text))
            counts.classes++;
        else if (!is_missing(text))
            counts.others++, counts.without_digits += !has_digit(text);
    }
    return counts;
}

// "95%" above numbers that have no unit is a name.
static bool is_number_above(const dtf_sample *sample, const char *text, size_t first, size_t cell) {
    dtf_decimal number;
    if (!parse_number(text, &number))
        return false;
    for (size_t row = first; number.has_unit && row < sample->count; row++) {
        dtf_decimal below;
        if (parse_number(cell_at(sample, row, cell), &below))
            return below.has_unit;
    }
    return true;
}

// True if no source could refuse a name as a value.
static bool takes_any_text(const dtf_coders *coders) {
    DTF_EACH (coder, coders)
        if (coder->kind == DTF_CODE_NUMBERS || coder->column->source.classes)
            return false;
    return true;
}

static size_t occurrences(const dtf_sample *sample, const char *text, size_t first, size_t cell) {
    size_t count = 0;
    for (size_t row = first; row < sample->count; row++)
        count += strcmp(cell_at(sample, row, cell), text) == 0;
    return count;
}

// True if each text of the column comes again.
static bool has_categories(const dtf_sample *sample, size_t first, size_t cell) {
    for (size_t row = first; row < sample->count; row++)
        if (occurrences(sample, cell_at(sample, row, cell), first, cell) < 2)
            return false;
    return sample->count >= first + 4;
}

// True if none of the row's texts comes again, though in some column every other text does.
static bool is_one_of_a_kind(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    bool categories = false;
    for (size_t cell = 0; cell < row->filled; cell++) {
        if (occurrences(sample, row->cells[cell], first, cell))
            return false;
        categories = categories || has_categories(sample, first, cell);
    }
    return categories;
}

// True if many rows share a word with this one, as an example's category would be. A header that is repeated shares
// all.
static bool has_common_word(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    size_t fewest = SIZE_MAX, most = 0;
    for (size_t cell = 0; cell < row->filled; cell++) {
        if (is_missing(row->cells[cell]))
            continue;
        size_t count = occurrences(sample, row->cells[cell], first, cell);
        fewest = DTF_MIN(fewest, count), most = DTF_MAX(most, count);
    }
    return most > fewest && 20 * (most - fewest) >= sample->count - first;
}

// Unlike a column of ids, which may well have a word among its numbers.
static bool starts_as_count_or_measure(const dtf_sample *sample, size_t first, size_t cell) {
    dtf_decimal number;
    return parse_number(cell_at(sample, first, cell), &number) && (number.real || number.digits <= 1);
}

// How a row's words stand out from the columns below them. Where the sources would take them, one word is not enough.
static dtf_row_kind judge_words(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    bool any_text = takes_any_text(sample->coders), whole = true;
    for (size_t cell = 0; cell < row->filled; cell++)
        whole = whole && !is_missing(row->cells[cell]);
    if ((any_text || !whole) && has_common_word(sample, row, first))
        return DTF_ROW_TEXTS;
    size_t signs = 0, above_numbers = 0;
    for (size_t cell = 0; cell < row->filled; cell++) {
        const char *text = row->cells[cell];
        if (is_missing(text) || is_number_above(sample, text, first, cell))
            continue;
        dtf_cell_counts below = dtf_sample_count(sample, first, cell);
        size_t values = below.numbers + below.classes;
        bool above_values = values > 0 && values >= below.others;
        bool above_ids = !has_digit(text) && below.others > any_text && below.without_digits == 0; // or dates
        if (!any_text && (above_values || (above_ids && whole) || (first == sample->count && !dtf_is_date(text))))
            return DTF_ROW_NAMES;
        signs += above_values || above_ids;
        signs += above_values && !has_digit(text) && starts_as_count_or_measure(sample, first, cell);
        above_numbers += above_values && below.others == 0;
    }
    if (above_numbers && row->count > 1 && (signs > 1 || is_one_of_a_kind(sample, row, first)))
        return DTF_ROW_NAMES;
    return signs ? DTF_ROW_DOUBTFUL : DTF_ROW_TEXTS;
}

// True if a column has no small integer like this one: only fractions, texts, or integers that lie far from it.
static bool is_out_of_place(const dtf_sample *sample, double value, size_t first, size_t cell, bool alone) {
    double least = INFINITY, most = -INFINITY, integers = 0;
    for (size_t row = first; row < sample->count; row++) {
        dtf_decimal number;
        if (!parse_number(cell_at(sample, row, cell), &number) || number.real)
            continue;
        least = fmin(least, dtf_decimal_to_double(&number));
        most = fmax(most, dtf_decimal_to_double(&number));
        integers++;
    }
    if (integers == 0)
        return first < sample->count;
    // A zero alone is often just the least of its column.
    double usual_gap = !alone ? 0 : integers > 1 ? 3 * (most - least) / integers : INFINITY;
    return fmax(least - value, value - most) > fmax(2, usual_gap);
}

// True if a column's numbers are in no order, and spread so widely that it would seldom start with this small one.
static bool is_unlikely_start(const dtf_sample *sample, const char *text, size_t first, size_t cell, bool alone) {
    double last = 0, most = 0;
    bool has_fallen = false;
    for (size_t row = first; row < sample->count; row++) {
        dtf_decimal number;
        if (!parse_number(cell_at(sample, row, cell), &number))
            continue;
        has_fallen |= dtf_decimal_to_double(&number) < last;
        last = dtf_decimal_to_double(&number);
        most = fmax(most, last);
    }
    return has_fallen && most >= 20 && sample->count >= first + 5 &&
           (alone ? 15 : 5) * occurrences(sample, text, first, cell) < sample->count - first;
}

// Whole numbers that rise, above fractions: what is left of a pandas frame's 0, 1, 2, or wavelengths. They start again
// at 0 where two frames were joined.
static bool numbers_columns(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    size_t run = 0, above_fractions = 0;
    int64_t last = -1;
    for (size_t cell = !row->cells[0][0]; cell < row->filled; cell++, run++) {
        int64_t value = is_small_integer(row->cells[cell]) ? strtoll(row->cells[cell], NULL, 10) : -1;
        if (value <= last && (value != 0 || run < 3))
            return false;
        last = value;
        bool fractions = true;
        for (size_t below = first; fractions && below < sample->count; below++)
            fractions = strpbrk(cell_at(sample, below, cell), ".,") || is_missing(cell_at(sample, below, cell));
        above_fractions += fractions && dtf_sample_count(sample, first, cell).numbers >= 5;
    }
    return above_fractions >= 2 && 2 * above_fractions > run;
}

static bool is_row_index(const dtf_sample *sample, size_t first) {
    for (size_t row = first; row < sample->count; row++)
        if (!has_digit(sample->rows[row].cells[0]) || strtoull(sample->rows[row].cells[0], NULL, 10) != row - first)
            return false;
    return first + 1 < sample->count;
}

// Numbers that count up may be names: years, or the 0, 1, 2 of a pandas frame that has none.
static dtf_row_kind judge_run(const dtf_sample *sample, const dtf_sample_row *row, size_t first, size_t numbers,
                              int64_t start) {
    bool as_names = start == 0 || (start >= 1800 && start <= 2200 && numbers > 1);
    dtf_row_kind words = judge_words(sample, row, first);
    if (words == DTF_ROW_NAMES && as_names && numbers > 1)
        return DTF_ROW_NAMES;
    if (words == DTF_ROW_NAMES && first < sample->count && (as_names || numbers > 1))
        return DTF_ROW_DOUBTFUL;
    if (as_names && !row->cells[0][0] && numbers + 1 == row->count)
        return is_row_index(sample, first) ? DTF_ROW_NAMES : DTF_ROW_DOUBTFUL;
    if (!as_names || numbers > 2)
        return as_names ? DTF_ROW_DOUBTFUL : DTF_ROW_VALUES;
    bool doubtful = false, unlikely = start == 0 && numbers == row->filled;
    for (size_t cell = 0; cell < row->filled; cell++) {
        const char *text = row->cells[cell];
        unlikely = unlikely && is_unlikely_start(sample, text, first, cell, numbers == 1);
        if (dtf_is_number(text))
            doubtful |= is_out_of_place(sample, (double)strtoll(text, NULL, 10), first, cell, numbers == 1);
        else if (is_missing(text) || has_digit(text) || occurrences(sample, text, first, cell))
            return DTF_ROW_VALUES;
    }
    return doubtful || unlikely ? DTF_ROW_DOUBTFUL : DTF_ROW_VALUES;
}

static dtf_row_kind judge_cells(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    size_t numbers = 0;
    int64_t start = 0;
    for (size_t cell = 0; cell < row->filled; cell++) {
        const char *text = row->cells[cell];
        if (!is_number_above(sample, text, first, cell)) {
            if (is_class(sample->coders, text) || is_list_of_numbers(sample->coders, text) ||
                (first < sample->count && dtf_is_date(text) && dtf_is_date(cell_at(sample, first, cell))))
                return DTF_ROW_VALUES;
            continue;
        }
        if (!is_small_integer(text))
            return DTF_ROW_VALUES;
        int64_t value = strtoll(text, NULL, 10);
        start = numbers ? start : value;
        if (value != start + (int64_t)numbers++)
            return DTF_ROW_VALUES;
    }
    if (numbers)
        return judge_run(sample, row, first, numbers, start);
    if (starts_as_comment(row) && (first == sample->count || !starts_as_comment(&sample->rows[first])))
        return DTF_ROW_NAMES;
    dtf_row_kind kind = judge_words(sample, row, first);
    return kind == DTF_ROW_TEXTS && is_one_of_a_kind(sample, row, first) ? DTF_ROW_DOUBTFUL : kind;
}

dtf_row_kind dtf_sample_judge(const dtf_sample *sample, const dtf_sample_row *row, size_t first) {
    dtf_row_kind kind = judge_cells(sample, row, first);
    return kind == DTF_ROW_VALUES && numbers_columns(sample, row, first) ? DTF_ROW_DOUBTFUL : kind;
}

bool dtf_sample_is_title(const dtf_sample *sample, size_t index) {
    const dtf_sample_row *row = &sample->rows[index];
    size_t below = index + 1, width = dtf_sample_width(sample, below, false).width;
    while (below < sample->count &&
           (starts_as_comment(&sample->rows[below]) || (width > 1 && sample->rows[below].filled == 1)))
        below++;
    dtf_cell_counts counts = dtf_sample_count(sample, below, 0);
    bool above_numbers = counts.numbers > counts.classes + counts.others;
    if (starts_as_comment(row))
        return below < sample->count && (above_numbers || row->count != width);
    const char *text = row->cells[0];
    bool is_word = strspn(text, "0123456789+-.,;|eE \t") < strlen(text) && !is_missing(text) && !dtf_is_number(text);
    return above_numbers && width > 1 && row->filled == 1 && is_word;
}

static size_t count_names(const dtf_sample_row *row, const json_t *names) {
    json_auto_t *found = json_object();
    for (size_t i = 0; json_object_size(names) && i < row->filled; i++) {
        DTF_AUTO_FREE char *folded = dtf_folded_name(row->cells[i]);
        if (folded[0] && json_object_get(names, folded))
            json_object_set_new_nocheck(found, folded, json_true());
    }
    return json_object_size(found);
}

int dtf_sample_find_names(const dtf_sample *sample, json_t *given, json_t *of_another_file) {
    size_t usual = dtf_sample_width(sample, 0, true).width, most = 0;
    int best = -1;
    for (size_t index = 0; index < sample->count; index++) {
        const dtf_sample_row *row = &sample->rows[index];
        size_t count = count_names(row, of_another_file);
        if (count && count < json_object_size(of_another_file) &&
            dtf_sample_judge(sample, row, index + 1) == DTF_ROW_VALUES)
            count = 0;
        count += count_names(row, given);
        // A title may be the same word as a column's name, and is then narrower.
        if (count > most || (count > 0 && count == most && sample->rows[best].filled < DTF_MIN(row->filled, usual)))
            best = (int)index, most = count;
    }
    return best;
}
