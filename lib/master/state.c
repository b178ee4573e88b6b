// Giving the variables their values: gathering what the tasks hold, and carrying out what master/recovery.h plans.
#include "master/driver.h"

#include <inttypes.h>

#include "protocol/ranges.h"

static const dtf_standing *standing_of(const dtf_driver *driver, int task) {
    return &driver->standings.items[task];
}

static int task_count(const dtf_driver *driver) {
    return (int)driver->standings.count;
}

static const dtf_notes *notes_on(const dtf_driver *driver, int task) {
    const dtf_halt_reply *halted = standing_of(driver, task)->halted;
    return halted ? halted->notes : NULL;
}

static bool stores_state(const dtf_driver *driver, int task) {
    if (task < driver->program->task_count)
        DTF_EACH (stored, &driver->program->tasks[task].stored)
            if (dtf_stored_is_state(stored))
                return true;
    return false;
}

static dtf_spread spread_of(const dtf_driver *driver) {
    dtf_mode mode = driver->program->mode;
    return mode == DTF_MODE_ALLREDUCE ? DTF_SPREAD_MIRRORED
           : mode == DTF_MODE_ASYNC   ? DTF_SPREAD_FREELY
                                      : DTF_SPREAD_IN_STEP;
}

static bool is_any_tensor(const dtf_driver *driver, dtf_stored_ref ref) {
    (void)driver, (void)ref;
    return true;
}

// --- The situation

// The generation is that of its state, which is older than its registration if an attempt failed in between.
static dtf_task_report report_on(const dtf_driver *driver, int task, bool has_all) {
    dtf_task_report report = {.stores = stores_state(driver, task)};
    if (!notes_on(driver, task) || !dtf_member_is_present(dtf_crew_member(&driver->crew, task)))
        return report;
    report.holding = has_all ? DTF_HOLDS_ALL : DTF_HOLDS_PART;
    report.generation = notes_on(driver, task)->generation;
    report.step = standing_of(driver, task)->halted->step;
    return report;
}

static dtf_situation situation_of(const dtf_driver *driver, const dtf_task_report *reports) {
    bool told = dtf_driver_origin_is_told(driver);
    return (dtf_situation){
        .tasks = reports,
        .task_count = task_count(driver),
        .leader = driver->program->routines.items[0].leader,
        .spread = spread_of(driver),
        .action = driver->submission->action,
        .changed = driver->stepped,
        .started = told,
        .origin = told ? driver->origin->from : DTF_FROM_INITIALIZERS,
        .has_folder = driver->submission->checkpoint_dir,
        .has_checkpoint = dtf_checkpoints_exist(driver),
        .has_init = driver->submission->init,
    };
}

static dtf_status list_fresh(dtf_driver *driver) {
    for (int task = 0; task < task_count(driver); task++) {
        dtf_standing *standing = &driver->standings.items[task];
        size_t count = driver->program->tasks[task].stored.count;
        standing->fresh = DTF_NEW_ARRAY(bool, count);
        DTF_AUTO_FREE dtf_indexes indexes = {0};
        if (standing->registered)
            DTF_TRY(dtf_ranges_read(standing->registered->fresh, count, &indexes));
        DTF_EACH (index, &indexes)
            standing->fresh[*index] = true;
    }
    return DTF_OK;
}

static bool lacks_live_value(const dtf_driver *driver, dtf_stored_ref ref) {
    return !*dtf_program_stored(driver->program, ref)->container || standing_of(driver, ref.task)->fresh[ref.index];
}

