// eval.best: judging a training run's evaluations, and keeping the best model until the end.
//
// With a checkpoint folder that model is a checkpoint; without one, an export has the tasks keep a copy of it. It is
// kept before the verdict is recorded, so whoever goes on from a state without the verdict just evaluates again.
#include "master/driver.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"

// --- The record

static dtf_phrase eval_fingerprint(const dtf_driver *driver) {
    const dtf_data_reply *data = driver->splits[DTF_EVAL_SPLIT].data;
    uint64_t sum = 0; // whatever the order of the columns
    for (size_t i = 0; data && i < data->columns.count; i++)
        sum += dtf_hash_bytes(data->columns.items[i].fingerprint, strlen(data->columns.items[i].fingerprint));
    dtf_phrase hex;
    (void)snprintf(hex.chars, sizeof hex.chars, "%016" PRIx64, sum);
    return hex;
}

void dtf_best_begin(dtf_driver *driver) {
    const dtf_job_best *wish = &driver->job->eval.best;
    driver->eval_fingerprint = eval_fingerprint(driver);
    driver->best = (dtf_best){.metric = driver->training ? wish->metric : NULL,
                              .maximizes = wish->maximizes,
                              .data = driver->eval_fingerprint.chars};
    dtf_best_reset(&driver->best);
}

void dtf_best_go_on(dtf_driver *driver, const dtf_best *earlier) {
    dtf_best *best = &driver->best;
    dtf_best_begin(driver);
    if (!best->metric || !earlier->metric)
        return;
    if (!dtf_best_has_same_aim(best, earlier) || strcmp(best->data, earlier->data) != 0) {
        dtf_run_note(driver->run, "eval.best starts afresh, since its metric, its goal or data.eval has changed");
        return;
    }
    *best = (dtf_best){best->metric,   best->maximizes,      best->data,     earlier->step,
                       earlier->value, earlier->judged_step, earlier->misses};
}

dtf_status dtf_best_go_on_from_notes(dtf_driver *driver, const dtf_notes *notes) {
    dtf_best earlier = {0};
    if (notes->best)
        DTF_TRY_IN(dtf_best_from_json(notes->best, &earlier), "a task's notes on eval.best");
    dtf_best_go_on(driver, &earlier);
    return DTF_OK;
}

// --- Verdicts

static char *label_of_best(const dtf_driver *driver) {
    return dtf_checkpoint_path(driver->submission->checkpoint_label, driver->best.step);
}

static void forget_if_removed(dtf_driver *driver) {
    if (driver->best.step < 0 || !driver->folder.lock || driver->folder.failure)
        return;
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(driver->submission->checkpoint_dir, driver->best.step);
    if (access(path, F_OK) == 0 || errno != ENOENT)
        return;
    DTF_AUTO_FREE char *label = label_of_best(driver);
    dtf_run_note(driver->run, "the best checkpoint, %s, has gone, so eval.best starts afresh", label);
    dtf_best_reset(&driver->best);
}

bool dtf_best_awaits_verdict(dtf_driver *driver) {
    if (!driver->best.metric)
        return false;
    forget_if_removed(driver);
    return driver->best.judged_step < driver->step;
}

static bool is_best_copy(const dtf_driver *driver, dtf_stored_ref ref) {
    return dtf_program_stored(driver->program, ref)->role == DTF_STORED_BEST;
}

static dtf_status copy_on_tasks(dtf_driver *driver) {
    DTF_SHARES shares = dtf_shares_of_any_role(driver, is_best_copy);
    DTF_CALLS(calls);
    DTF_EACH (share, &shares)
        dtf_calls_add(&calls, share->task, DTF_CALL_KEEP,
                      dtf_tensors_request_write(&(dtf_tensors_request){driver->crew.generation, share->tensors}));
    return dtf_crew_call(&driver->crew, &calls);
}

// A failure to save ends the run later, so that a model that has made all its steps is still exported.
static dtf_status save_as_best(dtf_driver *driver, const dtf_best *verdict) {
    if (driver->folder.failure)
        return DTF_OK;
    dtf_status status = dtf_save(driver, DTF_SAVE_BEST, DTF_NO_TASK);
    if (!status)
        status = dtf_checkpoints_record_best(driver, verdict);
    if (!status || driver->crew.failure || (status->code != DTF_FAILED && status->code != DTF_NOT_FINITE))
        return status;
    driver->folder.failure = dtf_status_first(driver->folder.failure, status);
    return DTF_OK;
}

dtf_status dtf_best_take_evaluation(dtf_driver *driver, const json_t *metrics) {
    dtf_best verdict = driver->best;
    dtf_best_judge(&verdict, driver->step, dtf_json_real_value(json_object_get(metrics, verdict.metric)));
    if (verdict.step == driver->step)
        DTF_TRY(driver->folder.lock ? save_as_best(driver, &verdict) : copy_on_tasks(driver));
    driver->best = verdict;
    DTF_TRY(dtf_renew_notes(driver));
    if (verdict.step == driver->step && driver->folder.lock && !driver->folder.failure)
        dtf_checkpoints_prune_again(driver);
    return DTF_OK;
}

bool dtf_best_is_out_of_patience(const dtf_driver *driver) {
    int64_t patience = driver->job->eval.best.patience;
    return driver->best.metric && patience && driver->best.misses >= patience;
}

// --- The end

dtf_status dtf_best_announce(dtf_driver *driver, bool stopped) {
    const dtf_best *best = &driver->best;
    bool is_saved = best->step >= 0 && driver->folder.lock && !(driver->folder.failure && best->step == driver->step);
    if (is_saved && !driver->folder.failure) // it is a result now, which a later run must not take for a rolling one
        DTF_TRY(dtf_checkpoint_stop_rolling(driver->submission->checkpoint_dir, best->step));
    if (stopped && driver->folder.lock && !driver->folder.failure)
        dtf_checkpoints_prune_again(driver);
    if (stopped)
        dtf_run_note(driver->run,
                     "stopping early at step %" PRId64 ": \"%s\" has not improved in %" PRId64 " evaluation%s",
                     driver->step, best->metric, best->misses, best->misses == 1 ? "" : "s");
    if (best->step < 0)
        dtf_run_note(driver->run, "\"%s\" was finite in no evaluation, so there is no best model%s", best->metric,
                     driver->submission->export ? ", and --export has the last" : "");
    else if (driver->submission->export)
        dtf_run_note(driver->run, "exporting the best model, that of step %" PRId64, best->step);
    DTF_AUTO_FREE char *label = is_saved ? label_of_best(driver) : NULL;
    dtf_run_emit(driver->run, dtf_best_event_write(&(dtf_best_event){driver->step, best->metric, stopped, best->step,
                                                                     best->value, label}));
    return DTF_OK;
}

dtf_status dtf_best_export(dtf_driver *driver) {
    if (driver->best.step < 0 || driver->best.step == driver->step)
        return dtf_transfer_export(driver);
    if (!driver->folder.lock)
        return dtf_transfer_export_best_copies(driver);
    DTF_TRY_IN(dtf_restore_for_export(driver, driver->best.step), "exporting the best model");
    return dtf_transfer_export(driver);
}
