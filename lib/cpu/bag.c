#include "ops/bag.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/rows.h"

typedef struct {
    dtf_row_table table;
    dtf_tensor ids;
    const float *mask, *weights;
    int64_t bags, length, width;
    float *pooled;   // a row for each bag
    float *products; // DotRows' result
} bags;

DTF_INLINE float *row_for(const bags *b, int64_t index) {
    return (float *)dtf_row_at(&b->table, dtf_cpu_integer_at(&b->ids, index));
}

DTF_INLINE void prefetch_for(const bags *b, int64_t index, int64_t end) {
    if (index < end && b->mask[index] != 0)
        dtf_prefetch_row(row_for(b, index), b->table.row_bytes);
}

// A row is taken a vector at a time, since a loop of unknown length would cost more than a short row's arithmetic.
DTF_INLINE void add_scaled(float *sum, const float *row, float weight, int64_t width) {
    int64_t at = 0;
    for (; at + DTF_LANES <= width; at += DTF_LANES) {
        DTF_SIMD_LOOP
        for (int lane = 0; lane < DTF_LANES; lane++)
            sum[at + lane] += weight * row[at + lane];
    }
    for (; at < width; at++)
        sum[at] += weight * row[at];
}

DTF_VECTORIZED(void, sum_bags, (const bags *shared, int64_t begin, int64_t end), (shared, begin, end)) {
    const bags b = *shared;
    memset(b.pooled + begin * b.width, 0, (size_t)((end - begin) * b.width) * sizeof(float));
    for (int64_t bag = begin, i = begin * b.length; bag < end; bag++) {
        for (int64_t stop = i + b.length; i < stop; i++) {
            prefetch_for(&b, i + DTF_ROWS_AHEAD, end * b.length);
            if (b.mask[i] != 0)
                add_scaled(b.pooled + bag * b.width, row_for(&b, i), b.weights[i], b.width);
        }
    }
}

DTF_INLINE float dot(const float *x, const float *y, int64_t width) {
    float lanes[DTF_LANES] = {0}, total = 0;
    int64_t at = 0;
    for (; at + DTF_LANES <= width; at += DTF_LANES) {
        DTF_SIMD_LOOP
        for (int lane = 0; lane < DTF_LANES; lane++)
            lanes[lane] += x[at + lane] * y[at + lane];
    }
    for (; at < width; at++)
        total += x[at] * y[at];
    for (int lane = 0; lane < DTF_LANES; lane++)
        total += lanes[lane];
    return total;
}

DTF_VECTORIZED(void, dot_bags, (const bags *shared, int64_t begin, int64_t end), (shared, begin, end)) {
    const bags b = *shared;
    for (int64_t bag = begin, i = begin * b.length; bag < end; bag++) {
        for (int64_t stop = i + b.length; i < stop; i++) {
            prefetch_for(&b, i + DTF_ROWS_AHEAD, end * b.length);
            b.products[i] = b.mask[i] != 0 ? dot(b.pooled + bag * b.width, row_for(&b, i), b.width) : 0;
        }
    }
}

// A thread owns the table's rows [first, end), so that each is summed in the ids' order on any number of threads.
DTF_VECTORIZED(void, spread_bags, (const bags *shared, int64_t first, int64_t end), (shared, first, end)) {
    const bags b = *shared;
    for (int64_t bag = 0, i = 0; bag < b.bags; bag++) {
        for (int64_t stop = i + b.length; i < stop; i++) {
            int64_t id = dtf_cpu_integer_at(&b.ids, i);
            if (b.mask[i] != 0 && id >= first && id < end)
                add_scaled((float *)dtf_row_at(&b.table, id), b.pooled + bag * b.width, b.weights[i], b.width);
        }
    }
}

static void sum_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    sum_bags(context, begin, end);
}

static void dot_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    dot_bags(context, begin, end);
}

static void spread_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    spread_bags(context, begin, end);
}

// `lists`, end to end, are the table.
static dtf_status open_bags(dtf_call *call, const dtf_tensor *lists, int list_count, void *pooled, bags *b) {
    const dtf_tensor *ids = &call->inputs[DTF_BAG_IDS];
    const dtf_shape *shape = &ids->spec.shape;
    *b = (bags){
        .ids = *ids,
        .mask = call->inputs[DTF_BAG_MASK].data,
        .weights = call->inputs[DTF_BAG_WEIGHTS].data,
        .bags = dtf_shape_span(shape, 0, shape->rank - 1),
        .length = shape->dims[shape->rank - 1],
        .pooled = pooled,
    };
    DTF_TRY(dtf_join_rows(call, lists, list_count, &b->table));
    b->width = b->table.row_bytes / (int64_t)sizeof(float);
    return dtf_check_unmasked_ids(ids, b->mask, b->table.count);
}

static dtf_status open_inputs(dtf_call *call, void *pooled, bags *b) {
    dtf_bag_lists lists = dtf_bag_lists_of(call->input_count, DTF_BAG_INPUTS);
    return open_bags(call, call->inputs + lists.first, lists.count, pooled, b);
}

static int64_t bag_grain(const bags *b) {
    return dtf_cpu_grain(b->width + b->length * (DTF_ROW_COST + b->width));
}

static dtf_status sum_rows(dtf_call *call) {
    bags b;
    DTF_TRY(open_inputs(call, call->outputs[0].data, &b));
    if (b.width)
        dtf_parallel_for(call->team, b.bags, bag_grain(&b), sum_part, &b);
    return DTF_OK;
}

static dtf_status dot_rows(dtf_call *call) {
    bags b;
    DTF_TRY(open_inputs(call, call->inputs[DTF_BAG_WEIGHTS].data, &b));
    b.products = call->outputs[0].data;
    if (b.width)
        dtf_parallel_for(call->team, b.bags, bag_grain(&b), dot_part, &b);
    else
        dtf_cpu_zero(call->team, call->outputs);
    return DTF_OK;
}

static dtf_status sum_rows_grad(dtf_call *call) {
    bags b;
    DTF_TRY(open_bags(call, call->outputs, call->output_count, call->inputs[DTF_BAG_GRAD_DY].data, &b));
    for (int i = 0; i < call->output_count; i++)
        dtf_cpu_zero(call->team, &call->outputs[i]);
    dtf_team team = {call->team.pool, dtf_parallel_parts(call->team, b.bags, bag_grain(&b))};
    if (b.width)
        dtf_parallel_for(team, b.table.count, 1, spread_part, &b);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_bag_kernels[] = {
    {.op = "SumRows", .run = sum_rows},
    {.op = "DotRows", .run = dot_rows},
    {.op = "SumRowsGrad", .run = sum_rows_grad},
    {0},
};
