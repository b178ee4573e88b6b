#!/usr/bin/env bats
# Where a Table's rows go: checkpoints, exports, --init, other tasks, and what dtf-inspect says of them.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

keyed=("$top/test/system/recovery/keyed.json" --data-dir . --json --threads 1 --set train.replicas=2)

setup() {
    setup_scratch
    awk 'BEGIN { print "key,tens,digit"; for (i = 0; i < 4000; i++) print i "," (-1 - int(i / 10)) "," i % 10 }' >keys.csv
}

# small_graph NODE [IDS]: small.json, which looks the ids up in that node, named t.
small_graph() {
    arrays npy ids.npy int64 "${2:-[5, -7, 5, 1]}"
    jq -n --argjson table "$1" '{
        nodes: [{name: "ids", op: "Placeholder", dtype: "int64", shape: [-1]}, {name: "t"} + $table,
                {name: "rows", op: "EmbeddingLookup", inputs: ["t", "ids"]}, {name: "loss", op: "Sum", inputs: ["rows"]}],
        data: {train: {ids: "ids.npy"}, eval: {ids: "ids.npy"}}, eval: {metrics: ["loss"]},
        train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 1}, batch_size: 4, steps: 1, shuffle: false}}' >small.json
}

table_in() {
    dtf-inspect checkpoint "$1" --json | jq -c ".checkpoints[0].tables[0] | $2"
}

@test "a Table goes on from a checkpoint on any cluster, with its slots, counts and ages" {
    exits 0 dtf-run "${keyed[@]}" --steps 1200 --set train.ema_decay=0.9 --set nodes.table.ttl=700 --export calm.safetensors
    local saving=("${keyed[@]}" --set train.ema_decay=0.9 --set nodes.table.ttl=700 --checkpoint-dir ckpt)
    exits 0 dtf-run "${saving[@]}" --steps 800
    exits 0 dtf-run "${saving[@]}" --steps 900 --ps 3 --workers 1
    exits 0 dtf-run "${saving[@]}" --steps 1100 --workers 2 --mode allreduce
    exits 0 dtf-run "${saving[@]}" --steps 1200 --ps 2 --workers 2 --export resumed.safetensors
    cmp calm.safetensors resumed.safetensors
    same "$(table_in ckpt '[.rows, .parts, .slots]')" \
        "$(arrays show calm.safetensors | jq -c '[(."table/keys" | length), 2, ["adagrad", "ema"]]')"
    exits 0 dtf-inspect checkpoint ckpt
    contains "$output" "WAITING KEYS" "adagrad, ema"
}

@test "checkpoints share what has not changed, and each is whole by itself" {
    local saving=("${keyed[@]}" --set nodes.table.min_count=1 --checkpoint-dir ckpt --keep 2)
    exits 0 dtf-run "${saving[@]}" --steps 700
    local whole
    whole=$(table_in ckpt .bytes)
    exits 0 dtf-run "${saving[@]}" --steps 712 --checkpoint-every 3 --export trained.safetensors
    same "$(table_in ckpt .files)" 6
    (($(table_in ckpt .bytes) < whole * 110 / 100))
    same "$(find ckpt/ckpt-712 -name '*.rows' -links +1 | wc -l)" 5
    mkdir elsewhere
    cp -r ckpt/ckpt-712 elsewhere
    rm -r ckpt
    exits 0 dtf-run "${keyed[@]}" --checkpoint-dir elsewhere --steps 712 --export copied.safetensors
    cmp trained.safetensors copied.safetensors
}

@test "a checkpoint whose own file of rows is damaged is passed over" {
    local saving=("${keyed[@]}" --set nodes.table.min_count=1 --checkpoint-dir ckpt --checkpoint-every 700)
    exits 0 dtf-run "${saving[@]}" --steps 703 --export calm.safetensors
    printf 'damage' | dd of="$(find ckpt/ckpt-703 -name '*.rows' -links 1)" bs=1 seek=100 conv=notrunc status=none
    exits 1 dtf-inspect checkpoint ckpt
    contains "$output" "do not match their checksum"
    exits 0 dtf-run "${saving[@]}" --steps 703 --export again.safetensors
    contains "$output$stderr" "passing over the damaged checkpoint"
    cmp calm.safetensors again.safetensors
}

