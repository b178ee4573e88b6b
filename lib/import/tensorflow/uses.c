#include "import/tensorflow/uses.h"

#include <string.h>

#include "import/tensorflow/course.h"
#include "import/tensorflow/ends.h"
#include "import/tensorflow/scope.h"

enum { LONGEST_CHAIN = 100 };

typedef struct {
    const dtf_tf_model *model;
    const bool *of_saver; // by vertex of the main graph
    dtf_int_map by_body;
    dtf_arena arena;
} finder;

typedef DTF_VEC(const dtf_tf_vertex *) vertices;

bool dtf_tf_is_variable(const dtf_tf_vertex *vertex) {
    return vertex && dtf_tf_is_among(vertex->op, "Variable VariableV2 VarHandleOp");
}

static dtf_tf_edge traced(dtf_tf_edge edge, const char *ops) {
    for (int i = 0; i < LONGEST_CHAIN && edge.vertex->input_count && dtf_tf_is_among(edge.vertex->op, ops); i++)
        edge = edge.vertex->inputs[0];
    return edge;
}

#define PASSING "Identity RefIdentity Switch RefSwitch Enter RefEnter"

dtf_tf_edge dtf_tf_passed_from(const dtf_tf_vertex *vertex, int input) {
    return vertex && input < vertex->input_count ? traced(vertex->inputs[input], PASSING) : (dtf_tf_edge){0};
}

const Tf__Tensor *dtf_tf_tensor_of(const dtf_tf_vertex *vertex) {
    const Tf__Value *value = dtf_tf_is(vertex, "Const") ? dtf_tf_find_attribute(vertex->proto, "value") : NULL;
    return value && value->kind_case == TF__VALUE__KIND_TENSOR ? value->tensor : NULL;
}

// Each function that the node's attributes name, in turn; then NULL.
static const dtf_tf_body *next_callee(const dtf_tf_model *model, const dtf_tf_vertex *vertex, size_t at[2]) {
    for (; at[0] < vertex->proto->n_attributes; at[0]++, at[1] = 0) {
        const Tf__Value *value = vertex->proto->attributes[at[0]]->value;
        bool is_one = value && value->kind_case == TF__VALUE__KIND_FUNCTION;
        size_t count = value && value->kind_case == TF__VALUE__KIND_LIST ? value->list->n_functions : is_one;
        while (at[1] < count) {
            const char *name = (is_one ? value->function : value->list->functions[at[1]])->name;
            const dtf_tf_body *body = dtf_map_get(&model->bodies.functions, name);
            at[1]++;
            if (body)
                return body;
        }
    }
    return NULL;
}

// --- Writes

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_named_after(const dtf_tf_vertex *assignment, const dtf_tf_vertex *variable) {
    return starts_with(assignment->name, variable->name) &&
           dtf_tf_is_among(assignment->name + strlen(variable->name), "/Assign /AssignVariableOp");
}

static void note_write(const dtf_tf_vertex *vertex, bool of_saver, dtf_tf_use *uses) {
    const dtf_tf_vertex *target = dtf_tf_passed_from(vertex, 0).vertex;
    if (!target)
        return;
    bool replaces = dtf_tf_is_among(vertex->op, "Assign AssignVariableOp");
    dtf_tf_edge source =
        vertex->input_count > 1 ? traced(vertex->inputs[1], PASSING " Reshape Cast") : (dtf_tf_edge){0};
    if (replaces && is_named_after(vertex, target))
        uses[target->index].initializer = vertex;
    else if (!replaces || !source.vertex || !starts_with(source.vertex->op, "Restore"))
        uses[target->index].is_assigned = true;
    else if (of_saver && dtf_tf_is(source.vertex, "RestoreV2"))
        uses[target->index].restored = source;
}

static bool writes(const char *op) {
    return strstr(op, "Assign") || starts_with(op, "ResourceScatter") ||
           (starts_with(op, "Scatter") && strcmp(op, "ScatterNd") != 0) ||
           dtf_tf_is_among(op, "CountUpTo ResourceCountUpTo RngSkip RngReadAndSkip");
}

static dtf_tf_use *uses_in(finder *self, const dtf_tf_body *body, int depth);

