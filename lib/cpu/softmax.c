// Rows are taken a block at a time, so that the exponentials form one long loop however few classes there are.
#include "ops/softmax.h"

#include <inttypes.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/fold.h"
#include "cpu/functions.h"
#include "cpu/labels.h"
#include "cpu/map.h"

enum { BLOCK_ELEMENTS = 2048, BLOCK_ROWS = 256, ELEMENT_COST = 2 * DTF_MAP_COSTLY };

// A weight of 0 takes nothing from an infinite logit.
DTF_INLINE float sigmoid_loss(float logit, float label) {
    float weight = dtf_choose(logit < 0, -label, 1 - label);
    return dtf_choose(weight == 0, 0, logit * weight) + dtf_log1p(dtf_exp(-fabsf(logit)));
}

// clang-format off
DTF_FOLD(highest_of, float, float, -INFINITY, DTF_FOLD_MAX, a[i])
DTF_LONG_SUM(sum_of, a[i])
DTF_LONG_SUM(dot_product, a[i] * b[i])

DTF_MAP2(scale_slope, float, float, x * dtf_choose((x == 0) & (y != y), 0, y)) // a row left out may be NaN
DTF_MAP2(sigmoid_entropy, float, float, sigmoid_loss(x, y))
DTF_MAP3(sigmoid_entropy_grad, float, float, float, x * (dtf_sigmoid(y) - z))
DTF_MAP_KERNEL(map_sigmoid_entropy, ELEMENT_COST, sigmoid_entropy)
DTF_MAP_KERNEL(map_sigmoid_entropy_grad, DTF_MAP_COSTLY, sigmoid_entropy_grad)
// clang-format on

// Some adjacent rows.
typedef struct {
    const dtf_call *call;
    int64_t first, rows, classes;
    float *spare; // room for as many elements, where the kernel asked for it
    bool masked;
} block;

typedef void block_fn(const block *b);

DTF_INLINE float *rows_in(const dtf_tensor *tensor, const block *b) {
    return (float *)tensor->data + b->first * b->classes;
}

// Each row's maximum, and the sum of exp(logit - maximum) with its logarithm.
typedef struct {
    float highest[BLOCK_ROWS], sum[BLOCK_ROWS], log_sum[BLOCK_ROWS];
} row_totals;

// `exps` may be the logits' own memory.
DTF_VECTORIZED(void, exponentiate, (const block *b, float *exps, row_totals *totals), (b, exps, totals)) {
    const float *logits = rows_in(b->call->inputs, b);
    int64_t rows = b->rows, n = b->classes;
    float least = b->masked ? -FLT_MAX : -INFINITY; // with a finite maximum, a row that is all -inf sums to 0
    for (int64_t row = 0; row < rows; row++) {
        float highest = highest_of(logits + row * n, NULL, n);
        totals->highest[row] = highest = highest > least ? highest : least;
        DTF_SIMD_LOOP
        for (int64_t i = row * n; i < (row + 1) * n; i++)
            exps[i] = logits[i] - highest;
    }
    for (int64_t i = 0; i < rows * n; i++)
        exps[i] = dtf_exp_of_negative(exps[i]);
    for (int64_t row = 0; row < rows; row++)
        totals->sum[row] = sum_of(exps + row * n, exps, n);
    for (int64_t row = 0; row < rows; row++)
        totals->log_sum[row] = dtf_log(totals->sum[row]);
}

DTF_VECTORIZED(void, normalize, (const block *b, float *out, row_totals *totals), (b, out, totals)) {
    exponentiate(b, out, totals);
    for (int64_t row = 0, n = b->classes; row < b->rows; row++) {
        float scale = totals->sum[row] == 0 ? 0 : 1 / totals->sum[row];
        for (int64_t i = row * n; i < (row + 1) * n; i++)
            out[i] *= scale;
    }
}

static void softmax(const block *b) {
    block rows = *b;
    rows.masked = ((const dtf_softmax_params *)b->call->params)->masked;
    row_totals totals;
    normalize(&rows, rows_in(b->call->outputs, b), &totals);
}

DTF_VECTORIZED(void, subtract_totals, (const block *b, float *out, const row_totals *totals), (b, out, totals)) {
    const float *logits = rows_in(b->call->inputs, b);
    for (int64_t row = 0, n = b->classes; row < b->rows; row++) {
        float highest = totals->highest[row], log_sum = totals->log_sum[row];
        DTF_SIMD_LOOP
        for (int64_t i = row * n; i < (row + 1) * n; i++)
            out[i] = logits[i] - highest - log_sum;
    }
}

