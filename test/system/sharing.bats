#!/usr/bin/env bats
# Many clients on one cluster: containers, detached runs, and shutting down.
# shellcheck disable=SC2154 # run and the helpers set variables
# bats file_tags=threads

load helpers

setup() {
    setup_scratch
    cat >counter.json <<'JSON'
{"nodes": [
  {"name": "count", "op": "Variable", "shape": [], "container": "shared"},
  {"name": "add", "op": "AssignAdd", "inputs": ["count", 1]}
], "fetch": ["count"]}
JSON
    start_cluster 1 2
    export DTF_MASTER=$master
}

count_is() {
    exits 0 dtf-run counter.json --json
    same "$(field fetch .value)" "$1"
}

@test "two clients of two masters that each add 500 leave 1000, until --reset" {
    start first dtf-run counter.json --target add --repeat 500
    start second dtf-run counter.json --target add --repeat 500 --master "${worker_addresses[1]}"
    finish_with 0 first
    finish_with 0 second
    count_is 1000
    refuses '"count"' dtf-run counter.json --set 'nodes.count.shape=[2]'
    exits 0 dtf-run --reset shared
    count_is 0
    exits 0 dtf-run --reset unknown
    contains "$stderr" 'no container "unknown"'
}

@test "without a container a run's variables end with it" {
    for _ in 1 2; do
        exits 0 dtf-run counter.json --json --set nodes.count.container=null --fetch add
        same "$(field fetch .value)" 1
    done
}

@test "training goes on from a container's step" {
    exits 0 dtf-run "${seeded[@]}" --set config.container=model --steps 5
    exits 0 dtf-run "${seeded[@]}" --set config.container=model --json --export parts.safetensors
    same "$(field start '[.step, .from]')" '[5,"container"]'
    exits 0 dtf-run "${seeded[@]}" --export whole.safetensors
    cmp parts.safetensors whole.safetensors
}

@test "a detached run outlives its client and its watchers, until --cancel" {
    exits 0 dtf-run "${seeded[@]}" "${forever[@]}" --detach
    id=$output
    for name in watcher last_watcher; do
        start "$name" dtf-run --attach "$id" --json
        wait_for_event "$name" '.event == "step"'
        same "$(head -n 1 "$name.out" | jq -r .run)" "$id"
    done
    kill -INT "${pids[watcher]}"
    finish_with 130 watcher
    exits 0 dtf-run --cancel "$id"
    contains "$stderr" "cancelled run $id"
    finish_with 1 last_watcher
    refuses nothing dtf-run --attach nothing
    refuses nothing dtf-run --cancel nothing
}

@test "--attach follows a run to its end" {
    exits 0 dtf-run "$small" --detach --json --steps 300
    same "${#lines[@]}" 1
    exits 0 dtf-run --attach "$(jq -r .run <<<"$output")" --json
    same "$(field eval .step) $(field "done" .step)" "300 300"
}

@test "a run that is not detached ends with its client" {
    start client dtf-run "$small" "${forever[@]}" --json --timeout 1
    wait_for_event client '.event == "step"'
    kill -KILL "${pids[client]}"
    is_over() {
        curl --silent --noproxy '*' -H "Authorization: Bearer $DTF_TOKEN" "http://${ps_addresses[0]}/v1/task" |
            jq -e '.runs == []' >/dev/null
    }
    wait_until is_over
}

@test "--shutdown ends every task after the run" {
    exits 0 dtf-run "$small" --json --shutdown
    same "$(field "done" .step)" 8
    for name in ps0 worker0 worker1 master; do finish_with 0 "$name"; done
}

@test "--shutdown needs no graph, and may be sent to a task" {
    exits 0 dtf-run --shutdown --master "${ps_addresses[0]}"
    for name in ps0 worker0 worker1; do finish_with 0 "$name"; done
}
