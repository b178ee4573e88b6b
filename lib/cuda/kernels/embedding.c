#include "cuda/kernels/embedding.h"

#include "cuda/kernels/bag.h"
#include "cuda/kernels/plan.h"
#include "ops/bag.h"
#include "ops/embedding.h"

static int64_t row_count(const dtf_tensor *parts, int count) {
    int64_t rows = 0;
    for (int i = 0; i < count; i++)
        rows += parts[i].spec.shape.dims[0];
    return rows;
}

static int64_t row_width(const dtf_tensor *table) {
    return dtf_shape_span(&table->spec.shape, 1, table->spec.shape.rank);
}

// The parts, end to end, are the table.
static void gather(dtf_gpu_plan *plan, const dtf_tensor *parts, int part_count, const dtf_tensor *ids) {
    const dtf_tensor *out = plan->call->outputs;
    int64_t rows = row_count(parts, part_count), row_bytes = dtf_spec_row_bytes(&parts->spec);
    if (row_bytes == 0) {
        dtf_gpu_check_all(plan, ids, DTF_GPU_BAD_ID, rows, NULL);
        return;
    }
    uint64_t alignment = (uintptr_t)out->data | (uint64_t)row_bytes;
    for (int i = 0; i < part_count; i++)
        alignment |= (uintptr_t)parts[i].data;
    int64_t size = dtf_gpu_word_size(alignment);
    DTF_GPU_LAUNCH(plan, gather, .count = dtf_spec_bytes(&out->spec) / size, .size = size,
                   .row_words = row_bytes / size, .rows = rows,
                   .table = dtf_gpu_list_parts(plan, parts, part_count, 1, NULL), .ids = dtf_gpu_array_of(ids),
                   .out = out->data, .faults = dtf_gpu_plan_faults(plan));
}

DTF_GPU_PLANNER(lookup) {
    gather(plan, &plan->call->inputs[0], 1, &plan->call->inputs[1]);
}

DTF_GPU_PLANNER(stitch) {
    gather(plan, plan->call->inputs + 1, plan->call->input_count - 1, &plan->call->inputs[0]);
}

static int64_t bag_length(const dtf_call *call) {
    const dtf_shape *ids = &call->inputs[DTF_BAG_IDS].spec.shape;
    return ids->dims[ids->rank - 1];
}

static dtf_gpu_sum_bags_args bag_arguments(dtf_gpu_plan *plan) {
    const dtf_call *call = plan->call;
    dtf_bag_lists lists = dtf_bag_lists_of(call->input_count, DTF_BAG_INPUTS);
    const dtf_tensor *parts = call->inputs + lists.first;
    return (dtf_gpu_sum_bags_args){
        .count = dtf_gpu_count(call->outputs),
        .length = bag_length(call),
        .width = row_width(parts),
        .rows = row_count(parts, lists.count),
        .table = dtf_gpu_list_parts(plan, parts, lists.count, 1, NULL),
        .ids = dtf_gpu_array_of(&call->inputs[DTF_BAG_IDS]),
        .mask = call->inputs[DTF_BAG_MASK].data,
        .factors = call->inputs[DTF_BAG_WEIGHTS].data,
        .out = call->outputs[0].data,
        .faults = dtf_gpu_plan_faults(plan),
    };
}

DTF_GPU_PLANNER(sum_bags) {
    dtf_gpu_sum_bags_args arguments = bag_arguments(plan);
    DTF_GPU_LAUNCH_WITH(plan, sum_bags, &arguments);
}

DTF_GPU_PLANNER(dot_bags) {
    dtf_gpu_dot_bags_args arguments = bag_arguments(plan);
    DTF_GPU_LAUNCH_WITH(plan, dot_bags, &arguments);
}

// The ids are one tensor of any shape, or else every other one of several lists. `mask` may be NULL.
static dtf_gpu_runs sort_ids(dtf_gpu_plan *plan, const dtf_tensor *ids, int list_count, const float *mask,
                             int64_t rows) {
    dtf_gpu_runs runs = {.rows = rows};
    for (int i = 0; i < list_count; i++)
        runs.length += dtf_gpu_count(&ids[2 * i]);
    runs.unsorted = DTF_GPU_TAKE(plan, int64_t, runs.length);
    DTF_GPU_LAUNCH(plan, load_ids, .count = runs.length, .rows = rows,
                   .lists = dtf_gpu_list_parts(plan, ids, list_count, 2, NULL), .dtype = ids->spec.dtype, .mask = mask,
                   .keys = runs.unsorted, .faults = dtf_gpu_plan_faults(plan));
    runs.sorted = dtf_gpu_sort(plan, runs.unsorted, runs.length, rows);
    return runs;
}

static void sum_rows(dtf_gpu_plan *plan, dtf_gpu_sum_rows_args *sum) {
    if (sum->runs.length > DTF_GPU_PIECE) {
        sum->count = dtf_ceil_div(sum->runs.length, DTF_GPU_PIECE) * sum->width;
        sum->pieces = DTF_GPU_TAKE(plan, float, sum->count);
        DTF_GPU_LAUNCH_WITH(plan, sum_pieces, sum);
    }
    sum->count = sum->runs.length * sum->width;
    DTF_GPU_LAUNCH_WITH(plan, sum_rows, sum);
}

