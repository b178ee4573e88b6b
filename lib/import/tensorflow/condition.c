// TensorFlow 1's Switch and Merge, and TensorFlow 2's If and Case. Only the branches that run are read.
#include "import/tensorflow/condition.h"

#include <string.h>

#include "import/tensorflow/course.h"
#include "ops/variable.h"

#define CHOICES "If StatelessIf Case StatelessCase"

enum { UNDECIDED = -1, MOST_BRANCHES = 1024, MOST_SEARCHED = 2000 };

// By mode.
typedef struct {
    int branch[DTF_MODES];
} decision;

static bool is_decided(decision made) {
    return made.branch[DTF_INFERENCE] != UNDECIDED && made.branch[DTF_TRAINING] != UNDECIDED;
}

// --- Predicates

// A placeholder that is a bool scalar, close behind a predicate; or NULL.
static const dtf_node *flag_behind(const dtf_node *node, int depth) {
    if (!node || node->outputs->shape.rank)
        return NULL;
    if (dtf_node_is(node, "Placeholder"))
        return node->outputs->dtype == DTF_BOOL ? node : NULL;
    const dtf_node *found = NULL;
    for (int i = 0; !found && depth && i < DTF_MIN(node->input_count, 3); i++)
        found = flag_behind(node->inputs[i].node, depth - 1);
    return found;
}

static void refuse_predicate(dtf_tf_node *node, dtf_output predicate) {
    const dtf_node *flag = flag_behind(predicate.node, 6);
    if (flag)
        dtf_tf_refuse(node,
                      "a condition on the placeholder \"%.200s\"; if that says whether the model is training, give "
                      "\"nodes\" {\"name\": \"%.200s\", \"op\": \"Training\"}, and otherwise a Const of that name",
                      flag->name, flag->name);
    else
        dtf_tf_refuse(node,
                      "a condition that depends on the data or on variables, and not only on shapes or on Training");
}

static dtf_output predicate_at(dtf_tf_node *node, dtf_tf_place place) {
    dtf_output predicate = dtf_tf_tensor_at(node, place);
    if (predicate.node && dtf_shape_count(&dtf_output_spec(predicate)->shape) != 1)
        dtf_tf_refuse(node, "a condition of several elements");
    return dtf_tf_is_refused(node) ? (dtf_output){0} : predicate;
}

// Without `count` it is a bool. An index that is out of range means the last branch.
static decision decide(dtf_tf_node *node, dtf_output predicate, int count) {
    decision made;
    for (int mode = 0; mode < DTF_MODES; mode++) {
        double number;
        made.branch[mode] = !dtf_number_in_mode(node->knowledge, predicate, mode, &number) ? UNDECIDED
                            : !count                                                       ? number != 0
                            : number >= 0 && number < count                                ? (int)number
                                                                                           : count - 1;
    }
    return made;
}

// static_rnn skips work by comparing the time with the batch's longest and shortest lengths. Its branches are cheap,
// and finite whichever is meant.
static bool compares_with_lengths(dtf_tf_place predicate) {
    predicate = dtf_tf_origin(predicate);
    if (!predicate.vertex || !dtf_tf_is_among(predicate.vertex->op, "Less LessEqual Greater GreaterEqual"))
        return false;
    dtf_tf_place a = dtf_tf_origin(dtf_tf_source(predicate, 0)), b = dtf_tf_origin(dtf_tf_source(predicate, 1));
    dtf_tf_place time = dtf_tf_is(a.vertex, "Const") ? a : b, bound = dtf_tf_is(a.vertex, "Const") ? b : a;
    return dtf_tf_is(time.vertex, "Const") && bound.vertex && dtf_tf_is_among(bound.vertex->op, "Max Min") &&
           dtf_spec_of(dtf_tf_evaluate(time).tensor).dtype != DTF_FLOAT32;
}

enum { OF_DATA = 1, OF_TRAINED = 2 };

// What a value follows from. One that is too far from its sources is taken to follow from the data.
static int sources_of(const dtf_node *node, int *budget) {
    if (!node || --*budget < 0 || dtf_node_is(node, "Placeholder") || node->op->flags & DTF_OP_RANDOM)
        return OF_DATA;
    if (dtf_node_is(node, "Variable"))
        return ((const dtf_variable_params *)node->params)->trainable ? OF_TRAINED : 0;
    int sources = 0;
    for (int i = 0; !(sources & OF_DATA) && i < node->input_count; i++)
        sources |= sources_of(node->inputs[i].node, budget);
    return sources;
}

