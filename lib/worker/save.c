// Writing a task's shard of a checkpoint. A large one is copied first, if memory allows, so that training can go on
// while the disk works. A table's changes go straight to their file, and only the wait for the disk comes later.
#include "worker/state.h"

#include <string.h>

#include "base/machine.h"
#include "base/thread.h"
#include "checkpoint/folder.h"
#include "checkpoint/shard.h"
#include "checkpoint/table_write.h"

// Below this a shard is written in about the time that a step takes to start again.
enum { SMALLEST_BACKGROUND_BYTES = 16 << 20, COPY_BYTES = 4 << 20 };

struct dtf_shard_writer {
    dtf_task_run *run;
    char *staging;
    int shard;
    dtf_chosen_tensors tensors; // without the tables
    dtf_tables_writer *tables;
    json_t *summary; // once the shard is written
    dtf_checkpoint_piece *pieces;
    dtf_arena names;

    char *copy;      // of all the tensors, or NULL
    int64_t *starts; // of each in the copy, and then its end
    pthread_t thread;
};

static void free_writer(dtf_shard_writer *writer) {
    dtf_tables_writer_free(writer->tables);
    json_decref(writer->summary);
    dtf_host_free(writer->copy, writer->copy ? (size_t)writer->starts[writer->tensors.count] : 0);
    dtf_arena_free(&writer->names);
    free(writer->tensors.items);
    free(writer->pieces);
    free(writer->starts);
    free(writer);
}

void dtf_task_run_finish_saving(dtf_task_run *run) {
    if (!run->writer)
        return;
    pthread_join(run->writer->thread, NULL);
    free_writer(run->writer);
    run->writer = NULL;
}

static dtf_status write_tables(dtf_shard_writer *writer, const dtf_chosen_tensors *chosen, const dtf_map *is_frozen) {
    DTF_EACH (each, chosen) {
        const dtf_stored *declared = &(*each)->declared;
        if (dtf_stored_is_table(declared))
            DTF_TRY(dtf_tables_writer_add(writer->tables, declared->name, dtf_stored_table(*each),
                                          dtf_map_get(is_frozen, declared->key), dtf_task_run_go_ahead(writer->run)));
    }
    return DTF_OK;
}

// The names are copied, since a later generation may drop the tensors.
static void describe_pieces(dtf_shard_writer *writer, const dtf_chosen_tensors *chosen, const dtf_map *is_frozen) {
    DTF_EACH (tensor, chosen)
        if (!dtf_stored_table(*tensor))
            DTF_PUSH(&writer->tensors, *tensor);
    writer->pieces = DTF_NEW_ARRAY(dtf_checkpoint_piece, writer->tensors.count);
    writer->starts = DTF_NEW_ARRAY(int64_t, writer->tensors.count + 1);
    for (size_t i = 0; i < writer->tensors.count; i++) {
        const dtf_stored *declared = &writer->tensors.items[i]->declared;
        writer->pieces[i] = (dtf_checkpoint_piece){dtf_arena_strdup(&writer->names, declared->name),
                                                   dtf_arena_strdup(&writer->names, declared->variable),
                                                   dtf_arena_strdup(&writer->names, declared->slot),
                                                   declared->whole,
                                                   declared->first_row,
                                                   dtf_spec_rows(&declared->spec),
                                                   dtf_map_get(is_frozen, declared->key) != NULL};
        writer->starts[i + 1] = writer->starts[i] + dtf_spec_bytes(&declared->spec);
    }
}

static dtf_status read_live(void *context, size_t piece, int64_t offset, size_t length, void *out) {
    const dtf_shard_writer *writer = context;
    return dtf_stored_read(writer->run, writer->tensors.items[piece], offset, (int64_t)length, out);
}

static dtf_status read_copy(void *context, size_t piece, int64_t offset, size_t length, void *out) {
    const dtf_shard_writer *writer = context;
    memcpy(out, writer->copy + writer->starts[piece] + offset, length);
    return dtf_task_run_check_alive(writer->run);
}

static dtf_status write_shard(dtf_shard_writer *writer) {
    return dtf_checkpoint_write_shard(writer->staging, writer->shard, writer->pieces, writer->tensors.count,
                                      writer->copy ? read_copy : read_live, writer, &writer->summary);
}

