#include "ops/table.h"

#include "keyed/table.h"
#include "ops/apply.h"
#include "ops/infer.h"
#include "ops/variable.h"

static dtf_status prepare_table(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_variable_params *p = params;
    p->spec = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {2, {0, p->dim}}};
    p->partitions = 1;
    return dtf_row_initializer_parse(p->init, p->dim, &p->initializer);
}

static dtf_status infer_table(const dtf_inference *call) {
    call->outputs[0] = ((const dtf_variable_params *)call->params)->spec;
    return DTF_OK;
}

static dtf_status prepare_admission(dtf_admission *admission) {
    return dtf_row_initializer_parse(admission->init, admission->dim, &admission->initializer);
}

static dtf_status prepare_find(void *params, dtf_arena *arena) {
    (void)arena;
    return prepare_admission(&((dtf_find_rows_params *)params)->admission);
}

static dtf_status prepare_gradient(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_apply_params *p = params;
    p->gradient_input = 1;
    return prepare_admission(&p->admission);
}

// The slots and the average are inside the table.
static dtf_status prepare_update(void *params, dtf_arena *arena) {
    dtf_apply_params *p = params;
    DTF_TRY(dtf_prepare_update(params, arena));
    p->ema_input = 0;
    p->scale_input = p->scaled;
    p->gradient_input = 1 + p->scaled;
    return prepare_admission(&p->admission);
}

static dtf_status check_table_and_keys(const dtf_inference *call, const dtf_admission *admission, int keys) {
    DTF_TRY(dtf_infer_spec(call, 0, DTF_FLOAT32, &(dtf_shape){2, {0, admission->dim}}));
    return dtf_infer_spec(call, keys, DTF_INT64, &(dtf_shape){1, {DTF_UNKNOWN}});
}

static dtf_status infer_find(const dtf_inference *call) {
    const dtf_admission *admission = &((const dtf_find_rows_params *)call->params)->admission;
    DTF_TRY(check_table_and_keys(call, admission, 1));
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {2, {call->inputs[1].shape.dims[0], admission->dim}}};
    return DTF_OK;
}

static dtf_status infer_reserve(const dtf_inference *call) {
    return check_table_and_keys(call, &((const dtf_find_rows_params *)call->params)->admission, 1);
}

static dtf_status infer_gradient(const dtf_inference *call) {
    const dtf_apply_params *p = call->params;
    if (call->input_count != p->gradient_input + 2)
        return dtf_invalid("expected %d inputs, found %d", p->gradient_input + 2, call->input_count);
    DTF_TRY(check_table_and_keys(call, &p->admission, p->gradient_input));
    if (p->scale_input)
        DTF_TRY(dtf_infer_spec(call, p->scale_input, DTF_FLOAT32, &dtf_wide_spec.shape));
    if (call->output_count) {
        call->outputs[0] = call->inputs[p->gradient_input + 1];
        call->outputs[1].dtype = DTF_INT64;
    }
    dtf_shape rows = {2, {0, p->admission.dim + dtf_counts_sightings(&p->admission)}};
    return dtf_infer_sparse_rows(call, p->gradient_input, &rows);
}

static int count_sighted(const void *params, int input_count) {
    (void)params;
    return input_count - 1;
}

static dtf_status infer_sighted(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, 1 << DTF_INT32));
    for (int i = 1; i < call->input_count; i++) {
        DTF_TRY(dtf_infer_spec(call, i, DTF_FLOAT32, &(dtf_shape){2, {DTF_UNKNOWN, call->inputs[1].shape.dims[1]}}));
        call->outputs[i - 1] = call->inputs[i];
        call->outputs[i - 1].shape.dims[1] = dtf_dim_sum(call->inputs[i].shape.dims[1], 1);
    }
    return DTF_OK;
}

static dtf_status infer_joined_squares(const dtf_inference *call) {
    for (int i = 0; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, DTF_INT64, &(dtf_shape){0}));
    call->outputs[0] = dtf_wide_spec;
    return DTF_OK;
}

static const dtf_field table_fields[] = {
    {DTF_FIELD(dtf_variable_params, dim, INT), .required = true, .min = 1, .max = DTF_KEYED_WIDEST_ROW},
    {DTF_FIELD(dtf_variable_params, init, JSON)},
    {DTF_FIELD(dtf_variable_params, min_count, INT), .fallback = 1, .min = 1, .max = DTF_HIGHEST_MIN_COUNT},
    {DTF_FIELD(dtf_variable_params, ttl, INT), .min = 1, .max = DTF_KEYED_LONGEST_TTL},
    {DTF_FIELD(dtf_variable_params, trainable, BOOL), .fallback = true},
    {DTF_FIELD(dtf_variable_params, container, STRING)},
    {0},
};

