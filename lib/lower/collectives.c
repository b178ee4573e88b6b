// A replica with a loop first joins its own slices, as far as the tree allows. Then, if there are at most two
// receivers, each gets all the terms. Among more, each joins one chunk, or for a small tensor one joins it all, and
// sends the result to the others.
#include "lower/collectives.h"

#include <string.h>

#include "ops/collective.h"
#include "ops/embedding.h"

enum { SMALLEST_CHUNK_BYTES = 4096 };

typedef struct {
    dtf_expander *expander;
    dtf_collective_state *state;
    const dtf_collective_call *call;
    const dtf_collective_params *params;
    const dtf_op *by;
    bool sums;
    dtf_node_note note;    // the collective's
    DTF_VEC(size_t) local; // the contributions that are on this task
} expansion;

// Part of the result, as a window of the contributions.
typedef struct {
    int64_t offset;
    dtf_spec spec;
} chunk;

static bool is_here(const expansion *self, int task) {
    return task == self->expander->self;
}

static void work_for(const expansion *self, int replica, int device) {
    dtf_node_note *note = &self->expander->note;
    *note = self->note;
    note->replica = replica;
    note->site.device = device;
}

static const dtf_node_note *note_of(const expansion *self, dtf_output value) {
    return value.node ? &self->expander->own->notes.items[value.node->id] : &self->note;
}

static const dtf_spans *terms_of(const expansion *self, int replica) {
    const dtf_routine *routine = self->expander->shared;
    dtf_spans *terms = &self->state->terms[replica];
    if (!terms->count)
        dtf_list_terms(routine->replicas.items[replica].slices, routine->slicing.slices, terms);
    return terms;
}

static int joining_device(const expansion *self, int device) {
    return self->by && self->by->flags & DTF_OP_HOST ? 0 : device;
}

static dtf_output join(const expansion *self, const dtf_output *inputs, size_t count) {
    dtf_node_def def = {
        .op = self->by, .attrs = json_incref(self->params->with), .input_count = (int)count, .inputs = inputs};
    return (dtf_output){dtf_expand_node(self->expander, def), 0};
}

// --- A replica's own slices

static bool is_looped(const expansion *self) {
    return self->expander->shared->notes.items[self->call->node->inputs[0].node->id].site.loop;
}

// Output i is the replica's i-th term; or without `by`, there is one, of all its rows.
static dtf_placed_value fold(const expansion *self, const dtf_contribution *from, int which) {
    dtf_expander *expander = self->expander;
    dtf_placed_value value = from->values[which];
    if (!is_looped(self))
        return value;
    if (!self->by &&
        !dtf_checked_mul(value.spec.shape.dims[0], expander->shared->replicas.items[from->replica].slices.count,
                         &value.spec.shape.dims[0]))
        value.spec.shape.dims[0] = INT64_MAX;
    else if (self->by && !self->sums)
        value.spec = self->call->node->outputs[0];
    if (!value.local.node)
        return value;
    uint64_t key = ((uint64_t)value.local.node->id << 31 | (uint64_t)value.local.port) << 1 | (self->by != NULL);
    dtf_node *folded = dtf_int_map_get(&self->state->folds, key);
    if (!folded) {
        dtf_node_note outer = expander->note;
        dtf_fold_params params = {value.spec, self->by,
                                  .term_count = self->by ? (int)terms_of(self, from->replica)->count : 1};
        if (self->by && !expander->builder.status)
            expander->builder.status =
                dtf_graph_params(expander->builder.graph, self->by, self->params->with, &params.with);
        expander->note = *note_of(self, value.local);
        expander->note.kind = DTF_NODE_RUNTIME;
        expander->note.site.device = joining_device(self, expander->note.site.device);
        folded = dtf_expand_op(expander, "Fold", &params, &value.local, 1).node;
        expander->note = outer;
    }
    if (folded)
        dtf_int_map_put(&self->state->folds, key, folded);
    value.local = (dtf_output){folded, 0};
    return value;
}

// --- Moving

// An op beside the value, outside any loop. Other tasks only learn the new spec.
static void derive(const expansion *self, dtf_placed_value *value, const char *op, const void *params, dtf_spec spec) {
    dtf_node_note outer = self->expander->note;
    value->spec = spec;
    if (!value->local.node)
        return;
    self->expander->note.site.device = note_of(self, value->local)->site.device;
    value->local = dtf_expand_op(self->expander, op, params, &value->local, 1);
    self->expander->note = outer;
}

static void cut_window(const expansion *self, dtf_placed_value *value, const chunk *part) {
    if (self->sums && !dtf_shape_equal(&value->spec.shape, &part->spec.shape))
        derive(self, value, "Window", &(dtf_window_of_params){.spec.parsed = part->spec, .offset = part->offset},
               part->spec);
}

