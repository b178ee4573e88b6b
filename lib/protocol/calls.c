#include "protocol/calls.h"

#include "base/text.h"

#define NOTHING (&dtf_empty_message_type)

const dtf_call_form dtf_call_forms[] = {
    [DTF_CALL_OPEN] = {"open", &dtf_open_request_type, &dtf_open_reply_type},
    [DTF_CALL_DROP] = {"drop", &dtf_drop_request_type, &dtf_found_reply_type},
    [DTF_CALL_RECALL] = {"recall", NOTHING, &dtf_recall_reply_type},
    [DTF_CALL_POLL] = {"poll", &dtf_poll_request_type, &dtf_news_type},
    [DTF_CALL_CLAIM] = {"claim", &dtf_claim_request_type, &dtf_claim_reply_type},
    [DTF_CALL_DATA] = {"data", &dtf_data_request_type, &dtf_data_reply_type},
    [DTF_CALL_EXAMINE] = {"examine", &dtf_examine_request_type, &dtf_examine_reply_type},
    [DTF_CALL_HALT] = {"halt", &dtf_halt_request_type, &dtf_halt_reply_type},
    [DTF_CALL_REGISTER] = {"register", &dtf_register_request_type, &dtf_register_reply_type},
    [DTF_CALL_CONNECT] = {"connect", &dtf_connect_request_type, NOTHING},
    [DTF_CALL_INITIALIZE] = {"initialize", &dtf_tensors_request_type, NOTHING},
    [DTF_CALL_RESTORE] = {"restore", &dtf_restore_request_type, NOTHING},
    [DTF_CALL_PULL] = {"pull", &dtf_pull_request_type, NOTHING},
    [DTF_CALL_KEEP] = {"keep", &dtf_tensors_request_type, NOTHING},
    [DTF_CALL_MARK] = {"mark", &dtf_mark_request_type, NOTHING},
    [DTF_CALL_PROBE] = {"probe", &dtf_probe_request_type, NOTHING},
    [DTF_CALL_SAVE] = {"save", &dtf_save_request_type, &dtf_shard_result_type},
    [DTF_CALL_HISTOGRAMS] = {"histograms", &dtf_tensors_request_type, &dtf_histograms_reply_type},
    [DTF_CALL_START] = {"start", &dtf_start_request_type, NOTHING},
    [DTF_CALL_PAUSE] = {"pause", NOTHING, NOTHING},
    [DTF_CALL_RECORD] = {"record", &dtf_record_request_type, NOTHING},
    [DTF_CALL_COLLECT] = {"collect", &dtf_tape_cursor_type, &dtf_tape_reply_type},
    [DTF_CALL_DESCRIBE] = {"describe", NOTHING, &dtf_task_description_type},
};

char *dtf_call_path(dtf_verb verb, const char *run) {
    return verb == DTF_CALL_DESCRIBE ? dtf_strdup("/v1/task")
                                     : dtf_format("/v1/task/runs/%s/%s", run, dtf_call_forms[verb].verb);
}

dtf_status dtf_call_read_reply(dtf_verb verb, json_t *json, void **reply) {
    dtf_status status = dtf_message_read(dtf_call_forms[verb].reply, json, reply);
    if (status)
        status->code = DTF_FAILED;
    return dtf_context(status, "the reply to \"%s\"", dtf_call_forms[verb].verb);
}
