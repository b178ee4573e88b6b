// ONNX models, as a format of import/format.h.
#include <inttypes.h>

#include "base/json.h"
#include "import/format.h"
#include "import/onnx/inputs.h"
#include "import/onnx/table.h"
#include "import/onnx/weights.h"
#include "ops/variable.h"

typedef struct dtf_onnx_reader dtf_onnx_reader;

// A name of the file, and where its value comes from.
typedef struct {
    dtf_onnx_value value;
    bool made;
    const Onnx__NodeProto *node; // or one of the next three
    const Onnx__ValueInfoProto *input;
    const Onnx__TensorProto *constant;
    const dtf_weight *weight;
    size_t place; // of the node in the main graph
    size_t port;  // among its outputs
} binding;

typedef struct scope {
    dtf_onnx_reader *reader;
    struct scope *outer; // whose names a subgraph sees
    dtf_map names;
    const dtf_onnx_node *call; // in a function: whose attributes its nodes may refer to
    const Onnx__FunctionProto *function;
    const char *label; // of the main graph's node that it is within
    int64_t opset;
    int depth;
} scope;

struct dtf_onnx_reader {
    dtf_model *model;
    dtf_reading reading;
    dtf_builder *builder;
    const Onnx__GraphProto *graph;
    dtf_onnx_functions functions;
    dtf_onnx_size_names size_names;
    dtf_map weights;
    scope top;
    bool *translated; // for each node of the main graph
    int64_t visits;
    dtf_growth growth; // by all that the arenas hold, since a node may work out many sizes and add nothing
    dtf_status fatal;  // no gap, but the end of reading
    dtf_arena arena;
};

static binding *define(scope *s, const char *name, binding bound) {
    binding *kept = DTF_ARENA_ARRAY(&s->reader->arena, binding, 1);
    *kept = bound;
    dtf_map_put(&s->names, dtf_onnx_text(name), kept);
    return kept;
}

static binding *find(const scope *s, const char *name) {
    binding *found = NULL;
    for (; s && !found; s = s->outer)
        found = dtf_map_get(&s->names, name);
    return found;
}

static const char *label_of(const Onnx__NodeProto *node) {
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i])
            return node->output[i];
    return dtf_onnx_text(node->name);
}

static const char *op_of(dtf_onnx_reader *self, const Onnx__NodeProto *node) {
    const char *op = dtf_onnx_text(node->op_type);
    return dtf_onnx_is_standard(node->domain) ? op : dtf_arena_format(&self->arena, "%.100s.%.100s", node->domain, op);
}

static bool settle(dtf_onnx_reader *self, const char *op, const char *label) {
    return dtf_reading_settle(&self->reading, self->model, op, label);
}

// --- Sources

static dtf_output make_placeholder(dtf_onnx_reader *self, const Onnx__ValueInfoProto *info, const char *name) {
    json_auto_t *written = NULL;
    self->builder->status = dtf_onnx_placeholder(self->model, &self->size_names, info, &written);
    return dtf_reading_add_placeholder(&self->reading, name, written);
}

static dtf_output make_input(dtf_onnx_reader *self, const Onnx__ValueInfoProto *info) {
    const char *name =
        dtf_arena_format(&self->builder->graph->arena, "%s%s", self->model->prefix, dtf_onnx_text(info->name));
    dtf_node *stand_in = NULL;
    dtf_status status = self->reading.find_stand_in(self->reading.context, name, &stand_in);
    if (!status && stand_in)
        status = dtf_context(dtf_onnx_check_stand_in(self->model, info, stand_in),
                             "node \"%s\" takes the place of an input of %s", name, self->model->path);
    self->fatal = dtf_status_first(self->fatal, status);
    return self->fatal ? (dtf_output){0} : stand_in ? (dtf_output){stand_in, 0} : make_placeholder(self, info, name);
}

