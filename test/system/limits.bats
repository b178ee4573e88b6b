#!/usr/bin/env bats
# A graph that is too big is refused with the limit, and the tasks that it was sent to go on with other runs.
# shellcheck disable=SC2154 # run and the helpers set variables

# The sanitizers need far more address space than these limits leave.
# bats file_tags=slow

load helpers

limited=(prlimit --as=1200000000)

big() {
    "$top/test/system/big_graph.py" "$1" "$2" >"$1.json"
    printf '0\n1\n' >x.csv
}

@test "JSON that would not fit in memory is refused before it is parsed" {
    python3 -c 'print("{\"nodes\": [" + "{}," * 20_000_000 + "{}]}")' >graph.json
    refuses 'graph.json: once parsed, this JSON would take' dtf-run graph.json
    contains "$stderr" 'over the limit of 4 GB'
    python3 -c 'print("{\"nodes\": [" + "{}," * 5_000_000 + "{}]}")' >graph.json
    refuses 'that this process has free' "${limited[@]}" dtf-run graph.json
    python3 -c 'print("{\"nodes\": " + "[" * 100_000 + "]" * 100_000 + "}")' >graph.json
    refuses 'depth' dtf-run graph.json
    python3 -c 'print("{\"ps\": [" + "{}," * 1_000_000 + "{}]}")' >cluster.json
    refuses 'over the limit of 64 MB' dtf-ps --cluster_spec cluster.json
}

@test "a graph over a fixed limit is refused, whatever the memory" {
    big parts 1000001
    refuses 'more parts than the limit of 1000000' dtf-run parts.json --ps 1
    big quorum 1000
    refuses 'with 65535 replicas to aggregate' dtf-run quorum.json --ps 1
    contains "$stderr" 'limit of 32000000'
    refuses 'over the limit of 1024' dtf-run parts.json --set "nodes.loss.name=$(printf 'n%.0s' {1..1025})"
}

@test "a graph that is too big for its tasks ends only its own run" {
    plan_cluster 1 2
    serve ps0 "${limited[@]}" dtf-ps --cluster_spec "$spec" --task_index 0 --threads 1
    for index in 0 1; do
        serve "worker$index" "${limited[@]}" dtf-worker --cluster_spec "$spec" --task_index $index --threads 1
    done
    on_cluster=(--master "${ps_addresses[0]}")
    start neighbour dtf-run "$small" "${on_cluster[@]}" --json --steps 1000000000 --log-every 1000
    wait_for_event neighbour '.event == "step"'
    big inputs 100000
    exits 0 dtf-run inputs.json "${on_cluster[@]}"
    for kind in outputs:40 parts:500000 tables:10000 towers:20000 backups:100 draws:500 inputs:1500000; do
        big "${kind%:*}" "${kind#*:}"
        refuses 'that this process has free' dtf-run "${kind%:*}.json" "${on_cluster[@]}"
        run dtf-inspect placement "${on_cluster[@]}" --json # whether or not there is room to describe it
    done
    big tensors 200
    exits 1 dtf-run tensors.json "${on_cluster[@]}"
    contains "$stderr" 'out of memory'
    exits 0 dtf-run "$small" "${on_cluster[@]}"
    for name in ps0 worker0 worker1 neighbour; do
        run ! has_ended "${pids[$name]}"
    done
    same "$(events neighbour '.event == "recovered"')" ''
}
