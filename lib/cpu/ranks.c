// Both ways to a summary go over their scores in order twice: to count them, and then to write the rows.
#include "ops/ranks.h"
#include "cpu/labels.h"
#include "ops/labels.h"

#include <math.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/cpu.h"
#include "cpu/functions.h"

// Cuts one class into runs. A place is an example's index in the class, by score.
typedef struct {
    int64_t total, length; // of the class, and of a run
    int64_t seen;
    int64_t start, median; // places in the first run whose median is still to come
    int64_t waiting;       // examples that will move up to that median
    int64_t *previous;     // the count that has the median before it
} cutter;

typedef struct {
    dtf_score_rank *rows;
    int64_t count, limit;
    bool compresses;
    cutter classes[2];
} writer;

static void aim_at_run(cutter *c, int64_t run) {
    c->start = run * c->length;
    c->median = c->start < c->total ? DTF_MIN(c->start + c->length / 2, c->total - 1) : INT64_MAX;
}

static writer start_writing(const dtf_call *call, int64_t distinct, const int64_t totals[2]) {
    writer w = {.rows = call->outputs[0].data, .limit = ((const dtf_ranks_params *)call->params)->limit};
    w.compresses = distinct > w.limit;
    for (int i = 0; i < 2; i++) {
        w.classes[i].total = totals[i];
        w.classes[i].length = DTF_MAX(dtf_ceil_div(totals[i], DTF_MAX(w.limit / 2, 1)), 1);
        aim_at_run(&w.classes[i], 0);
    }
    return w;
}

// Takes the next score's `count` examples. Returns how many end up at that score, which is 0 unless it is a median.
static int64_t cut(cutter *c, int64_t count) {
    int64_t first = c->seen;
    c->seen += count;
    if (c->seen <= c->median) {
        int64_t down = DTF_MAX(DTF_MIN(c->start - first, count), 0);
        if (c->previous)
            *c->previous += down;
        c->waiting += count - down;
        return 0;
    }
    count += c->waiting;
    c->waiting = 0;
    aim_at_run(c, c->seen < c->total ? dtf_ceil_div(c->seen - c->length / 2, c->length)
                                     : dtf_ceil_div(c->total, c->length));
    return count;
}

static void compress_rank(writer *w, dtf_score_rank rank) {
    for (int i = 0; i < 2; i++)
        rank.counts[i] = cut(&w->classes[i], rank.counts[i]);
    if (!rank.counts[0] && !rank.counts[1])
        return;
    // Under a limit of 1 the classes must share their row.
    if (w->count < w->limit)
        w->rows[w->count++] = (dtf_score_rank){.key = rank.key};
    dtf_score_rank *row = &w->rows[w->count - 1];
    for (int i = 0; i < 2; i++) {
        row->counts[i] += rank.counts[i];
        if (rank.counts[i])
            w->classes[i].previous = &row->counts[i];
    }
}

static inline void write_rank(writer *w, dtf_score_rank rank) {
    if (w->compresses)
        compress_rank(w, rank);
    else
        w->rows[w->count++] = rank;
}

// An example is its key, raised so that it has no sign, above one bit for its class.
#define KEY_BIAS (INT64_C(1) << 31)
enum { DIGIT_BITS = 8, DIGIT_VALUES = 1 << DIGIT_BITS, DIGITS = 32 / DIGIT_BITS };

static uint64_t example_of(float score, bool positive) {
    int64_t size = dtf_bits_of_float(fabsf(score));
    return (uint64_t)(KEY_BIAS + (signbit(score) ? -size : size)) << 1 | positive;
}

static int64_t key_of(uint64_t example) {
    return (int64_t)(example >> 1) - KEY_BIAS;
}

static size_t digit_of(uint64_t example, int digit) {
    return example >> (1 + digit * DIGIT_BITS) & (DIGIT_VALUES - 1);
}

