#include "exec/outline.h"

#include <string.h>

#include "ops/ops.h"
#include "ops/outline.h"

typedef struct dtf_outliner {
    const dtf_op *op;
    dtf_inference inference;
    dtf_spec **given; // for each of the node's inputs, the spec whose shape it gives
} dtf_outliner;

static dtf_status read_inputs(dtf_outliner *self, const dtf_plan_node *node, const json_t *inputs, dtf_arena *arena) {
    int count = (int)json_array_size(inputs), given = 0;
    if (count < self->op->min_inputs || (self->op->max_inputs != DTF_ANY_COUNT && count > self->op->max_inputs))
        return dtf_invalid("%s does not take %d inputs", self->op->name, count);
    dtf_spec *specs = DTF_ARENA_ARRAY(arena, dtf_spec, count);
    const char **names = DTF_ARENA_ARRAY(arena, const char *, count);
    self->given = DTF_ARENA_ARRAY(arena, dtf_spec *, count);
    for (int i = 0; i < count; i++) {
        const json_t *input = json_array_get(inputs, (size_t)i);
        DTF_TRY(dtf_spec_from_json(json_array_get(input, 0), &specs[i]));
        names[i] = "its input";
        if (json_is_true(json_array_get(input, 1)))
            self->given[given++] = &specs[i];
    }
    self->inference = (dtf_inference){.input_count = count, .inputs = specs, .input_names = names};
    return given == node->source->input_count ? DTF_OK : dtf_invalid("expected %d outlines", given);
}

dtf_status dtf_plan_outline(dtf_plan_node *node) {
    const dtf_outline_params *params = node->source->params;
    dtf_arena *arena = &node->lane->plan->executor->arena;
    dtf_outliner *self = node->outliner = DTF_ARENA_ARRAY(arena, dtf_outliner, 1);
    const dtf_op *op = self->op = dtf_op_find(params->op);
    if (!op || !op->infer || op->compose || (op->params_size && !op->fields))
        return dtf_invalid("\"%s\" has no shapes to infer", params->op);
    DTF_TRY(read_inputs(self, node, params->inputs, arena));
    dtf_inference *inference = &self->inference;
    DTF_TRY(dtf_read_op_params(op, params->with, arena, &inference->params));
    inference->output_count = op->count_outputs ? op->count_outputs(inference->params, inference->input_count) : 1;
    if (params->port >= inference->output_count || inference->output_count > DTF_MAX_PORTS)
        return dtf_invalid("%s has no such output", op->name);
    inference->outputs = DTF_ARENA_ARRAY(arena, dtf_spec, inference->output_count);
    return DTF_OK;
}

dtf_status dtf_act_outline(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_outliner *self = node->outliner;
    for (int i = 0; i < node->source->input_count; i++)
        self->given[i]->shape = dtf_outlined_shape(&dtf_node_input(node, i)->spec);
    memset(self->inference.outputs, 0, (size_t)self->inference.output_count * sizeof(dtf_spec));
    DTF_TRY(self->op->infer(&self->inference));
    int64_t port = ((const dtf_outline_params *)node->source->params)->port;
    node->call.outputs[0].spec = dtf_outline_spec(&self->inference.outputs[port].shape);
    return dtf_node_allocate(node);
}
