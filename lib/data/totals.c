#include "data/totals.h"

#include <math.h>

// The evidence that a row needs, in bits.
#define LABELLED_BITS 1.0
#define PHRASE_BITS 4.0   // more, for means whose label is only part of a phrase
#define SUBTOTAL_BITS 3.0 // to be remembered, in case more follow
#define LAST_ROW_BITS 5.0
#define UNUSUAL_BITS 5.0
#define FIRST_ROW_BITS 8.0
#define ANY_ROW_BITS 16.0

// A mean, or a sum of numbers of both signs, lies among the other values, where chance hits it more often.
#define AMONG_VALUES_WEIGHT 0.4
#define MISMATCH_BITS 3.0

// The rows that a total may be of.
typedef enum {
    SINCE_DOUBTFUL, // since the last that may be a subtotal
    GROUP,          // since the last subtotal
    SECTION,        // since the last total of subtotals
    ALL,
    ALL_BUT_DOUBTFUL,
    SPAN_COUNT,
} span_kind;

typedef struct {
    double sum, size; // of the values, and of their magnitudes
    double count, nonzero;
} span;

typedef struct {
    span spans[SPAN_COUNT], below_head;
    double least, most; // of all but the first row
    double first, last, before_last;
    int64_t places; // the power of ten of the finest digit written
    int64_t grain;  // and of the finest that was not a zero
    double mean_hits;
    bool has_fallen;
} column;

struct dtf_totals {
    size_t column_count;
    column columns[DTF_TOTALLED_COLUMNS];
    double rows, labelled_rows, unusual_rows;
    dtf_figures first, marked; // the largest row that is labelled or unusual
    double marked_size;
    bool last_towers;
    dtf_figures head;     // the first row, or the one after the last group that added up to its own first row
    dtf_row_places heads; // those of such groups
    double head_bits, rows_in_group;
    dtf_row_places doubtful; // each has the sums of the rows since the one before
    double doubtful_bits;
};

dtf_totals *dtf_totals_new(size_t columns) {
    dtf_totals *totals = DTF_NEW(dtf_totals);
    totals->column_count = columns;
    for (size_t i = 0; i < columns; i++)
        totals->columns[i] = (column){.least = INFINITY, .most = -INFINITY, .places = INT32_MAX, .grain = INT32_MAX};
    return totals;
}

void dtf_totals_free(dtf_totals *totals) {
    if (totals)
        free(totals->doubtful.items), free(totals->heads.items);
    free(totals);
}

typedef struct {
    bool present;
    double value;
    int64_t places, grain;
    double slack; // what rounding, of it and of one of the column's values, may account for
    double column_slack;
} figure;

static double power_of_ten(int64_t exponent) {
    static const double small[] = {1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6};
    return (uint64_t)-exponent < DTF_COUNT(small) ? small[-exponent] : pow(10, (double)exponent);
}

static figure figure_of(const dtf_totals *totals, const dtf_figures *row, size_t index) {
    const dtf_decimal *number = &row->numbers[index];
    if (!row->has_number[index] || number->infinite)
        return (figure){0};
    figure it = {
        true, dtf_decimal_to_double(number), number->exponent, number->digits ? number->exponent : INT32_MAX, 0, 0};
    for (uint64_t digits = number->digits; digits && digits % 10 == 0; digits /= 10)
        it.grain++;
    it.column_slack = power_of_ten(DTF_MIN(totals->columns[index].places, 0)) / 2;
    // Among fractions, "2" is 2.00, and not all that rounds to it.
    it.slack = fmin(power_of_ten(it.places) / 2, fmax(it.column_slack, 0.005));
    return it;
}

// The width of the values that would have come as near.
static double nearness(const column *of, const figure *it, double error) {
    return fmax(fmax(2 * error, 1e-12 * fabs(it->value)), power_of_ten(DTF_MIN(of->grain, it->grain)));
}

static double bits_of(double odds) {
    return odds > 1 ? log2(odds) : 0;
}

static double spread(const column *of) {
    return fmax(of->most, of->first) - fmin(of->least, of->first);
}

// Of all but the first row.
static double largest(const column *of) {
    return fmax(fabs(of->least), fabs(of->most));
}

// The third of 1, 2, 3 is the sum of the others, but for another reason.
static bool is_in_step(const column *of, const figure *it) {
    return of->spans[ALL].count >= 2 && fabs(it->value - 2 * of->last + of->before_last) <= 1e-9 * fabs(it->value);
}

