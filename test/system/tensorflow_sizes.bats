#!/usr/bin/env bats
# TensorFlow's graphs with lengths that are left open, and with a batch of a fixed size.
# shellcheck disable=SC2016 # jq has variables too
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers and bats set variables, and each test has its own

load helpers
load values
load models

cluster='--ps 2 --workers 3'

# use NAME [JSON]: one of the models that sizes.py wrote, with the steps that it took.
use() {
    cp "$top/test/fixtures/tensorflow/sizes/$1"/* .
    write_graph "{model: \"model.meta\", train: {steps: 2, optimizer: {learning_rate: 0.5}}} * ${2:-"{}"}"
}

use_lists() {
    use "$1"
    jq '.data[] |= with_entries(.value = {path: "rows.jsonl", columns: .key})' graph.json >lists.json
    mv lists.json graph.json
}

trains_as_tensorflow() {
    train "$@"
    near "$(steps .loss)" "$(jq .losses expected.json)"
}

predicts_as_tensorflow() {
    near "$(predicted guess "$@")" "$(jq .guess expected.json)"
}

stays_in_slices() {
    same "$(dtf-inspect placement graph.json --workers 3 --json | jq -c '.collectives | map(.kind) | unique')" '["sum"]'
}

@test "inputs of open lengths that are used together train from arrays and from lists" {
    use tagger
    trains_as_tensorflow "$cluster"
    use_lists tagger
    trains_as_tensorflow "$cluster"
    stays_in_slices
    predicts_as_tensorflow
}

@test "a source and a target may have different lengths" {
    use_lists translator
    trains_as_tensorflow "$cluster"
    stays_in_slices
}

@test "a graph with a fixed batch trains with that batch_size, and a sum over the batch is evaluated for each" {
    use fixed '{eval: {metrics: ["loss", "mean"]}}'
    trains_as_tensorflow "$cluster"
    stays_in_slices
    near "$(field eval '.metrics.loss')" "$(field eval '.metrics.mean')"
}

@test "another batch_size is refused only for what may depend on it" {
    use fixed '{train: {batch_size: 8}}'
    refuses 'built for batches of exactly 4' dtf-run graph.json
    predicts_as_tensorflow --set eval.batch_size=3
    train --set train.loss=mean
    near "$(steps .loss | jq '.[0]')" "$(jq '.first_losses | add / 2' expected.json)"
}

@test "a first state of zeros for a fixed batch serves for any batch" {
    use stateful
    trains_as_tensorflow
    stays_in_slices
    predicts_as_tensorflow --set eval.batch_size=3
}

@test "a tensor with its own row for each example of a fixed batch serves for batches of that size" {
    use stateful
    near "$(predicted numbered)" "$(jq '.guess | to_entries | map(.value + (.key / 5 | floor) % 4)' expected.json)"
    refuses 'built for batches of exactly 4' dtf-run graph.json --predict numbered --output p.csv --set eval.batch_size=3
}
