#include "cuda/kernels/apply.h"

#include "cuda/kernels/plan.h"
#include "cuda/kernels/reduce.h"

typedef enum { DENSE, SPARSE } gradient_kind;

static const dtf_tensor *last_input(const dtf_call *call) {
    return &call->inputs[call->input_count - 1];
}

static dtf_gpu_state state_of(dtf_gpu_plan *plan, gradient_kind kind) {
    const dtf_call *call = plan->call;
    const dtf_apply_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    dtf_gpu_state state = {.variable = call->inputs[0].data,
                           .ema = params->ema_input ? call->inputs[params->ema_input].data : NULL};
    for (int slot = 0; slot < params->slot_count; slot++)
        state.slots[slot] = call->inputs[1 + slot].data;
    if (kind == SPARSE) {
        state.rows = shape->dims[0];
        state.width = dtf_shape_span(shape, 1, shape->rank);
        state.faults = dtf_gpu_plan_faults(plan);
    }
    return state;
}

static dtf_gpu_gradient gradient_of(dtf_gpu_plan *plan, gradient_kind kind) {
    const dtf_call *call = plan->call;
    const dtf_apply_params *params = call->params;
    dtf_gradient_rule rule = dtf_gradient_rule_of(params, 1);
    int first_term = params->gradient_input + (kind == SPARSE);
    return (dtf_gpu_gradient){
        .terms = dtf_gpu_list_parts(plan, call->inputs + first_term, call->input_count - first_term, 1, NULL),
        .ids = kind == SPARSE ? call->inputs[params->gradient_input].data : NULL,
        .offset = params->offset,
        .scale = params->scale_input ? call->inputs[params->scale_input].data : NULL,
        .l2 = rule.l2,
        .clip_value = rule.clip_value,
    };
}

static void check_ids(dtf_gpu_plan *plan, uint8_t *touched) {
    const dtf_call *call = plan->call;
    dtf_gpu_check_all(plan, &call->inputs[((const dtf_apply_params *)call->params)->gradient_input], DTF_GPU_BAD_ID,
                      call->inputs[0].spec.shape.dims[0], touched);
}

static void update_variable(dtf_gpu_plan *plan, gradient_kind kind, dtf_update update) {
    const dtf_apply_params *params = plan->call->params;
    DTF_GPU_LAUNCH(plan, update_variable, .count = dtf_gpu_count(last_input(plan->call)), .state = state_of(plan, kind),
                   .gradient = gradient_of(plan, kind), .update = update, .slot_count = params->slot_count);
}

DTF_GPU_PLANNER(apply) {
    update_variable(plan, DENSE, dtf_update_at(plan->call->params, plan->call->step, plan->call->earlier_steps));
}

// An increment is a step of SGD at a rate of -1, to the bit.
DTF_GPU_PLANNER(apply_increment) {
    update_variable(plan, DENSE, (dtf_update){.type = DTF_SGD, .rate = -1});
}

DTF_GPU_PLANNER(apply_rows) {
    const dtf_apply_params *params = plan->call->params;
    const dtf_tensor *variable = plan->call->inputs;
    dtf_update update = dtf_update_at(params, plan->call->step, plan->call->earlier_steps);
    if ((params->other_rows != DTF_OTHER_ROWS_STAY || params->ema_input) && dtf_gpu_count(variable) > 0) {
        int64_t rows = variable->spec.shape.dims[0];
        uint8_t *touched = DTF_GPU_TAKE(plan, uint8_t, rows);
        dtf_gpu_zero(plan, touched, rows);
        check_ids(plan, touched);
        DTF_GPU_LAUNCH(plan, coast, .count = dtf_gpu_count(variable), .state = state_of(plan, SPARSE),
                       .touched = touched, .update = update, .other_rows = (int16_t)params->other_rows,
                       .slot_count = (int16_t)params->slot_count);
    } else {
        check_ids(plan, NULL);
    }
    update_variable(plan, SPARSE, update);
}

static void prepare(dtf_gpu_plan *plan, gradient_kind kind) {
    const dtf_tensor *prepared = plan->call->outputs, *squares = prepared + 1;
    DTF_GPU_LAUNCH(plan, prepare, .count = dtf_gpu_count(prepared), .state = state_of(plan, kind),
                   .gradient = gradient_of(plan, kind), .out = prepared->data);
    dtf_gpu_fold_to(plan, DTF_GPU_WIDE_SUM_OF_SQUARES, prepared, &(dtf_shape){0}, 1, squares);
}

DTF_GPU_PLANNER(prepare_gradient) {
    prepare(plan, DENSE);
}

DTF_GPU_PLANNER(prepare_rows) {
    check_ids(plan, NULL);
    prepare(plan, SPARSE);
}

DTF_GPU_PLANNER(clip_scale) {
    const dtf_call *call = plan->call;
    DTF_GPU_LAUNCH(plan, clip_scale, .count = 1,
                   .squares = dtf_gpu_list_parts(plan, call->inputs, call->input_count, 1, NULL),
                   .clip_norm = ((const dtf_clip_scale_params *)call->params)->clip_norm, .out = call->outputs[0].data);
}

const dtf_kernel dtf_gpu_apply_kernels[] = {
    {DTF_GPU_OP("Apply", apply)},
    {DTF_GPU_OP("ApplyRows", apply_rows)},
    {DTF_GPU_OP("ApplyIncrement", apply_increment)},
    {DTF_GPU_OP("PrepareGradient", prepare_gradient)},
    {DTF_GPU_OP("PrepareRows", prepare_rows)},
    {DTF_GPU_OP("ClipScale", clip_scale)},
    {0},
};
