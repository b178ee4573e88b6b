// Loops. One is computed for all turns at once if it can be (import/tensorflow/sweep.h), and else written out.
//
// Only the variables that are needed are worked out. Which those are shows in the first turn: it reads them.
#include <math.h>

#include "import/tensorflow/list.h"
#include "import/tensorflow/loop_form.h"
#include "import/tensorflow/node.h"
#include "import/tensorflow/sweep.h"

enum { VARIABLES_A_VISIT = 32 };

typedef struct written_turn {
    dtf_tf_turn_scopes scopes;
    struct written_turn *later;
} written_turn;

typedef struct {
    bool is_needed, is_probed;
    dtf_tf_carried *carried;           // of a tensor
    const dtf_tf_list *probe, *result; // of a list, before the probed turn and after it
} variable;

typedef struct {
    dtf_tf_reader *reader;
    dtf_tf_loop_form form;
    variable *variables;
    written_turn *first;
    bool is_busy, is_written_out;

    dtf_tf_turn_scopes probed, results;
    dtf_tf_turn turn;
} loop;

static dtf_tf_place tested(const loop *self, dtf_tf_turn_scopes turn, int index) {
    return dtf_tf_within(turn.test, self->form.variables[index].tested);
}

static dtf_tf_place next_of(const loop *self, dtf_tf_turn_scopes turn, int index) {
    return dtf_tf_within(turn.body, self->form.variables[index].next);
}

static dtf_tf_place condition_of(const loop *self, dtf_tf_turn_scopes turn) {
    return dtf_tf_within(turn.test, self->form.condition);
}

// --- Turn by turn

static written_turn *add_turn(const loop *self, const written_turn *earlier) {
    written_turn *turn = DTF_ARENA_ARRAY(&self->reader->arena, written_turn, 1);
    turn->scopes = dtf_tf_begin_turn(&self->form);
    for (int i = 0; i < self->form.count; i++) {
        const dtf_tf_loop_variable *own = &self->form.variables[i];
        dtf_tf_bind_alias(tested(self, turn->scopes, i),
                          earlier && !own->is_constant ? next_of(self, earlier->scopes, i) : own->first);
    }
    return turn;
}

// Works out what the turn makes of the needed variables, and of those that this reads. So no turn has to wait for a
// chain of earlier ones. Gives a place that has failed, or nowhere.
static dtf_tf_place take_turn(loop *self, dtf_tf_turn_scopes turn) {
    dtf_tf_place failed = {0};
    for (bool again = true; again && dtf_tf_may_visit(self->reader, 1 + self->form.count / VARIABLES_A_VISIT);) {
        again = false;
        for (int i = 0; i < self->form.count; i++)
            if (self->variables[i].is_needed && !self->form.variables[i].is_constant &&
                dtf_tf_evaluate(next_of(self, turn, i)).failed)
                failed = next_of(self, turn, i);
        for (int i = 0; i < self->form.count; i++)
            if (!self->variables[i].is_needed && dtf_tf_is_evaluated(tested(self, turn, i)))
                again = self->variables[i].is_needed = true;
    }
    return failed;
}

// NaN unless it is a known number.
static double number_of(const loop *self, dtf_tf_value value) {
    dtf_elements known = dtf_known(self->reader->reading.knowledge, value.tensor);
    double number;
    dtf_shape shape = dtf_spec_of(value.tensor).shape;
    return known && dtf_shape_count(&shape) == 1 && dtf_size_is_number(*known, &number) ? number : NAN;
}

static void refuse_course(const loop *self, dtf_tf_value condition) {
    dtf_builder *b = self->reader->builder;
    const dtf_size *count = self->turn.count;
    if (count && dtf_spec_of(dtf_build_range(b, count)).shape.dims[0] == dtf_dim_named(DTF_BATCH_NAME))
        dtf_refuse(b, "a loop with a turn for each example, as in tf.map_fn; write it with ops on the whole batch");
    else if (count || dtf_known(self->reader->reading.knowledge, condition.tensor))
        dtf_refuse(b, "a loop over a length that the data decides, which is no plain LSTM, GRU or RNN; give the "
                      "input a fixed length, with a Placeholder of its name in \"nodes\"");
    else
        dtf_refuse(b, "a loop whose end depends on the data's values, and not on shapes and constants alone");
}

