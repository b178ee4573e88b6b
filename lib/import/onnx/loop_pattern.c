#include "import/onnx/loop_pattern.h"

#include <ctype.h>
#include <stdlib.h>

// A body that takes more to follow matches nothing.
enum { MOST_COMPARISONS = 200 * 1000, DEEPEST = 32, MOST_INPUTS = 4 };

typedef struct scope {
    const Onnx__GraphProto *graph;
    const struct scope *outer;
    int loops;     // around it, from 1
    size_t result; // of a loop: the carried value that patterns put first
} scope;

// A name, and what makes it: a node, an initializer, an input of the scope's graph, or with no scope what is outside.
typedef struct {
    const char *name;
    const scope *scope;
    const Onnx__NodeProto *node;
    const Onnx__TensorProto *initializer;
    size_t index; // of the node's output, or of the input
} term;

typedef struct {
    dtf_onnx_node *loop;
    const char *pattern; // what is left of it
    dtf_onnx_captures *captures;
    int64_t comparisons;
    dtf_arena arena;
} matcher;

static bool is_name(matcher *self, const char *name, const char *wanted) {
    self->comparisons++;
    return strcmp(dtf_onnx_text(name), wanted) == 0;
}

// Changes a place in a list whose carried values start at `first`, to the pattern's order or from it.
static size_t reordered(size_t index, size_t first, size_t result) {
    return index == first ? first + result : index == first + result ? first : index;
}

static term find(matcher *self, const scope *s, const char *name) {
    for (; s && *name && self->comparisons < MOST_COMPARISONS; s = s->outer) {
        const Onnx__GraphProto *graph = s->graph;
        for (size_t i = 0; i < graph->n_node; i++)
            for (size_t port = 0; port < graph->node[i]->n_output; port++)
                if (is_name(self, graph->node[i]->output[port], name))
                    return (term){name, s, graph->node[i], .index = port};
        for (size_t i = 0; i < graph->n_input; i++)
            if (is_name(self, graph->input[i]->name, name))
                return (term){name, s, .index = reordered(i, 2, s->result)};
        for (size_t i = 0; i < graph->n_initializer; i++)
            if (is_name(self, graph->initializer[i]->name, name))
                return (term){name, s, .initializer = graph->initializer[i]};
    }
    return (term){.name = s ? "" : name};
}

static term input_of(matcher *self, term t, size_t index) {
    return find(self, t.scope, index < t.node->n_input ? t.node->input[index] : "");
}

// NULL if the node lacks it.
static const scope *enter(matcher *self, term t, const char *attribute) {
    for (size_t i = 0; i < t.node->n_attribute; i++) {
        if (t.node->attribute[i]->g && is_name(self, t.node->attribute[i]->name, attribute)) {
            scope *inner = DTF_ARENA_ARRAY(&self->arena, scope, 1);
            bool repeats = dtf_onnx_is_op(t.node, "Loop");
            *inner = (scope){t.node->attribute[i]->g, t.scope, t.scope->loops + repeats, repeats ? t.index : 0};
            return inner;
        }
    }
    return NULL;
}

static term output_of(matcher *self, const scope *s, size_t index) {
    return find(self, s, s && index < s->graph->n_output ? dtf_onnx_text(s->graph->output[index]->name) : "");
}

// --- What is the same in every turn

static bool works_out_constants(const Onnx__NodeProto *node) {
    static const char *const ops[] = {"Constant", "Identity", "Cast",   "CastLike", "Equal",
                                      "Sub",      "Shape",    "Concat", "Expand"};
    for (size_t i = 0; i < DTF_COUNT(ops); i++)
        if (dtf_onnx_is_op(node, ops[i]))
            return node->n_input <= MOST_INPUTS;
    return false;
}

// The reader translates it, as a graph of that one node, or of none.
static dtf_output translated(matcher *self, term t, const dtf_onnx_value *inputs) {
    Onnx__ValueInfoProto ports[MOST_INPUTS + 1], *listed[MOST_INPUTS + 1];
    Onnx__NodeProto *node = (Onnx__NodeProto *)t.node;
    size_t count = node ? node->n_input : 0;
    for (size_t i = 0; i <= count; i++) {
        ports[i] = (Onnx__ValueInfoProto){.name = i < count ? node->input[i] : (char *)t.name};
        listed[i] = &ports[i];
    }
    Onnx__GraphProto graph = {.n_node = node != NULL,
                              .node = &node,
                              .n_input = count,
                              .input = listed,
                              .n_output = 1,
                              .output = listed + count};
    dtf_onnx_value value;
    self->loop->run_graph(self->loop, &graph, inputs, &value);
    return value.failed ? (dtf_output){0} : value.tensor;
}

static dtf_output invariant(matcher *self, term t, int depth);

// CastLike needs only the type of its second input, and exporters give it the counter for that.
static dtf_output invariant_input(matcher *self, term t, size_t index, int depth) {
    dtf_output value = invariant(self, input_of(self, t, index), depth + 1);
    if (value.node || index != 1 || !dtf_onnx_is_op(t.node, "CastLike"))
        return value;
    value = invariant(self, input_of(self, t, 0), depth + 1);
    return value.node && dtf_spec_of(value).dtype == DTF_INT64 ? value : (dtf_output){0};
}

static dtf_output invariant(matcher *self, term t, int depth) {
    if (t.initializer)
        return dtf_onnx_constant(self->loop->builder, self->loop->model, t.initializer);
    if (!*t.name || depth > DEEPEST || (t.scope && !(t.node && works_out_constants(t.node))))
        return (dtf_output){0};
    dtf_onnx_value inputs[MOST_INPUTS] = {0};
    for (size_t i = 0; t.node && i < t.node->n_input; i++)
        if (!(inputs[i].tensor = invariant_input(self, t, i, depth)).node)
            return (dtf_output){0};
    return translated(self, t, inputs);
}

