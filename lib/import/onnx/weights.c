#include "import/onnx/weights.h"

#include <math.h>

#include "base/json.h"
#include "import/onnx/functions.h"
#include "import/onnx/signature.h"

#define TORCH_KIND "pkg.torch.export.graph_signature.InputSpec.kind"
#define DTF_UNTRAINED "dtf.untrained"

// --- How the nodes use a value

enum { AS_WEIGHT = 1, AS_GATES = 2, AS_STATISTIC = 4, AS_CLASS_WEIGHTS = 8, AS_SETTING = 16, AS_DATA = 32 };

// A letter for each input: w, g, s, c and o (an option) as above, and = for one that is used as the output is.
static const struct {
    const char *op, *inputs;
} uses[] = {
    {"MatMul", "ww"},
    {"Gemm", "www"},
    {"Einsum", "wwww"},
    {"Conv", ".ww"},
    {"ConvTranspose", ".ww"},
    {"Gather", "w"},
    {"PRelu", ".w"},
    {"LayerNormalization", ".ww"},
    {"RMSNormalization", ".w"},
    {"GroupNormalization", ".ww"},
    {"InstanceNormalization", ".ww"},
    {"BatchNormalization", ".wwss"},
    {"LSTM", ".ggg...g"},
    {"GRU", ".ggg"},
    {"RNN", ".ggg"},
    {"SoftmaxCrossEntropyLoss", "..c"},
    {"NegativeLogLikelihoodLoss", "..c"},
    {"Resize", ".oo"},
    {"Range", "ooo"},
    {"Dropout", ".o"},
    {"OneHot", "ooo"},
    {"Clip", ".oo"},
    {"Pad", "..o"},
    {"Pow", ".o"},
    {"Identity", "="},
    {"Transpose", "="},
    {"Cast", "="},
    {"CastLike", "=o"},
};

typedef struct {
    dtf_onnx_functions functions;
    int64_t visits;
} use_finder;

static unsigned use_of(const dtf_map *map, const char *name) {
    return (unsigned)(uintptr_t)dtf_map_get(map, name);
}

static void add_use(dtf_map *map, const char *name, unsigned use) {
    dtf_map_put(map, name, (void *)(uintptr_t)(use_of(map, name) | use));
}

static unsigned use_by(const Onnx__NodeProto *node, size_t input, unsigned of_output) {
    // A recurrent layer's gates are put in ONNX's order on their way.
    if (dtf_onnx_is_op(node, "Slice") || dtf_onnx_is_op(node, "Concat") || dtf_onnx_is_op(node, "Unsqueeze"))
        return of_output & AS_GATES ? AS_GATES : AS_DATA;
    char letter = '.';
    for (size_t i = 0; i < DTF_COUNT(uses); i++)
        if (dtf_onnx_is_op(node, uses[i].op) && input < strlen(uses[i].inputs))
            letter = uses[i].inputs[input];
    static const char letters[] = "wgsco.";
    return letter == '=' ? of_output : 1U << (strchr(letters, letter) - letters);
}

static void find_uses(use_finder *self, Onnx__NodeProto *const *nodes, size_t count, dtf_map *map, int depth);

static void follow_call(use_finder *self, const Onnx__NodeProto *node, const Onnx__FunctionProto *callee, dtf_map *map,
                        int depth) {
    DTF_CLEANUP(dtf_map_free) dtf_map inner = {0};
    for (size_t i = 0; i < DTF_MIN(node->n_output, callee->n_output); i++)
        add_use(&inner, callee->output[i], use_of(map, node->output[i]));
    find_uses(self, callee->node, callee->n_node, &inner, depth + 1);
    for (size_t i = 0; i < DTF_MIN(node->n_input, callee->n_input); i++)
        add_use(map, node->input[i], use_of(&inner, callee->input[i]));
}

