#include "ops/apply.h"

#include <inttypes.h>
#include <math.h>

#include "ops/infer.h"

const dtf_spec dtf_wide_spec = {.dtype = DTF_FLOAT32, .shape = {1, {sizeof(dtf_wide) / sizeof(float)}}};

static dtf_other_rows other_rows_of(const dtf_apply_params *p) {
    const dtf_optimizer *rule = &p->rule;
    if (!p->every_row)
        return rule->type == DTF_ADAM && !rule->lazy ? DTF_OTHER_ROWS_COAST : DTF_OTHER_ROWS_STAY;
    bool zeros_change_nothing = (rule->type == DTF_SGD || rule->type == DTF_ADAGRAD) && rule->weight_decay == 0;
    return zeros_change_nothing ? DTF_OTHER_ROWS_STAY : DTF_OTHER_ROWS_UPDATE;
}

dtf_status dtf_prepare_update(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_apply_params *p = params;
    DTF_TRY_IN(dtf_optimizer_parse(p->optimizer, &p->rule), "\"optimizer\"");
    p->l2 = p->rule.l2;
    p->other_rows = other_rows_of(p);
    p->slot_count = dtf_optimizer_slots(&p->rule, (dtf_slot[DTF_MAX_SLOTS]){0});
    p->gradient_input = 1 + p->slot_count;
    p->ema_input = p->ema_decay >= 0 ? p->gradient_input++ : 0;
    p->scale_input = p->scaled ? p->gradient_input++ : 0;
    return DTF_OK;
}

static dtf_status prepare_stateless(void *params, dtf_arena *arena) {
    (void)arena;
    ((dtf_apply_params *)params)->gradient_input = 1;
    return DTF_OK;
}

static dtf_status prepare_increment(void *params, dtf_arena *arena) {
    ((dtf_apply_params *)params)->clip_value = INFINITY;
    return prepare_stateless(params, arena);
}

// The inputs before the gradient.
static dtf_status check_state(const dtf_inference *call) {
    const dtf_apply_params *p = call->params;
    if (call->input_count <= p->gradient_input)
        return dtf_invalid("expected %d inputs before the gradient, found %d in all", p->gradient_input,
                           call->input_count);
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    for (int i = 1; i < p->gradient_input; i++)
        DTF_TRY(
            dtf_infer_spec(call, i, DTF_FLOAT32, i == p->scale_input ? &dtf_wide_spec.shape : &call->inputs[0].shape));
    return DTF_OK;
}

// The outputs of the ops that have any.
static void set_prepared(const dtf_inference *call, int gradient) {
    if (!call->output_count)
        return;
    call->outputs[0] = call->inputs[gradient];
    call->outputs[1] = dtf_wide_spec;
}

static dtf_status infer_dense(const dtf_inference *call) {
    const dtf_apply_params *p = call->params;
    DTF_TRY(check_state(call));
    int64_t room = dtf_shape_count(&call->inputs[0].shape) - p->offset, count = DTF_UNKNOWN;
    for (int i = p->gradient_input; i < call->input_count; i++) {
        DTF_TRY(dtf_infer_dtypes(call, i, i, DTF_REALS));
        int64_t own = dtf_shape_count(&call->inputs[i].shape);
        if (own > room)
            return dtf_infer_unexpected(call, i, "a gradient that fits in %s from element %" PRId64,
                                        dtf_shape_text(&call->inputs[0].shape).chars, p->offset);
        if (own != DTF_UNKNOWN && count != DTF_UNKNOWN && own != count)
            return dtf_infer_unexpected(call, i, "%" PRId64 " elements, as the other gradients have", count);
        count = DTF_MAX(count, own);
    }
    set_prepared(call, p->gradient_input);
    return DTF_OK;
}

static dtf_status infer_rows(const dtf_inference *call) {
    const dtf_apply_params *p = call->params;
    DTF_TRY(check_state(call));
    if (call->input_count != p->gradient_input + 2)
        return dtf_invalid("expected %d inputs, found %d", p->gradient_input + 2, call->input_count);
    set_prepared(call, p->gradient_input + 1);
    return dtf_infer_sparse_rows(call, p->gradient_input, &call->inputs[0].shape);
}

