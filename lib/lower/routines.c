#include "lower/routines.h"

#include <inttypes.h>
#include <limits.h>

#include "lower/batches.h"
#include "lower/columns.h"
#include "lower/mixing.h"
#include "lower/schemes.h"
#include "lower/step.h"

// A lone asynchronous worker with variables of its own has nobody to be out of step with.
static bool trains_alone(const dtf_compiler *compiler) {
    const dtf_program *program = compiler->program;
    for (int task = 0; task < program->task_count; task++)
        DTF_EACH (stored, &program->tasks[task].stored)
            if (task != compiler->workers.items[0].task || *stored->container)
                return false;
    return compiler->workers.count == 1;
}

static dtf_pacing pacing_for(const dtf_compiler *compiler, dtf_action action) {
    if (action != DTF_ACTION_TRAIN)
        return action == DTF_ACTION_PREDICT ? DTF_PACING_FREE : DTF_PACING_LOCKSTEP;
    if (compiler->program->mode == DTF_MODE_ASYNC && !trains_alone(compiler))
        return DTF_PACING_FREE;
    return compiler->quorum ? DTF_PACING_QUORUM : DTF_PACING_LOCKSTEP;
}

static bool reads_data(const dtf_emitter *emitter) {
    DTF_EACH (column, &emitter->program->splits[emitter->split].columns)
        if (emitter->selection->used[column->placeholder->id])
            return true;
    return false;
}

// An evaluation is one step, whose batch is all its data and whose slices are `eval.batch_size` long.
static dtf_slicing slicing_for(const dtf_emitter *emitter) {
    const dtf_program *program = emitter->program;
    int64_t batch = dtf_train_batch_size(program), size = program->eval_batch_size, quorum = emitter->compiler->quorum;
    int64_t all = reads_data(emitter) ? program->splits[DTF_EVAL_SPLIT].examples : 1;
    switch (emitter->routine->action) {
    case DTF_ACTION_EVAL:
        return (dtf_slicing){all, dtf_ceil_div(all, size), size, 0};
    case DTF_ACTION_PREDICT:
        return (dtf_slicing){size, 1, 0, size};
    case DTF_ACTION_FETCH:
        return (dtf_slicing){emitter->split == DTF_TRAIN_SPLIT ? batch : size, 1, 0, 0};
    case DTF_ACTION_TRAIN:
        break;
    }
    if (quorum)
        return (dtf_slicing){dtf_ceil_div(batch, quorum), 1, 0, dtf_ceil_div(batch, quorum) * program->replicas};
    bool async = program->mode == DTF_MODE_ASYNC;
    return (dtf_slicing){batch, async ? DTF_MAX(program->job->train.replicas, 1) : program->replicas, 0, batch};
}

static int role_of(dtf_emitter *emitter, const dtf_placed_worker *worker) {
    const dtf_routine *routine = emitter->routine;
    DTF_EACH (role, &emitter->roles) {
        if (dtf_tasks_are_alike(emitter->program, role->worker.task, worker->task)) {
            role->task = role->task == worker->task ? role->task : DTF_OWN_TASK;
            return (int)(role - emitter->roles.items);
        }
    }
    bool has_towers =
        routine->action == DTF_ACTION_TRAIN && !emitter->program->placement.as_written && reads_data(emitter);
    int64_t towers = DTF_MIN(worker->device_count, dtf_slice_examples(&routine->slicing, 0, 0, 1).count);
    DTF_PUSH(&emitter->roles, (dtf_role){*worker, has_towers ? (int)towers : 1, worker->task});
    return (int)emitter->roles.count - 1;
}

