// The nodes of ops/size.h. Where sizes are numbers they are the plain ops of graph files.
#include "ops/size.h"

#include <math.h>

#include "base/json.h"

static bool is_small_whole(const dtf_size *size, int64_t *whole) {
    double number;
    bool fits = dtf_size_is_number(size, &number) && number >= 0 && number <= (double)DTF_MAX_TENSOR_BYTES &&
                number == floor(number);
    *whole = fits ? (int64_t)number : 1;
    return fits;
}

static dtf_output build_shaped(dtf_builder *builder, const char *op, dtf_output x, const dtf_sizes *shape) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, x);
    dtf_shape numbers = {.rank = shape->rank};
    json_auto_t *sizes = json_array();
    bool plain = true;
    for (int axis = 0; axis < shape->rank; axis++) {
        bool known = is_small_whole(shape->of[axis], &numbers.dims[axis]);
        json_array_append_new(sizes,
                              known ? json_null() : dtf_size_to_expression(builder, shape->of[axis], &inputs, 1));
        plain &= known;
    }
    json_t *attrs = json_pack("{s:o, s:O*}", "shape", dtf_shape_to_json(&numbers), "_sizes", plain ? NULL : sizes);
    return dtf_build_from(builder, op, attrs, inputs.items, (int)inputs.count);
}

static bool fits_rank(dtf_builder *builder, int rank) {
    if (rank > DTF_MAX_RANK && !builder->status)
        builder->status = dtf_invalid("a tensor has at most %d axes, and this would have %d", DTF_MAX_RANK, rank);
    return !builder->status;
}

dtf_output dtf_build_reshape(dtf_builder *builder, dtf_output x, const dtf_sizes *shape) {
    if (!fits_rank(builder, shape->rank))
        return (dtf_output){0};
    dtf_sizes own = dtf_sizes_of(builder, x);
    dtf_shape numbers = {.rank = shape->rank};
    bool same = own.rank == shape->rank, empty = false;
    int open = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        same &= dtf_sizes_match(own.of[axis], shape->of[axis]);
        if (!is_small_whole(shape->of[axis], &numbers.dims[axis])) {
            numbers.dims[axis] = DTF_UNKNOWN;
            open++;
        }
        empty |= numbers.dims[axis] == 0;
    }
    if (same)
        return x;
    bool follows =
        open == 1 && !empty &&
        dtf_sizes_match(dtf_sizes_span(builder, &own, 0, own.rank), dtf_sizes_span(builder, shape, 0, shape->rank));
    return follows ? dtf_build(builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(&numbers)), x)
                   : build_shaped(builder, "Reshape", x, shape);
}

dtf_output dtf_build_broadcast(dtf_builder *builder, dtf_output x, const dtf_sizes *shape) {
    if (!fits_rank(builder, shape->rank))
        return (dtf_output){0};
    dtf_sizes own = dtf_sizes_of(builder, x), wanted = *shape;
    bool same = own.rank >= shape->rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        int aligned = axis + own.rank - shape->rank;
        if (aligned >= 0 && dtf_sizes_match(own.of[aligned], shape->of[axis]))
            wanted.of[axis] = dtf_size_number(builder, 1);
        same &= dtf_size_is(wanted.of[axis], 1);
    }
    return same ? x : build_shaped(builder, "Broadcast", x, &wanted);
}

static dtf_output build_block(dtf_builder *builder, dtf_output x, int along, int64_t begin, int64_t size) {
    json_t *begins = json_array(), *sizes = json_array();
    for (int axis = 0; axis < dtf_spec_of(x).shape.rank; axis++) {
        json_array_append_new(begins, json_integer(axis == along ? begin : 0));
        json_array_append_new(sizes, json_integer(axis == along ? size : -1));
    }
    return dtf_build(builder, "Slice", json_pack("{s:o, s:o}", "begin", begins, "size", sizes), x);
}

dtf_output dtf_build_slice(dtf_builder *builder, dtf_output x, int axis, const dtf_size *begin, const dtf_size *count,
                           int64_t step) {
    int64_t first, length;
    step = dtf_size_is(count, 1) ? 1 : step;
    if (step == 1 && axis >= 0 && axis < dtf_spec_of(x).shape.rank && is_small_whole(begin, &first)) {
        bool to_end = dtf_sizes_match(dtf_size_sum(builder, begin, count), dtf_size_of(builder, x, axis));
        if (to_end && first == 0)
            return x;
        if (is_small_whole(count, &length) || to_end)
            return build_block(builder, x, axis, first, is_small_whole(count, &length) ? length : -1);
    }
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, x);
    json_t *attrs = json_pack("{s:i, s:I}", "axis", axis, "step", (json_int_t)step);
    json_object_set_new(attrs, "begin", dtf_size_to_expression(builder, begin, &inputs, 1));
    json_object_set_new(attrs, "count", dtf_size_to_expression(builder, count, &inputs, 1));
    return dtf_build_from(builder, "StridedSlice", attrs, inputs.items, (int)inputs.count);
}

