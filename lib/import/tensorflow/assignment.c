#include "import/tensorflow/assignment.h"

#include <string.h>

#include "import/tensorflow/course.h"
#include "ops/compose.h"

#define SETS "Assign AssignVariableOp"
#define ADDS "AssignAdd AssignAddVariableOp"
#define SUBTRACTS "AssignSub AssignSubVariableOp"
#define ADDS_ROWS "ScatterAdd ResourceScatterAdd"
#define SUBTRACTS_ROWS "ScatterSub ResourceScatterSub"

// --- One write

static dtf_output as_whole(dtf_tf_node *node, dtf_output x, const dtf_tf_variable *variable) {
    dtf_spec spec = dtf_spec_of(x);
    if (spec.dtype != variable->spec.dtype || !dtf_shape_compatible(&spec.shape, &variable->spec.shape))
        dtf_tf_refuse(node, "%s for a variable that is %s", dtf_spec_text(&spec).chars,
                      dtf_spec_text(&variable->spec).chars);
    dtf_sizes shape = dtf_sizes_of(node->builder, variable->value);
    return dtf_build_reshape(node->builder, x, &shape);
}

static dtf_output scattered(dtf_tf_node *node, const dtf_tf_variable *variable) {
    dtf_builder *b = node->builder;
    dtf_output ids = dtf_tf_tensor_at(node, dtf_tf_source(node->place, 1));
    dtf_output rows = dtf_tf_tensor_at(node, dtf_tf_source(node->place, 2));
    dtf_sizes whole = dtf_sizes_of(b, variable->value), shape = dtf_sizes_of(b, ids);
    const dtf_size *count = dtf_sizes_span(b, &shape, 0, shape.rank);
    if (!whole.rank || shape.rank + whole.rank - 1 != dtf_tf_rank(node, 2))
        dtf_tf_refuse(node, "updates that are not one row for each index");
    if (dtf_tf_is_refused(node))
        return (dtf_output){0};
    dtf_output picks = dtf_build(b, "OneHot", json_pack("{s:I}", "depth", (json_int_t)variable->spec.shape.dims[0]),
                                 dtf_build_reshape(b, ids, &(dtf_sizes){1, {count}}));
    rows = dtf_build_reshape(b, rows, &(dtf_sizes){2, {count, dtf_sizes_span(b, &whole, 1, whole.rank)}});
    return dtf_build_reshape(b, dtf_build(b, "MatMul", json_pack("{s:b}", "transpose_a", true), picks, rows), &whole);
}

static void translate_write(dtf_tf_node *node) {
    dtf_tf_write *write = *dtf_tf_state(node->place);
    const dtf_tf_variable *variable = write->part->variable;
    const char *op = node->place.vertex->op;
    write->occasion = dtf_tf_find_occasion(node, node->place);
    if (dtf_tf_is_refused(node) || !(write->occasion.runs[DTF_INFERENCE] || write->occasion.runs[DTF_TRAINING]))
        return;
    bool by_rows = dtf_tf_is_among(op, ADDS_ROWS " " SUBTRACTS_ROWS);
    if (!by_rows && !dtf_tf_is_among(op, SETS " " ADDS " " SUBTRACTS))
        dtf_tf_refuse(node, "as an update");
    if (variable->partitioned)
        dtf_tf_refuse(node, "to a partitioned variable");
    if (dtf_tf_is_refused(node))
        return;
    dtf_output operand = by_rows ? scattered(node, variable) : dtf_tf_tensor_at(node, dtf_tf_source(node->place, 1));
    operand = dtf_tf_is_among(op, SUBTRACTS " " SUBTRACTS_ROWS) ? dtf_tf_apply(node, "Neg", operand) : operand;
    write->operand = as_whole(node, operand, variable);
    write->adds = !dtf_tf_is_among(op, SETS);
}

static const dtf_tf_write *read_write(dtf_tf_write *write) {
    static const dtf_tf_op row = {
        "a write", translate_write,         1,
        5,         .lazy = DTF_TF_ALL_LAZY, .ignored = "use_locking validate_shape bad_indices_policy"};
    dtf_tf_reader *reader = write->place.scope->reader;
    if (write->is_read)
        return write;
    write->is_read = write->failed = true;
    const char *name = reader->builder->name;
    dtf_status refusal = reader->builder->status;
    reader->builder->status = DTF_OK;
    *dtf_tf_state(write->place) = write;
    write->failed = !dtf_tf_may_wait(reader) || !reader->translate(write->place, &row);
    reader->pending--;
    reader->builder->name = name;
    reader->builder->status = refusal;
    return write;
}

// --- All of a variable's

typedef struct {
    dtf_output value, increment; // the second is "none" unless all the writes add
    int count;                   // of the writes that ran
    bool failed;
} outcome;