// False if the figure is not the span's sum. `*bits` is 0 if it is, but of fewer than `fewest` values.
static bool is_sum(const column *of, const span *rows, const figure *it, double fewest, double *bits,
                   bool *stands_out) {
    double error = fabs(it->value - rows->sum), noise = 1e-6 * rows->size - error + it->slack;
    if (noise < 0 && noise * noise > 4 * it->column_slack * it->column_slack * rows->count)
        return false;
    *bits = rows->nonzero < fewest ? 0 : bits_of((fabs(it->value) + spread(of)) / nearness(of, it, error));
    if (noise < 0 && *bits < 6) // the values were rounded only if they are large enough for that to be plain
        return false;
    bool one_sign = fabs(rows->sum) > 0.9 * rows->size;
    bool outside =
        rows->nonzero > 3 && (it->value > fmax(of->most, of->first) || it->value < fmin(of->least, of->first));
    *stands_out = *bits > 0 && (one_sign || outside);
    *bits = *stands_out ? *bits + fmin(fmax(2 * rows->nonzero - 4, 0), 8) : *bits * AMONG_VALUES_WEIGHT;
    return true;
}

static bool is_near_mean(const span *rows, const figure *it) {
    return fabs(it->value * rows->count - rows->sum) <=
           it->slack * rows->count + 1e-6 * rows->size + (it->column_slack < 0.5 ? it->column_slack * rows->count : 0);
}

static double mean_bits(const column *of, const span *rows, const figure *it) {
    double near = nearness(of, it, fabs(it->value - rows->sum / rows->count)), odds = spread(of) / near;
    if (of->mean_hits > 0) // most values of a skewed column may be near its mean
        odds = fmin(odds, of->spans[ALL].count / of->mean_hits * fmax(1, 2 * it->column_slack / near));
    return rows->count < 2 ? 0 : bits_of(odds) * AMONG_VALUES_WEIGHT;
}

typedef struct {
    double bits;
    bool sums; // that stand out from the values
} evidence;

static evidence weigh(const dtf_totals *totals, const figure *figures, span_kind kind, const dtf_figures *row) {
    evidence all = {0};
    bool in_step = false;
    for (size_t i = 0; i < totals->column_count; i++) {
        const column *of = &totals->columns[i];
        const span *rows = &of->spans[kind];
        const figure *it = &figures[i];
        double bits = 0;
        bool stands_out = false;
        if (!it->present || rows->count == 0)
            continue;
        bool sum = is_sum(of, rows, it, row->labelled ? 1 : 2, &bits, &stands_out);
        if (sum && !row->labelled && is_in_step(of, it))
            in_step |= stands_out;
        else if (sum)
            all.bits += bits, all.sums |= stands_out;
        else if (is_near_mean(rows, it))
            all.bits += mean_bits(of, rows, it);
        else if (of->has_fallen || it->value < of->last) // a row's number, or a year, may just go on
            all.bits -= row->labelled ? 1 : MISMATCH_BITS;
    }
    if (in_step && row->unusual) // enough to be remembered
        all = (evidence){all.bits + LABELLED_BITS, true};
    return all;
}

static void add_to_span(span *rows, double value, double sign) {
    *rows = (span){rows->sum + sign * value, rows->size + sign * fabs(value), rows->count + sign,
                   rows->nonzero + sign * (value != 0)};
}

static void add_example(dtf_totals *totals, const figure *figures, bool doubtful) {
    for (size_t i = 0; i < totals->column_count; i++) {
        column *of = &totals->columns[i];
        const figure *it = &figures[i];
        if (!it->present)
            continue;
        if (of->spans[ALL].count == 0) {
            of->first = it->value;
        } else {
            of->mean_hits += is_near_mean(&of->spans[ALL], it);
            of->least = DTF_MIN(of->least, it->value);
            of->most = DTF_MAX(of->most, it->value);
            of->has_fallen |= it->value < of->last;
        }
        for (int kind = 0; kind < (doubtful ? ALL_BUT_DOUBTFUL : SPAN_COUNT); kind++)
            add_to_span(&of->spans[kind], it->value, 1);
        of->before_last = of->last;
        of->last = it->value;
        of->places = DTF_MIN(of->places, it->places);
        of->grain = DTF_MIN(of->grain, it->grain);
    }
}

static void end_spans(dtf_totals *totals, span_kind widest) {
    for (size_t i = 0; i < totals->column_count; i++)
        for (int kind = 0; kind <= (int)DTF_MIN(widest, SECTION); kind++)
            totals->columns[i].spans[kind] = (span){0};
}

