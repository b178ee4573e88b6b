#include "transform/split.h"

#include <inttypes.h>

#include "ops/collective.h"
#include "ops/random.h"
#include "ops/size.h"
#include "transform/choose_cut.h"
#include "transform/outlines.h"

// What is known of a logical node.
typedef struct {
    dtf_laid_out *outputs;
    dtf_node *anchor;          // what a control input waits for
    dtf_node *last_assignment; // of a variable, so far
    dtf_node *of_batch;        // it as one of an evaluation's batches would compute it, if that is needed
    bool stays_partial;        // all its readers can add up the slices' terms later
    bool per_batch;            // it has no value for a whole evaluation
    bool mixes;                // a slice's value of it depends on other slices
} node_state;

typedef struct {
    dtf_slicer slicer;
    const dtf_split_request *request;
    const dtf_selection *selection;
    node_state *states; // by id
    dtf_laid_out *feeds;
    bool reads_data;
    dtf_outlines outlines;
    dtf_arena arena;
} splitter;

// A logical node on its way into the slice's graph.
typedef struct {
    const dtf_node *node;
    dtf_laid_out **inputs;
    dtf_inference whole;
    json_t *attrs;
} visit;

// --- Sources and controls

static dtf_laid_out *value_of(splitter *self, dtf_output output) {
    int feed = dtf_selection_feed_of(self->selection, output);
    if (feed < 0)
        return &self->states[output.node->id].outputs[output.port];
    if (!self->feeds[feed].made.node) {
        dtf_builder builder = {self->slicer.builder.graph, .status = self->slicer.builder.status};
        const dtf_spec *spec = &self->request->feeds[feed];
        dtf_build_for(&builder, output.node);
        dtf_output made =
            dtf_build_from(&builder, "Blank", json_pack("{s:o}", "spec", dtf_spec_to_json(spec)), NULL, 0);
        self->slicer.builder.status = builder.status;
        self->feeds[feed] = (dtf_laid_out){spec, DTF_WHOLE, .made = made};
        if (made.node)
            dtf_slicer_note(&self->slicer, made.node)->feed = feed + 1;
    }
    return &self->feeds[feed];
}

// A variable is read as the last assignment before the node left it, and a lookup's table without the way to it.
static dtf_output source_of(const splitter *self, const dtf_node *node, int input) {
    dtf_node *const *views = self->selection->views[node->id];
    input = input && self->selection->branches[node->id] ? self->selection->branches[node->id] : input;
    dtf_node *table = input == 0 ? self->selection->tables[node->id] : NULL;
    bool assigned_here = input == 0 && dtf_is_assignment(node);
    if (table || (views && views[input] && !assigned_here))
        return (dtf_output){table ? table : views[input], 0};
    return node->inputs[input];
}

static void add_controls(splitter *self, const dtf_node *node, bool per_slice, dtf_nodes *after) {
    for (int i = 0; i < node->after_count; i++) {
        if (dtf_selection_feed_of(self->selection, (dtf_output){node->after[i], 0}) >= 0)
            continue;
        dtf_node *anchor = self->states[node->after[i]->id].anchor;
        anchor = per_slice ? anchor : dtf_after_all_slices(&self->slicer, anchor);
        if (anchor)
            DTF_PUSH(after, anchor);
    }
}

static dtf_node *add_copy(splitter *self, const dtf_node *node, const dtf_op *op, json_t *attrs,
                          const dtf_output *inputs, int input_count, bool per_slice) {
    DTF_AUTO_FREE dtf_nodes after = {0};
    const dtf_node *table = self->selection->tables[node->id];
    add_controls(self, node, per_slice, &after);
    for (const dtf_node *link = node; table && link != table; link = link->inputs[0].node)
        add_controls(self, link->inputs[0].node, per_slice, &after);
    dtf_node **last = dtf_is_assignment(node) ? &self->states[node->inputs[0].node->id].last_assignment : NULL;
    if (last && *last)
        DTF_PUSH(&after, *last);
    dtf_node *copy = dtf_build_node(&self->slicer.builder, (dtf_node_def){.op = op,
                                                                          .attrs = attrs,
                                                                          .input_count = input_count,
                                                                          .after_count = (int)after.count,
                                                                          .inputs = inputs,
                                                                          .after = after.items});
    if (!copy)
        return NULL;
    dtf_slice_note *note = dtf_slicer_note(&self->slicer, copy);
    note->per_slice |= per_slice;
    note->by_rows = table != NULL;
    note->kind = node->written ? DTF_NODE_USER : note->kind;
    if (last)
        *last = copy;
    return copy;
}

