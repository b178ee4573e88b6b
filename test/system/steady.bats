#!/usr/bin/env bats
# A steady step allocates nothing and makes no HTTP request, by the counts of test/preload/counter.c.
# A sanitizer has an allocator of its own.
# bats file_tags=slow
# shellcheck disable=SC2154 # the helpers set variables

load helpers

setup() {
    setup_scratch
    seq 1 1500 >numbers.txt
    mixed=("$top/test/system/recovery/sparse.json" --data-dir .) # a partitioned table, and dense layers
}

has_reported() {
    (($(grep -c '"step"' run.out) >= $1)) || has_ended "${pids[run]}"
}

# The master polls by the clock and for reports, so a few requests come whatever the steps.
window_is_clean() {
    local before after reports
    read -ra before < <(od -An -tu8 counts)
    reports=$(grep -c '"step"' run.out)
    wait_until has_reported $((reports + 2))
    read -ra after < <(od -An -tu8 counts)
    found="$((after[0] - before[0])) allocations and $((after[1] - before[1])) requests"
    ! has_ended "${pids[run]}" && ((after[0] == before[0] && (after[1] - before[1]) * 2 < $1))
}

# is_steady STEPS GRAPH FLAG...: once its buffers have grown, that many steps in a row count nothing.
is_steady() {
    local started tries=10 found
    rm -f counts
    start run env DTF_TEST_COUNTS="$PWD/counts" LD_PRELOAD="${DTF_BIN:-$top/build/bin}/../test/counter.so" \
        dtf-run "${@:2}" "${forever[@]}" --json --log-every "$1"
    wait_until has_reported 2
    # Setting up does both, so these show that the counter counts.
    read -ra started < <(od -An -tu8 counts)
    ((started[0] > 0 && started[1] > 0))
    until window_is_clean "$1"; do
        ((--tries)) || { echo "still $found in about $((2 * $1)) steps" >&2 && return 1; }
    done
    kill -KILL "${pids[run]}"
    finish run
}

@test "steps in one process are steady" {
    is_steady 500 "${mixed[@]}"
}

@test "sync steps are steady" {
    is_steady 200 "${mixed[@]}" --ps 2 --workers 2
}

@test "sync steps with a backup worker, in bfloat16, are steady" {
    is_steady 200 "${mixed[@]}" --ps 1 --workers 3 --set train.replicas_to_aggregate=2 --set train.wire=bfloat16
}

@test "async steps are steady" {
    is_steady 200 "${mixed[@]}" --ps 1 --workers 2 --mode async
}

@test "all-reduce steps are steady" {
    is_steady 200 "${mixed[@]}" --workers 3 --mode allreduce
}

@test "steps with large products on several threads are steady" {
    is_steady 30 "${mixed[@]}" --threads 2 --set train.batch_size=512 --set 'nodes.table.shape=[100,64]' \
        --set 'nodes.flat.shape=[-1,384]' --set 'nodes.w2.shape=[384,256]' --set 'nodes.b2.shape=[256]'
}

# oneDNN allocates inside each call.
@test "steps with dtf's own convolutions are steady" {
    DTF_ONEDNN=0 is_steady 100 "$cases/conv/graph.json" --init "$cases/conv/init.safetensors"
}
