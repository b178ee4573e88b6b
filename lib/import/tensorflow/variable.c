// The nodes of variables, and those that read one whole.
#include "import/tensorflow/variable.h"

#include "import/tensorflow/initializer.h"

dtf_output dtf_tf_read_part(dtf_tf_node *node, const dtf_tf_part *part) {
    dtf_builder *builder = node->builder;
    dtf_output value = part->variable->value;
    for (int axis = 0; axis < part->shape.rank; axis++)
        if (part->shape.dims[axis] != part->variable->spec.shape.dims[axis])
            value = dtf_build_slice(builder, value, axis, dtf_size_number(builder, (double)part->start[axis]),
                                    dtf_size_number(builder, (double)part->shape.dims[axis]), 1);
    return value;
}

dtf_output dtf_tf_joined_parts(dtf_tf_node *node, int count, int axis) {
    const dtf_tf_variable *variable = NULL;
    int64_t end = 0;
    for (int i = 0; i < count; i++) {
        dtf_tf_value value = dtf_tf_input_value(node, i);
        const dtf_tf_part *part = value.kind == &dtf_tf_reference ? value.object : NULL;
        if (!part || (variable && part->variable != variable) || axis >= part->shape.rank || part->start[axis] != end)
            return (dtf_output){0};
        variable = part->variable;
        end += part->shape.dims[axis];
        dtf_shape across = part->shape;
        across.dims[axis] = variable->spec.shape.dims[axis];
        if (!dtf_shape_equal(&across, &variable->spec.shape))
            return (dtf_output){0};
    }
    return variable && end == variable->spec.shape.dims[axis] ? variable->value : (dtf_output){0};
}

static dtf_output filled(dtf_tf_node *node, const dtf_spec *spec, json_t *number) {
    dtf_sizes shape = {.rank = spec->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.of[axis] = dtf_size_number(node->builder, (double)spec->shape.dims[axis]);
    double value = json_is_true(number) ? 1 : json_number_value(number);
    return dtf_build_broadcast(node->builder, dtf_build_number(node->builder, value, spec->dtype), &shape);
}

static void give_tally(dtf_tf_node *node, const dtf_tf_part *part) {
    dtf_tf_variable *variable = part->variable;
    if (!variable->init)
        node->builder->status = dtf_tf_read_initializer(node->model->tensorflow->file, variable);
    json_t *number = json_object_get(variable->init, "value");
    if (!number)
        dtf_tf_refuse(node, "a local variable that does not start as one number");
    variable->value = filled(node, &variable->spec, number);
    dtf_tf_give_value(node, 0, (dtf_tf_value){.kind = &dtf_tf_tally, .object = part});
}

static void give_reference(dtf_tf_node *node, const dtf_tf_part *part) {
    dtf_tf_give_value(node, 0, (dtf_tf_value){dtf_tf_read_part(node, part), &dtf_tf_reference, .object = part});
}

static void variable_node(dtf_tf_node *node) {
    const dtf_tf_part *part = dtf_tf_part_at(node->place);
    const dtf_tf_variable *variable = part ? part->variable : NULL;
    if (!variable)
        dtf_tf_refuse(node, "within a function");
    else if (variable->role == DTF_TF_LOST)
        dtf_tf_give_up(node->place.scope->reader, "%s", variable->trouble);
    else if (variable->role == DTF_TF_UNUSABLE)
        dtf_tf_refuse(node, "%s", variable->trouble);
    else if (variable->role == DTF_TF_LOCAL)
        give_tally(node, part);
    else if (!variable->weight && variable->role == DTF_TF_GLOBAL_STEP)
        dtf_tf_refuse(node, "the global step, where no output of the model follows from it");
    else if (!variable->weight)
        dtf_tf_refuse(node, "the state of the file's own optimizer, which dtf's replaces");
    else if (dtf_tf_is(node->place.vertex, "VarHandleOp"))
        dtf_tf_give_value(node, 0, (dtf_tf_value){.kind = &dtf_tf_handle, .object = part});
    else
        give_reference(node, part);
}

static const dtf_tf_part *part_input(dtf_tf_node *node) {
    const dtf_tf_part *part = dtf_tf_part_of(dtf_tf_input_value(node, 0));
    if (!part)
        dtf_tf_refuse(node, "its input is no variable");
    return part;
}

static void read_variable(dtf_tf_node *node) {
    const dtf_tf_part *part = part_input(node);
    dtf_tf_value handle = dtf_tf_input_value(node, 0);
    if (part && handle.kind != &dtf_tf_reference && handle.tensor.node) // it has been written to
        dtf_tf_give(node, 0, handle.tensor);
    else if (part && part->variable->weight)
        give_reference(node, part);
    else if (part)
        dtf_tf_give_value(node, 0, (dtf_tf_value){.kind = &dtf_tf_tally, .object = part});
}

static void variable_shape(dtf_tf_node *node) {
    const dtf_tf_part *part = part_input(node);
    if (!part)
        return;
    dtf_output sizes = dtf_build_constant(
        node->builder, &(dtf_spec){.dtype = DTF_INT64, .shape = {1, {part->shape.rank}}}, part->shape.dims);
    dtf_tf_give(node, 0, dtf_build_cast(node->builder, sizes, dtf_tf_dtype_attribute(node, "out_type", DTF_INT32)));
}

static void is_initialized(dtf_tf_node *node) {
    if (part_input(node))
        dtf_tf_give(node, 0, dtf_build_number(node->builder, 1, DTF_BOOL));
}

#define VARIABLE .max_inputs = 0, .ignored = "shape container shared_name debug_name allowed_devices"
#define OF_VARIABLE .min_inputs = 1, .max_inputs = 1, .takes_objects = true

const dtf_tf_op dtf_tf_variable_ops[] = {
    {"Variable", variable_node, VARIABLE},
    {"VariableV2", variable_node, VARIABLE},
    {"VarHandleOp", variable_node, VARIABLE},
    {"ReadVariableOp", read_variable, OF_VARIABLE},
    {"VariableShape", variable_shape, OF_VARIABLE},
    {"VarIsInitializedOp", is_initialized, OF_VARIABLE},
    {"IsVariableInitialized", is_initialized, OF_VARIABLE},
    {0},
};
