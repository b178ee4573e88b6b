#include "transform/fuse_pools.h"

#include "cpu/cpu.h"
#include "transform/simplify.h"

typedef struct {
    int edges;  // from it, of any kind
    int writes; // to variables, on this task, before it
} usage;

typedef struct {
    dtf_routine *routine;
    int cpu_count;
    dtf_node **stand_ins;
    usage *usages;
} fuser;

static void count_uses(fuser *self) {
    int writes = 0;
    DTF_EACH (each, &self->routine->graph->nodes) {
        const dtf_node *node = self->stand_ins[(*each)->id] = *each;
        self->usages[node->id].writes = writes;
        writes += (node->op->flags & DTF_OP_MUTATES) != 0;
        for (int i = 0; i < node->input_count; i++)
            self->usages[node->inputs[i].node->id].edges++;
        for (int i = 0; i < node->after_count; i++)
            self->usages[node->after[i]->id].edges++;
    }
}

static bool can_take_in(const fuser *self, const dtf_node *reader, const dtf_node *node) {
    const dtf_node_note *first = &self->routine->notes.items[node->id],
                        *second = &self->routine->notes.items[reader->id];
    const usage *use = &self->usages[node->id];
    return use->edges == 1 && !node->after_count && use->writes == self->usages[reader->id].writes &&
           first->site.device < self->cpu_count && first->site.device == second->site.device && !first->once &&
           !second->once && dtf_in_same_loop(first, second);
}

static const dtf_shape *shape_of(dtf_output value) {
    return &value.node->outputs[value.port].shape;
}

// The later of the two becomes the fused node, and keeps its name and its control inputs.
static dtf_status fuse(fuser *self, const char *op, dtf_node *conv, dtf_node *pool) {
    dtf_node *earlier = conv->id < pool->id ? conv : pool, *later = earlier == conv ? pool : conv, fused;
    dtf_window window = dtf_window_of(conv->params, shape_of(conv->inputs[0]), shape_of(conv->inputs[1]));
    if (!can_take_in(self, later, earlier) || !dtf_cpu_pools_conv(&window))
        return DTF_OK;
    dtf_output inputs[4] = {conv->inputs[0], conv->inputs[1]};
    int count = 2;
    for (int i = 1; i < pool->input_count; i++)
        inputs[count++] = pool->inputs[i];
    json_auto_t *attrs = conv->attrs ? json_copy(conv->attrs) : json_object();
    json_object_set(attrs, "pool", pool->attrs);
    dtf_graph *graph = self->routine->graph;
    DTF_TRY(dtf_graph_check(graph,
                            &(dtf_node_def){later->name, graph->find_op(op), attrs, count, later->after_count, inputs,
                                            .after = later->after},
                            &fused));
    if (earlier == pool)
        self->usages[pool->inputs[0].node->id].edges--;
    self->stand_ins[earlier->id] = later;
    fused.id = later->id;
    *later = fused;
    return DTF_OK;
}

dtf_status dtf_fuse_pools(dtf_routine *routine, int cpu_count) {
    size_t count = routine->graph->nodes.count;
    DTF_AUTO_FREE usage *usages = DTF_NEW_ARRAY(usage, count);
    DTF_AUTO_FREE dtf_node **stand_ins = DTF_NEW_ARRAY(dtf_node *, count);
    fuser self = {routine, cpu_count, stand_ins, usages};
    count_uses(&self);
    // Gradients come first, since a MaxPoolGrad wants the shape of the convolution's result.
    for (size_t id = count; id-- > 0;) {
        dtf_node *node = routine->graph->nodes.items[id];
        if (dtf_node_is(node, "Conv2DFilterGrad") && dtf_node_is(node->inputs[2].node, "MaxPoolGrad"))
            DTF_TRY(fuse(&self, "PooledConv2DFilterGrad", node, node->inputs[2].node));
        else if (dtf_node_is(node, "MaxPool") && dtf_node_is(node->inputs[0].node, "Conv2D"))
            DTF_TRY(fuse(&self, "PooledConv2D", node->inputs[0].node, node));
    }
    dtf_apply_stand_ins(routine, stand_ins);
    return DTF_OK;
}
