#include "transform/outlines.h"

#include "ops/outline.h"

typedef struct {
    const dtf_shape *shape;
    dtf_output outline;
} known_outline;

static dtf_output build_outline(dtf_builder *builder, const dtf_node *node, const dtf_inference *whole,
                                dtf_laid_out *const *inputs, int port) {
    if (whole->outputs[port].shape.rank == DTF_MAX_RANK && !builder->status)
        builder->status = dtf_invalid("node \"%s\" (%s): a value of lists that differ in length has at most %d axes",
                                      dtf_node_label(node), node->op->name, DTF_MAX_RANK - 1);
    dtf_spec spec = dtf_outline_spec(&whole->outputs[port].shape);
    json_t *attrs = json_pack("{s:o}", "spec", dtf_spec_to_json(&spec));
    if (dtf_node_is(node, "Placeholder"))
        return dtf_build_from(builder, "BatchOutline", attrs, NULL, 0);
    DTF_AUTO_FREE dtf_outputs given = {0};
    json_t *specs = json_array();
    for (int i = 0; i < node->input_count; i++) {
        json_array_append_new(
            specs, json_pack("[o, b]", dtf_spec_to_json(&whole->inputs[i]), inputs[i]->outline.node != NULL));
        if (inputs[i]->outline.node)
            DTF_PUSH(&given, inputs[i]->outline);
    }
    json_object_update_new(attrs, json_pack("{s:s, s:O*, s:o, s:i}", "op", node->op->name, "with", node->attrs,
                                            "inputs", specs, "port", port));
    return dtf_build_from(builder, "Outline", attrs, given.items, (int)given.count);
}

void dtf_outline_node(dtf_outlines *outlines, dtf_slicer *slicer, const dtf_node *node, const dtf_inference *whole,
                      dtf_laid_out *const *inputs, dtf_laid_out *outputs) {
    bool may_vary = dtf_node_is(node, "Placeholder");
    for (int i = 0; i < node->input_count; i++)
        may_vary |= inputs[i]->outline.node != NULL;
    for (int port = 0; may_vary && port < node->output_count; port++) {
        const dtf_shape *shape = &node->outputs[port].shape;
        if (!dtf_shape_varies(slicer->request, shape))
            continue;
        uint64_t key = dtf_hash_bytes(shape->dims, (size_t)shape->rank * sizeof *shape->dims);
        known_outline *known = dtf_shape_is_exact(shape) ? dtf_int_map_get(&outlines->by_shape, key) : NULL;
        if (!known || !dtf_shape_equal(known->shape, shape)) {
            known = DTF_ARENA_ARRAY(&outlines->arena, known_outline, 1);
            *known = (known_outline){shape, build_outline(&slicer->builder, node, whole, inputs, port)};
            dtf_int_map_put(&outlines->by_shape, key, known);
        }
        outputs[port].outline = known->outline;
    }
}

void dtf_outlines_free(dtf_outlines *outlines) {
    dtf_int_map_free(&outlines->by_shape);
    dtf_arena_free(&outlines->arena);
}
