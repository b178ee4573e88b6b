// Ops that move elements without computing on them.
#include "export/onnx/sizes.h"
#include "ops/array.h"
#include "ops/infer.h"
#include "ops/random.h"
#include "ops/sized.h"

static void transpose(dtf_translation *t) {
    int rank = dtf_translation_rank(t), sources[DTF_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        sources[axis] = dtf_transpose_source(t->node->params, rank, axis);
    dtf_term y = dtf_term_transposed(t->inputs, sources);
    dtf_translation_give(t, y.value, &y.order);
}

static int parts_axis(const dtf_translation *t) {
    return dtf_axis_index(((const dtf_parts_params *)t->node->params)->axis, dtf_translation_rank(t));
}

static void concat(dtf_translation *t) {
    int count = t->node->input_count;
    dtf_axis_order order = dtf_terms_order(t->inputs, count, dtf_translation_rank(t));
    DTF_AUTO_FREE dtf_draft_value **parts = DTF_NEW_ARRAY(dtf_draft_value *, count);
    for (int i = 0; i < count; i++)
        parts[i] = dtf_term_in(t->draft, &t->inputs[i], &order);
    dtf_draft_value *y = dtf_draft_add(t->draft, "Concat", parts, count, 1);
    dtf_translation_give(t, dtf_draft_set_int(t->draft, y, "axis", dtf_order_place(&order, parts_axis(t))), &order);
}

static void split(dtf_translation *t) {
    int count = t->node->output_count;
    dtf_axis_order order;
    dtf_draft_value *x = dtf_translation_take(t, &order), *parts = NULL;
    if (count > 1 && t->inputs->shape.dims[parts_axis(t)] != 0) {
        parts = dtf_draft_set_int(t->draft, dtf_draft_outputs(t->draft, "Split", count, x), "num_outputs", count);
        dtf_draft_set_int(t->draft, parts, "axis", dtf_order_place(&order, parts_axis(t)));
    }
    for (int port = 0; port < count; port++)
        dtf_translation_give_port(t, port, parts ? &parts[port] : x, &order);
}

// --- Slices

typedef struct {
    int count;
    int axes[DTF_MAX_RANK];
    dtf_draft_value *starts[DTF_MAX_RANK], *ends[DTF_MAX_RANK];
} block;

static void add_axis(block *b, int axis, dtf_draft_value *start, dtf_draft_value *end) {
    b->axes[b->count] = axis;
    b->starts[b->count] = start;
    b->ends[b->count++] = end;
}

// A step other than 1 is for a block of one axis.
static void give_block(dtf_translation *t, const block *b, int64_t step) {
    if (!b->count) {
        dtf_translation_pass(t);
        return;
    }
    dtf_draft *d = t->draft;
    dtf_axis_order order;
    dtf_draft_value *x = dtf_translation_take(t, &order);
    int64_t places[DTF_MAX_RANK];
    for (int i = 0; i < b->count; i++)
        places[i] = dtf_order_place(&order, b->axes[i]);
    dtf_draft_value *inputs[] = {x, dtf_export_size_list(d, b->starts, b->count),
                                 dtf_export_size_list(d, b->ends, b->count), dtf_draft_ints(d, places, b->count),
                                 dtf_draft_int(d, step)};
    dtf_translation_give(t, dtf_draft_add(d, "Slice", inputs, step == 1 ? 4 : 5, 1), &order);
}

static void slice(dtf_translation *t) {
    const dtf_slice_params *params = t->node->params;
    block b = {0};
    for (int axis = 0; axis < dtf_translation_rank(t); axis++) {
        int64_t begin = params->begin.values[axis], size = params->size.values[axis], end;
        if (size < 0 || !dtf_checked_add(begin, size, &end))
            end = INT64_MAX;
        if (begin || (size >= 0 && size != t->inputs->shape.dims[axis]))
            add_axis(&b, axis, dtf_draft_int(t->draft, begin), dtf_draft_int(t->draft, end));
    }
    give_block(t, &b, 1);
}

// Going down, the end may be before index 0, which ONNX can only say by counting from the axis's other end.
static void strided_slice(dtf_translation *t) {
    const dtf_strided_params *params = t->node->params;
    dtf_draft *d = t->draft;
    int axis = dtf_axis_index(params->axis, dtf_translation_rank(t));
    dtf_draft_value *start = dtf_export_size(t, params->first), *count = dtf_export_size(t, params->length);
    if (params->step < 0) // an empty slice may start anywhere
        start = dtf_export_size_with(d, "Max", start, 0);
    dtf_draft_value *end = dtf_export_size_op(d, "Add", start, dtf_export_size_with(d, "Mul", count, params->step));
    if (params->step < 0) {
        dtf_draft_value *size = dtf_export_size_of(t, t->inputs, axis);
        end = dtf_export_size_op(d, "Sub", end, size);
        start = dtf_export_size_op(d, "Sub", start, size);
    }
    block b = {0};
    add_axis(&b, axis, start, end);
    give_block(t, &b, params->step);
}

static void central_crop(dtf_translation *t) {
    const int64_t *size = ((const dtf_random_params *)t->node->params)->size.values;
    dtf_draft *d = t->draft;
    block b = {0};
    for (int axis = 1; axis <= 2; axis++) {
        dtf_draft_value *spare = dtf_export_size_with(d, "Sub", dtf_export_size_of(t, t->inputs, axis), size[axis - 1]);
        dtf_draft_value *start = dtf_export_size_with(d, "Div", spare, 2);
        if (!spare->number || *spare->number)
            add_axis(&b, axis, start, dtf_export_size_with(d, "Add", start, size[axis - 1]));
    }
    give_block(t, &b, 1);
}

static void pad(dtf_translation *t) {
    const dtf_pad_params *params = t->node->params;
    dtf_axis_order order;
    dtf_draft_value *x = dtf_translation_take(t, &order);
    int64_t pads[2 * DTF_MAX_RANK];
    bool grows = false;
    for (int place = 0; place < order.rank; place++) {
        pads[place] = params->before[order.of[place]];
        pads[order.rank + place] = params->after[order.of[place]];
        grows |= pads[place] || pads[order.rank + place];
    }
    dtf_translation_give(
        t, grows ? dtf_draft_op(t->draft, "Pad", x, dtf_draft_ints(t->draft, pads, 2 * order.rank)) : x, &order);
}

const dtf_export_rule dtf_export_array_rules[] = {
    {"Identity", .translate = dtf_translation_pass},
    {"StopGradient", .translate = dtf_translation_pass},
    {"FixedBatch", .translate = dtf_translation_pass},
    {"PassGradient", .translate = dtf_translation_pass},
    {"PreventGradient", .translate = dtf_translation_pass},
    {"Dropout", .translate = dtf_translation_pass},
    {"RandomFlip", .translate = dtf_translation_pass},
    {"RandomCrop", .translate = central_crop},
    {"Transpose", .translate = transpose},
    {"Concat", .translate = concat},
    {"Split", .translate = split},
    {"Slice", .translate = slice},
    {"StridedSlice", .translate = strided_slice},
    {"Pad", .translate = pad},
    {0},
};
