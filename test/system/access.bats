#!/usr/bin/env bats
# What dtf-access(7) promises, with real processes.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers sets the variables, and each test has its own

load helpers

strangers=$BATS_TEST_DIRNAME/strangers.py

setup() {
    setup_scratch
    export DTF_TOKEN=a-token-of-some-length-$RANDOM no_proxy='*'
    cp "$BATS_TEST_DIRNAME/known_weights.json" graph.json
}

# example WORD: the commands of the manual's example that has it.
example() {
    awk -v word="$1" '/^\.Ed/ && index(text, word) { printf "%s", text; exit } /^\./ { text = ""; next }
        { text = text $0 "\n" }' "$top/man/dtf-access.7" | sed "s/\\\\e/\\\\/; s/\\\\(aq/'/g"
}

# make_certificate DIR: one for 127.0.0.1, which is its own authority.
make_certificate() {
    mkdir "$1"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=task \
        -addext subjectAltName=IP:127.0.0.1 -keyout "$1/tls.key" -out "$1/tls.crt"
    cp "$1/tls.crt" "$1/ca.crt"
}

# behind_relay JOB ADDRESS PORT: the task is at PORT, and what passes ADDRESS is kept in the folder JOB.
behind_relay() {
    start_task "$1" 0 --listen "127.0.0.1:$3"
    start "$1-relay" "$strangers" relay "${2#*:}" "$3" "$1"
    wait_until test -d "$1"
}

@test "a relay sees neither the token nor a weight, and what it saw is no use again" {
    plan_cluster 1 1
    behind_relay ps "${ps_addresses[0]}" "${master#*:}"
    behind_relay worker "${worker_addresses[0]}" "$(free_ports 1)"
    exits 0 dtf-run graph.json --master "${worker_addresses[0]}" --export weights.safetensors
    LC_ALL=C grep -qaP '^\x89DTF' ps/*.sent worker/*.sent
    grep -qa WGHTWGHT weights.safetensors
    exits 1 grep -rla -e "$DTF_TOKEN" -e WGHTWGHT -e /v1/ ps worker

    kill -KILL "${pids[ps0]}"
    finish ps0
    start_task ps 0 --listen "$master"
    "$strangers" replay "${master#*:}" ps/*.sent worker/*.sent
}

@test "a listener on a dead task's port is told nothing, and cannot pass for the task" {
    start_cluster 1 1
    exits 0 dtf-run graph.json --master "$master"
    kill -KILL "${pids[ps0]}"
    finish ps0
    make_certificate own
    start listener "$strangers" listen "${ps_addresses[0]}" own/tls.crt own/tls.key heard
    wait_until test -d heard
    refuses token dtf-run graph.json --master "${ps_addresses[0]}"
    exits 1 dtf-inspect cluster --master "$master" --json
    same "$(jq -c '[.tasks[].state]' <<<"$output")" '["down","up"]'
    wait_until test -f heard/1.told
    same "$(cat heard/*.told)" ""
    exits 1 grep -rla "$DTF_TOKEN" heard
}

@test "slow connections of every kind get 10 seconds and 512 threads, and keep nobody out" {
    ulimit -n "$(ulimit -Hn)"
    plan_cluster 0 1
    start_task worker 0
    own=$(ps -o nlwp= -p "${pids[worker0]}")
    start slow "$strangers" dawdle "${worker_addresses[0]#*:}" "${pids[worker0]}" 200
    wait_until grep -q 'all open' slow.out
    exits 0 dtf-run graph.json --master "${worker_addresses[0]}"
    finish_with 0 slow
    read -r threads seconds < <(tail -n 1 slow.out)
    ((threads > 256 && threads <= own + 512 + 16)) # and the run's own
    ((seconds >= 9 && seconds <= 20))
}

@test "the manual's curl commands verify a task, and give the token to no other" {
    plan_cluster 0 2
    start_task worker 0
    DTF_TOKEN=another-token-of-some-length start_task worker 1
    for word in --connect-to --pinnedpubkey; do
        task=${worker_addresses[0]} exits 0 bash -ec "$(example $word)"
        contains "$output" dtf_build_info
    done
    task=${worker_addresses[1]} exits 60 bash -ec "$(example --connect-to)"
    task=${worker_addresses[1]} exits 90 bash -ec "$(example --pinnedpubkey)"
    same "$(curl -sk -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer x' "https://${worker_addresses[0]}/metrics")" 401
}

@test "a short token works, with curl too" {
    export DTF_TOKEN=short
    start_cluster 1 1
    exits 0 dtf-run graph.json --master "$master"
    task=$master exits 0 bash -ec "$(example --connect-to)"
    contains "$output" dtf_build_info
}

@test "a bearer token in the clear is taken from loopback only" {
    unshare --user --map-root-user --net true 2>/dev/null || skip "network namespaces are not permitted"
    serve worker unshare --user --map-root-user --net sh -ec 'ip link set lo up; ip address add 10.77.0.1 dev lo
        exec dtf-worker --cluster_spec "worker|10.77.0.1:2222" --listen 0.0.0.0:2222 --threads 1'
    get() {
        nsenter --target "${pids[worker]}" --user --net --preserve-credentials \
            curl -sk -w ' %{http_code}' -H "Authorization: Bearer $DTF_TOKEN" "$1"
    }
    contains "$(get http://10.77.0.1:2222/metrics)" "on loopback only" "dtf-inspect certificate" "} 401"
    contains "$(get http://127.0.0.1:2222/metrics)" dtf_build_info
    contains "$(get https://10.77.0.1:2222/metrics)" dtf_build_info
    same "$(get http://10.77.0.1:2222/healthz)" $'ok\n 200'
}

@test "sums that dtf cannot encrypt are refused with --tls" {
    make_certificate tls
    for collective in mpi nccl; do
        refuses "\"$collective\" would send gradients unencrypted, which --tls forbids" \
            dtf-run "$small" --workers 2 --set train.collective=$collective --tls tls
    done
}

# bats test_tags=slow
@test "a run says so when its sums go outside dtf's encryption" {
    exits 0 mpirun --allow-run-as-root --oversubscribe -n 2 dtf-run "$small" --cluster mpi \
        --set train.collective=mpi </dev/null
    contains "$stderr" "\"mpi\" carries the gradients' sums outside dtf's encryption"
}

@test "with --tls, /healthz stays plain, curl needs a certificate, and a task may be started again" {
    make_certificate tls
    plan_cluster 1 1
    start_task ps 0 --tls tls
    start_task worker 0 --tls tls
    export task=${ps_addresses[0]}
    same "$(curl -sS "http://$task/healthz")" ok
    contains "$(curl -sS -H "Authorization: Bearer $DTF_TOKEN" "http://$task/metrics")" "runs with --tls"
    contains "$(curl -sS --cacert tls/ca.crt -H "Authorization: Bearer $DTF_TOKEN" "https://$task/metrics")" ca.crt
    exits 0 bash -ec "$(example tls/ca.crt)"
    contains "$output" dtf_build_info
    refuses tls/ca.crt dtf-inspect certificate --tls tls

    start run dtf-run "$small" "${forever[@]}" --master "${worker_addresses[0]}" --tls tls --json \
        --checkpoint-dir saved --checkpoint-every 100
    wait_for_event run '.event == "checkpoint"'
    kill -KILL "${pids[ps0]}"
    finish ps0
    start_task ps 0 --tls tls
    wait_for_event run '.event == "recovered"'
}
