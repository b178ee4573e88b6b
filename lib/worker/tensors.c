// Giving stored tensors their values, and copying them in and out.
#include "worker/state.h"

#include <string.h>

#include "checkpoint/checkpoint.h"
#include "ops/initializer.h"
#include "protocol/access.h"
#include "protocol/ranges.h"
#include "worker/tables.h"

enum { CHUNK_BYTES = 1 << 20 };

static dtf_status check_range(const dtf_task_run *run, const dtf_stored_tensor *tensor, int64_t offset,
                              int64_t length) {
    DTF_TRY(dtf_task_run_check_alive(run));
    if (offset < 0 || length < 0 || offset > dtf_spec_bytes(&tensor->declared.spec) - length)
        return dtf_invalid("those bytes lie outside \"%s\"", tensor->declared.key);
    return DTF_OK;
}

static dtf_status check_alive(void *run) {
    return dtf_task_run_check_alive(run);
}

dtf_go_ahead dtf_task_run_go_ahead(dtf_task_run *run) {
    return (dtf_go_ahead){check_alive, run};
}

dtf_status dtf_stored_read(dtf_task_run *run, const dtf_stored_tensor *tensor, int64_t offset, int64_t length,
                           void *out) {
    DTF_TRY(check_range(run, tensor, offset, length));
    return dtf_device_copy(tensor->device, run->worker->loop, DTF_TO_HOST, out, (char *)tensor->data + offset,
                           (size_t)length);
}

dtf_status dtf_stored_write(dtf_task_run *run, dtf_stored_tensor *tensor, int64_t offset, int64_t length,
                            const void *bytes) {
    DTF_TRY(check_range(run, tensor, offset, length));
    return dtf_device_copy(tensor->device, run->worker->loop, DTF_TO_DEVICE, (char *)tensor->data + offset, bytes,
                           (size_t)length);
}

dtf_status dtf_task_run_choose(dtf_task_run *run, int64_t generation, const json_t *tensors,
                               dtf_chosen_tensors *chosen) {
    pthread_mutex_lock(&run->control);
    dtf_status status = dtf_task_run_check_generation(run, generation);
    pthread_mutex_unlock(&run->control);
    DTF_TRY(status);
    DTF_AUTO_FREE dtf_indexes indexes = {0};
    DTF_TRY_IN(dtf_ranges_read(tensors, run->stored.count, &indexes), "stored tensors");
    DTF_EACH (index, &indexes)
        DTF_PUSH(chosen, run->stored.items[*index]);
    return DTF_OK;
}

// A call from an earlier attempt, read late by a task that was stopped, must not undo training.
static dtf_status choose_to_overwrite(dtf_task_run *run, int64_t generation, const json_t *tensors,
                                      dtf_chosen_tensors *chosen) {
    pthread_mutex_lock(&run->control);
    bool marked = run->notes;
    pthread_mutex_unlock(&run->control);
    if (marked)
        return dtf_fail(DTF_CANCELLED, "the variables of run %s are in use", run->id);
    return dtf_task_run_choose(run, generation, tensors, chosen);
}

typedef struct {
    dtf_initializer initializer;
    const dtf_stored *declared;
    int64_t first; // among the whole variable's elements
    char *out;
} filling;

static void fill_elements(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const filling *work = context;
    dtf_initializer_fill(&work->initializer, (uint64_t)work->declared->init_key, work->first + begin, end - begin,
                         work->out + begin * (int64_t)dtf_spec_item_size(&work->declared->spec));
}

