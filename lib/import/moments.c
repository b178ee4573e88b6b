#include "import/moments.h"

#include <math.h>

#include "ops/infer.h"
#include "ops/reduce.h"

typedef struct {
    dtf_knowledge *knowledge;
    dtf_node *const *nodes; // as they were; the graph may grow
    size_t count;
    dtf_found_moments found;
    dtf_int_map by_tensor;
} finder;

static const dtf_output none = {0};

static bool is(dtf_output value, const char *op) {
    return value.node && !value.node->written && dtf_node_is(value.node, op);
}

static int64_t count_of(dtf_output value) {
    return value.node ? dtf_shape_count(&dtf_output_spec(value)->shape) : -1;
}

// In training, and for a tensor without the batch, whatever its shape.
static dtf_output core_of(dtf_output value) {
    for (value = dtf_seen_in_training(value); is(value, "Reshape") && count_of(value) >= 0;)
        value = dtf_seen_in_training(value.node->inputs[0]);
    return value;
}

static dtf_output operand(dtf_output value, const char *op, int input) {
    value = core_of(value);
    return is(value, op) ? value.node->inputs[input] : none;
}

static bool are_same(dtf_output a, dtf_output b) {
    return a.node && dtf_outputs_are_equal(core_of(a), core_of(b));
}

static bool number_of(const finder *self, dtf_output value, double *number) {
    return dtf_number_in_mode(self->knowledge, value, DTF_TRAINING, number);
}

// --- Moments

// Of a Mean that leaves no batch; else 0.
static unsigned reduced_axes(dtf_output mean) {
    if (!is(mean, "Mean") || count_of(mean) < 1 || count_of(mean.node->inputs[0]) >= 0)
        return 0;
    const dtf_ints *axes = &((const dtf_reduce_params *)mean.node->params)->axis;
    int rank = dtf_input_spec(mean.node, 0)->shape.rank;
    unsigned bits = axes->count ? 0 : (1U << rank) - 1;
    for (int i = 0; i < axes->count; i++)
        bits |= 1U << dtf_axis_index(axes->values[i], rank);
    return bits;
}

// Whether it has an element for each channel, where broadcasting with x puts it.
static bool lines_up(dtf_output value, dtf_output x, unsigned reduced) {
    dtf_shape own = dtf_spec_of(value).shape, whole = dtf_spec_of(x).shape;
    bool fits = value.node && own.rank <= whole.rank;
    for (int axis = 0, missing = whole.rank - own.rank; fits && axis < whole.rank; axis++)
        fits = (axis < missing ? 1 : own.dims[axis - missing]) == (reduced >> axis & 1 ? 1 : whole.dims[axis]);
    return fits;
}

static dtf_output squared(const finder *self, dtf_output value) {
    double power;
    if (are_same(operand(value, "Mul", 0), operand(value, "Mul", 1)))
        return operand(value, "Mul", 0);
    return number_of(self, operand(value, "Pow", 1), &power) && power == 2 ? operand(value, "Pow", 0)
                                                                           : operand(value, "Square", 0);
}

static bool is_mean_of(dtf_output mean, dtf_output x, unsigned reduced) {
    mean = core_of(is(core_of(mean), "StopGradient") ? operand(mean, "StopGradient", 0) : mean);
    return reduced && reduced_axes(mean) == reduced && are_same(mean.node->inputs[0], x);
}

// The x of mean((x - mean(x))²), or of mean(x²) - mean(x)²; or "none".
static dtf_output varied(const finder *self, dtf_output value, unsigned *reduced) {
    if (is(value, "Sub")) {
        dtf_output squares = core_of(value.node->inputs[0]), x = squared(self, operand(squares, "Mean", 0));
        *reduced = reduced_axes(squares);
        return count_of(value) == count_of(squares) && is_mean_of(squared(self, value.node->inputs[1]), x, *reduced)
                   ? x
                   : none;
    }
    if (!(*reduced = reduced_axes(value)))
        return none;
    dtf_output pair = core_of(value.node->inputs[0]);
    pair = is(pair, "SquaredDifference") ? pair : core_of(squared(self, pair));
    if (!is(pair, "Sub") && !dtf_outputs_are_equal(pair, core_of(value.node->inputs[0])))
        return none;
    dtf_output x = pair.node->inputs[0], mean = pair.node->inputs[1];
    return is_mean_of(mean, x, *reduced) && lines_up(mean, x, *reduced) ? x : none;
}

