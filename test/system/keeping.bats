#!/usr/bin/env bats
# With default settings no run is lost: saves that nobody asked for, the last good state, locks, pauses and orphans.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash and bats set variables, and each test has its own

load helpers

setup() {
    setup_scratch
    cat >bowl.json <<'END'
{"nodes": [{"name": "w", "op": "Variable", "shape": [8], "init": "ones"},
           {"name": "off", "op": "Sub", "inputs": ["w", 3]},
           {"name": "half", "op": "L2Loss", "inputs": ["off"]},
           {"name": "loss", "op": "Add", "inputs": ["half", 1]}],
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.01}, "steps": 2000000000}}
END
}

steps_in() {
    find "$1" -maxdepth 1 -name 'ckpt-*' | sed 's/.*-//' | sort -n | xargs
}

state_of() {
    dtf-inspect runs --master "${2:-$master}" --json | jq -r --arg run "$1" '.runs[] | select(.run == $run) | .state'
}

is_in_state() {
    [[ $(state_of "$1" "${3:-}") == "$2" ]]
}

# submit SETTINGS: a detached run named "it", which saves unasked as often as the cost of that allows.
submit() {
    jq "{run: \"it\", graph: ., detach: true, checkpoint_dir: \"$PWD/ckpt\", rolling_seconds: 0.01, log_every: 100000}
        + $1" bowl.json | post /v1/runs
    start run dtf-run --master "$master" --attach it --json
}

# --- Saving

# bats test_tags=slow
@test "--checkpoint-dir alone saves within about a minute" {
    start run dtf-run bowl.json --checkpoint-dir ckpt --json --log-every 1000000000
    wait_for_event run '.event == "start"'
    patience=120 wait_for_event run '.event == "checkpoint"'
    test -e "$(events run '.event == "checkpoint"' | jq -r .path)/rolling"
}

# bats test_tags=threads
@test "saves that nobody asked for roll, and those that were asked for stay" {
    start_cluster 1 1
    submit '{}'
    wait_for_more run checkpoint 1
    echo '{"action": "save"}' | post /v1/runs/it/signal
    wait_for_more run checkpoint 6
    echo '{"action": "stop"}' | post /v1/runs/it/signal
    finish run
    same "$(find ckpt -name manifest.json | wc -l) $(find ckpt -name rolling | wc -l)" "3 1"
}

@test "a save that nobody asked for fails without ending the run" {
    plan_cluster 1 1
    start_master
    start_task worker 0
    serve ps0 prlimit --fsize=4000 dtf-ps --cluster_spec "$spec" --threads 1
    jq '.nodes[0].shape = [4000]' bowl.json >big.json && mv big.json bowl.json
    submit '{}'
    wait_until grep -q 'too large; the run goes on' run.err
    wait_for_more run step 1
    same "$(state_of it)" running
}

@test "a diverging run keeps its best checkpoint, through a restart, until a run ends well" {
    # It falls for 40 steps, and then each step is twice as far off as the last.
    run=(dtf-run bowl.json --checkpoint-dir ckpt --checkpoint-every 10 --keep 1
        --set 'train.optimizer.learning_rate={"schedule": "piecewise", "boundaries": [40], "values": [0.05, 3]}')
    exits 0 "${run[@]}" --steps 70
    contains "$stderr" "ckpt/ckpt-40, which stays"
    same "$(steps_in ckpt)" "40 70"
    exits 1 "${run[@]}" --steps 200
    contains "$stderr" "not finite; a lower learning rate may help"
    same "$(steps_in ckpt)" "40 100"
    rm -r ckpt/ckpt-100
    exits 0 dtf-run bowl.json --checkpoint-dir ckpt --checkpoint-every 10 --keep 1 --steps 300
    same "$(steps_in ckpt)" 300
}

@test "the last good checkpoint outlasts the days that go on from a diverged one" {
    day=(dtf-run bowl.json --checkpoint-dir ckpt --keep 1 --continue --set train.batch_size=1 --set data.train.x=x.csv
        --set 'nodes.half={"name": "half", "op": "L2Loss", "inputs": ["scaled"]}')
    jq '.nodes += [{name: "x", op: "Placeholder", shape: [-1, 1]}, {name: "scaled", op: "Mul", inputs: ["off", "x"]}]' \
        bowl.json >with_data && mv with_data bowl.json
    echo 5 >x.csv
    exits 0 "${day[@]}" --steps 10
    echo 20 >x.csv
    exits 0 "${day[@]}" --steps 10
    same "$(steps_in ckpt)" "10 20"
    echo 1 >x.csv
    exits 0 "${day[@]}" --steps 10
    contains "$stderr" "ckpt/ckpt-10, which stays"
    same "$(steps_in ckpt)" "10 30"
    echo 6 >x.csv
    exits 0 "${day[@]}" --steps 500
    same "$(steps_in ckpt)" 530
}

