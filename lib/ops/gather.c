// EmbeddingLookup copies whole rows, but needs all of its table. TakeAlong needs an index for each element, but leaves
// the other axes in their slices. So where the batch lies decides between them.
#include "ops/gather.h"

#include "ops/compose.h"
#include "ops/infer.h"
#include "ops/source.h"

static bool has_batch_beside(const dtf_shape *shape, int axis) {
    dtf_shape others = *shape;
    others.dims[axis] = 1;
    return dtf_shape_batch_degree(&others) > 0;
}

static bool suits_lookup(dtf_output x, dtf_output indices, int axis) {
    dtf_shape table = dtf_spec_of(x).shape, ids = dtf_spec_of(indices).shape;
    return !has_batch_beside(&table, axis) && (axis == 0 || dtf_shape_batch_degree(&ids) > 0);
}

static dtf_output look_up(dtf_builder *b, dtf_output x, dtf_output ids, int axis) {
    dtf_output rows = dtf_build_binary(b, "EmbeddingLookup", dtf_build_move_axis(b, x, axis, 0), ids);
    int perm[DTF_MAX_RANK], id_axes = dtf_spec_of(ids).shape.rank;
    for (int i = 0; i < DTF_MAX_RANK; i++)
        perm[i] = i < axis ? id_axes + i : i < axis + id_axes ? i - axis : i;
    return dtf_build_transpose(b, rows, perm);
}

// True if the batch is merged with other sizes, on an axis from `first` on that is not the indexed one.
static bool has_merged_batch(const dtf_shape *shape, int axis, int first) {
    bool merged = false;
    for (int i = first; i < shape->rank; i++)
        merged |= i != axis && dtf_dim_degree(shape->dims[i], DTF_BATCH_NAME) &&
                  shape->dims[i] != dtf_dim_named(DTF_BATCH_NAME);
    return merged;
}

// One index for each element that is picked from x. The first `shared` axes of the indices are those of x, and their
// others become `axis`.
static dtf_output spread_indices(dtf_builder *b, dtf_output x, dtf_output indices, int axis, int shared) {
    dtf_shape shape = dtf_spec_of(x).shape;
    dtf_sizes own = dtf_sizes_of(b, indices), picked = dtf_sizes_of(b, x);
    picked.of[axis] = dtf_sizes_span(b, &own, shared, own.rank);
    dtf_sizes lined_up = dtf_sizes_along(b, picked.rank, axis, picked.of[axis]);
    for (int i = 0; i < shared; i++)
        lined_up.of[i] = picked.of[i];
    indices = dtf_build_reshape(b, indices, &lined_up);
    if (!has_merged_batch(&shape, axis, shared) || shape.dims[axis] == 0)
        return dtf_build_broadcast(b, indices, &picked);
    // A size does not say in what order such an axis has the examples. Broadcasting against a part of x follows it.
    dtf_output part = dtf_build_slice(b, x, axis, dtf_size_number(b, 0), dtf_size_number(b, 1), 1);
    return dtf_build(b, "Select", NULL, dtf_build_cast(b, part, DTF_BOOL), indices, indices);
}

dtf_output dtf_build_take_within(dtf_builder *builder, dtf_output x, dtf_output indices, int axis, int shared) {
    dtf_builder *b = builder;
    if (b->status)
        return (dtf_output){0};
    dtf_sizes from = dtf_sizes_of(b, x), own = dtf_sizes_of(b, indices), shape = {0};
    dtf_sizes_extend(&shape, &from, 0, axis);
    dtf_sizes_extend(&shape, &own, shared, own.rank);
    dtf_sizes_extend(&shape, &from, axis + 1, from.rank);
    dtf_output each = spread_indices(b, x, indices, axis, shared);
    return dtf_build_reshape(b, dtf_build(b, "TakeAlong", dtf_axis_attrs(axis), x, each), &shape);
}

dtf_output dtf_build_take(dtf_builder *builder, dtf_output x, dtf_output indices, int axis) {
    if (suits_lookup(x, indices, axis))
        return look_up(builder, x, indices, axis);
    // Once spread, they would be twice the size of the result.
    int64_t length = dtf_spec_of(x).shape.dims[axis];
    bool fits = length >= 0 && length <= INT32_MAX;
    return dtf_build_take_within(builder, x, fits ? dtf_build_cast(builder, indices, DTF_INT32) : indices, axis, 0);
}

dtf_output dtf_build_checked_indices(dtf_builder *builder, dtf_output indices, const dtf_size *count) {
    return dtf_build_binary(builder, "EmbeddingLookup", dtf_build_range(builder, count), indices);
}

