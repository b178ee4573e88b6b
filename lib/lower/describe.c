#include "lower/describe.h"

#include "keyed/records.h"
#include "lower/costs.h"
#include "lower/expand.h"
#include "lower/place_nodes.h"

enum { MOST_WORKERS_IN_FULL = 32, WORKERS_OF_MANY = 2 };

typedef struct {
    const dtf_program *program;
    const dtf_routine *routine;
    dtf_detail detail;
    FILE *file; // if set, the nodes go there
    size_t json_flags, nodes_written;
    bool *listed; // by task
    json_t *nodes, *edges;
    int64_t added_nodes;
    dtf_map texts; // each is made JSON only once
    json_t *held;
    dtf_map names; // that are taken
    dtf_arena arena;
} describer;

// `text` outlasts the describer.
static json_t *shared_text(describer *self, const char *text) {
    json_t *known = dtf_map_get(&self->texts, text);
    if (!known) {
        json_array_append_new(self->held, known = json_string(text));
        dtf_map_put(&self->texts, json_string_value(known), known);
    }
    return known;
}

static const char *device_name(const describer *self, int device) {
    return self->program->topology->devices.items[device].name;
}

// Takes over `inputs`.
static void add_entry(describer *self, const char *name, const char *op, const char *label, int device, const char *why,
                      const char *kind, json_t *inputs) {
    json_auto_t *entry =
        json_pack("{s:O, s:O, s:O, s:O, s:O, s:O, s:o}", "name", shared_text(self, name), "op", shared_text(self, op),
                  "device", shared_text(self, device_name(self, device)), "why", shared_text(self, why), "kind",
                  shared_text(self, kind), "label", shared_text(self, label), "inputs", inputs);
    if (!self->file) {
        json_array_append(self->nodes, entry);
        return;
    }
    DTF_AUTO_FREE char *text = json_dumps(entry, self->json_flags);
    (void)fprintf(self->file, "%s%s", self->nodes_written++ ? "," : "", text ? text : "null");
}

// --- The file's nodes

static void add_variable(describer *self, const dtf_placed_variable *variable, const dtf_placed_worker *first) {
    const dtf_placement *placement = &self->program->placement;
    const char *label = variable->node->name;
    for (const dtf_variable_part *part = variable->parts; part < variable->parts + variable->part_count; part++)
        add_entry(self, part->name, variable->node->op->name, label,
                  variable->mirrored ? dtf_placement_device(placement, variable->node, first->first_device)
                                     : part->device,
                  part->why, "variable", json_array());
    int copies = 0;
    for (const dtf_placed_worker *worker = first + 1; variable->mirrored && self->detail == DTF_DESCRIBE_ALL &&
                                                      worker < placement->workers + placement->worker_count;
         worker++) {
        if (!self->listed[worker->task] || !self->program->tasks[worker->task].is_copy)
            continue;
        DTF_AUTO_FREE char *name = dtf_format("replica_%d/%s", ++copies, label);
        add_entry(self, name, variable->node->op->name, label,
                  dtf_placement_device(placement, variable->node, worker->first_device), variable->parts[0].why,
                  "replica", json_array());
    }
}

// A variable stands for its parts, a composite's parts for what they read, and a bare number for nothing.
// Parts may share parts, so each is followed only once.
static void add_user_inputs(describer *self, const dtf_node *node, dtf_int_map *followed, json_t *names) {
    for (int i = 0; i < node->input_count + node->after_count; i++) {
        const dtf_node *input = i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count];
        const dtf_placed_variable *variable = dtf_placement_variable(&self->program->placement, input);
        bool gives_size = i < node->input_count && dtf_input_in_mask(node->op->shape_only, i);
        if ((gives_size && (i > 0 || !node->written)) || dtf_int_map_get(followed, (uint64_t)input->id))
            continue;
        for (int part = 0; variable && part < variable->part_count; part++)
            json_array_append(names, shared_text(self, variable->parts[part].name));
        if (!variable && input->written) {
            json_array_append(names, shared_text(self, input->name));
        } else if (!variable) {
            dtf_int_map_put(followed, (uint64_t)input->id, names);
            add_user_inputs(self, input, followed, names);
        }
    }
}

