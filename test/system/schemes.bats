#!/usr/bin/env bats
# The ways to distribute a graph, as examples/schemes shows them and at their edges.
# shellcheck disable=SC2154 # run and the helpers set variables

# bats file_tags=sweep

load helpers

schemes=$top/examples/schemes
xor=$schemes/xor.json

# read_commands HEADING: sets the array `commands` from that section of the README.
read_commands() {
    mapfile -t commands < <(sed -n "/^## $1/,/^\`\`\`\$/p" "$schemes/README.md" |
        sed -e '1,/^```sh/d' -e '/^[#`]/d' -e ':more' -e '/\\$/ { N; s/\\\n//; b more }')
}

run_command() {
    PORTS=$(free_ports 3 | xargs) OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 \
        exits 0 env -C "$schemes" sh -c "exec $1"
}

# ends_near LOSS TOLERANCE: the last evaluation in $output, which is that of step 300.
ends_near() {
    local found
    found=$(sed -n 's/^eval at step 300 .* loss //p' <<<"$output" | tail -n 1)
    jq -en "(${found:-null} - $1) / $1 | fabs < $2" >/dev/null || same "$found" "$1"
}

measure_alone() {
    exits 0 dtf-run "$xor" --json
    alone=$(field eval .metrics.loss)
    jq -en "$alone < 0.1" # guessing gives 0.69
}

# bats test_tags=slow
@test "the README's exact schemes end on the loss of one process" {
    measure_alone
    read_commands "The same model"
    same "${#commands[@]}" 8
    for command in "${commands[@]}"; do
        run_command "$command"
        ends_near "$alone" 0.001
    done
}

# bats test_tags=slow
@test "the README's other schemes end near it" {
    measure_alone
    read_commands "Nearly the same model"
    same "${#commands[@]}" 4
    for command in "${commands[@]}"; do
        run_command "$command"
        ends_near "$alone" 0.5
    done
}

@test "the README's strategies each place the variables in their own way" {
    read_commands "Where the variables go"
    local tasks=()
    for command in "${commands[@]}"; do
        run_command "$command --json"
        tasks+=("$(jq -j '.nodes[] | select(.op == "Variable") | .device | capture("task:(?<n>.)").n' <<<"$output")")
    done
    same "${tasks[*]}" "0120 0121 0212"
}

# bats test_tags=threads
@test "more workers and towers than examples give the same model" {
    exits 0 dtf-run "$xor" --json --set train.batch_size=2
    alone=$(field eval .metrics.loss)
    for flags in "--ps 1" "--mode allreduce" "--ps 1 --set train.replication=in_graph --set config.device_count.CPU=2"; do
        # shellcheck disable=SC2086
        exits 0 dtf-run "$xor" --set train.batch_size=2 --workers 3 $flags
        ends_near "$alone" 0.001
    done
}

@test "log_device_placement has the graph's nodes and gradients, and none of the plumbing" {
    exits 0 dtf-run "$xor" --ps 1 --workers 2 --steps 1 --set config.log_device_placement=true \
        --set nodes.hidden.device=/gpu:7 --set config.allow_soft_placement=true
    contains "$stderr" "w1 (Variable): /job:ps/replica:0/task:0/device:CPU:0" " gradients/" \
        "replica_1/hidden (Relu): /job:worker/replica:0/task:1/device:CPU:0"
    same "$(grep -E '\((Send|Recv|NoOp)\)' <<<"$stderr")" ""
}

# share INDEX BOUND: an endless async run of one worker on the container "model".
share() {
    start "client$1" dtf-run "$xor" "${forever[@]}" --json --mode async --log-every 50 --set config.container=model \
        --master "${worker_addresses[$1]}" --set "train.workers=[$1]" --set "train.max_staleness=$2"
    wait_for_event "client$1" '.event == "step"'
}

@test "staleness counts the updates of every run that trains the container" {
    start_cluster 1 2
    share 0 null
    share 1 null
    wait_for_event client0 '.staleness.max > 0'
}

