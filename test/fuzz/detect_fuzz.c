#include "data/decode_jsonl.h"
#include "data/decode_parquet.h"
#include "data_input.h"

// What is detected is then decoded as such.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static dtf_status (*const decoders[DTF_DATA_FORMAT_COUNT])(dtf_decoding *) = {
        [DTF_DATA_IDX] = dtf_decode_arrays,  [DTF_DATA_NPY] = dtf_decode_arrays,
        [DTF_DATA_CSV] = dtf_decode_csv,     [DTF_DATA_TFRECORD] = dtf_decode_tfrecord,
        [DTF_DATA_BYTES] = dtf_decode_bytes, [DTF_DATA_PARQUET] = dtf_decode_parquet,
        [DTF_DATA_JSONL] = dtf_decode_jsonl,
    };
    static const fuzz_request requests[] = {{"{}", DTF_FLOAT32, 1},
                                            {"{}", DTF_INT32, 1},
                                            {"{\"missing\": 0}", DTF_INT64, 1},
                                            {"{\"feature\": \"b\"}", DTF_UINT8, 1}};
    const char *path = fuzz_file(bytes, length);
    for (size_t i = 0; i < DTF_COUNT(requests); i++) {
        json_auto_t *options = json_loads(requests[i].options, 0, NULL);
        json_auto_t *source = dtf_source_with_path(options, path);
        dtf_column_request request = {"a", source, .spec = {.dtype = requests[i].dtype}};
        DTF_CLEANUP(dtf_column_close) dtf_column column;
        dtf_status status = dtf_column_init(&request, NULL, &column);
        if (status && status->code != DTF_INVALID)
            abort();
        if (!status && column.format != DTF_DATA_IMAGES) // no image has the shape of these requests
            fuzz_decode(path, requests[i], decoders[column.format]);
        dtf_status_free(status);
    }
    return 0;
}
