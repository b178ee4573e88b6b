// Memory whose size a file sets.
#pragma once

#include "base/memory.h"
#include "formats/parquet/format.h"

// Empty when zeroed. DTF_AUTO_FREE works on one.
typedef struct {
    uint8_t *bytes;
    size_t capacity;
} dtf_parquet_buffer;

// Makes room for `length` bytes and the padding. It keeps what it held.
DTF_MUST_USE dtf_status dtf_parquet_reserve(dtf_parquet_buffer *buffer, size_t length);
