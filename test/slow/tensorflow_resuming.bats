#!/usr/bin/env bats
# TensorFlow begins a job, dtf goes on with it, and TensorFlow ends it. They run in TF_PYTHON.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

example=$top/examples/from-tensorflow
# shellcheck disable=SC2034 # the helpers read it
patience=300

setup() {
    [[ ${TF_PYTHON:-} ]] || skip "TF_PYTHON is not set; contrib/bench/peers/setup makes one"
    setup_scratch
    export TF_CPP_MIN_LOG_LEVEL=3 PYTHONDONTWRITEBYTECODE=1
}

# The losses in $output, from the script's lines and from dtf's events.
losses() {
    jq -cnR '[inputs | (fromjson? | select(.event == "step").loss) // (capture("^step .* loss (?<loss>.*)").loss | tonumber)]' \
        <<<"$output"
}

@test "50 steps on TensorFlow's cluster, 50 on dtf's and 50 on TensorFlow's are its own 150" {
    local ports moved
    mapfile -t ports < <(free_ports 4)
    exits 0 env PYTHON="$TF_PYTHON" PS_PORT="${ports[0]}" WORKER_PORT="${ports[1]}" "$example/run.sh" --json --log-every 1
    moved=$(losses)
    contains "$output" "step 101 loss"

    local script=("$TF_PYTHON" "$example/train.py" --ps_hosts "127.0.0.1:${ports[2]}" --worker_hosts "127.0.0.1:${ports[3]}")
    start ps "${script[@]}" --job ps
    exits 0 "${script[@]}" --job worker --logdir alone --last_step 150
    jq -n --argjson moved "$moved" --argjson alone "$(losses)" \
        '[$moved, $alone] | transpose | [length, (map(.[0] / .[1] - 1 | fabs) | max)]' >difference.out
    echo "# losses, and their largest relative difference: $(jq -c . difference.out)" >&3
    jq -e '.[0] == 150 and .[1] <= 2e-4' difference.out
}

@test "every optimizer goes there and back, from TensorFlow 1 and from each Keras" {
    "$TF_PYTHON" "$top/test/slow/tensorflow_resuming.py"
}
