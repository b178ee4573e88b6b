// The master's side of a checkpoint folder: owning it, when to save next, and which checkpoints stay.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "checkpoint/place.h"

static const double BEAT_SECONDS = 0.25, LOCK_RETRY_SECONDS = 0.1, LOCK_NOTE_SECONDS = 2;

char *dtf_checkpoints_label(const dtf_driver *driver, const char *path) {
    const char *slash = strrchr(path, '/');
    return dtf_path_join(driver->submission->checkpoint_label, slash ? slash + 1 : path);
}

void dtf_checkpoints_schedule_next(dtf_driver *driver) {
    const dtf_submission *submission = driver->submission;
    driver->folder.due = dtf_now() + (submission->checkpoint_seconds > 0
                                          ? submission->checkpoint_seconds
                                          : dtf_rolling_interval(submission->rolling_seconds, driver->folder.cost));
}

double dtf_checkpoints_time_left(const dtf_driver *driver) {
    return driver->folder.lock ? driver->folder.due - dtf_now() : INFINITY;
}

static int64_t newest_step(const dtf_driver *driver) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    if (driver->submission->checkpoint_dir)
        dtf_status_free(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    return entries.count ? entries.items[0].step : -1;
}

bool dtf_checkpoints_exist(const dtf_driver *driver) {
    return newest_step(driver) >= 0;
}

// --- Owning the folder

static dtf_status remove_unfinished(dtf_driver *driver) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list_staging(driver->submission->checkpoint_dir, &entries));
    DTF_EACH (entry, &entries) {
        DTF_AUTO_FREE char *label = dtf_checkpoints_label(driver, entry->path);
        dtf_run_note(driver->run, "removing %s, a checkpoint that was never finished", label);
        dtf_checkpoint_abandon(entry->path);
    }
    return DTF_OK;
}

// A run that is ending, or whose client has died, shows no sign of life, so that the one which replaces it waits.
void dtf_checkpoints_beat(dtf_driver *driver) {
    if (!driver->folder.lock || dtf_now() < driver->folder.next_beat ||
        dtf_run_signals(driver->run) & DTF_ENDING_SIGNALS ||
        !(driver->submission->detach || dtf_run_client_is_connected(driver->run)))
        return;
    dtf_checkpoint_beat(driver->folder.lock);
    driver->folder.next_beat = dtf_now() + BEAT_SECONDS;
}

// A holder that beats is a run at work, and waiting will not help. Any other may be on its way out, or on a host that
// has crashed, whose lock the file server keeps for a while.
static dtf_status lock_folder(dtf_driver *driver) {
    const dtf_submission *submission = driver->submission;
    DTF_AUTO_FREE char *holder = dtf_format("run %s", submission->run);
    double began = dtf_now(), note_at = began + LOCK_NOTE_SECONDS;
    for (int64_t tries = 0, first_beat = 0, beat = 0;; tries++) {
        dtf_status status = dtf_checkpoint_lock_folder(submission->checkpoint_dir, holder, &driver->folder.lock, &beat);
        if (!status || status->code != DTF_UNAVAILABLE)
            return status;
        first_beat = tries ? first_beat : beat;
        if (beat != first_beat && !submission->resume)
            return dtf_status_first(dtf_invalid("%s; two runs cannot write one folder", status->message), status);
        if (dtf_now() >= began + submission->timeout)
            return dtf_driver_give_up(
                driver, dtf_context(status, "waited %s for the lock", dtf_duration_text(submission->timeout).chars));
        if (dtf_now() >= note_at) {
            dtf_run_note(driver->run, "%s, which shows no sign of life; waiting up to %s for its lock", status->message,
                         dtf_duration_text(submission->timeout).chars);
            note_at = INFINITY;
        }
        dtf_status_free(status);
        for (double again = dtf_now() + LOCK_RETRY_SECONDS; dtf_now() < again;) {
            dtf_crew_pump(&driver->crew, again);
            DTF_TRY(dtf_crew_check(&driver->crew));
        }
    }
}

dtf_status dtf_checkpoints_take_folder(dtf_driver *driver) {
    const char *dir = driver->submission->checkpoint_dir;
    if (!dir)
        return DTF_OK;
    if (!driver->folder.lock) {
        DTF_TRY(dtf_checkpoint_check_folder(dir, driver->submission->checkpoint_label));
        DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
        if (!driver->training) // a folder that cannot be read must not pass for an empty one
            return dtf_checkpoint_list(dir, &entries);
        DTF_TRY(lock_folder(driver));
        DTF_TRY(remove_unfinished(driver));
        dtf_checkpoints_schedule_next(driver);
        if (driver->submission->resume)
            driver->folder.saved_step = newest_step(driver);
    }
    json_auto_t *body = dtf_probe_request_write(&(dtf_probe_request){dir, dtf_checkpoint_marker(driver->folder.lock)});
    DTF_CALLS(calls);
    for (int task = 0; task < (int)driver->standings.count; task++)
        if (driver->program->tasks[task].stored.count)
            dtf_calls_add(&calls, task, DTF_CALL_PROBE, json_incref(body));
    return dtf_crew_call(&driver->crew, &calls);
}

