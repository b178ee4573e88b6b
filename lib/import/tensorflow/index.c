// TensorFlow's ops that read or write elements by index.
#include "import/tensorflow/index.h"

#include <math.h>

#include "import/arrays.h"
#include "import/own_rows.h"
#include "import/rewriter.h"
#include "import/tensorflow/masked.h"
#include "ops/compose.h"
#include "ops/gather.h"

static const dtf_size *number(const dtf_tf_node *node, double value) {
    return dtf_size_number(node->builder, value);
}

// NULL unless it has one element, which no run can change.
static const dtf_size *fixed_size(dtf_tf_node *node, dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    return dtf_is_fixed(node->knowledge, value) && dtf_shape_count(&shape) == 1 ? *dtf_known(node->knowledge, value)
                                                                                : NULL;
}

dtf_output dtf_tf_element(dtf_tf_node *node, int input, int index) {
    dtf_builder *b = node->builder;
    dtf_output list = dtf_tf_input(node, input);
    dtf_spec spec = dtf_spec_of(list);
    if (index < dtf_shape_count(&spec.shape) && dtf_is_fixed(node->knowledge, list))
        return dtf_build_size(b, dtf_known(node->knowledge, list)[index], spec.dtype);
    const dtf_node *packed = dtf_is_made_by(list, "Concat") && spec.shape.rank == 1 ? list.node : NULL;
    for (int i = 0; packed && i < packed->input_count && dtf_input_spec(packed, i)->shape.dims[0] == 1; i++)
        if (i == index)
            return dtf_build_squeeze(b, packed->inputs[i], 0);
    list = dtf_build_along(b, list, 1, 0);
    return dtf_build_squeeze(b, dtf_build_slice(b, list, 0, number(node, index), number(node, 1), 1), 0);
}

// --- Slices

// `begin` is a scalar, which the data may decide.
static dtf_output window(dtf_tf_node *node, dtf_output x, int axis, dtf_output begin, const dtf_size *count) {
    dtf_builder *b = node->builder;
    if (fixed_size(node, begin))
        return dtf_build_slice(b, x, axis, fixed_size(node, begin), count, 1);
    dtf_output places = dtf_tf_apply(node, "Add", dtf_build_range(b, count), dtf_build_cast(b, begin, DTF_INT64));
    return dtf_build_take(b, x, dtf_build_checked_indices(b, places, dtf_size_of(b, x, axis)), axis);
}

static const dtf_size *known_element(dtf_tf_node *node, int input, int index, const char *what) {
    return dtf_known_size(node->knowledge, dtf_tf_element(node, input, index), what);
}

static void slice(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    dtf_sizes counts = dtf_tf_known(node, shape, 2, "size");
    if (counts.rank != dtf_tf_rank(node, 0))
        dtf_tf_refuse(node, "its \"size\" has %d axes, and its input %d", counts.rank, dtf_tf_rank(node, 0));
    for (int axis = 0; axis < counts.rank; axis++) {
        if (dtf_size_is(counts.of[axis], -1))
            counts.of[axis] = dtf_size_difference(b, dtf_size_of(b, x, axis), known_element(node, 1, axis, "begin"));
        x = window(node, x, axis, dtf_tf_element(node, 1, axis), counts.of[axis]);
    }
    dtf_tf_give(node, 0, x);
}

// Python's x[index] along an axis.
static dtf_output picked(dtf_tf_node *node, dtf_output x, int axis, dtf_output index) {
    dtf_builder *b = node->builder;
    const dtf_size *fixed = fixed_size(node, index);
    if (!fixed) {
        dtf_output negative = dtf_build_by_number(b, "Less", index, 0);
        dtf_output from_end = dtf_build_by_size(b, "Add", index, dtf_size_of(b, x, axis));
        return dtf_tf_gather(node, x, dtf_tf_apply(node, "Select", negative, from_end, index), axis, 0);
    }
    const dtf_size *begin = dtf_index_from_start(b, fixed, dtf_size_of(b, x, axis));
    return dtf_build_squeeze(b, dtf_build_slice(b, x, axis, begin, number(node, 1), 1), axis);
}

static dtf_output before_reshapes(dtf_output value) {
    while (dtf_is_made_by(value, "Reshape"))
        value = value.node->inputs[0];
    return value;
}