// A variable that a container has, and one that none has; either may be NULL.
typedef struct {
    const dtf_stored *kept, *lacking;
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

// The leader of the last run to train it has the true count.
static int64_t container_step(const dtf_driver *driver) {
    int64_t step = 0;
    DTF_EACH (standing, &driver->standings)
        if (driver->has_containers && standing->registered)
            step = DTF_MAX(step, standing->registered->step);
    return step;
}

// One that no training has begun on takes that of the values that this run begins with.
static void take_container_head_start(dtf_driver *driver) {
    int64_t step = container_step(driver);
    DTF_EACH (standing, &driver->standings) {
        const dtf_register_reply *reply = standing->registered;
        if (reply && reply->step == step && (step || reply->head_start.global_step))
            driver->offsets.head_start = reply->head_start;
    }
}

// --- Marks

static void make_notes(dtf_driver *driver) {
    json_auto_t *best = dtf_best_to_json(&driver->best);
    dtf_notes notes = {
        .generation = driver->crew.generation,
        .replicas = driver->replicas,
        .origin = driver->origin,
        .offsets = &driver->offsets,
        .in_step = driver->training && spread_of(driver) == DTF_SPREAD_IN_STEP,
        .best = best,
    };
    for (int task = 0; task < task_count(driver); task++) {
        const char *name = dtf_crew_member(&driver->crew, task)->name;
        if (standing_of(driver, task)->registered)
            DTF_PUSH(&notes.tasks, name);
        if (stores_state(driver, task) && spread_of(driver) != DTF_SPREAD_MIRRORED)
            DTF_PUSH(&notes.holders, name);
    }
    dtf_message_free(driver->notes);
    driver->notes = dtf_message_copy(&dtf_notes_type, &notes);
    free(notes.tasks.items);
    free(notes.holders.items);
}

static dtf_status mark(dtf_driver *driver, bool set_step) {
    if (driver->training)
        DTF_TRY(dtf_order_settle_target(driver));
    make_notes(driver);
    json_auto_t *body = dtf_mark_request_write(
        &(dtf_mark_request){driver->crew.generation, driver->notes, set_step ? driver->step : -1});
    DTF_CALLS(calls);
    for (int task = 0; task < task_count(driver); task++)
        if (standing_of(driver, task)->registered)
            dtf_calls_add(&calls, task, DTF_CALL_MARK, json_incref(body));
    return dtf_crew_call(&driver->crew, &calls);
}

dtf_status dtf_renew_notes(dtf_driver *driver) {
    return mark(driver, false);
}

// --- This run's live state

static bool is_behind(const dtf_driver *driver, dtf_stored_ref ref) {
    return standing_of(driver, ref.task)->behind && dtf_stored_is_of_variable(dtf_program_stored(driver->program, ref));
}

static dtf_status copy_mirror(dtf_driver *driver, const dtf_task_report *reports, int witness) {
    for (int task = 0; task < task_count(driver); task++)
        driver->standings.items[task].behind = dtf_is_behind(&reports[task], &reports[witness]);
    const dtf_member *source = dtf_crew_member(&driver->crew, witness);
    DTF_SHARES shares = dtf_shares_of_any_role(driver, is_behind);
    DTF_TRY(dtf_shares_unmark(driver, &shares));
    DTF_CALLS(pulls);
    DTF_EACH (share, &shares)
        dtf_calls_add(&pulls, share->task, DTF_CALL_PULL,
                      dtf_pull_request_write(
                          &(dtf_pull_request){driver->crew.generation, share->tensors, source->name, source->address}));
    return dtf_crew_call_briefly(&driver->crew, &pulls);
}

static dtf_status keep_live_state(dtf_driver *driver, const dtf_task_report *reports, int witness) {
    bool mirrored = spread_of(driver) == DTF_SPREAD_MIRRORED;
    if (mirrored)
        DTF_TRY(copy_mirror(driver, reports, witness));
    const dtf_halt_reply *halted = standing_of(driver, witness)->halted;
    driver->progressed = driver->progressed || halted->step > driver->step;
    driver->step = halted->step;
    driver->unfinished_steps = halted->unfinished > 0;
    driver->offsets = *halted->notes->offsets;
    DTF_TRY(dtf_best_go_on_from_notes(driver, halted->notes));
    dtf_driver_set_origin(driver, halted->notes->origin);
    if (!dtf_driver_has_started(driver))
        dtf_checkpoints_rate(driver);
    // Steps to deal again stay with the leader, and a container's step is not this run's to set.
    return mark(driver, halted->notes->in_step || mirrored);
}

// --- Values from outside

dtf_status dtf_state_lost(dtf_driver *driver, const char *task) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE char *why =
        !driver->training ? dtf_strdup(driver->stepped ? "the run had changed them" : "they were a container's")
        : submission->checkpoint_dir
            ? dtf_format("%s has no checkpoint yet", submission->checkpoint_label)
            : dtf_strdup("there is no checkpoint to go back to; --checkpoint-dir would keep some");
    return dtf_driver_give_up(driver, dtf_fail(DTF_UNAVAILABLE, "%s was lost with its variables, and %s", task, why));
}

static dtf_status refuse_untrained(const dtf_driver *driver, const dtf_stored *variable) {
    const dtf_submission *submission = driver->submission;
    const char *name = variable ? variable->name : "?";
    if (submission->checkpoint_dir)
        return dtf_invalid("%s has no checkpoint to take \"%s\" from", submission->checkpoint_label, name);
    return dtf_invalid("--%s needs values for variables such as \"%s\": give --checkpoint-dir or --init",
                       dtf_action_names[submission->action], name);
}

static dtf_status fill(dtf_driver *driver, dtf_stored_filter *filter, dtf_origin_kind origin) {
    DTF_SHARES overwritten = dtf_shares_of(driver, filter);
    DTF_TRY(dtf_shares_unmark(driver, &overwritten));
    dtf_best_begin(driver);
    if (origin == DTF_FROM_CHECKPOINT)
        return dtf_restore(driver, filter);
    DTF_CALLS(calls);
    dtf_calls_for_shares(driver, filter, DTF_CALL_INITIALIZE, &calls);
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    if (overwritten.count) // else a step is all that the run has, and its client knows it
        driver->step = 0;
    driver->offsets = (dtf_offsets){0};
    if (origin == DTF_FROM_INIT)
        driver->offsets.head_start = driver->submission->head_start;
    dtf_driver_set_origin(driver, &(dtf_origin){.from = origin});
    return origin == DTF_FROM_INIT ? dtf_transfer_init(driver, filter) : DTF_OK;
}

