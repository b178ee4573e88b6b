#include "support/onnx_case.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/file.h"
#include "cpu/cpu.h"
#include "import/import.h"
#include "import/known.h"
#include "import/onnx/functions.h"
#include "support/op_eval.h"

#define ELEMENT(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
#define NOT_KNOWN "must follow from constants"

// An input or an output of the model.
typedef struct {
    const char *name;
    int element_type;  // undefined if it is no tensor
    dtf_tensor tensor; // without data if dtf cannot hold it
    bool bound;
} port;

typedef DTF_VEC(port) ports;

typedef struct {
    const char *folder;
    dtf_onnx *file;
    ports inputs, outputs;
    dtf_models models;
    dtf_job *job;
    op_values values;
    dtf_arena arena;
} onnx_case;

static void free_case(onnx_case *self) {
    op_values_free(&self->values);
    dtf_job_free(self->job);
    dtf_models_free(&self->models);
    dtf_onnx_close(self->file);
    free(self->inputs.items);
    free(self->outputs.items);
    dtf_arena_free(&self->arena);
}

// --- The case's files

static dtf_status read_tensor(onnx_case *self, const dtf_onnx_tensor *stored, dtf_tensor *tensor) {
    int64_t bytes = dtf_spec_bytes(&stored->spec);
    *tensor = (dtf_tensor){stored->spec, .data = dtf_arena_alloc(&self->arena, (size_t)bytes / 8 + 1, 8)};
    return dtf_onnx_read(stored, 0, bytes, tensor->data);
}

static dtf_status read_port(onnx_case *self, const char *kind, const Onnx__ValueInfoProto *info, ports *list) {
    bool is_tensor = info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    DTF_PUSH(list, (port){info->name, .element_type = is_tensor ? info->type->tensor_type->elem_type : 0});
    port *own = &list->items[list->count - 1];
    if (!dtf_onnx_dtype(own->element_type, &(dtf_dtype){0}))
        return DTF_OK;
    DTF_AUTO_FREE char *path = dtf_format("%s/test_data_set_0/%s_%zu.pb", self->folder, kind, list->count - 1);
    DTF_AUTO_FREE dtf_text bytes = {0};
    DTF_TRY(dtf_read_file(path, INT32_MAX, &bytes));
    Onnx__TensorProto *proto = onnx__tensor_proto__unpack(NULL, bytes.length, (const uint8_t *)dtf_text_get(&bytes));
    if (!proto)
        return dtf_invalid("%s is no tensor", path);
    proto->data_type = own->element_type; // NumPy has no bfloat16, so those are stored as uint16
    dtf_onnx_tensor stored;
    dtf_status status = dtf_onnx_locate(self->file, proto, &self->arena, &stored);
    status = status ? status : read_tensor(self, &stored, &own->tensor);
    onnx__tensor_proto__free_unpacked(proto, NULL);
    if (!status || own->element_type != ELEMENT(DOUBLE))
        return status;
    own->tensor.data = NULL; // it is beyond float32
    dtf_status_free(status);
    return DTF_OK;
}

static bool is_initializer(const Onnx__GraphProto *graph, const char *name) {
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (strcmp(graph->initializer[i]->name, name) == 0)
            return true;
    return false;
}

static dtf_status read_case(onnx_case *self) {
    DTF_AUTO_FREE char *path = dtf_path_join(self->folder, "model.onnx");
    DTF_TRY(dtf_onnx_open(path, &self->file));
    const Onnx__GraphProto *graph = self->file->model->graph;
    for (size_t i = 0; i < graph->n_input; i++)
        if (!is_initializer(graph, graph->input[i]->name))
            DTF_TRY(read_port(self, "input", graph->input[i], &self->inputs));
    for (size_t i = 0; i < graph->n_output; i++)
        DTF_TRY(read_port(self, "output", graph->output[i], &self->outputs));
    return DTF_OK;
}

static bool have_own_dtypes(const ports *list) {
    bool all = true;
    DTF_EACH (each, list)
        all &= each->element_type == ELEMENT(FLOAT) || each->element_type == ELEMENT(INT32) ||
               each->element_type == ELEMENT(INT64) || each->element_type == ELEMENT(BOOL);
    return all;
}

// --- Importing

static json_t *constant_node(const port *input) {
    dtf_builder builder = {.graph = dtf_graph_new(dtf_op_find)};
    json_t *node = json_copy(dtf_build_constant(&builder, &input->tensor.spec, input->tensor.data).node->attrs);
    json_object_update_new(node, json_pack("{s:s, s:s}", "name", input->name, "op", "Const"));
    dtf_graph_free(builder.graph);
    return node;
}

// Gives the importer's refusal. A document that it accepts is then the job's.
static dtf_status import(onnx_case *self, json_t **document) {
    json_t *nodes = json_array(), *fetch = json_array();
    DTF_EACH (input, &self->inputs)
        if (input->bound)
            json_array_append_new(nodes, constant_node(input));
    DTF_EACH (output, &self->outputs)
        json_array_append_new(fetch, json_string(output->name));
    dtf_models_free(&self->models);
    json_decref(*document);
    *document = json_pack("{s:s, s:o, s:o}", "model", "model.onnx", "nodes", nodes, "fetch", fetch);
    return dtf_import_models(*document, &(dtf_import_request){.folder = self->folder}, &self->models);
}

static bool lacks_constants(onnx_case *self, json_t **document) {
    dtf_status refusal = import(self, document);
    bool does = refusal && strstr(refusal->message, NOT_KNOWN);
    dtf_status_free(refusal);
    return does;
}

