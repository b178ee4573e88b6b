#include "cuda/kernels/elementwise.h"

#include "cuda/kernels/plan.h"
#include "ops/infer.h"

// False if the tensors do not allow it. Along the innermost axis a stride is 1, or 0 for an input that broadcasts.
static bool group_in_quads(dtf_gpu_map_quads_args *map) {
    dtf_gpu_axis *innermost = &map->walk.axes[DTF_MAX(map->walk.rank - 1, 0)];
    uintptr_t alignment = (uintptr_t)map->out.data | (uintptr_t)innermost->length * sizeof(float);
    for (int i = 0; i < DTF_GPU_OPERANDS; i++)
        alignment |= innermost->strides[i] ? (uintptr_t)map->in[i].data : 0;
    if (map->function >= DTF_GPU_FIRST_COSTLY || map->walk.rank == 0 || alignment % sizeof(dtf_gpu_quad))
        return false;
    map->count /= 4;
    innermost->length /= 4;
    for (int i = 0; i < DTF_GPU_OPERANDS; i++)
        innermost->strides[i] *= 4;
    return true;
}

void dtf_gpu_map(dtf_gpu_plan *plan, int function, const dtf_tensor *inputs, int input_count, const dtf_tensor *output,
                 float constant) {
    if (!dtf_gpu_is_launching(plan))
        return;
    const dtf_shape *shape = &output->spec.shape;
    dtf_gpu_map_reals_args map = {
        .count = dtf_shape_count(shape), .function = function, .constant = constant, .out = dtf_gpu_array_of(output)};
    dtf_gpu_axis axes[DTF_MAX_RANK] = {0};
    bool all_real = output->spec.dtype == DTF_FLOAT32;
    for (int i = 0; i < input_count; i++) {
        map.in[i] = dtf_gpu_array_of(&inputs[i]);
        all_real &= inputs[i].spec.dtype == DTF_FLOAT32;
        int64_t stride = 1;
        for (int axis = shape->rank; axis-- > 0;) {
            int64_t length = dtf_aligned_dim(&inputs[i].spec.shape, shape->rank, axis);
            axes[axis].length = shape->dims[axis];
            axes[axis].strides[i] = length == 1 ? 0 : stride;
            stride *= length;
        }
    }
    for (int axis = 0; axis < shape->rank; axis++)
        dtf_gpu_walk_add(&map.walk, axes[axis]);
    if (!all_real || function >= DTF_GPU_FIRST_BULKY)
        DTF_GPU_LAUNCH_WITH(plan, map_others, &map);
    else if (group_in_quads(&map))
        DTF_GPU_LAUNCH_WITH(plan, map_quads, &map);
    else
        DTF_GPU_LAUNCH_WITH(plan, map_reals, &map);
}

void dtf_gpu_check_all(dtf_gpu_plan *plan, const dtf_tensor *integers, dtf_gpu_fault_kind kind, int64_t limit,
                       uint8_t *marks) {
    DTF_GPU_LAUNCH(plan, check_range, .count = dtf_gpu_count(integers), .kind = kind, .limit = limit,
                   .integers = dtf_gpu_array_of(integers), .marks = marks, .faults = dtf_gpu_plan_faults(plan));
}

static void map_call(dtf_gpu_plan *plan, dtf_gpu_function function) {
    dtf_gpu_map(plan, function, plan->call->inputs, plan->call->input_count, plan->call->outputs, 0);
}

// The ops that are one function of their inputs and no more.
// clang-format off
#define FUNCTIONS(OP) \
    OP(Neg, NEG) OP(Abs, ABS) OP(Square, SQUARE) OP(Relu, RELU) OP(Sqrt, SQRT) OP(Rsqrt, RSQRT) OP(Exp, EXP) \
    OP(Log, LOG) OP(Tanh, TANH) OP(Sigmoid, SIGMOID) OP(Cast, CAST) OP(Floor, FLOOR) OP(Round, ROUND) \
    OP(Erf, ERF) OP(Sin, SIN) OP(Cos, COS) OP(Atan, ATAN) OP(Asin, ASIN) OP(Log1p, LOG1P) OP(Expm1, EXPM1) \
    OP(TruncateDiv, TRUNCATE_DIV) OP(Remainder, REMAINDER) \
    OP(Add, ADD) OP(BiasAdd, ADD) OP(Sub, SUB) OP(Mul, MUL) OP(Div, DIV) OP(Maximum, MAXIMUM) OP(Minimum, MINIMUM) \
    OP(SquaredDifference, SQUARED_DIFFERENCE) OP(Equal, EQUAL) OP(Greater, GREATER) OP(Less, LESS) OP(Select, SELECT) \
    OP(AbsGrad, ABS_GRAD) OP(SquareGrad, SQUARE_GRAD) OP(SqrtGrad, SQRT_GRAD) OP(RsqrtGrad, RSQRT_GRAD) \
    OP(TanhGrad, TANH_GRAD) OP(SigmoidGrad, SIGMOID_GRAD) OP(ReluGrad, RELU_GRAD) OP(ErfGrad, ERF_GRAD) \
    OP(AtanGrad, ATAN_GRAD) OP(AsinGrad, ASIN_GRAD) OP(Log1pGrad, LOG1P_GRAD) OP(Expm1Grad, EXPM1_GRAD)

