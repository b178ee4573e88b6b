#include "import/tensorflow/weights.h"

#include <string.h>

#include "base/json.h"
#include "cluster/device_name.h"
#include "formats/tensorflow/constant.h"
#include "import/tensorflow/initializer.h"
#include "import/tensorflow/serving.h"

const dtf_tf_kind dtf_tf_handle = {"the handle of a variable"}, dtf_tf_reference = {"a variable"};
const dtf_tf_kind dtf_tf_tally = {"the running total of a metric (name the metric's update op, not its value)"};

// --- Values

typedef struct {
    const dtf_tf_model *model;
    const dtf_tf_variable *variable;
    const char *refusal; // of one that has no values
} origin;

static dtf_status stream_saved(const void *source, dtf_block_fn *take, void *context) {
    const origin *from = source;
    return dtf_tf_bundle_stream(from->model->variables->checkpoint, from->variable->entry, take, context);
}

static dtf_status stream_from_graph(const void *source, dtf_block_fn *take, void *context) {
    const origin *from = source;
    const dtf_tf_file *file = from->model->file;
    const Tf__Tensor *constant = dtf_tf_tensor_of(from->variable->parts.items[0]->vertex);
    dtf_status status = from->refusal
                            ? dtf_invalid("no checkpoint has its values, and %s; give them with --init", from->refusal)
                        : constant ? dtf_tf_constant_stream(file, constant, take, context)
                                   : dtf_tf_initializer_stream(file, from->variable, take, context);
    return dtf_context(status, "%s: \"%.200s\"", file->path, from->variable->name);
}

static bool has_no_values(const dtf_weight *weight) {
    return ((const origin *)weight->source)->refusal != NULL;
}

static void find_values(dtf_model *model, dtf_tf_variable *variable, origin *from) {
    dtf_weight *weight = variable->weight;
    if (variable->entry) {
        weight->stream = stream_saved;
        weight->external = model->tensorflow->variables->checkpoint->shards[variable->entry->slices->shard].path;
        return;
    }
    dtf_status status = dtf_tf_read_initializer(model->tensorflow->file, variable);
    from->refusal = status ? dtf_arena_strdup(&model->arena, status->message) : NULL;
    dtf_status_free(status);
    weight->stream = variable->init ? NULL : stream_from_graph;
    weight->is_initial = !variable->is_local || variable->trainable || from->refusal;
    if (!model->tensorflow->variables->checkpoint && model->tensorflow->file->prefix)
        weight->absent = dtf_arena_format(&model->arena, "%s.index", model->tensorflow->file->prefix);
}

// --- Listing

static dtf_weight_kind kind_of(const dtf_tf_variables *all, const dtf_tf_variable *variable) {
    const char *slash = strrchr(variable->name, '/');
    bool is_real = variable->spec.dtype == DTF_FLOAT32;
    if (variable->role == DTF_TF_GLOBAL_STEP)
        return DTF_WEIGHT_ASSIGNED;
    if (variable->trainable && is_real)
        return variable->is_passed_over ? DTF_WEIGHT_PASSED_OVER : DTF_WEIGHT_PARAMETER;
    if (dtf_tf_is_among(slash ? slash + 1 : variable->name, "moving_mean moving_variance"))
        return DTF_WEIGHT_STATISTIC;
    if (variable->is_assigned)
        return DTF_WEIGHT_ASSIGNED;
    return all->says_trainable || !is_real ? DTF_WEIGHT_BUFFER : DTF_WEIGHT_UNCLEAR;
}

static origin *add_weight(dtf_model *model, dtf_tf_variable *variable, dtf_weight_kind kind) {
    origin *from = DTF_ARENA_ARRAY(&model->arena, origin, 1);
    *from = (origin){model->tensorflow, .variable = variable};
    variable->weight = &model->weights.items[model->weights.count++];
    *variable->weight = (dtf_weight){dtf_arena_format(&model->arena, "%s%s", model->prefix, variable->name),
                                     variable->name,
                                     variable->spec,
                                     stream_from_graph,
                                     from,
                                     .kind = kind};
    return from;
}

