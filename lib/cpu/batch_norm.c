// Both directions are two passes: sums for each channel, then a linear map for each channel. Moments is the first pass
// alone. To fill the vectors when channels are few, the passes see the tensor as wide rows, called tiles, in which the
// channels repeat.
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "ops/moments.h"
#include "ops/norm.h"

enum { TILES_AT_ONCE = 4 };

typedef struct {
    const float *x;
    const float *u; // x again, or dy
    float *out;
    int64_t count, channels, tile;
    int64_t tiles, grain;
    int parts;

    // For each part of the loop, a tile of the sums of u and one of u × x. Doubles, since their difference is needed.
    double *sums;
    // Tiles: out = (x - mean) × slope + level, plus u × gain in the gradient.
    float *mean, *slope, *level, *gain;
} passes;

DTF_INLINE void add_tiles(const passes *p, int64_t first, int tiles, int64_t n, double *sums) {
    const float *x = p->x + first, *u = p->u + first;
    int64_t tile = p->tile;
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++) {
        double plain = sums[i], product = sums[tile + i];
        for (int t = 0; t < tiles; t++) {
            plain += u[t * tile + i];
            product += (double)u[t * tile + i] * x[t * tile + i];
        }
        sums[i] = plain;
        sums[tile + i] = product;
    }
}

DTF_VECTORIZED(void, sum_span, (const passes *p, int64_t at, int64_t end, double *sums), (p, at, end, sums)) {
    for (; at + TILES_AT_ONCE * p->tile <= end; at += TILES_AT_ONCE * p->tile)
        add_tiles(p, at, TILES_AT_ONCE, p->tile, sums);
    for (; at < end; at += p->tile)
        add_tiles(p, at, 1, DTF_MIN(p->tile, end - at), sums);
}

static void sum_part(void *context, int part, int64_t begin, int64_t end) {
    const passes *p = context;
    double *sums = memset(p->sums + 2 * p->tile * part, 0, 2 * (size_t)p->tile * sizeof(double));
    sum_span(p, begin * p->tile, DTF_MIN(end * p->tile, p->count), sums);
}

DTF_VECTORIZED(void, map_span, (const passes *p, int64_t at, int64_t end), (p, at, end)) {
    const float *mean = p->mean, *slope = p->slope, *level = p->level, *gain = p->gain;
    for (; at < end; at += p->tile) {
        const float *x = p->x + at, *u = p->u + at;
        float *out = p->out + at;
        int64_t n = DTF_MIN(p->tile, end - at);
        if (gain) {
            DTF_SIMD_LOOP
            for (int64_t i = 0; i < n; i++)
                out[i] = (x[i] - mean[i]) * slope[i] + level[i] + u[i] * gain[i];
        } else {
            DTF_SIMD_LOOP
            for (int64_t i = 0; i < n; i++)
                out[i] = (x[i] - mean[i]) * slope[i] + level[i];
        }
    }
}

static void map_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const passes *p = context;
    map_span(p, begin * p->tile, DTF_MIN(end * p->tile, p->count));
}

// For one channel or more. `dy` is NULL going forward.
static dtf_status plan_passes(dtf_call *call, const float *dy, passes *p) {
    enum { SMALLEST_TILE = 128, LARGEST_TILE = 1024 };
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    int64_t channels = shape->dims[shape->rank - 1], tile = channels;
    while (tile < SMALLEST_TILE || (tile % DTF_LANES && tile < LARGEST_TILE))
        tile *= 2;
    *p = (passes){
        .x = call->inputs[0].data,
        .u = dy ? dy : call->inputs[0].data,
        .out = call->outputs[0].data,
        .count = dtf_shape_count(shape),
        .channels = channels,
        .tile = tile,
        .grain = dtf_cpu_grain(tile),
    };
    p->tiles = dtf_ceil_div(p->count, tile);
    p->parts = dtf_parallel_parts(call->team, p->tiles, p->grain);
    void *scratch;
    DTF_TRY(
        dtf_cpu_scratch(call, (size_t)tile * (2 * (size_t)p->parts * sizeof(double) + 4 * sizeof(float)), &scratch));
    p->sums = scratch;
    p->mean = (float *)(p->sums + 2 * tile * p->parts);
    p->slope = p->mean + tile;
    p->level = p->slope + tile;
    p->gain = dy ? p->level + tile : NULL;
    return DTF_OK;
}

static void channel_sums(const passes *p, int64_t channel, double *plain, double *product) {
    *plain = *product = 0;
    for (int part = 0; part < p->parts; part++) {
        for (int64_t i = channel; i < p->tile; i += p->channels) {
            *plain += p->sums[2 * p->tile * part + i];
            *product += p->sums[2 * p->tile * part + p->tile + i];
        }
    }
}

static void set_channel(const passes *p, float *tile, int64_t channel, double value) {
    for (int64_t i = channel; i < p->tile; i += p->channels)
        tile[i] = (float)value;
}

static float input_at(const dtf_call *call, int input, int64_t channel) {
    return ((const float *)call->inputs[input].data)[channel];
}

static void set_output(const dtf_call *call, int output, int64_t channel, double value) {
    ((float *)call->outputs[output].data)[channel] = (float)value;
}

