#include "cpu/copy.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/simd.h"

enum { GRAIN_BYTES = DTF_CPU_GRAIN * sizeof(float) };

typedef struct {
    char *to;
    const char *from; // zeros if NULL
} flat_copy;

static void copy_bytes(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const flat_copy *work = context;
    if (work->from)
        memcpy(work->to + begin, work->from + begin, (size_t)(end - begin));
    else
        memset(work->to + begin, 0, (size_t)(end - begin));
}

void dtf_cpu_copy(dtf_team team, void *to, const void *from, int64_t bytes) {
    if (bytes > 0 && to != from)
        dtf_parallel_for(team, bytes, GRAIN_BYTES, copy_bytes, &(flat_copy){to, from});
}

void dtf_cpu_zero(dtf_team team, const dtf_tensor *tensor) {
    dtf_cpu_copy(team, tensor->data, NULL, dtf_spec_bytes(&tensor->spec));
}

dtf_view dtf_cpu_view(const dtf_tensor *tensor, const int64_t *corner) {
    dtf_view view = {.data = tensor->data};
    int64_t stride = (int64_t)dtf_spec_item_size(&tensor->spec), offset = 0;
    for (int axis = tensor->spec.shape.rank; axis-- > 0;) {
        view.strides[axis] = stride;
        offset += corner ? corner[axis] * stride : 0;
        stride *= tensor->spec.shape.dims[axis];
    }
    // A corner at the far edge starts an empty block, and has no address.
    if (offset < stride)
        view.data += offset;
    return view;
}

typedef struct {
    int64_t length, to, from; // the strides are in bytes
} copy_axis;

// What is adjacent on both sides moves as one run. Runs are copied in tiles over two axes, the destination's innermost
// and then the source's, so that a transposition uses whole cache lines on both sides.
typedef struct {
    char *to;
    const char *from;
    int64_t run;
    int rank;
    copy_axis axes[DTF_MAX_RANK];
    int64_t tile[2], tiles[2];
} copy_plan;

DTF_INLINE void copy_runs(char *to, const char *from, copy_axis inner, copy_axis outer, size_t run) {
    for (int64_t j = 0; j < outer.length; j++)
        for (int64_t i = 0; i < inner.length; i++)
            memcpy(to + j * outer.to + i * inner.to, from + j * outer.from + i * inner.from, run);
}

typedef uint32_t four_words __attribute__((vector_size(16)));

DTF_INLINE void transpose_four(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    four_words rows[4];
    for (int i = 0; i < 4; i++)
        memcpy(&rows[i], from + i * from_stride, sizeof rows[i]);
    for (int round = 0; round < 2; round++) {
        four_words a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = (four_words){a[0], c[0], a[1], c[1]};
        rows[1] = (four_words){a[2], c[2], a[3], c[3]};
        rows[2] = (four_words){b[0], d[0], b[1], d[1]};
        rows[3] = (four_words){b[2], d[2], b[3], d[3]};
    }
    for (int i = 0; i < 4; i++)
        memcpy(to + i * to_stride, &rows[i], sizeof rows[i]);
}

DTF_VECTORIZED(void, copy_tile, (char *to, const char *from, copy_axis inner, copy_axis outer, int64_t run),
               (to, from, inner, outer, run)) {
    if (run == 4 && inner.to == 4 && outer.from == 4 && inner.length % 4 == 0 && outer.length % 4 == 0) {
        for (int64_t j = 0; j < outer.length; j += 4)
            for (int64_t i = 0; i < inner.length; i += 4)
                transpose_four(to + j * outer.to + i * 4, outer.to, from + j * 4 + i * inner.from, inner.from);
    } else if (run == 4) {
        copy_runs(to, from, inner, outer, 4);
    } else if (run == 8) {
        copy_runs(to, from, inner, outer, 8);
    } else if (run == 1) {
        copy_runs(to, from, inner, outer, 1);
    } else {
        copy_runs(to, from, inner, outer, (size_t)run);
    }
}

static void copy_tiles(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const copy_plan *plan = context;
    for (int64_t tile = begin; tile < end; tile++) {
        copy_axis sides[2] = {plan->axes[0], plan->axes[1]};
        int64_t to = 0, from = 0, rest = tile;
        for (int axis = 0; axis < plan->rank; axis++) {
            int64_t steps = axis < 2 ? plan->tiles[axis] : plan->axes[axis].length, at = rest % steps;
            rest /= steps;
            if (axis < 2) {
                at *= plan->tile[axis];
                sides[axis].length = DTF_MIN(plan->tile[axis], sides[axis].length - at);
            }
            to += at * plan->axes[axis].to;
            from += at * plan->axes[axis].from;
        }
        copy_tile(plan->to + to, plan->from + from, sides[0], sides[1], plan->run);
    }
}

static void merge_axes(copy_plan *plan, const dtf_shape *shape, const dtf_view *to, const dtf_view *from) {
    for (int axis = shape->rank; axis-- > 0;) {
        copy_axis next = {shape->dims[axis], to->strides[axis], from->strides[axis]};
        copy_axis *last = plan->rank ? &plan->axes[plan->rank - 1] : NULL;
        if (!last && next.to == plan->run && next.from == plan->run)
            plan->run *= next.length;
        else if (last && next.to == last->to * last->length && next.from == last->from * last->length)
            last->length *= next.length;
        else if (next.length > 1)
            plan->axes[plan->rank++] = next;
    }
}

void dtf_cpu_copy_block(dtf_team team, const dtf_spec *block, const dtf_view *to, const dtf_view *from) {
    enum { TILE_SIDE = 32, TILE_BYTES = 16 << 10 };
    int64_t bytes = dtf_spec_bytes(block);
    if (bytes == 0)
        return;
    copy_plan plan = {.to = to->data, .from = from->data, .run = (int64_t)dtf_spec_item_size(block)};
    merge_axes(&plan, &block->shape, to, from);
    if (plan.rank == 0) {
        dtf_cpu_copy(team, plan.to, plan.from, bytes);
        return;
    }
    if (plan.rank == 1)
        plan.axes[plan.rank++] = (copy_axis){.length = 1};
    for (int axis = 2; axis < plan.rank; axis++) {
        copy_axis candidate = plan.axes[axis];
        if (candidate.from < plan.axes[1].from) {
            plan.axes[axis] = plan.axes[1];
            plan.axes[1] = candidate;
        }
    }
    int64_t runs = dtf_ceil_div(TILE_BYTES, plan.run), count = bytes / plan.run;
    bool crosswise = plan.axes[1].length > 1 && plan.axes[1].from < plan.axes[0].from;
    plan.tile[0] = DTF_MIN(plan.axes[0].length, crosswise ? DTF_MIN(runs, TILE_SIDE) : runs);
    plan.tile[1] = DTF_MIN(plan.axes[1].length, runs / plan.tile[0]);
    for (int axis = 0; axis < 2; axis++) {
        plan.tiles[axis] = dtf_ceil_div(plan.axes[axis].length, plan.tile[axis]);
        count = count / plan.axes[axis].length * plan.tiles[axis];
    }
    dtf_parallel_for(team, count, dtf_ceil_div(GRAIN_BYTES, bytes / count), copy_tiles, &plan);
}