static void list_constant(dtf_model *model, const dtf_tf_body *body, const dtf_tf_vertex *vertex) {
    const Tf__Tensor *tensor = dtf_tf_tensor_of(vertex);
    dtf_spec spec;
    dtf_status status = tensor ? dtf_tf_spec(tensor->dtype, tensor->shape, &spec) : DTF_OK;
    bool is_large = tensor && !status && dtf_shape_count(&spec.shape) > DTF_MOST_KNOWN;
    dtf_status_free(status);
    if (!is_large || dtf_tf_constant_is_uniform(tensor))
        return;
    dtf_tf_variable *constant = DTF_ARENA_ARRAY(&model->arena, dtf_tf_variable, 1);
    dtf_tf_part *part = DTF_ARENA_ARRAY(&model->arena, dtf_tf_part, 1);
    const char *name =
        body->function ? dtf_arena_format(&model->arena, "%.200s/%.700s", body->function->signature->name, vertex->name)
                       : vertex->name;
    *part = (dtf_tf_part){constant, vertex, .shape = spec.shape};
    *constant = (dtf_tf_variable){dtf_tf_claim_name(model, name, constant), .type = tensor->dtype, spec};
    DTF_PUSH(&constant->parts, part);
    DTF_PUSH(&model->tensorflow->variables->constants, constant);
    dtf_int_map_put(&model->tensorflow->variables->parts, (uintptr_t)vertex, part);
}

// Only the model's own: a script's graph may also hold its whole data set.
static void list_constants(dtf_model *model, const dtf_tf_uses *uses) {
    const dtf_tf_body *graph = &model->tensorflow->bodies.main;
    for (int i = 0; i < graph->count; i++)
        if (uses->of[i].is_needed)
            list_constant(model, graph, &graph->vertices[i]);
    DTF_EACH (body, &uses->called)
        for (int i = 0; i < (*body)->count; i++)
            list_constant(model, *body, &(*body)->vertices[i]);
}

static void note_initial(dtf_model *model) {
    const dtf_weight *first = NULL;
    size_t count = 0;
    DTF_EACH (weight, &model->weights)
        if (weight->is_initial && !count++)
            first = weight;
    if (first && model->tensorflow->variables->checkpoint)
        DTF_PUSH(&model->notes,
                 dtf_arena_format(&model->arena,
                                  "its Saver leaves out \"%.200s\"%s, so training starts from the graph's initializers "
                                  "there, unless --init or a checkpoint gives values",
                                  first->name,
                                  count > 1 ? dtf_arena_format(&model->arena, " and %zu more", count - 1) : ""));
    else if (first)
        DTF_PUSH(&model->notes, dtf_arena_format(&model->arena,
                                                 "there is no %s, so training starts from the graph's initializers, "
                                                 "unless --init or a checkpoint gives values",
                                                 first->absent ? first->absent : "checkpoint"));
}

static void note_passed_over(dtf_model *model) {
    const dtf_weight *first = NULL;
    size_t count = 0;
    DTF_EACH (weight, &model->weights)
        if (weight->kind == DTF_WEIGHT_PASSED_OVER && !count++)
            first = weight;
    if (first && !model->trained && !model->frozen)
        DTF_PUSH(&model->notes,
                 dtf_arena_format(
                     &model->arena,
                     "its optimizers leave out \"%.200s\"%s, and so does training, but for those in \"trained\"",
                     first->name, count > 1 ? dtf_arena_format(&model->arena, " and %zu more", count - 1) : ""));
}

static dtf_device_name device_of(const dtf_tf_vertex *vertex) {
    dtf_device_name name = {0};
    dtf_status status = dtf_device_name_parse(vertex->proto->device, &name);
    name = status ? (dtf_device_name){0} : name;
    dtf_status_free(status);
    return name;
}

static void note_workers(dtf_model *model, const dtf_tf_uses *uses) {
    const dtf_tf_body *graph = &model->tensorflow->bodies.main;
    dtf_device_name first = {0};
    for (int i = 0; i < graph->count; i++) {
        dtf_device_name own = uses->of[i].is_needed ? device_of(&graph->vertices[i]) : (dtf_device_name){0};
        if (!own.has_task || !*own.job || strcmp(own.job, "ps") == 0)
            continue;
        first = first.has_task ? first : own;
        if (own.task != first.task || strcmp(own.job, first.job) != 0) {
            DTF_PUSH(&model->notes,
                     dtf_arena_format(
                         &model->arena,
                         "it puts nodes on both %s and %s; here each worker runs them all, on its slices of the batch",
                         dtf_task_name(first.job, first.task).chars, dtf_task_name(own.job, own.task).chars));
            return;
        }
    }
}

