// Runs the passes in order.
#include "lower/emit.h"

#include <inttypes.h>

enum { MAX_REPLICATED_NODES = 8 * 1000 * 1000 };

const char *const dtf_action_names[] = {"train", "eval", "predict", "fetch", NULL};
const char *const dtf_pacing_names[] = {"lockstep", "free", "quorum", NULL};
const char *const dtf_stored_role_names[] = {"variable", "slot", "feed", "result", NULL};

static bool is_absent(const dtf_compiler *compiler, int task) {
    return compiler->request->absent && compiler->request->absent[task];
}

static dtf_status cannot_do_without(const dtf_program *program, int task, const char *why, const char *name) {
    return dtf_fail(DTF_UNAVAILABLE, "%s is missing, and %s \"%s\"", program->topology->tasks.items[task].name, why,
                    name);
}

static bool trains_on_data(const dtf_compiler *compiler) {
    DTF_EACH (node, &compiler->job->graph->nodes)
        if (compiler->selection.used[(*node)->id] && dtf_node_is(*node, "Placeholder"))
            return true;
    return compiler->job->train.epochs > 0;
}

static dtf_status count_replicas(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_job_train *train = &compiler->job->train;
    int64_t present = (int64_t)compiler->workers.count, aggregate = train->replicas_to_aggregate;
    program->replicas = present;
    if (program->action != DTF_ACTION_TRAIN || program->mode == DTF_MODE_ASYNC || program->placement.as_written)
        return DTF_OK;
    program->replicas = train->replicas ? train->replicas : DTF_MAX(present, compiler->request->replicas);
    if (aggregate && aggregate < program->replicas && program->mode == DTF_MODE_SYNC) {
        compiler->quorum = aggregate;
    } else if (aggregate) {
        if (aggregate < program->replicas)
            DTF_PUSH(&program->warnings, "backup workers need a ps task, so this run has only as many replicas as "
                                         "replicas_to_aggregate, and waits for all of them");
        program->replicas = aggregate;
    } else if (trains_on_data(compiler)) {
        program->replicas = DTF_MIN(program->replicas, dtf_train_batch_size(program));
    }
    int64_t nodes = (int64_t)compiler->job->graph->nodes.count;
    if (program->replicas > MAX_REPLICATED_NODES / nodes)
        return dtf_invalid("train: %" PRId64 " replicas of %" PRId64 " nodes are more than the limit of %d nodes",
                           program->replicas, nodes, MAX_REPLICATED_NODES);
    compiler->workers.count = (size_t)DTF_MIN(present, program->replicas);
    return DTF_OK;
}

static dtf_status choose_workers(dtf_compiler *compiler) {
    const dtf_placement *placement = &compiler->program->placement;
    for (int i = 0; i < (placement->as_written ? 1 : placement->worker_count); i++)
        if (!is_absent(compiler, placement->workers[i].task))
            DTF_PUSH(&compiler->workers, i);
    if (!compiler->workers.count)
        return dtf_fail(DTF_UNAVAILABLE, "%s is missing, and no other worker can take its place",
                        compiler->program->topology->tasks.items[placement->workers[0].task].name);
    return count_replicas(compiler);
}

static dtf_status check_gpus_for_nccl(const dtf_compiler *compiler) {
    const dtf_program *program = compiler->program;
    DTF_EACH (index, &compiler->workers) {
        const dtf_placed_worker *worker = &program->placement.workers[*index];
        if (!dtf_is_gpu(program, worker->first_device))
            return dtf_invalid("train: \"collective\": nccl needs a GPU on every worker, and %s has none; use "
                               "\"builtin\" or \"mpi\"",
                               program->topology->tasks.items[worker->task].name);
    }
    return DTF_OK;
}

// A lone asynchronous worker with variables of its own has nobody to be out of step with.
static bool trains_alone(const dtf_compiler *compiler) {
    const dtf_program *program = compiler->program;
    int own = program->placement.workers[compiler->workers.items[0]].task;
    for (int task = 0; task < (int)program->topology->tasks.count; task++)
        DTF_EACH (stored, &program->tasks[task].stored)
            if (task != own || *stored->container)
                return false;
    return compiler->workers.count == 1;
}

static dtf_pacing pacing_for(const dtf_compiler *compiler, dtf_action action) {
    if (action != DTF_ACTION_TRAIN)
        return action == DTF_ACTION_FETCH ? DTF_PACING_LOCKSTEP : DTF_PACING_FREE;
    if (compiler->program->mode == DTF_MODE_ASYNC && !trains_alone(compiler))
        return DTF_PACING_FREE;
    return compiler->quorum ? DTF_PACING_QUORUM : DTF_PACING_LOCKSTEP;
}

static void emit_routine(dtf_emitter *emitter) {
    if (emitter->routine->action != DTF_ACTION_TRAIN)
        dtf_emit_inference(emitter);
    else if (emitter->routine->pacing == DTF_PACING_FREE)
        dtf_emit_async(emitter);
    else if (emitter->routine->pacing == DTF_PACING_QUORUM)
        dtf_emit_quorum(emitter);
    else if (emitter->program->mode == DTF_MODE_ALLREDUCE)
        dtf_emit_allreduce(emitter);
    else
        dtf_emit_sync(emitter);
}

