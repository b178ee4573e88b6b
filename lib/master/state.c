// Where the variables' values come from: what the tasks still hold of this run, else a container's live state, the
// newest checkpoint, the client's file or the initializers.
#include "master/driver.h"

#include "base/json.h"
#include "protocol/ranges.h"

enum { NO_TASK = -1 };

static const dtf_standing *standing_of(const dtf_driver *driver, int task) {
    return &driver->standings.items[task];
}

static bool is_established(const dtf_driver *driver, int task) {
    return dtf_json_bool_at(standing_of(driver, task)->halted, "established");
}

static int64_t halted_step(const dtf_driver *driver, int task) {
    return dtf_json_int_at(standing_of(driver, task)->halted, "step");
}

// That of its state, which is older than its registration if an attempt failed in between.
static int64_t marked_generation(const dtf_driver *driver, int task) {
    return dtf_json_int_at(json_object_get(standing_of(driver, task)->halted, "notes"), "generation");
}

static const json_t *fresh_tensors(const dtf_driver *driver, int task) {
    return json_object_get(standing_of(driver, task)->registered, "fresh");
}

static bool is_intact(const dtf_driver *driver, int task) {
    return is_established(driver, task) && json_array_size(fresh_tensors(driver, task)) == 0;
}

static bool holds_state(const dtf_driver *driver, int task) {
    DTF_EACH (stored, &driver->program->tasks[task].stored)
        if (dtf_stored_is_state(stored))
            return true;
    return false;
}

static bool is_mirrored(const dtf_driver *driver) {
    return driver->program->mode == DTF_MODE_ALLREDUCE;
}

static int task_count(const dtf_driver *driver) {
    return (int)driver->standings.count;
}

static int leader(const dtf_driver *driver) {
    return driver->program->routines.items[0].leader;
}

static bool is_any_tensor(const dtf_driver *driver, dtf_stored_ref ref) {
    (void)driver, (void)ref;
    return true;
}

static void set_origin(dtf_driver *driver, const char *origin) {
    json_object_set_new(driver->origin, "from", json_string(origin));
}

// --- Marks

static json_t *make_notes(dtf_driver *driver) {
    json_t *holders = json_object(), *tasks = json_object();
    for (int task = 0; task < task_count(driver); task++) {
        const char *name = dtf_crew_member(&driver->crew, task)->name;
        if (standing_of(driver, task)->registered)
            json_object_set_new(tasks, name, json_true());
        if (holds_state(driver, task) && !is_mirrored(driver))
            json_object_set_new(holders, name, json_true());
    }
    json_decref(driver->holders);
    driver->holders = holders;
    return json_pack("{s:o, s:I, s:I, s:O, s:o, s:b}", "origin", json_copy(driver->origin), "generation",
                     (json_int_t)driver->crew.generation, "replicas", (json_int_t)driver->replicas, "holders", holders,
                     "tasks", tasks, "in_step", driver->training && driver->program->mode == DTF_MODE_SYNC);
}

static dtf_status mark_established(dtf_driver *driver, bool set_step) {
    json_auto_t *body = json_pack("{s:I, s:b, s:o}", "generation", (json_int_t)driver->crew.generation, "established",
                                  true, "notes", make_notes(driver));
    if (set_step)
        json_object_set_new(body, "step", json_integer(driver->step));
    DTF_CALLS(calls);
    for (int task = 0; task < task_count(driver); task++)
        if (standing_of(driver, task)->registered)
            dtf_calls_add(&calls, task, "mark", json_incref(body));
    return dtf_crew_call(&driver->crew, &calls);
}

// Before a task's variables are overwritten, so that a half-written state is never taken for a live one.
static dtf_status unmark(dtf_driver *driver, const dtf_calls *overwriting) {
    DTF_CALLS(calls);
    DTF_EACH (call, overwriting)
        if (is_established(driver, call->member))
            dtf_calls_add(
                &calls, call->member, "mark",
                json_pack("{s:I, s:b}", "generation", (json_int_t)driver->crew.generation, "established", false));
    return dtf_crew_call(&driver->crew, &calls);
}

// --- This run's live state