// The host draws a GPU's values too, a run at a time, so they are the same bits on any device.
static dtf_status initialize_tensor(dtf_task_run *run, dtf_stored_tensor *tensor) {
    enum { ELEMENTS_A_THREAD = 1 << 18, ELEMENTS_A_RUN = 1 << 22 };
    if (dtf_stored_table(tensor)) {
        dtf_keyed_clear(dtf_stored_table(tensor), 0);
        return DTF_OK;
    }
    const dtf_stored *declared = &tensor->declared;
    const dtf_shape *shape = &declared->spec.shape;
    int64_t count = dtf_shape_count(shape), size = (int64_t)dtf_spec_item_size(&declared->spec);
    int64_t longest = tensor->device.gpu ? DTF_MIN(count, ELEMENTS_A_RUN) : count;
    DTF_AUTO_FREE char *staged = tensor->device.gpu ? dtf_calloc((size_t)longest, (size_t)size) : NULL;
    filling work = {.declared = declared, .out = staged ? staged : tensor->data};
    DTF_TRY(dtf_task_run_check_alive(run));
    DTF_TRY(dtf_initializer_parse(json_is_null(declared->init) ? NULL : declared->init, &declared->whole,
                                  &work.initializer));
    for (int64_t done = 0; done < count; done += longest) {
        int64_t length = DTF_MIN(count - done, longest);
        work.first = declared->first_row * dtf_shape_span(shape, 1, shape->rank) + done;
        dtf_parallel_for((dtf_team){run->worker->pool, run->worker->threads}, length, ELEMENTS_A_THREAD, fill_elements,
                         &work);
        if (staged)
            DTF_TRY(dtf_stored_write(run, tensor, done * size, length * size, staged));
    }
    return DTF_OK;
}

dtf_status dtf_call_initialize(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_tensors_request *request = message;
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    DTF_TRY(choose_to_overwrite(run, request->generation, request->tensors, &chosen));
    dtf_flush_denormals();
    DTF_EACH (tensor, &chosen)
        DTF_TRY(initialize_tensor(run, *tensor));
    return DTF_OK;
}

typedef struct {
    dtf_task_run *run;
    dtf_stored_tensor *tensor;
} restoring;

static dtf_status write_restored(void *context, int64_t offset, const void *bytes, size_t length) {
    const restoring *work = context;
    return dtf_stored_write(work->run, work->tensor, offset, (int64_t)length, bytes);
}

static dtf_status restore_table(dtf_task_run *run, const dtf_checkpoint *checkpoint, dtf_stored_tensor *tensor) {
    const dtf_stored *declared = &tensor->declared;
    const dtf_saved_table *saved = dtf_checkpoint_table(checkpoint, declared->name);
    if (!saved || saved->form.dim != declared->table.dim)
        return dtf_invalid("%s has no table \"%s\" of that dim", checkpoint->path, declared->name);
    return dtf_saved_table_restore(saved, dtf_stored_table(tensor), dtf_task_run_go_ahead(run));
}

// The master has decided whether the variable may have more rows than were saved.
static dtf_status restore_tensor(dtf_task_run *run, const dtf_checkpoint *checkpoint, dtf_stored_tensor *tensor) {
    if (dtf_stored_table(tensor))
        return restore_table(run, checkpoint, tensor);
    const dtf_stored *declared = &tensor->declared;
    const dtf_checkpoint_tensor *saved = dtf_checkpoint_find(checkpoint, declared->name);
    if (!saved || !dtf_spec_starts(&saved->spec, &declared->whole))
        return dtf_invalid("%s has no \"%s\" of %s", checkpoint->path, declared->name,
                           dtf_spec_text(&declared->whole).chars);
    int64_t rows = DTF_MIN(dtf_spec_rows(&declared->spec), dtf_spec_rows(&saved->spec) - declared->first_row);
    if (rows < dtf_spec_rows(&declared->spec))
        DTF_TRY(initialize_tensor(run, tensor));
    return rows <= 0 ? DTF_OK
                     : dtf_checkpoint_stream_rows(checkpoint, declared->name, declared->first_row, rows, write_restored,
                                                  &(restoring){run, tensor});
}