// An index before the start stays as it is, for the error to name it.
static dtf_output from_start(dtf_builder *b, dtf_output indices, const dtf_size *count) {
    dtf_output given = dtf_build_cast(b, indices, DTF_INT64), zero = dtf_build_number(b, 0, DTF_INT64);
    dtf_output moved = dtf_build_by_size(b, "Add", dtf_build_binary(b, "Minimum", given, zero), count);
    dtf_output negative = dtf_build(b, "Select", NULL, dtf_build_binary(b, "Less", moved, zero), given, moved);
    return dtf_build(b, "Select", NULL, dtf_build_binary(b, "Less", given, zero), negative, given);
}

static dtf_output take_from_either_end(dtf_builder *b, dtf_output x, dtf_output indices, int axis) {
    if (suits_lookup(x, indices, axis))
        return look_up(b, x, from_start(b, indices, dtf_size_of(b, x, axis)), axis);
    return dtf_build_take_within(b, x, indices, axis, 0);
}

static dtf_status check_operands(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NOT_STRINGS));
    return dtf_context(dtf_infer_dtypes(call, 1, 1, DTF_INTEGERS), "the indices");
}

static dtf_status check_result_rank(const dtf_inference *call, int rank) {
    if (rank <= DTF_MAX_RANK)
        return DTF_OK;
    return dtf_invalid("the parts of %s at the indices %s would have over %d dimensions",
                       dtf_infer_input_text(call, 0).chars, dtf_infer_input_text(call, 1).chars, DTF_MAX_RANK);
}

static dtf_output signed_indices(const dtf_composition *c) {
    dtf_output indices = c->inputs[1];
    return dtf_spec_of(indices).dtype == DTF_UINT8 ? dtf_build_cast(c->builder, indices, DTF_INT32) : indices;
}

// --- Gather

typedef struct {
    int64_t axis;
} gather_params;

static dtf_status infer_gather(const dtf_inference *call) {
    int axis = 0;
    DTF_TRY(check_operands(call));
    DTF_TRY(dtf_infer_axis(call, ((const gather_params *)call->params)->axis, &axis));
    return check_result_rank(call, call->inputs[0].shape.rank - 1 + call->inputs[1].shape.rank);
}

static bool is_variable(dtf_output x) {
    while (dtf_node_is(x.node, "Identity"))
        x = x.node->inputs[0];
    return dtf_node_is(x.node, "Variable");
}

// True for a constant scalar that may be an index along an axis of that length.
static bool is_one_index(dtf_output indices, int64_t length, int64_t *index) {
    if (!dtf_node_is(indices.node, "Const") || dtf_spec_of(indices).shape.rank)
        return false;
    int64_t most = length < 0 ? DTF_MAX_TENSOR_BYTES : length;
    return dtf_json_to_int(((const dtf_const_params *)indices.node->params)->value, index) && *index >= -most &&
           *index < most;
}

static void gather(dtf_composition *c) {
    dtf_builder *b = c->builder;
    dtf_output x = c->inputs[0], indices = c->inputs[1];
    dtf_shape shape = dtf_spec_of(x).shape;
    int axis = dtf_axis_index(((const gather_params *)c->params)->axis, shape.rank);
    int64_t index;
    if (axis == 0 && is_variable(x)) {
        c->result = dtf_build_binary(b, "EmbeddingLookup", x, indices);
    } else if (!suits_lookup(x, indices, axis) && is_one_index(indices, shape.dims[axis], &index)) {
        const dtf_size *begin = dtf_size_linear(b, dtf_size_of(b, x, axis), index < 0, (double)index);
        c->result = dtf_build_squeeze(b, dtf_build_slice(b, x, axis, begin, dtf_size_number(b, 1), 1), axis);
    } else {
        c->result = take_from_either_end(b, x, signed_indices(c), axis);
    }
}

// --- GatherND and ScatterND. The last axis of the indices holds coordinates, and the axes that they are for are
// merged.

typedef struct {
    int64_t batch_dims;
    int reduction;
} points_params;

static int depth_of(const dtf_shape *indices) {
    return (int)indices->dims[indices->rank - 1];
}

static dtf_status check_points(const dtf_inference *call, dtf_shape *picked) {
    const dtf_shape *x = &call->inputs[0].shape, *indices = &call->inputs[1].shape;
    int shared = (int)((const points_params *)call->params)->batch_dims;
    DTF_TRY(check_operands(call));
    DTF_TRY(dtf_infer_min_rank(call, 0, shared + 1));
    DTF_TRY(dtf_infer_min_rank(call, 1, shared + 1));
    int64_t depth = indices->dims[indices->rank - 1];
    if (depth < 1 || depth > x->rank - shared)
        return dtf_infer_unexpected(call, 1, "indices whose last axis has from 1 to %d coordinates", x->rank - shared);
    dtf_shape first = *x, own = *indices;
    first.rank = own.rank = shared;
    if (!dtf_shape_compatible(&first, &own))
        return dtf_infer_unexpected(call, 1, "indices that start with the axes %s", dtf_shape_text(&first).chars);
    DTF_TRY(check_result_rank(call, indices->rank - 1 + x->rank - shared - (int)depth));
    *picked = *indices;
    picked->rank--;
    for (int axis = shared + (int)depth; axis < x->rank; axis++)
        picked->dims[picked->rank++] = x->dims[axis];
    return DTF_OK;
}