static void log_softmax(const block *b) {
    row_totals totals;
    exponentiate(b, b->spare, &totals);
    subtract_totals(b, rows_in(b->call->outputs, b), &totals);
}

static void sparse_entropy(const block *b) {
    const float *logits = rows_in(b->call->inputs, b);
    float *losses = (float *)b->call->outputs[0].data + b->first, *slopes = rows_in(&b->call->outputs[1], b);
    row_totals totals;
    normalize(b, slopes, &totals);
    for (int64_t row = 0; row < b->rows; row++) {
        int64_t at = row * b->classes + dtf_cpu_integer_at(&b->call->inputs[1], b->first + row);
        losses[row] = totals.log_sum[row] - (logits[at] - totals.highest[row]);
        slopes[at] -= 1;
    }
}

// A class without a label costs nothing, though the logarithm of its share be -inf, or NaN in a row that is all -inf.
// This clears both that and the share.
DTF_INLINE void rule_out(const float *logits, const float *labels, float *log_shares, float *shares, int64_t n) {
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++) {
        int ruled_out = (labels[i] == 0) & ((logits[i] == -INFINITY) | (log_shares[i] == -INFINITY));
        log_shares[i] = dtf_choose(ruled_out, 0, log_shares[i]);
        shares[i] = dtf_choose(ruled_out, 0, shares[i]);
    }
}

DTF_VECTORIZED(void, dense_entropy, (const block *b), (b)) {
    const float *labels = rows_in(&b->call->inputs[1], b);
    float *losses = (float *)b->call->outputs[0].data + b->first, *slopes = rows_in(&b->call->outputs[1], b);
    int64_t rows = b->rows, n = b->classes;
    bool normalized = ((const dtf_dense_entropy_params *)b->call->params)->_normalized;
    row_totals totals;
    normalize(b, slopes, &totals);
    subtract_totals(b, b->spare, &totals);
    for (int64_t row = 0, at = 0; row < rows; row++, at += n) {
        float sum = dot_product(labels + at, b->spare + at, n);
        float weight = normalized ? 1 : sum_of(labels + at, labels, n);
        if (isnan(sum)) {
            rule_out(rows_in(b->call->inputs, b) + at, labels + at, b->spare + at, slopes + at, n);
            sum = dot_product(labels + at, b->spare + at, n);
        }
        losses[row] = 0 - sum;
        // Labels mostly sum to 1, and short rows are slow to loop over.
        if (weight != 1)
            for (int64_t i = at; i < at + n; i++)
                slopes[i] *= weight;
    }
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < rows * n; i++)
        slopes[i] -= labels[i];
}

DTF_VECTORIZED(void, softmax_grad, (const block *b), (b)) {
    const float *dy = rows_in(&b->call->inputs[0], b), *y = rows_in(&b->call->inputs[1], b);
    float *dx = rows_in(b->call->outputs, b);
    for (int64_t row = 0, n = b->classes; row < b->rows; row++) {
        float mean = dot_product(dy + row * n, y + row * n, n);
        DTF_SIMD_LOOP
        for (int64_t i = row * n; i < (row + 1) * n; i++)
            dx[i] = (dy[i] - mean) * y[i];
    }
}

DTF_VECTORIZED(void, log_softmax_grad, (const block *b), (b)) {
    const float *dy = rows_in(&b->call->inputs[0], b), *y = rows_in(&b->call->inputs[1], b);
    float *dx = rows_in(b->call->outputs, b), *shares = b->spare;
    int64_t rows = b->rows, n = b->classes;
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < rows * n; i++)
        shares[i] = dtf_exp(y[i]);
    for (int64_t row = 0; row < rows; row++) {
        float sum = sum_of(dy + row * n, dy, n);
        DTF_SIMD_LOOP
        for (int64_t i = row * n; i < (row + 1) * n; i++)
            dx[i] = dy[i] - shares[i] * sum;
    }
}

typedef struct {
    block_fn *body;
    block full; // the first block
    int64_t rows;
} row_work;

