#include "transform/layouts.h"

#include "ops/collective.h"

static bool differs_by_slice(const dtf_slicer *slicer, const dtf_node *node) {
    const dtf_slice_note *notes = slicer->sliced->notes.items;
    if (node->op->flags & DTF_OP_COLLECTIVE)
        return false;
    bool differs = dtf_node_is(node, "Share") || dtf_node_is(node, "Part") || dtf_node_is(node, "SliceWeight");
    for (int i = 0; i < node->input_count; i++)
        differs |= notes[node->inputs[i].node->id].per_slice;
    for (int i = 0; i < node->after_count; i++)
        differs |= notes[node->after[i]->id].per_slice;
    return differs;
}

dtf_slice_note *dtf_slicer_note(dtf_slicer *slicer, const dtf_node *node) {
    dtf_slice_graph *sliced = slicer->sliced;
    bool for_gradient = slicer->reader && slicer->reader->id >= slicer->request->forward_count;
    while (sliced->notes.count < sliced->graph->nodes.count)
        DTF_PUSH(&sliced->notes,
                 (dtf_slice_note){differs_by_slice(slicer, sliced->graph->nodes.items[sliced->notes.count]),
                                  .kind = for_gradient ? DTF_NODE_GRADIENT : DTF_NODE_RUNTIME,
                                  .needed_by = slicer->reader});
    return node ? &sliced->notes.items[node->id] : NULL;
}

dtf_output dtf_slicer_source(dtf_slicer *slicer, const char *op, json_t *attrs) {
    dtf_output value = dtf_build_from(&slicer->builder, op, attrs, NULL, 0);
    if (value.node)
        dtf_slicer_note(slicer, value.node)->per_slice = slicer->request->divided;
    return value;
}

// Swaps an axis with the first, along which alone values are gathered and cut. Doing so again undoes it.
static dtf_output swapped(dtf_slicer *slicer, dtf_output value, int axis) {
    if (axis == 0)
        return value;
    json_t *perm = json_array();
    for (int i = 0; i < dtf_spec_of(value).shape.rank; i++)
        json_array_append_new(perm, json_integer(i == 0 ? axis : i == axis ? 0 : i));
    return dtf_build(&slicer->builder, "Transpose", json_pack("{s:o}", "perm", perm), value);
}

static dtf_output reshaped(dtf_slicer *slicer, dtf_output value, const dtf_shape *shape) {
    return dtf_build(&slicer->builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(shape)), value);
}

// The value with all of an example's elements together, on the first axis.
static dtf_output by_example(dtf_slicer *slicer, dtf_output value, int axis, int64_t runs) {
    value = swapped(slicer, value, axis);
    if (runs == 1)
        return value;
    dtf_shape shape = dtf_spec_of(value).shape;
    dtf_shape apart = {3, {runs, DTF_UNKNOWN, dtf_shape_span(&shape, 1, shape.rank)}};
    return swapped(slicer, reshaped(slicer, value, &apart), 1);
}

// The way back, for any number of examples.
static dtf_output from_examples(dtf_slicer *slicer, dtf_output rows, dtf_shape shape, int axis, int64_t runs) {
    shape.dims[axis] = shape.dims[0];
    shape.dims[0] = DTF_UNKNOWN;
    return swapped(slicer, runs == 1 ? rows : reshaped(slicer, swapped(slicer, rows, 1), &shape), axis);
}

static dtf_output gather(dtf_slicer *slicer, const dtf_laid_out *value) {
    dtf_output rows = by_example(slicer, value->made, value->layout, value->runs);
    dtf_spec spec = dtf_spec_of(rows);
    spec.shape.dims[0] = value->spec->shape.dims[value->layout] / value->runs;
    rows = dtf_build(&slicer->builder, "GatherSlices", json_pack("{s:o}", "spec", dtf_spec_to_json(&spec)), rows);
    return from_examples(slicer, rows, value->spec->shape, value->layout, value->runs);
}

static dtf_output make_whole(dtf_slicer *slicer, dtf_laid_out *value) {
    if (value->layout == DTF_WHOLE || !value->made.node)
        return value->made;
    slicer->joined = true;
    if (!value->whole.node) {
        dtf_builder *builder = &slicer->builder, before = *builder;
        dtf_build_for(builder, value->made.node);
        value->whole = value->layout >= 0 ? gather(slicer, value) : dtf_build_slice_sum(builder, value->made);
        before.status = builder->status;
        *builder = before;
    }
    return value->whole;
}

static json_t *part_attrs(const dtf_slicer *slicer, dtf_spec whole, int axis) {
    int64_t rows = whole.shape.dims[axis] / slicer->request->examples;
    whole.shape.dims[axis] = rows * slicer->request->slice_examples;
    return json_pack("{s:o, s:i, s:I}", "spec", dtf_spec_to_json(&whole), "axis", axis, "rows", (json_int_t)rows);
}

dtf_output dtf_lay_out(dtf_slicer *slicer, dtf_laid_out *value, int layout, int64_t runs) {
    if (dtf_is_laid_out(value, layout, runs) || layout == DTF_PRIVATE || !slicer->request->divided)
        return value->made;
    dtf_output whole = make_whole(slicer, value);
    if (layout == DTF_WHOLE)
        return whole;
    if (layout == DTF_PARTIAL)
        return dtf_build(&slicer->builder, "Share", NULL, whole);
    dtf_output rows = by_example(slicer, whole, layout, runs);
    rows = dtf_build(&slicer->builder, "Part", part_attrs(slicer, dtf_spec_of(rows), 0), rows);
    return from_examples(slicer, rows, dtf_spec_of(whole).shape, layout, runs);
}

dtf_output dtf_lay_out_shape(dtf_slicer *slicer, const dtf_laid_out *value, int layout) {
    if (layout == value->layout || !slicer->request->divided)
        return value->made;
    if (layout >= 0)
        return dtf_slicer_source(slicer, "Blank", part_attrs(slicer, *value->spec, layout));
    return dtf_build_from(&slicer->builder, "Blank", json_pack("{s:o}", "spec", dtf_spec_to_json(value->spec)), NULL,
                          0);
}

dtf_node *dtf_after_all_slices(dtf_slicer *slicer, dtf_node *node) {
    if (!node || !dtf_slicer_note(slicer, node)->per_slice)
        return node;
    dtf_builder *builder = &slicer->builder;
    dtf_output zero = dtf_build_scalar(builder, 0);
    dtf_node *token = dtf_build_node(builder, (dtf_node_def){.op = builder->graph->find_op("Identity"),
                                                             .input_count = 1,
                                                             .after_count = 1,
                                                             .inputs = &zero,
                                                             .after = &node});
    return dtf_build_slice_sum(builder, (dtf_output){token, 0}).node;
}