dtf_status dtf_checkpoints_regain_folder(dtf_driver *driver) {
    const dtf_submission *submission = driver->submission;
    if (!dtf_checkpoint_lock_is_gone(driver->folder.lock, submission->checkpoint_dir))
        return DTF_OK;
    int64_t newest = newest_step(driver), beat;
    if (newest >= 0 && newest != driver->folder.saved_step && newest != driver->folder.latest.step)
        return dtf_fail(DTF_FAILED, "the checkpoint folder %s has been replaced by another run's",
                        submission->checkpoint_label);
    DTF_AUTO_FREE char *holder = dtf_format("run %s", submission->run);
    dtf_checkpoint_lock *lock = NULL;
    dtf_status status = dtf_checkpoint_lock_folder(submission->checkpoint_dir, holder, &lock, &beat);
    if (status)
        return dtf_status_first(dtf_fail(DTF_FAILED, "%s", status->message), status);
    dtf_checkpoint_unlock(driver->folder.lock);
    driver->folder.lock = lock;
    if (newest < 0) {
        dtf_run_note(driver->run, "the checkpoint folder %s had gone, and is made again", submission->checkpoint_label);
        driver->folder.saved_step = -1;
        driver->folder.best = driver->folder.latest = (dtf_rated_checkpoint){-1, NAN};
    }
    return DTF_OK;
}

// --- Which stay

// The last good state may be older than the checkpoint that a run resumes from, which was then saved as it diverged.
void dtf_checkpoints_rate(dtf_driver *driver) {
    driver->folder.best = driver->folder.latest = (dtf_rated_checkpoint){-1, NAN};
    driver->losses.since_save = driver->losses.recent = NAN;
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    if (driver->folder.lock)
        dtf_status_free(dtf_checkpoint_list(driver->submission->checkpoint_dir, &entries));
    dtf_checkpoint *latest = NULL;
    DTF_EACH (entry, &entries) {
        if (latest && entry->step == latest->last_good.step)
            driver->folder.best = latest->last_good;
        if (!latest && entry->step <= driver->step)
            dtf_status_free(dtf_checkpoint_open(entry->path, &latest));
    }
    if (latest) // its loss on other data says nothing here
        driver->folder.latest =
            (dtf_rated_checkpoint){latest->step, dtf_order_is_shared(driver, latest) ? latest->loss : NAN};
    dtf_checkpoint_close(latest);
}

static bool ends_well(const dtf_driver *driver, dtf_rated_checkpoint last_good, double loss) {
    return driver->step >= driver->target && !dtf_has_diverged(last_good, loss);
}

dtf_rated_checkpoint dtf_checkpoints_choose_last_good(dtf_driver *driver) {
    driver->folder.best = dtf_better_checkpoint(driver->folder.best, driver->folder.latest, driver->losses.since_save);
    driver->losses.since_save = NAN;
    return ends_well(driver, driver->folder.best, driver->losses.recent) ? (dtf_rated_checkpoint){-1, NAN}
                                                                         : driver->folder.best;
}

static void prune(dtf_driver *driver, int64_t step, int64_t last_good, int64_t best) {
    dtf_checkpoint_retention retention = {
        step, driver->submission->keep, last_good, driver->folder.damaged.items, driver->folder.damaged.count, best};
    dtf_status status = dtf_checkpoint_prune(driver->submission->checkpoint_dir, &retention);
    if (status)
        dtf_run_note(driver->run, "old checkpoints stay: %s", status->message);
    dtf_status_free(status);
}

void dtf_checkpoints_prune(dtf_driver *driver, const dtf_checkpoint_heading *saved) {
    size_t damaged = 0;
    DTF_EACH (step, &driver->folder.damaged)
        if (*step != saved->step)
            driver->folder.damaged.items[damaged++] = *step;
    driver->folder.damaged.count = damaged;
    driver->folder.latest = (dtf_rated_checkpoint){saved->step, saved->loss};
    dtf_rated_checkpoint good = saved->last_good;
    if (saved->step >= driver->target && good.step >= 0) {
        DTF_AUTO_FREE char *label = dtf_checkpoint_path(driver->submission->checkpoint_label, good.step);
        dtf_run_note(driver->run, "the loss has ended at %.3g, and was %.3g at %s, which stays", saved->loss, good.loss,
                     label);
    }
    prune(driver, saved->step, good.step, saved->best.step);
}

dtf_status dtf_checkpoints_record_best(dtf_driver *driver, const dtf_best *best) {
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, best->step);
    return dtf_checkpoint_write_best(path, best);
}

void dtf_checkpoints_prune_again(dtf_driver *driver) {
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, driver->step);
    dtf_checkpoint *latest = NULL;
    dtf_status_free(dtf_checkpoint_open(path, &latest));
    if (latest)
        prune(driver, latest->step, ends_well(driver, latest->last_good, latest->loss) ? -1 : latest->last_good.step,
              driver->best.step);
    dtf_checkpoint_close(latest);
}
