#include "import/naming.h"

#include "ops/array.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/size.h"
#include "ops/sized.h"

enum { KEPT_FOR_INPUTS = 4 };

// Either may be 1.
static const dtf_size *widened(dtf_builder *builder, const dtf_size *size, dtf_output input, int from_end) {
    return dtf_size_max(builder, size, dtf_size_of(builder, input, dtf_spec_of(input).shape.rank - from_end));
}

static const dtf_size *written_size(dtf_builder *builder, const dtf_node *node, int from_end) {
    const dtf_shape_params *params = node->params;
    int axis = params->numbers.rank - from_end;
    if (axis >= 0 && params->sizes[axis])
        return dtf_size_from_expression(builder, params->sizes[axis], node->inputs);
    return dtf_size_number(builder, axis >= 0 ? (double)params->numbers.dims[axis] : 1);
}

// The size in terms of the inputs', where the op's rule is simple; else NULL.
static const dtf_size *derived_size(dtf_builder *builder, const dtf_node *node, int axis) {
    int rank = node->outputs[0].shape.rank;
    const dtf_size *size = node->input_count ? dtf_size_of(builder, node->inputs[0], axis) : NULL;
    if (dtf_node_is(node, "Reshape"))
        return axis == ((const dtf_shape_params *)node->params)->open_axis ? NULL
                                                                           : written_size(builder, node, rank - axis);
    if (dtf_node_is(node, "Broadcast"))
        return widened(builder, written_size(builder, node, rank - axis), node->inputs[0], rank - axis);
    if (dtf_node_is(node, "StridedSlice") && axis == ((const dtf_strided_params *)node->params)->axis)
        return dtf_size_from_expression(builder, ((const dtf_strided_params *)node->params)->length, node->inputs);
    if (dtf_node_is(node, "Slice"))
        return dtf_size_linear(builder, size, 1, -(double)((const dtf_slice_params *)node->params)->begin.values[axis]);
    if (dtf_node_is(node, "Pad")) {
        const dtf_pad_params *params = node->params;
        return dtf_size_linear(builder, size, 1, (double)(params->before[axis] + params->after[axis]));
    }
    if (dtf_node_is(node, "Concat") && axis == dtf_axis_index(((const dtf_parts_params *)node->params)->axis, rank)) {
        for (int i = 1; i < node->input_count; i++)
            size = dtf_size_sum(builder, size, dtf_size_of(builder, node->inputs[i], axis));
        return size;
    }
    if (node->op->cut != dtf_cut_elementwise)
        return NULL;
    size = dtf_size_number(builder, 0);
    for (int i = 0; i < node->input_count; i++)
        if (dtf_aligned_dim(&dtf_input_spec(node, i)->shape, rank, axis) != 1)
            size = widened(builder, size, node->inputs[i], rank - axis);
    return size;
}

// DTF_UNKNOWN if there is none to be had.
static int64_t symbol_for(dtf_builder *builder, dtf_output value, const dtf_size *size) {
    dtf_graph *graph = builder->graph;
    for (int name = 1; name <= graph->dim_names.count; name++) {
        const dtf_size *meaning = dtf_size_of_name(builder, value.node, name);
        if (meaning && dtf_sizes_match(meaning, size))
            return dtf_dim_named(name);
    }
    if (graph->dim_names.count + KEPT_FOR_INPUTS >= DTF_MAX_DIM_NAMES)
        return DTF_UNKNOWN;
    int name = ++graph->dim_names.count;
    graph->dim_names.names[name] = "?";
    graph->name_facts[name].meaning = size;
    return dtf_dim_named(name);
}

void dtf_name_derived_sizes(dtf_builder *builder, dtf_node *node) {
    for (dtf_output value = {node, 0}; value.port < node->output_count; value.port++) {
        for (int axis = 0; axis < dtf_output_spec(value)->shape.rank; axis++) {
            if (dtf_dim_is_exact(dtf_output_spec(value)->shape.dims[axis]))
                continue;
            const dtf_size *size = derived_size(builder, node, axis);
            int64_t symbol = symbol_for(builder, value, size ? size : dtf_size_of(builder, value, axis));
            if (symbol != DTF_UNKNOWN)
                dtf_graph_refine(builder->graph, value, axis, symbol);
        }
    }
}
