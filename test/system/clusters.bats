#!/usr/bin/env bats
# The ways to run a graph, and to start a cluster by hand.
# shellcheck disable=SC2154,SC2030,SC2031 # run and the helpers set variables, and each test is a subshell

# bats file_tags=sweep

load helpers

setup() {
    setup_scratch
    echo '{"nodes": [{"name": "greeting", "op": "Const", "dtype": "string", "value": "Hello"}], "fetch": ["greeting"]}' \
        >hello.json
}

# greets_and_trains FLAG...
greets_and_trains() {
    exits 0 dtf-run hello.json --json "$@"
    same "$(field fetch .value)" '"Hello"'
    exits 0 dtf-run "${seeded[@]}" --json "$@"
    local expected
    expected=$(jq 'select(.event == "eval") | .metrics.loss' "${small%/*}/expected.jsonl")
    same "$(field eval ".metrics.loss / $expected - 1 | fabs < 2e-4")" true
    same "$(field "done" .step)" 8
}

task_names() {
    field start '[.tasks[].name] | join(" ")' | tr -d '"'
}

@test "in one process" {
    greets_and_trains
    same "$(task_names)" /job:worker/task:0
    same "$(head -n 1 <<<"$output" | jq -r .event)" start
}

@test "on local tasks, which are real processes and are gone afterwards" {
    greets_and_trains --ps 1 --workers 2 --threads 1 --transport tcp
    same "$(task_names)" "/job:ps/task:0 /job:worker/task:0 /job:worker/task:1"
    same "$(field start '[.tasks[].pid] | unique | length')" 3
    for pid in $(field start '.tasks[].pid'); do has_ended "$pid"; done
}

@test "--workers alone has no ps, and --ps alone has one worker" {
    greets_and_trains --workers 2
    same "$(task_names)" "/job:worker/task:0 /job:worker/task:1"
    greets_and_trains --ps 2
    same "$(task_names)" "/job:ps/task:0 /job:ps/task:1 /job:worker/task:0"
}

@test "by hand, with the client first, then the master, and the ps last" {
    plan_cluster 1 2
    start client dtf-run "$small" --json --master "$master"
    start_master
    start_task worker 1
    start_task worker 0
    start_task ps 0
    finish_with 0 client
    has_event client '.event == "done" and .step == 8'
    same "$(task_pid client /job:ps/task:0)" "${pids[ps0]}"
    greets_and_trains --master "$master"
}

@test "every task is a master, with or without grpc://, and DTF_MASTER names one" {
    start_cluster 1 1
    greets_and_trains --master "grpc://${worker_addresses[0]}"
    export DTF_MASTER=${ps_addresses[0]}
    greets_and_trains
    same "$(field start .master)" "\"$DTF_MASTER\""
}

@test "one cluster, with each task given another form of the spec" {
    plan_cluster 1 4
    json=$(jq -cn --arg ps "${ps_addresses[0]}" '{ps: [$ps], worker: $ARGS.positional}' --args "${worker_addresses[@]}")
    printf '\xef\xbb\xbf%s\r\n' "$spec" >spec.txt
    jq . <<<"$json" >spec.json
    serve ps0 dtf-ps --cluster_spec="$json"
    serve worker0 dtf-worker --cluster-spec spec.txt
    serve worker1 dtf-worker --cluster_spec spec.json --task_id=1
    serve worker2 dtf-worker --ps_hosts "${ps_addresses[0]}" --task-index 2 \
        --worker_hosts "$(tr ' ' , <<<"${worker_addresses[*]}")"
    serve worker3 env TF_CONFIG="{\"cluster\": $json, \"task\": {\"type\": \"worker\", \"index\": 3}}" dtf-worker
    serve master env TF_CONFIG="{\"cluster\": $json}" dtf-master --listen "$master"
    greets_and_trains --master "$master"
    same "$(field start '.tasks | length')" 5
}

@test "one server of a job with any name, on localhost" {
    port=$(free_ports 1)
    serve local dtf-worker --cluster_spec="local|localhost:$port" --job_name=local --task_index=0
    greets_and_trains --master "grpc://localhost:$port"
}

@test "on [::1]" {
    [[ $(ip -6 address show lo) == *::1* ]] || skip "this host has no IPv6"
    start_cluster 1 1 '[::1]'
    greets_and_trains --master "$master"
}