// Gives the variable's last value.
static dtf_tf_place write_out(loop *self, int wanted) {
    double count = NAN;
    if (self->turn.count && !dtf_size_is_number(self->turn.count, &count)) {
        refuse_course(self, (dtf_tf_value){0});
        return (dtf_tf_place){0};
    }
    written_turn *turn = self->first;
    for (int taken = 0; !self->reader->fatal; taken++) {
        dtf_tf_value condition = isnan(count) ? dtf_tf_evaluate(condition_of(self, turn->scopes)) : (dtf_tf_value){0};
        double goes_on = isnan(count) ? number_of(self, condition) : taken < count;
        if (condition.failed)
            return condition_of(self, turn->scopes);
        if (goes_on == 0)
            break;
        if (isnan(goes_on))
            refuse_course(self, condition);
        else if (taken == DTF_TF_MOST_TURNS || count > DTF_TF_MOST_TURNS)
            dtf_refuse(self->reader->builder, "more turns than the limit of %d", DTF_TF_MOST_TURNS);
        if (self->reader->builder->status)
            return (dtf_tf_place){0};
        dtf_tf_place failed = take_turn(self, turn->scopes);
        if (failed.vertex)
            return failed;
        turn = turn->later ? turn->later : (turn->later = add_turn(self, turn));
    }
    return tested(self, turn->scopes, wanted);
}

// --- Any turn

static dtf_output plain(dtf_tf_value value) {
    return value.kind ? (dtf_output){0} : value.tensor;
}

static void bind_probe(loop *self, int index) {
    const dtf_tf_loop_variable *form = &self->form.variables[index];
    variable *own = &self->variables[index];
    dtf_tf_place place = tested(self, self->probed, index);
    dtf_tf_value first = dtf_tf_evaluate(form->first);
    if (form->is_constant) {
        dtf_tf_bind_alias(place, form->first);
    } else if (dtf_tf_as_list(first)) {
        dtf_tf_value probe = dtf_tf_list_probe(self->reader, first.object);
        own->probe = probe.object;
        dtf_tf_bind(place, probe);
    } else if (plain(first).node && (own->carried = dtf_tf_carry(&self->turn, first.tensor))) {
        dtf_tf_bind(place, (dtf_tf_value){.tensor = own->carried->probe, .failed = !own->carried->probe.node});
    }
}

static void drop_refusal(dtf_builder *builder) {
    dtf_status_free(builder->status);
    builder->status = DTF_OK;
}

// Translates a turn with probes for the needed variables. What fails in it is no gap, since it may do with known
// values. It reads only what the first turn has worked out, so all that it adds to the graph is its own.
static void probe(loop *self) {
    dtf_model *model = self->reader->model;
    int count = self->form.count;
    for (int i = 0; i < count; i++)
        if (self->variables[i].is_needed)
            dtf_tf_evaluate(self->form.variables[i].first);
    size_t gaps = model->gaps.count, nodes = self->reader->builder->graph->nodes.count;
    DTF_AUTO_FREE int64_t *counts = DTF_NEW_ARRAY(int64_t, gaps + 1);
    for (size_t i = 0; i < gaps; i++)
        counts[i] = model->gaps.items[i]->count;
    for (int i = 0; i < count; i++)
        if (self->variables[i].is_needed && !self->variables[i].is_probed)
            bind_probe(self, i);
    for (int i = 0; i < count; i++)
        if (self->variables[i].carried || self->variables[i].probe)
            dtf_tf_evaluate(next_of(self, self->probed, i));
    dtf_output condition = dtf_tf_evaluate(condition_of(self, self->probed)).tensor;
    for (model->gaps.count = gaps; gaps-- > 0;)
        model->gaps.items[gaps]->count = counts[gaps];

    dtf_tf_turn_adopt(&self->turn, nodes);
    for (int i = 0; i < count; i++) {
        variable *own = &self->variables[i];
        if (own->carried && !own->is_probed)
            dtf_tf_carry_on(&self->turn, own->carried, plain(dtf_tf_evaluate(next_of(self, self->probed, i))));
        if (own->probe)
            own->result = dtf_tf_as_list(dtf_tf_evaluate(next_of(self, self->probed, i)));
        own->is_probed = own->is_needed;
    }
    dtf_tf_count_turns(&self->turn, condition);
    drop_refusal(self->reader->builder);
}