@test "the checkpoint of a Table that an earlier build wrote still opens" {
    exits 0 dtf-inspect checkpoint "$top/test/fixtures/checkpoint-v2-table"
    small_graph '{"op": "Table", "dim": 2, "min_count": 2, "ttl": 2}' '[1, 3, 9, 9]'
    cp -r "$top/test/fixtures/checkpoint-v2-table" ckpt
    exits 0 dtf-run small.json --checkpoint-dir ckpt --continue --ps 3 --workers 1 --export out.safetensors
    same "$(arrays show out.safetensors)" '{"t":[[-1.0,-1.0],[-1.0,-1.0],[-3.0,-3.0],[0.0,0.0]],"t/keys":[1,3,5,9]}'
}

@test "a checkpoint with another kind of table is refused" {
    small_graph '{"op": "Table", "dim": 2}'
    exits 0 dtf-run small.json --checkpoint-dir ckpt
    refuses '"t" is a table (dim 2) in the checkpoint but a table (dim 3)' \
        dtf-run small.json --checkpoint-dir ckpt --set nodes.t.dim=3
    refuses 'another optimizer' dtf-run small.json --checkpoint-dir ckpt --set train.optimizer.type=adagrad
    small_graph '{"op": "Variable", "shape": [9, 2]}' '[5, 7, 5, 1]'
    refuses 'but float32 [9, 2] in the graph' dtf-run small.json --checkpoint-dir ckpt
}

@test "--init takes a Table from an export, an ONNX file and a checkpoint" {
    exits 0 dtf-run "${keyed[@]}" --checkpoint-dir ckpt --export first.safetensors
    exits 0 dtf-run "${keyed[@]}" --checkpoint-dir ckpt --export first.onnx
    local source
    for source in first.safetensors first.onnx ckpt; do
        exits 0 dtf-run "${keyed[@]}" --init "$source" --steps 0 --ps 2 --workers 1 --export second.safetensors
        cmp first.safetensors second.safetensors
        [[ $output$stderr != *"not used"* ]]
    done
}

@test "--init refuses rows that it cannot give to their keys" {
    small_graph '{"op": "Table", "dim": 1}'
    arrays safetensors in.safetensors 't=[[1], [2]]' 't/keys:int64=[5, -9223372036854775808]'
    exits 0 dtf-run small.json --init in.safetensors --workers 2 --mode allreduce --export out.safetensors
    same "$(arrays show out.safetensors)" '{"t":[[2.0],[-1.0],[-1.0],[-1.0]],"t/keys":[-9223372036854775808,-7,1,5]}'
    arrays safetensors bad.safetensors 't=[[1], [2]]'
    refuses 'need their keys, "t/keys"' dtf-run small.json --init bad.safetensors
    arrays safetensors bad.safetensors 't=[[1], [2]]' 't/keys:int64=[5]'
    refuses 'found int64 [1], expected int64 [2]' dtf-run small.json --init bad.safetensors
    arrays safetensors bad.safetensors 't=[[1], [2]]' 't/keys:int64=[5, 5]'
    refuses 'has a key twice' dtf-run small.json --init bad.safetensors
    jq '.nodes += [{name: "b", op: "Variable", shape: []}]' small.json >biased.json
    arrays safetensors bad.safetensors 'old=[[1]]' 'old/keys:int64=[5]' b=1
    refuses 'lacks the table "t", and has "old"' dtf-run biased.json --init bad.safetensors
    exits 0 dtf-run biased.json --init bad.safetensors --init-rename old=t
    small_graph '{"op": "Variable", "shape": [9, 1]}'
    refuses 'is a Table there' dtf-run small.json --init in.safetensors
}