// A function's arguments are the last inputs of its caller.
static void note_call(finder *self, const dtf_tf_vertex *vertex, bool of_saver, int depth, dtf_tf_use *uses) {
    size_t at[2] = {0};
    for (const dtf_tf_body *callee; (callee = next_callee(self->model, vertex, at));) {
        int first = vertex->input_count - callee->argument_count;
        const dtf_tf_use *inner = first >= 0 ? uses_in(self, callee, depth + 1) : NULL;
        for (int i = 0; inner && i < callee->argument_count; i++) {
            dtf_tf_use *use = &uses[traced(vertex->inputs[first + i], PASSING).vertex->index];
            use->is_assigned |= inner[i].is_assigned || inner[i].initializer;
            use->is_updated |= inner[i].is_assigned && uses[vertex->index].is_needed;
            use->is_applied |= inner[i].is_applied;
            use->restored = of_saver && inner[i].restored.vertex ? inner[i].restored : use->restored;
        }
    }
}

static void note_uses(finder *self, const dtf_tf_body *body, int depth, dtf_tf_use *uses) {
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
        bool of_saver = depth || self->of_saver[vertex->index];
        if (writes(vertex->op))
            note_write(vertex, of_saver, uses);
        for (int i = 0; strstr(vertex->op, "Apply") && i < vertex->input_count; i++)
            uses[traced(vertex->inputs[i], PASSING " ReadVariableOp Cast").vertex->index].is_applied = true;
        note_call(self, vertex, of_saver, depth, uses);
    }
}

static dtf_tf_use *uses_in(finder *self, const dtf_tf_body *body, int depth) {
    dtf_tf_use *uses = dtf_int_map_get(&self->by_body, (uintptr_t)body);
    if (!uses && depth <= DTF_TF_MOST_SCOPES) {
        uses = DTF_ARENA_ARRAY(&self->arena, dtf_tf_use, body->count + 1);
        dtf_int_map_put(&self->by_body, (uintptr_t)body, uses);
        note_uses(self, body, depth, uses);
    }
    return uses;
}

// --- What is needed

static void mark(const dtf_tf_vertex *vertex, bool *marks, vertices *open) {
    if (vertex && !marks[vertex->index]) {
        marks[vertex->index] = true;
        DTF_PUSH(open, vertex);
    }
}

static void mark_upstream(const dtf_tf_body *graph, const char *reference, bool *marks) {
    DTF_AUTO_FREE vertices open = {0};
    mark(dtf_tf_find_edge(graph, reference).vertex, marks, &open);
    while (open.count) {
        const dtf_tf_vertex *vertex = open.items[--open.count];
        bool ends_pipeline = starts_with(vertex->op, "IteratorGetNext") || starts_with(vertex->op, "QueueDequeue");
        for (int i = 0; !ends_pipeline && i < vertex->input_count; i++)
            mark(vertex->inputs[i].vertex, marks, &open);
        for (int i = 0; i < vertex->control_count; i++)
            mark(vertex->controls[i], marks, &open);
    }
}

bool dtf_tf_follows_from_variable(const dtf_tf_body *graph, const dtf_tf_vertex *vertex) {
    DTF_AUTO_FREE bool *marks = DTF_NEW_ARRAY(bool, graph->count + 1);
    mark_upstream(graph, vertex->name, marks);
    bool found = false;
    for (int i = 0; i < graph->count; i++)
        found |= marks[i] && dtf_tf_is_variable(&graph->vertices[i]);
    return found;
}

static void mark_needed(const dtf_tf_model *model, dtf_tf_use *uses) {
    const dtf_tf_body *graph = &model->bodies.main;
    DTF_AUTO_FREE bool *marks = DTF_NEW_ARRAY(bool, graph->count + 1);
    for (size_t i = 0; model->signature && i < model->signature->n_outputs; i++)
        if (model->signature->outputs[i]->port)
            mark_upstream(graph, model->signature->outputs[i]->port->tensor, marks);
    const Tf__Collection *updates = dtf_tf_collection(model->file, "update_ops");
    for (size_t i = 0; updates && updates->names && i < updates->names->n_items; i++)
        mark_upstream(graph, updates->names->items[i], marks);
    DTF_CLEANUP(dtf_tf_ends_free) dtf_tf_ends ends = dtf_tf_find_ends(graph);
    bool only_signature = model->file->kind == DTF_TF_SAVED_MODEL && model->file->meta && model->file->meta->objects;
    for (int i = 0; i < graph->count; i++) {
        const dtf_tf_vertex *vertex = &graph->vertices[i];
        for (int control = 0; !only_signature && ends.is_model[i] && control < vertex->control_count; control++)
            mark_upstream(graph, vertex->controls[control]->name, marks);
    }
    for (int i = 0; i < graph->count; i++)
        uses[i].is_needed = marks[i] || (!only_signature && ends.is_model[i]);
}

