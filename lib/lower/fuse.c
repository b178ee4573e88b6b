// A chain grows backward from its last node, and runs in that node's place. It takes in a node of its own shape whose
// data only the chain reads. Whatever else waits for that node, or wants its shape, turns to the chain instead.
#include "lower/simplify.h"
#include "ops/fused.h"

typedef struct {
    int reads;        // of its data
    int first_waiter; // the lowest id among nodes that need it but not its data, or 0
    int writes;       // to variables, on this task, before it
} usage;

typedef struct {
    const dtf_program *program;
    const dtf_routine *routine;
    dtf_simplified *nodes;
    usage *usages;
} fuser;

typedef struct {
    const dtf_node *members[DTF_FUSED_STEPS]; // each before those that it reads
    dtf_output inputs[DTF_FUSED_STEPS + 1];
    int count, input_count;
} chain;

static dtf_output input_of(const fuser *self, const dtf_node *node, int input) {
    return (dtf_output){(dtf_node *)self->nodes[node->inputs[input].node->id].stand_in, node->inputs[input].port};
}

static void note_waiter(fuser *self, const dtf_node *awaited, const dtf_node *waiter) {
    usage *use = &self->usages[self->nodes[awaited->id].stand_in->id];
    use->first_waiter = use->first_waiter ? use->first_waiter : waiter->id;
}

static void count_uses(fuser *self, int task) {
    int writes = 0;
    DTF_EACH (each, &self->routine->graph->nodes) {
        const dtf_node *node = *each;
        if (dtf_task_of(self->program, node->device) != task || self->nodes[node->id].stand_in != node)
            continue;
        self->usages[node->id].writes = writes;
        writes += (node->op->flags & DTF_OP_MUTATES) != 0;
        for (int i = 0; i < node->input_count; i++) {
            if (dtf_input_in_mask(node->op->shape_only, i))
                note_waiter(self, node->inputs[i].node, node);
            else
                self->usages[input_of(self, node, i).node->id].reads++;
        }
        for (int i = 0; i < node->after_count; i++)
            note_waiter(self, node->after[i], node);
    }
}

static bool fuses(const fuser *self, const dtf_node *node) {
    return self->program->topology->devices.items[node->device].type == DTF_CPU &&
           self->nodes[node->id].stand_in == node && !self->routine->notes[node->id].once &&
           dtf_op_fuses(node->op, node->input_count) && node->outputs[0].dtype == DTF_FLOAT32;
}

static bool can_take_in(const fuser *self, const chain *c, const dtf_node *node) {
    const dtf_node *last = c->members[0];
    const usage *use = &self->usages[node->id];
    int reads = 0;
    for (int member = 0; member < c->count; member++)
        for (int i = 0; i < c->members[member]->input_count; i++)
            reads += input_of(self, c->members[member], i).node == node;
    return reads == use->reads && (!use->first_waiter || use->first_waiter > last->id) && !node->after_count &&
           use->writes == self->usages[last->id].writes && node->device == last->device && fuses(self, node) &&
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

static void add_member(const fuser *self, chain *c, const dtf_node *node) {
    c->members[c->count++] = node;
    for (int i = 0; i < node->input_count; i++)
        if (operand_of(c, input_of(self, node, i)) < 0)
            c->inputs[c->input_count++] = input_of(self, node, i);
}

static bool grow(const fuser *self, chain *c) {
    for (int i = 0; i < c->input_count && c->count < DTF_FUSED_STEPS; i++) {
        if (!can_take_in(self, c, c->inputs[i].node))
            continue;
        chain longer = *c;
        longer.inputs[i] = longer.inputs[--longer.input_count];
        add_member(self, &longer, c->inputs[i].node);
        if (longer.input_count <= DTF_FUSED_INPUTS) {
            *c = longer;
            return true;
        }
    }
    return false;
}

static void record(fuser *self, const chain *c) {
    dtf_simplified *fused = &self->nodes[c->members[0]->id];
    fused->steps = json_array();
    for (int i = 0; i < c->input_count; i++)
        DTF_PUSH(&fused->inputs, c->inputs[i]);
    for (int member = c->count; member-- > 0;) {
        const dtf_node *node = c->members[member];
        json_t *step = json_pack("[s]", node->op->name);
        for (int i = 0; i < node->input_count; i++)
            json_array_append_new(step, json_integer(operand_of(c, input_of(self, node, i))));
        json_array_append_new(fused->steps, step);
    }
    for (int member = 1; member < c->count; member++)
        self->nodes[c->members[member]->id].stand_in = c->members[0];
}

void dtf_fuse_chains(const dtf_program *program, const dtf_routine *routine, int task, dtf_simplified *nodes) {
    DTF_AUTO_FREE usage *usages = DTF_NEW_ARRAY(usage, routine->graph->nodes.count);
    fuser self = {program, routine, nodes, usages};
    count_uses(&self, task);
    for (size_t id = routine->graph->nodes.count; id-- > 0;) {
        const dtf_node *node = routine->graph->nodes.items[id];
        if (dtf_task_of(program, node->device) != task || !fuses(&self, node))
            continue;
        chain c = {0};
        add_member(&self, &c, node);
        while (grow(&self, &c))
            continue;
        if (c.count > 1)
            record(&self, &c);
    }
}