// The n of x[i : i + n], where the data decides i; or NULL.
static const dtf_size *length_of_window(dtf_tf_node *node, int index) {
    dtf_output begin = before_reshapes(dtf_tf_element(node, 1, index));
    dtf_output end = before_reshapes(dtf_tf_element(node, 2, index));
    for (int side = 0; dtf_is_made_by(end, "Add") && !dtf_known(node->knowledge, begin) && side < 2; side++)
        if (dtf_outputs_are_equal(before_reshapes(end.node->inputs[side]), begin))
            return fixed_size(node, end.node->inputs[!side]);
    return NULL;
}

// It has an entry for each item between Python's brackets, and each mask has a bit for each.
static void strided_slice(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    dtf_ints steps = dtf_tf_known(node, ints, 3, "strides");
    uint64_t no_begin = (uint64_t)dtf_tf_int(node, "begin_mask", 0), no_end = (uint64_t)dtf_tf_int(node, "end_mask", 0);
    uint64_t ellipsis = (uint64_t)dtf_tf_int(node, "ellipsis_mask", 0);
    uint64_t added = (uint64_t)dtf_tf_int(node, "new_axis_mask", 0);
    uint64_t dropped = (uint64_t)dtf_tf_int(node, "shrink_axis_mask", 0);
    int axis = 0, skipped = dtf_tf_rank(node, 0);
    for (int i = 0; i < steps.count; i++)
        skipped -= !((ellipsis | added) >> i & 1);
    if (skipped < 0 || __builtin_popcountll(ellipsis) > 1)
        dtf_tf_refuse(node, "it has too many indexes for %d axes", dtf_tf_rank(node, 0));
    for (int i = 0; i < steps.count && !dtf_tf_is_refused(node); i++) {
        bool has_ends = !((no_begin | no_end | ellipsis | added | dropped) >> i & 1);
        const dtf_size *length = has_ends && steps.values[i] == 1 ? length_of_window(node, i) : NULL;
        if (ellipsis >> i & 1)
            axis += skipped;
        else if (added >> i & 1)
            x = dtf_build_unsqueeze(b, x, axis++);
        else if (dropped >> i & 1)
            x = picked(node, x, axis, dtf_tf_element(node, 1, i));
        else if (length)
            x = window(node, x, axis++, dtf_tf_element(node, 1, i), length);
        else
            x = dtf_import_slice(b, x, axis++, no_begin >> i & 1 ? NULL : known_element(node, 1, i, "begin"),
                                 no_end >> i & 1 ? NULL : known_element(node, 2, i, "end"), steps.values[i]);
    }
    dtf_tf_give(node, 0, x);
}

// --- Gathering

dtf_output dtf_tf_gather(dtf_tf_node *node, dtf_output x, dtf_output indices, int64_t axis, int64_t batch_dims) {
    dtf_builder *b = node->builder;
    dtf_shape from = dtf_spec_of(x).shape, own = dtf_spec_of(indices).shape;
    int along = dtf_checked_axis(b, axis, from.rank);
    int64_t shared = batch_dims < 0 ? batch_dims + own.rank : batch_dims;
    if (shared < 0 || shared > DTF_MIN(along, own.rank))
        dtf_tf_refuse(node, "its \"batch_dims\" does not fit its axis and its indices");
    else if (from.rank - 1 + own.rank - shared > DTF_MAX_RANK)
        dtf_tf_refuse(node, "a tensor has at most %d axes", DTF_MAX_RANK);
    if (dtf_tf_is_refused(node))
        return (dtf_output){0};
    if (shared)
        return dtf_build_take_within(b, x, indices, along, (int)shared);
    if (along && !own.rank && fixed_size(node, indices))
        return picked(node, x, along, indices);
    dtf_output rows = along ? (dtf_output){0} : dtf_gather_own_flat_rows(node->knowledge, x, indices, false);
    return rows.node ? rows : dtf_build_take(b, x, indices, along);
}

static void gather(dtf_tf_node *node) {
    int axis = node->input_count > 2 ? dtf_tf_known(node, axis, 2, dtf_tf_rank(node, 0)) : 0;
    dtf_tf_give(
        node, 0,
        dtf_tf_gather(node, dtf_tf_input(node, 0), dtf_tf_input(node, 1), axis, dtf_tf_int(node, "batch_dims", 0)));
}

static void ask_index_policy(dtf_tf_node *node) {
    static const char *const policies[] = {"", "DEFAULT", "ERROR", NULL};
    dtf_tf_choice(node, "bad_indices_policy", policies);
}

