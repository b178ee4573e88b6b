// A row's best k so far are a heap with the worst of them on top, which most elements fail to beat.
#include <string.h>

#include "cpu/copy.h"
#include "cpu/functions.h"
#include "ops/index.h"

enum { ELEMENT_COST = 4 };

typedef struct {
    int64_t merit, index;
} entry;

typedef struct {
    const dtf_tensor *x, *values;
    int64_t *indexes;
    int64_t length, k;
    int64_t flip; // all ones for the smallest
    entry *heaps; // one a part
} selection;

// NaN ranks highest, and the two zeros the same.
DTF_INLINE int64_t rank_at(const dtf_tensor *x, int64_t at) {
    if (x->spec.dtype != DTF_FLOAT32)
        return dtf_cpu_integer_at(x, at);
    float value = ((const float *)x->data)[at];
    int64_t size = dtf_bits_of_float(fabsf(value));
    return isnan(value) ? INT64_MAX : signbit(value) ? -size : size;
}

DTF_INLINE bool is_worse(entry a, entry b) {
    return a.merit < b.merit || (a.merit == b.merit && a.index > b.index);
}

// Puts an entry in place of the one at `hole`, or further down.
static void sink(entry *heap, int64_t count, int64_t hole, entry sinking) {
    for (int64_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], sinking))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = sinking;
}

static void select_rows(void *context, int part, int64_t begin, int64_t end) {
    const selection s = *(const selection *)context;
    const dtf_tensor x = *s.x;
    size_t size = dtf_dtype_size(x.spec.dtype);
    entry *heap = s.heaps + part * s.k;
    for (int64_t row = begin; row < end; row++) {
        int64_t start = row * s.length;
        for (int64_t i = s.k; i-- > 0;)
            sink(heap, s.k, i, (entry){rank_at(&x, start + i) ^ s.flip, i});
        for (int64_t i = s.k; i < s.length; i++) {
            int64_t merit = rank_at(&x, start + i) ^ s.flip;
            if (merit > heap[0].merit)
                sink(heap, s.k, 0, (entry){merit, i});
        }
        for (int64_t left = s.k; left-- > 0;) {
            int64_t index = s.indexes[row * s.k + left] = heap[0].index;
            memcpy((char *)s.values->data + (size_t)(row * s.k + left) * size,
                   (const char *)x.data + (size_t)(start + index) * size, size);
            sink(heap, left, 0, heap[left]);
        }
    }
}

static dtf_status run_top_k(dtf_call *call) {
    const dtf_top_k_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    if (dtf_shape_count(&call->outputs[0].spec.shape) == 0)
        return DTF_OK;
    int64_t rows = dtf_shape_span(shape, 0, shape->rank - 1), length = shape->dims[shape->rank - 1];
    int64_t grain = dtf_cpu_grain(ELEMENT_COST * length), parts = dtf_parallel_parts(call->team, rows, grain);
    void *heaps = NULL;
    DTF_TRY(dtf_cpu_scratch(call, (size_t)(parts * params->k) * sizeof(entry), &heaps));
    selection s = {call->inputs, call->outputs, call->outputs[1].data, length, params->k, params->smallest ? -1 : 0,
                   heaps};
    dtf_parallel_for(call->team, rows, grain, select_rows, &s);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_top_k_kernels[] = {
    {"TopK", .run = run_top_k},
    {0},
};
