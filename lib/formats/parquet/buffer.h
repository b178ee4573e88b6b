// Memory whose size a file sets.
#pragma once

#include "base/headroom.h"
#include "base/memory.h"
#include "formats/parquet/format.h"

// Empty when zeroed. DTF_AUTO_FREE works on one.
typedef struct {
    uint8_t *bytes;
    size_t capacity;
} dtf_parquet_buffer;

// Makes room for `length` bytes and the padding. It keeps what it held.
DTF_MUST_USE static inline dtf_status dtf_parquet_reserve(dtf_parquet_buffer *buffer, size_t length) {
    if (buffer->bytes && length <= buffer->capacity)
        return DTF_OK;
    length += length / 8; // a column's pages differ a little
    DTF_TRY(dtf_check_headroom((double)length, "a page"));
    uint8_t *bytes = realloc(buffer->bytes, length + DTF_PARQUET_PADDING);
    if (!bytes)
        return dtf_invalid("no memory for a page of %zu bytes", length);
    *buffer = (dtf_parquet_buffer){bytes, length};
    return DTF_OK;
}
