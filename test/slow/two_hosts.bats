#!/usr/bin/env bats
# Tasks that are started by hand on two hosts, as SEVERAL HOSTS in dtf(7) has it.
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load hosts

setup() {
    setup_scratch
    start_network
    add_host a
    add_host b
    publish a 10.77.0.1
    publish b 10.77.0.2
    publish a 127.0.1.1 a # as Debian sets a host up
    publish b 127.0.1.1 b
    spec='ps|a:2222,worker|a:2223;b:2223'
}

teardown() { end_network; }

@test "hosts that know their own names as loopback train together" {
    serve ps on a dtf-ps --cluster_spec "$spec"
    serve worker0 on a dtf-worker --cluster_spec "$spec" --task_index 0
    serve worker1 on b dtf-worker --cluster_spec "$spec" --task_index 1
    start run on a dtf-run "$small" --master a:2223 --timeout 10
    finish_with 0 run
}

@test "so do the copies of a TF_CONFIG" {
    cluster='"cluster": {"chief": ["a:2222"], "ps": ["b:2222"]}'
    for copy in a:chief b:ps; do
        start "${copy#*:}" on "${copy%:*}" env TF_CONFIG="{$cluster, \"task\": {\"type\": \"${copy#*:}\", \"index\": 0}}" \
            dtf-run "$small" --cluster tf_config --timeout 10
    done
    finish_with 0 chief
    finish_with 0 ps
}

@test "a cluster that is all on one such host stays on loopback" {
    serve ps on a dtf-ps --cluster_spec 'ps|a:2222,worker|localhost:2223'
    same "$( (on a ss -Hltn) | awk '{ print $4 }')" 127.0.1.1:2222
}

@test "a task that was given no index says which one it took itself for" {
    start worker on b dtf-worker --cluster_spec "$spec" --timeout 0.1
    finish_with 200 worker
    contains "$(<worker.err)" '/job:worker/task:0 (as no --task_index was given): cannot listen on a:2223'
}

# The graph's weights stay at a number whose four bytes spell WGHT.
@test "a capture between the hosts holds neither the token nor a weight" {
    start capture on b "$top/test/system/strangers.py" capture wire packets
    wait_until test -f packets
    serve ps on a dtf-ps --cluster_spec 'ps|a:2222,worker|b:2223'
    serve worker on b dtf-worker --cluster_spec 'ps|a:2222,worker|b:2223'
    start run on a dtf-run "$top/test/system/known_weights.json" --master b:2223 --export weights.safetensors
    finish_with 0 run
    (on a curl -s --noproxy '*' 'http://b:2223/healthz?the-end')
    wait_until grep -qa the-end packets
    LC_ALL=C grep -qaP '\x89DTF' packets
    (($(stat -c %s packets) > 6 * 4 * 4096))
    grep -qa WGHTWGHT weights.safetensors
    exits 1 grep -ca -e "$DTF_TOKEN" -e WGHTWGHT packets
}

@test "a listener on a dead task's port on the other host is told nothing" {
    spec='ps|b:2222,worker|a:2223'
    serve ps on b dtf-ps --cluster_spec "$spec"
    serve worker on a dtf-worker --cluster_spec "$spec"
    start run on a dtf-run "$small" --master a:2223
    finish_with 0 run
    kill -KILL "${pids[ps]}"
    finish ps
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=b -keyout key -out certificate
    start listener on b "$top/test/system/strangers.py" listen 10.77.0.2:2222 certificate key heard
    wait_until test -d heard
    start again on a dtf-run "$small" --master a:2223 --timeout 1
    finish again
    ((status != 0))
    wait_until test -f heard/0.told
    start client on a dtf-run "$small" --master b:2222
    finish_with 2 client
    contains "$(<client.err)" token
    same "$(cat heard/*.told)" ""
    exits 1 grep -rla "$DTF_TOKEN" heard
}
