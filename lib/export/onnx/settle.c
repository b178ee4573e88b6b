#include "export/onnx/settle.h"

#include <string.h>

static bool is_needed(const dtf_draft_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i].readers)
            return true;
    return false;
}

static void count_readers(dtf_draft *draft, dtf_draft_value *const *outputs, size_t output_count) {
    DTF_EACH (node, &draft->nodes) {
        for (int i = 0; i < (*node)->output_count; i++)
            (*node)->outputs[i].readers = 0;
        for (int i = 0; i < (*node)->input_count; i++)
            if ((*node)->inputs[i])
                (*node)->inputs[i]->readers = 0;
    }
    for (size_t i = 0; i < output_count; i++)
        outputs[i]->readers++;
    for (size_t at = draft->nodes.count; at-- > 0;) {
        const dtf_draft_node *node = draft->nodes.items[at];
        for (int i = is_needed(node) ? node->input_count : 0; i-- > 0;)
            if (node->inputs[i])
                node->inputs[i]->readers++;
    }
}

// The Add becomes the layer before it, with a bias.
static void fold_bias(dtf_draft *draft, dtf_draft_node *sum) {
    const dtf_draft_node *layer = sum->inputs[0]->node;
    sum->op = layer->op;
    sum->input_count = 3;
    sum->inputs = DTF_ARENA_ARRAY(draft->arena, dtf_draft_value *, 3);
    memcpy(sum->inputs, layer->inputs, 2 * sizeof *sum->inputs);
    sum->inputs[2] = sum->bias;
    sum->attribute_count = layer->attribute_count;
    memcpy(sum->attributes, layer->attributes, sizeof sum->attributes);
}

static void give_name(dtf_draft *draft, dtf_draft_value *value, size_t number, dtf_map *taken) {
    if (value->name)
        return;
    for (value->name = value->wish; !value->name || dtf_map_get(taken, value->name); number++)
        value->name = dtf_arena_format(draft->arena, "%s/%s_%zu", value->node->label, value->node->op, number);
    dtf_map_put(taken, value->name, value);
}

static Onnx__NodeProto *to_message(dtf_arena *arena, dtf_draft_node *node) {
    Onnx__NodeProto *message = DTF_ARENA_ARRAY(arena, Onnx__NodeProto, 1);
    onnx__node_proto__init(message);
    message->op_type = (char *)node->op;
    message->name = (char *)node->outputs->name;
    message->n_input = (size_t)node->input_count;
    message->input = DTF_ARENA_ARRAY(arena, char *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        message->input[i] = (char *)(node->inputs[i] ? node->inputs[i]->name : "");
    message->n_output = (size_t)node->output_count;
    message->output = DTF_ARENA_ARRAY(arena, char *, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        message->output[i] = (char *)node->outputs[i].name;
    message->n_attribute = (size_t)node->attribute_count;
    message->attribute = node->attributes;
    return message;
}

void dtf_draft_settle(dtf_draft *draft, dtf_draft_value *const *outputs, size_t output_count, dtf_map *taken,
                      Onnx__GraphProto *graph) {
    count_readers(draft, outputs, output_count);
    DTF_EACH (node, &draft->nodes)
        if ((*node)->bias && (*node)->outputs->readers && (*node)->inputs[0]->readers == 1)
            fold_bias(draft, *node);
    count_readers(draft, outputs, output_count);
    graph->node = DTF_ARENA_ARRAY(draft->arena, Onnx__NodeProto *, draft->nodes.count);
    size_t number = 0;
    DTF_EACH (node, &draft->nodes) {
        if (!is_needed(*node))
            continue;
        for (int i = 0; i < (*node)->output_count; i++)
            give_name(draft, &(*node)->outputs[i], number++, taken);
        graph->node[graph->n_node++] = to_message(draft->arena, *node);
    }
}
