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