static dtf_status join_container(dtf_driver *driver, dtf_origin_kind origin, const dtf_stored *lacking) {
    DTF_TRY(fill(driver, lacks_live_value, origin));
    DTF_TRY(dtf_restore_order(driver));
    dtf_driver_set_origin(driver, &(dtf_origin){.from = DTF_FROM_CONTAINER});
    driver->step = container_step(driver);
    take_container_head_start(driver);
    if (lacking && *lacking->container)
        dtf_run_note(driver->run, "container \"%s\" lacked some variables, such as \"%s\", which are added to it",
                     lacking->container, lacking->name);
    return DTF_OK;
}

static dtf_status carry_out(dtf_driver *driver, const dtf_situation *situation, census found) {
    dtf_recovery_plan plan = dtf_plan_recovery(situation);
    switch (plan.remedy) {
    case DTF_KEEP_LIVE:
        return keep_live_state(driver, situation->tasks, plan.witness);
    case DTF_END_AS_LOST:
        if (situation->spread == DTF_SPREAD_MIRRORED) // the survey gave the last mirror only a moment
            DTF_TRY(dtf_survey_await_silent(driver));
        return dtf_state_lost(driver, plan.culprit == DTF_NO_TASK ? "every worker"
                                                                  : dtf_crew_member(&driver->crew, plan.culprit)->name);
    case DTF_END_UNTRAINED:
        return refuse_untrained(driver, found.lacking);
    case DTF_FILL:
        break;
    }
    DTF_TRY(plan.joins_container ? join_container(driver, plan.origin, found.lacking)
                                 : fill(driver, is_any_tensor, plan.origin));
    dtf_checkpoints_rate(driver);
    return mark(driver, !plan.joins_container || (driver->training && spread_of(driver) != DTF_SPREAD_FREELY));
}

static bool has_a_holder_lost(const dtf_driver *driver, const dtf_task_report *reports) {
    dtf_situation situation = situation_of(driver, reports);
    return dtf_plan_recovery(&situation).remedy != DTF_KEEP_LIVE;
}

dtf_status dtf_establish_state(dtf_driver *driver) {
    driver->unfinished_steps = false;
    DTF_TRY(list_fresh(driver));
    DTF_AUTO_FREE dtf_task_report *reports = DTF_NEW_ARRAY(dtf_task_report, task_count(driver));
    for (int task = 0; task < task_count(driver); task++) {
        const dtf_register_reply *registered = standing_of(driver, task)->registered;
        reports[task] = report_on(driver, task, !registered || json_array_size(registered->fresh) == 0);
    }
    if (driver->saving.staging && has_a_holder_lost(driver, reports)) // it may yet become the newest checkpoint
        dtf_saving_settle(driver);
    census found = take_census(driver);
    dtf_situation situation = situation_of(driver, reports);
    if (found.kept || container_step(driver) > 0)
        situation.container = found.lacking ? DTF_CONTAINER_PART : DTF_CONTAINER_ALL;
    return carry_out(driver, &situation, found);
}

// --- At an early end

// In async the leader's counter includes steps that were dealt and never applied, or not on every task.
static void go_back_to_whole_step(dtf_driver *driver, int leader) {
    int64_t dealt = driver->step;
    for (int task = 0; task < task_count(driver); task++) {
        const dtf_halt_reply *halted = standing_of(driver, task)->halted;
        if (halted && halted->first_pending && (task == leader || stores_state(driver, task)))
            driver->step = DTF_MIN(driver->step, halted->first_pending - 1);
    }
    if (driver->step < dealt)
        dtf_run_note(driver->run, "step %" PRId64 " was cut short, so a run that goes on will begin with it",
                     driver->step + 1);
}

dtf_status dtf_save_live_state(dtf_driver *driver) {
    if (!driver->folder.lock || !driver->stepped || driver->registered_generation != driver->crew.generation ||
        !dtf_driver_has_started(driver))
        return DTF_OK;
    DTF_TRY(dtf_halt(driver));
    DTF_AUTO_FREE dtf_task_report *reports = DTF_NEW_ARRAY(dtf_task_report, task_count(driver));
    for (int task = 0; task < task_count(driver); task++) {
        const dtf_halt_reply *halted = standing_of(driver, task)->halted;
        reports[task] =
            report_on(driver, task, halted && halted->whole && halted->generation == driver->crew.generation);
    }
    dtf_situation situation = situation_of(driver, reports);
    dtf_recovery_plan plan = dtf_plan_recovery(&situation);
    if (plan.remedy != DTF_KEEP_LIVE)
        return DTF_OK;
    driver->step = reports[plan.witness].step;
    go_back_to_whole_step(driver, plan.witness);
    driver->offsets = *notes_on(driver, plan.witness)->offsets;
    DTF_TRY(dtf_best_go_on_from_notes(driver, notes_on(driver, plan.witness)));
    return dtf_save(driver, DTF_SAVE_LAST, situation.spread == DTF_SPREAD_MIRRORED ? plan.witness : DTF_NO_TASK);
}
