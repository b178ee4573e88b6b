// One range of steps: starting it, passing on what the tasks report, and pausing it when something else is due.
#include "master/driver.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "master/recording.h"

static const double RATE_SECONDS = 1, STALL_SECONDS = 30;

// --- What polls bring

static double steps_per_second(dtf_driver *driver, int64_t step, double time) {
    __auto_type range = &driver->range;
    // A generation's first report has only this clock to go by, and one left from an earlier master has none.
    double seconds = range->reported_time > 0 ? time - range->reported_time : dtf_now() - range->began;
    if (range->generation && step > range->reported_step && seconds >= 0) {
        double fade = exp(-seconds / RATE_SECONDS);
        range->recent_steps = range->recent_steps * fade + (double)(step - range->reported_step);
        range->recent_seconds = range->recent_seconds * fade + seconds;
        range->reported_step = step;
        range->reported_time = time;
    }
    return range->recent_seconds > 0 ? range->recent_steps / range->recent_seconds : 0;
}

// A list if there are several optimizers.
static json_t *learning_rates(const dtf_driver *driver, int64_t step) {
    json_auto_t *rates = json_array();
    DTF_EACH (optimizer, &driver->optimizers)
        json_array_append_new(
            rates, dtf_json_real(dtf_learning_rate_after(&driver->offsets.head_start, optimizer, DTF_MAX(step, 1) - 1,
                                                         driver->offsets.steps, driver->offsets.run_steps)));
    return json_incref(json_array_size(rates) == 1 ? json_array_get(rates, 0) : rates);
}

static void pass_on_report(dtf_driver *driver, const dtf_step_report *report) {
    double rate = steps_per_second(driver, report->step, report->time);
    json_auto_t *learning_rate = learning_rates(driver, report->step);
    dtf_step_event event = {
        .step = report->step,
        .loss = report->loss,
        .metrics = report->metrics,
        .dropped = report->dropped,
        .staleness = report->staleness,
        .learning_rate = learning_rate,
        .examples_per_second = llround(fmin(rate * (double)DTF_MAX(driver->job->train.batch_size, 0), DTF_MAX_COUNT)),
        .steps_per_second = round(rate * 1000) / 1000,
    };
    dtf_run_emit(driver->run, dtf_step_event_write(&event));
}

static void note_stall(dtf_driver *driver, const dtf_member *member, const dtf_step_wait *waiting) {
    double interval = fmin(STALL_SECONDS, driver->submission->timeout / 2);
    if (waiting->seconds < interval || dtf_now() < driver->range.next_stall_note)
        return;
    driver->range.next_stall_note = dtf_now() + fmax(interval, waiting->seconds);
    DTF_AUTO_FREE dtf_text source = {0};
    if ((size_t)waiting->task < driver->crew.members.count) {
        const dtf_member *peer = dtf_crew_member(&driver->crew, (int)waiting->task);
        dtf_text_printf(&source, " from %s (%s, last heard %s ago)", peer->name, peer->address,
                        dtf_duration_text(dtf_now() - peer->last_heard).chars);
    }
    dtf_run_note(driver->run, "step %" PRId64 " has waited %s on %s for %s%s", waiting->step,
                 dtf_duration_text(waiting->seconds).chars, member->name, waiting->what, dtf_text_get(&source));
}

void dtf_range_take_poll(void *context, dtf_member *member, const dtf_news *news) {
    dtf_driver *driver = context;
    dtf_checkpoints_beat(driver);
    DTF_EACH (report, &news->reports)
        pass_on_report(driver, report);
    if (news->reports.count) {
        driver->progressed = true;
        dtf_run_set_steps(driver->run, DTF_MAX(driver->step, driver->range.reported_step), driver->target);
    }
    if (news->saved)
        dtf_saving_take_news(driver, member, news->saved);
    if (news->trace)
        dtf_tracing_take_piece(driver, member, news->trace);
    if (news->decoding)
        dtf_run_emit(driver->run, dtf_progress_event_write(&(dtf_progress_event){
                                      news->decoding->file, news->decoding->done, news->decoding->total}));
    if (driver->crew.phase != DTF_CREW_CONNECTED || news->generation != driver->crew.generation)
        return;
    if (news->full && !driver->full)
        driver->full = dtf_context(dtf_status_copy(news->full->error), "%s", member->name);
    if (news->waiting && !dtf_run_client_lags(driver->run))
        note_stall(driver, member, news->waiting);
    if (news->done && !driver->range.done && news->done->sequence == driver->range.sequence)
        driver->range.done = dtf_message_copy(&dtf_range_end_type, news->done);
}

// --- Running

static bool should_pause(dtf_driver *driver, dtf_action routine) {
    unsigned signals = dtf_run_signals(driver->run);
    if ((signals & (DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE)) || dtf_survey_has_leaving(driver))
        return true;
    return routine == DTF_ACTION_TRAIN && ((signals & DTF_SIGNAL_SAVE) || dtf_checkpoints_time_left(driver) <= 0 ||
                                           driver->folder.failure || dtf_survey_has_newcomer(driver));
}

static json_t *start_body(dtf_driver *driver, dtf_step_range range) {
    bool trains = range.routine == DTF_ACTION_TRAIN;
    return dtf_start_request_write(&(dtf_start_request){
        .generation = driver->crew.generation,
        .sequence = ++driver->range.sequence,
        .routine = range.routine,
        .from = range.from,
        .until = range.until,
        .log_every = trains ? driver->submission->log_every : 0,
        .last = trains ? driver->target : 0,
    });
}

dtf_status dtf_range_run(dtf_driver *driver, dtf_step_range range, int64_t *reached) {
    dtf_crew *crew = &driver->crew;
    int leader = dtf_program_routine(driver->program, range.routine)->leader;
    dtf_message_free(driver->range.done);
    driver->range.done = NULL;
    if (range.routine == DTF_ACTION_TRAIN && driver->range.generation != crew->generation) {
        driver->range.generation = crew->generation;
        driver->range.reported_step = driver->step;
        driver->range.reported_time = 0;
        driver->range.began = dtf_now();
    }
    DTF_TRY(dtf_crew_call_one(crew, leader, DTF_CALL_START, start_body(driver, range), NULL));
    for (bool paused = false; !driver->range.done;) {
        if (!paused && should_pause(driver, range.routine)) {
            // An evaluation is a single step, however long. All that pauses one also ends the attempt, which halts it.
            if (range.routine == DTF_ACTION_EVAL) {
                *reached = 0;
                return DTF_OK;
            }
            paused = true;
            DTF_TRY(dtf_crew_call_one(crew, leader, DTF_CALL_PAUSE, NULL, NULL));
            continue;
        }
        double time_left = dtf_checkpoints_time_left(driver);
        dtf_crew_pump(crew, time_left > 0 ? dtf_now() + time_left : INFINITY);
        if (!driver->range.done || crew->failure)
            DTF_TRY(dtf_crew_check(crew));
        if (!driver->range.done && !paused && range.routine == DTF_ACTION_TRAIN)
            DTF_TRY(dtf_summarize_in_mid_range(driver));
    }
    driver->progressed = true;
    *reached = driver->range.done->step;
    return DTF_OK;
}
