// Optimizer updates. Work goes block by block, so that summing, clipping, updating and averaging read memory once.
#include "cpu/apply.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/rows.h"
#include "ops/update.h"

enum { BLOCK = 512 };

typedef struct {
    float *variable, *slots[DTF_MAX_SLOTS], *ema;
    int slot_count;
    dtf_update update;

    const dtf_tensor *terms; // the gradient is their sum
    int term_count;
    dtf_gradient_rule rule;
    int scale_exponent; // the rest of a scale that is too small for the rule
    int64_t offset;

    const int64_t *ids; // NULL for a dense gradient
    int64_t width;
    const uint64_t *touched; // a bit a row
    dtf_other_rows other_rows;

    float *prepared;
    double *squares; // a sum for each part of the loop
} job;

// Elements [from, from + n) of the gradient, which belong to the variable's elements from `at`.
DTF_INLINE const float *gradient_block(const job *j, int64_t from, int64_t at, int64_t n, float *block) {
    const float *g = (const float *)j->terms[0].data + from, *w = j->variable + at;
    const dtf_gradient_rule rule = j->rule;
    for (int t = 1; t < j->term_count; t++, g = block) {
        const float *term = (const float *)j->terms[t].data + from;
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            block[i] = g[i] + term[i];
    }
    if (rule.l2 != 0) {
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            block[i] = g[i] + rule.l2 * w[i];
        g = block;
    }
    if (rule.clip_value < INFINITY || rule.scale != 1) {
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            block[i] = dtf_clip(g[i], rule.clip_value) * rule.scale;
        g = block;
    }
    if (j->scale_exponent) {
        for (int64_t i = 0; i < n; i++)
            block[i] = ldexpf(g[i], j->scale_exponent);
        g = block;
    }
    return g;
}

#define UPDATE_EACH(formula, ...) \
    DTF_SIMD_LOOP \
    for (int64_t i = 0; i < n; i++) \
    w[i] = formula(u, dtf_decay_weight(u, w[i]), __VA_ARGS__)
#define SLOT(index) (slots[index] + at + i)

DTF_INLINE void update_block(const job *j, const dtf_update *u, const float *g, int64_t at, int64_t n) {
    float *w = j->variable + at, *const slots[] = {j->slots[0], j->slots[1], j->slots[2]};
    if (u->type == DTF_SGD) {
        UPDATE_EACH(dtf_sgd, g[i]);
    } else if (u->type == DTF_ADAM) {
        UPDATE_EACH(dtf_adam, g[i], SLOT(0), SLOT(1));
    } else if (u->type == DTF_ADAGRAD) {
        UPDATE_EACH(dtf_adagrad, g[i], SLOT(0));
    } else if (u->use_nesterov) {
        UPDATE_EACH(dtf_nesterov, g[i], SLOT(0));
    } else if (u->type == DTF_MOMENTUM) {
        UPDATE_EACH(dtf_momentum, g[i], SLOT(0));
    } else if (u->centered) {
        UPDATE_EACH(dtf_centered_rmsprop, g[i], SLOT(0), SLOT(1), SLOT(2));
    } else if (u->type == DTF_RMSPROP) {
        UPDATE_EACH(dtf_rmsprop, g[i], SLOT(0), SLOT(1), 0);
    } else if (u->power == 0.5f) {
        UPDATE_EACH(dtf_ftrl, g[i], SLOT(0), SLOT(1), true);
    } else {
        UPDATE_EACH(dtf_ftrl, g[i], SLOT(0), SLOT(1), false);
    }
}

DTF_INLINE void average_block(const job *j, int64_t at, int64_t n) {
    if (!j->ema)
        return;
    const float *w = j->variable + at, share = j->update.ema_share;
    float *ema = j->ema + at;
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++)
        ema[i] = dtf_move_toward(ema[i], w[i], share);
}

DTF_VECTORIZED(void, apply_span, (const job *j, int64_t from, int64_t at, int64_t count), (j, from, at, count)) {
    const dtf_update update = j->update;
    _Alignas(64) float block[BLOCK];
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t n = DTF_MIN(count - done, BLOCK);
        update_block(j, &update, gradient_block(j, from + done, at + done, n, block), at + done, n);
        average_block(j, at + done, n);
    }
}

