#include "ops/initializer.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "ops/random.h"
#include "ops/source.h"

typedef enum { ZEROS, ONES, GLOROT_UNIFORM, HE_NORMAL, CONSTANT, UNIFORM, NORMAL, TRUNCATED_NORMAL } init_type;

static const char *const type_names[] = {
    "zeros", "ones", "glorot_uniform", "he_normal", "constant", "uniform", "normal", "truncated_normal", NULL,
};

typedef struct {
    json_t *type, *value;
    double min, max, mean, stddev;
} init_keys;

// The share of a standard normal distribution that lies within ±2, and the standard deviation of that part.
#define TRUNCATED_MASS 0.9544997361036416
#define TRUNCATED_STDDEV 0.8796256610342398

#define KEY(member, kind) DTF_FIELD(init_keys, member, kind)

static const dtf_field *fields_of(init_type type) {
    static const dtf_field plain[] = {{KEY(type, JSON)}, {0}};
    static const dtf_field constant[] = {{KEY(type, JSON)}, {KEY(value, JSON), .required = true}, {0}};
    static const dtf_field uniform[] = {
        {KEY(type, JSON)}, {KEY(min, REAL), .required = true}, {KEY(max, REAL), .required = true}, {0}};
    static const dtf_field normal[] = {
        {KEY(type, JSON)}, {KEY(stddev, REAL), .required = true, .max = INFINITY}, {KEY(mean, REAL)}, {0}};
    return type < CONSTANT ? plain : type == CONSTANT ? constant : type == UNIFORM ? uniform : normal;
}

static void store_integer(dtf_dtype dtype, int64_t value, void *elements, int64_t index) {
    if (dtype == DTF_FLOAT32)
        ((float *)elements)[index] = (float)value;
    else if (dtype == DTF_INT64)
        ((int64_t *)elements)[index] = value;
    else if (dtype == DTF_INT32)
        ((int32_t *)elements)[index] = (int32_t)value;
    else
        ((uint8_t *)elements)[index] = (uint8_t)value;
}

typedef union {
    float real;
    int64_t wide;
    int32_t narrow;
} element;

static bool can_hold(dtf_dtype dtype, double number) {
    json_auto_t *value = json_real(number);
    return dtf_store_element(value, dtype, &(element){0});
}

static dtf_status check_values(const dtf_initializer *init, const json_t *value, int depth) {
    if (depth == init->value_shape.rank) {
        if (dtf_store_element(value, init->dtype, &(element){0}))
            return DTF_OK;
        return dtf_invalid("%s cannot hold %s", dtf_dtype_names[init->dtype], dtf_json_describe(value).chars);
    }
    size_t length = (size_t)init->value_shape.dims[depth];
    if (!json_is_array(value) || json_array_size(value) != length)
        return dtf_invalid("expected a list of %zu at depth %d, found %s", length, depth + 1,
                           dtf_json_describe(value).chars);
    for (size_t i = 0; i < length; i++)
        DTF_TRY(check_values(init, json_array_get(value, i), depth + 1));
    return DTF_OK;
}

static dtf_status parse_constant(json_t *value, const dtf_shape *whole, dtf_initializer *out) {
    out->value = value;
    if (json_is_array(value)) {
        out->kind = DTF_INIT_LIST;
        bool flat = !json_is_array(json_array_get(value, 0));
        out->value_shape = flat ? (dtf_shape){1, {dtf_shape_count(whole)}} : *whole;
        if (out->value_shape.rank == 0)
            out->kind = DTF_INIT_SCALAR;
    }
    return dtf_context(check_values(out, value, 0), "\"value\", for shape %s", dtf_shape_text(whole).chars);
}

