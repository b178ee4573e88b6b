#include "lower/expand.h"

#include "lower/collectives.h"
#include "ops/collective.h"
#include "ops/random.h"

// A shared node for one replica, on this task.
typedef struct {
    dtf_node *node;     // NULL for a collective
    dtf_output *values; // of a collective
    int value_count;
} instance;

// An instance's value, or word of it, that has gone from or to this task.
typedef struct trip {
    int port, to;
    dtf_node *recv; // NULL where it was sent
    struct trip *next;
} trip;

enum { WORD = -1 };

typedef DTF_VEC(int) replica_list;

typedef struct {
    replica_list all, here;
} role_members;

typedef struct {
    dtf_expander expander;
    const dtf_routine *shared;
    int self, task_count;
    DTF_VEC(role_members) roles;
    int *place_in_role, *place_here; // by replica
    instance **instances;            // by shared id, and then by one of those places
    dtf_int_map trips;               // by shared id and replica; or for a node without a role, by id and destination
    dtf_collective_state collectives;
} unroller;

static const dtf_node_note *note_of(const unroller *self, const dtf_node *node) {
    return &self->shared->notes.items[node->id];
}

static int task_of(const unroller *self, const dtf_node *node, int replica) {
    int task = note_of(self, node)->site.task;
    return task == DTF_OWN_TASK ? self->shared->replicas.items[replica].task : task;
}

// The instance must be on this task.
static instance *instance_of(unroller *self, const dtf_node *node, int replica) {
    dtf_site site = note_of(self, node)->site;
    const role_members *role = site.role == DTF_NO_ROLE ? NULL : &self->roles.items[site.role];
    bool own = site.task == DTF_OWN_TASK;
    if (!self->instances[node->id])
        self->instances[node->id] = DTF_ARENA_ARRAY(&self->expander.arena, instance,
                                                    !role ? 1
                                                    : own ? role->here.count
                                                          : role->all.count);
    return &self->instances[node->id][!role ? 0 : own ? self->place_here[replica] : self->place_in_role[replica]];
}

static dtf_output output_of(const instance *made, int port) {
    if (made->node)
        return (dtf_output){made->node, port};
    return port < made->value_count ? made->values[port] : (dtf_output){0};
}

// The replica of `earlier` that an instance of `reader` reads.
static int source_replica(const unroller *self, const dtf_node *earlier, const dtf_node *reader, int replica) {
    int role = note_of(self, earlier)->site.role;
    if (role == DTF_NO_ROLE)
        return DTF_NO_REPLICA;
    return role == note_of(self, reader)->site.role ? replica : self->roles.items[role].all.items[0];
}

// Later nodes are made as this instance is.
static void take_place_of(unroller *self, const dtf_node *node, int replica) {
    dtf_expander *expander = &self->expander;
    expander->note = *note_of(self, node);
    expander->note.replica = replica;
    expander->turn = node->id;
    expander->builder.name = node->name;
}

static dtf_placed_value placed_value(unroller *self, dtf_output value, int replica) {
    dtf_placed_value placed = {task_of(self, value.node, replica), .spec = *dtf_output_spec(value)};
    if (placed.task == self->self)
        placed.local = output_of(instance_of(self, value.node, replica), value.port);
    return placed;
}

// --- Edges

static uint64_t trips_key(const dtf_node *node, int replica, int to) {
    return (uint64_t)node->id << 32 | (uint32_t)(replica == DTF_NO_REPLICA ? to : replica);
}

static void add_trip(unroller *self, const dtf_node *node, int replica, trip taken) {
    trip *added = DTF_ARENA_ARRAY(&self->expander.arena, trip, 1);
    *added = taken;
    added->next = dtf_int_map_get(&self->trips, trips_key(node, replica, taken.to));
    dtf_int_map_put(&self->trips, trips_key(node, replica, taken.to), added);
}

static const trip *find_trip(const unroller *self, dtf_output value, int replica, int to) {
    const trip *known = dtf_int_map_get(&self->trips, trips_key(value.node, replica, to));
    while (known && (known->port != value.port || known->to != to))
        known = known->next;
    return known;
}