@test "a folder that is moved away is made again, but another run's is left alone" {
    start run dtf-run bowl.json --checkpoint-dir ckpt --json
    wait_for_event run '.event == "step"'
    mv ckpt moved
    kill -TERM "${pids[run]}"
    finish_with 143 run
    (($(steps_in ckpt) >= $(events run '.event == "step"' | jq -s last.step)))

    start run dtf-run bowl.json --checkpoint-dir taken --json --keep 1
    wait_for_event run '.event == "step"'
    rm -r taken
    exits 0 dtf-run bowl.json --checkpoint-dir taken --steps 1
    kill -TERM "${pids[run]}"
    finish_with 1 run
    contains "$(<run.err)" "replaced by another run's"
    same "$(steps_in taken)" 1
}

@test "a fetch does not take an empty folder for a model" {
    refuses 'typo has no checkpoint to take "w" from' dtf-run bowl.json --checkpoint-dir typo --fetch w
}

@test "the checkpoint that a run resumed from stays if the run diverges at once" {
    exits 0 dtf-run bowl.json --checkpoint-dir ckpt --steps 100
    exits 1 dtf-run bowl.json --checkpoint-dir ckpt --checkpoint-every 1 --keep 2 --set train.optimizer.learning_rate=9
    same "$(steps_in ckpt | cut -d ' ' -f 1) $(steps_in ckpt | wc -w)" "100 3"
}

@test "a last checkpoint that fails does not prevent the export" {
    flags=(bowl.json --steps 9 --set 'nodes.w.shape=[2000]' --set train.optimizer.type=adam)
    exits 1 prlimit --fsize=12000 dtf-run "${flags[@]}" --checkpoint-dir ckpt --export found.safetensors
    contains "$stderr" "saving step 9" "too large"
    exits 0 dtf-run "${flags[@]}" --export calm.safetensors
    cmp found.safetensors calm.safetensors
}

@test "a run that gives up on its workers saves what the ps holds" {
    start_cluster 1 1
    start run dtf-run bowl.json --master "$master" --checkpoint-dir ckpt --json --timeout 1
    wait_for_event run '.event == "step"'
    kill -KILL "${pids[worker0]}"
    finish_with 200 run
    (($(steps_in ckpt) >= $(events run '.event == "step"' | jq -s last.step)))
}

@test "so does one that is stopped while it waits for them" {
    start_cluster 1 1
    start run dtf-run bowl.json --master "$master" --checkpoint-dir ckpt --json
    wait_for_event run '.event == "step"'
    kill -KILL "${pids[worker0]}"
    wait_until grep -q 'waiting up to' run.err
    kill -INT "${pids[run]}"
    finish_with 130 run
    (($(steps_in ckpt) >= $(events run '.event == "step"' | jq -s last.step)))
}

# --- Locks

hold_lock() {
    mkdir ckpt
    start holder python3 -c 'import fcntl, signal
file = open("ckpt/.lock", "w")
fcntl.lockf(file, fcntl.LOCK_EX)
print("locked", flush=True)
signal.pause()'
    wait_until grep -q locked holder.out
}

@test "a lock whose holder shows no life is waited for, and is exit 200 if it stays" {
    hold_lock
    exits 200 dtf-run bowl.json --checkpoint-dir ckpt --steps 5 --timeout 0.5
    contains "$stderr" "waited 0.5 s for the lock" ckpt
    start run dtf-run bowl.json --checkpoint-dir ckpt --steps 5
    wait_until grep -q 'no sign of life' run.err
    kill -KILL "${pids[holder]}"
    finish_with 0 run
}

@test "the command of a dtf-run that was killed waits for that one's save, and goes on from it" {
    run=(dtf-run bowl.json --checkpoint-dir ckpt --ps 1 --workers 2 --json)
    start first "${run[@]}"
    wait_for_event first '.event == "step"'
    kill -KILL "${pids[first]}"
    finish first
    start second "${run[@]}"
    wait_for_event second '.event == "start" and .step > 0'
    kill -INT "${pids[second]}"
    finish_with 130 second
}

# --- Clients and masters that go away

# bats test_tags=threads
@test "a run whose client has died saves, and ends" {
    start_cluster 1 1
    start run dtf-run bowl.json --master "$master" --checkpoint-dir ckpt --json --timeout 1
    wait_for_event run '.event == "step"'
    kill -KILL "${pids[run]}"
    wait_until is_in_state "$(head -n 1 run.out | jq -r .run)" expired
    (($(steps_in ckpt) >= 100))
}

