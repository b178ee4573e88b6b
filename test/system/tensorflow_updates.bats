#!/usr/bin/env bats
# TensorFlow's conditions on a training flag, its assignments, and batch normalization in all its spellings.
# test/fixtures/tensorflow/updates.py tells what is in each model.
# shellcheck disable=SC2154,SC2030,SC2031 # the helpers set variables, and each test has its own

load helpers
load values

models=$top/test/fixtures/tensorflow/updates

# use MODEL [FILTER]: its graph file as graph.json, as a jq filter leaves it.
use() {
    jq --arg folder "$models/$1/" '.model = $folder + .model | .data[].x |= $folder + . | '"${2:-.}" \
        "$models/$1/graph.json" >graph.json
}

@test "losses, variables and moving statistics are TensorFlow's, and evaluation takes the moving ones" {
    "$cases/check.py" dtf-run --shape local "$models"/*/
    "$cases/check.py" dtf-run --shape sync "$models"/{switches,keras3}
}

# bats test_tags=slow
@test "they are on every shape of cluster" {
    "$cases/check.py" dtf-run --shape async-1 --shape sync --shape in-graph --shape allreduce --shape slices \
        --shape towers "$models"/*/
}

@test "a normalization by the batch becomes one BatchNorm, and no other branch has a gradient" {
    for model in keras2 keras3; do
        use "$model"
        exits 0 dtf-inspect placement --all --json graph.json
        same "$(jq -c '[.nodes[] | select(.name | test("^gradients.*(first|second)")) | .op]' <<<"$output")" \
            '["BatchNormGrad","BatchNormGrad"]'
    done
}

@test "with backup workers, counters go up once a step and assignments are made once" {
    use switches 'del(.eval) | .train.replicas_to_aggregate = 2'
    train --ps 1 --workers 3
    same "$(grep -c 'assignments run in each' <<<"$stderr")" 0
    near "$(trained '[.["ordered/count"], .["debiased_always/debiased_always/mean/local_step"]]')" '[7, 4]'
}

@test "frozen statistics stay, and their layer normalizes by them in training too" {
    use keras2 '.model = {path: .model, frozen: "*moving*"} | .train.batch_size = 40 | .data.eval = .data.train'
    exits 0 dtf-run graph.json --eval --json
    before=$(field eval .metrics.loss)
    train --steps 1
    near "$(steps .loss)" "[$before]"
    near "$(trained '[.["first/moving_mean"], .["second/moving_variance"]]')" '[0, 0, 1, 1, 1]'
}

@test "a flag of no telling name is refused with the node to add, and a default is told of" {
    use switches '.nodes = []'
    refuses '"nodes" {"name": "mode", "op": "Training"}' dtf-run graph.json
    use functions '.train.metrics = ["with_default"]'
    train --steps 1
    contains "$stderr" '"keep" takes its default, 1, in training too'
}

@test "a write within a loop, and a metric's running value, are refused" {
    for model in switches functions; do
        use "$model" '.train.metrics = ["written_in_loop"]'
        refuses "within a loop" dtf-run graph.json
        use "$model" '.eval.metrics = ["mean_so_far"]'
        refuses "name the metric's update op" dtf-run graph.json
    done
}

# bats test_tags=slow
@test "updates are part of a step, so a run that loses a worker has the same bits" {
    use switches 'del(.eval) | .train.optimizer.learning_rate = 0.001'
    start_cluster 2 2
    start run dtf-run graph.json --master "$master" "${forever[@]}" --json --log-every 20 --checkpoint-dir ckpt
    wait_for_more run step 2
    end_with KILL worker1
    wait_for_event run '.event == "recovered"'
    wait_for_more run step 2
    end_with INT run
    step=$(events run '.event == "checkpoint"' | jq -s 'last.step')
    exits 0 dtf-run graph.json --threads 1 --steps "$step" --export calm.safetensors --ps 2 --workers 2
    exits 0 dtf-run graph.json --steps "$step" --checkpoint-dir ckpt --export found.safetensors
    same "$(arrays show found.safetensors | cksum)" "$(arrays show calm.safetensors | cksum)"
}