static void choose_replicas(dtf_emitter *emitter) {
    const dtf_compiler *compiler = emitter->compiler;
    dtf_routine *routine = emitter->routine;
    dtf_span all = {0, routine->slicing.slices};
    bool quorum = routine->pacing == DTF_PACING_QUORUM;
    int64_t workers = (int64_t)compiler->workers.count;
    int64_t count = quorum ? emitter->program->replicas : emitter->independent ? workers : DTF_MIN(workers, all.count);
    if (routine->action == DTF_ACTION_PREDICT && !reads_data(emitter))
        count = 1;
    for (int64_t i = 0; i < count; i++) {
        const dtf_placed_worker *worker = &compiler->workers.items[i % workers];
        DTF_PUSH(&routine->replicas,
                 (dtf_replica){worker->task, role_of(emitter, worker), emitter->independent ? (int)i + quorum : 0,
                               emitter->independent ? all : dtf_span_part(all, i, count),
                               quorum ? i * routine->slicing.examples : 0});
    }
    emitter->role_count = (int)emitter->roles.count;
}

static void list_roots(const dtf_emitter *emitter, dtf_split_roots *roots) {
    if (emitter->routine->action == DTF_ACTION_TRAIN) {
        dtf_list_training_roots(emitter->compiler, roots);
        return;
    }
    DTF_EACH (value, &emitter->selection->values)
        DTF_PUSH(&roots->values, *value);
    DTF_EACH (target, &emitter->selection->targets)
        DTF_PUSH(&roots->targets, *target);
}

static dtf_spec *bind_placeholders(const dtf_emitter *emitter, int64_t examples) {
    dtf_spec *specs = DTF_NEW_ARRAY(dtf_spec, emitter->compiler->forward_count);
    DTF_EACH (column, &emitter->program->splits[emitter->split].columns) {
        dtf_spec *spec = &specs[column->placeholder->id];
        *spec = column->placeholder->outputs[0];
        int batch_axes = spec->shape.rank - column->shape.rank;
        for (int axis = 0; axis < spec->shape.rank; axis++)
            spec->shape.dims[axis] = axis < batch_axes ? examples : column->shape.dims[axis - batch_axes];
    }
    return specs;
}

// A prediction that mixes examples would change with the batch's size, so all its data is one batch.
static dtf_status choose_predicted_batch(const dtf_emitter *emitter) {
    dtf_program *program = emitter->program;
    int64_t size = program->eval_batch_size, all = program->splits[DTF_EVAL_SPLIT].examples;
    if (emitter->routine->action != DTF_ACTION_PREDICT || !reads_data(emitter) || all <= size)
        return DTF_OK;
    DTF_AUTO_FREE dtf_spec *sources = bind_placeholders(emitter, 2 * size);
    const dtf_node *mixing = dtf_find_mixing(&(dtf_split_request){.selection = emitter->selection,
                                                                  .sources = sources,
                                                                  .forward_count = emitter->compiler->forward_count,
                                                                  .examples = 2 * size,
                                                                  .slice_examples = size,
                                                                  .divided = true});
    if (mixing && program->job->eval.batch_size_given)
        return dtf_invalid(
            "--predict: \"%s\" (%s) mixes examples, so its value would depend on eval.batch_size, which is "
            "%" PRId64 "; to predict all examples as one batch, use --set eval.batch_size=%" PRId64,
            dtf_node_label(mixing), dtf_node_op_name(dtf_node_origin(mixing)), size, all);
    program->eval_batch_size = mixing ? all : size;
    return DTF_OK;
}

// What is computed for each batch must also fit the last, and it is better to learn that before training than after.
static dtf_status check_last_batch(const dtf_emitter *emitter, dtf_split_request request) {
    const dtf_slicing *slicing = &emitter->routine->slicing;
    request.slice_examples = dtf_slice_examples(slicing, slicing->slices - 1, 0, 1).count;
    DTF_CLEANUP(dtf_split_roots_free) dtf_split_roots roots = {0};
    DTF_CLEANUP(dtf_slice_graph_free) dtf_slice_graph sliced = {0};
    list_roots(emitter, &roots);
    return dtf_context(dtf_split_graph(&request, &roots, &sliced), "the last batch is shorter");
}

