#include "import/tensorflow/updates.h"

#include <string.h>

#include "import/tensorflow/assignment.h"
#include "import/tensorflow/course.h"
#include "import/tensorflow/ports.h"

typedef struct {
    dtf_tf_reader *reader;
    dtf_tf_scope *scope; // the main graph's
    bool *is_needed;     // by vertex: for the values that are named
    bool *lacks_data;    // it follows from examples that those do not read
    const dtf_tf_history *history;
} finder;

static dtf_tf_place place_of(const finder *self, dtf_tf_edge edge) {
    return (dtf_tf_place){self->scope, edge.vertex, edge.port};
}

// A scalar is a setting, such as a momentum, which the run must supply.
static bool gives_examples(const finder *self, const dtf_tf_vertex *vertex) {
    if (dtf_tf_is_among(vertex->op, "Placeholder PlaceholderV2")) {
        const Tf__Value *shape = dtf_tf_find_attribute(vertex->proto, "shape");
        dtf_tf_place place = {self->scope, vertex, 0};
        const dtf_node *known = dtf_tf_is_evaluated(place) ? dtf_tf_evaluate(place).tensor.node : NULL;
        return known ? known->outputs->shape.rank > 0
                     : shape && shape->kind_case == TF__VALUE__KIND_SHAPE && shape->shape->n_axes;
    }
    return strstr(vertex->op, "IteratorGetNext") || strstr(vertex->op, "QueueDequeue");
}

static void find_data(finder *self) {
    const dtf_tf_body *body = self->scope->body;
    DTF_AUTO_FREE dtf_tf_indexes *sources = DTF_NEW_ARRAY(dtf_tf_indexes, body->count + 1);
    DTF_AUTO_FREE dtf_tf_indexes *readers = DTF_NEW_ARRAY(dtf_tf_indexes, body->count + 1);
    DTF_AUTO_FREE bool *is_given = DTF_NEW_ARRAY(bool, body->count + 1);
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
        is_given[vertex->index] = dtf_tf_is_from_outside((dtf_tf_place){self->scope, vertex, 0});
        for (int i = 0; i < vertex->input_count + vertex->control_count; i++) {
            const dtf_tf_vertex *source = dtf_tf_predecessor(vertex, i);
            if (!is_given[vertex->index] && (i < vertex->input_count || dtf_tf_is(vertex, "NoOp"))) {
                DTF_PUSH(&sources[vertex->index], source->index);
                DTF_PUSH(&readers[source->index], vertex->index);
            }
        }
    }
    dtf_tf_spread(sources, body->count, self->is_needed);
    for (int i = 0; i < body->count; i++)
        self->lacks_data[i] = !self->is_needed[i] && gives_examples(self, &body->vertices[i]);
    dtf_tf_spread(readers, body->count, self->lacks_data);
    for (int i = 0; i < body->count; i++) {
        free(sources[i].items);
        free(readers[i].items);
    }
}

static void add_history(finder *self, const dtf_tf_vertex *vertex) {
    dtf_tf_place place = {self->scope, vertex, 0};
    if (!dtf_tf_is_from_outside(place))
        self->history = dtf_tf_join_histories(self->reader, self->history, dtf_tf_history_after(place));
}

static void add_collection(finder *self) {
    const Tf__Collection *list = dtf_tf_collection(self->reader->model->tensorflow->file, "update_ops");
    for (size_t i = 0; list && list->names && i < list->names->n_items; i++) {
        const dtf_tf_vertex *vertex = dtf_tf_find_edge(self->scope->body, list->names->items[i]).vertex;
        if (vertex && !self->lacks_data[vertex->index])
            add_history(self, vertex);
    }
}

