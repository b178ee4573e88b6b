#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "master/recording.h"

enum { TRIES_BEFORE_GIVING_UP = 3 };

static const double BACKOFF_SECONDS = 0.05;

dtf_status dtf_driver_give_up(dtf_driver *driver, dtf_status status) {
    driver->sequel = DTF_SEQUEL_NONE;
    return status;
}

bool dtf_driver_has_started(const dtf_driver *driver) {
    return dtf_run_state_of(driver->run) != DTF_RUN_IS_STARTING;
}

bool dtf_driver_origin_is_told(const dtf_driver *driver) {
    return dtf_driver_has_started(driver) || driver->submission->origin;
}

void dtf_driver_set_origin(dtf_driver *driver, const dtf_origin *origin) {
    dtf_origin *copy = dtf_message_copy(&dtf_origin_type, origin);
    dtf_message_free(driver->origin);
    driver->origin = copy;
}

static const char *collective_name(const dtf_driver *driver) {
    return driver->job->train.collective == DTF_COLLECTIVE_MPI ? "mpi" : "nccl";
}

// They carry their sums themselves, where no certificate of the site's protects them.
static dtf_status check_collective(const dtf_driver *driver) {
    dtf_collective collective = driver->job->train.collective;
    if (collective == DTF_COLLECTIVE_BUILTIN || !dtf_credentials_have_site_tls(driver->crew.roster->credentials))
        return DTF_OK;
    return dtf_invalid("train.collective \"%s\" would send gradients unencrypted, which --tls forbids; use \"builtin\"",
                       collective_name(driver));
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
    if (!driver->training)
        return DTF_OK;
    DTF_TRY(dtf_job_check_training(driver->job));
    return check_collective(driver);
}

// --- Events at the end of an attempt's set-up

static void announce_start(dtf_driver *driver) {
    dtf_start_event start = {
        .run = driver->submission->run,
        .master = driver->crew.roster->address,
        .mode = dtf_mode_names[driver->program->mode],
        .step = driver->step,
        .steps = driver->training ? driver->target : -1,
        .from = driver->origin->from,
        .checkpoint = driver->origin->checkpoint,
        ._origin = driver->origin,
    };
    DTF_EACH (member, &driver->crew.members)
        if (dtf_member_is_present(member))
            DTF_PUSH(&start.tasks, (dtf_started_task){member->name, member->address, member->info->pid});
    dtf_run_emit(driver->run, dtf_start_event_write(&start));
    free(start.tasks.items);
}

static void announce_recovery(dtf_driver *driver, const char *lost) {
    dtf_run_emit(driver->run, dtf_recovered_event_write(&(dtf_recovered_event){driver->step, lost}));
}

static void note_first_start(dtf_driver *driver) {
    const dtf_origin *origin = driver->origin;
    if (!driver->training)
        return;
    if (driver->job->train.collective != DTF_COLLECTIVE_BUILTIN)
        dtf_run_note(driver->run, "train.collective \"%s\" carries the gradients' sums outside dtf's encryption",
                     collective_name(driver));
    if (origin->from != DTF_FROM_CHECKPOINT)
        return;
    if (driver->submission->continues && driver->offsets.steps == driver->step)
        dtf_run_note(driver->run, "going on with other data: its steps count from %" PRId64, driver->step);
    if (driver->step < driver->target) // the run that saved it has evaluated it
        driver->evaluated_step = driver->step;
}

static void announce(dtf_driver *driver) {
    if (!dtf_driver_has_started(driver)) {
        announce_start(driver);
        dtf_summarize_graph(driver);
        if (driver->submission->resume)
            announce_recovery(driver, "master");
        else
            note_first_start(driver);
    }
    DTF_EACH (member, &driver->crew.members) {
        if (member->unreported_losses)
            announce_recovery(driver, member->name);
        member->unreported_losses = 0;
    }
    dtf_run_set_state(driver->run, DTF_RUN_IS_RUNNING);
    dtf_run_set_steps(driver->run, driver->step, driver->target);
}

// --- Attempts

