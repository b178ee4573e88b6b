// Ops on the matching elements of their inputs. They work in any order of axes.
#include <math.h>
#include <string.h>

#include "export/onnx/sizes.h"
#include "ops/unary.h"

typedef struct {
    dtf_draft *draft;
    dtf_axis_order order;
    dtf_draft_value *x, *y, *z;
} operands;

static operands line_up(const dtf_translation *t) {
    operands o = {t->draft, t->inputs->order, t->inputs->value, NULL, NULL};
    int count = t->node->input_count;
    if (count == 1)
        return o;
    o.order = dtf_terms_order(t->inputs, count, dtf_translation_rank(t));
    o.x = dtf_term_operand(o.draft, &t->inputs[0], &o.order);
    o.y = dtf_term_operand(o.draft, &t->inputs[1], &o.order);
    o.z = count > 2 ? dtf_term_operand(o.draft, &t->inputs[2], &o.order) : NULL;

    // Axes in front that no operand has are not in the result either.
    int rank = dtf_translation_rank(t), first = rank;
    for (int i = 0; i < count; i++)
        for (int place = 0; place < t->inputs[i].order.rank; place++)
            first = DTF_MIN(first,
                            dtf_order_place(&o.order, t->inputs[i].order.of[place] + rank - t->inputs[i].shape.rank));
    o.order.rank -= first;
    memmove(o.order.of, o.order.of + first, (size_t)o.order.rank * sizeof *o.order.of);
    return o;
}

static operands line_up_wide(const dtf_translation *t) {
    operands o = line_up(t);
    o.x = dtf_draft_widen(o.draft, o.x);
    o.y = o.y ? dtf_draft_widen(o.draft, o.y) : NULL;
    return o;
}

// --- One input

static void unary(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_translation_give(t, dtf_draft_op(o.draft, t->onnx_op, o.x), &o.order);
}

static void square(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_translation_give(t, dtf_draft_op(o.draft, "Mul", o.x, o.x), &o.order);
}

static void rsqrt(dtf_translation *t) {
    operands o = line_up(t);
    dtf_translation_give(t, dtf_draft_op(o.draft, "Reciprocal", dtf_draft_op(o.draft, "Sqrt", o.x)), &o.order);
}

static void relu(dtf_translation *t) {
    operands o = line_up_wide(t);
    bool is_real = o.x->type == DTF_DRAFT_FLOAT;
    dtf_translation_give(t, is_real ? dtf_draft_op(o.draft, "Relu", o.x) : dtf_draft_with(o.draft, "Max", o.x, 0),
                         &o.order);
}

// Spelt as PyTorch's exporter does, which runtimes know and fuse.
static void gelu(dtf_translation *t) {
    operands o = line_up(t);
    dtf_draft *d = o.draft;
    dtf_draft_value *odd;
    if (((const dtf_gelu_params *)t->node->params)->approximate) {
        dtf_draft_value *cube = dtf_draft_with(d, "Pow", o.x, 3);
        dtf_draft_value *sum =
            dtf_draft_op(d, "Add", o.x, dtf_draft_with(d, "Mul", cube, DTF_GELU_CUBIC / DTF_GELU_LINEAR));
        odd = dtf_draft_op(d, "Tanh", dtf_draft_with(d, "Mul", sum, DTF_GELU_LINEAR / 2));
    } else {
        odd = dtf_draft_op(d, "Erf", dtf_draft_with(d, "Div", o.x, M_SQRT2));
    }
    dtf_draft_value *twice = dtf_draft_op(d, "Mul", o.x, dtf_draft_with(d, "Add", odd, 1));
    dtf_translation_give(t, dtf_draft_with(d, "Mul", twice, 0.5), &o.order);
}

// Near 0, where `elsewhere` has lost its digits to a 1, it is x + second x² + third x³.
static void give_with_series(dtf_translation *t, const operands *o, double second, double third,
                             dtf_draft_value *elsewhere) {
    dtf_draft *d = o->draft;
    dtf_draft_value *series = dtf_draft_with(d, "Add", dtf_draft_with(d, "Mul", o->x, third), second);
    series = dtf_draft_op(d, "Mul", o->x, dtf_draft_with(d, "Add", dtf_draft_op(d, "Mul", o->x, series), 1));
    dtf_draft_value *is_small = dtf_draft_with(d, "Less", dtf_draft_op(d, "Abs", o->x), 0.02);
    dtf_translation_give(t, dtf_draft_op(d, "Where", is_small, series, elsewhere), &o->order);
}

static void log_of_one_more(dtf_translation *t) {
    operands o = line_up(t);
    give_with_series(t, &o, -1.0 / 2, 1.0 / 3, dtf_draft_op(o.draft, "Log", dtf_draft_with(o.draft, "Add", o.x, 1)));
}