static int most_advanced_mirror(const dtf_driver *driver) {
    int best = NO_TASK;
    for (int task = 0; task < task_count(driver); task++) {
        if (!is_intact(driver, task) || !dtf_crew_member(&driver->crew, task)->present)
            continue;
        if (best == NO_TASK || marked_generation(driver, task) > marked_generation(driver, best) ||
            (marked_generation(driver, task) == marked_generation(driver, best) &&
             halted_step(driver, task) > halted_step(driver, best)))
            best = task;
    }
    return best;
}

static bool is_behind(const dtf_driver *driver, dtf_stored_ref ref) {
    return standing_of(driver, ref.task)->behind;
}

static dtf_status copy_mirror(dtf_driver *driver, int source) {
    for (int task = 0; task < task_count(driver); task++)
        driver->standings.items[task].behind = !is_intact(driver, task) ||
                                               marked_generation(driver, task) != marked_generation(driver, source) ||
                                               halted_step(driver, task) != halted_step(driver, source);
    const dtf_member *member = dtf_crew_member(&driver->crew, source);
    json_auto_t *body = json_pack("{s:s, s:s}", "address", member->address, "task", member->name);
    DTF_CALLS(pulls);
    dtf_calls_for_state(driver, is_behind, "pull", body, &pulls);
    DTF_TRY(unmark(driver, &pulls));
    return dtf_crew_call_briefly(&driver->crew, &pulls);
}

// The task whose counter says which step the holders' state is of. If there is none, `*culprit` spoils it.
static int find_whole_state(const dtf_driver *driver, int *culprit) {
    bool async = driver->training && driver->program->mode == DTF_MODE_ASYNC;
    int witness = async ? leader(driver) : NO_TASK;
    for (*culprit = 0; *culprit < task_count(driver); ++*culprit)
        if ((holds_state(driver, *culprit) || *culprit == witness) && !is_intact(driver, *culprit))
            return NO_TASK;
    for (*culprit = 0; *culprit < task_count(driver) && !async; ++*culprit) {
        if (!holds_state(driver, *culprit))
            continue;
        if (witness == NO_TASK)
            witness = *culprit;
        if (driver->training && halted_step(driver, *culprit) != halted_step(driver, witness))
            return NO_TASK;
    }
    *culprit = NO_TASK;
    return witness;
}

static dtf_status adopt_live_state(dtf_driver *driver, int witness) {
    if (is_mirrored(driver))
        DTF_TRY(copy_mirror(driver, witness));
    const json_t *halted = standing_of(driver, witness)->halted, *notes = json_object_get(halted, "notes");
    driver->progressed = driver->progressed || halted_step(driver, witness) > driver->step;
    driver->step = halted_step(driver, witness);
    driver->unfinished_steps = json_array_size(json_object_get(halted, "redo")) > 0;
    json_object_update(driver->origin, json_object_get(notes, "origin"));
    // Steps to deal again stay with the leader, and a container's step is not this run's to set.
    return mark_established(driver, dtf_json_bool_at(notes, "in_step") || is_mirrored(driver));
}

// --- A container's live state

static bool is_fresh(const dtf_driver *driver, dtf_stored_ref ref) {
    return standing_of(driver, ref.task)->fresh[ref.index];
}

static dtf_status list_fresh(dtf_driver *driver) {
    for (int task = 0; task < task_count(driver); task++) {
        size_t count = driver->program->tasks[task].stored.count;
        bool *fresh = driver->standings.items[task].fresh = DTF_NEW_ARRAY(bool, count);
        DTF_AUTO_FREE dtf_indexes indexes = {0};
        DTF_TRY(dtf_ranges_read(fresh_tensors(driver, task), count, &indexes));
        DTF_EACH (index, &indexes)
            fresh[*index] = true;
    }
    return DTF_OK;
}

static bool lacks_live_value(const dtf_driver *driver, dtf_stored_ref ref) {
    return !*dtf_program_stored(driver->program, ref)->container || is_fresh(driver, ref);
}

typedef struct {
    const dtf_stored *kept, *lacking; // a variable of each kind, or NULL
} census;

static census take_census(const dtf_driver *driver) {
    census found = {0};
    for (dtf_stored_ref ref = {0}; ref.task < task_count(driver); ref.task++)
        for (ref.index = 0; ref.index < (int)driver->program->tasks[ref.task].stored.count; ref.index++) {
            const dtf_stored *stored = dtf_program_stored(driver->program, ref);
            if (stored->role == DTF_STORED_VARIABLE)
                *(lacks_live_value(driver, ref) ? &found.lacking : &found.kept) = stored;
        }
    return found;
}