// For elements without a gradient. Their averages follow them in any case.
DTF_VECTORIZED(void, coast_span, (const job *j, int64_t at, int64_t count), (j, at, count)) {
    static const _Alignas(64) float zeros[BLOCK];
    const dtf_update update = j->update;
    for (int64_t end = at + count; at < end; at += BLOCK) {
        int64_t n = DTF_MIN(end - at, BLOCK);
        if (j->other_rows == DTF_OTHER_ROWS_UPDATE) {
            update_block(j, &update, zeros, at, n);
        } else if (j->other_rows == DTF_OTHER_ROWS_COAST) {
            float *w = j->variable + at, *m = j->slots[0] + at, *v = j->slots[1] + at;
            DTF_SIMD_LOOP
            for (int64_t i = 0; i < n; i++)
                w[i] = dtf_adam(&update, w[i], 0, m + i, v + i);
        }
        average_block(j, at, n);
    }
}

// Returns the sum of the squares.
DTF_VECTORIZED(double, prepare_span, (const job *j, int64_t from, int64_t at, int64_t count), (j, from, at, count)) {
    _Alignas(64) float block[BLOCK];
    double lanes[DTF_LANES] = {0}, total = 0;
    for (int64_t done = 0; done < count; done += BLOCK) {
        int64_t n = DTF_MIN(count - done, BLOCK), i = 0;
        const float *g = gradient_block(j, from + done, at + done, n, block);
        for (; i + DTF_LANES <= n; i += DTF_LANES) {
            DTF_SIMD_LOOP
            for (int lane = 0; lane < DTF_LANES; lane++)
                lanes[lane] += (double)g[i + lane] * g[i + lane];
        }
        for (; i < n; i++)
            total += (double)g[i] * g[i];
        if (g != j->prepared + from + done)
            memcpy(j->prepared + from + done, g, (size_t)n * sizeof *g);
    }
    for (int lane = 0; lane < DTF_LANES; lane++)
        total += lanes[lane];
    return total;
}

static void apply_elements(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const job *j = context;
    apply_span(j, begin, j->offset + begin, end - begin);
}

DTF_INLINE void prefetch_row(const job *j, const float *table, int64_t id) {
    dtf_prefetch_row(table + id * j->width, j->width * (int64_t)sizeof(float));
}

// A row is mostly a vector or two, which a loop of unknown length would take longer to set up than to run.
DTF_INLINE void apply_row(const job *j, const dtf_update *update, int64_t from, int64_t at) {
    _Alignas(64) float block[DTF_LANES];
    int64_t done = 0;
    for (; done + DTF_LANES <= j->width; done += DTF_LANES) {
        update_block(j, update, gradient_block(j, from + done, at + done, DTF_LANES, block), at + done, DTF_LANES);
        average_block(j, at + done, DTF_LANES);
    }
    if (done < j->width)
        apply_span(j, from + done, at + done, j->width - done);
}

DTF_VECTORIZED(void, apply_rows_by_id, (const job *j, int64_t begin, int64_t end), (j, begin, end)) {
    const dtf_update update = j->update;
    for (int64_t i = begin; i < end; i++) {
        if (i + DTF_ROWS_AHEAD < end) {
            prefetch_row(j, j->variable, j->ids[i + DTF_ROWS_AHEAD]);
            for (int slot = 0; slot < j->slot_count; slot++)
                prefetch_row(j, j->slots[slot], j->ids[i + DTF_ROWS_AHEAD]);
        }
        apply_row(j, &update, i * j->width, j->ids[i] * j->width);
    }
}

static void apply_listed_rows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    apply_rows_by_id(context, begin, end);
}

// The first touched row in [row, end), or `end`.
static int64_t next_touched(const uint64_t *touched, int64_t row, int64_t end) {
    for (; row < end; row = (row | 63) + 1)
        if (touched[row / 64] >> row % 64)
            return DTF_MIN(row + __builtin_ctzll(touched[row / 64] >> row % 64), end);
    return end;
}

static void coast_other_rows(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const job *j = context;
    while (begin < end) {
        int64_t stop = next_touched(j->touched, begin, end);
        coast_span(j, begin * j->width, (stop - begin) * j->width);
        begin = stop + 1;
    }
}

