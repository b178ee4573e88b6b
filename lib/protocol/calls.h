// The calls that a master makes to a task in a run: POST /v1/task/runs/ID/VERB.
#pragma once

#include "protocol/description.h"
#include "protocol/news.h"
#include "protocol/requests.h"

typedef enum {
    DTF_CALL_OPEN,
    DTF_CALL_DROP,
    DTF_CALL_RECALL,
    DTF_CALL_POLL,
    DTF_CALL_CLAIM,
    DTF_CALL_DATA,
    DTF_CALL_EXAMINE,
    DTF_CALL_HALT,
    DTF_CALL_REGISTER,
    DTF_CALL_CONNECT,
    DTF_CALL_INITIALIZE,
    DTF_CALL_RESTORE,
    DTF_CALL_PULL,
    DTF_CALL_KEEP,
    DTF_CALL_MARK,
    DTF_CALL_PROBE,
    DTF_CALL_SAVE,
    DTF_CALL_HISTOGRAMS,
    DTF_CALL_START,
    DTF_CALL_PAUSE,
    DTF_CALL_RECORD,
    DTF_CALL_COLLECT,
    DTF_CALL_DESCRIBE, // GET /v1/task, which is no run's
} dtf_verb;

enum { DTF_RUN_VERB_COUNT = DTF_CALL_DESCRIBE };

typedef struct {
    const char *verb;
    const dtf_message_type *request, *reply;
} dtf_call_form;

// By dtf_verb.
extern const dtf_call_form dtf_call_forms[];

// To free().
DTF_NEVER_NULL char *dtf_call_path(dtf_verb verb, const char *run);

static inline const char *dtf_call_method(dtf_verb verb) {
    return verb == DTF_CALL_DESCRIBE ? "GET" : "POST";
}

// A reply that cannot be read is DTF_FAILED.
DTF_MUST_USE dtf_status dtf_call_read_reply(dtf_verb verb, json_t *json, void **reply);
