#include "ops/infer.h"

#include <inttypes.h>
#include <stdio.h>

dtf_phrase dtf_infer_input_text(const dtf_inference *call, int input) {
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "%.70s from \"%.110s\"",
                   dtf_shape_named_text(&call->inputs[input].shape, call->dim_names).chars, call->input_names[input]);
    return phrase;
}

static dtf_status wrong_dtype(const dtf_inference *call, int input, unsigned set) {
    DTF_AUTO_FREE dtf_text expected = {0};
    for (int dtype = 0; dtf_dtype_names[dtype]; dtype++) {
        const char *separator = set >> (dtype + 1) ? ", " : " or ";
        if (set >> dtype & 1)
            dtf_text_printf(&expected, "%s%s", expected.length ? separator : "", dtf_dtype_names[dtype]);
    }
    return dtf_invalid("expected %s, found %s from \"%s\"", dtf_text_get(&expected),
                       dtf_dtype_names[call->inputs[input].dtype], call->input_names[input]);
}

dtf_status dtf_infer_dtypes(const dtf_inference *call, int first, int last, unsigned set) {
    for (int i = first; i <= last; i++) {
        dtf_dtype dtype = call->inputs[i].dtype;
        if (!(set >> dtype & 1))
            return wrong_dtype(call, i, set);
        if (dtype != call->inputs[first].dtype)
            return dtf_invalid("cannot mix %s from \"%s\" with %s from \"%s\"; convert one with Cast",
                               dtf_dtype_names[call->inputs[first].dtype], call->input_names[first],
                               dtf_dtype_names[dtype], call->input_names[i]);
    }
    return DTF_OK;
}

dtf_status dtf_infer_unexpected(const dtf_inference *call, int input, const char *expected, ...) {
    va_list args;
    va_start(args, expected);
    DTF_AUTO_FREE char *text = dtf_vformat(expected, args);
    va_end(args);
    return dtf_invalid("expected %s, found %s from \"%s\"", text, dtf_spec_text(&call->inputs[input]).chars,
                       call->input_names[input]);
}

dtf_status dtf_infer_spec(const dtf_inference *call, int input, dtf_dtype dtype, const dtf_shape *shape) {
    if (call->inputs[input].dtype == dtype && dtf_shape_compatible(&call->inputs[input].shape, shape))
        return DTF_OK;
    return dtf_infer_unexpected(call, input, "%s %s", dtf_dtype_names[dtype], dtf_shape_text(shape).chars);
}

dtf_status dtf_infer_sparse_rows(const dtf_inference *call, int ids_input, const dtf_shape *table) {
    DTF_TRY(dtf_infer_spec(call, ids_input, DTF_INT64, &(dtf_shape){1, {DTF_UNKNOWN}}));
    if (table->rank == 0)
        return dtf_invalid("a scalar has no rows");
    dtf_shape rows = *table;
    rows.dims[0] = call->inputs[ids_input].shape.dims[0];
    return dtf_infer_spec(call, ids_input + 1, DTF_FLOAT32, &rows);
}

dtf_status dtf_infer_min_rank(const dtf_inference *call, int input, int rank) {
    if (call->inputs[input].shape.rank >= rank)
        return DTF_OK;
    return dtf_invalid("expected at least %d dimension%s, found %s", rank, rank == 1 ? "" : "s",
                       dtf_infer_input_text(call, input).chars);
}

dtf_status dtf_infer_axis(const dtf_inference *call, int64_t axis, int *resolved) {
    int rank = call->inputs[0].shape.rank;
    if (axis < -rank || axis >= rank)
        return dtf_invalid("there is no axis %" PRId64 " in %s", axis, dtf_infer_input_text(call, 0).chars);
    *resolved = dtf_axis_index(axis, rank);
    return DTF_OK;
}

bool dtf_shape_merge(dtf_shape *shape, const dtf_shape *other) {
    if (!dtf_shape_compatible(shape, other))
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0 && (other->dims[axis] >= 0 || !dtf_dim_is_exact(shape->dims[axis])))
            shape->dims[axis] = other->dims[axis] == DTF_UNKNOWN ? shape->dims[axis] : other->dims[axis];
    return true;
}

bool dtf_shape_broadcast(dtf_shape *shape, const dtf_shape *other) {
    dtf_shape both = {.rank = DTF_MAX(shape->rank, other->rank)};
    for (int axis = 0; axis < both.rank; axis++) {
        int64_t a = dtf_aligned_dim(shape, both.rank, axis), b = dtf_aligned_dim(other, both.rank, axis);
        if (a != b && a < 0 && b < 0) // either may turn out to be 1
            both.dims[axis] = dtf_dim_function_of(a, b);
        else if (a == b || b == 1 || (b < 0 && a != 1))
            both.dims[axis] = a;
        else if (a == 1 || a < 0)
            both.dims[axis] = b;
        else
            return false;
    }
    *shape = both;
    return true;
}

double dtf_shape_work(const dtf_shape *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis] < 0 ? 1 : (double)shape->dims[axis];
    return count;
}

dtf_status dtf_infer_unchanged(const dtf_inference *call) {
    call->outputs[0] = call->inputs[0];
    return DTF_OK;
}

dtf_status dtf_infer_same_reals(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_REALS));
    return dtf_infer_same_shapes(call);
}

dtf_status dtf_infer_same_shapes(const dtf_inference *call) {
    call->outputs[0] = call->inputs[0];
    for (int i = 1; i < call->input_count; i++)
        if (!dtf_shape_merge(&call->outputs[0].shape, &call->inputs[i].shape))
            return dtf_invalid("expected one shape, found %s and %s", dtf_infer_input_text(call, 0).chars,
                               dtf_infer_input_text(call, i).chars);
    return DTF_OK;
}

double dtf_flops_transcendental(const dtf_inference *call) {
    return 20 * dtf_shape_work(&call->inputs[0].shape);
}

int dtf_no_outputs(const void *params, int input_count) {
    (void)params, (void)input_count;
    return 0;
}

int dtf_two_outputs(const void *params, int input_count) {
    (void)params;
    (void)input_count;
    return 2;
}

bool dtf_bound_binary_labels(const dtf_inference *call, int input, int64_t *most) {
    *most = 1;
    return input == call->input_count - 1;
}