static dtf_status add_routine(dtf_compiler *compiler, dtf_action action, const dtf_selection *selection) {
    dtf_program *program = compiler->program;
    DTF_PUSH(&program->routines,
             (dtf_routine){action, pacing_for(compiler, action), compiler->leader, .graph = dtf_graph_new()});
    dtf_routine *routine = &program->routines.items[program->routines.count - 1];
    dtf_emitter emitter = {compiler, program, selection, routine, .builder.graph = routine->graph};
    emitter.columns = DTF_ARENA_ARRAY(&emitter.arena, int, selection->graph->nodes.count);
    emitter.builder.status = dtf_plan_columns(compiler, selection, action, &emitter.split, emitter.columns);
    static void (*const passes[])(dtf_emitter *) = {emit_routine, dtf_prioritize, dtf_insert_transfers};
    for (size_t i = 0; i < DTF_COUNT(passes) && !emitter.builder.status; i++)
        passes[i](&emitter);
    routine->notes = emitter.notes.items;
    dtf_map_free(&emitter.memo);
    dtf_arena_free(&emitter.arena);
    return emitter.builder.status;
}

static dtf_status take_attendance(const dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    for (int task = 0; task < (int)program->topology->tasks.count; task++)
        if (is_absent(compiler, task) && program->tasks[task].stored.count)
            return cannot_do_without(program, task, "holds", program->tasks[task].stored.items[0].name);
    DTF_EACH (routine, &program->routines) {
        DTF_EACH (node, &routine->graph->nodes) {
            int task = dtf_task_of(program, (*node)->device);
            if (is_absent(compiler, task))
                return cannot_do_without(program, task, "is the only place for", dtf_node_label(*node));
            program->tasks[task].takes_part = true;
        }
    }
    return DTF_OK;
}

static void warn(const dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_job_train *train = &compiler->job->train;
    if (program->action != DTF_ACTION_TRAIN)
        return;
    bool learns = false, assigns = false;
    DTF_EACH (update, &compiler->updates) {
        learns |= update->rule != NULL;
        assigns |= update->kind == DTF_UPDATE_ASSIGN;
    }
    if (!learns)
        DTF_PUSH(&program->warnings, "no gradient flows from the loss to a trainable variable");
    if (assigns && compiler->quorum)
        DTF_PUSH(&program->warnings, "with backup workers, assignments run in each replica, and not once a step");
    if (program->placement.as_written && (train->replicas > 1 || train->replicas_to_aggregate > 1))
        DTF_PUSH(&program->warnings, "the graph names a worker task, so it runs as written, as one replica");
}

static dtf_status compile(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_job *job = compiler->job;
    bool trains = program->action == DTF_ACTION_TRAIN;
    DTF_TRY(dtf_choose_roots(compiler));
    DTF_TRY(dtf_place(job, program->topology, &(dtf_place_request){compiler->used, trains, compiler->request->existing},
                      &program->placement));
    program->mode = program->placement.mode;
    program->eval_batch_size = job->eval.batch_size ? job->eval.batch_size : DTF_DEFAULT_BATCH;
    DTF_TRY(choose_workers(compiler));
    if (trains && job->train.collective == DTF_COLLECTIVE_NCCL)
        DTF_TRY(check_gpus_for_nccl(compiler));
    DTF_TRY(dtf_plan_storage(compiler));
    DTF_TRY(add_routine(compiler, program->action, &compiler->selection));
    if (compiler->eval_selection.graph)
        DTF_TRY_IN(add_routine(compiler, DTF_ACTION_EVAL, &compiler->eval_selection), "eval");
    warn(compiler);
    return take_attendance(compiler);
}

static void free_compiler(dtf_compiler *compiler) {
    for (int id = 0; id < compiler->forward_count; id++)
        free(compiler->uses[id].increments.items);
    free(compiler->uses);
    free(compiler->feeds.items);
    free(compiler->fetches.items);
    free(compiler->used);
    free(compiler->workers.items);
    free(compiler->holds);
    free(compiler->updates.items);
    dtf_gradients_free(&compiler->gradients);
    dtf_selection_free(&compiler->selection);
    dtf_selection_free(&compiler->eval_selection);
}

dtf_status dtf_compile(json_t *document, const dtf_topology *topology, const dtf_compile_request *request,
                       dtf_program **out) {
    *out = NULL;
    dtf_job *job;
    DTF_TRY(dtf_job_parse(document, &job));
    dtf_program *program = DTF_NEW(dtf_program);
    *program = (dtf_program){.job = job, .topology = topology, .action = request->action};
    program->task_count = (int)topology->tasks.count;
    program->tasks = DTF_NEW_ARRAY(dtf_program_task, program->task_count);
    dtf_compiler compiler = {program,
                             request,
                             job,
                             (int)job->graph->nodes.count,
                             .uses = DTF_NEW_ARRAY(dtf_variable_use, job->graph->nodes.count),
                             .holds = DTF_NEW_ARRAY(bool, topology->tasks.count)};
    dtf_status status = compile(&compiler);
    free_compiler(&compiler);
    if (status)
        dtf_program_free(program);
    else
        *out = program;
    return status;
}

void dtf_program_free(dtf_program *program) {
    if (!program)
        return;
    for (int task = 0; task < program->task_count; task++) {
        DTF_EACH (stored, &program->tasks[task].stored)
            json_decref(stored->init);
        free(program->tasks[task].stored.items);
    }
    DTF_EACH (routine, &program->routines) {
        dtf_graph_free(routine->graph);
        free(routine->notes);
    }
    for (int split = 0; split < DTF_SPLIT_COUNT; split++) {
        json_decref(program->splits[split].columns);
        free(program->splits[split].readers.items);
    }
    free(program->tasks);
    free(program->routines.items);
    free(program->results.items);
    free(program->warnings.items);
    dtf_placement_free(&program->placement);
    dtf_job_free(program->job);
    dtf_arena_free(&program->arena);
    free(program);
}

const dtf_routine *dtf_program_routine(const dtf_program *program, dtf_action action) {
    DTF_EACH (routine, &program->routines)
        if (routine->action == action)
            return routine;
    return NULL;
}