// clang-format off
#define ADMITTING(type, member, field_kind) \
    .name = #member, .offset = offsetof(type, admission.member), .kind = DTF_FIELD_##field_kind
#define ADMISSION(type) \
    {ADMITTING(type, dim, INT), .required = true, .min = 1, .max = DTF_KEYED_WIDEST_ROW}, \
    {ADMITTING(type, min_count, INT), .max = DTF_HIGHEST_MIN_COUNT}, \
    {ADMITTING(type, init, JSON)}, \
    {ADMITTING(type, init_key, INT)}
// clang-format on

static const dtf_field find_fields[] = {
    ADMISSION(dtf_find_rows_params), {DTF_FIELD(dtf_find_rows_params, average, BOOL)}, {0}};
static const dtf_field prepare_fields[] = {ADMISSION(dtf_apply_params), DTF_L2_FIELD, DTF_CLIP_VALUE_FIELD, {0}};
static const dtf_field apply_fields[] = {
    ADMISSION(dtf_apply_params), DTF_UPDATE_FIELDS, {DTF_FIELD(dtf_apply_params, every_row, BOOL)}, {0}};
static const dtf_field sightings_fields[] = {
    {DTF_FIELD(dtf_add_sightings_params, share, REAL), .fallback = 1, .max = 1},
    {0},
};

#define ON_A_PART (DTF_OP_INTERNAL | DTF_OP_HOST | DTF_OP_KEYED)

const dtf_op dtf_table_ops[] = {
    {
        .name = "Table",
        .inputs = "",
        .summary = "rows by int64 key, which are added as training meets the keys",
        .flags = DTF_OP_RUNTIME | DTF_OP_STATEFUL | DTF_OP_HOST,
        .fields = table_fields,
        .params_size = sizeof(dtf_variable_params),
        .prepare = prepare_table,
        .infer = infer_table,
    },
    {
        .name = "FindRows",
        .inputs = "table, keys",
        .summary = "each key's row in a part of a Table",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = ON_A_PART,
        .fields = find_fields,
        .params_size = sizeof(dtf_find_rows_params),
        .prepare = prepare_find,
        .infer = infer_find,
    },
    {
        .name = "AddSightings",
        .inputs = "positions, rows...",
        .summary = "each list of rows, with how often each row was looked up as a last column",
        .min_inputs = 2,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_HOST,
        .fields = sightings_fields,
        .params_size = sizeof(dtf_add_sightings_params),
        .count_outputs = count_sighted,
        .infer = infer_sighted,
    },
    {
        .name = "ReserveKeys",
        .inputs = "table, keys",
        .summary = "takes the memory that a part of a Table needs for a step",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = ON_A_PART | DTF_OP_STATEFUL,
        .fields = find_fields,
        .params_size = sizeof(dtf_find_rows_params),
        .prepare = prepare_find,
        .count_outputs = dtf_no_outputs,
        .infer = infer_reserve,
    },
    {
        .name = "PrepareKeys",
        .inputs = "table, keys, rows",
        .summary = "the regularized and clipped rows of a Table's gradient, and their sum of squares",
        .min_inputs = 3,
        .max_inputs = 3,
        .flags = ON_A_PART | DTF_OP_STATEFUL,
        .fields = prepare_fields,
        .params_size = sizeof(dtf_apply_params),
        .prepare = prepare_gradient,
        .count_outputs = dtf_two_outputs,
        .infer = infer_gradient,
        .in_place = 1 << 2,
    },
    {
        .name = "JoinSquares",
        .inputs = "sum_of_squares...",
        .summary = "the sum of squares of a Table's gradient, from those of its parts",
        .min_inputs = 1,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_HOST,
        .infer = infer_joined_squares,
    },
    {
        .name = "ApplyKeys",
        .inputs = "table, [scale], keys, rows",
        .summary = "one step of a part of a Table: sightings, new rows and the optimizer's update",
        .min_inputs = 3,
        .max_inputs = 4,
        .flags = ON_A_PART | DTF_OP_STATEFUL | DTF_OP_MUTATES,
        .fields = apply_fields,
        .params_size = sizeof(dtf_apply_params),
        .prepare = prepare_update,
        .count_outputs = dtf_no_outputs,
        .infer = infer_gradient,
    },
    {0},
};
