#include "formats/tensorflow/graph_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/protobuf.h"

#define SAVED_MODEL "saved_model.pb"

enum { TENSOR_CONTENT = 4 };

static const dtf_protobuf_rule rules[] = {
    {&tf__tensor__descriptor, TENSOR_CONTENT, DTF_PROTOBUF_BULK, NULL},
    {0},
};

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

dtf_tf_file_kind dtf_tf_file_kind_of(const char *path) {
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path, *dot = strrchr(name, '.');
    if (is_folder(path) || strcmp(name, SAVED_MODEL) == 0)
        return DTF_TF_SAVED_MODEL;
    return !dot                            ? DTF_TF_NO_GRAPH
           : strcasecmp(dot, ".meta") == 0 ? DTF_TF_META_GRAPH
           : strcasecmp(dot, ".pb") == 0   ? DTF_TF_FROZEN_GRAPH
                                           : DTF_TF_NO_GRAPH;
}

static void find_parts(dtf_tf_file *file, const char *path) {
    if (file->kind == DTF_TF_SAVED_MODEL) {
        DTF_AUTO_FREE char *copy = dtf_strdup(path);
        file->folder = dtf_strdup(is_folder(path) ? path : dirname(copy));
        file->path = dtf_path_join(file->folder, SAVED_MODEL);
        file->prefix = dtf_path_join(file->folder, "variables/variables");
        return;
    }
    file->path = dtf_strdup(path);
    if (file->kind == DTF_TF_META_GRAPH)
        file->prefix = dtf_format("%.*s", (int)(strlen(path) - strlen(".meta")), path);
}

static const Tf__MetaGraph *graph_to_serve(const Tf__SavedModel *model) {
    for (size_t i = 0; i < model->n_graphs; i++) {
        const Tf__MetaGraph__Facts *facts = model->graphs[i]->facts;
        if (facts && facts->n_tags == 1 && strcmp(facts->tags[0], "serve") == 0)
            return model->graphs[i];
    }
    return model->n_graphs ? model->graphs[0] : NULL;
}

static dtf_status load(dtf_tf_file *file) {
    static const struct {
        const char *name;
        const ProtobufCMessageDescriptor *type;
    } kinds[] = {
        [DTF_TF_META_GRAPH] = {"a MetaGraph", &tf__meta_graph__descriptor},
        [DTF_TF_SAVED_MODEL] = {"a SavedModel", &tf__saved_model__descriptor},
        [DTF_TF_FROZEN_GRAPH] = {"a GraphDef", &tf__graph__descriptor},
    };
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open it");
    if (file->kind == DTF_TF_NO_GRAPH)
        return dtf_invalid("expected a .meta file, a .pb file or a SavedModel's folder");
    const char *other = dtf_protobuf_impostor(file->fd);
    if (other)
        return dtf_invalid("expected %s, found %s", kinds[file->kind].name, other);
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

dtf_status dtf_tf_file_open(const char *path, dtf_tf_file **out) {
    dtf_tf_file *file = DTF_NEW(dtf_tf_file);
    file->kind = dtf_tf_file_kind_of(path);
    find_parts(file, path);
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
