#include "ops/source.h"

#include <math.h>

#include "cpu/copy.h"
#include "cpu/map.h"
#include "ops/sized.h"

static void fill_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const dtf_call *call = context;
    const dtf_const_params *params = call->params;
    size_t size = dtf_spec_item_size(&params->spec);
    if (begin < end)
        dtf_cpu_fill((char *)call->outputs[0].data + (size_t)begin * size, params->data, size, end - begin);
}

static dtf_status run_const(dtf_call *call) {
    const dtf_const_params *params = call->params;
    if (params->fills)
        dtf_parallel_for(call->team, dtf_shape_count(&params->spec.shape), DTF_CPU_GRAIN, fill_part, call);
    else
        dtf_cpu_copy(call->team, call->outputs[0].data, params->data, dtf_spec_bytes(&params->spec));
    return DTF_OK;
}

static dtf_status run_zeros_like(dtf_call *call) {
    dtf_cpu_zero(call->team, call->outputs);
    return DTF_OK;
}

static dtf_status run_range(dtf_call *call) {
    int64_t *indexes = call->outputs[0].data;
    for (int64_t i = 0, count = call->outputs[0].spec.shape.dims[0]; i < count; i++)
        indexes[i] = i;
    return DTF_OK;
}

static dtf_status run_size(dtf_call *call) {
    const dtf_size_params *params = call->params;
    double value = dtf_size_expression_value(params->size, call->inputs);
    if (params->dtype == DTF_FLOAT32)
        *(float *)call->outputs[0].data = (float)value;
    else if (fabs(value) < 0x1p63)
        *(int64_t *)call->outputs[0].data = (int64_t)value;
    else
        return dtf_fail(DTF_FAILED, "a size comes to %g", value);
    return DTF_OK;
}

const dtf_kernel dtf_cpu_source_kernels[] = {
    {"Const", .run = run_const},
    {"ZerosLike", .run = run_zeros_like},
    {"Range", .run = run_range},
    {"Size", .run = run_size},
    {0},
};