static dtf_status finish_writing(dtf_shard_writer *writer) {
    if (!writer->summary)
        DTF_TRY(write_shard(writer));
    return dtf_tables_writer_finish(writer->tables, writer->summary);
}

static void *write_in_background(void *context) {
    dtf_shard_writer *writer = context;
    dtf_status status = finish_writing(writer);
    dtf_host_free(writer->copy, (size_t)writer->starts[writer->tensors.count]);
    writer->copy = NULL;
    dtf_outbox_post(&writer->run->outbox, DTF_NEWS_SAVED,
                    &(dtf_shard_result){writer->staging, status ? NULL : writer->summary, status});
    dtf_status_free(status);
    return NULL;
}

// Other tasks of this host are about to ask for room too, so one takes at most a quarter of what is free.
static dtf_status copy_if_worthwhile(dtf_shard_writer *writer) {
    int64_t bytes = writer->starts[writer->tensors.count];
    if (bytes >= SMALLEST_BACKGROUND_BYTES && bytes <= dtf_machine_memory().available / 4)
        writer->copy = dtf_host_alloc((size_t)bytes);
    for (size_t i = 0; writer->copy && i < writer->tensors.count; i++)
        for (int64_t at = writer->starts[i]; at < writer->starts[i + 1]; at += COPY_BYTES)
            DTF_TRY(read_live(writer, i, at - writer->starts[i],
                              (size_t)DTF_MIN(writer->starts[i + 1] - at, COPY_BYTES), writer->copy + at));
    return DTF_OK;
}

static dtf_status save(dtf_shard_writer *writer, const dtf_save_request *request, dtf_shard_result *result) {
    DTF_AUTO_FREE dtf_chosen_tensors chosen = {0}, frozen = {0};
    DTF_TRY(dtf_task_run_choose(writer->run, request->generation, request->tensors, &chosen));
    if (request->frozen)
        DTF_TRY(dtf_task_run_choose(writer->run, request->generation, request->frozen, &frozen));
    DTF_CLEANUP(dtf_map_free) dtf_map is_frozen = {0};
    DTF_EACH (tensor, &frozen)
        dtf_map_put(&is_frozen, (*tensor)->declared.key, *tensor);
    describe_pieces(writer, &chosen, &is_frozen);
    result->error = write_tables(writer, &chosen, &is_frozen);
    if (!result->error && request->background)
        DTF_TRY(copy_if_worthwhile(writer));
    if (!result->error && !writer->copy)
        result->error = write_shard(writer);
    if (result->error)
        return DTF_OK;
    if (!writer->copy &&
        (!request->background || dtf_tables_writer_bytes(writer->tables) < SMALLEST_BACKGROUND_BYTES)) {
        result->error = finish_writing(writer);
        result->summary = result->error ? NULL : json_incref(writer->summary);
        return DTF_OK;
    }
    DTF_TRY(dtf_thread_start(&writer->thread, "dtf-save", write_in_background, writer));
    writer->run->writer = writer;
    return DTF_OK;
}

dtf_status dtf_call_save(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_save_request *request = message;
    dtf_task_run_finish_saving(run);
    dtf_shard_writer *writer = DTF_NEW(dtf_shard_writer);
    writer->run = run;
    writer->staging = dtf_arena_strdup(&writer->names, request->staging);
    writer->tables = dtf_tables_writer_new(request->staging);
    writer->shard = (int)request->shard;
    dtf_shard_result result = {.staging = request->staging};
    dtf_status status = save(writer, request, &result);
    if (run->writer != writer)
        free_writer(writer);
    status = status ? status : dtf_task_run_check_alive(run);
    if (!status)
        *reply = dtf_shard_result_write(&result);
    json_decref(result.summary);
    dtf_status_free(result.error);
    return status;
}

dtf_status dtf_call_probe(dtf_task_run *run, const void *message, json_t **reply) {
    (void)run, (void)reply;
    const dtf_probe_request *request = message;
    return dtf_checkpoint_probe(request->dir, request->marker);
}
