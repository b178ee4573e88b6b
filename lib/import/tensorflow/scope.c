#include "import/tensorflow/scope.h"

#include "base/text.h"

enum { WHOLE_NODE = DTF_TF_MOST_PORTS };

// An output; or with the port WHOLE_NODE, the node.
typedef struct {
    dtf_tf_value value;
    dtf_tf_place source; // of an alias
    bool is_traced, is_alias, is_open, is_done, is_from_outside;
    int next_input;
    void *state;
    const struct dtf_tf_history *history;
} slot;

static const dtf_tf_value failure = {.failed = true};

dtf_tf_scope *dtf_tf_scope_new(dtf_tf_reader *reader, const dtf_tf_body *body, dtf_tf_place caller,
                               int first_argument) {
    dtf_tf_scope *scope = DTF_ARENA_ARRAY(&reader->arena, dtf_tf_scope, 1);
    *scope = (dtf_tf_scope){reader, body, caller, first_argument, .depth = caller.scope ? caller.scope->depth + 1 : 0};
    DTF_PUSH(&reader->scopes, scope);
    if (scope->depth > DTF_TF_MOST_SCOPES)
        dtf_tf_give_up(reader, "its functions and loops nest deeper than the limit of %d", DTF_TF_MOST_SCOPES);
    return scope;
}

void dtf_tf_scopes_free(dtf_tf_reader *reader) {
    DTF_EACH (scope, &reader->scopes)
        dtf_int_map_free(&(*scope)->slots);
    free(reader->scopes.items);
    dtf_int_map_free(&reader->courses);
}

void dtf_tf_give_up(dtf_tf_reader *reader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *reason = dtf_vformat(format, args);
    va_end(args);
    if (!reader->fatal)
        reader->fatal = dtf_invalid("%s: %s", reader->model->file_path, reason);
}

bool dtf_tf_may_visit(dtf_tf_reader *reader, int64_t visits) {
    if ((reader->visits += visits) > DTF_TF_MOST_VISITS)
        dtf_tf_give_up(reader, "with its calls and loops written out, it has more nodes than the limit of %d",
                       DTF_TF_MOST_VISITS);
    double held = (double)(reader->builder->graph->arena.bytes + reader->arena.bytes);
    if (!reader->fatal)
        reader->fatal = dtf_context(dtf_grow(&reader->growth, held - reader->growth.bytes, "going on with it"), "%s",
                                    reader->model->file_path);
    return !reader->fatal;
}

bool dtf_tf_may_wait(dtf_tf_reader *reader) {
    if (++reader->pending > DTF_TF_MOST_PENDING)
        dtf_tf_give_up(reader, "more of its conditions, loops and writes wait for each other than the limit of %d",
                       DTF_TF_MOST_PENDING);
    return !reader->fatal;
}

static slot *slot_at(dtf_tf_place place, int port) {
    uint64_t key = (uint64_t)place.vertex->index << 32 | (uint64_t)port;
    slot *found = dtf_int_map_get(&place.scope->slots, key);
    if (!found)
        dtf_int_map_put(&place.scope->slots, key, found = DTF_ARENA_ARRAY(&place.scope->reader->arena, slot, 1));
    return found;
}

void **dtf_tf_state(dtf_tf_place node) {
    return &slot_at(node, WHOLE_NODE)->state;
}

const struct dtf_tf_history **dtf_tf_kept_history(dtf_tf_place node) {
    return &slot_at(node, WHOLE_NODE)->history;
}

dtf_tf_place dtf_tf_source(dtf_tf_place node, int input) {
    if (!node.vertex || input < 0 || input >= node.vertex->input_count)
        return (dtf_tf_place){0};
    return (dtf_tf_place){node.scope, node.vertex->inputs[input].vertex, node.vertex->inputs[input].port};
}

const char *dtf_tf_label(dtf_tf_place node) {
    const dtf_tf_reader *reader = node.scope->reader;
    return dtf_arena_format(&reader->builder->graph->arena, "%s%.900s", reader->model->prefix, node.vertex->name);
}

// --- Places that need no translator

static bool look_outside(dtf_tf_place place, slot *own) {
    dtf_tf_reader *reader = place.scope->reader;
    dtf_output input = {0};
    if (place.scope->depth || !reader->find_input(place, &input))
        return false;
    bool made = dtf_reading_settle(&reader->reading, reader->model, "an input", place.vertex->name) && input.node;
    own->value = made ? (dtf_tf_value){.tensor = input} : failure;
    return own->is_done = own->is_from_outside = true;
}

