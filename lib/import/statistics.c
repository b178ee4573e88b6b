#include "import/statistics.h"

#include "import/moments.h"
#include "import/tidy.h"
#include "ops/compose.h"
#include "ops/norm.h"

static dtf_output mean_by_channel(dtf_builder *builder, dtf_output x) {
    json_t *axes = json_array();
    for (int axis = 0; axis < dtf_spec_of(x).shape.rank - 1; axis++)
        json_array_append_new(axes, json_integer(axis));
    return dtf_build(builder, "Mean", json_pack("{s:o}", "axis", axes), x);
}

static const dtf_size *count_rows(dtf_builder *builder, dtf_output x) {
    dtf_sizes sizes = dtf_sizes_of(builder, x);
    return dtf_sizes_span(builder, &sizes, 0, DTF_MAX(sizes.rank - 1, 0));
}

// Of the unbiased variance's divisor, in the rows.
static const dtf_size *share_of_rows(dtf_builder *builder, dtf_output x, bool inverse) {
    const dtf_size *rows = count_rows(builder, x);
    const dtf_size *fewer = dtf_size_max(builder, dtf_size_linear(builder, rows, 1, -1), dtf_size_number(builder, 1));
    return inverse ? dtf_size_ratio(builder, rows, fewer) : dtf_size_ratio(builder, fewer, rows);
}

dtf_batch_normalized dtf_build_batch_normalized(dtf_builder *b, dtf_output x, dtf_output scale, dtf_output offset,
                                                double epsilon) {
    dtf_output mean = mean_by_channel(b, x);
    dtf_output centred = dtf_build_binary(b, "Sub", x, dtf_build(b, "StopGradient", NULL, mean));
    dtf_output variance = mean_by_channel(b, dtf_build(b, "Square", NULL, centred));
    dtf_output gain = dtf_build_binary(
        b, "Mul", dtf_build(b, "Rsqrt", NULL, dtf_build_by_number(b, "Add", variance, epsilon)), scale);
    dtf_output y = dtf_build_binary(b, "Mul", dtf_build_binary(b, "Sub", x, mean), gain);
    return (dtf_batch_normalized){dtf_build_binary(b, "Add", y, offset), mean,
                                  dtf_build_by_size(b, "Mul", variance, share_of_rows(b, x, true))};
}

// --- Rebuilding

typedef struct {
    dtf_builder *builder;
    const dtf_found_moments *found;
    dtf_node **copies;     // by the id of the node that each replaces
    dtf_node **in_updates; // NULL, or another copy, which takes the batch's moments from a BatchNorm
    dtf_output *norms;     // by the moments' index: that BatchNorm, and its input
    dtf_output *inputs;
} rebuilder;

static dtf_output copy_of(const rebuilder *self, dtf_output value, bool for_update) {
    dtf_node *special = for_update ? self->in_updates[value.node->id] : NULL;
    return (dtf_output){special ? special : self->copies[value.node->id], value.port};
}

// NULL if it would have the inputs that it has without `for_update`, or at first.
static dtf_node *rebuilt(const rebuilder *self, const dtf_node *node, bool for_update) {
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count + 1);
    bool differs = false;
    for (int i = 0; !dtf_is_boundary(node) && i < node->input_count; i++) {
        inputs[i] = copy_of(self, node->inputs[i], for_update);
        differs |= inputs[i].node != (for_update ? self->copies[node->inputs[i].node->id] : node->inputs[i].node);
    }
    return differs
               ? dtf_build_from(self->builder, node->op->name, json_incref(node->attrs), inputs, node->input_count).node
               : NULL;
}

static dtf_output shaped_like(dtf_builder *builder, dtf_output x, dtf_output like) {
    dtf_sizes shape = dtf_sizes_of(builder, like);
    return dtf_build_reshape(builder, x, &shape);
}

static dtf_output by_channel(const rebuilder *self, dtf_output given, double fallback, int64_t channels) {
    dtf_sizes shape = {1, {dtf_size_number(self->builder, (double)channels)}};
    return given.node ? dtf_build_reshape(self->builder, copy_of(self, given, false), &shape)
                      : dtf_build_broadcast(self->builder, dtf_build_scalar(self->builder, fallback), &shape);
}

