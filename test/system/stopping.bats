#!/usr/bin/env bats
# Signals, checkpoints, and runs that end badly.
# shellcheck disable=SC2154 # run and the helpers set variables
# bats file_tags=threads

load helpers

# start_training FLAG...: as `client`, without end, and past its first steps.
start_training() {
    start client dtf-run "${seeded[@]}" "${forever[@]}" --json --set train.shuffle=true "$@"
    wait_for_event client '.event == "step"'
}

last_saved_step() {
    events client '.event == "checkpoint"' | tail -n 1 | jq -e .step
}

tasks_have_ended() {
    for pid in "$@"; do has_ended "$pid" || return; done
}

# ends_on SIGNAL NAME: for wait_until, which then repeats the signal.
ends_on() {
    ! kill "-$1" "${pids[$2]}" 2>/dev/null || has_ended "${pids[$2]}"
}

# stops_and_resumes SIGNAL CODE FLAG...
stops_and_resumes() {
    start_training --checkpoint-dir ckpt "${@:3}"
    kill "-$1" "${pids[client]}"
    finish_with "$2" client
    step=$(last_saved_step)
    [ -f "ckpt/ckpt-$step/manifest.json" ]
    rest=("${seeded[@]}" --json --set train.shuffle=true --steps $((step + 25)) "${@:3}")
    exits 0 dtf-run "${rest[@]}" --checkpoint-dir ckpt --export resumed.safetensors
    same "$(field start .step)" "$step"
    contains "$stderr" "ckpt-$step"
    exits 0 dtf-run "${rest[@]}" --export straight.safetensors
    cmp resumed.safetensors straight.safetensors
}

@test "SIGINT saves a checkpoint, and the resumed run ends on the same bits" {
    stops_and_resumes INT 130
}

@test "so does SIGTERM, on local tasks" {
    stops_and_resumes TERM 143 --ps 2 --workers 2
}

# signal_group SIGNAL CODE
signal_group() {
    start client setsid dtf-run "$small" "${forever[@]}" --json --ps 1 --workers 2 --checkpoint-dir ckpt
    wait_for_event client '.event == "step"'
    mapfile -t children < <(pgrep -P "${pids[client]}")
    same "${#children[@]}" 4
    kill "-$1" -- "-${pids[client]}"
    finish_with "$2" client
    [ -f "ckpt/ckpt-$(last_saved_step)/manifest.json" ]
    tasks_have_ended "${children[@]}"
}

@test "Ctrl-C, which reaches the whole group, saves a checkpoint" {
    signal_group INT 130
}

@test "SIGTERM to the whole group saves a checkpoint" {
    signal_group TERM 143
}

@test "SIGUSR1 saves and goes on" {
    start_training --checkpoint-dir ckpt --ps 1
    kill -USR1 "${pids[client]}"
    wait_for_event client '.event == "checkpoint"'
    wait_for_event client ".event == \"step\" and .step > $(last_saved_step)"
}

@test "--checkpoint-every and --keep" {
    exits 0 dtf-run "$small" --json --steps 50 --checkpoint-dir ckpt --checkpoint-every 20 --keep 2
    same "$(jq -rs 'map(.path // empty) | join(" ")' <<<"$output")" "ckpt/ckpt-20 ckpt/ckpt-40 ckpt/ckpt-50"
    same "$(echo ckpt/ckpt-*)" "ckpt/ckpt-40 ckpt/ckpt-50"
    start_training --checkpoint-dir timed --checkpoint-every 0.05s
    wait_for_event client '.event == "checkpoint"'
}

@test "a loss that is not finite is exit 1, and leaves the good checkpoint" {
    exits 0 dtf-run "${seeded[@]}" --checkpoint-dir ckpt
    exits 1 dtf-run "$small" --checkpoint-dir ckpt --steps 100 --set train.optimizer.learning_rate=1e30 --ps 1 --workers 2
    contains "$stderr" loss finite
    same "$(echo ckpt/ckpt-*)" ckpt/ckpt-8
}

