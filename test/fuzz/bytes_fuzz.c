#include <string.h>

#include "data_input.h"

// The first three bytes give the offset, the window and the stride, and the rest is the file.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (length < 3)
        return 0;
    int64_t offset = bytes[0], window = 1 + bytes[1] % 16, stride = 1 + bytes[2] % 16;
    const uint8_t *content = bytes + 3;
    int64_t size = (int64_t)length - 3;
    json_auto_t *source = json_pack("{s:s, s:I, s:I}", "path", fuzz_file(content, (size_t)size), "offset",
                                    (json_int_t)offset, "stride", (json_int_t)stride);
    dtf_column_request request = {"a", source, .spec = {.dtype = DTF_UINT8, .shape = {1, {window}}}};
    DTF_CLEANUP(dtf_column_close) dtf_column column;
    if (!fuzz_decode_column(&request, dtf_decode_bytes, &column) ||
        (size >= 2 && content[0] == 0x1f && content[1] == 0x8b))
        return 0; // gzip's
    int64_t examples = size < offset + window ? 0 : (size - offset - window) / stride + 1;
    if (dtf_column_examples(&column) != examples)
        abort();
    for (int64_t i = 0; i < examples; i++)
        if (memcmp(column.numbers + i * column.stride, content + offset + i * stride, (size_t)window) != 0)
            abort();
    return 0;
}