// The list that a variable starts as, if each turn writes one item to it; else NULL.
static const dtf_tf_list *written_list(const loop *self, int index) {
    const variable *own = &self->variables[index];
    if (!own->result || own->result->earlier != own->probe || !own->result->item.node)
        return NULL;
    const dtf_tf_list *first = dtf_tf_as_list(dtf_tf_evaluate(self->form.variables[index].first));
    return first && first->length ? first : NULL;
}

static bool ends_with_lengths(const dtf_tf_turn *turn, dtf_tf_row_mask mask) {
    return dtf_outputs_are_equal(dtf_tf_lengths_of(turn, mask), turn->lengths);
}

// Whether turns after the longest row's end leave the variable as it is, so that the loop may as well take them all.
static bool rests_at_the_end(const loop *self, int index) {
    const variable *own = &self->variables[index];
    if (own->carried)
        return ends_with_lengths(&self->turn, own->carried->step.mask);
    const dtf_tf_list *first = written_list(self, index);
    dtf_tf_masked item;
    return first && !first->earlier && !first->rows && dtf_sizes_match(first->length, self->turn.count) &&
           dtf_tf_is_turn_number(&self->turn, own->result->index) && dtf_tf_as_masked(own->result->item, true, &item) &&
           ends_with_lengths(&self->turn, item.mask) && dtf_tf_is_filled(&self->turn, item.idle, 0);
}

// --- All turns at once

static bool has_steady_shapes(const loop *self) {
    for (int i = 0; i < self->turn.carried_count; i++)
        if (!self->turn.carried[i]->next.node)
            return false;
    return true;
}

// Each of these two gives a zeroed value, or a refusal, if it cannot be done.
static dtf_tf_value sweep_list(loop *self, int index) {
    dtf_tf_turn *turn = &self->turn;
    const dtf_tf_list *first = written_list(self, index), *last = self->variables[index].result;
    if (!first)
        return (dtf_tf_value){0};
    bool pushes = !last->index.node, extends = (pushes || last->grows) && dtf_size_is(first->length, 0);
    if (pushes ? extends
               : dtf_tf_is_turn_number(turn, last->index) && (extends || dtf_sizes_match(first->length, turn->count)))
        return dtf_tf_list_of_rows(self->reader, dtf_tf_in_all_turns(turn, last->item), last->grows);
    if (pushes || dtf_tf_varies(turn, last->index))
        return (dtf_tf_value){0};
    return dtf_tf_list_with(self->reader, first, last->grows, last->index, dtf_tf_in_last_turn(turn, last->item));
}

static dtf_tf_value sweep_tensor(loop *self, const dtf_tf_carried *carried) {
    dtf_builder *b = self->reader->builder;
    if (!carried->counts)
        return (dtf_tf_value){.tensor = dtf_tf_in_last_turn(&self->turn, carried->next)};
    const dtf_size *last = dtf_size_linear(b, self->turn.count, 1, carried->start);
    return (dtf_tf_value){.tensor = dtf_build_size(b, last, dtf_spec_of(carried->first).dtype)};
}

// Gives the variable's last value, or nowhere.
static dtf_tf_place sweep(loop *self, int wanted) {
    if (self->is_written_out || !self->turn.count || !has_steady_shapes(self))
        return (dtf_tf_place){0};
    const dtf_tf_carried *carried = self->variables[wanted].carried;
    dtf_tf_value value = carried ? sweep_tensor(self, carried) : sweep_list(self, wanted);
    bool is_done = !self->reader->builder->status && (value.tensor.node || value.kind);
    drop_refusal(self->reader->builder);
    if (!is_done)
        return (dtf_tf_place){0};
    dtf_tf_bind(tested(self, self->results, wanted), value);
    return tested(self, self->results, wanted);
}