static outcome carry_out(const dtf_tf_history *history, const dtf_tf_variable *variable, int mode) {
    outcome result = {.value = variable->value};
    for (size_t i = 0; i < history->count; i++) {
        dtf_tf_reader *reader = history->writes[i]->place.scope->reader;
        if (!history->writes[i]->part || history->writes[i]->part->variable != variable)
            continue;
        const dtf_tf_write *write = read_write(history->writes[i]);
        result.failed |= write->failed || !dtf_tf_may_visit(reader, 1);
        if (result.failed || !write->occasion.runs[mode])
            continue;
        dtf_builder *builder = reader->builder;
        dtf_output operand = write->operand;
        if (write->occasion.when.node)
            operand = dtf_build(builder, "Select", NULL, write->occasion.when, operand,
                                write->adds ? dtf_build(builder, "ZerosLike", NULL, operand) : result.value);
        result.value = write->adds ? dtf_build_binary(builder, "Add", result.value, operand) : operand;
        if (!write->adds || !result.count)
            result.increment = write->adds ? operand : (dtf_output){0};
        else if (result.increment.node)
            result.increment = dtf_build_binary(builder, "Add", result.increment, operand);
        result.count++;
    }
    return result;
}

// Its draws are dtf's own, which need no state.
static bool is_seed_state(const dtf_tf_variable *variable) {
    return variable->spec.dtype != DTF_FLOAT32 && strstr(variable->name, "seed_generator");
}

bool dtf_tf_sum_up_writes(const dtf_tf_history *history, const dtf_tf_variable *variable, dtf_model_update *update) {
    outcome result = is_seed_state(variable) ? (outcome){0} : carry_out(history, variable, DTF_TRAINING);
    bool adds = result.increment.node;
    *update = (dtf_model_update){variable->node.node,
                                 result.failed ? (dtf_output){0}
                                 : adds        ? result.increment
                                               : result.value,
                                 adds, variable->weight->listing == DTF_LISTED_FROZEN};
    return result.count || result.failed;
}

// --- Reads

static dtf_tf_value as_written(const dtf_tf_history *history, dtf_tf_place source, dtf_tf_value value) {
    dtf_tf_reader *reader = source.scope->reader;
    dtf_builder *builder = reader->builder;
    const dtf_tf_variable *variable = dtf_tf_part_of(value)->variable;
    // A metric's totals are never stored, so its update op gives the metric of one step, or of one whole evaluation.
    if (!history->count || is_seed_state(variable) || dtf_tf_is(dtf_tf_origin(source).vertex, "ReadVariableOp") ||
        (value.kind == &dtf_tf_tally && !variable->is_metric))
        return value;
    outcome inference = carry_out(history, variable, DTF_INFERENCE);
    outcome training = carry_out(history, variable, DTF_TRAINING);
    if (inference.failed || training.failed)
        return (dtf_tf_value){.failed = true};
    if (!inference.count && !training.count)
        return value;
    dtf_output now =
        dtf_build(builder, "StopGradient", NULL, dtf_build_by_mode(builder, inference.value, training.value));
    // The gradient goes to the variable, and not to what was written there.
    if (variable->weight && variable->weight->trained) {
        dtf_output held = dtf_build(builder, "StopGradient", NULL, variable->value);
        now = dtf_build_binary(builder, "Add", now, dtf_build_binary(builder, "Sub", variable->value, held));
    }
    return (dtf_tf_value){now, value.kind == &dtf_tf_reference ? &dtf_tf_handle : value.kind, .object = value.object,
                          .failed = !now.node};
}

static bool may_be_written(dtf_tf_value value) {
    return !value.failed && dtf_tf_part_of(value) && dtf_tf_part_of(value)->variable->is_assigned;
}

dtf_tf_value dtf_tf_as_seen_by(dtf_tf_place node, dtf_tf_place source, dtf_tf_value value) {
    return may_be_written(value) ? as_written(dtf_tf_history_before(node), source, value) : value;
}

dtf_tf_value dtf_tf_final_value(dtf_tf_place place) {
    dtf_tf_value value = dtf_tf_evaluate(place);
    return may_be_written(value) ? as_written(dtf_tf_history_after(place), place, value) : value;
}

// --- Ops

// It gives the variable, and whoever reads that comes after the write.
static dtf_tf_place target(dtf_tf_place output) {
    if (dtf_tf_step_at(output)->optimizes)
        dtf_refuse(output.scope->reader->builder, "it belongs to the file's own optimizer, which dtf's replaces");
    return output.port ? (dtf_tf_place){0} : dtf_tf_source(output, 0);
}

static dtf_tf_place nothing(dtf_tf_place output) {
    (void)output;
    return (dtf_tf_place){0};
}

const dtf_tf_op dtf_tf_assignment_ops[] = {
    {"Assign", .forward = target},
    {"AssignAdd", .forward = target},
    {"AssignSub", .forward = target},
    {"ScatterAdd", .forward = target},
    {"ScatterSub", .forward = target},
    {"AssignVariableOp", .forward = nothing},
    {"AssignAddVariableOp", .forward = nothing},
    {"AssignSubVariableOp", .forward = nothing},
    {"ResourceScatterAdd", .forward = nothing},
    {"ResourceScatterSub", .forward = nothing},
    {0},
};