// An optimizer's write need not read a gradient: Adam's sparse update only waits for its moments.
static bool *find_changed(const dtf_tf_model *model) {
    const dtf_tf_body *graph = &model->bodies.main;
    DTF_AUTO_FREE bool *follows = dtf_tf_find_trainers(graph);
    bool *changes = DTF_NEW_ARRAY(bool, graph->count + 1);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        int targets = next_callee(model, vertex, (size_t[2]){0}) ? vertex->input_count : writes(vertex->op);
        for (int i = 0; follows[vertex->index] && i < DTF_MIN(targets, vertex->input_count); i++)
            changes[traced(vertex->inputs[i], PASSING).vertex->index] = true;
    }
    return changes;
}

// As with minimize(loss, var_list).
static void mark_passed_over(const dtf_tf_model *model, dtf_tf_use *uses) {
    const dtf_tf_body *graph = &model->bodies.main;
    DTF_AUTO_FREE dtf_tf_indexes *readers = DTF_NEW_ARRAY(dtf_tf_indexes, graph->count + 1),
                                 *sources = DTF_NEW_ARRAY(dtf_tf_indexes, graph->count + 1);
    DTF_AUTO_FREE bool *follows = DTF_NEW_ARRAY(bool, graph->count + 1), *leads = DTF_NEW_ARRAY(bool, graph->count + 1),
                       *changes = find_changed(model);
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        follows[vertex->index] = dtf_tf_is_optimizers(vertex);
        for (int i = 0; i < vertex->input_count; i++) {
            DTF_PUSH(&readers[vertex->inputs[i].vertex->index], vertex->index);
            DTF_PUSH(&sources[vertex->index], vertex->inputs[i].vertex->index);
        }
    }
    dtf_tf_spread(readers, graph->count, follows);
    bool trains = false;
    for (const dtf_tf_vertex *vertex = graph->vertices; vertex < graph->vertices + graph->count; vertex++) {
        const dtf_tf_vertex *target = dtf_tf_passed_from(vertex, 0).vertex;
        leads[vertex->index] = follows[vertex->index] && (writes(vertex->op) || strstr(vertex->op, "Apply"));
        trains |= leads[vertex->index] && dtf_tf_is_variable(target);
    }
    dtf_tf_spread(sources, graph->count, leads);
    for (int i = 0; i < graph->count; i++) {
        uses[i].is_passed_over = trains && leads[i] && !changes[i] && !uses[i].is_applied;
        free(readers[i].items);
        free(sources[i].items);
    }
}

static void list_called(const dtf_tf_model *model, dtf_tf_uses *uses) {
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map seen = {0};
    for (size_t next = 0; next <= uses->called.count; next++) {
        const dtf_tf_body *body = next ? uses->called.items[next - 1] : &model->bodies.main, *callee;
        for (int i = 0; i < body->count; i++) {
            size_t at[2] = {0};
            while ((next || uses->of[i].is_needed) && (callee = next_callee(model, &body->vertices[i], at))) {
                if (!dtf_int_map_get(&seen, (uintptr_t)callee))
                    DTF_PUSH(&uses->called, callee);
                dtf_int_map_put(&seen, (uintptr_t)callee, uses);
            }
        }
    }
}

dtf_tf_uses dtf_tf_find_uses(const dtf_tf_model *model) {
    const dtf_tf_body *graph = &model->bodies.main;
    dtf_tf_uses uses = {.of = DTF_NEW_ARRAY(dtf_tf_use, graph->count + 1)};
    DTF_AUTO_FREE bool *of_saver = DTF_NEW_ARRAY(bool, graph->count + 1);
    if (model->file->meta && model->file->meta->saver)
        mark_upstream(graph, model->file->meta->saver->restore, of_saver);
    mark_needed(model, uses.of);
    finder self = {model, .of_saver = of_saver};
    note_uses(&self, graph, 0, uses.of);
    dtf_int_map_free(&self.by_body);
    dtf_arena_free(&self.arena);
    mark_passed_over(model, uses.of);
    list_called(model, &uses);
    return uses;
}

void dtf_tf_uses_free(dtf_tf_uses *uses) {
    free(uses->of);
    free(uses->called.items);
}
