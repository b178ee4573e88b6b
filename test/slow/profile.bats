#!/usr/bin/env bats
# dtf-inspect profile on runs with a known trouble, and the outside programs that read what dtf shows.
# The verdicts hold on a busy host, but not on one that leaves the tasks only a few hundredths of a core.
# If DTF_KEEP_PROFILES names a file, each profile is added to it, as an item for test/unit/profiles.json.
# shellcheck disable=SC2154 # the helpers set these variables

load helpers

beside=() # a command that runs another where it can reach the cluster

# model LAYERS EXAMPLE_BYTES TABLE_ROWS: writes model.json. Each layer is a product by one shared 256 x 256 matrix, of
# which each example feeds 256 bytes. Every row of the table moves at every step.
model() {
    head -c $((1024 * $2)) /dev/urandom >examples.bin
    jq -n --argjson layers "$1" --argjson width "$2" --argjson rows "$3" '{
        nodes: ([
            {name: "x", op: "Placeholder", shape: [-1, $width]},
            {name: "ids", op: "Placeholder", dtype: "int32", shape: [-1, 1]},
            {name: "part", op: "Slice", inputs: ["x"], begin: [0, 0], size: [-1, 256]},
            {name: "h0", op: "Mul", inputs: ["part", 0.004]},
            {name: "w", op: "Variable", shape: [256, 256], init: "glorot_uniform"},
            {name: "table", op: "Variable", shape: [$rows, 16], init: "ones"},
            {name: "rows", op: "EmbeddingLookup", inputs: ["table", "ids"]},
            {name: "a", op: "Mean", inputs: ["rows"]},
            {name: "b", op: "Mean", inputs: ["h\($layers)"]},
            {name: "loss", op: "Add", inputs: ["a", "b"]}
        ] + [range($layers) | {name: "h\(. + 1)", op: "MatMul", inputs: ["h\(.)", "w"]}]),
        data: {train: {x: {path: "examples.bin", format: "bytes", window: $width},
                       ids: {path: "examples.bin", format: "bytes", window: 1, stride: $width}}},
        train: {loss: "loss", batch_size: 256, optimizer: {type: "adam", learning_rate: 1e-9}}
    }' >model.json
}

# train MODE: until the test ends, or the next is started.
train() {
    if [[ ${pids[train]:-} ]]; then
        kill -TERM "${pids[train]}"
        finish train
    fi
    start train "${beside[@]}" dtf-run model.json --master "$master" --mode "$1" "${forever[@]}" --json --log-every 5
    wait_for_event train '.event == "step"'
}

# blames NAME CAUSE [TASK]
blames() {
    exits 0 "${beside[@]}" dtf-inspect profile --master "$master" --json --trace sample.json
    [[ ! ${DTF_KEEP_PROFILES:-} ]] || jq -c --arg scene "$1" --arg cause "$2" --arg culprit "${3:-}" \
        '{$scene, $cause, $culprit, pacing, steps, seconds, links, tasks: [.tasks[] |
          {name, role, steps, held_by_network, time, blame} | (.time, .blame) |= with_entries(select(.value > 0))]}' \
        <<<"$output" >>"$DTF_KEEP_PROFILES"
    dtf-inspect profile sample.json
    same "$(jq -r .verdict.cause <<<"$output")" "$2"
    [[ ! ${3:-} ]] || same "$(jq -r .verdict.task <<<"$output")" "$3"
}

# in_each_mode "MODE..." NAME CAUSE [TASK]
in_each_mode() {
    local mode
    for mode in $1; do
        train "$mode"
        blames "$2-$mode" "${@:3}"
    done
}

# Lets a process run a quarter of the time, as cpulimit would.
throttle() {
    start throttle python3 -c '
import os, signal, sys, time
while True:
    for number, seconds in (signal.SIGSTOP, 0.03), (signal.SIGCONT, 0.01):
        os.kill(int(sys.argv[1]), number)
        time.sleep(seconds)' "${pids[$1]}"
}

# Puts a process on one core with a busy neighbour that comes first.
starve() {
    local core thread
    core=$(taskset -pc $$ | sed 's/.*[ ,-]//')
    taskset -apc "$core" "${pids[$1]}" >/dev/null
    for thread in "/proc/${pids[$1]}"/task/*; do renice -n 12 -p "${thread##*/}" >/dev/null; done
    start neighbour taskset -c "$core" sh -c 'while :; do :; done'
}

@test "heavy kernels are named as compute" {
    model 24 256 256
    start_cluster 1 2
    in_each_mode "sync async allreduce" compute compute
}

@test "wide examples are named as input" {
    model 1 65536 256
    start_cluster 1 2
    in_each_mode "sync async allreduce" input input
}

@test "a worker that is stopped again and again is named as a straggler" {
    model 12 256 256
    start_cluster 1 3
    throttle worker1
    in_each_mode "sync async allreduce" throttled straggler /job:worker/task:1
}

