#include "formats/tensorflow/graph_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/path.h"
#include "formats/protobuf.h"
#include "formats/tensorflow/prefix.h"

#define SAVED_MODEL "saved_model.pb"

enum { TENSOR_CONTENT = 4 };

static const dtf_protobuf_rule rules[] = {
    {&tf__tensor__descriptor, TENSOR_CONTENT, DTF_PROTOBUF_BULK, NULL},
    {0},
};

static const struct {
    const char *name;
    const ProtobufCMessageDescriptor *type;
    const char *naming;
} kinds[] = {
    [DTF_TF_META_GRAPH] = {"a MetaGraph", &tf__meta_graph__descriptor, "PREFIX.meta, after its checkpoint"},
    [DTF_TF_SAVED_MODEL] = {"a SavedModel", &tf__saved_model__descriptor, SAVED_MODEL ", beside its folder variables"},
    [DTF_TF_FROZEN_GRAPH] = {"a GraphDef", &tf__graph__descriptor, "NAME.pb, other than " SAVED_MODEL},
};

// A link such as latest.meta stands for the checkpoint beside its target, unless it has one of its own.
static char *prefix_of_meta_graph(const char *path) {
    DTF_AUTO_FREE char *own = dtf_format("%.*s", (int)(strlen(path) - strlen(".meta")), path);
    DTF_AUTO_FREE char *target = dtf_path_resolve(path);
    char *dot = strrchr(target, '.');
    if (dtf_tf_prefix_exists(own) || !dot || strcmp(dot, ".meta") != 0)
        return dtf_strdup(own);
    *dot = '\0';
    return dtf_strdup(dtf_tf_prefix_exists(target) ? target : own);
}

static void find_parts(dtf_tf_file *file) {
    const char *name = strrchr(file->path, '/') ? strrchr(file->path, '/') + 1 : file->path, *dot = strrchr(name, '.');
    file->kind = strcmp(name, SAVED_MODEL) == 0         ? DTF_TF_SAVED_MODEL
                 : dot && strcasecmp(dot, ".meta") == 0 ? DTF_TF_META_GRAPH
                                                        : DTF_TF_FROZEN_GRAPH;
    if (file->kind == DTF_TF_META_GRAPH)
        file->prefix = prefix_of_meta_graph(file->path);
    if (file->kind != DTF_TF_SAVED_MODEL)
        return;
    DTF_AUTO_FREE char *copy = dtf_strdup(file->path);
    file->folder = dtf_strdup(dirname(copy));
    file->prefix = dtf_path_join(file->folder, "variables/variables");
}

static const Tf__MetaGraph *graph_to_serve(const Tf__SavedModel *model) {
    for (size_t i = 0; i < model->n_graphs; i++) {
        const Tf__MetaGraph__Facts *facts = model->graphs[i]->facts;
        if (facts && facts->n_tags == 1 && strcmp(facts->tags[0], "serve") == 0)
            return model->graphs[i];
    }
    return model->n_graphs ? model->graphs[0] : NULL;
}

static dtf_status unpack(dtf_tf_file *file) {
    DTF_TRY(dtf_protobuf_read(file->fd, kinds[file->kind].type, rules, &file->message));
    file->meta = file->kind == DTF_TF_SAVED_MODEL  ? graph_to_serve((const Tf__SavedModel *)file->message)
                 : file->kind == DTF_TF_META_GRAPH ? (const Tf__MetaGraph *)file->message
                                                   : NULL;
    file->graph = file->kind == DTF_TF_FROZEN_GRAPH ? (const Tf__Graph *)file->message
                  : file->meta                      ? file->meta->graph
                                                    : NULL;
    if (!file->graph || !file->graph->n_nodes)
        return dtf_invalid("the file is cut off, or is not %s: it has no nodes", kinds[file->kind].name);
    return DTF_OK;
}

static bool is_of_kind(int fd, dtf_tf_file_kind kind) {
    dtf_tf_file trial = {kind, .fd = fd};
    dtf_status status = unpack(&trial);
    bool fits = !status && *trial.graph->nodes[0]->op;
    if (trial.message)
        protobuf_c_message_free_unpacked(trial.message, NULL);
    dtf_status_free(status);
    return fits;
}

static bool is_text(int fd) {
    static const char *const first_fields[] = {"node {", "meta_info_def {", "saved_model_schema_version:"};
    char start[32] = {0};
    bool found = false;
    for (size_t i = 0; i < DTF_COUNT(first_fields); i++)
        found |= pread(fd, start, sizeof start, 0) > 0 && memcmp(start, first_fields[i], strlen(first_fields[i])) == 0;
    return found;
}

static dtf_status load(dtf_tf_file *file) {
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open it");
    if (is_text(file->fd))
        return dtf_invalid("it is in the text form, which dtf does not read; write it with as_text=False");
    const char *other = dtf_protobuf_impostor(file->fd);
    if (other)
        return dtf_invalid("expected %s, found %s", kinds[file->kind].name, other);
    dtf_status status = unpack(file);
    for (dtf_tf_file_kind kind = 0; status && kind < DTF_COUNT(kinds); kind++)
        if (kind != file->kind && is_of_kind(file->fd, kind))
            return dtf_status_first(dtf_invalid("expected %s, found %s; name it %s", kinds[file->kind].name,
                                                kinds[kind].name, kinds[kind].naming),
                                    status);
    return status;
}

dtf_status dtf_tf_file_open(const char *path, dtf_tf_file **out) {
    char *found;
    *out = NULL;
    DTF_TRY(dtf_tf_find_graph(path, &found));
    dtf_tf_file *file = DTF_NEW(dtf_tf_file);
    file->path = found;
    find_parts(file);
    dtf_status status = dtf_context(load(file), "%s", file->path);
    if (status)
        dtf_tf_file_close(file);
    *out = status ? NULL : file;
    return status;
}

void dtf_tf_file_close(dtf_tf_file *file) {
    if (!file)
        return;
    if (file->message)
        protobuf_c_message_free_unpacked(file->message, NULL);
    dtf_close_at(&file->fd);
    free(file->path);
    free(file->folder);
    free(file->prefix);
    free(file);
}

const Tf__Collection *dtf_tf_collection(const dtf_tf_file *file, const char *key) {
    for (size_t i = 0; file->meta && i < file->meta->n_collections; i++)
        if (strcmp(file->meta->collections[i]->key, key) == 0)
            return file->meta->collections[i]->collection;
    return NULL;
}

const Tf__Value *dtf_tf_find_attribute(const Tf__Node *node, const char *name) {
    for (size_t i = 0; i < node->n_attributes; i++)
        if (strcmp(node->attributes[i]->name, name) == 0)
            return node->attributes[i]->value;
    return NULL;
}
