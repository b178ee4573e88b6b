#!/usr/bin/env bats
# Keras' SavedModels as the manual has them saved, for inference and for training (test/fixtures/tensorflow/serving.py).
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load values

models=$top/test/fixtures/tensorflow/serving

# use MODEL SIGNATURE [FILTER]: writes graph.json.
use() {
    jq -n --arg folder "$models" --arg model "$1" --arg signature "$2" '
        {ids: "\($folder)/ids.npy", label: "\($folder)/labels.npy"} as $data |
        {model: {path: "\($folder)/\($model)", signature: $signature},
         nodes: [{name: "label", op: "Placeholder", dtype: "int64", shape: [-1]},
                 {name: "errors", op: "CrossEntropy", inputs: ["output_0/logits", "label"]}],
         data: {train: $data, eval: $data}, eval: {metrics: ["errors"]},
         train: {loss: "errors", batch_size: 6, steps: 3, optimizer: {type: "sgd", learning_rate: 0.1}}} |
        '"${3:-.}" >graph.json
}

@test "a signature for training gives Keras' losses, with its regularizers, and says nothing of inference" {
    for model in keras2 keras3; do
        use "$model" train '.nodes += [{name: "loss", op: "Add", inputs: ["errors", "penalty"]}] | .train.loss = "loss"'
        train --ps 1 --workers 2
        near "$(steps .loss)" "$(jq .losses "$models/$model.json")"
        near "$(field eval .metrics.errors)" "$(jq .errors "$models/$model.json")"
        same "$(grep -c 'inference\|regularizers\|logits' <<<"$stderr")" 0
    done
}

@test "a loss of the logits alone moves the statistics" {
    use keras3 train
    train
    near "$(trained '[to_entries[] | select(.key | endswith("moving_mean")) | .value]')" \
        "$(jq .moving_mean "$models/keras3.json")"
}

@test "training and dtf-inspect name what a signature for inference leaves out" {
    signs="its BatchNorm keeps to the moving statistics, it has no dropout"
    for model in keras3 keras2; do
        exits 0 dtf-inspect model "$models/$model"
        contains "$output" "exported for inference: $signs"
        contains "$output" "training=True"
        use "$model" serving_default
        train
        contains "$stderr" "exported for inference, and trains as it is: $signs; see dtf-tensorflow(5)"
    done
    contains "$stderr" "regularizers, which this signature leaves out"
}

@test "a cross-entropy of probabilities is told of their logits" {
    use keras3 train '.nodes[1].inputs[0] = "output_0"'
    train
    contains "$stderr" 'give it "output_0/logits"'
    use keras3 train '.nodes[1].inputs[0] = "penalty/logits"'
    refuses "does not end in a Softmax or a Sigmoid" dtf-run graph.json
}
