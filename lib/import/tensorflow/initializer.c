#include "import/tensorflow/initializer.h"

#include <math.h>
#include <string.h>

#include "formats/tensorflow/constant.h"

enum { MOST_NODES = 200 };

// offset + scale × draws, where there may be none.
typedef struct {
    const dtf_tf_vertex *draws;
    double offset, scale;
} affine;

typedef struct {
    const dtf_tf_file *file;
    const dtf_tf_part *part;
    int nodes;
} reading;

static dtf_status cannot_compute(const dtf_tf_vertex *vertex) {
    return dtf_invalid("dtf cannot compute the %.60s \"%.200s\" of its initializer", vertex->op, vertex->name);
}

static double number_at(dtf_dtype dtype, const void *elements, int index) {
    return dtype == DTF_FLOAT32 ? (double)((const float *)elements)[index]
           : dtype == DTF_INT64 ? (double)((const int64_t *)elements)[index]
           : dtype == DTF_INT32 ? (double)((const int32_t *)elements)[index]
                                : (double)((const uint8_t *)elements)[index];
}

static dtf_status read_scalar(const reading *self, const dtf_tf_vertex *vertex, double *number) {
    const Tf__Tensor *tensor = dtf_tf_tensor_of(vertex);
    dtf_spec spec;
    if (!tensor)
        return cannot_compute(vertex);
    DTF_TRY(dtf_tf_spec(tensor->dtype, tensor->shape, &spec));
    if (dtf_shape_count(&spec.shape) != 1 && !dtf_tf_constant_is_uniform(tensor))
        return cannot_compute(vertex);
    Tf__Tensor one = *tensor;
    one.shape = NULL;
    union {
        float real;
        int32_t narrow;
        int64_t wide;
    } element = {0};
    DTF_TRY(dtf_tf_constant_stream(self->file, &one, dtf_copy_block, &element));
    *number = number_at(spec.dtype, &element, 0);
    return DTF_OK;
}

// Fewer draws than elements would be broadcast.
static bool draws_each_element(const reading *self, const dtf_tf_vertex *vertex) {
    const Tf__Tensor *tensor = dtf_tf_tensor_of(dtf_tf_passed_from(vertex, 0).vertex);
    const dtf_shape *shape = &self->part->shape;
    dtf_spec spec;
    int64_t sizes[DTF_MAX_RANK];
    if (!tensor)
        return false;
    dtf_status status = dtf_tf_spec(tensor->dtype, tensor->shape, &spec);
    bool fits = !status && dtf_shape_count(&spec.shape) == shape->rank &&
                !(status = dtf_tf_constant_stream(self->file, tensor, dtf_copy_block, sizes));
    dtf_status_free(status);
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = number_at(spec.dtype, sizes, axis) == (double)shape->dims[axis];
    return fits;
}

static bool combine(const char *op, affine x, affine y, affine *out) {
    double sign = strcmp(op, "Sub") == 0 ? -1 : 1;
    if (strcmp(op, "Mul") == 0)
        *out = (affine){x.draws ? x.draws : y.draws, x.offset * y.offset, x.scale * y.offset + y.scale * x.offset};
    else if (strcmp(op, "RealDiv") == 0)
        *out = (affine){x.draws, x.offset / y.offset, x.scale / y.offset};
    else
        *out = (affine){x.draws ? x.draws : y.draws, x.offset + sign * y.offset, x.scale + sign * y.scale};
    return !y.draws || (!x.draws && strcmp(op, "RealDiv") != 0);
}

static bool gives_reals(const dtf_tf_vertex *cast) {
    const Tf__Value *type = dtf_tf_find_attribute(cast->proto, "DstT");
    return type && type->kind_case == TF__VALUE__KIND_TYPE && type->type == DTF_TF_FLOAT;
}

static dtf_status read_input(reading *self, const dtf_tf_vertex *reader, int input, affine *out) {
    const dtf_tf_vertex *vertex = dtf_tf_passed_from(reader, input).vertex;
    *out = (affine){0};
    if (!vertex || ++self->nodes > MOST_NODES)
        return cannot_compute(reader);
    if (dtf_tf_is_among(vertex->op, "RandomUniform RandomStandardNormal TruncatedNormal StatelessRandomUniformV2 "
                                    "StatelessRandomNormalV2 StatelessTruncatedNormalV2")) {
        *out = (affine){vertex, 0, 1};
        return draws_each_element(self, vertex) ? DTF_OK : cannot_compute(vertex);
    }
    if (dtf_tf_is_among(vertex->op, "ZerosLike OnesLike")) {
        out->offset = dtf_tf_is(vertex, "OnesLike");
        return DTF_OK;
    }
    affine x, y;
    if (dtf_tf_is_among(vertex->op, "Add AddV2 Sub Mul RealDiv")) {
        DTF_TRY(read_input(self, vertex, 0, &x));
        DTF_TRY(read_input(self, vertex, 1, &y));
        return combine(vertex->op, x, y, out) ? DTF_OK : cannot_compute(vertex);
    }
    if (!dtf_tf_is_among(vertex->op, "Fill Neg Sqrt") && !(dtf_tf_is(vertex, "Cast") && gives_reals(vertex)))
        return read_scalar(self, vertex, &out->offset);
    DTF_TRY(read_input(self, vertex, dtf_tf_is(vertex, "Fill"), &x));
    *out = dtf_tf_is(vertex, "Neg")    ? (affine){x.draws, -x.offset, -x.scale}
           : dtf_tf_is(vertex, "Sqrt") ? (affine){.offset = sqrt(x.offset)}
                                       : x;
    return x.draws && dtf_tf_is_among(vertex->op, "Fill Sqrt") ? cannot_compute(vertex) : DTF_OK;
}