// Without momentum and from zeros, the op's increments are the batch's own mean and unbiased variance.
static dtf_output fused(rebuilder *self, const dtf_normalization *norm) {
    dtf_builder *b = self->builder;
    const dtf_moments *moments = norm->moments;
    int last = dtf_spec_of(norm->x).shape.rank - 1;
    dtf_output x = dtf_build_move_axis(b, copy_of(self, norm->x, false), moments->axis, last);
    dtf_output zeros = by_channel(self, (dtf_output){0}, 0, moments->channels);
    dtf_output y = dtf_build(b, "BatchNorm", json_pack("{s:i, s:f}", "momentum", 0, "epsilon", norm->epsilon), x,
                             by_channel(self, norm->scale, 1, moments->channels),
                             by_channel(self, norm->offset, 0, moments->channels), zeros, zeros);
    self->norms[moments->index] = y;
    self->inputs[moments->index] = x;
    return dtf_build_move_axis(b, y, last, moments->axis);
}

static dtf_node *replacement(rebuilder *self, dtf_node *node) {
    const dtf_moment_role *role = &self->found->roles[node->id];
    dtf_node *copy = rebuilt(self, node, false);
    dtf_output value = {copy ? copy : node, 0};
    if (role->moments && dtf_has_moving_averages(role->moments)) {
        dtf_output kept = shaped_like(self->builder, (dtf_output){role->moments->averages[role->which], 0}, value);
        value = role->moments->is_frozen ? kept : dtf_build_by_mode(self->builder, kept, value);
    }
    if (role->norm && !(dtf_has_moving_averages(role->norm->moments) && role->norm->moments->is_frozen))
        value = dtf_build_by_mode(self->builder, value, fused(self, role->norm));
    return value.port ? dtf_build(self->builder, "Identity", NULL, value).node : value.node;
}

// What has the batch's size stays as it is, so that nothing large is computed twice.
static dtf_node *replacement_in_updates(const rebuilder *self, const dtf_node *node) {
    dtf_builder *b = self->builder;
    const dtf_moment_role *role = &self->found->roles[node->id];
    dtf_output norm = role->moments ? self->norms[role->moments->index] : (dtf_output){0};
    if (!norm.node)
        return node->output_count == 1 && dtf_shape_count(&node->outputs->shape) >= 0 ? rebuilt(self, node, true)
                                                                                      : NULL;
    dtf_output moment = role->which == DTF_MEAN
                            ? dtf_build(b, "Identity", NULL, dtf_port(norm, DTF_BATCH_NORM_MEAN_INCREMENT))
                            : dtf_build_by_size(b, "Mul", dtf_port(norm, DTF_BATCH_NORM_VARIANCE_INCREMENT),
                                                share_of_rows(b, self->inputs[role->moments->index], false));
    return shaped_like(b, moment, (dtf_output){self->copies[node->id], 0}).node;
}

dtf_status dtf_follow_statistics(dtf_knowledge *knowledge, const dtf_updates *known, dtf_outputs *values,
                                 dtf_updates *updates) {
    dtf_builder *builder = knowledge->builder;
    size_t count = builder->graph->nodes.count;
    DTF_CLEANUP(dtf_found_moments_free) dtf_found_moments found = dtf_find_moments(knowledge, known);
    DTF_AUTO_FREE dtf_node **copies = DTF_NEW_ARRAY(dtf_node *, 2 * count + 1);
    DTF_AUTO_FREE dtf_output *norms = DTF_NEW_ARRAY(dtf_output, 2 * found.count + 1);
    rebuilder self = {builder, &found, copies, copies + count, norms, norms + found.count};
    for (size_t id = 0; id < count && !builder->status; id++) {
        builder->name = builder->graph->nodes.items[id]->name;
        copies[id] = replacement(&self, builder->graph->nodes.items[id]);
    }
    for (size_t id = 0; id < count && !builder->status; id++) {
        builder->name = builder->graph->nodes.items[id]->name;
        self.in_updates[id] = replacement_in_updates(&self, builder->graph->nodes.items[id]);
    }
    DTF_TRY(dtf_status_copy(builder->status));
    DTF_EACH (value, values)
        *value = copy_of(&self, *value, false);
    // As increments, the averages of asynchronous workers add up, where assignments would undo each other.
    DTF_EACH (update, updates) {
        bool becomes_increment = !update->adds && found.roles[update->variable->id].is_average;
        builder->name = update->value.node->name;
        update->value = copy_of(&self, update->value, true);
        if (becomes_increment)
            update->value = dtf_build_binary(builder, "Sub", update->value, (dtf_output){update->variable, 0});
        update->adds |= becomes_increment;
    }
    return dtf_status_copy(builder->status);
}
