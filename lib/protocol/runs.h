// The rest of what clients, joining workers and a launcher's copies say to a master, and its answers.
#pragma once

#include "protocol/enums.h"
#include "protocol/message.h"

typedef struct {
    const char *run;
} dtf_run_id;
DTF_MESSAGE(dtf_run_id)

// Of an orphan, only `run`, `state`, `detached` and `master` are known.
typedef struct {
    const char *run, *graph_name, *action;
    dtf_run_state state;
    const char *mode;
    int64_t step, steps; // -1 if they are not known
    bool detached;
    const char *checkpoint_dir;
    const char *master; // only in a cluster's list
} dtf_run_summary;
DTF_MESSAGE(dtf_run_summary)

typedef struct {
    DTF_VEC(dtf_run_summary) runs;
} dtf_run_list;
DTF_MESSAGE(dtf_run_list)

typedef struct {
    json_t *events;
    int64_t next;
    const char *incarnation; // new whenever a master takes the run, and numbers its events from 0 again
} dtf_event_page;
DTF_MESSAGE(dtf_event_page)

typedef enum { DTF_WISH_SAVE, DTF_WISH_STOP, DTF_WISH_CANCEL, DTF_WISH_SUMMARIZE } dtf_wish;

typedef struct {
    dtf_wish action;
} dtf_signal_request;
DTF_MESSAGE(dtf_signal_request)

typedef struct {
    int64_t request;
    dtf_status error;
} dtf_transfer_reply;
DTF_MESSAGE(dtf_transfer_reply)

typedef struct {
    const char *run;
    json_t *pieces; // for trace/
    dtf_texts silent;
} dtf_sample_reply;
DTF_MESSAGE(dtf_sample_reply)

typedef struct {
    const char *address;
    int64_t index; // -1 for a worker that has none yet
} dtf_join_request;
DTF_MESSAGE(dtf_join_request)

typedef struct {
    const char *job;
    int64_t index;
    json_t *cluster;
} dtf_join_reply;
DTF_MESSAGE(dtf_join_reply)
