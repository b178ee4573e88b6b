// The matrix products that cuBLAS does not take: those of integers, and those with a side too long for an int.
#pragma once

#include "cuda/kernels/body.h"

// An item is an element of the result. The walk is over the result's axes, and its operands are a and b.
typedef struct {
    int64_t count, depth, a_step, b_step;
    dtf_gpu_walk walk;
    dtf_gpu_array a, b, y;
} dtf_gpu_product_args;

DTF_GPU_INLINE void dtf_gpu_product(const dtf_gpu_product_args *p, int64_t item) {
    const dtf_gpu_offsets start = dtf_gpu_locate(&p->walk, item);
    uint64_t whole = 0; // unsigned, so that it wraps
    double real = 0;
    for (int64_t i = 0, a = start.of[0], b = start.of[1]; i < p->depth; i++, a += p->a_step, b += p->b_step) {
        if (p->y.dtype == DTF_FLOAT32)
            real += (double)dtf_gpu_real_at(&p->a, a) * dtf_gpu_real_at(&p->b, b);
        else
            whole += (uint64_t)dtf_gpu_whole_at(&p->a, a) * (uint64_t)dtf_gpu_whole_at(&p->b, b);
    }
    dtf_gpu_set_whole(&p->y, item, p->y.dtype == DTF_FLOAT32 ? dtf_gpu_bits_of((float)real) : whole);
}
