#include "data_input.h"
#include "formats/tfrecord.h"

static void put_checked(dtf_text *file, const void *bytes, size_t length) {
    dtf_text_append(file, bytes, length);
    dtf_text_append(file, (const char *)&(uint32_t){dtf_tfrecord_checksum(bytes, length)}, sizeof(uint32_t));
}

// The input is tried as a record with the right checksums, which chance would never supply, and then as it is.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const fuzz_request requests[] = {
        {"{\"format\": \"tfrecord\"}", DTF_FLOAT32, 2},
        {"{\"format\": \"tfrecord\", \"feature\": [\"a\", \"b\"], \"missing\": 1}", DTF_UINT8, 4},
        {"{\"format\": \"tfrecord\", \"feature\": \"b\", \"decode_raw\": \"float16\"}", DTF_INT32, 1},
        {"{\"format\": \"tfrecord\", \"feature\": \"b\", \"classes\": [\"x\", 1]}", DTF_INT64, 1},
        {"{\"format\": \"tfrecord\", \"hash_buckets\": 5}", DTF_INT64, 2},
        {"{\"format\": \"tfrecord\", \"missing\": 0}", DTF_FLOAT32, DTF_UNKNOWN},
        {"{\"format\": \"tfrecord\", \"keys\": true, \"split\": \"|\", \"pad\": 0, \"max_length\": 2}", DTF_INT64, 3},
        {"{\"format\": \"tfrecord\", \"_carried\": true}", DTF_UINT8, DTF_UNKNOWN},
    };
    DTF_AUTO_FREE dtf_text file = {0};
    put_checked(&file, &(uint64_t){length}, sizeof(uint64_t));
    put_checked(&file, bytes, length);
    const char *path = fuzz_file(file.chars, file.length);
    for (size_t i = 0; i < DTF_COUNT(requests); i++)
        fuzz_decode(path, requests[i], dtf_decode_tfrecord);
    fuzz_decode(fuzz_file(bytes, length), requests[0], dtf_decode_tfrecord);
    return 0;
}
