#include "formats/tensorflow/types.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

enum { NO_NUMBER = -1 };

static const struct {
    const char *name;
    int number;
} types[] = {
    [1] = {"float32", DTF_NUMBER_F32}, [2] = {"float64", DTF_NUMBER_F64},    [3] = {"int32", DTF_NUMBER_I32},
    [4] = {"uint8", DTF_NUMBER_U8},    [5] = {"int16", DTF_NUMBER_I16},      [6] = {"int8", DTF_NUMBER_I8},
    [7] = {"string", NO_NUMBER},       [8] = {"complex64", NO_NUMBER},       [9] = {"int64", DTF_NUMBER_I64},
    [10] = {"bool", DTF_NUMBER_BOOL},  [14] = {"bfloat16", DTF_NUMBER_BF16}, [17] = {"uint16", DTF_NUMBER_U16},
    [18] = {"complex128", NO_NUMBER},  [19] = {"float16", DTF_NUMBER_F16},   [20] = {"resource", NO_NUMBER},
    [21] = {"variant", NO_NUMBER},     [22] = {"uint32", DTF_NUMBER_U32},    [23] = {"uint64", DTF_NUMBER_U64},
};

// 0 for one that the table lacks.
static int64_t row_of(int64_t type) {
    type -= type > DTF_TF_REFERENCE ? DTF_TF_REFERENCE : 0;
    return type > 0 && type < (int64_t)DTF_COUNT(types) && types[type].name ? type : 0;
}

bool dtf_tf_number_type(int64_t type, dtf_number_type *stored) {
    if (!row_of(type) || types[row_of(type)].number == NO_NUMBER)
        return false;
    *stored = (dtf_number_type)types[row_of(type)].number;
    return true;
}

bool dtf_tf_dtype(int64_t type, dtf_dtype *dtype) {
    dtf_number_type stored;
    if (!dtf_tf_number_type(type, &stored))
        return false;
    *dtype = dtf_number_dtype(stored);
    return true;
}

dtf_phrase dtf_tf_type_name(int64_t type) {
    dtf_phrase name;
    if (row_of(type))
        snprintf(name.chars, sizeof name.chars, "%s", types[row_of(type)].name);
    else
        snprintf(name.chars, sizeof name.chars, "TensorFlow's type %" PRId64, type);
    return name;
}

dtf_status dtf_tf_spec(int64_t type, const Tf__Shape *shape, dtf_spec *spec) {
    *spec = (dtf_spec){0};
    if (!dtf_tf_dtype(type, &spec->dtype))
        return dtf_invalid("dtf has no dtype for %s", dtf_tf_type_name(type).chars);
    if (shape && shape->n_axes > DTF_MAX_RANK)
        return dtf_invalid("a tensor has at most %d axes", DTF_MAX_RANK);
    bool known = !shape || !shape->unknown_rank;
    for (size_t axis = 0; shape && axis < shape->n_axes; axis++) {
        known &= shape->axes[axis]->size >= 0;
        spec->shape.dims[spec->shape.rank++] = shape->axes[axis]->size;
    }
    return known ? dtf_spec_check(spec) : dtf_invalid("its shape is not stated in full");
}
