#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/fold.h"
#include "ops/norm.h"

// Float sums run over this many rows before they join the double ones.
enum { ROWS_A_SUM = 64, ROW_COST = 4 };

typedef struct {
    const float *x, *scale;
    const float *offset, *dy; // one or the other
    float *out;
    int64_t width;
    float epsilon;
    char *sums; // for each part of the loop
} rows;

DTF_LONG_SUM(sum_of, a[i])
DTF_LONG_SUM(dot_product, a[i] * b[i])

// Writes x less its mean, and returns the factor that makes the variance 1.
DTF_INLINE float centre(const float *x, int64_t n, float epsilon, float *centred) {
    float mean = sum_of(x, x, n) / (float)n;
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++)
        centred[i] = x[i] - mean;
    return 1 / sqrtf(dot_product(centred, centred, n) / (float)n + epsilon);
}

DTF_VECTORIZED(void, normalize, (const rows *r, int64_t begin, int64_t end), (r, begin, end)) {
    const float *scale = r->scale, *offset = r->offset;
    for (int64_t row = begin, n = r->width; row < end; row++) {
        float *y = r->out + row * n, factor = centre(r->x + row * n, n, r->epsilon, y);
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            y[i] = y[i] * factor * scale[i] + offset[i];
    }
}

static void normalize_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    normalize(context, begin, end);
}

// `sums` has three rows: the gradients of the scale and the offset, which are added to, and a spare one.
DTF_VECTORIZED(void, differentiate, (const rows *r, int64_t begin, int64_t end, float *sums), (r, begin, end, sums)) {
    const float *scale = r->scale;
    for (int64_t row = begin, n = r->width; row < end; row++) {
        const float *dy = r->dy + row * n;
        float *dx = r->out + row * n, *normal = sums + 2 * n, factor = centre(r->x + row * n, n, r->epsilon, normal);
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++) {
            normal[i] *= factor;
            sums[i] += dy[i] * normal[i];
            sums[n + i] += dy[i];
            dx[i] = dy[i] * scale[i];
        }
        float level = sum_of(dx, dx, n) / (float)n, slope = dot_product(dx, normal, n) / (float)n;
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            dx[i] = factor * (dx[i] - level - normal[i] * slope);
    }
}

// A part has two rows of doubles and then three of floats, on cache lines of its own.
static size_t part_bytes(const rows *r) {
    return (size_t)dtf_ceil_div(r->width * (int64_t)(2 * sizeof(double) + 3 * sizeof(float)), 64) * 64;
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