// A random op that takes no notice of training always draws.
static json_t *attrs_for(const splitter *self, const dtf_node *node) {
    if (!(node->op->flags & DTF_OP_TRAINS ? self->request->training : node->op->flags & DTF_OP_RANDOM))
        return json_incref(node->attrs);
    json_t *attrs = dtf_attrs_with(node->attrs, "_training", json_true());
    if (node->op->flags & DTF_OP_RANDOM) {
        uint64_t key =
            dtf_random_seeded((uint64_t)((const dtf_random_params *)node->params)->_key, self->request->seed);
        json_object_set_new(attrs, "_key", json_integer((json_int_t)key));
    }
    return attrs;
}

static bool has_batch(const dtf_node *placeholder) {
    const dtf_shape *shape = &placeholder->outputs[0].shape;
    return shape->rank && shape->dims[0] == dtf_dim_named(DTF_BATCH_NAME);
}

static dtf_node *add_placeholder(splitter *self, const dtf_node *node, bool cut) {
    dtf_spec spec = self->request->sources[node->id];
    if (cut)
        spec.shape.dims[0] = self->request->slice_examples;
    return add_copy(self, node, node->op, dtf_spec_to_json(&spec), NULL, 0, cut);
}

// --- One node

static void set_outputs(splitter *self, const visit *v, dtf_node *copy, const dtf_chosen_cut *chosen, int layout) {
    node_state *state = &self->states[v->node->id];
    state->anchor = copy;
    for (int i = 0; i < v->node->output_count; i++) {
        state->outputs[i].made = (dtf_output){copy, i};
        state->outputs[i].layout = chosen ? chosen->cut.outputs[i] : layout;
        state->outputs[i].runs = chosen ? chosen->output_runs[i] : DTF_ONE_RUN;
        if (copy && !self->request->divided)
            state->outputs[i].spec = &copy->outputs[i];
    }
}

static void lay_out_inputs(splitter *self, const visit *v, const int *layouts, const dtf_cut_runs *runs,
                           dtf_output *inputs) {
    for (int i = 0; i < v->node->input_count; i++) {
        int layout = layouts ? layouts[i] : DTF_WHOLE;
        inputs[i] = dtf_input_in_mask(v->node->op->shape_only, i)
                        ? dtf_lay_out_shape(&self->slicer, v->inputs[i], layout)
                        : dtf_lay_out(&self->slicer, v->inputs[i], layout, runs ? runs[i] : DTF_ONE_RUN);
    }
}

// `layouts` is NULL if all inputs are whole.
static dtf_node *copy_with(splitter *self, const visit *v, const int *layouts) {
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, v->node->input_count);
    lay_out_inputs(self, v, layouts, NULL, inputs);
    return add_copy(self, v->node, v->node->op, json_incref(v->attrs), inputs, v->node->input_count, layouts != NULL);
}

// False if the op serves as it is.
static bool apply_hook(splitter *self, const visit *v, const dtf_chosen_cut *chosen, const dtf_output *inputs) {
    const dtf_cut *cut = &chosen->cut;
    const dtf_node *node = v->node;
    dtf_slicer *slicer = &self->slicer;
    node_state *state = &self->states[node->id];
    DTF_AUTO_FREE dtf_output *outputs = DTF_NEW_ARRAY(dtf_output, node->output_count);
    if (!node->op->split || slicer->builder.status)
        return false;
    DTF_AUTO_FREE dtf_output *outlines = DTF_NEW_ARRAY(dtf_output, node->input_count + node->output_count);
    for (int i = 0; i < node->input_count + node->output_count; i++)
        outlines[i] = i < node->input_count ? v->inputs[i]->outline : state->outputs[i - node->input_count].outline;
    node->op->split(&(dtf_splitting){&slicer->builder, node->op, v->attrs, &v->whole, cut, inputs, outputs, outlines,
                                     outlines + node->input_count, dtf_runs_vary(v->inputs[cut->input]->runs)});
    if (!outputs[0].node || slicer->builder.status)
        return false;
    bool per_slice = dtf_slicer_note(slicer, outputs[0].node)->per_slice;
    if (node->after_count)
        outputs[0].node = add_copy(self, node, slicer->builder.graph->find_op("Identity"), NULL, outputs, 1, per_slice);
    else if (node->written)
        dtf_slicer_note(slicer, outputs[0].node)->kind = DTF_NODE_USER;
    state->anchor = outputs[0].node;
    for (int i = 0; i < node->output_count && !slicer->builder.status; i++) {
        state->outputs[i].made = outputs[i];
        state->outputs[i].layout = dtf_slicer_note(slicer, outputs[i].node)->per_slice ? cut->outputs[i] : DTF_WHOLE;
        state->outputs[i].runs = chosen->output_runs[i];
    }
    return true;
}