// Past the limits it stops, and reading the nodes will say so.
static void find_uses(use_finder *self, Onnx__NodeProto *const *nodes, size_t count, dtf_map *map, int depth) {
    self->visits = depth > DTF_ONNX_MAX_DEPTH ? DTF_ONNX_MAX_VISITS : self->visits;
    while (count-- > 0 && self->visits++ < DTF_ONNX_MAX_VISITS) {
        const Onnx__NodeProto *node = nodes[count];
        const Onnx__FunctionProto *callee = dtf_onnx_callee(&self->functions, node);
        self->visits += (int64_t)(node->n_input + node->n_output + node->n_attribute) / 16;
        if (callee)
            follow_call(self, node, callee, map, depth);
        for (size_t i = 0; i < node->n_attribute; i++)
            if (node->attribute[i]->g)
                find_uses(self, node->attribute[i]->g->node, node->attribute[i]->g->n_node, map, depth + 1);
        for (size_t i = 0; !callee && i < node->n_input; i++)
            add_use(map, node->input[i], use_by(node, i, node->n_output ? use_of(map, node->output[0]) : 0));
    }
}

// --- Values

typedef bool element_test(float first, float element);

static bool is_finite(float first, float element) {
    (void)first;
    return isfinite(element);
}

static bool is_same(float first, float element) {
    return first == element;
}

static dtf_status holds_for_all(const dtf_onnx_tensor *tensor, element_test *test, bool *holds) {
    enum { BLOCK = 1 << 14 };
    int64_t count = dtf_shape_count(&tensor->spec.shape);
    DTF_AUTO_FREE float *block = DTF_NEW_ARRAY(float, DTF_MIN(count, BLOCK) + 1);
    float first = 0;
    *holds = true;
    for (int64_t done = 0; *holds && done < count; done += BLOCK) {
        int64_t now = DTF_MIN(count - done, BLOCK);
        DTF_TRY(dtf_onnx_read(tensor, done * (int64_t)sizeof(float), now * (int64_t)sizeof(float), block));
        first = done ? first : block[0];
        for (int64_t i = 0; i < now; i++)
            *holds &= test(first, block[i]);
    }
    return DTF_OK;
}

// --- Kinds

typedef struct {
    dtf_model *model;
    const Onnx__GraphProto *graph;
    dtf_map uses, marks;
    dtf_map merged; // from the name of a weight to the initializer that has its values
    bool marked_by_torch;
    json_t *untrained;
} lister;

static void free_lister(lister *self) {
    dtf_map_free(&self->uses);
    dtf_map_free(&self->marks);
    dtf_map_free(&self->merged);
    json_decref(self->untrained);
}

static void take_torch_mark(lister *self, const char *name, const ProtobufCMessage *message) {
    const char *kind = dtf_onnx_metadata(message, TORCH_KIND, &self->model->arena);
    self->marked_by_torch |= kind != NULL;
    if (kind && name)
        dtf_map_put(&self->marks, name, (void *)kind);
}

static dtf_status take_marks(lister *self) {
    const Onnx__ModelProto *proto = self->model->onnx->model;
    for (size_t i = 0; i < self->graph->n_value_info; i++)
        take_torch_mark(self, self->graph->value_info[i]->name, &self->graph->value_info[i]->base);
    for (size_t i = 0; i < self->graph->n_input; i++)
        take_torch_mark(self, self->graph->input[i]->name, &self->graph->input[i]->base);
    for (size_t i = 0; i < self->graph->n_initializer; i++)
        take_torch_mark(self, self->graph->initializer[i]->name, &self->graph->initializer[i]->base);
    for (size_t i = 0; i < proto->n_metadata_props && !self->untrained; i++) {
        const char *list = dtf_onnx_text(proto->metadata_props[i]->value);
        if (strcmp(dtf_onnx_text(proto->metadata_props[i]->key), DTF_UNTRAINED) == 0)
            DTF_TRY_IN(dtf_json_parse(list, strlen(list), DTF_JSON_MAX_MEMORY, &self->untrained), "%s: " DTF_UNTRAINED,
                       self->model->file_path);
    }
    self->model->marked_for_dtf = self->untrained != NULL;
    for (size_t i = 0; i < json_array_size(self->untrained); i++)
        dtf_map_put(&self->marks, dtf_onnx_text(json_string_value(json_array_get(self->untrained, i))), "BUFFER");
    return DTF_OK;
}

