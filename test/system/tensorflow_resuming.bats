#!/usr/bin/env bats
# A job goes on where TensorFlow left it: with its slots, its global step and Adam's count.
# The fixtures have TensorFlow's next four losses, one for each optimizer.
# shellcheck disable=SC2154,SC2016 # the helpers set variables, and jq has its own

load helpers
load values

saved=$top/test/fixtures/tensorflow/resume
decay='{"schedule": "exponential", "initial": 0.2, "decay_steps": 500, "decay_rate": 0.5}'
rules='{"adam": {"type": "adam", "learning_rate": 0.1, "epsilon": 1e-7},
    "momentum": {"type": "momentum", "learning_rate": 0.02, "momentum": 0.9},
    "adagrad": {"type": "adagrad", "learning_rate": 0.3},
    "rmsprop": {"type": "rmsprop", "learning_rate": 0.02, "momentum": 0.5, "epsilon": 1e-7},
    "centered": {"type": "rmsprop", "learning_rate": 0.02, "momentum": 0.5, "epsilon": 1e-7, "centered": true},
    "ftrl": {"type": "ftrl", "learning_rate": 0.3}}'

# written_graph [FILTER]: a variable for each rule, as a jq filter leaves them.
written_graph() {
    jq -n --argjson rules "$rules" --argjson decay "$decay" '$rules | '"${1:-.}"' | {
        nodes: [(keys[] | {name: ., op: "Variable", shape: [4, 2]}, {name: "\(.)_2", op: "Square", inputs: [.]},
                {name: "\(.)_4", op: "Square", inputs: ["\(.)_2"]}, {name: "\(.)_loss", op: "Sum", inputs: ["\(.)_4"]}),
            {name: "loss", op: "AddN", inputs: [keys[] + "_loss"]}],
        train: {loss: "loss", steps: 4, metrics: [keys[] + "_loss"],
            optimizer: [to_entries[] | .value + {variables: .key}]}}' >graph.json
}

script_graph() {
    written_graph '{adam, momentum} | .adam.learning_rate = $decay'
    jq --arg model "$saved/script.meta" '{$model, train}' graph.json >script.json
    mv script.json graph.json
}

# model_graph PATH OPTIMIZER
model_graph() {
    jq -n --arg model "$saved/$1" --argjson optimizer "$2" '{$model, train: {loss: "loss", steps: 4, $optimizer}}' >graph.json
}

# goes_on_as CHECKPOINT [SLICE]: $output has TensorFlow's losses.
goes_on_as() {
    near "$(steps 'if .metrics == {} then .loss else .metrics | to_entries | sort_by(.key) | map(.value) end')" \
        "$(jq -c ".$1[${2:-0:}] | map(to_entries | sort_by(.key) | map(.value))" "$saved/losses.json")"
}

@test "--init takes each optimizer's slots, from TensorFlow 1 and from every Keras" {
    written_graph
    for checkpoint in names legacy keras2 keras3; do
        train --init "$saved/$checkpoint"
        goes_on_as "$checkpoint"
        contains "$stderr" "going on from TensorFlow's global step 5, with its"
        same "$(field start .step) $(grep -c 'afresh\|not taken' <<<"$stderr")" "0 0"
    done
    contains "$stderr" 'not in the graph, so not used: "adamax"'$'\n'
}

@test "an export holds all that the next run needs, in the form that it came in" {
    written_graph
    for checkpoint in names keras3; do
        exits 0 dtf-run graph.json --init "$saved/$checkpoint" --steps 2 --export half.ckpt
        train --init half.ckpt --steps 2
        goes_on_as "$checkpoint" 2:
        contains "$stderr" "global step 7,"
    done
}

@test "a model with a prefix takes its own export" {
    script_graph
    jq '.model = {path: .model, prefix: "p/"} | .train |= (.loss = "p/loss" | .metrics |= map("p/" + .)
        | .optimizer[].variables |= "p/" + .)' graph.json >prefixed.json
    mv prefixed.json graph.json
    exits 0 dtf-run graph.json --steps 2 --export half.ckpt
    train --init half.ckpt --steps 2
    goes_on_as script 2:
}

