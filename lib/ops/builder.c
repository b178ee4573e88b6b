#include "ops/builder.h"

#include "ops/ops.h"

dtf_node *dtf_build_node(dtf_builder *builder, dtf_node_def def) {
    json_auto_t *attrs = def.attrs;
    if (builder->status)
        return NULL;
    DTF_AUTO_FREE char *name =
        def.name ? dtf_strdup(def.name) : dtf_format("%s/%s", builder->scope ? builder->scope : "dtf", def.op->name);
    def.name = dtf_graph_unique_name(builder->graph, name);
    def.attrs = attrs;
    dtf_node *node = NULL;
    builder->status = dtf_graph_add(builder->graph, &def, &node);
    if (builder->status)
        return NULL;
    node->origin = builder->origin;
    node->device = builder->device;
    node->lane = builder->lane;
    return node;
}

dtf_output dtf_build_from(dtf_builder *builder, const char *op, json_t *attrs, const dtf_output *inputs, int count) {
    dtf_node_def def = {.op = dtf_op_find(op), .attrs = attrs, .inputs = inputs, .input_count = count};
    if (!def.op && !builder->status)
        builder->status = dtf_fail(DTF_FAILED, "this build has no op \"%s\"", op);
    return (dtf_output){dtf_build_node(builder, def), 0};
}

dtf_output dtf_build_scalar(dtf_builder *builder, double value) {
    return dtf_build_from(builder, "Const", json_pack("{s:f}", "value", value), NULL, 0);
}
