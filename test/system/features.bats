#!/usr/bin/env bats
# A model is fed the coding that it learnt, wherever it is stored and whatever it is run for.
# shellcheck disable=SC2154 # helpers sets the variables

load helpers

setup() {
    setup_scratch
    cat >graph.json <<'JSON'
{
  "nodes": [
    {"name": "x", "op": "Placeholder", "shape": [-1, 2]},
    {"name": "city", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "w", "op": "Variable", "shape": [2, 2]},
    {"name": "rows", "op": "Variable", "shape": [4, 2]},
    {"name": "product", "op": "MatMul", "inputs": ["x", "w"]},
    {"name": "row", "op": "EmbeddingLookup", "inputs": ["rows", "city"]},
    {"name": "logits", "op": "Add", "inputs": ["product", "row"]},
    {"name": "guess", "op": "ArgMax", "inputs": ["logits"]},
    {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "y"]},
    {"name": "loss", "op": "Mean", "inputs": ["losses"]}
  ],
  "data": {
    "train": {"path": "monday.csv", "classes": "auto", "x": {"columns": [0, 1], "scale": "standard"}},
    "eval": "tuesday.csv"
  },
  "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1}, "batch_size": 4, "steps": 10},
  "eval": {"metrics": ["loss"]}
}
JSON
    printf '%s\n' age,pay,city,y 20,1000,Bern,no 40,1000,Genf,yes 20,3000,Chur,no 40,3000,Bern,yes >monday.csv
    printf '%s\n' age,pay,city,y 50,2000,Genf,yes 10,5000,Aarau,no >tuesday.csv
}

# codes FLAG...: Tuesday's rows, as a model of Monday's must see them.
codes() {
    exits 0 dtf-run graph.json --predict x --predict city --predict guess --output out.csv "$@"
    same "$(tail -n +2 out.csv | xargs)" "2,0,Genf,yes -2,3,3,no"
}

@test "the fit goes with a checkpoint and with each export" {
    exits 0 dtf-run graph.json --json --ps 1 --workers 2 --threads 1 --checkpoint-dir ckpt --export m.safetensors
    loss=$(field eval .metrics.loss)
    rm -r monday.csv "$XDG_CACHE_HOME"
    exits 0 dtf-run graph.json --eval --json --checkpoint-dir ckpt --set 'outputs=["logits"]' --export m.onnx
    same "$(field eval ".metrics.loss - $loss | fabs < 1e-6")" true
    codes --checkpoint-dir ckpt
    codes --init ckpt
    codes --init m.onnx
    codes --init m.safetensors --set data=null --input tuesday.csv
}

@test "training on other data keeps the fit, and finds the columns by their names" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --export m.safetensors
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --continue --set data.train=tuesday.csv
    codes --checkpoint-dir ckpt
    exits 0 dtf-run graph.json --init m.safetensors --set data.train.path=tuesday.csv --export again.safetensors
    codes --init again.safetensors
    printf '%s\n' pay,age,city,y 2000,50,Genf,yes >swapped.csv
    refuses '"age"' dtf-run graph.json --checkpoint-dir ckpt --continue --set data.train.path=swapped.csv
    refuses '"age"' dtf-run graph.json --checkpoint-dir ckpt --eval --input swapped.csv
}

@test "a graph that contradicts the stored coding is refused, but a new head may have new labels" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --export m.safetensors
    refuses 'has "hash_buckets" where the stored model has "classes"' \
        dtf-run graph.json --checkpoint-dir ckpt --eval --set 'data.train.city={"hash_buckets": 4}'
    turned=(--set 'data.train.y={"classes": ["yes", "no"]}')
    refuses '"yes" is class 0 in data.train, but class 1 in the stored model' \
        dtf-run graph.json --init m.safetensors "${turned[@]}"
    sed 's/"w"/"head"/g' graph.json >new.json
    exits 0 dtf-run new.json --init m.safetensors "${turned[@]}"
}