@test "kill -9 of dtf-run leaves no process behind" {
    start_training --ps 1 --workers 2
    mapfile -t children < <(pgrep -P "${pids[client]}")
    same "${#children[@]}" 4
    kill -KILL "${pids[client]}"
    wait_until tasks_have_ended "${children[@]}"
}

@test "closed output ends the run and its tasks, even while nothing is printed" {
    mkfifo pipe
    start reader head -n 1 pipe
    start client sh -c 'exec "$@" >pipe' sh dtf-run "$small" "${forever[@]}" --json --log-every 2000000000 --ps 1
    finish_with 0 reader
    finish_with 141 client
    tasks_have_ended "$(task_pid reader /job:ps/task:0)" "$(task_pid reader /job:worker/task:0)"
}

@test "output that cannot be written is exit 1" {
    exits 1 sh -c 'exec "$@" >/dev/full' sh dtf-run "$small" "${forever[@]}"
    contains "$stderr" "cannot write to standard output: No space left"
    exits 1 sh -c 'exec "$@" >&-' sh dtf-run "$small"
    exits 1 dtf-run "$small" --export /dev/full
    contains "$stderr" "--export" "No space left"
}

@test "a local ps that dies with no checkpoint is exit 200, and is named" {
    start_training --ps 1 --workers 2
    kill -KILL "$(task_pid client /job:ps/task:0)"
    finish_with 200 client
    contains "$(<client.err)" "/job:ps/task:0 was killed by signal 9"
    contains "$(tail -n 1 client.err)" /job:ps/task:0 checkpoint
}

@test "a local task that keeps dying is given up on" {
    mkdir bin
    cp "$(command -v dtf-run)" bin/
    ln -s "$(command -v dtf-master)" "$(command -v dtf-worker)" bin/
    printf '#!/bin/sh\nexit 3\n' >bin/dtf-ps
    chmod +x bin/dtf-ps
    exits 200 bin/dtf-run "$small" --ps 1 --timeout 1h
    contains "$stderr" "gave up on /job:ps/task:0, which exited with code 3"
}

@test "a ps that dies and stays away is exit 200, and is named" {
    start_cluster 1 1
    start_training --master "$master" --timeout 1
    kill -KILL "${pids[ps0]}"
    finish_with 200 client
    contains "$(tail -n 1 client.err)" /job:ps/task:0
}

@test "the client finds a master that was started again, and prints one start" {
    start_cluster 1 1
    start_training --master "$master"
    kill -KILL "${pids[master]}"
    finish master
    start_master
    wait_for_event client '.event == "recovered" and .lost == "master"'
    same "$(events client '.event == "start"' | wc -l)" 1
    kill -KILL "${pids[master]}"
    kill -INT "${pids[client]}"
    finish_with 130 client
}

@test "a signal ends the wait for a master, also for one that is frozen" {
    start_cluster 0 1
    start_training --master "$master"
    kill -STOP "${pids[master]}"
    kill -INT "${pids[client]}"
    finish_with 130 client
}

@test "a second signal cancels a run whose checkpoint is held up, and ends a task at once" {
    start_cluster 1 1
    start_training --master "$master" --checkpoint-dir ckpt
    kill -STOP "${pids[ps0]}"
    wait_until ends_on TERM worker0
    finish_with 143 worker0
    wait_until ends_on INT client
    finish_with 130 client
}

@test "a reader of the output that is slower than --timeout does not cost the run" {
    mkfifo pipe
    start client sh -c 'exec "$@" >pipe' sh dtf-run "$small" --steps 3000 --json --log-every 1 --timeout 1
    { sleep 2.5 && cat; } <pipe >client.out
    finish_with 0 client
    same "$(events client '.event == "step"' | wc -l)" 3000
}
