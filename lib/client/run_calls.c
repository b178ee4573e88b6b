#include "client/run_calls.h"

#include <string.h>

#include "base/memory.h"
#include "client/state.h"
#include "protocol/description.h"

static const double census_seconds = 5; // for which a master may wait for tasks, and then masters, that are down

char *dtf_run_path(const char *run) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(run);
    return dtf_format("/v1/runs/%s", escaped);
}

static char *cluster_path(const char *run, const char *tail) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(run);
    return dtf_format("/v1/cluster/runs/%s/%s", escaped, tail);
}

static dtf_status find_listed(dtf_client *client, const char *path, double wait, const char *id,
                              dtf_run_summary **found) {
    json_auto_t *json = NULL;
    DTF_AUTO_MESSAGE dtf_run_list *list = NULL;
    DTF_TRY(dtf_client_request(client, "GET", path, NULL, wait, &json));
    DTF_TRY_IN(dtf_run_list_read(json, &list), "the master at %s", client->master);
    DTF_EACH (run, &list->runs)
        if (!*found && strcmp(run->run, id) == 0)
            *found = dtf_message_copy(&dtf_run_summary_type, run);
    return DTF_OK;
}

// Its own master is asked first, since asking the whole cluster waits for tasks that are down.
dtf_status dtf_client_find_run(dtf_client *client, const char *run, dtf_run_summary **found) {
    *found = NULL;
    DTF_TRY(find_listed(client, "/v1/runs", 0, run, found));
    return *found ? DTF_OK : find_listed(client, "/v1/cluster/runs", census_seconds, run, found);
}

dtf_status dtf_client_signal(dtf_client *client, const char *run, dtf_wish wish, json_t **summary) {
    DTF_AUTO_FREE char *folder = dtf_run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/signal", folder);
    json_auto_t *body = dtf_signal_request_write(&(dtf_signal_request){wish});
    return dtf_client_call(client, "POST", path, body, summary);
}

dtf_status dtf_client_placement(dtf_client *client, const char *run, json_t **placement) {
    DTF_AUTO_FREE char *folder = dtf_run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/placement", folder);
    dtf_status status = dtf_client_call(client, "GET", path, NULL, placement);
    if (!status || status->code != DTF_NOT_FOUND)
        return status;
    dtf_status_free(status);
    json_decrefp(placement);
    return DTF_OK;
}

dtf_recall_reply *dtf_client_recall_end(dtf_client *client, const char *run) {
    DTF_AUTO_FREE char *path = cluster_path(run, "end");
    json_auto_t *json = NULL;
    dtf_recall_reply *reply = NULL;
    dtf_status status = dtf_client_request(client, "GET", path, NULL, census_seconds, &json);
    dtf_status_free(status ? status : dtf_recall_reply_read(json, &reply));
    return reply;
}

bool dtf_client_cancel_on_tasks(dtf_client *client, const char *run) {
    DTF_AUTO_FREE char *path = cluster_path(run, "cancel");
    json_auto_t *json = NULL;
    DTF_AUTO_MESSAGE dtf_found_reply *reply = NULL;
    dtf_status status = dtf_client_call(client, "POST", path, NULL, &json);
    dtf_status_free(status ? status : dtf_found_reply_read(json, &reply));
    return reply && reply->found;
}
