// A reduction is a series of passes, each over a tensor seen as [outer, length, inner]. A pass folds short chunks of
// the middle axis, and the next folds those results, so long sums form a tree: accurate, and the same for any team.
// Integers are folded as 64 bits, and narrowed at the end.
#include "ops/reduce.h"

#include <math.h>

#include "cpu/copy.h"
#include "cpu/fold.h"
#include "cpu/map.h"
#include "ops/infer.h"

// A chunk across columns has this many rows, and is cut into strips whose totals stay in the first-level cache.
enum { CHUNK_ROWS = 256, STRIP_COLUMNS = 512 };

typedef struct {
    void (*rows)(void *out, const void *in, int64_t rows, int64_t length);
    void (*columns)(void *out, const void *in, int64_t length, int64_t columns, int64_t stride);
} folder;

#define FOLDER(name, Total, Item, start, COMBINE, term) \
    DTF_FOLD(name##_run, Total, Item, start, COMBINE, term) \
    DTF_VECTORIZED(void, name##_rows, (void *out, const void *in, int64_t rows, int64_t length), \
                   (out, in, rows, length)) { \
        for (int64_t row = 0; row < rows; row++) \
            ((Total *)out)[row] = name##_run((const Item *)in + row * length, NULL, length); \
    } \
    DTF_VECTORIZED(void, name##_columns, (void *out, const void *in, int64_t length, int64_t columns, int64_t stride), \
                   (out, in, length, columns, stride)) { \
        __typeof__(Total) *totals = out; \
        for (int64_t i = 0; i < columns; i++) \
            totals[i] = start; \
        for (int64_t row = 0; row < length; row++) { \
            const Item *a = (const Item *)in + row * stride; \
            DTF_SIMD_LOOP \
            for (int64_t i = 0; i < columns; i++) { \
                Total total = totals[i], next = (Total)(term); \
                totals[i] = COMBINE(total, next); \
            } \
        } \
    } \
    static const folder name = {name##_rows, name##_columns};

#define MULTIPLY(total, x) ((total) * (x))

// clang-format off
FOLDER(sum_f32, float, float, 0, DTF_FOLD_ADD, a[i])
FOLDER(sum_i32, uint64_t, int32_t, 0, DTF_FOLD_ADD, a[i])
FOLDER(sum_i64, uint64_t, uint64_t, 0, DTF_FOLD_ADD, a[i])
FOLDER(sum_u8, uint64_t, uint8_t, 0, DTF_FOLD_ADD, a[i])
FOLDER(max_f32, float, float, -INFINITY, DTF_FOLD_MAX_OR_NAN, a[i])
FOLDER(max_i32, int64_t, int32_t, INT32_MIN, DTF_FOLD_MAX, a[i])
FOLDER(max_i64, int64_t, int64_t, INT64_MIN, DTF_FOLD_MAX, a[i])
FOLDER(max_u8, int64_t, uint8_t, 0, DTF_FOLD_MAX, a[i])
FOLDER(prod_f32, float, float, 1, MULTIPLY, a[i])
FOLDER(prod_i32, uint64_t, int32_t, 1, MULTIPLY, a[i])
FOLDER(prod_i64, uint64_t, uint64_t, 1, MULTIPLY, a[i])
FOLDER(prod_u8, uint64_t, uint8_t, 1, MULTIPLY, a[i])
FOLDER(sum_squares, float, float, 0, DTF_FOLD_ADD, a[i] * a[i])

DTF_MAP1(narrow_i32, int32_t, int64_t, x)
DTF_MAP1(narrow_i64, int64_t, int64_t, x)
DTF_MAP1(narrow_u8, uint8_t, int64_t, x)
DTF_MAP2(divide_f32, float, float, x / y)
DTF_MAP2(divide_i64, int64_t, int64_t, x / y)
DTF_MAP1(spread, float, float, x)
DTF_MAP2(mark_maximum, float, float, x == y)
DTF_MAP3(share_among_ties, float, float, float, x / y * z)
// clang-format on

typedef struct {
    const folder *first, *later;
} reducer;

static const reducer sums[] = {{&sum_f32, &sum_f32}, {&sum_i32, &sum_i64}, {&sum_i64, &sum_i64}, {&sum_u8, &sum_i64}};
static const reducer maxima[] = {{&max_f32, &max_f32}, {&max_i32, &max_i64}, {&max_i64, &max_i64}, {&max_u8, &max_i64}};
static const reducer products[] = {
    {&prod_f32, &prod_f32}, {&prod_i32, &prod_i64}, {&prod_i64, &prod_i64}, {&prod_u8, &prod_i64}};

typedef struct {
    int64_t outer, length, inner;
    int64_t chunk, chunks, strips;
    const folder *fold;
    const char *in;
    char *out;
    size_t in_size, out_size;
} pass;

static void fold_units(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const pass *p = context;
    if (p->inner == 1 && p->chunks == 1) {
        p->fold->rows(p->out + (size_t)begin * p->out_size, p->in + (size_t)(begin * p->length) * p->in_size,
                      end - begin, p->length);
        return;
    }
    for (int64_t unit = begin; unit < end; unit++) {
        int64_t result = unit / p->strips, column = unit % p->strips * STRIP_COLUMNS;
        int64_t first = result % p->chunks * p->chunk, length = DTF_MIN(p->chunk, p->length - first);
        const char *in = p->in + (size_t)((result / p->chunks * p->length + first) * p->inner + column) * p->in_size;
        char *out = p->out + (size_t)(result * p->inner + column) * p->out_size;
        if (p->inner == 1)
            p->fold->rows(out, in, 1, length);
        else
            p->fold->columns(out, in, length, DTF_MIN(STRIP_COLUMNS, p->inner - column), p->inner);
    }
}

// Plans a pass over the longest run of adjacent axes that `shape` still has to lose, and updates `shape`.
static pass next_pass(dtf_shape *shape, const dtf_shape *kept) {
    int from = 0, to = 0;
    for (int axis = 0, start = 0; axis < shape->rank; axis++) {
        if (dtf_aligned_dim(kept, shape->rank, axis) != 1) {
            start = axis + 1;
        } else if (dtf_shape_span(shape, start, axis + 1) > dtf_shape_span(shape, from, to)) {
            from = start;
            to = axis + 1;
        }
    }
    pass p = {.outer = dtf_shape_span(shape, 0, from),
              .length = dtf_shape_span(shape, from, to),
              .inner = dtf_shape_span(shape, to, shape->rank)};
    p.chunk = p.inner == 1 ? DTF_FOLD_RUN : CHUNK_ROWS;
    p.chunks = dtf_ceil_div(p.length, p.chunk);
    p.strips = dtf_ceil_div(p.inner, STRIP_COLUMNS);
    for (int axis = from; axis < to; axis++)
        shape->dims[axis] = axis == from ? p.chunks : 1;
    return p;
}

// Folds `x` down to `kept`, which broadcasts to it. `totals` gets the result: float32 in the memory that it comes with,
// or int64 in scratch.
static dtf_status fold_to(dtf_call *call, reducer how, const dtf_tensor *x, const dtf_shape *kept, dtf_tensor *totals) {
    bool real = x->spec.dtype == DTF_FLOAT32;
    int64_t count = dtf_shape_count(kept);
    totals->spec.dtype = real ? DTF_FLOAT32 : DTF_INT64;
    if (count == 0)
        return DTF_OK;
    dtf_shape shape = x->spec.shape;
    bool empty = dtf_shape_count(&shape) == 0;
    pass p = empty ? (pass){.outer = count, .inner = 1, .chunks = 1, .strips = 1} : next_pass(&shape, kept);
    int64_t left = p.outer * p.chunks * p.inner;

    // Passes write to the two halves of scratch in turn.
    size_t size = dtf_dtype_size(totals->spec.dtype), half = (size_t)left * size;
    void *scratch = NULL;
    if (!real || left > count)
        DTF_TRY(dtf_cpu_scratch(call, 2 * half, &scratch));
    const char *in = empty ? totals->data : x->data;
    for (size_t turn = 0;; turn++) {
        p.fold = turn ? how.later : how.first;
        p.in = in;
        p.in_size = turn ? size : dtf_dtype_size(x->spec.dtype);
        p.out = real && left == count ? totals->data : (char *)scratch + turn % 2 * half;
        p.out_size = size;
        int64_t grain = dtf_cpu_grain(DTF_MIN(p.chunk, p.length) * DTF_MIN(p.inner, STRIP_COLUMNS));
        dtf_parallel_for(call->team, p.outer * p.chunks * p.strips, grain, fold_units, &p);
        if (left == count)
            break;
        in = p.out;
        p = next_pass(&shape, kept);
        left = dtf_shape_count(&shape);
    }
    totals->data = p.out;
    return DTF_OK;
}

static int64_t terms_per_result(const dtf_shape *shape, const dtf_shape *kept) {
    return dtf_shape_count(shape) / DTF_MAX(dtf_shape_count(kept), 1);
}

// `out` = `x` / `divisor`, where `x` broadcasts. The mean of no integers is 0.
static void divide(dtf_team team, const dtf_tensor *x, int64_t divisor, const dtf_tensor *out) {
    bool real = x->spec.dtype == DTF_FLOAT32;
    float real_divisor = (float)divisor;
    int64_t whole_divisor = DTF_MAX(divisor, 1);
    dtf_tensor operands[] = {*x, {.spec.dtype = x->spec.dtype, .data = real ? (void *)&real_divisor : &whole_divisor}};
    dtf_cpu_map(team, real ? divide_f32 : divide_i64, DTF_MAP_CHEAP, operands, 2, out);
}

static dtf_status reduce(dtf_call *call, const reducer *by_dtype, bool mean) {
    static dtf_map_fn *const narrow[] = {[DTF_INT32] = narrow_i32, [DTF_INT64] = narrow_i64, [DTF_UINT8] = narrow_u8};
    const dtf_tensor *x = call->inputs;
    dtf_shape kept = dtf_reduce_kept_shape(call->params, &x->spec.shape);
    dtf_tensor totals = call->outputs[0];
    DTF_TRY(fold_to(call, by_dtype[x->spec.dtype], x, &kept, &totals));
    if (mean)
        divide(call->team, &totals, terms_per_result(&x->spec.shape, &kept), &totals);
    if (x->spec.dtype != DTF_FLOAT32)
        dtf_cpu_map(call->team, narrow[x->spec.dtype], DTF_MAP_CHEAP, &totals, 1, call->outputs);
    return DTF_OK;
}

static dtf_status run_sum(dtf_call *call) {
    return reduce(call, sums, false);
}

static dtf_status run_mean(dtf_call *call) {
    return reduce(call, sums, true);
}

static dtf_status run_max(dtf_call *call) {
    return reduce(call, maxima, false);
}

static dtf_status run_prod(dtf_call *call) {
    return reduce(call, products, false);
}

static dtf_status run_l2_loss(dtf_call *call) {
    dtf_tensor *loss = call->outputs;
    DTF_TRY(fold_to(call, (reducer){&sum_squares, &sum_f32}, call->inputs, &loss->spec.shape, loss));
    *(float *)loss->data /= 2;
    return DTF_OK;
}

static dtf_status run_sum_like(dtf_call *call) {
    const dtf_tensor *x = call->inputs;
    dtf_tensor *y = call->outputs;
    if (dtf_shape_count(&x->spec.shape) != dtf_shape_count(&y->spec.shape))
        return fold_to(call, sums[DTF_FLOAT32], x, &y->spec.shape, y);
    dtf_cpu_copy(call->team, y->data, x->data, dtf_spec_bytes(&y->spec));
    return DTF_OK;
}

// A gradient op's reduced tensor, shaped so that it broadcasts to output 0.
static dtf_tensor with_kept_axes(const dtf_call *call, dtf_tensor reduced) {
    reduced.spec.shape = dtf_reduce_kept_shape(call->params, &call->outputs[0].spec.shape);
    return reduced;
}

static dtf_status run_sum_grad(dtf_call *call) {
    dtf_tensor dy = with_kept_axes(call, call->inputs[0]);
    dtf_cpu_map(call->team, spread, DTF_MAP_CHEAP, &dy, 1, call->outputs);
    return DTF_OK;
}

static dtf_status run_mean_grad(dtf_call *call) {
    dtf_tensor dy = with_kept_axes(call, call->inputs[0]);
    divide(call->team, &dy, terms_per_result(&call->outputs[0].spec.shape, &dy.spec.shape), call->outputs);
    return DTF_OK;
}

static dtf_status run_max_grad(dtf_call *call) {
    const dtf_tensor *dx = call->outputs;
    dtf_tensor dy = with_kept_axes(call, call->inputs[0]), y = with_kept_axes(call, call->inputs[2]);
    dtf_tensor ties = with_kept_axes(call, call->outputs[1]);
    dtf_cpu_map(call->team, mark_maximum, DTF_MAP_CHEAP, (dtf_tensor[]){call->inputs[1], y}, 2, dx);
    DTF_TRY(fold_to(call, sums[DTF_FLOAT32], dx, &ties.spec.shape, &ties));
    dtf_cpu_map(call->team, share_among_ties, DTF_MAP_CHEAP, (dtf_tensor[]){*dx, ties, dy}, 3, dx);
    return DTF_OK;
}

typedef struct {
    const void *in;
    int64_t *out;
    int64_t length, inner, strips;
} search;

// As in NumPy, the first NaN counts as the maximum.
#define ARGMAX(suffix, Item, IS_NAN) \
    DTF_VECTORIZED(void, argmax_##suffix, (void *context, int part, int64_t begin, int64_t end), \
                   (context, part, begin, end)) { \
        (void)part; \
        const search s = *(const search *)context; \
        for (int64_t row = begin; s.inner == 1 && row < end; row++) { \
            const Item *a = (const Item *)s.in + row * s.length; \
            Item best = (Item)max_##suffix##_run(a, NULL, s.length); \
            int64_t found = s.length; \
            for (int64_t i = 0; i < s.length; i++) { \
                int64_t candidate = ((a[i] == best) | IS_NAN(a[i])) ? i : s.length; \
                found = DTF_MIN(found, candidate); \
            } \
            s.out[row] = found; \
        } \
        for (int64_t unit = begin; s.inner > 1 && unit < end; unit++) { \
            int64_t outer = unit / s.strips, column = unit % s.strips * STRIP_COLUMNS; \
            int64_t columns = DTF_MIN(STRIP_COLUMNS, s.inner - column), *found = s.out + outer * s.inner + column; \
            const Item *a = (const Item *)s.in + outer * s.length * s.inner + column; \
            Item best[STRIP_COLUMNS]; \
            for (int64_t i = 0; i < columns; i++) { \
                best[i] = a[i]; \
                found[i] = 0; \
            } \
            for (int64_t row = 1; row < s.length; row++) { \
                DTF_SIMD_LOOP \
                for (int64_t i = 0; i < columns; i++) { \
                    Item x = a[row * s.inner + i], old = best[i]; \
                    int better = !(x <= old) & !IS_NAN(old); \
                    best[i] = better ? x : old; \
                    found[i] = better ? row : found[i]; \
                } \
            } \
        } \
    }

#define REAL_NAN(x) ((x) != (x))
#define NEVER_NAN(x) 0

// clang-format off
ARGMAX(f32, float, REAL_NAN)
ARGMAX(i32, int32_t, NEVER_NAN)
ARGMAX(i64, int64_t, NEVER_NAN)
ARGMAX(u8, uint8_t, NEVER_NAN)
// clang-format on

static dtf_status run_argmax(dtf_call *call) {
    static dtf_range_fn *const loops[] = {DTF_NUMBER_LOOPS(argmax)};
    const dtf_argmax_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    int axis = dtf_axis_index(params->axis, shape->rank);
    int64_t inner = dtf_shape_span(shape, axis + 1, shape->rank);
    search s = {call->inputs[0].data, call->outputs[0].data, shape->dims[axis], inner,
                dtf_ceil_div(inner, STRIP_COLUMNS)};
    dtf_parallel_for(call->team, dtf_shape_span(shape, 0, axis) * s.strips,
                     dtf_cpu_grain(s.length * DTF_MIN(inner, STRIP_COLUMNS)), loops[call->inputs[0].spec.dtype], &s);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_reduce_kernels[] = {
    {"Sum", .run = run_sum},
    {"Mean", .run = run_mean},
    {"Max", .run = run_max},
    {"ArgMax", .run = run_argmax},
    {"L2Loss", .run = run_l2_loss},
    {"SumLike", .run = run_sum_like},
    {"SumGrad", .run = run_sum_grad},
    {"MeanGrad", .run = run_mean_grad},
    {"MaxGrad", .run = run_max_grad},
    {"Prod", .run = run_prod},
    {0},
};
