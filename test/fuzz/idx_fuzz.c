#include "data_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const char *path = fuzz_file(bytes, length);
    fuzz_decode(path, (fuzz_request){"{\"format\": \"idx\"}", DTF_FLOAT32, 2}, dtf_decode_arrays);
    fuzz_decode(path, (fuzz_request){"{\"format\": \"idx\"}", DTF_INT32, 1}, dtf_decode_arrays);
    return 0;
}
