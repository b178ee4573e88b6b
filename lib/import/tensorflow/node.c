#include "import/tensorflow/node.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"

enum { LONGEST_STRING = 1000 };

// --- Attributes

const Tf__Value *dtf_tf_attribute(dtf_tf_node *node, const char *name) {
    const Tf__Node *proto = node->place.vertex->proto;
    for (size_t i = 0; i < proto->n_attributes; i++) {
        if (strcmp(proto->attributes[i]->name, name) == 0) {
            node->asked[i] = true;
            return proto->attributes[i]->value;
        }
    }
    return NULL;
}

static const Tf__Value *typed(dtf_tf_node *node, const char *name, Tf__Value__KindCase kind) {
    const Tf__Value *value = dtf_tf_attribute(node, name);
    if (value && value->kind_case != kind)
        dtf_tf_refuse(node, "its attribute \"%s\" has the wrong type", name);
    return value && value->kind_case == kind ? value : NULL;
}

int64_t dtf_tf_int(dtf_tf_node *node, const char *name, int64_t fallback) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_INTEGER);
    return value ? value->integer : fallback;
}

double dtf_tf_real(dtf_tf_node *node, const char *name, double fallback) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_REAL);
    if (value && !isfinite(value->real))
        dtf_tf_refuse(node, "its attribute \"%s\" is not finite", name);
    return value && isfinite(value->real) ? value->real : fallback;
}

bool dtf_tf_flag(dtf_tf_node *node, const char *name, bool fallback) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_FLAG);
    return value ? value->flag : fallback;
}

const char *dtf_tf_string(dtf_tf_node *node, const char *name, const char *fallback) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_TEXT);
    if (!value)
        return fallback;
    if (value->text.len > LONGEST_STRING)
        dtf_tf_refuse(node, "its attribute \"%s\" has over %d bytes", name, LONGEST_STRING);
    return dtf_arena_format(&node->builder->graph->arena, "%.*s", (int)DTF_MIN(value->text.len, LONGEST_STRING),
                            value->text.len ? (const char *)value->text.data : "");
}

dtf_ints dtf_tf_ints(dtf_tf_node *node, const char *name) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_LIST);
    dtf_ints ints = {.given = value != NULL};
    if (value && value->list->n_ints > DTF_INTS_MAX)
        dtf_tf_refuse(node, "its attribute \"%s\" has over %d numbers", name, DTF_INTS_MAX);
    for (size_t i = 0; value && i < DTF_MIN(value->list->n_ints, DTF_INTS_MAX); i++) {
        int64_t number = value->list->ints[i];
        if (number < -INT32_MAX || number > INT32_MAX)
            dtf_tf_refuse(node, "its attribute \"%s\" has the number %" PRId64, name, number);
        ints.values[ints.count++] = (int32_t)number;
    }
    return ints;
}

int dtf_tf_choice(dtf_tf_node *node, const char *name, const char *const *choices) {
    const char *chosen = dtf_tf_string(node, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], chosen) == 0)
            return i;
    dtf_tf_refuse(node, "%s \"%.40s\"", name, chosen);
    return 0;
}

dtf_dtype dtf_tf_dtype_attribute(dtf_tf_node *node, const char *name, dtf_dtype fallback) {
    const Tf__Value *value = typed(node, name, TF__VALUE__KIND_TYPE);
    dtf_dtype dtype = fallback;
    if (value && !dtf_tf_dtype(value->type, &dtype))
        dtf_tf_refuse(node, "dtf has no dtype for %s", dtf_tf_type_name(value->type).chars);
    return dtype;
}

const dtf_tf_body *dtf_tf_function(dtf_tf_place node, const char *attribute) {
    const dtf_tf_reader *reader = node.scope->reader;
    const Tf__Value *value = dtf_tf_find_attribute(node.vertex->proto, attribute);
    const char *name = value && value->kind_case == TF__VALUE__KIND_FUNCTION ? value->function->name : "";
    const dtf_tf_body *body = dtf_map_get(&reader->model->tensorflow->bodies.functions, name);
    if (!body)
        dtf_refuse(reader->builder, "the file is cut off or damaged: it lacks the function \"%.200s\"", name);
    return body;
}

// --- Inputs and outputs

dtf_tf_value dtf_tf_value_at(dtf_tf_node *node, dtf_tf_place place) {
    if (!place.vertex) {
        dtf_tf_refuse(node, "it lacks an input");
        return (dtf_tf_value){0};
    }
    dtf_tf_value value = place.scope->reader->as_seen_by(node->place, place, dtf_tf_evaluate(place));
    node->needs_gap |= value.failed;
    if (value.failed)
        dtf_tf_refuse(node, "an input has failed");
    return value;
}

dtf_output dtf_tf_tensor_at(dtf_tf_node *node, dtf_tf_place place) {
    dtf_tf_value value = dtf_tf_value_at(node, place);
    if (!value.tensor.node && value.kind)
        dtf_tf_refuse(node, "%s as its input", value.kind->noun);
    return value.tensor;
}

dtf_tf_value dtf_tf_input_value(dtf_tf_node *node, int input) {
    return dtf_tf_value_at(node, dtf_tf_source(node->place, input));
}

dtf_output dtf_tf_input(dtf_tf_node *node, int input) {
    if (node->unmasked && input < node->input_count && node->unmasked[input].node)
        return node->unmasked[input];
    return input < node->input_count ? dtf_tf_tensor_at(node, dtf_tf_source(node->place, input)) : (dtf_output){0};
}

int dtf_tf_rank(dtf_tf_node *node, int input) {
    return dtf_spec_of(dtf_tf_input(node, input)).shape.rank;
}

void dtf_tf_give_value(dtf_tf_node *node, int output, dtf_tf_value value) {
    if (output < 0 || output >= DTF_TF_MOST_PORTS) {
        dtf_tf_refuse(node, "more outputs than the limit of %d", DTF_TF_MOST_PORTS);
        return;
    }
    while ((int)node->outputs.count <= output)
        DTF_PUSH(&node->outputs, (dtf_tf_value){0});
    node->outputs.items[output] = value;
}

void dtf_tf_give(dtf_tf_node *node, int output, dtf_output tensor) {
    dtf_tf_give_value(node, output, (dtf_tf_value){.tensor = tensor});
}

// --- Building

dtf_output dtf_tf_number(dtf_tf_node *node, double number, dtf_output like) {
    return dtf_build_number(node->builder, number, dtf_spec_of(like).dtype);
}

void dtf_tf_give_op(dtf_tf_node *node, json_t *attrs) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        DTF_PUSH(&inputs, dtf_tf_input(node, i));
    dtf_tf_give(node, 0, dtf_build_from(node->builder, node->op, attrs, inputs.items, node->input_count));
}

void dtf_tf_same(dtf_tf_node *node) {
    dtf_tf_give_op(node, NULL);
}