static int sources_at(dtf_tf_place place) {
    return sources_of(dtf_tf_evaluate(place).tensor.node, &(int){MOST_SEARCHED});
}

// Whether both branches may be computed, and one selected. The other must not send a NaN into the gradients. So it is
// with a schedule by the global step, and with Keras' SpectralNormalization, which asks whether its kernel is all
// zeros.
static bool may_select(dtf_tf_place predicate, const dtf_tf_place results[2]) {
    if (compares_with_lengths(predicate))
        return true;
    const dtf_tf_vertex *test = dtf_tf_origin(predicate).vertex;
    int allowed = dtf_tf_is(test, "All") || dtf_tf_is(test, "Any") ? OF_TRAINED : 0;
    return !(sources_at(predicate) & OF_DATA) && !((sources_at(results[0]) | sources_at(results[1])) & ~allowed);
}

// --- Results

static bool are_same_places(dtf_tf_place a, dtf_tf_place b) {
    return a.scope == b.scope && a.vertex == b.vertex && a.port == b.port;
}

static dtf_output selected(dtf_tf_node *node, dtf_output predicate, dtf_tf_place if_not, dtf_tf_place if_so) {
    dtf_output no = dtf_tf_tensor_at(node, if_not), yes = dtf_tf_tensor_at(node, if_so);
    dtf_spec one = dtf_spec_of(no), other = dtf_spec_of(yes);
    if (!dtf_shape_compatible(&one.shape, &other.shape))
        dtf_tf_refuse(node, "branches that give %s and %s", dtf_spec_text(&other).chars, dtf_spec_text(&one).chars);
    return predicate.node ? dtf_tf_apply(node, "Select", predicate, yes, no)
                          : dtf_build_by_mode(node->builder, no, yes);
}

static void give_decided(dtf_tf_node *node, const dtf_tf_place *results, decision made) {
    dtf_tf_place inference = results[made.branch[DTF_INFERENCE]], training = results[made.branch[DTF_TRAINING]];
    if (are_same_places(inference, training) || are_same_places(dtf_tf_origin(inference), dtf_tf_origin(training)))
        dtf_tf_give_value(node, node->place.port, dtf_tf_value_at(node, training));
    else
        dtf_tf_give(node, node->place.port, selected(node, (dtf_output){0}, inference, training));
}

// `results` are numbered as the predicate is. They are all read, so that the list of gaps has theirs too.
static void give_undecided(dtf_tf_node *node, dtf_tf_place predicate, const dtf_tf_place *results, int count) {
    dtf_output tensor = dtf_tf_evaluate(predicate).tensor;
    if (!dtf_tf_is_refused(node) && count == 2 && dtf_spec_of(tensor).dtype == DTF_BOOL &&
        may_select(predicate, results)) {
        dtf_tf_give(node, node->place.port, selected(node, tensor, results[0], results[1]));
        return;
    }
    refuse_predicate(node, tensor);
    for (int i = 0; i < count; i++)
        dtf_tf_evaluate(results[i]);
}

// --- Switch and Merge

static dtf_tf_place switched(dtf_tf_place output) {
    return output.port < 2 ? dtf_tf_source(output, 0) : (dtf_tf_place){0};
}

static dtf_tf_place predicate_of(dtf_tf_scope *scope, const dtf_tf_guard *guard) {
    return dtf_tf_source((dtf_tf_place){scope, guard->taken.vertex, 0}, 1);
}

// Clears the modes in which one of the guards deeper than `depth` is not passed. Gives one that the mode does not
// decide, if that matters; or NULL. An outer one comes first, since the predicates within a dead branch are not read.
static const dtf_tf_guard *pass_guards(dtf_tf_node *node, dtf_tf_scope *scope, const dtf_tf_guard *innermost, int depth,
                                       bool runs[DTF_MODES]) {
    DTF_AUTO_FREE DTF_VEC(const dtf_tf_guard *) guards = {0};
    for (; innermost && innermost->depth > depth && dtf_tf_may_visit(scope->reader, 1); innermost = innermost->outer)
        DTF_PUSH(&guards, innermost);
    while (guards.count && (runs[DTF_INFERENCE] || runs[DTF_TRAINING])) {
        const dtf_tf_guard *guard = guards.items[--guards.count];
        decision made = decide(node, predicate_at(node, predicate_of(scope, guard)), 0);
        for (int mode = 0; mode < DTF_MODES; mode++) {
            if (runs[mode] && made.branch[mode] == UNDECIDED)
                return guard;
            runs[mode] &= made.branch[mode] == guard->taken.port;
        }
    }
    return NULL;
}

