#include "data_input.h"
#include "formats/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const char *path = fuzz_file(bytes, length);
    for (dtf_dtype dtype = DTF_FLOAT32; dtype <= DTF_BOOL; dtype++) {
        dtf_tensor tensor = {0};
        dtf_status_free(dtf_npy_read(path, dtype, &tensor));
        free(tensor.data);
    }
    fuzz_decode(path, (fuzz_request){"{\"format\": \"npy\"}", DTF_INT64, 2}, dtf_decode_arrays);
    return 0;
}