static bool has_suffix(const char *name, const char *suffix) {
    return strlen(name) >= strlen(suffix) && strcmp(name + strlen(name) - strlen(suffix), suffix) == 0;
}

static dtf_weight_kind kind_of(const lister *self, const dtf_weight *weight, unsigned use) {
    const char *name = weight->own_name, *mark = dtf_map_get(&self->marks, name);
    if (use & AS_STATISTIC)
        return DTF_WEIGHT_STATISTIC;
    if (use & AS_CLASS_WEIGHTS)
        return DTF_WEIGHT_OF_CLASSES;
    if (mark && strcmp(mark, "PARAMETER") != 0)
        return DTF_WEIGHT_BUFFER;
    if (!mark && !self->untrained && has_suffix(name, "pos_weight"))
        return DTF_WEIGHT_OF_POSITIVES;
    if (mark || self->untrained)
        return DTF_WEIGHT_PARAMETER;
    if (use & (AS_WEIGHT | AS_GATES))
        return DTF_WEIGHT_OF_LAYER;
    if (strcasestr(name, "weight") || strcasestr(name, "bias"))
        return DTF_WEIGHT_SO_NAMED;
    // An exporter that marks its parameters also lifts the numbers of the code into initializers, and its own as val_N.
    const dtf_shape *shape = &weight->spec.shape;
    bool is_number = shape->rank == 0 || (dtf_shape_count(shape) == 1 && strncmp(name, "val_", 4) == 0);
    return self->marked_by_torch && is_number ? DTF_WEIGHT_CONSTANT
           : use == AS_SETTING                ? DTF_WEIGHT_SETTING
                                              : DTF_WEIGHT_UNCLEAR;
}

static dtf_status add_weight(lister *self, const char *name, const dtf_onnx_tensor *tensor, bool is_constant) {
    dtf_model *model = self->model;
    dtf_onnx_tensor *kept = DTF_ARENA_ARRAY(&model->arena, dtf_onnx_tensor, 1);
    *kept = *tensor;
    dtf_weight weight = {dtf_arena_format(&model->arena, "%s%s", model->prefix, name),
                         name,
                         tensor->spec,
                         dtf_onnx_stream,
                         kept,
                         tensor->external,
                         .kind = DTF_WEIGHT_CONSTANT};
    unsigned use = use_of(&self->uses, name);
    if (!is_constant && tensor->spec.dtype == DTF_FLOAT32)
        weight.kind = kind_of(self, &weight, use);
    // A layer's weight is never a mask, and there is no need to read them all twice.
    bool finite = true;
    if (weight.kind <= DTF_WEIGHT_OF_CLASSES && !(use & (AS_WEIGHT | AS_GATES)))
        DTF_TRY(holds_for_all(tensor, is_finite, &finite));
    weight.kind = finite ? weight.kind : DTF_WEIGHT_NOT_FINITE;
    model->folded_weights += strncmp(name, "onnx::Conv_", 11) == 0 || has_suffix(name, "weight_bias");
    model->renamed_weights +=
        weight.kind == DTF_WEIGHT_OF_LAYER && (strncmp(name, "onnx::", 6) == 0 || strncmp(name, "val_", 4) == 0);
    DTF_PUSH(&model->weights, weight);
    return DTF_OK;
}

// A tensor of a type that dtf lacks is refused only if a node needs it.
static dtf_status add_tensor(lister *self, const char *name, const Onnx__TensorProto *proto, bool is_constant) {
    dtf_dtype dtype;
    dtf_onnx_tensor tensor;
    if (!dtf_onnx_dtype(proto->data_type, &dtype))
        return DTF_OK;
    DTF_TRY(dtf_onnx_locate(self->model->onnx, proto, &self->model->arena, &tensor));
    bool large = dtf_shape_count(&tensor.spec.shape) > DTF_ONNX_LARGEST_CONSTANT;
    return large || (dtype == DTF_FLOAT32 && !is_constant) ? add_weight(self, name, &tensor, is_constant) : DTF_OK;
}

