#include "ops/binary.h"

#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

static dtf_status broadcast_inputs(const dtf_inference *call, dtf_dtype dtype) {
    for (int i = 1; i < call->input_count; i++) {
        for (int earlier = 0; earlier < i; earlier++) {
            dtf_shape pair = call->inputs[earlier].shape;
            if (!dtf_shape_broadcast(&pair, &call->inputs[i].shape))
                return dtf_invalid("cannot broadcast %s with %s", dtf_infer_input_text(call, earlier).chars,
                                   dtf_infer_input_text(call, i).chars);
        }
    }
    call->outputs[0] = (dtf_spec){.dtype = dtype};
    for (int i = 0; i < call->input_count; i++)
        (void)dtf_shape_broadcast(&call->outputs[0].shape, &call->inputs[i].shape);
    return DTF_OK;
}

dtf_status dtf_infer_arithmetic(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_NUMBERS));
    return broadcast_inputs(call, call->inputs[0].dtype);
}

static dtf_status infer_div(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_REALS));
    return broadcast_inputs(call, DTF_FLOAT32);
}

static dtf_status infer_whole_div(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_INTEGERS));
    return broadcast_inputs(call, call->inputs[0].dtype);
}

static dtf_status infer_equal(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_NOT_STRINGS));
    return broadcast_inputs(call, DTF_BOOL);
}

dtf_status dtf_infer_order(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_NUMBERS));
    return broadcast_inputs(call, DTF_BOOL);
}

dtf_status dtf_infer_logic(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_BOOLS));
    return broadcast_inputs(call, DTF_BOOL);
}

static dtf_status infer_select(const dtf_inference *call) {
    DTF_TRY_IN(dtf_infer_dtypes(call, 0, 0, DTF_BOOLS), "the condition");
    DTF_TRY(dtf_infer_dtypes(call, 1, 2, DTF_NOT_STRINGS));
    return broadcast_inputs(call, call->inputs[1].dtype);
}

static dtf_status infer_add_n(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_NUMBERS));
    return dtf_infer_same_shapes(call);
}

static dtf_status infer_bias_add(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_NUMBERS));
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    call->outputs[0] = call->inputs[0];
    dtf_shape *shape = &call->outputs[0].shape;
    dtf_shape last = {1, {shape->dims[shape->rank - 1]}};
    if (!dtf_shape_merge(&last, &call->inputs[1].shape))
        return dtf_invalid("cannot add the bias %s to the last axis of %s", dtf_infer_input_text(call, 1).chars,
                           dtf_infer_input_text(call, 0).chars);
    shape->dims[shape->rank - 1] = last.dims[0];
    return DTF_OK;
}

static double pow_flops(const dtf_inference *call) {
    return 60 * dtf_shape_work(&call->outputs[0].shape);
}

typedef struct {
    dtf_builder *builder;
    dtf_output x, y, result, dy;
} operands;

// The gradient of input 0 (x) or 1 (y), with the result's shape.
typedef dtf_output partial_fn(const operands *o, int input);

static void derive_binary(dtf_gradient *gradient, partial_fn *partial, bool negate_y) {
    dtf_node *node = gradient->node;
    operands o = {gradient->builder, node->inputs[0], node->inputs[1], {node, 0}, gradient->dy[0]};
    int first = dtf_derive_first_input(node);
    for (int turn = 0; turn < 2; turn++) {
        int input = first ^ turn;
        if (!gradient->wanted[input])
            continue;
        dtf_output dx = dtf_derive_unbroadcast(gradient, input, partial(&o, input), 0);
        gradient->dx[input] = negate_y && input == 1 ? dtf_build(o.builder, "Neg", NULL, dx) : dx;
    }
}

static dtf_output apply(const operands *o, const char *op, dtf_output a, dtf_output b) {
    return dtf_build(o->builder, op, NULL, a, b);
}

static dtf_output add_partial(const operands *o, int input) {
    (void)input;
    return o->dy;
}

static dtf_output mul_partial(const operands *o, int input) {
    return apply(o, "Mul", o->dy, input == 0 ? o->y : o->x);
}

static dtf_output div_partial(const operands *o, int input) {
    dtf_output quotient = apply(o, "Div", o->dy, o->y);
    return input == 0 ? quotient : apply(o, "Mul", quotient, o->result);
}

// Where the exponent is 0 so is the base's gradient, though x^-1 be infinite. The exponent gets no gradient where the
// base has no logarithm.
static dtf_output pow_partial(const operands *o, int input) {
    dtf_output one = dtf_build_scalar(o->builder, 1), zero = dtf_build_scalar(o->builder, 0);
    if (input == 0) {
        dtf_output flat = apply(o, "Equal", o->y, zero);
        dtf_output power =
            apply(o, "Pow", o->x, apply(o, "Sub", dtf_build(o->builder, "Select", NULL, flat, one, o->y), one));
        return apply(o, "Mul", apply(o, "Mul", o->dy, o->y), power);
    }
    dtf_output positive = apply(o, "Greater", o->x, zero);
    dtf_output logarithm =
        dtf_build(o->builder, "Log", NULL, dtf_build(o->builder, "Select", NULL, positive, o->x, one));
    return apply(o, "Mul", apply(o, "Mul", o->dy, o->result), logarithm);
}

// The quotient is found from the remainder, since x / y may round up to a whole number.
static dtf_output remainder_partial(const operands *o, int input) {
    if (input == 0)
        return o->dy;
    dtf_output quotient = apply(o, "Div", apply(o, "Sub", o->x, o->result), o->y);
    return apply(o, "Mul", o->dy, dtf_build(o->builder, "Round", NULL, quotient));
}

