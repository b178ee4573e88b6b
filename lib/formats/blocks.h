// How a tensor that may not fit in memory leaves its file.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

enum { DTF_BLOCK_BYTES = 4 << 20 };

// Gets a tensor's bytes in turn, in whole elements.
typedef dtf_status dtf_block_fn(void *context, int64_t offset, const void *bytes, size_t length);

// One that fills the buffer `out`.
static inline dtf_status dtf_copy_block(void *out, int64_t offset, const void *bytes, size_t length) {
    __builtin_memcpy((char *)out + offset, bytes, length);
    return DTF_OK;
}