#define DEFINE_PLANNER(op, function) DTF_GPU_PLANNER(op) { map_call(plan, DTF_GPU_##function); }
FUNCTIONS(DEFINE_PLANNER)
// clang-format on

static bool is_approximate(const dtf_gpu_plan *plan) {
    return ((const dtf_gelu_params *)plan->call->params)->approximate;
}

DTF_GPU_PLANNER(gelu) {
    map_call(plan, is_approximate(plan) ? DTF_GPU_TANH_GELU : DTF_GPU_GELU);
}

DTF_GPU_PLANNER(gelu_grad) {
    map_call(plan, is_approximate(plan) ? DTF_GPU_TANH_GELU_GRAD : DTF_GPU_GELU_GRAD);
}

DTF_GPU_PLANNER(pow) {
    // Limits compare as unsigned, so this one lets through all that is not negative.
    const int64_t no_limit = INT64_MIN;
    const dtf_tensor *exponents = &plan->call->inputs[1];
    if (exponents->spec.dtype != DTF_FLOAT32)
        dtf_gpu_check_all(plan, exponents, DTF_GPU_BAD_POWER, no_limit, NULL);
    map_call(plan, DTF_GPU_POW);
}

static void map_with_labels(dtf_gpu_plan *plan, dtf_gpu_function function) {
    const dtf_tensor *labels = &plan->call->inputs[plan->call->input_count - 1];
    DTF_GPU_LAUNCH(plan, check_labels, .count = dtf_gpu_count(labels), .labels = dtf_gpu_array_of(labels),
                   .faults = dtf_gpu_plan_faults(plan));
    map_call(plan, function);
}

DTF_GPU_PLANNER(sigmoid_entropy) {
    map_with_labels(plan, DTF_GPU_SIGMOID_ENTROPY);
}

DTF_GPU_PLANNER(sigmoid_entropy_grad) {
    map_with_labels(plan, DTF_GPU_SIGMOID_ENTROPY_GRAD);
}

DTF_GPU_PLANNER(add_n) {
    const dtf_call *call = plan->call;
    DTF_GPU_LAUNCH(plan, add_all, .count = dtf_gpu_count(call->outputs), .out = dtf_gpu_array_of(call->outputs),
                   .terms = dtf_gpu_list_parts(plan, call->inputs, call->input_count, 1, NULL));
}

DTF_GPU_PLANNER(scale_rows) {
    dtf_tensor operands[] = {plan->call->inputs[0], plan->call->inputs[1]};
    dtf_shape *factors = &operands[0].spec.shape;
    factors->dims[factors->rank++] = 1;
    dtf_gpu_map(plan, DTF_GPU_SCALE_SLOPE, operands, 2, plan->call->outputs, 0);
}

DTF_GPU_PLANNER(assign) {
    const dtf_tensor *variable = plan->call->inputs;
    dtf_gpu_map(plan, DTF_GPU_SAME, variable + 1, 1, variable, 0);
    dtf_gpu_copy_tensor(plan, plan->call->outputs, variable);
}

DTF_GPU_PLANNER(assign_add) {
    const dtf_tensor *variable = plan->call->inputs;
    dtf_gpu_map(plan, DTF_GPU_ADD, variable, 2, variable, 0);
    dtf_gpu_copy_tensor(plan, plan->call->outputs, variable);
}

DTF_GPU_PLANNER(to_bfloat16) {
    const dtf_call *call = plan->call;
    DTF_GPU_LAUNCH(plan, to_bfloat16, .count = dtf_gpu_count(call->inputs), .wide = call->inputs[0].data,
                   .halves = call->outputs[0].data);
}

DTF_GPU_PLANNER(from_bfloat16) {
    const dtf_call *call = plan->call;
    DTF_GPU_LAUNCH(plan, from_bfloat16, .count = dtf_gpu_count(call->outputs), .wide = call->outputs[0].data,
                   .halves = call->inputs[0].data);
}

#define TABLE_ROW(op, function) {DTF_GPU_OP(#op, op)},

const dtf_kernel dtf_gpu_elementwise_kernels[] = {
    {DTF_GPU_OP("Gelu", gelu)},
    {DTF_GPU_OP("GeluGrad", gelu_grad)},
    {DTF_GPU_OP("Pow", pow)},
    {DTF_GPU_OP("SigmoidCrossEntropy", sigmoid_entropy)},
    {DTF_GPU_OP("SigmoidCrossEntropyGrad", sigmoid_entropy_grad)},
    {DTF_GPU_OP("AddN", add_n)},
    {DTF_GPU_OP("ScaleRows", scale_rows)},
    {DTF_GPU_OP("Assign", assign)},
    {DTF_GPU_OP("AssignAdd", assign_add)},
    {DTF_GPU_OP("ToBfloat16", to_bfloat16)},
    {DTF_GPU_OP("FromBfloat16", from_bfloat16)},
    FUNCTIONS(TABLE_ROW){0},
};
