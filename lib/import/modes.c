#include "import/modes.h"

#include "ops/branches.h"

// Nodes between Training and a value.
enum { MOST_BETWEEN = 200 };

typedef struct {
    dtf_knowledge *knowledge;
    int mode, budget;
} specializer;

// With a constant in place of Training; or "none" where that does not make it known.
static dtf_output specialized(specializer *self, dtf_output value) {
    dtf_builder *builder = self->knowledge->builder;
    const dtf_node *node = value.node;
    if (dtf_known(self->knowledge, value))
        return value;
    if (dtf_node_is(node, "Training"))
        return dtf_build_number(builder, self->mode, DTF_BOOL);
    if (!node->input_count || node->op->flags & (DTF_OP_STATEFUL | DTF_OP_RANDOM) || self->budget-- <= 0)
        return (dtf_output){0};
    if (dtf_is_choice_by_mode(node))
        return specialized(self, node->inputs[self->mode == DTF_TRAINING ? 1 : 2]);
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = dtf_input_in_mask(node->op->shape_only, i) ? node->inputs[i] : specialized(self, node->inputs[i]);
        if (!inputs[i].node)
            return inputs[i];
    }
    value.node = dtf_build_from(builder, node->op->name, json_incref(node->attrs), inputs, node->input_count).node;
    return dtf_known(self->knowledge, value) ? value : (dtf_output){0};
}

bool dtf_number_in_mode(dtf_knowledge *knowledge, dtf_output value, int mode, double *number) {
    if (!value.node || dtf_shape_count(&dtf_output_spec(value)->shape) != 1)
        return false;
    dtf_elements known = dtf_known(knowledge, specialized(&(specializer){knowledge, mode, MOST_BETWEEN}, value));
    return known && dtf_size_is_number(*known, number);
}

dtf_output dtf_build_by_mode(dtf_builder *builder, dtf_output inference, dtf_output training) {
    if (dtf_outputs_are_equal(inference, training))
        return training;
    return dtf_build(builder, "Select", NULL, dtf_build_from(builder, "Training", NULL, NULL, 0), training, inference);
}

dtf_output dtf_seen_in_training(dtf_output value) {
    while (value.node && !value.node->written &&
           (dtf_node_is(value.node, "Identity") || dtf_is_choice_by_mode(value.node)))
        value = value.node->inputs[value.node->input_count > 1];
    return value;
}
