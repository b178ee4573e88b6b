#!/usr/bin/env bats
# Scripts that TensorFlow 1.15 itself has run; see release1.py.
# shellcheck disable=SC2154,SC2016 # the helpers set variables, and jq has its own

load helpers
load values

saved=$top/test/fixtures/tensorflow/release1
momentum='{type: "momentum", learning_rate: 0.1, momentum: 0.9}'

# graph SCRIPT FILTER
graph() {
    jq -n --arg model "$saved/$1.meta" --arg x "$saved/x.npy" --arg ids "$saved/ids.npy" \
        '{$model, data: {train: {$x}}, train: {loss: "loss", batch_size: 4, steps: 3}} | '"$2" >graph.json
}

# goes_on_as SCRIPT FILTER [FLAG...]: the losses are TensorFlow's, and so is each tensor of the export, by its sum.
goes_on_as() {
    exits 0 dtf-run graph.json --json --log-every 1 --export out.ckpt "${@:3}"
    notes=$stderr
    near "$(steps .loss)" "$(jq -c ".$1.losses" "$saved/expected.json")"
    dtf-inspect checkpoint out.ckpt --json | jq '.checkpoints[0].tensors | {
        nodes: [.[] | {name, op: "Variable", dtype, shape}, {name: "sum \(.name)", op: "Sum", inputs: [.name]}],
        fetch: map("sum \(.name)")}' >sums.json
    exits 0 dtf-run sums.json --init out.ckpt --json
    expected=$(jq -cS ".$1.sums | $2" "$saved/expected.json")
    near "$(jq -cs --argjson expected "$expected" 'INDEX(.name)["sum " + ($expected | keys[])].value' <<<"$output" |
        jq -cs .)" "$expected"
}

@test "slim's train op leaves its slots to be taken, and its var_list and averages are kept to" {
    graph tuned ".train += {optimizer: $momentum, ema_decay: 0.999, ema_warmup: true}"
    goes_on_as tuned '.["BatchNorm/moving_mean/ExponentialMovingAverage"] = .["BatchNorm/moving_mean"]'
    contains "$notes" 'its optimizers leave out "body/weights" and 1 more'
    refuses '"ema_warmup" needs "ema_decay"' dtf-run graph.json --set train.ema_decay=null
}

@test "\"trained\" takes in what the script's optimizer leaves out" {
    graph tuned ".train.optimizer = $momentum | .model = {path: .model, trained: \"body/*\"}"
    train
    contains "$stderr" "with its momentum of 2 variables in 4"
}

@test "dtf-inspect marks a script's loss, and lists nothing that only serves its averages" {
    exits 0 dtf-inspect model "$saved/tuned.meta"
    same "$(sed -n '/^OUTPUT/,/^$/p' <<<"$output" | tr -s ' ')" $'OUTPUT TYPE\nloss [], whose gradient the script takes'
}

@test "a model with updates predicts from a graph file that has no training" {
    graph tuned '{model, data: {eval: .data.train}}'
    exits 0 dtf-run graph.json --predict head/BiasAdd --output y.csv
    contains "$stderr" "wrote 4 predictions"
}

@test "an Estimator's bucketized and indicator columns, and its slots" {
    graph estimator '.data.train.ids = $ids | .train.optimizer = {type: "adagrad", learning_rate: 0.1}'
    goes_on_as estimator . --ps 2 --workers 3
}

@test "the powers of an Adam that does not run stay as they are" {
    graph rivals '.model = {path: .model, frozen: "other"} | .train.optimizer = {type: "adam", learning_rate: 0.1}'
    goes_on_as rivals .
}

@test "adamw without bias_correction is BERT's optimizer" {
    graph uncorrected '.train.optimizer = {type: "adamw", learning_rate: 0.01, epsilon: 1e-6, bias_correction: false}'
    goes_on_as uncorrected .
}

@test "an LSTMBlockCell's first state follows the batch" {
    graph blocked '.train.optimizer = {type: "sgd", learning_rate: 0.1} | .data.eval = .data.train'
    goes_on_as blocked .
    exits 0 dtf-run graph.json --predict y --set eval.batch_size=3 --output y.csv
    contains "$stderr" "wrote 4 predictions"
}
