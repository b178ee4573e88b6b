#include "ops/bfloat16.h"

#include <endian.h>
#include <string.h>

#include "cpu/cpu.h"
#include "cpu/simd.h"

DTF_VECTORIZED(void, narrow, (const float *from, uint8_t *to, int64_t n), (from, to, n)) {
    for (int64_t i = 0; i < n; i++) {
        uint32_t bits;
        memcpy(&bits, from + i, sizeof bits);
        uint16_t half = htole16(dtf_round_to_bfloat16(bits));
        memcpy(to + 2 * i, &half, sizeof half);
    }
}

DTF_VECTORIZED(void, widen, (const uint8_t *from, float *to, int64_t n), (from, to, n)) {
    for (int64_t i = 0; i < n; i++) {
        uint16_t half;
        memcpy(&half, from + 2 * i, sizeof half);
        uint32_t bits = (uint32_t)le16toh(half) << 16;
        memcpy(to + i, &bits, sizeof bits);
    }
}

static void convert_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const dtf_call *call = context;
    const void *from = call->inputs[0].data;
    void *to = call->outputs[0].data;
    if (call->inputs[0].spec.dtype == DTF_FLOAT32)
        narrow((const float *)from + begin, (uint8_t *)to + 2 * begin, end - begin);
    else
        widen((const uint8_t *)from + 2 * begin, (float *)to + begin, end - begin);
}

static dtf_status convert(dtf_call *call) {
    const dtf_tensor *wide = call->inputs[0].spec.dtype == DTF_FLOAT32 ? call->inputs : call->outputs;
    dtf_parallel_for(call->team, dtf_shape_count(&wide->spec.shape), DTF_CPU_GRAIN, convert_part, call);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_bfloat16_kernels[] = {
    {.op = "ToBfloat16", .run = convert},
    {.op = "FromBfloat16", .run = convert},
    {0},
};