// Finds out, once, whether a place is an input of the model or an alias.
static slot *trace(dtf_tf_place place) {
    dtf_tf_reader *reader = place.scope->reader;
    slot *own = slot_at(place, place.port);
    if (own->is_traced || !dtf_tf_may_visit(reader, 1))
        return own;
    own->is_traced = true;
    const char *name = reader->builder->name;
    dtf_status refusal = reader->builder->status;
    reader->builder->status = DTF_OK;
    const dtf_tf_op *op = reader->find_op(place.vertex->op);
    bool overridden = op && op->translate && dtf_tf_find_attribute(place.vertex->proto, "_gradient_op_type");
    if (!look_outside(place, own) && op && op->forward && !overridden) {
        dtf_tf_place source = op->forward(place);
        if (!source.vertex && !reader->builder->status)
            reader->builder->status = dtf_invalid("it has no output %d", place.port);
        own->is_alias = true;
        if (dtf_reading_settle(&reader->reading, reader->model, place.vertex->op, place.vertex->name))
            own->source = source;
    }
    reader->builder->name = name;
    reader->builder->status = refusal;
    return own;
}

void dtf_tf_bind(dtf_tf_place place, dtf_tf_value value) {
    slot *own = slot_at(place, place.port);
    if (!own->is_done && !own->is_alias && (own->is_traced || place.scope->depth || !trace(place)->is_done)) {
        own->value = value;
        own->is_traced = own->is_done = true;
    }
}

void dtf_tf_bind_alias(dtf_tf_place place, dtf_tf_place source) {
    slot *own = slot_at(place, place.port);
    if (!own->is_done)
        *own = (slot){.source = source, .is_traced = true, .is_alias = true};
}

bool dtf_tf_is_evaluated(dtf_tf_place place) {
    return place.vertex && slot_at(place, place.port)->is_done;
}

bool dtf_tf_is_from_outside(dtf_tf_place place) {
    return place.vertex && slot_at(place, place.port)->is_from_outside;
}

dtf_tf_place dtf_tf_origin(dtf_tf_place place) {
    while (place.vertex && trace(place)->is_alias && dtf_tf_may_visit(place.scope->reader, 1))
        place = trace(place)->source;
    return place;
}

// --- Evaluation

static bool is_pending(dtf_tf_place place) {
    return place.vertex && !trace(place)->is_done;
}

// The next place that must be worked out before this one; or nowhere.
static dtf_tf_place next_need(dtf_tf_place place, slot *own, const dtf_tf_op *op) {
    if (own->is_alias)
        return is_pending(own->source) ? own->source : (dtf_tf_place){0};
    for (; own->next_input < place.vertex->input_count; own->next_input++) {
        bool lazy = op && op->lazy >> DTF_MIN(own->next_input, 31) & 1;
        if (!lazy && is_pending(dtf_tf_source(place, own->next_input)))
            return dtf_tf_source(place, own->next_input);
    }
    return (dtf_tf_place){0};
}

static void finish(dtf_tf_place place, slot *own, const dtf_tf_op *op) {
    dtf_tf_reader *reader = place.scope->reader;
    if (own->is_alias) {
        own->value = own->source.vertex ? trace(own->source)->value : failure;
        own->is_done = true;
        return;
    }
    slot *node = slot_at(place, WHOLE_NODE);
    if ((!node->is_done || (op && op->by_output)) && dtf_tf_may_visit(reader, place.vertex->input_count / 16)) {
        node->is_done = true;
        if (!op)
            dtf_model_add_gap(reader->model, place.vertex->op, "", place.vertex->name);
        node->value.failed = !op || !reader->translate(place, op);
    }
    if (own->is_done)
        return;
    if (!node->value.failed) {
        DTF_AUTO_FREE char *reason = dtf_format("its output %d", place.port);
        dtf_model_add_gap(reader->model, place.vertex->op, reason, place.vertex->name);
    }
    own->value = failure;
    own->is_done = true;
}

// A chain of nodes may be of any length, so it has a stack of its own.
static void work_out(dtf_tf_reader *reader, dtf_tf_place wanted) {
    DTF_AUTO_FREE DTF_VEC(dtf_tf_place) stack = {0};
    for (dtf_tf_place next = wanted; !reader->fatal && (next.vertex || stack.count);) {
        if (next.vertex && trace(next)->is_open)
            dtf_tf_give_up(reader, "\"%.200s\" follows from itself", next.vertex->name);
        if (next.vertex) {
            trace(next)->is_open = true;
            DTF_PUSH(&stack, next);
        }
        dtf_tf_place place = stack.items[stack.count - 1];
        slot *own = trace(place);
        const dtf_tf_op *op = own->is_alias ? NULL : reader->find_op(place.vertex->op);
        next = own->is_done ? (dtf_tf_place){0} : next_need(place, own, op);
        if (next.vertex || reader->fatal)
            continue;
        if (!own->is_done)
            finish(place, own, op);
        stack.count--;
    }
}

dtf_tf_value dtf_tf_evaluate(dtf_tf_place place) {
    if (!place.vertex)
        return failure;
    dtf_tf_reader *reader = place.scope->reader;
    if (is_pending(place)) {
        const char *name = reader->builder->name;
        dtf_status refusal = reader->builder->status;
        reader->builder->status = DTF_OK;
        if (dtf_tf_may_wait(reader))
            work_out(reader, place);
        reader->pending--;
        reader->builder->name = name;
        reader->builder->status = refusal;
    }
    return reader->fatal ? failure : trace(place)->value;
}
