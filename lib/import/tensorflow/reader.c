// TensorFlow's MetaGraphs, SavedModels and frozen graphs, as a format of import/format.h.
#include <string.h>

#include "import/tensorflow/assignment.h"
#include "import/tensorflow/gradient.h"
#include "import/tensorflow/ports.h"
#include "import/tensorflow/table.h"
#include "import/tensorflow/updates.h"
#include "import/tensorflow/weights.h"

enum { MOST_AFTER_PROBABILITIES = 8 }; // nodes

static bool is_public(const Tf__MetaGraph__SignatureEntry *entry) {
    return entry->signature && strncmp(entry->key, "__", 2) != 0;
}

static dtf_status choose_signature(dtf_model *model) {
    dtf_tf_model *self = model->tensorflow;
    const Tf__MetaGraph *meta = self->file->meta;
    const char *wanted = model->signature ? model->signature : "serving_default";
    DTF_AUTO_FREE dtf_text others = {0};
    for (size_t i = 0; meta && i < meta->n_signatures; i++) {
        if (!is_public(meta->signatures[i]))
            continue;
        if (strcmp(meta->signatures[i]->key, wanted) == 0)
            self->signature = meta->signatures[i]->signature;
        if (others.length < 1000)
            dtf_text_printf(&others, "%s\"%.100s\"", others.length ? ", " : "", meta->signatures[i]->key);
    }
    bool needs_one =
        model->signature || (self->file->kind == DTF_TF_SAVED_MODEL && (others.length || (meta && meta->objects)));
    if (self->signature || !needs_one)
        return DTF_OK;
    if (!others.length)
        return dtf_invalid("%s has no signature; save it with tf.saved_model.save(model, folder, signatures=...)",
                           model->path);
    return dtf_invalid("%s has no signature \"%.100s\"; give one of its own as \"signature\": %s", model->path, wanted,
                       others.chars);
}

// Messages name the checkpoint or the version that was taken from a folder of several.
static void name_choice(dtf_model *model, const char *path) {
    const dtf_tf_file *file = model->tensorflow->file;
    const char *chosen = file->folder ? file->folder : file->path;
    if (strncmp(chosen, path, strlen(path)) == 0 && !strstr(chosen + strlen(path), ".."))
        model->path = dtf_arena_format(&model->arena, "%s%s", model->path, chosen + strlen(path));
}

static dtf_status open_model(dtf_model *model, const char *path) {
    static const char *const names[] = {
        [DTF_TF_META_GRAPH] = "MetaGraph", [DTF_TF_SAVED_MODEL] = "SavedModel", [DTF_TF_FROZEN_GRAPH] = "GraphDef"};
    dtf_tf_model *self = model->tensorflow = DTF_NEW(dtf_tf_model);
    DTF_TRY(dtf_tf_file_open(path, &self->file));
    name_choice(model, path);
    const Tf__MetaGraph__Facts *facts = self->file->meta ? self->file->meta->facts : NULL;
    model->file_path = self->file->path;
    model->format_name = names[self->file->kind];
    model->producer =
        dtf_arena_format(&model->arena, "TensorFlow%s%.40s", facts && *facts->tensorflow_version ? " " : "",
                         facts ? facts->tensorflow_version : "");
    DTF_TRY(dtf_tf_bodies_index(self->file, dtf_tf_port_of, &self->bodies));
    DTF_TRY(choose_signature(model));
    return dtf_tf_list_weights(model);
}

static void close_model(dtf_model *model) {
    dtf_tf_variables_free(model->tensorflow->variables);
    dtf_tf_bodies_free(&model->tensorflow->bodies);
    dtf_tf_file_close(model->tensorflow->file);
    free(model->tensorflow);
}

static dtf_status reader_new(dtf_model *model, dtf_reading reading, void **out) {
    dtf_tf_reader *self = *out = DTF_NEW(dtf_tf_reader);
    *self = (dtf_tf_reader){model,
                            reading,
                            reading.knowledge->builder,
                            .find_op = dtf_tf_op_find,
                            .translate = dtf_tf_translate_with_gradient,
                            .find_input = dtf_tf_find_input,
                            .as_seen_by = dtf_tf_as_seen_by};
    dtf_tf_scope_new(self, &model->tensorflow->bodies.main, (dtf_tf_place){0}, 0);
    DTF_TRY(dtf_tf_list_ports(self));
    return dtf_tf_add_variables(self);
}

static void reader_free(void *reader) {
    dtf_tf_reader *self = reader;
    dtf_tf_ports_free(self->ports);
    dtf_tf_scopes_free(self);
    dtf_status_free(self->fatal);
    dtf_arena_free(&self->arena);
    free(self);
}

// They are rearranged as the probabilities have been. "None" unless all of those come from a softmax or a sigmoid.
static dtf_output logits_of(dtf_tf_reader *self, dtf_output probabilities, int depth) {
    const dtf_node *node = probabilities.node;
    if (dtf_tf_is_among(node->op->name, "Softmax Sigmoid"))
        return node->inputs[0];
    if (!depth || !dtf_tf_is_among(node->op->name, "Identity Reshape Transpose Concat Select") ||
        !dtf_tf_may_visit(self, node->input_count))
        return (dtf_output){0};
    DTF_AUTO_FREE dtf_output *inputs = DTF_NEW_ARRAY(dtf_output, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        bool is_moved = !dtf_input_in_mask(node->op->shape_only, i) && dtf_input_spec(node, i)->dtype == DTF_FLOAT32;
        inputs[i] = is_moved ? logits_of(self, node->inputs[i], depth - 1) : node->inputs[i];
        if (!inputs[i].node)
            return inputs[i];
    }
    self->builder->name = node->name;
    return dtf_build_from(self->builder, node->op->name, json_incref(node->attrs), inputs, node->input_count);
}

static bool has(const void *reader, const char *name) {
    return dtf_tf_find_variable(reader, name).node || dtf_tf_named_edge(reader, name).vertex ||
           dtf_tf_probabilities_of(reader, name).vertex;
}

static dtf_status get(void *reader, const char *name, dtf_output *tensor) {
    dtf_tf_reader *self = reader;
    *tensor = dtf_tf_find_variable(self, name);
    if (tensor->node)
        return DTF_OK;
    dtf_tf_edge probabilities = dtf_tf_probabilities_of(self, name);
    dtf_tf_edge edge = probabilities.vertex ? probabilities : dtf_tf_named_edge(self, name);
    dtf_tf_value value = dtf_tf_final_value((dtf_tf_place){self->scopes.items[0], edge.vertex, edge.port});
    if (!value.failed && !value.tensor.node)
        dtf_model_add_gap(self->model, value.kind->noun, "only tensors of numbers can be used", name);
    *tensor = value.failed ? (dtf_output){0} : value.tensor;
    if (probabilities.vertex && tensor->node) {
        *tensor = logits_of(self, *tensor, MOST_AFTER_PROBABILITIES);
        if (!tensor->node)
            dtf_model_add_gap(self->model, "logits", "that output does not end in a Softmax or a Sigmoid", name);
    }
    return dtf_status_copy(self->fatal);
}

const dtf_model_format dtf_tf_format = {open_model, close_model, reader_free,        reader_new,
                                        has,        get,         dtf_tf_list_updates};
