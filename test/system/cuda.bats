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

@test "a steady step of training is the replay of one graph" {
    emulate 1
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