static bool split_by_rule(splitter *self, const visit *v) {
    const dtf_node *node = v->node;
    DTF_CLEANUP(dtf_chosen_cut_free) dtf_chosen_cut chosen = {0};
    if (!dtf_choose_cut(self->request, node, &v->whole, v->inputs, &chosen))
        return false;
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    lay_out_inputs(self, v, chosen.cut.inputs, chosen.input_runs, inputs);
    if (!apply_hook(self, v, &chosen, inputs))
        set_outputs(self, v, add_copy(self, node, node->op, json_incref(v->attrs), inputs, node->input_count, true),
                    &chosen, 0);
    return true;
}

// A value that is fed has no padding.
static void add_list_mask(splitter *self, const visit *v) {
    dtf_builder *builder = &self->slicer.builder;
    const dtf_laid_out *input = v->inputs[0];
    dtf_output data = input->made;
    while (data.node && dtf_node_is(data.node, "Identity"))
        data = data.node->inputs[0];
    dtf_node *mask = NULL;
    if (data.node && dtf_node_is(data.node, "Placeholder"))
        mask = add_copy(self, v->node, v->node->op, NULL, &data, 1, false);
    else if (data.node)
        mask = dtf_build(builder, "Add", NULL, dtf_build_scalar(builder, 1),
                         dtf_build_cast(builder, dtf_build(builder, "ZerosLike", NULL, data), DTF_FLOAT32))
                   .node;
    set_outputs(self, v, mask, NULL, input->layout);
}

// On the way to a variable, a gradient's terms are summed only once, at the end. Without data, all that follows from
// the seed is such a term.
static bool keep_partial(splitter *self, const visit *v) {
    const dtf_op *op = v->node->op;
    if (self->reads_data && !self->states[v->node->id].stays_partial)
        return false;
    DTF_AUTO_FREE int *layouts = DTF_NEW_ARRAY(int, v->node->input_count);
    bool found = false;
    for (int i = 0; i < v->node->input_count; i++) {
        bool partial = v->inputs[i]->layout == DTF_PARTIAL, linear = dtf_input_in_mask(op->linear, i);
        if (v->inputs[i]->layout >= 0)
            return false;
        bool kept = self->reads_data ? linear && (op->flags & DTF_OP_ADDITIVE || (partial && !found)) : partial;
        layouts[i] = kept ? DTF_PARTIAL : DTF_WHOLE;
        found |= kept && partial;
    }
    if (found)
        set_outputs(self, v, copy_with(self, v, layouts), NULL, DTF_PARTIAL);
    return found;
}

static void split_node(splitter *self, const visit *v) {
    const dtf_node *node = v->node;
    const dtf_split_request *request = self->request;
    dtf_builder *builder = &self->slicer.builder;
    if (dtf_node_is(node, "Placeholder")) {
        bool cut = request->divided && has_batch(node);
        set_outputs(self, v, add_placeholder(self, node, cut), NULL, cut ? 0 : DTF_WHOLE);
    } else if (dtf_node_is(node, "ListMask")) {
        add_list_mask(self, v);
    } else if (dtf_node_is(node, "Training")) {
        json_t *attrs = json_pack("{s:b, s:s}", "value", request->training, "dtype", "bool");
        set_outputs(self, v, add_copy(self, node, builder->graph->find_op("Const"), attrs, NULL, 0, false), NULL,
                    DTF_WHOLE);
    } else if (node == request->gradient_seed) {
        bool shared = request->divided && !self->reads_data;
        dtf_output seed = dtf_build_scalar(builder, request->gradient_weight);
        seed = shared ? dtf_build(builder, "Share", NULL, seed) : seed;
        set_outputs(self, v, seed.node, NULL, shared ? DTF_PARTIAL : DTF_WHOLE);
    } else if (!request->divided || !(keep_partial(self, v) || split_by_rule(self, v))) {
        set_outputs(self, v, copy_with(self, v, NULL), NULL, DTF_WHOLE);
    }
}

