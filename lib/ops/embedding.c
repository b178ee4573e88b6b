#include "ops/embedding.h"

#include <inttypes.h>

#include "base/json.h"
#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"

enum { MOST_KEY_PARTS = 1 << 20 };

// Positions are int32.
static dtf_status check_id_count(int64_t count) {
    if (count > INT32_MAX)
        return dtf_invalid("one step can take at most %d ids, found %" PRId64, INT32_MAX, count);
    return DTF_OK;
}

// The ids' shape, then a row's.
static dtf_status infer_gathered(const dtf_inference *call, int table_input, int ids_input, dtf_spec *out) {
    const dtf_shape *table = &call->inputs[table_input].shape, *ids = &call->inputs[ids_input].shape;
    if (table->rank == 0)
        return dtf_infer_unexpected(call, table_input, "a table with rows");
    DTF_TRY(dtf_infer_dtypes(call, ids_input, ids_input, DTF_INTEGERS));
    if (ids->rank + table->rank - 1 > DTF_MAX_RANK)
        return dtf_invalid("rows of %s for ids of %s would have over %d dimensions", dtf_shape_text(table).chars,
                           dtf_shape_text(ids).chars, DTF_MAX_RANK);
    *out = call->inputs[table_input];
    out->shape = *ids;
    for (int axis = 1; axis < table->rank; axis++)
        out->shape.dims[out->shape.rank++] = table->dims[axis];
    return DTF_OK;
}

static dtf_status infer_lookup(const dtf_inference *call) {
    return infer_gathered(call, 0, 1, call->outputs);
}

// A Table has no rows, and takes any id.
bool dtf_bound_ids(const dtf_inference *call, int input, int64_t *most) {
    int64_t rows = call->inputs[0].shape.dims[0];
    *most = DTF_MAX(rows, 0) - 1;
    return input == 1 && rows > 0;
}

static void lookup_gradient(dtf_gradient *g) {
    if (g->wanted[0])
        g->dx[0] = dtf_build(g->builder, "EmbeddingLookupGrad", NULL, g->node->inputs[0], g->node->inputs[1], g->dy[0]);
}

static dtf_status infer_lookup_grad(const dtf_inference *call) {
    dtf_spec gathered = {0};
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    DTF_TRY(infer_gathered(call, 0, 1, &gathered));
    call->outputs[0] = call->inputs[0];
    return dtf_infer_spec(call, 2, DTF_FLOAT32, &gathered.shape);
}

static bool cut_lookup(const dtf_inference *call, dtf_cut *cut) {
    return dtf_cut_alike(call, cut, 1 << 1, 1);
}

static bool cut_lookup_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis < call->inputs[1].shape.rank && dtf_cut_alike(call, cut, 1 << 1 | 1 << 2, 0);
}

static dtf_status prepare_shard(void *params, dtf_arena *arena) {
    dtf_shard_ids_params *p = params;
    if (p->key_parts) {
        p->part_count = (int)p->key_parts;
        return DTF_OK;
    }
    size_t parts = json_array_size(p->row_counts);
    if (parts == 0 || parts >= INT32_MAX)
        return dtf_invalid("\"row_counts\": expected a list of sizes, found %s",
                           dtf_json_describe(p->row_counts).chars);
    p->part_count = (int)parts;
    p->starts = DTF_ARENA_ARRAY(arena, int64_t, parts + 1);
    for (size_t part = 0; part < parts; part++) {
        const json_t *item = json_array_get(p->row_counts, part);
        int64_t rows;
        if (!dtf_json_to_int(item, &rows) || rows < 0 || !dtf_checked_add(p->starts[part], rows, &p->starts[part + 1]))
            return dtf_invalid("\"row_counts\": expected a number of rows, found %s", dtf_json_describe(item).chars);
    }
    return DTF_OK;
}

static int count_shard_outputs(const void *params, int input_count) {
    (void)input_count;
    return 1 + ((const dtf_shard_ids_params *)params)->part_count;
}

static dtf_spec id_list(int64_t count, int64_t rows) {
    return (dtf_spec){.dtype = DTF_INT64, .shape = {1, {count == DTF_UNKNOWN ? DTF_UNKNOWN : DTF_MIN(count, rows)}}};
}

static dtf_status infer_shard(const dtf_inference *call) {
    const dtf_shard_ids_params *p = call->params;
    int64_t count = dtf_shape_count(&call->inputs[0].shape);
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_INTEGERS));
    if (call->input_count > 1)
        DTF_TRY(dtf_infer_spec(call, 1, DTF_FLOAT32, &call->inputs[0].shape));
    call->outputs[0] = (dtf_spec){.dtype = DTF_INT32, .shape = call->inputs[0].shape};
    for (int part = 0; part < p->part_count; part++)
        call->outputs[1 + part] =
            id_list(count, p->key_parts ? DTF_ROWS_BY_KEY : p->starts[part + 1] - p->starts[part]);
    return check_id_count(count);
}

static dtf_status infer_stitch(const dtf_inference *call) {
    dtf_spec rows = call->inputs[1];
    rows.shape.dims[0] = DTF_UNKNOWN;
    for (int i = 2; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, rows.dtype, &rows.shape));
    return infer_gathered(call, 1, 0, call->outputs);
}

static int count_unstitch_outputs(const void *params, int input_count) {
    (void)params;
    return input_count - 2;
}

