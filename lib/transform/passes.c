#include "transform/passes.h"

#include "ops/variable.h"

typedef struct {
    int level;    // how many passes must have ended before it can run
    int visited;  // the last pass that has taken it, plus one
    bool learned; // it depends on a variable
    bool early;   // the slices wait for it
    bool is_term; // it is a root
} node_facts;

typedef struct {
    const dtf_nodes *nodes;
    const dtf_slice_note *notes;
    node_facts *facts;
    dtf_timetable *timetable;
    int data_passes, last_level;
    dtf_nodes *by_level;
} planner;

static int earlier_count(const dtf_node *node) {
    return node->input_count + node->after_count;
}

static dtf_node *earlier(const dtf_node *node, int which) {
    return which < node->input_count ? node->inputs[which].node : node->after[which - node->input_count];
}

static bool is_collective(const dtf_node *node) {
    return node->op->flags & DTF_OP_COLLECTIVE;
}

static void need(planner *self, const dtf_node *node, dtf_scope scope) {
    dtf_scope *own = &self->timetable->scopes[node->id];
    *own = self->notes[node->id].per_slice ? DTF_SCOPE_SLICE : *own == DTF_SCOPE_SHARED ? *own : scope;
}

static void need_term(planner *self, const dtf_node *node) {
    need(self, node, DTF_SCOPE_SHARED);
    self->facts[node->id].is_term = true;
}

static void find_scopes(planner *self, const dtf_split_roots *roots, bool divided) {
    dtf_scope *scopes = self->timetable->scopes, alone = divided ? DTF_SCOPE_SOLO : DTF_SCOPE_SHARED;
    DTF_EACH (value, &roots->values)
        need(self, value->node, alone);
    DTF_EACH (target, &roots->targets)
        if (*target)
            need(self, *target, alone);
    DTF_EACH (term, &roots->terms)
        need_term(self, term->node);
    DTF_EACH (lookup, &roots->lookups)
        need_term(self, lookup->lookup);
    for (size_t id = self->nodes->count; id-- > 0;) {
        const dtf_node *node = self->nodes->items[id];
        bool spreads = scopes[id] != DTF_SCOPE_SOLO && !dtf_is_assignment(node);
        for (int i = 0; scopes[id] && i < earlier_count(node); i++) {
            need(self, earlier(node, i), spreads ? DTF_SCOPE_SHARED : alone);
            self->facts[earlier(node, i)->id].early |= scopes[id] == DTF_SCOPE_SLICE || self->facts[id].early;
        }
    }
    DTF_EACH (each, self->nodes) {
        const dtf_node *node = *each;
        bool tail = is_collective(node);
        self->facts[node->id].learned = dtf_is_variable(node);
        for (int i = 0; i < earlier_count(node); i++) {
            tail |= scopes[earlier(node, i)->id] == DTF_SCOPE_TAIL;
            self->facts[node->id].learned |= self->facts[earlier(node, i)->id].learned;
        }
        if (tail && scopes[node->id] == DTF_SCOPE_SOLO)
            scopes[node->id] = DTF_SCOPE_TAIL;
    }
}

static bool is_early_data_sum(const planner *self, const dtf_node *node) {
    return is_collective(node) && self->facts[node->id].early && !self->facts[node->id].learned;
}

// A collective's level is one more than the pass that it ends. Returns the highest among those of the data alone.
static int find_levels(planner *self) {
    int data_passes = 0;
    DTF_EACH (each, self->nodes) {
        const dtf_node *node = *each;
        node_facts *facts = &self->facts[node->id];
        bool waits = is_collective(node) ? !is_early_data_sum(self, node)
                                         : self->notes[node->id].per_slice && (facts->learned || facts->is_term);
        facts->level = waits ? self->data_passes : 0;
        for (int i = 0; i < earlier_count(node); i++)
            facts->level = DTF_MAX(facts->level, self->facts[earlier(node, i)->id].level);
        facts->level += is_collective(node);
        self->last_level = DTF_MAX(self->last_level, facts->level);
        if (is_early_data_sum(self, node))
            data_passes = DTF_MAX(data_passes, facts->level);
    }
    return data_passes;
}

// With one slice a worker there are no passes, but a sum of the data still leaves first, and overlaps the forward pass.
static void list_in_one_go(planner *self) {
    DTF_AUTO_FREE bool *first = DTF_NEW_ARRAY(bool, self->nodes->count);
    for (size_t id = self->nodes->count; id-- > 0;) {
        const dtf_node *node = self->nodes->items[id];
        first[id] |= is_early_data_sum(self, node);
        for (int i = 0; first[id] && i < earlier_count(node); i++)
            first[earlier(node, i)->id] = true;
    }
    for (int round = 0; round < 2; round++)
        DTF_EACH (node, self->nodes)
            if (self->timetable->scopes[(*node)->id] && first[(*node)->id] == (round == 0))
                DTF_PUSH(&self->timetable->turns, (dtf_turn){*node, 0});
}

