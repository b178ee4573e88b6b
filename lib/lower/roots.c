#include "lower/roots.h"

#include "base/json.h"
#include "ops/variable.h"

static dtf_status differentiate(dtf_compiler *compiler, const dtf_nodes *variables, dtf_gradient_form form) {
    dtf_job *job = compiler->job;
    DTF_TRY(dtf_differentiate(job->graph, job->train.loss.output, variables->items, (int)variables->count, form,
                              &compiler->gradients));
    for (size_t i = 0; i < variables->count; i++) {
        const dtf_variable_gradient *gradient = &compiler->gradients.variables[i];
        if (gradient->dense.node || gradient->lookups.count)
            compiler->uses[variables->items[i]->id].gradient = gradient;
    }
    return DTF_OK;
}

static void add_metrics(dtf_selection *selection, const dtf_metrics *metrics) {
    DTF_EACH (metric, metrics)
        DTF_PUSH(&selection->values, metric->output);
}

static dtf_status add_gradient(dtf_compiler *compiler, const dtf_node *variable) {
    dtf_variable_use *use = &compiler->uses[variable->id];
    use->rule = dtf_job_optimizer_for(compiler->job, variable);
    if (!use->rule)
        return dtf_invalid(
            "train: variable \"%s\" has a gradient, but no optimizer's \"variables\" matches it; add "
            "one that does, or give it \"trainable\": false, or if it is a model's, name it in \"frozen\"",
            variable->name);
    if (use->gradient->dense.node)
        DTF_PUSH(&compiler->selection.values, use->gradient->dense);
    DTF_EACH (lookup, &use->gradient->lookups)
        DTF_PUSH(&compiler->selection.values, lookup->gradient);
    return DTF_OK;
}

static void find_increments(dtf_compiler *compiler) {
    DTF_EACH (each, &compiler->job->graph->nodes) {
        dtf_node *node = *each;
        if (!node->op->increment_for || !compiler->selection.copied[node->id])
            continue;
        for (int i = 0; i < node->input_count; i++) {
            int port = node->op->increment_for(node->params, i);
            const dtf_node *variable = port < 0 ? NULL : dtf_variable_behind(node->inputs[i]);
            if (variable)
                DTF_PUSH(&compiler->uses[variable->id].increments, (dtf_output){node, port});
        }
    }
}

// The scalar Const that an assignment adds; or NULL.
static const dtf_node *count_of(const dtf_node *assignment) {
    const dtf_node *added = assignment && dtf_node_is(assignment, "AssignAdd") ? assignment->inputs[1].node : NULL;
    while (added && dtf_node_is(added, "Identity"))
        added = added->inputs[0].node;
    return added && dtf_node_is(added, "Const") && !added->outputs->shape.rank ? added : NULL;
}

// An assignment would run in each replica that backup workers race with, where increments are averaged.
static void add_updates(dtf_compiler *compiler) {
    const dtf_job_train *train = &compiler->job->train;
    DTF_EACH (update, &train->updates) {
        if (count_of(update->assignment)) {
            compiler->uses[update->variable->id].count = count_of(update->assignment);
            DTF_PUSH(&compiler->selection.targets, update->variable);
        } else if (update->increment.node && (!update->assignment || train->replicas_to_aggregate)) {
            DTF_PUSH(&compiler->selection.values, update->increment);
            DTF_PUSH(&compiler->uses[update->variable->id].increments, update->increment);
        } else {
            DTF_PUSH(&compiler->selection.targets, update->assignment);
        }
    }
}

static dtf_status choose_for_training(dtf_compiler *compiler) {
    const dtf_job *job = compiler->job;
    if (!compiler->request.offline || !job->train.present)
        DTF_TRY(dtf_job_check_training(job));
    DTF_AUTO_FREE dtf_nodes trainable = {0};
    DTF_EACH (variable, &job->variables) {
        const dtf_variable_params *params = (*variable)->params;
        if (params->trainable && params->spec.dtype == DTF_FLOAT32)
            DTF_PUSH(&trainable, *variable);
    }
    DTF_TRY(differentiate(compiler, &trainable, DTF_GRADIENTS_SPARSE_OR_DENSE));

    dtf_selection_start(&compiler->selection, job->graph, true);
    DTF_PUSH(&compiler->selection.values, job->train.loss.output);
    add_metrics(&compiler->selection, &job->train.metrics);
    DTF_EACH (variable, &trainable)
        if (compiler->uses[(*variable)->id].gradient)
            DTF_TRY(add_gradient(compiler, *variable));
    add_updates(compiler);
    dtf_select(&compiler->selection);
    find_increments(compiler);
    if (job->eval.present) {
        dtf_selection_start(&compiler->eval_selection, job->graph, false);
        add_metrics(&compiler->eval_selection, &job->eval.metrics);
        dtf_select(&compiler->eval_selection);
    }
    return DTF_OK;
}

