// A frozen graph, a MetaGraph or a SavedModel through the whole import. The last two find a fixture's checkpoint beside
// them.
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "import/tensorflow/table.h"
#include "imported.h"
#include "protobuf_mutator.h"

#define CHECKPOINT "test/fixtures/tensorflow/variables/lookups/model.ckpt"
#define VARIABLES "test/fixtures/tensorflow/variables/module/saved/variables"

enum { LARGEST_CASE = 40 }; // nodes

static char folder[] = "/tmp/tensorflow_fuzz.XXXXXX";

static void remove_folder(void) {
    accepted(dtf_remove_tree(folder));
}

static void link_to(const char *target, const char *name) {
    DTF_AUTO_FREE char *from = dtf_path_join(folder, name), *to = dtf_path_resolve(target);
    if (access(to, R_OK) != 0 || symlink(to, from) != 0)
        abort();
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    if (!mkdtemp(folder) || atexit(remove_folder) != 0)
        abort();
    link_to(CHECKPOINT ".index", "saved.index");
    link_to(CHECKPOINT ".data-00000-of-00001", "saved.data-00000-of-00001");
    link_to(VARIABLES, "variables");
    return 0;
}

// A SavedModel starts with its version, and the first field of a MetaGraph is no node that has a neighbour.
static const ProtobufCMessageDescriptor *type_of(fuzz_mutation *scratch, const uint8_t *bytes, size_t length,
                                                 Tf__Graph **graph) {
    *graph = (Tf__Graph *)fuzz_unpack(scratch, &tf__graph__descriptor, bytes, length);
    if (*graph && (*graph)->n_nodes > 1)
        return &tf__graph__descriptor;
    *graph = NULL;
    return length && *bytes == 8 ? &tf__saved_model__descriptor : &tf__meta_graph__descriptor;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    fuzz_mutation scratch = {0};
    Tf__Graph *graph;
    const ProtobufCMessageDescriptor *type = type_of(&scratch, bytes, length, &graph);
    dtf_arena_free(&scratch.arena);
    bool is_meta = type == &tf__meta_graph__descriptor;
    DTF_AUTO_FREE char *path = dtf_path_join(folder, type == &tf__graph__descriptor ? "frozen.pb"
                                                     : !is_meta                     ? "saved_model.pb"
                                                     : length % 3 == 0              ? "saved.meta"
                                                                                    : "fresh.meta");
    FILE *file = fopen(path, "w");
    if (!file || fwrite(bytes, 1, length, file) != length || fclose(file) != 0)
        abort();
    json_auto_t *document = json_pack("{s:s}", "model", path);
    const char *const loss = "loss";
    fuzz_import(document, &(dtf_import_request){.names = &loss, is_meta, true, .describes = length % 8 == 0});
    return 0;
}

static void list_callees(Tf__Node *const *nodes, size_t count, dtf_map *called) {
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < nodes[i]->n_attributes; at++) {
            Tf__Value *value = nodes[i]->attributes[at]->value;
            if (value && value->kind_case == TF__VALUE__KIND_FUNCTION)
                dtf_map_put(called, value->function->name, value);
            for (size_t each = 0; value && value->kind_case == TF__VALUE__KIND_LIST && each < value->list->n_functions;
                 each++)
                dtf_map_put(called, value->list->functions[each]->name, value);
        }
    }
}

// The seeds have many cases in a file, where a change would seldom touch the one that is read.
static void keep_one_case(Tf__Graph *graph, unsigned choice) {
    const char *name = graph->nodes[choice % graph->n_nodes]->name;
    size_t length = strcspn(name, "/") + 1, kept = 0;
    for (size_t i = 0; i < graph->n_nodes; i++)
        if (strncmp(graph->nodes[i]->name, name, length) == 0)
            graph->nodes[kept++] = graph->nodes[i];
    graph->n_nodes = kept;
    if (!graph->library)
        return;
    DTF_CLEANUP(dtf_map_free) dtf_map called = {0};
    list_callees(graph->nodes, graph->n_nodes, &called);
    Tf__Function **functions = graph->library->functions;
    kept = 0;
    for (size_t i = 0; i < graph->library->n_functions; i++) {
        Tf__Function *function = functions[i];
        if (!function->signature || !dtf_map_get(&called, function->signature->name))
            continue;
        list_callees(function->nodes, function->n_nodes, &called);
        functions[i] = functions[kept];
        functions[kept] = function;
        i = kept++;
    }
    graph->library->n_functions = kept;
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

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed) {
    fuzz_mutation scratch = {0};
    Tf__Graph *graph;
    const ProtobufCMessageDescriptor *type = type_of(&scratch, bytes, length, &graph);
    bool splits = graph && graph->n_nodes > LARGEST_CASE && seed % 4;
    if (splits)
        keep_one_case(graph, seed / 4);
    length = splits && tf__graph__get_packed_size(graph) <= most
                 ? tf__graph__pack(graph, bytes)
                 : fuzz_mutate_message((fuzz_mutation){.word = word_for, seed}, type, bytes, length, most);
    dtf_arena_free(&scratch.arena);
    return length;
}
