// A chain grows backward from its last node, and runs in that node's place. It takes in a node of its own shape whose
// data only the chain reads. Whatever else waits for that node, or wants its shape, turns to the chain instead.
#include "transform/fuse.h"

#include "cpu/cpu.h"
#include "ops/fused.h"
#include "transform/simplify.h"

typedef struct {
    int reads;        // of its data
    int first_waiter; // the lowest id among nodes that need it but not its data, or 0
    int writes;       // to variables, on this task, before it
} usage;

typedef struct {
    dtf_routine *routine;
    int cpu_count;
    dtf_node **stand_ins;
    usage *usages;
} fuser;

typedef struct {
    dtf_node *members[DTF_FUSED_STEPS]; // each before those that it reads
    dtf_output inputs[DTF_FUSED_STEPS + 1];
    int count, input_count;
} chain;

static void note_waiter(fuser *self, const dtf_node *awaited, const dtf_node *waiter) {
    usage *use = &self->usages[awaited->id];
    use->first_waiter = use->first_waiter ? use->first_waiter : waiter->id;
}

static void count_uses(fuser *self) {
    int writes = 0;
    DTF_EACH (each, &self->routine->graph->nodes) {
        const dtf_node *node = *each;
        self->stand_ins[node->id] = *each;
        self->usages[node->id].writes = writes;
        writes += (node->op->flags & DTF_OP_MUTATES) != 0;
        for (int i = 0; i < node->input_count; i++) {
            if (dtf_input_in_mask(node->op->shape_only, i))
                note_waiter(self, node->inputs[i].node, node);
            else
                self->usages[node->inputs[i].node->id].reads++;
        }
        for (int i = 0; i < node->after_count; i++)
            note_waiter(self, node->after[i], node);
    }
}

static bool fuses(const fuser *self, const dtf_node *node) {
    const dtf_node_note *note = &self->routine->notes.items[node->id];
    return note->site.device < self->cpu_count && self->stand_ins[node->id] == node && !note->once &&
           node->output_count == 1 && node->outputs[0].dtype == DTF_FLOAT32 &&
           dtf_cpu_fuses(dtf_fused_step_name(node), node->input_count);
}

static bool run_together(const fuser *self, const dtf_node *a, const dtf_node *b) {
    const dtf_node_note *first = &self->routine->notes.items[a->id], *second = &self->routine->notes.items[b->id];
    return first->site.device == second->site.device && dtf_in_same_loop(first, second);
}

static bool can_take_in(const fuser *self, const chain *c, const dtf_node *node) {
    const dtf_node *last = c->members[0];
    const usage *use = &self->usages[node->id];
    int reads = 0;
    for (int member = 0; member < c->count; member++)
        for (int i = 0; i < c->members[member]->input_count; i++)
            reads += c->members[member]->inputs[i].node == node;
    return reads == use->reads && (!use->first_waiter || use->first_waiter > last->id) && !node->after_count &&
           use->writes == self->usages[last->id].writes && run_together(self, node, last) && fuses(self, node) &&
           dtf_shape_equal(&node->outputs[0].shape, &last->outputs[0].shape);
}

// As Fused numbers its operands, or -1 for a value that the chain does not have.
static int operand_of(const chain *c, dtf_output value) {
    for (int i = 0; i < c->count; i++)
        if (c->members[i] == value.node)
            return DTF_FUSED_INPUTS + c->count - 1 - i;
    for (int i = 0; i < c->input_count; i++)
        if (c->inputs[i].node == value.node && c->inputs[i].port == value.port)
            return i;
    return -1;
}

static void add_member(chain *c, dtf_node *node) {
    c->members[c->count++] = node;
    for (int i = 0; i < node->input_count; i++)
        if (operand_of(c, node->inputs[i]) < 0)
            c->inputs[c->input_count++] = node->inputs[i];
}

static bool grow(const fuser *self, chain *c) {
    for (int i = 0; i < c->input_count && c->count < DTF_FUSED_STEPS; i++) {
        if (!can_take_in(self, c, c->inputs[i].node))
            continue;
        chain longer = *c;
        longer.inputs[i] = longer.inputs[--longer.input_count];
        add_member(&longer, c->inputs[i].node);
        if (longer.input_count <= DTF_FUSED_INPUTS) {
            *c = longer;
            return true;
        }
    }
    return false;
}

static double cost_of_element(const dtf_node *node) {
    const dtf_spec one = {0};
    return node->op->flops
               ? node->op->flops(&(dtf_inference){.input_count = 1, .inputs = &one, .outputs = (dtf_spec *)&one})
               : 0;
}

// The chain's last node becomes the Fused one, and keeps its name and its control inputs.
static dtf_status replace(fuser *self, const chain *c) {
    dtf_graph *graph = self->routine->graph;
    dtf_node *last = c->members[0], fused;
    json_t *steps = json_array();
    double cost = 0;
    for (int member = c->count; member-- > 0;) {
        const dtf_node *node = c->members[member];
        json_t *step = json_pack("[s]", dtf_fused_step_name(node));
        for (int i = 0; i < node->input_count; i++)
            json_array_append_new(step, json_integer(operand_of(c, node->inputs[i])));
        json_array_append_new(steps, step);
        cost += cost_of_element(node);
        self->stand_ins[node->id] = last;
    }
    json_auto_t *attrs = json_pack("{s:o, s:f}", "steps", steps, "cost", cost);
    DTF_TRY(dtf_graph_check(graph,
                            &(dtf_node_def){last->name, graph->find_op("Fused"), attrs, c->input_count,
                                            last->after_count, c->inputs, .after = last->after},
                            &fused));
    fused.id = last->id;
    *last = fused;
    return DTF_OK;
}

dtf_status dtf_fuse_chains(dtf_routine *routine, int cpu_count) {
    size_t count = routine->graph->nodes.count;
    DTF_AUTO_FREE usage *usages = DTF_NEW_ARRAY(usage, count);
    DTF_AUTO_FREE dtf_node **stand_ins = DTF_NEW_ARRAY(dtf_node *, count);
    fuser self = {routine, cpu_count, stand_ins, usages};
    count_uses(&self);
    for (size_t id = count; id-- > 0;) {
        dtf_node *node = routine->graph->nodes.items[id];
        if (!fuses(&self, node))
            continue;
        chain c = {0};
        add_member(&c, node);
        while (grow(&self, &c))
            continue;
        if (c.count > 1)
            DTF_TRY(replace(&self, &c));
    }
    dtf_apply_stand_ins(routine, stand_ins);
    return DTF_OK;
}
