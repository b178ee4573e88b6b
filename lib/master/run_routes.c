// The routes through which a client submits and follows a run.
#include "master/registry.h"

#include "base/json.h"
#include "master/recording.h"

static void release_at(dtf_run **run) {
    dtf_run_release(*run);
}

#define HELD DTF_CLEANUP(release_at)

static dtf_status submit(void *master, const dtf_request *request, json_t **reply) {
    dtf_submission *submission = NULL;
    DTF_TRY(dtf_submission_parse(request->body, &submission));
    json_auto_t *id = dtf_run_id_write(&(dtf_run_id){submission->run});
    DTF_TRY(dtf_master_submit(master, submission));
    *reply = json_incref(id);
    return DTF_OK;
}

static dtf_status list_runs(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = dtf_master_runs(master);
    DTF_AUTO_FREE dtf_run_list list = {0};
    DTF_EACH (run, &runs)
        DTF_PUSH(&list.runs, dtf_run_summarize(*run));
    *reply = dtf_run_list_write(&list);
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
    dtf_run_follow_caller(run, request);
    *reply = dtf_run_read_events(run, (int64_t)after, wait);
    return DTF_OK;
}

static dtf_status take_signal(void *master, const dtf_request *request, json_t **reply) {
    static const dtf_run_signal signals[] = {[DTF_WISH_SAVE] = DTF_SIGNAL_SAVE,
                                             [DTF_WISH_STOP] = DTF_SIGNAL_STOP,
                                             [DTF_WISH_CANCEL] = DTF_SIGNAL_CANCEL,
                                             [DTF_WISH_SUMMARIZE] = DTF_SIGNAL_SUMMARIZE};
    DTF_AUTO_MESSAGE dtf_signal_request *wish = NULL;
    DTF_TRY(dtf_signal_request_read(request->body, &wish));
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    dtf_run_summary summary = dtf_run_summarize(run);
    *reply = dtf_run_summary_write(&summary);
    dtf_run_send_signal(run, signals[wish->action]);
    return DTF_OK;
}

static dtf_status take_reply(void *master, const dtf_request *request, json_t **reply) {
    (void)reply;
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    DTF_AUTO_MESSAGE dtf_transfer_reply *answer = NULL;
    DTF_TRY(dtf_transfer_reply_read(request->body, &answer));
    dtf_run_send_reply(run, answer->request, dtf_status_copy(answer->error));
    return DTF_OK;
}

static dtf_status renew_lease(void *master, const dtf_request *request, json_t **reply) {
    (void)reply;
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    dtf_run_renew_lease(run);
    return DTF_OK;
}

static dtf_status describe_placement(dtf_run *run, json_t **reply) {
    DTF_TRY(dtf_kept_placement_describe(dtf_run_placement(run), reply));
    if (*reply)
        json_object_set_new(*reply, "run", json_string(dtf_run_submission(run)->run));
    return DTF_OK;
}

static dtf_status show_placement(void *master, const dtf_request *request, json_t **reply) {
    HELD dtf_run *run = NULL;
    DTF_TRY(dtf_master_find(master, request->wildcards[0], &run));
    DTF_TRY(describe_placement(run, reply));
    return *reply ? DTF_OK
                  : dtf_fail(DTF_NOT_FOUND, "run %s has not been placed, or has ended and was too large to remember",
                             request->wildcards[0]);
}

static dtf_status show_newest_placement(void *master, const dtf_request *request, json_t **reply) {
    (void)request;
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = dtf_master_runs(master);
    for (size_t i = runs.count; i-- > 0;) {
        DTF_TRY(describe_placement(runs.items[i], reply));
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
