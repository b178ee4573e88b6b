// Logic, comparisons, rounding and remainders that are made of other ops. Models compute their sizes with these, so
// all but the remainder of floats use only parts that an importer can evaluate as it reads.
#include <float.h>

#include "ops/binary.h"
#include "ops/composite.h"
#include "ops/infer.h"

static bool is_real(dtf_output x) {
    return dtf_spec_of(x).dtype == DTF_FLOAT32;
}

// --- Bools

static dtf_output opposite(const dtf_composition *c, dtf_output x) {
    return dtf_compose_binary(c, "Equal", x, dtf_compose_whole(c, false, x));
}

static dtf_output both(const dtf_composition *c, dtf_output x, dtf_output y) {
    return dtf_compose_select(c, x, y, dtf_compose_whole(c, false, x));
}

static dtf_output either(const dtf_composition *c, dtf_output x, dtf_output y) {
    return dtf_compose_select(c, x, dtf_compose_whole(c, true, x), y);
}

static void logical_not(dtf_composition *c) {
    c->result = opposite(c, c->inputs[0]);
}

static void logical_and(dtf_composition *c) {
    c->result = both(c, c->inputs[0], c->inputs[1]);
}

static void logical_or(dtf_composition *c) {
    c->result = either(c, c->inputs[0], c->inputs[1]);
}

// --- Comparisons

static dtf_output of_both_inputs(const dtf_composition *c, const char *op) {
    return dtf_compose_binary(c, op, c->inputs[0], c->inputs[1]);
}

static void not_equal(dtf_composition *c) {
    c->result = opposite(c, of_both_inputs(c, "Equal"));
}

// The opposite of the other comparison would hold for NaN.
static dtf_output or_equal(const dtf_composition *c, const char *comparison) {
    dtf_output strictly = of_both_inputs(c, comparison);
    return either(c, strictly, of_both_inputs(c, "Equal"));
}

static void greater_equal(dtf_composition *c) {
    c->result = or_equal(c, "Greater");
}

static void less_equal(dtf_composition *c) {
    c->result = or_equal(c, "Less");
}

static dtf_output where_nan(const dtf_composition *c, dtf_output x) {
    return opposite(c, dtf_compose_binary(c, "Equal", x, x));
}

static void is_nan(dtf_composition *c) {
    c->result = where_nan(c, c->inputs[0]);
}

typedef struct {
    bool detect_negative, detect_positive;
} infinity_params;

static void is_infinite(dtf_composition *c) {
    const infinity_params *p = c->params;
    dtf_output x = c->inputs[0];
    if (p->detect_positive)
        c->result = dtf_compose_with(c, "Greater", p->detect_negative ? dtf_compose_unary(c, "Abs", x) : x, FLT_MAX);
    else
        c->result = dtf_compose_binary(c, "Less", x, p->detect_negative ? dtf_compose_real(c, -FLT_MAX) : x);
}

// As Maximum or Minimum, but the gradient keeps a bool for each element, and not x.
static dtf_output bounded(const dtf_composition *c, dtf_output x, const char *comparison, dtf_output bound) {
    dtf_output beyond = dtf_compose_binary(c, comparison, x, bound);
    return dtf_compose_select(c, is_real(x) ? either(c, where_nan(c, bound), beyond) : beyond, bound, x);
}

static void clip(dtf_composition *c) {
    c->result = bounded(c, bounded(c, c->inputs[0], "Less", c->inputs[1]), "Greater", c->inputs[2]);
}

// --- Rounding

static dtf_output as_number(const dtf_composition *c, dtf_output holds, dtf_output like) {
    return dtf_build(c->builder, "Cast", json_pack("{s:s}", "dtype", dtf_dtype_names[dtf_spec_of(like).dtype]), holds);
}

// Floor changes nothing here, and keeps a gradient from passing at 0.
static void sign(dtf_composition *c) {
    dtf_output x = c->inputs[0], zero = dtf_compose_whole(c, 0, x);
    dtf_output positive = dtf_compose_binary(c, "Greater", x, zero), negative = dtf_compose_binary(c, "Less", x, zero);
    dtf_output one = dtf_compose_whole(c, 1, x);
    dtf_output rest = dtf_compose_select(c, negative, dtf_compose_unary(c, "Neg", one), x);
    dtf_output unit = dtf_compose_select(c, positive, one, rest);
    c->result = is_real(x) ? dtf_compose_unary(c, "Floor", unit) : unit;
}

static void ceiling(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    c->result =
        is_real(x) ? dtf_compose_unary(c, "Neg", dtf_compose_unary(c, "Floor", dtf_compose_unary(c, "Neg", x))) : x;
}

