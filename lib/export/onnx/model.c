#include "export/onnx/model.h"

#include <string.h>

#include "base/version.h"
#include "export/onnx/settle.h"
#include "export/onnx/translate.h"
#include "ops/variable.h"

enum { MOST_NAMES_SHOWN = 8 };

#define NEW_MESSAGE(arena, Type) new_message(arena, &Type##__descriptor)

static void *new_message(dtf_arena *arena, const ProtobufCMessageDescriptor *descriptor) {
    void *message = dtf_arena_alloc(arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

Onnx__StringStringEntryProto *dtf_export_entry(dtf_arena *arena, const char *key, const char *value) {
    Onnx__StringStringEntryProto *entry = NEW_MESSAGE(arena, onnx__string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = dtf_arena_strdup(arena, value);
    return entry;
}

// --- Inputs and outputs

static Onnx__TensorShapeProto__Dimension *describe_dim(dtf_arena *arena, int64_t dim, const dtf_dim_names *names) {
    Onnx__TensorShapeProto__Dimension *message = NEW_MESSAGE(arena, onnx__tensor_shape_proto__dimension);
    if (dim >= 0) {
        message->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
        message->dim_value = dim;
    } else if (dtf_dim_is_exact(dim)) {
        bool is_batch = dim == dtf_dim_named(DTF_BATCH_NAME);
        message->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
        message->dim_param = dtf_arena_strdup(arena, is_batch ? "batch" : dtf_dim_text(dim, names).chars);
    }
    return message;
}

static Onnx__ValueInfoProto *describe(dtf_arena *arena, const char *name, const dtf_spec *spec,
                                      const dtf_dim_names *names) {
    Onnx__TypeProto__Tensor *tensor = NEW_MESSAGE(arena, onnx__type_proto__tensor);
    tensor->has_elem_type = true;
    tensor->elem_type = (int32_t)dtf_draft_type_of(spec->dtype);
    tensor->shape = NEW_MESSAGE(arena, onnx__tensor_shape_proto);
    tensor->shape->n_dim = (size_t)spec->shape.rank;
    tensor->shape->dim = DTF_ARENA_ARRAY(arena, Onnx__TensorShapeProto__Dimension *, spec->shape.rank);
    for (int axis = 0; axis < spec->shape.rank; axis++)
        tensor->shape->dim[axis] = describe_dim(arena, spec->shape.dims[axis], names);
    Onnx__ValueInfoProto *info = NEW_MESSAGE(arena, onnx__value_info_proto);
    info->name = (char *)name;
    info->type = NEW_MESSAGE(arena, onnx__type_proto);
    info->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    info->type->tensor_type = tensor;
    return info;
}

static dtf_draft_value *named_output(dtf_draft *draft, const dtf_term *term, const char *name) {
    draft->label = name;
    dtf_draft_value *value = dtf_term_plain(draft, term);
    if (value->name && strcmp(value->name, name) != 0)
        value = dtf_draft_op(draft, "Identity", value);
    value->name = name;
    return value;
}

static void finish_graph(const dtf_graph *graph, const dtf_export_outputs *outputs, const dtf_needs *needs,
                         dtf_term *const *terms, dtf_draft *draft, Onnx__GraphProto *message) {
    dtf_arena *arena = draft->arena;
    DTF_CLEANUP(dtf_map_free) dtf_map taken = {0};
    DTF_AUTO_FREE dtf_nodes placeholders = {0};
    DTF_EACH (node, &graph->nodes) {
        if (dtf_node_is(*node, "Placeholder") && terms[(*node)->id])
            DTF_PUSH(&placeholders, *node);
        if (dtf_node_is(*node, "Placeholder") || dtf_is_variable(*node))
            dtf_map_put(&taken, (*node)->name, *node);
        if (dtf_is_table(*node))
            dtf_map_put(&taken, dtf_arena_format(arena, "%s/keys", (*node)->name), *node);
        if (needs->masks[(*node)->id].name)
            dtf_map_put(&taken, needs->masks[(*node)->id].name, *node);
    }
    dtf_draft_value **values = DTF_ARENA_ARRAY(arena, dtf_draft_value *, outputs->list.count);
    message->output = DTF_ARENA_ARRAY(arena, Onnx__ValueInfoProto *, outputs->list.count);
    DTF_EACH (each, &outputs->list) {
        dtf_output output = each->output;
        values[message->n_output] = named_output(draft, &terms[output.node->id][output.port], each->name);
        message->output[message->n_output++] = describe(arena, each->name, dtf_output_spec(output), &graph->dim_names);
        dtf_map_put(&taken, each->name, output.node);
    }
    dtf_draft_settle(draft, values, message->n_output, &taken, message);
    message->input = DTF_ARENA_ARRAY(arena, Onnx__ValueInfoProto *, 2 * placeholders.count);
    DTF_EACH (node, &placeholders)
        if (terms[(*node)->id]->value->readers)
            message->input[message->n_input++] = describe(arena, (*node)->name, (*node)->outputs, &graph->dim_names);
    DTF_EACH (node, &placeholders) {
        const dtf_mask_input *mask = &needs->masks[(*node)->id];
        if (mask->name && terms[mask->node->id]->value->readers)
            message->input[message->n_input++] = describe(arena, mask->name, mask->node->outputs, &graph->dim_names);
    }
}

// --- The rest of the model

// A BatchNorm's moving statistics get no gradient, whatever the file says of them.
static dtf_status mark_untrained(const dtf_job *job, dtf_export_model *model) {
    enum { MOVING_MEAN = 3 };
    DTF_AUTO_FREE bool *is_statistic = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    for (size_t id = job->graph->nodes.count; id-- > 0;) {
        const dtf_node *node = job->graph->nodes.items[id];
        for (int i = MOVING_MEAN; dtf_node_is(node, "BatchNorm") && i < node->input_count; i++)
            is_statistic[node->inputs[i].node->id] = true;
        if (is_statistic[id] && dtf_node_is(node, "Identity"))
            is_statistic[node->inputs[0].node->id] = true;
    }
    json_auto_t *names = json_array();
    DTF_EACH (variable, &job->variables) {
        const dtf_variable_params *params = (*variable)->params;
        if (params->spec.dtype == DTF_FLOAT32 && (!params->trainable || is_statistic[(*variable)->id]))
            json_array_append_new(names, json_string((*variable)->name));
    }
    DTF_AUTO_FREE char *list = json_dumps(names, JSON_COMPACT);
    if (!list)
        return dtf_fail(DTF_FAILED, "no memory for the names of the untrained variables");
    model->message.n_metadata_props = 1;
    model->message.metadata_props = DTF_ARENA_ARRAY(&model->arena, Onnx__StringStringEntryProto *, 1);
    model->message.metadata_props[0] = dtf_export_entry(&model->arena, "dtf.untrained", list);
    return DTF_OK;
}

static void start_model(dtf_export_model *model) {
    Onnx__ModelProto *message = &model->message;
    onnx__model_proto__init(message);
    message->has_ir_version = true;
    message->ir_version = 8; // that of the opset, whichever onnx.proto this is built with
    message->producer_name = "dtf";
    message->producer_version = DTF_VERSION;
    message->n_opset_import = 1;
    message->opset_import = DTF_ARENA_ARRAY(&model->arena, Onnx__OperatorSetIdProto *, 1);
    Onnx__OperatorSetIdProto *opset = message->opset_import[0] =
        NEW_MESSAGE(&model->arena, onnx__operator_set_id_proto);
    opset->domain = "";
    opset->has_version = true;
    opset->version = DTF_DRAFT_OPSET;
    message->graph = NEW_MESSAGE(&model->arena, onnx__graph_proto);
    message->graph->name = "main";
}

static void remark_on_outputs(const dtf_export_outputs *outputs, dtf_export_model *model) {
    size_t count = outputs->list.count, shown = DTF_MIN(count, MOST_NAMES_SHOWN);
    DTF_AUTO_FREE dtf_text names = {0};
    for (size_t i = 0; i < shown; i++)
        dtf_text_printf(&names, "%s\"%s\"", i ? ", " : "", outputs->list.items[i].name);
    if (shown < count)
        dtf_text_printf(&names, " and %zu more", count - shown);
    DTF_PUSH(&model->remarks,
             dtf_arena_format(&model->arena,
                              "the %s %s (%s); to choose others, give the graph file \"outputs\": [NODE, ...]",
                              count == 1 ? "output is" : "outputs are", dtf_text_get(&names), outputs->reason));
}

static void remark_on_state(const dtf_graph *graph, const dtf_needs *needs, dtf_export_model *model) {
    const char *assignment = NULL, *draw = NULL;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const dtf_node *node = graph->nodes.items[id];
        unsigned flags = needs->needed[id] ? node->op->flags : 0;
        assignment = flags & DTF_OP_MUTATES ? dtf_node_label(node) : assignment;
        draw = flags & DTF_OP_RANDOM && !(flags & DTF_OP_TRAINS) ? dtf_node_label(node) : draw;
    }
    if (assignment)
        DTF_PUSH(&model->remarks,
                 dtf_arena_format(&model->arena, "ONNX keeps no state, so what \"%s\" assigns lasts for one call",
                                  assignment));
    if (draw)
        DTF_PUSH(&model->remarks,
                 dtf_arena_format(&model->arena, "\"%s\" is random, and a runtime will draw other numbers", draw));
}

static void remark_on_masks(const dtf_graph *graph, const dtf_needs *needs, dtf_export_model *model) {
    DTF_EACH (node, &graph->nodes) {
        if (!needs->masks[(*node)->id].name)
            continue;
        DTF_PUSH(&model->remarks,
                 dtf_arena_format(
                     &model->arena,
                     "the model takes a mask beside each input of lists, such as \"%s\": 1 for data, and 0 for padding",
                     needs->masks[(*node)->id].name));
        return;
    }
}

static void add_variable(const dtf_node *node, const dtf_needs *needs, dtf_export_model *model) {
    dtf_export_variable variable = {node, node->name, *node->outputs, !needs->assigned[node->id]};
    if (dtf_is_table(node)) {
        int64_t rows = variable.spec.shape.dims[0] = needs->table_rows ? needs->table_rows[node->id] : 0;
        DTF_PUSH(&model->variables, (dtf_export_variable){node,
                                                          dtf_arena_format(&model->arena, "%s/keys", node->name),
                                                          {DTF_INT64, .shape = {1, {rows}}},
                                                          false});
    }
    DTF_PUSH(&model->variables, variable);
}

static dtf_status fill(const dtf_job *job, const int64_t *table_rows, const dtf_export_outputs *outputs,
                       dtf_export_model *model) {
    const dtf_graph *graph = job->graph;
    dtf_needs needs = dtf_needs_find(job, outputs, &model->arena);
    needs.table_rows = table_rows;
    DTF_CLEANUP(dtf_draft_free) dtf_draft draft = {.arena = &model->arena};
    DTF_AUTO_FREE dtf_term **terms = DTF_NEW_ARRAY(dtf_term *, graph->nodes.count);
    DTF_TRY(dtf_export_translate(graph, &needs, &draft, terms));
    start_model(model);
    finish_graph(graph, outputs, &needs, terms, &draft, model->message.graph);
    DTF_EACH (variable, &job->variables)
        add_variable(*variable, &needs, model);
    if (outputs->reason)
        remark_on_outputs(outputs, model);
    remark_on_state(graph, &needs, model);
    remark_on_masks(graph, &needs, model);
    return mark_untrained(job, model);
}

dtf_status dtf_export_model_new(const dtf_job *job, dtf_export_model **out) {
    return dtf_export_model_with_rows(job, NULL, out);
}

dtf_status dtf_export_model_with_rows(const dtf_job *job, const int64_t *table_rows, dtf_export_model **out) {
    dtf_export_model *model = DTF_NEW(dtf_export_model);
    dtf_export_outputs outputs;
    dtf_status status = dtf_export_choose_outputs(job, &model->arena, &outputs);
    if (!status)
        status = fill(job, table_rows, &outputs, model);
    free(outputs.list.items);
    if (status)
        dtf_export_model_free(model);
    else
        *out = model;
    return status;
}

void dtf_export_model_free(dtf_export_model *model) {
    if (!model)
        return;
    free(model->variables.items);
    free(model->remarks.items);
    dtf_arena_free(&model->arena);
    free(model);
}
