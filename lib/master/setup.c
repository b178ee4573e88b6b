// A new generation: halting the old one, compiling for the tasks that are there, registering and connecting.
#include "master/driver.h"

#include <string.h>

#include "base/json.h"
#include "lower/describe.h"
#include "protocol/registration.h"

// --- Halting

static dtf_status halt_all(dtf_driver *driver, json_t *(*body_for)(const dtf_driver *, int)) {
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->crew.members.count; i++)
        if (dtf_crew_member(&driver->crew, i)->present)
            dtf_calls_add(&calls, i, "halt", body_for(driver, i));
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    DTF_EACH (call, &calls) {
        dtf_standing *standing = &driver->standings.items[call->member];
        json_decref(standing->halted);
        standing->halted = json_incref(call->reply);
    }
    return DTF_OK;
}

static json_t *leader_only(const dtf_driver *driver, int member) {
    (void)driver, (void)member;
    return json_pack("{s:b}", "leader_only", true);
}

// Once the leader has committed a step, the other holders of variables get to apply it too.
static json_t *settled(const dtf_driver *driver, int member) {
    const json_t *notes = json_object_get(driver->standings.items[member].halted, "notes");
    json_t *holders = json_object_get(notes, "holders"), *unused;
    if (!dtf_json_bool_at(notes, "in_step") || json_object_size(holders) < 2 ||
        !json_object_get(holders, dtf_crew_member(&driver->crew, member)->name))
        return json_object();
    int64_t step = 0;
    const char *name;
    json_object_foreach (holders, name, unused) {
        int holder = dtf_crew_find(&driver->crew, name);
        const json_t *halted = holder < 0 ? NULL : driver->standings.items[holder].halted;
        if (!dtf_json_bool_at(halted, "established"))
            return json_object();
        step = DTF_MAX(step, dtf_json_int_at(halted, "step"));
    }
    return json_pack("{s:I}", "settle", (json_int_t)step);
}

static bool has_begun(const dtf_driver *driver) {
    return driver->crew.generation > 0 || driver->submission->resume;
}

// What an earlier master knew, from the notes that it left on the tasks.
static void inherit_notes(dtf_driver *driver) {
    const json_t *newest = NULL;
    DTF_EACH (standing, &driver->standings) {
        const json_t *notes = json_object_get(standing->halted, "notes");
        if (!dtf_json_bool_at(standing->halted, "established"))
            continue;
        if (dtf_json_int_at(notes, "generation") > dtf_json_int_at(newest, "generation"))
            newest = notes;
        driver->stepped = driver->stepped || (driver->training && dtf_json_int_at(standing->halted, "step") > 0);
    }
    driver->replicas = DTF_MAX(driver->replicas, dtf_json_int_at(newest, "replicas"));
    if (!driver->holders)
        driver->holders = json_incref(json_object_get(newest, "holders"));
    for (size_t i = 0; i < driver->standings.count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (json_object_get(json_object_get(newest, "tasks"), member->name) &&
            !dtf_json_int_at(driver->standings.items[i].halted, "generation"))
            member->unreported_loss = true;
    }
}

static dtf_status halt(dtf_driver *driver) {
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
static const json_t *info_for(const dtf_driver *driver, const dtf_member *member) {
    DTF_EACH (other, &driver->crew.members)
        if (!member->info && other->info && strcmp(other->job, member->job) == 0)
            return other->info;
    return member->info;
}

static void add_to_topology(const dtf_driver *driver, const dtf_member *member, dtf_topology *topology) {
    const dtf_job_config *config = &driver->job->config;
    dtf_gpu_sharing sharing = dtf_gpu_sharing_from_json(json_object_get(info_for(driver, member), "gpu_sharing"));
    int gpus = dtf_job_gpu_count(config, sharing);
    int task =
        dtf_topology_add_task(topology, member->job, member->index, member->address, (int)config->cpu_count, gpus);
    const char *trouble = dtf_json_string_at(info_for(driver, member), "gpu_trouble");
    sharing.visible += sharing.passed_over;
    topology->tasks.items[task].gpus_lacking = dtf_job_gpu_count(config, sharing) - gpus;
    topology->tasks.items[task].gpu_trouble = *trouble ? dtf_strdup(trouble) : NULL;
}

static dtf_status compile_for_crew(dtf_driver *driver, json_t *existing, dtf_compiled *compiled) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE bool *absent = DTF_NEW_ARRAY(bool, driver->crew.members.count);
    int64_t workers = 0;
    DTF_EACH (member, &driver->crew.members) {
        absent[compiled->topology.tasks.count] = member->wanted && !member->present;
        add_to_topology(driver, member, &compiled->topology);
        workers += member->is_worker && member->wanted && !member->joined;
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
                                   .existing = existing,
                                   .absent = absent,
                                   .replicas = driver->replicas};
    return dtf_compile(submission->graph, &compiled->topology, &request, &compiled->program);
}

static void note_placement(dtf_driver *driver) {
    json_auto_t *placement = dtf_program_describe(driver->program, DTF_DESCRIBE_ALL);
    size_t i;
    const json_t *node;
    json_array_foreach (json_object_get(placement, "nodes"), i, node)
        if (strcmp(dtf_json_string_at(node, "kind"), "runtime") != 0)
            dtf_run_note(driver->run, "%s (%s): %s", dtf_json_string_at(node, "name"), dtf_json_string_at(node, "op"),
                         dtf_json_string_at(node, "device"));
}

