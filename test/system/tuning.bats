#!/usr/bin/env bats
# What fine-tuning needs: dense updates of tables, schedules that span the run, frozen variables, and eval.best.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash and bats set variables, and each test has its own

load helpers

setup() {
    setup_scratch
    cat >layers.json <<'END'
{"nodes": [{"name": "id", "op": "Placeholder", "shape": [-1], "dtype": "int64"},
           {"name": "words", "op": "Variable", "shape": [500, 100], "init": {"type": "normal", "stddev": 1}},
           {"name": "body", "op": "Variable", "shape": [100, 100], "init": {"type": "normal", "stddev": 0.1}},
           {"name": "head", "op": "Variable", "shape": [100, 2], "init": {"type": "normal", "stddev": 1}},
           {"name": "rows", "op": "EmbeddingLookup", "inputs": ["words", "id"]},
           {"name": "hidden", "op": "MatMul", "inputs": ["rows", "body"]},
           {"name": "out", "op": "MatMul", "inputs": ["hidden", "head"]},
           {"name": "error", "op": "SquaredDifference", "inputs": ["out", 1]},
           {"name": "loss", "op": "Mean", "inputs": ["error"]},
           {"name": "all", "op": "Mul", "inputs": ["words", 1]}],
 "data": {"train": {"id": {"path": "ids.csv", "columns": ["id"]}}},
 "train": {"loss": "loss", "optimizer": {"type": "adamw", "learning_rate": 0.01}, "batch_size": 4, "steps": 6,
           "replicas": 2}}
END
    { echo id; seq 0 23; } >ids.csv
    frozen=(--set nodes.words.trainable=false --set nodes.body.trainable=false)

    # Each step adds 1 to "w", so "distance" is least at the step that "aim" names.
    cat >climb.json <<'END'
{"nodes": [{"name": "w", "op": "Variable", "shape": []},
           {"name": "aim", "op": "Variable", "shape": [], "trainable": false, "init": {"type": "constant", "value": 32}},
           {"name": "loss", "op": "Neg", "inputs": ["w"]},
           {"name": "beyond", "op": "Sub", "inputs": ["w", "aim"]},
           {"name": "distance", "op": "Abs", "inputs": ["beyond"]},
           {"name": "root", "op": "Sqrt", "inputs": ["beyond"]}],
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1}, "steps": 100},
 "eval": {"metrics": ["distance", "root"], "every": 10, "best": {"metric": "distance", "goal": "min", "patience": 3}}}
END
    climb=(dtf-run climb.json --json --export out.safetensors)
}

exported() {
    arrays show out.safetensors | jq "${1:-.w} | round"
}

best() {
    field best '[.step, .stopped, .best_step, .value]'
}

# --- Optimizers and schedules

@test "a table with dense_updates gets its dense gradient's update, to the bit" {
    local rule clip
    for rule in '"momentum", "momentum": 0.9' '"sgd", "weight_decay": 0.1' '"rmsprop", "l2": 0.1' '"adamw"'; do
        clip=$([[ $rule == *l2* ]] && echo 0.5 || echo null)
        local flags=(--set "train.optimizer={\"learning_rate\": 0.01, \"type\": $rule}" --set train.replicas=1
            --set "train.clip_global_norm=$clip" --threads 1)
        exits 0 dtf-run layers.json "${flags[@]}" --set 'nodes.rows.inputs=["all", "id"]' --export dense.safetensors
        [[ $rule == '"adamw"' ]] || flags+=(--set nodes.words.dense_updates=true)
        exits 0 dtf-run layers.json "${flags[@]}" --export rows.safetensors
        cmp dense.safetensors rows.safetensors
    done
    exits 0 dtf-inspect placement layers.json --ps 1 --workers 1 --set nodes.words.dense_updates=true --json
    (($(jq '[.tasks[].bytes_per_step] | max' <<<"$output") < 50000))
}

@test "a schedule spans the run's epochs on every task, and after --continue the new data's" {
    local linear=(--set 'train.optimizer.learning_rate={"schedule": "linear", "initial": 4, "warmup_steps": 2}')
    exits 0 "${climb[@]}" "${linear[@]}" --set eval=null --steps 6 --ps 1 --workers 1
    same "$(exported)" 12
    local epoch=(dtf-run layers.json "${linear[@]}" --set train.steps=null --set train.epochs=1 --json --log-every 1
        --checkpoint-dir ckpt)
    exits 0 "${epoch[@]}"
    same "$(jq -cs 'map(.learning_rate | numbers + 0)' <<<"$output")" "[0,2,4,3,2,1]"
    { echo id; seq 30 45; } >ids.csv
    exits 0 "${epoch[@]}" --continue
    same "$(jq -cs 'map(.learning_rate | numbers + 0)' <<<"$output")" "[0,2,4,2]"
}