static bool is_number(matcher *self, term t, double *number) {
    return dtf_fixed_number(self->loop->knowledge, invariant(self, t, 0), number);
}

static term simplified(matcher *self, term t) {
    for (int depth = 0; t.node && depth < DEEPEST; depth++) {
        double holds;
        if (dtf_onnx_is_op(t.node, "Identity"))
            t = input_of(self, t, 0);
        else if (dtf_onnx_is_op(t.node, "If") && is_number(self, input_of(self, t, 0), &holds))
            t = output_of(self, enter(self, t, holds != 0 ? "then_branch" : "else_branch"), t.index);
        else
            break;
    }
    return t;
}

// --- Patterns

static bool take(matcher *self, const char *text) {
    self->pattern += strspn(self->pattern, ", ");
    bool found = strncmp(self->pattern, text, strlen(text)) == 0;
    self->pattern += found ? strlen(text) : 0;
    return found;
}

static int64_t take_number(matcher *self) {
    self->pattern += strspn(self->pattern, ", ");
    char *end;
    int64_t number = strtoll(self->pattern, &end, 10);
    self->pattern = end;
    return number;
}

static bool matches(matcher *self, term t);

static bool outputs_match(matcher *self, const scope *body) {
    bool same = body && take(self, "{");
    for (size_t i = 0; same && i < body->graph->n_output; i++)
        same = matches(self, output_of(self, body, reordered(i, 1, body->result)));
    return same && take(self, "}");
}

static bool attributes_match(matcher *self, const Onnx__NodeProto *node, const Onnx__AttributeProto **axes) {
    bool keeps = !take(self, "[keepdims=0]"), node_keeps = true;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__AttributeProto *a = node->attribute[i];
        if (*dtf_onnx_text(a->ref_attr_name))
            return false;
        if (is_name(self, a->name, "axes"))
            *axes = a;
        else if (is_name(self, a->name, "keepdims"))
            node_keeps = a->i;
        else if (!a->g && !dtf_onnx_is_op(node, "Cast") && !dtf_onnx_is_op(node, "CastLike") && (!a->has_i || a->i))
            return false;
    }
    return keeps == node_keeps;
}

static bool node_matches(matcher *self, term t) {
    bool casts_like = t.node && dtf_onnx_is_op(t.node, "CastLike");
    const Onnx__AttributeProto *axes = NULL;
    if (!t.node || (t.index && !dtf_onnx_is_op(t.node, "Loop")) || !dtf_onnx_is_standard(t.node->domain) ||
        !take(self, casts_like ? "Cast" : dtf_onnx_text(t.node->op_type)) || !attributes_match(self, t.node, &axes) ||
        !take(self, "("))
        return false;
    for (size_t i = 0; i < (casts_like ? 1 : t.node->n_input); i++)
        if (!matches(self, input_of(self, t, reordered(i, 2, t.index))))
            return false;
    if (axes && (axes->n_ints != 1 || take(self, ")") || take_number(self) != axes->ints[0]))
        return false;
    if (dtf_onnx_is_op(t.node, "If") && !(matches(self, output_of(self, enter(self, t, "then_branch"), 0)) &&
                                          matches(self, output_of(self, enter(self, t, "else_branch"), 0))))
        return false;
    return take(self, ")") && (!dtf_onnx_is_op(t.node, "Loop") || outputs_match(self, enter(self, t, "body")));
}

static bool are_same(matcher *self, dtf_output a, dtf_output b) {
    dtf_knowledge *knowledge = self->loop->knowledge;
    if (dtf_outputs_are_equal(a, b))
        return true;
    int64_t count = dtf_shape_count(&dtf_output_spec(a)->shape);
    bool same = dtf_is_fixed(knowledge, a) && dtf_is_fixed(knowledge, b) &&
                count == dtf_shape_count(&dtf_output_spec(b)->shape);
    for (int64_t i = 0; same && i < count; i++)
        same = dtf_sizes_match(dtf_known(knowledge, a)[i], dtf_known(knowledge, b)[i]);
    return same;
}

static bool matches(matcher *self, term t) {
    t = simplified(self, t);
    if (take(self, "_"))
        return !*t.name && self->comparisons < MOST_COMPARISONS;
    if (take(self, "@")) {
        int loops = 1 + take(self, "@");
        return t.scope && !t.node && !t.initializer && t.scope->loops == loops && take_number(self) == (int64_t)t.index;
    }
    unsigned char first = (unsigned char)*self->pattern;
    if (isupper(first))
        return node_matches(self, t);
    double number;
    if (!islower(first))
        return (isdigit(first) || first == '-') && is_number(self, t, &number) && number == (double)take_number(self);
    self->pattern++;
    dtf_output value = invariant(self, t, 0), *kept = &self->captures->of[first];
    *kept = kept->node ? *kept : value;
    return value.node && are_same(self, *kept, value);
}

bool dtf_onnx_body_matches(dtf_onnx_node *loop, const Onnx__GraphProto *body, int result, const char *pattern,
                           dtf_onnx_captures *captures) {
    *captures = (dtf_onnx_captures){0};
    matcher self = {loop, pattern, .captures = captures};
    bool same = outputs_match(&self, &(scope){body, .loops = 1, (size_t)result});
    dtf_arena_free(&self.arena);
    return same;
}
