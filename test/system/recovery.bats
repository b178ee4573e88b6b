#!/usr/bin/env bats
# Processes are killed, stopped and restarted under a run that would go on for ever. It is then stopped, and its
# checkpoint must hold the same bits as a calm run to that step.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash and bats set variables, and each test has its own

load helpers

setup() {
    setup_scratch
    seq 1 1500 >numbers.txt
    model=("$top/test/system/recovery/dense.json" --data-dir .)
}

train() {
    start run dtf-run "${model[@]}" --master "$master" "${forever[@]}" --json --log-every 50 "$@"
    wait_for_steps
}

last_step() {
    tail -n 50 run.out | jq -nR '[inputs | fromjson? | select(.event == "step") | .step] | last // 0'
}

# These use grep, since every step that passes while jq reads the log must be made again by the calm run.
wait_for_steps() {
    wait_for_more run step 3
}

wait_for_recovery() {
    wait_until grep -q "\"event\":\"recovered\".*\"lost\":\"$1\"" run.out
    wait_for_steps
}

wait_for_note() {
    wait_until grep -qF "$1" run.err
}

# Sets $step to that of the last checkpoint.
stop_run() {
    end_with INT run
    same "$status" 130
    step=$(events run '.event == "checkpoint"' | jq -s 'last.step')
}

# matches_calm_run FLAG...: with the flags that make a cluster like the test's.
matches_calm_run() {
    exits 0 dtf-run "${model[@]}" --threads 1 --steps "$step" --export calm.safetensors "$@"
    exits 0 dtf-run "${model[@]}" --steps "$step" --checkpoint-dir ckpt --export found.safetensors --json
    same "$(field start .step)" "$step"
    same "$(arrays show found.safetensors | cksum)" "$(arrays show calm.safetensors | cksum)"
}

recovered() {
    events run '.event == "recovered"' | jq -rs 'map(.lost) | join(" ")'
}

lose_and_regain_worker() {
    train --checkpoint-dir ckpt "$@"
    end_with KILL worker0
    wait_for_recovery /job:worker/task:0
    start_task worker 0
    wait_for_note "/job:worker/task:0 is back"
    wait_for_steps
    end_with KILL worker1
    wait_for_recovery /job:worker/task:1
    stop_run
    same "$(recovered)" "/job:worker/task:0 /job:worker/task:1"
}

# bats test_tags=threads
@test "sync goes on without a dead worker, takes it back, and needs no checkpoint for that" {
    start_cluster 2 2
    lose_and_regain_worker
    matches_calm_run --ps 2 --workers 2
}

# bats test_tags=threads
@test "allreduce goes on without a dead worker, and copies the variables to it when it is back" {
    start_cluster 0 2
    lose_and_regain_worker
    matches_calm_run --workers 2
}

# Two of three workers die for good, so the last computes every slice, with sums over the batch between its turns.
outlive_two_workers() {
    model[0]=$top/test/system/recovery/masked.json
    train --checkpoint-dir ckpt
    for index in 0 2; do
        end_with KILL "worker$index"
        wait_for_recovery "/job:worker/task:$index"
    done
    stop_run
}

# bats test_tags=threads
@test "a sync worker that takes over the slices of a masked loss and BatchNorm gives the same bits" {
    start_cluster 1 3
    outlive_two_workers
    matches_calm_run --ps 1 --workers 3
}

# bats test_tags=threads
@test "so does an allreduce worker" {
    start_cluster 0 3
    outlive_two_workers
    matches_calm_run --workers 3
}

# bats test_tags=threads
@test "async goes on without a dead worker, and deals its step again" {
    start_cluster 1 2
    lose_and_regain_worker --mode async --log-every 1
    same "$(events run '.event == "step"' | jq -s 'map(.step) | unique | [length, last]' -c)" "[$step,$step]"
}

@test "a restarted ps takes the run back to the newest checkpoint" {
    model[0]=$top/test/system/recovery/sparse.json
    start_cluster 2 2
    train --checkpoint-dir ckpt --checkpoint-every 200 --keep 2
    wait_for_event run '.event == "checkpoint"'
    for index in 1 0; do
        end_with KILL "ps$index"
        start_task ps "$index"
        wait_for_recovery "/job:ps/task:$index"
    done
    stop_run
    same "$(events run '.event == "recovered"' | jq -cs 'map(.step % 200)')" "[0,0]"
    matches_calm_run --ps 2 --workers 2
}