static dtf_status batch_norm(dtf_call *call) {
    enum { SCALE = 1, OFFSET, MOVING_MEAN, MOVING_VARIANCE };
    const dtf_norm_params *params = call->params;
    if (call->inputs[SCALE].spec.shape.dims[0] == 0)
        return DTF_OK;
    passes p;
    DTF_TRY(plan_passes(call, NULL, &p));
    double n = (double)p.count / (double)p.channels;
    bool measures = params->_training && n > 0;
    if (measures)
        dtf_parallel_for(call->team, p.tiles, p.grain, sum_part, &p);
    for (int64_t c = 0; c < p.channels; c++) {
        double mean = input_at(call, MOVING_MEAN, c), variance = input_at(call, MOVING_VARIANCE, c);
        double mean_gap = 0, variance_gap = 0;
        if (measures) {
            double sum, squares;
            channel_sums(&p, c, &sum, &squares);
            mean_gap = sum / n - mean;
            mean = sum / n;
            double spread = DTF_MAX(0, squares - sum * mean);
            variance_gap = spread / fmax(n - 1, 1) - variance;
            variance = spread / n;
        }
        double inverse_stddev = 1 / sqrt(variance + params->epsilon);
        set_output(call, DTF_BATCH_NORM_MEAN_INCREMENT, c, (1 - params->momentum) * mean_gap);
        set_output(call, DTF_BATCH_NORM_VARIANCE_INCREMENT, c, (1 - params->momentum) * variance_gap);
        set_output(call, DTF_BATCH_NORM_MEAN, c, mean);
        set_output(call, DTF_BATCH_NORM_INVERSE_STDDEV, c, inverse_stddev);
        set_channel(&p, p.mean, c, mean);
        set_channel(&p, p.slope, c, inverse_stddev * input_at(call, SCALE, c));
        set_channel(&p, p.level, c, input_at(call, OFFSET, c));
    }
    dtf_parallel_for(call->team, p.tiles, p.grain, map_part, &p);
    return DTF_OK;
}

static dtf_status batch_norm_grad(dtf_call *call) {
    enum { SCALE = 1, DY, MEAN, INVERSE_STDDEV };
    const dtf_norm_params *params = call->params;
    if (call->inputs[SCALE].spec.shape.dims[0] == 0)
        return DTF_OK;
    passes p;
    DTF_TRY(plan_passes(call, call->inputs[DY].data, &p));
    dtf_parallel_for(call->team, p.tiles, p.grain, sum_part, &p);
    // In training, each element also reaches the result through its share of the statistics.
    double share = params->_training && p.count ? (double)p.channels / (double)p.count : 0;
    for (int64_t c = 0; c < p.channels; c++) {
        double mean = input_at(call, MEAN, c), inverse_stddev = input_at(call, INVERSE_STDDEV, c), d_offset, product;
        channel_sums(&p, c, &d_offset, &product);
        double d_scale = (product - mean * d_offset) * inverse_stddev, gain = input_at(call, SCALE, c) * inverse_stddev;
        set_output(call, 1, c, d_scale);
        set_output(call, 2, c, d_offset);
        if (p.count) {
            set_channel(&p, p.mean, c, mean);
            set_channel(&p, p.slope, c, -gain * share * d_scale * inverse_stddev);
            set_channel(&p, p.level, c, -gain * share * d_offset);
            set_channel(&p, p.gain, c, gain);
        }
    }
    dtf_parallel_for(call->team, p.tiles, p.grain, map_part, &p);
    return DTF_OK;
}

typedef struct {
    double count, mean, spread;
} channel_moments;

static channel_moments moments_at(const dtf_tensor *tensor, int64_t channel) {
    const float *column = (const float *)tensor->data + channel;
    int64_t channels = tensor->spec.shape.dims[1];
    return (channel_moments){column[DTF_MOMENT_COUNT * channels], column[DTF_MOMENT_MEAN * channels],
                             column[DTF_MOMENT_SPREAD * channels]};
}

static void set_moments(const dtf_tensor *tensor, int64_t channel, channel_moments m) {
    float *column = (float *)tensor->data + channel;
    int64_t channels = tensor->spec.shape.dims[1];
    column[DTF_MOMENT_COUNT * channels] = (float)m.count;
    column[DTF_MOMENT_MEAN * channels] = (float)m.mean;
    column[DTF_MOMENT_SPREAD * channels] = (float)m.spread;
}

static dtf_status moments(dtf_call *call) {
    if (dtf_shape_count(&call->inputs[0].spec.shape) == 0) {
        dtf_cpu_zero(call->team, call->outputs);
        return DTF_OK;
    }
    passes p;
    DTF_TRY(plan_passes(call, NULL, &p));
    dtf_parallel_for(call->team, p.tiles, p.grain, sum_part, &p);
    double n = (double)p.count / (double)p.channels;
    for (int64_t c = 0; c < p.channels; c++) {
        double sum, squares;
        channel_sums(&p, c, &sum, &squares);
        double mean = sum / n, spread = squares - sum * mean;
        set_moments(call->outputs, c, (channel_moments){n, mean, spread < 0 ? 0 : spread});
    }
    return DTF_OK;
}

// Chan's formula. An empty part leaves the other's bits alone.
static channel_moments merged(channel_moments a, channel_moments b) {
    if (a.count == 0 || b.count == 0)
        return b.count == 0 ? a : b;
    double count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
    return (channel_moments){count, a.mean + gap * share, a.spread + b.spread + gap * gap * a.count * share};
}

static dtf_status merge_moments(dtf_call *call) {
    for (int64_t c = 0; c < call->outputs[0].spec.shape.dims[1]; c++)
        set_moments(call->outputs, c, merged(moments_at(&call->inputs[0], c), moments_at(&call->inputs[1], c)));
    return DTF_OK;
}

const dtf_kernel dtf_cpu_batch_norm_kernels[] = {
    {.op = "BatchNorm", .run = batch_norm},
    {.op = "BatchNormGrad", .run = batch_norm_grad},
    {.op = "Moments", .run = moments},
    {.op = "MergeMoments", .run = merge_moments},
    {0},
};
