#include "cuda/kernels/plan.h"

#include "cuda/kernels/array.h"

// Enough blocks to fill the biggest GPU several times. Beyond that, starting blocks costs more than looping in them.
enum { MOST_ITEM_BLOCKS = 8192, SCRATCH_ALIGNMENT = 256 };

#define ITEMS(name) {#name, DTF_GPU_THREADS, MOST_ITEM_BLOCKS},
#define BLOCKS(name, shared) {#name, 1, DTF_GPU_MAX_BLOCKS},
static const struct {
    const char *name;
    int count_a_block, most_blocks;
} kernels[] = {DTF_GPU_KERNELS(ITEMS, BLOCKS)};

int dtf_gpu_kernel_count(void) {
    return DTF_GPU_KERNEL_COUNT;
}

const char *dtf_gpu_kernel_name(int kernel) {
    return kernels[kernel].name;
}

dtf_status dtf_gpu_run(dtf_call *call, void (*planner)(dtf_gpu_plan *plan)) {
    dtf_gpu_plan measure = {.call = call, .measuring = true, .scratch = SCRATCH_ALIGNMENT};
    planner(&measure);
    DTF_TRY(measure.status);
    void *scratch = NULL;
    if (measure.taken)
        DTF_TRY(dtf_gpu_scratch(call, measure.taken, &scratch));
    dtf_gpu_plan plan = {.call = call, .scratch = (uintptr_t)scratch};
    planner(&plan);
    return plan.status;
}

void dtf_gpu_plan_launch(dtf_gpu_plan *plan, int kernel, int64_t count, const void *arguments, size_t size) {
    if (!dtf_gpu_is_launching(plan) || count == 0)
        return;
    int64_t blocks = DTF_MIN(dtf_ceil_div(count, kernels[kernel].count_a_block), kernels[kernel].most_blocks);
    plan->status = dtf_gpu_launch(plan->call, kernel, (int)blocks, arguments, size);
}

void *dtf_gpu_take(dtf_gpu_plan *plan, int64_t count, size_t size) {
    void *piece = (void *)(plan->scratch + plan->taken);
    plan->taken += (size_t)dtf_ceil_div(count * (int64_t)size, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
    return piece;
}

dtf_gpu_fault_sink dtf_gpu_plan_faults(dtf_gpu_plan *plan) {
    dtf_gpu_fault_sink sink = {0};
    if (dtf_gpu_is_launching(plan))
        plan->status = dtf_gpu_faults(plan->call, &sink);
    return sink;
}

// Parts beyond the first few reach the device as the arguments of launches, which keeps them in the queue's order.
dtf_gpu_parts dtf_gpu_list_parts(dtf_gpu_plan *plan, const dtf_tensor *tensors, int count, int step,
                                 const int64_t *starts) {
    dtf_gpu_part *rest =
        count > DTF_GPU_INLINE_PARTS ? DTF_GPU_TAKE(plan, dtf_gpu_part, count - DTF_GPU_INLINE_PARTS) : NULL;
    dtf_gpu_parts parts = {.count = count, .rest = rest};
    dtf_gpu_store_parts_args store = {.to = rest};
    int64_t rows = 0;
    for (int i = 0; i < count; i++) {
        const dtf_tensor *tensor = &tensors[i * step];
        dtf_gpu_part part = {tensor->data, starts ? starts[i] : rows};
        rows += dtf_spec_rows(&tensor->spec);
        if (i < DTF_GPU_INLINE_PARTS) {
            parts.first[i] = part;
            continue;
        }
        store.parts[store.count++] = part;
        if (store.count == DTF_GPU_STORED_PARTS || i + 1 == count) {
            DTF_GPU_LAUNCH_WITH(plan, store_parts, &store);
            store = (dtf_gpu_store_parts_args){.to = store.to + store.count};
        }
    }
    return parts;
}

void dtf_gpu_walk_add(dtf_gpu_walk *walk, dtf_gpu_axis axis) {
    if (axis.length == 1)
        return;
    bool continues = walk->rank > 0;
    for (int operand = 0; continues && operand < DTF_GPU_OPERANDS; operand++)
        continues = walk->axes[walk->rank - 1].strides[operand] == axis.length * axis.strides[operand];
    if (continues)
        axis.length *= walk->axes[--walk->rank].length;
    walk->axes[walk->rank++] = axis;
}

int64_t dtf_gpu_word_size(uint64_t alignment) {
    return alignment % 16 == 0 ? 16 : alignment % 8 == 0 ? 8 : alignment % 4 == 0 ? 4 : 1;
}

int dtf_gpu_power_of_two(int64_t n, int most) {
    int power = 1;
    while (power < n && power < most)
        power *= 2;
    return power;
}