static dtf_output only_where(dtf_builder *builder, dtf_output condition, bool wanted, dtf_output dy) {
    dtf_output zero = dtf_build_scalar(builder, 0);
    return dtf_build(builder, "Select", NULL, condition, wanted ? dy : zero, wanted ? zero : dy);
}

static dtf_output maximum_partial(const operands *o, int input) {
    return only_where(o->builder, apply(o, "Less", o->x, o->y), input == 1, o->dy);
}

static dtf_output minimum_partial(const operands *o, int input) {
    return only_where(o->builder, apply(o, "Greater", o->x, o->y), input == 1, o->dy);
}

static dtf_output squared_difference_partial(const operands *o, int input) {
    return apply(o, "SquareGrad", o->dy, input == 0 ? apply(o, "Sub", o->x, o->y) : apply(o, "Sub", o->y, o->x));
}

#define DERIVE(hook, partial, negate_y) \
    static void hook(dtf_gradient *gradient) { \
        derive_binary(gradient, partial, negate_y); \
    }

DERIVE(derive_add, add_partial, false)
DERIVE(derive_sub, add_partial, true)
DERIVE(derive_mul, mul_partial, false)
DERIVE(derive_div, div_partial, true)
DERIVE(derive_pow, pow_partial, false)
DERIVE(derive_remainder, remainder_partial, true)
DERIVE(derive_maximum, maximum_partial, false)
DERIVE(derive_minimum, minimum_partial, false)
DERIVE(derive_squared_difference, squared_difference_partial, false)

static void derive_select(dtf_gradient *gradient) {
    for (int input = 1; input <= 2; input++) {
        if (!gradient->wanted[input])
            continue;
        dtf_output full = only_where(gradient->builder, gradient->node->inputs[0], input == 1, gradient->dy[0]);
        gradient->dx[input] = dtf_derive_unbroadcast(gradient, input, full, 0);
    }
}

static void derive_bias_add(dtf_gradient *gradient) {
    dtf_derive_pass_through(gradient);
    int leading = dtf_input_spec(gradient->node, 0)->shape.rank - 1;
    if (!gradient->wanted[1] || leading == 0)
        return;
    json_t *axes = json_array();
    for (int axis = 0; axis < leading; axis++)
        json_array_append_new(axes, json_integer(axis));
    gradient->dx[1] = dtf_build(gradient->builder, "Sum", json_pack("{s:o}", "axis", axes), gradient->dy[0]);
}

#define EACH .cut = dtf_cut_elementwise
#define ARITHMETIC(name, summary, hook) name, "x, y", summary, 2, 2, .gradient = (hook), EACH, .in_place = 3
#define ADDITIVE(inputs) .flags = DTF_OP_ADDITIVE, .linear = (inputs)
#define FOR_MODELS .flags = DTF_OP_INTERNAL | DTF_OP_FOR_MODELS

const dtf_op dtf_binary_ops[] = {
    {ARITHMETIC("Add", "x + y", derive_add), .infer = dtf_infer_arithmetic, ADDITIVE(3)},
    {ARITHMETIC("Sub", "x - y", derive_sub), .infer = dtf_infer_arithmetic, ADDITIVE(3)},
    {ARITHMETIC("Mul", "x times y", derive_mul), .infer = dtf_infer_arithmetic, .linear = 3},
    {ARITHMETIC("Div", "x / y", derive_div), .infer = infer_div, .linear = 1},
    {ARITHMETIC("TruncateDiv", "x / y for integers, rounded toward zero; 0 if y is 0", NULL), FOR_MODELS,
     .infer = infer_whole_div},
    {ARITHMETIC("Remainder", "what is left of a float x by whole times y, with the sign of x", derive_remainder),
     FOR_MODELS, .infer = infer_div, .flops = pow_flops},
    {ARITHMETIC("Pow", "x to the power y", derive_pow), .infer = dtf_infer_arithmetic, .flops = pow_flops},
    {ARITHMETIC("Maximum", "the greater of x and y", derive_maximum), .infer = dtf_infer_arithmetic},
    {ARITHMETIC("Minimum", "the lesser of x and y", derive_minimum), .infer = dtf_infer_arithmetic},
    {ARITHMETIC("SquaredDifference", "the square of x - y", derive_squared_difference), .infer = dtf_infer_arithmetic},
    {"Equal", "x, y", "whether x = y", 2, 2, .infer = infer_equal, EACH},
    {"Greater", "x, y", "whether x > y", 2, 2, .infer = dtf_infer_order, EACH},
    {"Less", "x, y", "whether x < y", 2, 2, .infer = dtf_infer_order, EACH},
    {"Select", "condition, x, y", "x where the condition holds, and y elsewhere", 3, 3, .infer = infer_select,
     .gradient = derive_select, EACH, .in_place = 6, ADDITIVE(6)},
    {"AddN", "x...", "the sum of inputs of one shape, from left to right", 1, DTF_ANY_COUNT, .infer = infer_add_n,
     .gradient = dtf_derive_pass_through, EACH, .in_place = UINT32_MAX, ADDITIVE(UINT32_MAX)},
    {"BiasAdd", "x, bias", "x + bias, along the last axis", 2, 2, .infer = infer_bias_add, .gradient = derive_bias_add,
     EACH, .in_place = 1},
    {0},
};