// NULL if `init` cannot say it.
static json_t *to_json(affine value, dtf_dtype dtype) {
    if (!isfinite((float)value.offset) || !isfinite((float)value.scale) ||
        (dtype != DTF_FLOAT32 && (value.draws || fabs(value.offset) >= 0x1p53)))
        return NULL;
    if (!value.draws)
        return json_pack("{s:s, s:o}", "type", "constant", "value",
                         dtype == DTF_FLOAT32 ? json_real(value.offset)
                         : dtype == DTF_BOOL  ? json_boolean(value.offset != 0)
                                              : json_integer((json_int_t)value.offset));
    if (strstr(value.draws->op, "Uniform"))
        return json_pack("{s:s, s:f, s:f}", "type", "uniform", "min", value.offset + fmin(value.scale, 0), "max",
                         value.offset + fmax(value.scale, 0));
    return json_pack("{s:s, s:f, s:f}", "type", strstr(value.draws->op, "Truncated") ? "truncated_normal" : "normal",
                     "mean", value.offset, "stddev", fabs(value.scale));
}

static dtf_status read_part(const dtf_tf_file *file, const dtf_tf_part *part, json_t **init) {
    affine value;
    if (!part->initializer)
        return dtf_invalid("it has no initializer");
    if (!dtf_tf_is_among(part->initializer->op, "Assign AssignVariableOp"))
        return cannot_compute(part->initializer);
    DTF_TRY(read_input(&(reading){file, .part = part}, part->initializer, 1, &value));
    *init = to_json(value, part->variable->spec.dtype);
    return *init ? DTF_OK : cannot_compute(dtf_tf_passed_from(part->initializer, 1).vertex);
}

static dtf_status read_parts(const dtf_tf_file *file, const dtf_tf_variable *variable, json_t **init) {
    DTF_EACH (part, &variable->parts) {
        json_auto_t *own = NULL;
        DTF_TRY(read_part(file, *part, &own));
        if (*init && !json_equal(own, *init))
            return dtf_invalid("its parts have different initializers");
        *init = *init ? *init : json_incref(own);
    }
    return DTF_OK;
}

static const Tf__Tensor *first_values(const dtf_tf_part *part) {
    return dtf_tf_tensor_of(dtf_tf_passed_from(part->initializer, 1).vertex);
}

static bool has_constant_rows(const dtf_tf_variable *variable) {
    int64_t rows = 0, count = 0;
    bool follows = true;
    DTF_EACH (each, &variable->parts) {
        const dtf_tf_part *part = *each;
        const Tf__Tensor *tensor = first_values(part);
        dtf_spec spec;
        dtf_status status = tensor ? dtf_tf_spec(tensor->dtype, tensor->shape, &spec) : DTF_OK;
        follows = follows && tensor && !status && spec.dtype == variable->spec.dtype &&
                  dtf_shape_equal(&spec.shape, &part->shape) && part->start[0] == rows &&
                  dtf_checked_add(rows, dtf_spec_rows(&spec), &rows) &&
                  dtf_checked_add(count, dtf_shape_count(&spec.shape), &count);
        dtf_status_free(status);
    }
    return follows && count == dtf_shape_count(&variable->spec.shape);
}

dtf_status dtf_tf_read_initializer(const dtf_tf_file *file, dtf_tf_variable *variable) {
    json_auto_t *init = NULL;
    dtf_status status = read_parts(file, variable, &init);
    variable->init = status ? NULL : json_incref(init);
    if (!status || !has_constant_rows(variable))
        return status;
    dtf_status_free(status);
    return DTF_OK;
}

typedef struct {
    dtf_block_fn *take;
    void *context;
    int64_t first;
} shift;

static dtf_status take_shifted(void *context, int64_t offset, const void *bytes, size_t length) {
    const shift *to = context;
    return to->take(to->context, to->first + offset, bytes, length);
}

dtf_status dtf_tf_initializer_stream(const dtf_tf_file *file, const dtf_tf_variable *variable, dtf_block_fn *take,
                                     void *context) {
    DTF_EACH (part, &variable->parts) {
        shift to = {take, context, (*part)->start[0] * dtf_spec_row_bytes(&variable->spec)};
        DTF_TRY(dtf_tf_constant_stream(file, first_values(*part), take_shifted, &to));
    }
    return DTF_OK;
}