@test "an older checkpoint is read with its own coding" {
    exits 0 dtf-run graph.json --checkpoint-dir ckpt
    exits 0 dtf-run graph.json --checkpoint-dir other --set data.train.path=tuesday.csv --steps 20
    cp -r other/ckpt-20 ckpt
    shard=ckpt/ckpt-20/shard-0.safetensors
    printf xxxx | dd "of=$shard" bs=1 "seek=$(($(stat -c %s "$shard") - 4))" conv=notrunc status=none
    codes --checkpoint-dir ckpt
}

@test "an unknown label, and too little room for the classes, are refused" {
    sed -i s/yes/yes./ tuesday.csv
    refuses 'found "yes.", expected one of the classes "no", "yes"' dtf-run graph.json
    exits 0 dtf-run graph.json --set 'data.eval={"path": "tuesday.csv", "y": {"classes": ["no", "yes."]}}'
    refuses '"city" has 3 classes and one index more' dtf-run graph.json --set 'nodes.rows.shape=[2, 2]'
    jq '.nodes[6] = {name: "row", op: "OneHot", inputs: ["city"], depth: 2}' graph.json >hot.json
    refuses '"city" has 3 classes, but the depth of node "row" is 2' dtf-run hot.json
}

@test "a model of the first release refuses what it hashed otherwise, even once it is saved again" {
    arrays safetensors old.safetensors 'w=[[0, 0], [0, 0]]' 'rows=[[0, 0], [0, 0], [0, 0], [0, 0]]'
    hashed=(--set 'data.train.city={"hash_buckets": 4}')
    exits 0 dtf-run graph.json "${hashed[@]}" --init old.safetensors --checkpoint-dir ckpt --export new.safetensors
    sed -i s/Aarau/1005.0/ tuesday.csv
    for model in --init=old.safetensors --checkpoint-dir=ckpt --init=new.safetensors; do
        refuses '"1005.0", which is now hashed as "1005"' dtf-run graph.json "${hashed[@]}" --eval "$model"
    done
    exits 0 dtf-run graph.json --eval --checkpoint-dir ckpt --set 'data.train.city={"hash_buckets": 4, "verbatim": true}'
    exits 0 dtf-run graph.json "${hashed[@]}"
}

@test "a master that takes over keeps the coding" {
    start_cluster 1 1
    start run dtf-run graph.json --master "$master" --json --checkpoint-dir ckpt --checkpoint-every 200 "${forever[@]}"
    wait_for_event run '.event == "checkpoint"'
    restart_master KILL
    wait_for_event run '.event == "recovered"'
    end_with INT run
    rm monday.csv
    codes --checkpoint-dir ckpt
}

@test "dtf-inspect data shows the fit" {
    exits 0 dtf-inspect data graph.json --json
    same "$(jq -c '[.train.placeholders[].coding.fit]' <<<"$output")" \
        '[{"mean":[30,2000],"deviation":[10,1000]},{"classes":["Bern","Chur","Genf"]},{"classes":["no","yes"]}]'
    same "$(jq -c '.eval.placeholders[1].first' <<<"$output")" '[[2],[3]]'
    exits 0 dtf-inspect data graph.json
    contains "$output" "city has 3 classes" "x is scaled"
}

@test "the example in dtf-features(5) reads its table" {
    data=$(sed -n '/^"data": {$/,/^}$/p' "$top/man/dtf-features.5")
    jq '.nodes = [{name: "amounts", op: "Placeholder", shape: [-1, 2]}] + (["city", "user", "churned"] |
        map({name: ., op: "Placeholder", dtype: "int64", shape: [-1]})) | .data.eval = "monday.csv"' <<<"{$data}" >page.json
    { echo user,age,joined,city,churned && printf '%s,20,2024-02-01,Bern,no\n' 1 2 3 4 5; } >monday.csv
    exits 0 dtf-inspect data page.json --json
    same "$(jq -c '[.eval.placeholders[].first[1]]' <<<"$output")" '[[0,0],[0],[2],[0]]'
}

@test "one path cannot be the array of several placeholders" {
    arrays npy t.npy float32 '[[1, 2]]'
    refuses "format npy has no columns" dtf-run graph.json --set data.train=t.npy
}
