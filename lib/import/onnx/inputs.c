#include "import/onnx/inputs.h"

#include <ctype.h>
#include <inttypes.h>

#include "import/onnx/functions.h"

enum { LONGEST_STEM = 28, MOST_NAMES = 999 };

typedef Onnx__TensorShapeProto__Dimension dimension;

static const Onnx__TypeProto__Tensor *tensor_type(const Onnx__ValueInfoProto *info) {
    return info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? info->type->tensor_type : NULL;
}

static size_t rank_of(const Onnx__ValueInfoProto *info) {
    return tensor_type(info) && tensor_type(info)->shape ? tensor_type(info)->shape->n_dim : 0;
}

// Negative if the data decides it.
static int64_t size_of(const Onnx__ValueInfoProto *info, size_t axis) {
    const dimension *dim = tensor_type(info)->shape->dim[axis];
    return dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE ? dim->dim_value : -1;
}

// An axis that the file leaves nameless is like no other.
static const char *name_of(dtf_model *model, const Onnx__ValueInfoProto *info, size_t axis) {
    const dimension *dim = tensor_type(info)->shape->dim[axis];
    bool named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM && *dim->dim_param &&
                 strcmp(dim->dim_param, "?") != 0;
    return named  ? dim->dim_param
           : axis ? dtf_arena_format(&model->arena, "%s_%zu", dtf_onnx_text(info->name), axis)
                  : "batch";
}

static void add_short_name(dtf_model *model, dtf_onnx_size_names *names, const char *name) {
    if (dtf_map_get(&names->short_names, name) || names->taken.count > MOST_NAMES)
        return;
    char *stem = dtf_arena_format(&model->arena, "%s%s", model->prefix, name), *unique = stem;
    stem[DTF_MIN(strlen(stem), LONGEST_STEM)] = '\0';
    for (char *c = stem; *c; c++)
        *c = isalpha((unsigned char)*c) || (c > stem && isdigit((unsigned char)*c)) ? *c : '_';
    for (int number = 2; dtf_map_get(&names->taken, unique); number++)
        unique = dtf_arena_format(&model->arena, "%s_%d", stem, number);
    dtf_map_put(&names->taken, unique, unique);
    dtf_map_put(&names->short_names, name, unique);
}

// Exporters name an axis after its input when they are given no name: "batch_ids_dynamic_axes_2".
static bool says_batch(const char *name) {
    return strcasestr(name, "batch") && !strstr(name, "_dynamic_axes_");
}

void dtf_onnx_name_sizes(dtf_model *model, dtf_onnx_size_names *names) {
    const Onnx__GraphProto *graph = model->onnx->model->graph;
    dtf_map_put(&names->taken, "batch", "batch");
    for (size_t i = 0; i < graph->n_input; i++)
        for (size_t axis = 1; axis < DTF_MIN(rank_of(graph->input[i]), DTF_MAX_RANK); axis++)
            if (size_of(graph->input[i], axis) < 0 && !says_batch(name_of(model, graph->input[i], axis)))
                add_short_name(model, names, name_of(model, graph->input[i], axis));
}

void dtf_onnx_size_names_free(dtf_onnx_size_names *names) {
    dtf_map_free(&names->short_names);
    dtf_map_free(&names->taken);
}

const char *dtf_onnx_type_text(dtf_model *model, const Onnx__ValueInfoProto *info) {
    const Onnx__TypeProto__Tensor *type = tensor_type(info);
    if (!type)
        return info->type ? "no tensor" : "no stated type";
    DTF_AUTO_FREE dtf_text text = {0};
    for (size_t axis = 0; axis < rank_of(info); axis++) {
        if (size_of(info, axis) >= 0)
            dtf_text_printf(&text, "%s%" PRId64, axis ? ", " : "", size_of(info, axis));
        else
            dtf_text_printf(&text, "%s%.60s", axis ? ", " : "", name_of(model, info, axis));
    }
    return dtf_arena_format(&model->arena, type->shape ? "%s [%s]" : "%s of no stated shape%s",
                            dtf_onnx_type_name(type->elem_type).chars, dtf_text_get(&text));
}

static dtf_status read_dtype(const Onnx__ValueInfoProto *info, dtf_dtype *dtype) {
    const Onnx__TypeProto__Tensor *type = tensor_type(info);
    if (!type)
        return dtf_invalid("it is no tensor");
    if (!dtf_onnx_dtype(type->elem_type, dtype))
        return dtf_invalid("dtf has no dtype for %s", dtf_onnx_type_name(type->elem_type).chars);
    return DTF_OK;
}

dtf_status dtf_onnx_placeholder(dtf_model *model, const dtf_onnx_size_names *names, const Onnx__ValueInfoProto *info,
                                json_t **attrs) {
    dtf_dtype dtype;
    DTF_TRY(read_dtype(info, &dtype));
    if (!tensor_type(info)->shape)
        return dtf_invalid("it has no stated shape; give \"nodes\" a Placeholder of its name");
    if (rank_of(info) > DTF_MAX_RANK)
        return dtf_invalid("a tensor has at most %d axes", DTF_MAX_RANK);
    json_t *shape = json_array();
    *attrs = json_pack("{s:s, s:o}", "dtype", dtf_dtype_names[dtype], "shape", shape);
    for (size_t axis = 0; axis < rank_of(info); axis++) {
        const char *name =
            size_of(info, axis) < 0 ? dtf_map_get(&names->short_names, name_of(model, info, axis)) : NULL;
        if (size_of(info, axis) < 0 && axis && !name)
            return dtf_invalid("it is %s, but data has the batch first; add a Placeholder to \"nodes\", and a "
                               "Transpose of it with this input's name",
                               dtf_onnx_type_text(model, info));
        json_array_append_new(shape, name ? json_string(name) : json_integer(DTF_MAX(size_of(info, axis), -1)));
    }
    return DTF_OK;
}

dtf_status dtf_onnx_check_stand_in(dtf_model *model, const Onnx__ValueInfoProto *info, const dtf_node *node) {
    dtf_dtype dtype;
    DTF_TRY(read_dtype(info, &dtype));
    const dtf_spec *spec = node->output_count ? node->outputs : NULL;
    bool fits =
        spec && spec->dtype == dtype && (!tensor_type(info)->shape || rank_of(info) == (size_t)spec->shape.rank);
    for (size_t axis = 0; fits && axis < rank_of(info); axis++)
        fits = size_of(info, axis) < 0 || size_of(info, axis) == spec->shape.dims[axis];
    if (fits)
        return DTF_OK;
    return dtf_invalid("the model takes %s, and the node is %s", dtf_onnx_type_text(model, info),
                       spec ? dtf_spec_text(spec).chars : "no value");
}
