#include "ir/builder.h"

#include <string.h>

void dtf_build_for(dtf_builder *builder, const dtf_node *node) {
    builder->origin = node ? dtf_node_origin(node) : NULL;
    builder->name = node ? node->name : NULL;
}

json_t *dtf_attrs_with(json_t *attrs, const char *key, json_t *value) {
    json_t *copy = attrs ? json_copy(attrs) : json_object();
    json_object_set_new(copy, key, value);
    return copy;
}

// A gradient copies these attributes, and so gets the same draws.
static json_t *with_key(dtf_builder *builder, const dtf_node_def *def) {
    const char *name = def->name ? def->name : "";
    uint64_t key = dtf_hash_bytes(name, strlen(name)) + (builder->composite ? ++builder->draws : 0);
    json_t *stream = json_object_get(def->attrs, "_stream");
    return dtf_attrs_with(def->attrs, "_key", stream ? json_incref(stream) : json_integer((json_int_t)key));
}

static dtf_node *add_primitive(dtf_builder *builder, dtf_node_def def) {
    bool needs_key = def.op->flags & DTF_OP_RANDOM && !def.params && !json_object_get(def.attrs, "_key");
    json_auto_t *keyed = needs_key ? with_key(builder, &def) : NULL;
    def.attrs = keyed ? keyed : def.attrs;
    if (builder->composite) {
        def.composite = builder->composite->op;
        def.after = builder->composite->after;
        def.after_count = builder->composite->after_count;
    } else if (builder->origin && builder->origin->written && builder->origin->written->op->compose) {
        def.composite = builder->origin->written->op;
    }
    dtf_node *node = NULL;
    builder->status = dtf_graph_add(builder->graph, &def, &node);
    if (node)
        node->origin = builder->origin;
    if (node && builder->on_added)
        builder->on_added(builder, node);
    return node;
}

static dtf_node *add_composite(dtf_builder *builder, dtf_node_def def) {
    const dtf_node_def *outer = builder->composite;
    const char *name = builder->name;
    dtf_node checked;
    def.composite = outer ? outer->op : NULL;
    builder->status = dtf_graph_check(builder->graph, &def, &checked);
    if (builder->status)
        return NULL;
    builder->composite = outer ? outer : &def;
    builder->draws = outer ? builder->draws : 0;
    builder->name = def.name;
    dtf_composition composition = {builder, checked.attrs, checked.params, def.input_count, .inputs = def.inputs};
    def.op->compose(&composition);
    dtf_node *result = dtf_build(builder, "Identity", NULL, composition.result).node;
    builder->composite = outer;
    builder->name = name;
    return result;
}

dtf_node *dtf_build_node(dtf_builder *builder, dtf_node_def def) {
    json_auto_t *attrs = def.attrs;
    if (builder->status)
        return NULL;
    def.attrs = attrs;
    def.name = def.name ? def.name : builder->name;
    return def.op->compose ? add_composite(builder, def) : add_primitive(builder, def);
}

dtf_output dtf_build_from(dtf_builder *builder, const char *op, json_t *attrs, const dtf_output *inputs, int count) {
    dtf_node_def def = {.op = builder->graph->find_op(op), .attrs = attrs, .inputs = inputs, .input_count = count};
    if (!def.op && !builder->status)
        builder->status = dtf_fail(DTF_FAILED, "this build has no op \"%s\"", op);
    return (dtf_output){dtf_build_node(builder, def), 0};
}

dtf_output dtf_build_scalar(dtf_builder *builder, double value) {
    return dtf_build_from(builder, "Const", json_pack("{s:f}", "value", value), NULL, 0);
}