static uint64_t key_of(dtf_output x, unsigned reduced) {
    x = core_of(x);
    return (uint64_t)x.node->id << 32 | (uint64_t)x.port << DTF_MAX_RANK | reduced;
}

static void find_variance(finder *self, dtf_output value) {
    unsigned reduced;
    dtf_output x = varied(self, value, &reduced);
    if (!x.node)
        return;
    dtf_moments *moments = dtf_int_map_get(&self->by_tensor, key_of(x, reduced));
    if (!moments) {
        moments = DTF_ARENA_ARRAY(&self->found.arena, dtf_moments, 1);
        *moments = (dtf_moments){self->found.count++, reduced, count_of(value), .axis = -1};
        const dtf_shape *shape = &dtf_output_spec(x)->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (!(reduced >> axis & 1) && shape->dims[axis] == moments->channels)
                moments->axis = axis;
        dtf_int_map_put(&self->by_tensor, key_of(x, reduced), moments);
    }
    // The second form may stop a gradient that a BatchNorm would not.
    moments->axis = is(value, "Sub") ? -1 : moments->axis;
    self->found.roles[value.node->id] = (dtf_moment_role){moments, .which = DTF_VARIANCE};
}

static void find_mean(finder *self, dtf_output value) {
    unsigned reduced = reduced_axes(value);
    dtf_moments *moments = reduced ? dtf_int_map_get(&self->by_tensor, key_of(value.node->inputs[0], reduced)) : NULL;
    if (moments)
        self->found.roles[value.node->id] = (dtf_moment_role){moments, .which = DTF_MEAN};
}

// Rounding may take the second form of a variance below zero, which a model then prevents.
static dtf_moments *moments_at(const finder *self, dtf_output value, int which) {
    double least;
    if (which == DTF_VARIANCE && number_of(self, operand(value, "Maximum", 1), &least) && least == 0)
        value = operand(value, "Maximum", 0);
    value = core_of(value);
    const dtf_moment_role *role = value.node ? &self->found.roles[value.node->id] : NULL;
    return role && role->which == which ? role->moments : NULL;
}

// --- Normalizations

// Of variance + epsilon.
static dtf_moments *padded_variance(const finder *self, dtf_output value, double *epsilon) {
    for (int side = 0; side < 2; side++) {
        dtf_moments *moments = moments_at(self, operand(value, "Add", side), DTF_VARIANCE);
        if (moments && number_of(self, operand(value, "Add", !side), epsilon) && *epsilon >= 0)
            return moments;
    }
    return NULL;
}

static void find_root(const finder *self, dtf_output value) {
    if (!is(value, "Rsqrt") && !is(value, "Sqrt") && !is(value, "Pow"))
        return;
    dtf_output x = value.node->inputs[0], candidates[] = {x, operand(x, "Add", 0), operand(x, "Add", 1)};
    for (size_t i = 0; i < DTF_COUNT(candidates); i++)
        if (moments_at(self, candidates[i], DTF_VARIANCE))
            moments_at(self, candidates[i], DTF_VARIANCE)->normalizes = true;
}

// rsqrt(variance + epsilon), perhaps times a scale.
static bool match_gain(const finder *self, dtf_output gain, dtf_normalization *norm) {
    norm->scale = none;
    norm->moments = padded_variance(self, operand(gain, "Rsqrt", 0), &norm->epsilon);
    for (int side = 0; !norm->moments && side < 2; side++) {
        norm->scale = operand(gain, "Mul", !side);
        norm->moments = padded_variance(self, operand(operand(gain, "Mul", side), "Rsqrt", 0), &norm->epsilon);
    }
    const dtf_moments *moments = norm->moments;
    return moments && moments->axis >= 0 && (!norm->scale.node || count_of(norm->scale) == moments->channels) &&
           dtf_int_map_get(&self->by_tensor, key_of(norm->x, moments->reduced)) == moments &&
           lines_up(gain, norm->x, moments->reduced);
}