static void narrow(const expansion *self, dtf_placed_value *value) {
    dtf_spec spec = value->spec;
    spec.dtype = DTF_UINT8;
    if (spec.shape.rank < DTF_MAX_RANK)
        spec.shape.dims[spec.shape.rank++] = 2;
    derive(self, value, "ToBfloat16", NULL, spec);
}

static dtf_output move(const expansion *self, const dtf_placed_value *value, const dtf_receiver *to, bool narrowed) {
    work_for(self, to->replica, 0);
    dtf_output moved = dtf_transfer_value(self->expander, value, to->task);
    return narrowed && is_here(self, to->task) ? dtf_expand_op(self->expander, "FromBfloat16", NULL, &moved, 1) : moved;
}

// The contributions whose way to a receiver concerns this task.
static size_t concerning(const expansion *self, const dtf_receiver *to) {
    return is_here(self, to->task) ? self->call->contribution_count : self->local.count;
}

static const dtf_contribution *contribution_at(const expansion *self, const dtf_receiver *to, size_t index) {
    if (is_here(self, to->task))
        return &self->call->contributions[index];
    DTF_ASSUME(index < self->local.count);
    return &self->call->contributions[self->local.items[index]];
}

// --- The tree

typedef struct {
    dtf_span slices;
    size_t first_value; // its values run from there to the next one's, and are to be joined from left to right
} subtree;

static void join_from(const expansion *self, dtf_outputs *values, size_t first) {
    size_t count = values->count - first;
    if (count > 1 && self->sums)
        values->items[first] = join(self, values->items + first, count);
    for (size_t i = 1; i < count && !self->sums; i++)
        values->items[first] = join(self, (const dtf_output[]){values->items[first], values->items[first + i]}, 2);
    values->count = DTF_MIN(values->count, first + 1);
}

// Leaves the last few terms in `values`, if the receiver is this task. With `for_all`, a term is rounded even where it
// does not travel, since the other receivers get it so.
static void collect_terms(const expansion *self, const dtf_receiver *to, const chunk *part, int device, bool for_all,
                          dtf_outputs *values) {
    DTF_AUTO_FREE DTF_VEC(subtree) open = {0};
    for (size_t i = 0; i < concerning(self, to); i++) {
        const dtf_contribution *from = contribution_at(self, to, i);
        const dtf_spans *terms = terms_of(self, from->replica);
        dtf_placed_value folded = fold(self, from, 0);
        for (size_t t = 0; t < terms->count; t++) {
            dtf_placed_value term = folded;
            term.local.port += (int)t;
            bool narrowed = self->params->narrow && (for_all || term.task != to->task);
            work_for(self, to->replica, 0);
            cut_window(self, &term, part);
            if (narrowed)
                narrow(self, &term);
            dtf_output arrived = move(self, &term, to, narrowed);
            if (!is_here(self, to->task))
                continue;
            subtree last = {terms->items[t], values->count};
            DTF_PUSH(values, arrived);
            work_for(self, to->replica, joining_device(self, device));
            while (open.count && dtf_terms_join(open.items[open.count - 1].slices, last.slices,
                                                self->expander->shared->slicing.slices)) {
                join_from(self, values, last.first_value);
                open.items[open.count - 1].slices.count += last.slices.count;
                last = open.items[--open.count];
            }
            DTF_PUSH(&open, last);
        }
    }
}

static chunk whole_result(const expansion *self) {
    return (chunk){self->params->offset, self->call->node->outputs[0]};
}

static void exchange(const expansion *self) {
    chunk whole = whole_result(self);
    for (dtf_receiver *to = self->call->receivers; to < self->call->receivers + self->call->receiver_count; to++) {
        collect_terms(self, to, &whole, self->note.site.device, self->call->receiver_count > 1, &to->result);
        if (!self->params->spliced)
            join_from(self, &to->result, 0);
    }
}

static dtf_receiver *least_loaded(const expansion *self) {
    dtf_receiver *best = self->call->receivers;
    for (dtf_receiver *other = best; other < self->call->receivers + self->call->receiver_count; other++)
        if (self->state->load[other->replica] < self->state->load[best->replica])
            best = other;
    return best;
}