static void warn(dtf_program *program, const dtf_work *work) {
    const dtf_node *unbound = work->sliced.unbound;
    if (unbound)
        DTF_PUSH(&program->warnings,
                 dtf_arena_format(&program->arena,
                                  "\"%s\" (%s) fits one batch but not the whole evaluation set, so the metrics that "
                                  "follow from it are means over the batches",
                                  dtf_node_label(unbound), dtf_node_op_name(dtf_node_origin(unbound))));
    if (work->timetable.keeps)
        DTF_PUSH(&program->warnings,
                 dtf_arena_format(&program->arena,
                                  "the slices wait for each other %d times a step, so a worker keeps the values of all "
                                  "its slices and saves no memory; a BatchNorm does not wait with \"statistics\": "
                                  "\"slice\"",
                                  work->timetable.pass_count - 1));
}

static dtf_status split_work(dtf_emitter *emitter, dtf_work *work) {
    const dtf_compiler *compiler = emitter->compiler;
    const dtf_routine *routine = emitter->routine;
    bool trains = routine->action == DTF_ACTION_TRAIN, divided = routine->slicing.slices > 1;
    DTF_EACH (role, &emitter->roles)
        divided |= role->towers > 1;
    DTF_AUTO_FREE dtf_spec *sources = bind_placeholders(emitter, routine->slicing.examples);
    DTF_AUTO_FREE dtf_spec *feeds = DTF_NEW_ARRAY(dtf_spec, compiler->feeds.count);
    for (size_t i = 0; i < compiler->feeds.count; i++)
        feeds[i] = compiler->feeds.items[i].spec;
    int64_t fixed_sizes[DTF_MAX_DIM_NAMES + 1] = {0};
    dtf_split_request request = {
        .selection = emitter->selection,
        .sources = sources,
        .feeds = feeds,
        .fixed_sizes = dtf_find_fixed_sizes(emitter, fixed_sizes) ? fixed_sizes : NULL,
        .forward_count = compiler->forward_count,
        .gradient_seed = compiler->gradients.seed,
        .gradient_weight = trains && compiler->quorum ? 1 / (double)compiler->quorum : 1,
        .examples = routine->slicing.examples,
        .slice_examples = dtf_slice_examples(&routine->slicing, 0, 0, 1).count,
        .divided = divided,
        .training = trains,
        .seed = compiler->job->train.seed,
        .may_average = routine->action == DTF_ACTION_EVAL,
    };
    list_roots(emitter, &work->roots);
    DTF_TRY(dtf_split_graph(&request, &work->roots, &work->sliced));
    if (work->sliced.averages)
        DTF_TRY(check_last_batch(emitter, request));
    dtf_pass_request passes = {divided, routine->replicas.items[0].slices.count > 1, .may_keep = trains};
    return dtf_plan_passes(&work->sliced, &work->roots, passes, &work->timetable);
}

static dtf_status check_towers(const dtf_emitter *emitter, const dtf_work *work) {
    int towers = 0;
    DTF_EACH (role, &emitter->roles)
        towers += role->towers;
    if (towers == 1)
        return DTF_OK;
    double nodes = 0, ports = 0;
    DTF_EACH (turn, &work->timetable.turns) {
        if (!work->sliced.notes.items[turn->node->id].per_slice)
            continue;
        nodes += towers;
        ports += (double)towers * (turn->node->input_count + turn->node->output_count);
    }
    return dtf_context(dtf_graph_check_ahead(emitter->builder.graph, nodes, ports),
                       "with %d towers (config.device_count)", towers);
}

static void emit_scheme(dtf_emitter *emitter, const dtf_work *work) {
    if (emitter->routine->action != DTF_ACTION_TRAIN)
        dtf_emit_inference(emitter, work);
    else if (emitter->routine->pacing == DTF_PACING_FREE)
        dtf_emit_async(emitter, work);
    else if (emitter->routine->pacing == DTF_PACING_QUORUM)
        dtf_emit_quorum(emitter, work);
    else if (emitter->program->mode == DTF_MODE_ALLREDUCE)
        dtf_emit_allreduce(emitter, work);
    else
        dtf_emit_sync(emitter, work);
}

