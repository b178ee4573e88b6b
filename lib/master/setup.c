// A new generation: halting the old one, compiling for the tasks that are there, registering and connecting.
#include "master/driver.h"

#include <string.h>

#include "base/headroom.h"
#include "base/json.h"
#include "lower/describe.h"
#include "protocol/registration.h"

// --- Halting

static dtf_status halt_all(dtf_driver *driver, dtf_halt_request (*request_for)(const dtf_driver *, int)) {
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->crew.members.count; i++) {
        if (!dtf_member_is_present(dtf_crew_member(&driver->crew, i)))
            continue;
        dtf_halt_request request = request_for(driver, i);
        dtf_calls_add(&calls, i, DTF_CALL_HALT, dtf_halt_request_write(&request));
    }
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (call, &calls) {
        dtf_standing *standing = &driver->standings.items[call->member];
        dtf_message_free(standing->halted);
        standing->halted = call->reply;
        call->reply = NULL;
    }
    return DTF_OK;
}

static dtf_halt_request leader_only(const dtf_driver *driver, int member) {
    (void)driver, (void)member;
    return (dtf_halt_request){.leader_only = true};
}

// Once the leader has committed a step, the other holders of variables get to apply it too.
static dtf_halt_request settled(const dtf_driver *driver, int member) {
    const dtf_halt_reply *own = driver->standings.items[member].halted;
    const dtf_notes *notes = own ? own->notes : NULL;
    dtf_halt_request request = {0};
    if (!notes || !notes->in_step || notes->holders.count < 2 ||
        !dtf_texts_have(&notes->holders, dtf_crew_member(&driver->crew, member)->name))
        return request;
    DTF_EACH (name, &notes->holders) {
        int holder = dtf_crew_find(&driver->crew, *name);
        const dtf_halt_reply *halted = holder < 0 ? NULL : driver->standings.items[holder].halted;
        if (!halted || !halted->notes)
            return (dtf_halt_request){0};
        request.settle = DTF_MAX(request.settle, halted->step);
    }
    return request;
}

static bool has_begun(const dtf_driver *driver) {
    return driver->crew.generation > 0 || driver->submission->resume;
}

// What an earlier master knew, from the notes that it left on the tasks.
static void inherit_notes(dtf_driver *driver) {
    const dtf_notes *newest = NULL;
    DTF_EACH (standing, &driver->standings) {
        const dtf_notes *notes = standing->halted ? standing->halted->notes : NULL;
        if (!notes)
            continue;
        if (!newest || notes->generation > newest->generation)
            newest = notes;
        driver->stepped = driver->stepped || (driver->training && standing->halted->step > 0);
    }
    if (!newest)
        return;
    driver->replicas = DTF_MAX(driver->replicas, newest->replicas);
    if (!driver->notes)
        driver->notes = dtf_message_copy(&dtf_notes_type, newest);
    for (size_t i = 0; i < driver->standings.count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        const dtf_halt_reply *halted = driver->standings.items[i].halted;
        if ((!halted || !halted->generation) && dtf_texts_have(&newest->tasks, member->name))
            member->unreported_losses++;
    }
}

dtf_status dtf_halt(dtf_driver *driver) {
    while (driver->standings.count < driver->crew.members.count)
        DTF_PUSH(&driver->standings, (dtf_standing){0});
    if (!has_begun(driver))
        return DTF_OK;
    DTF_TRY(halt_all(driver, leader_only));
    DTF_TRY(halt_all(driver, settled));
    if (!driver->crew.generation)
        inherit_notes(driver);
    return DTF_OK;
}

// --- Compiling

// A task that has never answered is taken to be like another of its job.
static const dtf_task_description *info_for(const dtf_driver *driver, const dtf_member *member) {
    DTF_EACH (other, &driver->crew.members)
        if (!member->info && other->info && strcmp(other->job, member->job) == 0)
            return other->info;
    return member->info;
}

static void add_to_topology(const dtf_driver *driver, const dtf_member *member, dtf_topology *topology) {
    const dtf_job_config *config = &driver->job->config;
    const dtf_task_description *info = info_for(driver, member);
    dtf_gpu_sharing sharing = dtf_gpu_sharing_from_json(info ? info->gpu_sharing : NULL);
    int gpus = dtf_job_gpu_count(config, sharing);
    int task =
        dtf_topology_add_task(topology, member->job, member->index, member->address, (int)config->cpu_count, gpus);
    sharing.visible += sharing.passed_over;
    topology->tasks.items[task].gpus_lacking = dtf_job_gpu_count(config, sharing) - gpus;
    topology->tasks.items[task].gpu_trouble = info && info->gpu_trouble ? dtf_strdup(info->gpu_trouble) : NULL;
}

static char *host_of(const dtf_member *member) {
    const char *port = strrchr(member->address, ':');
    return dtf_format("%.*s", port ? (int)(port - member->address) : 0, member->address);
}