// Each value goes once to each task that needs it. Gives "none" unless that is this one.
static dtf_output fetch_value(unroller *self, dtf_output value, int replica, int to) {
    int from = task_of(self, value.node, replica);
    if (from != self->self && to != self->self)
        return (dtf_output){0};
    dtf_placed_value placed = placed_value(self, value, replica);
    if (from == to)
        return placed.local;
    const trip *known = find_trip(self, value, replica, to);
    if (known)
        return (dtf_output){known->recv, 0};
    take_place_of(self, value.node, replica);
    dtf_output arrived = dtf_transfer_value(&self->expander, &placed, to);
    add_trip(self, value.node, replica, (trip){value.port, to, .recv = arrived.node});
    return arrived;
}

static void add_instance(unroller *self, const dtf_node *node, int replica, dtf_nodes *after) {
    const instance *made = instance_of(self, node, replica);
    if (made->node)
        dtf_add_with_hops(&self->expander, made->node, after);
    for (int i = 0; i < made->value_count; i++)
        if (made->values[i].node)
            dtf_add_with_hops(&self->expander, made->values[i].node, after);
}

// To come after a node is also to come after those of its values that arrive on this task, so these stand in for word
// of it.
static void wait_for(unroller *self, const dtf_node *earlier, int replica, int to, dtf_nodes *after) {
    int from = task_of(self, earlier, replica);
    if (from == to && to == self->self)
        add_instance(self, earlier, replica, after);
    if (from == to || (from != self->self && to != self->self))
        return;
    bool travels = false;
    for (const trip *known = dtf_int_map_get(&self->trips, trips_key(earlier, replica, to)); known;
         known = known->next) {
        travels |= known->to == to;
        if (known->to == to && known->recv)
            dtf_add_with_hops(&self->expander, known->recv, after);
    }
    if (travels)
        return;
    DTF_AUTO_FREE dtf_nodes done = {0};
    if (from == self->self)
        add_instance(self, earlier, replica, &done);
    take_place_of(self, earlier, replica);
    dtf_node *word = dtf_transfer_word(&self->expander, from, &done, to);
    add_trip(self, earlier, replica, (trip){WORD, to, .recv = word});
    if (word)
        DTF_PUSH(after, word);
}

// --- Nodes

// The replicas whose instance of the node may be on this task, or read something that is.
static const replica_list *replicas_to_visit(const unroller *self, const dtf_node *node) {
    static int none = DTF_NO_REPLICA;
    static const replica_list single = {&none, 1, 1};
    dtf_site site = note_of(self, node)->site;
    if (site.role == DTF_NO_ROLE)
        return &single;
    bool all = site.task == self->self;
    for (int i = 0; i < node->input_count + node->after_count && !all; i++) {
        const dtf_node *earlier = i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count];
        dtf_site from = note_of(self, earlier)->site;
        all = from.task == self->self || (from.task == DTF_OWN_TASK && from.role != site.role);
    }
    return all ? &self->roles.items[site.role].all : &self->roles.items[site.role].here;
}

typedef union {
    dtf_random_params random;
    dtf_nccl_params nccl;
    dtf_edge_params edge;
} own_params;

// A few ops' attributes depend on the replica.
static dtf_node_def define(const unroller *self, const dtf_node *node, int replica, own_params *params) {
    dtf_node_def def = {.op = node->op, .params = params};
    int64_t first_example = replica == DTF_NO_REPLICA ? 0 : self->shared->replicas.items[replica].first_example;
    if (node->op->flags & DTF_OP_RANDOM && first_example) {
        params->random = *(const dtf_random_params *)node->params;
        params->random._key = (int64_t)dtf_random_step_key((uint64_t)params->random._key, first_example);
    } else if (dtf_node_is(node, "NcclJoin")) {
        params->nccl = *(const dtf_nccl_params *)node->params;
        params->nccl.rank = replica;
    } else if (dtf_node_is(node, "Offered")) {
        params->edge = (dtf_edge_params){node->outputs, ((const dtf_offered_params *)node->params)->edge, self->self,
                                         note_of(self, node)->what};
        def.op = self->shared->graph->find_op("Recv");
    } else {
        def = (dtf_node_def){.op = node->op, .attrs = json_incref(node->attrs)};
    }
    return def;
}

static bool is_spliced(const dtf_node *node) {
    return node->op->flags & DTF_OP_COLLECTIVE && ((const dtf_collective_params *)node->params)->spliced;
}