static dtf_status parse_uniform(const init_keys *keys, dtf_initializer *out) {
    if (keys->min > keys->max)
        return dtf_invalid("\"min\" (%g) is above \"max\" (%g)", keys->min, keys->max);
    out->kind = DTF_INIT_UNIFORM;
    out->offset = keys->min;
    out->scale = keys->max - keys->min;
    if (out->dtype == DTF_FLOAT32)
        return DTF_OK;
    bool exact = keys->min >= -0x1p52 && keys->max <= 0x1p52;
    if (exact && out->scale >= 1 && can_hold(out->dtype, keys->min) && can_hold(out->dtype, keys->max - 1))
        return DTF_OK;
    return dtf_invalid("%s cannot be drawn from %g up to %g", dtf_dtype_names[out->dtype], keys->min, keys->max);
}

// The last two axes are inputs and outputs, and the others a filter's window.
static void find_fans(const dtf_shape *shape, double *in, double *out) {
    *in = *out = (double)dtf_shape_count(shape);
    if (shape->rank >= 2) {
        double window = (double)dtf_shape_span(shape, 0, shape->rank - 2);
        *in = window * (double)shape->dims[shape->rank - 2];
        *out = window * (double)shape->dims[shape->rank - 1];
    }
}

static dtf_status parse_random(init_type type, const init_keys *keys, const dtf_shape *whole, dtf_initializer *out) {
    if (out->dtype != DTF_FLOAT32 && type != UNIFORM)
        return dtf_invalid("\"%s\" makes float32, and the variable is %s", type_names[type],
                           dtf_dtype_names[out->dtype]);
    double fan_in, fan_out;
    find_fans(whole, &fan_in, &fan_out);
    if (type == GLOROT_UNIFORM) {
        double limit = sqrt(6 / fmax(fan_in + fan_out, 2));
        return parse_uniform(&(init_keys){.min = -limit, .max = limit}, out);
    }
    if (type == UNIFORM)
        return parse_uniform(keys, out);
    out->kind = type == NORMAL ? DTF_INIT_NORMAL : DTF_INIT_TRUNCATED_NORMAL;
    out->offset = keys->mean;
    out->scale = type == HE_NORMAL ? sqrt(2 / fmax(fan_in, 1)) / TRUNCATED_STDDEV : keys->stddev;
    return DTF_OK;
}

dtf_status dtf_initializer_parse(json_t *init, const dtf_spec *whole, dtf_initializer *out) {
    *out = (dtf_initializer){.kind = DTF_INIT_SCALAR, .dtype = whole->dtype};
    if (whole->dtype == DTF_STRING)
        return dtf_invalid("a variable cannot hold strings");
    if (!init)
        return DTF_OK;
    json_t *object = json_is_object(init) ? init : NULL, *name = object ? json_object_get(object, "type") : init;
    if (!name)
        return dtf_invalid("\"type\" is missing");
    int type = 0;
    DTF_TRY(dtf_parse_choice(name, type_names, &type));
    init_keys keys = {0};
    DTF_TRY_IN(dtf_fields_parse(fields_of(type), object, &keys), "%s", type_names[type]);
    if (type == CONSTANT)
        return parse_constant(keys.value, &whole->shape, out);
    out->offset = type == ONES;
    if (type == ZEROS || type == ONES)
        return DTF_OK;
    DTF_TRY(parse_random(type, &keys, &whole->shape, out));
    if (!isfinite((float)out->offset) || !isfinite((float)out->scale))
        return dtf_invalid("float32 cannot hold the range of \"%s\"", type_names[type]);
    return DTF_OK;
}

static void fill_scalar(const dtf_initializer *init, int64_t count, char *host) {
    if (init->value)
        (void)dtf_store_element(init->value, init->dtype, host);
    else
        store_integer(init->dtype, (int64_t)init->offset, host, 0);
    // Copies double until their source would leave the cache.
    size_t done = dtf_dtype_size(init->dtype), bytes = (size_t)count * done;
    while (done < bytes) {
        size_t length = DTF_MIN(DTF_MIN(done, (size_t)1 << 14), bytes - done);
        memcpy(host + done, host, length);
        done += length;
    }
}

static const json_t *listed_value(const dtf_initializer *init, int64_t index) {
    const dtf_shape *shape = &init->value_shape;
    const json_t *value = init->value;
    for (int axis = 0; axis < shape->rank; axis++)
        value =
            json_array_get(value, (size_t)(index / dtf_shape_span(shape, axis + 1, shape->rank) % shape->dims[axis]));
    return value;
}

