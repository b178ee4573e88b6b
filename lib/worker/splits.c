// Opening a run's data on a task.
#include "worker/state.h"

#include <inttypes.h>

void dtf_open_split_free(dtf_open_split *split) {
    if (split->data.dataset)
        dtf_dataset_close(split->data.dataset);
    json_decref(split->request);
    free(split->data.columns.items);
    free(split);
}

static dtf_open_split *newest(const dtf_task_run *run, dtf_split split) {
    dtf_open_split *found = NULL;
    DTF_EACH (each, &run->splits)
        if ((*each)->split == split)
            found = *each;
    return found;
}

const dtf_split_data *dtf_task_run_split(const dtf_task_run *run, dtf_split split) {
    const dtf_open_split *found = newest(run, split);
    return found ? &found->data : NULL;
}

static void tell_progress(void *context, const char *file, int64_t done, int64_t total) {
    json_t *progress =
        json_pack("{s:o, s:I, s:I}", "file", dtf_json_text(file), "done", (json_int_t)done, "total", (json_int_t)total);
    dtf_outbox_tell(context, "progress", progress, false);
}

static dtf_status open_split(dtf_task_run *run, dtf_open_split *split) {
    dtf_data_options options = {
        .data_dir = json_string_value(json_object_get(split->request, "data_dir")),
        .cache_dir = json_string_value(json_object_get(split->request, "cache_dir")),
        // One task of a host decodes while the others wait, so it may use all the cores.
        .team = {run->worker->pool, dtf_core_count()},
        .progress = tell_progress,
        .progress_context = &run->outbox,
        .cancel = &run->dropped,
    };
    DTF_TRY(dtf_dataset_open_json(json_object_get(split->request, "columns"), &options, &split->data.dataset));
    for (int i = 0; i < dtf_dataset_column_count(split->data.dataset); i++)
        DTF_PUSH(&split->data.columns, *dtf_dataset_spec(split->data.dataset, i));
    return DTF_OK;
}

static json_t *summarize(const dtf_split_data *data) {
    json_t *shapes = json_array();
    DTF_EACH (column, &data->columns)
        json_array_append_new(shapes, dtf_shape_to_json(&column->shape));
    return json_pack("{s:I, s:o, s:o, s:o}", "examples", (json_int_t)dtf_dataset_size(data->dataset), "fingerprint",
                     json_sprintf("%016" PRIx64, dtf_dataset_fingerprint(data->dataset)), "shapes", shapes, "notes",
                     dtf_dataset_notes(data->dataset));
}

dtf_status dtf_call_data(dtf_task_run *run, json_t *body, json_t **reply) {
    int which = 0;
    DTF_TRY_IN(dtf_parse_choice(json_object_get(body, "split"), dtf_split_names, &which), "\"split\"");
    dtf_open_split *split = newest(run, (dtf_split)which);
    if (!split || !json_equal(split->request, body)) {
        split = DTF_NEW(dtf_open_split);
        split->split = (dtf_split)which;
        split->request = json_deep_copy(body);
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
