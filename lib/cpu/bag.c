#include "ops/bag.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/rows.h"

typedef struct {
    dtf_row_table table;
    dtf_tensor ids;
    const float *mask, *weights;
    int64_t bags, length, width;
    float *pooled;     // a row for each bag
    float *products;   // DotRows' result
    atomic_bool *lost; // set if an id has no row
} bags;

// Where a bag ends is as good as random, and a branch on it would cost more than a row's arithmetic. So the ids that
// are no padding are listed first, without one, a block at a time.
enum { BLOCK = 256 };

typedef struct {
    int64_t next, end; // places among the ids
    int count;
    int64_t places[BLOCK];
    float *pooled[BLOCK], *rows[BLOCK];
} listing;

DTF_INLINE void list_places(const bags *b, listing *list) {
    int64_t place = list->next, end = DTF_MIN(place + BLOCK, list->end);
    int count = 0;
    for (int64_t bag = place / b->length; place < end; bag++) {
        float *pooled = b->pooled + bag * b->width;
        for (int64_t stop = DTF_MIN((bag + 1) * b->length, end); place < stop; place++) {
            list->places[count] = place;
            list->pooled[count] = pooled;
            count += b->mask[place] != 0;
        }
    }
    list->next = end;
    list->count = count;
}

// The next block's ids, with their rows if those are from `first` to `end`, and otherwise NULL. False after the last.
DTF_INLINE bool list_next(const bags *b, int64_t first, int64_t end, listing *list) {
    if (list->next == list->end)
        return false;
    list_places(b, list);
    for (int i = 0; i < list->count; i++) {
        int64_t id = dtf_cpu_integer_at(&b->ids, list->places[i]);
        if ((uint64_t)id >= (uint64_t)b->table.count) {
            atomic_store(b->lost, true);
            return false;
        }
        list->rows[i] = id >= first && id < end ? (float *)dtf_row_at(&b->table, id) : NULL;
        __builtin_prefetch(list->rows[i]);
    }
    return true;
}

DTF_INLINE listing listing_of(const bags *b, int64_t first_bag, int64_t end_bag) {
    return (listing){.next = first_bag * b->length, .end = end_bag * b->length};
}

DTF_INLINE void prefetch_long_row(const bags *b, const listing *list, int i) {
    if (b->width > DTF_LANES && i + DTF_ROWS_AHEAD < list->count)
        dtf_prefetch_row(list->rows[i + DTF_ROWS_AHEAD], b->table.row_bytes);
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
    for (listing list = listing_of(&b, begin, end); list_next(&b, 0, b.table.count, &list);) {
        for (int i = 0; i < list.count; i++) {
            prefetch_long_row(&b, &list, i);
            add_scaled(list.pooled[i], list.rows[i], b.weights[list.places[i]], b.width);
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
    memset(b.products + begin * b.length, 0, (size_t)((end - begin) * b.length) * sizeof(float));
    for (listing list = listing_of(&b, begin, end); list_next(&b, 0, b.table.count, &list);) {
        for (int i = 0; i < list.count; i++) {
            prefetch_long_row(&b, &list, i);
            b.products[list.places[i]] = dot(list.pooled[i], list.rows[i], b.width);
        }
    }
}

// A thread owns the table's rows [first, end), so that each is summed in the ids' order on any number of threads.
DTF_VECTORIZED(void, spread_bags, (const bags *shared, int64_t first, int64_t end), (shared, first, end)) {
    const bags b = *shared;
    for (listing list = listing_of(&b, 0, b.bags); list_next(&b, first, end, &list);)
        for (int i = 0; i < list.count; i++)
            if (list.rows[i])
                add_scaled(list.rows[i], list.pooled[i], b.weights[list.places[i]], b.width);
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
    return DTF_OK;
}

static dtf_status open_inputs(dtf_call *call, void *pooled, bags *b) {
    dtf_bag_lists lists = dtf_bag_lists_of(call->input_count, DTF_BAG_INPUTS);
    return open_bags(call, call->inputs + lists.first, lists.count, pooled, b);
}

static int64_t bag_grain(const bags *b) {
    return dtf_cpu_grain(b->width + b->length * (DTF_ROW_COST + b->width));
}

// The ids are checked in passing, unless there is nothing else to do.
static dtf_status run_loop(bags b, dtf_team team, int64_t count, int64_t grain, dtf_range_fn *loop) {
    atomic_bool lost = !b.width || !b.table.count;
    b.lost = &lost;
    if (b.width)
        dtf_parallel_for(team, count, grain, loop, &b);
    return atomic_load(&lost) ? dtf_check_unmasked_ids(&b.ids, b.mask, b.table.count) : DTF_OK;
}

static dtf_status sum_rows(dtf_call *call) {
    bags b;
    DTF_TRY(open_inputs(call, call->outputs[0].data, &b));
    return run_loop(b, call->team, b.bags, bag_grain(&b), sum_part);
}

static dtf_status dot_rows(dtf_call *call) {
    bags b;
    DTF_TRY(open_inputs(call, call->inputs[DTF_BAG_WEIGHTS].data, &b));
    b.products = call->outputs[0].data;
    if (!b.width)
        dtf_cpu_zero(call->team, call->outputs);
    return run_loop(b, call->team, b.bags, bag_grain(&b), dot_part);
}

static dtf_status sum_rows_grad(dtf_call *call) {
    bags b;
    DTF_TRY(open_bags(call, call->outputs, call->output_count, call->inputs[DTF_BAG_GRAD_DY].data, &b));
    for (int i = 0; i < call->output_count; i++)
        dtf_cpu_zero(call->team, &call->outputs[i]);
    dtf_team team = {call->team.pool, dtf_parallel_parts(call->team, b.bags, bag_grain(&b))};
    return run_loop(b, team, b.table.count, 1, spread_part);
}

static dtf_status check_bags(dtf_call *call) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    const float *mask = call->inputs[0].data, *weights_mask = call->inputs[1].data;
    bool spare_weights = ((const dtf_check_bags_params *)call->params)->spare_weights;
    for (int64_t first = 0, length = shape->dims[shape->rank - 1]; first < dtf_shape_count(shape); first += length) {
        int64_t ids = 0, weights = 0;
        for (int64_t i = first; i < first + length; i++) {
            ids += mask[i] != 0;
            weights += weights_mask[i] != 0;
        }
        if (weights < ids || (weights > ids && !spare_weights))
            return dtf_fail(DTF_FAILED,
                            "an example's bag has %" PRId64 " id%s and %" PRId64 " weight%s; the two lists must be "
                            "equally long, also after any \"max_length\"",
                            ids, ids == 1 ? "" : "s", weights, weights == 1 ? "" : "s");
    }
    dtf_cpu_copy(call->team, call->outputs[0].data, mask, dtf_spec_bytes(&call->outputs[0].spec));
    return DTF_OK;
}

const dtf_kernel dtf_cpu_bag_kernels[] = {
    {.op = "CheckBags", .run = check_bags},
    {.op = "SumRows", .run = sum_rows},
    {.op = "DotRows", .run = dot_rows},
    {.op = "SumRowsGrad", .run = sum_rows_grad},
    {0},
};