static int by_id(const void *a, const void *b) {
    return (*(dtf_node *const *)a)->id - (*(dtf_node *const *)b)->id;
}

static void take(planner *self, dtf_node *node, int level, dtf_nodes *taken) {
    node_facts *facts = &self->facts[node->id];
    bool kept = self->timetable->keeps && facts->learned && facts->level < level;
    if (!self->notes[node->id].per_slice || facts->visited == level + 1 || kept)
        return;
    facts->visited = level + 1;
    DTF_PUSH(taken, node);
}

// Returns how many of the pass's nodes depend on a variable.
static size_t list_pass(planner *self, int level) {
    dtf_timetable *timetable = self->timetable;
    DTF_AUTO_FREE dtf_nodes taken = {0};
    DTF_EACH (node, &self->by_level[level]) {
        const node_facts *facts = &self->facts[(*node)->id];
        if (!self->notes[(*node)->id].per_slice)
            DTF_PUSH(&timetable->turns, (dtf_turn){*node, 0});
        else if (facts->is_term || (timetable->keeps && facts->learned))
            take(self, *node, level, &taken);
    }
    DTF_EACH (node, &self->by_level[level + 1])
        if (is_collective(*node))
            take(self, (*node)->inputs[0].node, level, &taken);
    for (size_t next = 0; next < taken.count; next++)
        for (int i = 0; i < earlier_count(taken.items[next]); i++)
            take(self, earlier(taken.items[next], i), level, &taken);
    if (!taken.count)
        return 0;
    qsort(taken.items, taken.count, sizeof(dtf_node *), by_id);
    size_t learned = 0;
    timetable->pass_count++;
    DTF_EACH (node, &taken) {
        DTF_PUSH(&timetable->turns, (dtf_turn){*node, timetable->pass_count});
        learned += self->facts[(*node)->id].learned;
    }
    return learned;
}

// False once more than `most` nodes that depend on a variable have their turn.
static bool list_passes(planner *self, size_t most) {
    size_t learned = 0;
    self->timetable->turns.count = 0;
    self->timetable->pass_count = 0;
    for (size_t id = 0; id < self->nodes->count; id++)
        self->facts[id].visited = 0;
    for (int level = 0; level <= self->last_level; level++) {
        learned += list_pass(self, level);
        if (learned > most || self->timetable->turns.count > DTF_MAX_ROUTINE_NODES)
            return false;
    }
    return true;
}

static dtf_status list_in_loops(planner *self, bool may_keep) {
    self->data_passes = find_levels(self);
    find_levels(self);
    self->by_level = DTF_NEW_ARRAY(dtf_nodes, self->last_level + 2);
    size_t learned = 0;
    DTF_EACH (node, self->nodes) {
        dtf_scope scope = self->timetable->scopes[(*node)->id];
        if (scope)
            DTF_PUSH(&self->by_level[self->facts[(*node)->id].level], *node);
        learned += scope == DTF_SCOPE_SLICE && self->facts[(*node)->id].learned;
    }
    bool listed = list_passes(self, may_keep ? 2 * learned : SIZE_MAX);
    if (!listed && may_keep) {
        self->timetable->keeps = true;
        listed = list_passes(self, SIZE_MAX);
    }
    for (int level = 0; level <= self->last_level; level++)
        free(self->by_level[level].items);
    free(self->by_level);
    if (listed)
        return DTF_OK;
    return dtf_invalid("with its %d passes over the examples, the graph has more nodes than the limit of %d",
                       self->last_level, DTF_MAX_ROUTINE_NODES);
}

dtf_status dtf_plan_passes(const dtf_slice_graph *sliced, const dtf_split_roots *roots, dtf_pass_request request,
                           dtf_timetable *out) {
    const dtf_nodes *nodes = &sliced->graph->nodes;
    *out = (dtf_timetable){.scopes = DTF_NEW_ARRAY(dtf_scope, nodes->count)};
    DTF_AUTO_FREE node_facts *facts = DTF_NEW_ARRAY(node_facts, nodes->count);
    planner self = {nodes, sliced->notes.items, facts, .timetable = out};
    find_scopes(&self, roots, request.divided);
    if (request.looped)
        return list_in_loops(&self, request.may_keep);
    list_in_one_go(&self);
    return DTF_OK;
}

void dtf_timetable_free(dtf_timetable *timetable) {
    free(timetable->turns.items);
    free(timetable->scopes);
    *timetable = (dtf_timetable){0};
}
