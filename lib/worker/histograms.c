// Histograms of a task's variables, made while the steps go on.
#include "worker/state.h"

#include "base/clock.h"
#include "board/histogram.h"

// A larger variable is sampled, at the same places however it is cut among the tasks.
enum { STRETCHES = 256, STRETCH_ELEMENTS = 4096, SAMPLE_ELEMENTS = STRETCHES * STRETCH_ELEMENTS };

typedef struct {
    const dtf_stored_tensor *tensor;
    char *values;
    int64_t count;
} sample;

// A visit to the event loop may have to wait for a long kernel, so one copies many small variables.
typedef struct {
    dtf_task_run *run;
    DTF_VEC(sample) samples;
    int64_t step;
    double seconds; // of work, without the waits
    dtf_status status;
} visit;

static int64_t most_sampled(const dtf_stored_tensor *tensor) {
    int64_t count = dtf_shape_count(&tensor->declared.spec.shape);
    return tensor->declared.spec.dtype == DTF_STRING ? 0 : DTF_MIN(count, SAMPLE_ELEMENTS);
}

static dtf_status copy_sample(dtf_task_run *run, sample *out) {
    const dtf_declaration *declared = &out->tensor->declared;
    const dtf_shape *shape = &declared->spec.shape;
    int64_t whole = dtf_shape_count(&declared->whole.shape), size = (int64_t)dtf_spec_item_size(&declared->spec);
    int64_t first = declared->first_row * dtf_shape_span(shape, 1, shape->rank), end = first + dtf_shape_count(shape);
    int64_t stretches = whole > SAMPLE_ELEMENTS ? STRETCHES : 1, length = stretches > 1 ? STRETCH_ELEMENTS : whole;
    for (int64_t i = 0; i < stretches; i++) {
        int64_t start = i * (whole / stretches), from = DTF_MAX(start, first), to = DTF_MIN(start + length, end);
        if (from >= to)
            continue;
        DTF_TRY(dtf_stored_read(run, out->tensor, (from - first) * size, (to - from) * size,
                                out->values + out->count * size));
        out->count += to - from;
    }
    return DTF_OK;
}

static void copy_samples(void *context) {
    visit *work = context;
    double began = dtf_now();
    work->step = work->run->counter->step;
    DTF_EACH (each, &work->samples)
        if (!work->status && most_sampled(each->tensor) > 0)
            work->status = copy_sample(work->run, each);
    work->seconds += dtf_now() - began;
}

static dtf_status summarize(visit *work, json_t *histograms) {
    dtf_loop_call(work->run->worker->loop, copy_samples, work);
    double began = dtf_now();
    DTF_EACH (each, &work->samples) {
        const dtf_declaration *declared = &each->tensor->declared;
        dtf_histogram histogram = dtf_histogram_of(declared->spec.dtype, each->values, each->count);
        json_t *entry = dtf_histogram_to_json(&histogram);
        json_object_set_new(entry, "name", json_string(declared->name));
        json_array_append_new(histograms, entry);
        free(each->values);
    }
    work->samples.count = 0;
    work->seconds += dtf_now() - began;
    return work->status;
}

dtf_status dtf_call_histograms(dtf_task_run *run, json_t *body, json_t **reply) {
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, body);
    pthread_mutex_unlock(&run->control);
    DTF_TRY(status);
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    DTF_TRY(dtf_task_run_choose(run, body, &chosen));
    json_auto_t *histograms = json_array();
    visit work = {.run = run};
    for (size_t i = 0, elements = 0; i < chosen.count && !status; i++) {
        const dtf_stored_tensor *tensor = chosen.items[i];
        size_t count = (size_t)most_sampled(tensor);
        DTF_PUSH(&work.samples, (sample){tensor, dtf_calloc(count, dtf_spec_item_size(&tensor->declared.spec)), 0});
        elements += count;
        if (elements >= SAMPLE_ELEMENTS || i + 1 == chosen.count) {
            status = summarize(&work, histograms);
            elements = 0;
        }
    }
    free(work.samples.items);
    if (!status)
        *reply = json_pack("{s:I, s:f, s:O}", "step", (json_int_t)work.step, "seconds", work.seconds, "histograms",
                           histograms);
    return status;
}
