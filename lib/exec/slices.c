#include "exec/slices.h"

#include <string.h>

#include "exec/copy.h"
#include "ops/collective.h"
#include "ops/outline.h"

static dtf_executor *executor_of(const dtf_plan_node *node) {
    return node->lane->plan->executor;
}

// The spec with as many rows as the slice has examples for.
static dtf_spec sized_for_slice(const dtf_plan_node *node, dtf_spec whole, int64_t *first) {
    const dtf_part_params *params = node->source->params;
    if (!params->rows)
        return whole;
    int64_t *size = &whole.shape.dims[params->axis];
    int64_t rows = node->source->input_count ? *size / node->lane->plan->routine->slicing.examples : params->rows;
    *first = rows * dtf_node_examples(node).first;
    *size = rows * dtf_node_examples(node).count;
    return whole;
}

dtf_status dtf_plan_part(dtf_plan_node *node) {
    const dtf_part_params *params = node->source->params;
    const dtf_slicing *slicing = &node->lane->plan->routine->slicing;
    int64_t planned = params->spec.parsed.shape.dims[params->axis];
    int64_t longest = dtf_slice_examples(slicing, 0, node->tower, node->towers).count;
    bool fits = !params->rows || planned / params->rows >= longest;
    if (dtf_node_is(node->source, "Part"))
        fits &= params->rows && dtf_spec_rows(dtf_input_spec(node->source, 0)) / params->rows == slicing->examples;
    return fits ? DTF_OK : dtf_invalid("it does not fit the batch's slices");
}

dtf_status dtf_act_part(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_tensor *output = &node->call.outputs[0];
    int64_t first = 0;
    dtf_spec spec = sized_for_slice(node, dtf_node_input(node, 0)->spec, &first);
    *output = dtf_tensor_share(dtf_node_input(node, 0));
    output->spec = spec;
    output->data = (char *)output->data + first * dtf_spec_row_bytes(&spec);
    return DTF_OK;
}

dtf_status dtf_act_blank(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_spec whole = node->source->outputs[0];
    if (node->source->input_count)
        whole.shape = dtf_outlined_shape(&dtf_node_input(node, 0)->spec);
    node->call.outputs[0] = (dtf_tensor){.spec = sized_for_slice(node, whole, &(int64_t){0})};
    return DTF_OK;
}

const dtf_random_params *dtf_locate_draws(dtf_plan_node *node) {
    const dtf_random_params *planned = node->source->params;
    dtf_random_params *own = &node->draws[node->loop ? node->loop->round : 0];
    dtf_span slice = dtf_node_examples(node);
    int64_t examples = node->lane->plan->routine->slicing.examples, rows = planned->_total / examples;
    int64_t each = slice.count ? dtf_node_input(node, 0)->spec.shape.dims[planned->_axis] / slice.count : 0;
    if (each && rows && planned->_runs_vary)
        own->_runs = each / rows;
    else if (each)
        rows = each / DTF_MAX(planned->_runs, 1);
    own->_total = rows * examples;
    own->_first = rows * slice.first;
    return own;
}

dtf_status dtf_act_slice_weight(dtf_plan_node *node, bool *finished) {
    (void)finished;
    node->call.outputs[0].spec = node->source->outputs[0];
    DTF_TRY(dtf_shelf_take(node->outputs[0].shelf, &node->call.outputs[0]));
    *(float *)node->call.outputs[0].data =
        (float)((double)dtf_node_examples(node).count / (double)node->lane->plan->routine->slicing.examples);
    return DTF_OK;
}

// --- From one loop to another

dtf_status dtf_plan_hold(dtf_plan_node *node) {
    enum { MOST_HELD = 1 << 16 };
    if (!node->loop || node->loop->rounds > MOST_HELD)
        return dtf_invalid("expected a loop of at most %d slices", MOST_HELD);
    node->held = DTF_ARENA_ARRAY(&executor_of(node)->arena, dtf_tensor, node->loop->rounds);
    return DTF_OK;
}

dtf_status dtf_act_hold(dtf_plan_node *node, bool *finished) {
    (void)finished;
    node->held[node->loop->round] = dtf_tensor_share(dtf_node_input(node, 0));
    node->call.outputs[0] = (dtf_tensor){.spec = node->source->outputs[0]};
    return DTF_OK;
}

dtf_status dtf_plan_recall(dtf_plan_node *node) {
    const dtf_plan_node *holder = dtf_node_earlier(node, 0);
    if (!dtf_node_is(holder->source, "Hold") || !node->loop || node->loop == holder->loop ||
        node->loop->rounds != holder->loop->rounds || holder->followers.count > 1)
        return dtf_invalid("expected a Hold of its own in an earlier loop");
    node->held = holder->held;
    return DTF_OK;
}

dtf_status dtf_act_recall(dtf_plan_node *node, bool *finished) {
    (void)finished;
    node->call.outputs[0] = node->held[node->loop->round];
    node->held[node->loop->round] = (dtf_tensor){0};
    return DTF_OK;
}

// --- Out of a loop

