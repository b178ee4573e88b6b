#include "import/tensorflow/translate.h"

#include <string.h>

#include "import/tensorflow/fixed_batch.h"
#include "import/tensorflow/masked.h"
#include "import/tensorflow/ports.h"

static bool is_type(const Tf__Value *value) {
    return value && (value->kind_case == TF__VALUE__KIND_TYPE ||
                     (value->kind_case == TF__VALUE__KIND_LIST && value->list->n_types));
}

static void check_attributes(dtf_tf_node *node) {
    const Tf__Node *proto = node->place.vertex->proto;
    for (size_t i = 0; i < proto->n_attributes; i++) {
        const char *name = proto->attributes[i]->name;
        if (!node->asked[i] && *name != '_' && strcmp(name, "N") != 0 && !is_type(proto->attributes[i]->value) &&
            !dtf_tf_is_among(name, node->row->ignored))
            dtf_tf_refuse(node, "its attribute \"%.60s\"", name);
    }
}

static void check_inputs(dtf_tf_node *node) {
    const dtf_tf_op *op = node->row;
    for (int i = 0; i < node->input_count; i++) {
        if (op->lazy >> DTF_MIN(i, 31) & 1)
            continue;
        if (op->takes_objects)
            dtf_tf_input_value(node, i);
        else
            dtf_tf_input(node, i);
    }
}

bool dtf_tf_translate_node(dtf_tf_place place, const dtf_tf_op *op) {
    dtf_tf_reader *reader = place.scope->reader;
    DTF_AUTO_FREE bool *asked = DTF_NEW_ARRAY(bool, place.vertex->proto->n_attributes + 1);
    dtf_tf_node node = {reader->builder,
                        reader->reading.knowledge,
                        reader->model,
                        place,
                        op,
                        op->op ? op->op : op->name,
                        place.vertex->input_count,
                        .asked = asked};
    reader->builder->name = dtf_tf_label(place);
    if (node.input_count < op->min_inputs || node.input_count > op->max_inputs) {
        dtf_tf_refuse(&node, "%d inputs", node.input_count);
    } else if (!dtf_tf_translate_masked(&node)) {
        check_inputs(&node);
        if (!dtf_tf_is_refused(&node))
            op->translate(&node);
    }
    dtf_tf_fit_to_batch(&node, dtf_tf_fixed_batch(reader));
    check_attributes(&node);
    if (node.needs_gap) {
        dtf_status_free(reader->builder->status);
        reader->builder->status = DTF_OK;
    }
    bool translated =
        dtf_reading_settle(&reader->reading, reader->model, place.vertex->op, place.vertex->name) && !node.needs_gap;
    for (place.port = 0; translated && place.port < (int)node.outputs.count; place.port++) {
        dtf_tf_value value = node.outputs.items[place.port];
        if (value.tensor.node || value.kind || value.failed)
            dtf_tf_bind(place, value);
    }
    free(node.outputs.items);
    return translated;
}
