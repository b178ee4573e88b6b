// Where lists have data, and where they are padded.
#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/size.h"

enum { DEEPEST_TRACE = 200 };

typedef struct {
    dtf_dtype dtype;
} mask_params;

// Follows a value back to the placeholders whose elements it holds. A mask of "none" is all ones.
typedef struct {
    dtf_builder *builder;
    dtf_int_map masks; // by node id: the mask of its first output, which those of the others follow
} tracer;

static dtf_output trace(tracer *self, dtf_output value, int depth);

static dtf_output spread(dtf_builder *builder, dtf_output mask, dtf_output like) {
    dtf_sizes sizes = dtf_sizes_of(builder, like);
    return dtf_build_broadcast(builder, mask.node ? mask : dtf_build_scalar(builder, 1), &sizes);
}

static bool picks_from_first(const dtf_node *node) {
    static const char *const ops[] = {"Slice", "StridedSlice", "Split", "Broadcast", "TakeAlong", "Pad"};
    for (size_t i = 0; i < DTF_COUNT(ops); i++)
        if (dtf_node_is(node, ops[i]))
            return true;
    return node->op->flags & DTF_OP_ALIAS;
}

// The same op moves the masks of its first `count` inputs.
static dtf_output move_alike(tracer *self, const dtf_node *node, int count, int depth) {
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    bool found = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = i < count ? trace(self, node->inputs[i], depth) : node->inputs[i];
        found |= i < count && inputs[i].node;
    }
    for (int i = 0; found && i < count; i++)
        inputs[i] = inputs[i].node ? inputs[i] : spread(self->builder, inputs[i], node->inputs[i]);
    if (!found)
        return (dtf_output){0};
    return dtf_build_from(self->builder, node->op->name, json_incref(node->attrs), inputs, node->input_count);
}

static dtf_output where_all_have_data(tracer *self, dtf_node *node, int depth) {
    dtf_output all = {0};
    for (int i = 0; i < node->input_count; i++) {
        dtf_output own = trace(self, node->inputs[i], depth);
        if (own.node && !dtf_outputs_are_equal(own, all))
            all = all.node ? dtf_build(self->builder, "Mul", NULL, all, own) : own;
    }
    return all.node ? spread(self->builder, all, (dtf_output){node, 0}) : all;
}

static dtf_output for_rows(tracer *self, dtf_node *node, int depth) {
    dtf_output mask = trace(self, node->inputs[1], depth);
    for (int axis = dtf_input_spec(node, 1)->shape.rank; mask.node && axis < node->outputs[0].shape.rank; axis++)
        mask = dtf_build_unsqueeze(self->builder, mask, axis);
    return mask.node ? spread(self->builder, mask, (dtf_output){node, 0}) : mask;
}

static dtf_output for_largest(tracer *self, dtf_node *node, int depth) {
    dtf_output mask = trace(self, node->inputs[0], depth);
    if (!mask.node)
        return mask;
    return dtf_build(self->builder, "TakeAlong", json_pack("{s:i}", "axis", -1), mask, (dtf_output){node, 1});
}

static bool has_named_axis(const dtf_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        for (int name = DTF_BATCH_NAME + 1; name <= DTF_MAX_DIM_NAMES; name++)
            if (dtf_dim_degree(shape->dims[axis], name))
                return true;
    return false;
}

static dtf_output trace_node(tracer *self, dtf_node *node, int depth) {
    const dtf_shape *shape = &node->outputs[0].shape;
    if (dtf_node_is(node, "Placeholder"))
        return shape->rank > 1 && shape->dims[0] == dtf_dim_named(DTF_BATCH_NAME)
                   ? dtf_build(self->builder, "ListMask", NULL, (dtf_output){node, 0})
                   : (dtf_output){0};
    if (!node->input_count || node->op->shape_only & 1 || dtf_node_is(node, "ListMask"))
        return (dtf_output){0};
    if (depth < DEEPEST_TRACE) {
        if (dtf_node_is(node, "Identity"))
            return trace(self, node->inputs[0], depth);
        if (dtf_node_is(node, "EmbeddingLookup") && !trace(self, node->inputs[0], depth).node)
            return for_rows(self, node, depth);
        if (dtf_node_is(node, "EmbeddingLookup") || picks_from_first(node))
            return move_alike(self, node, 1, depth);
        if (node->op->flags & DTF_OP_REARRANGES)
            return move_alike(self, node, node->input_count, depth);
        if (dtf_node_is(node, "TopK"))
            return for_largest(self, node, depth);
        if (node->op->cut == dtf_cut_elementwise)
            return where_all_have_data(self, node, depth);
    }
    if (has_named_axis(shape) && !self->builder->status)
        self->builder->status = dtf_invalid(
            "cannot tell which elements of \"%s\" (%s) are padding; expected a placeholder, or its elements "
            "moved, looked up or changed one by one",
            dtf_node_label(node), dtf_node_op_name(dtf_node_origin(node)));
    return (dtf_output){0};
}

static dtf_output trace(tracer *self, dtf_output value, int depth) {
    dtf_output *known = dtf_int_map_get(&self->masks, (uint64_t)value.node->id);
    if (!known) {
        known = DTF_ARENA_ARRAY(&self->builder->graph->arena, dtf_output, 1);
        *known = trace_node(self, value.node, depth + 1);
        dtf_int_map_put(&self->masks, (uint64_t)value.node->id, known);
    }
    // TopK's values and indexes have one mask.
    return dtf_node_is(value.node, "TopK") ? *known : dtf_port(*known, known->port + value.port);
}

static void compose_mask(dtf_composition *c) {
    tracer self = {.builder = c->builder};
    dtf_output mask = trace(&self, c->inputs[0], 0);
    dtf_int_map_free(&self.masks);
    mask = mask.node ? mask : spread(c->builder, mask, c->inputs[0]);
    c->result = dtf_build_cast(c->builder, mask, ((const mask_params *)c->params)->dtype);
}

static dtf_status infer_list_mask(const dtf_inference *call) {
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = call->inputs[0].shape};
    return DTF_OK;
}

static const dtf_field mask_fields[] = {{DTF_FIELD(mask_params, dtype, CHOICE), .choices = dtf_dtype_names}, {0}};

const dtf_op dtf_mask_ops[] = {
    {"Mask", "x", "1 where a placeholder's lists have data, and 0 where they are padded", 1, 1, .fields = mask_fields,
     .params_size = sizeof(mask_params), .compose = compose_mask},
    {"ListMask", "placeholder", "the mask that comes with a placeholder's data", 1, 1,
     DTF_OP_INTERNAL | DTF_OP_FOR_MODELS | DTF_OP_RUNTIME | DTF_OP_HOST, .infer = infer_list_mask},
    {0},
};
