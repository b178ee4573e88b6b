#include "formats/array.h"

#include <inttypes.h>
#include <string.h>

dtf_status dtf_array_check(const dtf_array_header *header) {
    return dtf_spec_check(&(dtf_spec){.dtype = DTF_INT64, .shape = header->shape});
}

dtf_status dtf_array_read(dtf_stream *stream, const dtf_array_header *header, int64_t done, int64_t count, void *out) {
    size_t size = dtf_number_size(header->type), got;
    DTF_TRY(dtf_stream_read(stream, out, (size_t)count * size, &got));
    if (got < (size_t)count * size)
        return dtf_invalid("%s is cut off: found %" PRId64 " numbers, expected the %" PRId64 " of its shape %s",
                           dtf_stream_path(stream), done + (int64_t)(got / size), dtf_shape_count(&header->shape),
                           dtf_shape_text(&header->shape).chars);
    if (header->big_endian)
        dtf_numbers_swap_bytes(header->type, out, count);
    return DTF_OK;
}

dtf_status dtf_array_expect_end(dtf_stream *stream, const dtf_array_header *header) {
    char extra;
    size_t got;
    DTF_TRY(dtf_stream_read(stream, &extra, 1, &got));
    if (got == 0)
        return DTF_OK;
    return dtf_invalid("%s has more bytes than its shape %s needs; expected one array to a file",
                       dtf_stream_path(stream), dtf_shape_text(&header->shape).chars);
}

void dtf_array_to_row_major(const dtf_array_header *header, const void *whole, int64_t first, int64_t count,
                            void *out) {
    if (count == 0)
        return;
    const dtf_shape *shape = &header->shape;
    size_t size = dtf_number_size(header->type);
    int64_t index[DTF_MAX_RANK], strides[DTF_MAX_RANK], at = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index[axis] = first % shape->dims[axis];
        first /= shape->dims[axis];
        strides[axis] = dtf_shape_span(shape, 0, axis);
        at += index[axis] * strides[axis];
    }
    for (int64_t i = 0; i < count; i++) {
        memcpy((char *)out + (size_t)i * size, (const char *)whole + (size_t)at * size, size);
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            at += strides[axis];
            if (++index[axis] < shape->dims[axis])
                break;
            at -= index[axis] * strides[axis];
            index[axis] = 0;
        }
    }
}
