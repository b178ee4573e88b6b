#!/usr/bin/env bats
# Ends that nobody typed: a closed terminal, a scheduler's warning, a limit, a client that is killed.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# The signals must not be ignored here just because they are where the tests were started.
heedful=(env --default-signal)
training=(dtf-run "${seeded[@]}" "${forever[@]}" --json --checkpoint-dir ckpt)

# start_training COMMAND...: as `client`, in a group of its own, and past its first steps.
start_training() {
    start client setsid "${heedful[@]}" "$@"
    wait_for_event client '.event == "step"'
    mapfile -t children < <(pgrep -P "${pids[client]}")
}

last_step() {
    events client '.event == "step"' | tail -n 1 | jq -e .step
}

has_saved_since() {
    local newest
    newest=$(find ckpt -name 'ckpt-*' | sed 's/.*-//' | sort -n | tail -n 1)
    ((${newest:-0} >= $1))
}

children_have_ended() {
    for pid in "${children[@]}"; do has_ended "$pid" || return; done
}

has_no_pending_signal() {
    grep -q '^ShdPnd:.0*$' "/proc/${pids[$1]}/status"
}

# tell NAME SIGNAL...: each once the last has been taken, and later than an echo of it could come.
tell() {
    for signal in "${@:2}"; do
        kill "-$signal" "${pids[$1]}"
        wait_until has_no_pending_signal "$1"
        sleep 0.15
    done
}

@test "a hang-up or a warning to the whole group saves a checkpoint" {
    for signal in HUP USR2 XCPU ALRM PWR; do
        for where in --threads=1 --ps=1; do
            rm -rf ckpt
            start_training "${training[@]}" "$where"
            kill "-$signal" -- "-${pids[client]}"
            finish_with $((128 + $(kill -l "$signal"))) client
            has_saved_since "$(last_step)"
            children_have_ended
        done
    done
}

@test "only a second SIGINT or SIGTERM cancels the save" {
    start_training "${training[@]}" --ps 1 --workers 2
    ps=$(task_pid client /job:ps/task:0)
    kill -STOP "$ps"
    tell client HUP HUP XCPU TERM HUP XCPU
    kill -CONT "$ps"
    finish_with 129 client
    has_saved_since "$(last_step)"
}

@test "a terminal that closes saves a checkpoint" {
    for where in --threads=1 --workers=2; do
        rm -rf ckpt
        exits 129 "${heedful[@]}" python3 -c '
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
seen = b""
while b"loss" not in seen:
    seen += os.read(terminal, 4096)
os.close(terminal)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))' "${training[@]}" --json=false "$where"
        has_saved_since 1
    done
}

@test "under nohup a hang-up is ignored" {
    start_training nohup "${training[@]}" --ps 1
    kill -HUP -- "-${pids[client]}"
    kill -INT "${pids[client]}"
    finish_with 130 client
    has_saved_since "$(last_step)"
}

@test "a task or a master that is hung up on saves first" {
    plan_cluster 1 1
    declare -A flags=([master]="--listen=$master" [ps]=--threads=1 [worker]=--threads=1)
    for name in master ps worker; do serve "$name" "${heedful[@]}" "dtf-$name" --cluster_spec "$spec" "${flags[$name]}"; done
    start_training "${training[@]}" --master "$master"
    for name in worker ps master; do
        step=$(last_step)
        wait_for_event client ".event == \"step\" and .step > $step"
        kill -HUP "${pids[$name]}"
        finish_with 129 "$name"
        has_saved_since $((step + 1))
        serve "$name" "${heedful[@]}" "dtf-$name" --cluster_spec "$spec" "${flags[$name]}"
        wait_for_event client ".event == \"recovered\" and (.lost | contains(\"$name\"))"
    done
}

@test "a second hang-up does not cut a task's save short" {
    plan_cluster 1 1
    start_master
    serve ps "${heedful[@]}" dtf-ps --cluster_spec "$spec" --threads 1
    start_task worker 0
    start_training "${training[@]}" --master "$master"
    kill -STOP "${pids[master]}"
    tell ps HUP HUP TERM
    kill -CONT "${pids[master]}"
    finish_with 129 ps
    has_saved_since 1
}

@test "the tasks of a dtf-run that is killed save, and end" {
    for where in "--ps 1 --workers 2" "--workers 2" "--ps 2 --workers 2 --mode async"; do
        rm -rf ckpt
        # shellcheck disable=SC2086 # several flags
        start_training "${training[@]}" $where --grace 1h
        kill -KILL "${pids[client]}"
        finish client
        wait_until children_have_ended
        has_saved_since "$(last_step)"
    done
}

@test "they end even if they cannot save" {
    start_training "${training[@]}" --ps 1 --workers 2 --grace 1
    ps=$(task_pid client /job:ps/task:0)
    kill -KILL "${pids[client]}" "$ps"
    wait_until children_have_ended
}
