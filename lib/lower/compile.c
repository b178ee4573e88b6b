#include "lower/compile.h"

#include <string.h>

#include "lower/asked_gpus.h"
#include "lower/columns.h"
#include "lower/frozen.h"
#include "lower/place.h"
#include "lower/roots.h"
#include "lower/routines.h"
#include "lower/storage.h"
#include "ops/variable.h"

static bool is_absent(const dtf_compiler *compiler, int task) {
    return compiler->request.absent && compiler->request.absent[task];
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

static void count_replicas(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_job_train *train = &compiler->job->train;
    int64_t present = (int64_t)compiler->workers.count, aggregate = train->replicas_to_aggregate;
    program->replicas = present;
    if (program->action != DTF_ACTION_TRAIN || program->mode == DTF_MODE_ASYNC)
        return;
    if (program->placement.as_written) {
        program->replicas = DTF_MAX(train->replicas, 1);
        return;
    }
    program->replicas = train->replicas ? train->replicas : DTF_MAX(present, compiler->request.replicas);
    if (aggregate && aggregate < program->replicas && program->mode == DTF_MODE_SYNC) {
        compiler->quorum = aggregate;
    } else if (aggregate) {
        if (aggregate < program->replicas)
            DTF_PUSH(&program->warnings, "backup workers need a ps task, so this run has only as many replicas as "
                                         "replicas_to_aggregate, and waits for all of them");
        program->replicas = aggregate;
    } else if (!train->replicas && trains_on_data(compiler)) {
        program->replicas = DTF_MIN(program->replicas, dtf_train_batch_size(program));
    }
    compiler->workers.count = (size_t)DTF_MIN(present, program->replicas);
}

static dtf_status choose_workers(dtf_compiler *compiler) {
    const dtf_placement *placement = &compiler->program->placement;
    for (int i = 0; i < (placement->as_written ? 1 : placement->worker_count); i++)
        if (!is_absent(compiler, placement->workers[i].task))
            DTF_PUSH(&compiler->workers, placement->workers[i]);
    if (!compiler->workers.count)
        return dtf_fail(DTF_UNAVAILABLE, "%s is missing, and no other worker can take its place",
                        compiler->program->topology->tasks.items[placement->workers[0].task].name);
    count_replicas(compiler);
    return DTF_OK;
}

static dtf_status check_holders_and_readers(const dtf_compiler *compiler) {
    const dtf_program *program = compiler->program;
    for (int task = 0; task < program->task_count; task++)
        if (is_absent(compiler, task) && program->tasks[task].stored.count)
            return cannot_do_without(program, task, "holds", program->tasks[task].stored.items[0].name);
    for (const dtf_program_split *split = program->splits; split < program->splits + DTF_SPLIT_COUNT; split++)
        DTF_EACH (reader, &split->readers)
            if (is_absent(compiler, *reader))
                return cannot_do_without(program, *reader, "is the only place for",
                                         split->columns.items[0].placeholder->name);
    return DTF_OK;
}

static dtf_status check_learning(const dtf_compiler *compiler) {
    const dtf_job *job = compiler->job;
    DTF_EACH (variable, &job->variables) {
        const dtf_variable_params *params = (*variable)->params;
        if (!compiler->changes.count && params->trainable && params->spec.dtype == DTF_FLOAT32)
            return dtf_invalid(
                "train: no step would change anything, since no gradient flows from \"%s\" to a trainable "
                "variable, such as \"%s\"; if that is meant, give each \"trainable\": false",
                job->train.loss.name, (*variable)->name);
    }
    return DTF_OK;
}

static void warn(const dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    if (program->action != DTF_ACTION_TRAIN)
        return;
    bool learns = false, assigns = false;
    DTF_EACH (change, &compiler->changes) {
        learns |= dtf_use_of(compiler, change->variable)->rule != NULL;
        assigns |= change->kind == DTF_CHANGE_ASSIGN;
    }
    if (!learns)
        DTF_PUSH(&program->warnings, "no gradient flows from the loss to a trainable variable");
    if (assigns && compiler->quorum)
        DTF_PUSH(&program->warnings, "with backup workers, assignments run in each replica, and not once a step");
    if (program->placement.as_written && compiler->job->train.replicas_to_aggregate > 1)
        DTF_PUSH(&program->warnings, "the graph names a worker task, so it runs as written, without backup workers");
}

static dtf_status compile(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    const dtf_job *job = compiler->job;
    bool trains = program->action == DTF_ACTION_TRAIN;
    DTF_TRY(dtf_choose_roots(compiler));
    dtf_graph_finish(job->graph);
    DTF_TRY(dtf_place(job, program->topology, &(dtf_place_request){compiler->used, trains, compiler->request.existing},
                      &program->placement));
    program->mode = program->placement.mode;
    program->eval_batch_size = job->eval.batch_size ? job->eval.batch_size : DTF_DEFAULT_BATCH;
    DTF_TRY(choose_workers(compiler));
    DTF_TRY(dtf_check_asked_gpus(compiler));
    if (trains)
        dtf_find_frozen(compiler);
    DTF_TRY(dtf_plan_storage(compiler));
    if (trains)
        DTF_TRY(check_learning(compiler));
    DTF_TRY(dtf_plan_columns(compiler, &compiler->selection, program->action, &compiler->split));
    if (compiler->eval_selection.graph)
        DTF_TRY_IN(dtf_plan_columns(compiler, &compiler->eval_selection, DTF_ACTION_EVAL, &(dtf_split){0}), "eval");
    warn(compiler);
    return check_holders_and_readers(compiler);
}

static void free_compiler(dtf_program *program) {
    dtf_compiler *compiler = program->compiler;
    if (!compiler)
        return;
    DTF_EACH (variable, &compiler->job->variables) {
        free(compiler->uses[(*variable)->id].increments.items);
        free(compiler->uses[(*variable)->id].first_stored);
    }
    free((void *)compiler->request.absent);
    free(compiler->uses);
    free(compiler->feeds.items);
    free(compiler->fetches.items);
    free(compiler->used);
    free(compiler->workers.items);
    free(compiler->holds);
    free(compiler->changes.items);
    dtf_gradients_free(&compiler->gradients);
    dtf_selection_free(&compiler->selection);
    dtf_selection_free(&compiler->eval_selection);
    free(compiler);
    program->compiler = NULL;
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
    bool *absent = DTF_NEW_ARRAY(bool, program->task_count);
    if (request->absent)
        memcpy(absent, request->absent, (size_t)program->task_count * sizeof *absent);
    dtf_compiler *compiler = program->compiler = DTF_NEW(dtf_compiler);
    *compiler = (dtf_compiler){program,
                               *request,
                               job,
                               (int)job->graph->nodes.count,
                               .uses = DTF_NEW_ARRAY(dtf_variable_use, job->graph->nodes.count),
                               .holds = DTF_NEW_ARRAY(bool, program->task_count)};
    compiler->request.absent = absent;
    dtf_status status = compile(compiler);
    compiler->request = (dtf_compile_request){request->action, .absent = absent};
    if (status)
        dtf_program_free(program);
    else
        *out = program;
    return status;
}

static dtf_status take_attendance(const dtf_compiler *compiler, const dtf_routine *routine) {
    dtf_program *program = compiler->program;
    DTF_AUTO_FREE bool *on_own_task = DTF_NEW_ARRAY(bool, routine->replicas.count);
    DTF_EACH (node, &routine->graph->nodes) {
        dtf_site site = routine->notes.items[(*node)->id].site;
        if (site.task == DTF_OWN_TASK)
            on_own_task[site.role] = true;
        else if (is_absent(compiler, site.task))
            return cannot_do_without(program, site.task, "is the only place for", dtf_node_label(*node));
        else
            program->tasks[site.task].takes_part = true;
    }
    DTF_EACH (replica, &routine->replicas)
        program->tasks[replica->task].takes_part |= on_own_task[replica->role];
    return DTF_OK;
}

static dtf_status lower(dtf_compiler *compiler) {
    dtf_program *program = compiler->program;
    DTF_TRY(dtf_add_routine(compiler, program->action, &compiler->selection, compiler->split));
    if (compiler->eval_selection.graph)
        DTF_TRY_IN(dtf_add_routine(compiler, DTF_ACTION_EVAL, &compiler->eval_selection, DTF_EVAL_SPLIT), "eval");
    DTF_EACH (routine, &program->routines)
        DTF_TRY(take_attendance(compiler, routine));
    return DTF_OK;
}

dtf_status dtf_lower(dtf_program *program) {
    dtf_status status = lower(program->compiler);
    free_compiler(program);
    return status;
}

dtf_status dtf_compile_without_data(json_t *document, const dtf_topology *topology, const dtf_compile_request *request,
                                    dtf_program **program) {
    // A model may have too few positions for the first guess, or too many strides.
    static const int guesses[] = {64, 8, 512};
    dtf_status first = DTF_OK;
    bool assumes = true;
    for (size_t i = 0; assumes && i < DTF_COUNT(guesses); i++) {
        dtf_status status = dtf_compile(document, topology, request, program);
        if (status)
            return dtf_status_first(first, status);
        assumes = dtf_guess_sizes(*program, guesses[i]);
        status = dtf_lower(*program);
        if (!status) {
            dtf_status_free(first);
            return DTF_OK;
        }
        first = dtf_status_first(first, status);
        dtf_program_free(*program);
        *program = NULL;
    }
    return first;
}

void dtf_program_free(dtf_program *program) {
    if (!program)
        return;
    free_compiler(program);
    for (dtf_program_task *task = program->tasks; task < program->tasks + program->task_count; task++) {
        if (task->borrows)
            continue;
        DTF_EACH (stored, &task->stored)
            json_decref(stored->init);
        free(task->stored.items);
    }
    DTF_EACH (routine, &program->routines)
        dtf_routine_free(routine);
    for (int split = 0; split < DTF_SPLIT_COUNT; split++) {
        json_decref(program->splits[split].requests);
        free(program->splits[split].columns.items);
        free(program->splits[split].readers.items);
    }
    free(program->tasks);
    free(program->routines.items);
    free(program->results.items);
    free(program->collectives.items);
    free(program->warnings.items);
    dtf_placement_free(&program->placement);
    dtf_job_free(program->job);
    dtf_arena_free(&program->arena);
    free(program);
}