static void copy_node(unroller *self, const dtf_node *node, int replica) {
    int task = task_of(self, node, replica);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < node->input_count; i++) {
        dtf_output input = node->inputs[i];
        int source = source_replica(self, input.node, node, replica);
        DTF_PUSH(&inputs, fetch_value(self, input, source, task));
        if (is_spliced(input.node) && task == self->self && task_of(self, input.node, source) == task)
            for (int term = 1; term < instance_of(self, input.node, source)->value_count; term++)
                DTF_PUSH(&inputs, instance_of(self, input.node, source)->values[term]);
    }
    if (task != self->self)
        return;
    own_params params;
    dtf_node_def def = define(self, node, replica, &params);
    def.inputs = inputs.items;
    def.input_count = (int)inputs.count;
    take_place_of(self, node, replica);
    instance_of(self, node, replica)->node = dtf_expand_node(&self->expander, def);
}

// The collective's input for a role, or NULL if it has none.
static const dtf_output *inputs_of_role(const unroller *self, const dtf_node *collective, int role) {
    for (int i = 0; i < collective->input_count; i += collective->output_count)
        if (note_of(self, collective->inputs[i].node)->site.role == role)
            return &collective->inputs[i];
    return NULL;
}

// The ids of a sparse gradient have usually gone to the table already, for the lookup.
static void reuse_ids(const unroller *self, dtf_output ids, dtf_contribution *from, int to) {
    const trip *known = note_of(self, ids.node)->site.loop ? NULL : find_trip(self, ids, from->replica, to);
    if (known)
        from->values[0] = (dtf_placed_value){to, from->values[0].spec, {known->recv, 0}};
}

static void call_collective(unroller *self, const dtf_node *node, const int *sources, size_t source_count,
                            const int *targets, size_t target_count) {
    DTF_AUTO_FREE DTF_VEC(dtf_contribution) contributions = {0};
    DTF_AUTO_FREE DTF_VEC(dtf_receiver) receivers = {0};
    for (size_t i = 0; i < source_count; i++) {
        dtf_contribution from = {.replica = sources ? sources[i] : (int)i};
        const dtf_output *inputs = inputs_of_role(self, node, self->shared->replicas.items[from.replica].role);
        if (!inputs) {
            self->expander.builder.status = dtf_invalid("a collective lacks the value of a role");
            return;
        }
        for (int which = 0; which < node->output_count; which++)
            from.values[which] = placed_value(self, inputs[which], from.replica);
        if (node->output_count == 2 && target_count == 1)
            reuse_ids(self, inputs[0], &from, task_of(self, node, targets[0]));
        DTF_PUSH(&contributions, from);
    }
    for (size_t i = 0; i < target_count; i++)
        DTF_PUSH(&receivers, (dtf_receiver){task_of(self, node, targets[i]), .replica = targets[i]});
    take_place_of(self, node, DTF_NO_REPLICA);
    dtf_expand_collective(
        &self->expander, &self->collectives,
        &(dtf_collective_call){node, contributions.items, contributions.count, receivers.items, receivers.count});
    DTF_EACH (to, &receivers) {
        instance *made = to->task == self->self ? instance_of(self, node, to->replica) : NULL;
        if (made)
            made->values = DTF_ARENA_ARRAY(&self->expander.arena, dtf_output, to->result.count);
        for (size_t i = 0; made && i < to->result.count; i++)
            made->values[made->value_count++] = to->result.items[i];
        free(to->result.items);
    }
}

static void copy_collective(unroller *self, const dtf_node *node) {
    int role = note_of(self, node)->site.role;
    const replica_list *targets = role == DTF_NO_ROLE ? replicas_to_visit(self, node) : &self->roles.items[role].all;
    if (role == DTF_NO_ROLE || !((const dtf_collective_params *)node->params)->own) {
        call_collective(self, node, NULL, self->shared->replicas.count, targets->items, targets->count);
        return;
    }
    DTF_EACH (replica, replicas_to_visit(self, node))
        if (!self->expander.builder.status)
            call_collective(self, node, replica, 1, replica, 1);
}

static void add_control(unroller *self, const dtf_node *earlier, const dtf_node *node, int replica, dtf_nodes *after) {
    int to = task_of(self, node, replica), role = note_of(self, earlier)->site.role,
        own = note_of(self, node)->site.role;
    bool local_only = dtf_node_is(node, "Barrier");
    if (role != DTF_NO_ROLE && own == DTF_NO_ROLE) {
        const role_members *members = &self->roles.items[role];
        bool all = to == self->self || note_of(self, earlier)->site.task == self->self;
        DTF_EACH (source, all ? &members->all : &members->here)
            wait_for(self, earlier, *source, to, after);
        return;
    }
    int source = source_replica(self, earlier, node, replica);
    if (!local_only || (task_of(self, earlier, source) == to && (role == own || role == DTF_NO_ROLE)))
        wait_for(self, earlier, source, to, after);
}

