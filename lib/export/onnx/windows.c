// Convolutions and pooling.
//
// Runtimes differ on ceil_mode, on auto_pad with dilations or gaps between windows, and on padding as wide as a window.
// So padding is given in cells wherever it is known, and is a Pad of its own where an attribute would be in doubt.
#include <math.h>

#include "export/onnx/sizes.h"
#include "ops/window.h"

static const dtf_axis_order nchw = {4, {0, 3, 1, 2}};

// Arrays are [height, width]. Padding is [top, left, bottom, right], as in ONNX.
typedef struct {
    const dtf_window_params *params;
    dtf_draft_value *size[2], *reach[2], *pads[4];
    bool is_known;    // all of `pads` is constant
    bool is_auto_pad; // or else ONNX's auto_pad comes to the same
} geometry;

static void share_padding(dtf_draft *d, geometry *g, int axis, dtf_draft_value *cells) {
    cells = dtf_export_size_with(d, "Max", cells, 0);
    bool is_lower = g->params->padding == DTF_PADDING_SAME_LOWER;
    g->pads[axis] = dtf_export_size_with(d, "Div", dtf_export_size_with(d, "Add", cells, is_lower), 2);
    g->pads[2 + axis] = dtf_export_size_op(d, "Sub", cells, g->pads[axis]);
}

// SAME pads the reach, less the cells from the last window's start to the images' end.
static void pad_to_same(const dtf_translation *t, geometry *g, int axis) {
    dtf_draft *d = t->draft;
    int64_t stride = g->params->strides.values[axis];
    dtf_draft_value *cells = dtf_export_size_with(d, "Sub", g->reach[axis], 1);
    if (stride > 1 && !(cells->number && *cells->number == 0)) {
        dtf_draft_value *last = dtf_export_size_with(d, "Sub", dtf_export_size_of(t, t->inputs, 1 + axis), 1);
        cells = dtf_export_size_op(d, "Sub", cells, dtf_export_size_with(d, "Mod", last, stride));
    }
    share_padding(d, g, axis, cells);
    g->is_auto_pad &=
        g->size[axis]->number && *g->size[axis]->number >= stride && g->params->dilations.values[axis] == 1;
}

// `filter` is NULL for pooling.
static geometry measure_windows(const dtf_translation *t, const dtf_term *filter) {
    dtf_draft *d = t->draft;
    geometry g = {.params = t->node->params};
    for (int axis = 0; axis < 2; axis++) {
        g.size[axis] =
            filter ? dtf_export_size_of(t, filter, 2 + axis) : dtf_draft_int(d, g.params->ksize.values[axis]);
        dtf_draft_value *gaps = dtf_export_size_with(d, "Sub", g.size[axis], 1);
        g.reach[axis] =
            dtf_export_size_with(d, "Add", dtf_export_size_with(d, "Mul", gaps, g.params->dilations.values[axis]), 1);
        g.pads[axis] = dtf_draft_int(d, g.params->before[axis]);
        g.pads[2 + axis] = dtf_draft_int(d, g.params->after[axis]);
    }
    return g;
}

static bool are_known(dtf_draft_value *const *sizes, int count) {
    while (count && sizes[count - 1]->number)
        count--;
    return count == 0;
}

static geometry place_windows(const dtf_translation *t, const dtf_term *filter) {
    geometry g = measure_windows(t, filter);
    g.is_auto_pad = g.params->padding != DTF_PADDING_VALID;
    for (int axis = 0; g.params->padding != DTF_PADDING_VALID && axis < 2; axis++)
        pad_to_same(t, &g, axis);
    g.is_known = are_known(g.pads, 4);
    g.is_auto_pad &= !g.is_known;
    return g;
}

static void set_sizes(dtf_draft *d, dtf_draft_value *y, const char *key, dtf_draft_value *const *sizes, int count) {
    int64_t numbers[4];
    for (int i = 0; i < count; i++)
        numbers[i] = *sizes[i]->number;
    dtf_draft_set_ints(d, y, key, numbers, count);
}

static void set_windows(dtf_draft *d, dtf_draft_value *y, const geometry *g) {
    const int64_t *dilations = g->params->dilations.values;
    if (are_known(g->size, 2))
        set_sizes(d, y, "kernel_shape", g->size, 2);
    dtf_draft_set_ints(d, y, "strides", g->params->strides.values, 2);
    if (dilations[0] > 1 || dilations[1] > 1)
        dtf_draft_set_ints(d, y, "dilations", dilations, 2);
    if (g->params->groups > 1)
        dtf_draft_set_int(d, y, "group", g->params->groups);
    if (g->is_auto_pad)
        dtf_draft_set_text(d, y, "auto_pad", g->params->padding == DTF_PADDING_SAME ? "SAME_UPPER" : "SAME_LOWER");
    else if (g->is_known)
        set_sizes(d, y, "pads", g->pads, 4);
}

static dtf_draft_value *padded(dtf_draft *d, dtf_draft_value *images, dtf_draft_value *const *pads, double filler) {
    dtf_draft_value *none = dtf_draft_int(d, 0), *all[] = {none, none, pads[0], pads[1], none, none, pads[2], pads[3]};
    return dtf_draft_op(d, "Pad", images, dtf_export_size_list(d, all, 8), dtf_draft_scalar(d, images->type, filler));
}

// --- Convolutions

static dtf_term filter_as_oihw(const dtf_translation *t) {
    static const int from_hwio[] = {3, 2, 0, 1};
    bool is_oihw = ((const dtf_window_params *)t->node->params)->filter_layout == DTF_FILTER_OIHW;
    return is_oihw ? t->inputs[1] : dtf_term_transposed(&t->inputs[1], from_hwio);
}

