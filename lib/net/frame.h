// The unit of the tensor stream: a header, then `bytes` of payload.
//
// The header is little-endian: u8 type, u8 rank, u16 zero, u32 edge, i64 step, u64 bytes, then `rank` i64 dimensions.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "ir/tensor.h"

// What the fields mean is up to the two ends. The stream refuses only a negative dimension, and a payload or a product
// of dimensions above DTF_MAX_TENSOR_BYTES.
typedef struct {
    uint8_t type;
    uint32_t edge;
    int64_t step;
    uint64_t bytes;
    dtf_shape shape;
} dtf_frame;

enum { DTF_FRAME_MIN_HEADER = 24, DTF_FRAME_MAX_HEADER = DTF_FRAME_MIN_HEADER + 8 * DTF_MAX_RANK };

// Returns the header's length.
size_t dtf_frame_encode(const dtf_frame *frame, uint8_t header[DTF_FRAME_MAX_HEADER]);

// `*needed` becomes the header's length, as far as the `available` bytes tell. If it is no more, `*frame` is filled.
DTF_MUST_USE dtf_status dtf_frame_decode(const uint8_t *bytes, size_t available, dtf_frame *frame, size_t *needed);
