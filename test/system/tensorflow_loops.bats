#!/usr/bin/env bats
# TensorFlow's loops: those that become recurrent ops, and those that are written out.
# shellcheck disable=SC2016 # jq has variables too
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

load helpers
load values
load models

cluster='--ps 2 --workers 3'

# use NAME [JSON]: one of the models that recurrent.py wrote, with its rows as lists and the steps that it took.
use() {
    cp "$top/test/fixtures/tensorflow/recurrent/"{"$1"/*,rows.jsonl} .
    jq -n '{ids: {path: "rows.jsonl", columns: "ids", pad: 0}} as $rows
        | {model: "model.meta", data: {train: $rows, eval: $rows},
           train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 0.5}, batch_size: 6, steps: 2, shuffle: false}}
          * '"${2:-"{}"}" >graph.json
}

agrees_with_tensorflow() {
    train "$cluster"
    near "$(steps .loss)" "$(jq .losses expected.json)"
    near "$(predicted guess --steps 0)" "$(jq .guess expected.json)"
    same "$(dtf-inspect placement graph.json --workers 3 --json | jq -c '.collectives | map(.kind) | unique')" '["sum"]'
}

# count OP
count() {
    dtf-inspect placement graph.json --all | grep -cw "$1" || true
}

@test "Keras' layers take any length, and skip masked steps wherever they are" {
    use masked
    agrees_with_tensorflow
    same "$(count LSTMGrad) $(count GRUGrad)" '1 1'
}

@test "so does dynamic_rnn with sequence_length, for each of its cells" {
    use stacked
    agrees_with_tensorflow
    same "$(count LSTMGrad) $(count GRUGrad)" '1 1'
}

@test "a DropoutWrapper draws the same on any cluster" {
    use stacked '{nodes: [{name: "keep", op: "Const", value: 0.5}]}'
    train
    local alone
    alone=$(steps .loss)
    run ! near "$alone" "$(jq .losses expected.json)"
    train "$cluster"
    near "$(steps .loss)" "$alone"
}

@test "another cell needs a fixed length, which the message says how to give" {
    use peepholes
    exits 2 dtf-run graph.json
    [[ $stderr == *'Exit: a loop over a length that the data decides'*'a Placeholder of its name'* ]]
    use peepholes '{nodes: [{name: "ids", op: "Placeholder", dtype: "int32", shape: [-1, 5]}]}'
    agrees_with_tensorflow
}

@test "a loop that reads x[:, t] has one gradient for all of x" {
    use by_hand
    agrees_with_tensorflow
    same "$(count SliceGrad)" 0
}
