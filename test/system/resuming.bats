#!/usr/bin/env bats
# What a checkpoint says of the order of examples, and how a run goes on from it: as it was, or with --continue.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

# With the rate equal to the batch size, "uses" counts how often each row has been trained on.
setup() {
    setup_scratch
    cat >graph.json <<'END'
{"nodes": [{"name": "row", "op": "Placeholder", "shape": [-1], "dtype": "int64"},
           {"name": "uses", "op": "Variable", "shape": [24]},
           {"name": "found", "op": "EmbeddingLookup", "inputs": ["uses", "row"]},
           {"name": "less", "op": "Neg", "inputs": ["found"]},
           {"name": "loss", "op": "Mean", "inputs": ["less"]}],
 "data": {"train": {"row": {"path": "day1.csv", "columns": ["row"]}}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 2}, "batch_size": 2, "epochs": 1}}
END
    { echo row; seq 0 15; } >day1.csv
    { echo row; seq 8 23; } >day2.csv
    train=(dtf-run graph.json --checkpoint-dir ckpt --json --log-every 1 --export out.safetensors)
    day2=(--set data.train.row.path=day2.csv)
}

batch() {
    echo --set "train.batch_size=$1" --set "train.optimizer.learning_rate=$1"
}

uses() {
    arrays show "${1:-out.safetensors}" | jq -r '.uses | map(round | tostring) | join("")'
}

# bats test_tags=threads
@test "another batch size goes on from the same example, and so does the next" {
    exits 0 "${train[@]}" --steps 3
    # shellcheck disable=SC2046 # several flags
    exits 0 "${train[@]}" $(batch 4) --steps 5 --ps 1 --workers 2
    # shellcheck disable=SC2046
    exits 0 "${train[@]}" $(batch 1) --workers 1
    same "$(field start '[.step, .steps]') $(uses)" "[5,7] 111111111111111100000000"
    exits 0 dtf-inspect checkpoint ckpt --json
    same "$(jq -c '[.checkpoints[].order | [.batch_size, .position]]' <<<"$output")" "[[1,16],[4,14],[2,6]]"
}

@test "other data, another seed or another order is refused, and the folder stays as it was" {
    exits 0 "${train[@]}" --steps 3
    refuses 'ckpt/ckpt-3 was trained on other data, with other values for "row"' "${train[@]}" "${day2[@]}"
    contains "$stderr" --continue
    refuses "train.seed 0, where this run has 5" "${train[@]}" --set train.seed=5
    refuses "train.shuffle true" "${train[@]}" --set train.shuffle=false
    echo 16 >>day1.csv
    refuses "of 16 examples where this run has 17" "${train[@]}"
    same "$(ls ckpt)" ckpt-3
}

@test "the same examples in another file are the same data" {
    exits 0 "${train[@]}" --steps 3
    sed 's/$/\r/' day1.csv | gzip >moved.csv.gz
    exits 0 "${train[@]}" --set data.train.row.path=moved.csv.gz
    same "$(uses)" 111111111111111100000000
}

@test "--continue trains a new day in a new order, and is a plain resume on that day" {
    exits 0 "${train[@]}" --continue
    exits 0 "${train[@]}" --continue "${day2[@]}" --steps 3
    same "$(field start '[.step, .steps]')" "[8,11]"
    exits 0 dtf-run graph.json "${day2[@]}" --steps 3 --export alone.safetensors
    same "$((10#$(uses | cut -c 9-) - 1111111100000000))" "$((10#$(uses alone.safetensors | cut -c 9-)))"
    for _ in 1 2; do
        exits 0 "${train[@]}" --continue "${day2[@]}"
        same "$(field "done" .step) $(uses)" "16 111111112222222211111111"
    done
    exits 0 "${train[@]}" "${day2[@]}" --set train.epochs=2
    same "$(field "done" .step) $(uses)" "24 111111113333333322222222"
}

@test "after --continue the warm-up starts again, and a decay goes on" {
    rate=(--set 'train.optimizer.learning_rate={"schedule": "piecewise", "boundaries": [3], "values": [800, 80],
        "warmup_steps": 4}' --set train.shuffle=false --steps 4)
    exits 0 "${train[@]}" "${rate[@]}"
    exits 0 "${train[@]}" "${rate[@]}" --continue "${day2[@]}" --ps 1 --workers 2
    same "$(jq -cs 'map(select(.event == "step") | .learning_rate)' <<<"$output")" "[20,40,60,80]"
    same "$(arrays show out.safetensors | jq -c '[.uses[0, 2, 6, 8, 10, 12, 14] | round]')" "[100,200,400,10,20,30,40]"
}

@test "a run that has gone on with other data recovers to the same bits, from either day's checkpoint" {
    seq 1 1500 >numbers.txt
    model=(dtf-run "$top/test/system/recovery/dense.json" --data-dir . --ps 1 --workers 2 --threads 1 --json)
    exits 0 "${model[@]}" --checkpoint-dir ckpt --steps 30
    cp -r ckpt calm
    seq 5000 6000 >numbers.txt
    model+=(--continue --set train.batch_size=14)
    start run "${model[@]}" --checkpoint-dir ckpt "${forever[@]}"
    wait_for_event run '.event == "step"'
    kill -KILL "$(task_pid run /job:ps/task:0)"
    wait_for_event run '.event == "recovered" and .step == 30'
    kill -KILL "$(pgrep --parent "${pids[run]}" --full dtf-master)"
    wait_for_event run '.event == "recovered" and .lost == "master"'
    kill -INT "${pids[run]}"
    finish_with 130 run
    steps=$(events run '.event == "checkpoint"' | jq -s 'last.step - 30')
    exits 0 "${model[@]}" --checkpoint-dir ckpt --steps $((steps + 5)) --export found.safetensors
    exits 0 "${model[@]}" --checkpoint-dir calm --steps $((steps + 5)) --export calm.safetensors
    cmp found.safetensors calm.safetensors
}

@test "a checkpoint of version 1 resumes where it was, or goes on with --continue" {
    cp -r "$top/test/fixtures/checkpoint-v1-resumed" ckpt
    cp -r ckpt other
    exits 0 "${train[@]}"
    same "$(field start .step) $(uses)" "3 111111111111111100000000"
    exits 0 dtf-run graph.json --checkpoint-dir other --continue "${day2[@]}" --json
    same "$(field start '[.step, .steps]')" "[3,11]"
}

@test "a container's run is held to its checkpoint's data too" {
    start_cluster 1 1
    shared=(--master "$master" --set config.container=daily)
    exits 0 "${train[@]}" "${shared[@]}"
    refuses --continue "${train[@]}" "${shared[@]}" "${day2[@]}"
    exits 0 "${train[@]}" "${shared[@]}" "${day2[@]}" --continue
    same "$(field start .from) $(uses)" '"container" 111111112222222211111111'
}