// (x - mean) * gain + offset; or x * gain + (offset - mean * gain), in which the offset may be missing.
static bool match_normalization(const finder *self, dtf_output sum, dtf_normalization *norm) {
    dtf_output first = operand(sum.node->inputs[0], "Mul", 0), gain = operand(sum.node->inputs[0], "Mul", 1);
    dtf_output shift = sum.node->inputs[1], centre = operand(first, "Sub", 1);
    if (moments_at(self, centre, DTF_MEAN)) {
        *norm = (dtf_normalization){.x = operand(first, "Sub", 0), .offset = shift};
        if (match_gain(self, gain, norm) && moments_at(self, centre, DTF_MEAN) == norm->moments)
            return lines_up(centre, norm->x, norm->moments->reduced) &&
                   lines_up(shift, norm->x, norm->moments->reduced);
    }
    *norm = (dtf_normalization){.x = first, .offset = operand(shift, "Sub", 0)};
    dtf_output product = norm->offset.node ? operand(shift, "Sub", 1) : shift, mean = operand(product, "Mul", 0);
    return first.node && match_gain(self, gain, norm) && are_same(operand(product, "Mul", 1), gain) &&
           moments_at(self, norm->offset.node ? mean : operand(mean, "Neg", 0), DTF_MEAN) == norm->moments &&
           lines_up(shift, first, norm->moments->reduced) &&
           (!norm->offset.node || count_of(norm->offset) == norm->moments->channels);
}

static void find_normalization(finder *self, dtf_output value) {
    dtf_normalization norm;
    if (!is(value, "Add") || !match_normalization(self, value, &norm))
        return;
    dtf_normalization *kept = DTF_ARENA_ARRAY(&self->found.arena, dtf_normalization, 1);
    *kept = norm;
    self->found.roles[value.node->id].norm = kept;
}

// --- Moving averages. An update is one if it is linear in moments and variables, and stays at 1 once all of them are.

// A scalar that changes from step to step is taken as 1, which suits a decay and any factor that removes a bias.
static double settled_scalar(const finder *self, dtf_output value) {
    double number;
    if (number_of(self, value, &number))
        return number;
    return number_of(self, operand(value, "Sub", 0), &number) && number == 1 ? 0 : 1;
}

static bool is_scalar(dtf_output value) {
    return !dtf_output_spec(value)->shape.rank;
}

static double settled_at(const finder *self, const double *settled, dtf_output value) {
    return is_scalar(value) ? settled_scalar(self, value) : settled[core_of(value).node->id];
}

// NaN for a node that is no such combination.
static double settle(const finder *self, const double *settled, dtf_output value) {
    dtf_node *node = value.node;
    if (self->found.roles[node->id].moments || dtf_node_is(node, "Variable") || moments_at(self, value, DTF_VARIANCE))
        return 1;
    if (is(value, "StopGradient") || is(value, "Neg"))
        return (is(value, "Neg") ? -1 : 1) * settled_at(self, settled, node->inputs[0]);
    if (node->input_count != 2 || node->written)
        return NAN;
    dtf_output a = node->inputs[0], b = node->inputs[1];
    double number;
    if ((is(value, "Add") || is(value, "Sub")) && !is_scalar(a) && !is_scalar(b))
        return settled_at(self, settled, a) + (is(value, "Sub") ? -1 : 1) * settled_at(self, settled, b);
    if (is(value, "Mul") && is_scalar(a) != is_scalar(b) && !isnan(settled_at(self, settled, is_scalar(a) ? b : a)))
        return settled_at(self, settled, a) * settled_at(self, settled, b);
    if (is(value, "Div") && is_scalar(b) && !isnan(settled_at(self, settled, a)))
        return settled_at(self, settled, a) / (number_of(self, b, &number) ? number : 1);
    return NAN;
}

