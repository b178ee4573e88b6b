#include "import/training.h"

#include "base/json.h"
#include "data/source.h"
#include "import/tensorflow/model.h"
#include "ops/variable.h"

static bool *find_gradients(const dtf_job *job) {
    bool *reached = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    reached[job->train.loss.output.node->id] = true;
    for (size_t id = job->graph->nodes.count; id-- > 0;) {
        const dtf_node *node = job->graph->nodes.items[id];
        for (int i = 0; reached[id] && node->op->gradient && i < node->input_count; i++)
            reached[node->inputs[i].node->id] |=
                !dtf_input_in_mask(node->op->shape_only, i) && dtf_input_spec(node, i)->dtype == DTF_FLOAT32;
    }
    return reached;
}

static dtf_status ask_to_choose(const dtf_model *model, json_t *unclear) {
    json_auto_t *frozen = json_array();
    for (size_t i = 0; i < dtf_item_count(model->frozen); i++)
        json_array_append(frozen, dtf_item_at(model->frozen, i));
    json_array_extend(frozen, unclear);
    json_auto_t *entry =
        json_pack("{s:s, s:s*, s:O, s:o}", "path", model->path, "prefix", *model->prefix ? model->prefix : NULL,
                  "frozen", frozen, "trained", model->trained ? json_incref(model->trained) : json_array());
    DTF_AUTO_FREE char *line = json_dumps(entry, 0);
    size_t others = json_array_size(unclear) - 1;
    DTF_AUTO_FREE char *more = others ? dtf_format(" and %zu more", others) : dtf_strdup("");
    DTF_AUTO_FREE char *signs = dtf_model_signs_of_inference(model);
    return dtf_invalid("%s does not say whether \"%s\"%s %s. %s this, and move each parameter from \"frozen\" to "
                       "\"trained\":\n  \"model\": %s",
                       model->path, json_string_value(json_array_get(unclear, 0)), more,
                       others ? "are parameters or buffers" : "is a parameter or a buffer",
                       signs ? "Export it for training, or paste" : "Paste", line);
}

static bool is_frozen_graph(const dtf_model *model) {
    return model->tensorflow && model->tensorflow->file->kind == DTF_TF_FROZEN_GRAPH;
}

dtf_status dtf_models_check_training(const dtf_models *models, const dtf_job *job) {
    DTF_AUTO_FREE bool *reached = find_gradients(job);
    bool learns = false;
    DTF_EACH (variable, &job->variables)
        learns |= ((const dtf_variable_params *)(*variable)->params)->trainable;
    DTF_EACH (model, models) {
        json_auto_t *unclear = json_array();
        DTF_EACH (weight, &model->weights) {
            const dtf_node *node = dtf_graph_find(job->graph, weight->name);
            if (weight->kind == DTF_WEIGHT_UNCLEAR && !weight->listing && node && reached[node->id])
                json_array_append_new(unclear, json_string(weight->name));
        }
        if (json_array_size(unclear))
            return ask_to_choose(model, unclear);
        if (!learns && is_frozen_graph(model))
            return dtf_invalid("%s is a frozen graph, whose weights are constants, so there is nothing to train; use "
                               "the .meta file or the SavedModel that it was made of, or add variables in \"nodes\"",
                               model->path);
    }
    return DTF_OK;
}
