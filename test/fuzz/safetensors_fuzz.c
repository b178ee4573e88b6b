#include "data_input.h"
#include "formats/safetensors.h"

static void read_all(const char *path) {
    dtf_safetensors *file = NULL;
    dtf_status_free(dtf_safetensors_open(path, &file));
    for (size_t i = 0; file && i < file->count; i++) {
        int64_t bytes = dtf_spec_bytes(&file->entries[i].spec);
        DTF_AUTO_FREE void *out = dtf_calloc((size_t)bytes + 1, 1);
        dtf_status_free(dtf_safetensors_read(file, &file->entries[i], 0, bytes, out));
    }
    dtf_safetensors_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    read_all(fuzz_file(bytes, length));
    return 0;
}
