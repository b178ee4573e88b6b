# For `load launchers`: the MLP, and what the tests of every launcher ask of its runs.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # the tests read these variables, and helpers sets the others

# The tests of a file share a cache, and decode the data once.
mlp=("$top/examples/mlp/graph.json" --data-dir "$fashion_mnist" --cache-dir "$BATS_FILE_TMPDIR/cache" --json --log-every 20)

# last_step NAME EVENT: the step of the last such event in NAME.out.
last_step() {
    events "$1" ".event == \"$2\"" | tail -n 1 | jq -e .step
}

# goes_on NAME: waits for a step beyond any that has been reported.
goes_on() {
    local step
    step=$(events "$1" '.event == "step"' | jq -s 'map(.step) | max // 0')
    wait_until has_event "$1" ".event == \"step\" and .step > $step"
}

# has_learnt NAME: the run is done, once, and its model is far better than chance, which is 0.1.
has_learnt() {
    same "$(events "$1" '.event == "done"' | wc -l)" 1
    has_event "$1" '.event == "eval" and .metrics.accuracy > 0.75'
}

# hosts_of NAME: where the tasks of the last start event are, as "ps:0@HOST worker:0@HOST".
hosts_of() {
    events "$1" '.event == "start"' | tail -n 1 |
        jq -r '[.tasks[] | (.name | sub("/job:"; "") | sub("/task"; "")) + "@" + (.address | sub(":[0-9]+$"; ""))] | join(" ")'
}

# saved_last_step NAME: the run was stopped, and lost none of the steps that it reported.
saved_last_step() {
    (($(last_step "$1" checkpoint) >= $(last_step "$1" step)))
    contains "$(<"$1.err")" "the run was stopped at step $(last_step "$1" checkpoint)"
}
