#include "formats/tensorflow/slice.h"

#include "base/memory.h"

int64_t dtf_tf_slice_count_before(const dtf_tf_slice *slice, const dtf_shape *whole, int64_t element) {
    int64_t before = 0, count = dtf_shape_count(&slice->shape);
    if (!count || element == dtf_shape_count(whole))
        return count;
    for (int axis = 0; axis < whole->rank; axis++) {
        int64_t stride = dtf_shape_span(whole, axis + 1, whole->rank), length = slice->shape.dims[axis];
        int64_t index = element / stride - slice->start[axis];
        element %= stride, count /= length;
        before += DTF_MIN(DTF_MAX(index, 0), length) * count;
        if (index < 0 || index >= length)
            break;
    }
    return before;
}

int64_t dtf_tf_slice_locate(const dtf_tf_slice *slice, const dtf_shape *whole, int64_t element, int64_t *run) {
    int64_t place = 0, stride = 1, adjacent = 1, rest = element;
    for (int axis = whole->rank - 1; axis >= 0; axis--) {
        int64_t length = slice->shape.dims[axis];
        place += (slice->start[axis] + rest % length) * stride;
        adjacent *= adjacent == stride ? length : 1;
        rest /= length, stride *= whole->dims[axis];
    }
    *run = adjacent - element % adjacent;
    return place;
}

// In as few bytes as hold it and, before it, a one for each of those bytes. For a negative number, zeros.
static void put_ordered(dtf_text *out, int64_t number) {
    int length = 1;
    while ((number < 0 ? ~number : number) >> DTF_MIN(7 * length - 1, 63))
        length++;
    unsigned marks = 0xffffU << (16 - length);
    for (int i = 0; i < length; i++) {
        unsigned mark = i < 2 ? marks >> (8 - 8 * i) : 0;
        dtf_text_append(out, &(char){(char)((uint64_t)(number >> DTF_MIN(8 * (length - 1 - i), 63)) ^ mark)}, 1);
    }
}

void dtf_tf_slice_key(const char *key, const dtf_tf_slice *slice, dtf_text *out) {
    dtf_text_append(out, "", 1);
    for (; *key; key++)
        dtf_text_append(out, (char[]){*key, 0}, *key == '\xff' ? 2 : 1);
    int rank = slice->shape.rank;
    dtf_text_append(out, (char[]){0, 1, (char)(rank > 0), (char)rank}, rank ? 4 : 3);
    for (int axis = 0; axis < rank; axis++) {
        put_ordered(out, slice->start[axis]);
        put_ordered(out, slice->unbounded >> axis & 1 ? -1 : slice->shape.dims[axis]);
    }
}
