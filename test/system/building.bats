#!/usr/bin/env bats
# What make builds beside a toolkit that it cannot use. The toolkits are mock ones, and nothing is compiled.
# shellcheck disable=SC2154 # the helpers set variables
# bats file_tags=slow

load helpers

# toolkit NVCC_RELEASE RUNTIME CUDNN_MAJOR NCCL_MINOR [WHAT_NVCC_REFUSES]
toolkit() {
    mkdir -p cuda/{bin,include}
    cat >cuda/bin/nvcc <<END
#!/bin/sh
[ "\$1" != --version ] || exec echo "Cuda compilation tools, release $1, V$1.1"
[ -z "${5:-}" ] || { echo "${5:-}" >&2 && exit 1; }
END
    chmod +x cuda/bin/nvcc
    echo "#define CUDART_VERSION $2" >cuda/include/cuda_runtime_api.h
    : >cuda/include/cublas_v2.h
    printf '#define CUDNN_MAJOR %s\n#define CUDNN_MINOR 0\n' "$3" >cuda/include/cudnn.h
    printf '#define NCCL_MAJOR 2\n#define NCCL_MINOR %s\n' "$4" >cuda/include/nccl.h
}

make_with_toolkit() {
    exits 0 env -u MAKEFLAGS make -C "$top" BUILD="$PWD/build" NVCC="$PWD/cuda/bin/nvcc" "$@"
}

builds_for_the_cpu_since() {
    make_with_toolkit --dry-run all
    contains "$output" "$PWD/build/bin/dtf-run" 'dtf is built without GPUs'
    [[ $output != *cuda.so* ]]
    make_with_toolkit say-what-cuda-lacks
    same "${#stderr_lines[@]}" 1
    contains "$stderr" "$1"
}

@test "make builds for the CPU, and says why, where CUDA or a library is too old" {
    toolkit 12.0 12000 9 14
    make_with_toolkit --dry-run all
    contains "$output" "$PWD/build/lib/dtf/cuda.so"
    toolkit 11.8 11080 9 14
    builds_for_the_cpu_since 'nvcc is 11.8, and dtf needs 12.0 or later'
    toolkit 12.0 11020 9 14
    builds_for_the_cpu_since 'runtime is 11.2, and dtf needs 12.0'
    toolkit 13.0 13000 8 14
    builds_for_the_cpu_since 'cuDNN is 8.0, and dtf needs 9.0'
    toolkit 13.0 13000 10 9
    builds_for_the_cpu_since 'NCCL is 2.9, and dtf needs 2.14'
    toolkit 12.0 12000 9 14 "error: gcc versions later than 12 aren't supported"
    builds_for_the_cpu_since "gcc versions later than 12 aren't supported"
    echo '#include <absent.h>' >cuda/include/cudnn.h
    builds_for_the_cpu_since 'cudnn.h is missing or does not compile'
}
