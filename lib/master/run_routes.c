// The routes through which a client submits and follows a run.
#include "master/registry.h"

#include "base/fields.h"
#include "base/json.h"
#include "master/recording.h"

static void release_at(dtf_run **run) {
    dtf_run_release(*run);
}

#define HELD DTF_CLEANUP(release_at)

static dtf_status submit(void *master, const dtf_request *request, json_t **reply) {
    dtf_submission submission;
    DTF_TRY(dtf_submission_parse(request->body, &submission));
    DTF_TRY(dtf_master_submit(master, &submission));
    *reply = json_pack("{s:s}", "run", submission.run);
    return DTF_OK;
}

json_t *dtf_master_list_runs(dtf_master *master) {
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = dtf_master_runs(master);
    json_t *summaries = json_array();
    DTF_EACH (run, &runs)
        json_array_append_new(summaries, dtf_run_summary(*run));
    return summaries;
}

static dtf_status list_runs(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    *reply = json_pack("{s:o}", "runs", dtf_master_list_runs(master));
    return DTF_OK;
}

static dtf_status query_number(const dtf_request *request, const char *key, double *number) {
    const char *text = dtf_json_string_at(request->query, key);
    char *end;
    *number = strtod(text, &end);
    if (*end || !(*number >= 0 && *number < 1e15))
        return dtf_invalid("\"%s\" must be a number from 0 up, not \"%s\"", key, text);
    return DTF_OK;
}

static dtf_status read_events(void *master, const dtf_request *request, json_t **reply) {
    double after, wait;
    DTF_TRY(query_number(request, "after", &after));
    DTF_TRY(query_number(request, "wait", &wait));
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    *reply = dtf_run_read_events(run, (int64_t)after, wait);
    return DTF_OK;
}

static dtf_status take_signal(void *master, const dtf_request *request, json_t **reply) {
    static const char *const actions[] = {"save", "stop", "cancel", "summarize", NULL};
    static const dtf_run_signal signals[] = {DTF_SIGNAL_SAVE, DTF_SIGNAL_STOP, DTF_SIGNAL_CANCEL, DTF_SIGNAL_SUMMARIZE};
    int action;
    DTF_TRY_IN(dtf_parse_choice(json_object_get(request->body, "action"), actions, &action), "action");
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    *reply = dtf_run_summary(run);
    dtf_run_send_signal(run, signals[action]);
    return DTF_OK;
}

static dtf_status take_reply(void *master, const dtf_request *request, json_t **reply) {
    (void)reply;
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    const json_t *error = json_object_get(request->body, "error");
    dtf_run_send_reply(run, dtf_json_int_at(request->body, "request"),
                       json_is_object(error) ? dtf_status_from_json(error) : DTF_OK);
    return DTF_OK;
}

static dtf_status renew_lease(void *master, const dtf_request *request, json_t **reply) {
    (void)reply;
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    dtf_run_renew_lease(run);
    return DTF_OK;
}

static dtf_status show_placement(void *master, const dtf_request *request, json_t **reply) {
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    *reply = dtf_run_placement(run);
    return *reply ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "run %s has not been placed", request->wildcards[0]);
}

static dtf_status show_newest_placement(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = dtf_master_runs(master);
    for (size_t i = runs.count; i-- > 0;) {
        *reply = dtf_run_placement(runs.items[i]);
        if (*reply)
            return DTF_OK;
    }
    return dtf_fail(DTF_NOT_FOUND, "the master has placed no run yet");
}

static dtf_status take_sample(void *context, const dtf_request *request, json_t **reply) {
    enum { MOST_SECONDS = 300 };
    dtf_master *master = context;
    double seconds;
    DTF_TRY(query_number(request, "seconds", &seconds));
    if (seconds > MOST_SECONDS)
        return dtf_invalid("a sample takes at most %d seconds, not %g", MOST_SECONDS, seconds);
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    return dtf_sample_run(run, &master->roster, seconds, reply);
}

const dtf_route dtf_master_run_routes[] = {
    {.method = "POST", .pattern = "/v1/runs", .handler = submit},
    {.method = "GET", .pattern = "/v1/runs", .handler = list_runs},
    {.method = "GET", .pattern = "/v1/runs/*/events", .handler = read_events},
    {.method = "POST", .pattern = "/v1/runs/*/signal", .handler = take_signal},
    {.method = "POST", .pattern = "/v1/runs/*/reply", .handler = take_reply},
    {.method = "POST", .pattern = "/v1/runs/*/lease", .handler = renew_lease},
    {.method = "GET", .pattern = "/v1/runs/*/placement", .handler = show_placement},
    {.method = "GET", .pattern = "/v1/runs/*/sample", .handler = take_sample},
    {.method = "GET", .pattern = "/v1/placement", .handler = show_newest_placement},
    {0},
};
