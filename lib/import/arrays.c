#include "import/arrays.h"

#include <math.h>

#include "ops/compose.h"

static const dtf_size *number(dtf_builder *b, double value) {
    return dtf_size_number(b, value);
}

// --- The same elements

unsigned dtf_axis_set(dtf_builder *builder, const dtf_ints *axes, int rank) {
    unsigned set = 0;
    for (int i = 0; i < axes->count; i++)
        set |= 1U << dtf_checked_axis(builder, axes->values[i], rank);
    if (__builtin_popcount(set) != axes->count)
        dtf_refuse(builder, "it names an axis twice");
    return set;
}

void dtf_fill_open_size(dtf_builder *builder, dtf_sizes *shape, const dtf_size *count) {
    int open = 0;
    while (open < shape->rank && !dtf_size_is(shape->of[open], -1))
        open++;
    if (open == shape->rank)
        return;
    shape->of[open] = number(builder, 1);
    shape->of[open] = dtf_size_ratio(builder, count, dtf_sizes_span(builder, shape, 0, shape->rank));
}

dtf_output dtf_import_reshape(dtf_builder *builder, dtf_output x, dtf_sizes shape) {
    dtf_sizes own = dtf_sizes_of(builder, x);
    dtf_fill_open_size(builder, &shape, dtf_sizes_span(builder, &own, 0, own.rank));
    return dtf_build_reshape(builder, x, &shape);
}

dtf_output dtf_import_squeeze(dtf_builder *builder, dtf_output x, const dtf_ints *axes) {
    dtf_sizes own = dtf_sizes_of(builder, x), kept = {0};
    unsigned dropped = dtf_axis_set(builder, axes, own.rank);
    for (int axis = 0; axis < own.rank; axis++)
        if (axes->count ? !(dropped >> axis & 1) : !dtf_size_is(own.of[axis], 1))
            dtf_sizes_append(&kept, own.of[axis]);
    return dtf_build_reshape(builder, x, &kept);
}

dtf_output dtf_import_reverse_sequence(dtf_builder *builder, dtf_output x, dtf_output lengths, int batch_axis,
                                       int time_axis) {
    dtf_builder *b = builder;
    dtf_sizes shape = dtf_sizes_of(b, x);
    dtf_output steps = dtf_build_along(b, dtf_build_range(b, shape.of[time_axis]), shape.rank, time_axis);
    dtf_output ends = dtf_build_along(b, dtf_build_cast(b, lengths, DTF_INT64), shape.rank, batch_axis);
    dtf_output mirrored = dtf_build_binary(b, "Sub", dtf_build_by_number(b, "Sub", ends, 1), steps);
    dtf_output sources = dtf_build(b, "Select", NULL, dtf_build_binary(b, "Less", steps, ends), mirrored, steps);
    return dtf_build(b, "TakeAlong", dtf_axis_attrs(time_axis), x, dtf_build_broadcast(b, sources, &shape));
}

// --- Ranges

const dtf_size *dtf_count_steps(dtf_builder *builder, const dtf_size *span, const dtf_size *delta, bool are_integers) {
    dtf_builder *b = builder;
    const dtf_size *count = dtf_size_linear(b, dtf_size_quotient(b, dtf_size_linear(b, span, -1, 0), delta), -1, 0);
    // In this form, 0 to batch × length inclusive in steps of length comes to batch + 1.
    if (are_integers && !dtf_size_is_number(delta, &(double){0}) &&
        dtf_size_is(dtf_size_less(b, number(b, 0), delta), 1)) {
        const dtf_size *steps = dtf_size_ratio(b, dtf_size_linear(b, span, 1, -1), delta);
        count = dtf_sizes_match(dtf_size_floor(b, steps), steps) ? dtf_size_linear(b, steps, 1, 1) : count;
    }
    return dtf_size_max(b, count, number(b, 0));
}

dtf_output dtf_import_range(dtf_builder *builder, dtf_output start, dtf_output delta, const dtf_size *count) {
    dtf_builder *b = builder;
    dtf_output steps = dtf_build_cast(b, dtf_build_range(b, count), dtf_spec_of(start).dtype);
    return dtf_build_binary(b, "Add", dtf_build_binary(b, "Mul", steps, dtf_build_reshape(b, delta, &(dtf_sizes){0})),
                            dtf_build_reshape(b, start, &(dtf_sizes){0}));
}

// --- More elements, or fewer

