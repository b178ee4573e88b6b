#!/usr/bin/env bats
# --cluster: each copy of dtf-run takes its role, and all exit with the run's code.
# shellcheck disable=SC2154,SC2030,SC2031 # run and the helpers set variables, and each test has its own

load helpers

# start_replica TYPE INDEX FLAG...: in the cluster that $cluster describes.
start_replica() {
    start "$1$2" env TF_CONFIG="{\"cluster\": $cluster, \"task\": {\"type\": \"$1\", \"index\": $2}}" \
        dtf-run --cluster tf_config --json --threads 1 "${@:3}"
}

plan_replicas() {
    plan_cluster 1 2
    cluster=$(printf '{"chief": ["%s"], "worker": ["%s"], "ps": ["%s"]%s}' "${worker_addresses[@]}" \
        "${ps_addresses[0]}" "${1:-}")
}

@test "under TF_CONFIG the chief prints, and the evaluator evaluates the last checkpoint" {
    plan_replicas ', "evaluator": ["127.0.0.1:0"]'
    for type in evaluator chief worker ps; do start_replica "$type" 0 "${seeded[@]}" --checkpoint-dir ckpt --logdir logs; done
    for type in evaluator chief worker ps; do finish_with 0 "${type}0"; done
    has_event chief0 '.event == "start" and (.tasks | length) == 3'
    has_event chief0 '.event == "done" and .step == 8'
    same "$(cat worker0.out ps0.out)" ""
    loss=$(events chief0 '.event == "eval"' | jq .metrics.loss)
    has_event evaluator0 ".event == \"eval\" and .step == 8 and (.metrics.loss - $loss | fabs) < 1e-5"
    for folder in logs logs/eval logs/evaluator; do
        same "$(python3 "$top/test/system/event_files.py" "$folder" | jq -c '.tags.loss | map(.step)')" '[8]'
    done
}

# evaluator_beside_chief CHIEF_FLAG...: the evaluator watches the folder "watched", and the chief ends well.
evaluator_beside_chief() {
    cluster=$(printf '{"chief": ["127.0.0.1:%s"], "evaluator": ["127.0.0.1:0"]}' "$(free_ports 1)")
    start_replica chief 0 "${seeded[@]}" "$@"
    wait_for_event chief0 '.event == "start"'
    start_replica evaluator 0 "${seeded[@]}" --checkpoint-dir watched --timeout "${evaluator_timeout:-2}"
    finish_with 0 chief0
}

@test "an evaluator that never saw a checkpoint fails, naming its folder" {
    evaluator_beside_chief --checkpoint-dir ckpt
    finish_with 1 evaluator0
    contains "$(<evaluator0.err)" "last checkpoint is of step 8, but watched has shown none"
    evaluator_beside_chief
    finish_with 1 evaluator0
    contains "$(<evaluator0.err)" "without a checkpoint, and watched has shown none"
}

@test "so does one that saw only an earlier run's, of any step" {
    for steps in 3 8 20; do
        rm -rf ckpt watched
        exits 0 dtf-run "$small" --steps "$steps" --checkpoint-dir watched
        evaluator_beside_chief --checkpoint-dir ckpt
        finish_with 1 evaluator0
        contains "$(<evaluator0.err)" "watched shows a different one, of step $steps"
    done
}

@test "an evaluator waits for a last checkpoint that its folder shows late" {
    exits 0 dtf-run "$small" --checkpoint-dir watched
    evaluator_timeout=$patience evaluator_beside_chief --checkpoint-dir ckpt
    wait_for_event evaluator0 '.event == "eval"'
    mv watched stale
    mv ckpt watched
    finish_with 0 evaluator0
    loss=$(events chief0 '.event == "eval"' | jq .metrics.loss)
    has_event evaluator0 ".event == \"eval\" and (.metrics.loss - $loss | fabs) < 1e-5"
}

