# For `load helpers`. Each test gets a scratch home and working folder, and whatever it starts ends with it.
# A file that needs its own setup or teardown calls setup_scratch and end_processes from them.
# shellcheck shell=bash
# shellcheck disable=SC2034 # the tests read these variables

bats_require_minimum_version 1.5.0

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cases=$top/test/conformance
small=$cases/mlp-adam/graph.json # trains in microseconds a step
seeded=("$small" --init "$cases/mlp-adam/init.safetensors") # its own variables start at zero
forever=(--steps 2000000000)
patience=${DTF_TEST_PATIENCE:-60} # seconds, for anything that should happen soon

setup() { setup_scratch; }
teardown() { end_processes; }

setup_scratch() {
    cd "$BATS_TEST_TMPDIR" || return
    export PATH=${DTF_BIN:-$top/build/bin}:$PATH
    export HOME=$PWD/home XDG_CONFIG_HOME=$PWD/home/config XDG_CACHE_HOME=$PWD/home/cache
    export DTF_TOKEN=a-token-for-one-test-$RANDOM$RANDOM$RANDOM
    unset DTF_MASTER DTF_CACHE_DIR TF_CONFIG
    [[ -n ${DTF_GPU_PLUGIN:-} ]] || export CUDA_VISIBLE_DEVICES='' # a host's GPUs would change placements and bits
    mkdir -p "$HOME"
    declare -gA pids=()
}

# --- Processes

# start NAME COMMAND...: in the background, writing NAME.out and NAME.err, with its pid in ${pids[NAME]}.
start() {
    local name=$1
    shift
    : >"$name.out" 2>"$name.err"
    "$@" >>"$name.out" 2>>"$name.err" </dev/null 3>&- &
    pids[$name]=$!
}

# A zombie has ended too.
has_ended() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

# finish NAME: waits for it to end, and sets $status.
finish() {
    wait_until has_ended "${pids[$1]}"
    status=0
    wait "${pids[$1]}" || status=$?
    unset "pids[$1]"
}

# finish_with CODE NAME
finish_with() {
    finish "$2"
    same "$status" "$1"
}

# end_with SIGNAL NAME
end_with() {
    kill "-$1" "${pids[$2]}"
    finish "$2"
}

