#!/usr/bin/env bats
# Values in and out: --fetch, --feed, --set, --init, --export, --eval and --predict.
# shellcheck disable=SC2154 # run and the helpers set variables
# bats file_tags=threads

load helpers

setup() {
    setup_scratch
    cat >graph.json <<'JSON'
{"nodes": [
  {"name": "x", "op": "Placeholder", "shape": [-1, 2]},
  {"name": "w", "op": "Variable", "shape": [2, 1], "init": {"type": "constant", "value": 2}},
  {"name": "b", "op": "Variable", "shape": [], "init": "ones"},
  {"name": "product", "op": "MatMul", "inputs": ["x", "w"]},
  {"name": "y", "op": "Add", "inputs": ["product", "b"]},
  {"name": "bump", "op": "AssignAdd", "inputs": ["b", 1]},
  {"name": "c", "op": "Const", "value": [1, 2]},
  {"name": "ratio", "op": "Div", "inputs": ["c", 0]}
], "fetch": ["c"]}
JSON
}

# The text of the values, which jq would respell.
values() {
    sed -n 's/^{"event":"fetch".*"value":\(.*\)}$/\1/p' <<<"$output" | paste -sd ' '
}

# prints_const KEYS VALUE
prints_const() {
    exits 0 dtf-run graph.json --json --set "nodes=[{\"name\": \"c\", \"op\": \"Const\", $1}]"
    same "$(values)" "$2"
}

@test "the file's fetches are printed as the events start, fetch and done" {
    exits 0 dtf-run graph.json --json
    same "$(jq -rs 'map(.event) | join(" ")' <<<"$output")" "start fetch done"
    same "${lines[1]}" '{"event":"fetch","name":"c","dtype":"float32","shape":[2],"value":[1.0,2.0]}'
    exits 0 dtf-run graph.json --fetch b --fetch w
    same "$output" $'b = 1.0\nw =\n[[2.0],\n [2.0]]'
}

@test "values of every dtype are exact and short" {
    prints_const '"value": [0.1, 100, 16777216, 1e-7, 3.4028235e38, -0.33333334, 1234567900000]' \
        '[0.1,100.0,16777216.0,1e-07,3.4028235e+38,-0.33333334,1234568000000.0]'
    prints_const '"dtype": "int64", "value": [[9007199254740993], [-1]]' '[[9007199254740993],[-1]]'
    prints_const '"dtype": "int32", "value": -7' -7
    prints_const '"dtype": "uint8", "value": [255]' '[255]'
    prints_const '"dtype": "bool", "value": [true, false]' '[true,false]'
    prints_const '"dtype": "string", "value": ["a\"b", "\u001b[2J", "é"]' '["a\"b","\u001B[2J","\u00E9"]'
    exits 0 dtf-run graph.json --json --fetch ratio --set 'nodes.c.value=[1, -1, 0]'
    same "$(values)" '["inf","-inf","nan"]'
}

@test "--feed gives any node its value, converted to its dtype" {
    arrays npy x.npy int64 '[[1, 2], [3, 4], [5, 6]]'
    arrays npy product.npy float64 '[[0.5]]'
    for where in --threads=1 --ps=2; do
        exits 0 dtf-run graph.json --json "$where" --fetch y --feed x=x.npy
        same "$(values)" '[[7.0],[15.0],[23.0]]'
        exits 0 dtf-run graph.json --json "$where" --fetch y --feed product=product.npy
        same "$(values)" '[[1.5]]'
    done
}

@test "a variable's gradient can be fetched" {
    arrays npy x.npy float32 '[[1, 2], [3, 4]]'
    exits 0 dtf-run graph.json --json --feed x=x.npy --fetch w/grad --set train.loss=loss \
        --set 'nodes.8={"name": "loss", "op": "Mean", "inputs": ["y"]}'
    same "$(values)" '[[2.0],[3.0]]'
}

@test "--target runs a node silently, --repeat times" {
    exits 0 dtf-run graph.json --json --target bump --repeat 40 --export out.safetensors --ps 1
    same "$(values)" ""
    same "$(arrays show out.safetensors | jq .b)" 41
}

@test "--set, --steps, --mode and --log-every" {
    exits 0 dtf-run "$small" --json --set train.steps=null --set train.epochs=1 --steps 25 --log-every 10 \
        --set eval=null --mode async --ps 1
    same "$(jq -cs 'map(select(.event == "step") | .step)' <<<"$output")" '[10,20,25]'
    same "$(field start .mode) $(field eval .)" '"async" null'
}

