#!/usr/bin/env bats
# --trace, dtf-inspect profile and /metrics. Whether a verdict is right depends on timing: see test/slow/profile.bats.
# shellcheck disable=SC2154 # helpers sets the variables

load helpers

# slices CATEGORY FILTER: from trace.json, sorted and without repeats.
slices() {
    jq -c --arg category "$1" "[.traceEvents[] | select(.cat == \$category and .ph == \"X\") | $2] | unique" trace.json
}

traced_steps() {
    slices step 'select(.name | startswith("train")) | .args.step' | jq -c '[first, last, length]'
}

traced_tasks() {
    jq -r '[.traceEvents[] | select(.name == "process_name") | .args.name | ltrimstr("task ")] | sort | join(" ")' trace.json
}

# There are arrows, each has two ends on two tasks, and none points back in time.
arrows_are_sound() {
    jq -e '[.traceEvents[] | select(.cat == "transfer")] | group_by(.id) | length > 0 and
        all(map(.ph) == ["s", "f"] and .[0].pid != .[1].pid and .[0].ts <= .[1].ts + 0.01)' trace.json
}

# metric ADDRESS NAME
metric() {
    curl -sSf -H "Authorization: Bearer $DTF_TOKEN" "http://$1/metrics" | awk -v name="$2" '$1 == name { print $2 }'
}

# bats test_tags=threads
@test "a trace has every task's kernels, input, waits and transfers, for the steps asked for" {
    exits 0 dtf-run "${seeded[@]}" --ps 1 --workers 2 --steps 30 --trace trace.json --trace-steps 11-20 --export traced
    contains "$stderr" "wrote a trace of steps 11 to 20 to trace.json"
    same "$(traced_tasks)" "/job:ps/task:0 /job:worker/task:0 /job:worker/task:1"
    same "$(traced_steps)" "[11,20,10]"
    contains "$(slices kernel '[.pid, .args.op]')" '[1,"Apply"]' '[2,"MatMul"]' '[3,"MatMul"]'
    same "$(slices input .name)" '["x","y"]'
    contains "$(slices wait '[.pid, .args.from]')" '[2,"/job:ps/task:0"]' '[1,"/job:worker/task:'
    same "$(slices receive 'select(.name == "variable \"out/w\"") | [.pid, .args.bytes]')" "[[2,340],[3,340]]"
    arrows_are_sound
    exits 0 dtf-run "${seeded[@]}" --ps 1 --workers 2 --steps 30 --export plain
    cmp traced plain

    exits 0 dtf-inspect profile trace.json
    contains "$output" "steps 11 to 20" /job:worker/task:1 MatMul "Verdict: " "Try: "
    jq . trace.json >pretty.json
    same "$(dtf-inspect profile pretty.json)" "$output"
}

@test "a run in one process is traced from where it resumes, and so is a fetch" {
    exits 0 dtf-run "${seeded[@]}" --steps 5 --checkpoint-dir ckpt --trace trace.json --trace-steps 9-10
    contains "$stderr" "wrote an empty trace"
    refuses "holds no step" dtf-inspect profile trace.json
    exits 0 dtf-run "${seeded[@]}" --steps 300 --checkpoint-dir ckpt --trace trace.json
    same "$(traced_steps)" "[6,105,100]"
    exits 0 dtf-run "${seeded[@]}" --fetch out/w --repeat 3 --trace trace.json
    same "$(slices step .name)" '["fetch 1","fetch 2","fetch 3"]'
}

@test "a trace is written when its steps are done, while the run goes on" {
    start train dtf-run "${seeded[@]}" --workers 2 "${forever[@]}" --trace trace.json --trace-steps 4 --log-every 100000
    wait_until grep -q "wrote a trace" train.err
    same "$(traced_steps)" "[1,4,4]"
    arrows_are_sound
}

# bats test_tags=slow
@test "a trace stops at its limit, and says so" {
    exits 0 dtf-run "${seeded[@]}" --steps 20000 --log-every 20000 --trace trace.json --trace-steps 20000
    contains "$stderr" "a trace has no room for more"
    (($(wc -l <trace.json) < 200100))
    same "$(dtf-inspect profile trace.json --json | jq '.full and .last_step < 20000')" true
}

