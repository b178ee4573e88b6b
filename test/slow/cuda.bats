#!/usr/bin/env bats
# The whole of check-gpu, and the tests of training on GPUs, on the CUDA plug-in over the stand-in for CUDA.
# shellcheck disable=SC2154 # the helpers set variables

load ../system/helpers

# shellcheck disable=SC2034 # bats reads it
BATS_TEST_TIMEOUT=900
# shellcheck disable=SC2034 # the helpers read it; one command here trains some 250 times
patience=800

setup() {
    setup_scratch
    build=${DTF_BIN:-$top/build/bin}/..
    [[ -e $build/test/cuda_emulated.so ]] || skip "this build has no CUDA"
    unset CUDA_VISIBLE_DEVICES
    export DTF_CUDA_DOUBLE_GPUS=4
}

@test "each part of check-gpu runs, and the verdict is that this was no GPU" {
    DTF_GPU_PLUGIN=$build/test/cuda_emulated.so exits 0 "$top/test/cuda/check-gpu" "$build" --model mlp --seconds 1 \
        --log-every 5
    contains "$output" "nccl-towers: " "without faults" "  dtf: "
    contains "${lines[-1]}" "check-gpu: incomplete: nothing failed" "this was no real GPU"
}

@test "the tests of training on GPUs pass" {
    DTF_TEST_GPU=$build/test/cuda_emulated.so bats "$top/test/system/gpu.bats" 3>&-
}