@test "a ps that dies with no checkpoint ends the run at once, with the reason" {
    start_cluster 1 1
    train --timeout 1000
    end_with KILL ps0
    finish_with 200 run
    contains "$(cat run.err)" "/job:ps/task:0 was lost with its variables" "--checkpoint-dir"
}

@test "a ps that does not return is named at the deadline" {
    start_cluster 1 1
    train --checkpoint-dir ckpt --checkpoint-every 100 --timeout 3
    wait_for_event run '.event == "checkpoint"'
    end_with KILL ps0
    finish_with 200 run
    contains "$(tail -n 1 run.err)" /job:ps/task:0 "${ps_addresses[0]}"
}

@test "a task that never starts is named with its address, unless the run has no use for it" {
    plan_cluster 1 2
    start_master
    start_task worker 0
    exits 200 dtf-run "${model[@]}" --master "$master" --timeout 0.3
    contains "$stderr" /job:ps/task:0 "${ps_addresses[0]}" /job:worker/task:1 "${worker_addresses[1]}"
    exits 0 dtf-run "${model[@]}" --master "$master" --mode allreduce --set 'train.workers=[0]'
}

@test "a task with another cluster spec is refused with the difference" {
    plan_cluster 0 1
    start_master
    spec="$spec;127.0.0.1:9" start_task worker 0
    refuses "/job:worker/task:1 is absent on the master" dtf-run "${model[@]}" --master "$master"
}

@test "a stranger at a lost worker's address is turned away, and the run goes on" {
    start_cluster 1 2
    train
    end_with KILL worker1
    wait_for_recovery /job:worker/task:1
    spec="$spec;127.0.0.1:9" start_task worker 1
    wait_for_note "not taking /job:worker/task:1: the cluster specs differ"
    wait_for_steps
    same "$(grep -c 'not taking' run.err)" 1
}

lose_master() {
    train --checkpoint-dir ckpt "$@"
    before=$(last_step)
    restart_master KILL
    wait_for_recovery master
    stop_run
    same "$(recovered)" master
    same "$(events run '.event == "recovered"' | jq ".step >= $before")" true
}

# bats test_tags=threads
@test "a restarted master adopts a sync run and loses no step" {
    start_cluster 2 2
    lose_master
    matches_calm_run --ps 2 --workers 2
}

@test "a restarted master adopts an allreduce run" {
    start_cluster 0 2
    lose_master
    matches_calm_run --workers 2
}

# call_worker VERB BODY
call_worker() {
    curl --silent --fail --noproxy '*' -H "Authorization: Bearer $DTF_TOKEN" --data "$2" \
        "http://${worker_addresses[0]}/v1/task/runs/it/$1"
}

open_run() {
    call_worker open '{"task": "/job:worker/task:0", "master": "127.0.0.1:1", "lease": 600}' >/dev/null
}

# Nothing shows when the poll has arrived, so an open may come too early.
opening_ends_poll() {
    open_run && has_ended "${pids[poll]}"
}

@test "a dead master's poll ends when the next opens the run, so that it swallows no news" {
    start_cluster 0 1
    open_run
    start poll call_worker poll '{"wait": 30, "take": true}'
    patience=20 wait_until opening_ends_poll
    finish_with 0 poll
}

@test "a restarted master adopts an async run" {
    start_cluster 1 1
    lose_master --mode async
    matches_calm_run --ps 1 --workers 1
}

@test "a detached run is handed on at once, though its last master had only just got it" {
    start_cluster 0 1
    id=$(dtf-run "${model[@]}" --master "$master" "${forever[@]}" --detach --log-every 1000)
    start run dtf-run --master "$master" --attach "$id" --json --timeout 3
    wait_for_steps
    for count in 1 2; do
        restart_master KILL
        wait_until has_more run recovered "$count"
    done
}