static dtf_status infer_unstitch(const dtf_inference *call) {
    const dtf_shape *positions = &call->inputs[0].shape, *dy = &call->inputs[1].shape;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_INTEGERS));
    DTF_TRY(dtf_infer_dtypes(call, 1, 1, DTF_REALS));
    dtf_shape leading = *dy, rows = {.rank = 1};
    leading.rank = DTF_MIN(dy->rank, positions->rank);
    if (!dtf_shape_compatible(&leading, positions) || dy->rank - positions->rank >= DTF_MAX_RANK)
        return dtf_infer_unexpected(call, 1, "a row for each of %s ids", dtf_shape_text(positions).chars);
    for (int axis = positions->rank; axis < dy->rank; axis++)
        rows.dims[rows.rank++] = dy->dims[axis];
    for (int i = 2; i < call->input_count; i++) {
        DTF_TRY(dtf_infer_spec(call, i, DTF_INT64, &(dtf_shape){1, {DTF_UNKNOWN}}));
        rows.dims[0] = call->inputs[i].shape.dims[0];
        call->outputs[i - 2] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = rows};
    }
    return DTF_OK;
}

static dtf_status infer_merge(const dtf_inference *call) {
    if (call->input_count % 2)
        return dtf_invalid("expected pairs of ids and rows, found %d inputs", call->input_count);
    int64_t count = 0;
    for (int i = 0; i < call->input_count; i += 2) {
        DTF_TRY(dtf_infer_sparse_rows(call, i, &call->inputs[1].shape));
        int64_t own = call->inputs[i].shape.dims[0];
        count = count == DTF_UNKNOWN || own == DTF_UNKNOWN ? DTF_UNKNOWN : count + own;
        DTF_TRY(check_id_count(count));
    }
    call->outputs[0] = id_list(count, ((const dtf_merge_rows_params *)call->params)->rows);
    call->outputs[1] = call->inputs[1];
    call->outputs[1].shape.dims[0] = call->outputs[0].shape.dims[0];
    return DTF_OK;
}

static const dtf_field shard_fields[] = {{DTF_FIELD(dtf_shard_ids_params, row_counts, JSON), .required = true}, {0}};
static const dtf_field shard_keys_fields[] = {
    {DTF_FIELD(dtf_shard_ids_params, row_counts, JSON)},
    {DTF_FIELD(dtf_shard_ids_params, key_parts, INT), .max = MOST_KEY_PARTS},
    {0},
};
static const dtf_field merge_fields[] = {
    {DTF_FIELD(dtf_merge_rows_params, rows, INT), .required = true, .max = DTF_MAX_TENSOR_BYTES},
    {0},
};

const dtf_op dtf_embedding_ops[] = {
    {
        .name = "EmbeddingLookup",
        .inputs = "table, ids",
        .summary = "the table's row for each id",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = DTF_OP_LOOKS_UP,
        .infer = infer_lookup,
        .gradient = lookup_gradient,
        .cut = cut_lookup,
        .bound = dtf_bound_ids,
    },
    {
        .name = "EmbeddingLookupGrad",
        .inputs = "table, ids, dy",
        .summary = "each row of dy added to its id's row of a table of zeros",
        .min_inputs = 3,
        .max_inputs = 3,
        .flags = DTF_OP_INTERNAL,
        .infer = infer_lookup_grad,
        .cut = cut_lookup_grad,
        .shape_only = 1,
        .linear = 1 << 2,
    },
    {
        .name = "ShardIds",
        .inputs = "ids",
        .summary = "each id's position among the distinct ones, and those of each part of a table",
        .min_inputs = 1,
        .max_inputs = 1,
        .flags = DTF_OP_INTERNAL | DTF_OP_SHRINKS,
        .fields = shard_fields,
        .params_size = sizeof(dtf_shard_ids_params),
        .prepare = prepare_shard,
        .count_outputs = count_shard_outputs,
        .infer = infer_shard,
    },
    {
        .name = "ShardKeys",
        .inputs = "ids, [mask]",
        .summary = "as ShardIds, also for a Table's keys, and without those whose mask is 0",
        .min_inputs = 1,
        .max_inputs = 2,
        .flags = DTF_OP_INTERNAL | DTF_OP_SHRINKS | DTF_OP_HOST,
        .fields = shard_keys_fields,
        .params_size = sizeof(dtf_shard_ids_params),
        .prepare = prepare_shard,
        .count_outputs = count_shard_outputs,
        .infer = infer_shard,
    },
    {
        .name = "StitchRows",
        .inputs = "positions, rows...",
        .summary = "the row at each position of several lists of rows",
        .min_inputs = 2,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL,
        .infer = infer_stitch,
    },
    {
        .name = "UnstitchRows",
        .inputs = "positions, dy, ids...",
        .summary = "the gradient of each list of rows",
        .min_inputs = 3,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL,
        .count_outputs = count_unstitch_outputs,
        .infer = infer_unstitch,
        .shape_only = ~UINT32_C(3),
    },
    {
        .name = "MergeRows",
        .inputs = "ids, rows, ...",
        .summary = "the sum of sparse gradients, as distinct ids and their rows",
        .min_inputs = 2,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_SHRINKS,
        .fields = merge_fields,
        .params_size = sizeof(dtf_merge_rows_params),
        .count_outputs = dtf_two_outputs,
        .infer = infer_merge,
    },
    {0},
};