// Gives the node's outputs their specs for the whole batch.
static dtf_status bind(splitter *self, visit *v) {
    const dtf_node *node = v->node;
    dtf_spec *outputs = DTF_ARENA_ARRAY(&self->arena, dtf_spec, node->output_count);
    v->whole.outputs = outputs;
    for (int i = 0; i < node->input_count; i++)
        ((dtf_spec *)v->whole.inputs)[i] = *v->inputs[i]->spec;
    if (dtf_node_is(node, "Placeholder"))
        outputs[0] = self->request->sources[node->id];
    else if (node->op->infer)
        DTF_TRY(node->op->infer(&v->whole));
    for (int i = 0; i < node->output_count; i++) {
        DTF_TRY(dtf_spec_check(&outputs[i]));
        self->states[node->id].outputs[i].spec = &outputs[i];
    }
    return DTF_OK;
}

static bool pairs_examples(const splitter *self, const dtf_node *node) {
    bool pairs = false;
    for (int i = 0; i < node->output_count; i++)
        pairs |= dtf_shape_batch_degree(&node->outputs[i].shape) > 1;
    for (int i = 0; i < node->input_count; i++)
        pairs |= self->states[source_of(self, node, i).node->id].per_batch;
    for (int i = 0; i < node->after_count; i++)
        pairs |= self->states[node->after[i]->id].per_batch;
    return pairs;
}

static bool mixes_slices(const splitter *self, const visit *v, size_t first_made) {
    const dtf_nodes *made = &self->slicer.builder.graph->nodes;
    bool mixes = self->slicer.joined;
    for (size_t id = first_made; id < made->count; id++)
        mixes |= made->items[id]->op->flags & DTF_OP_COLLECTIVE || dtf_node_is(made->items[id], "Part") ||
                 dtf_node_is(made->items[id], "Blank");
    for (int i = 0; i < v->node->input_count; i++)
        mixes |= self->states[source_of(self, v->node, i).node->id].mixes;
    for (int i = 0; i < v->node->output_count; i++) {
        const dtf_laid_out *output = &self->states[v->node->id].outputs[i];
        mixes |= output->layout == DTF_PARTIAL && i < v->node->output_count - v->node->op->hidden_outputs;
    }
    return mixes;
}