static dtf_onnx_value value_of(scope *s, const char *name) {
    dtf_onnx_reader *self = s->reader;
    binding *found = find(s, name);
    if (!found || (found->node && !found->made)) {
        if (!self->fatal)
            self->fatal =
                dtf_invalid(found ? "%s: the file is damaged: \"%.200s\" is read before the node that makes it"
                                  : "%s: the file is damaged: nothing in it makes the value \"%.200s\"",
                            self->model->file_path, name);
        return (dtf_onnx_value){.failed = true};
    }
    if (!found->made) {
        self->builder->name = dtf_arena_format(&self->builder->graph->arena, "%s%.900s", self->model->prefix, name);
        dtf_output made = found->input ? make_input(self, found->input)
                                       : dtf_onnx_constant(self->builder, self->model, found->constant);
        found->value =
            (dtf_onnx_value){made, .failed = !settle(self, found->input ? "an input" : "a tensor", name) || !made.node};
        found->made = true;
    }
    if (found->node && !found->value.failed && !found->value.tensor.node && !found->value.is_sequence) {
        DTF_AUTO_FREE char *reason = dtf_format("its output %zu", found->port);
        dtf_model_add_gap(self->model, op_of(self, found->node), reason, name);
        found->value.failed = true;
    }
    return found->value;
}

static dtf_status add_variable(dtf_onnx_reader *self, const dtf_weight *weight) {
    dtf_output value;
    DTF_TRY(dtf_reading_add_variable(&self->reading, weight, json_pack("{s:b}", "dense_updates", true), &value));
    if (dtf_map_get(&self->weights, weight->name))
        return dtf_invalid("%s: the file is damaged: two tensors are named \"%.200s\"", self->model->file_path,
                           weight->own_name);
    dtf_map_put(&self->weights, weight->name, (void *)weight);
    define(&self->top, weight->own_name, (binding){{.tensor = value}, true, .weight = weight});
    return DTF_OK;
}

// --- Nodes

static void translate(scope *s, const Onnx__NodeProto *proto);

static bool may_visit(scope *s) {
    dtf_onnx_reader *self = s->reader;
    const char *path = self->model->file_path;
    if (!self->fatal && ++self->visits > DTF_ONNX_MAX_VISITS)
        self->fatal = dtf_invalid("%s: with its calls and loops written out, it has more nodes than the limit of %d",
                                  path, DTF_ONNX_MAX_VISITS);
    if (!self->fatal && s->depth > DTF_ONNX_MAX_DEPTH)
        self->fatal =
            dtf_invalid("%s: its functions and subgraphs nest deeper than the limit of %d", path, DTF_ONNX_MAX_DEPTH);
    double held = (double)(self->builder->graph->arena.bytes + self->arena.bytes);
    if (!self->fatal)
        self->fatal = dtf_context(dtf_grow(&self->growth, held - self->growth.bytes, "going on with it"), "%s", path);
    return !self->fatal;
}

static void translate_all(scope *s, Onnx__NodeProto *const *nodes, size_t count) {
    for (size_t i = 0; may_visit(s) && i < count; i++)
        translate(s, nodes[i]);
}

static void run_graph(dtf_onnx_node *node, const Onnx__GraphProto *graph, const dtf_onnx_value *inputs,
                      dtf_onnx_value *outputs) {
    scope *outer = node->scope, inner = *outer;
    dtf_onnx_reader *self = outer->reader;
    const char *name = self->builder->name;
    dtf_status refusal = self->builder->status;
    self->builder->status = DTF_OK;
    inner.outer = outer;
    inner.names = (dtf_map){0};
    inner.depth++;
    for (size_t i = 0; i < graph->n_initializer; i++)
        define(&inner, graph->initializer[i]->name, (binding){.constant = graph->initializer[i]});
    for (size_t i = 0; i < graph->n_input; i++)
        define(&inner, graph->input[i]->name, (binding){inputs[i], .made = true});
    self->visits += (int64_t)(graph->n_initializer + graph->n_input + graph->n_output);
    translate_all(&inner, graph->node, graph->n_node);
    for (size_t i = 0; i < graph->n_output; i++)
        outputs[i] =
            self->fatal ? (dtf_onnx_value){.failed = true} : value_of(&inner, dtf_onnx_text(graph->output[i]->name));
    dtf_map_free(&inner.names);
    self->builder->name = name;
    self->builder->status = refusal;
}