// The tasks of one host share its memory.
static int64_t least_worker_memory(const dtf_driver *driver) {
    json_auto_t *task_counts = json_object();
    DTF_EACH (member, &driver->crew.members) {
        DTF_AUTO_FREE char *host = host_of(member);
        json_object_set_new_nocheck(task_counts, host, json_integer(dtf_json_int_at(task_counts, host) + 1));
    }
    int64_t least = INT64_MAX;
    DTF_EACH (member, &driver->crew.members) {
        DTF_AUTO_FREE char *host = host_of(member);
        if (member->info && dtf_member_is_worker(member))
            least = DTF_MIN(least, member->info->memory->available / dtf_json_int_at(task_counts, host));
    }
    return DTF_MAX(least, 1);
}

static dtf_status compile_for_crew(dtf_driver *driver, json_t *existing, dtf_compiled *compiled) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE bool *absent = DTF_NEW_ARRAY(bool, driver->crew.members.count);
    int64_t workers = 0;
    DTF_EACH (member, &driver->crew.members) {
        absent[compiled->topology.tasks.count] = dtf_member_is_absent(member);
        add_to_topology(driver, member, &compiled->topology);
        workers += member->kind == DTF_MEMBER_WORKER && dtf_member_is_wanted(member);
    }
    // A run begins with all its workers, so its slices do not depend on who was lost meanwhile.
    if (has_begun(driver) && !driver->has_containers)
        driver->replicas = DTF_MAX(driver->replicas, workers);
    dtf_compile_request request = {.action = submission->action,
                                   .fetch = submission->fetch,
                                   .targets = submission->targets,
                                   .feeds = submission->feeds,
                                   .predict = submission->predict,
                                   .input = submission->input,
                                   .export = submission->export,
                                   .copies_best = driver->training && driver->job->eval.best.metric &&
                                                  submission->export && !submission->checkpoint_dir,
                                   .existing = existing,
                                   .absent = absent,
                                   .replicas = driver->replicas,
                                   .worker_memory = least_worker_memory(driver)};
    return dtf_compile(submission->graph, &compiled->topology, &request, &compiled->program);
}

static dtf_status note_placement(dtf_driver *driver) {
    DTF_TRY(dtf_check_headroom(dtf_description_bytes(driver->program), "config.log_device_placement"));
    json_auto_t *placement = dtf_program_describe(driver->program, DTF_DESCRIBE_ALL);
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(placement, "nodes"), i, node)
        if (strcmp(dtf_json_string_at(node, "kind"), "runtime") != 0)
            dtf_run_note(driver->run, "%s (%s): %s", dtf_json_string_at(node, "name"), dtf_json_string_at(node, "op"),
                         dtf_json_string_at(node, "device"));
    return DTF_OK;
}

// Training on the CPU, by surprise, is slow enough to deserve a word.
static void note_missing_gpus(dtf_driver *driver) {
    DTF_EACH (member, &driver->crew.members) {
        const char *trouble = member->info ? member->info->gpu_trouble : NULL;
        if (trouble && dtf_member_is_worker(member) && driver->job->config.gpu_count != 0) {
            bool has_some = member->info->gpus > 0;
            dtf_run_note(driver->run, "%s %s %s", member->name, has_some ? "passes over" : "has no GPU:", trouble);
            return;
        }
    }
}

// Starts over if the program needs a task that nobody has asked yet.
static dtf_status require_tasks(dtf_driver *driver) {
    dtf_status status = DTF_OK;
    for (size_t i = 0; i < driver->crew.members.count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (!driver->program->tasks[i].takes_part)
            continue;
        if (!dtf_member_is_present(member) && !status) {
            driver->sequel = dtf_member_is_wanted(member) ? DTF_SEQUEL_RETRY : DTF_SEQUEL_REGROUP;
            status = dtf_fail(DTF_UNAVAILABLE, "the run needs %s", member->name);
        }
        dtf_crew_want(member);
    }
    return status;
}

static bool is_unused(const dtf_member *member, const void *context) {
    const dtf_driver *driver = context;
    return !driver->program->tasks[member - driver->crew.members.items].takes_part && !dtf_member_is_worker(member) &&
           !driver->has_containers;
}

static dtf_status heed_compiler(dtf_driver *driver, dtf_status status) {
    if (status && status->code == DTF_UNAVAILABLE)
        return dtf_survey_await_any(driver, status);
    return dtf_context(status, "%s", driver->submission->graph_name);
}

// The graph is split only once the data has given it its sizes.
static dtf_status finish_program(dtf_driver *driver) {
    DTF_TRY(require_tasks(driver));
    DTF_TRY(dtf_open_data(driver));
    return heed_compiler(driver, dtf_lower(driver->program));
}

