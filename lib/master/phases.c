// What a run does once its variables have values. Each phase goes on from where an earlier attempt got to.
#include "master/driver.h"

#include <math.h>

// A save that fails is remembered, so that the run's end does not try it again.
static dtf_status save(dtf_driver *driver, dtf_save_reason reason) {
    dtf_status status = dtf_save(driver, reason, DTF_NO_TASK);
    if (status && (status->code == DTF_FAILED || status->code == DTF_NOT_FINITE))
        driver->folder.failure = dtf_status_first(driver->folder.failure, dtf_status_copy(status));
    return status;
}

// Between two ranges: ends the run or the attempt if that has been asked for.
static dtf_status heed_requests(dtf_driver *driver) {
    bool ending = dtf_run_signals(driver->run) & (DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE);
    if (!ending && !dtf_survey_has_leaving(driver))
        return DTF_OK;
    DTF_TRY(save(driver, DTF_SAVE_LAST));
    if (dtf_run_signals(driver->run) & (DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE))
        return dtf_fail(DTF_CANCELLED, "the run was told to end");
    return dtf_survey_drop_leaving(driver);
}

static int64_t eval_batches(const dtf_driver *driver) {
    int64_t examples = dtf_example_count(driver, DTF_EVAL_SPLIT);
    return examples ? dtf_ceil_div(examples, driver->program->eval_batch_size) : 1;
}

static void report_evaluation(dtf_driver *driver, json_t *metrics) {
    dtf_run_emit(driver->run, dtf_eval_event_write(
                                  &(dtf_eval_event){driver->step, dtf_example_count(driver, DTF_EVAL_SPLIT), metrics}));
    driver->evaluated_step = driver->step;
    dtf_explain_metrics(driver, metrics);
}

// The user may have had an evaluation whose verdict was then lost, or the reverse.
static dtf_status evaluate(dtf_driver *driver) {
    bool reports = driver->evaluated_step != driver->step, judges = dtf_best_awaits_verdict(driver);
    if (!(reports || judges) || !dtf_program_routine(driver->program, DTF_ACTION_EVAL))
        return DTF_OK;
    for (int64_t reached = 0; !reached;) {
        DTF_TRY(heed_requests(driver));
        DTF_TRY(dtf_range_run(driver, (dtf_step_range){DTF_ACTION_EVAL, 0, 1}, &reached));
    }
    json_auto_t *metrics = json_incref(driver->range.done->metrics);
    if (reports)
        report_evaluation(driver, metrics);
    return judges ? dtf_best_take_evaluation(driver, metrics) : DTF_OK;
}

// --- Training

static bool is_multiple(int64_t step, int64_t every) {
    return every > 0 && step > 0 && step % every == 0;
}

static int64_t next_multiple(int64_t step, int64_t every, int64_t limit) {
    return every > 0 && every - step % every < limit - step ? step + every - step % every : limit;
}

static int64_t checkpoint_steps(const dtf_driver *driver) {
    return driver->folder.lock ? driver->submission->checkpoint_steps : 0;
}

static dtf_status train_until(dtf_driver *driver, int64_t until) {
    driver->stepped = true;
    int64_t reached;
    DTF_TRY(dtf_range_run(driver, (dtf_step_range){.routine = DTF_ACTION_TRAIN, .until = until}, &reached));
    driver->step = DTF_MAX(driver->step, reached);
    const dtf_range_end *done = driver->range.done;
    if (isnan(driver->losses.since_save))
        driver->losses.since_save = done->first_loss;
    if (!isnan(done->recent_loss))
        driver->losses.recent = done->recent_loss;
    dtf_run_set_steps(driver->run, driver->step, driver->target);
    return DTF_OK;
}

static dtf_status save_if_due(dtf_driver *driver) {
    DTF_TRY(dtf_status_copy(driver->folder.failure));
    bool signalled = dtf_run_signals(driver->run) & DTF_SIGNAL_SAVE, timed = dtf_checkpoints_time_left(driver) <= 0;
    bool asked = signalled || is_multiple(driver->step, checkpoint_steps(driver)) ||
                 (timed && driver->submission->checkpoint_seconds > 0);
    if (!asked && !timed)
        return DTF_OK;
    if (signalled && !driver->folder.lock)
        dtf_run_note(driver->run, "a checkpoint was asked for, but the run has no --checkpoint-dir");
    DTF_TRY(save(driver, asked ? DTF_SAVE_ASKED : DTF_SAVE_ROLLING));
    if (signalled)
        dtf_run_clear_signal(driver->run, DTF_SIGNAL_SAVE);
    return DTF_OK;
}

static dtf_status look_at_last_step(dtf_driver *driver) {
    DTF_TRY(dtf_summarize_at_rest(driver));
    return evaluate(driver);
}