static int by_id(const void *a, const void *b) {
    const dtf_node *first = *(dtf_node *const *)a, *second = *(dtf_node *const *)b;
    return (first->id > second->id) - (first->id < second->id);
}

// Once all values have found their ways.
static void copy_controls(unroller *self, const dtf_node *node, int replica) {
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = 0; i < node->after_count && !self->expander.builder.status; i++)
        add_control(self, node->after[i], node, replica, &after);
    dtf_node *copy = task_of(self, node, replica) == self->self ? instance_of(self, node, replica)->node : NULL;
    if (!copy || !after.count)
        return;
    qsort(after.items, after.count, sizeof(dtf_node *), by_id);
    size_t distinct = 1;
    DTF_EACH (each, &after)
        if (*each != after.items[distinct - 1])
            after.items[distinct++] = *each;
    after.count = distinct;
    dtf_set_after(&self->expander, copy, &after);
}

// --- The whole routine

static int by_lane_and_turn(const void *a, const void *b, void *context) {
    const dtf_expander *expander = context;
    int first = (*(dtf_node *const *)a)->id, second = (*(dtf_node *const *)b)->id;
    const dtf_node_note *notes = expander->own->notes.items;
    int lanes = dtf_routine_lane_of(expander->own, &notes[first]) - dtf_routine_lane_of(expander->own, &notes[second]);
    int turns = expander->turns.items[first] - expander->turns.items[second];
    return lanes ? lanes : turns ? turns : first - second;
}

static void sort_nodes(dtf_expander *expander) {
    size_t count = expander->turns.count;
    DTF_AUTO_FREE dtf_node **order = DTF_NEW_ARRAY(dtf_node *, count);
    for (size_t id = 0; id < count; id++)
        order[id] = expander->own->graph->nodes.items[id];
    qsort_r(order, count, sizeof(dtf_node *), by_lane_and_turn, expander);
    dtf_routine_reorder(expander->own, order, count);
}

// The tasks that the nodes of a role, or those without one, name; with DTF_OWN_TASK if any is on its replica's.
static void list_named_tasks(const unroller *self, int role, replica_list *tasks) {
    DTF_AUTO_FREE bool *seen = DTF_NEW_ARRAY(bool, self->task_count + 1);
    DTF_EACH (note, &self->shared->notes) {
        if (note->site.role == role && !seen[note->site.task + 1])
            DTF_PUSH(tasks, note->site.task);
        seen[note->site.task + 1] |= note->site.role == role;
    }
}

// `last_lane` holds, for each task, the last lane that it was added to, plus one.
static void join_lane(unroller *self, int number, const replica_list *tasks, int own_task, int *last_lane) {
    dtf_routine *own = self->expander.own;
    bool leads = self->self == own->leader;
    DTF_EACH (named, tasks) {
        int task = *named == DTF_OWN_TASK ? own_task : *named;
        if (last_lane[task] == number + 1 || !(leads || task == self->self))
            continue;
        last_lane[task] = number + 1;
        if (!own->lanes.count || own->lanes.items[own->lanes.count - 1].number != number)
            DTF_PUSH(&own->lanes, (dtf_lane_share){.number = number});
        if (task != self->self)
            DTF_PUSH(&own->lanes.items[own->lanes.count - 1].followers, task);
    }
}

static void list_lanes(unroller *self) {
    DTF_AUTO_FREE int *last_lane = DTF_NEW_ARRAY(int, self->task_count);
    DTF_AUTO_FREE replica_list *named = DTF_NEW_ARRAY(replica_list, self->roles.count + 1);
    for (int role = DTF_NO_ROLE; role < (int)self->roles.count; role++)
        list_named_tasks(self, role, &named[role + 1]);
    join_lane(self, 0, &named[0], DTF_OWN_TASK, last_lane);
    DTF_EACH (replica, &self->shared->replicas)
        join_lane(self, replica->lane, &named[replica->role + 1], replica->task, last_lane);
    for (size_t role = 0; role <= self->roles.count; role++)
        free(named[role].items);
}

