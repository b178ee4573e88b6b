// What a client asks of its master about a run that it knows by id.
#pragma once

#include "client/client.h"
#include "protocol/requests.h"
#include "protocol/runs.h"

// To free().
char *dtf_run_path(const char *run);

// A message, or NULL if the cluster lists no such run. It may lack a master if that is this client's.
DTF_MUST_USE dtf_status dtf_client_find_run(dtf_client *client, const char *run, dtf_run_summary **found);

// Gives the run's entry in the list of runs. `summary` may be NULL.
DTF_MUST_USE dtf_status dtf_client_signal(dtf_client *client, const char *run, dtf_wish wish, json_t **summary);

// NULL if the master has none to give.
DTF_MUST_USE dtf_status dtf_client_placement(dtf_client *client, const char *run, json_t **placement);

// A detached run's tasks remember its end, which its master may not have lived to tell. A message, or NULL.
dtf_recall_reply *dtf_client_recall_end(dtf_client *client, const char *run);

// The tasks drop the run, and refuse it to any master that would take it over. False if none had it.
bool dtf_client_cancel_on_tasks(dtf_client *client, const char *run);