static void merge(dtf_tf_node *node) {
    const dtf_tf_guard *own = dtf_tf_step_at(node->place)->guard, *open = NULL;
    DTF_AUTO_FREE dtf_tf_place *results = DTF_NEW_ARRAY(dtf_tf_place, node->input_count);
    decision made = {{UNDECIDED, UNDECIDED}};
    bool is_race = false;
    for (int i = 0; i < node->input_count; i++) {
        bool runs[DTF_MODES] = {true, true};
        results[i] = dtf_tf_source(node->place, i);
        open =
            open ? open : pass_guards(node, node->place.scope, dtf_tf_guard_of(results[i]), own ? own->depth : 0, runs);
        for (int mode = 0; !open && mode < DTF_MODES; mode++) {
            is_race |= runs[mode] && made.branch[mode] != UNDECIDED;
            made.branch[mode] = runs[mode] ? i : made.branch[mode];
        }
    }
    if (node->place.port) {
        dtf_tf_refuse(node, "its output value_index");
    } else if (open) {
        bool swaps = node->input_count == 2 && open->taken.port == 1; // it is the guard of the first input
        give_undecided(node, predicate_of(node->place.scope, open),
                       swaps ? (const dtf_tf_place[]){results[1], results[0]} : results, node->input_count);
    } else if (is_race || !is_decided(made)) {
        dtf_tf_refuse(node, "inputs that are not the branches of one condition");
    } else {
        give_decided(node, results, made);
    }
}

// --- If and Case

static int count_branches(dtf_tf_place node) {
    int count = 0;
    while (count <= MOST_BRANCHES && dtf_tf_callee(node.scope->reader, node.vertex, count))
        count++;
    return count;
}

dtf_tf_scope *dtf_tf_called_scope(dtf_tf_place node, int index) {
    dtf_tf_reader *reader = node.scope->reader;
    const dtf_tf_body *body = index < MOST_BRANCHES ? dtf_tf_callee(reader, node.vertex, index) : NULL;
    if (!body)
        return NULL;
    bool chooses = dtf_tf_is_among(node.vertex->op, CHOICES), loops = strstr(node.vertex->op, "While");
    void *own = NULL, **kept = loops ? &own : dtf_tf_state(node);
    if (chooses && !*kept)
        *kept = DTF_ARENA_ARRAY(&reader->arena, void *, count_branches(node));
    kept = chooses ? (void **)*kept + index : kept;
    if (!*kept) {
        dtf_tf_scope *scope = *kept = dtf_tf_scope_new(reader, body, node, chooses);
        scope->branch = index;
    }
    return *kept;
}

static bool needs_gpu(dtf_tf_reader *reader, const dtf_tf_body *body, int depth) {
    bool needs = false;
    for (int i = 0; body && !needs && i < body->count && dtf_tf_may_visit(reader, 1); i++)
        needs = strncmp(body->vertices[i].op, "CudnnRNN", 8) == 0 ||
                (depth && needs_gpu(reader, dtf_tf_callee(reader, &body->vertices[i], 0), depth - 1)) ||
                (depth && needs_gpu(reader, dtf_tf_callee(reader, &body->vertices[i], 1), depth - 1));
    return needs;
}

// Keras' recurrent layers choose between cuDNN and an equal loop, by the device or by the mask. Gives the loop's
// branch.
static int portable_branch(dtf_tf_place node, int count) {
    int portable = UNDECIDED, others = 0;
    for (int i = 0; i < count; i++) {
        bool needs = needs_gpu(node.scope->reader, dtf_tf_callee(node.scope->reader, node.vertex, i), 3);
        portable = needs || portable != UNDECIDED ? portable : i;
        others += needs;
    }
    return others ? portable : UNDECIDED;
}

static decision decide_choice(dtf_tf_node *node, dtf_tf_place choice) {
    int count = count_branches(choice);
    bool by_index = strstr(choice.vertex->op, "Case");
    if (count > MOST_BRANCHES)
        dtf_tf_refuse(node, "more branches than the limit of %d", MOST_BRANCHES);
    if (count < (by_index ? 1 : 2))
        dtf_tf_refuse(node, "the file is cut off or damaged: it lacks the function of a branch");
    decision made = {{UNDECIDED, UNDECIDED}};
    if (!dtf_tf_is(dtf_tf_origin(dtf_tf_source(choice, 0)).vertex, "DeviceIndex"))
        made = decide(node, predicate_at(node, dtf_tf_source(choice, 0)), by_index ? count : 0);
    if (is_decided(made) || dtf_tf_is_refused(node))
        return made;
    int portable = portable_branch(choice, count);
    return (decision){{portable, portable}};
}

