#!/usr/bin/env bats
# One graph file gives TensorFlow's model, on any shape of cluster.
# shellcheck disable=SC2154 # the helpers set variables

# bats file_tags=sweep

load helpers

@test "every case matches in one process" {
    "$cases/check.py" dtf-run --shape local
}

# bats test_tags=slow
@test "every case matches with one async worker" {
    "$cases/check.py" dtf-run --shape async-1
}

@test "every case matches in sync, on two ps tasks and three workers" {
    "$cases/check.py" dtf-run --shape sync
}

# bats test_tags=slow
@test "every case matches with in-graph replication" {
    "$cases/check.py" dtf-run --shape in-graph
}

@test "every case matches in all-reduce" {
    "$cases/check.py" dtf-run --shape allreduce
}

# bats test_tags=slow
@test "every case matches with more slices than workers" {
    "$cases/check.py" dtf-run --shape slices
}

# bats test_tags=slow
@test "every case matches with towers" {
    "$cases/check.py" dtf-run --shape towers --shape async-towers
}

# bats test_tags=slow
@test "every case matches with its layers pinned to different workers" {
    "$cases/check.py" dtf-run --shape pinned
}

# bats test_tags=slow
@test "every case matches under mpirun, with MPI's sums" {
    "$cases/check.py" dtf-run --shape mpi
}

@test "MPI's sums are refused without mpirun" {
    refuses "mpirun dtf-run GRAPH --cluster mpi" dtf-run "$small" --workers 2 --set train.collective=mpi
}

@test "the check fails for other losses, and for other variables" {
    cp -r "$cases/mlp-sgd" losses
    cp "$cases/mlp-adam/expected.jsonl" losses/
    cp -r "$cases/mlp-sgd" variables
    cp "$cases/mlp-adam/expected.safetensors" variables/
    exits 1 "$cases/check.py" dtf-run --shape local losses variables
    contains "$output" "losses [local]: " " at step " "variables [local]: " "off after moving" "0 passed, 2 failed"
}
