#include "ops/source.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/headroom.h"
#include "base/json.h"
#include "ops/cut.h"
#include "ops/infer.h"

// Padding many short strings to one long one could otherwise ask for far more memory than the file's size.
#define MAX_STRING_BYTES ((int64_t)1 << 30)

static dtf_status cannot_hold(dtf_dtype dtype, const json_t *value) {
    return dtf_invalid("%s cannot hold %s%s", dtf_dtype_names[dtype], dtf_json_describe(value).chars,
                       json_is_string(value) ? "; text needs \"dtype\": \"string\"" : "");
}

static bool store_real(const json_t *value, float *out) {
    if (json_is_number(value)) {
        *out = (float)json_number_value(value);
        return isfinite(*out);
    }
    *out = (float)dtf_json_real_value(value);
    return isinf(*out) || (json_is_string(value) && strcmp(json_string_value(value), "nan") == 0);
}

static bool store_integer(const json_t *value, dtf_dtype dtype, void *out) {
    int64_t number = json_is_true(value);
    if (!(dtype == DTF_BOOL && json_is_boolean(value)) && !dtf_json_to_int(value, &number))
        return false;
    if (dtype == DTF_INT64) {
        *(int64_t *)out = number;
        return true;
    }
    if (dtype == DTF_INT32) {
        *(int32_t *)out = (int32_t)number;
        return number >= INT32_MIN && number <= INT32_MAX;
    }
    *(uint8_t *)out = (uint8_t)number;
    return number >= 0 && number <= (dtype == DTF_BOOL ? 1 : UINT8_MAX);
}

bool dtf_store_element(const json_t *value, dtf_dtype dtype, void *out) {
    if (dtype == DTF_FLOAT32)
        return store_real(value, out);
    if (dtype != DTF_STRING)
        return store_integer(value, dtype, out);
    if (json_is_string(value))
        memcpy(out, json_string_value(value), json_string_length(value));
    return json_is_string(value);
}

// The lists are walked twice: to check their lengths and measure strings, and then, with `next` set, to store them.
typedef struct {
    dtf_spec spec;
    char *next;
} literal;

static dtf_status walk(literal *found, const json_t *value, int depth) {
    dtf_spec *spec = &found->spec;
    if (depth == spec->shape.rank) {
        if (json_is_array(value))
            return dtf_invalid("the lists are ragged: expected one value, found %s", dtf_json_describe(value).chars);
        if (found->next) {
            if (!dtf_store_element(value, spec->dtype, found->next))
                return cannot_hold(spec->dtype, value);
            found->next += dtf_spec_item_size(spec);
        } else if (spec->dtype == DTF_STRING) {
            int64_t length = DTF_MIN((int64_t)json_string_length(value), MAX_STRING_BYTES + 1);
            spec->text_width = (int)DTF_MAX(spec->text_width, length);
        }
        return DTF_OK;
    }
    if (!json_is_array(value) || (int64_t)json_array_size(value) != spec->shape.dims[depth])
        return dtf_invalid("the lists are ragged: expected a list of %" PRId64 ", found %s", spec->shape.dims[depth],
                           dtf_json_describe(value).chars);
    for (size_t i = 0; i < json_array_size(value); i++)
        DTF_TRY(walk(found, json_array_get(value, i), depth + 1));
    return DTF_OK;
}

static dtf_status read_value(dtf_const_params *params, dtf_arena *arena) {
    literal found = {.spec = {.dtype = params->dtype, .text_width = params->dtype == DTF_STRING}};
    dtf_shape *shape = &found.spec.shape;
    for (const json_t *list = params->value; json_is_array(list); list = json_array_get(list, 0)) {
        if (shape->rank == DTF_MAX_RANK)
            return dtf_invalid("lists nest at most %d deep", DTF_MAX_RANK);
        shape->dims[shape->rank++] = (int64_t)json_array_size(list);
    }
    DTF_TRY(walk(&found, params->value, 0));
    DTF_TRY(dtf_spec_check(&found.spec));
    int64_t bytes = dtf_spec_bytes(&found.spec);
    if (params->dtype == DTF_STRING && bytes > MAX_STRING_BYTES)
        return dtf_invalid("padded to the longest, the strings take over %s", dtf_bytes_text(MAX_STRING_BYTES).chars);
    DTF_TRY(dtf_check_headroom((double)bytes, "the constant"));
    params->spec = found.spec;
    params->data = found.next = dtf_arena_alloc(arena, (size_t)bytes, 1);
    return walk(&found, params->value, 0);
}

