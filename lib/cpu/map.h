// Elementwise kernels. Each is one flat loop; broadcasting and threads are handled here.
#pragma once

#include "cpu/cpu.h"
#include "cpu/simd.h"

enum { DTF_MAP_INPUTS = 6, DTF_MAP_STEPS = 8 };

// Computes `count` elements from as many of each input. `out` may be one of the inputs.
typedef void dtf_map_fn(void *out, const void *const *in, int64_t count);

// Each input's shape must broadcast to the output's. `cost` is an element's, as a multiple of an addition's.
void dtf_cpu_map(dtf_team team, dtf_map_fn *loop, int cost, const dtf_tensor *inputs, int input_count,
                 const dtf_tensor *output);

enum { DTF_MAP_CHEAP = 1, DTF_MAP_COSTLY = 4 };

typedef struct {
    dtf_map_fn *loop;
    int operands[2]; // an input's index, or DTF_MAP_INPUTS plus an earlier step's
} dtf_map_step;

// Float32 loops that take turns on each block, while it is in the cache. The last writes the output.
typedef struct {
    dtf_map_step steps[DTF_MAP_STEPS];
    int count, cost;
} dtf_map_chain;

void dtf_cpu_map_chain(dtf_team team, const dtf_map_chain *chain, const dtf_tensor *inputs, int input_count,
                       const dtf_tensor *output);

// An op's float32 loop, for chains. A table ends with a row that has no op.
typedef struct {
    const char *op;
    dtf_map_fn *loop;
    int cost;
} dtf_named_loop;

// Writes one item `count` times.
void dtf_cpu_fill(void *out, const void *item, size_t item_size, int64_t count);

// Define a dtf_map_fn from an expression of x, of x and y, or of x, y and z.
#define DTF_MAP_LOOP(name, Out, X, Y, last, reads, expression) \
    DTF_VECTORIZED(void, name, (void *out, const void *const *in, int64_t count), (out, in, count)) { \
        __typeof__(Out) *results = out; \
        const X *xs = in[0]; \
        __attribute__((unused)) const Y *ys = in[(last) > 0], *zs = in[last]; \
        DTF_SIMD_LOOP \
        for (int64_t i = 0; i < count; i++) { \
            X x = xs[i]; \
            reads; \
            results[i] = (Out)(expression); \
        } \
    }
#define DTF_MAP1(name, Out, X, expression) DTF_MAP_LOOP(name, Out, X, X, 0, , expression)
#define DTF_MAP2(name, Out, X, expression) DTF_MAP_LOOP(name, Out, X, X, 1, X y = ys[i], expression)
#define DTF_MAP3(name, Out, X, Y, expression) DTF_MAP_LOOP(name, Out, X, Y, 2, Y y = ys[i]; Y z = zs[i], expression)

// Defines a kernel's `run` from its loops, which are listed by the dtype of the last input.
#define DTF_MAP_KERNEL(run, cost, ...) \
    static dtf_status run(dtf_call *call) { \
        static dtf_map_fn *const loops[DTF_STRING] = {__VA_ARGS__}; \
        dtf_cpu_map(call->team, loops[call->inputs[call->input_count - 1].spec.dtype], cost, call->inputs, \
                    call->input_count, call->outputs); \
        return DTF_OK; \
    }

// Defines loops NAME_f32 to NAME_u8 with DTF_MAP1 or DTF_MAP2. Integers are unsigned in the first, so that they wrap.
#define DTF_MAP_WRAPPING(MAP, name, expression) \
    MAP(name##_f32, float, float, expression) \
    MAP(name##_i32, uint32_t, uint32_t, expression) \
    MAP(name##_i64, uint64_t, uint64_t, expression) \
    MAP(name##_u8, uint8_t, uint8_t, expression)
#define DTF_MAP_SIGNED_INTEGERS(MAP, name, expression) \
    MAP(name##_i32, int32_t, int32_t, expression) \
    MAP(name##_i64, int64_t, int64_t, expression) \
    MAP(name##_u8, uint8_t, uint8_t, expression)

// Those loops in the order of dtypes.
#define DTF_NUMBER_LOOPS(name) name##_f32, name##_i32, name##_i64, name##_u8