static void visit_node(splitter *self, const dtf_node *node) {
    node_state *state = &self->states[node->id];
    dtf_builder *builder = &self->slicer.builder;
    bool may_average = self->request->may_average && self->request->divided;
    state->outputs = DTF_ARENA_ARRAY(&self->arena, dtf_laid_out, node->output_count);
    state->mixes = state->per_batch = may_average && pairs_examples(self, node);
    if (state->per_batch)
        return;
    if (self->selection->branches[node->id]) {
        dtf_output chosen = source_of(self, node, 1);
        state->outputs = value_of(self, chosen);
        state->anchor = self->states[chosen.node->id].anchor;
        state->mixes = self->states[chosen.node->id].mixes;
        return;
    }
    DTF_AUTO_FREE dtf_laid_out **inputs = DTF_NEW_ARRAY(dtf_laid_out *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = i == 0 && dtf_is_assignment(node) ? self->states[node->inputs[0].node->id].outputs
                                                      : value_of(self, source_of(self, node, i));
    json_auto_t *attrs = attrs_for(self, node);
    visit v = {node, inputs, dtf_node_inference(node), attrs};
    dtf_status unbound = self->request->divided ? bind(self, &v) : DTF_OK;
    if (unbound && may_average) {
        state->mixes = state->per_batch = true;
        self->slicer.sliced->unbound = self->slicer.sliced->unbound ? self->slicer.sliced->unbound : node;
        dtf_status_free(unbound);
    } else if (unbound) {
        builder->status =
            dtf_context(unbound, "node \"%s\" (%s)", dtf_node_label(node), dtf_node_op_name(dtf_node_origin(node)));
    } else {
        size_t first_made = builder->graph->nodes.count;
        self->slicer.joined = false;
        self->slicer.reader = node;
        dtf_build_for(builder, node);
        if (self->request->divided)
            dtf_outline_node(&self->outlines, &self->slicer, node, &v.whole, inputs, state->outputs);
        split_node(self, &v);
        dtf_slicer_note(&self->slicer, NULL);
        state->mixes = may_average && mixes_slices(self, &v, first_made);
    }
    dtf_inference_free(&v.whole);
}

// --- Values of an evaluation's batches

static dtf_output batch_value(const splitter *self, dtf_output value) {
    const node_state *state = &self->states[value.node->id];
    return state->mixes ? (dtf_output){state->of_batch, value.port} : state->outputs[value.port].made;
}

static void copy_for_batch(splitter *self, const dtf_node *node) {
    dtf_builder *builder = &self->slicer.builder;
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    self->slicer.reader = node;
    dtf_build_for(builder, node);
    if (dtf_is_assignment(node))
        builder->status = dtf_invalid("node \"%s\" (%s): an evaluation cannot assign a value that is computed for each "
                                      "of its batches",
                                      node->name, node->op->name);
    for (int i = 0; i < node->input_count; i++)
        DTF_PUSH(&inputs, batch_value(self, source_of(self, node, i)));
    self->states[node->id].of_batch =
        add_copy(self, node, node->op, attrs_for(self, node), inputs.items, node->input_count, true);
    if (self->states[node->id].per_batch)
        self->states[node->id].anchor = self->states[node->id].of_batch;
}

// What a slice has already computed by itself serves as it is.
static void copy_for_batches(splitter *self, const dtf_split_roots *roots) {
    const dtf_nodes *nodes = &self->selection->graph->nodes;
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, nodes->count);
    DTF_EACH (value, &roots->values)
        needed[value->node->id] = self->states[value->node->id].per_batch;
    for (size_t id = nodes->count; id-- > 0;) {
        const dtf_node *node = nodes->items[id];
        for (int i = 0; needed[id] && i < node->input_count; i++)
            needed[source_of(self, node, i).node->id] |= self->states[source_of(self, node, i).node->id].mixes;
        for (int i = 0; needed[id] && i < node->after_count; i++)
            needed[node->after[i]->id] |= self->states[node->after[i]->id].per_batch;
    }
    for (size_t id = 0; id < nodes->count && !self->slicer.builder.status; id++)
        if (needed[id])
            copy_for_batch(self, nodes->items[id]);
    if (self->slicer.builder.status)
        self->slicer.builder.status =
            dtf_context(self->slicer.builder.status, "with batches of %" PRId64, self->request->slice_examples);
}

static dtf_output mean_of_batches(splitter *self, dtf_output value) {
    dtf_builder *builder = &self->slicer.builder;
    dtf_output real = dtf_build(builder, "Cast", json_pack("{s:s}", "dtype", "float32"), batch_value(self, value));
    self->slicer.sliced->averages = true;
    dtf_output weight = dtf_build_from(builder, "SliceWeight", NULL, NULL, 0);
    return dtf_build_slice_sum(builder, dtf_build(builder, "Mul", NULL, real, weight));
}

// --- The whole graph

static void find_lasting_partials(splitter *self, const dtf_split_roots *roots) {
    const dtf_nodes *nodes = &self->selection->graph->nodes;
    for (size_t id = (size_t)self->request->forward_count; id < nodes->count; id++)
        self->states[id].stays_partial = nodes->items[id]->op->linear != 0;
    DTF_EACH (value, &roots->values)
        self->states[value->node->id].stays_partial = false;
    for (size_t id = nodes->count; id-- > (size_t)self->request->forward_count;) {
        const dtf_node *node = nodes->items[id];
        for (int i = 0; self->selection->copied[id] && i < node->input_count; i++)
            self->states[node->inputs[i].node->id].stays_partial &=
                self->states[id].stays_partial && dtf_input_in_mask(node->op->linear, i);
    }
}

