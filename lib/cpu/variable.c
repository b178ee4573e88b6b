#include "cpu/cpu.h"
#include "cpu/simd.h"

// Integers go as unsigned ones, so that sums wrap.
#define DEFINE_WRITE(name, type) \
    DTF_VECTORIZED(void, name, (const dtf_call *call, bool add, int64_t begin, int64_t end), \
                   (call, add, begin, end)) { \
        __typeof__(type) *variable = call->inputs[0].data, *copy = call->outputs[0].data; \
        const type *value = call->inputs[1].data, scalar = call->inputs[1].spec.shape.rank ? 0 : *value; \
        bool each = call->inputs[1].spec.shape.rank > 0; \
        for (int64_t i = begin; i < end; i++) { \
            type given = each ? value[i] : scalar; \
            copy[i] = variable[i] = add ? (type)(variable[i] + given) : given; \
        } \
    }

DEFINE_WRITE(write_float32, float)
DEFINE_WRITE(write_int32, uint32_t)
DEFINE_WRITE(write_int64, uint64_t)
DEFINE_WRITE(write_bytes, uint8_t)

typedef struct {
    const dtf_call *call;
    bool add;
} assignment;

static void write_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const assignment *work = context;
    dtf_dtype dtype = work->call->inputs[0].spec.dtype;
    (dtype == DTF_FLOAT32 ? write_float32
     : dtype == DTF_INT32 ? write_int32
     : dtype == DTF_INT64 ? write_int64
                          : write_bytes)(work->call, work->add, begin, end);
}

static dtf_status write_variable(const dtf_call *call, bool add) {
    int64_t count = dtf_shape_count(&call->inputs[0].spec.shape);
    if (count)
        dtf_parallel_for(call->team, count, DTF_CPU_GRAIN, write_part, &(assignment){call, add});
    return DTF_OK;
}

static dtf_status assign(dtf_call *call) {
    return write_variable(call, false);
}

static dtf_status assign_add(dtf_call *call) {
    return write_variable(call, true);
}

const dtf_kernel dtf_cpu_variable_kernels[] = {
    {.op = "Assign", .run = assign},
    {.op = "AssignAdd", .run = assign_add},
    {0},
};
