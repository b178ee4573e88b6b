// Histograms of a task's variables, made while the steps go on.
#include "worker/state.h"

#include "base/clock.h"
#include "board/histogram.h"
#include "exec/device.h"
#include "worker/tables.h"

// A larger variable is sampled, at the same places however it is cut among the tasks.
enum { SAMPLE_BYTES = DTF_GATHER_BYTES, STRETCHES = 256 };

typedef struct {
    const dtf_stored_tensor *tensor;
    size_t bytes;
} sample;

// A copy may have to wait for a whole step, so one takes the samples of many small variables.
typedef struct {
    DTF_VEC(sample) samples;
    DTF_VEC(dtf_device_span) spans;
    size_t bytes;
} batch;

static void add_sample(batch *work, const dtf_stored_tensor *tensor) {
    const dtf_stored *declared = &tensor->declared;
    int64_t size = (int64_t)dtf_spec_item_size(&declared->spec), whole = dtf_spec_bytes(&declared->whole);
    int64_t first = declared->first_row * dtf_spec_row_bytes(&declared->spec);
    int64_t end = first + dtf_spec_bytes(&declared->spec), stretches = whole > SAMPLE_BYTES ? STRETCHES : 1;
    sample taken = {tensor, 0};
    for (int64_t i = 0; i < stretches; i++) {
        int64_t start = i * (whole / size / stretches) * size;
        int64_t from = DTF_MAX(start, first), to = DTF_MIN(start + SAMPLE_BYTES / stretches, end);
        if (from >= to)
            continue;
        DTF_PUSH(&work->spans, (dtf_device_span){(const char *)tensor->data + (from - first), (size_t)(to - from)});
        taken.bytes += (size_t)(to - from);
    }
    DTF_PUSH(&work->samples, taken);
    work->bytes += taken.bytes;
}

// Samples of one dtype stay aligned when they are laid end to end.
static bool has_room(const batch *work, const dtf_stored_tensor *tensor) {
    const dtf_stored_tensor *first = work->samples.items[0].tensor;
    return first->declared.device == tensor->declared.device &&
           first->declared.spec.dtype == tensor->declared.spec.dtype &&
           (int64_t)work->bytes + dtf_spec_bytes(&tensor->declared.spec) <= DTF_GATHER_BYTES;
}

static dtf_status count_batch(dtf_task_run *run, batch *work, dtf_histograms_reply *reply) {
    DTF_TRY(dtf_task_run_check_alive(run));
    DTF_AUTO_FREE char *copy = dtf_calloc(work->bytes, 1);
    DTF_TRY(dtf_device_gather(work->samples.items[0].tensor->device, run->worker->loop, work->spans.items,
                              work->spans.count, copy));
    double began = dtf_now();
    const char *values = copy;
    DTF_EACH (each, &work->samples) {
        const dtf_stored *declared = &each->tensor->declared;
        int64_t count = (int64_t)(each->bytes / dtf_spec_item_size(&declared->spec));
        dtf_histogram histogram = dtf_histogram_of(declared->spec.dtype, values, count);
        DTF_PUSH(&reply->histograms, (dtf_named_histogram){declared->name, dtf_histogram_to_json(&histogram)});
        values += each->bytes;
    }
    reply->seconds += dtf_now() - began;
    work->samples.count = work->spans.count = work->bytes = 0;
    return DTF_OK;
}

static void count_table(const dtf_stored_tensor *tensor, dtf_histograms_reply *reply) {
    double began = dtf_now();
    int64_t count = 0;
    DTF_AUTO_FREE float *values = dtf_table_sample(dtf_stored_table(tensor), SAMPLE_BYTES / sizeof *values, &count);
    dtf_histogram histogram = dtf_histogram_of(DTF_FLOAT32, values, count);
    DTF_PUSH(&reply->histograms, (dtf_named_histogram){tensor->declared.name, dtf_histogram_to_json(&histogram)});
    reply->seconds += dtf_now() - began;
}

static dtf_status count_all(dtf_task_run *run, const dtf_chosen_tensors *chosen, batch *work,
                            dtf_histograms_reply *reply) {
    DTF_EACH (tensor, chosen) {
        if (dtf_stored_table(*tensor))
            count_table(*tensor, reply);
        if (dtf_stored_table(*tensor) || (*tensor)->declared.spec.dtype == DTF_STRING)
            continue;
        if (work->samples.count && !has_room(work, *tensor))
            DTF_TRY(count_batch(run, work, reply));
        add_sample(work, *tensor);
    }
    return work->samples.count ? count_batch(run, work, reply) : DTF_OK;
}

dtf_status dtf_call_histograms(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_tensors_request *request = message;
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    DTF_TRY(dtf_task_run_choose(run, request->generation, request->tensors, &chosen));
    dtf_histograms_reply counted = {.step = run->counter->step};
    batch work = {0};
    dtf_status status = count_all(run, &chosen, &work, &counted);
    free(work.samples.items);
    free(work.spans.items);
    if (!status)
        *reply = dtf_histograms_reply_write(&counted);
    DTF_EACH (each, &counted.histograms)
        json_decref(each->histogram);
    free(counted.histograms.items);
    return status;
}
