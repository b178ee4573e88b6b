// A frozen graph, a MetaGraph or a SavedModel through the whole import. The last two find a fixture's checkpoint beside
// them. The mutator also brings in the samples of tensorflow_samples.h, whole or node by node.
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "import/tensorflow/table.h"
#include "imported.h"
#include "tensorflow_samples.h"

#define CHECKPOINT FIXTURES "variables/lookups/model.ckpt"

static char folder[] = "/tmp/tensorflow_fuzz.XXXXXX";
static int input_fd;     // in memory; each model's file is a link to it
static int saved_models; // each has a folder with its variables, and that folder's number as its version

static void remove_folder(void) {
    accepted(dtf_remove_tree(folder));
}

// To the input, if there is no target.
static void make_link(const char *parent, const char *name, const char *target) {
    DTF_AUTO_FREE char *from = dtf_path_join(parent, name);
    DTF_AUTO_FREE char *to = target ? dtf_path_resolve(target) : dtf_format("/proc/self/fd/%d", input_fd);
    if (access(to, R_OK) != 0 || symlink(to, from) != 0)
        abort();
}

static void add_saved_model(const char *path) {
    Tf__SavedModel *model = (Tf__SavedModel *)load_sample(path, &tf__saved_model__descriptor);
    DTF_AUTO_FREE char *own = dtf_format("%s/%d", folder, saved_models);
    DTF_AUTO_FREE char *variables = dtf_format("%.*s/variables", (int)(strrchr(path, '/') - path), path);
    if (mkdir(own, 0700) != 0)
        abort();
    make_link(own, "variables", variables);
    make_link(own, "saved_model.pb", NULL);
    model->version = ++saved_models;
    DTF_PUSH(&samples.models, &model->base);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    if (!mkdtemp(folder) || atexit(remove_folder) != 0 || (input_fd = memfd_create("model", 0)) < 0)
        abort();
    make_link(folder, "saved.index", CHECKPOINT ".index");
    make_link(folder, "saved.data-00000-of-00001", CHECKPOINT ".data-00000-of-00001");
    make_link(folder, "saved.meta", NULL);
    make_link(folder, "fresh.meta", NULL);
    make_link(folder, "frozen.pb", NULL);
    for_each_fixture(FIXTURES "ops/*.pb", add_op_cases);
    for_each_fixture(FIXTURES "{*,*/*}/*.meta", add_meta_graph);
    for_each_fixture(FIXTURES "{*/*,*/*/*}/saved_model.pb", add_saved_model);
    return 0;
}

typedef struct {
    ProtobufCMessage *message; // NULL if it does not unpack
    Tf__MetaGraph *meta;
    Tf__Graph *graph;
} unpacked;

// A SavedModel starts with its version, and the first field of a MetaGraph is no node that has a neighbour.
static const ProtobufCMessageDescriptor *unpack(fuzz_mutation *scratch, const uint8_t *bytes, size_t length,
                                                unpacked *out) {
    if (length && *bytes == 8) {
        Tf__SavedModel *model = (Tf__SavedModel *)fuzz_unpack(scratch, &tf__saved_model__descriptor, bytes, length);
        *out = (unpacked){(ProtobufCMessage *)model, model && model->n_graphs ? model->graphs[0] : NULL, NULL};
        out->graph = out->meta ? out->meta->graph : NULL;
        return &tf__saved_model__descriptor;
    }
    Tf__Graph *graph = (Tf__Graph *)fuzz_unpack(scratch, &tf__graph__descriptor, bytes, length);
    *out = (unpacked){(ProtobufCMessage *)graph, NULL, graph};
    if (graph && graph->n_nodes > 1)
        return &tf__graph__descriptor;
    Tf__MetaGraph *meta = (Tf__MetaGraph *)fuzz_unpack(scratch, &tf__meta_graph__descriptor, bytes, length);
    *out = (unpacked){(ProtobufCMessage *)meta, meta, meta ? meta->graph : NULL};
    return &tf__meta_graph__descriptor;
}

// As a script's graph is used: with a loss, and data for each placeholder that has a batch.
static bool add_training(json_t *document, const Tf__Graph *graph) {
    json_auto_t *sources = json_object();
    bool has_loss = false;
    for (size_t i = 0; graph && i < graph->n_nodes; i++) {
        const Tf__Value *shape = dtf_tf_find_attribute(graph->nodes[i], "shape");
        has_loss |= strcmp(graph->nodes[i]->name, "loss") == 0;
        if (strcmp(graph->nodes[i]->op, "Placeholder") == 0 && shape && shape->kind_case == TF__VALUE__KIND_SHAPE &&
            shape->shape->n_axes)
            json_object_set_new(sources, graph->nodes[i]->name, json_string("x.npy"));
    }
    if (has_loss)
        json_object_update_new(document,
                               json_pack("{s:{s:O}, s:{s:s}}", "data", "train", sources, "train", "loss", "loss"));
    return has_loss;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_mutation scratch = {0};
    unpacked input;
    const ProtobufCMessageDescriptor *type = unpack(&scratch, bytes, length, &input);
    bool is_meta = type == &tf__meta_graph__descriptor, is_saved = input.meta && input.meta->saver && length % 4;
    DTF_AUTO_FREE char *path =
        type == &tf__saved_model__descriptor
            ? dtf_format("%s/%d", folder, length > 1 ? (bytes[1] + saved_models - 1) % saved_models : 0)
            : dtf_path_join(folder, !is_meta   ? "frozen.pb"
                                    : is_saved ? "saved.meta"
                                               : "fresh.meta");
    if (ftruncate(input_fd, 0) != 0 || pwrite(input_fd, bytes, length, 0) != (ssize_t)length)
        abort();
    json_auto_t *document = json_pack("{s:s}", "model", path);
    bool describes = length % 16 == 0 || (is_meta && !add_training(document, input.graph));
    dtf_arena_free(&scratch.arena);
    fuzz_import(document, &(dtf_import_request){.exports = true, .describes = describes});
    return 0;
}