static void gather_points(dtf_tf_node *node) {
    ask_index_policy(node);
    dtf_tf_give(node, 0, dtf_import_gather_points(node->knowledge, dtf_tf_input(node, 0), dtf_tf_input(node, 1)));
}

// --- Scattering

static void one_hot(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    int rank = dtf_tf_rank(node, 0), axis = dtf_checked_axis(b, dtf_tf_int(node, "axis", -1), rank + 1);
    const dtf_size *depth = dtf_tf_known(node, size, 1, "depth");
    dtf_output ids = dtf_tf_input(node, 0), on = dtf_tf_input(node, 2), off = dtf_tf_input(node, 3), hot;
    double count, one, zero;
    if (dtf_tf_is_refused(node))
        return;
    if (dtf_size_is_number(depth, &count) && dtf_fixed_number(node->knowledge, on, &one) && one == 1 &&
        dtf_fixed_number(node->knowledge, off, &zero) && zero == 0 && !dtf_known(node->knowledge, ids)) {
        hot = dtf_build(b, "OneHot", json_pack("{s:I}", "depth", (json_int_t)fmax(fmin(count, 1e18), -1)), ids);
        hot = dtf_build_cast(b, hot, dtf_spec_of(on).dtype);
    } else {
        dtf_output classes = dtf_build_along(b, dtf_build_range(b, depth), rank + 1, rank);
        ids = dtf_build_unsqueeze(b, dtf_build_cast(b, ids, DTF_INT64), rank);
        hot = dtf_tf_apply(node, "Select", dtf_tf_apply(node, "Equal", ids, classes), on, off);
    }
    dtf_tf_give(node, 0, dtf_build_move_axis(b, hot, rank, axis));
}

static void give_scattered(dtf_tf_node *node, dtf_output x, dtf_output points, dtf_output updates, const char *how) {
    ask_index_policy(node);
    dtf_tf_give(node, 0, dtf_import_scatter_points(node->knowledge, x, points, updates, how));
}

static void scatter_into_zeros(dtf_tf_node *node) {
    dtf_sizes shape = dtf_tf_known(node, shape, 2, "shape");
    dtf_output updates = dtf_tf_input(node, 1);
    give_scattered(node, dtf_build_broadcast(node->builder, dtf_tf_number(node, 0, updates), &shape),
                   dtf_tf_input(node, 0), updates, "add");
}

// The row's `op` is the reduction.
static void scatter(dtf_tf_node *node) {
    give_scattered(node, dtf_tf_input(node, 0), dtf_tf_input(node, 1), dtf_tf_input(node, 2), node->op);
}

static void scatter_negated(dtf_tf_node *node) {
    give_scattered(node, dtf_tf_input(node, 0), dtf_tf_input(node, 1), dtf_tf_apply(node, "Neg", dtf_tf_input(node, 2)),
                   "add");
}

void dtf_tf_scatter_sparse(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_sizes shape = dtf_tf_known(node, shape, 1, "output_shape");
    dtf_output points =
        dtf_tf_rank(node, 0) < 2 ? dtf_build_along(b, dtf_tf_input(node, 0), 2, 0) : dtf_tf_input(node, 0);
    dtf_output values = dtf_build_broadcast(b, dtf_tf_input(node, 2), &(dtf_sizes){1, {dtf_size_of(b, points, 0)}});
    give_scattered(node, dtf_build_broadcast(b, dtf_tf_input(node, 3), &shape), points, values, "none");
}

// tf.math.bincount takes the data's largest value, and holds that between two bounds, which Keras makes the same.
static dtf_output between_equal_bounds(dtf_tf_node *node, dtf_output size) {
    dtf_output raised = dtf_is_made_by(size, "Minimum") ? size.node->inputs[1] : (dtf_output){0};
    double least, most;
    return dtf_is_made_by(raised, "Maximum") && dtf_fixed_number(node->knowledge, raised.node->inputs[0], &least) &&
                   dtf_fixed_number(node->knowledge, size.node->inputs[0], &most) && least >= most
               ? size.node->inputs[0]
               : size;
}