dtf_status dtf_tf_list_weights(dtf_model *model) {
    DTF_CLEANUP(dtf_tf_uses_free) dtf_tf_uses uses = dtf_tf_find_uses(model->tensorflow);
    DTF_TRY(dtf_tf_list_variables(model, &uses));
    list_constants(model, &uses);
    dtf_tf_variables *variables = model->tensorflow->variables;
    model->weights.capacity = variables->all.count + variables->constants.count + 1;
    model->weights.items = DTF_NEW_ARRAY(dtf_weight, model->weights.capacity);
    DTF_EACH (each, &variables->all)
        if ((*each)->role == DTF_TF_WEIGHT || ((*each)->role == DTF_TF_GLOBAL_STEP && (*each)->is_needed))
            find_values(model, *each, add_weight(model, *each, kind_of(variables, *each)));
    DTF_EACH (constant, &variables->constants)
        add_weight(model, *constant, DTF_WEIGHT_CONSTANT);
    note_initial(model);
    note_passed_over(model);
    note_workers(model, &uses);
    dtf_tf_note_serving(model, &uses);
    return DTF_OK;
}

// --- Nodes

// -1 unless the file puts it on a ps task, or with a node that it puts there.
static int ps_task_of(const dtf_tf_body *graph, const dtf_tf_vertex *vertex) {
    const Tf__Value *partners = dtf_tf_find_attribute(vertex->proto, "_class");
    if (!*vertex->proto->device && partners && partners->kind_case == TF__VALUE__KIND_LIST && partners->list->n_texts) {
        ProtobufCBinaryData text = partners->list->texts[0];
        DTF_AUTO_FREE char *partner =
            dtf_format("%.*s", (int)DTF_MIN(text.len, 1000), text.len ? (char *)text.data : "");
        const dtf_tf_vertex *found =
            strncmp(partner, "loc:@", 5) == 0 ? dtf_map_get(&graph->by_name, partner + 5) : NULL;
        vertex = found ? found : vertex;
    }
    dtf_device_name device = device_of(vertex);
    return device.has_task && strcmp(device.job, "ps") == 0 ? device.task : -1;
}

static json_t *attrs_of(const dtf_tf_body *graph, const dtf_tf_variable *variable) {
    json_t *attrs = json_pack("{s:O*}", "init", variable->init), *tasks = json_array();
    int64_t count = DTF_MIN((int64_t)variable->parts.count, DTF_MAX(dtf_spec_rows(&variable->spec), 1));
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(tasks, json_integer(ps_task_of(graph, variable->parts.items[i]->vertex)));
    if (count > 1)
        json_object_set_new(attrs, "partitions", json_integer(count));
    if (count > 1 || json_integer_value(json_array_get(tasks, 0)) >= 0)
        json_object_set(attrs, "_ps_tasks", tasks);
    json_decref(tasks);
    return attrs;
}

// One without values is left out of the run, unless that reads it.
static dtf_status add_variable(dtf_tf_reader *reader, dtf_tf_variable *variable) {
    dtf_nodes *listed = reader->reading.variables;
    dtf_weight weight = *variable->weight;
    weight.stream = has_no_values(&weight) ? NULL : weight.stream;
    DTF_TRY(dtf_reading_add_variable(&reader->reading, &weight,
                                     attrs_of(&reader->model->tensorflow->bodies.main, variable), &variable->value));
    variable->node = (dtf_output){listed->items[listed->count - 1], 0};
    listed->count -= has_no_values(&weight);
    return DTF_OK;
}

dtf_status dtf_tf_add_variables(dtf_tf_reader *reader) {
    const dtf_tf_variables *variables = reader->model->tensorflow->variables;
    DTF_EACH (variable, &variables->all)
        if ((*variable)->weight)
            DTF_TRY(add_variable(reader, *variable));
    DTF_EACH (constant, &variables->constants)
        DTF_TRY(add_variable(reader, *constant));
    return DTF_OK;
}

dtf_output dtf_tf_find_variable(const dtf_tf_reader *reader, const char *name) {
    const dtf_tf_variable *variable = dtf_map_get(&reader->model->tensorflow->variables->by_name, name);
    return variable ? variable->node : (dtf_output){0};
}

const dtf_tf_part *dtf_tf_part_at(dtf_tf_place node) {
    return dtf_int_map_get(&node.scope->reader->model->tensorflow->variables->parts, (uintptr_t)node.vertex);
}
