// The output is cut into blocks that fit the first-level cache: some whole rows, or a piece of one. An input that is
// not already a flat run for a block is spread into a buffer, which serves until the input's place moves on. So a
// scalar or a bias is spread once, and every loop is long and flat however short the rows are.
#include "cpu/map.h"

#include <stdalign.h>
#include <string.h>

#include "ops/infer.h"

enum { BLOCK = 1024 };

// Axes are listed from the innermost, merged where every input allows it. Axis 0 is a row, and axis 1 counts rows.
typedef struct {
    dtf_map_fn *loop; // or else
    const dtf_map_chain *chain;
    const dtf_tensor *inputs, *output;
    int input_count, rank;
    int64_t dims[DTF_MAX_RANK];
    int64_t strides[DTF_MAP_INPUTS][DTF_MAX_RANK]; // in elements; 0 where the input repeats
    int64_t block[2], blocks[2];                   // along axes 0 and 1: a block's length, and how many there are
} map_plan;

typedef struct {
    alignas(64) char bytes[BLOCK * sizeof(int64_t)];
    const char *source;
    int64_t count;
} spread_buffer;

#define FILL(Type) \
    do { \
        Type value; \
        memcpy(&value, item, sizeof value); \
        for (int64_t i = 0; i < count; i++) \
            memcpy(out + i * (int64_t)sizeof value, &value, sizeof value); \
    } while (0)

DTF_INLINE void fill_run(char *out, const char *item, size_t size, int64_t count) {
    if (size == sizeof(uint32_t))
        FILL(uint32_t);
    else if (size == sizeof(uint64_t))
        FILL(uint64_t);
    else if (size == 1)
        FILL(uint8_t);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(out + (size_t)i * size, item, size);
}

DTF_VECTORIZED(void, fill_rows,
               (char *out, const char *items, size_t size, int64_t step, int64_t rows, int64_t columns),
               (out, items, size, step, rows, columns)) {
    for (int64_t row = 0; row < rows; row++)
        fill_run(out + (size_t)(row * columns) * size, items + (size_t)(row * step) * size, size, columns);
}

void dtf_cpu_fill(void *out, const void *item, size_t item_size, int64_t count) {
    fill_rows(out, item, item_size, 0, 1, count);
}

static const void *flat_run(spread_buffer *buffer, const char *source, size_t size, const int64_t *strides,
                            int64_t rows, int64_t columns) {
    if ((strides[0] == 1 || columns == 1) && (rows == 1 || strides[1] == columns))
        return source;
    if (buffer->count >= rows * columns && buffer->source == source)
        return buffer->bytes;
    buffer->source = source;
    buffer->count = rows * columns;
    if (strides[0] == 0)
        fill_rows(buffer->bytes, source, size, strides[1], rows, columns);
    else
        for (int64_t row = 0; row < rows; row++)
            memcpy(buffer->bytes + (size_t)(row * columns) * size, source + (size_t)(row * strides[1]) * size,
                   (size_t)columns * size);
    return buffer->bytes;
}

static void run_chain(const dtf_map_chain *chain, void *out, const void *const *in, int64_t count) {
    alignas(64) float results[DTF_MAP_STEPS - 1][BLOCK];
    for (int i = 0; i < chain->count; i++) {
        const void *operands[2];
        for (int side = 0; side < 2; side++) {
            int operand = chain->steps[i].operands[side];
            operands[side] = operand < DTF_MAP_INPUTS ? in[operand] : results[operand - DTF_MAP_INPUTS];
        }
        chain->steps[i].loop(i + 1 < chain->count ? results[i] : out, operands, count);
    }
}