@test "a task binds only its own address, unless --listen gives another" {
    plan_cluster 1 1
    start_task ps 0
    start_task worker 0 --listen "127.0.0.2:${worker_addresses[0]#*:}"
    same "$(ss -Htlnp | awk "/pid=${pids[ps0]},/ { print \$4 }")" "${ps_addresses[0]}"
    same "$(ss -Htlnp | awk "/pid=${pids[worker0]},/ { print \$4 }")" "127.0.0.2:${worker_addresses[0]#*:}"
}

@test "proxy variables change nothing" {
    proxy=http://127.0.0.1:$(free_ports 1)
    export http_proxy=$proxy HTTP_PROXY=$proxy https_proxy=$proxy all_proxy=$proxy ALL_PROXY=$proxy no_proxy='' NO_PROXY=''
    greets_and_trains --ps 1 --workers 1
}

@test "a port in use is an error that names it" {
    plan_cluster 1 1
    start_task ps 0
    exits 1 dtf-ps --cluster_spec "$spec"
    contains "$stderr" "${ps_addresses[0]}" "in use"
}

@test "a master or a task that never comes is exit 200, with its address" {
    plan_cluster 1 1
    exits 200 dtf-run hello.json --master "$master" --timeout 0.2
    contains "$stderr" "$master"
    start_task worker 0
    exits 200 dtf-run "$small" --master "${worker_addresses[0]}" --timeout 0.5
    contains "$stderr" /job:ps/task:0 "${ps_addresses[0]}"
}

@test "--join adds a worker" {
    start_cluster 1 1
    serve joiner dtf-worker --join "$master" --threads 1
    contains "$(<joiner.err)" /job:worker/task:1
    greets_and_trains --master "$master"
    same "$(field start '.tasks[-1].pid')" "${pids[joiner]}"
}

is_in_cluster() {
    dtf-inspect cluster --master "$master" --json | jq -e --arg name "$1" '.tasks[] | select(.name == $name)'
}

@test "a master that is started again takes back the workers that had joined, each under its name" {
    start_cluster 0 1
    for name in gone stays displaced; do serve $name dtf-worker --join "$master" --threads 1; done
    kill -KILL "${pids[gone]}" "${pids[master]}"
    finish master
    spec="{\"worker\": {\"0\": \"${worker_addresses[0]}\", \"3\": \"127.0.0.1:$(free_ports 1)\"}}" start_master
    wait_until is_in_cluster /job:worker/task:2
    wait_until grep -q "no longer takes this worker: /job:worker/task:3 is given twice" displaced.err

    kill -KILL "${pids[displaced]}" "${pids[master]}"
    finish master
    start_master
    wait_until is_in_cluster /job:worker/task:2
    greets_and_trains --master "$master"
    same "$(field start '.tasks[-1] | [.name, .pid]')" "[\"/job:worker/task:2\",${pids[stays]}]"
    kill -TERM "${pids[stays]}"
    finish_with 143 stays
}

@test "a task that was started with another cluster spec shows as down" {
    plan_cluster 1 1
    start_master
    start_task ps 0
    spec="$spec;127.0.0.1:9" start_task worker 0
    exits 1 dtf-inspect cluster --master "$master" --json
    same "$(jq -c '[.tasks[].state]' <<<"$output")" '["up","down"]'
    contains "$(jq -r '.tasks[1].error' <<<"$output")" "the cluster specs differ"
}