@test "a looked-up variable that has been given more rows keeps those that it had" {
    small_graph '{"op": "Variable", "shape": [3], "init": {"type": "constant", "value": 9}}' '[0, 2, 2, 2]'
    local momentum=(--set train.optimizer.type=momentum --set train.optimizer.momentum=1) source
    exits 0 dtf-run small.json "${momentum[@]}" --checkpoint-dir ckpt --export old.safetensors
    exits 0 dtf-run small.json "${momentum[@]}" --checkpoint-dir ckpt --export old.onnx
    small_graph '{"op": "Variable", "shape": [7], "init": {"type": "constant", "value": 5}, "partitions": 3}' '[0, 3, 6, 6]'
    local grown=(small.json "${momentum[@]}" --ps 2 --workers 1 --export out.safetensors)
    for source in old.safetensors old.onnx; do
        exits 0 dtf-run "${grown[@]}" --init "$source"
        same "$(arrays show out.safetensors)" '{"t":[7.0,9.0,6.0,4.0,5.0,5.0,3.0]}'
    done
    exits 0 dtf-run "${grown[@]}" --init ckpt
    same "$(arrays show out.safetensors)" '{"t":[6.0,9.0,6.0,4.0,5.0,5.0,3.0]}'
    refuses "add --continue, or give it as --init" dtf-run "${grown[@]}" --checkpoint-dir ckpt
    exits 0 dtf-run "${grown[@]}" --checkpoint-dir ckpt --continue
    same "$(arrays show out.safetensors)" '{"t":[6.0,9.0,6.0,4.0,5.0,5.0,3.0]}'

    refuses "found float32 [7], expected float32 [6]" dtf-run small.json --init out.safetensors --set 'nodes.t.shape=[6]'
    jq '.nodes[2] = {name: "rows", op: "Square", inputs: ["t"]}' small.json >dense.json
    refuses "found float32 [3], expected float32 [7]" dtf-run dense.json --init old.safetensors
}

@test "the best model's Table is exported, with or without a checkpoint folder" {
    small_graph '{"op": "Table", "dim": 2}' '[1, 2, 3, 4, 5, 6, 7, 1, 9, 10, 11, 12]'
    local best=(small.json --json --set train.ema_decay=0.5 --set eval.every=1 --steps 3)
    exits 0 dtf-run "${best[@]}" --steps 1 --export first.safetensors
    best+=(--set 'eval.best={"metric": "loss", "goal": "max"}')
    exits 0 dtf-run "${best[@]}" --ps 2 --workers 1 --export kept.safetensors
    same "$(field best .best_step)" 1
    cmp first.safetensors kept.safetensors
    exits 0 dtf-run "${best[@]}" --checkpoint-dir ckpt --export saved.safetensors --logdir logs
    cmp first.safetensors saved.safetensors
}

@test "a row that is not finite is neither saved nor exported" {
    small_graph '{"op": "Table", "dim": 1}'
    local wild=(small.json --set train.optimizer.learning_rate=3e38)
    exits 1 dtf-run "${wild[@]}" --checkpoint-dir ckpt
    contains "$stderr" 'table "t" is not finite (infinity in the row of key 5)'
    exits 1 dtf-run "${wild[@]}" --export out.safetensors
    contains "$stderr" 'table "t" is not finite (an infinity in the row of key 5)'
}

@test "a container keeps a Table for other runs, and dtf-inspect and the metrics show its size" {
    small_graph '{"op": "Table", "dim": 2, "container": "shared"}'
    start_cluster 2 1
    exits 0 dtf-run small.json --master "$master" --set train.optimizer.type=momentum --set train.optimizer.momentum=0
    arrays npy asked.npy int64 '[5, 2, -7]'
    exits 0 dtf-run small.json --master "$master" --fetch rows --feed ids=asked.npy --json
    contains "$output" '[[-2.0,-2.0],[0.0,0.0],[-1.0,-1.0]]'
    refuses 'holds "t" as a table (dim 2, 2 parts, slots momentum)' \
        dtf-run small.json --master "$master" --set train.optimizer.type=adagrad

    exits 0 dtf-inspect cluster --master "$master" --json
    same "$(jq -c '[.tasks[].tables[]?] | [map(.part), (map(.rows) | add), all(.bytes > 0)]' <<<"$output")" '[[0,1],3,true]'
    exits 0 dtf-inspect placement --master "$master" --json
    same "$(jq -c '.tables | map(.rows) | add' <<<"$output")" 3
    exits 0 dtf-inspect placement small.json --ps 3
    contains "$output" "BYTES A ROW"
    local address
    for address in "${ps_addresses[@]}"; do
        curl --silent --fail --noproxy '*' -H "Authorization: Bearer $DTF_TOKEN" "http://$address/metrics"
    done >metrics.txt
    same "$(awk '/^dtf_table_rows{table="t"/ { rows += $2 } END { print rows }' metrics.txt)" 3
    grep -q '^dtf_table_bytes{table="t"' metrics.txt
}