// --- Values from outside

dtf_status dtf_state_lost(dtf_driver *driver, const char *task) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE char *why =
        !driver->training ? dtf_strdup("the run had changed them")
        : submission->checkpoint_dir
            ? dtf_format("%s has no checkpoint yet", submission->checkpoint_label)
            : dtf_strdup("there is no checkpoint to go back to; --checkpoint-dir would keep some");
    return dtf_driver_give_up(driver, dtf_fail(DTF_UNAVAILABLE, "%s was lost with its variables, and %s", task, why));
}

static dtf_status start_afresh(dtf_driver *driver, dtf_stored_filter *filter) {
    json_auto_t *body = json_object();
    DTF_CALLS(calls);
    dtf_calls_for_state(driver, filter, "initialize", body, &calls);
    driver->step = 0;
    return dtf_crew_call(&driver->crew, &calls);
}

static dtf_status check_has_model(const dtf_driver *driver, const dtf_stored *variable) {
    const dtf_submission *submission = driver->submission;
    if (submission->action != DTF_ACTION_EVAL && submission->action != DTF_ACTION_PREDICT)
        return DTF_OK;
    if (submission->checkpoint_dir)
        return dtf_invalid("%s has no checkpoint to take \"%s\" from", submission->checkpoint_label, variable->name);
    return dtf_invalid("--%s needs values for variables such as \"%s\": give --checkpoint-dir or --init",
                       dtf_action_names[submission->action], variable->name);
}

static dtf_status fill(dtf_driver *driver, dtf_stored_filter *filter, const dtf_stored *variable, int culprit) {
    const dtf_submission *submission = driver->submission;
    json_auto_t *body = json_object();
    DTF_CALLS(overwritten);
    dtf_calls_for_state(driver, filter, NULL, body, &overwritten);
    DTF_TRY(unmark(driver, &overwritten));

    bool found = false;
    if (driver->training || !driver->stepped)
        DTF_TRY(dtf_checkpoints_restore(driver, filter, &found));
    if (found) {
        set_origin(driver, "checkpoint");
        return DTF_OK;
    }
    if (driver->stepped)
        return dtf_state_lost(driver,
                              culprit == NO_TASK ? "every worker" : dtf_crew_member(&driver->crew, culprit)->name);
    if (!submission->init)
        DTF_TRY(check_has_model(driver, variable));
    DTF_TRY(start_afresh(driver, filter));
    set_origin(driver, submission->init ? "init" : "initializers");
    return submission->init ? dtf_transfer_init(driver, filter) : DTF_OK;
}

// The leader of the last run to train it has the true count.
static int64_t container_step(const dtf_driver *driver) {
    int64_t step = 0;
    for (int task = 0; task < task_count(driver) && driver->has_containers; task++)
        step = DTF_MAX(step, dtf_json_int_at(standing_of(driver, task)->registered, "step"));
    return step;
}

static dtf_status join_container(dtf_driver *driver, census found) {
    if (found.lacking)
        DTF_TRY(fill(driver, lacks_live_value, found.lacking, NO_TASK));
    else
        DTF_TRY(start_afresh(driver, lacks_live_value)); // slots that no earlier run had
    set_origin(driver, "container");
    driver->step = container_step(driver);
    if (found.lacking && *found.lacking->container)
        dtf_run_note(driver->run, "container \"%s\" lacked some variables, such as \"%s\", which are added to it",
                     found.lacking->container, found.lacking->name);
    return mark_established(driver, driver->training && driver->program->mode != DTF_MODE_ASYNC);
}

dtf_status dtf_establish_state(dtf_driver *driver) {
    driver->unfinished_steps = false;
    int culprit = NO_TASK;
    int witness = is_mirrored(driver) ? most_advanced_mirror(driver) : find_whole_state(driver, &culprit);
    if (witness != NO_TASK)
        return adopt_live_state(driver, witness);

    DTF_TRY(list_fresh(driver));
    census found = take_census(driver);
    if (!driver->stepped && (found.kept || container_step(driver) > 0))
        return join_container(driver, found);
    const dtf_stored *variable = found.lacking ? found.lacking : found.kept;
    if (variable)
        DTF_TRY(fill(driver, is_any_tensor, variable, culprit));
    return mark_established(driver, true);
}