static void run_blocks(void *context, int part, int64_t begin, int64_t end) {
    const row_work *work = context;
    block b = work->full;
    if (b.spare)
        b.spare += part * b.rows * b.classes;
    for (int64_t index = begin; index < end; index++) {
        b.first = index * work->full.rows;
        b.rows = DTF_MIN(work->full.rows, work->rows - b.first);
        work->body(&b);
    }
}

static int64_t class_count(const dtf_call *call) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    return shape->dims[shape->rank - 1];
}

typedef enum { NO_SPARE, WITH_SPARE } spare_need;

static dtf_status for_blocks(dtf_call *call, block_fn *body, spare_need spare) {
    int64_t count = dtf_shape_count(&call->inputs[0].spec.shape), classes = class_count(call);
    if (count == 0) {
        dtf_cpu_zero(call->team, call->outputs);
        return DTF_OK;
    }
    int64_t rows = DTF_MIN(dtf_ceil_div(BLOCK_ELEMENTS, classes), BLOCK_ROWS);
    row_work work = {body, {.call = call, .rows = rows, .classes = classes}, count / classes};
    int64_t blocks = dtf_ceil_div(work.rows, rows), grain = dtf_cpu_grain(rows * classes * ELEMENT_COST);
    void *scratch = NULL;
    if (spare == WITH_SPARE) {
        int64_t elements = dtf_parallel_parts(call->team, blocks, grain) * rows * classes;
        DTF_TRY(dtf_cpu_scratch(call, (size_t)elements * sizeof(float), &scratch));
    }
    work.full.spare = scratch;
    dtf_parallel_for(call->team, blocks, grain, run_blocks, &work);
    return DTF_OK;
}

static dtf_status run_softmax(dtf_call *call) {
    return for_blocks(call, softmax, NO_SPARE);
}

static dtf_status run_log_softmax(dtf_call *call) {
    return for_blocks(call, log_softmax, WITH_SPARE);
}

static dtf_status run_sparse_entropy(dtf_call *call) {
    const dtf_tensor *labels = &call->inputs[1];
    int64_t classes = class_count(call);
    for (int64_t i = 0, count = dtf_shape_count(&labels->spec.shape); i < count; i++) {
        int64_t label = dtf_cpu_integer_at(labels, i);
        if (label < 0 || label >= classes)
            return dtf_fail(DTF_FAILED,
                            "class %" PRId64 " is out of range: the logits have %" PRId64 " classes, numbered from 0",
                            label, classes);
    }
    return for_blocks(call, sparse_entropy, NO_SPARE);
}

static dtf_status run_dense_entropy(dtf_call *call) {
    return for_blocks(call, dense_entropy, WITH_SPARE);
}

static dtf_status run_sigmoid_entropy(dtf_call *call) {
    DTF_TRY(dtf_cpu_check_labels(&call->inputs[1]));
    return map_sigmoid_entropy(call);
}

// A fetch of a gradient runs this without the loss.
static dtf_status run_sigmoid_entropy_grad(dtf_call *call) {
    DTF_TRY(dtf_cpu_check_labels(&call->inputs[2]));
    return map_sigmoid_entropy_grad(call);
}

static dtf_status run_softmax_grad(dtf_call *call) {
    return for_blocks(call, softmax_grad, NO_SPARE);
}

static dtf_status run_log_softmax_grad(dtf_call *call) {
    return for_blocks(call, log_softmax_grad, WITH_SPARE);
}

static dtf_status run_scale_rows(dtf_call *call) {
    dtf_tensor operands[] = {call->inputs[0], call->inputs[1]};
    dtf_shape *factors = &operands[0].spec.shape;
    factors->dims[factors->rank++] = 1;
    dtf_cpu_map(call->team, scale_slope, DTF_MAP_CHEAP, operands, 2, call->outputs);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_softmax_kernels[] = {
    {"Softmax", .run = run_softmax},
    {"LogSoftmax", .run = run_log_softmax},
    {"SparseSoftmaxCrossEntropy", .run = run_sparse_entropy},
    {"SoftmaxCrossEntropy", .run = run_dense_entropy},
    {"SigmoidCrossEntropy", .run = run_sigmoid_entropy},
    {"SoftmaxGrad", .run = run_softmax_grad},
    {"LogSoftmaxGrad", .run = run_log_softmax_grad},
    {"ScaleRows", .run = run_scale_rows},
    {"SigmoidCrossEntropyGrad", .run = run_sigmoid_entropy_grad},
    {0},
};