// The ids and their gradients are cut alike; or else each slice has all ids, and a term of the gradient. Bags stay
// whole, and their mask and weights go with their ids.
static dtf_node *mark_row_gradient(splitter *self, const dtf_lookup_gradient *lookup) {
    const dtf_node *node = lookup->lookup;
    dtf_laid_out *ids = value_of(self, source_of(self, node, 1)), *dy = value_of(self, lookup->gradient);
    int shared_axes = ids->spec->shape.rank - dtf_node_is(node, "SumRows");
    const dtf_laid_out *leader = ids->layout >= 0 && ids->layout < shared_axes ? ids : dy;
    int axis = leader->layout >= 0 && leader->layout < shared_axes ? leader->layout : DTF_WHOLE;
    dtf_cut_runs runs = leader->runs;
    dtf_build_for(&self->slicer.builder, node);
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 1; i < node->input_count; i++)
        DTF_PUSH(&inputs, dtf_lay_out(&self->slicer, value_of(self, source_of(self, node, i)), axis, runs));
    DTF_PUSH(&inputs, dtf_lay_out(&self->slicer, dy, axis >= 0 ? axis : DTF_PARTIAL, runs));
    dtf_node *mark = dtf_build_from(&self->slicer.builder, "RowGradient", NULL, inputs.items, (int)inputs.count).node;
    if (mark)
        dtf_slicer_note(&self->slicer, mark)->table = dtf_variable_behind(lookup->lookup->inputs[0]);
    return mark;
}

static void replace_roots(splitter *self, dtf_split_roots *roots) {
    dtf_slicer *slicer = &self->slicer;
    dtf_slicer_note(slicer, NULL);
    slicer->reader = NULL;
    DTF_EACH (value, &roots->values) {
        dtf_build_for(&slicer->builder, value->node);
        *value = self->states[value->node->id].per_batch
                     ? mean_of_batches(self, *value)
                     : dtf_lay_out(slicer, value_of(self, *value), DTF_WHOLE, DTF_ONE_RUN);
    }
    DTF_EACH (term, &roots->terms) {
        dtf_build_for(&slicer->builder, term->node);
        bool weighed = self->request->gradient_weight == 1 || term->node->id >= self->request->forward_count;
        *term = dtf_lay_out(slicer, value_of(self, *term), DTF_PARTIAL, DTF_ONE_RUN);
        if (!weighed)
            *term = dtf_build(&slicer->builder, "Mul", NULL, *term,
                              dtf_build_scalar(&slicer->builder, self->request->gradient_weight));
    }
    DTF_EACH (lookup, &roots->lookups)
        lookup->lookup = mark_row_gradient(self, lookup);
    DTF_EACH (target, &roots->targets)
        *target = self->states[(*target)->id].anchor;
    dtf_slicer_note(slicer, NULL);
}

dtf_status dtf_split_graph(const dtf_split_request *request, dtf_split_roots *roots, dtf_slice_graph *out) {
    const dtf_selection *selection = request->selection;
    const dtf_nodes *nodes = &selection->graph->nodes;
    *out = (dtf_slice_graph){.graph = dtf_graph_new(selection->graph->find_op), .varies = request->fixed_sizes != NULL};
    splitter self = {{request, out, .builder.graph = out->graph}, request, .selection = selection};
    self.states = DTF_ARENA_ARRAY(&self.arena, node_state, nodes->count);
    self.feeds = DTF_ARENA_ARRAY(&self.arena, dtf_laid_out, selection->feed_count);
    DTF_EACH (node, nodes)
        self.reads_data |= selection->copied[(*node)->id] && dtf_node_is(*node, "Placeholder");
    find_lasting_partials(&self, roots);
    dtf_status *status = &self.slicer.builder.status;
    for (size_t id = 0; id < nodes->count && !*status; id++)
        if (selection->copied[id])
            visit_node(&self, nodes->items[id]);
    if (*status && self.reads_data)
        *status =
            dtf_context(*status, "with %" PRId64 " example%s", request->examples, request->examples == 1 ? "" : "s");
    if (!*status && request->may_average)
        copy_for_batches(&self, roots);
    if (!*status)
        replace_roots(&self, roots);
    dtf_outlines_free(&self.outlines);
    dtf_arena_free(&self.arena);
    dtf_graph_finish(out->graph);
    return *status;
}

void dtf_slice_graph_free(dtf_slice_graph *sliced) {
    dtf_graph_free(sliced->graph);
    free(sliced->notes.items);
    *sliced = (dtf_slice_graph){0};
}

void dtf_split_roots_free(dtf_split_roots *roots) {
    free(roots->values.items);
    free(roots->terms.items);
    free(roots->lookups.items);
    free(roots->targets.items);
}