// The functions below use only operations that IEEE 754 rounds one way, where libm's would vary with the CPU.

// For a normal number above 0.
static inline float plain_log(float x) {
    const uint32_t root_half = 0x3f3504f3, mantissa = 0x007fffff, one = 0x3f800000;
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    bits += one - root_half;
    float exponent = (float)((int32_t)(bits >> 23) - 127);
    bits = (bits & mantissa) + root_half;
    memcpy(&x, &bits, sizeof x);
    float s = (x - 1) / (x + 1), t = s * s;
    return exponent * (float)M_LN2 + s * (2 + t * (2.f / 3 + t * (2.f / 5 + t * (2.f / 7))));
}

enum { TERMS = 9, BLOCK = 512 };

static inline float polynomial(const float coefficients[TERMS], float x) {
    float sum = coefficients[0];
    for (int i = 1; i < TERMS; i++)
        sum = sum * x + coefficients[i];
    return sum;
}

// Turns draws from [0, 1) into standard normal ones from the middle `mass` of the distribution, by the inverse error
// function. The coefficients are Mike Giles's, from "Approximating the erfinv function".
static void make_normal(float *values, int count, float mass) {
    static const float middle[TERMS] = {2.81022636e-08f,  3.43273939e-07f, -3.5233877e-06f,
                                        -4.39150654e-06f, 0.00021858087f,  -0.00125372503f,
                                        -0.00417768164f,  0.246640727f,    1.50140941f};
    static const float tails[TERMS] = {-0.000200214257f, 0.000100950558f, 0.00134934322f,
                                       -0.00367342844f,  0.00573950773f,  -0.0076224613f,
                                       0.00943887047f,   1.00167406f,     2.83297682f};
    float depths[BLOCK], ratios[BLOCK];
    for (int i = 0; i < count; i++) {
        values[i] = (2 * values[i] - 1 + 0x1p-24f) * mass;
        depths[i] = -plain_log((1 - values[i]) * (1 + values[i]));
        ratios[i] = polynomial(middle, depths[i] - 2.5f);
    }
    for (int i = 0; i < count; i++)
        if (depths[i] >= 5)
            ratios[i] = polynomial(tails, sqrtf(depths[i]) - 3);
    for (int i = 0; i < count; i++)
        values[i] *= (float)M_SQRT2 * ratios[i];
}

static void fill_reals(const dtf_initializer *init, uint64_t key, int64_t first, int64_t count, float *host) {
    float values[BLOCK], offset = (float)init->offset, scale = (float)init->scale;
    for (int64_t done = 0; done < count; done += BLOCK) {
        int n = (int)DTF_MIN(count - done, BLOCK);
        for (int i = 0; i < n; i++)
            values[i] = dtf_random_unit(key, first + done + i);
        if (init->kind != DTF_INIT_UNIFORM)
            make_normal(values, n, init->kind == DTF_INIT_NORMAL ? 1 : (float)TRUNCATED_MASS);
        for (int i = 0; i < n; i++)
            host[done + i] = offset + scale * values[i];
    }
}

void dtf_initializer_fill(const dtf_initializer *init, uint64_t key, int64_t first_element, int64_t count, void *host) {
    if (count == 0)
        return;
    if (init->kind == DTF_INIT_SCALAR) {
        fill_scalar(init, count, host);
    } else if (init->kind == DTF_INIT_LIST) {
        for (int64_t i = 0; i < count; i++)
            (void)dtf_store_element(listed_value(init, first_element + i), init->dtype,
                                    (char *)host + i * (int64_t)dtf_dtype_size(init->dtype));
    } else if (init->dtype == DTF_FLOAT32) {
        fill_reals(init, key, first_element, count, host);
    } else {
        for (int64_t i = 0; i < count; i++)
            store_integer(init->dtype,
                          (int64_t)init->offset + dtf_random_below(key, first_element + i, (int64_t)init->scale), host,
                          i);
    }
}
