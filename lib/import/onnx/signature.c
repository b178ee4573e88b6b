#include "import/onnx/signature.h"

#include <string.h>

#include "import/onnx/functions.h"

#define SIGNATURE "pkg.torch.export.ExportedProgram.graph_signature"
#define SOURCE_NODE "pkg.torch.onnx.fx_node"

// Of one node's parameters, and of the different ones that a tensor is parted into.
enum { MOST_OPERANDS = 16, MOST_TWINS = 1000 };

typedef struct {
    int count;
    const char *names[MOST_OPERANDS];
} operands;

// The nodes that read a tensor as the same parameter.
typedef struct reading {
    operands of_first;
    const char *name;
    struct reading *next;
} reading;

typedef struct {
    dtf_model *model;
    dtf_onnx_twins *twins;
    dtf_map parameters;   // their names, by what the nodes call them
    dtf_map listed;       // the same, by those names
    dtf_map initializers; // by name, and the twins too
    dtf_map readings;     // by an initializer's name
    DTF_VEC(const char *) names;
} signature;

// Its lines are such as: p_head_bias: PARAMETER target='head.bias'
static void list_parameters(signature *self, const char *text) {
    static const char between[] = ": PARAMETER target='";
    char *rest = dtf_arena_strdup(&self->model->arena, text), *line;
    while ((line = strsep(&rest, "\n"))) {
        char *name = strstr(line, between);
        if (!name)
            continue;
        *name = '\0';
        name += strlen(between);
        name[strcspn(name, "'")] = '\0';
        dtf_map_put(&self->parameters, line, name);
        dtf_map_put(&self->listed, name, name);
        DTF_PUSH(&self->names, name);
    }
}

// The source is such as: ... (args = (%x, %p_head_weight, %p_head_bias), kwargs = {})
static operands operands_of(const signature *self, const char *source) {
    operands found = {0};
    while (found.count < MOST_OPERANDS && (source = strstr(source, "%p_"))) {
        size_t length = strcspn(++source, ",)]} ");
        DTF_AUTO_FREE char *word = dtf_format("%.*s", (int)length, source);
        const char *name = dtf_map_get(&self->parameters, word);
        if (name)
            found.names[found.count++] = name;
        source += length;
    }
    return found;
}

static bool overlap(const operands *a, const operands *b) {
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < b->count; j++)
            if (a->names[i] == b->names[j])
                return true;
    return false;
}

static const char *last_part(const char *name) {
    return strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
}

// The parameter's own, unless the tensor is one that the exporter has made of it.
static const char *twin_name(signature *self, const char *kept, const operands *own) {
    bool is_sole = own->count == 1 && dtf_map_get(&self->listed, kept);
    for (int i = 0; i < own->count; i++)
        if ((is_sole || strcmp(last_part(own->names[i]), last_part(kept)) == 0) &&
            !dtf_map_get(&self->initializers, own->names[i]))
            return own->names[i];
    return dtf_arena_format(&self->model->arena, "%s/%s", kept, own->names[0]);
}

static const char *name_for(signature *self, Onnx__TensorProto *kept, const operands *own) {
    reading *first = dtf_map_get(&self->readings, kept->name);
    int count = 0;
    for (const reading *each = first; each; each = each->next)
        if (overlap(&each->of_first, own) || ++count == MOST_TWINS)
            return each->name;
    reading *added = DTF_ARENA_ARRAY(&self->model->arena, reading, 1);
    *added = (reading){*own, first ? twin_name(self, kept->name, own) : kept->name, first};
    dtf_map_put(&self->readings, kept->name, added);
    if (first) {
        dtf_map_put(&self->initializers, added->name, kept);
        DTF_PUSH(self->twins, (dtf_onnx_twin){added->name, kept});
    }
    return added->name;
}

static void visit_node(signature *self, Onnx__NodeProto *node) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena notes = {0};
    const char *source = dtf_onnx_text(dtf_onnx_metadata(&node->base, SOURCE_NODE, &notes));
    operands own = operands_of(self, source);
    self->model->folded_weights += dtf_onnx_is_op(node, "Conv") && strstr(source, "_batch_norm");
    // It may equally read the parameter through a cast that has been folded away.
    for (size_t i = 0; !own.count && *source && !self->model->merged_parameter && i < node->n_input; i++)
        self->model->merged_parameter = dtf_map_get(&self->listed, node->input[i]);
    for (size_t i = 0; own.count && i < node->n_input; i++) {
        Onnx__TensorProto *kept = dtf_map_get(&self->initializers, node->input[i]);
        dtf_dtype dtype;
        if (!kept || strcmp(kept->name, node->input[i]) != 0 || !kept->n_dims ||
            !dtf_onnx_dtype(kept->data_type, &dtype) || dtype != DTF_FLOAT32)
            continue;
        const char *name = name_for(self, kept, &own);
        if (name == kept->name)
            continue;
        free(node->input[i]);
        node->input[i] = dtf_strdup(name);
    }
}

void dtf_onnx_read_signature(dtf_model *model, dtf_onnx_twins *twins) {
    const Onnx__GraphProto *graph = model->onnx->model->graph;
    signature self = {model, .twins = twins};
    list_parameters(&self, dtf_onnx_text(dtf_onnx_metadata(&graph->base, SIGNATURE, &model->arena)));
    for (size_t i = 0; self.names.count && i < graph->n_initializer; i++)
        if (*dtf_onnx_text(graph->initializer[i]->name))
            dtf_map_put(&self.initializers, graph->initializer[i]->name, graph->initializer[i]);
    // The optimizer leaves no Constant. Without it, only the other names of a tied parameter are missing.
    bool optimized = true;
    for (size_t i = 0; self.names.count && i < graph->n_node; i++)
        optimized &= !dtf_onnx_is_op(graph->node[i], "Constant");
    for (size_t i = 0; self.names.count && optimized && i < graph->n_node; i++)
        visit_node(&self, graph->node[i]);
    DTF_EACH (name, &self.names)
        if (optimized && !dtf_map_get(&self.initializers, *name) && !model->lost_parameters++)
            model->first_lost = *name;
    dtf_map_free(&self.parameters);
    dtf_map_free(&self.listed);
    dtf_map_free(&self.initializers);
    dtf_map_free(&self.readings);
    free(self.names.items);
}