# --- Frozen variables

sent_by_ps() {
    curl -sSf --noproxy '*' -H "Authorization: Bearer $DTF_TOKEN" "http://${ps_addresses[0]}/metrics" |
        awk '$1 == "dtf_task_sent_bytes_total" { print $2 }'
}

# bats test_tags=threads
@test "frozen variables reach each worker once, whatever the mode and however often training pauses" {
    local mode before
    start_cluster 1 2
    for mode in train.mode=sync train.mode=async train.replicas_to_aggregate=1; do
        before=$(sent_by_ps)
        exits 0 dtf-run layers.json "${frozen[@]}" --master "$master" --set "$mode" --steps 30 \
            --checkpoint-dir "ckpt-$mode" --checkpoint-every 10
        # They have 240,000 bytes, and a step takes 800 for each worker.
        (($(sent_by_ps) - before > 240000 && $(sent_by_ps) - before < 2 * (240000 + 30 * 1200)))
    done
}

@test "frozen variables give the same bits on any cluster, copied or looked up, and when resumed" {
    exits 0 dtf-run layers.json "${frozen[@]}" --threads 1 --export alone.safetensors
    local flags=(dtf-run layers.json "${frozen[@]}" --threads 1 --ps 2 --workers 2 --export spread.safetensors)
    exits 0 "${flags[@]}" --set nodes.words.partitions=2 --set nodes.body.partitions=2
    cmp alone.safetensors spread.safetensors
    exits 0 "${flags[@]}" --checkpoint-dir ckpt --steps 3
    exits 0 "${flags[@]}" --checkpoint-dir ckpt --checkpoint-every 1
    cmp alone.safetensors spread.safetensors
}

@test "workers get frozen variables again when their ps has been lost" {
    start_cluster 1 2
    start run dtf-run layers.json "${frozen[@]}" --master "$master" "${forever[@]}" --json --checkpoint-dir ckpt \
        --checkpoint-every 200 --keep 1
    wait_for_more run checkpoint 1
    end_with KILL ps0
    start_task ps 0
    wait_until has_more run recovered 1
    wait_for_more run step 2
    end_with INT run
    local step
    step=$(events run '.event == "checkpoint"' | jq -s 'last.step')
    exits 0 dtf-run layers.json "${frozen[@]}" --threads 1 --steps "$step" --export calm.safetensors
    exits 0 dtf-run layers.json "${frozen[@]}" --steps "$step" --checkpoint-dir ckpt --export found.safetensors
    cmp calm.safetensors found.safetensors
}

@test "a frozen mask is saved though it is not finite" {
    arrays safetensors mask.safetensors w=0 aim=-Infinity
    exits 0 "${climb[@]}" --set eval=null --init mask.safetensors --checkpoint-dir ckpt
    exits 0 dtf-run climb.json --set eval=null --checkpoint-dir ckpt --fetch aim
    same "$output" "aim = -inf"
}

# --- The best model

# bats test_tags=threads
@test "the run stops when its patience ends, and exports the best model without a checkpoint" {
    local cluster
    for cluster in "" "--ps 2 --workers 2" "--workers 2" "--ps 1 --workers 2 --mode async"; do
        # shellcheck disable=SC2086 # several flags
        exits 0 "${climb[@]}" $cluster
        same "$(best) $(field 'done' .step) $(exported) $(exported .aim)" "[60,true,30,2] 60 30 32"
        contains "$stderr" 'stopping early at step 60: "distance" has not improved in 3 evaluations'
    done
    exits 0 "${climb[@]}" --set train.ema_decay=0.5
    same "$(best) $(exported) $(exported '.["w/ema"]')" "[60,true,30,3] 30 29"
    exits 0 dtf-run climb.json --steps 33
    contains "$output" "best at step 33:  distance 1"
}