static void call(dtf_onnx_node *node, const Onnx__FunctionProto *function) {
    const scope *outer = node->scope;
    scope inner = {outer->reader,
                   .call = node,
                   function,
                   outer->label,
                   dtf_onnx_opset(function->opset_import, function->n_opset_import, outer->opset),
                   outer->depth + 1};
    const dtf_onnx_value left_out = {0};
    for (size_t i = 0; i < function->n_input; i++)
        define(&inner, function->input[i],
               (binding){.value = i < (size_t)node->input_count ? node->inputs[i] : left_out, .made = true});
    inner.reader->visits += (int64_t)function->n_input;
    translate_all(&inner, function->node, function->n_node);
    for (size_t i = 0; i < DTF_MIN(function->n_output, (size_t)node->output_count); i++)
        if (dtf_onnx_wants(node, (int)i))
            node->outputs[i] = value_of(&inner, function->output[i]);
    dtf_map_free(&inner.names);
}

// NULL if it refers to one that the call does not give, and that has no default.
static const Onnx__AttributeProto *resolve(scope *s, const Onnx__AttributeProto *attribute) {
    const char *wanted = dtf_onnx_text(attribute->ref_attr_name);
    if (!*wanted || !s->call)
        return attribute;
    for (size_t i = 0; i < s->call->proto->n_attribute; i++)
        if (strcmp(dtf_onnx_text(s->call->proto->attribute[i]->name), wanted) == 0 && s->call->attributes[i])
            return s->call->attributes[i];
    return dtf_onnx_default(&s->reader->functions, s->function, wanted);
}

static void check_inputs(dtf_onnx_node *node, const dtf_onnx_op *op) {
    if (node->input_count < op->min_inputs || node->input_count > op->max_inputs || !node->output_count)
        dtf_onnx_refuse(node, "%d inputs and %d outputs%s", node->input_count, node->output_count,
                        node->opset < 11 ? ", in an opset before 11" : "");
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i].is_sequence && !op->takes_sequences)
            dtf_onnx_refuse(node, "a sequence as its input");
        if (i < op->min_inputs && !node->inputs[i].is_sequence && !node->inputs[i].tensor.node)
            dtf_onnx_refuse(node, "its input %d is left out", i);
    }
}

static void apply(dtf_onnx_node *node, const dtf_onnx_op *op) {
    while (node->input_count > op->min_inputs && !node->inputs[node->input_count - 1].tensor.node &&
           !op->takes_sequences)
        node->input_count--;
    node->op = op->op ? op->op : op->name;
    check_inputs(node, op);
    if (!dtf_onnx_is_refused(node))
        op->translate(node);
    for (size_t i = 0; i < node->proto->n_attribute; i++)
        if (node->attributes[i] && !node->asked[i])
            dtf_onnx_refuse(node, "its attribute \"%.60s\"%s", dtf_onnx_text(node->proto->attribute[i]->name),
                            node->opset < 11 ? ", of an opset before 11" : "");
}

// The ops of graphs that cannot be followed are still to be listed, if dtf lacks them.
static void list_gaps_within(dtf_onnx_node *node) {
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        const Onnx__GraphProto *graph = node->attributes[i] ? node->attributes[i]->g : NULL;
        DTF_AUTO_FREE dtf_onnx_value *values =
            DTF_NEW_ARRAY(dtf_onnx_value, graph ? graph->n_input + graph->n_output + 1 : 1);
        for (size_t input = 0; graph && input < graph->n_input; input++)
            values[input].failed = true;
        if (graph)
            run_graph(node, graph, values, values + graph->n_input);
    }
}

// ONNX has no op that stops a gradient, so dtf_torch.py writes one of dtf's own.
static const dtf_onnx_op *find_op(const Onnx__NodeProto *proto) {
    static const dtf_onnx_op stop_gradient = {"StopGradient", dtf_onnx_same, 1, .max_inputs = 1};
    const char *name = dtf_onnx_text(proto->op_type);
    if (dtf_onnx_is_standard(proto->domain))
        return dtf_onnx_op_find(name);
    return strcmp(proto->domain, "dtf") == 0 && strcmp(name, stop_gradient.name) == 0 ? &stop_gradient : NULL;
}