// Keras' layers keep their updates out of the collection, and a script then makes its train op wait for them. That
// may wait for much else, such as averages of the weights, so only writes to what the model itself reads count.
static void add_awaited(finder *self) {
    const dtf_tf_body *body = self->scope->body;
    const dtf_tf_step *steps = dtf_tf_course_of(self->reader, body)->steps;
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < body->vertices + body->count; vertex++) {
        for (int i = 0; steps[vertex->index].optimizes && i < vertex->control_count; i++) {
            const dtf_tf_vertex *awaited = vertex->controls[i];
            if (steps[awaited->index].optimizes || self->lacks_data[awaited->index])
                continue;
            const dtf_tf_history *history = dtf_tf_history_after((dtf_tf_place){self->scope, awaited, 0});
            bool is_models = true;
            for (size_t k = 0; k < history->count; k++) {
                const dtf_tf_part *part = history->writes[k]->part;
                is_models &= part && part->variable->weight && !part->variable->trainable &&
                             (self->is_needed[part->vertex->index] || strstr(part->variable->name, "moving_"));
            }
            if (is_models)
                add_history(self, awaited);
        }
    }
}

static void list_writes(dtf_tf_scope *scope, const char *const *names, size_t count, dtf_updates *updates) {
    dtf_tf_reader *reader = scope->reader;
    DTF_AUTO_FREE bool *is_needed = DTF_NEW_ARRAY(bool, scope->body->count + 1);
    DTF_AUTO_FREE bool *lacks_data = DTF_NEW_ARRAY(bool, scope->body->count + 1);
    finder self = {reader, scope, is_needed, lacks_data, &dtf_tf_no_history};
    for (size_t i = 0; i < count; i++) {
        dtf_tf_edge edge = dtf_tf_named_edge(reader, names[i]);
        edge = edge.vertex ? edge : dtf_tf_probabilities_of(reader, names[i]);
        if (!edge.vertex || dtf_tf_find_variable(reader, names[i]).node)
            continue;
        is_needed[edge.vertex->index] = true;
        if (!dtf_tf_is_from_outside(place_of(&self, edge)))
            add_history(&self, edge.vertex);
    }
    find_data(&self);
    add_collection(&self);
    add_awaited(&self);
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map done = {0};
    for (size_t i = 0; i < self.history->count; i++) {
        const dtf_tf_part *part = self.history->writes[i]->part;
        dtf_model_update update;
        if (!part) {
            const dtf_tf_vertex *write = self.history->writes[i]->place.vertex;
            dtf_model_add_gap(reader->model, write->op, "to what is none of the model's variables", write->name);
            DTF_PUSH(updates, (dtf_model_update){0});
        }
        if (!part || !part->variable->weight || dtf_int_map_get(&done, (uintptr_t)part->variable))
            continue;
        dtf_int_map_put(&done, (uintptr_t)part->variable, part->variable);
        reader->builder->name = dtf_tf_label(self.history->writes[i]->place);
        if (dtf_tf_sum_up_writes(self.history, part->variable, &update))
            DTF_PUSH(updates, update);
    }
}

// The file's optimizer would, and a model that reads its global step has that among its weights.
static void count_steps(dtf_tf_reader *reader, dtf_updates *updates) {
    DTF_EACH (each, &reader->model->tensorflow->variables->all) {
        const dtf_tf_variable *variable = *each;
        bool counts = variable->role == DTF_TF_GLOBAL_STEP && variable->weight && !variable->spec.shape.rank;
        DTF_EACH (update, updates)
            counts &= update->variable != variable->node.node;
        if (!counts)
            continue;
        reader->builder->name = variable->node.node->name;
        DTF_PUSH(updates,
                 (dtf_model_update){variable->node.node, dtf_build_number(reader->builder, 1, variable->spec.dtype),
                                    true, variable->weight->listing == DTF_LISTED_FROZEN});
    }
}

dtf_status dtf_tf_list_updates(void *reader, const char *const *names, size_t count, dtf_updates *updates) {
    dtf_tf_scope *scope = ((dtf_tf_reader *)reader)->scopes.items[0];
    if (dtf_tf_course_of(reader, scope->body)->writes)
        list_writes(scope, names, count, updates);
    count_steps(scope->reader, updates);
    return dtf_status_copy(scope->reader->fatal ? scope->reader->fatal : scope->reader->builder->status);
}