dtf_status dtf_plan_fold(dtf_plan_node *node) {
    const dtf_fold_params *params = node->source->params;
    if (!node->loop)
        return dtf_invalid("it is in no loop");
    int depth = params->term_count + 1;
    for (int64_t rounds = node->loop->rounds; rounds; rounds /= 2)
        depth++;
    dtf_fold *fold = node->fold = DTF_ARENA_ARRAY(&executor_of(node)->arena, dtf_fold, 1);
    fold->terms = DTF_ARENA_ARRAY(&executor_of(node)->arena, dtf_fold_term, depth);
    fold->call = node->call;
    fold->call.params = params->with;
    fold->call.label = node->label;
    fold->kernel = params->by ? node->device.backend->find_kernel(params->by->name) : NULL;
    if (params->by && (!fold->kernel || params->by->count_outputs || params->by->min_inputs > 2))
        return dtf_invalid("it cannot join slices by %s", params->by->name);
    node->seconds += (float)dtf_spec_bytes(dtf_input_spec(node->source, 0)) * (node->device.gpu ? 0 : 1e-10f);
    node->on_loop = true;
    return DTF_OK;
}

static dtf_status run_joiner(const dtf_plan_node *node) {
    dtf_fold *fold = node->fold;
    if (!node->device.gpu)
        return fold->kernel->run(&fold->call);
    dtf_status status;
    DTF_WITH_GPU(node->device.gpu, status = fold->kernel->run(&fold->call));
    dtf_note_queued(node);
    return status;
}

// The earlier becomes the two together, and the later is given up.
static dtf_status join_terms(dtf_plan_node *node, dtf_fold_term *earlier, dtf_fold_term *later) {
    static const char *const names[] = {"the slices so far", "the next"};
    const dtf_fold_params *params = node->source->params;
    dtf_tensor inputs[] = {earlier->value, later->value}, joined = {0};
    dtf_spec specs[] = {inputs[0].spec, inputs[1].spec};
    DTF_TRY(params->by->infer(&(dtf_inference){params->with, 2, specs, names, 1, .outputs = &joined.spec}));
    if (dtf_spec_bytes(&joined.spec) > dtf_spec_bytes(&params->spec))
        return dtf_fail(DTF_FAILED, "%s is more than was planned", dtf_spec_text(&joined.spec).chars);
    if (params->by->in_place & 1 && inputs[0].buffer && inputs[0].buffer->references == 1)
        joined = dtf_tensor_share(&inputs[0]);
    else
        DTF_TRY(dtf_shelf_take(node->outputs[0].shelf, &joined));
    dtf_call *call = &node->fold->call;
    call->input_count = 2;
    call->output_count = 1;
    call->inputs = inputs;
    call->outputs = &joined;
    dtf_status status = run_joiner(node);
    call->inputs = call->outputs = NULL;
    dtf_tensor_release(&earlier->value);
    dtf_tensor_release(&later->value);
    *earlier = (dtf_fold_term){{earlier->slices.first, earlier->slices.count + later->slices.count}, joined};
    return status;
}

static dtf_status add_to_tree(dtf_plan_node *node) {
    dtf_fold *fold = node->fold;
    int64_t slices = node->lane->plan->routine->slicing.slices;
    fold->terms[fold->count++] = (dtf_fold_term){{node->replica->slices.first + node->loop->round, 1},
                                                 dtf_tensor_share(dtf_node_input(node, 0))};
    for (dtf_fold_term *last; fold->count > 1 && (last = &fold->terms[fold->count - 1]) &&
                              dtf_terms_join(last[-1].slices, last->slices, slices);
         fold->count--)
        DTF_TRY(join_terms(node, last - 1, last));
    return DTF_OK;
}

static dtf_status lengthen(const dtf_plan_node *node, dtf_tensor *all, int64_t rows) {
    dtf_tensor before = *all;
    all->spec.shape.dims[0] += rows;
    if (all->buffer && (size_t)dtf_spec_bytes(&all->spec) <= all->buffer->shelf->bytes)
        return DTF_OK;
    DTF_TRY(dtf_shelf_take_fitting(node->outputs[0].shelf, all));
    dtf_status status = before.buffer ? dtf_copy_tensor(node, all->data, &before) : DTF_OK;
    dtf_tensor_release(&before);
    return status;
}

static dtf_status append_rows(dtf_plan_node *node) {
    dtf_tensor *all = &node->fold->terms[0].value;
    const dtf_tensor *rows = dtf_node_input(node, 0);
    if (!node->fold->count++) {
        *all = (dtf_tensor){.spec = rows->spec};
        all->spec.shape.dims[0] = 0;
    }
    node->fold->count = 1;
    int64_t bytes = dtf_spec_bytes(&all->spec);
    if (!all->spec.shape.rank || dtf_spec_row_bytes(&rows->spec) != dtf_spec_row_bytes(&all->spec) ||
        bytes + dtf_spec_bytes(&rows->spec) > dtf_spec_bytes(node->source->outputs))
        return dtf_fail(DTF_FAILED, "%s does not fit the plan", dtf_spec_text(&rows->spec).chars);
    DTF_TRY(lengthen(node, all, rows->spec.shape.dims[0]));
    return dtf_copy_tensor(node, (char *)all->data + bytes, rows);
}

dtf_status dtf_act_fold(dtf_plan_node *node, bool *finished) {
    (void)finished;
    dtf_fold *fold = node->fold;
    DTF_TRY(fold->kernel ? add_to_tree(node) : append_rows(node));
    if (!dtf_in_last_round(node))
        return DTF_OK;
    for (int i = 0; i < fold->count; i++)
        node->call.outputs[i] = fold->terms[i].value;
    fold->count = 0;
    return DTF_OK;
}