static void prepare_part(void *context, int part, int64_t begin, int64_t end) {
    const job *j = context;
    double squares = j->ids ? 0 : prepare_span(j, begin, j->offset + begin, end - begin);
    for (int64_t i = begin; j->ids && i < end; i++) {
        if (j->rule.l2 != 0 && i + DTF_ROWS_AHEAD < end)
            prefetch_row(j, j->variable, j->ids[i + DTF_ROWS_AHEAD]);
        squares += prepare_span(j, i * j->width, j->ids[i] * j->width, j->width);
    }
    j->squares[part] = squares;
}

static job job_of(const dtf_call *call) {
    const dtf_apply_params *params = call->params;
    dtf_wide scale = params->scale_input ? *(const dtf_wide *)call->inputs[params->scale_input].data : dtf_wide_of(1);
    job j = {
        .variable = call->inputs[0].data,
        .ema = params->ema_input ? call->inputs[params->ema_input].data : NULL,
        .slot_count = params->slot_count,
        .update = dtf_update_at(params, call->step, call->earlier_steps),
        .terms = call->inputs + params->gradient_input,
        .term_count = call->input_count - params->gradient_input,
        .rule = dtf_gradient_rule_of(params, scale.value),
        .scale_exponent = (int)scale.exponent,
        .offset = params->offset,
    };
    for (int slot = 0; slot < params->slot_count && !params->admission.dim; slot++)
        j.slots[slot] = call->inputs[1 + slot].data;
    return j;
}

// --- Records

static job job_for_records(const dtf_call *call) {
    const dtf_apply_params *params = call->params;
    job j = job_of(call);
    j.terms++;
    j.term_count--;
    j.width = params->admission.dim;
    j.other_rows = params->other_rows;
    return j;
}

DTF_INLINE void aim_at(job *j, const dtf_record_layout *layout, float *record) {
    j->variable = record;
    for (int slot = 0; slot < DTF_MAX_SLOTS; slot++)
        j->slots[slot] = record + layout->slots[slot] * j->width;
    j->ema = layout->ema ? record + layout->ema * j->width : NULL;
}

DTF_VECTORIZED(void, update_records,
               (job * j, const dtf_record_layout *layout, float *const *records, int64_t begin, int64_t end),
               (j, layout, records, begin, end)) {
    const dtf_update update = j->update;
    int64_t stride = j->terms->spec.shape.dims[1], bytes = (1 + j->slot_count) * j->width * (int64_t)sizeof(float);
    for (int64_t i = begin; i < end; i++) {
        if (i + DTF_ROWS_AHEAD < end && records[i + DTF_ROWS_AHEAD])
            dtf_prefetch_row(records[i + DTF_ROWS_AHEAD], bytes);
        if (!records[i])
            continue;
        aim_at(j, layout, records[i]);
        apply_row(j, &update, i * stride, 0);
    }
}

void dtf_cpu_update_records(const dtf_call *call, const dtf_record_layout *layout, float *const *records, int64_t begin,
                            int64_t end) {
    job j = job_for_records(call);
    update_records(&j, layout, records, begin, end);
}

void dtf_cpu_coast_records(const dtf_call *call, const dtf_record_layout *layout, float *const *records,
                           int64_t count) {
    job j = job_for_records(call);
    for (int64_t i = 0; i < count; i++) {
        if (!records[i])
            continue;
        aim_at(&j, layout, records[i]);
        coast_span(&j, 0, j.width);
    }
}

double dtf_cpu_prepare_records(const dtf_call *call, float *const *records, int64_t first, int64_t count) {
    job j = job_for_records(call);
    j.prepared = call->outputs[0].data;
    int64_t stride = j.terms->spec.shape.dims[1];
    if (j.prepared != j.terms->data)
        memcpy(j.prepared + first * stride, (const float *)j.terms->data + first * stride,
               (size_t)(count * stride) * sizeof(float));
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        j.variable = records[i];
        squares += records[i] ? prepare_span(&j, (first + i) * stride, 0, j.width) : 0;
    }
    return squares;
}

// --- Kernels

