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
        json_array_append_new(rates, dtf_json_real(dtf_learning_rate(optimizer, DTF_MAX(step, 1) - 1)));
    return json_incref(json_array_size(rates) == 1 ? json_array_get(rates, 0) : rates);
}

static void pass_on_report(dtf_driver *driver, json_t *report) {
    double time = json_number_value(json_object_get(report, "time"));
    double rate = steps_per_second(driver, dtf_json_int_at(report, "step"), time);
    json_t *event = json_pack("{s:s}", "event", "step");
    json_object_del(report, "time");
    json_object_update(event, report);
    json_object_set_new(event, "learning_rate", learning_rates(driver, dtf_json_int_at(report, "step")));
    json_object_set_new(event, "examples_per_second",
                        json_integer(llround(rate * (double)DTF_MAX(driver->job->train.batch_size, 0))));
    json_object_set_new(event, "steps_per_second", json_real(round(rate * 1000) / 1000));
    dtf_run_emit(driver->run, event);
}

static void note_stall(dtf_driver *driver, const dtf_member *member, const json_t *waiting) {
    double seconds = json_number_value(json_object_get(waiting, "seconds"));
    double interval = fmin(STALL_SECONDS, driver->submission->timeout / 2);
    if (seconds < interval || dtf_now() < driver->range.next_stall_note)
        return;
    driver->range.next_stall_note = dtf_now() + fmax(interval, seconds);
    DTF_AUTO_FREE dtf_text source = {0};
    const json_t *task = json_object_get(waiting, "task");
    if (json_is_integer(task) && (size_t)json_integer_value(task) < driver->crew.members.count) {
        const dtf_member *peer = dtf_crew_member(&driver->crew, (int)json_integer_value(task));
        dtf_text_printf(&source, " from %s (%s, last heard %s ago)", peer->name, peer->address,
                        dtf_duration_text(dtf_now() - peer->last_heard).chars);
    }
    dtf_run_note(driver->run, "step %" PRId64 " has waited %s on %s for %s%s", dtf_json_int_at(waiting, "step"),
                 dtf_duration_text(seconds).chars, member->name, dtf_json_string_at(waiting, "what"),
                 dtf_text_get(&source));
}

void dtf_range_take_poll(void *context, const dtf_member *member, json_t *reply) {
    dtf_driver *driver = context;
    size_t i;
    json_t *report, *reports = json_object_get(reply, "reports");
    json_array_foreach (reports, i, report)
        pass_on_report(driver, report);
    if (json_array_size(reports)) {
        driver->progressed = true;
        dtf_run_set_steps(driver->run, DTF_MAX(driver->step, driver->range.reported_step), driver->target);
    }

    dtf_saving_take_news(driver, member, json_object_get(reply, "saved"));
    dtf_tracing_take_piece(driver, member, json_object_get(reply, "piece"));

    json_t *progress = json_object_get(reply, "progress");
    if (json_is_object(progress)) {
        json_t *event = json_pack("{s:s}", "event", "_progress");
        json_object_update(event, progress);
        dtf_run_emit(driver->run, event);
    }
    if (!driver->crew.armed || dtf_json_int_at(reply, "generation") != driver->crew.generation)
        return;
    if (json_object_get(reply, "waiting") && !dtf_run_client_lags(driver->run))
        note_stall(driver, member, json_object_get(reply, "waiting"));
    json_t *done = json_object_get(reply, "done");
    if (done && !driver->range.done && dtf_json_int_at(done, "sequence") == driver->range.sequence)
        driver->range.done = json_incref(done);
}

// --- Running

static bool should_pause(dtf_driver *driver, dtf_action routine) {
    unsigned signals = dtf_run_signals(driver->run);
    if ((signals & (DTF_SIGNAL_STOP | DTF_SIGNAL_LEAVE)) || dtf_survey_has_leaving(driver))
        return true;
    return routine == DTF_ACTION_TRAIN &&
           ((signals & DTF_SIGNAL_SAVE) || dtf_checkpoints_time_left(driver) <= 0 || dtf_survey_has_newcomer(driver));
}

static json_t *start_body(dtf_driver *driver, dtf_step_range range) {
    json_t *body = json_pack("{s:I, s:s, s:I, s:I}", "generation", (json_int_t)driver->crew.generation, "routine",
                             dtf_action_names[range.routine], "sequence", (json_int_t)++driver->range.sequence, "until",
                             (json_int_t)range.until);
    if (range.routine == DTF_ACTION_TRAIN) {
        json_object_set_new(body, "log_every", json_integer(driver->submission->log_every));
        json_object_set_new(body, "last", json_integer(driver->target));
    } else {
        json_object_set_new(body, "from", json_integer(range.from));
    }
    return body;
}

dtf_status dtf_range_run(dtf_driver *driver, dtf_step_range range, int64_t *reached) {
    dtf_crew *crew = &driver->crew;
    int leader = dtf_program_routine(driver->program, range.routine)->leader;
    json_decref(driver->range.done);
    driver->range.done = NULL;
    if (range.routine == DTF_ACTION_TRAIN && driver->range.generation != crew->generation) {
        driver->range.generation = crew->generation;
        driver->range.reported_step = driver->step;
        driver->range.reported_time = 0;
        driver->range.began = dtf_now();
    }
    DTF_TRY(dtf_crew_call_one(crew, leader, "start", start_body(driver, range), NULL));
    for (bool paused = false; !driver->range.done;) {
        if (!paused && should_pause(driver, range.routine)) {
            // An evaluation is a single step, however long. All that pauses one also ends the attempt, which halts it.
            if (range.routine == DTF_ACTION_EVAL) {
                *reached = 0;
                return DTF_OK;
            }
            paused = true;
            DTF_TRY(dtf_crew_call_one(crew, leader, "pause", NULL, NULL));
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
    *reached = dtf_json_int_at(driver->range.done, "step");
    return DTF_OK;
}