@test "a worker with a busy neighbour is named as a straggler" {
    model 12 256 256
    start_cluster 1 2
    starve worker0
    in_each_mode "sync async allreduce" starved straggler /job:worker/task:0
}

@test "a ps with too much to update is named" {
    model 1 256 400000
    jq '(.nodes[] | select(.name == "table") | .device) = "/job:ps/task:1"' model.json >placed.json
    mv placed.json model.json
    start_cluster 2 2
    in_each_mode "sync async" hot-ps ps /job:ps/task:1
}

@test "a ps that is kept from running is named" {
    model 2 256 256
    start_cluster 1 2
    throttle ps0
    in_each_mode "sync async" throttled-ps ps /job:ps/task:0
}

@test "a worker that does not answer is named" {
    model 1 256 256
    start_cluster 1 2
    train sync
    kill -STOP "${pids[worker1]}"
    exits 0 dtf-inspect profile --master "$master" --seconds 0.2
    contains "$output" "Verdict: straggler, at /job:worker/task:1" "did not answer"
}

is_asleep() {
    [[ $(ps -o comm= -p "${pids[$1]}") == sleep ]]
}

# Hosts 1 to 4 on a bridge, each with a clock of its own: a ps and three workers.
start_hosts() {
    need_root
    unshare --net --time --monotonic 1 true || skip "there are no network and time namespaces"
    local host names=(none ps0 worker0 worker1 worker2)
    start switch unshare --net sleep infinity
    wait_until is_asleep switch
    beside=(nsenter --net --target "${pids[switch]}")
    "${beside[@]}" sh -ec 'ip link add hub type bridge; ip address add 10.77.0.254/24 dev hub; ip link set hub up'
    spec='ps|10.77.0.1:2222,worker|10.77.0.2:2222;10.77.0.3:2222;10.77.0.4:2222'
    master=10.77.0.2:2222
    for host in 1 2 3 4; do
        start "host$host" unshare --net sleep infinity
        wait_until is_asleep "host$host"
        "${beside[@]}" sh -ec "ip link add port$host type veth peer name wire netns ${pids[host$host]}
            ip link set port$host master hub up"
        nsenter --net --target "${pids[host$host]}" sh -ec \
            "ip address add 10.77.0.$host/24 dev wire; ip link set wire up; ip link set lo up"
        serve "${names[host]}" nsenter --net --target "${pids[host$host]}" unshare --time --monotonic $((host * 1000)) \
            "dtf-${names[host]%?}" --cluster_spec "$spec" --task_index "${names[host]: -1}" --threads 1 --transport tcp
    done
}

# shape HOST: 100 Mbit/s each way.
shape() {
    local limit=(root tbf rate 100mbit burst 32kb latency 100ms)
    "${beside[@]}" tc qdisc add dev "port$1" "${limit[@]}"
    nsenter --net --target "${pids[host$1]}" tc qdisc add dev wire "${limit[@]}"
}

@test "a worker's shaped link is named, across clocks that are far apart" {
    model 4 256 256
    start_hosts
    shape 3
    in_each_mode "sync async allreduce" shaped network /job:worker/task:1
    # In allreduce the first task is worker 0, and each clock is 1000 s ahead of the one before.
    jq -e '.tasks | to_entries | all((.value.clock_offset + 1000 * .key | fabs) <= .value.clock_error + 1e-5
        and .value.clock_error < 0.005)' <<<"$output"
}

@test "a ps's shaped link is named" {
    model 4 256 256
    start_hosts
    shape 1
    in_each_mode "sync async" shaped-ps network /job:ps/task:0
}

@test "promtool accepts the metrics of a master, a ps and a worker" {
    need_program promtool
    start_cluster 1 1
    exits 0 dtf-run "${seeded[@]}" --master "$master" --checkpoint-dir ckpt --set 'eval={"metrics":["loss"]}' \
        --set "data.eval=$(jq -c .data.train "$small")"
    start train dtf-run "${seeded[@]}" --master "$master" "${forever[@]}" --json --log-every 1000
    wait_for_event train '.event == "step"'
    local address
    for address in "$master" "${ps_addresses[0]}" "${worker_addresses[0]}"; do
        curl -sSf -H "Authorization: Bearer $DTF_TOKEN" "http://$address/metrics" >page
        grep -q '^dtf_\(run_eval_metric\|task_steps_total\)' page
        promtool check metrics <page
    done
}

@test "Graphviz draws the placement of every example" {
    need_program dot
    local graph
    for graph in "$top"/examples/*/graph.json; do
        dtf-inspect placement "$graph" --ps 2 --workers 2 --dot >graph.dot
        exits 0 dot -Tsvg graph.dot
        same "$stderr" ""
        contains "$output" /job:ps/task:0 /job:worker/task:0 "$(jq -r .train.loss "$graph")"
    done
    dtf-inspect placement "$top/examples/mlp/graph.json" --ps 1 --workers 2 --all --dot | dot -Tsvg >all.svg
    grep -q 'stroke-dasharray' all.svg
}
