#include "import/onnx/own_rows.h"

#include <string.h>

#include "base/json.h"
#include "import/rewriter.h"
#include "ops/array.h"
#include "ops/compose.h"
#include "ops/infer.h"

static bool starts_with_batch(dtf_output value) {
    dtf_shape shape = dtf_spec_of(value).shape;
    return shape.rank && shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME);
}

// Of a commutative op whose other input is that one size: this input, or "none".
static dtf_output beside_size(dtf_onnx_node *node, dtf_output value, const char *op, const dtf_size *size) {
    for (int side = 0; dtf_is_made_by(value, op) && side < 2; side++) {
        dtf_output x = value.node->inputs[!side], other = value.node->inputs[side];
        bool single = dtf_shape_count(&dtf_output_spec(other)->shape) == 1 && dtf_is_fixed(node->knowledge, other);
        if (single && dtf_sizes_match(dtf_known(node->knowledge, other)[0], size) &&
            dtf_spec_of(x).shape.rank == dtf_spec_of(value).shape.rank)
            return x;
    }
    return (dtf_output){0};
}

static dtf_output before_neutral_step(dtf_onnx_node *node, dtf_output value) {
    dtf_output x = value.node->input_count ? value.node->inputs[0] : (dtf_output){0};
    if (dtf_is_made_by(value, "Reshape") || dtf_is_made_by(value, "Identity"))
        return x;
    if (dtf_is_made_by(value, "Broadcast") || dtf_is_made_by(value, "Cast"))
        return dtf_spec_of(x).shape.rank == dtf_spec_of(value).shape.rank ? x : (dtf_output){0};
    x = beside_size(node, value, "Add", dtf_size_number(node->builder, 0));
    return x.node ? x : beside_size(node, value, "Mul", dtf_size_number(node->builder, 1));
}

// Whether all the elements of each example are its number in the batch.
static bool numbers_examples(dtf_onnx_node *node, dtf_output value) {
    for (; starts_with_batch(value); value = before_neutral_step(node, value)) {
        if (dtf_spec_of(value).dtype != DTF_INT64 && dtf_spec_of(value).dtype != DTF_INT32)
            return false;
        if (dtf_is_made_by(value, "Range"))
            return true;
    }
    return false;
}

// Lists of coordinates without the first, if that numbers the examples; or "none".
static dtf_output later_coordinates(dtf_onnx_node *node) {
    dtf_output lists = dtf_onnx_input(node, 1);
    int last = dtf_onnx_rank(node, 1) - 1;
    const dtf_node *joined = dtf_is_made_by(lists, "Concat") ? lists.node : NULL;
    if (!joined || joined->input_count < 2 || last < 1 || !starts_with_batch(dtf_onnx_input(node, 0)) ||
        dtf_axis_index(((const dtf_parts_params *)joined->params)->axis, last + 1) != last ||
        dtf_input_spec(joined, 0)->shape.dims[last] != 1 || !numbers_examples(node, joined->inputs[0]))
        return (dtf_output){0};
    return joined->input_count == 2 ? joined->inputs[1]
                                    : dtf_build_from(node->builder, "Concat", json_incref(joined->attrs),
                                                     joined->inputs + 1, joined->input_count - 1);
}

static dtf_output gather_within(dtf_builder *b, dtf_output x, dtf_output coordinates) {
    return dtf_build(b, "GatherND", json_pack("{s:i}", "batch_dims", 1), x, coordinates);
}

static dtf_output gather_points(dtf_onnx_node *node) {
    dtf_output later = dtf_onnx_int(node, "batch_dims", 0) ? (dtf_output){0} : later_coordinates(node);
    return later.node ? gather_within(node->builder, dtf_onnx_input(node, 0), later) : later;
}

static dtf_output scatter_points(dtf_onnx_node *node) {
    dtf_output later = later_coordinates(node);
    if (!later.node)
        return later;
    json_t *attrs = json_pack("{s:i, s:o}", "batch_dims", 1, "reduction",
                              dtf_json_text(dtf_onnx_string(node, "reduction", "none")));
    return dtf_build(node->builder, "ScatterND", attrs, dtf_onnx_input(node, 0), later, dtf_onnx_input(node, 2));
}

// PyTorch's older exporter flattens x, and adds each example's number times its length to the other index.
static dtf_output gather_flattened(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0), places = dtf_onnx_input(node, 1);
    if (dtf_onnx_int(node, "axis", 0) || !dtf_is_made_by(places, "Add") || !starts_with_batch(places) ||
        !dtf_is_made_by(x, "Reshape") || !starts_with_batch(x.node->inputs[0]) || dtf_onnx_rank(node, 0) < 1 ||
        dtf_onnx_rank(node, 0) == DTF_MAX_RANK || dtf_onnx_rank(node, 1) == DTF_MAX_RANK)
        return (dtf_output){0};
    dtf_sizes flat = dtf_sizes_of(b, x), wanted = dtf_sizes_of(b, places);
    dtf_sizes apart = {2, {wanted.of[0], dtf_size_ratio(b, flat.of[0], wanted.of[0])}};
    dtf_sizes_extend(&apart, &flat, 1, flat.rank);
    for (int side = 0; side < 2; side++) {
        dtf_output numbers = beside_size(node, places.node->inputs[side], "Mul", apart.of[1]);
        if (dtf_spec_of(numbers).shape.rank != wanted.rank || !numbers_examples(node, numbers))
            continue;
        dtf_output within = dtf_build_broadcast(b, places.node->inputs[!side], &wanted);
        return gather_within(b, dtf_build_reshape(b, x.node->inputs[0], &apart),
                             dtf_build_unsqueeze(b, within, wanted.rank));
    }
    return (dtf_output){0};
}

bool dtf_onnx_index_own_rows(dtf_onnx_node *node) {
    dtf_output result = strcmp(node->op, "Gather") == 0      ? gather_flattened(node)
                        : strcmp(node->op, "GatherND") == 0  ? gather_points(node)
                        : strcmp(node->op, "ScatterND") == 0 ? scatter_points(node)
                                                             : (dtf_output){0};
    if (result.node)
        dtf_onnx_give(node, 0, result);
    return result.node || dtf_onnx_is_refused(node);
}