dtf_output dtf_build_range(dtf_builder *builder, const dtf_size *count) {
    DTF_AUTO_FREE dtf_outputs read = {0};
    json_auto_t *expression = dtf_size_to_expression(builder, count, &read, 0);
    const json_t *input = json_array_get(expression, 1), *axis = json_array_get(expression, 2);
    if (read.count == 1 && json_is_integer(input) && json_is_integer(axis)) // it is one tensor's own axis
        return dtf_build(builder, "Range", json_pack("{s:O}", "axis", axis), read.items[0]);
    dtf_output along = dtf_build_broadcast(builder, dtf_build_number(builder, 0, DTF_UINT8), &(dtf_sizes){1, {count}});
    return dtf_build(builder, "Range", json_pack("{s:i}", "axis", 0), along);
}

dtf_output dtf_build_size(dtf_builder *builder, const dtf_size *size, dtf_dtype dtype) {
    double number;
    if (dtf_size_is_number(size, &number))
        return dtf_build_number(builder, number, dtype);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    json_t *attrs = json_pack("{s:o, s:s}", "value", dtf_size_to_expression(builder, size, &inputs, 0), "dtype",
                              dtf_dtype_names[dtype == DTF_FLOAT32 ? dtype : DTF_INT64]);
    return dtf_build_cast(builder, dtf_build_from(builder, "Size", attrs, inputs.items, (int)inputs.count), dtype);
}

dtf_output dtf_build_number(dtf_builder *builder, double number, dtf_dtype dtype) {
    json_t *value = dtype == DTF_FLOAT32 || number != floor(number)
                        ? dtf_json_real(dtype == DTF_FLOAT32 ? (float)number : number)
                    : number >= 0x1p63 ? json_integer(INT64_MAX)
                                       : json_integer((json_int_t)fmax(number, -0x1p63));
    return dtf_build_from(builder, "Const", json_pack("{s:o, s:s}", "value", value, "dtype", dtf_dtype_names[dtype]),
                          NULL, 0);
}

dtf_output dtf_build_cast(dtf_builder *builder, dtf_output x, dtf_dtype dtype) {
    if (dtf_spec_of(x).dtype == dtype)
        return x;
    return dtf_build(builder, "Cast", json_pack("{s:s}", "dtype", dtf_dtype_names[dtype]), x);
}

dtf_output dtf_build_transpose(dtf_builder *builder, dtf_output x, const int *perm) {
    dtf_shape order = {.rank = dtf_spec_of(x).shape.rank};
    bool same = true;
    for (int axis = 0; axis < order.rank; axis++) {
        order.dims[axis] = perm[axis];
        same &= perm[axis] == axis;
    }
    return same ? x : dtf_build(builder, "Transpose", json_pack("{s:o}", "perm", dtf_shape_to_json(&order)), x);
}

dtf_output dtf_build_move_axis(dtf_builder *builder, dtf_output x, int from, int to) {
    int perm[DTF_MAX_RANK];
    for (int axis = 0, next = 0; axis < DTF_MAX_RANK; axis++) {
        next += axis != to && next == from;
        perm[axis] = axis == to ? from : next++;
    }
    return dtf_build_transpose(builder, x, perm);
}

dtf_output dtf_build_unsqueeze(dtf_builder *builder, dtf_output x, int axis) {
    dtf_sizes shape = dtf_sizes_of(builder, x);
    if (!fits_rank(builder, DTF_MAX(shape.rank, axis) + 1))
        return (dtf_output){0};
    for (int later = shape.rank++; later > axis; later--)
        shape.of[later] = shape.of[later - 1];
    shape.of[axis] = dtf_size_number(builder, 1);
    return dtf_build_reshape(builder, x, &shape);
}

dtf_output dtf_build_squeeze(dtf_builder *builder, dtf_output x, int axis) {
    dtf_sizes shape = dtf_sizes_of(builder, x);
    if (axis < 0 || axis >= shape.rank)
        return x;
    for (shape.rank--; axis < shape.rank; axis++)
        shape.of[axis] = shape.of[axis + 1];
    return dtf_build_reshape(builder, x, &shape);
}