@test "every copy exits with the code of a run that fails" {
    plan_replicas
    for type in chief worker ps; do start_replica "$type" 0 "$small" --set data.train.x=absent.npy; done
    for type in chief worker ps; do finish_with 2 "${type}0"; done
    contains "$(<chief0.err)" absent.npy
}

@test "SIGTERM to every copy at once ends with a checkpoint" {
    plan_replicas
    for type in chief worker ps; do start_replica "$type" 0 "$small" "${forever[@]}" --checkpoint-dir ckpt; done
    wait_for_event chief0 '.event == "step"'
    kill -TERM "${pids[@]}"
    for type in chief worker ps; do finish_with 143 "${type}0"; done
    [ -f "$(events chief0 '.event == "checkpoint"' | tail -n 1 | jq -r .path)/manifest.json" ]
}

@test "a copy whose chief never comes exits 200, and under tf_config the token must be given" {
    plan_replicas
    start_replica ps 0 "$small" --timeout 0.2
    finish_with 200 ps0
    contains "$(<ps0.err)" "${worker_addresses[0]}"
    DTF_TOKEN='' refuses "no token was given" dtf-run "$small" --cluster tf_config
}

@test "under mpirun the last ranks are ps tasks" {
    exits 0 mpirun --allow-run-as-root --oversubscribe -n 3 dtf-run "${seeded[@]}" --cluster mpi --ps 1 --json </dev/null
    same "$(field start '[.tasks[].name]')" '["/job:ps/task:0","/job:worker/task:0","/job:worker/task:1"]'
    same "$(grep -c '"done"' <<<"$output")" 1
}

@test "SIGUSR2 to mpirun ends the job with a checkpoint" {
    start run mpirun --allow-run-as-root --oversubscribe -n 2 dtf-run "$small" "${forever[@]}" --cluster mpi --ps 1 \
        --checkpoint-dir ckpt --json
    wait_for_event run '.event == "step"'
    kill -USR2 "${pids[run]}"
    finish_with 140 run
    [ -f "$(events run '.event == "checkpoint"' | tail -n 1 | jq -r .path)/manifest.json" ]
}

# threads_of_two_ranks CORES CORES: those that each is bound to.
threads_of_two_ranks() {
    local rank
    for rank in 0 1; do
        start "rank$rank" env SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$rank SLURM_STEP_NODELIST=localhost \
            SLURM_STEP_TASKS_PER_NODE=2 taskset -c "${*:rank+1:1}" dtf-run "$small" "${forever[@]}" --cluster slurm --json
    done
    wait_for_event rank0 '.event == "start"'
    exits 0 dtf-inspect cluster --json --master "$(head -n 1 rank0.out | jq -r .master)"
    threads=$(jq -c '[.tasks[].threads]' <<<"$output")
    kill -INT "${pids[rank0]}"
    for rank in 0 1; do finish_with 130 "rank$rank"; done
}

@test "ranks divide their cores only if they are bound to the same ones" {
    (($(dtf-inspect devices --json | jq '.devices[0].cores') >= 2)) || skip "this needs two cores"
    read -r first second _ < <(python3 -c 'import os; print(*sorted(os.sched_getaffinity(0)))')
    threads_of_two_ranks "$first,$second" "$first,$second"
    same "$threads" '[1,1]'
    (($(nproc) == $(dtf-inspect devices --json | jq '.devices[0].cores'))) || skip "a quota would be divided"
    threads_of_two_ranks "$first,$second" "$second"
    same "$threads" '[2,1]'
}

@test "with Slurm's variables, ranks find each other" {
    for rank in 1 0; do
        start "rank$rank" env SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$rank \
            SLURM_STEP_NODELIST=localhost SLURM_STEP_TASKS_PER_NODE=2 dtf-run "$small" --cluster slurm --json
    done
    finish_with 0 rank0
    finish_with 0 rank1
    has_event rank0 '.event == "start" and (.tasks | length) == 2'
}