static dtf_status infer_clip_scale(const dtf_inference *call) {
    for (int i = 0; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, DTF_FLOAT32, &dtf_wide_spec.shape));
    call->outputs[0] = dtf_wide_spec;
    return DTF_OK;
}

// clang-format off
#define ATTR(member, kind) DTF_FIELD(dtf_apply_params, member, kind)
#define OFFSET {ATTR(offset, INT), .max = DTF_MAX_TENSOR_BYTES}
// clang-format on

static const dtf_field apply_fields[] = {OFFSET, DTF_UPDATE_FIELDS, {0}};
static const dtf_field apply_rows_fields[] = {DTF_UPDATE_FIELDS, {ATTR(every_row, BOOL)}, {0}};
// PrepareRows takes all but the first.
static const dtf_field prepare_fields[] = {OFFSET, DTF_L2_FIELD, DTF_CLIP_VALUE_FIELD, {0}};
static const dtf_field increment_fields[] = {OFFSET, {0}};
static const dtf_field clip_scale_fields[] = {
    {DTF_FIELD(dtf_clip_scale_params, clip_norm, REAL), .required = true, .max = INFINITY},
    {0},
};

#define CHANGES_VARIABLE \
    .max_inputs = DTF_ANY_COUNT, .flags = DTF_OP_INTERNAL | DTF_OP_STATEFUL | DTF_OP_MUTATES, \
    .params_size = sizeof(dtf_apply_params), .count_outputs = dtf_no_outputs
#define PREPARES_GRADIENT \
    .flags = DTF_OP_INTERNAL | DTF_OP_STATEFUL, .params_size = sizeof(dtf_apply_params), .prepare = prepare_stateless, \
    .count_outputs = dtf_two_outputs

const dtf_op dtf_apply_ops[] = {
    {
        .name = "Apply",
        .inputs = "variable, slots..., [ema], [scale], g...",
        .summary = "one optimizer update, by the sum of dense gradients",
        .min_inputs = 2,
        CHANGES_VARIABLE,
        .fields = apply_fields,
        .prepare = dtf_prepare_update,
        .infer = infer_dense,
    },
    {
        .name = "ApplyRows",
        .inputs = "variable, slots..., [ema], [scale], ids, rows",
        .summary = "one optimizer update, by the gradient of some distinct rows",
        .min_inputs = 3,
        CHANGES_VARIABLE,
        .fields = apply_rows_fields,
        .prepare = dtf_prepare_update,
        .infer = infer_rows,
    },
    {
        .name = "ApplyIncrement",
        .inputs = "variable, d...",
        .summary = "adds a sum of increments to a variable",
        .min_inputs = 2,
        CHANGES_VARIABLE,
        .fields = increment_fields,
        .prepare = prepare_increment,
        .infer = infer_dense,
    },
    {
        .name = "PrepareGradient",
        .inputs = "variable, g...",
        .summary = "the summed, regularized and clipped gradient, and its sum of squares",
        .min_inputs = 2,
        .max_inputs = DTF_ANY_COUNT,
        PREPARES_GRADIENT,
        .fields = prepare_fields,
        .infer = infer_dense,
        .in_place = 1 << 1,
    },
    {
        .name = "PrepareRows",
        .inputs = "variable, ids, rows",
        .summary = "the regularized and clipped rows of a gradient, and their sum of squares",
        .min_inputs = 3,
        .max_inputs = 3,
        PREPARES_GRADIENT,
        .fields = prepare_fields + 1,
        .infer = infer_rows,
        .in_place = 1 << 2,
    },
    {
        .name = "ClipScale",
        .inputs = "sum_of_squares...",
        .summary = "the factor that brings a gradient's norm within clip_norm",
        .min_inputs = 1,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_STATEFUL,
        .fields = clip_scale_fields,
        .params_size = sizeof(dtf_clip_scale_params),
        .infer = infer_clip_scale,
    },
    {0},
};
