#!/usr/bin/env bats
# The CUDA plug-in in whole programs: as it is shipped, and over the stand-in for CUDA (test/cuda/double/control.h).
# shellcheck disable=SC2154 # the helpers set variables
# bats file_tags=slow

load helpers

setup() {
    setup_scratch
    build=${DTF_BIN:-$top/build/bin}/..
    [[ -e $build/test/cuda_emulated.so ]] || skip "this build has no CUDA"
}

emulate() {
    unset CUDA_VISIBLE_DEVICES
    export DTF_GPU_PLUGIN=$build/test/cuda_emulated.so DTF_CUDA_DOUBLE_GPUS=$1
}

@test "neither the programs nor the plug-in link a CUDA library, and it exports one symbol" {
    for file in "$build"/bin/dtf-* "$build/lib/dtf/cuda.so"; do
        same "$(readelf --dynamic "$file" | grep -cE 'NEEDED.*lib(cuda|cublas|cudnn|nccl|stdc)')" 0
    done
    same "$(nm --dynamic --defined-only --format=just-symbols "$build/lib/dtf/cuda.so")" dtf_backend_table
}

@test "the plug-in loads, and NVIDIA's runtime says why there are no GPUs" {
    DTF_GPU_PLUGIN=$build/lib/dtf/cuda.so CUDA_VISIBLE_DEVICES=99 exits 0 dtf-inspect devices
    contains "$output" "no GPUs: " "NVIDIA driver"
}

@test "every case matches on an emulated GPU, and some with NCCL's sums and with towers" {
    emulate 2
    "$cases/check.py" dtf-run --shape gpu-local
    "$cases/check.py" dtf-run --shape gpu-nccl --shape gpu-towers "$cases"/{conv,sparse-and-dense}
}

@test "emulated GPUs that are old, full, or wrong in a kernel, cuBLAS or cuDNN are passed over, each alone" {
    emulate 6
    DTF_CUDA_DOUBLE_FAULTS='0:old 1:kernel 2:cublas 3:cudnn 5:full' exits 0 dtf-run "$small"
    contains "$stderr" 'passes over GPU 0 (Emulated GPU): it is too old: its compute capability is 3.5, and this build needs ' \
        'GPU 1 (Emulated GPU): it failed its check: LayerNormGrad: ' 'GPU 2 (Emulated GPU): it failed its check: MatMul: ' \
        'GPU 3 (Emulated GPU): it failed its check: Conv2D: ' 'GPU 5 (Emulated GPU): its check could not be finished: ' \
        'out of memory'
    exits 0 dtf-inspect devices --json
    same "$(jq -c '.passed_over | map(.number)' <<<"$output")" '[1,2,3]'
    exits 1 "$top/test/cuda/check-gpu" "$build"
    same "${lines[-1]}" "check-gpu: FAILED: a GPU is passed over"
}

@test "an emulated GPU is passed over without cuBLAS or cuDNN, though it passed its check, and only nccl needs NCCL" {
    emulate 2
    DTF_CUDA_DOUBLE_LACKS=libnccl exits 0 dtf-run "$small" --set config.device_count.GPU=1
    DTF_CUDA_DOUBLE_LACKS=libnccl refuses 'NCCL is missing' dtf-run "$small" --workers 2 --set train.collective=nccl
    for library in cuBLAS cuDNN; do
        DTF_CUDA_DOUBLE_LACKS=lib${library,,} exits 0 dtf-run "$small"
        contains "$stderr" "has no GPU: GPU 0 (Emulated GPU), GPU 1 (Emulated GPU): $library is missing" "lib${library,,}.so"
    done
}

@test "a steady step of training is the replay of one graph" {
    emulate 1
    exits 0 dtf-inspect devices # so that the check's own graphs are not logged
    for model in mlp-adam conv; do
        DTF_CUDA_LOG=$PWD/$model.log exits 0 dtf-run "$cases/$model/graph.json" --steps 100 --set eval=null
        read -r replays replayed all < <(awk '/replays/ { print $3, $6, $8 }' "$model.log")
        ((replays >= 95 && replays <= 100 && 100 * replayed >= 95 * all))
    done
}

@test "workers that share a GPU cannot use NCCL, and are told so" {
    emulate 1
    exits 1 dtf-run "$small" --workers 2 --set train.collective=nccl
    contains "$output$stderr" "each of which needs a GPU of its own"
}

@test "check-gpu says that it skipped where there is no GPU" {
    exits 0 "$top/test/cuda/check-gpu" "$build"
    same "${lines[-1]}" "check-gpu: skipped, since this host has no GPU that dtf can use"
    exits 0 "$top/test/cuda/check-gpu" "$PWD"
    contains "$output" "check-gpu: skipped, since there is no $PWD/lib/dtf/cuda.so"
}

@test "check-gpu does not take a stand-in for a GPU, nor a failure for a skip" {
    emulate 1
    exits 0 "$top/test/cuda/check-gpu" "$build" --only recovery
    contains "$output" "after losing /job:worker/task:1" "after losing /job:ps/task:0"
    contains "${lines[-1]}" "check-gpu: incomplete" "ops conformance speed" "this was no real GPU"
    PYTHON=/no/python exits 0 "$top/test/cuda/check-gpu" "$build" --only speed
    contains "$output" "skipped: it needs Python" "check-gpu: incomplete"

    cp -r "$cases/mlp-sgd" wrong
    cp "$cases/mlp-adam/expected.jsonl" wrong/
    exits 1 "$top/test/cuda/check-gpu" "$build" --only conformance --case "$PWD/wrong"
    contains "${lines[-1]}" "check-gpu: FAILED: conformance"
}