// Takes the first term as the ids of the second's rows, and checks them all before anything changes.
static dtf_status take_ids(const dtf_call *call, job *j, int64_t *count) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    *count = j->terms[0].spec.shape.dims[0];
    j->ids = j->terms[0].data;
    j->width = dtf_shape_span(shape, 1, shape->rank);
    j->term_count--;
    return dtf_check_ids(j->terms++, shape->dims[0]);
}

static int64_t term_size(const job *j) {
    return dtf_shape_count(&j->terms[0].spec.shape);
}

static dtf_status apply(dtf_call *call) {
    job j = job_of(call);
    dtf_parallel_for(call->team, term_size(&j), dtf_cpu_grain(j.term_count + j.slot_count), apply_elements, &j);
    return DTF_OK;
}

// An increment is a step of SGD at a rate of -1, to the bit.
static dtf_status apply_increment(dtf_call *call) {
    job j = job_of(call);
    j.update.rate = -1;
    dtf_parallel_for(call->team, term_size(&j), dtf_cpu_grain(j.term_count), apply_elements, &j);
    return DTF_OK;
}

static dtf_status mark_touched(dtf_call *call, job *j, int64_t count) {
    size_t bytes = (size_t)dtf_ceil_div(dtf_spec_rows(&call->inputs[0].spec), 64) * sizeof(uint64_t);
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, bytes, &scratch));
    uint64_t *touched = memset(scratch, 0, bytes);
    for (int64_t i = 0; i < count; i++)
        touched[j->ids[i] / 64] |= UINT64_C(1) << j->ids[i] % 64;
    j->touched = touched;
    return DTF_OK;
}

static dtf_status apply_rows(dtf_call *call) {
    const dtf_apply_params *params = call->params;
    job j = job_of(call);
    int64_t count;
    DTF_TRY(take_ids(call, &j, &count));
    if (j.width == 0)
        return DTF_OK;
    j.other_rows = params->other_rows;
    if (j.other_rows != DTF_OTHER_ROWS_STAY || j.ema) {
        DTF_TRY(mark_touched(call, &j, count));
        dtf_parallel_for(call->team, dtf_spec_rows(&call->inputs[0].spec), dtf_cpu_grain(j.width), coast_other_rows,
                         &j);
    }
    dtf_parallel_for(call->team, count, dtf_cpu_grain(j.width + DTF_ROW_COST), apply_listed_rows, &j);
    return DTF_OK;
}

static dtf_status prepare(dtf_call *call, job *j, int64_t count, int64_t grain) {
    int parts = term_size(j) ? dtf_parallel_parts(call->team, count, grain) : 0;
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)DTF_MAX(call->team.width, 1) * sizeof(double), &scratch));
    j->squares = scratch;
    j->prepared = call->outputs[0].data;
    if (parts)
        dtf_parallel_for(call->team, count, grain, prepare_part, j);
    double total = 0;
    for (int part = 0; part < parts; part++)
        total += j->squares[part];
    *(dtf_wide *)call->outputs[1].data = dtf_wide_of(total);
    return DTF_OK;
}

static dtf_status prepare_gradient(dtf_call *call) {
    job j = job_of(call);
    return prepare(call, &j, term_size(&j), dtf_cpu_grain(j.term_count));
}

static dtf_status prepare_rows(dtf_call *call) {
    job j = job_of(call);
    int64_t count;
    DTF_TRY(take_ids(call, &j, &count));
    return prepare(call, &j, count, dtf_cpu_grain(j.width + DTF_ROW_COST));
}

static dtf_status clip_scale(dtf_call *call) {
    const dtf_clip_scale_params *params = call->params;
    double squares = 0;
    for (int i = 0; i < call->input_count; i++)
        squares += dtf_wide_number(*(const dtf_wide *)call->inputs[i].data);
    *(dtf_wide *)call->outputs[0].data = dtf_clip_scale(squares, params->clip_norm);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_apply_kernels[] = {
    {.op = "Apply", .run = apply},
    {.op = "ApplyRows", .run = apply_rows},
    {.op = "ApplyIncrement", .run = apply_increment},
    {.op = "PrepareGradient", .run = prepare_gradient},
    {.op = "PrepareRows", .run = prepare_rows},
    {.op = "ClipScale", .run = clip_scale},
    {0},
};