static dtf_status choose_for_evaluation(dtf_compiler *compiler) {
    if (!compiler->job->eval.present)
        return dtf_invalid("there is nothing to evaluate: the graph file has no eval.metrics");
    dtf_selection_start(&compiler->selection, compiler->job->graph, false);
    add_metrics(&compiler->selection, &compiler->job->eval.metrics);
    dtf_select(&compiler->selection);
    return DTF_OK;
}

static const char *name_at(const json_t *names, size_t index) {
    const char *name = json_string_value(json_array_get(names, index));
    return name ? name : "";
}

static dtf_status add_prediction(dtf_compiler *compiler, const char *name) {
    dtf_output output;
    DTF_TRY_IN(dtf_job_resolve(compiler->job, name, &output), "--predict");
    const dtf_shape *shape = output.node->output_count ? &dtf_output_spec(output)->shape : &(dtf_shape){0};
    if (!shape->rank || !dtf_dim_degree(shape->dims[0], DTF_BATCH_NAME) || dtf_shape_batch_degree(shape) > 1)
        return dtf_invalid("--predict: expected a node with the batch on its first axis only, but \"%s\" has the "
                           "shape %s",
                           name, dtf_shape_named_text(shape, &compiler->job->graph->dim_names).chars);
    DTF_PUSH(&compiler->fetches, (dtf_fetch){dtf_arena_strdup(&compiler->program->arena, name), output});
    DTF_PUSH(&compiler->selection.values, output);
    return DTF_OK;
}

static dtf_status choose_for_prediction(dtf_compiler *compiler) {
    const json_t *names = compiler->request.predict;
    if (!json_array_size(names))
        return dtf_invalid("there is nothing to predict: name a node with --predict");
    dtf_selection_start(&compiler->selection, compiler->job->graph, false);
    for (size_t i = 0; i < json_array_size(names); i++)
        DTF_TRY(add_prediction(compiler, name_at(names, i)));
    dtf_select(&compiler->selection);
    return DTF_OK;
}

static dtf_status add_feed(dtf_compiler *compiler, const char *name, json_t *spec) {
    dtf_feed feed = {.name = dtf_arena_strdup(&compiler->program->arena, name)};
    DTF_TRY(dtf_job_resolve(compiler->job, name, &feed.output));
    DTF_TRY(dtf_spec_from_json(spec, &feed.spec));
    if (!feed.output.node->output_count)
        return dtf_invalid("a %s has no value to replace", dtf_node_op_name(feed.output.node));
    if (dtf_node_is(feed.output.node, "Training") && json_object_get(compiler->job->document, "model"))
        return dtf_invalid("a model's conditions follow the kind of run; put a Const in the place of Training");
    const dtf_spec *expected = dtf_output_spec(feed.output);
    if (expected->dtype != feed.spec.dtype || !dtf_shape_compatible(&expected->shape, &feed.spec.shape))
        return dtf_invalid("expected %s, found %s", dtf_spec_text(expected).chars, dtf_spec_text(&feed.spec).chars);
    if (dtf_selection_feed_of(&compiler->selection, feed.output) >= 0)
        return dtf_invalid("it is fed twice");
    dtf_selection_feed(&compiler->selection, feed.output, (int)compiler->feeds.count);
    DTF_PUSH(&compiler->feeds, feed);
    return DTF_OK;
}

static json_t *names_to_fetch(const dtf_compiler *compiler) {
    const dtf_compile_request *request = &compiler->request;
    if (json_array_size(request->fetch) || json_array_size(request->targets))
        return json_incref(request->fetch);
    json_t *names = json_array();
    DTF_EACH (name, &compiler->job->fetch)
        json_array_append_new(names, json_string(*name));
    return names;
}