// All of them, also those that this routine does not run.
static void add_user_nodes(describer *self) {
    const dtf_placement *placement = &self->program->placement;
    const dtf_placed_worker *first = placement->workers;
    while (first->task != self->routine->replicas.items[0].task)
        first++;
    DTF_EACH (each, &self->program->job->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_placed_variable *variable = dtf_placement_variable(placement, node);
        if (variable)
            add_variable(self, variable, first);
        if (variable || !node->written)
            continue;
        json_t *inputs = json_array();
        DTF_CLEANUP(dtf_int_map_free) dtf_int_map followed = {0};
        add_user_inputs(self, node, &followed, inputs);
        add_entry(self, node->name, dtf_node_op_name(node), node->name,
                  dtf_placement_device(placement, node, first->first_device), dtf_placement_why(placement, node),
                  "user", inputs);
    }
}

// --- A task's nodes

static const char *end_of_edge(describer *self, const char *op, int64_t from, int64_t to, int64_t edge) {
    return dtf_arena_format(&self->arena, "edge_%d_%d_%d/%s", (int)from, (int)to, (int)edge, op);
}

static bool is_taken(const describer *self, const char *name) {
    return dtf_map_get(&self->names, name) || dtf_graph_find(self->program->job->graph, name);
}

// The first copy of a file's node has that node's name, and is not listed again.
static const char *name_node(describer *self, const dtf_node *node, const dtf_node_note *note, int task) {
    const dtf_edge_params *edge = node->params;
    if (dtf_node_is(node, "Send"))
        return end_of_edge(self, "Send", task, edge->task, edge->edge);
    if (dtf_node_is(node, "Recv"))
        return end_of_edge(self, "Recv", edge->task, task, edge->edge);
    int copy = DTF_MAX(note->replica, 0) * DTF_MAX(note->site.towers, 1) + note->site.tower;
    const char *label = node->name ? node->name : "dtf";
    if (note->kind == DTF_NODE_USER && !copy)
        return label;
    dtf_phrase prefix = {""};
    if (copy)
        (void)snprintf(prefix.chars, sizeof prefix.chars, "replica_%d/", copy);
    const char *wanted =
        note->kind == DTF_NODE_USER
            ? dtf_arena_format(&self->arena, "%s%s", prefix.chars, label)
            : dtf_arena_format(&self->arena, "%s%s%s/%s", prefix.chars,
                               note->kind == DTF_NODE_GRADIENT ? "gradients/" : "", label, node->op->name);
    const char *name = wanted;
    // Starting at the count keeps this quick when many nodes want one name.
    for (size_t suffix = self->names.count; is_taken(self, name); suffix++)
        name = dtf_arena_format(&self->arena, "%s_%zu", wanted, suffix);
    dtf_map_put(&self->names, name, self);
    return name;
}

static bool is_transfer(const dtf_node *node) {
    return dtf_node_is(node, "Send") || dtf_node_is(node, "Recv");
}

static void add_made_node(describer *self, const dtf_node *node, const dtf_node_note *note, int task,
                          const char *const *names) {
    static const char *const kinds[] = {
        [DTF_NODE_RUNTIME] = "runtime", [DTF_NODE_USER] = "replica", [DTF_NODE_GRADIENT] = "gradient"};
    json_t *inputs = json_array();
    for (int i = 0; i < node->input_count + node->after_count; i++) {
        const char *name =
            names[(i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count])->id];
        if (name)
            json_array_append(inputs, shared_text(self, name));
    }
    const dtf_edge_params *edge = node->params;
    if (dtf_node_is(node, "Recv"))
        json_array_append(inputs, shared_text(self, end_of_edge(self, "Send", edge->task, task, edge->edge)));
    const dtf_node *copied = note->kind == DTF_NODE_USER ? dtf_graph_find(self->program->job->graph, node->name) : NULL;
    const char *why = copied                            ? dtf_placement_why(&self->program->placement, copied)
                      : note->kind == DTF_NODE_GRADIENT ? "with its forward node"
                                                        : "where its work is";
    add_entry(self, names[node->id], copied ? dtf_node_op_name(copied) : node->op->name, dtf_node_label(node),
              dtf_host_of(self->program, task) + note->site.device, why, kinds[note->kind], inputs);
}

