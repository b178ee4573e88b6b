#include "support/op_array.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "ops/infer.h"
#include "ops/random.h"

op_array op_array_new(const dtf_spec *spec) {
    int64_t count = dtf_shape_count(&spec->shape);
    return (op_array){*spec, count, DTF_NEW_ARRAY(double, count)};
}

void op_array_randomize(op_array *array, uint64_t seed, double low, double high) {
    uint64_t key = dtf_random_step_key(seed, 1);
    for (int64_t i = 0; i < array->count; i++) {
        double unit = dtf_random_unit(key, i);
        array->values[i] = array->spec.dtype == DTF_FLOAT32 ? (float)(low + (high - low) * unit)
                                                            : low + floor((high - low + 1) * unit);
    }
}

static bool skip(const char **text, const char *word) {
    *text += strspn(*text, " ");
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

static bool read_number(const char **text, double *number) {
    char *end;
    *number = strtod(*text, &end);
    bool found = end != *text;
    *text = end;
    return found;
}

static bool read_spec(const char **text, dtf_spec *spec, dtf_spec *symbolic) {
    *spec = (dtf_spec){0};
    for (int dtype = 0; dtype < DTF_STRING; dtype++)
        if (skip(text, dtf_dtype_names[dtype]))
            spec->dtype = (dtf_dtype)dtype;
    *symbolic = *spec;
    if (!skip(text, "["))
        return false;
    while (!skip(text, "]")) {
        (void)skip(text, ",");
        bool unknown = skip(text, "?");
        double length;
        if (spec->shape.rank == DTF_MAX_RANK || !read_number(text, &length))
            return false;
        spec->shape.dims[spec->shape.rank++] = (int64_t)length;
        symbolic->shape.dims[symbolic->shape.rank++] = unknown ? DTF_UNKNOWN : (int64_t)length;
    }
    return true;
}

static bool read_values(const char **text, uint64_t seed, op_array *array) {
    if (skip(text, "=")) {
        int64_t given = 0;
        do {
            double number;
            if (given == array->count || !read_number(text, &number))
                return false;
            array->values[given++] = array->spec.dtype == DTF_FLOAT32 ? (float)number : number;
        } while (skip(text, ","));
        for (int64_t i = given; i < array->count; i++)
            array->values[i] = array->values[i - given];
        return array->count % given == 0;
    }
    bool has_sign = array->spec.dtype != DTF_UINT8 && array->spec.dtype != DTF_BOOL;
    double low = has_sign ? -2 : 0, high = array->spec.dtype == DTF_BOOL ? 1 : 2;
    if (**text && !(read_number(text, &low) && skip(text, "to") && read_number(text, &high)))
        return false;
    op_array_randomize(array, seed, low, high);
    return true;
}

dtf_status op_array_parse(const char *text, uint64_t seed, op_array *array, dtf_spec *symbolic) {
    const char *rest = text;
    dtf_spec spec;
    if (read_spec(&rest, &spec, symbolic)) {
        *array = op_array_new(&spec);
        if (read_values(&rest, seed, array) && !*rest)
            return DTF_OK;
    }
    return dtf_invalid("cannot read the array \"%s\" at \"%s\"", text, rest);
}

dtf_tensor op_array_to_tensor(const op_array *array) {
    void *data = dtf_calloc((size_t)dtf_spec_bytes(&array->spec), 1);
    for (int64_t i = 0; i < array->count; i++) {
        if (array->spec.dtype == DTF_FLOAT32)
            ((float *)data)[i] = (float)array->values[i];
        else if (array->spec.dtype == DTF_INT32)
            ((int32_t *)data)[i] = (int32_t)array->values[i];
        else if (array->spec.dtype == DTF_INT64)
            ((int64_t *)data)[i] = (int64_t)array->values[i];
        else
            ((uint8_t *)data)[i] = (uint8_t)array->values[i];
    }
    return (dtf_tensor){.spec = array->spec, .data = data};
}

op_array op_array_from_tensor(const dtf_tensor *tensor) {
    op_array array = op_array_new(&tensor->spec);
    for (int64_t i = 0; i < array.count; i++) {
        if (array.spec.dtype == DTF_FLOAT32)
            array.values[i] = ((const float *)tensor->data)[i];
        else if (array.spec.dtype == DTF_INT32)
            array.values[i] = ((const int32_t *)tensor->data)[i];
        else if (array.spec.dtype == DTF_INT64)
            array.values[i] = (double)((const int64_t *)tensor->data)[i];
        else
            array.values[i] = ((const uint8_t *)tensor->data)[i];
    }
    return array;
}

void op_coordinates(const dtf_shape *shape, int64_t index, int64_t coordinates[DTF_MAX_RANK]) {
    for (int axis = shape->rank; axis-- > 0;) {
        coordinates[axis] = index % shape->dims[axis];
        index /= shape->dims[axis];
    }
}

double *op_element(const op_array *array, int rank, const int64_t *coordinates) {
    int64_t index = 0;
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = dtf_aligned_dim(&array->spec.shape, rank, axis);
        index = index * length + (length == 1 ? 0 : coordinates[axis]);
    }
    return &array->values[index];
}

json_t *op_parse_attrs(const char *text) {
    if (!text)
        return NULL;
    DTF_AUTO_FREE char *quoted = dtf_strdup(text);
    for (char *quote = quoted; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *attrs = json_loads(quoted, 0, NULL);
    // A slip in a test must not pass for "no attributes".
    return attrs ? attrs : json_string(text);
}