// PyTorch's older exporter keeps one of the parameters that are equal, and starts the graph with an Identity for each
// of the others. Those of one repeated value are merely untrained as yet, and get their own variables; any others are
// tied.
static dtf_status find_merged_weights(lister *self) {
    DTF_CLEANUP(dtf_map_free) dtf_map initializers = {0};
    for (size_t i = 0; i < self->graph->n_initializer; i++)
        dtf_map_put(&initializers, dtf_onnx_text(self->graph->initializer[i]->name), self->graph->initializer[i]);
    for (size_t i = 0; i < self->graph->n_node && dtf_onnx_is_op(self->graph->node[i], "Identity"); i++) {
        const Onnx__NodeProto *node = self->graph->node[i];
        Onnx__TensorProto *kept =
            node->n_input == 1 && node->n_output == 1 ? dtf_map_get(&initializers, node->input[0]) : NULL;
        dtf_dtype dtype;
        if (!kept || strstr(node->output[0], "_output_") || !dtf_onnx_dtype(kept->data_type, &dtype) ||
            dtype != DTF_FLOAT32)
            continue;
        dtf_onnx_tensor tensor;
        bool repeats;
        DTF_TRY(dtf_onnx_locate(self->model->onnx, kept, &self->model->arena, &tensor));
        DTF_TRY(holds_for_all(&tensor, is_same, &repeats));
        if (repeats)
            dtf_map_put(&self->merged, node->output[0], kept);
    }
    return DTF_OK;
}

dtf_status dtf_onnx_list_weights(dtf_model *model) {
    const Onnx__GraphProto *graph = model->onnx->model->graph;
    DTF_CLEANUP(free_lister) lister self = {model, .graph = graph};
    DTF_TRY(take_marks(&self));
    DTF_AUTO_FREE dtf_onnx_twins twins = {0};
    dtf_onnx_read_signature(model, &twins);
    if (!self.marked_by_torch && !self.untrained)
        DTF_TRY(find_merged_weights(&self));
    // A weight that has been parted from another says nothing of that one.
    DTF_AUTO_FREE DTF_VEC(Onnx__NodeProto *) nodes = {0};
    for (size_t i = 0; i < graph->n_node; i++)
        if (graph->node[i]->n_output != 1 || !dtf_map_get(&self.merged, graph->node[i]->output[0]))
            DTF_PUSH(&nodes, graph->node[i]);
    use_finder finder = {0};
    dtf_onnx_index_functions(model->onnx->model, &finder.functions);
    find_uses(&finder, nodes.items, nodes.count, &self.uses, 0);
    dtf_onnx_functions_free(&finder.functions);

    for (size_t i = 0; i < graph->n_initializer; i++)
        DTF_TRY(add_tensor(&self, dtf_onnx_text(graph->initializer[i]->name), graph->initializer[i], false));
    DTF_EACH (twin, &twins) {
        dtf_map_put(&self.marks, twin->name, dtf_map_get(&self.marks, twin->kept->name));
        DTF_TRY(add_tensor(&self, twin->name, twin->kept, false));
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__NodeProto *node = graph->node[i];
        const Onnx__TensorProto *merged = node->n_output == 1 ? dtf_map_get(&self.merged, node->output[0]) : NULL;
        if (merged)
            DTF_TRY(add_tensor(&self, node->output[0], merged, false));
        else if (dtf_onnx_is_op(node, "Constant") && node->n_output == 1 && node->n_attribute == 1 &&
                 node->attribute[0]->t)
            DTF_TRY(add_tensor(&self, node->output[0], node->attribute[0]->t, true));
    }
    return DTF_OK;
}