static void exp_less_one(dtf_translation *t) {
    operands o = line_up(t);
    give_with_series(t, &o, 1.0 / 2, 1.0 / 6, dtf_draft_with(o.draft, "Sub", dtf_draft_op(o.draft, "Exp", o.x), 1));
}

// ONNX leaves open what becomes of NaN, and of a float that the integers cannot hold. The upper bounds are floats.
static void cast(dtf_translation *t) {
    static const double bounds[DTF_STRING][2] = {
        [DTF_INT32] = {-0x1p31, 0x1.fffffep30}, [DTF_INT64] = {-0x1p63, 0x1.fffffep62}, [DTF_UINT8] = {0, UINT8_MAX}};
    operands o = line_up(t);
    dtf_draft *d = o.draft;
    const double *bound = bounds[t->node->outputs->dtype];
    if (o.x->type == DTF_DRAFT_FLOAT && bound[1] > 0) {
        o.x = dtf_draft_op(d, "Where", dtf_draft_op(d, "IsNaN", o.x), dtf_draft_scalar(d, o.x->type, 0), o.x);
        o.x = dtf_draft_op(d, "Clip", o.x, dtf_draft_scalar(d, o.x->type, bound[0]),
                           dtf_draft_scalar(d, o.x->type, bound[1]));
    }
    dtf_translation_give(t, o.x, &o.order);
}

// --- Several

static void binary(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_translation_give(t, dtf_draft_op(o.draft, t->onnx_op, o.x, o.y), &o.order);
}

// The vector that y is, if x is a layer's result without a bias, and y has a value for each of its channels.
static dtf_draft_value *as_bias(dtf_translation *t, const operands *o) {
    const dtf_term *x = &t->inputs[0], y = dtf_term_raised(&t->inputs[1], x->shape.rank);
    const dtf_draft_node *layer = o->x->node;
    if (!layer || layer->input_count != 2 || o->x != x->value || x->order.rank < 2 || y.order.rank != 1 ||
        (strcmp(layer->op, "Conv") != 0 && strcmp(layer->op, "ConvTranspose") != 0 && strcmp(layer->op, "Gemm") != 0))
        return NULL;
    int channels = x->order.of[1];
    return y.order.of[0] == channels && y.shape.dims[channels] == x->shape.dims[channels] ? y.value : NULL;
}

static void add(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_draft_value *sum = dtf_draft_op(o.draft, "Add", o.x, o.y);
    if (t->inputs[0].shape.rank == dtf_translation_rank(t))
        sum->node->bias = as_bias(t, &o);
    dtf_translation_give(t, sum, &o.order);
}

static void add_all(dtf_translation *t) {
    dtf_axis_order order = dtf_terms_order(t->inputs, t->node->input_count, dtf_translation_rank(t));
    dtf_draft_value *sum = NULL;
    for (int i = 0; i < t->node->input_count; i++) {
        dtf_draft_value *term = dtf_draft_widen(t->draft, dtf_term_in(t->draft, &t->inputs[i], &order));
        sum = sum ? dtf_draft_op(t->draft, "Add", sum, term) : term;
    }
    dtf_translation_give(t, sum, &order);
}

static void squared_difference(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_draft_value *difference = dtf_draft_op(o.draft, "Sub", o.x, o.y);
    dtf_translation_give(t, dtf_draft_op(o.draft, "Mul", difference, difference), &o.order);
}

static void remainder_of(dtf_translation *t) {
    operands o = line_up(t);
    dtf_translation_give(t, dtf_draft_set_int(o.draft, dtf_draft_op(o.draft, "Mod", o.x, o.y), "fmod", 1), &o.order);
}

// A runtime may die of a division by 0, or of the least integer's by -1.
static void truncate_div(dtf_translation *t) {
    operands o = line_up_wide(t);
    dtf_draft *d = o.draft;
    if (t->needs->known[t->node->inputs[1].node->id] > 0) {
        dtf_translation_give(t, dtf_draft_op(d, "Div", o.x, o.y), &o.order);
        return;
    }
    dtf_draft_value *is_trap =
        dtf_draft_op(d, "Or", dtf_draft_with(d, "Equal", o.y, 0), dtf_draft_with(d, "Equal", o.y, -1));
    dtf_draft_value *divisor = dtf_draft_op(d, "Where", is_trap, dtf_draft_scalar(d, o.x->type, 1), o.y);
    dtf_draft_value *quotient = dtf_draft_op(d, "Div", o.x, divisor);
    dtf_translation_give(t, dtf_draft_op(d, "Where", is_trap, dtf_draft_op(d, "Mul", o.x, o.y), quotient), &o.order);
}

