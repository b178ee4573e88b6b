// protobuf-c packs only whole messages. But a message is just its fields in any order, so the graph is written last in
// the model, the initializers last in the graph, and the bytes last in each, with only those three lengths framed here.
#include "export/onnx/file.h"

#include <dirent.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/path.h"
#include "export/onnx/draft.h"
#include "formats/onnx.h"

enum { MODEL_GRAPH = 7, GRAPH_INITIALIZER = 5, TENSOR_RAW_DATA = 9 }; // field numbers
enum { DIGITS = 16, SMALL_ALIGNMENT = 64, PAGE_ALIGNMENT = 4096 };

#define DATA_SUFFIX ".data"

struct dtf_export_file {
    const dtf_export_model *model;
    char *path, *target; // as it was given, and where it leads
    dtf_new_file *output;
    size_t begun;                      // variables
    int64_t left;                      // bytes of the last of them
    int64_t bytes_given, bytes_wanted; // of all

    // Of a model with external data, for which `output` is the data's file at first.
    char *data_path;
    int64_t data_bytes;
    XXH3_state_t *hash;
};

static int64_t bytes_of(const dtf_export_variable *variable) {
    return dtf_spec_bytes(&variable->spec);
}

// So that a runtime can map them.
static int64_t aligned(int64_t offset, const dtf_export_variable *variable) {
    int64_t alignment = bytes_of(variable) < PAGE_ALIGNMENT ? SMALL_ALIGNMENT : PAGE_ALIGNMENT;
    return dtf_ceil_div(offset, alignment) * alignment;
}

// --- Messages

// A field's number and length, which its bytes follow.
typedef struct {
    uint8_t bytes[11];
    size_t length;
} frame;

static frame frame_of(int field, int64_t length) {
    frame f = {{(uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)}, 1};
    for (; length >= 0x80; length >>= 7)
        f.bytes[f.length++] = (uint8_t)(length | 0x80);
    f.bytes[f.length++] = (uint8_t)length;
    return f;
}

static int64_t framed(int64_t length) {
    return (int64_t)frame_of(0, length).length + length;
}

static dtf_status write_frame(dtf_new_file *output, int field, int64_t length) {
    frame f = frame_of(field, length);
    return dtf_new_file_write(output, f.bytes, f.length);
}

static int64_t packed_size(const void *message) {
    return (int64_t)protobuf_c_message_get_packed_size(message);
}

static dtf_status write_message(dtf_new_file *output, const void *message) {
    DTF_TRY(dtf_check_headroom((double)packed_size(message), "the ONNX graph"));
    DTF_AUTO_FREE uint8_t *bytes = DTF_NEW_ARRAY(uint8_t, packed_size(message) + 1);
    return dtf_new_file_write(output, bytes, protobuf_c_message_pack(message, bytes));
}

static Onnx__TensorProto *heading_of(dtf_arena *arena, const dtf_export_variable *variable) {
    const dtf_spec *spec = &variable->spec;
    Onnx__TensorProto *tensor = dtf_draft_tensor(arena, dtf_draft_type_of(spec->dtype), &spec->shape);
    tensor->name = (char *)variable->name;
    return tensor;
}

// The length of a variable's field in a graph that holds its bytes.
static int64_t inline_length(const dtf_export_variable *variable) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    return packed_size(heading_of(&arena, variable)) + framed(bytes_of(variable));
}

// It stops counting once that is past all limits.
static int64_t inline_graph_length(const dtf_export_model *model) {
    int64_t length = packed_size(model->message.graph);
    DTF_EACH (variable, &model->variables)
        length = DTF_MIN(length + framed(inline_length(variable)), DTF_MAX_TENSOR_BYTES);
    return length;
}

static Onnx__ModelProto without_graph(const dtf_export_model *model) {
    Onnx__ModelProto message = model->message;
    message.graph = NULL;
    return message;
}

static int64_t file_length(const dtf_export_model *model, int64_t graph_length) {
    Onnx__ModelProto rest = without_graph(model);
    return packed_size(&rest) + framed(graph_length);
}

static bool fits_in_one(const dtf_export_model *model, int64_t most_bytes) {
    return file_length(model, inline_graph_length(model)) <= most_bytes;
}

static dtf_status write_model(dtf_new_file *output, const dtf_export_model *model, const Onnx__GraphProto *graph,
                              int64_t graph_length) {
    Onnx__ModelProto rest = without_graph(model);
    DTF_TRY(write_message(output, &rest));
    DTF_TRY(write_frame(output, MODEL_GRAPH, graph_length));
    return write_message(output, graph);
}