// Binds them all, and then frees each that the importer can do without.
static void bind_fewest_inputs(onnx_case *self, json_t **document) {
    DTF_EACH (input, &self->inputs)
        input->bound = input->tensor.data && dtf_shape_count(&input->tensor.spec.shape) <= DTF_MOST_KNOWN;
    DTF_EACH (input, &self->inputs) {
        if (!input->bound)
            continue;
        input->bound = false;
        input->bound = lacks_constants(self, document);
    }
}

static bool lists_an_op(const char *message, const Onnx__GraphProto *graph) {
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        bool standard = dtf_onnx_is_standard(node->domain);
        DTF_AUTO_FREE char *line =
            dtf_format("\n  %s%s%s", standard ? "" : node->domain, standard ? "" : ".", node->op_type);
        for (const char *at = message; (at = strstr(at, line)); at++)
            if (at[strlen(line)] == ':' || at[strlen(line)] == ' ')
                return true;
        for (size_t inner = 0; inner < node->n_attribute; inner++)
            if (node->attribute[inner]->g && lists_an_op(message, node->attribute[inner]->g))
                return true;
    }
    return false;
}

// --- Running

static void give(onnx_case *self, dtf_node *node, dtf_tensor tensor) {
    size_t bytes = (size_t)dtf_spec_bytes(&tensor.spec);
    tensor.data = memcpy(dtf_calloc(bytes + 1, 1), tensor.data, bytes);
    op_values_put(&self->values, (dtf_output){node, 0}, tensor);
}

static dtf_status run(onnx_case *self, json_t *document) {
    DTF_TRY(dtf_job_parse(document, &self->job));
    const dtf_graph *graph = self->job->graph;
    DTF_EACH (input, &self->inputs)
        if (input->tensor.data && !input->bound && dtf_graph_find(graph, input->name))
            give(self, dtf_graph_find(graph, input->name), input->tensor);
    DTF_EACH (weight, &self->models.items[0].weights) {
        dtf_tensor tensor;
        DTF_TRY(read_tensor(self, weight->source, &tensor));
        give(self, dtf_graph_find(graph, weight->name), tensor);
    }
    DTF_EACH (node, &graph->nodes)
        if (dtf_node_is(*node, "Training"))
            give(self, *node, (dtf_tensor){{.dtype = DTF_BOOL}, .data = &(uint8_t){0}});
    return op_evaluate(graph, &(op_conditions){.backend = &dtf_cpu_backend}, &self->values);
}

// ONNX's own tolerance, with more room near zero. A narrower real was rounded in the expected value, and is not in
// dtf's.
static bool is_close(double found, double expected, int element_type) {
    double tolerance = element_type == ELEMENT(BFLOAT16) ? 2e-2 : element_type == ELEMENT(FLOAT16) ? 3e-3 : 1e-3;
    return found == expected || (isnan(found) && isnan(expected)) ||
           (isfinite(expected) && fabs(found - expected) <= tolerance * (1e-3 + fabs(expected)));
}

static dtf_status compare(onnx_case *self, const port *output) {
    dtf_output value;
    DTF_TRY(dtf_job_resolve(self->job, output->name, &value));
    const dtf_tensor *found = op_values_get(&self->values, value), *expected = &output->tensor;
    if (!expected->data || found->spec.dtype != expected->spec.dtype ||
        !dtf_shape_equal(&found->spec.shape, &expected->spec.shape))
        return dtf_invalid("expected %s %s, found %s", dtf_onnx_type_name(output->element_type).chars,
                           dtf_shape_text(&expected->spec.shape).chars, dtf_spec_text(&found->spec).chars);
    if (found->spec.dtype != DTF_FLOAT32)
        return memcmp(found->data, expected->data, (size_t)dtf_spec_bytes(&found->spec)) == 0
                   ? DTF_OK
                   : dtf_invalid("its elements differ");
    const float *own = found->data, *theirs = expected->data;
    for (int64_t i = 0; i < dtf_shape_count(&found->spec.shape); i++)
        if (!is_close(own[i], theirs[i], output->element_type))
            return dtf_invalid("element %" PRId64 " is %.9g, and should be %.9g", i, own[i], theirs[i]);
    return DTF_OK;
}

// Sets the outcome that each step's error would mean.
static dtf_status try_case(onnx_case *self, onnx_case_result *result) {
    result->outcome = ONNX_CASE_FAILED;
    DTF_TRY(read_case(self));
    result->has_own_dtypes = have_own_dtypes(&self->inputs) && have_own_dtypes(&self->outputs);
    json_auto_t *document = NULL;
    if (lacks_constants(self, &document))
        bind_fewest_inputs(self, &document);
    DTF_EACH (input, &self->inputs)
        result->bound_inputs += input->bound;
    dtf_status refusal = import(self, &document);
    if (refusal && refusal->code == DTF_INVALID)
        result->outcome = lists_an_op(refusal->message, self->file->model->graph) ? ONNX_CASE_REFUSED_BY_OP
                                                                                  : ONNX_CASE_REFUSED_OTHERWISE;
    DTF_TRY(refusal);
    DTF_TRY(run(self, document));
    result->outcome = ONNX_CASE_DIFFERS;
    DTF_EACH (output, &self->outputs)
        DTF_TRY_IN(compare(self, output), "\"%s\"", output->name);
    result->outcome = ONNX_CASE_PASSED;
    return DTF_OK;
}

onnx_case_result onnx_case_run(const char *folder) {
    DTF_CLEANUP(free_case) onnx_case self = {.folder = folder};
    onnx_case_result result = {0};
    dtf_status status = try_case(&self, &result);
    result.message = status ? dtf_strdup(status->message) : NULL;
    dtf_status_free(status);
    return result;
}
