#include "transform/layouts.h"

#include "ops/collective.h"
#include "ops/outline.h"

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

// Swaps an axis with the first, along which alone values are gathered and cut. Doing so again undoes it.
static dtf_output swapped(dtf_slicer *slicer, dtf_output value, int axis) {
    if (axis == 0)
        return value;
    json_t *perm = json_array();
    for (int i = 0; i < dtf_spec_of(value).shape.rank; i++)
        json_array_append_new(perm, json_integer(i == 0 ? axis : i == axis ? 0 : i));
    return dtf_build(&slicer->builder, "Transpose", json_pack("{s:o}", "perm", perm), value);
}

// A value on its way to or from having its cut axis first.
typedef struct {
    dtf_whole_shape whole;
    int axis;
    dtf_cut_runs runs;
} cut_shape;

static cut_shape cut_shape_of(const dtf_laid_out *value, int axis, dtf_cut_runs runs) {
    return (cut_shape){{&value->spec->shape, value->outline}, axis, runs};
}

static json_t *size_when_swapped(const cut_shape *cut, int place, dtf_outputs *inputs) {
    int axis = place == 0 ? cut->axis : place == cut->axis ? 0 : place;
    return dtf_whole_span(cut->whole, axis, axis + 1, inputs);
}

// The value with all of an example's elements together, on the first axis.
static dtf_output by_example(dtf_slicer *slicer, dtf_output value, const cut_shape *cut) {
    value = swapped(slicer, value, cut->axis);
    if (cut->runs.count == 1)
        return value;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, value);
    json_t *runs = json_integer(cut->runs.count), *rest = json_integer(1);
    if (dtf_runs_vary(cut->runs)) {
        json_decref(runs);
        json_t *run = json_integer(cut->whole.shape->dims[cut->axis] / cut->runs.count);
        runs = dtf_operate_on_sizes(DTF_SIZE_RATIO, size_when_swapped(cut, 0, &inputs), run);
    }
    for (int place = 1; place < cut->whole.shape->rank; place++)
        rest = dtf_operate_on_sizes(DTF_SIZE_PRODUCT, rest, size_when_swapped(cut, place, &inputs));
    json_t *sizes = json_pack("[o, i, o]", runs, DTF_UNKNOWN, rest);
    return swapped(slicer, dtf_build_with_sizes(&slicer->builder, "Reshape", sizes, &inputs), 1);
}

// The way back, for any number of examples.
static dtf_output from_examples(dtf_slicer *slicer, dtf_output rows, const cut_shape *cut) {
    if (cut->runs.count == 1)
        return swapped(slicer, rows, cut->axis);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, swapped(slicer, rows, 1));
    json_t *sizes = json_pack("[i]", DTF_UNKNOWN);
    for (int place = 1; place < cut->whole.shape->rank; place++)
        json_array_append_new(sizes, size_when_swapped(cut, place, &inputs));
    return swapped(slicer, dtf_build_with_sizes(&slicer->builder, "Reshape", sizes, &inputs), cut->axis);
}

static dtf_output gather(dtf_slicer *slicer, const dtf_laid_out *value) {
    cut_shape cut = cut_shape_of(value, value->layout, value->runs);
    dtf_output rows = by_example(slicer, value->made, &cut);
    dtf_spec spec = dtf_spec_of(rows);
    spec.shape.dims[0] = value->spec->shape.dims[value->layout] / value->runs.count;
    rows = dtf_build(&slicer->builder, "GatherSlices", json_pack("{s:o}", "spec", dtf_spec_to_json(&spec)), rows);
    return from_examples(slicer, rows, &cut);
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

dtf_output dtf_lay_out(dtf_slicer *slicer, dtf_laid_out *value, int layout, dtf_cut_runs runs) {
    if (dtf_is_laid_out(value, layout, runs) || layout == DTF_PRIVATE || !slicer->request->divided)
        return value->made;
    dtf_output whole = make_whole(slicer, value);
    if (layout == DTF_WHOLE)
        return whole;
    if (layout == DTF_PARTIAL)
        return dtf_build(&slicer->builder, "Share", NULL, whole);
    cut_shape cut = cut_shape_of(value, layout, runs);
    dtf_output rows = by_example(slicer, whole, &cut);
    rows = dtf_build(&slicer->builder, "Part", part_attrs(slicer, dtf_spec_of(rows), 0), rows);
    return from_examples(slicer, rows, &cut);
}

dtf_output dtf_lay_out_shape(dtf_slicer *slicer, const dtf_laid_out *value, int layout) {
    if (layout == value->layout || !slicer->request->divided)
        return value->made;
    json_t *attrs = layout >= 0 ? part_attrs(slicer, *value->spec, layout)
                                : json_pack("{s:o}", "spec", dtf_spec_to_json(value->spec));
    dtf_output blank = dtf_build_from(&slicer->builder, "Blank", attrs, &value->outline, value->outline.node != NULL);
    if (blank.node)
        dtf_slicer_note(slicer, blank.node)->per_slice = layout >= 0;
    return blank;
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
