#!/usr/bin/env bats
# --cluster tf_config as a TFJob runs it: each replica on a host of its own, at port 2222, and found by its name.
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load hosts
load launchers

replicas=(chief-0 ps-0 worker-0 worker-1 evaluator-0)
cluster='{"chief": ["chief-0:2222"], "ps": ["ps-0:2222"], "worker": ["worker-0:2222", "worker-1:2222"],
    "evaluator": ["evaluator-0:2222"]}'

setup() {
    setup_scratch
    start_network
    declare -gA hosts=() addresses=()
    for replica in "${replicas[@]}"; do
        add_host "host-$replica"
        hosts[$replica]=host-$replica addresses[$replica]=$address
    done
    flags=("${forever[@]}" --checkpoint-dir ckpt --checkpoint-every 100)
}

teardown() { end_network; }

# publish_all [HOST...]
publish_all() {
    local replica
    for replica in "${replicas[@]}"; do publish "$replica" "${addresses[$replica]}" "$@"; done
}

# start_replica REPLICA
start_replica() {
    start "$1" on "${hosts[$1]}" env TF_CONFIG="{\"cluster\": $cluster, \"task\": {\"type\": \"${1%-*}\", \"index\": ${1#*-}}}" \
        dtf-run "${mlp[@]}" --cluster tf_config --threads 1 "${flags[@]}"
}

start_all() {
    local replica
    for replica in "${replicas[@]}"; do start_replica "$replica"; done
}

kill_replica() {
    kill -KILL "${pids[$1]}"
    finish_with 137 "$1"
}

# move REPLICA: its host vanishes, and it starts on another. The name leads to the old address until it is published.
move() {
    unplug "host-$1"
    kill_replica "$1"
    add_host "new-$1"
    publish_all "new-$1"
    hosts[$1]=new-$1 addresses[$1]=$address
    start_replica "$1"
}

has_noted() {
    grep -qF -- "$2" "$1.err"
}

# all_exit CODE
all_exit() {
    local replica
    for replica in "${replicas[@]}"; do finish_with "$1" "$replica"; done
}

# The run has no end, so that no test races it. This stops it and has it go on to one, which it leaves in $last.
# The model must then be the one that a local cluster of the same shape trains.
finishes_unharmed() {
    goes_on chief-0
    kill -TERM "${pids[chief-0]}"
    all_exit 143
    last=$(($(last_step chief-0 checkpoint) + 200))
    flags+=(--steps "$last" --export disturbed.safetensors)
    start_all
    all_exit 0
    has_learnt chief-0
    exits 0 dtf-run "${mlp[@]}" --steps "$last" --ps 1 --workers 3 --threads 1 --export calm.safetensors
    cmp disturbed.safetensors calm.safetensors
}

@test "the MLP trains though the ps task, and then a worker, is killed and started again" {
    publish_all
    start_all
    wait_for_event chief-0 '.event == "checkpoint"'
    same "$(hosts_of chief-0)" "ps:0@ps-0 worker:0@chief-0 worker:1@worker-0 worker:2@worker-1"
    kill_replica ps-0
    start_replica ps-0
    wait_for_event chief-0 '.event == "recovered" and .lost == "/job:ps/task:0"'
    kill_replica worker-1
    wait_for_event chief-0 '.event == "recovered" and .lost == "/job:worker/task:2"'
    start_replica worker-1
    wait_until has_noted chief-0 "/job:worker/task:2 is back"
    wait_for_event evaluator-0 '.event == "eval"'
    finishes_unharmed
    accuracy=$(events chief-0 '.event == "eval"' | jq .metrics.accuracy)
    has_event evaluator-0 ".event == \"eval\" and .step == $last and (.metrics.accuracy - $accuracy | fabs) < 1e-3"
}

@test "the others outlive a chief that is killed and started again" {
    publish_all
    start_all
    wait_for_event chief-0 '.event == "checkpoint"'
    kill_replica chief-0
    start_replica chief-0
    wait_for_event chief-0 '.event == "start" and .step >= 100'
    finishes_unharmed
}

@test "names may resolve late, and for the chief before the others" {
    flags=(--steps 200 --checkpoint-dir ckpt)
    publish chief-0 "${addresses[chief-0]}" host-chief-0
    start_all
    wait_until has_noted chief-0 "ps-0:2222: its name does not resolve"
    publish_all host-chief-0
    for replica in "${replicas[@]}"; do publish "$replica" "${addresses[$replica]}" "host-$replica"; done
    wait_until has_noted chief-0 "cannot resolve"
    publish_all
    all_exit 0
    has_learnt chief-0
}

@test "the ps task, a worker and the chief each come back at a new address" {
    publish_all
    start_all
    wait_for_event chief-0 '.event == "checkpoint"'
    move ps-0
    wait_until has_noted chief-0 "lost /job:ps/task:0"
    publish_all
    wait_for_event chief-0 '.event == "recovered" and .lost == "/job:ps/task:0"'
    move worker-0
    publish_all
    wait_until has_noted chief-0 "/job:worker/task:1 is back"
    move chief-0
    publish_all
    finishes_unharmed
}
