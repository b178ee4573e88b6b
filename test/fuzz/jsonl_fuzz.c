#include "data/decode_jsonl.h"
#include "data_input.h"

#define WITH(options) "{\"format\": \"jsonl\"" options "}"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const fuzz_request requests[] = {
        {WITH(""), DTF_FLOAT32, 3},
        {WITH(", \"except\": \"b\", \"missing\": 1"), DTF_INT32, DTF_UNKNOWN},
        {WITH(", \"columns\": \"a\", \"missing\": 0"), DTF_FLOAT32, DTF_UNKNOWN},
        {WITH(", \"columns\": [\"b\", \"C\"], \"hash_buckets\": 5"), DTF_INT64, 2},
        {WITH(", \"columns\": \"b\", \"keys\": true, \"split\": \"|\", \"pad\": 0, \"max_length\": 2"), DTF_INT64, 3},
        {WITH(", \"columns\": \"c\", \"_carried\": true"), DTF_UINT8, DTF_UNKNOWN},
    };
    const char *path = fuzz_file(bytes, length);
    for (size_t i = 0; i < DTF_COUNT(requests); i++)
        fuzz_decode(path, requests[i], dtf_decode_jsonl);
    return 0;
}
