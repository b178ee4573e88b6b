// Padding by known amounts joins margins to x. Any other picks each cell of the result by its index.
#include <math.h>

#include "ops/arrange.h"
#include "ops/compose.h"
#include "ops/gather.h"

typedef struct {
    dtf_builder *b;
    int axis;
    dtf_pad_mode mode;
    dtf_output value;
} padding;

static dtf_output cropped(const padding *p, dtf_output x, double before, double after) {
    const dtf_size *kept = dtf_size_linear(p->b, dtf_size_of(p->b, x, p->axis), 1, fmin(before, 0) + fmin(after, 0));
    return dtf_build_slice(p->b, x, p->axis, dtf_size_number(p->b, fmax(-before, 0)), kept, 1);
}

static dtf_output margin(const padding *p, dtf_output x, double cells, bool at_end) {
    dtf_builder *b = p->b;
    const dtf_size *length = dtf_size_of(b, x, p->axis), *count = dtf_size_number(b, cells);
    switch (p->mode) {
    case DTF_PAD_REFLECT:
        return dtf_build_slice(b, x, p->axis, at_end ? dtf_size_linear(b, length, 1, -2) : count, count, -1);
    case DTF_PAD_SYMMETRIC:
        return dtf_build_slice(b, x, p->axis, dtf_size_linear(b, at_end ? length : count, 1, -1), count, -1);
    case DTF_PAD_WRAP:
        return dtf_build_slice(b, x, p->axis, at_end ? dtf_size_number(b, 0) : dtf_size_linear(b, length, 1, -cells),
                               count, 1);
    case DTF_PAD_EDGE: {
        const dtf_size *edge = at_end ? dtf_size_linear(b, length, 1, -1) : dtf_size_number(b, 0);
        return dtf_build_widen(b, dtf_build_slice(b, x, p->axis, edge, dtf_size_number(b, 1), 1), p->axis, count);
    }
    default: {
        dtf_sizes shape = dtf_sizes_of(b, x);
        shape.of[p->axis] = count;
        return dtf_build_broadcast(b, p->value, &shape);
    }
    }
}

static dtf_output with_zeros(const padding *p, dtf_output x, double before, double after) {
    json_t *paddings = json_array();
    for (int axis = 0; axis < dtf_spec_of(x).shape.rank; axis++) {
        json_int_t padded = axis == p->axis;
        json_array_append_new(paddings, json_pack("[I, I]", padded * (json_int_t)before, padded * (json_int_t)after));
    }
    return dtf_build(p->b, "Pad", json_pack("{s:o}", "paddings", paddings), x);
}

static dtf_output with_margins(const padding *p, dtf_output x, double before, double after) {
    if (before <= 0 && after <= 0)
        return x;
    if (p->mode == DTF_PAD_CONSTANT && !p->value.node)
        return with_zeros(p, x, fmax(before, 0), fmax(after, 0));
    dtf_output parts[3];
    int count = 0;
    if (before > 0)
        parts[count++] = margin(p, x, before, false);
    parts[count++] = x;
    if (after > 0)
        parts[count++] = margin(p, x, after, true);
    return dtf_build_from(p->b, "Concat", dtf_axis_attrs(p->axis), parts, count);
}

static dtf_output clamped(dtf_builder *b, dtf_output indexes, const dtf_size *length) {
    return dtf_build_by_number(b, "Maximum",
                               dtf_build_by_size(b, "Minimum", indexes, dtf_size_linear(b, length, 1, -1)), 0);
}

// Brings indexes into an axis of that length, as the mode does.
static dtf_output folded(const padding *p, dtf_output indexes, const dtf_size *length) {
    dtf_builder *b = p->b;
    if (p->mode == DTF_PAD_EDGE)
        return clamped(b, indexes, length);
    bool repeats_edge = p->mode == DTF_PAD_SYMMETRIC;
    const dtf_size *cycle = p->mode == DTF_PAD_WRAP ? length : dtf_size_linear(b, length, 2, repeats_edge ? 0 : -2);
    dtf_output period = dtf_build_size(b, dtf_size_max(b, cycle, dtf_size_number(b, 1)), DTF_INT64);
    dtf_output phase = dtf_build_binary(b, "Mod", indexes, period);
    if (p->mode == DTF_PAD_WRAP)
        return phase;
    dtf_output turn = repeats_edge ? dtf_build_by_number(b, "Sub", period, 1) : period;
    return dtf_build_binary(b, "Minimum", phase, dtf_build_binary(b, "Sub", turn, phase));
}