static bool dispatch(scope *s, dtf_onnx_node *node) {
    dtf_onnx_reader *self = s->reader;
    const Onnx__FunctionProto *callee = dtf_onnx_callee(&self->functions, node->proto);
    const dtf_onnx_op *op = find_op(node->proto);
    bool readable = true;
    for (int i = 0; i < node->input_count; i++)
        readable &= !node->inputs[i].failed;
    if (callee) {
        call(node, callee);
        return true;
    }
    if (!op)
        dtf_model_add_gap(self->model, op_of(self, node->proto), "", s->label);
    else if (readable)
        apply(node, op);
    bool translated = settle(self, op_of(self, node->proto), s->label) && op && readable;
    if (!translated)
        list_gaps_within(node);
    return translated;
}

static void translate(scope *s, const Onnx__NodeProto *proto) {
    dtf_onnx_reader *self = s->reader;
    self->visits += (int64_t)(proto->n_input + proto->n_output + proto->n_attribute) / 16;
    DTF_AUTO_FREE dtf_onnx_value *values = DTF_NEW_ARRAY(dtf_onnx_value, proto->n_input + proto->n_output + 1);
    DTF_AUTO_FREE const Onnx__AttributeProto **attributes =
        DTF_NEW_ARRAY(const Onnx__AttributeProto *, proto->n_attribute + 1);
    DTF_AUTO_FREE bool *asked = DTF_NEW_ARRAY(bool, proto->n_attribute + 1);
    for (size_t i = 0; i < proto->n_input; i++)
        values[i] = *proto->input[i] ? value_of(s, proto->input[i]) : values[i];
    for (size_t i = 0; i < proto->n_attribute; i++)
        attributes[i] = resolve(s, proto->attribute[i]);
    if (self->fatal)
        return;
    s->label = s->depth
                   ? s->label
                   : dtf_arena_format(&self->builder->graph->arena, "%s%.900s", self->model->prefix, label_of(proto));
    self->builder->name = s->label;
    dtf_onnx_node node = {self->builder,
                          self->reading.knowledge,
                          self->model,
                          &self->weights,
                          s->opset,
                          proto,
                          .input_count = (int)proto->n_input,
                          (int)proto->n_output,
                          values,
                          values + proto->n_input,
                          attributes,
                          asked,
                          run_graph,
                          s};
    bool translated = dispatch(s, &node);
    for (size_t i = 0; i < proto->n_output; i++) {
        binding made = {translated ? node.outputs[i] : (dtf_onnx_value){.failed = true}, true, proto, .port = i};
        const binding *earlier = s->depth ? NULL : find(s, proto->output[i]);
        if (*proto->output[i] && !(earlier && earlier->weight))
            define(s, proto->output[i], made);
    }
}

// --- The main graph

typedef DTF_VEC(size_t) places;

static void need(dtf_onnx_reader *self, const char *name, bool *seen, places *needed) {
    const binding *found = find(&self->top, name);
    if (!found || found->made || !found->node || seen[found->place])
        return;
    seen[found->place] = true;
    DTF_PUSH(needed, found->place);
}

// A subgraph reads the names around it without listing them.
static void need_inputs(dtf_onnx_reader *self, const Onnx__NodeProto *node, bool *seen, places *needed) {
    for (size_t i = 0; i < node->n_input; i++)
        need(self, node->input[i], seen, needed);
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Onnx__GraphProto *graph = node->attribute[i]->g;
        for (size_t inner = 0; graph && inner < graph->n_node; inner++)
            need_inputs(self, graph->node[inner], seen, needed);
        for (size_t output = 0; graph && output < graph->n_output; output++)
            need(self, dtf_onnx_text(graph->output[output]->name), seen, needed);
    }
}

static int by_place(const void *a, const void *b) {
    return *(const size_t *)a < *(const size_t *)b ? -1 : 1;
}

static dtf_status get(void *reader, const char *name, dtf_output *value) {
    dtf_onnx_reader *self = reader;
    DTF_AUTO_FREE bool *seen = DTF_NEW_ARRAY(bool, self->graph->n_node + 1);
    DTF_AUTO_FREE places needed = {0};
    need(self, name, seen, &needed);
    for (size_t next = 0; next < needed.count; next++)
        need_inputs(self, self->graph->node[needed.items[next]], seen, &needed);
    if (needed.count)
        qsort(needed.items, needed.count, sizeof(size_t), by_place);
    DTF_EACH (place, &needed) {
        if (!self->translated[*place] && may_visit(&self->top))
            translate(&self->top, self->graph->node[*place]);
        self->translated[*place] = true;
    }
    dtf_onnx_value found = self->fatal ? (dtf_onnx_value){0} : value_of(&self->top, name);
    if (found.is_sequence)
        dtf_model_add_gap(self->model, "a sequence", "only its tensors can be used", name);
    *value = found.failed ? (dtf_output){0} : found.tensor;
    return dtf_status_copy(self->fatal);
}

