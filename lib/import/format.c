#include "import/format.h"

#include <string.h>

#include "base/json.h"
#include "front/sizes.h"

enum { LARGEST_CONSTANT = 1 << 20, JSON_BYTES = 100 };

dtf_output dtf_reading_add_placeholder(const dtf_reading *reading, const char *name, json_t *written) {
    dtf_builder *builder = reading->knowledge->builder;
    json_t *attrs = json_copy(written);
    if (!builder->status)
        builder->status =
            dtf_read_named_sizes(builder->graph, builder->graph->find_op("Placeholder"), attrs, &(dtf_outputs){0});
    if (!builder->status && json_object_set(reading->placeholders, name, written) != 0)
        builder->status = dtf_invalid("its name is not UTF-8");
    builder->name = name;
    return dtf_build_from(builder, "Placeholder", attrs, NULL, 0);
}

dtf_status dtf_reading_add_variable(const dtf_reading *reading, const dtf_weight *weight, json_t *attrs,
                                    dtf_output *value) {
    dtf_builder *builder = reading->knowledge->builder;
    const dtf_spec *spec = &weight->spec;
    builder->name = dtf_arena_strdup(&builder->graph->arena, weight->name);
    json_object_update_new(attrs, json_pack("{s:o, s:s, s:b}", "shape", dtf_shape_to_json(&spec->shape), "dtype",
                                            dtf_dtype_names[spec->dtype], "trainable", weight->trained));
    *value = dtf_build_from(builder, "Variable", attrs, NULL, 0);
    DTF_TRY(dtf_status_copy(builder->status));
    DTF_PUSH(reading->variables, value->node);
    if (!weight->stream || dtf_weight_may_change(weight) || dtf_shape_count(&spec->shape) > DTF_MOST_KNOWN)
        return DTF_OK;
    int64_t elements[DTF_MOST_KNOWN];
    DTF_TRY(weight->stream(weight->source, dtf_copy_block, elements));
    dtf_know_variable(reading->knowledge, value->node, elements);
    if (weight->kind >= DTF_WEIGHT_SETTING)
        *value = dtf_build_constant(builder, spec, elements);
    return DTF_OK;
}

bool dtf_reading_settle(const dtf_reading *reading, dtf_model *model, const char *op, const char *label) {
    dtf_status status = reading->knowledge->builder->status;
    if (!status)
        return true;
    const char *after_node = strncmp(status->message, "node \"", 6) == 0 ? strstr(status->message, "): ") : NULL;
    dtf_model_add_gap(model, op, after_node ? after_node + strlen("): ") : status->message, label);
    dtf_status_free(status);
    reading->knowledge->builder->status = DTF_OK;
    return false;
}

dtf_status dtf_make_room_for_constant(dtf_builder *builder, const dtf_spec *spec) {
    int64_t count = dtf_shape_count(&spec->shape);
    if (count > LARGEST_CONSTANT)
        return dtf_invalid("as a list, or within a function or a subgraph, a constant has at most %d elements",
                           LARGEST_CONSTANT);
    return dtf_grow(&builder->graph->growth, (double)count * JSON_BYTES, "the graph is too big: its constants");
}