static dtf_output by_index(const padding *p, dtf_output x, const dtf_size *before, const dtf_size *after) {
    dtf_builder *b = p->b;
    dtf_spec spec = dtf_spec_of(x);
    const dtf_size *length = dtf_size_of(b, x, p->axis), *zero = dtf_size_number(b, 0);
    const dtf_size *total = dtf_size_sum(b, length, dtf_size_sum(b, before, after));
    dtf_output cells = dtf_build_range(b, total);
    if (p->mode != DTF_PAD_CONSTANT) {
        const dtf_size *lost = dtf_size_min(b, before, zero);
        const dtf_size *kept = dtf_size_sum(b, length, dtf_size_sum(b, lost, dtf_size_min(b, after, zero)));
        dtf_output within = folded(p, dtf_build_by_size(b, "Sub", cells, dtf_size_max(b, before, zero)), kept);
        within = dtf_build_checked_indices(b, within, dtf_size_max(b, kept, zero));
        return dtf_build_take(b, x, dtf_build_by_size(b, "Sub", within, lost), p->axis);
    }
    dtf_output value = p->value.node ? p->value : dtf_build_number(b, 0, spec.dtype);
    if (dtf_size_is(length, 0)) {
        dtf_sizes shape = dtf_sizes_of(b, x);
        shape.of[p->axis] = total;
        return dtf_build_broadcast(b, value, &shape);
    }
    dtf_output sources = dtf_build_by_size(b, "Sub", cells, before), nearest = clamped(b, sources, length);
    dtf_output inside = dtf_build_along(b, dtf_build_binary(b, "Equal", sources, nearest), spec.shape.rank, p->axis);
    return dtf_build(b, "Select", NULL, inside, dtf_build_take(b, x, nearest, p->axis), value);
}

static dtf_status check_amount(const dtf_size *amount) {
    double cells;
    if (dtf_size_is_number(amount, &cells) && !(fabs(cells) <= (double)DTF_MAX_TENSOR_BYTES && cells == floor(cells)))
        return dtf_invalid("expected to pad by a whole number from -2^48 to 2^48, found %g", cells);
    return DTF_OK;
}

static dtf_status check_padding(const padding *p, const dtf_spec *x, const dtf_size *before, const dtf_size *after) {
    if (p->axis < 0 || p->axis >= x->shape.rank)
        return dtf_invalid("there is no axis %d to pad in %s", p->axis, dtf_shape_text(&x->shape).chars);
    dtf_spec value = dtf_spec_of(p->value);
    if (p->value.node && (value.dtype != x->dtype || value.shape.rank))
        return dtf_invalid("expected to pad with a scalar of %s, found %s", dtf_dtype_names[x->dtype],
                           dtf_spec_text(&value).chars);
    DTF_TRY(check_amount(before));
    DTF_TRY(check_amount(after));
    double first, last, length = (double)x->shape.dims[p->axis];
    if (length < 0 || !dtf_size_is_number(before, &first) || !dtf_size_is_number(after, &last))
        return DTF_OK;
    bool copies = p->mode != DTF_PAD_CONSTANT && fmax(first, last) > 0;
    if (copies ? length + fmin(first, 0) + fmin(last, 0) < 1 : length + first + last < 0)
        return dtf_invalid("axis %d of %s has too few cells to pad by %.0f and %.0f", p->axis,
                           dtf_shape_text(&x->shape).chars, first, last);
    return DTF_OK;
}

dtf_output dtf_build_pad(dtf_builder *builder, dtf_output x, int axis, const dtf_size *before, const dtf_size *after,
                         dtf_pad_mode mode, dtf_output value) {
    padding p = {builder, axis, mode, mode == DTF_PAD_CONSTANT ? value : (dtf_output){0}};
    dtf_spec spec = dtf_spec_of(x);
    dtf_status wrong = check_padding(&p, &spec, before, after);
    if (wrong || builder->status)
        return dtf_build_failure(builder, wrong);
    double first, last;
    if (!dtf_size_is_number(before, &first) || !dtf_size_is_number(after, &last))
        return by_index(&p, x, before, after);
    if (mode == DTF_PAD_CONSTANT)
        return cropped(&p, with_margins(&p, x, first, last), first, last);
    // A margin is one slice only if it surely fits in what is kept. A symbol is negative here.
    double room = (double)spec.shape.dims[axis] + fmin(first, 0) + fmin(last, 0) - (mode == DTF_PAD_REFLECT);
    if (mode == DTF_PAD_EDGE || fmax(first, last) <= fmax(room, 0))
        return with_margins(&p, cropped(&p, x, first, last), first, last);
    return by_index(&p, x, before, after);
}