static void map_blocks(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const map_plan *plan = context;
    spread_buffer buffers[DTF_MAP_INPUTS];
    for (int i = 0; i < plan->input_count; i++) {
        buffers[i].source = buffers[i].bytes;
        buffers[i].count = 0;
    }
    int64_t at[DTF_MAX_RANK] = {0}, rest = begin;
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t steps = axis < 2 ? plan->blocks[axis] : plan->dims[axis];
        at[axis] = rest % steps * (axis < 2 ? plan->block[axis] : 1);
        rest /= steps;
    }
    int64_t done = 0;
    for (int axis = plan->rank; axis-- > 0;)
        done = done * plan->dims[axis] + at[axis];
    size_t out_size = dtf_dtype_size(plan->output->spec.dtype);

    for (int64_t block = begin; block < end; block++) {
        int64_t columns = DTF_MIN(plan->block[0], plan->dims[0] - at[0]);
        int64_t rows = DTF_MIN(plan->block[1], plan->dims[1] - at[1]);
        const void *in[DTF_MAP_INPUTS] = {0};
        for (int i = 0; i < plan->input_count; i++) {
            size_t size = dtf_dtype_size(plan->inputs[i].spec.dtype);
            const char *source = plan->inputs[i].data;
            for (int axis = 0; axis < plan->rank; axis++)
                source += (size_t)(at[axis] * plan->strides[i][axis]) * size;
            in[i] = flat_run(&buffers[i], source, size, plan->strides[i], rows, columns);
        }
        void *out = (char *)plan->output->data + (size_t)done * out_size;
        if (plan->chain)
            run_chain(plan->chain, out, in, rows * columns);
        else
            plan->loop(out, in, rows * columns);
        done += rows * columns;
        for (int axis = 0; axis < plan->rank; axis++) {
            at[axis] += axis < 2 ? plan->block[axis] : 1;
            if (at[axis] < plan->dims[axis])
                break;
            at[axis] = 0;
        }
    }
}

static void merge_axes(map_plan *plan) {
    const dtf_shape *shape = &plan->output->spec.shape;
    int64_t spans[DTF_MAP_INPUTS] = {1, 1, 1, 1, 1, 1};
    unsigned previous = 0;
    for (int axis = shape->rank; axis-- > 0;) {
        int64_t length = shape->dims[axis];
        if (length == 1)
            continue;
        unsigned moving = 0;
        for (int i = 0; i < plan->input_count; i++)
            moving |= (unsigned)(dtf_aligned_dim(&plan->inputs[i].spec.shape, shape->rank, axis) != 1) << i;
        if (plan->rank == 0 || moving != previous) {
            for (int i = 0; i < plan->input_count; i++)
                plan->strides[i][plan->rank] = moving >> i & 1 ? spans[i] : 0;
            plan->dims[plan->rank++] = 1;
            previous = moving;
        }
        plan->dims[plan->rank - 1] *= length;
        for (int i = 0; i < plan->input_count; i++)
            spans[i] *= moving >> i & 1 ? length : 1;
    }
    while (plan->rank < 2)
        plan->dims[plan->rank++] = 1;
}

static void run_plan(dtf_team team, map_plan *plan, int cost) {
    int64_t count = dtf_shape_count(&plan->output->spec.shape);
    if (count == 0)
        return;
    merge_axes(plan);
    plan->block[0] = DTF_MIN(plan->dims[0], BLOCK);
    plan->block[1] = DTF_MIN(plan->dims[1], BLOCK / plan->block[0]);
    for (int axis = 0; axis < 2; axis++)
        plan->blocks[axis] = dtf_ceil_div(plan->dims[axis], plan->block[axis]);
    int64_t blocks = count / (plan->dims[0] * plan->dims[1]) * plan->blocks[0] * plan->blocks[1];
    dtf_parallel_for(team, blocks, dtf_cpu_grain(count / blocks * cost), map_blocks, plan);
}

void dtf_cpu_map(dtf_team team, dtf_map_fn *loop, int cost, const dtf_tensor *inputs, int input_count,
                 const dtf_tensor *output) {
    run_plan(team, &(map_plan){.loop = loop, .inputs = inputs, .output = output, .input_count = input_count}, cost);
}

void dtf_cpu_map_chain(dtf_team team, const dtf_map_chain *chain, const dtf_tensor *inputs, int input_count,
                       const dtf_tensor *output) {
    run_plan(team, &(map_plan){.chain = chain, .inputs = inputs, .output = output, .input_count = input_count},
             chain->cost);
}
