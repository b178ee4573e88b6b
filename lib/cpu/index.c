// TakeAlong and ScatterAlong. Lines along the axis never meet, and one thread takes a line's updates in their order.
#include "ops/index.h"

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/simd.h"

// A unit of work is some adjacent lines, over a chunk of their length. A place at random costs some cheap elements.
enum { STRIP_COLUMNS = 64, TAKEN_CHUNK = 1024, INDEX_COST = 4 };

typedef struct {
    dtf_along along;
    int64_t strips, chunk, chunks;
    dtf_scatter_reduction reduction;
    dtf_tensor indices;
    void *x;      // that is read, or changed
    void *listed; // shaped as the indices: what is taken, or the updates
} indexing;

typedef struct {
    int64_t first, end, columns; // the first two are places in the indices, at the start of a row
    int64_t starts[STRIP_COLUMNS];
} strip;

DTF_INLINE void find_strip(const indexing *work, int64_t unit, strip *found) {
    const dtf_along *along = &work->along;
    int64_t column = unit % work->strips * STRIP_COLUMNS, outer = unit / work->strips / work->chunks;
    int64_t row = unit / work->strips % work->chunks * work->chunk;
    found->first = (outer * along->length + row) * along->inner + column;
    found->end = found->first + DTF_MIN(work->chunk, along->length - row) * along->inner;
    found->columns = DTF_MIN(STRIP_COLUMNS, along->inner - column);
    for (int64_t i = 0; i < found->columns; i++)
        found->starts[i] = dtf_along_start(along, outer, column + i);
}

// `change` is of `*x` and `*listed`.
#define EACH_INDEX(name, Type, change) \
    static void name(void *context, int part, int64_t begin, int64_t end) { \
        (void)part; \
        const indexing work = *(const indexing *)context; \
        strip lines; \
        for (int64_t unit = begin; unit < end; unit++) { \
            find_strip(&work, unit, &lines); \
            for (int64_t row = lines.first; row < lines.end; row += work.along.inner) { \
                for (int64_t i = 0; i < lines.columns; i++) { \
                    int64_t index = dtf_cpu_integer_at(&work.indices, row + i); \
                    index += index < 0 ? work.along.x_length : 0; \
                    __typeof__(Type) *x = (Type *)work.x + lines.starts[i] + index * work.along.x_inner; \
                    __typeof__(Type) *listed = (Type *)work.listed + row + i; \
                    change; \
                } \
            } \
        } \
    }

// clang-format off
EACH_INDEX(take_f32, float, *listed = *x)
EACH_INDEX(take_i32, int32_t, *listed = *x)
EACH_INDEX(take_i64, int64_t, *listed = *x)
EACH_INDEX(take_u8, uint8_t, *listed = *x)
EACH_INDEX(scatter_f32, float, *x = dtf_scatter_real(work.reduction, *x, *listed))
EACH_INDEX(scatter_i32, int32_t, *x = (int32_t)dtf_scatter_whole(work.reduction, *x, *listed))
EACH_INDEX(scatter_i64, int64_t, *x = dtf_scatter_whole(work.reduction, *x, *listed))
EACH_INDEX(scatter_u8, uint8_t, *x = (uint8_t)dtf_scatter_whole(work.reduction, *x, *listed))
// clang-format on

// The usual case, on the last axis, as Gather and its gradient make it. A line is one unit.
#define EACH_LINE(name, change) \
    DTF_VECTORIZED(void, name##_loop, (const indexing *work, int64_t begin, int64_t end), (work, begin, end)) { \
        const int64_t length = work->along.length, x_length = work->along.x_length; \
        const dtf_tensor indices = work->indices; \
        for (int64_t line = begin; line < end; line++) { \
            float *row = (float *)work->x + dtf_along_start(&work->along, line, 0); \
            float *listed = (float *)work->listed + line * length; \
            for (int64_t i = 0; i < length; i++, listed++) { \
                int64_t index = dtf_cpu_integer_at(&indices, line * length + i); \
                float *x = row + index + (index < 0 ? x_length : 0); \
                change; \
            } \
        } \
    } \
    static void name(void *context, int part, int64_t begin, int64_t end) { \
        (void)part; \
        name##_loop(context, begin, end); \
    }