static Onnx__GraphProto graph_with_references(dtf_arena *arena, const dtf_export_model *model, const char *data_name) {
    Onnx__GraphProto graph = *model->message.graph;
    graph.initializer = DTF_ARENA_ARRAY(arena, Onnx__TensorProto *, model->variables.count);
    int64_t offset = 0;
    DTF_EACH (variable, &model->variables) {
        Onnx__TensorProto *tensor = graph.initializer[graph.n_initializer++] = heading_of(arena, variable);
        if (bytes_of(variable) == 0) // some readers take a length of 0 for the whole file
            continue;
        offset = aligned(offset, variable);
        tensor->has_data_location = true;
        tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
        tensor->n_external_data = 3;
        tensor->external_data = DTF_ARENA_ARRAY(arena, Onnx__StringStringEntryProto *, 3);
        tensor->external_data[0] = dtf_export_entry(arena, "location", data_name);
        tensor->external_data[1] = dtf_export_entry(arena, "offset", dtf_arena_format(arena, "%" PRId64, offset));
        tensor->external_data[2] =
            dtf_export_entry(arena, "length", dtf_arena_format(arena, "%" PRId64, bytes_of(variable)));
        offset += bytes_of(variable);
    }
    return graph;
}

// --- The data's file

static char *data_path_of(const char *target, const char *digits) {
    return dtf_format("%s.%s" DATA_SUFFIX, target, digits);
}

static const char *last_name(const char *absolute_path) {
    return strrchr(absolute_path, '/') + 1;
}

static bool is_data_of(const char *name, const char *model_name) {
    size_t length = strlen(model_name);
    return strncmp(name, model_name, length) == 0 && name[length] == '.' &&
           strspn(name + length + 1, "0123456789abcdef") == DIGITS &&
           strcmp(name + length + 1 + DIGITS, DATA_SUFFIX) == 0;
}

static bool reads_data(const char *model_path, const char *data_name) {
    dtf_onnx *file = NULL;
    dtf_status_free(dtf_onnx_open(model_path, &file));
    bool reads = false;
    for (size_t i = 0; file && i < file->model->graph->n_initializer; i++) {
        const Onnx__TensorProto *tensor = file->model->graph->initializer[i];
        for (size_t entry = 0; entry < tensor->n_external_data; entry++)
            reads |= tensor->external_data[entry]->value && strcmp(tensor->external_data[entry]->value, data_name) == 0;
    }
    dtf_onnx_close(file);
    return reads;
}

// An older export may have been kept under another name.
static bool is_in_use(const char *folder, const char *data_name) {
    DIR *listing = opendir(folder);
    bool used = !listing;
    for (const struct dirent *entry; !used && (entry = readdir(listing));) {
        DTF_AUTO_FREE char *path = dtf_path_join(folder, entry->d_name);
        const char *suffix = strrchr(entry->d_name, '.');
        used = strcasestr(entry->d_name, ".onnx") && strcmp(suffix, DATA_SUFFIX) != 0 && reads_data(path, data_name);
    }
    if (listing)
        closedir(listing);
    return used;
}