static void forget_standings(dtf_driver *driver) {
    DTF_EACH (standing, &driver->standings) {
        dtf_message_free(standing->halted);
        dtf_message_free(standing->registered);
        free(standing->fresh);
    }
    driver->standings.count = 0;
}

static dtf_status attempt(dtf_driver *driver) {
    forget_standings(driver);
    dtf_crew_begin_attempt(&driver->crew);
    driver->sequel = DTF_SEQUEL_RETRY;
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
    while (!driver->crew.losses && dtf_now() < deadline)
        dtf_crew_pump(&driver->crew, deadline);
}

static dtf_status attempt_until_done(dtf_driver *driver) {
    double troubled_since = 0;
    for (int tries = 0;;) {
        dtf_status status = attempt(driver);
        if (!status || status->code != DTF_UNAVAILABLE || driver->sequel == DTF_SEQUEL_NONE)
            return status;
        if (driver->sequel != DTF_SEQUEL_REGROUP) {
            if (driver->progressed || tries == 0) {
                tries = 0;
                troubled_since = dtf_now();
            }
            driver->progressed = false;
            if (++tries > TRIES_BEFORE_GIVING_UP && dtf_now() - troubled_since > driver->submission->timeout)
                return dtf_context(status, "no progress in %d tries over %s", tries,
                                   dtf_duration_text(dtf_now() - troubled_since).chars);
            if (dtf_driver_has_started(driver))
                dtf_run_set_state(driver->run, DTF_RUN_IS_RECOVERING);
            back_off(driver, tries);
            if (!driver->crew.losses && tries == 1 && driver->sequel == DTF_SEQUEL_RETRY)
                dtf_run_note(driver->run, "%s; connecting the tasks again", status->message);
        }
        dtf_status_free(status);
    }
}

// --- The end

static bool is_any(const dtf_member *member, const void *context) {
    (void)member, (void)context;
    return true;
}

// Such a task would wait for the run to be dropped, and no other master will find it there.
static bool ends_with_master(const dtf_member *member, const void *roster) {
    return member->state == DTF_MEMBER_LEAVING || strcmp(member->address, ((const dtf_roster *)roster)->address) == 0;
}

static dtf_run_state outcome_of(dtf_driver *driver, dtf_status status) {
    unsigned signals = status && status->code == DTF_CANCELLED ? dtf_run_signals(driver->run) : 0;
    return signals & DTF_SIGNAL_CANCEL                      ? DTF_RUN_IS_CANCELLED
           : signals & DTF_SIGNAL_EXPIRE                    ? DTF_RUN_IS_EXPIRED
           : signals & DTF_SIGNAL_STOP                      ? DTF_RUN_IS_STOPPED
           : signals & (DTF_SIGNAL_LEAVE | DTF_SIGNAL_QUIT) ? DTF_RUN_IS_ABANDONED
           : status                                         ? DTF_RUN_IS_FAILED
                                                            : DTF_RUN_IS_DONE;
}

// A step that has failed may have left the variables spoilt, and a save that has would fail again. But a table finds
// that it is full before its step commits.
static void save_before_ending(dtf_driver *driver, dtf_status status) {
    if (status->code == DTF_NOT_FINITE || (driver->crew.failed_step && status->code != DTF_FULL) ||
        driver->folder.failure || dtf_run_signals(driver->run) & (DTF_SIGNAL_CANCEL | DTF_SIGNAL_QUIT))
        return;
    forget_standings(driver);
    dtf_status unsaved = dtf_save_live_state(driver);
    if (unsaved)
        dtf_run_note(driver->run, "the run ends without a last checkpoint: %s", unsaved->message);
    dtf_status_free(unsaved);
}

static const char *more_room_for_tables(const dtf_driver *driver) {
    if (driver->crew.members.count == 1)
        return "give the process more memory, spread the table over a cluster's ps tasks";
    if (driver->program && driver->program->mode == DTF_MODE_ALLREDUCE)
        return "every worker holds all of it, so give each more memory, spread it over ps tasks with --mode sync";
    return "spread it over more ps tasks, give them more memory";
}

