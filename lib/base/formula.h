// Marks a small function that kernels of every device share, so that it is compiled for the GPU too.
#pragma once

#ifdef __CUDACC__
#define DTF_FORMULA static __host__ __device__ __forceinline__
#else
#define DTF_FORMULA static inline __attribute__((always_inline))
#endif