// A node's index is its priority. The model's nodes run in the graph's order, and all else moves up to its last input,
// so that results leave as they are made.
static void prioritize(dtf_routine *routine) {
    const dtf_graph *graph = routine->graph;
    size_t count = graph->nodes.count;
    // A node's turn is one more than the id of the last `in_turn` node among itself and its ancestors.
    DTF_AUTO_FREE size_t *turns = DTF_NEW_ARRAY(size_t, count);
    DTF_AUTO_FREE size_t *starts = DTF_NEW_ARRAY(size_t, count + 2);
    for (size_t id = 0; id < count; id++) {
        const dtf_node *node = graph->nodes.items[id];
        turns[id] = routine->notes.items[id].in_turn ? id + 1 : 0;
        for (int i = 0; i < node->input_count; i++)
            turns[id] = DTF_MAX(turns[id], turns[node->inputs[i].node->id]);
        for (int i = 0; i < node->after_count; i++)
            turns[id] = DTF_MAX(turns[id], turns[node->after[i]->id]);
        starts[turns[id] + 1]++;
    }
    for (size_t turn = 1; turn <= count; turn++)
        starts[turn] += starts[turn - 1];
    DTF_AUTO_FREE dtf_node **order = DTF_NEW_ARRAY(dtf_node *, count);
    for (size_t id = 0; id < count; id++)
        order[starts[turns[id]]++] = graph->nodes.items[id];
    dtf_routine_reorder(routine, order, count);
}

dtf_status dtf_add_routine(dtf_compiler *compiler, dtf_action action, const dtf_selection *selection, dtf_split split) {
    dtf_program *program = compiler->program;
    bool trains = action == DTF_ACTION_TRAIN;
    dtf_align_lists(&program->splits[split]);
    DTF_TRY(dtf_check_named_sizes(program, split));
    DTF_PUSH(&program->routines,
             (dtf_routine){action, pacing_for(compiler, action), compiler->leader,
                           trains ? compiler->job->train.max_staleness : DTF_NOT_GIVEN,
                           trains ? compiler->counter : NULL, .graph = dtf_graph_new(selection->graph->find_op)});
    dtf_routine *routine = &program->routines.items[program->routines.count - 1];
    dtf_emitter emitter = {compiler,
                           program,
                           selection,
                           split,
                           routine,
                           .builder.graph = routine->graph,
                           .independent = routine->pacing != DTF_PACING_LOCKSTEP,
                           .home_role = DTF_NO_ROLE};
    DTF_TRY(choose_predicted_batch(&emitter));
    routine->slicing = slicing_for(&emitter);
    if (routine->slicing.slices > INT_MAX)
        return dtf_invalid("the data has more than %d batches; raise eval.batch_size", INT_MAX);
    choose_replicas(&emitter);
    dtf_work work = {0};
    emitter.builder.status = dtf_with_named_sizes(split_work(&emitter, &work), compiler, split);
    if (!emitter.builder.status)
        emitter.builder.status = check_towers(&emitter, &work);
    if (!emitter.builder.status)
        emit_scheme(&emitter, &work);
    warn(program, &work);
    if (routine == program->routines.items) {
        program->passes = work.timetable.pass_count;
        program->keeps_slices = work.timetable.keeps;
    }
    dtf_slice_graph_free(&work.sliced);
    dtf_split_roots_free(&work.roots);
    dtf_timetable_free(&work.timetable);
    dtf_int_map_free(&emitter.memo);
    dtf_arena_free(&emitter.arena);
    free(emitter.roles.items);
    dtf_graph_finish(routine->graph);
    prioritize(routine);
    return emitter.builder.status;
}
