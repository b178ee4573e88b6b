#include "data_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const fuzz_request requests[] = {
        {"{\"format\": \"csv\"}", DTF_FLOAT32, 1},
        {"{\"format\": \"csv\", \"except\": \"y\", \"missing\": 0}", DTF_FLOAT32, 2},
        {"{\"format\": \"csv\", \"columns\": [\"b\", \"a\"], \"decimal\": \",\"}", DTF_INT64, 2},
        {"{\"format\": \"csv\", \"columns\": \"y\", \"classes\": [\"x\", 1]}", DTF_UINT8, 1},
        {"{\"format\": \"csv\", \"columns\": \"1-2\", \"hash_buckets\": 7, \"_split_columns\": [0, 2]}", DTF_INT64, 2},
        {"{\"format\": \"csv\", \"except\": 0, \"delimiter\": \"::\", \"skip_lines\": 1, \"header\": true}", DTF_BOOL,
         1},
        {"{\"format\": \"csv\", \"columns\": 1, \"odd_rows\": \"skip\", \"missing\": 0}", DTF_FLOAT32, 1},
        {"{\"format\": \"csv\", \"columns\": 0, \"keys\": true, \"quotes\": false, \"encoding\": \"latin1\"}",
         DTF_INT64, 1},
        {"{\"format\": \"csv\", \"columns\": 0, \"split\": \"|\", \"skip_lines\": 1, \"_split_columns\": [0]}",
         DTF_FLOAT32, 2},
    };
    if (length > 0)
        fuzz_decode(fuzz_file(bytes + 1, length - 1), requests[bytes[0] % DTF_COUNT(requests)], dtf_decode_csv);
    return 0;
}