// Every receiver gets it as a further piece of its result.
static void join_chunk(const expansion *self, dtf_receiver *owner, const chunk *part, dtf_receiver *own) {
    const dtf_collective_call *call = self->call;
    DTF_AUTO_FREE dtf_outputs terms = {0};
    self->state->load[owner->replica] += dtf_spec_bytes(&part->spec);
    collect_terms(self, owner, part, 0, false, &terms);
    join_from(self, &terms, 0);
    dtf_placed_value joined = {owner->task, part->spec, terms.count ? terms.items[0] : (dtf_output){0}};
    work_for(self, owner->replica, 0);
    if (self->params->narrow)
        narrow(self, &joined);
    for (size_t i = 0; i < (owner == own ? call->receiver_count : own != NULL); i++) {
        dtf_receiver *to = owner == own ? &call->receivers[i] : own;
        dtf_output piece = move(self, &joined, to, self->params->narrow);
        if (to == own)
            DTF_PUSH(&to->result, piece);
    }
}

static void scatter_and_gather(const expansion *self) {
    const dtf_collective_call *call = self->call;
    chunk whole = whole_result(self);
    int64_t count = (int64_t)call->receiver_count, size = (int64_t)dtf_spec_item_size(&whole.spec);
    dtf_receiver *own = NULL;
    for (dtf_receiver *each = call->receivers; each < call->receivers + count; each++)
        own = is_here(self, each->task) ? each : own;
    if (!self->sums || self->params->shrinks || dtf_spec_bytes(&whole.spec) < SMALLEST_CHUNK_BYTES * count) {
        join_chunk(self, least_loaded(self), &whole, own);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        dtf_span elements = dtf_span_part((dtf_span){0, dtf_shape_count(&whole.spec.shape)}, i, count);
        chunk part = {whole.offset + elements.first * size, {whole.spec.dtype, .shape = {1, {elements.count}}}};
        join_chunk(self, &call->receivers[i], &part, own);
    }
    if (!own)
        return;
    work_for(self, own->replica, 0);
    own->result.items[0] = dtf_expand_op(self->expander, "Assemble", &(dtf_spec_attr){.parsed = whole.spec},
                                         own->result.items, own->result.count);
    own->result.count = 1;
}

// --- Values that stay apart until they arrive

static void gather(const expansion *self) {
    const dtf_node *node = self->call->node;
    for (dtf_receiver *to = self->call->receivers; to < self->call->receivers + self->call->receiver_count; to++) {
        DTF_AUTO_FREE dtf_outputs pieces = {0};
        for (size_t i = 0; i < concerning(self, to); i++) {
            for (int which = 0; which < node->output_count; which++) {
                dtf_placed_value rows = fold(self, contribution_at(self, to, i), which);
                DTF_PUSH(&pieces, move(self, &rows, to, false));
            }
        }
        if (!is_here(self, to->task))
            continue;
        work_for(self, to->replica, self->note.site.device);
        dtf_output result =
            node->output_count == 1
                ? dtf_expand_op(self->expander, "Join", &(dtf_spec_attr){.parsed = node->outputs[0]}, pieces.items,
                                pieces.count)
                : dtf_expand_op(self->expander, "MergeRows", &(dtf_merge_rows_params){self->params->rows}, pieces.items,
                                pieces.count);
        for (int port = 0; port < node->output_count; port++)
            DTF_PUSH(&to->result, dtf_port(result, port));
    }
}

void dtf_expand_collective(dtf_expander *expander, dtf_collective_state *state, const dtf_collective_call *call) {
    const dtf_collective_params *params = call->node->params;
    expansion self = {expander, state, call, params, .note = expander->note};
    if (!state->terms) {
        state->terms = DTF_NEW_ARRAY(dtf_spans, expander->shared->replicas.count);
        state->load = DTF_NEW_ARRAY(int64_t, expander->shared->replicas.count);
    }
    if (dtf_node_is(call->node, "CombineSlices")) {
        self.by = params->by ? expander->builder.graph->find_op(params->by) : NULL;
        if (!self.by || self.by->compose || self.by->flags & (DTF_OP_RUNTIME | DTF_OP_ALIAS | DTF_OP_STATEFUL)) {
            expander->builder.status =
                dtf_status_first(expander->builder.status, dtf_invalid("slices cannot be joined by that op"));
            return;
        }
        self.sums = strcmp(params->by, "AddN") == 0;
    }
    for (size_t i = 0; i < call->contribution_count; i++)
        if (is_here(&self, call->contributions[i].values[call->node->output_count - 1].task))
            DTF_PUSH(&self.local, i);
    if (!self.by)
        gather(&self);
    else if (call->receiver_count <= 2)
        exchange(&self);
    else
        scatter_and_gather(&self);
    free(self.local.items);
}

void dtf_collective_state_free(dtf_collective_state *state, size_t replica_count) {
    for (size_t i = 0; state->terms && i < replica_count; i++)
        free(state->terms[i].items);
    free(state->terms);
    free(state->load);
    dtf_int_map_free(&state->folds);
}