// The outputs, end to end, are the table.
static void scatter_to_outputs(dtf_gpu_plan *plan, const dtf_tensor *ids, const dtf_tensor *rows, bool bags) {
    const dtf_call *call = plan->call;
    for (int i = 0; i < call->output_count; i++)
        dtf_gpu_zero(plan, call->outputs[i].data, dtf_spec_bytes(&call->outputs[i].spec));
    dtf_gpu_sum_rows_args sum = {.width = row_width(call->outputs)};
    if (bags) {
        sum.weights = call->inputs[DTF_BAG_WEIGHTS].data;
        sum.bag_length = bag_length(call);
    }
    sum.runs = sort_ids(plan, ids, 1, bags ? call->inputs[DTF_BAG_MASK].data : NULL,
                        row_count(call->outputs, call->output_count));
    sum.terms = dtf_gpu_list_parts(plan, rows, 1, 1, NULL);
    sum.sums = dtf_gpu_list_parts(plan, call->outputs, call->output_count, 1, NULL);
    sum_rows(plan, &sum);
}

DTF_GPU_PLANNER(lookup_grad) {
    scatter_to_outputs(plan, &plan->call->inputs[1], &plan->call->inputs[2], false);
}

DTF_GPU_PLANNER(unstitch) {
    scatter_to_outputs(plan, &plan->call->inputs[0], &plan->call->inputs[1], false);
}

DTF_GPU_PLANNER(bags_grad) {
    scatter_to_outputs(plan, &plan->call->inputs[DTF_BAG_IDS], &plan->call->inputs[DTF_BAG_GRAD_DY], true);
}

// `starts` has each list's first row, and then the table's row count.
static dtf_gpu_list_ids_args list_distinct(dtf_gpu_plan *plan, int id_lists, const dtf_tensor *lists, int list_count,
                                           const int64_t *starts) {
    dtf_gpu_list_ids_args distinct = {.bounds = DTF_GPU_TAKE(plan, int64_t, list_count + 1)};
    distinct.runs = sort_ids(plan, plan->call->inputs, id_lists, NULL, starts[list_count]);
    int64_t length = distinct.runs.length;
    distinct.lists = dtf_gpu_list_parts(plan, lists, list_count, 1, starts);
    distinct.owners = DTF_GPU_TAKE(plan, int64_t, length);
    distinct.places = DTF_GPU_TAKE(plan, int64_t, length);
    distinct.count = length;
    DTF_GPU_LAUNCH_WITH(plan, find_owners, &distinct);
    distinct.by_owner = dtf_gpu_sort(plan, distinct.owners, length, list_count);
    distinct.count = list_count + 1;
    DTF_GPU_LAUNCH_WITH(plan, find_bounds, &distinct);
    if (dtf_gpu_is_launching(plan))
        plan->status = dtf_gpu_send_back(plan->call, distinct.bounds, (size_t)distinct.count * sizeof(int64_t));
    distinct.count = length;
    DTF_GPU_LAUNCH_WITH(plan, list_ids, &distinct);
    return distinct;
}

// Lowers each list's length to what the last run found.
static void shorten(const dtf_call *call, dtf_tensor *lists, int list_count) {
    const int64_t *bounds = dtf_gpu_sent_back(call);
    for (int i = 0; i < list_count; i++)
        lists[i].spec.shape.dims[0] = bounds[i + 1] - bounds[i];
}

DTF_GPU_PLANNER(shard_ids) {
    const dtf_call *call = plan->call;
    const dtf_shard_ids_params *params = call->params;
    dtf_gpu_place_ids_args distinct = list_distinct(plan, 1, call->outputs + 1, params->part_count, params->starts);
    distinct.positions = call->outputs[0].data;
    DTF_GPU_LAUNCH_WITH(plan, place_ids, &distinct);
}

static void settle_shard_ids(dtf_call *call) {
    shorten(call, call->outputs + 1, call->output_count - 1);
}

static void plan_merge_rows(dtf_gpu_plan *plan) {
    const dtf_call *call = plan->call;
    const int64_t starts[] = {0, ((const dtf_merge_rows_params *)call->params)->rows};
    int pairs = call->input_count / 2;
    dtf_gpu_list_ids_args distinct = list_distinct(plan, pairs, call->outputs, 1, starts);
    dtf_gpu_sum_rows_args sum = {
        .width = row_width(&call->outputs[1]), .runs = distinct.runs, .places = distinct.places};
    sum.terms = dtf_gpu_list_parts(plan, call->inputs + 1, pairs, 2, NULL);
    sum.sums = dtf_gpu_list_parts(plan, &call->outputs[1], 1, 1, NULL);
    sum_rows(plan, &sum);
}

static dtf_status run_merge_rows(dtf_call *call) {
    for (int i = 0; i < call->input_count; i += 2) {
        const dtf_shape *ids = &call->inputs[i].spec.shape, *rows = &call->inputs[i + 1].spec.shape;
        if (ids->dims[0] != rows->dims[0])
            return dtf_fail(DTF_FAILED, "ids of shape %s came with rows of shape %s", dtf_shape_text(ids).chars,
                            dtf_shape_text(rows).chars);
    }
    return dtf_gpu_run(call, plan_merge_rows);
}

static void settle_merge_rows(dtf_call *call) {
    shorten(call, call->outputs, 1);
    call->outputs[1].spec.shape.dims[0] = call->outputs[0].spec.shape.dims[0];
}

const dtf_kernel dtf_gpu_embedding_kernels[] = {
    {DTF_GPU_OP("EmbeddingLookup", lookup)},
    {DTF_GPU_OP("EmbeddingLookupGrad", lookup_grad)},
    {DTF_GPU_OP("ShardIds", shard_ids), .settle = settle_shard_ids},
    {DTF_GPU_OP("StitchRows", stitch)},
    {DTF_GPU_OP("UnstitchRows", unstitch)},
    {DTF_GPU_OP("MergeRows", merge_rows), .settle = settle_merge_rows},
    {DTF_GPU_OP("SumRows", sum_bags)},
    {DTF_GPU_OP("DotRows", dot_bags)},
    {DTF_GPU_OP("SumRowsGrad", bags_grad)},
    {0},
};
