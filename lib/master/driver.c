#include "master/driver.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "master/recording.h"

enum { TRIES_BEFORE_GIVING_UP = 3 };

static const double BACKOFF_SECONDS = 0.05;

dtf_status dtf_driver_give_up(dtf_driver *driver, dtf_status status) {
    driver->final = true;
    return status;
}

static dtf_status read_job(dtf_driver *driver) {
    DTF_TRY(dtf_job_parse(driver->submission->graph, &driver->job));
    DTF_EACH (variable, &driver->job->variables)
        driver->has_containers = driver->has_containers || dtf_job_container_of(driver->job, *variable);
    DTF_EACH (rule, &driver->job->train.optimizers) {
        dtf_optimizer optimizer;
        DTF_TRY(dtf_optimizer_parse(*rule, &optimizer));
        DTF_PUSH(&driver->optimizers, optimizer);
    }
    return driver->training ? dtf_job_check_training(driver->job) : DTF_OK;
}

// --- Events at the end of an attempt's set-up

static void announce_start(dtf_driver *driver) {
    json_t *tasks = json_array();
    DTF_EACH (member, &driver->crew.members)
        if (member->present)
            json_array_append_new(tasks, json_pack("{s:s, s:s, s:I}", "name", member->name, "address", member->address,
                                                   "pid", (json_int_t)dtf_json_int_at(member->info, "pid")));
    json_t *event = json_pack("{s:s, s:s, s:I, s:s, s:o, s:s}", "event", "start", "run", driver->submission->run,
                              "step", (json_int_t)driver->step, "master", driver->crew.roster->address, "tasks", tasks,
                              "mode", dtf_mode_names[driver->program->mode]);
    json_object_update(event, driver->origin);
    if (driver->training)
        json_object_set_new(event, "steps", json_integer(driver->target));
    dtf_run_emit(driver->run, event);
}

static void announce_recovery(dtf_driver *driver, const char *lost) {
    dtf_run_emit(driver->run,
                 json_pack("{s:s, s:I, s:s}", "event", "recovered", "step", (json_int_t)driver->step, "lost", lost));
}

static void announce(dtf_driver *driver) {
    if (!driver->announced) {
        announce_start(driver);
        dtf_summarize_graph(driver);
        if (driver->submission->resume)
            announce_recovery(driver, "master");
    }
    DTF_EACH (member, &driver->crew.members) {
        if (member->unreported_loss)
            announce_recovery(driver, member->name);
        member->unreported_loss = false;
    }
    driver->announced = true;
    driver->crew.hold_reports = false;
    dtf_run_set_state(driver->run, "running");
    dtf_run_set_steps(driver->run, driver->step, driver->target);
}

// --- Attempts

static void forget_standings(dtf_driver *driver) {
    DTF_EACH (standing, &driver->standings) {
        json_decref(standing->halted);
        json_decref(standing->registered);
        free(standing->fresh);
    }
    driver->standings.count = 0;
}

static dtf_status attempt(dtf_driver *driver) {
    forget_standings(driver);
    dtf_crew_begin_attempt(&driver->crew);
    driver->regrouping = false;
    driver->histograms.step = -1;
    // Until steps have been made there is nothing to save, and no reason to finish setting up.
    driver->crew.ending_signals = driver->stepped && driver->training ? 0 : DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE;
    DTF_TRY(dtf_survey(driver));
    DTF_TRY(dtf_set_up(driver));
    DTF_TRY(dtf_establish_state(driver));
    DTF_TRY(dtf_containers_release_setup(driver));
    DTF_TRY(dtf_transfer_feeds(driver));
    DTF_TRY(dtf_tracing_begin(driver));
    announce(driver);
    driver->crew.ending_signals = 0;
    return dtf_run_phases(driver);
}

// A broken link often means a task has died: its poll's end gets a moment to arrive.
static void back_off(dtf_driver *driver, int tries) {
    double deadline = dtf_now() + fmin(BACKOFF_SECONDS * tries, 1);
    while (!driver->crew.lost_one && dtf_now() < deadline)
        dtf_crew_pump(&driver->crew, deadline);
}

