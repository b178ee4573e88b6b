#include "client/init.h"

#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "checkpoint/checkpoint.h"
#include "client/renames.h"
#include "formats/safetensors.h"

enum { MOST_NAMES_LISTED = 40 };

// Exactly one of `file` and `checkpoint` is set.
struct dtf_init {
    const char *path;
    const dtf_job *job;
    dtf_safetensors *file;
    dtf_checkpoint *checkpoint;
    const char **names; // of its tensors, as the graph knows them
    dtf_map own_names;  // from those to the file's
    dtf_arena arena;
};

typedef DTF_VEC(const char *) name_list;

static size_t name_count(const dtf_init *init) {
    return init->file ? init->file->count : init->checkpoint->tensor_count;
}

static dtf_status name_tensors(dtf_init *init, const char *const *renames, size_t rename_count) {
    size_t count = name_count(init);
    DTF_AUTO_FREE const char **own = DTF_NEW_ARRAY(const char *, count);
    for (size_t i = 0; i < count; i++)
        own[i] = init->file ? init->file->entries[i].name : init->checkpoint->tensors[i].key;
    init->names = DTF_NEW_ARRAY(const char *, count);
    DTF_TRY_IN(dtf_rename_all(renames, rename_count, own, count, &init->arena, init->names), "%s: --init-rename",
               init->path);
    for (size_t i = 0; i < count; i++)
        dtf_map_put(&init->own_names, init->names[i], (void *)own[i]);
    return DTF_OK;
}

// NULL if the file has no such tensor.
static const dtf_spec *find_spec(const dtf_init *init, const char *name) {
    const char *own = dtf_map_get(&init->own_names, name);
    if (!own)
        return NULL;
    return init->file ? &dtf_safetensors_find(init->file, own)->spec
                      : &dtf_checkpoint_find(init->checkpoint, own)->spec;
}

static dtf_status check_spec(const dtf_init *init, const char *name, const dtf_spec *found, const dtf_spec *expected) {
    if (found->dtype == expected->dtype && dtf_shape_equal(&found->shape, &expected->shape) &&
        dtf_spec_bytes(found) == dtf_spec_bytes(expected))
        return DTF_OK;
    return dtf_invalid("%s: \"%s\": found %s, expected %s", init->path, name, dtf_spec_text(found).chars,
                       dtf_spec_text(expected).chars);
}

static char *list_names(const name_list *names) {
    dtf_text text = {0};
    for (size_t i = 0; i < DTF_MIN(names->count, MOST_NAMES_LISTED); i++)
        dtf_text_printf(&text, "%s\"%s\"", i ? ", " : "", names->items[i]);
    if (names->count > MOST_NAMES_LISTED)
        dtf_text_printf(&text, " and %zu more", names->count - MOST_NAMES_LISTED);
    return text.chars ? text.chars : dtf_strdup("none");
}

static dtf_status check_variables(const dtf_init *init) {
    DTF_AUTO_FREE name_list wanted = {0};
    DTF_AUTO_FREE name_list offered = {0};
    bool matched = false;
    DTF_EACH (variable, &init->job->variables) {
        const dtf_spec *found = find_spec(init, (*variable)->name);
        if (found)
            DTF_TRY(check_spec(init, (*variable)->name, found, &(*variable)->outputs[0]));
        matched |= found != NULL;
        DTF_PUSH(&wanted, (*variable)->name);
    }
    if (matched)
        return DTF_OK;
    for (size_t i = 0; i < name_count(init); i++)
        DTF_PUSH(&offered, init->names[i]);
    DTF_AUTO_FREE char *in_file = list_names(&offered);
    DTF_AUTO_FREE char *in_graph = list_names(&wanted);
    return dtf_invalid(
        "%s: no name matches a variable: it has %s, and the graph has %s; --init-rename FROM=TO replaces a prefix",
        init->path, in_file, in_graph);
}

static dtf_status open_values(dtf_init *init, const char *path) {
    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    DTF_TRY(is_folder ? dtf_checkpoint_open(path, &init->checkpoint) : dtf_safetensors_open(path, &init->file));
    init->path = is_folder ? init->checkpoint->path : init->file->path;
    return DTF_OK;
}

dtf_status dtf_init_open(const char *path, const dtf_job *job, const char *const *renames, size_t rename_count,
                         dtf_init **out) {
    dtf_init *init = DTF_NEW(dtf_init);
    init->job = job;
    dtf_status status = open_values(init, path);
    if (!status)
        status = name_tensors(init, renames, rename_count);
    if (!status)
        status = check_variables(init);
    if (status)
        dtf_init_close(init);
    *out = status ? NULL : init;
    return status;
}

const char *dtf_init_path(const dtf_init *init) {
    return init->path;
}

void dtf_init_close(dtf_init *init) {
    if (!init)
        return;
    if (init->file)
        dtf_safetensors_close(init->file);
    if (init->checkpoint)
        dtf_checkpoint_close(init->checkpoint);
    free(init->names);
    dtf_map_free(&init->own_names);
    dtf_arena_free(&init->arena);
    free(init);
}

// The name that has the tensor's values in the file, or NULL. An average that it lacks starts at its variable.
static const char *source_of(const dtf_init *init, const dtf_remote_tensor *tensor) {
    if (find_spec(init, tensor->name))
        return tensor->name;
    return strcmp(tensor->slot, "ema") == 0 && find_spec(init, tensor->variable) ? tensor->variable : NULL;
}

// The transfer has only what the run stores and no container holds.
static int64_t list_missing(const dtf_init *init, const dtf_transfer *transfer, name_list *missing) {
    int64_t bytes = 0;
    DTF_EACH (tensor, &transfer->tensors) {
        if (*tensor->slot || find_spec(init, tensor->name))
            continue;
        DTF_PUSH(missing, tensor->name);
        bytes += dtf_spec_bytes(&tensor->spec);
    }
    return bytes;
}

