#include "protocol/registration.h"

#include <limits.h>
#include <string.h>

#include "base/headroom.h"
#include "base/json.h"
#include "ops/ops.h"
#include "protocol/table.h"

enum { MOST_LANES = 1 << 20, MOST_DEVICES = 1 << 12, MOST_STORED = 16 * 1000 * 1000 };

// --- Stored tensors

static void put_spec(dtf_table_writer *table, const dtf_spec *spec) {
    dtf_table_put(table, spec->dtype);
    dtf_table_put(table, spec->text_width);
    dtf_table_put(table, spec->shape.rank);
    for (int axis = 0; axis < spec->shape.rank; axis++)
        dtf_table_put(table, spec->shape.dims[axis]);
}

static dtf_spec get_spec(dtf_table_reader *table) {
    dtf_spec spec = {.dtype = (dtf_dtype)dtf_table_get(table, 0, DTF_STRING)};
    spec.text_width = (int)dtf_table_get(table, 0, INT_MAX);
    spec.shape.rank = (int)dtf_table_get(table, 0, DTF_MAX_RANK);
    for (int axis = 0; axis < spec.shape.rank; axis++)
        spec.shape.dims[axis] = dtf_table_get(table, 0, DTF_MAX_TENSOR_BYTES);
    return spec;
}

static void put_form(dtf_table_writer *table, const dtf_keyed_form *form) {
    dtf_table_put(table, form->dim);
    if (!form->dim)
        return;
    const int64_t row[] = {form->ttl, form->part, form->parts, form->slot_count};
    for (size_t i = 0; i < DTF_COUNT(row); i++)
        dtf_table_put(table, row[i]);
    for (int i = 0; i < form->slot_count; i++) {
        uint32_t bits;
        memcpy(&bits, &form->slots[i].initial, sizeof bits);
        dtf_table_put_text(table, form->slots[i].name);
        dtf_table_put(table, bits);
        dtf_table_put(table, form->slots[i].copies_row);
    }
}

json_t *dtf_stored_to_json(const dtf_stored_list *list) {
    dtf_table_writer table = {0};
    DTF_EACH (stored, list) {
        dtf_table_put(&table, stored->role);
        dtf_table_put(&table, stored->device);
        dtf_table_put_text(&table, dtf_stored_is_of_variable(stored) ? stored->variable : stored->name);
        dtf_table_put_text(&table, stored->slot);
        dtf_table_put_text(&table, stored->container);
        dtf_table_put_value(&table, stored->init);
        dtf_table_put(&table, (int64_t)stored->init_key);
        put_spec(&table, &stored->whole);
        dtf_table_put(&table, stored->first_row);
        dtf_table_put(&table, dtf_spec_rows(&stored->spec));
        put_form(&table, &stored->table);
        dtf_table_end_row(&table);
    }
    return dtf_table_finish(&table);
}

static const char *get_text_or_nothing(dtf_table_reader *table) {
    const char *text = dtf_table_get_text(table);
    return text ? text : "";
}

static void get_form(dtf_table_reader *table, dtf_stored *stored) {
    dtf_keyed_form *form = &stored->table;
    form->dim = dtf_table_get(table, 0, DTF_KEYED_WIDEST_ROW);
    if (!form->dim)
        return;
    form->ttl = dtf_table_get(table, 0, DTF_KEYED_LONGEST_TTL);
    form->part = (int)dtf_table_get(table, 0, INT_MAX);
    form->parts = (int)dtf_table_get(table, 1, INT_MAX);
    form->slot_count = (int)dtf_table_get(table, 0, DTF_KEYED_MOST_SLOTS);
    for (int i = 0; i < form->slot_count; i++) {
        snprintf(form->slots[i].name, sizeof form->slots[i].name, "%s", get_text_or_nothing(table));
        uint32_t bits = (uint32_t)dtf_table_get(table, 0, UINT32_MAX);
        memcpy(&form->slots[i].initial, &bits, sizeof bits);
        form->slots[i].copies_row = dtf_table_get(table, 0, 1);
    }
    if (!table->status)
        table->status = dtf_keyed_form_check(form);
    if (!table->status && (!dtf_stored_is_of_variable(stored) || stored->whole.dtype != DTF_FLOAT32 ||
                           !dtf_shape_equal(&stored->whole.shape, &(dtf_shape){2, {0, form->dim}})))
        table->status = dtf_invalid("a table is a variable of float32 [0, dim]");
}

