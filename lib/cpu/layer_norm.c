#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/norm.h"

// Float sums run over this many rows before they join the double ones.
enum { ROWS_A_SUM = 64, ROW_COST = 4 };

// The sum of `term` over i in [0, n).
#define ROW_SUM(n, term) \
    ({ \
        float lanes[DTF_LANES] = {0}, total = 0; \
        int64_t whole = (n) / DTF_LANES * DTF_LANES; \
        for (int64_t at = 0; at < whole; at += DTF_LANES) { \
            DTF_SIMD_LOOP \
            for (int lane = 0; lane < DTF_LANES; lane++) { \
                int64_t i = at + lane; \
                lanes[lane] += (term); \
            } \
        } \
        for (int64_t i = whole; i < (n); i++) \
            total += (term); \
        total + fold_lanes(lanes); \
    })

DTF_INLINE float fold_lanes(const float lanes[DTF_LANES]) {
    float quarter[4];
    for (int i = 0; i < 4; i++)
        quarter[i] = (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]);
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

typedef struct {
    const float *x, *scale;
    const float *offset, *dy; // one or the other
    float *out;
    int64_t width;
    float epsilon;
    char *sums; // for each part of the loop
} rows;

DTF_INLINE float inverse_stddev(const float *x, int64_t n, float epsilon, float *mean) {
    float centre = *mean = ROW_SUM(n, x[i]) / (float)n;
    return 1 / sqrtf(ROW_SUM(n, (x[i] - centre) * (x[i] - centre)) / (float)n + epsilon);
}

DTF_VECTORIZED(void, normalize, (const rows *r, int64_t begin, int64_t end), (r, begin, end)) {
    const float *scale = r->scale, *offset = r->offset;
    for (int64_t row = begin, n = r->width; row < end; row++) {
        const float *x = r->x + row * n;
        float *y = r->out + row * n, mean, factor = inverse_stddev(x, n, r->epsilon, &mean);
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            y[i] = (x[i] - mean) * factor * scale[i] + offset[i];
    }
}

static void normalize_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    normalize(context, begin, end);
}

// Adds to the gradients of the scale and then the offset, in `sums`.
DTF_VECTORIZED(void, differentiate, (const rows *r, int64_t begin, int64_t end, float *sums), (r, begin, end, sums)) {
    const float *scale = r->scale;
    for (int64_t row = begin, n = r->width; row < end; row++) {
        const float *x = r->x + row * n, *dy = r->dy + row * n;
        float *dx = r->out + row * n, mean, factor = inverse_stddev(x, n, r->epsilon, &mean);
        float level = ROW_SUM(n, dy[i] * scale[i]) / (float)n;
        float slope = ROW_SUM(n, dy[i] * scale[i] * (x[i] - mean)) * factor / (float)n;
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++) {
            float normal = (x[i] - mean) * factor, g = dy[i];
            sums[i] += g * normal;
            sums[n + i] += g;
            dx[i] = factor * (g * scale[i] - level - normal * slope);
        }
    }
}

// A part has 2 × width doubles, then as many floats, on cache lines of its own.
static size_t part_bytes(const rows *r) {
    return (size_t)dtf_ceil_div(2 * r->width * (int64_t)(sizeof(double) + sizeof(float)), 64) * 64;
}

static double *part_sums(const rows *r, int part) {
    return (double *)(r->sums + (size_t)part * part_bytes(r));
}

static void differentiate_part(void *context, int part, int64_t begin, int64_t end) {
    const rows *r = context;
    double *totals = memset(part_sums(r, part), 0, part_bytes(r));
    float *recent = (float *)(totals + 2 * r->width);
    for (; begin < end; begin += ROWS_A_SUM) {
        differentiate(r, begin, DTF_MIN(begin + ROWS_A_SUM, end), recent);
        for (int64_t i = 0; i < 2 * r->width; i++) {
            totals[i] += recent[i];
            recent[i] = 0;
        }
    }
}

static rows rows_of(const dtf_call *call, int64_t *count) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    *count = dtf_shape_span(shape, 0, shape->rank - 1);
    return (rows){
        .x = call->inputs[0].data,
        .scale = call->inputs[1].data,
        .out = call->outputs[0].data,
        .width = shape->dims[shape->rank - 1],
        .epsilon = (float)((const dtf_norm_params *)call->params)->epsilon,
    };
}

static dtf_status layer_norm(dtf_call *call) {
    int64_t count;
    rows r = rows_of(call, &count);
    r.offset = call->inputs[2].data;
    if (r.width)
        dtf_parallel_for(call->team, count, dtf_cpu_grain(ROW_COST * r.width), normalize_part, &r);
    return DTF_OK;
}

static dtf_status layer_norm_grad(dtf_call *call) {
    int64_t count;
    rows r = rows_of(call, &count);
    if (r.width == 0)
        return DTF_OK;
    int64_t grain = dtf_cpu_grain(ROW_COST * r.width);
    int parts = dtf_parallel_parts(call->team, count, grain);
    void *scratch;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)parts * part_bytes(&r), &scratch));
    r.sums = scratch;
    r.dy = call->inputs[2].data;
    dtf_parallel_for(call->team, count, grain, differentiate_part, &r);
    for (int64_t i = 0; i < 2 * r.width; i++) {
        double total = 0;
        for (int part = 0; part < parts; part++)
            total += part_sums(&r, part)[i];
        ((float *)call->outputs[1 + i / r.width].data)[i % r.width] = (float)total;
    }
    return DTF_OK;
}

const dtf_kernel dtf_cpu_layer_norm_kernels[] = {
    {.op = "LayerNorm", .run = layer_norm},
    {.op = "LayerNormGrad", .run = layer_norm_grad},
    {0},
};