EACH_LINE(take_in_lines, *listed = *x)
EACH_LINE(add_in_lines, *x += *listed)

DTF_VECTORIZED(bool, any_is_outside, (const dtf_tensor *indices, int64_t length), (indices, length)) {
    const dtf_tensor own = *indices;
    int found = 0;
    for (int64_t i = 0, count = dtf_shape_count(&indices->spec.shape); i < count; i++)
        found |= (uint64_t)dtf_cpu_integer_at(&own, i) + (uint64_t)length >= 2 * (uint64_t)length;
    return found;
}

static dtf_status check_indices(const dtf_tensor *indices, int64_t length) {
    if (!any_is_outside(indices, length))
        return DTF_OK;
    for (int64_t i = 0, count = dtf_shape_count(&indices->spec.shape); i < count; i++) {
        int64_t index = dtf_cpu_integer_at(indices, i);
        if (index < -length || index >= length)
            return dtf_fail(DTF_FAILED, DTF_BAD_INDEX_FORMAT, index, length);
    }
    return DTF_OK;
}

static dtf_status follow_indices(const dtf_call *call, dtf_range_fn *loop, void *x, void *listed, int64_t most_rows) {
    const dtf_along_params *params = call->params;
    const dtf_tensor *indices = &call->inputs[1];
    if (dtf_shape_count(&indices->spec.shape) == 0)
        return DTF_OK;
    indexing work = {dtf_along_of(params->axis, &call->inputs[0].spec.shape, &indices->spec.shape),
                     .reduction = params->reduction, .indices = *indices, .x = x, .listed = listed};
    DTF_TRY(check_indices(indices, work.along.x_length));
    bool in_lines = work.along.inner == 1 && work.along.x_inner == 1 && work.along.length <= TAKEN_CHUNK;
    if (in_lines && (loop == take_f32 || (loop == scatter_f32 && work.reduction == DTF_SCATTER_ADD))) {
        dtf_parallel_for(call->team, work.along.outer, dtf_cpu_grain(work.along.length),
                         loop == take_f32 ? take_in_lines : add_in_lines, &work);
        return DTF_OK;
    }
    work.strips = dtf_ceil_div(work.along.inner, STRIP_COLUMNS);
    work.chunk = DTF_MIN(work.along.length, most_rows);
    work.chunks = dtf_ceil_div(work.along.length, work.chunk);
    dtf_parallel_for(call->team, work.along.outer * work.chunks * work.strips,
                     dtf_cpu_grain(INDEX_COST * work.chunk * DTF_MIN(work.along.inner, STRIP_COLUMNS)), loop, &work);
    return DTF_OK;
}

static dtf_status run_take(dtf_call *call) {
    static dtf_range_fn *const loops[] = {take_f32, take_i32, take_i64, take_u8, [DTF_BOOL] = take_u8};
    const dtf_tensor *x = call->inputs;
    return follow_indices(call, loops[x->spec.dtype], x->data, call->outputs[0].data, TAKEN_CHUNK);
}

static dtf_status run_scatter(dtf_call *call) {
    static dtf_range_fn *const loops[] = {scatter_f32, scatter_i32, scatter_i64, scatter_u8, [DTF_BOOL] = scatter_u8};
    const dtf_tensor *y = call->outputs;
    dtf_cpu_copy(call->team, y->data, call->inputs[0].data, dtf_spec_bytes(&y->spec));
    return follow_indices(call, loops[y->spec.dtype], y->data, call->inputs[2].data, INT64_MAX);
}

const dtf_kernel dtf_cpu_index_kernels[] = {
    {"TakeAlong", .run = run_take},
    {"ScatterAlong", .run = run_scatter},
    {0},
};