static const char *word_for(const ProtobufCFieldDescriptor *field, unsigned choice) {
    static const char *const settings[] = {"SAME", "VALID", "EXPLICIT", "NCHW", "NHWC", "REFLECT", "ij,jk->", "...i,i"};
    static size_t op_count;
    while (dtf_tf_op_at(op_count))
        op_count++;
    return strcmp(field->name, "op") == 0     ? dtf_tf_op_at(choice % op_count)->name
           : strcmp(field->name, "text") == 0 ? settings[choice % DTF_COUNT(settings)]
                                              : NULL;
}

// Any value of the same body that comes by name.
static char *some_input(fuzz_mutation *self, Tf__Node *const *nodes, size_t count, char *otherwise) {
    const Tf__Node *reader = nodes[fuzz_below(self, count)];
    return reader->n_inputs ? reader->inputs[fuzz_below(self, reader->n_inputs)] : otherwise;
}

// It keeps its name and its first inputs.
static void take_other_op(fuzz_mutation *self, Tf__Node *node, Tf__Node *const *nodes, size_t count) {
    const Tf__Node *other = samples.nodes.items[fuzz_below(self, samples.nodes.count)];
    char **inputs = DTF_ARENA_ARRAY(&self->arena, char *, other->n_inputs);
    for (size_t i = 0; i < other->n_inputs; i++)
        inputs[i] = i < node->n_inputs ? node->inputs[i] : some_input(self, nodes, count, node->inputs[0]);
    char *name = node->name;
    *node = *other;
    node->name = name;
    node->inputs = inputs;
}

// Changes one node, and leaves the names whole, without which nothing is translated.
static void change_node(fuzz_mutation *self, const Tf__Graph *graph) {
    size_t functions = graph->library ? graph->library->n_functions : 0;
    const Tf__Function *body =
        functions && fuzz_below(self, 3) ? graph->library->functions[fuzz_below(self, functions)] : NULL;
    Tf__Node *const *nodes = body ? body->nodes : graph->nodes;
    size_t count = body ? body->n_nodes : graph->n_nodes;
    if (!count)
        return;
    Tf__Node *node = nodes[fuzz_below(self, count)];
    unsigned choice = fuzz_below(self, 4);
    if (node->n_inputs && choice == 0) {
        take_other_op(self, node, nodes, count);
        return;
    }
    if (node->n_inputs && choice == 1) {
        node->inputs[fuzz_below(self, node->n_inputs)] = some_input(self, nodes, count, node->inputs[0]);
        return;
    }
    self->slots.count = 0;
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->value)
            fuzz_list_slots(self, &node->attributes[i]->value->base);
    if (self->slots.count)
        fuzz_change(self, self->slots.items[fuzz_below(self, self->slots.count)]);
}

// A large input takes long, so it gets its turn that much more seldom.
static bool is_passed_over(fuzz_mutation *self, size_t length) {
    enum { SMALL = 1500 };
    return fuzz_below(self, length + 1) > SMALL;
}

static size_t take_sample(const ProtobufCMessage *sample, uint8_t *bytes, size_t length, size_t most) {
    return protobuf_c_message_get_packed_size(sample) <= most ? protobuf_c_message_pack(sample, bytes) : length;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed) {
    static size_t offered;
    if (offered < samples.models.count)
        return take_sample(samples.models.items[offered++], bytes, length, most);
    fuzz_mutation scratch = {.word = word_for, seed};
    for (bool anew = !fuzz_below(&scratch, 20); anew || is_passed_over(&scratch, length); anew = false)
        length = take_sample(samples.models.items[fuzz_below(&scratch, samples.models.count)], bytes, length, most);
    unpacked input;
    const ProtobufCMessageDescriptor *type = unpack(&scratch, bytes, length, &input);
    bool by_node = input.graph && fuzz_below(&scratch, 6);
    if (by_node)
        change_node(&scratch, input.graph);
    length = by_node && protobuf_c_message_get_packed_size(input.message) <= most
                 ? protobuf_c_message_pack(input.message, bytes)
                 : fuzz_mutate_message((fuzz_mutation){.word = word_for, scratch.seed}, type, bytes, length, most);
    free(scratch.slots.items);
    dtf_arena_free(&scratch.arena);
    return length;
}