static dtf_status differentiate_for_fetch(dtf_compiler *compiler, const json_t *names) {
    DTF_AUTO_FREE dtf_nodes variables = {0};
    DTF_AUTO_FREE bool *listed = DTF_NEW_ARRAY(bool, compiler->forward_count);
    for (size_t i = 0; i < json_array_size(names); i++) {
        dtf_output output;
        bool gradient;
        DTF_TRY_IN(dtf_job_resolve_fetch(compiler->job, name_at(names, i), &output, &gradient), "--fetch");
        if (gradient && !listed[output.node->id])
            DTF_PUSH(&variables, output.node);
        listed[output.node->id] |= gradient;
    }
    bool has_feeds = json_object_size(compiler->request.feeds); // Training may be among them
    dtf_gradient_form form = has_feeds ? DTF_GRADIENTS_ALL_DENSE : DTF_GRADIENTS_DENSE_OUTSIDE_TRAINING;
    return variables.count ? differentiate(compiler, &variables, form) : DTF_OK;
}

static dtf_status add_fetch(dtf_compiler *compiler, const char *name) {
    dtf_output output;
    bool gradient;
    DTF_TRY(dtf_job_resolve_fetch(compiler->job, name, &output, &gradient));
    if (gradient && !compiler->uses[output.node->id].gradient)
        return dtf_invalid("there is no \"%s\": no gradient flows from the loss to \"%s\"", name, output.node->name);
    if (gradient)
        output = compiler->uses[output.node->id].gradient->dense;
    if (!output.node->output_count) {
        DTF_PUSH(&compiler->selection.targets, output.node);
        return DTF_OK;
    }
    DTF_PUSH(&compiler->fetches, (dtf_fetch){dtf_arena_strdup(&compiler->program->arena, name), output});
    DTF_PUSH(&compiler->selection.values, output);
    return DTF_OK;
}

static dtf_status choose_for_fetch(dtf_compiler *compiler) {
    const dtf_compile_request *request = &compiler->request;
    json_auto_t *names = names_to_fetch(compiler);
    if (!json_array_size(names) && !json_array_size(request->targets) && !request->export && !request->offline)
        return dtf_invalid("there is nothing to run: give the graph file \"train\" or \"fetch\", or name a node with "
                           "--fetch or --target");
    DTF_TRY(differentiate_for_fetch(compiler, names));
    dtf_selection_start(&compiler->selection, compiler->job->graph, false);
    const char *name;
    json_t *spec;
    json_object_foreach (request->feeds, name, spec)
        DTF_TRY_IN(add_feed(compiler, name, spec), "--feed \"%s\"", name);
    for (size_t i = 0; i < json_array_size(names); i++)
        DTF_TRY(add_fetch(compiler, name_at(names, i)));
    for (size_t i = 0; i < json_array_size(request->targets); i++) {
        dtf_output target;
        DTF_TRY_IN(dtf_job_resolve(compiler->job, name_at(request->targets, i), &target), "--target");
        DTF_PUSH(&compiler->selection.targets, target.node);
    }
    dtf_select(&compiler->selection);
    return DTF_OK;
}

dtf_status dtf_choose_roots(dtf_compiler *compiler) {
    static dtf_status (*const choose[])(dtf_compiler *) = {
        [DTF_ACTION_TRAIN] = choose_for_training,
        [DTF_ACTION_EVAL] = choose_for_evaluation,
        [DTF_ACTION_PREDICT] = choose_for_prediction,
        [DTF_ACTION_FETCH] = choose_for_fetch,
    };
    if (json_object_size(compiler->request.feeds) && compiler->request.action != DTF_ACTION_FETCH)
        return dtf_invalid("--feed goes with --fetch or --target, but this run is to %s",
                           dtf_action_names[compiler->request.action]);
    DTF_TRY(choose[compiler->request.action](compiler));
    size_t count = compiler->job->graph->nodes.count;
    const bool *evaluated = compiler->eval_selection.used;
    compiler->used = DTF_NEW_ARRAY(bool, count);
    for (size_t id = 0; id < count; id++)
        compiler->used[id] = compiler->selection.used[id] || (evaluated && evaluated[id]);
    return DTF_OK;
}