dtf_status dtf_call_restore(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_restore_request *request = message;
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    dtf_checkpoint *checkpoint = NULL;
    DTF_TRY(choose_to_overwrite(run, request->generation, request->tensors, &chosen));
    dtf_status status = dtf_checkpoint_open(request->path, &checkpoint);
    if (status) {
        // DTF_NOT_FOUND would say that the task has lost the run.
        status->code = status->code == DTF_NOT_FOUND ? DTF_FAILED : status->code;
        return status;
    }
    if (strcmp(checkpoint->checksum, request->checksum) != 0)
        status = dtf_fail(DTF_UNAVAILABLE, "%s is not the checkpoint that the master sees there", request->path);
    dtf_flush_denormals();
    for (size_t i = 0; !status && i < chosen.count; i++)
        status = restore_tensor(run, checkpoint, chosen.items[i]);
    dtf_checkpoint_close(checkpoint);
    return status;
}

static dtf_status pull_tensor(dtf_task_run *run, dtf_access *access, dtf_stored_tensor *tensor, void *chunk) {
    if (dtf_stored_table(tensor))
        return dtf_table_pull(access, tensor, dtf_task_run_go_ahead(run));
    const dtf_stored *declared = &tensor->declared;
    int64_t bytes = dtf_spec_bytes(&declared->spec);
    for (int64_t offset = 0; offset < bytes; offset += CHUNK_BYTES) {
        int64_t length = DTF_MIN(bytes - offset, CHUNK_BYTES);
        DTF_TRY(dtf_access_read(access, declared->container, declared->key, offset, length, chunk));
        DTF_TRY(dtf_stored_write(run, tensor, offset, length, chunk));
    }
    return DTF_OK;
}

dtf_status dtf_call_pull(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_pull_request *request = message;
    const double seconds_a_chunk = 10;
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    DTF_AUTO_FREE void *chunk = dtf_calloc(CHUNK_BYTES, 1);
    dtf_access *access = NULL;
    DTF_TRY(choose_to_overwrite(run, request->generation, request->tensors, &chosen));
    dtf_status status =
        dtf_access_open(request->address, run->worker->credentials, run->id, request->task, seconds_a_chunk, &access);
    for (size_t i = 0; !status && i < chosen.count; i++)
        status = pull_tensor(run, access, chosen.items[i], chunk);
    dtf_access_close(access);
    if (status && status->code == DTF_NOT_FOUND) // it is the other task that has lost the run
        status->code = DTF_UNAVAILABLE;
    return status;
}

static dtf_status keep_copy(dtf_task_run *run, dtf_stored_tensor *copy) {
    DTF_AUTO_FREE char *key = dtf_stored_state_key(&copy->declared);
    pthread_mutex_lock(&run->worker->lock);
    const dtf_stored_tensor *live = dtf_container_find(run->containers.items[0], key);
    pthread_mutex_unlock(&run->worker->lock);
    if (copy->declared.role != DTF_STORED_BEST || copy->device.gpu || !live ||
        !dtf_keyed_form_serves(&live->declared.table, &copy->declared.table))
        return dtf_invalid("\"%s\" is no copy of a variable in the host's memory", copy->declared.key);
    if (dtf_stored_table(copy))
        return dtf_table_copy_rows(dtf_stored_table(copy), dtf_stored_table(live), dtf_task_run_go_ahead(run));
    int64_t bytes = dtf_spec_bytes(&copy->declared.spec);
    for (int64_t offset = 0; offset < bytes; offset += CHUNK_BYTES)
        DTF_TRY(dtf_stored_read(run, live, offset, DTF_MIN(bytes - offset, CHUNK_BYTES), (char *)copy->data + offset));
    return DTF_OK;
}

dtf_status dtf_call_keep(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    const dtf_tensors_request *request = message;
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0};
    DTF_TRY(dtf_task_run_choose(run, request->generation, request->tensors, &chosen));
    DTF_EACH (copy, &chosen)
        DTF_TRY(keep_copy(run, *copy));
    return DTF_OK;
}
