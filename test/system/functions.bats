#!/usr/bin/env bats
# What elementwise functions and random draws need of a whole run.
# shellcheck disable=SC2154 # the helpers and bats set variables

load helpers

# write_graph NODE...: they make "y" from x, or from "wx", x times a variable. The loss is the sum of x times "y".
write_graph() {
    arrays npy x.npy float32 '[-1, -0.5, 0.25, 1.5, 2, 2.5, 3]'
    jq -n '{nodes: ([{name: "x", op: "Placeholder", shape: [-1]},
                     {name: "w", op: "Variable", shape: [], init: {type: "constant", value: 1}},
                     {name: "wx", op: "Mul", inputs: ["w", "x"]}] + $ARGS.positional
                    + [{name: "terms", op: "Mul", inputs: ["x", "y"]}, {name: "loss", op: "Sum", inputs: ["terms"]}]),
            data: {train: {x: "x.npy"}, eval: {x: "x.npy"}}, eval: {metrics: ["loss"]},
            train: {loss: "loss", optimizer: {type: "sgd", learning_rate: 0.01}, batch_size: 7, steps: 2, shuffle: false}}' \
        --jsonargs "$@" >graph.json
}

# losses FLAG...: those of both steps and of the evaluation.
losses() {
    dtf-run graph.json --json --log-every 1 "$@" | jq -cs 'map(.loss // .metrics.loss // empty)'
}

# differences A B: for each of the three losses, whether it differs by more than rounding.
differences() {
    jq -cn --argjson a "$1" --argjson b "$2" '[$a, $b] | transpose | map(.[0] - .[1] | fabs > 1e-4)'
}

@test "Gelu and its gradient keep their tanh form in a fused chain" {
    write_graph '{"name": "y", "op": "Gelu", "inputs": ["wx"], "approximate": true}'
    fused=$(losses)
    same "$fused" "$(losses --set config.opt_level=0)"
    same "$(differences "$fused" "$(losses --set nodes.y.approximate=false)")" '[true,true,true]'
}

@test "draws follow the step and the seed, and not the slices, in training and in evaluation" {
    write_graph '{"name": "noise", "op": "RandomNormal", "inputs": ["x"]}' \
        '{"name": "y", "op": "Add", "inputs": ["wx", "noise"]}'
    still=(--set train.optimizer.learning_rate=1e-30)
    whole=$(losses "${still[@]}")
    same "$(jq '.[0] == .[1]' <<<"$whole")" false
    sliced=$(losses "${still[@]}" --workers 2 --set train.replicas=3 --set eval.batch_size=2)
    same "$(differences "$whole" "$sliced")" '[false,false,false]'
    same "$(differences "$whole" "$(losses "${still[@]}" --set train.seed=1)")" '[true,true,true]'
}