dtf_status dtf_stored_from_json(const json_t *json, int device_count, dtf_arena *arena, dtf_stored_list *list) {
    // What a task takes to keep one, apart from its values.
    enum { TENSOR_BYTES = 1900, TABLE_BYTES = 12000, NAME_COPIES = 6 };
    dtf_growth growth = {0};
    dtf_table_reader table = dtf_table_open(json);
    while (dtf_table_has_row(&table)) {
        if (list->count == MOST_STORED)
            return dtf_invalid("a task stores at most %d tensors", MOST_STORED);
        dtf_stored stored = {.role = (dtf_stored_role)dtf_table_get(&table, 0, DTF_STORED_ROLE_COUNT - 1)};
        stored.device = (int)dtf_table_get(&table, 0, device_count - 1);
        stored.variable = stored.name = get_text_or_nothing(&table);
        stored.slot = get_text_or_nothing(&table);
        stored.container = get_text_or_nothing(&table);
        stored.init = dtf_table_get_value(&table, &(size_t){0});
        stored.init_key = (uint64_t)dtf_table_get(&table, INT64_MIN, INT64_MAX);
        stored.spec = stored.whole = get_spec(&table);
        stored.first_row = dtf_table_get(&table, 0, dtf_spec_rows(&stored.whole));
        int64_t rows = dtf_table_get(&table, 0, dtf_spec_rows(&stored.whole) - stored.first_row);
        stored.spec.shape.dims[0] = stored.spec.shape.rank ? rows : 0;
        get_form(&table, &stored);
        if (!table.status)
            table.status = dtf_spec_check(&stored.whole);
        size_t names = strlen(stored.variable) + strlen(stored.slot) + strlen(stored.container);
        size_t bytes = (dtf_stored_is_table(&stored) ? TABLE_BYTES : TENSOR_BYTES) + NAME_COPIES * names;
        if (!table.status)
            table.status = dtf_grow(&growth, (double)bytes, "the variables' partitions");
        dtf_stored_add(list, stored, arena);
    }
    return dtf_context(table.status, "stored tensor %zu", list->count);
}

// --- Routines

static json_t *replicas_to_json(const dtf_routine *routine) {
    dtf_table_writer table = {0};
    DTF_EACH (replica, &routine->replicas) {
        const int64_t row[] = {replica->task,         replica->role,         replica->lane,
                               replica->slices.first, replica->slices.count, replica->first_example};
        for (size_t i = 0; i < DTF_COUNT(row); i++)
            dtf_table_put(&table, row[i]);
        dtf_table_end_row(&table);
    }
    return dtf_table_finish(&table);
}

// Roles are numbered in the order in which they first occur.
static dtf_status read_replicas(const json_t *json, int task_count, dtf_routine *routine, int *role_count) {
    dtf_table_reader table = dtf_table_open(json);
    int64_t slices = routine->slicing.slices;
    while (dtf_table_has_row(&table) && routine->replicas.count < MOST_LANES) {
        dtf_replica replica = {.task = (int)dtf_table_get(&table, 0, task_count - 1)};
        replica.role = (int)dtf_table_get(&table, 0, *role_count);
        replica.lane = (int)dtf_table_get(&table, 0, MOST_LANES - 1);
        replica.slices.first = dtf_table_get(&table, 0, slices - 1);
        replica.slices.count = dtf_table_get(&table, 1, slices - replica.slices.first);
        replica.first_example = dtf_table_get(&table, 0, DTF_MAX_TENSOR_BYTES);
        *role_count = DTF_MAX(*role_count, replica.role + 1);
        DTF_PUSH(&routine->replicas, replica);
    }
    DTF_TRY_IN(table.status, "\"replicas\"");
    return *table.next || !*role_count ? dtf_invalid("expected 1 to %d replicas", MOST_LANES) : DTF_OK;
}