static void list_members(unroller *self) {
    dtf_arena *arena = &self->expander.arena;
    self->place_in_role = DTF_ARENA_ARRAY(arena, int, self->shared->replicas.count);
    self->place_here = DTF_ARENA_ARRAY(arena, int, self->shared->replicas.count);
    for (int i = 0; i < (int)self->shared->replicas.count; i++) {
        const dtf_replica *replica = &self->shared->replicas.items[i];
        DTF_PUSH(&self->expander.own->replicas, *replica);
        while (self->roles.count <= (size_t)replica->role)
            DTF_PUSH(&self->roles, (role_members){0});
        role_members *role = &self->roles.items[replica->role];
        self->place_in_role[i] = (int)role->all.count;
        self->place_here[i] = (int)role->here.count;
        DTF_PUSH(&role->all, i);
        if (replica->task == self->self)
            DTF_PUSH(&role->here, i);
    }
}

static dtf_status check_copies(const unroller *self) {
    double nodes = 0, ports = 0;
    DTF_EACH (node, &self->shared->graph->nodes) {
        dtf_site site = note_of(self, *node)->site;
        if (site.role == DTF_NO_ROLE || (site.task != DTF_OWN_TASK && site.task != self->self))
            continue;
        const role_members *role = &self->roles.items[site.role];
        double copies = (double)(site.task == DTF_OWN_TASK ? role->here.count : role->all.count);
        nodes += copies;
        ports += copies * ((*node)->input_count + (*node)->output_count);
    }
    size_t replicas = self->shared->replicas.count;
    return dtf_context(dtf_graph_check_ahead(self->expander.builder.graph, nodes, ports), "with %zu replica%s",
                       replicas, replicas == 1 ? "" : "s");
}

static void copy_all(unroller *self) {
    const dtf_nodes *nodes = &self->shared->graph->nodes;
    const dtf_status *status = &self->expander.builder.status;
    int *own_edges = &self->expander.edges_to[self->self];
    DTF_EACH (node, nodes)
        if (dtf_node_is(*node, "Offered"))
            *own_edges = DTF_MAX(*own_edges, (int)((const dtf_offered_params *)(*node)->params)->edge + 1);
    for (size_t id = 0; id < nodes->count && !*status; id++) {
        if (nodes->items[id]->op->flags & DTF_OP_COLLECTIVE) {
            copy_collective(self, nodes->items[id]);
            continue;
        }
        DTF_EACH (replica, replicas_to_visit(self, nodes->items[id]))
            if (!*status)
                copy_node(self, nodes->items[id], *replica);
    }
    for (size_t id = 0; id < nodes->count && !*status; id++)
        if (nodes->items[id]->after_count)
            DTF_EACH (replica, replicas_to_visit(self, nodes->items[id]))
                if (!*status)
                    copy_controls(self, nodes->items[id], *replica);
    dtf_pace_loops(&self->expander);
}

static void free_unroller(unroller *self) {
    dtf_expander *expander = &self->expander;
    DTF_EACH (role, &self->roles) {
        free(role->all.items);
        free(role->here.items);
    }
    free(self->roles.items);
    dtf_int_map_free(&self->trips);
    dtf_collective_state_free(&self->collectives, self->shared->replicas.count);
    free(expander->turns.items);
    free(expander->traffic.items);
    dtf_int_map_free(&expander->hops);
    dtf_int_map_free(&expander->known_traffic);
    dtf_arena_free(&expander->arena);
}

dtf_status dtf_expand(const dtf_routine *shared, dtf_expansion_place place, dtf_routine *own) {
    *own = (dtf_routine){shared->action,
                         shared->pacing,
                         shared->leader,
                         shared->max_staleness,
                         shared->counter,
                         shared->slicing,
                         .graph = dtf_graph_new(shared->graph->find_op)};
    DTF_CLEANUP(free_unroller)
    unroller self = {{shared, own, place.self, place.cpu_count, .builder.graph = own->graph},
                     shared,
                     place.self,
                     .task_count = place.task_count};
    dtf_arena *arena = &self.expander.arena;
    self.expander.edges_to = DTF_ARENA_ARRAY(arena, int, place.task_count);
    self.expander.edges_from = DTF_ARENA_ARRAY(arena, int, place.task_count);
    self.instances = DTF_ARENA_ARRAY(arena, instance *, shared->graph->nodes.count);
    list_members(&self);
    DTF_TRY(check_copies(&self));
    copy_all(&self);
    DTF_TRY(self.expander.builder.status);
    sort_nodes(&self.expander);
    list_lanes(&self);
    return DTF_OK;
}