// Takes a DTF_FULL.
static dtf_status explain_full(const dtf_driver *driver, dtf_status status) {
    return dtf_status_first(dtf_fail(DTF_FULL, "%s; %s, or keep fewer rows by its \"min_count\" or \"ttl\"",
                                     status->message, more_room_for_tables(driver)),
                            status);
}

static void release_tasks(dtf_driver *driver, const dtf_end_event *end) {
    if (end->outcome == DTF_RUN_IS_ABANDONED) { // the next master goes on with the variables, and with the tapes
        dtf_crew_dismiss(&driver->crew, (dtf_drop_request){.reason = DTF_DROP_UNUSED}, ends_with_master,
                         driver->crew.roster);
        return;
    }
    dtf_tracing_end(driver);
    dtf_drop_request drop = {.reason = end->outcome == DTF_RUN_IS_CANCELLED ? DTF_DROP_CANCELLED : DTF_DROP_ENDED,
                             .end = driver->submission->detach ? end : NULL};
    dtf_crew_dismiss(&driver->crew, drop, is_any, NULL);
}

// Takes the status.
static void finish(dtf_driver *driver, dtf_status status) {
    dtf_run_state outcome = outcome_of(driver, status);
    dtf_crew_begin_ending(&driver->crew);
    dtf_saving_settle(driver); // what was saved before a failure is still good
    if (status)
        save_before_ending(driver, status);
    if (status && status->code == DTF_NOT_FINITE)
        status = dtf_explain_not_finite(driver, status);
    if (status && status->code == DTF_FULL)
        status = explain_full(driver, status);
    if (outcome == DTF_RUN_IS_CANCELLED) // in mid-range
        driver->step = DTF_MAX(driver->step, driver->range.reported_step);
    dtf_end_event end = {driver->step, outcome, outcome == DTF_RUN_IS_FAILED ? status : DTF_OK};
    if (driver->crew.earlier_end)
        end = *driver->crew.earlier_end;
    release_tasks(driver, &end);
    dtf_checkpoint_unlock(driver->folder.lock);
    dtf_checkpoint_close(driver->folder.in_use);
    dtf_run_end(driver->run, end.outcome, end.step, end.error);
    dtf_status_free(status);
}

static void free_driver(dtf_driver *driver) {
    dtf_crew_free(&driver->crew);
    forget_standings(driver);
    free(driver->standings.items);
    free(driver->optimizers.items);
    for (int split = 0; split < DTF_SPLIT_COUNT; split++)
        dtf_message_free(driver->splits[split].data);
    json_decref(driver->fingerprints);
    json_decref(driver->given_coding);
    dtf_message_free(driver->notes);
    dtf_message_free(driver->origin);
    dtf_message_free(driver->range.done);
    dtf_status_free(driver->full);
    dtf_status_free(driver->folder.failure);
    free(driver->folder.damaged.items);
    if (driver->job)
        dtf_job_free(driver->job);
}

void dtf_drive(dtf_run *run, dtf_roster *roster) {
    const dtf_submission *submission = dtf_run_submission(run);
    dtf_driver driver = {.run = run,
                         .submission = submission,
                         .training = submission->action == DTF_ACTION_TRAIN,
                         .origin = dtf_message_copy(&dtf_origin_type, submission->origin),
                         .fingerprints = json_object(),
                         .step = submission->step,
                         .evaluated_step = submission->evaluated_step,
                         .parts_done = submission->parts_done,
                         .losses = {NAN, NAN},
                         .folder = {.saved_step = -1, .latest.step = -1, .best.step = -1}};
    driver.stepped = driver.training && submission->resume && submission->step > 0;
    dtf_crew_init(&driver.crew, run, roster);
    driver.crew.on_poll = dtf_range_take_poll;
    driver.crew.context = &driver;

    dtf_status status = dtf_context(read_job(&driver), "%s", submission->graph_name);
    if (!status)
        status = dtf_run_open_logdir(run);
    finish(&driver, status ? status : attempt_until_done(&driver));
    free_driver(&driver);
}
