#include "formats/parquet/buffer.h"

#include "base/headroom.h"

// Each column's pages may be trifling, and yet a wide table's too much.
static dtf_status check_headroom(size_t length) {
    static _Thread_local size_t unasked;
    if ((double)(unasked += length) < DTF_TRIFLING_BYTES)
        return DTF_OK;
    double bytes = (double)unasked;
    unasked = 0;
    return dtf_check_headroom(bytes, "its pages");
}

dtf_status dtf_parquet_reserve(dtf_parquet_buffer *buffer, size_t length) {
    if (buffer->bytes && length <= buffer->capacity)
        return DTF_OK;
    length += length / 8; // a column's pages differ a little
    DTF_TRY(check_headroom(length));
    uint8_t *bytes = realloc(buffer->bytes, length + DTF_PARQUET_PADDING);
    if (!bytes)
        return dtf_invalid("no memory for a page of %zu bytes", length);
    *buffer = (dtf_parquet_buffer){bytes, length};
    return DTF_OK;
}
