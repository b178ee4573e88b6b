#!/usr/bin/env bats
# shellcheck disable=SC2154 # helpers sets the variables

load helpers

mlp=$top/examples/mlp/graph.json

# answer FILTER: of the document in $output.
answer() {
    jq -cr "$1" <<<"$output"
}

@test "a wrong verb, argument or flag is named" {
    refuses 'give a verb: cluster, runs' dtf-inspect
    refuses 'did you mean "cluster"' dtf-inspect clsuter
    refuses 'ops takes no argument' dtf-inspect ops Add
    refuses 'checkpoint DIR' dtf-inspect checkpoint
    refuses 'cluster does not take --dot' dtf-inspect cluster --dot
    refuses 'DTF_MASTER' dtf-inspect runs
    refuses 'either --json or --dot' dtf-inspect placement "$mlp" --json --dot
    refuses 'need a graph file' dtf-inspect placement --ps 1
    refuses 'absent.json' dtf-inspect placement absent.json
}

@test "ops gives attributes and defaults, and no internal ones" {
    exits 0 dtf-inspect ops --json
    same "$(answer '.ops[] | select(.name == "BatchNorm") | .attributes | map([.name, .default])')" \
        '[["statistics","batch"],["momentum",0.99],["epsilon",0.001]]'
    same "$(answer '.ops | map(select(.name == "Send" or .name == "MaxGrad"))')" '[]'
    exits 0 dtf-inspect ops
    contains "$output" 'MatMul(a, b): ' 'VALID, SAME, SAME_LOWER; default VALID' 'integers; required'
}

@test "devices counts the cores that the process may use" {
    exits 0 taskset -c "$(taskset -cp $$ | grep -oE '[0-9]+$')" dtf-inspect devices --json
    same "$(answer '.devices | map([.type, .cores])')" '[["CPU",1]]'
    exits 0 dtf-inspect devices
    contains "$output" 'no GPUs: CUDA_VISIBLE_DEVICES is ""'
}

@test "a full disk under the output is a failure" {
    exits 1 bash -c 'dtf-inspect ops >/dev/full'
    contains "$stderr" 'cannot write to standard output'
}

@test "placement needs no cluster or data, and takes --set" {
    exits 0 dtf-inspect placement "$mlp" --ps 2 --workers 3 --set config.ps_strategy=round_robin --json
    same "$(answer '[.nodes[] | select(.kind == "variable") | .name + " " + .device] | sort | .[]')" \
        "$(printf '%s /job:ps/replica:0/task:%d/device:CPU:0\n' b1 1 b2 1 w1 0 w2 0)"
    same "$(answer '.tasks | map(.variable_bytes)')" "[$((4 * (78400 + 1000))),$((4 * 110)),0,0,0]"
    same "$(answer '.tasks[0].bytes_per_step')" $((3 * 4 * (78400 + 1000)))
}

@test "placement's table has the file's nodes, the edges and the tasks" {
    exits 0 dtf-inspect placement "$mlp" --ps 1 --workers 2
    contains "$output" 'train, sync, 2 replicas' 'SEND FROM' 'the gradient of "w1"' 'SENT A STEP'
    grep -qE '^w1 +Variable +/job:ps/replica:0/task:0/device:CPU:0 +[a-z]' <<<"$output"
    same "$(grep -c ' Recv ' <<<"$output")" 0
    exits 0 dtf-inspect placement "$mlp" --ps 1 --workers 2 --all
    contains "$output" ' Recv '
}

@test "--dot has a box for each task, and names as plain text" {
    jq -n '{nodes: [{name: "a\"]; \\N <b>&lt;", op: "Variable", shape: []},
                    {name: "c", op: "Neg", inputs: ["a\"]; \\N <b>&lt;"]}], fetch: ["c"]}' >graph.json
    exits 0 dtf-inspect placement graph.json --ps 1 --workers 2 --dot
    same "$(grep -c 'subgraph cluster_' <<<"$output")" 3
    contains "$output" 'n0 [label="a\"]; \\N <b>&amp;lt;\nVariable"' 'n0 -> n1 [style=dashed'
}

@test "--dot draws each variable's way to each replica" {
    exits 0 dtf-inspect placement "$mlp" --ps 1 --workers 2 --dot
    same "$(grep -c 'style=dashed' <<<"$output")" 8
}