static json_t *nodes_to_json(const dtf_routine *routine) {
    dtf_table_writer table = {0};
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_node_note *note = &routine->notes.items[node->id];
        dtf_table_put_text(&table, node->op->name);
        dtf_table_put_value(&table, node->attrs);
        dtf_table_put_text(&table, node->name);
        dtf_table_put_text(&table, note->what);
        const int64_t row[] = {note->site.role,   note->site.task,   note->site.device, note->site.loop,
                               note->site.towers, note->site.tower,  note->stored,      note->kind,
                               note->once,        node->input_count, node->after_count};
        for (size_t i = 0; i < DTF_COUNT(row); i++)
            dtf_table_put(&table, row[i]);
        for (int i = 0; i < node->input_count; i++) {
            dtf_table_put(&table, node->id - node->inputs[i].node->id);
            dtf_table_put(&table, node->inputs[i].port);
        }
        for (int i = 0; i < node->after_count; i++)
            dtf_table_put(&table, node->id - node->after[i]->id);
        dtf_table_end_row(&table);
    }
    return dtf_table_finish(&table);
}

typedef struct {
    dtf_table_reader table;
    dtf_routine *routine;
    int task_count, role_count;
    dtf_arena *arena;
    const char **copies; // of the texts among the values, by their place
} node_reader;

static const char *get_own_text(node_reader *self) {
    size_t place;
    const char *text = json_string_value(dtf_table_get_value(&self->table, &place));
    if (text && !self->copies[place])
        self->copies[place] = dtf_arena_strdup(self->arena, text);
    return self->copies[place];
}

static dtf_node *get_earlier(node_reader *self) {
    const dtf_nodes *nodes = &self->routine->graph->nodes;
    size_t distance = (size_t)dtf_table_get(&self->table, 1, (int64_t)nodes->count);
    return self->table.status ? NULL : nodes->items[nodes->count - distance];
}

static dtf_site get_site(node_reader *self) {
    dtf_table_reader *table = &self->table;
    dtf_site site = {.role = (int)dtf_table_get(table, DTF_NO_ROLE, self->role_count - 1)};
    bool single = site.role == DTF_NO_ROLE;
    site.task = (int)dtf_table_get(table, single ? 0 : DTF_OWN_TASK, self->task_count - 1);
    site.device = (int)dtf_table_get(table, 0, MOST_DEVICES - 1);
    site.loop = (int)dtf_table_get(table, 0, single ? 0 : DTF_MAX_ROUTINE_NODES);
    site.towers = (short)dtf_table_get(table, 0, MOST_DEVICES);
    site.tower = (short)dtf_table_get(table, 0, DTF_MAX(site.towers, 1) - 1);
    return site;
}

static dtf_status read_node(node_reader *self) {
    dtf_table_reader *table = &self->table;
    const char *op = get_text_or_nothing(table);
    dtf_node_def def = {.op = dtf_op_find(op), .attrs = dtf_table_get_value(table, &(size_t){0})};
    def.name = get_own_text(self);
    dtf_node_note note = {.what = get_own_text(self)};
    note.site = get_site(self);
    note.stored = (int)dtf_table_get(table, 0, MOST_STORED);
    note.kind = (dtf_node_kind)dtf_table_get(table, 0, DTF_NODE_GRADIENT);
    note.once = dtf_table_get(table, 0, !note.site.loop);
    def.input_count = (int)dtf_table_get(table, 0, DTF_MAX_ROUTINE_NODES);
    def.after_count = (int)dtf_table_get(table, 0, 4 * (int64_t)DTF_MAX_ROUTINE_NODES);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_AUTO_FREE dtf_nodes after = {0};
    for (int i = 0; i < def.input_count && !table->status; i++) {
        dtf_node *earlier = get_earlier(self);
        DTF_PUSH(&inputs, (dtf_output){earlier, (int)dtf_table_get(table, 0, INT_MAX)});
    }
    for (int i = 0; i < def.after_count && !table->status; i++)
        DTF_PUSH(&after, get_earlier(self));
    if (table->status)
        return DTF_OK;
    if (!def.op || def.op->compose)
        return dtf_invalid("this build has no op \"%s\"", op);
    def.inputs = inputs.items;
    def.after = after.items;
    dtf_node *node;
    DTF_TRY(dtf_graph_add(self->routine->graph, &def, &node));
    DTF_PUSH(&self->routine->notes, note);
    for (int i = 0; i < node->output_count; i++)
        if (dtf_shape_count(&node->outputs[i].shape) < 0)
            return dtf_invalid("the size of %s is not known", dtf_spec_text(&node->outputs[i]).chars);
    return DTF_OK;
}