# Its watcher is paused, and so hears nothing of the end. Sets $id, $ended_with, and $step to the last.
end_detached_run_and_its_master() {
    start_cluster 1 1
    id=$(dtf-run "${model[@]}" --master "$master" "${forever[@]}" --detach --checkpoint-dir ckpt --log-every 50)
    start run dtf-run --master "$master" --attach "$id" --json
    wait_for_steps
    kill -STOP "${pids[run]}"
    start witness dtf-run --master "$master" --attach "$id" --json
    wait_for_event witness '.event == "step"'
    echo '{"action": "stop"}' | post "/v1/runs/$id/signal"
    finish witness
    ended_with=$status
    step=$(events witness '.event == "checkpoint"' | jq .step)
    restart_master KILL
}

@test "a watcher learns from the tasks how a detached run ended, if the master did not live to tell" {
    end_detached_run_and_its_master
    kill -CONT "${pids[run]}"
    finish_with "$ended_with" run
    same "$(tail -n 1 run.err)" "$(tail -n 1 witness.err)"
}

@test "a detached run's end is told to a watcher or a canceller that comes after its master's death" {
    end_detached_run_and_its_master
    exits "$ended_with" dtf-run --master "$master" --attach "$id"
    contains "$stderr" "stopped at step $step"
    exits 0 dtf-run --master "${ps_addresses[0]}" --cancel "$id"
    contains "$stderr" "had already ended, at step $step"
}

@test "a run that is cancelled on its tasks ends under a master that has adopted it meanwhile" {
    start_cluster 1 1
    id=$(dtf-run "${model[@]}" --master "$master" "${forever[@]}" --detach --log-every 1000)
    echo '{}' | post "/v1/cluster/runs/$id/cancel"
    exits 1 dtf-run --master "$master" --attach "$id"
    contains "$stderr" "the run was cancelled"
}

@test "a task that missed a detached run's end, and offers it again, does not make it a cancelled one" {
    end_detached_run_and_its_master
    jq "{run: \"$id\", graph: ., detach: true, resume: true}" "${model[0]}" | post /v1/runs
    exits "$ended_with" dtf-run --master "$master" --attach "$id"
    exits 0 dtf-inspect runs --master "$master" --json
    same "$(jq -r '.runs[] | "\(.state) \(.step)"' <<<"$output")" "stopped $step"
}

@test "a run whose master and ps both died does not start afresh" {
    start_cluster 1 1
    train
    kill -KILL "${pids[master]}" "${pids[ps0]}"
    finish master
    finish ps0
    start_task ps 0
    start_master
    finish_with 200 run
    contains "$(cat run.err)" "/job:ps/task:0 was lost with its variables"
}

silence_worker() {
    train --checkpoint-dir ckpt --timeout 4
    kill -STOP "${pids[worker0]}"
    wait_for_recovery /job:worker/task:0
    kill -CONT "${pids[worker0]}"
    wait_for_note "/job:worker/task:0 is back"
    wait_for_steps
    stop_run
}

@test "a silent sync worker is left behind, and does no harm when it wakes" {
    start_cluster 1 2
    silence_worker
    matches_calm_run --ps 1 --workers 2
}

@test "a silent allreduce worker's old variables are not believed" {
    start_cluster 0 2
    silence_worker
    matches_calm_run --workers 2
}

@test "a silent ps that wakes still has its variables" {
    start_cluster 2 1
    train --checkpoint-dir ckpt --timeout 4
    kill -STOP "${pids[ps1]}"
    wait_for_note "lost /job:ps/task:1"
    kill -CONT "${pids[ps1]}"
    wait_for_recovery /job:ps/task:1
    stop_run
    matches_calm_run --ps 2 --workers 1
}

@test "a master that was stopped does not take the tasks for silent" {
    start_cluster 1 1
    train --checkpoint-dir ckpt --timeout 5
    kill -STOP "${pids[master]}" "${pids[worker0]}"
    sleep 4 # the fault's length: more than a task may be silent, and less than the client waits
    kill -CONT "${pids[master]}" "${pids[worker0]}"
    wait_for_steps
    stop_run
    same "$(recovered)" ""
}

