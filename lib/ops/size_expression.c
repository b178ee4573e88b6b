#include "ops/size_expression.h"

#include <math.h>
#include <string.h>

#include "base/json.h"

const char *const dtf_size_operator_names[] = {"",  "size", "floor", "float32", "+",  "*",
                                               "/", "min",  "max",   "<",       "==", NULL};

static bool read_below(const json_t *json, int limit, int *out) {
    json_int_t number = json_integer_value(json);
    *out = (int)(number >= 0 && number < limit ? number : 0);
    return json_is_integer(json) && number == *out;
}

static const dtf_size_expression *parse(const json_t *json, dtf_arena *arena, int levels) {
    dtf_size_expression *parsed = DTF_ARENA_ARRAY(arena, dtf_size_expression, 1);
    parsed->number = json_number_value(json);
    if (json_is_number(json))
        return parsed;
    const char *name = json_string_value(json_array_get(json, 0));
    while (name && parsed->kind < DTF_SIZE_EQUAL && strcmp(dtf_size_operator_names[parsed->kind], name) != 0)
        parsed->kind++;
    bool has_one = parsed->kind == DTF_SIZE_FLOOR || parsed->kind == DTF_SIZE_FLOAT32;
    if (!levels || !name || !*name || strcmp(dtf_size_operator_names[parsed->kind], name) != 0 ||
        json_array_size(json) != (has_one ? 2 : 3))
        return NULL;
    const json_t *first = json_array_get(json, 1), *second = json_array_get(json, 2);
    if (parsed->kind == DTF_SIZE_AXIS)
        return read_below(first, DTF_MOST_SIZE_INPUTS + 2, &parsed->input) &&
                       read_below(second, DTF_MAX_RANK, &parsed->axis)
                   ? parsed
                   : NULL;
    parsed->a = parse(first, arena, levels - 1);
    parsed->b = has_one ? NULL : parse(second, arena, levels - 1);
    return parsed->a && (has_one || parsed->b) ? parsed : NULL;
}

dtf_status dtf_size_expression_parse(const json_t *json, dtf_arena *arena, const dtf_size_expression **expression) {
    *expression = parse(json, arena, DTF_DEEPEST_SIZE);
    return *expression ? DTF_OK : dtf_invalid("expected a size, found %s", dtf_json_describe(json).chars);
}

// clang-format off
double dtf_size_operate(dtf_size_operator kind, double a, double b) {
    switch (kind) {
    case DTF_SIZE_FLOOR: return floor(a);
    case DTF_SIZE_FLOAT32: return (float)a;
    case DTF_SIZE_SUM: return a + b;
    case DTF_SIZE_PRODUCT: return a * b;
    case DTF_SIZE_RATIO: return a / b;
    case DTF_SIZE_MIN: return fmin(a, b);
    case DTF_SIZE_MAX: return fmax(a, b);
    case DTF_SIZE_LESS: return a < b;
    case DTF_SIZE_EQUAL: return a == b;
    default: return a;
    }
}
// clang-format on

dtf_status dtf_size_expression_check(const dtf_size_expression *expression, const dtf_spec *inputs, int input_count) {
    if (expression->kind == DTF_SIZE_AXIS &&
        (expression->input >= input_count || expression->axis >= inputs[expression->input].shape.rank))
        return dtf_invalid("a size is read from axis %d of input %d, which is not there", expression->axis,
                           expression->input);
    if (expression->a)
        DTF_TRY(dtf_size_expression_check(expression->a, inputs, input_count));
    return expression->b ? dtf_size_expression_check(expression->b, inputs, input_count) : DTF_OK;
}

static bool is_size(double number) {
    return number >= 0 && number <= (double)DTF_MAX_TENSOR_BYTES && number == floor(number);
}

// A number that is no size makes an unknown function of whatever it meets.
static int64_t as_dim(dtf_size_estimate estimate) {
    return estimate.symbol ? estimate.symbol : is_size(estimate.number) ? (int64_t)estimate.number : DTF_UNKNOWN;
}

dtf_size_estimate dtf_size_expression_estimate(const dtf_size_expression *expression, const dtf_spec *inputs) {
    if (expression->kind == DTF_SIZE_AXIS) {
        int64_t dim = inputs[expression->input].shape.dims[expression->axis];
        return (dtf_size_estimate){(double)dim, DTF_MIN(dim, 0)};
    }
    if (!expression->a)
        return (dtf_size_estimate){expression->number, 0};
    dtf_size_estimate a = dtf_size_expression_estimate(expression->a, inputs);
    dtf_size_estimate b = expression->b ? dtf_size_expression_estimate(expression->b, inputs) : a;
    if (!a.symbol && !b.symbol)
        return (dtf_size_estimate){dtf_size_operate(expression->kind, a.number, b.number), 0};
    int64_t dim = expression->kind == DTF_SIZE_PRODUCT ? dtf_dim_product(as_dim(a), as_dim(b))
                                                       : dtf_dim_function_of(as_dim(a), as_dim(b));
    return (dtf_size_estimate){0, dim};
}

dtf_status dtf_size_expression_infer(const dtf_size_expression *expression, const dtf_spec *inputs, int input_count,
                                     int64_t *dim) {
    DTF_TRY(dtf_size_expression_check(expression, inputs, input_count));
    dtf_size_estimate estimate = dtf_size_expression_estimate(expression, inputs);
    if (!estimate.symbol && !is_size(estimate.number))
        return dtf_invalid("one of its sizes comes to %.15g; does a size in the model fit only one batch or length?",
                           estimate.number);
    *dim = as_dim(estimate);
    return DTF_OK;
}

double dtf_size_expression_value(const dtf_size_expression *expression, const dtf_tensor *inputs) {
    if (expression->kind == DTF_SIZE_AXIS)
        return (double)inputs[expression->input].spec.shape.dims[expression->axis];
    if (!expression->a)
        return expression->number;
    return dtf_size_operate(expression->kind, dtf_size_expression_value(expression->a, inputs),
                            expression->b ? dtf_size_expression_value(expression->b, inputs) : 0);
}

bool dtf_size_expression_reads(const dtf_size_expression *expression, int input, int axis) {
    if (expression->kind == DTF_SIZE_AXIS)
        return expression->input == input && expression->axis == axis;
    return (expression->a && dtf_size_expression_reads(expression->a, input, axis)) ||
           (expression->b && dtf_size_expression_reads(expression->b, input, axis));
}