static dtf_status compile(dtf_driver *driver) {
    json_auto_t *existing = NULL;
    DTF_TRY(dtf_containers_claim_setup(driver, &existing));
    dtf_compiled *compiled = DTF_NEW(dtf_compiled);
    dtf_program *before = driver->program;
    dtf_status status = heed_compiler(driver, compile_for_crew(driver, existing, compiled));
    driver->program = compiled->program;
    if (!status) {
        driver->replicas = DTF_MAX(driver->replicas, driver->program->replicas);
        status = finish_program(driver);
    }
    if (status) {
        driver->program = before;
        dtf_compiled_free(compiled);
        return status;
    }
    dtf_run_set_compiled(driver->run, compiled);
    driver->registered_generation = 0;
    if (!before && !driver->submission->resume) {
        DTF_EACH (warning, &driver->program->warnings)
            dtf_run_note(driver->run, "%s", *warning);
        note_missing_gpus(driver);
        if (driver->job->config.log_device_placement)
            DTF_TRY(note_placement(driver));
    }
    dtf_crew_dismiss(&driver->crew, (dtf_drop_request){.reason = DTF_DROP_UNUSED}, is_unused, driver);
    return require_tasks(driver);
}

// --- Registering

static dtf_task_config task_config(const dtf_job_config *config, json_t *visible) {
    const dtf_gpu_options *gpus = &config->gpu_options;
    for (int i = 0; i < gpus->visible_device_list.count; i++)
        json_array_append_new(visible, json_integer(gpus->visible_device_list.values[i]));
    return (dtf_task_config){config->intra_op_parallelism_threads, config->inter_op_parallelism_threads, visible,
                             gpus->per_process_gpu_memory_fraction, gpus->allow_tf32};
}

// `common` is all that does not depend on the task.
static json_t *registration_for(const dtf_program *program, int task, const json_t *common) {
    const dtf_task_info *info = &program->topology->tasks.items[task];
    json_auto_t *stored = dtf_stored_to_json(&program->tasks[task].stored);
    dtf_register_request own = {.stored = stored};
    for (int i = 0; i < info->device_count; i++) {
        const dtf_device_info *device = &program->topology->devices.items[info->first_device + i];
        DTF_PUSH(&own.devices, (dtf_task_device){device->type, device->index});
    }
    json_t *body = dtf_register_request_write(&own);
    free(own.devices.items);
    json_object_update(body, (json_t *)common);
    return body;
}

// Every task's body shares these members, and so their memory.
static json_t *common_registration(const dtf_driver *driver) {
    const dtf_program *program = driver->program;
    json_auto_t *routines = json_array(), *visible = json_array();
    DTF_EACH (routine, &program->routines)
        json_array_append_new(routines, dtf_routine_to_json(routine));
    dtf_task_config config = task_config(&driver->job->config, visible);
    dtf_register_request request = {.generation = driver->crew.generation,
                                    .config = &config,
                                    .optimize = program->job->config.opt_level > 0,
                                    .routines = routines};
    DTF_EACH (info, &program->topology->tasks)
        DTF_PUSH(&request.tasks, (dtf_task_address){info->name, info->address});
    json_t *common = dtf_register_request_write(&request);
    free(request.tasks.items);
    json_object_del(common, "devices");
    return common;
}

static dtf_status register_program(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    DTF_EACH (standing, &driver->standings)
        crew->generation = DTF_MAX(crew->generation, standing->halted ? standing->halted->generation : 0);
    driver->registered_generation = ++crew->generation;
    const dtf_program *program = driver->program;
    json_auto_t *common = common_registration(driver);
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map alike = {0}; // by the list of what a task stores, which mirrors share
    DTF_CALLS(calls);
    calls.items = DTF_NEW_ARRAY(dtf_task_call, calls.capacity = driver->standings.count); // so that they stay in place
    for (int i = 0; i < (int)driver->standings.count; i++) {
        uintptr_t stored = (uintptr_t)program->tasks[i].stored.items;
        if (!program->tasks[i].takes_part)
            continue;
        const dtf_task_call *earlier = dtf_int_map_get(&alike, stored);
        bool same = earlier && dtf_tasks_are_alike(program, earlier->member, i);
        dtf_calls_add(&calls, i, DTF_CALL_REGISTER,
                      same ? json_incref(earlier->body) : registration_for(program, i, common));
        dtf_int_map_put(&alike, stored, &calls.items[calls.count - 1]);
    }
    DTF_TRY(dtf_crew_call(crew, &calls));
    DTF_EACH (call, &calls) {
        driver->standings.items[call->member].registered = call->reply;
        call->reply = NULL;
    }
    return DTF_OK;
}

static dtf_status connect_tasks(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->standings.count; i++)
        if (driver->standings.items[i].registered)
            dtf_calls_add(&calls, i, DTF_CALL_CONNECT,
                          dtf_connect_request_write(&(dtf_connect_request){crew->generation, dtf_crew_patience(crew)}));
    crew->phase = DTF_CREW_CONNECTED;
    return dtf_crew_call_briefly(crew, &calls);
}

dtf_status dtf_set_up(dtf_driver *driver) {
    DTF_TRY(dtf_halt(driver));
    DTF_TRY(compile(driver));
    DTF_TRY(dtf_containers_claim_training(driver));
    DTF_TRY(dtf_checkpoints_take_folder(driver));
    DTF_TRY(register_program(driver));
    return connect_tasks(driver);
}