static void add_made_nodes(describer *self, const dtf_routine *own, int task) {
    DTF_AUTO_FREE const char **names = DTF_NEW_ARRAY(const char *, own->notes.count);
    DTF_EACH (each, &own->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_node_note *note = &own->notes.items[node->id];
        bool is_first_copy = note->kind == DTF_NODE_USER && note->replica <= 0 && !note->site.tower;
        if (is_transfer(node) && !self->listed[((const dtf_edge_params *)node->params)->task])
            continue;
        self->added_nodes += !is_first_copy;
        if (self->detail == DTF_DESCRIBE_ALL)
            names[node->id] = name_node(self, node, note, task);
        if (self->detail == DTF_DESCRIBE_ALL && !is_first_copy)
            add_made_node(self, node, note, task, names);
    }
}

// Within a task, the Recv comes right after its Send.
static void add_edges(describer *self, const dtf_routine *own, int task) {
    DTF_EACH (each, &own->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_node_note *note = &own->notes.items[node->id];
        int to = dtf_node_is(node, "Send") ? (int)((const dtf_edge_params *)node->params)->task : -1;
        if (to < 0 || !self->listed[to])
            continue;
        DTF_AUTO_FREE char *quoted = dtf_format("\"%s\"", dtf_node_label(node));
        int host = dtf_host_of(self->program, to);
        json_array_append_new(
            self->edges,
            json_pack("{s:O, s:O, s:O, s:s, s:I, s:b}", "from",
                      shared_text(self, device_name(self, dtf_host_of(self->program, task) + note->site.device)), "to",
                      shared_text(self, device_name(self, to == task ? host + note[1].site.device : host)), "tensor",
                      shared_text(self, dtf_node_label(node)), "what", note->what ? note->what : quoted, "bytes",
                      (json_int_t)(node->input_count ? dtf_spec_bytes(dtf_input_spec(node, 0)) : 0), "once",
                      note->once));
    }
}

static dtf_task_costs add_task(describer *self, int task) {
    const dtf_program *program = self->program;
    DTF_CLEANUP(dtf_routine_free) dtf_routine own = {0};
    dtf_status status =
        dtf_expand(self->routine, (dtf_expansion_place){task, program->task_count, dtf_cpu_count(program, task)}, &own);
    if (status) { // the task will say so when it is registered
        dtf_status_free(status);
        return (dtf_task_costs){0};
    }
    add_made_nodes(self, &own, task);
    add_edges(self, &own, task);
    return dtf_measure_costs(&own, task);
}

static json_t *task_json(const dtf_program *program, int task, dtf_task_costs costs) {
    int64_t stored[DTF_STORED_ROLE_COUNT] = {0};
    DTF_EACH (tensor, &program->tasks[task].stored) {
        stored[tensor->role] += dtf_spec_bytes(&tensor->spec);
        costs.peak_bytes += dtf_spec_bytes(&tensor->spec);
    }
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:I}", "name", program->topology->tasks.items[task].name,
                     "variable_bytes", (json_int_t)stored[DTF_STORED_VARIABLE], "slot_bytes",
                     (json_int_t)stored[DTF_STORED_SLOT], "memory_bytes", (json_int_t)costs.peak_bytes,
                     "bytes_per_step", (json_int_t)costs.bytes_sent, "bytes_received_per_step",
                     (json_int_t)costs.bytes_received);
}

static json_t *add_tasks(describer *self) {
    const dtf_program *program = self->program;
    json_t *tasks = json_array();
    DTF_AUTO_FREE dtf_task_costs *costs = DTF_NEW_ARRAY(dtf_task_costs, program->task_count);
    DTF_AUTO_FREE dtf_task_costs *of_role = DTF_NEW_ARRAY(dtf_task_costs, self->routine->replicas.count);
    for (int task = 0; task < program->task_count; task++)
        if (self->listed[task] && program->tasks[task].takes_part)
            costs[task] = add_task(self, task);
    DTF_EACH (replica, &self->routine->replicas) {
        if (self->listed[replica->task])
            of_role[replica->role] = costs[replica->task];
        costs[replica->task] = of_role[replica->role];
    }
    for (int task = 0; task < program->task_count; task++)
        json_array_append_new(tasks, task_json(program, task, costs[task]));
    return tasks;
}