@test "a slot of another meaning is not taken, and fresh moments count from the start" {
    written_graph '{adamax: .adam}'
    exits 0 dtf-run graph.json --init "$saved/legacy" --steps 0 --export start.safetensors
    train --init start.safetensors
    local fresh
    fresh=$(steps .loss)
    train --init "$saved/legacy"
    same "$(steps .loss)" "$fresh"
    contains "$stderr" 'slots not taken: "m", "v", as the run keeps no' "global step 5; starting afresh: adam_m, adam_v"

    written_graph '{momentum} | .momentum.learning_rate = $decay'
    train --init "$saved/keras2"
    contains "$stderr" "slots not taken: \"momentums\", as Keras' momentum includes the learning rate"
}

@test "slots follow their variables through --init-rename" {
    written_graph '{new_adam: .adam}'
    refuses "no name matches a variable" dtf-run graph.json --init "$saved/names"
    train --init "$saved/names" --init-rename adam=new_adam
    near "$(steps .loss)" "$(jq -c '.names | map(.adam)' "$saved/losses.json")"
}

@test "a script's own names for its step and its optimizer are read from its graph, in every mode" {
    script_graph
    for cluster in "" "--ps 2 --workers 2" "--ps 1 --workers 1 --mode async" "--workers 2 --mode allreduce"; do
        train "$cluster"
        goes_on_as script
    done
    contains "$stderr" "global step 1005, with its" "Adam counts on from 5"
    near "$(steps .learning_rate[0])" '[range(1005; 1009) | 0.2 * pow(0.5; . / 500)]'
    DTF_GPU_PLUGIN=$top/build/test/device.so train
    goes_on_as script
}

@test "a moving average goes on" {
    script_graph
    train --set train.ema_decay=0.5 --steps 0
    contains "$stderr" "ema of 1 variables in 2"
    same "$(trained '[.["adam/ema"] == .adam, .["momentum/ema"] == .momentum]')" "[false,true]"
}

@test "a loss that reads the global step sees it advance" {
    model_graph annealed.meta '{"type": "sgd", "learning_rate": 0.01}'
    for cluster in "" "--ps 1 --workers 2"; do
        train "$cluster"
        goes_on_as annealed
    done
}

@test "a checkpoint of objects meets a SavedModel's variables at their places" {
    model_graph module '{"type": "adam", "learning_rate": 0.1, "epsilon": 1e-7}'
    train --init "$saved/trained"
    goes_on_as module
    same "$(grep -c 'not ' <<<"$stderr")" 0
}

@test "the counts are kept by a checkpoint, and by a container" {
    script_graph
    train --checkpoint-dir ckpt --steps 2
    train --init ckpt --steps 2
    goes_on_as script 2:
    written_graph '{adam, momentum} | .adam.learning_rate = $decay' # it knows nothing of TensorFlow
    train --checkpoint-dir ckpt
    goes_on_as script 2:

    start_cluster 1 1
    local shared=(dtf-run graph.json --json --log-every 1 --master "$master" --set config.container=job)
    exits 0 "${shared[@]}" --init ckpt/ckpt-2 --steps 1
    exits 0 "${shared[@]}" --steps 2
    goes_on_as script 3:
}

@test "they outlast a ps task and the master" {
    script_graph
    start_cluster 1 1
    local rate='{"schedule": "piecewise", "boundaries": [1004], "values": [1, 0.001]}' last
    local job=(dtf-run graph.json --json --set "train.optimizer.0.learning_rate=$rate")
    start run "${job[@]}" "${forever[@]}" --master "$master" --checkpoint-dir ckpt --checkpoint-every 200
    wait_for_event run '.event == "checkpoint"'
    end_with KILL ps0
    start_task ps 0
    wait_for_event run '.event == "recovered"'
    restart_master KILL
    wait_for_more run checkpoint 2
    end_with TERM run
    same "$(events run '.event == "step"' | jq -cs 'map(.learning_rate[0]) | unique')" "[0.001]"
    exits 0 dtf-inspect checkpoint ckpt --json
    last=$(jq -c '.checkpoints[0].order | [.global_step, .adam_count]' <<<"$output")
    same "$last" "[1005,5]"
}

@test "the example goes on from its script's step 50" {
    exits 0 "$top/examples/from-tensorflow/run.sh" --json
    contains "$stderr" "going on from TensorFlow's global step 50, with its adam_m, adam_v"
    near "$(field step .loss)" 0.070936 # the script's own at step 100
    contains "$(<logs/checkpoint)" 'model_checkpoint_path: "model.ckpt-100"'
}
