// What the npy and IDX formats share: a header, then one array's numbers to the end of the file.
#pragma once

#include "base/stream.h"
#include "formats/number.h"

typedef struct {
    dtf_number_type type;
    dtf_shape shape;
    bool big_endian;
    bool column_major;
} dtf_array_header;

// Refuses a shape that is too large.
DTF_MUST_USE dtf_status dtf_array_check(const dtf_array_header *header);

// The next `count` numbers after the `done` that were read before, in the file's order and the host's byte order.
DTF_MUST_USE dtf_status dtf_array_read(dtf_stream *stream, const dtf_array_header *header, int64_t done, int64_t count,
                                       void *out);

// Refuses bytes after the last number.
DTF_MUST_USE dtf_status dtf_array_expect_end(dtf_stream *stream, const dtf_array_header *header);

// Copies numbers [first, first + count) of the row-major order out of a whole column-major array.
void dtf_array_to_row_major(const dtf_array_header *header, const void *whole, int64_t first, int64_t count, void *out);
