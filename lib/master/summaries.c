// What only TensorBoard needs of a run, once someone has asked for it: the graph, and histograms of the variables.
#include "master/driver.h"

#include <math.h>

#include "base/clock.h"
#include "base/json.h"
#include "board/board.h"
#include "board/histogram.h"
#include "lower/describe.h"

// Histograms come often at first, and then ever more rarely.
static const double SHORTEST_SECONDS = 0.2, LONGEST_SECONDS = 300, SHARE_OF_AGE = 0.05;
static const double LARGEST_SHARE_OF_TIME = 0.01;

static bool are_wanted(const dtf_driver *driver) {
    return dtf_run_signals(driver->run) & DTF_SIGNAL_SUMMARIZE;
}

void dtf_summarize_graph(dtf_driver *driver) {
    if (!are_wanted(driver))
        return;
    json_auto_t *placement = dtf_program_describe(driver->program, DTF_DESCRIBE_MODEL);
    dtf_run_emit(driver->run, dtf_board_graph_event(placement));
}

static bool is_primary_variable(const dtf_driver *driver, dtf_stored_ref ref) {
    const dtf_stored *stored = dtf_program_stored(driver->program, ref);
    return !driver->program->tasks[ref.task].is_copy && stored->role == DTF_STORED_VARIABLE;
}

static void add_parts(const dtf_histograms_reply *reply, json_t *variables) {
    DTF_EACH (entry, &reply->histograms) {
        const char *name = entry->name;
        dtf_histogram sum = dtf_histogram_from_json(json_object_get(variables, name));
        dtf_histogram part = dtf_histogram_from_json(entry->histogram);
        dtf_histogram_add(&sum, &part);
        json_object_set_new(variables, name, dtf_histogram_to_json(&sum));
    }
}

static void schedule_next(dtf_driver *driver, double seconds_of_work) {
    double now = dtf_now();
    if (driver->histograms.first_at == 0)
        driver->histograms.first_at = now;
    double pause = fmin(fmax((now - driver->histograms.first_at) * SHARE_OF_AGE, SHORTEST_SECONDS), LONGEST_SECONDS);
    driver->histograms.due = now + fmax(pause, seconds_of_work / LARGEST_SHARE_OF_TIME);
}

// In mid-range the tasks know better than any report which step they are at.
static dtf_status gather(dtf_driver *driver, int64_t step, bool in_mid_range) {
    DTF_CALLS(calls);
    dtf_calls_for_shares(driver, is_primary_variable, DTF_CALL_HISTOGRAMS, &calls);
    DTF_TRY(dtf_crew_call(&driver->crew, &calls));
    json_auto_t *variables = json_object();
    double seconds_of_work = 0;
    DTF_EACH (call, &calls) {
        const dtf_histograms_reply *reply = call->reply;
        seconds_of_work += reply->seconds;
        add_parts(reply, variables);
        if (in_mid_range)
            step = DTF_MAX(step, reply->step);
    }
    schedule_next(driver, seconds_of_work);
    if (in_mid_range && step >= driver->target) // the last one is made at rest
        return DTF_OK;
    driver->histograms.step = step;
    dtf_run_emit(driver->run, dtf_histograms_event_write(&(dtf_histograms_event){step, variables}));
    return DTF_OK;
}

static bool is_due(const dtf_driver *driver, int64_t step) {
    return dtf_now() >= driver->histograms.due && step != driver->histograms.step;
}

dtf_status dtf_summarize_at_rest(dtf_driver *driver) {
    bool at_an_end = driver->step == 0 || driver->step >= driver->target;
    return are_wanted(driver) && (at_an_end || is_due(driver, driver->step)) ? gather(driver, driver->step, false)
                                                                             : DTF_OK;
}

dtf_status dtf_summarize_in_mid_range(dtf_driver *driver) {
    int64_t step = driver->range.reported_step;
    bool due = are_wanted(driver) && step > driver->step && step > driver->histograms.step && is_due(driver, step);
    return due ? gather(driver, step, true) : DTF_OK;
}
