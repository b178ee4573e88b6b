#include "import/tensorflow/loop_form.h"

#include <string.h>

#include "import/tensorflow/node.h"

enum { MOST_IDENTITIES = 16, VERTICES_A_VISIT = 64 };

static dtf_tf_edge input_of(const dtf_tf_vertex *vertex, int input) {
    return vertex && input < vertex->input_count ? vertex->inputs[input] : (dtf_tf_edge){0};
}

static bool passes_on(dtf_tf_edge next, dtf_tf_edge entered) {
    for (int i = 0; i < MOST_IDENTITIES && dtf_tf_is(next.vertex, "Identity"); i++)
        next = input_of(next.vertex, 0);
    return next.vertex == entered.vertex && next.port == entered.port;
}

// --- While

static void read_while(dtf_tf_loop_form *form) {
    dtf_tf_reader *reader = form->node.scope->reader;
    int count = form->node.vertex->input_count;
    form->test = dtf_tf_function(form->node, "cond");
    form->body = dtf_tf_function(form->node, "body");
    if (!form->test || !form->body)
        return;
    if (form->test->argument_count != count || form->test->result_count != 1 || form->body->argument_count != count ||
        form->body->result_count != count) {
        dtf_refuse(reader->builder, "its functions do not fit its %d inputs", count);
        return;
    }
    form->condition = form->test->results[0];
    form->count = count;
    form->variables = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_loop_variable, count);
    for (int i = 0; i < count; i++) {
        dtf_tf_edge entered = {&form->body->vertices[i], 0}, next = form->body->results[i];
        form->variables[i] = (dtf_tf_loop_variable){
            dtf_tf_source(form->node, i), {&form->test->vertices[i], 0}, entered, next, passes_on(next, entered)};
    }
}

// --- Frames

typedef DTF_VEC(dtf_tf_loop_variable) variables;

// NULL unless it is an Enter.
static const ProtobufCBinaryData *frame_of(const dtf_tf_vertex *vertex) {
    if (!vertex || !dtf_tf_is_among(vertex->op, "Enter RefEnter"))
        return NULL;
    const Tf__Value *name = dtf_tf_find_attribute(vertex->proto, "frame_name");
    return name && name->kind_case == TF__VALUE__KIND_TEXT && name->text.len ? &name->text : NULL;
}

static bool is_constant_of(const dtf_tf_vertex *vertex, const ProtobufCBinaryData *frame) {
    const ProtobufCBinaryData *own = frame_of(vertex);
    const Tf__Value *constant = own ? dtf_tf_find_attribute(vertex->proto, "is_constant") : NULL;
    return constant && constant->kind_case == TF__VALUE__KIND_FLAG && constant->flag && own->len == frame->len &&
           memcmp(own->data, frame->data, own->len) == 0;
}

static dtf_tf_place outside(const dtf_tf_loop_form *form, const dtf_tf_vertex *enter) {
    return dtf_tf_source((dtf_tf_place){form->node.scope, enter, 0}, 0);
}

// Gives the frame's name; or NULL if the Switch is not that of a variable.
static const ProtobufCBinaryData *add_carried(const dtf_tf_loop_form *form, const dtf_tf_vertex *gate,
                                              variables *found) {
    const dtf_tf_vertex *merge = input_of(gate, 0).vertex;
    int back = dtf_tf_is(input_of(merge, 0).vertex, "NextIteration") ? 0 : 1;
    const dtf_tf_vertex *enter = input_of(merge, 1 - back).vertex, *again = input_of(merge, back).vertex;
    dtf_tf_edge entered = {gate, 1}, next = input_of(again, 0);
    if (!dtf_tf_is(merge, "Merge") || !frame_of(enter) || !dtf_tf_is(again, "NextIteration") || !next.vertex)
        return NULL;
    DTF_PUSH(found,
             ((dtf_tf_loop_variable){outside(form, enter), {merge, 0}, entered, next, passes_on(next, entered)}));
    return frame_of(enter);
}

static void read_frame(dtf_tf_loop_form *form) {
    dtf_tf_reader *reader = form->node.scope->reader;
    const dtf_tf_body *body = form->test = form->body = form->node.scope->body;
    const dtf_tf_vertex *end = body->vertices + body->count;
    DTF_AUTO_FREE variables found = {0};
    const ProtobufCBinaryData *frame = NULL;
    dtf_tf_may_visit(reader, body->count / VERTICES_A_VISIT);
    for (const dtf_tf_vertex *vertex = body->vertices; vertex < end; vertex++) {
        if (input_of(vertex, 1).vertex == form->node.vertex && dtf_tf_is(vertex, "Switch")) {
            const ProtobufCBinaryData *own = add_carried(form, vertex, &found);
            frame = own ? own : frame;
        }
    }
    for (const dtf_tf_vertex *vertex = body->vertices; frame && vertex < end; vertex++)
        if (is_constant_of(vertex, frame))
            DTF_PUSH(&found,
                     ((dtf_tf_loop_variable){outside(form, vertex), {vertex, 0}, {vertex, 0}, {vertex, 0}, true}));
    form->condition = input_of(form->node.vertex, 0);
    form->count = form->condition.vertex ? (int)found.count : 0;
    form->variables = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_loop_variable, found.count);
    for (int i = 0; i < form->count; i++)
        form->variables[i] = found.items[i];
}

// --- Both

static bool is_frame(const dtf_tf_loop_form *form) {
    return dtf_tf_is(form->node.vertex, "LoopCond");
}

dtf_tf_place dtf_tf_loop_node(dtf_tf_place output) {
    if (!dtf_tf_is(output.vertex, "Exit"))
        return (dtf_tf_place){output.scope, output.vertex, 0};
    dtf_tf_place gate = dtf_tf_source(output, 0), pivot = dtf_tf_source(gate, 1);
    return !output.port && !gate.port && dtf_tf_is(pivot.vertex, "LoopCond") ? pivot : (dtf_tf_place){0};
}

dtf_tf_loop_form dtf_tf_read_loop(dtf_tf_place node) {
    dtf_tf_loop_form form = {.node = node};
    (is_frame(&form) ? read_frame : read_while)(&form);
    dtf_tf_may_visit(node.scope->reader, form.count);
    return form;
}

int dtf_tf_loop_result(const dtf_tf_loop_form *form, dtf_tf_place output) {
    if (!is_frame(form))
        return output.port < form->count ? output.port : -1;
    for (int i = 0; i < form->count; i++)
        if (form->variables[i].entered.vertex == input_of(output.vertex, 0).vertex)
            return i;
    return -1;
}

dtf_tf_turn_scopes dtf_tf_begin_turn(const dtf_tf_loop_form *form) {
    dtf_tf_reader *reader = form->node.scope->reader;
    dtf_tf_turn_scopes turn = {.test = dtf_tf_scope_new(reader, form->test, form->node, DTF_TF_MOST_PORTS)};
    turn.body = is_frame(form) ? turn.test : dtf_tf_scope_new(reader, form->body, form->node, DTF_TF_MOST_PORTS);
    dtf_tf_may_visit(reader, form->count + 1);
    for (const dtf_tf_loop_variable *own = form->variables; own < form->variables + form->count; own++)
        if (!is_frame(form) || own->entered.vertex != own->tested.vertex)
            dtf_tf_bind_alias(dtf_tf_within(turn.body, own->entered), dtf_tf_within(turn.test, own->tested));
    return turn;
}
