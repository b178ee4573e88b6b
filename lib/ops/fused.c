#include "ops/fused.h"

#include "ops/infer.h"
#include "ops/unary.h"

const char *dtf_fused_step_name(const dtf_node *node) {
    bool forward = dtf_node_is(node, "Gelu");
    if ((forward || dtf_node_is(node, "GeluGrad")) && ((const dtf_gelu_params *)node->params)->approximate)
        return forward ? "TanhGelu" : "TanhGeluGrad";
    return node->op->name;
}

static dtf_status parse_step(const json_t *json, int index, dtf_fused_step *step) {
    step->op = json_string_value(json_array_get(json, 0));
    int count = (int)DTF_MIN(json_array_size(json), 4) - 1;
    if (!step->op || count < 1 || count > 2)
        return dtf_invalid("step %d is not an elementwise op with its operands", index);
    for (int i = 0; i < 2; i++) {
        int64_t operand;
        if (!dtf_json_to_int(json_array_get(json, (size_t)DTF_MIN(i + 1, count)), &operand) || operand < 0 ||
            operand >= DTF_FUSED_INPUTS + index)
            return dtf_invalid("an operand of step %d is neither an input nor an earlier step", index);
        step->operands[i] = (int)operand;
    }
    return DTF_OK;
}

static dtf_status prepare(void *pointer, dtf_arena *arena) {
    (void)arena;
    dtf_fused_params *params = pointer;
    size_t count = json_array_size(params->steps);
    if (count < 1 || count > DTF_FUSED_STEPS)
        return dtf_invalid("\"steps\": expected a list of 1 to %d", DTF_FUSED_STEPS);
    params->step_count = (int)count;
    for (int i = 0; i < params->step_count; i++)
        DTF_TRY(parse_step(json_array_get(params->steps, (size_t)i), i, &params->parsed[i]));
    return DTF_OK;
}

static dtf_status infer(const dtf_inference *call) {
    const dtf_fused_params *params = call->params;
    for (int i = 0; i < 2 * params->step_count; i++) {
        int operand = params->parsed[i / 2].operands[i % 2];
        if (operand < DTF_FUSED_INPUTS && operand >= call->input_count)
            return dtf_invalid("step %d reads input %d, which it lacks", i / 2, operand);
    }
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_REALS));
    for (int i = 0; i < call->input_count; i++)
        if (!dtf_shape_broadcast(&call->outputs[0].shape, &call->inputs[i].shape))
            return dtf_infer_unexpected(call, i, "a shape that broadcasts with the other inputs'");
    call->outputs[0].dtype = DTF_FLOAT32;
    return DTF_OK;
}

static double flops(const dtf_inference *call) {
    return ((const dtf_fused_params *)call->params)->cost * dtf_shape_work(&call->outputs[0].shape);
}

static const dtf_field fields[] = {
    {DTF_FIELD(dtf_fused_params, steps, JSON), .required = true},
    {DTF_FIELD(dtf_fused_params, cost, REAL)},
    {0},
};

const dtf_op dtf_fused_ops[] = {
    {"Fused", "x...", "several elementwise ops in one pass", 1, DTF_FUSED_INPUTS, DTF_OP_INTERNAL | DTF_OP_HOST,
     .fields = fields, .params_size = sizeof(dtf_fused_params), .prepare = prepare, .infer = infer, .flops = flops,
     .in_place = UINT32_MAX},
    {0},
};
