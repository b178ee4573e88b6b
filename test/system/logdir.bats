#!/usr/bin/env bats
# --logdir, read back with a reader that shares no code with dtf. test/slow has TensorBoard itself.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# board FOLDER FILTER
board() {
    python3 "$top/test/system/event_files.py" "$1" | jq -c "$2"
}

has_on_board() {
    [[ $(board "$@") == true ]]
}

steps='.tags | map_values(map(.step))'

@test "the curves are the run's events, and the histograms and the graph are of its variables" {
    exits 0 dtf-run "${seeded[@]}" --ps 2 --workers 2 --threads 1 --log-every 2 --json --logdir logs/a --export model \
        --set eval.every=4 --set nodes.hidden/w.partitions=3 \
        --set 'train.optimizer.learning_rate={"schedule": "piecewise", "boundaries": [3], "values": [0.25, 0.125]}'
    [[ $output != *'"_'* ]]
    python3 "$top/test/system/event_files.py" logs/a >train.json
    jq -es --slurpfile board train.json 'map(select(.event == "step")) as $events | $board[0].tags |
        ([[.loss, .accuracy, .["speed/examples_per_second"], $events] | transpose[] |
          .[0].step - .[3].step, .[0].value - .[3].loss, .[1].value - .[3].metrics.accuracy,
          .[2].value - .[3].examples_per_second, (.[0].time - now) / 1e9 | fabs] | length == 20 and max < 1e-6)' <<<"$output"
    same "$(jq -c '.tags.learning_rate | map(.value)' train.json)" '[0.25,0.25,0.125,0.125]'
    same "$(board logs/a/eval "$steps")" '{"loss":[4,8],"accuracy":[4,8]}'
    same "$(board logs/a/eval ".tags.loss[-1].value - $(field eval .metrics.loss) | fabs < 1e-6")" true

    arrays show model | jq -e --slurpfile board train.json 'del(.unused) | to_entries | length == 4 and all(
        [.value | .. | numbers] as $values | $board[0].tags["variables/" + .key] | .[0].step == 0 and .[-1].step == 8 and
        (.[-1].value | .count == ($values | length) and (.sum - ($values | add) | fabs) < 1e-5 and
         (.min - ($values | min) | fabs) < 1e-6 and (.max - ($values | max) | fabs) < 1e-6 and
         [foreach .counts[] as $count (0; . + $count)] == [.edges[] as $edge | $values | map(select(. < $edge)) | length]))'
    same "$(jq -c '.graph.matmul1' train.json)" \
        '{"op":"MatMul","inputs":["x","hidden/w/part_0","hidden/w/part_1","hidden/w/part_2"],"device":"/job:worker/replica:0/task:0/device:CPU:0"}'
    contains "$(jq '.graph["out/w"].device' train.json)" /job:ps/
}

@test "a large variable is sampled alike however it is cut, and values that are not finite are left out" {
    cat >graph.json <<'END'
{"nodes": [{"name": "table", "op": "Variable", "shape": [300007, 4], "init": {"type": "normal", "stddev": 1}},
           {"name": "broken", "op": "Variable", "shape": [3], "trainable": false},
           {"name": "counter", "op": "Variable", "shape": [], "dtype": "int64", "trainable": false, "init": "ones"},
           {"name": "ids", "op": "Const", "dtype": "int32", "value": [7]},
           {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "ids"]},
           {"name": "loss", "op": "Mean", "inputs": ["rows", "^broken", "^counter"]}],
 "train": {"loss": "loss", "steps": 1, "optimizer": {"type": "sgd", "learning_rate": 1}}}
END
    arrays safetensors odd.safetensors 'broken=[NaN, 2, -Infinity]'
    exits 0 dtf-run graph.json --logdir whole --init odd.safetensors --init-partly --export /dev/null
    exits 0 dtf-run graph.json --logdir cut --ps 2 --set nodes.table.partitions=5
    table='.tags["variables/table"] | map(.value | del(.sum, .squares))'
    same "$(board cut "$table")" "$(board whole "$table")"
    same "$(board whole '.tags | map_values(.[0].value | objects | [.count, (.sum / .count + 0.5 | floor)]) | .["variables/table", "variables/broken", "variables/counter"]' | xargs)" \
        '[1048576,0] [1,2] [1,1]'
}