@test "a client that is paused for longer than the time-out finds its run, which has saved" {
    start_cluster 1 1
    start run dtf-run bowl.json --master "$master" --checkpoint-dir ckpt --json --timeout 1 --log-every 1000
    wait_for_event run '.event == "step"'
    kill -STOP "${pids[run]}"
    wait_until compgen -G 'ckpt/ckpt-*'
    kill -CONT "${pids[run]}"
    wait_for_event run '.event == "checkpoint"'
    wait_for_more run step 2
    kill -INT "${pids[run]}"
    finish_with 130 run
    same "$(count_of run recovered)" 0
}

@test "a whole cluster that is paused for longer than any time-out goes on, and loses no task" {
    start run setsid dtf-run bowl.json --ps 1 --workers 2 --json --timeout 1 --log-every 1000
    wait_for_event run '.event == "step"'
    kill -STOP -- "-${pids[run]}"
    sleep 13 # the pause under test: a task's lease is 12 s
    kill -CONT -- "-${pids[run]}"
    wait_for_more run step 20
    kill -INT "${pids[run]}"
    finish_with 130 run
    same "$(count_of run recovered) $(grep -c 'lost\|again' run.err)" "0 0"
}

# bats test_tags=threads
@test "a restarted master adopts a detached run, which can be attached, saved and cancelled" {
    start_cluster 1 2
    id=$(dtf-run bowl.json --master "$master" --detach --checkpoint-dir ckpt --log-every 1000)
    start early dtf-run --master "$master" --attach "$id" --json
    wait_for_event early '.event == "step"'
    restart_master KILL
    start late dtf-run --master "${ps_addresses[0]}" --attach "$id" --json
    wait_for_event late '.event == "recovered" and .lost == "master" and .step >= 1000'
    wait_for_event early '.event == "recovered"'
    echo '{"action": "save"}' | post "/v1/runs/$id/signal"
    wait_for_event early '.event == "checkpoint"'
    restart_master TERM
    wait_until has_more early recovered 2
    exits 0 dtf-run --master "$master" --cancel "$id"
    finish_with 1 early
    finish_with 1 late
    same "$(count_of early start)" 1
}

@test "a detached run ends on the same bits under the master that adopts it" {
    start_cluster 0 2
    steps=(--steps 30000 --set train.optimizer.learning_rate=0.0001)
    id=$(dtf-run bowl.json --master "$master" --detach --checkpoint-dir ckpt "${steps[@]}" --checkpoint-every 10000)
    kill -STOP "${pids[worker1]}"
    restart_master KILL
    kill -CONT "${pids[worker1]}"
    exits 0 dtf-run --master "$master" --attach "$id"
    exits 0 dtf-run bowl.json "${steps[@]}" --checkpoint-dir ckpt --export found.safetensors
    exits 0 dtf-run bowl.json "${steps[@]}" --workers 2 --export calm.safetensors
    cmp found.safetensors calm.safetensors
}

@test "a run whose master stays away is cancelled through a task, and no master takes it up again" {
    start_cluster 1 2
    id=$(dtf-run bowl.json --master "$master" --detach --checkpoint-dir ckpt --checkpoint-every 1000 --keep 1)
    wait_until compgen -G 'ckpt/ckpt-*'
    kill -KILL "${pids[master]}"
    kill -STOP "${pids[worker1]}" # it may not hear of the end
    exits 0 dtf-run --master "${ps_addresses[0]}" --cancel "$id"
    contains "$stderr" "cancelled run $id, which had lost its master"
    start_master
    jq "{run: \"$id\", graph: ., detach: true, resume: true}" bowl.json | post /v1/runs
    kill -CONT "${pids[worker1]}"
    wait_until is_in_state "$id" cancelled
}

resident_megabytes() {
    echo $(($(ps -o rss= -p "$1") / 1024))
}

is_below() {
    (($(resident_megabytes "$1") < $2))
}

# bats test_tags=slow
@test "a master frees a finished run, and still shows its placement" {
    jq -n '[range(3000) | {name: "v\(.)", op: "Variable", shape: [4]}, {name: "l\(.)", op: "L2Loss", inputs: ["v\(.)"]}]
        | {nodes: (. + [{name: "loss", op: "AddN", inputs: [range(3000) | "l\(.)"]}]),
           train: {loss: "loss", optimizer: {type: "adam", learning_rate: 0.1}, steps: 1}}' >many.json
    start_cluster 1 2
    idle=$(resident_megabytes "${pids[master]}")
    for _ in 1 2 3 4; do
        exits 0 dtf-run many.json --master "$master" --json
    done
    wait_until is_below "${pids[master]}" $((idle + 30))
    exits 0 dtf-inspect placement --master "$master" "$(field start .run | jq -r .)" --json
    same "$(jq '[.nodes[] | select(.op == "L2Loss")] | length' <<<"$output")" 3000
}