static void choose(dtf_tf_node *node) {
    decision made = decide_choice(node, node->place);
    int count = DTF_MIN(count_branches(node->place), MOST_BRANCHES), port = node->place.port;
    DTF_AUTO_FREE dtf_tf_place *results = DTF_NEW_ARRAY(dtf_tf_place, count + 1);
    for (int i = 0; i < count; i++) {
        dtf_tf_scope *scope = dtf_tf_called_scope(node->place, i);
        if (port < scope->body->result_count)
            results[i] = (dtf_tf_place){scope, scope->body->results[port].vertex, scope->body->results[port].port};
    }
    if (is_decided(made))
        give_decided(node, results, made);
    else
        give_undecided(node, dtf_tf_source(node->place, 0), results, count);
}

// --- What a node is within

static bool may_run(const dtf_tf_occasion *occasion) {
    return occasion->runs[DTF_INFERENCE] || occasion->runs[DTF_TRAINING];
}

// A write takes no gradient, so it can always be selected.
static void require(dtf_tf_node *node, dtf_tf_place predicate, bool wanted, dtf_tf_occasion *occasion) {
    dtf_output holds = dtf_tf_evaluate(predicate).tensor;
    if (dtf_spec_of(holds).dtype != DTF_BOOL || sources_at(predicate) & OF_DATA)
        refuse_predicate(node, holds);
    holds = wanted ? holds : dtf_tf_apply(node, "Not", holds);
    occasion->when = occasion->when.node ? dtf_tf_apply(node, "And", occasion->when, holds) : holds;
}

static void enter_scope(dtf_tf_node *node, const dtf_tf_scope *scope, dtf_tf_occasion *occasion) {
    dtf_tf_place caller = scope->caller;
    if (dtf_tf_is_among(caller.vertex->op, CHOICES)) {
        decision made = decide_choice(node, caller);
        if (!is_decided(made))
            require(node, dtf_tf_source(caller, 0), scope->branch, occasion);
        for (int mode = 0; is_decided(made) && mode < DTF_MODES; mode++)
            occasion->runs[mode] &= made.branch[mode] == scope->branch;
    } else if (!strstr(caller.vertex->op, "PartitionedCall")) {
        dtf_tf_refuse(node, "within a loop");
    }
}

dtf_tf_occasion dtf_tf_find_occasion(dtf_tf_node *node, dtf_tf_place place) {
    dtf_tf_occasion occasion = {.runs = {true, true}};
    if (place.scope->depth)
        occasion = dtf_tf_find_occasion(node, place.scope->caller);
    if (place.scope->depth && may_run(&occasion))
        enter_scope(node, place.scope, &occasion);
    const dtf_tf_step *step = dtf_tf_step_at(place);
    if (step->loops > 0 && may_run(&occasion))
        dtf_tf_refuse(node, "within a loop");
    const dtf_tf_guard *open;
    for (int depth = 0;
         !dtf_tf_is_refused(node) && (open = pass_guards(node, place.scope, step->guard, depth, occasion.runs));
         depth = open->depth)
        require(node, predicate_of(place.scope, open), open->taken.port, &occasion);
    return occasion;
}

#define BY_OUTPUT 1, DTF_TF_ANY, .lazy = DTF_TF_ALL_LAZY, .by_output = true

const dtf_tf_op dtf_tf_condition_ops[] = {
    {"Switch", .forward = switched, .outputs = "output_false output_true"},
    {"RefSwitch", .forward = switched, .outputs = "output_false output_true"},
    {"Merge", merge, BY_OUTPUT, .outputs = "output value_index"},
    {"If", choose, BY_OUTPUT, .ignored = "then_branch else_branch output_shapes Tin"},
    {"StatelessIf", choose, BY_OUTPUT, .ignored = "then_branch else_branch output_shapes Tin"},
    {"Case", choose, BY_OUTPUT, .ignored = "branches output_shapes Tin"},
    {"StatelessCase", choose, BY_OUTPUT, .ignored = "branches output_shapes Tin"},
    {0},
};