# Bats shows what this prints only if the test failed.
end_processes() {
    local pid log
    for pid in "${pids[@]}"; do
        kill -KILL "$pid" 2>/dev/null || true
        wait "$pid" 2>/dev/null || true
    done
    for log in "$BATS_TEST_TMPDIR"/*.{out,err}; do
        [[ ! -s $log ]] || tail -v -n 5 "$log" | cut -c 1-400
    done
}

# --- Waiting

# wait_until COMMAND...
wait_until() {
    local deadline=$((SECONDS + patience))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "still false after $patience s: $*" >&2
            return 1
        fi
        sleep 0.02
    done
}

# events NAME CONDITION: the JSON lines of NAME.out that meet a jq condition.
events() {
    jq -cR "fromjson? | select($2)" "$1.out"
}

has_event() {
    jq -enR "first(inputs | fromjson? | select($2))" "$1.out" >/dev/null
}

has_event_or_ended() {
    has_event "$@" || has_ended "${pids[$1]}"
}

# wait_for_event NAME CONDITION: fails at once if the process ends without one.
wait_for_event() {
    wait_until has_event_or_ended "$@"
    has_event "$@"
}

# count_of NAME EVENT
count_of() {
    grep -c "\"event\":\"$2\"" "$1.out" || true
}

has_more() {
    (($(count_of "$1" "$2") >= $3))
}

# wait_for_more NAME EVENT COUNT
wait_for_more() {
    wait_until has_more "$1" "$2" $(($(count_of "$1" "$2") + $3))
}

# task_pid NAME TASK: from the start event.
task_pid() {
    head -n 1 "$1.out" | jq -e --arg task "$2" '.tasks[] | select(.name == $task) | .pid'
}

# --- Clusters

# free_ports COUNT: one a line. They are below the range that outgoing connections take theirs from.
# Test files that run side by side have different slots, so that two never pick one port.
free_ports() {
    local taken port count=$1
    taken=$(ss -Htan | awk '{ sub(/.*:/, "", $4); print $4 }')
    while ((count > 0)); do
        port=$((10000 + ${DTF_TEST_SLOT:-$((SRANDOM % 40))} % 40 * 500 + SRANDOM % 500))
        if ! grep -qx "$port" <<<"$taken"; then
            echo "$port"
            taken+=$'\n'$port
            count=$((count - 1))
        fi
    done
}

# plan_cluster PS WORKERS [HOST]: sets $spec, $master, and the arrays ps_addresses and worker_addresses.
plan_cluster() {
    local addresses IFS=';'
    mapfile -t addresses < <(free_ports $(($1 + $2 + 1)) | sed "s/^/${3:-127.0.0.1}:/")
    master=${addresses[0]}
    ps_addresses=("${addresses[@]:1:$1}")
    worker_addresses=("${addresses[@]:1+$1}")
    spec="worker|${worker_addresses[*]}"
    (($1 == 0)) || spec="ps|${ps_addresses[*]},$spec"
}

is_listening() {
    grep -q ' is listening on ' "$1.err"
}

# serve NAME COMMAND...: starts a server and waits until it listens.
serve() {
    start "$@"
    wait_until is_listening "$1"
}

# start_task ps|worker INDEX [FLAG...]: named ps0, worker1 and so on.
start_task() {
    serve "$1$2" "dtf-$1" --cluster_spec "$spec" --task_index "$2" --threads 1 "${@:3}"
}

# shellcheck disable=SC2120 # the flags are optional
start_master() {
    serve master dtf-master --cluster_spec "$spec" --listen "$master" "$@"
}

# restart_master SIGNAL
restart_master() {
    end_with "$1" master
    start_master
}

# post PATH: standard input, to the master.
post() {
    curl --silent --fail --noproxy '*' -H "Authorization: Bearer $DTF_TOKEN" --data @- "http://$master$1" >/dev/null
}

# start_cluster PS WORKERS [HOST]
start_cluster() {
    local index
    plan_cluster "$@"
    start_master
    for ((index = 0; index < $1; index++)); do start_task ps "$index"; done
    for ((index = 0; index < $2; index++)); do start_task worker "$index"; done
}

# --- Checks

same() {
    [[ $1 == "$2" ]] || { printf 'found:    %s\nexpected: %s\n' "$1" "$2" >&2 && false; }
}

# contains TEXT PART...
contains() {
    local part
    for part in "${@:2}"; do
        [[ $1 == *"$part"* ]] || { printf 'no "%s" in: %s\n' "$part" "$1" >&2 && return 1; }
    done
}

# exits CODE COMMAND...: runs it with a deadline, and sets $output and $stderr.
# shellcheck disable=SC2154 # run sets stderr
exits() {
    run --separate-stderr timeout --foreground --signal KILL "$patience" "${@:2}"
    [[ $status == "$1" ]] || { printf 'exit %s, expected %s: %s\n%s\n' "$status" "$1" "${*:2}" "$stderr" >&2 && false; }
}

# refuses MESSAGE_PART COMMAND...: exit 2, with that on standard error and nothing on standard output.
# shellcheck disable=SC2154
refuses() {
    exits 2 "${@:2}"
    contains "$stderr" "$1"
    same "$output" ""
}

# field EVENT FILTER: from the last such event in $output.
# shellcheck disable=SC2154
field() {
    jq -cs --arg event "$1" "map(select(.event == \$event)) | last | $2" <<<"$output"
}

# --- Files

# Writes and shows .npy and safetensors files; see its --help.
arrays() {
    python3 "$top/test/system/arrays.py" "$@"
}