@test "every route but /healthz needs the token" {
    start_cluster 1 1
    code() { curl --silent --noproxy '*' --output /dev/null --write-out '%{http_code}' "$@"; }
    url=http://${ps_addresses[0]}
    routes=(GET:/v1/{cluster,cluster/runs,cluster/runs/r/end,runs,runs/r/events,runs/r/placement,placement,variables,task,task/variables,unknown}
        POST:/v1/{runs,runs/r/signal,runs/r/reply,runs/r/lease,cluster/runs/r/cancel,reset,shutdown,join,task/reset,task/shutdown}
        POST:/v1/task/runs/r/{open,drop,recall,poll,claim,data,examine,probe,halt,register,connect,initialize,restore,pull}
        POST:/v1/task/runs/r/{mark,histograms,save,start,pause,record,collect})
    for route in "${routes[@]}"; do
        same "$route $(code -X "${route%:*}" "$url${route#*:}")" "$route 401"
        same "$route $(code -X "${route%:*}" -H "Authorization: Bearer x$DTF_TOKEN" "$url${route#*:}")" "$route 401"
    done
    same "$(code "$url/healthz")" 200
    same "$(code "http://$master/v1/cluster")" 401
    same "$(code -H "Authorization: Bearer $DTF_TOKEN" "http://$master/v1/cluster")" 200
    DTF_TOKEN=another refuses "refused the token" dtf-run hello.json --master "$master"
    echo "$DTF_TOKEN" >token
    DTF_TOKEN=another exits 0 dtf-run hello.json --master "$master" --token-file token
}

@test "without a token one is made for this user alone, and a private cluster needs no home" {
    unset DTF_TOKEN
    start_cluster 1 1
    greets_and_trains --master "$master"
    same "$(stat -c %a "$XDG_CONFIG_HOME/dtf/token")" 600
    export XDG_CONFIG_HOME=$PWD/hello.json/config
    greets_and_trains --ps 1
    exits 1 dtf-run hello.json --master "$master"
    contains "$stderr" "no token was given"
}

# make_certificates DIR: an authority of its own, and one certificate for 127.0.0.1.
make_certificates() {
    local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2)
    mkdir "$1"
    "${new[@]}" -subj "/CN=$1" -keyout "$1/ca.key" -out "$1/ca.crt"
    "${new[@]}" -subj /CN=task -keyout "$1/tls.key" -out "$1/tls.crt" -CA "$1/ca.crt" -CAkey "$1/ca.key" \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
}

@test "with --tls, on local tasks and by hand, where another authority is refused" {
    make_certificates ours
    make_certificates theirs
    greets_and_trains --ps 1 --workers 2 --tls ours
    plan_cluster 1 1
    start_task ps 0 --tls ours
    start_task worker 0 --tls ours
    greets_and_trains --master "${ps_addresses[0]}" --tls ours
    refuses "signed by ca.crt" dtf-run hello.json --master "${ps_addresses[0]}" --tls theirs
}

@test "a server leaves on SIGTERM with 143, and on SIGINT with 130" {
    start_cluster 1 1
    kill -TERM "${pids[ps0]}" "${pids[master]}"
    kill -INT "${pids[worker0]}"
    finish_with 143 ps0
    finish_with 143 master
    finish_with 130 worker0
}

# Each namespace lives as long as one sleeping process, and so does the one that holds the bridge between them.
# in_namespace NAME COMMAND... needs a subshell of its own.
in_namespace() {
    exec nsenter --target "${pids[$1]}" --user --net --preserve-credentials "${@:2}"
}

is_asleep() {
    [[ $(ps -o comm= -p "${pids[$1]}") == sleep ]]
}

@test "on tasks in three network namespaces" {
    unshare --user --map-root-user --net sh -c 'ip link add hub type bridge && ip link add wire type veth' 2>/dev/null ||
        skip "network namespaces are not permitted"
    start switch unshare --user --map-root-user --net sleep infinity
    wait_until is_asleep switch
    (in_namespace switch sh -ec 'ip link add hub type bridge; ip address add 10.77.0.9/24 dev hub; ip link set hub up')
    for host in 1 2 3; do
        start "host$host" in_namespace switch unshare --net sleep infinity
        wait_until is_asleep "host$host"
        (in_namespace switch sh -ec "ip link add port$host type veth peer name wire netns ${pids[host$host]}
            ip link set port$host master hub up")
        (in_namespace "host$host" sh -ec "ip address add 10.77.0.$host/24 dev wire; ip link set wire up; ip link set lo up")
    done
    spec='ps|10.77.0.1:2222,worker|10.77.0.2:2222;10.77.0.3:2222'
    serve ps0 in_namespace host1 dtf-ps --cluster_spec "$spec"
    serve worker0 in_namespace host2 dtf-worker --cluster_spec "$spec" --task_index 0
    serve worker1 in_namespace host3 dtf-worker --cluster_spec "$spec" --task_index 1
    start hello in_namespace switch dtf-run hello.json --json --master 10.77.0.2:2222
    finish_with 0 hello
    has_event hello '.value == "Hello"'
    start train in_namespace switch dtf-run "${seeded[@]}" --master 10.77.0.2:2222 --export apart.safetensors
    finish_with 0 train
    exits 0 dtf-run "${seeded[@]}" --ps 1 --workers 2 --export together.safetensors
    cmp apart.safetensors together.safetensors
}