// The doubtful rows have turned out to be totals, or examples.
static void settle_doubtful(dtf_totals *totals, bool are_totals) {
    for (column *of = totals->columns; of < totals->columns + totals->column_count; of++) {
        span *all = &of->spans[ALL], *rest = &of->spans[ALL_BUT_DOUBTFUL], *section = &of->spans[SECTION];
        if (are_totals)
            *section =
                (span){section->sum - all->sum + rest->sum, section->size - all->size + rest->size,
                       section->count - all->count + rest->count, section->nonzero - all->nonzero + rest->nonzero};
        *(are_totals ? all : rest) = *(are_totals ? rest : all);
    }
    totals->doubtful.count = 0;
    totals->doubtful_bits = 0;
}

static bool has_finer_digits(const dtf_totals *totals, const figure *figures) {
    for (size_t i = 0; i < totals->column_count; i++)
        if (figures[i].present && totals->columns[i].spans[ALL].count > 1 &&
            figures[i].places < totals->columns[i].places)
            return true;
    return false;
}

// The more rows there are of a kind, the sooner one of them adds up by chance.
static double needed_bits(dtf_totals *totals, const dtf_figures *row, bool unusual) {
    double needed = ANY_ROW_BITS + log2(++totals->rows);
    if (unusual)
        needed = fmin(needed, UNUSUAL_BITS + 2 * log2(++totals->unusual_rows));
    return row->labelled ? fmin(needed, LABELLED_BITS + 2 * log2(++totals->labelled_rows)) : needed;
}

static void report(const dtf_totals *totals, const dtf_figures *row, bool confirms, dtf_row_places *rows) {
    for (size_t i = 0; confirms && i < totals->doubtful.count; i++)
        DTF_PUSH(rows, totals->doubtful.items[i]);
    DTF_PUSH(rows, row->place);
}

// A pivot table has each subtotal above its group.
static void follow_heads(dtf_totals *totals, const dtf_figures *row, const figure *figures) {
    bool is_head = totals->rows_in_group++ == 0, adds_up = !is_head, stands_out;
    double group_bits = 0;
    if (is_head)
        totals->head = *row;
    for (size_t i = 0; i < totals->column_count; i++) {
        column *of = &totals->columns[i];
        if (is_head)
            of->below_head = (span){0};
        else if (figures[i].present)
            add_to_span(&of->below_head, figures[i].value, 1);
        figure head = adds_up ? figure_of(totals, &totals->head, i) : (figure){0};
        double bits = 0;
        adds_up = adds_up && (!head.present || is_sum(of, &of->below_head, &head, 2, &bits, &stands_out));
        group_bits += bits;
    }
    if (!adds_up || (group_bits == 0 && totals->heads.count > totals->head_bits + 8))
        return;
    DTF_PUSH(&totals->heads, totals->head.place);
    totals->head_bits += group_bits;
    totals->rows_in_group = 0;
}

static bool has_heads(const dtf_totals *totals) {
    return totals->heads.count > 1 && totals->head_bits >= FIRST_ROW_BITS;
}

static void note_size(dtf_totals *totals, const dtf_figures *row, const figure *figures) {
    double size = 0;
    totals->last_towers = false;
    for (size_t i = 0; i < totals->column_count; i++) {
        const column *of = &totals->columns[i];
        size += fabs(figures[i].value);
        totals->last_towers |=
            (of->has_fallen || of->spans[ALL].count < 8) &&
            fabs(figures[i].value) > 2 * fmax(fabs(of->first), of->spans[ALL].count > 1 ? largest(of) : 0);
    }
    if ((row->labelled || row->unusual) && size > totals->marked_size)
        totals->marked = *row, totals->marked_size = size;
}

void dtf_totals_add(dtf_totals *totals, const dtf_figures *row, dtf_row_places *sure, dtf_row_places *if_last) {
    figure figures[DTF_TOTALLED_COLUMNS] = {0};
    for (size_t i = 0; i < totals->column_count; i++)
        figures[i] = figure_of(totals, row, i);
    if (totals->rows == 0)
        totals->first = *row;
    follow_heads(totals, row, figures);
    bool unusual = row->unusual || has_finer_digits(totals, figures);
    double needed = needed_bits(totals, row, unusual);
    evidence best = {0};
    span_kind widest = GROUP;
    bool confirms = false;
    static const span_kind kinds[] = {GROUP, SECTION, ALL, SINCE_DOUBTFUL, ALL_BUT_DOUBTFUL};
    for (size_t i = 0; i < DTF_COUNT(kinds); i++) {
        span_kind kind = kinds[i];
        bool after_doubtful = kind == SINCE_DOUBTFUL || kind == ALL_BUT_DOUBTFUL;
        if (after_doubtful && (!totals->doubtful.count || best.bits >= needed))
            continue;
        evidence found = weigh(totals, figures, kind, row);
        found.bits += after_doubtful && found.sums && found.bits >= SUBTOTAL_BITS ? totals->doubtful_bits : 0;
        if (found.bits > best.bits)
            best = found, widest = DTF_MAX(kind, GROUP), confirms = after_doubtful;
    }
    if (best.bits >= needed + (row->labelled && !row->named && !best.sums ? PHRASE_BITS : 0)) {
        report(totals, row, confirms, sure);
        settle_doubtful(totals, confirms);
        end_spans(totals, widest);
        totals->labelled_rows = totals->unusual_rows = 0;
        return;
    }
    // To be the first unusual row, and the last row, is itself unlikely.
    if (best.bits >= (unusual ? fmax(LAST_ROW_BITS - log2(totals->rows), 1.5) : LAST_ROW_BITS))
        report(totals, row, confirms, if_last);
    bool doubtful = best.sums && best.bits >= (row->unusual ? LABELLED_BITS : SUBTOTAL_BITS);
    if (doubtful && !confirms)
        settle_doubtful(totals, false);
    note_size(totals, row, figures);
    add_example(totals, figures, doubtful);
    if (doubtful) {
        DTF_PUSH(&totals->doubtful, row->place);
        totals->doubtful_bits = best.bits;
        end_spans(totals, SINCE_DOUBTFUL);
    }
}