// That of older exports to this name, and what a killed one has left. `kept` may be NULL.
static void remove_stale_data(const char *target, const char *kept) {
    DTF_AUTO_FREE char *copy = dtf_strdup(target);
    const char *folder = dirname(copy);
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_data_of(entry->d_name, last_name(target)) && !(kept && strcmp(entry->d_name, last_name(kept)) == 0) &&
            !is_in_use(folder, entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

dtf_status dtf_export_file_check(const char *path, const dtf_export_model *model, int64_t most_bytes) {
    if (fits_in_one(model, most_bytes))
        return DTF_OK;
    struct stat facts;
    DTF_AUTO_FREE char *target = dtf_path_resolve(path), *data_path = data_path_of(target, dtf_random_name().chars);
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return dtf_invalid("%s is no regular file, and a model of over %s needs one, with its data beside it", path,
                           dtf_bytes_text(most_bytes).chars);
    json_auto_t *as_text = json_string(last_name(data_path));
    if (!as_text || strlen(last_name(data_path)) > NAME_MAX)
        return dtf_invalid("%s: expected a shorter name in UTF-8, since the model must name its data's file", path);
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    Onnx__GraphProto graph = graph_with_references(&arena, model, last_name(data_path));
    if (file_length(model, packed_size(&graph)) > most_bytes)
        return dtf_invalid("the graph and its constants alone are over %s, which is the limit of an ONNX file",
                           dtf_bytes_text(most_bytes).chars);
    return DTF_OK;
}

// --- Writing

static dtf_status write_values(dtf_export_file *file, const void *bytes, size_t length) {
    if (file->hash)
        XXH3_64bits_update(file->hash, bytes, length);
    file->data_bytes += (int64_t)length;
    return dtf_new_file_write(file->output, bytes, length);
}

static dtf_status begin_variable(dtf_export_file *file, const dtf_export_variable *variable) {
    static const char zeros[PAGE_ALIGNMENT];
    file->left = bytes_of(variable);
    if (file->data_path)
        return write_values(file, zeros,
                            file->left ? (size_t)(aligned(file->data_bytes, variable) - file->data_bytes) : 0);
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_TRY(write_frame(file->output, GRAPH_INITIALIZER, inline_length(variable)));
    DTF_TRY(write_message(file->output, heading_of(&arena, variable)));
    return write_frame(file->output, TENSOR_RAW_DATA, file->left);
}

static dtf_status begin_due_variables(dtf_export_file *file) {
    while (file->left == 0 && file->begun < file->model->variables.count)
        DTF_TRY(begin_variable(file, &file->model->variables.items[file->begun++]));
    return DTF_OK;
}

static dtf_status start(dtf_export_file *file, int64_t most_bytes) {
    const dtf_export_model *model = file->model;
    if (fits_in_one(model, most_bytes)) {
        DTF_TRY(dtf_new_file_open(file->path, &file->output));
        DTF_TRY(write_model(file->output, model, model->message.graph, inline_graph_length(model)));
    } else {
        file->data_path = data_path_of(file->target, dtf_random_name().chars); // until its hash is known
        file->hash = XXH3_createState();
        if (!file->hash || XXH3_64bits_reset(file->hash) != XXH_OK)
            return dtf_fail(DTF_FAILED, "no memory to write %s", file->path);
        DTF_TRY(dtf_new_file_open(file->data_path, &file->output));
    }
    return begin_due_variables(file);
}

dtf_status dtf_export_file_create(const char *path, const dtf_export_model *model, int64_t most_bytes,
                                  dtf_export_file **out) {
    DTF_TRY(dtf_export_file_check(path, model, most_bytes));
    dtf_export_file *file = DTF_NEW(dtf_export_file);
    *file = (dtf_export_file){.model = model, .path = dtf_strdup(path), .target = dtf_path_resolve(path)};
    DTF_EACH (variable, &model->variables)
        file->bytes_wanted += bytes_of(variable);
    dtf_status status = start(file, most_bytes);
    if (status)
        dtf_export_file_abandon(file);
    else
        *out = file;
    return status;
}

dtf_status dtf_export_file_append(dtf_export_file *file, const void *bytes, size_t length) {
    file->bytes_given += (int64_t)length;
    for (const char *next = bytes; length && file->left;) {
        size_t taken = DTF_MIN(length, (size_t)file->left);
        DTF_TRY(write_values(file, next, taken));
        next += taken;
        length -= taken;
        file->left -= (int64_t)taken;
        DTF_TRY(begin_due_variables(file));
    }
    return DTF_OK;
}

// The model's file comes last, and is all that makes the export a new one.
static dtf_status publish_with_data(dtf_export_file *file) {
    char digits[DIGITS + 1];
    (void)snprintf(digits, sizeof digits, "%016" PRIx64, (uint64_t)XXH3_64bits_digest(file->hash));
    DTF_AUTO_FREE char *data_path = data_path_of(file->target, digits), *copy = dtf_strdup(file->target);
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    Onnx__GraphProto graph = graph_with_references(&arena, file->model, last_name(data_path));
    DTF_TRY(dtf_new_file_open(file->path, &file->output));
    DTF_TRY(write_model(file->output, file->model, &graph, packed_size(&graph)));

    struct stat old = {0}, now = {0};
    if (stat(file->target, &old) == 0) // who could not read the older model cannot read this one's values
        chmod(file->data_path, old.st_mode & 0777);
    bool was_there = access(data_path, F_OK) == 0;
    if (rename(file->data_path, data_path) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", data_path);
    dtf_status status = dtf_sync_folder(dirname(copy));
    if (!status) {
        status = dtf_new_file_finish(file->output);
        file->output = NULL;
    }
    if (!status)
        remove_stale_data(file->target, data_path);
    else if (!was_there && (stat(file->target, &now) != 0 || now.st_ino == old.st_ino))
        unlink(data_path);
    return status;
}

dtf_status dtf_export_file_finish(dtf_export_file *file) {
    dtf_status status =
        dtf_new_file_finish_counted(file->output, "bytes of tensors", file->bytes_given, file->bytes_wanted);
    file->output = NULL;
    if (!status && file->data_path)
        status = publish_with_data(file);
    else if (!status)
        remove_stale_data(file->target, NULL);
    dtf_export_file_abandon(file);
    return status;
}

void dtf_export_file_abandon(dtf_export_file *file) {
    if (!file)
        return;
    dtf_new_file_abandon(file->output);
    if (file->data_path)
        unlink(file->data_path);
    XXH3_freeState(file->hash);
    free(file->data_path);
    free(file->target);
    free(file->path);
    free(file);
}
