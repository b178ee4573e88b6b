// Constants, identities and calls.
#include "formats/tensorflow/constant.h"
#include "import/tensorflow/condition.h"
#include "import/tensorflow/variable.h"

static const dtf_tf_kind text = {"a string"};

static dtf_status read_constant(dtf_tf_node *node, const Tf__Tensor *tensor, dtf_spec *spec, void **elements) {
    DTF_TRY(dtf_tf_spec(tensor->dtype, tensor->shape, spec));
    Tf__Tensor one = *tensor;
    if (dtf_tf_constant_is_uniform(tensor) && dtf_shape_count(&spec->shape) > DTF_MOST_KNOWN) {
        one.shape = NULL;
        spec->shape = (dtf_shape){0};
    }
    DTF_TRY(dtf_make_room_for_constant(node->builder, spec));
    *elements = dtf_calloc((size_t)dtf_spec_bytes(spec) + 1, 1);
    return dtf_tf_constant_stream(node->model->tensorflow->file, &one, dtf_copy_block, *elements);
}

static void constant(dtf_tf_node *node) {
    const Tf__Value *value = dtf_tf_attribute(node, "value");
    if (!value || value->kind_case != TF__VALUE__KIND_TENSOR) {
        dtf_tf_refuse(node, "it has no value");
        return;
    }
    const Tf__Tensor *tensor = value->tensor;
    if (tensor->dtype == DTF_TF_STRING) {
        dtf_tf_give_value(node, 0, (dtf_tf_value){.kind = &text, .object = tensor});
        return;
    }
    const dtf_tf_part *large = dtf_tf_part_at(node->place);
    if (large) {
        dtf_tf_give(node, 0, large->variable->value);
        return;
    }
    dtf_spec spec;
    DTF_AUTO_FREE void *elements = NULL;
    if ((node->builder->status = read_constant(node, tensor, &spec, &elements)))
        return;
    dtf_sizes shape = {.rank = tensor->shape ? (int)tensor->shape->n_axes : 0};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.of[axis] = dtf_size_number(node->builder, (double)tensor->shape->axes[axis]->size);
    dtf_tf_give(node, 0,
                dtf_build_broadcast(node->builder, dtf_build_constant(node->builder, &spec, elements), &shape));
}

// For an identity whose gradient the script has replaced.
static void same_values(dtf_tf_node *node) {
    for (int i = 0; i < node->input_count; i++)
        dtf_tf_give_value(node, i, dtf_tf_input_value(node, i));
}

static void prevent_gradient(dtf_tf_node *node) {
    dtf_tf_give_op(node, json_pack("{s:s}", "message", "the model prevents it"));
}

static dtf_tf_place same_input(dtf_tf_place output) {
    return dtf_tf_source(output, output.port);
}

static dtf_tf_place argument(dtf_tf_place output) {
    const dtf_tf_scope *scope = output.scope;
    return output.vertex->index < scope->body->argument_count
               ? dtf_tf_source(scope->caller, scope->first_argument + output.vertex->index)
               : (dtf_tf_place){0};
}

static dtf_tf_place result(dtf_tf_place output) {
    const dtf_tf_body *body = dtf_tf_function(output, "f");
    if (!body || output.port >= body->result_count)
        return (dtf_tf_place){0};
    return (dtf_tf_place){dtf_tf_called_scope(output, 0), body->results[output.port].vertex,
                          body->results[output.port].port};
}

const dtf_tf_op dtf_tf_basic_ops[] = {
    {"Const", constant, 0, .max_inputs = 0},
    {"Identity", same_values, 1, 1, .takes_objects = true, .forward = same_input},
    {"IdentityN", same_values, 1, DTF_TF_ANY, .takes_objects = true, .forward = same_input},
    {"Snapshot", .forward = same_input},
    {"CheckNumerics", .forward = same_input},
    {"EnsureShape", .forward = same_input},
    {"Print", .forward = same_input},
    {"PlaceholderWithDefault", .forward = same_input},
    {"_Arg", .forward = argument},
    {"PartitionedCall", .forward = result},
    {"StatefulPartitionedCall", .forward = result},
    {"StopGradient", dtf_tf_same, 1, .max_inputs = 1},
    {"PreventGradient", prevent_gradient, 1, 1, .ignored = "message"},
    {0},
};