// A value beyond the bins goes to one more, which is cut off.
static void count_bins(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    const dtf_size *bins = dtf_known_size(node->knowledge, between_equal_bounds(node, dtf_tf_input(node, 1)), "size");
    dtf_output values = dtf_build_cast(b, dtf_tf_input(node, 0), DTF_INT64), weights = dtf_tf_input(node, 2);
    dtf_sizes shape = dtf_sizes_of(b, values), counts = shape;
    int last = DTF_MAX(shape.rank - 1, 0);
    bool binary = dtf_tf_flag(node, "binary_output", false);
    if (binary || dtf_shape_count(&dtf_output_spec(weights)->shape) == 0)
        weights = dtf_build_broadcast(b, dtf_tf_number(node, 1, weights), &shape);
    counts.of[last] = dtf_size_linear(b, bins, 1, 1);
    dtf_output places = dtf_build_checked_indices(b, dtf_build_by_size(b, "Minimum", values, bins), counts.of[last]);
    dtf_output all =
        dtf_build(b, "ScatterAlong", json_pack("{s:i, s:s}", "axis", last, "reduction", binary ? "max" : "add"),
                  dtf_build_broadcast(b, dtf_tf_number(node, 0, weights), &counts), places, weights);
    dtf_tf_give(node, 0, dtf_build_slice(b, dtf_build(b, "StopGradient", NULL, all), last, number(node, 0), bins, 1));
}

// --- Diagonals

static void band_part(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    for (int input = 1; input <= 2; input++) {
        dtf_output width = dtf_build_cast(b, dtf_tf_input(node, input), DTF_INT64);
        double fixed;
        if (!dtf_fixed_number(node->knowledge, width, &fixed))
            width = dtf_tf_apply(node, "Select", dtf_build_by_number(b, "Less", width, 0),
                                 dtf_tf_number(node, (double)DTF_MAX_TENSOR_BYTES, width), width);
        else if (fixed < 0)
            continue;
        x = dtf_build_triangle(b, x, input == 1, input == 1 ? dtf_tf_apply(node, "Neg", width) : width);
    }
    dtf_tf_give(node, 0, x);
}

// One diagonal of matrices. It counts up from the main one.
typedef struct {
    double offset;
    const dtf_size *rows, *columns;
} diagonal;

static double diagonal_offset(dtf_tf_node *node, int input) {
    dtf_ints k = dtf_tf_known(node, ints, input, "k");
    if (k.count > 1 && k.values[0] != k.values[1])
        dtf_tf_refuse(node, "a band of several diagonals");
    return (double)k.values[0];
}

static diagonal diagonal_of(dtf_tf_node *node, dtf_output x, double offset) {
    int rank = dtf_spec_of(x).shape.rank;
    if (rank < 2)
        dtf_tf_refuse(node, "an input of %d axes", rank);
    return (diagonal){offset, dtf_size_of(node->builder, x, rank - 2), dtf_size_of(node->builder, x, rank - 1)};
}

static dtf_output lies_on(dtf_builder *b, diagonal d) {
    dtf_output rows = dtf_build_along(b, dtf_build_range(b, d.rows), 2, 0);
    dtf_output columns = dtf_build_along(b, dtf_build_range(b, d.columns), 2, 1);
    return dtf_build_binary(b, "Equal", dtf_build_by_number(b, "Add", rows, d.offset), columns);
}

// Above the main diagonal the values go with the rows, and below it with the columns.
static dtf_output with_diagonal(dtf_builder *b, diagonal d, dtf_output values, dtf_output elsewhere) {
    int last = dtf_spec_of(values).shape.rank - 1;
    const dtf_size *lacking = dtf_size_difference(b, d.offset < 0 ? d.columns : d.rows, dtf_size_of(b, values, last));
    values = dtf_build_pad(b, values, last, dtf_size_number(b, 0), lacking, DTF_PAD_CONSTANT, (dtf_output){0});
    if (b->status)
        return (dtf_output){0};
    return dtf_build(b, "Select", NULL, lies_on(b, d), dtf_build_unsqueeze(b, values, last + (d.offset >= 0)),
                     elsewhere);
}

static void matrix_diag(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output values = dtf_tf_input(node, 0);
    const dtf_size *length = dtf_size_of(b, values, dtf_tf_rank(node, 0) - 1);
    diagonal d = {0, length, length};
    if (node->input_count > 1) {
        d = (diagonal){diagonal_offset(node, 1), dtf_tf_known(node, size, 2, "num_rows"),
                       dtf_tf_known(node, size, 3, "num_cols")};
        bool square = dtf_size_is(d.rows, -1) && dtf_size_is(d.columns, -1);
        if (dtf_size_is(d.rows, -1))
            d.rows = dtf_size_linear(b, length, 1, square ? fabs(d.offset) : fmax(-d.offset, 0));
        if (dtf_size_is(d.columns, -1))
            d.columns = square ? d.rows : dtf_size_linear(b, length, 1, fmax(d.offset, 0));
    }
    dtf_tf_give(
        node, 0,
        with_diagonal(b, d, values, node->input_count > 1 ? dtf_tf_input(node, 4) : dtf_tf_number(node, 0, values)));
}

