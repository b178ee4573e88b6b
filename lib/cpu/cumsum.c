// Running sums, of a tensor seen as [outer, length, inner]. Floats are added in double, and integers wrap.
#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/map.h"
#include "ops/index.h"
#include "ops/infer.h"

enum { STRIP_COLUMNS = 256 };

typedef struct {
    const void *in;
    void *out;
    int64_t length, inner, strips;
    bool exclusive, reverse;
} scan;

#define CUMSUM(suffix, Item, Total) \
    DTF_INLINE void add_columns_##suffix(const scan *s, int64_t top, int64_t columns) { \
        Total totals[STRIP_COLUMNS]; \
        for (int64_t i = 0; i < columns; i++) \
            totals[i] = 0; \
        for (int64_t turn = 0; turn < s->length; turn++) { \
            int64_t row = top + (s->reverse ? s->length - 1 - turn : turn) * s->inner; \
            DTF_SIMD_LOOP \
            for (int64_t i = 0; i < columns; i++) { \
                Total before = totals[i], after = before + ((const Item *)s->in)[row + i]; \
                ((Item *)s->out)[row + i] = (Item)(s->exclusive ? before : after); \
                totals[i] = after; \
            } \
        } \
    } \
    DTF_VECTORIZED(void, cumsum_##suffix, (void *context, int part, int64_t begin, int64_t end), \
                   (context, part, begin, end)) { \
        (void)part; \
        const scan s = *(const scan *)context; \
        for (int64_t unit = begin; unit < end; unit++) { \
            int64_t column = unit % s.strips * STRIP_COLUMNS, top = unit / s.strips * s.length * s.inner + column; \
            if (s.inner == 1) /* a constant, so that the total is a register */ \
                add_columns_##suffix(&s, top, 1); \
            else \
                add_columns_##suffix(&s, top, DTF_MIN(STRIP_COLUMNS, s.inner - column)); \
        } \
    }

// clang-format off
CUMSUM(f32, float, double)
CUMSUM(i32, uint32_t, uint32_t)
CUMSUM(i64, uint64_t, uint64_t)
CUMSUM(u8, uint8_t, uint32_t)
// clang-format on

static dtf_status run_cumsum(dtf_call *call) {
    static dtf_range_fn *const loops[] = {DTF_NUMBER_LOOPS(cumsum)};
    const dtf_cumsum_params *params = call->params;
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    if (dtf_shape_count(shape) == 0)
        return DTF_OK;
    int axis = dtf_axis_index(params->axis, shape->rank);
    int64_t inner = dtf_shape_span(shape, axis + 1, shape->rank);
    scan s = {call->inputs[0].data, call->outputs[0].data, shape->dims[axis], inner, dtf_ceil_div(inner, STRIP_COLUMNS),
              params->exclusive,    params->reverse};
    dtf_parallel_for(call->team, dtf_shape_span(shape, 0, axis) * s.strips,
                     dtf_cpu_grain(s.length * DTF_MIN(inner, STRIP_COLUMNS)), loops[call->inputs[0].spec.dtype], &s);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_cumsum_kernels[] = {
    {"CumSum", .run = run_cumsum},
    {0},
};