@test "a worker joins in mid-run and carries a slice" {
    model+=(--set train.replicas=2)
    start_cluster 1 1
    train --checkpoint-dir ckpt
    serve joiner dtf-worker --join "$master" --threads 1
    wait_for_note "/job:worker/task:1 has joined"
    wait_for_steps
    end_with KILL worker0
    wait_for_recovery /job:worker/task:0
    stop_run
    matches_calm_run --ps 1 --workers 2
}

@test "SIGTERM to a ps saves first, so its return costs no step" {
    start_cluster 1 2
    train --checkpoint-dir ckpt
    end_with TERM ps0
    same "$status" 143
    start_task ps 0
    wait_for_recovery /job:ps/task:0
    stop_run
    same "$(events run '.event == "recovered"' | jq .step)" "$(events run '.event == "checkpoint"' | jq -s 'first.step')"
    matches_calm_run --ps 1 --workers 2
}

@test "SIGTERM to the master saves, and the next master goes on" {
    start_cluster 1 1
    train --checkpoint-dir ckpt
    end_with TERM master
    wait_for_event run '.event == "checkpoint"'
    start_master
    wait_for_recovery master
    stop_run
    matches_calm_run --ps 1 --workers 1
}

# bats test_tags=threads
@test "SIGTERM to every process at once ends with a checkpoint, long before the grace is over" {
    plan_cluster 2 2
    start_master --grace 1000
    for task in "ps 0" "ps 1" "worker 0" "worker 1"; do
        start_task "${task% *}" "${task#* }" --grace 1000
    done
    train --checkpoint-dir ckpt
    before=$(last_step)
    kill -TERM "${pids[@]}"
    for name in "${!pids[@]}"; do
        finish_with 143 "$name"
    done
    step=$(events run '.event == "checkpoint"' | jq -s 'last.step')
    ((step >= before))
    matches_calm_run --ps 2 --workers 2
}

@test "SIGUSR1 saves and goes on" {
    start_cluster 1 1
    train --checkpoint-dir ckpt
    kill -USR1 "${pids[run]}"
    wait_for_event run '.event == "checkpoint"'
    wait_for_steps
    stop_run
    same "$(events run '.event == "checkpoint"' | wc -l)" 2
    matches_calm_run --ps 1 --workers 1
}

flip_last_bit() {
    python3 -c 'import sys, pathlib; p = pathlib.Path(sys.argv[1]); b = p.read_bytes()
p.write_bytes(b[:-2] + bytes([b[-2] ^ 1]) + b[-1:])' "$1"
}

cut_short() {
    truncate -s -9 "$1"
}

@test "a flipped bit or a cut in any file of the newest checkpoint falls back, and ends on the same bits" {
    start_cluster 2 1
    model+=(--master "$master" --json)
    exits 0 dtf-run "${model[@]}" --export calm.safetensors
    exits 0 dtf-run "${model[@]}" --steps 200 --checkpoint-dir whole --checkpoint-every 100
    for file in whole/ckpt-200/*; do
        for damage in flip_last_bit cut_short; do
            rm -rf ckpt && cp -r whole ckpt
            "$damage" "ckpt/${file#whole/}"
            exits 0 dtf-run "${model[@]}" --checkpoint-dir ckpt --export found.safetensors
            contains "$stderr" "damaged checkpoint ckpt/ckpt-200"
            same "$(field start .step)" 100
            cmp calm.safetensors found.safetensors
            [[ -d ckpt/ckpt-200 ]]
        done
    done
}

@test "when every checkpoint is damaged the run stops, and does not start afresh" {
    exits 0 dtf-run "${model[@]}" --checkpoint-dir ckpt --checkpoint-every 200
    for shard in ckpt/*/*.safetensors; do flip_last_bit "$shard"; done
    exits 1 dtf-run "${model[@]}" --checkpoint-dir ckpt --steps 400
    contains "$stderr" ckpt/ckpt-300 ckpt/ckpt-200 "every checkpoint in ckpt is damaged"
    same "$(echo ckpt/ckpt-*)" "ckpt/ckpt-200 ckpt/ckpt-300"
}

@test "a checkpoint of another model is refused with the difference" {
    exits 0 dtf-run "${model[@]}" --checkpoint-dir ckpt
    exits 2 dtf-run "$top/test/system/recovery/sparse.json" --data-dir . --checkpoint-dir ckpt
    contains "$stderr" '"table" is not in the checkpoint' '"w1" is in the checkpoint but not in the graph' \
        '"w2" is float32 [16, 64] in the checkpoint but float32 [24, 64] in the graph'
}