// Each way of keeping the model is tried before anything else that may fail, and whether or not the other has. But
// with eval.best, the last evaluation decides what is exported.
static dtf_status finish_training(dtf_driver *driver) {
    bool stops_early = driver->step < driver->target, has_best = driver->best.metric;
    driver->target = DTF_MIN(driver->target, driver->step);
    dtf_status status = save(driver, DTF_SAVE_LAST);
    if (status && status->code != DTF_FAILED && status->code != DTF_NOT_FINITE)
        return status;
    dtf_status_free(status);
    if (has_best) {
        DTF_TRY(look_at_last_step(driver));
        DTF_TRY(dtf_best_announce(driver, stops_early));
    }
    status = !driver->submission->export ? DTF_OK : has_best ? dtf_best_export(driver) : dtf_transfer_export(driver);
    if (status && (status->code == DTF_UNAVAILABLE || status->code == DTF_CANCELLED))
        return status;
    if (status && driver->folder.failure && status->code != DTF_NOT_FINITE)
        dtf_run_note(driver->run, "%s", driver->folder.failure->message);
    DTF_TRY(dtf_status_first(dtf_status_copy(driver->folder.failure), status));
    return has_best ? DTF_OK : look_at_last_step(driver);
}

static int64_t steps_between_evaluations(const dtf_driver *driver) {
    const dtf_job *job = driver->job;
    if (!dtf_program_routine(driver->program, DTF_ACTION_EVAL))
        return 0;
    if (job->eval.every || !job->eval.best.metric)
        return job->eval.every;
    return dtf_ceil_div(dtf_example_count(driver, DTF_TRAIN_SPLIT), job->train.batch_size);
}

static dtf_status train(dtf_driver *driver) {
    int64_t eval_every = steps_between_evaluations(driver);
    if (driver->unfinished_steps)
        DTF_TRY(train_until(driver, driver->step));
    while (driver->step < driver->target) {
        DTF_TRY(save_if_due(driver));
        DTF_TRY(dtf_summarize_at_rest(driver));
        if (is_multiple(driver->step, eval_every))
            DTF_TRY(evaluate(driver));
        if (dtf_best_is_out_of_patience(driver))
            break;
        DTF_TRY(dtf_status_copy(driver->folder.failure));
        DTF_TRY(heed_requests(driver));
        DTF_TRY(dtf_status_copy(driver->full));
        if (dtf_survey_has_newcomer(driver)) {
            driver->sequel = DTF_SEQUEL_REGROUP;
            return dtf_fail(DTF_UNAVAILABLE, "a worker is waiting to take part");
        }
        int64_t until = next_multiple(driver->step, checkpoint_steps(driver), driver->target);
        DTF_TRY(train_until(driver, next_multiple(driver->step, eval_every, until)));
    }
    return finish_training(driver);
}

// --- Predicting and fetching

static dtf_status predict(dtf_driver *driver) {
    while (driver->parts_done < eval_batches(driver)) {
        DTF_TRY(heed_requests(driver));
        int64_t from = driver->parts_done, reached;
        int64_t until = DTF_MIN(from + driver->program->predict.batches, eval_batches(driver));
        DTF_TRY(dtf_range_run(driver, (dtf_step_range){DTF_ACTION_PREDICT, from, until}, &reached));
        if (reached < until)
            continue;
        DTF_TRY(dtf_transfer_prediction(driver, until));
        driver->parts_done = until;
    }
    return DTF_OK;
}

static bool assigns(const dtf_driver *driver) {
    DTF_EACH (node, &dtf_program_routine(driver->program, DTF_ACTION_FETCH)->graph->nodes)
        if (dtf_node_is(*node, "Assign") || dtf_node_is(*node, "AssignAdd"))
            return true;
    return false;
}

static dtf_status fetch_some(dtf_driver *driver) {
    bool has_results = driver->program->results.count > 0;
    int64_t from = driver->parts_done, reached;
    DTF_TRY(dtf_range_run(driver,
                          (dtf_step_range){DTF_ACTION_FETCH, from, has_results ? from + 1 : driver->submission->repeat},
                          &reached));
    if (has_results && reached > from)
        DTF_TRY(dtf_transfer_fetches(driver));
    driver->parts_done = DTF_MAX(from, reached);
    return DTF_OK;
}

// Nobody knows whether an assignment that was cut short took place, so it is never tried again.
static dtf_status fetch(dtf_driver *driver) {
    bool once_only = assigns(driver);
    if (once_only && driver->submission->resume && driver->parts_done < driver->submission->repeat)
        return dtf_driver_give_up(driver, dtf_fail(DTF_UNAVAILABLE, "the master was lost while the run was assigning "
                                                                    "to variables, so it is not run again"));
    while (driver->parts_done < driver->submission->repeat) {
        DTF_TRY(heed_requests(driver));
        driver->stepped = once_only;
        dtf_status status = fetch_some(driver);
        if (status && status->code == DTF_UNAVAILABLE && once_only)
            return dtf_driver_give_up(driver, dtf_context(status, "an assignment was cut short"));
        DTF_TRY(status);
    }
    return DTF_OK;
}

dtf_status dtf_run_phases(dtf_driver *driver) {
    static dtf_status (*const phases[])(dtf_driver *) = {[DTF_ACTION_TRAIN] = train,
                                                         [DTF_ACTION_EVAL] = evaluate,
                                                         [DTF_ACTION_PREDICT] = predict,
                                                         [DTF_ACTION_FETCH] = fetch};
    DTF_TRY(phases[driver->submission->action](driver));
    return driver->submission->export && !driver->training ? dtf_transfer_export(driver) : DTF_OK;
}