static void convolve(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_term filter = filter_as_oihw(t);
    geometry g = place_windows(t, &filter);
    dtf_draft_value *x = dtf_term_in(d, t->inputs, &nchw);
    if (!g.is_known && !g.is_auto_pad)
        x = padded(d, x, g.pads, 0);
    dtf_draft_value *y = dtf_draft_op(d, "Conv", x, dtf_term_plain(d, &filter));
    set_windows(d, y, &g);
    dtf_translation_give(t, y, &nchw);
}

// Here padding is cells to take off. Where that is negative, the result goes on with zeros beyond all windows.
static void convolve_transposed(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_term filter = filter_as_oihw(t);
    geometry g = measure_windows(t, &filter);
    dtf_draft_value *added[4], *beyond[2];
    g.is_known = true;
    for (int axis = 0; axis < 2; axis++) {
        int64_t stride = g.params->strides.values[axis], more = g.params->output_padding.values[axis];
        dtf_draft_value *surplus = dtf_export_size_with(d, "Sub", g.reach[axis], stride), *after;
        if (g.params->padding == DTF_PADDING_VALID) {
            after = dtf_export_size_with(d, "Sub", g.pads[2 + axis], more);
        } else {
            share_padding(d, &g, axis, dtf_export_size_with(d, "Add", surplus, more));
            after = dtf_export_size_op(d, "Sub", surplus, g.pads[axis]);
        }
        added[axis] = dtf_export_size_with(d, "Mul", g.pads[axis], -1);
        added[2 + axis] = dtf_export_size_with(d, "Mul", after, -1);
        g.pads[2 + axis] = dtf_export_size_with(d, "Max", after, 0);
        beyond[axis] = dtf_export_size_with(d, "Max", added[2 + axis], 0);
        g.is_known &= g.pads[axis]->number && beyond[axis]->number && *beyond[axis]->number < stride;
    }
    dtf_draft_value *x = dtf_term_in(d, t->inputs, &nchw);
    dtf_draft_value *y = dtf_draft_op(d, "ConvTranspose", x, dtf_term_plain(d, &filter));
    set_windows(d, y, &g);
    if (g.is_known)
        set_sizes(d, y, "output_padding", beyond, 2);
    dtf_translation_give(t, g.is_known ? y : padded(d, y, added, 0), &nchw);
}

// --- Pooling

// To round up is to pad by up to a stride more, but never so much that a window would start behind the images.
static void pad_for_ceil_mode(dtf_draft *d, geometry *g) {
    for (int axis = 0; g->params->ceil_mode && g->params->padding == DTF_PADDING_VALID && axis < 2; axis++) {
        int64_t after = g->params->after[axis] + g->params->strides.values[axis] - 1;
        g->pads[2 + axis] = dtf_draft_int(d, DTF_MIN(after, *g->reach[axis]->number - 1));
    }
}

static bool pools_by_attributes(geometry *g) {
    for (int side = 0; g->is_known && side < 4; side++)
        g->is_known = *g->pads[side]->number < *g->size[side % 2]->number;
    return g->is_known || g->is_auto_pad;
}

static dtf_draft_value *pool(dtf_translation *t, dtf_draft_value *x, const geometry *g) {
    dtf_draft_value *y = dtf_draft_op(t->draft, t->onnx_op, x);
    set_windows(t->draft, y, g);
    return y;
}

static void max_pool(dtf_translation *t) {
    geometry g = place_windows(t, NULL);
    pad_for_ceil_mode(t->draft, &g);
    dtf_draft_value *x = dtf_term_in(t->draft, t->inputs, &nchw);
    if (!pools_by_attributes(&g))
        x = padded(t->draft, x, g.pads, -INFINITY);
    dtf_translation_give(t, pool(t, x, &g), &nchw);
}

// The cells that ceil_mode adds never count, so padding that does is a Pad of zeros beside them.
static dtf_draft_value *with_counted_padding(dtf_draft *d, dtf_draft_value *x, geometry *g) {
    dtf_draft_value *own[] = {g->pads[0], g->pads[1], g->pads[2], g->pads[3]};
    pad_for_ceil_mode(d, g);
    for (int side = 0; side < 4; side++)
        g->pads[side] = dtf_draft_int(d, *g->pads[side]->number - *own[side]->number);
    return padded(d, x, own, 0);
}

static void average_pool(dtf_translation *t) {
    dtf_draft *d = t->draft;
    geometry g = place_windows(t, NULL);
    dtf_draft_value *x = dtf_term_in(d, t->inputs, &nchw), *y;
    bool counts = g.params->count_padding;
    if (counts && g.params->ceil_mode && g.params->padding == DTF_PADDING_VALID) {
        x = with_counted_padding(d, x, &g);
        counts = false;
    } else {
        pad_for_ceil_mode(d, &g);
    }
    if (pools_by_attributes(&g)) {
        y = dtf_draft_set_int(d, pool(t, x, &g), "count_include_pad", counts);
    } else {
        y = pool(t, padded(d, x, g.pads, 0), &g);
        dtf_draft_value *ones = dtf_draft_op(d, "Expand", dtf_draft_scalar(d, x->type, 1), dtf_draft_op(d, "Shape", x));
        y = counts ? y : dtf_draft_op(d, "Div", y, pool(t, padded(d, ones, g.pads, 0), &g));
    }
    dtf_translation_give(t, y, &nchw);
}

const dtf_export_rule dtf_export_window_rules[] = {
    {"Conv2D", .translate = convolve},
    {"Conv2DTranspose", .translate = convolve_transposed},
    {"MaxPool", max_pool, "MaxPool"},
    {"AvgPool", average_pool, "AveragePool"},
    {0},
};
