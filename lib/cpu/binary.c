#include <inttypes.h>
#include <stdalign.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/functions.h"
#include "cpu/map.h"

#define ARITHMETIC(name, expression) \
    DTF_MAP_WRAPPING(DTF_MAP2, name, expression) \
    DTF_MAP_KERNEL(run_##name, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(name))

#define EXTREME(name, beats) \
    DTF_MAP2(name##_f32, float, float, ((x beats y) | (x != x)) ? x : y) \
    DTF_MAP_SIGNED_INTEGERS(DTF_MAP2, name, x beats y ? x : y) \
    DTF_MAP_KERNEL(run_##name, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(name))

#define COMPARISON(name, expression) \
    DTF_MAP2(name##_f32, uint8_t, float, expression) \
    DTF_MAP2(name##_i32, uint8_t, int32_t, expression) \
    DTF_MAP2(name##_i64, uint8_t, int64_t, expression) \
    DTF_MAP2(name##_u8, uint8_t, uint8_t, expression) \
    DTF_MAP_KERNEL(run_##name, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(name), name##_u8)

DTF_INLINE uint64_t whole_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

// The processor would trap on a divisor of 0, and on -1 under the least integer.
DTF_INLINE uint64_t whole_quotient(int64_t x, int64_t y) {
    return y == 0 ? 0 : y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y);
}

// clang-format off
ARITHMETIC(add, x + y)
ARITHMETIC(sub, x - y)
ARITHMETIC(mul, x * y)
ARITHMETIC(squared_difference, (x - y) * (x - y))
EXTREME(maximum, >)
EXTREME(minimum, <)
COMPARISON(equal, x == y)
COMPARISON(greater, x > y)
COMPARISON(less, x < y)

DTF_MAP2(div_f32, float, float, x / y)
DTF_MAP_KERNEL(run_div, DTF_MAP_CHEAP, div_f32)

DTF_MAP_SIGNED_INTEGERS(DTF_MAP2, truncate_div, whole_quotient(x, y))
DTF_MAP_KERNEL(run_truncate_div, DTF_MAP_COSTLY, NULL, truncate_div_i32, truncate_div_i64, truncate_div_u8)

DTF_MAP2(remainder_f32, float, float, fmodf(x, y))
DTF_MAP_KERNEL(run_remainder, 4 * DTF_MAP_COSTLY, remainder_f32)

DTF_MAP2(pow_f32, float, float, dtf_pow(x, y))
DTF_MAP_SIGNED_INTEGERS(DTF_MAP2, pow, whole_power((uint64_t)x, (uint64_t)y))
DTF_MAP_KERNEL(raise_all, 4 * DTF_MAP_COSTLY, DTF_NUMBER_LOOPS(pow))

DTF_MAP3(select_f32, float, uint8_t, float, x ? y : z)
DTF_MAP3(select_i32, int32_t, uint8_t, int32_t, x ? y : z)
DTF_MAP3(select_i64, int64_t, uint8_t, int64_t, x ? y : z)
DTF_MAP3(select_u8, uint8_t, uint8_t, uint8_t, x ? y : z)
DTF_MAP_KERNEL(run_select, DTF_MAP_CHEAP, DTF_NUMBER_LOOPS(select), select_u8)
// clang-format on

static dtf_status run_pow(dtf_call *call) {
    const dtf_tensor *y = &call->inputs[1];
    int64_t count = y->spec.dtype == DTF_FLOAT32 ? 0 : dtf_shape_count(&y->spec.shape);
    for (int64_t i = 0; i < count; i++)
        if (dtf_cpu_integer_at(y, i) < 0)
            return dtf_fail(DTF_FAILED, "an integer cannot be raised to the power %" PRId64, dtf_cpu_integer_at(y, i));
    return raise_all(call);
}

// Only the last addition writes the output, which may therefore be any of the inputs.
static void add_all(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    static dtf_map_fn *const loops[] = {DTF_NUMBER_LOOPS(add)};
    enum { BLOCK = 1024 };
    alignas(64) char sum[BLOCK * sizeof(int64_t)];
    const dtf_call *call = context;
    dtf_dtype dtype = call->outputs[0].spec.dtype;
    for (int64_t at = begin; at < end; at += BLOCK) {
        size_t offset = (size_t)at * dtf_dtype_size(dtype);
        for (int i = 1; i < call->input_count; i++) {
            const void *in[] = {i == 1 ? (char *)call->inputs[0].data + offset : sum,
                                (char *)call->inputs[i].data + offset};
            loops[dtype](i + 1 < call->input_count ? sum : (char *)call->outputs[0].data + offset, in,
                         DTF_MIN(BLOCK, end - at));
        }
    }
}

static dtf_status run_add_n(dtf_call *call) {
    const dtf_tensor *out = call->outputs;
    if (call->input_count == 1)
        dtf_cpu_copy(call->team, out->data, call->inputs[0].data, dtf_spec_bytes(&out->spec));
    else
        dtf_parallel_for(call->team, dtf_shape_count(&out->spec.shape), dtf_cpu_grain(call->input_count - 1), add_all,
                         call);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_binary_kernels[] = {
    {"Add", .run = run_add},
    {"Sub", .run = run_sub},
    {"Mul", .run = run_mul},
    {"Div", .run = run_div},
    {"TruncateDiv", .run = run_truncate_div},
    {"Remainder", .run = run_remainder},
    {"Pow", .run = run_pow},
    {"Maximum", .run = run_maximum},
    {"Minimum", .run = run_minimum},
    {"SquaredDifference", .run = run_squared_difference},
    {"Equal", .run = run_equal},
    {"Greater", .run = run_greater},
    {"Less", .run = run_less},
    {"Select", .run = run_select},
    {"AddN", .run = run_add_n},
    {"BiasAdd", .run = run_add},
    {0},
};

const dtf_named_loop dtf_cpu_binary_loops[] = {
    {"Add", add_f32, DTF_MAP_CHEAP},
    {"AddN", add_f32, DTF_MAP_CHEAP},
    {"BiasAdd", add_f32, DTF_MAP_CHEAP},
    {"Sub", sub_f32, DTF_MAP_CHEAP},
    {"Mul", mul_f32, DTF_MAP_CHEAP},
    {"Div", div_f32, DTF_MAP_CHEAP},
    {"Maximum", maximum_f32, DTF_MAP_CHEAP},
    {"Minimum", minimum_f32, DTF_MAP_CHEAP},
    {"SquaredDifference", squared_difference_f32, DTF_MAP_CHEAP},
    {"Pow", pow_f32, 4 * DTF_MAP_COSTLY},
    {0},
};