@test "the best checkpoint outlasts --keep, is what is exported and evaluated, and a rerun trains no further" {
    local again
    for again in false true; do
        exits 0 "${climb[@]}" --checkpoint-dir ckpt --checkpoint-every 5 --keep 1 --log-every 1
        same "$(best) $(field best .checkpoint) $(exported)" '[60,true,30,2] "ckpt/ckpt-30" 30'
        same "$(echo ckpt/*) $(field step '. == null')" "ckpt/ckpt-30 ckpt/ckpt-60 $again"
        rm out.safetensors
    done
    exits 0 dtf-run climb.json --checkpoint-dir ckpt --eval --json
    same "$(field eval '[.step, .metrics.distance]')" "[30,2]"
    contains "$stderr" "using the best checkpoint, ckpt/ckpt-30"
    exits 0 dtf-run climb.json --checkpoint-dir ckpt --eval --json --set eval.best=null
    same "$(field eval .step)" 60
    exits 0 dtf-inspect checkpoint ckpt
    contains "$output" 'The best is step 30, where "distance" was 2.'

    exits 0 "${climb[@]}" --checkpoint-dir ckpt --set eval.best.patience=4
    same "$(best) $(exported)" "[70,true,30,2] 30"
    truncate -s 9 ckpt/ckpt-30/shard-0.safetensors
    exits 1 dtf-run climb.json --checkpoint-dir ckpt --eval
    contains "$stderr" "cannot read the best checkpoint, ckpt/ckpt-30"
}

@test "a resumed run ends as one that went through, and another goal starts afresh" {
    local steps
    for steps in 20 40 45 50 100; do
        exits 0 "${climb[@]}" --checkpoint-dir ckpt --keep 1 --steps "$steps"
    done
    same "$(best) $(exported)" "[60,true,30,2] 30"
    exits 0 "${climb[@]}" --checkpoint-dir ckpt --keep 1 --set eval.best.goal=max
    contains "$stderr" "eval.best starts afresh"
    same "$(best) $(exported) $(echo ckpt/*)" "[100,false,100,68] 100 ckpt/ckpt-100"
}

@test "a metric that is not a number is never the best" {
    exits 0 "${climb[@]}" --set eval.best.metric=root --set eval.best.patience=4
    same "$(field best '[.step, .best_step]') $(exported)" "[80,40] 40"
    exits 0 "${climb[@]}" --set eval.best.metric=root
    same "$(best) $(exported)" "[30,true,null,null] 30"
    contains "$stderr" "there is no best model, and --export has the last"
}

@test "eval.best evaluates once an epoch unless told, and is refused where it has no meaning" {
    exits 0 dtf-run layers.json --json --steps 14 --set 'data.eval={"id": {"path": "ids.csv", "columns": ["id"]}}' \
        --set 'eval={"metrics": "loss", "best": {"metric": "loss", "goal": "min"}}'
    same "$(jq -cs 'map(select(.event == "eval") | .step)' <<<"$output")" "[6,12,14]"
    refuses 'did you mean "distance"' "${climb[@]}" --set eval.best.metric=distanse
    refuses '"goal" is missing' "${climb[@]}" --set eval.best.goal=null
    refuses '"best" needs "every"' "${climb[@]}" --set eval.every=null
    refuses 'is in the container "c"' "${climb[@]}" --set config.container=c
}

# The best is at step 1000, and the run then goes on for long enough to be disturbed.
start_long_climb() {
    start run "${climb[@]}" --master "$master" "${forever[@]}" --log-every 1000 --set nodes.aim.init.value=1000 \
        --set eval.every=500 --set eval.best.patience=50 "$@"
    wait_until has_more run eval 4
}

# ends_as_if_calm LOST...
ends_as_if_calm() {
    finish_with 0 run
    output=$(<run.out)
    same "$(best) $(exported) $(count_of run best)" "[26000,true,1000,0] 1000 1"
    same "$(events run '.event == "recovered"' | jq -rs 'map(.lost) | join(" ")')" "$*"
}

@test "the best checkpoint and the patience outlast the master and a ps" {
    start_cluster 1 1
    start_long_climb --checkpoint-dir ckpt --checkpoint-every 1700 --keep 1
    restart_master KILL
    wait_until has_more run recovered 1
    end_with KILL ps0
    start_task ps 0
    ends_as_if_calm master /job:ps/task:0
}

# A worker alone would soon be done, so it is paused while the other is away.
@test "without a checkpoint, the best model outlasts the master and every mirror in turn" {
    start_cluster 0 2
    start_long_climb
    kill -STOP "${pids[worker1]}"
    end_with KILL worker0
    start_task worker 0
    kill -CONT "${pids[worker1]}"
    wait_until has_more run recovered 1
    wait_for_more run eval 2
    kill -STOP "${pids[worker0]}"
    end_with KILL worker1
    start_task worker 1
    restart_master KILL
    kill -CONT "${pids[worker0]}"
    ends_as_if_calm /job:worker/task:0 master /job:worker/task:1
}
