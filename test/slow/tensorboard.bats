#!/usr/bin/env bats
# TensorBoard itself serves what --logdir writes. It has two readers of event files, and each has its own way with
# steps that come twice.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# ask PATH [KEY=VALUE...]
ask() {
    local query=() pair
    for pair in "${@:2}"; do query+=(--data-urlencode "$pair"); done
    curl -sf --noproxy '*' --max-time 20 -G "${query[@]}" "http://127.0.0.1:$port/data/$1"
}

# steps_are RUN TAG LIST
steps_are() {
    [[ $(ask plugin/scalars/scalars "run=$1" "tag=$2" | jq -c 'map(.[1])') == "$3" ]]
}

last_histogram() {
    ask plugin/histograms/histograms run=mlp tag=variables/w1 |
        jq -e --argjson step "$1" 'select(map(.[1]) | . == unique and first == 0 and last == $step) | last[2]'
}

# serves_the_mlp TENSORBOARD_FLAG...
serves_the_mlp() {
    need_tool tensorboard
    port=$(free_ports 1)
    mkdir logs
    start board tensorboard --logdir logs --host 127.0.0.1 --port "$port" --reload_interval 1 "$@"
    wait_until ask runs
    train=(dtf-run "$top/examples/mlp/graph.json" --data-dir "$fashion_mnist" --ps 2 --workers 2 --json --logdir logs/mlp
        --checkpoint-dir ckpt --set eval.every=200 --set nodes.w1.partitions=2 --set 'train.metrics=["accuracy"]')
    exits 0 "${train[@]}" --steps 500 --checkpoint-every 200
    wait_until steps_are mlp loss '[100,200,300,400,500]'
    wait_until steps_are mlp/eval accuracy '[200,400,500]'

    rm -r ckpt/ckpt-{400,500}
    exits 0 "${train[@]}" --steps 600
    for tag in loss accuracy learning_rate speed/examples_per_second; do
        wait_until steps_are mlp "$tag" '[100,200,300,400,500,600]'
    done
    wait_until steps_are mlp/eval accuracy '[200,400,600]'
    ask plugin/scalars/scalars run=mlp tag=loss | jq -e "last[2] - $(field step .loss) | fabs < 1e-6"
    ask plugin/scalars/scalars run=mlp/eval tag=accuracy | jq -e "last[2] - $(field eval .metrics.accuracy) | fabs < 1e-6"

    wait_until last_histogram 600
    same "$(last_histogram 600 | jq 'map(.[2]) | add')" \
        "$(jq '.nodes[] | select(.name == "w1") | .shape[0] * .shape[1]' "$top/examples/mlp/graph.json")"
    contains "$(ask plugin/graphs/graph run=mlp | tr -s ' \n' ' ')" 'op: "MatMul"' 'input: "w1/part_1"' \
        'name: "w1/part_1" op: "Variable" device: "/job:ps/replica:0/task:' 'device: "/job:worker/replica:0/task:0/'
    kill -TERM "${pids[board]}"
    finish board
}

@test "TensorBoard follows a run and its resumption, with its fast reader" {
    serves_the_mlp --load_fast true
}

@test "TensorBoard follows a run and its resumption, with its reader in Python" {
    serves_the_mlp --load_fast false
}