@test "a trace outlasts a lost worker, a lost master and a signal" {
    jq '.nodes += [{name: "big", op: "Variable", shape: [2000000]}, {name: "penalty", op: "L2Loss", inputs: ["big"]},
        {name: "all", op: "Add", inputs: ["loss", "penalty"]}] | .train.loss = "all"' "$small" >slow.json
    start_cluster 1 2
    start train dtf-run slow.json --data-dir "$(dirname "$small")" --master "$master" "${forever[@]}" --json \
        --log-every 1 --trace trace.json --trace-steps 100000
    local name step
    for name in worker1 master; do
        wait_for_event train ".event == \"step\" and .step > ${step:-0} + 2"
        kill -KILL "${pids[$name]}"
        finish "$name"
        [[ $name != master ]] || start_master
        wait_for_event train ".event == \"recovered\" and (.lost | test(\"${name%1}\"))"
        step=$(events train '.event == "recovered"' | jq -s 'last.step')
    done
    wait_for_event train ".event == \"step\" and .step > $step + 2"
    kill -INT "${pids[train]}"
    finish_with 130 train
    same "$(slices step 'select(.pid == 1) | .args.generation' | jq 'length >= 3')" true
    same "$(traced_steps | jq "first == 1 and .[1] == .[2] and .[1] > $step")" true
    arrows_are_sound
}

@test "clocks that are far apart are aligned" {
    unshare --user --map-root-user --time --monotonic 1 true 2>/dev/null || skip "time namespaces are not permitted"
    plan_cluster 1 1
    start_task ps 0
    serve worker0 unshare --user --map-root-user --time --monotonic 5000 dtf-worker --cluster_spec "$spec" --threads 1
    exits 0 dtf-run "${seeded[@]}" --master "${worker_addresses[0]}" --steps 20 --trace trace.json
    arrows_are_sound
    dtf-inspect profile trace.json --json | jq -e '.tasks[1] | (.clock_offset + 5000 | fabs) <= .clock_error + 1e-6'
}

# bats test_tags=threads
@test "a live run is sampled, and its metrics count what it does" {
    start_cluster 1 2
    refuses "no run in progress" dtf-inspect profile --master "$master"
    exits 0 dtf-run "${seeded[@]}" --master "$master" --steps 40 --checkpoint-dir ckpt --checkpoint-every 20 --json
    local run
    run=$(field start .run)
    same "$(metric "$master" "dtf_run_step{run=$run}")" 40
    same "$(metric "$master" "dtf_run_examples{run=$run}")" $((40 * $(jq .train.batch_size "$small")))
    same "$(metric "$master" "dtf_run_checkpoints_total{run=$run}")" 2
    same "$(metric "$master" "dtf_run_loss{run=$run}" | jq ". - $(field step .loss) | fabs < 1e-6")" true
    same "$(metric "$master" 'dtf_master_runs{state="done"}')" 1
    (($(metric "${worker_addresses[1]}" dtf_task_steps_total) >= 40))
    (($(metric "${ps_addresses[0]}" dtf_task_sent_bytes_total) > 2 * 40 * 1312))
    (($(metric "${worker_addresses[0]}" dtf_task_received_bytes_total) > 40 * 1312))
    same "$(curl -s -o /dev/null -w '%{http_code}' "http://$master/metrics")" 401
    refuses "has ended" dtf-inspect profile --master "$master" "${run//\"/}"

    start train dtf-run "${seeded[@]}" --master "$master" --mode async "${forever[@]}" --json --log-every 100
    wait_for_event train '.event == "step"'
    same "$(metric "${ps_addresses[0]}" dtf_task_variable_bytes)" $((4 * (13 * 17 + 17 + 17 * 5 + 5 + 3)))
    wait_until samples_both_workers
    same "$(jq -r '.tasks | map(.role) | join(" ")' profile.json)" "ps worker worker"
    jq -e '.verdict.advice and (.tasks | all(.time | add - 1 | fabs < 0.01))' profile.json
    same "$(dtf-inspect profile trace.json --json | jq .steps)" "$(jq .steps profile.json)"
}

samples_both_workers() {
    dtf-inspect profile --master "$master" --seconds 0.05 --json --trace trace.json >profile.json &&
        jq -e '.tasks | length == 3' profile.json
}

@test "bad flags and files for traces are refused" {
    refuses "--trace-steps needs --trace" dtf-run "$small" --trace-steps 5
    local steps
    for steps in 0 x 5-4 0-3 3-; do
        refuses "--trace-steps: found \"$steps\"" dtf-run "$small" --trace t --trace-steps "$steps"
    done
    refuses "--trace: " dtf-run "$small" --trace missing/t
    refuses "dtf-inspect profile --trace" dtf-run "$small" --master 127.0.0.1:1 --detach --trace t
    refuses "cannot read t" dtf-inspect profile t
    refuses "is not a trace that dtf wrote" dtf-inspect profile "$small"
    refuses "are for sampling a live run" dtf-inspect profile "$small" --seconds 1
    refuses "runs does not take --seconds" dtf-inspect runs --seconds 1
}