static dtf_status prepare_const(void *untyped, dtf_arena *arena) {
    dtf_const_params *params = untyped;
    DTF_TRY_IN(read_value(params, arena), "\"value\"");
    if (!params->shape.given)
        return DTF_OK;
    dtf_shape found = params->spec.shape;
    DTF_TRY_IN(dtf_shape_from_ints(&params->shape, &params->spec.shape), "\"shape\"");
    DTF_TRY(dtf_spec_check(&params->spec));
    params->fills = found.rank == 0;
    if (!params->fills && dtf_shape_count(&found) != dtf_shape_count(&params->spec.shape))
        return dtf_invalid("shape %s holds %" PRId64 " values, but \"value\" has %" PRId64,
                           dtf_shape_text(&params->spec.shape).chars, dtf_shape_count(&params->spec.shape),
                           dtf_shape_count(&found));
    return DTF_OK;
}

static dtf_status infer_const(const dtf_inference *call) {
    const dtf_const_params *params = call->params;
    call->outputs[0] = params->spec;
    return DTF_OK;
}

static dtf_status infer_placeholder(const dtf_inference *call) {
    const dtf_placeholder_params *params = call->params;
    dtf_spec *out = call->outputs;
    if (params->dtype == DTF_STRING)
        return dtf_invalid("strings cannot be fed; a source's \"classes\" or \"hash_buckets\" turns text into ids");
    out->dtype = params->dtype;
    DTF_TRY_IN(dtf_shape_from_ints(&params->shape, &out->shape), "\"shape\"");
    for (int axis = 0; axis < out->shape.rank; axis++) {
        int name = axis < params->_names.count ? (int)params->_names.values[axis] : 0;
        if (out->shape.dims[axis] != DTF_UNKNOWN)
            continue;
        if (axis > 0 && name <= DTF_BATCH_NAME)
            return dtf_invalid("\"shape\": only the first dimension, the batch, may be -1, found %s; give another a "
                               "name, such as \"length\", to take its size from the data",
                               dtf_shape_named_text(&out->shape, call->dim_names).chars);
        out->shape.dims[axis] = dtf_dim_named(name ? name : DTF_BATCH_NAME);
    }
    return DTF_OK;
}

static dtf_status infer_training(const dtf_inference *call) {
    call->outputs[0].dtype = DTF_BOOL;
    return DTF_OK;
}

static const dtf_field const_fields[] = {
    {DTF_FIELD(dtf_const_params, value, JSON), .required = true},
    {DTF_FIELD(dtf_const_params, dtype, CHOICE), .choices = dtf_dtype_names},
    {DTF_FIELD(dtf_const_params, shape, INTS), .max = INFINITY},
    {0},
};

static const dtf_field placeholder_fields[] = {
    {DTF_FIELD(dtf_placeholder_params, dtype, CHOICE), .choices = dtf_dtype_names},
    {DTF_FIELD(dtf_placeholder_params, shape, INTS)},
    {DTF_FIELD(dtf_placeholder_params, _names, INTS), .max = DTF_MAX_DIM_NAMES},
    {0},
};

const dtf_op dtf_source_ops[] = {
    {"Const", "", "a value given in the graph file", 0, 0, .fields = const_fields,
     .params_size = sizeof(dtf_const_params), .prepare = prepare_const, .infer = infer_const},
    {"Placeholder", "", "a value read from data, or fed", 0, 0, DTF_OP_RUNTIME, .fields = placeholder_fields,
     .params_size = sizeof(dtf_placeholder_params), .infer = infer_placeholder},
    {"Training", "", "whether this is a training step", 0, 0, DTF_OP_RUNTIME, .infer = infer_training},
    {"ZerosLike", "x", "zeros with the dtype and shape of x", 1, 1, DTF_OP_INTERNAL | DTF_OP_FOR_MODELS,
     .infer = dtf_infer_unchanged, .cut = dtf_cut_elementwise, .shape_only = 1},
    {0},
};
