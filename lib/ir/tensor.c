#include "ir/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

const char *const dtf_dtype_names[] = {"float32", "int32", "int64", "uint8", "bool", "string", NULL};

size_t dtf_dtype_size(dtf_dtype dtype) {
    static const size_t sizes[] = {
        [DTF_FLOAT32] = 4, [DTF_INT32] = 4, [DTF_INT64] = 8, [DTF_UINT8] = 1, [DTF_BOOL] = 1, [DTF_STRING] = 1,
    };
    return sizes[dtype];
}

int64_t dtf_shape_span(const dtf_shape *shape, int from, int to) {
    int64_t count = 1;
    for (int axis = from; axis < to; axis++) {
        if (shape->dims[axis] < 0)
            return DTF_UNKNOWN;
        count *= shape->dims[axis];
    }
    return count;
}

int64_t dtf_shape_count(const dtf_shape *shape) {
    return dtf_shape_span(shape, 0, shape->rank);
}

bool dtf_shape_equal(const dtf_shape *a, const dtf_shape *b) {
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = a->dims[axis] == b->dims[axis];
    return equal;
}

bool dtf_shape_compatible(const dtf_shape *a, const dtf_shape *b) {
    bool fits = a->rank == b->rank;
    for (int axis = 0; fits && axis < a->rank; axis++)
        fits = a->dims[axis] == b->dims[axis] || a->dims[axis] < 0 || b->dims[axis] < 0;
    return fits;
}

int dtf_shape_batch_degree(const dtf_shape *shape) {
    int degree = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        degree += dtf_dim_degree(shape->dims[axis], DTF_BATCH_NAME);
    return degree;
}

bool dtf_shape_is_exact(const dtf_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (!dtf_dim_is_exact(shape->dims[axis]))
            return false;
    return true;
}

dtf_phrase dtf_shape_named_text(const dtf_shape *shape, const dtf_dim_names *names) {
    dtf_phrase phrase = {"["};
    size_t at = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        at += (size_t)snprintf(phrase.chars + at, sizeof phrase.chars - at, "%s%.21s", axis ? ", " : "",
                               dtf_dim_text(shape->dims[axis], names).chars);
    phrase.chars[at] = ']';
    return phrase;
}

dtf_phrase dtf_shape_text(const dtf_shape *shape) {
    return dtf_shape_named_text(shape, NULL);
}

json_t *dtf_shape_to_json(const dtf_shape *shape) {
    json_t *dims = json_array();
    for (int axis = 0; axis < shape->rank; axis++)
        json_array_append_new(dims, json_integer(DTF_MAX(shape->dims[axis], DTF_UNKNOWN)));
    return dims;
}

dtf_status dtf_shape_from_ints(const dtf_ints *ints, dtf_shape *shape) {
    if (ints->count > DTF_MAX_RANK)
        return dtf_invalid("a shape has at most %d dimensions, found %d", DTF_MAX_RANK, ints->count);
    *shape = (dtf_shape){.rank = ints->count};
    for (int axis = 0; axis < ints->count; axis++) {
        if (ints->values[axis] < DTF_UNKNOWN)
            return dtf_invalid("a dimension cannot be %" PRId64, ints->values[axis]);
        shape->dims[axis] = ints->values[axis];
    }
    return DTF_OK;
}

size_t dtf_spec_item_size(const dtf_spec *spec) {
    return spec->dtype == DTF_STRING ? (size_t)spec->text_width : dtf_dtype_size(spec->dtype);
}

dtf_status dtf_spec_check(const dtf_spec *spec) {
    int64_t bytes = DTF_MAX((int64_t)dtf_spec_item_size(spec), 1);
    // An empty dimension counts as 1, so that the others' product is safe to take as well.
    for (int axis = 0; axis < spec->shape.rank; axis++)
        if (!dtf_checked_mul(bytes, DTF_MAX(spec->shape.dims[axis], 1), &bytes) || bytes > DTF_MAX_TENSOR_BYTES)
            return dtf_invalid("shape %s is too large: a tensor holds at most %s", dtf_shape_text(&spec->shape).chars,
                               dtf_bytes_text(DTF_MAX_TENSOR_BYTES).chars);
    return DTF_OK;
}

int64_t dtf_spec_bytes(const dtf_spec *spec) {
    return dtf_shape_count(&spec->shape) * (int64_t)dtf_spec_item_size(spec);
}

int64_t dtf_spec_rows(const dtf_spec *spec) {
    return spec->shape.rank ? spec->shape.dims[0] : 1;
}

int64_t dtf_spec_row_bytes(const dtf_spec *spec) {
    return dtf_shape_span(&spec->shape, 1, spec->shape.rank) * (int64_t)dtf_spec_item_size(spec);
}

bool dtf_spec_starts(const dtf_spec *start, const dtf_spec *whole) {
    dtf_shape lengthened = start->shape;
    lengthened.dims[0] = whole->shape.dims[0];
    return start->dtype == whole->dtype && start->text_width == whole->text_width &&
           dtf_shape_equal(&lengthened, &whole->shape) && dtf_spec_rows(start) <= dtf_spec_rows(whole);
}

dtf_phrase dtf_spec_text(const dtf_spec *spec) {
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "%s %.180s", dtf_dtype_names[spec->dtype],
                   dtf_shape_text(&spec->shape).chars);
    return phrase;
}

json_t *dtf_spec_to_json(const dtf_spec *spec) {
    json_t *json =
        json_pack("{s:s, s:o}", "dtype", dtf_dtype_names[spec->dtype], "shape", dtf_shape_to_json(&spec->shape));
    if (spec->dtype == DTF_STRING)
        json_object_set_new(json, "text_width", json_integer(spec->text_width));
    return json;
}

dtf_status dtf_partial_spec_from_json(json_t *json, dtf_spec *spec) {
    typedef struct {
        dtf_dtype dtype;
        dtf_ints shape;
        int64_t text_width;
    } spec_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(spec_fields, dtype, CHOICE), .required = true, .choices = dtf_dtype_names},
        {DTF_FIELD(spec_fields, shape, INTS), .required = true},
        {DTF_FIELD(spec_fields, text_width, INT), .max = INT32_MAX},
        {0},
    };
    spec_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    *spec = (dtf_spec){.dtype = read.dtype, .text_width = (int)read.text_width};
    return dtf_shape_from_ints(&read.shape, &spec->shape);
}

dtf_status dtf_spec_from_json(json_t *json, dtf_spec *spec) {
    DTF_TRY(dtf_partial_spec_from_json(json, spec));
    DTF_TRY(dtf_spec_check(spec));
    if (dtf_shape_count(&spec->shape) == DTF_UNKNOWN)
        return dtf_invalid("\"shape\": expected every size, found %s", dtf_shape_text(&spec->shape).chars);
    return DTF_OK;
}
