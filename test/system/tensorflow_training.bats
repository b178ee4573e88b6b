#!/usr/bin/env bats
# What TensorFlow's models do in training alone: dropout, and gradients of the script's own. See training.py.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers
load values

models=$top/test/fixtures/tensorflow/training

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    column x float32 '[range(6) | [range(500) | 1]]'
}

# graph MODEL FILTER: graph.json, with 6 examples of ones, and one step of rate 1; then that jq filter. In it,
# measure(NAME) reports that value's greatest element and its share of zeros.
graph() {
    jq -n --arg model "$models/$1" --arg x "$BATS_FILE_TMPDIR/x.npy" '
        def measure($name): .nodes += [{name: "most \($name)", op: "Max", inputs: [$name]},
            {name: "zeros \($name)", op: "Equal", inputs: [$name, 0]},
            {name: "ones \($name)", op: "Select", inputs: ["zeros \($name)", 1, 0]},
            {name: "share \($name)", op: "Mean", inputs: ["ones \($name)"]}]
            | (.train, .eval).metrics += ["most \($name)", "share \($name)"] | .train.steps = 2;
        {$model, nodes: [], data: {train: {$x}, eval: {$x}},
            train: {loss: "recomputed", batch_size: 6, steps: 1, optimizer: {type: "sgd", learning_rate: 1}}}
        | '"$2" >graph.json
}

# drops_a_quarter NAME: anew in each of the two steps, and nothing in the evaluation.
drops_a_quarter() {
    jq -es --arg name "$1" 'map(.metrics // empty | [.["most \($name)", "share \($name)"]])
        | length == 3 and .[2] == [1, 0] and .[0] != .[1]
        and all(.[:2][]; (.[0] - 4 / 3 | fabs) < 1e-6 and (.[1] - 0.25 | fabs) < 0.03)' <<<"$output" ||
        same "$output" "a quarter dropped in training"
}

@test "Keras' dropout drops in training alone, and the same elements on any cluster" {
    graph saved 'measure("keras2") | measure("keras3")'
    train
    drops_a_quarter keras2
    drops_a_quarter keras3
    alone=$(steps .metrics)
    train --ps 2 --workers 3
    near "$(steps .metrics)" "$alone"
}

@test "a script's dropout takes its share from a stand-in, which may follow Training or a variable" {
    for keep in '{op: "Const", value: 0.75}' '{op: "Select", inputs: ["training", 0.75, 1]}' \
        '{op: "Variable", shape: [], trainable: false, init: {type: "constant", value: 0.75}}'; do
        graph script.meta "measure(\"dropped\") | .nodes += [{name: \"training\", op: \"Training\"}, {name: \"keep\"} + $keep]"
        train
        drops_a_quarter dropped
    done
}

@test "a mask that is drawn once is the same along its noise shape, and in each use" {
    graph script.meta '.nodes = [{name: "spreads", op: "Variance", axis: 1, inputs: ["rows"]},
        {name: "spread", op: "Max", inputs: ["spreads"]}, {name: "least", op: "Min", inputs: ["rows"]}]
        | .train += {metrics: ["spread", "shared", "least"], steps: 5}'
    train
    near "$(steps '.metrics | [.spread, .shared]')" '[range(5) | [0, 0]]'
    near "$(steps .metrics.least | jq min)" 0
}

@test "the mean of tf.losses divides by the whole batch's size, with no exchange between the workers" {
    graph script.meta '.train.loss = "plain/value"'
    train --ps 1 --workers 2 --steps 2
    near "$(steps .loss)" '[0.25, 0.25]'
    exits 0 dtf-inspect placement graph.json --ps 2 --workers 3
    [[ ${output,,} != *gather* && $output != *"every worker"* ]]
}

@test "a replaced gradient is used where the file shows it" {
    for case in 'saved reversed 2' 'saved rounded 0.5' 'saved recomputed -1.5'; do
        read -r model loss expected <<<"$case"
        graph "$model" ".train.loss = \"$loss\" | del(.data)"
        train
        near "$(trained .w)" "$expected"
    done
}

@test "any other refuses training by name, and serves as a metric" {
    graph script.meta '.train.loss = "flipped" | del(.data)'
    refuses 'gives "flipped" the gradient "Flip", which dtf cannot read' dtf-run graph.json
    graph saved '.train.loss = "clipped" | del(.data)'
    refuses 'the gradient "CustomGradient-' dtf-run graph.json
    train --set train.loss=recomputed --set 'train.metrics=["clipped","rounded"]' --ps 1 --workers 2
    near "$(steps '.metrics | [.clipped, .rounded]')" '[1, 2]'
}