// The evidence that a row has the sums of all the others.
static double weigh_against_rest(const dtf_totals *totals, const dtf_figures *row) {
    double evidence_bits = 0;
    for (size_t i = 0; i < totals->column_count; i++) {
        column of = totals->columns[i];
        figure it = figure_of(totals, row, i);
        double bits = 0;
        bool stands_out = false;
        if (!it.present)
            continue;
        span rest = of.spans[ALL];
        add_to_span(&rest, it.value, -1);
        of.first = of.least;
        if (is_sum(&of, &rest, &it, row->labelled ? 2 : 3, &bits, &stands_out))
            evidence_bits += bits;
        else if (row->labelled && rest.nonzero > 4 && fabs(it.value - rest.sum) < 0.1 * fabs(rest.sum))
            evidence_bits += 2 * LABELLED_BITS; // a few rows have been changed or left out
        else if (of.has_fallen)
            evidence_bits -= row->labelled ? 1 : MISMATCH_BITS;
    }
    return evidence_bits;
}

void dtf_totals_end(const dtf_totals *totals, dtf_row_places *sure) {
    if (weigh_against_rest(totals, &totals->first) >= (totals->first.labelled ? LABELLED_BITS : FIRST_ROW_BITS))
        DTF_PUSH(sure, totals->first.place);
    double needed = totals->marked.labelled ? LABELLED_BITS + 2 * bits_of(totals->labelled_rows) : ANY_ROW_BITS;
    if (totals->marked_size > 0 && weigh_against_rest(totals, &totals->marked) >= needed)
        DTF_PUSH(sure, totals->marked.place);
    for (size_t i = 0; has_heads(totals) && totals->rows_in_group <= 1 && i < totals->heads.count; i++)
        DTF_PUSH(sure, totals->heads.items[i]);
}

bool dtf_totals_last_towers(const dtf_totals *totals) {
    return totals->last_towers;
}

bool dtf_totals_bear_out(const dtf_totals *totals, const dtf_figures *row, dtf_summary name) {
    size_t present = 0, ordinary = 0, least = 0, most = 0;
    double bits = 0;
    for (size_t i = 0; i < totals->column_count; i++) {
        const column *of = &totals->columns[i];
        figure it = figure_of(totals, row, i);
        if (!it.present)
            continue;
        present++;
        ordinary += DTF_MIN(it.places, of->places) >= 0 && fabs(it.value) <= fmax(largest(of), fabs(of->first));
        least += it.value == fmin(of->least, of->first);
        most += it.value == fmax(of->most, of->first);
        bits += bits_of(fmin(of->spans[ALL].count, spread(of) / nearness(of, &it, 0)));
    }
    if (name == DTF_LEAST || name == DTF_MOST)
        return (name == DTF_LEAST ? least : most) == present && bits >= LAST_ROW_BITS;
    // One whole number among others is too small for their sum, and is seldom their mean.
    return name == DTF_OTHER_SUMMARY || present != 1 || !ordinary;
}

bool dtf_totals_suspect(const dtf_totals *totals, const dtf_figures *row) {
    figure figures[DTF_TOTALLED_COLUMNS];
    bool suspect = row->labelled || row->unusual || totals->doubtful.count > 1 || has_heads(totals);
    for (size_t i = 0; i < totals->column_count; i++) {
        const column *of = &totals->columns[i];
        figures[i] = figure_of(totals, row, i);
        suspect = suspect || (of->has_fallen && fmax(fabs(of->first), fabs(figures[i].value)) > 2 * largest(of));
    }
    return suspect || has_finer_digits(totals, figures);
}
