#include "net/frame.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

static void put_word(uint8_t *header, int word, uint64_t value) {
    value = htole64(value);
    memcpy(header + (size_t)word * 8, &value, 8);
}

static uint64_t get_word(const uint8_t *header, int word) {
    uint64_t value;
    memcpy(&value, header + (size_t)word * 8, 8);
    return le64toh(value);
}

enum { FIRST_DIM_WORD = DTF_FRAME_MIN_HEADER / 8 };

size_t dtf_frame_encode(const dtf_frame *frame, uint8_t header[DTF_FRAME_MAX_HEADER]) {
    put_word(header, 0, frame->type | (uint64_t)frame->shape.rank << 8 | (uint64_t)frame->edge << 32);
    put_word(header, 1, (uint64_t)frame->step);
    put_word(header, 2, frame->bytes);
    for (int i = 0; i < frame->shape.rank; i++)
        put_word(header, FIRST_DIM_WORD + i, (uint64_t)frame->shape.dims[i]);
    return DTF_FRAME_MIN_HEADER + 8 * (size_t)frame->shape.rank;
}

dtf_status dtf_frame_decode(const uint8_t *bytes, size_t available, dtf_frame *frame, size_t *needed) {
    *needed = DTF_FRAME_MIN_HEADER;
    if (available < *needed)
        return DTF_OK;
    int rank = bytes[1];
    if (bytes[2] || bytes[3])
        return dtf_invalid("a frame's header is damaged");
    if (rank > DTF_MAX_RANK)
        return dtf_invalid("a frame has rank %d, expected at most %d", rank, DTF_MAX_RANK);
    *needed += 8 * (size_t)rank;
    if (available < *needed)
        return DTF_OK;

    *frame = (dtf_frame){
        .type = bytes[0],
        .edge = (uint32_t)(get_word(bytes, 0) >> 32),
        .step = (int64_t)get_word(bytes, 1),
        .bytes = get_word(bytes, 2),
        .shape.rank = rank,
    };
    if (frame->bytes > (uint64_t)DTF_MAX_TENSOR_BYTES)
        return dtf_invalid("a frame has %" PRIu64 " bytes, expected at most %" PRId64, frame->bytes,
                           DTF_MAX_TENSOR_BYTES);
    int64_t count = 1; // zeros count as one, so that no product of some of the dimensions can overflow
    for (int i = 0; i < rank; i++) {
        int64_t dim = frame->shape.dims[i] = (int64_t)get_word(bytes, FIRST_DIM_WORD + i);
        if (dim < 0 || !dtf_checked_mul(count, DTF_MAX(dim, 1), &count) || count > DTF_MAX_TENSOR_BYTES)
            return dtf_invalid("a frame's dimension %d is %" PRId64 ", which no tensor can have", i, dim);
    }
    return DTF_OK;
}