# bats test_tags=threads
@test "max_staleness holds against other runs, which all go on and report" {
    start_cluster 1 3
    share 0 0
    share 1 null
    share 2 1
    goal=$(($(events client2 '.event == "step"' | tail -n 1 | jq .step) + 1000))
    for name in client0 client1 client2; do wait_for_event "$name" ".step > $goal"; done
    same "$(events client0 '.staleness.max > 0')$(events client2 '.staleness.max > 1')" ""
    # Only one of them can have a multiple of 50, so the others must report a step after it.
    wait_until grep -qE '"step","step":[0-9]*[1-9],' client?.out
    kill -INT "${pids[client0]}"
    finish_with 130 client0
    goal=$(($(events client1 '.event == "step"' | tail -n 1 | jq .step) + 1000))
    wait_for_event client1 ".step > $goal"
}

@test "backup workers go on past a frozen worker at once" {
    start_cluster 1 3
    start client dtf-run "$xor" "${forever[@]}" --json --master "$master" --set train.replicas_to_aggregate=2
    wait_for_event client '.event == "step"'
    kill -STOP "${pids[worker2]}"
    goal=$(($(events client '.event == "step"' | tail -n 1 | jq .step) + 1000))
    wait_for_event client ".step > $goal"
    same "$(events client ".event == \"recovered\" and .step < $goal")" ""
}

@test "a device that contradicts a container is refused, unless placement is soft" {
    start_cluster 2 1
    local run=(dtf-run "$xor" --master "$master" --set config.container=model --steps 1)
    exits 0 "${run[@]}" --set nodes.w1.device=/job:ps/task:0
    refuses 'container "model" keeps "w1" on /job:ps/task:0' "${run[@]}" --set nodes.w1.device=/job:ps/task:1
    exits 0 "${run[@]}" --set nodes.w1.device=/job:ps/task:1 --set config.allow_soft_placement=true
    exits 0 "${run[@]}" --set nodes.w1.device=/job:ps
}

@test "a cancelled run names a step that it had reached" {
    start_cluster 0 1
    start client dtf-run "$xor" "${forever[@]}" --json --master "$master"
    wait_for_event client '.event == "step"'
    exits 0 dtf-run --master "$master" --cancel "$(head -n 1 client.out | jq -r .run)"
    ((${stderr##* at step } >= 100))
}

@test "two processes that claim one name are refused, from either side" {
    start_cluster 0 2
    local elsewhere
    elsewhere=127.0.0.1:$(free_ports 1)
    serve twin dtf-worker --cluster_spec "$spec" --task_index 0 --listen "$elsewhere"
    refuses "two processes claim to be /job:worker/task:0" dtf-run "$xor" --master "$elsewhere"
    kill "${pids[worker1]}"
    finish worker1
    serve worker1 dtf-worker --cluster_spec "$spec" --task_index 0 --listen "${worker_addresses[1]}"
    refuses "but the task there is /job:worker/task:0" dtf-run "$xor" --master "$master"
}

@test "a spec cannot leave a port to chance" {
    refuses "/job:worker/task:0 at 127.0.0.1:0" dtf-worker --cluster_spec 'worker|127.0.0.1:0'
}

# bats test_tags=threads
@test "--shutdown saves the runs that are still going" {
    start_cluster 1 1
    exits 0 dtf-run "$xor" "${forever[@]}" --master "$master" --checkpoint-dir saved --detach
    start watcher dtf-run --master "$master" --attach "$output" --json
    wait_for_event watcher '.event == "step"'
    exits 0 dtf-run --master "$master" --shutdown
    for name in master ps0 worker0; do finish_with 0 "$name"; done
    exits 0 dtf-run "$xor" --checkpoint-dir saved --eval --json
    (($(field eval .step) >= 100))
}

@test "a reset that one task refuses drops nothing on the others" {
    cat >one.json <<'JSON'
{"nodes": [
  {"name": "a", "op": "Variable", "shape": [], "container": "shared", "device": "/job:ps/task:0"},
  {"name": "add", "op": "AssignAdd", "inputs": ["a", 1]}
]}
JSON
    sed 's/"a"/"b"/; s/task:0/task:1/' one.json >other.json
    start_cluster 2 1
    export DTF_MASTER=$master
    exits 0 dtf-run other.json --target add
    start client dtf-run one.json --target add --repeat 2000000000 --json
    wait_for_event client '.event == "start"'
    refuses "in use" dtf-run --reset shared
    exits 0 dtf-run other.json --fetch b --json
    same "$(field fetch .value)" 1
}