@test "a checkpoint that lacks only slots is refused with the way to go on" {
    exits 0 dtf-run "${model[@]}" --set 'train.optimizer={"type": "sgd", "learning_rate": 0.01}' --checkpoint-dir ckpt
    local adam=(--set 'train.optimizer={"type": "adam", "learning_rate": 0.01}')
    exits 2 dtf-run "${model[@]}" "${adam[@]}" --checkpoint-dir ckpt
    contains "$stderr" 'was trained with another optimizer' 'give it as --init'
    exits 0 dtf-run "${model[@]}" "${adam[@]}" --init ckpt --checkpoint-dir next
}

# bats test_tags=threads
@test "a local cluster restarts its own tasks" {
    start run dtf-run "${model[@]}" --ps 1 --workers 2 --threads 1 "${forever[@]}" --json --log-every 50 \
        --checkpoint-dir ckpt --checkpoint-every 200 --keep 2
    wait_for_event run '.event == "checkpoint"'
    for task in /job:worker/task:1 /job:ps/task:0; do
        kill -KILL "$(task_pid run "$task")"
        wait_for_recovery "$task"
    done
    stop_run
    matches_calm_run --ps 1 --workers 2
}

@test "a container's run goes back to a checkpoint when a ps is lost, and a later run finds the variables" {
    start_cluster 2 1
    train --checkpoint-dir ckpt --checkpoint-every 200 --keep 2 --set config.container=shared
    wait_for_event run '.event == "checkpoint"'
    end_with KILL ps1
    start_task ps 1
    wait_for_recovery /job:ps/task:1
    stop_run
    exits 0 dtf-run "${model[@]}" --master "$master" --set config.container=shared --steps "$step" --json \
        --export live.safetensors
    same "$(field start '[.from, .step]')" "[\"container\",$step]"
    matches_calm_run --ps 2 --workers 1
    same "$(arrays show live.safetensors | cksum)" "$(arrays show calm.safetensors | cksum)"
}

@test "a run as written waits for the worker that its nodes are pinned to" {
    model+=(--set nodes.hidden.device=/job:worker/task:1 --set config.allow_soft_placement=true)
    start_cluster 1 2
    train --checkpoint-dir ckpt
    end_with KILL worker1
    wait_for_note "waiting up to"
    start_task worker 1
    wait_for_recovery /job:worker/task:1
    stop_run
    matches_calm_run --ps 1 --workers 2
}

# The worker's links pass through a relay, and so does HTTP to it.
train_behind_relay() {
    plan_cluster 1 1
    start_master
    start_task ps 0
    local port
    port=$(free_ports 1)
    start_task worker 0 --listen "127.0.0.1:$port"
    serve relay python3 "$top/test/system/strangers.py" stall "${worker_addresses[0]#*:}" "$port"
    train --checkpoint-dir ckpt --timeout 2 "$@"
}

# bats test_tags=threads
@test "a link that stalls while both its tasks answer is dialled again" {
    train_behind_relay
    kill -USR1 "${pids[relay]}"
    wait_for_note "has stalled for"
    wait_for_steps
    stop_run
    matches_calm_run --ps 1 --workers 1
}

@test "so is an async worker's, and links that keep stalling end the run with a checkpoint" {
    train_behind_relay --mode async --log-every 1000
    kill -USR2 "${pids[relay]}"
    finish_with 200 run
    contains "$(<run.err)" "no progress in" "the link between"
    has_event run '.event == "checkpoint"'
}

@test "a new master waits for the last mirror, which is slow to answer, though an empty worker is there" {
    start_cluster 0 2
    train
    kill -STOP "${pids[worker0]}"
    end_with KILL master
    end_with KILL worker1
    start_task worker 1
    start_master
    wait_until grep -q 'waiting up to .* for /job:worker/task:0\|every worker was lost' run.err
    kill -CONT "${pids[worker0]}"
    wait_for_recovery master
    end_with INT run
    same "$status" 130
}
