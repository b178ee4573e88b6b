#include "ops/variable.h"

#include <inttypes.h>
#include <math.h>

#include "ops/infer.h"

static dtf_status prepare_variable(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_variable_params *p = params;
    DTF_TRY_IN(dtf_shape_from_ints(&p->shape, &p->spec.shape), "\"shape\"");
    DTF_TRY(dtf_spec_check(&p->spec));
    if (dtf_shape_count(&p->spec.shape) == DTF_UNKNOWN)
        return dtf_invalid("\"shape\": a variable's size cannot depend on the batch, found %s",
                           dtf_shape_text(&p->spec.shape).chars);
    if (p->spec.dtype == DTF_STRING)
        return dtf_invalid("\"dtype\": a variable cannot hold strings");
    int64_t rows = DTF_MAX(dtf_spec_rows(&p->spec), 1);
    if (p->partitions > rows)
        return dtf_invalid("\"partitions\": expected at most %" PRId64 ", one for each row of %s, found %" PRId64, rows,
                           dtf_shape_text(&p->spec.shape).chars, p->partitions);
    return dtf_context(dtf_initializer_parse(p->init, &p->spec, &p->initializer), "\"init\"");
}

static dtf_status infer_variable(const dtf_inference *call) {
    call->outputs[0] = ((const dtf_variable_params *)call->params)->spec;
    return DTF_OK;
}

static dtf_status infer_assign(const dtf_inference *call) {
    const dtf_spec *variable = &call->inputs[0], *value = &call->inputs[1];
    call->outputs[0] = *variable;
    if (value->dtype == variable->dtype &&
        (value->shape.rank == 0 || dtf_shape_compatible(&value->shape, &variable->shape)))
        return DTF_OK;
    return dtf_infer_unexpected(call, 1, "%s, as \"%s\" is, or a scalar of that dtype", dtf_spec_text(variable).chars,
                                call->input_names[0]);
}

static dtf_status infer_assign_add(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS));
    return infer_assign(call);
}

static const dtf_field variable_fields[] = {
    {DTF_FIELD(dtf_variable_params, shape, INTS), .required = true},
    {.name = "dtype",
     .offset = offsetof(dtf_variable_params, spec.dtype),
     .kind = DTF_FIELD_CHOICE,
     .choices = dtf_dtype_names},
    {DTF_FIELD(dtf_variable_params, init, JSON)},
    {DTF_FIELD(dtf_variable_params, trainable, BOOL), .fallback = true},
    {DTF_FIELD(dtf_variable_params, dense_updates, BOOL)},
    {DTF_FIELD(dtf_variable_params, partitions, INT), .fallback = 1, .min = 1, .max = INFINITY},
    {DTF_FIELD(dtf_variable_params, container, STRING)},
    {.name = "_ps_tasks", .offset = offsetof(dtf_variable_params, ps_tasks), .kind = DTF_FIELD_JSON},
    {0},
};

#define ASSIGNMENT \
    .inputs = "variable, value", .min_inputs = 2, .max_inputs = 2, .flags = DTF_OP_MUTATES | DTF_OP_STATEFUL

const dtf_op dtf_variable_ops[] = {
    {
        .name = "Variable",
        .inputs = "",
        .summary = "a tensor that lasts from step to step",
        .flags = DTF_OP_RUNTIME | DTF_OP_STATEFUL,
        .fields = variable_fields,
        .params_size = sizeof(dtf_variable_params),
        .prepare = prepare_variable,
        .infer = infer_variable,
    },
    {.name = "Assign", .summary = "sets a variable, and gives its new value", ASSIGNMENT, .infer = infer_assign},
    {.name = "AssignAdd",
     .summary = "adds to a variable, and gives its new value",
     ASSIGNMENT,
     .infer = infer_assign_add},
    {0},
};