dtf_status dtf_init_check_whole(const dtf_init *init, const dtf_transfer *transfer) {
    DTF_AUTO_FREE name_list missing = {0};
    list_missing(init, transfer, &missing);
    if (!missing.count)
        return DTF_OK;
    DTF_AUTO_FREE char *list = list_names(&missing);
    return dtf_invalid("%s lacks variables that the run reads, and their initial values would give wrong results: %s; "
                       "if it has them under other names, --init-rename FROM=TO replaces a prefix",
                       init->path, list);
}

dtf_status dtf_init_check_half(const dtf_init *init, const dtf_transfer *transfer) {
    DTF_AUTO_FREE name_list missing = {0};
    int64_t lacking = list_missing(init, transfer, &missing), all = 0;
    DTF_EACH (variable, &init->job->variables)
        all += dtf_spec_bytes((*variable)->outputs);
    if (lacking <= all - lacking)
        return DTF_OK;
    DTF_AUTO_FREE char *list = list_names(&missing);
    return dtf_invalid(
        "%s gives under half of the model, %s of %s: it lacks %s; give --init-partly if that is meant, or "
        "--init-rename FROM=TO if it has them under other names",
        init->path, dtf_bytes_text(all - lacking).chars, dtf_bytes_text(all).chars, list);
}

typedef struct {
    dtf_transfer *transfer;
    const dtf_remote_tensor *tensor;
} destination;

static dtf_status write_block(void *context, int64_t offset, const void *bytes, size_t length) {
    const destination *to = context;
    return dtf_transfer_write(to->transfer, to->tensor, offset, (int64_t)length, bytes);
}

static dtf_status send_entry(const dtf_safetensors *file, const char *name, destination *to) {
    const dtf_safetensors_entry *entry = dtf_safetensors_find(file, name);
    int64_t bytes = dtf_spec_bytes(&entry->spec);
    DTF_AUTO_FREE char *chunk = DTF_NEW_ARRAY(char, DTF_MIN(bytes, DTF_TRANSFER_CHUNK_BYTES));
    for (int64_t offset = 0; offset < bytes; offset += DTF_TRANSFER_CHUNK_BYTES) {
        int64_t length = DTF_MIN(bytes - offset, DTF_TRANSFER_CHUNK_BYTES);
        DTF_TRY(dtf_safetensors_read(file, entry, offset, length, chunk));
        DTF_TRY(write_block(to, offset, chunk, (size_t)length));
    }
    return DTF_OK;
}

dtf_status dtf_init_send(const dtf_init *init, dtf_transfer *transfer) {
    DTF_EACH (tensor, &transfer->tensors) {
        const char *name = source_of(init, tensor);
        if (name)
            DTF_TRY(check_spec(init, name, find_spec(init, name), &tensor->spec));
    }
    DTF_EACH (tensor, &transfer->tensors) {
        const char *source = source_of(init, tensor), *name = source ? dtf_map_get(&init->own_names, source) : NULL;
        destination to = {transfer, tensor};
        if (name && init->file)
            DTF_TRY(send_entry(init->file, name, &to));
        else if (name)
            DTF_TRY(
                dtf_checkpoint_stream_rows(init->checkpoint, name, 0, dtf_spec_rows(&tensor->spec), write_block, &to));
    }
    return DTF_OK;
}

// --- Notes

static bool is_variable(const dtf_job *job, const char *name) {
    const dtf_node *node = dtf_graph_find(job->graph, name);
    return node && dtf_node_is(node, "Variable");
}

static bool is_slot(const dtf_job *job, const char *name) {
    const char *slash = strrchr(name, '/');
    DTF_AUTO_FREE char *owner = dtf_format("%.*s", slash ? (int)(slash - name) : 0, name);
    return is_variable(job, owner);
}

static void add_note(json_t *notes, const dtf_init *init, const char *what, const name_list *names) {
    if (names->count == 0)
        return;
    DTF_AUTO_FREE char *list = list_names(names);
    DTF_AUTO_FREE char *note = dtf_format("%s: %s: %s", init->path, what, list);
    json_array_append_new(notes, dtf_json_text(note));
}

json_t *dtf_init_notes(const dtf_init *init, const dtf_transfer *transfer, bool training) {
    DTF_AUTO_FREE name_list missing = {0};
    DTF_AUTO_FREE name_list unused = {0};
    DTF_AUTO_FREE name_list forgetful = {0};
    DTF_CLEANUP(dtf_map_free) dtf_map wanted = {0};
    list_missing(init, transfer, &missing);
    DTF_EACH (tensor, &transfer->tensors) {
        dtf_map_put(&wanted, tensor->name, tensor);
        if (training && strcmp(tensor->slot, "ftrl_z") == 0 && !find_spec(init, tensor->name) &&
            find_spec(init, tensor->variable))
            DTF_PUSH(&forgetful, tensor->variable);
    }
    for (size_t i = 0; i < name_count(init); i++) {
        const char *name = init->names[i];
        if (!dtf_map_get(&wanted, name) && !is_variable(init->job, name) && (training || !is_slot(init->job, name)))
            DTF_PUSH(&unused, name);
    }
    json_t *notes = json_array();
    add_note(notes, init, "not in the file, so left to their initializers", &missing);
    add_note(notes, init, "not in the graph, so not used", &unused);
    add_note(notes, init,
             "warning: FTRL computes a variable from its slots, which the file lacks, so the first update will all but "
             "forget these values (a checkpoint folder has the slots)",
             &forgetful);
    return notes;
}