static bool has(const void *reader, const char *name) {
    const dtf_onnx_reader *self = reader;
    return *name && find(&self->top, name);
}

static void list_port(dtf_model *model, dtf_model_ports *ports, const Onnx__ValueInfoProto *info) {
    DTF_PUSH(ports, (dtf_model_port){dtf_arena_format(&model->arena, "%s%s", model->prefix, dtf_onnx_text(info->name)),
                                     dtf_onnx_type_text(model, info)});
}

static dtf_status reader_new(dtf_model *model, dtf_reading reading, void **out) {
    const Onnx__ModelProto *proto = model->onnx->model;
    const Onnx__GraphProto *graph = proto->graph;
    dtf_onnx_reader *self = *out = DTF_NEW(dtf_onnx_reader);
    *self = (dtf_onnx_reader){model,
                              reading,
                              reading.knowledge->builder,
                              graph,
                              .top = {self, .opset = model->opset},
                              .translated = DTF_NEW_ARRAY(bool, graph->n_node + 1)};
    if (graph->n_sparse_initializer)
        return dtf_invalid("%s: it has sparse initializers, which dtf does not read", model->file_path);
    dtf_onnx_index_functions(proto, &self->functions);
    dtf_onnx_name_sizes(model, &self->size_names);
    for (size_t i = 0; i < graph->n_initializer; i++)
        define(&self->top, graph->initializer[i]->name, (binding){.constant = graph->initializer[i]});
    for (size_t i = 0; i < graph->n_input; i++) {
        if (find(&self->top, dtf_onnx_text(graph->input[i]->name)))
            continue;
        define(&self->top, graph->input[i]->name, (binding){.input = graph->input[i]});
        list_port(model, &model->inputs, graph->input[i]);
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        for (size_t port = 0; port < graph->node[i]->n_output; port++) {
            const char *name = graph->node[i]->output[port];
            if (*name && find(&self->top, name))
                return dtf_invalid("%s: the file is damaged: two values are named \"%.200s\"", model->file_path, name);
            if (*name)
                define(&self->top, name, (binding){.node = graph->node[i], .place = i});
        }
    }
    DTF_CLEANUP(dtf_map_free) dtf_map listed = {0};
    for (size_t i = 0; i < graph->n_output; i++) {
        if (!dtf_map_get(&listed, dtf_onnx_text(graph->output[i]->name)))
            list_port(model, &model->outputs, graph->output[i]);
        dtf_map_put(&listed, dtf_onnx_text(graph->output[i]->name), graph->output[i]);
    }
    DTF_EACH (weight, &model->weights)
        DTF_TRY(add_variable(self, weight));
    return DTF_OK;
}

static void reader_free(void *reader) {
    dtf_onnx_reader *self = reader;
    dtf_onnx_functions_free(&self->functions);
    dtf_onnx_size_names_free(&self->size_names);
    dtf_map_free(&self->weights);
    dtf_map_free(&self->top.names);
    free(self->translated);
    dtf_status_free(self->fatal);
    dtf_arena_free(&self->arena);
    free(self);
}

static dtf_status open_model(dtf_model *model, const char *path) {
    if (model->signature)
        return dtf_invalid("\"signature\" goes with a SavedModel");
    DTF_TRY(dtf_onnx_open(path, &model->onnx));
    const Onnx__ModelProto *proto = model->onnx->model;
    model->opset = dtf_onnx_opset(proto->opset_import, proto->n_opset_import, 0);
    model->file_path = model->onnx->path;
    model->format_name = "ONNX";
    model->producer = dtf_onnx_text(proto->producer_name);
    return dtf_onnx_list_weights(model);
}

static void close_model(dtf_model *model) {
    dtf_onnx_close(model->onnx);
}

const dtf_model_format dtf_onnx_format = {open_model, close_model, reader_free, reader_new, has, .get = get};
