// TensorFlow's element types and shapes, as its graphs and checkpoints state them.
#pragma once

#include "formats/number.h"

#include <tensorflow.pb-c.h>

enum {
    DTF_TF_FLOAT = 1,
    DTF_TF_DOUBLE = 2,
    DTF_TF_INT32 = 3,
    DTF_TF_UINT8 = 4,
    DTF_TF_STRING = 7,
    DTF_TF_INT64 = 9,
    DTF_TF_BOOL = 10,
    DTF_TF_RESOURCE = 20,
    DTF_TF_VARIANT = 21,
    DTF_TF_REFERENCE = 100, // added to a type
};

// False for what is no plain number: a string, a complex or quantized number, a handle. A reference counts as its type.
bool dtf_tf_number_type(int64_t type, dtf_number_type *stored);

// The dtype that computes for a type: float32 for all reals. False if there is none.
bool dtf_tf_dtype(int64_t type, dtf_dtype *dtype);

// "float16"
dtf_phrase dtf_tf_type_name(int64_t type);

// Of a tensor that is stored, so every size must be known. NULL is a scalar's.
DTF_MUST_USE dtf_status dtf_tf_spec(int64_t type, const Tf__Shape *shape, dtf_spec *spec);