// By key, for one example or more. Returns whichever of the two arrays has the result.
static const uint64_t *sort_examples(uint64_t *from, uint64_t *to, int64_t count) {
    int64_t places[DIGITS][DIGIT_VALUES] = {{0}};
    for (int64_t i = 0; i < count; i++)
        for (int digit = 0; digit < DIGITS; digit++)
            places[digit][digit_of(from[i], digit)]++;
    for (int digit = 0; digit < DIGITS; digit++) {
        int64_t *next = places[digit];
        if (next[digit_of(from[0], digit)] == count)
            continue;
        for (int64_t value = 0, before = 0; value < DIGIT_VALUES; value++) {
            int64_t own = next[value];
            next[value] = before;
            before += own;
        }
        for (int64_t i = 0; i < count; i++)
            to[next[digit_of(from[i], digit)]++] = from[i];
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

static bool is_positive(const dtf_tensor *labels, int64_t index) {
    return labels->spec.dtype == DTF_FLOAT32 ? ((const float *)labels->data)[index] > DTF_LABEL_SLACK
                                             : dtf_cpu_integer_at(labels, index) != 0;
}

static dtf_status rank_scores(dtf_call *call) {
    const float *scores = call->inputs[0].data;
    int64_t count = dtf_shape_count(&call->inputs[0].spec.shape), positives = 0, distinct = 1;
    if (count <= 0) {
        call->outputs[0].spec.shape.dims[0] = 0;
        return DTF_OK;
    }
    DTF_TRY(dtf_cpu_check_labels(&call->inputs[1]));
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, 2 * (size_t)count * sizeof(uint64_t), &scratch));
    uint64_t *examples = scratch;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(scores[i]))
            return dtf_fail(DTF_FAILED, "a score is not a number");
        bool positive = is_positive(&call->inputs[1], i);
        examples[i] = example_of(scores[i], positive);
        positives += positive;
    }
    const uint64_t *sorted = sort_examples(examples, examples + count, count);
    for (int64_t i = 1; i < count; i++)
        distinct += key_of(sorted[i]) != key_of(sorted[i - 1]);
    writer w = start_writing(call, distinct, (int64_t[]){count - positives, positives});
    for (int64_t i = 0; i < count;) {
        int64_t first = i, key = key_of(sorted[i]), ones = 0;
        for (; i < count && key_of(sorted[i]) == key; i++)
            ones += (int64_t)(sorted[i] & 1);
        write_rank(&w, (dtf_score_rank){key, {i - first - ones, ones}});
    }
    call->outputs[0].spec.shape.dims[0] = w.count;
    return DTF_OK;
}

// What is left of a summary.
typedef struct {
    const dtf_score_rank *rows;
    int64_t count;
} reader;

static reader reader_of(const dtf_tensor *summary) {
    return (reader){summary->data, summary->spec.shape.dims[0]};
}

static inline void take_key(reader *r, dtf_score_rank *rank) {
    if (!r->count || r->rows->key != rank->key)
        return;
    rank->counts[0] += r->rows->counts[0];
    rank->counts[1] += r->rows->counts[1];
    r->rows++;
    r->count--;
}

// Takes the lowest score that either has left.
static inline dtf_score_rank take_lowest(reader *a, reader *b) {
    dtf_score_rank rank = {.key = DTF_MIN(a->count ? a->rows->key : INT64_MAX, b->count ? b->rows->key : INT64_MAX)};
    take_key(a, &rank);
    take_key(b, &rank);
    return rank;
}

static dtf_status merge_ranks(dtf_call *call) {
    reader a = reader_of(&call->inputs[0]), b = reader_of(&call->inputs[1]);
    int64_t distinct = 0, totals[2] = {0};
    // What is sure to fit need not be counted.
    if (a.count + b.count > ((const dtf_ranks_params *)call->params)->limit) {
        for (reader x = a, y = b; x.count || y.count; distinct++) {
            dtf_score_rank rank = take_lowest(&x, &y);
            totals[0] += rank.counts[0];
            totals[1] += rank.counts[1];
        }
    }
    writer w = start_writing(call, distinct, totals);
    while (a.count || b.count)
        write_rank(&w, take_lowest(&a, &b));
    call->outputs[0].spec.shape.dims[0] = w.count;
    return DTF_OK;
}

static dtf_status area_under_curve(dtf_call *call) {
    reader summary = reader_of(call->inputs);
    double negatives = 0, positives = 0, ordered_pairs = 0;
    for (int64_t i = 0; i < summary.count; i++) {
        double negative = (double)summary.rows[i].counts[0], positive = (double)summary.rows[i].counts[1];
        ordered_pairs += positive * (negatives + negative / 2);
        negatives += negative;
        positives += positive;
    }
    *(float *)call->outputs[0].data =
        negatives > 0 && positives > 0 ? (float)(ordered_pairs / (negatives * positives)) : NAN;
    return DTF_OK;
}

const dtf_kernel dtf_cpu_ranks_kernels[] = {
    {.op = "RankScores", .run = rank_scores},
    {.op = "MergeRanks", .run = merge_ranks},
    {.op = "AreaUnderCurve", .run = area_under_curve},
    {0},
};
