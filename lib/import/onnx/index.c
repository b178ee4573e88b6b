// ONNX's ops that read or write elements by index.
#include "base/json.h"
#include "import/arrays.h"
#include "import/onnx/node.h"
#include "import/own_rows.h"
#include "ops/compose.h"

// NULL unless they are known. Negative ones are counted from the end.
static dtf_elements from_start(dtf_onnx_node *node, dtf_output indices, const dtf_size *size) {
    dtf_builder *b = node->builder;
    int64_t count = dtf_shape_count(&dtf_output_spec(indices)->shape);
    dtf_elements known = dtf_is_fixed(node->knowledge, indices) ? dtf_known(node->knowledge, indices) : NULL;
    const dtf_size **counted = known ? DTF_ARENA_ARRAY(&b->graph->arena, const dtf_size *, count + 1) : NULL;
    for (int64_t i = 0; known && i < count; i++)
        counted[i] = dtf_index_from_start(b, known[i], size);
    return counted;
}

static void gather(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0), indices = dtf_onnx_input(node, 1);
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", 0), dtf_onnx_rank(node, 0));
    dtf_spec spec = dtf_spec_of(indices);
    dtf_elements known =
        spec.dtype == DTF_INT32 || spec.dtype == DTF_INT64 ? from_start(node, indices, dtf_size_of(b, x, axis)) : NULL;
    bool is_table = axis == 0 && dtf_node_is(x.node, "Variable");
    if (known && !is_table && spec.shape.rank <= 1 && dtf_shape_count(&spec.shape) == 1) {
        x = dtf_build_slice(b, x, axis, known[0], dtf_size_number(b, 1), 1);
        dtf_onnx_give(node, 0, spec.shape.rank ? x : dtf_build_squeeze(b, x, axis));
    } else if (known && axis == 0) {
        dtf_onnx_give(node, 0, dtf_onnx_apply(node, "EmbeddingLookup", x, dtf_build_from_sizes(b, &spec, known)));
    } else {
        // PyTorch's older exporter flattens x, and adds each example's number times its length to the other index.
        dtf_output rows = axis ? (dtf_output){0} : dtf_gather_own_flat_rows(node->knowledge, x, indices, true);
        dtf_onnx_give(node, 0, rows.node ? rows : dtf_build(b, "Gather", dtf_axis_attrs(axis), x, indices));
    }
}

static void gather_points(dtf_onnx_node *node) {
    json_int_t shared = dtf_onnx_int(node, "batch_dims", 0);
    if (shared)
        dtf_onnx_give_op(node, json_pack("{s:I}", "batch_dims", shared));
    else
        dtf_onnx_give(node, 0,
                      dtf_import_gather_points(node->knowledge, dtf_onnx_input(node, 0), dtf_onnx_input(node, 1)));
}

static void scatter_points(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0,
                  dtf_import_scatter_points(node->knowledge, dtf_onnx_input(node, 0), dtf_onnx_input(node, 1),
                                            dtf_onnx_input(node, 2), dtf_onnx_string(node, "reduction", "none")));
}

static void along_axis(dtf_onnx_node *node) {
    json_t *attrs = json_pack("{s:I}", "axis", (json_int_t)dtf_onnx_int(node, "axis", 0));
    if (node->input_count == 3)
        json_object_set_new(attrs, "reduction", dtf_json_text(dtf_onnx_string(node, "reduction", "none")));
    dtf_onnx_give_op(node, attrs);
}

static void one_hot(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    int rank = dtf_onnx_rank(node, 0), axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", -1), rank + 1);
    dtf_size_list known = dtf_onnx_known(node, 1, "depth");
    const dtf_size *one = dtf_size_number(b, 1), *depth = known.count ? dtf_size_floor(b, known.of[0]) : one;
    dtf_output ids = dtf_build_unsqueeze(b, dtf_build_cast(b, dtf_onnx_input(node, 0), DTF_INT64), rank);
    dtf_output negative = dtf_onnx_apply(node, "Less", ids, dtf_onnx_number(node, 0, ids));
    ids = dtf_onnx_apply(node, "Select", negative,
                         dtf_onnx_apply(node, "Add", ids, dtf_build_size(b, depth, DTF_INT64)), ids);
    dtf_output off = dtf_build_slice(b, dtf_onnx_input(node, 2), 0, dtf_size_number(b, 0), one, 1);
    dtf_output on = dtf_build_slice(b, dtf_onnx_input(node, 2), 0, one, one, 1);
    dtf_output hot =
        dtf_onnx_apply(node, "Select", dtf_onnx_apply(node, "Equal", ids, dtf_build_range(b, depth)), on, off);
    dtf_onnx_give(node, 0, dtf_build_move_axis(b, hot, rank, axis));
}

static void top_k(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    int last = dtf_onnx_rank(node, 0) - 1, axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", -1), last + 1);
    (void)dtf_onnx_attribute(node, "sorted"); // sorted is one of the orders that it allows otherwise
    dtf_size_list k = dtf_onnx_known(node, 1, "K");
    if (last == 0 && dtf_spec_of(dtf_onnx_input(node, 0)).shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME) &&
        k.count == 1 && dtf_sizes_match(k.of[0], dtf_size_of(b, dtf_onnx_input(node, 0), 0)))
        dtf_onnx_refuse(node, "it sorts the batch, as pack_padded_sequence does with enforce_sorted=False; leave that "
                              "out, and export with examples of one length: dtf then takes any lengths in any order");
    json_t *attrs = json_pack("{s:f, s:b}", "k", dtf_onnx_known_number(node, 1, "K", 1), "smallest",
                              !dtf_onnx_int(node, "largest", 1));
    dtf_output top = dtf_build(b, "TopK", attrs, dtf_build_move_axis(b, dtf_onnx_input(node, 0), axis, last));
    for (int port = 0; port < 2; port++)
        dtf_onnx_give(node, port, dtf_build_move_axis(b, dtf_port(top, port), last, axis));
}

static void reverse_sequence(dtf_onnx_node *node) {
    int batch = dtf_onnx_axis(node, dtf_onnx_int(node, "batch_axis", 1), dtf_onnx_rank(node, 0));
    int time = dtf_onnx_axis(node, dtf_onnx_int(node, "time_axis", 0), dtf_onnx_rank(node, 0));
    dtf_onnx_give(
        node, 0,
        dtf_import_reverse_sequence(node->builder, dtf_onnx_input(node, 0), dtf_onnx_input(node, 1), batch, time));
}

const dtf_onnx_op dtf_onnx_index_ops[] = {
    {"Gather", gather, 2, .max_inputs = 2},
    {"GatherElements", along_axis, 2, 2, .op = "TakeAlong"},
    {"GatherND", gather_points, 2, .max_inputs = 2},
    {"Scatter", along_axis, 3, 3, .op = "ScatterAlong"},
    {"ScatterElements", along_axis, 3, 3, .op = "ScatterAlong"},
    {"ScatterND", scatter_points, 3, .max_inputs = 3},
    {"OneHot", one_hot, 3, .max_inputs = 3},
    {"TopK", top_k, 2, .max_inputs = 2},
    {"ReverseSequence", reverse_sequence, 2, .max_inputs = 2},
    {0},
};