// --- Division

// What is left of input 0 by a quotient that was rounded toward zero.
static dtf_output left_by(const dtf_composition *c, dtf_output quotient) {
    return dtf_compose_binary(c, "Sub", c->inputs[0], dtf_compose_binary(c, "Mul", quotient, c->inputs[1]));
}

// Whether that rounding went up: the remainder and the divisor then have opposite signs.
static dtf_output was_rounded_up(const dtf_composition *c, dtf_output remainder) {
    dtf_output y = c->inputs[1], zero = dtf_compose_whole(c, 0, y);
    // The second half follows from the first, but lets an importer see that it never holds for a size.
    dtf_output below =
        both(c, dtf_compose_binary(c, "Less", remainder, zero), dtf_compose_binary(c, "Less", c->inputs[0], zero));
    dtf_output above = dtf_compose_binary(c, "Greater", remainder, zero);
    dtf_output for_positive = both(c, dtf_compose_binary(c, "Greater", y, zero), below);
    return dtf_compose_select(c, dtf_compose_binary(c, "Less", y, zero), above, for_positive);
}

static void floor_divide(dtf_composition *c) {
    if (is_real(c->inputs[0])) {
        c->result = dtf_compose_unary(c, "Floor", of_both_inputs(c, "Div"));
        return;
    }
    dtf_output quotient = of_both_inputs(c, "TruncateDiv");
    c->result = dtf_compose_binary(c, "Sub", quotient, as_number(c, was_rounded_up(c, left_by(c, quotient)), quotient));
}

typedef struct {
    bool truncated;
} mod_params;

static void modulo(dtf_composition *c) {
    dtf_output left =
        is_real(c->inputs[0]) ? of_both_inputs(c, "Remainder") : left_by(c, of_both_inputs(c, "TruncateDiv"));
    c->result = left;
    if (((const mod_params *)c->params)->truncated)
        return;
    dtf_output wraps = was_rounded_up(c, left);
    c->result = dtf_compose_select(c, wraps, dtf_compose_binary(c, "Add", left, c->inputs[1]), left);
}

static const dtf_field infinity_fields[] = {
    {DTF_FIELD(infinity_params, detect_negative, BOOL), .fallback = true},
    {DTF_FIELD(infinity_params, detect_positive, BOOL), .fallback = true},
    {0},
};

static const dtf_field mod_fields[] = {{DTF_FIELD(mod_params, truncated, BOOL)}, {0}};

#define OF_BOOLS .infer = dtf_infer_logic
#define OF_NUMBERS .infer = dtf_infer_arithmetic

const dtf_op dtf_logic_ops[] = {
    {"Not", "x", "whether x is false", 1, 1, OF_BOOLS, .compose = logical_not},
    {"And", "x, y", "whether both hold", 2, 2, OF_BOOLS, .compose = logical_and},
    {"Or", "x, y", "whether either holds", 2, 2, OF_BOOLS, .compose = logical_or},
    {"Xor", "x, y", "whether just one holds", 2, 2, DTF_OP_INTERNAL | DTF_OP_FOR_MODELS, OF_BOOLS,
     .compose = not_equal},
    {"NotEqual", "x, y", "whether x and y differ", 2, 2, .compose = not_equal},
    {"GreaterEqual", "x, y", "whether x >= y", 2, 2, .infer = dtf_infer_order, .compose = greater_equal},
    {"LessEqual", "x, y", "whether x <= y", 2, 2, .infer = dtf_infer_order, .compose = less_equal},
    {"IsNaN", "x", "whether x is not a number", 1, 1, .infer = dtf_infer_order, .compose = is_nan},
    {"IsInf", "x", "whether x is infinite", 1, 1, .fields = infinity_fields, .params_size = sizeof(infinity_params),
     .infer = dtf_infer_same_reals, .compose = is_infinite},
    {"Clip", "x, low, high", "x, held between low and high", 3, 3, OF_NUMBERS, .compose = clip},
    {"Sign", "x", "-1, 0 or 1", 1, 1, OF_NUMBERS, .compose = sign},
    {"Ceil", "x", "x rounded up", 1, 1, OF_NUMBERS, .compose = ceiling},
    {"FloorDiv", "x, y", "x / y, rounded down", 2, 2, OF_NUMBERS, .compose = floor_divide},
    {"Mod", "x, y", "the remainder of x / y", 2, 2, .fields = mod_fields, .params_size = sizeof(mod_params), OF_NUMBERS,
     .compose = modulo},
    {0},
};
