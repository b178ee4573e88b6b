#!/usr/bin/env bats
# Every conformance case in every shape of cluster, on GPUs: by default the test device's (test/system/gpu.bash).
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load ../system/gpu

setup() { setup_gpu; }

@test "every case matches on one GPU, with its variables there or in host memory" {
    "$cases/check.py" dtf-run --shape gpu-local --shape gpu-host-variables
}

@test "every case matches with ps tasks, in sync, async and in-graph replication" {
    "$cases/check.py" dtf-run --shape gpu-sync --shape gpu-async-1 --shape gpu-in-graph
}

@test "every case matches with its variables on the ps tasks' GPUs" {
    "$cases/check.py" dtf-run --shape gpu-ps --shape gpu-async-ps
}

@test "every case matches in all-reduce, and with its layers pinned to different workers' GPUs" {
    "$cases/check.py" dtf-run --shape gpu-allreduce --shape gpu-pinned
}

@test "every case matches under mpirun, with MPI's sums" {
    need_program mpirun
    "$cases/check.py" dtf-run --shape gpu-mpi
}

@test "every case matches with towers, and with NCCL's sums" {
    need_gpus 2
    "$cases/check.py" dtf-run --shape gpu-towers --shape gpu-async-towers --shape gpu-nccl
}

@test "every case matches with towers on each of NCCL's workers" {
    need_gpus 4
    "$cases/check.py" dtf-run --shape gpu-nccl-towers
}

# These two give other models, so they only have to learn.
@test "backup workers, and a bfloat16 wire, train on GPUs" {
    local flag
    for flag in train.replicas_to_aggregate=2 train.wire=bfloat16; do
        exits 0 dtf-run "${seeded[@]}" --ps 1 --workers 3 --steps 200 --log-every 1 --json --set "$flag" \
            --set nodes.out/w.device=/gpu:0
        same "$(jq -s 'map(select(.event == "step") | .loss) | (.[-10:] | add) < (.[:10] | add) / 2' <<<"$output")" true
    done
}

# start_training FLAG...
start_training() {
    start run dtf-run "$small" "${forever[@]}" --master "$master" --json --log-every 1 \
        --set config.device_count.GPU=1 "$@"
    wait_for_event run '.event == "step"'
}

# Each flush then holds the event loop up until its sums have ended.
@test "NCCL's workers go on without a dead one, though a call of the back end waits for its sum" {
    need_test_device
    export CUDA_LAUNCH_BLOCKING=1
    plan_cluster 0 2
    start_master
    CUDA_VISIBLE_DEVICES=0 start_task worker 0
    CUDA_VISIBLE_DEVICES=1 DTF_TEST_GPU_HOLD_SUMS=$PWD/hold start_task worker 1
    start_training --set train.collective=nccl
    touch hold
    wait_until test -s hold
    kill -KILL "${pids[worker1]}"
    wait_for_event run '.event == "recovered"'
}

@test "a task whose GPU hangs gives it up, says so, and goes on serving with its CPU" {
    need_test_device
    export DTF_TEST_GPU_HOLD=$PWD/hold
    start_cluster 0 1
    start_training --timeout 1
    touch hold
    wait_until test -s hold
    kill -KILL "${pids[run]}"
    is_refused() {
        ! timeout 5 dtf-run "$small" --master "$master" 2>refusal.err && grep -q 'restart /job:worker' refusal.err
    }
    wait_until is_refused
    exits 0 dtf-run "$small" --master "$master" --set config.device_count.GPU=0
    kill -TERM "${pids[worker0]}"
    finish_with 143 worker0
}
