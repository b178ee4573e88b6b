#include "formats/tensorflow/constant.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/protobuf.h"

enum { TENSOR_CONTENT = 4, BLOCK_ELEMENTS = DTF_BLOCK_BYTES / sizeof(double) };

// The list that a type uses. A narrow number is in the low bytes of an int32.
typedef struct {
    const void *items;
    size_t count, stride;
} listed;

#define LISTED(tensor, field) ((listed){(tensor)->field, (tensor)->n_##field, sizeof *(tensor)->field})

static listed list_of(const Tf__Tensor *tensor, dtf_number_type type) {
    switch (type) {
    case DTF_NUMBER_F32:
        return LISTED(tensor, floats);
    case DTF_NUMBER_F64:
        return LISTED(tensor, doubles);
    case DTF_NUMBER_F16:
    case DTF_NUMBER_BF16:
        return LISTED(tensor, halves);
    case DTF_NUMBER_BOOL:
        return LISTED(tensor, bools);
    case DTF_NUMBER_I64:
        return LISTED(tensor, int64s);
    case DTF_NUMBER_U32:
        return LISTED(tensor, uint32s);
    case DTF_NUMBER_U64:
        return LISTED(tensor, uint64s);
    default:
        return LISTED(tensor, ints);
    }
}

// Its offset is -1 if it is in memory, and its length 0 if there is none.
static dtf_file_span content_of(const Tf__Tensor *tensor) {
    dtf_file_span span;
    return dtf_protobuf_bulk(&tensor->base, TENSOR_CONTENT, &span) ? span
                                                                   : (dtf_file_span){-1, (int64_t)tensor->content.len};
}

bool dtf_tf_constant_is_uniform(const Tf__Tensor *tensor) {
    dtf_number_type type;
    return dtf_tf_number_type(tensor->dtype, &type) && !content_of(tensor).length && list_of(tensor, type).count <= 1;
}

static dtf_status read_stored(const dtf_tf_file *file, const Tf__Tensor *tensor, dtf_number_type type, int64_t first,
                              int64_t count, char *out) {
    int64_t size = (int64_t)dtf_number_size(type);
    dtf_file_span content = content_of(tensor);
    if (content.offset >= 0)
        return dtf_read_at(file->fd, file->path, content.offset + first * size, out, (size_t)(count * size));
    if (content.length)
        return dtf_copy_block(out, 0, tensor->content.data + first * size, (size_t)(count * size));
    listed list = list_of(tensor, type);
    for (int64_t i = 0; list.count && i < count; i++)
        memcpy(out + i * size, (const char *)list.items + DTF_MIN((size_t)(first + i), list.count - 1) * list.stride,
               (size_t)size);
    return DTF_OK;
}

dtf_status dtf_tf_constant_stream(const dtf_tf_file *file, const Tf__Tensor *tensor, dtf_block_fn *take,
                                  void *context) {
    dtf_spec spec;
    dtf_number_type type = DTF_NUMBER_F32;
    DTF_TRY(dtf_tf_spec(tensor->dtype, tensor->shape, &spec));
    dtf_tf_number_type(tensor->dtype, &type);
    int64_t count = dtf_shape_count(&spec.shape), length = content_of(tensor).length, at;
    int64_t size = (int64_t)dtf_dtype_size(spec.dtype);
    if (length ? length != count * (int64_t)dtf_number_size(type) : (int64_t)list_of(tensor, type).count > count)
        return dtf_invalid("the file is damaged: its elements do not fit its shape, %s",
                           dtf_shape_text(&spec.shape).chars);
    DTF_AUTO_FREE double *stored = DTF_NEW_ARRAY(double, DTF_MIN(count, BLOCK_ELEMENTS) + 1);
    DTF_AUTO_FREE double *block = DTF_NEW_ARRAY(double, DTF_MIN(count, BLOCK_ELEMENTS) + 1);
    for (int64_t first = 0; first < count; first += BLOCK_ELEMENTS) {
        int64_t now = DTF_MIN(count - first, BLOCK_ELEMENTS);
        DTF_TRY(read_stored(file, tensor, type, first, now, (char *)stored));
        if (spec.dtype != DTF_FLOAT32)
            DTF_TRY(dtf_numbers_check(type, stored, now, spec.dtype, &at));
        dtf_numbers_convert(type, stored, now, spec.dtype, block);
        DTF_TRY(take(context, first * size, block, (size_t)(now * size)));
    }
    return DTF_OK;
}