@test "a resumed run continues its curves, and one that starts over replaces them" {
    train=(dtf-run "${seeded[@]}" --log-every 2 --set eval.every=4 --logdir logs)
    exits 0 "${train[@]}" --checkpoint-dir ckpt --checkpoint-every 4 --steps 10
    rm -r ckpt/ckpt-{8,10}
    exits 0 "${train[@]}" --checkpoint-dir ckpt --steps 12
    exits 0 "${train[@]}" --checkpoint-dir ckpt --steps 12
    same "$(board logs "$steps | .loss, (.[\"variables/out/b\"] | . == unique and last == 12 and all(. != 10))" | xargs)" '[2,4,6,8,10,12] true'
    same "$(board logs/eval "$steps | .loss")" '[4,8,12]'
    for _ in 1 2; do exits 0 "${train[@]}" --checkpoint-dir ckpt --eval; done
    same "$(board logs/evaluator "$steps | .loss")" '[12]'
    exits 0 "${train[@]}" --steps 3
    same "$(board logs "$steps | .loss") $(board logs/eval "$steps | .loss")" '[2,3] [3]'
}

# bats test_tags=threads
@test "files follow a live run, through a lost ps and a lost master, without doubled steps or other bits" {
    start run dtf-run "${seeded[@]}" "${forever[@]}" --ps 1 --threads 1 --json --log-every 200 --logdir logs --checkpoint-dir ckpt
    wait_for_event run '.event == "step"'
    kill -USR1 "${pids[run]}"
    wait_for_event run '.event == "checkpoint"'
    saved=$(events run '.event == "checkpoint"' | jq .step)
    wait_until has_on_board logs "[.tags.loss[-1].step, .tags[\"variables/out/b\"][-1].step] | min > $saved"
    refuses "--logdir: another run is writing to logs" dtf-run "$small" --logdir logs
    kill -KILL "$(task_pid run /job:ps/task:0)"
    wait_for_event run '.event == "recovered"'
    kill -KILL "$(pgrep -P "${pids[run]}" dtf-master)"
    wait_for_event run '.lost == "master"'
    wait_for_event run ".event == \"step\" and .step > $(events run '.lost == "master"' | jq .step)"
    kill -INT "${pids[run]}"
    finish_with 130 run
    has_on_board logs ".forgotten > 0 and ($steps | all(. == unique))"
    same "$(board logs "$steps | .loss")" "$(jq -cs 'reduce .[] as {$event, $step} ([];
        if $event == "step" then . + [$step] elif $event == "recovered" then map(select(. <= $step)) else . end)' run.out)"

    last=$(events run '.event == "checkpoint"' | jq -s last.step)
    exits 0 dtf-run "${seeded[@]}" --steps "$last" --ps 1 --threads 1 --export calm
    exits 0 dtf-run "${seeded[@]}" --steps "$last" --checkpoint-dir ckpt --export watched
    same "$(arrays show watched)" "$(arrays show calm)"
}

# bats test_tags=threads
@test "the master writes for a detached run, and --attach writes for any" {
    start_cluster 1 1
    exits 0 dtf-run "${seeded[@]}" --master "$master" --detach --logdir detached --log-every 4
    wait_until has_on_board detached/eval '.tags.loss != null'
    same "$(board detached "($steps | .loss), (.graph | length)" | xargs)" '[4,8] 18'
    touch file
    refuses "--logdir: cannot make the folder $PWD/file" dtf-run "$small" --master "$master" --detach --logdir file

    exits 0 dtf-run "${seeded[@]}" "${forever[@]}" --master "$master" --detach --log-every 500
    id=$output
    for watch in 1 2; do
        start watcher dtf-run --master "$master" --attach "$id" --logdir attached --json
        wait_for_event watcher '.event == "step"'
        wait_until has_on_board attached ".tags[\"variables/out/w\"] | length >= $watch"
        kill -INT "${pids[watcher]}"
        finish_with 130 watcher
    done
    has_on_board attached "(.graph | length) == 18 and ($steps | all(. == unique) and .loss[0] == 500)"
}

@test "--attach writes histograms of a run that has lost its master, and under each new one" {
    start_cluster 1 1
    id=$(dtf-run "${seeded[@]}" "${forever[@]}" --master "$master" --detach --log-every 500)
    end_with KILL master
    start watcher dtf-run --master "${ps_addresses[0]}" --attach "$id" --logdir attached --json
    start_master
    wait_for_event watcher '.event == "step"'
    restart_master KILL
    wait_until has_more watcher recovered 2
    adopted=$(events watcher '.event == "recovered"' | jq -s last.step)
    wait_until has_on_board attached ".tags[\"variables/out/w\"][-1].step > $adopted"
}

@test "a folder that cannot be written is refused at the start, and a full one does not end the run" {
    touch file
    refuses "--logdir: cannot make the folder file: Not a directory" dtf-run "$small" --logdir file/logs
    refuses "--logdir: cannot write in /proc: " dtf-run "$small" --logdir /proc
    refuses "--logdir goes with" dtf-run "$small" --logdir logs --predict loss --output out.npy
    exits 2 dtf-run "$small" --logdir logs --set data.train.x=absent.npy
    same "$(ls -A logs)" ""
    exits 0 dtf-run "$small" # fills the cache of data
    # shellcheck disable=SC2016 # the inner shell expands it
    exits 0 bash -c '(ulimit -f 8; exec "$@") | tail -n 1' - dtf-run "$small" --logdir logs --steps 500 --log-every 1
    same "$(grep -c 'nothing more is written for TensorBoard: .*File too large' <<<"$stderr")" 1
    contains "$output" "eval at step 500"
}

@test "async, all-reduce with several optimizers, and a fetch each write what they have" {
    exits 0 dtf-run "${seeded[@]}" --ps 1 --workers 2 --threads 1 --mode async --logdir async
    has_on_board async '.tags | has("gradients/max_staleness") and .["variables/out/b"][-1].step == 8'
    exits 0 dtf-run "${seeded[@]}" --workers 2 --threads 1 --logdir mirrored --set \
        'train.optimizer=[{"type": "sgd", "learning_rate": 0.5, "variables": "out/*"}, {"type": "sgd", "learning_rate": 0.25}]'
    same "$(board mirrored '.tags | [.["learning_rate/0", "learning_rate/1", "variables/out/b"][-1].value | .count? // .]')" '[0.5,0.25,5]'
    exits 0 dtf-run "$small" --fetch out/b --logdir fetched
    same "$(board fetched '[.tags, .graph["out/b"].op]')" '[{},"Variable"]'
}
