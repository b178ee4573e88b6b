#include "master/placement.h"

#include <math.h>
#include <zlib.h>

#include "base/headroom.h"
#include "lower/describe.h"

static const double MOST_BYTES_PACKED = 400e6;

void dtf_compiled_free(dtf_compiled *compiled) {
    if (!compiled)
        return;
    if (compiled->program)
        dtf_program_free(compiled->program);
    dtf_topology_free(&compiled->topology);
    free(compiled);
}

void dtf_kept_placement_init(dtf_kept_placement *kept) {
    *kept = (dtf_kept_placement){0};
    pthread_mutex_init(&kept->lock, NULL);
}

void dtf_kept_placement_destroy(dtf_kept_placement *kept) {
    dtf_compiled_free(kept->compiled);
    free(kept->packed.chars);
    pthread_mutex_destroy(&kept->lock);
}

void dtf_kept_placement_set(dtf_kept_placement *kept, dtf_compiled *compiled) {
    pthread_mutex_lock(&kept->lock);
    dtf_compiled_free(kept->compiled);
    kept->compiled = compiled;
    kept->described_bytes = compiled ? dtf_description_bytes(compiled->program) : 0;
    pthread_mutex_unlock(&kept->lock);
}

static int append(const char *bytes, size_t length, void *text) {
    dtf_text_append(text, bytes, length);
    return 0;
}

static void pack(dtf_kept_placement *kept, const dtf_program *program) {
    DTF_AUTO_FREE dtf_text text = {0};
    json_t *description = dtf_program_describe(program, DTF_DESCRIBE_ALL);
    json_dump_callback(description, append, &text, JSON_COMPACT);
    json_decref(description);
    uLongf length = compressBound(text.length);
    DTF_AUTO_FREE Bytef *packed = dtf_calloc(length, 1);
    if (compress2(packed, &length, (const Bytef *)text.chars, text.length, Z_BEST_SPEED) != Z_OK)
        return;
    dtf_text_append(&kept->packed, (const char *)packed, length);
    kept->unpacked_bytes = text.length;
}

void dtf_kept_placement_pack(dtf_kept_placement *kept) {
    pthread_mutex_lock(&kept->lock);
    if (kept->compiled && kept->described_bytes <= fmin(MOST_BYTES_PACKED, dtf_headroom()))
        pack(kept, kept->compiled->program);
    else
        kept->described_bytes = 0;
    dtf_compiled_free(kept->compiled);
    kept->compiled = NULL;
    pthread_mutex_unlock(&kept->lock);
}

static json_t *unpack(const dtf_kept_placement *kept) {
    uLongf length = kept->unpacked_bytes;
    DTF_AUTO_FREE Bytef *text = dtf_calloc(length, 1);
    bool whole = uncompress(text, &length, (const Bytef *)kept->packed.chars, kept->packed.length) == Z_OK;
    return whole ? json_loadb((const char *)text, length, 0, NULL) : NULL;
}

dtf_status dtf_kept_placement_describe(dtf_kept_placement *kept, json_t **placement) {
    *placement = NULL;
    pthread_mutex_lock(&kept->lock);
    dtf_status status = dtf_check_headroom(kept->described_bytes, "describing the placement");
    if (!status && kept->compiled)
        *placement = dtf_program_describe(kept->compiled->program, DTF_DESCRIBE_ALL);
    else if (!status && kept->packed.length)
        *placement = unpack(kept);
    pthread_mutex_unlock(&kept->lock);
    return status;
}

json_t *dtf_kept_placement_tasks(dtf_kept_placement *kept) {
    json_t *tasks = json_array();
    pthread_mutex_lock(&kept->lock);
    for (size_t i = 0; kept->compiled && i < kept->compiled->topology.tasks.count; i++)
        if (kept->compiled->program->tasks[i].takes_part)
            json_array_append_new(tasks, json_pack("{s:s, s:s}", "name", kept->compiled->topology.tasks.items[i].name,
                                                   "address", kept->compiled->topology.tasks.items[i].address));
    pthread_mutex_unlock(&kept->lock);
    return tasks;
}
