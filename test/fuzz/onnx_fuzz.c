// An ONNX file through the whole import.
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "import/onnx/table.h"
#include "imported.h"
#include "protobuf_mutator.h"

static char folder[] = "/tmp/onnx_fuzz.XXXXXX", model_path[64], data_path[64];

static void remove_folder(void) {
    (void)unlink(model_path);
    (void)unlink(data_path);
    (void)rmdir(folder);
}

// A model needs a folder of its own, where it finds external data. Gives the model's file.
static int make_folder(void) {
    if (!mkdtemp(folder) || atexit(remove_folder) != 0)
        abort();
    (void)snprintf(model_path, sizeof model_path, "%s/model.onnx", folder);
    (void)snprintf(data_path, sizeof data_path, "%s/data", folder);
    FILE *data = fopen(data_path, "w");
    if (!data || fprintf(data, "%4096d", 0) < 0 || fclose(data) != 0)
        abort();
    return open(model_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static int fd = -1;
    fd = fd < 0 ? make_folder() : fd;
    if (pwrite(fd, bytes, length, 0) != (ssize_t)length || ftruncate(fd, (off_t)length) != 0)
        abort();
    json_auto_t *document = json_pack("{s:s}", "model", model_path);
    fuzz_import(document, &(dtf_import_request){.exports = true, .describes = length % 8 == 0});
    return 0;
}

static const char *word_for(const ProtobufCFieldDescriptor *field, unsigned choice) {
    static const char *const settings[] = {
        "SAME_UPPER", "SAME_LOWER", "VALID", "reflect", "edge",    "wrap",          "linear", "cubic", "align_corners",
        "asymmetric", "floor",      "ceil",  "none",    "sum",     "add",           "mul",    "max",   "CRD",
        "tanh",       "Relu",       "ii->i", "...i,i",  "reverse", "bidirectional", "ij,jk->"};
    static size_t op_count;
    while (dtf_onnx_op_at(op_count))
        op_count++;
    return strcmp(field->name, "op_type") == 0 ? dtf_onnx_op_at(choice % op_count)->name
           : strcmp(field->name, "s") == 0     ? settings[choice % DTF_COUNT(settings)]
                                               : NULL;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t most, unsigned seed) {
    return fuzz_mutate_message((fuzz_mutation){.word = word_for, seed}, &onnx__model_proto__descriptor, bytes, length,
                               most);
}
