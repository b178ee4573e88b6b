// Usage: cuda_test [PLUGIN]
// Tests the CUDA plug-in's code over the stand-in for CUDA, or else the plug-in in that file on the GPUs that it finds.
#include <dlfcn.h>
#include <stdio.h>

#include "cpu/cpu.h"
#include "cuda/harness.h"

extern const dtf_backend dtf_backend_table;

const dtf_backend *gpu;
bool emulated;

int main(int argc, char **argv) {
    dtf_cpu_prepare_environment();
    emulated = argc < 2;
    if (emulated) {
        unsetenv("CUDA_VISIBLE_DEVICES");
        unsetenv("CUDA_LAUNCH_BLOCKING");
        unsetenv("DTF_CUDA_GRAPHS");
        setenv("DTF_CUDA_DOUBLE_GPUS", "2", true);
        gpu = &dtf_backend_table;
    } else {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        gpu = plugin ? dlsym(plugin, DTF_BACKEND_SYMBOL) : NULL;
    }
    if (!gpu) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    int failures = run_queue_tests();
    failures += run_op_tests();
    failures += emulated ? run_failure_tests() : 0;
    failures += emulated ? run_library_tests() : 0;
    return failures != 0;
}