static dtf_status attempt_until_done(dtf_driver *driver) {
    double troubled_since = 0;
    for (int tries = 0;;) {
        dtf_status status = attempt(driver);
        if (!status || status->code != DTF_UNAVAILABLE || driver->final)
            return status;
        if (!driver->regrouping) {
            if (driver->progressed || tries == 0) {
                tries = 0;
                troubled_since = dtf_now();
            }
            driver->progressed = false;
            if (++tries > TRIES_BEFORE_GIVING_UP && dtf_now() - troubled_since > driver->submission->timeout)
                return dtf_context(status, "no progress in %d tries over %s", tries,
                                   dtf_duration_text(dtf_now() - troubled_since).chars);
            dtf_run_set_state(driver->run, driver->announced ? "recovering" : "starting");
            back_off(driver, tries);
            if (!driver->crew.lost_one && tries == 1)
                dtf_run_note(driver->run, "%s; connecting the tasks again", status->message);
        }
        dtf_status_free(status);
    }
}

// --- The end

static bool is_any(const dtf_crew *crew, const dtf_member *member) {
    (void)crew, (void)member;
    return true;
}

// Such a task would wait for the run to be dropped, and no other master will find it there.
static bool ends_with_master(const dtf_crew *crew, const dtf_member *member) {
    return member->leaving || strcmp(member->address, crew->roster->address) == 0;
}

static void finish(dtf_driver *driver, dtf_status status) {
    dtf_status_free(dtf_saving_settle(driver)); // what was saved before a failure is still good
    unsigned signals = status && status->code == DTF_CANCELLED ? dtf_run_signals(driver->run) : 0;
    bool by_client = signals & (DTF_SIGNAL_CANCEL | DTF_SIGNAL_STOP);
    bool abandoned = !by_client && (signals & (DTF_SIGNAL_LEAVE | DTF_SIGNAL_QUIT));
    const char *outcome = signals & DTF_SIGNAL_CANCEL ? "cancelled"
                          : by_client                 ? "stopped"
                          : abandoned                 ? "abandoned"
                          : status                    ? "failed"
                                                      : "done";
    DTF_EACH (member, &driver->crew.members)
        member->wanted = false;
    if (!abandoned) // the next master goes on with the tapes
        dtf_tracing_end(driver);
    dtf_crew_dismiss(&driver->crew, abandoned ? ends_with_master : is_any);
    if (driver->folder.lock)
        dtf_checkpoint_unlock(driver->folder.lock);
    if (signals & DTF_SIGNAL_CANCEL) // in mid-range
        driver->step = DTF_MAX(driver->step, driver->range.reported_step);
    dtf_run_end(driver->run, outcome, driver->step, by_client || abandoned ? DTF_OK : status);
}

void dtf_drive(dtf_run *run, dtf_roster *roster) {
    const dtf_submission *submission = dtf_run_submission(run);
    dtf_driver driver = {.run = run,
                         .submission = submission,
                         .training = submission->action == DTF_ACTION_TRAIN,
                         .step = submission->step,
                         .origin = json_pack("{s:s}", "from", "initializers"),
                         .evaluated_step = -1,
                         .folder.saved_step = -1};
    driver.stepped = driver.training && submission->resume && submission->step > 0;
    dtf_crew_init(&driver.crew, run, roster);
    driver.crew.on_poll = dtf_range_take_poll;
    driver.crew.context = &driver;
    driver.crew.hold_reports = submission->resume;

    dtf_status status = dtf_context(read_job(&driver), "%s", submission->graph_name);
    if (!status)
        status = dtf_run_open_logdir(run);
    if (!status)
        status = attempt_until_done(&driver);
    finish(&driver, status);

    dtf_status_free(status);
    dtf_crew_free(&driver.crew);
    forget_standings(&driver);
    free(driver.standings.items);
    free(driver.optimizers.items);
    for (int split = 0; split < DTF_SPLIT_COUNT; split++) {
        free(driver.splits[split].fingerprint);
        json_decref(driver.splits[split].shapes);
    }
    json_decref(driver.holders);
    json_decref(driver.range.done);
    json_decref(driver.origin);
    free(driver.folder.damaged.items);
    if (driver.job)
        dtf_job_free(driver.job);
}