# cramp TASK MEGABYTES IDS PS WORKERS FLAG...: makes $job, and a cluster for it whose task has so much memory to spare.
cramp() {
    [[ -z ${DTF_SANITIZER:-} ]] || skip "a sanitizer needs all the address space"
    small_graph '{"op": "Table", "dim": 8192, "init": {"type": "constant", "value": 2}}' "$3"
    job=(small.json --json --set train.batch_size=64 --steps 48 --threads 1 "${@:6}")
    MALLOC_ARENA_MAX=1 start_cluster "$4" "$5" # each further arena would take 64 MiB of the limit
    exits 0 dtf-run "${job[@]}" --master "$master" --steps 1
    local used
    used=$(awk '/^VmSize/ { print $2 }' "/proc/${pids[$1]}/status")
    prlimit --pid "${pids[$1]}" --as=$(((used + $2 * 1024) * 1024))
}

# fill_up MEGABYTES IDS WORKERS FLAG...: trains until the second of two ps tasks is full. Sets $step to the checkpoint's.
fill_up() {
    cramp ps1 "$1" "$2" 2 "${@:3}"
    exits 1 dtf-run "${job[@]}" --master "$master" --checkpoint-dir ckpt
    contains "$stderr" "ps/task:1" 'table "t" cannot grow' "more ps tasks" min_count ttl
    step=$(field checkpoint .step)
}

@test "a ps that cannot grow ends the run with a checkpoint, which more tasks go on from" {
    fill_up 100 "$(seq 3072 | jq -sc)" 1
    same "$(table_in ckpt .rows)" $((step * 64))
    exits 0 dtf-run "${job[@]}" --ps 3 --workers 1 --checkpoint-dir ckpt --export resumed.safetensors
    same "$(field start .step)" "$step"
    exits 0 dtf-run "${job[@]}" --export calm.safetensors
    cmp calm.safetensors resumed.safetensors
}

@test "in async, the steps in flight end before a full ps does, so each batch is trained once" {
    fill_up 100 "$(seq 3072 | jq -sc)" 2 --mode async
    ((step > 0))
    same "$(table_in ckpt .rows)" $((step * 64))
    exits 0 dtf-run "${job[@]}" --ps 3 --workers 2 --checkpoint-dir ckpt
    same "$(table_in ckpt .rows)" 3072
}

@test "in async, a step that a full ps could not apply is trained again" {
    fill_up 55 "$(jq -nc '[range(640) | 0] + [range(1; 385)]')" 2 --mode async --steps 16
    ((step <= 10))
    exits 0 dtf-run "${job[@]}" --ps 3 --workers 2 --checkpoint-dir ckpt
    same "$(table_in ckpt .rows)" 385
}

@test "with backup workers, the checkpoint of a full ps has whole steps" {
    fill_up 100 "$(seq 4608 | jq -sc)" 3 --set train.replicas_to_aggregate=2
    same "$(table_in ckpt .rows)" $((step * 64))
}

@test "a full worker of an allreduce run gets advice that fits the mode" {
    cramp worker1 80 "$(seq 3072 | jq -sc)" 0 2 --mode allreduce
    exits 1 dtf-run "${job[@]}" --master "$master"
    contains "$stderr" 'table "t" cannot grow' "every worker holds all of it" "--mode sync"
}