// A row's bytes include its key, age and slots.
static json_t *list_tables(const describer *self) {
    const dtf_program *program = self->program;
    json_t *parts = json_array();
    for (int task = 0; task < program->task_count; task++)
        DTF_EACH (stored, &program->tasks[task].stored)
            if (self->listed[task] && dtf_stored_is_table(stored) && dtf_stored_is_state(stored))
                json_array_append_new(
                    parts, json_pack("{s:s, s:s, s:i, s:s, s:I}", "name", stored->name, "container", stored->container,
                                     "part", stored->table.part, "task", program->topology->tasks.items[task].name,
                                     "row_bytes", (json_int_t)dtf_keyed_record_bytes(&stored->table, DTF_KEYED_ROWS)));
    return parts;
}

// Returns how many workers are left out.
static int choose_tasks(describer *self) {
    const dtf_routine *routine = self->routine;
    DTF_AUTO_FREE int *seen = DTF_NEW_ARRAY(int, routine->replicas.count);
    int left_out = 0;
    for (int task = 0; task < self->program->task_count; task++)
        self->listed[task] = true;
    DTF_EACH (replica, &routine->replicas) {
        if (self->program->placement.worker_count > MOST_WORKERS_IN_FULL && self->listed[replica->task] &&
            ++seen[replica->role] > WORKERS_OF_MANY &&
            replica - routine->replicas.items < self->program->placement.worker_count) {
            self->listed[replica->task] = false;
            left_out++;
        }
    }
    return left_out;
}

static json_t *describe(const dtf_program *program, dtf_detail detail, FILE *file, size_t json_flags) {
    describer self = {program,
                      program->routines.items,
                      detail,
                      file,
                      json_flags,
                      .nodes = file ? NULL : json_array(),
                      .edges = json_array(),
                      .held = json_array()};
    self.listed = DTF_ARENA_ARRAY(&self.arena, bool, program->task_count);
    int left_out = choose_tasks(&self);
    add_user_nodes(&self);
    json_t *tasks = detail == DTF_DESCRIBE_MODEL ? json_array() : add_tasks(&self);
    json_t *warnings = json_array(), *collectives = json_array(), *tables = list_tables(&self);
    DTF_EACH (warning, &program->warnings)
        json_array_append_new(warnings, json_string(*warning));
    DTF_EACH (note, &program->collectives)
        json_array_append_new(collectives,
                              json_pack("{s:s, s:s, s:I, s:s, s:s}", "kind", note->kind, "tensor", note->tensor,
                                        "bytes", (json_int_t)note->bytes, "to", note->to, "why", note->why));
    dtf_map_free(&self.texts);
    dtf_map_free(&self.names);
    json_decref(self.held);
    dtf_arena_free(&self.arena);
    return json_pack("{s:s, s:s, s:I, s:I, s:i, s:b, s:i, s:I, s:o, s:o*, s:o, s:o, s:o, s:o}", "mode",
                     dtf_mode_names[program->mode], "action", dtf_action_names[program->action], "replicas",
                     (json_int_t)program->replicas, "slices", (json_int_t)self.routine->slicing.slices, "passes",
                     program->passes, "keeps_slices", program->keeps_slices, "workers_left_out", left_out,
                     "added_nodes", (json_int_t)self.added_nodes, "warnings", warnings, "nodes", self.nodes,
                     "collectives", collectives, "edges", self.edges, "tasks", tasks, "tables", tables);
}

double dtf_description_bytes(const dtf_program *program) {
    enum { FORMS = 3 }; // a task's expansion, the document and its text
    const dtf_routine *routine = program->routines.items;
    int workers = DTF_MAX(program->placement.worker_count, MOST_WORKERS_IN_FULL);
    double replicas = (double)routine->replicas.count * MOST_WORKERS_IN_FULL / workers;
    return FORMS * routine->graph->growth.bytes * DTF_MAX(replicas, 1);
}

json_t *dtf_program_describe(const dtf_program *program, dtf_detail detail) {
    return describe(program, detail, NULL, 0);
}

void dtf_program_write_description(const dtf_program *program, FILE *file, size_t json_flags) {
    (void)fputs("{\"nodes\":[", file);
    json_auto_t *rest = describe(program, DTF_DESCRIBE_ALL, file, json_flags);
    (void)fputs("],", file);
    json_dumpf(rest, file, json_flags | JSON_EMBED);
    (void)fputs("}\n", file);
}