static dtf_status infer_gather_points(const dtf_inference *call) {
    return check_points(call, &(dtf_shape){0});
}

static dtf_status infer_scatter_points(const dtf_inference *call) {
    dtf_shape picked = {0};
    DTF_TRY(check_points(call, &picked));
    return dtf_context(dtf_infer_spec(call, 2, call->inputs[0].dtype, &picked), "the updates");
}

typedef struct {
    dtf_sizes shape; // of x, with the indexed axes as one
    dtf_output x, places;
    bool checked; // or else the places are the indices as given
} points;

static points find_points(const dtf_composition *c, int first) {
    dtf_builder *b = c->builder;
    const dtf_shape *given = &dtf_output_spec(c->inputs[1])->shape;
    int depth = depth_of(given), last = given->rank - 1;
    dtf_sizes x = dtf_sizes_of(b, c->inputs[0]);
    points found = {.places = signed_indices(c), .checked = depth > 1};
    dtf_sizes_extend(&found.shape, &x, 0, first);
    dtf_sizes_append(&found.shape, dtf_sizes_span(b, &x, first, first + depth));
    dtf_sizes_extend(&found.shape, &x, first + depth, x.rank);
    found.x = dtf_build_reshape(b, c->inputs[0], &found.shape);
    if (found.checked) {
        dtf_output coordinates = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", depth, "axis", last),
                                           dtf_build_cast(b, found.places, DTF_INT64));
        for (int i = 0; i < depth; i++) {
            const dtf_size *length = x.of[first + i];
            dtf_output own = dtf_build_checked_indices(b, from_start(b, dtf_port(coordinates, i), length), length);
            found.places = i ? dtf_build_binary(b, "Add", dtf_build_by_size(b, "Mul", found.places, length), own) : own;
        }
    }
    found.places = dtf_build_squeeze(b, found.places, last);
    return found;
}

static void gather_points(dtf_composition *c) {
    int shared = (int)((const points_params *)c->params)->batch_dims;
    points found = find_points(c, shared);
    if (shared)
        c->result = dtf_build_take_within(c->builder, found.x, found.places, shared, shared);
    else if (found.checked)
        c->result = dtf_build_take(c->builder, found.x, found.places, 0);
    else
        c->result = take_from_either_end(c->builder, found.x, found.places, 0);
}

static void scatter_points(dtf_composition *c) {
    dtf_builder *b = c->builder;
    int shared = (int)((const points_params *)c->params)->batch_dims;
    points found = find_points(c, shared);
    dtf_output each = spread_indices(b, found.x, found.places, shared, shared);
    dtf_sizes original = dtf_sizes_of(b, c->inputs[0]), places = dtf_sizes_of(b, found.places), rows = found.shape;
    rows.of[shared] = dtf_sizes_span(b, &places, shared, places.rank);
    json_t *attrs = dtf_attrs_with(c->attrs, "axis", json_integer(shared));
    json_object_del(attrs, "batch_dims");
    dtf_output changed = dtf_build(b, "ScatterAlong", attrs, found.x, each, dtf_build_reshape(b, c->inputs[2], &rows));
    c->result = dtf_build_reshape(b, changed, &original);
}

static const char *const reduction_names[] = {"none", "add", "mul", "max", "min", NULL};

static const dtf_field gather_fields[] = {{DTF_FIELD(gather_params, axis, INT)}, {0}};
static const dtf_field gather_points_fields[] = {
    {DTF_FIELD(points_params, batch_dims, INT), .max = DTF_MAX_RANK - 1},
    {0},
};
static const dtf_field scatter_points_fields[] = {
    {DTF_FIELD(points_params, batch_dims, INT), .max = DTF_MAX_RANK - 1},
    {DTF_FIELD(points_params, reduction, CHOICE), .choices = reduction_names},
    {0},
};

const dtf_op dtf_gather_ops[] = {
    {"Gather", "x, indices", "the part of x at each index along an axis", 2, 2, .fields = gather_fields,
     .params_size = sizeof(gather_params), .infer = infer_gather, .compose = gather},
    {"GatherND", "x, indices", "the part of x at each list of coordinates", 2, 2, DTF_MODELS_ONLY,
     .fields = gather_points_fields, .params_size = sizeof(points_params), .infer = infer_gather_points,
     .compose = gather_points},
    {"ScatterND", "x, indices, updates", "x with its part at each list of coordinates updated", 3, 3, DTF_MODELS_ONLY,
     .fields = scatter_points_fields, .params_size = sizeof(points_params), .infer = infer_scatter_points,
     .compose = scatter_points},
    {0},
};