static dtf_status read_nodes(node_reader *self) {
    DTF_AUTO_FREE const char **copies = DTF_NEW_ARRAY(const char *, json_array_size(self->table.values) + 1);
    self->copies = copies;
    while (dtf_table_has_row(&self->table)) {
        if (self->routine->notes.count == DTF_MAX_ROUTINE_NODES)
            return dtf_invalid("it has more nodes than the limit of %d", DTF_MAX_ROUTINE_NODES);
        DTF_TRY(read_node(self));
    }
    dtf_graph_finish(self->routine->graph);
    return dtf_context(self->table.status, "node %zu", self->routine->notes.count);
}

json_t *dtf_routine_to_json(const dtf_routine *routine) {
    const dtf_slicing *slicing = &routine->slicing;
    return json_pack("{s:s, s:s, s:i, s:I, s:s*, s:I, s:I, s:I, s:I, s:o, s:o}", "name",
                     dtf_action_names[routine->action], "pacing", dtf_pacing_names[routine->pacing], "leader",
                     routine->leader, "max_staleness", (json_int_t)routine->max_staleness, "counter", routine->counter,
                     "examples", (json_int_t)slicing->examples, "slices", (json_int_t)slicing->slices, "size",
                     (json_int_t)slicing->size, "stride", (json_int_t)slicing->stride, "replicas",
                     replicas_to_json(routine), "nodes", nodes_to_json(routine));
}

typedef struct {
    dtf_action name;
    dtf_pacing pacing;
    int64_t leader, max_staleness, examples, slices, size, stride;
    const char *counter;
    json_t *replicas, *nodes;
} written_routine;

#define NEEDED(member, kind) DTF_FIELD(written_routine, member, kind), .required = true

static const dtf_field routine_fields[] = {
    {NEEDED(name, CHOICE), .choices = dtf_action_names},
    {NEEDED(pacing, CHOICE), .choices = dtf_pacing_names},
    {NEEDED(leader, INT), .max = INT_MAX},
    {NEEDED(max_staleness, INT)},
    {DTF_FIELD(written_routine, counter, STRING)},
    {NEEDED(examples, INT), .min = 1, .max = DTF_MAX_TENSOR_BYTES},
    {NEEDED(slices, INT), .min = 1, .max = INT_MAX},
    {NEEDED(size, INT), .max = INT_MAX},
    {NEEDED(stride, INT), .max = DTF_MAX_TENSOR_BYTES},
    {NEEDED(replicas, JSON)},
    {NEEDED(nodes, JSON)},
    {0},
};

dtf_status dtf_routine_from_json(json_t *json, int task_count, dtf_arena *arena, dtf_routine *routine) {
    written_routine written = {0};
    *routine = (dtf_routine){.graph = dtf_graph_new(dtf_op_find)};
    DTF_TRY(dtf_fields_parse(routine_fields, json, &written));
    if (written.leader >= task_count ||
        (written.size && written.slices != dtf_ceil_div(written.examples, written.size)))
        return dtf_invalid("its leader is no task, or its slices do not make up its batch");
    routine->action = written.name;
    routine->pacing = written.pacing;
    routine->leader = (int)written.leader;
    routine->max_staleness = written.max_staleness;
    routine->counter = written.counter ? dtf_arena_strdup(arena, written.counter) : NULL;
    routine->slicing = (dtf_slicing){written.examples, written.slices, written.size, written.stride};
    node_reader reader = {.routine = routine, .task_count = task_count, .arena = arena};
    DTF_TRY(read_replicas(written.replicas, task_count, routine, &reader.role_count));
    reader.table = dtf_table_open(written.nodes);
    return read_nodes(&reader);
}
