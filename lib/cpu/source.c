#include "cpu/cpu.h"

const dtf_kernel dtf_cpu_source_kernels[] = {{0}};