// The input that is always taken must still broadcast with the others.
static void take_branch(dtf_translation *t, int branch) {
    dtf_term taken = dtf_term_raised(&t->inputs[branch], dtf_translation_rank(t));
    if (dtf_shape_equal(&taken.shape, &t->outputs->shape)) {
        dtf_translation_give(t, taken.value, &taken.order);
        return;
    }
    dtf_term other = dtf_term_raised(&t->inputs[3 - branch], dtf_translation_rank(t));
    dtf_axis_order order = dtf_term_full_order(&taken);
    dtf_draft_value *value = dtf_term_in(t->draft, &taken, &order);
    dtf_translation_give(t, dtf_draft_op(t->draft, "Expand", value, dtf_export_shape_of(t, &other, &order)), &order);
}

// Runtimes lack a Where of bools.
static dtf_draft_value *select_bools(const dtf_translation *t, const operands *o) {
    dtf_draft *d = o->draft;
    if (t->needs->known[t->node->inputs[1].node->id] == 1)
        return dtf_draft_op(d, "Or", o->x, o->z);
    dtf_draft_value *first = dtf_draft_op(d, "And", o->x, o->y);
    if (t->needs->known[t->node->inputs[2].node->id] == 0)
        return first;
    return dtf_draft_op(d, "Or", first, dtf_draft_op(d, "And", dtf_draft_op(d, "Not", o->x), o->z));
}

static void select_by(dtf_translation *t) {
    int branch = dtf_needs_branch(t->needs, t->node);
    if (branch) {
        take_branch(t, branch);
        return;
    }
    operands o = line_up(t);
    if (o.y->type == DTF_DRAFT_BOOL) {
        dtf_translation_give(t, select_bools(t, &o), &o.order);
        return;
    }
    dtf_draft_value *yes = dtf_draft_widen(o.draft, o.y), *no = dtf_draft_widen(o.draft, o.z);
    dtf_translation_give(t, dtf_draft_op(o.draft, "Where", o.x, yes, no), &o.order);
}

// Softplus(-|x|), and x times how far the label is from its sign; that is nothing if they agree, though x be infinite.
static void sigmoid_entropy(dtf_translation *t) {
    dtf_draft *d = t->draft;
    if (dtf_node_is(t->node->inputs[1].node, "ZerosLike")) {
        dtf_translation_give(t, dtf_draft_op(d, "Softplus", t->inputs->value), &t->inputs->order);
        return;
    }
    operands o = line_up(t);
    dtf_draft_value *side = dtf_draft_cast(d, dtf_draft_with(d, "Greater", o.x, 0), DTF_DRAFT_FLOAT);
    dtf_draft_value *miss = dtf_draft_op(d, "Sub", side, o.y), *agrees = dtf_draft_with(d, "Equal", miss, 0);
    dtf_draft_value *linear = dtf_draft_op(d, "Where", agrees, miss, dtf_draft_op(d, "Mul", o.x, miss));
    dtf_draft_value *rest = dtf_draft_op(d, "Softplus", dtf_draft_op(d, "Neg", dtf_draft_op(d, "Abs", o.x)));
    dtf_translation_give(t, dtf_draft_op(d, "Add", linear, rest), &o.order);
}

const dtf_export_rule dtf_export_elementwise_rules[] = {
    {"Neg", unary, "Neg"},
    {"Abs", unary, "Abs"},
    {"Sqrt", unary, "Sqrt"},
    {"Exp", unary, "Exp"},
    {"Log", unary, "Log"},
    {"Tanh", unary, "Tanh"},
    {"Sigmoid", unary, "Sigmoid"},
    {"Erf", unary, "Erf"},
    {"Sin", unary, "Sin"},
    {"Cos", unary, "Cos"},
    {"Atan", unary, "Atan"},
    {"Asin", unary, "Asin"},
    {"Floor", unary, "Floor"},
    {"Round", unary, "Round"},
    {"Square", .translate = square},
    {"Rsqrt", .translate = rsqrt},
    {"Relu", .translate = relu},
    {"Gelu", .translate = gelu},
    {"Log1p", .translate = log_of_one_more},
    {"Expm1", .translate = exp_less_one},
    {"Cast", .translate = cast},
    {"Sub", binary, "Sub"},
    {"Mul", binary, "Mul"},
    {"Div", binary, "Div"},
    {"Pow", binary, "Pow"},
    {"Maximum", binary, "Max"},
    {"Minimum", binary, "Min"},
    {"Equal", binary, "Equal"},
    {"Greater", binary, "Greater"},
    {"Less", binary, "Less"},
    {"Add", .translate = add},
    {"BiasAdd", .translate = add},
    {"AddN", .translate = add_all},
    {"SquaredDifference", .translate = squared_difference},
    {"TruncateDiv", .translate = truncate_div},
    {"Remainder", .translate = remainder_of},
    {"Select", .translate = select_by},
    {"SigmoidCrossEntropy", .translate = sigmoid_entropy},
    {0},
};