// --- Results

static bool has_failed_input(const loop *self) {
    for (int i = 0; i < self->form.count; i++)
        if (self->variables[i].is_needed && dtf_tf_evaluate(self->form.variables[i].first).failed)
            return true;
    return false;
}

static dtf_tf_place last_value(loop *self, int wanted) {
    dtf_builder *b = self->reader->builder;
    dtf_tf_value condition = dtf_tf_evaluate(condition_of(self, self->first->scopes));
    if (number_of(self, condition) == 0)
        return self->form.variables[wanted].first;
    self->variables[wanted].is_needed = true;
    dtf_tf_place failed = take_turn(self, self->first->scopes);
    if (condition.failed || (failed.vertex && has_failed_input(self)))
        return condition.failed ? condition_of(self, self->first->scopes) : failed;
    probe(self);
    if (failed.vertex) {
        if (self->turn.count ? !dtf_size_is_number(self->turn.count, &(double){0}) : isnan(number_of(self, condition)))
            refuse_course(self, condition);
        return failed;
    }
    if (self->turn.lengths.node && !(self->turn.count && rests_at_the_end(self, wanted))) {
        dtf_refuse(b, "a loop that ends with the longest sequence, and would go on changing one of its results");
        return (dtf_tf_place){0};
    }
    bool has_drawn = self->turn.has_drawn; // for an earlier result, with which a written-out turn would not agree
    dtf_tf_place result = sweep(self, wanted);
    if (result.vertex)
        return result;
    self->is_written_out = true;
    self->turn.has_drawn = has_drawn;
    if (has_drawn)
        dtf_refuse(b, "a loop with random numbers, of whose results only some are those of a plain LSTM, GRU or RNN");
    return has_drawn ? result : write_out(self, wanted);
}

static loop *loop_at(dtf_tf_place node) {
    dtf_tf_reader *reader = node.scope->reader;
    void **state = dtf_tf_state(node);
    if (*state)
        return *state;
    dtf_tf_loop_form form = dtf_tf_read_loop(node);
    if (reader->builder->status)
        return NULL;
    loop *self = *state = DTF_ARENA_ARRAY(&reader->arena, loop, 1);
    *self = (loop){reader, form, DTF_ARENA_ARRAY(&reader->arena, variable, form.count),
                   .turn = {reader->builder, reader->reading.knowledge, .arena = &reader->arena}};
    self->first = add_turn(self, NULL);
    self->probed = dtf_tf_begin_turn(&form);
    self->results = dtf_tf_begin_turn(&form);
    return self;
}

static void result(dtf_tf_node *node) {
    dtf_tf_place own = dtf_tf_loop_node(node->place), last = {0};
    loop *self = own.vertex ? loop_at(own) : NULL;
    int wanted = self ? dtf_tf_loop_result(&self->form, node->place) : -1;
    if (wanted < 0 || self->is_busy) {
        dtf_tf_refuse(node, wanted < 0 ? "it is no result of a loop" : "a loop that reads its own result");
    } else if (self->form.variables[wanted].is_constant) {
        last = self->form.variables[wanted].first;
    } else {
        self->is_busy = true;
        last = last_value(self, wanted);
        self->is_busy = false;
    }
    if (!dtf_tf_is_refused(node))
        dtf_tf_give_value(node, node->place.port, dtf_tf_value_at(node, last));
}

// A turn binds those that it needs.
static dtf_tf_place only_within(dtf_tf_place output) {
    dtf_refuse(output.scope->reader->builder, "a value within a loop can be used only there");
    return (dtf_tf_place){0};
}

#define RESULT result, 1, DTF_TF_ANY, .lazy = DTF_TF_ALL_LAZY, .by_output = true
#define SETTINGS .ignored = "cond body output_shapes parallel_iterations"

const dtf_tf_op dtf_tf_loop_ops[] = {
    {"While", RESULT, SETTINGS},
    {"StatelessWhile", RESULT, SETTINGS},
    {"Exit", RESULT},
    {"Enter", .forward = only_within},
    {"LoopCond", .forward = only_within},
    {"NextIteration", .forward = only_within},
    {0},
};