static void matrix_set_diag(dtf_tf_node *node) {
    dtf_output x = dtf_tf_input(node, 0);
    diagonal d = diagonal_of(node, x, diagonal_offset(node, 2));
    dtf_tf_give(node, 0, with_diagonal(node->builder, d, dtf_tf_input(node, 1), x));
}

// A sum, and no lookup, so that the scores of all pairs of examples stay in their slices.
static void matrix_diag_part(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    diagonal d = diagonal_of(node, x, diagonal_offset(node, 1));
    dtf_dtype dtype = dtf_spec_of(x).dtype;
    const dtf_size *length = dtf_size_min(b, dtf_size_linear(b, d.rows, 1, fmin(d.offset, 0)),
                                          dtf_size_linear(b, d.columns, 1, -fmax(d.offset, 0)));
    x = dtf_build_cast(b, x, dtype == DTF_BOOL ? DTF_INT32 : dtype);
    x = dtf_tf_apply(node, "Select", lies_on(b, d), x, dtf_tf_number(node, 0, x));
    x = dtf_build(b, "Sum", dtf_axis_attrs(d.offset < 0 ? -2 : -1), x);
    x = dtf_build_slice(b, x, dtf_tf_rank(node, 0) - 2, number(node, 0), length, 1);
    dtf_tf_give(node, 0, dtf_build_cast(b, x, dtype));
}

static void diag(dtf_tf_node *node) {
    if (dtf_tf_rank(node, 0) != 1)
        dtf_tf_refuse(node, "an input of %d axes", dtf_tf_rank(node, 0));
    matrix_diag(node);
}

static void diag_part(dtf_tf_node *node) {
    if (dtf_tf_rank(node, 0) != 2)
        dtf_tf_refuse(node, "an input of %d axes", dtf_tf_rank(node, 0));
    matrix_diag_part(node);
}

const dtf_tf_op dtf_tf_index_ops[] = {
    {"Slice", slice, 3, .max_inputs = 3},
    {"StridedSlice", strided_slice, 4, .max_inputs = 4},
    {"Gather", gather, 2, 2, .ignored = "validate_indices"},
    {"GatherV2", gather, 3, .max_inputs = 3},
    {"GatherNd", gather_points, 2, .max_inputs = 2},
    {"Where", dtf_tf_where, 1, .max_inputs = 1},
    {"OneHot", one_hot, 4, .max_inputs = 4},
    {"ScatterNd", scatter_into_zeros, 3, .max_inputs = 3},
    {"TensorScatterUpdate", scatter, 3, 3, .op = "none"},
    {"TensorScatterAdd", scatter, 3, 3, .op = "add"},
    {"TensorScatterSub", scatter_negated, 3, .max_inputs = 3},
    {"TensorScatterMax", scatter, 3, 3, .op = "max"},
    {"TensorScatterMin", scatter, 3, 3, .op = "min"},
    {"DenseBincount", count_bins, 3, .max_inputs = 3},
    {"MatrixBandPart", band_part, 3, .max_inputs = 3},
    {"Diag", diag, 1, .max_inputs = 1},
    {"DiagPart", diag_part, 1, .max_inputs = 1},
    {"MatrixDiag", matrix_diag, 1, .max_inputs = 1},
    {"MatrixDiagV2", matrix_diag, 5, .max_inputs = 5},
    {"MatrixDiagV3", matrix_diag, 5, 5, .ignored = "align"},
    {"MatrixSetDiag", matrix_set_diag, 2, .max_inputs = 2},
    {"MatrixSetDiagV2", matrix_set_diag, 3, .max_inputs = 3},
    {"MatrixSetDiagV3", matrix_set_diag, 3, 3, .ignored = "align"},
    {"MatrixDiagPart", matrix_diag_part, 1, .max_inputs = 1},
    {"MatrixDiagPartV2", matrix_diag_part, 3, .max_inputs = 3},
    {"MatrixDiagPartV3", matrix_diag_part, 3, 3, .ignored = "align"},
    {0},
};