@test "--init lists the names that do not match, on both sides" {
    arrays safetensors init.safetensors 'w=[[3], [4]]' 'stray=1'
    exits 0 dtf-run graph.json --json --init init.safetensors --fetch w --fetch b
    same "$(values)" '[[3.0],[4.0]] 1.0'
    contains "$stderr" 'left to their initializers: "b"' 'not used: "stray"'
}

@test "a variable of many chunks and parts comes out as it went in" {
    table=(--set 'nodes.8={"name": "table", "op": "Variable", "shape": [100003, 31], "init": "glorot_uniform"}')
    exits 0 dtf-run graph.json "${table[@]}" --export first.safetensors
    exits 0 dtf-run graph.json "${table[@]}" --set nodes.table.init=zeros --set nodes.table.partitions=2 --ps 2 \
        --init first.safetensors --export second.safetensors
    (($(stat -c %s first.safetensors) > 100003 * 31 * 4))
    cmp first.safetensors second.safetensors
}

@test "--init with a checkpoint is a warm start with the slots, and FTRL without them warns" {
    ftrl=$cases/mlp-ftrl
    exits 0 dtf-run "$ftrl/graph.json" --init "$ftrl/init.safetensors" --checkpoint-dir first --export cold.safetensors
    contains "$stderr" "warning: FTRL"
    exits 0 dtf-run "$ftrl/graph.json" --init first --json --export warm.safetensors
    same "$(field start .step) $(field "done" .step)" "0 8"
    [[ $stderr != *warning* ]]
    exits 0 dtf-run "$ftrl/graph.json" --init cold.safetensors --export slotless.safetensors
    exits 1 cmp warm.safetensors slotless.safetensors
}

@test "--eval of a checkpoint or an export gives what training's own evaluation gave" {
    exits 0 dtf-run "${seeded[@]}" --json --checkpoint-dir ckpt --export model.safetensors
    trained=$(field eval '[.examples, .metrics]')
    exits 0 dtf-run "$small" --json --eval --checkpoint-dir ckpt
    same "$(field eval '[.examples, .metrics]') $(field eval .step) $(field step .)" "$trained 8 null"
    exits 0 dtf-run "$small" --json --eval --init model.safetensors
    same "$(field eval '[.examples, .metrics]')" "$trained"
    refuses checkpoint dtf-run "$small" --eval --checkpoint-dir empty
}

@test "--predict writes one row for each example, in order" {
    arrays safetensors init.safetensors 'w=[[1], [1000]]' 'b=0'
    arrays npy x.npy float32 "$(jq -cn '[range(103) | [., 1]]')"
    predict=(dtf-run graph.json --init init.safetensors --predict y --set eval.batch_size=10 --set data.eval.x=x.npy)
    exits 0 "${predict[@]}" --output y.npy --ps 1 --workers 3
    same "$(arrays show y.npy | jq -c .)" "$(jq -cn '[range(103) | [. + 1000]]')"
    arrays npy other.npy float32 '[[0.5, 0], [2, 2]]'
    exits 0 "${predict[@]}" --input other.npy --output y.csv
    same "$(tail -n +2 y.csv | tr -d '\r' | jq -cs .)" '[0.5,2002]'
}

@test "--predict names the classes in CSV, and needs no labels" {
    cat >pets.json <<'JSON'
{"nodes": [
  {"name": "x", "op": "Placeholder", "shape": [-1, 2]},
  {"name": "kind", "op": "Placeholder", "shape": [-1], "dtype": "int64"},
  {"name": "guess", "op": "ArgMax", "inputs": ["x"]}
], "data": {"eval": {
  "x": {"path": "pets.csv", "columns": ["purr", "bark"]},
  "kind": {"path": "pets.csv", "columns": ["kind"], "classes": ["cat", "dog"]}
}}, "eval": {"batch_size": 2}}
JSON
    printf 'purr,bark\n0,1\n1,0\n0,3\n' >new.csv
    exits 0 dtf-run pets.json --predict guess --input new.csv --output guesses.csv
    same "$(tr -d '\r' <guesses.csv | paste -sd ' ')" "guess dog cat dog"
}