@test "data shows what was read, and prints no control character" {
    printf 'x,y,\033[2J\n1,2,0\n-3,4,0\n' >points.csv
    exits 0 dtf-inspect data "$top/examples/cluster/graph.json" --data-dir . --json
    same "$(answer '.train | [.examples, (.placeholders[] | [.name, .format, .min, .max])]')" \
        '[2,["x","csv",-3,1],["y","csv",2,4]]'
    mv points.csv $'\e[2J\n.csv'
    exits 0 dtf-inspect data "$top/examples/cluster/graph.json" --data-dir . \
        --set 'data.train.x.path=*.csv' --set 'data.train.y.path=*.csv'
    contains "$output" 'train: 2 examples' '?[2J?.csv'
    [[ $output != *$'\e'* ]]
    refuses 'points.csv' dtf-inspect data "$top/examples/cluster/graph.json" --data-dir .
}

@test "checkpoint lists all, and exits with 1 for changed bytes" {
    exits 0 dtf-run "$small" --steps 4 --checkpoint-dir saved --checkpoint-every 2
    exits 0 dtf-inspect checkpoint saved --json
    same "$(answer '.checkpoints | map([.step, .state])')" '[[4,"whole"],[2,"whole"]]'
    local shard=(saved/ckpt-4/shard-*)
    printf 'dtf?' | dd of="${shard[0]}" bs=1 seek=$(($(stat -c %s "${shard[0]}") - 4)) conv=notrunc status=none
    exits 1 dtf-inspect checkpoint saved
    contains "$output" "${shard[0]} is damaged" 'saved/ckpt-2 holds:' '/adam_m'
    exits 0 dtf-inspect checkpoint saved/ckpt-2
    rm saved/ckpt-2/manifest.json
    exits 1 dtf-inspect checkpoint saved/ckpt-2
    refuses 'holds no checkpoint' dtf-inspect checkpoint home
}

@test "cluster exits with 1 while a task is down, and with 200 without a master" {
    plan_cluster 1 1
    exits 200 dtf-inspect cluster --master "$master"
    start_master
    start_task ps 0
    exits 1 dtf-inspect cluster --master "$master" --json
    same "$(answer '.tasks | map(.state)')" '["up","down"]'
    same "$(answer '.tasks[0].pid')" "${pids[ps0]}"
    start_task worker 0
    DTF_MASTER=grpc://${ps_addresses[0]} exits 0 dtf-inspect cluster
    same "$(grep -c ' up ' <<<"$output")" 2
    echo "$DTF_TOKEN" >token
    DTF_TOKEN=another refuses 'refused the token' dtf-inspect cluster --master "$master"
    DTF_TOKEN=another exits 0 dtf-inspect cluster --master "$master" --token-file token
}

@test "runs, variables and placement show a live run" {
    start_cluster 1 2
    export DTF_MASTER=$master
    exits 0 dtf-inspect runs
    same "$output" 'no runs'
    start client dtf-run "$small" "${forever[@]}" --json --log-every 1000000
    wait_for_event client '.event == "start"'
    local id
    id=$(head -n 1 client.out | jq -r .run)
    exits 0 dtf-inspect runs
    grep -qE "^$id +train +sync " <<<"$output"
    exits 0 dtf-inspect variables --json
    same "$(answer '.tensors | map([.task, .run]) | unique')" "[[\"/job:ps/task:0\",\"$id\"]]"
    exits 0 dtf-inspect variables
    contains "$output" '/adam_v' 'float32 ['

    dtf-inspect placement "$small" --ps 1 --workers 2 --json >planned.json
    exits 0 dtf-inspect placement "$id" --json
    same "$(answer .tasks)" "$(jq -c .tasks planned.json)"
    exits 0 dtf-inspect placement --dot
    contains "$output" 'digraph'
    refuses 'absent' dtf-inspect placement absent
}

@test "a run is found through any task or master of its cluster" {
    start_cluster 1 1
    slow=("$small" "${forever[@]}" --detach --log-every 1000000)
    first=$(dtf-run "${slow[@]}" --master "$master" 2>/dev/null)
    second=$(dtf-run "${slow[@]}" --master "${worker_addresses[0]}" 2>/dev/null)
    exits 0 dtf-inspect runs --master "${ps_addresses[0]}" --json
    same "$(jq -r '.runs[] | "\(.run) \(.state) \(.master)"' <<<"$output" | sort)" \
        "$(printf '%s running %s\n' "$first" "$master" "$second" "${worker_addresses[0]}" | sort)"
    exits 0 dtf-inspect placement --master "${ps_addresses[0]}" "$first"
    start watcher dtf-run --master "${ps_addresses[0]}" --attach "$second" --json
    wait_for_event watcher ".run == \"$second\""
    exits 0 dtf-run --master "$master" --cancel "$second"
    finish_with 1 watcher
    refuses 'has no run "absent"' dtf-run --master "$master" --cancel absent
    kill -KILL "${pids[master]}"
    finish master
    exits 0 dtf-inspect runs --master "${ps_addresses[0]}" --json
    same "$(jq -r '.runs[].state' <<<"$output" | xargs)" "cancelled orphaned"
}
