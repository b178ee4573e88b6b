// Every control message, and a sample of each.
#pragma once

#include "protocol/calls.h"
#include "protocol/events.h"
#include "protocol/launch.h"
#include "protocol/runs.h"
#include "protocol/submission.h"

static const dtf_message_type *const all_messages[] = {
    &dtf_submission_type,
    &dtf_run_id_type,
    &dtf_run_summary_type,
    &dtf_run_list_type,
    &dtf_event_page_type,
    &dtf_signal_request_type,
    &dtf_transfer_reply_type,
    &dtf_sample_reply_type,
    &dtf_join_request_type,
    &dtf_join_reply_type,
    &dtf_started_task_type,
    &dtf_start_event_type,
    &dtf_step_event_type,
    &dtf_checkpoint_event_type,
    &dtf_recovered_event_type,
    &dtf_eval_event_type,
    &dtf_best_event_type,
    &dtf_note_event_type,
    &dtf_progress_event_type,
    &dtf_trace_event_type,
    &dtf_graph_event_type,
    &dtf_histograms_event_type,
    &dtf_listed_piece_type,
    &dtf_listed_tensor_type,
    &dtf_transfer_event_type,
    &dtf_end_event_type,
    &dtf_origin_type,
    &dtf_offsets_type,
    &dtf_notes_type,
    &dtf_memory_description_type,
    &dtf_stored_description_type,
    &dtf_table_description_type,
    &dtf_container_description_type,
    &dtf_run_description_type,
    &dtf_task_description_type,
    &dtf_variable_list_type,
    &dtf_reset_request_type,
    &dtf_found_reply_type,
    &dtf_open_request_type,
    &dtf_open_reply_type,
    &dtf_drop_request_type,
    &dtf_recall_reply_type,
    &dtf_claim_request_type,
    &dtf_claim_reply_type,
    &dtf_data_request_type,
    &dtf_column_summary_type,
    &dtf_data_reply_type,
    &dtf_examine_request_type,
    &dtf_examine_reply_type,
    &dtf_halt_request_type,
    &dtf_halt_reply_type,
    &dtf_task_address_type,
    &dtf_task_device_type,
    &dtf_task_config_type,
    &dtf_register_request_type,
    &dtf_register_reply_type,
    &dtf_connect_request_type,
    &dtf_stream_hello_type,
    &dtf_tensors_request_type,
    &dtf_restore_request_type,
    &dtf_pull_request_type,
    &dtf_mark_request_type,
    &dtf_probe_request_type,
    &dtf_save_request_type,
    &dtf_named_histogram_type,
    &dtf_histograms_reply_type,
    &dtf_start_request_type,
    &dtf_record_request_type,
    &dtf_tape_cursor_type,
    &dtf_tape_reply_type,
    &dtf_poll_request_type,
    &dtf_staleness_type,
    &dtf_step_report_type,
    &dtf_range_end_type,
    &dtf_step_failure_type,
    &dtf_step_wait_type,
    &dtf_quiet_link_type,
    &dtf_quiet_links_type,
    &dtf_decoding_progress_type,
    &dtf_shard_result_type,
    &dtf_news_type,
    &dtf_rank_entry_type,
    &dtf_rank_request_type,
    &dtf_rank_list_type,
    &dtf_verdict_request_type,
    &dtf_chief_ending_type,
    &dtf_verdict_reply_type,
};

static inline json_t *sample_message(const dtf_message_type *type);

// It differs from the key's fallback, so that it is written again.
static inline json_t *sample_value(const dtf_key *key) {
    switch (key->kind) {
    case DTF_KEY_BOOL:
        return json_true();
    case DTF_KEY_INT:
        return json_integer(7);
    case DTF_KEY_REAL:
        return json_real(1);
    case DTF_KEY_MEASURE:
        return json_string("-inf");
    case DTF_KEY_TEXT:
        return json_string("text");
    case DTF_KEY_TEXTS:
        return json_pack("[s, s]", "one", "two");
    case DTF_KEY_CHOICE:
        return json_string(key->choices[1]);
    case DTF_KEY_ERROR:
        return json_pack("{s:s, s:s}", "code", "denied", "message", "no");
    case DTF_KEY_JSON:
        return key->json_types ? json_array() : json_object();
    case DTF_KEY_NESTED:
        return sample_message(key->of);
    case DTF_KEY_LIST:
        return json_pack("[o, o]", sample_message(key->of), sample_message(key->of));
    default:
        return json_pack("{s:o, s:o}", "one", sample_message(key->of), "two", sample_message(key->of));
    }
}

// With every key.
static inline json_t *sample_message(const dtf_message_type *type) {
    json_t *json = json_pack("{s:s*}", "event", type->event);
    for (const dtf_key *key = type->keys; key->name; key++)
        json_object_set_new(json, key->name, sample_value(key));
    return json;
}
