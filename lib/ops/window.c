// Where windows lie. The ops are in window_ops.c.
#include "ops/window.h"

#include "base/memory.h"

dtf_shape dtf_filter_as_hwio(const dtf_window_params *params, const dtf_shape *filter) {
    const int64_t *dims = filter->dims;
    return params->filter_layout == DTF_FILTER_OIHW ? (dtf_shape){4, {dims[2], dims[3], dims[1], dims[0]}} : *filter;
}

// All that the images' height and width have no part in.
static dtf_window start_window(const dtf_window_params *p, int64_t batch, const int64_t size[2]) {
    dtf_window w = {
        .batch = batch, .groups = p->groups, .filter_layout = p->filter_layout, .count_padding = p->count_padding};
    for (int axis = 0; axis < 2; axis++) {
        w.size[axis] = size[axis];
        w.stride[axis] = p->strides.values[axis];
        w.dilation[axis] = size[axis] == 1 ? 1 : p->dilations.values[axis];
        w.before[axis] = p->before[axis];
        w.after[axis] = p->after[axis];
    }
    return w;
}

static void share_padding(dtf_window *w, int axis, dtf_padding padding, int64_t cells) {
    cells = DTF_MAX(cells, 0);
    w->before[axis] = padding == DTF_PADDING_SAME ? cells / 2 : cells - cells / 2;
    w->after[axis] = cells - w->before[axis];
}

static int64_t count_windows(const dtf_window *w, int axis, bool ceil_mode) {
    int64_t stride = w->stride[axis], last_start = w->before[axis] + w->in[axis];
    int64_t room = last_start + w->after[axis] - dtf_window_reach(w, axis) + (ceil_mode ? stride - 1 : 0);
    if (room < 0)
        return 0;
    // Rounding up never adds a window that would start behind the images.
    return room / stride + (!ceil_mode || room / stride * stride < last_start);
}

dtf_window dtf_window_of(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter) {
    dtf_shape hwio = filter ? dtf_filter_as_hwio(params, filter) : *x;
    dtf_window w = start_window(params, x->dims[0], filter ? hwio.dims : params->ksize.values);
    w.in_channels = x->dims[3];
    w.out_channels = hwio.dims[3];
    bool same = params->padding != DTF_PADDING_VALID;
    for (int axis = 0; axis < 2; axis++) {
        int64_t in = w.in[axis] = x->dims[1 + axis], stride = w.stride[axis], size = w.size[axis];
        if (in < 0 || size < 0) {
            bool fills = same || (size > 0 && w.before[axis] + w.after[axis] == dtf_window_reach(&w, axis) - 1);
            w.out[axis] = fills && stride == 1 ? in : dtf_dim_function_of(in, size);
        } else if (same) {
            w.out[axis] = dtf_ceil_div(in, stride);
            share_padding(&w, axis, params->padding, (w.out[axis] - 1) * stride + dtf_window_reach(&w, axis) - in);
        } else {
            w.out[axis] = count_windows(&w, axis, params->ceil_mode);
        }
    }
    return w;
}

dtf_window dtf_window_of_transposed(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter) {
    dtf_shape hwio = dtf_filter_as_hwio(params, filter);
    dtf_window w = start_window(params, x->dims[0], hwio.dims);
    w.in_channels = dtf_dim_product(hwio.dims[2], w.groups);
    w.out_channels = x->dims[3];
    bool same = params->padding != DTF_PADDING_VALID;
    for (int axis = 0; axis < 2; axis++) {
        int64_t out = w.out[axis] = x->dims[1 + axis], stride = w.stride[axis], size = w.size[axis];
        if (size < 0) {
            w.in[axis] = same ? dtf_dim_product(out, stride) : dtf_dim_function_of(out, size);
            continue;
        }
        // The result has this many cells more than out × stride, until its padding is taken off.
        int64_t extra = dtf_window_reach(&w, axis) - stride + params->output_padding.values[axis];
        if (same)
            share_padding(&w, axis, params->padding, extra);
        extra = same ? 0 : extra - w.before[axis] - w.after[axis];
        if (out < 0) {
            w.in[axis] = extra == 0 ? dtf_dim_product(out, stride) : dtf_dim_function_of(out, size);
            continue;
        }
        w.in[axis] = DTF_MAX(out * stride + extra, 0);
        // Of the amounts that give `out` windows, the libraries do best with the one that is nearest to `before`.
        int64_t least = (out - 1) * stride + dtf_window_reach(&w, axis) - w.before[axis] - w.in[axis];
        w.after[axis] = DTF_MIN(DTF_MAX(w.before[axis], least), least + stride - 1);
    }
    return w;
}