// The variables and moments in such a combination. `seen` is by node id, and gets `stamp`.
static void list_terms(const finder *self, dtf_output sum, size_t *seen, size_t stamp, dtf_nodes *terms) {
    DTF_AUTO_FREE dtf_nodes open = {0};
    DTF_PUSH(&open, core_of(sum).node);
    while (open.count) {
        dtf_node *node = open.items[--open.count];
        if (seen[node->id] == stamp)
            continue;
        seen[node->id] = stamp;
        bool is_term = self->found.roles[node->id].moments || dtf_node_is(node, "Variable");
        if (is_term)
            DTF_PUSH(terms, node);
        for (int i = 0; !is_term && i < node->input_count; i++)
            if (!is_scalar(node->inputs[i]))
                DTF_PUSH(&open, core_of(node->inputs[i]).node);
    }
}

static bool has_node(const dtf_nodes *nodes, const dtf_node *wanted) {
    DTF_EACH (node, nodes)
        if (*node == wanted)
            return true;
    return false;
}

// An average that is made of another is that one without its bias, and is the one to use. So those come second.
static void adopt(finder *self, const dtf_model_update *update, const dtf_nodes *terms, bool second) {
    size_t variables = 0;
    DTF_EACH (term, terms)
        variables += *term != update->variable && dtf_node_is(*term, "Variable");
    if (variables != second || !(second || update->adds || has_node(terms, update->variable)))
        return;
    DTF_EACH (term, terms) {
        const dtf_moment_role *role = &self->found.roles[(*term)->id];
        if (!role->moments || role->moments->channels != count_of((dtf_output){update->variable, 0}))
            continue;
        dtf_node **average = &role->moments->averages[role->which];
        role->moments->is_ambiguous |= *average && *average != update->variable && !has_node(terms, *average);
        role->moments->is_frozen |= update->is_frozen;
        *average = update->variable;
        self->found.roles[update->variable->id].is_average = !second;
    }
}

static void find_averages(finder *self, const dtf_updates *updates) {
    DTF_AUTO_FREE double *settled = DTF_NEW_ARRAY(double, self->count + 1);
    DTF_AUTO_FREE size_t *seen = DTF_NEW_ARRAY(size_t, self->count + 1);
    DTF_AUTO_FREE dtf_nodes terms = {0};
    for (size_t id = 0; id < self->count; id++) {
        dtf_output value = {self->nodes[id], 0};
        settled[id] = value.node->output_count == 1 && count_of(value) > 0 ? settle(self, settled, value) : (double)NAN;
    }
    for (size_t i = 0; i < 2 * updates->count; i++) {
        const dtf_model_update *update = &updates->items[i % updates->count];
        const dtf_node *sum = core_of(update->value).node;
        if (!sum || !(fabs(settled[sum->id] + update->adds - 1) < 1e-4))
            continue;
        terms.count = 0;
        list_terms(self, update->value, seen, i + 1, &terms);
        adopt(self, update, &terms, i >= updates->count);
    }
}

dtf_found_moments dtf_find_moments(dtf_knowledge *knowledge, const dtf_updates *updates) {
    DTF_AUTO_FREE dtf_nodes nodes = {0};
    DTF_EACH (node, &knowledge->builder->graph->nodes)
        DTF_PUSH(&nodes, *node);
    finder self = {knowledge, nodes.items, .count = nodes.count};
    self.found.roles = DTF_ARENA_ARRAY(&self.found.arena, dtf_moment_role, nodes.count);
    DTF_EACH (node, &nodes)
        find_variance(&self, (dtf_output){*node, 0});
    DTF_EACH (node, &nodes)
        find_mean(&self, (dtf_output){*node, 0});
    for (size_t id = 0; self.found.count && id < nodes.count; id++) {
        find_root(&self, (dtf_output){nodes.items[id], 0});
        find_normalization(&self, (dtf_output){nodes.items[id], 0});
    }
    if (self.found.count)
        find_averages(&self, updates);
    dtf_int_map_free(&self.by_tensor);
    return self.found;
}

void dtf_found_moments_free(dtf_found_moments *found) {
    dtf_arena_free(&found->arena);
}
