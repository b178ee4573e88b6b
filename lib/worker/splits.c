// Opening a run's data on a task.
#include "worker/state.h"

#include <inttypes.h>

#include "data/batch.h"
#include "data/coding.h"

void dtf_open_split_free(dtf_open_split *split) {
    if (split->data.dataset)
        dtf_dataset_close(split->data.dataset);
    dtf_message_free(split->request);
    free(split->data.columns.items);
    free(split);
}

static dtf_open_split *newest(const dtf_task_run *run, dtf_split split) {
    dtf_open_split *found = NULL;
    DTF_EACH (each, &run->splits)
        if ((*each)->request->split == split)
            found = *each;
    return found;
}

const dtf_split_data *dtf_task_run_split(const dtf_task_run *run, dtf_split split) {
    const dtf_open_split *found = newest(run, split);
    return found ? &found->data : NULL;
}

static void tell_progress(void *context, const char *file, int64_t done, int64_t total) {
    dtf_outbox_post(context, DTF_NEWS_DECODING, &(dtf_decoding_progress){file, done, total});
}

static dtf_status open_split(dtf_task_run *run, dtf_open_split *split) {
    dtf_data_options options = {
        .data_dir = split->request->data_dir,
        .cache_dir = split->request->cache_dir,
        // One task of a host decodes while the others wait, so it may use all the cores.
        .team = {run->worker->pool, dtf_core_count()},
        .progress = tell_progress,
        .progress_context = &run->outbox,
        .cancel = &run->dropped,
    };
    DTF_TRY(dtf_dataset_open_json(split->request->columns, &options, &split->data.dataset));
    for (int i = 0; i < dtf_dataset_column_count(split->data.dataset); i++)
        DTF_PUSH(&split->data.columns, *dtf_dataset_spec(split->data.dataset, i));
    return DTF_OK;
}

static json_t *summarize(const dtf_split_data *data) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena texts = {0};
    json_auto_t *notes = dtf_dataset_notes(data->dataset);
    json_auto_t *coding = dtf_dataset_coding_entries(data->dataset);
    dtf_data_reply reply = {.examples = dtf_dataset_size(data->dataset), .coding = coding};
    for (size_t i = 0; i < json_array_size(notes); i++)
        DTF_PUSH(&reply.notes, json_string_value(json_array_get(notes, i)));
    for (size_t i = 0; i < data->columns.count; i++)
        DTF_PUSH(&reply.columns,
                 (dtf_column_summary){
                     dtf_spec_to_json(&data->columns.items[i]),
                     dtf_arena_format(&texts, "%016" PRIx64, dtf_dataset_column_fingerprint(data->dataset, (int)i)),
                     dtf_dataset_shortest_list(data->dataset, (int)i)});
    json_t *json = dtf_data_reply_write(&reply);
    DTF_EACH (column, &reply.columns)
        json_decref(column->spec);
    free(reply.columns.items);
    free(reply.notes.items);
    return json;
}

dtf_status dtf_call_data(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_data_request *request = message;
    dtf_open_split *split = newest(run, request->split);
    if (!split || !json_equal(dtf_message_json(split->request), dtf_message_json(request))) {
        split = DTF_NEW(dtf_open_split);
        split->request = dtf_message_copy(&dtf_data_request_type, request);
        dtf_status status = open_split(run, split);
        if (status) {
            dtf_open_split_free(split);
            return status;
        }
        DTF_PUSH(&run->splits, split);
    }
    *reply = summarize(&split->data);
    return DTF_OK;
}

dtf_status dtf_call_examine(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_examine_request *request = message;
    const dtf_split_data *data = dtf_task_run_split(run, request->split);
    if (!data)
        return dtf_invalid("%s does not read data.%s", run->worker->name, dtf_split_names[request->split]);
    DTF_AUTO_FREE char *finding = dtf_dataset_explain(data->dataset, (dtf_order){request->shuffle, request->seed},
                                                      request->first, request->count);
    *reply = dtf_examine_reply_write(&(dtf_examine_reply){finding});
    return DTF_OK;
}