// Training on the CPU, by surprise, is slow enough to deserve a word.
static void note_missing_gpus(dtf_driver *driver) {
    DTF_EACH (member, &driver->crew.members) {
        const char *trouble = dtf_json_string_at(member->info, "gpu_trouble");
        if (*trouble && member->is_worker && driver->job->config.gpu_count != 0) {
            bool has_some = dtf_json_int_at(member->info, "gpus") > 0;
            dtf_run_note(driver->run, "%s %s %s", member->name, has_some ? "passes over" : "has no GPU:", trouble);
            return;
        }
    }
}

static bool is_unwanted(const dtf_crew *crew, const dtf_member *member) {
    (void)crew;
    return !member->wanted;
}

// Starts over if the program needs a task that nobody has asked yet.
static dtf_status require_tasks(dtf_driver *driver) {
    dtf_status status = DTF_OK;
    for (size_t i = 0; i < driver->crew.members.count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (!driver->program->tasks[i].takes_part)
            continue;
        if (!member->present && !status) {
            driver->regrouping = !member->wanted;
            status = dtf_fail(DTF_UNAVAILABLE, "the run needs %s", member->name);
        }
        member->wanted = true;
    }
    return status;
}

static void dismiss_unused_tasks(dtf_driver *driver) {
    for (size_t i = 0; i < driver->crew.members.count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (!driver->program->tasks[i].takes_part && !member->is_worker && !driver->has_containers)
            member->wanted = false;
    }
    dtf_crew_dismiss(&driver->crew, is_unwanted);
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
    if (!before && !driver->submission->resume) {
        DTF_EACH (warning, &driver->program->warnings)
            dtf_run_note(driver->run, "%s", *warning);
        note_missing_gpus(driver);
        if (driver->job->config.log_device_placement)
            note_placement(driver);
    }
    dismiss_unused_tasks(driver);
    return require_tasks(driver);
}

// --- Registering

static json_t *task_config(const dtf_job_config *config) {
    const dtf_gpu_options *gpus = &config->gpu_options;
    json_t *visible = json_array();
    for (int i = 0; i < gpus->visible_device_list.count; i++)
        json_array_append_new(visible, json_integer(gpus->visible_device_list.values[i]));
    return json_pack("{s:I, s:I, s:o, s:f, s:b}", "intra_op", (json_int_t)config->intra_op_parallelism_threads,
                     "inter_op", (json_int_t)config->inter_op_parallelism_threads, "visible_gpus", visible,
                     "gpu_memory_fraction", gpus->per_process_gpu_memory_fraction, "tf32", gpus->allow_tf32);
}

static json_t *common_registration(const dtf_program *program) {
    json_t *tasks = json_array(), *routines = json_array();
    DTF_EACH (info, &program->topology->tasks)
        json_array_append_new(tasks, json_pack("{s:s, s:s}", "name", info->name, "address", info->address));
    DTF_EACH (routine, &program->routines)
        json_array_append_new(routines, dtf_routine_to_json(routine));
    return json_pack("{s:o, s:o, s:b}", "tasks", tasks, "routines", routines, "optimize",
                     program->job->config.opt_level > 0);
}

static json_t *devices_of(const dtf_program *program, int task) {
    const dtf_device_info *first = &program->topology->devices.items[dtf_host_of(program, task)];
    json_t *devices = json_array();
    for (const dtf_device_info *device = first; device < first + program->topology->tasks.items[task].device_count;
         device++)
        json_array_append_new(
            devices, json_pack("{s:s, s:i}", "type", dtf_device_type_names[device->type], "index", device->index));
    return devices;
}

static dtf_status register_program(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    DTF_EACH (standing, &driver->standings)
        crew->generation = DTF_MAX(crew->generation, dtf_json_int_at(standing->halted, "generation"));
    crew->generation++;
    const dtf_program *program = driver->program;
    json_auto_t *common = common_registration(program);
    json_object_set_new(common, "generation", json_integer(crew->generation));
    json_object_set_new(common, "config", task_config(&driver->job->config));
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map bodies = {0}; // by the list of what a task stores, which mirrors share
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->standings.count; i++) {
        const dtf_stored_list *stored = &program->tasks[i].stored;
        if (!program->tasks[i].takes_part)
            continue;
        json_auto_t *devices = devices_of(program, i);
        json_t *body = dtf_int_map_get(&bodies, (uintptr_t)stored->items);
        if (json_equal(json_object_get(body, "devices"), devices)) {
            json_incref(body);
        } else {
            body = json_copy(common);
            json_object_set(body, "devices", devices);
            json_object_set_new(body, "stored", dtf_stored_to_json(stored));
            dtf_int_map_put(&bodies, (uintptr_t)stored->items, body);
        }
        dtf_calls_add(&calls, i, "register", body);
    }
    DTF_TRY(dtf_crew_call(crew, &calls));
    DTF_EACH (call, &calls)
        driver->standings.items[call->member].registered = json_incref(call->reply);
    return DTF_OK;
}

static dtf_status connect_tasks(dtf_driver *driver) {
    dtf_crew *crew = &driver->crew;
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->standings.count; i++)
        if (driver->standings.items[i].registered)
            dtf_calls_add(&calls, i, "connect",
                          json_pack("{s:I, s:f}", "generation", (json_int_t)crew->generation, "timeout",
                                    dtf_crew_patience(crew)));
    crew->armed = true;
    return dtf_crew_call_briefly(crew, &calls);
}

dtf_status dtf_set_up(dtf_driver *driver) {
    DTF_TRY(halt(driver));
    DTF_TRY(compile(driver));
    DTF_TRY(dtf_containers_claim_training(driver));
    DTF_TRY(dtf_checkpoints_take_folder(driver));
    DTF_TRY(register_program(driver));
    return connect_tasks(driver);
}