const dtf_size *dtf_index_from_start(dtf_builder *builder, const dtf_size *index, const dtf_size *size) {
    return dtf_size_sum(builder, index,
                        dtf_size_product(builder, dtf_size_less(builder, index, number(builder, 0)), size));
}

// From `low` to the size plus `high`. An index that follows the data must lie within a table of fixed size, such as one
// of positions, and is an error otherwise: so the slice's size is exactly that of the data.
static const dtf_size *slice_end(dtf_builder *b, const dtf_size *index, const dtf_size *size, int low, int high) {
    double written, fixed;
    bool is_number = dtf_size_is_number(index, &written), is_fixed = dtf_size_is_number(size, &fixed);
    const dtf_size *most = dtf_size_linear(b, size, 1, high);
    if (is_number && fabs(written) >= INT32_MAX && !is_fixed)
        return written > 0 ? most : number(b, low);
    index = dtf_index_from_start(b, index, size);
    return is_fixed && !is_number ? index : dtf_size_max(b, dtf_size_min(b, index, most), number(b, low));
}

dtf_output dtf_import_slice(dtf_builder *builder, dtf_output x, int axis, const dtf_size *start, const dtf_size *end,
                            int64_t step) {
    dtf_builder *b = builder;
    const dtf_size *whole = dtf_size_of(b, x, axis);
    double far = step < 0 ? -0x1p62 : 0x1p62;
    if (!step)
        dtf_refuse(b, "a step of 0");
    if (!step || dtf_size_is(whole, 0))
        return x;
    start = slice_end(b, start ? start : number(b, -far), whole, -(step < 0), -(step < 0));
    end = slice_end(b, end ? end : number(b, far), whole, -(step < 0), -(step < 0));
    const dtf_size *count = dtf_count_steps(b, dtf_size_difference(b, end, start), number(b, (double)step), true);
    return dtf_build_slice(b, x, axis, dtf_size_is(count, 0) ? count : start, count, step);
}

void dtf_import_split(dtf_builder *builder, dtf_output x, int axis, dtf_elements sizes, int count, dtf_output *parts) {
    dtf_builder *b = builder;
    const dtf_size *whole = dtf_size_of(b, x, axis), *begin = number(b, 0);
    bool equal = count > 1 && dtf_sizes_match(dtf_size_linear(b, sizes[0], count, 0), whole);
    for (int i = 0; i < count; i++)
        equal &= dtf_sizes_match(sizes[i], sizes[0]);
    // One Split has a cheaper gradient than its slices.
    dtf_output all =
        equal ? dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", count, "axis", axis), x) : (dtf_output){0};
    for (int i = 0; i < count; i++) {
        parts[i] = equal ? dtf_port(all, i) : dtf_build_slice(b, x, axis, begin, sizes[i], 1);
        begin = dtf_size_sum(b, begin, sizes[i]);
    }
    double left;
    if (dtf_size_is_number(dtf_size_difference(b, whole, begin), &left) && left != 0)
        dtf_refuse(b, "its parts do not add up to its input");
}

// NULL unless all are plain numbers.
static json_t *plain_paddings(const dtf_sizes *before, const dtf_sizes *after) {
    json_auto_t *pairs = json_array();
    for (int axis = 0; axis < before->rank; axis++) {
        double first, last;
        if (!dtf_size_is_number(before->of[axis], &first) || !dtf_size_is_number(after->of[axis], &last) ||
            !(first >= 0 && last >= 0))
            return NULL;
        json_array_append_new(pairs, json_pack("[I, I]", (json_int_t)fmin(first, 1e18), (json_int_t)fmin(last, 1e18)));
    }
    return json_incref(pairs);
}

dtf_output dtf_import_pad(dtf_knowledge *knowledge, dtf_output x, const dtf_sizes *before, const dtf_sizes *after,
                          dtf_pad_mode mode, dtf_output value) {
    dtf_builder *b = knowledge->builder;
    double filler = 0;
    bool zeros = !value.node || (dtf_fixed_number(knowledge, value, &filler) && filler == 0);
    json_t *paddings = mode == DTF_PAD_CONSTANT && zeros ? plain_paddings(before, after) : NULL;
    if (paddings)
        return dtf_build(b, "Pad", json_pack("{s:o}", "paddings", paddings), x);
    value = zeros ? (dtf_output){0} : dtf_build_reshape(b, value, &(dtf_sizes){0});
    for (int axis = 0; axis < before->rank; axis++)
        x = dtf_build_pad(b, x, axis, before->of[axis], after->of[axis], mode, value);
    return x;
}
