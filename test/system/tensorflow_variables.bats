#!/usr/bin/env bats
# The variables of TensorFlow's files: their names, values, lookups and places. variables.py tells what each file holds.
# shellcheck disable=SC2154 # the helpers set variables

load helpers
load values

files=$top/test/fixtures/tensorflow/variables
trainings=("$files"/{lookups,columns,keras2,keras3,module})

# graph MODEL [LOSS]: one step of plain descent on two examples of x.
graph() {
    column x float32 '[[1, 1], [2, 0]]'
    jq -n --arg model "$1" --arg loss "${2:-loss}" '{model: $model, data: {train: {x: "x.npy"}},
        train: {loss: $loss, batch_size: 2, steps: 1, optimizer: {type: "sgd", learning_rate: 0.1}}}' >graph.json
}

predicted() {
    dtf-run graph.json --predict "$1" --input "${2:-x}.npy" --output out.npy >&2
    arrays show out.npy
}

# weights MODEL: their names, with a star for each that is trained.
weights() {
    dtf-inspect model "$1" --json | jq -r '[.models[0].variables[] | .name + if .trained then "*" else "" end] | join(" ")'
}

# homes FLAGS...: each part, with the task that has it.
homes() {
    dtf-inspect placement "$files/lookups/graph.json" --json "$@" |
        jq -r '[.nodes[] | select(.op == "Variable") | .name + (.device | sub("/job:(?<job>.).*task:(?<i>[0-9]+).*"; "@\(.job)\(.i)"))]
            | join(" ")'
}

@test "lookups and Keras models train as in TensorFlow" {
    "$cases/check.py" dtf-run --shape local "${trainings[@]}"
    "$cases/check.py" dtf-run --shape sync "$files/lookups"
}

# bats test_tags=slow
@test "they do so on the other shapes of cluster" {
    "$cases/check.py" dtf-run --shape async-1 --shape sync --shape in-graph --shape allreduce --shape slices \
        --shape towers "${trainings[@]}"
}

@test "the values come from the checkpoint, with a variable's slices end to end" {
    for name in lookups keras3; do
        dtf-run "$files/$name/graph.json" --export own.safetensors
        dtf-run "$files/$name/graph.json" --init "$files/$name/init.safetensors" --export given.safetensors
        same "$(arrays show own.safetensors)" "$(arrays show given.safetensors)"
    done
}

@test "weights have the names that Keras or the Saver gives them, and an optimizer's state is none" {
    local keras="table/embeddings* norm/gamma* norm/moving_mean norm/moving_variance frozen/kernel"
    same "$(weights "$files/keras2/saved")" "$keras"
    same "$(weights "$files/keras3/saved")" "$keras"
    same "$(weights "$files/module/saved")" "table* gain layers/0* layers/1*"
    same "$(weights "$files/saver/model.ckpt.meta")" "kernel* b* scale head*"
    same "$(weights "$files/estimator")" "dense/kernel*"
    graph "$files/estimator"
    jq '{model, data}' graph.json >changed.json
    mv changed.json graph.json
    near "$(predicted y)" '[9, 8]'
}

@test "training tells of a Keras model that does not say what is frozen" {
    exits 0 dtf-run "$files/keras3/graph.json" --set model="$files/unmarked" --set data.train='{"inputs": "ids.npy", "y": "y.npy"}'
    contains "$stderr" "does not say which Keras layers are frozen"
}

@test "globs and a prefix apply to those names" {
    graph "$files/saver/model.ckpt.meta" a/loss
    jq '.model = {path: .model, prefix: "a/", frozen: "k*", trained: "scale"} | .data.train = {"a/x": "x.npy"}' \
        graph.json >changed.json
    mv changed.json graph.json
    train
    near "$(trained '[.["a/kernel", "a/b", "a/scale"]]')" '[4, 5, 0.5 - 0.6, 3 - 1.8]'
}

@test "the copies of a mirrored variable are one" {
    graph "$files/mirrored/model.ckpt.meta"
    train
    same "$(trained keys)" '["w"]'
    near "$(trained .w)" '3 - 0.1 * 2 * 4'
}

@test "a variable that the Saver leaves out, or that dtf cannot hold, hinders only a run that reads it" {
    graph "$files/saver/model.ckpt.meta"
    near "$(predicted y)" '[28.5, 25.5]'
    refuses 'that are untrained: "head"' dtf-run graph.json --predict headed --input x.npy --output out.npy
    refuses 'dtf has no dtype for string (at "words")' dtf-run graph.json --fetch words
    refuses "the file's own optimizer" dtf-run graph.json --fetch w/Adam
    refuses "the running total of a metric" dtf-run graph.json --fetch mean_so_far
    train
    contains "$stderr" 'its Saver leaves out "head"'
    exits 0 dtf-run graph.json --json --fetch points --fetch shape --fetch initialized
    contains "$output" '[0.5,0.5]' '[1]' '[true,true]'
}

@test "a checkpoint that is there in part, or is another graph's, is refused with the file and the tensor" {
    cp "$files"/saver/* .
    cp model.ckpt.meta lacking.meta
    cp model.ckpt.meta misshapen.meta
    graph lacking.meta
    refuses 'lacking.index lacks the tensor "kernel"' dtf-run graph.json
    graph misshapen.meta
    refuses 'misshapen.index has the tensor "kernel" as float32 [1], and the graph as float32 [2, 1]' dtf-run graph.json
    graph model.ckpt.meta
    mv model.ckpt.index index
    refuses 'model.ckpt.index' dtf-run graph.json
    mv index model.ckpt.index
    rm model.ckpt.data*
    refuses 'model.ckpt.data-00000-of-00001: tensor "' dtf-run graph.json
}

@test "without a checkpoint, training starts from the initializers, and nothing is predicted" {
    graph "$files/initializers.meta"
    refuses 'that are untrained: "w"' dtf-run graph.json --predict y --input x.npy --output out.npy
    train
    contains "$stderr" "initializers.index, so training starts from the graph's initializers"
    near "$(trained '[.w, .counting, .old, (.ones | unique)]')" '[0.7, 1.9, 0, 1, 2, 3, 4, 5, 8, 1]'
    # shellcheck disable=SC2016 # jq's variable
    same "$(trained 'def mean: add / length; def spread: mean as $m | map(pow(. - $m; 2)) | mean | sqrt;
        [(.uniform | flatten | min, max, mean), (.normal | mean, spread), (.truncated | min, max)] | map(. * 10 | round)')" \
        '[20,30,25,10,5,48,52]'
}

@test "an initializer that dtf cannot compute is refused by name, unless --init gives the values" {
    graph "$files/initializers.meta" turned
    refuses '"orthogonal": no checkpoint has its values, and dtf cannot compute the' dtf-run graph.json
    arrays safetensors init.safetensors 'orthogonal=[[0, 1], [1, 0]]'
    train --init init.safetensors --init-partly
    near "$(trained .orthogonal)" '[-0.3, 0.7, 0.9, -0.1]'
}

@test "a frozen graph's large constants are weights, and it has nothing to train" {
    graph "$files/frozen.pb"
    column ids int64 '[1, 599]'
    sed -i 's/"x": "x.npy"/"ids": "ids.npy"/' graph.json
    [[ $(weights "$files/frozen.pb") == "table __inference_"*/Const ]]
    near "$(predicted y ids)" '[2, 1198]'
    refuses "is a frozen graph, whose weights are constants, so there is nothing to train" dtf-run graph.json
}

@test "an id that no part has is an error" {
    for id in 23 -1; do
        column ids int64 "[[0, $id]]"
        run ! dtf-run "$files/lookups/graph.json" --fetch embedding_lookup --feed ids=ids.npy
        contains "$output" "id $id"
    done
}

@test "the file's ps tasks and partitions are kept where the cluster has them" {
    local kept="mod/part_0@p0 mod/part_1@p1 mod/part_2@p0 div/part_0@p1 div/part_1@p0 plain@p1 even@p0 odd@p1"
    same "$(homes --ps 2 --workers 2)" "$kept kernel/part_0@p0 kernel/part_1@p1"
    same "$(homes --ps 3 --workers 1)" "$kept kernel/part_0@p0 kernel/part_1@p1"
    same "$(homes --ps 1 --workers 2)" "mod@p0 div@p0 plain@p0 even@p0 odd@p0 kernel@p0"
    same "$(homes --workers 1)" "mod@w0 div@w0 plain@w0 even@w0 odd@w0 kernel@w0"
}

@test "the workers that a file names do not make it model-parallel" {
    exits 0 dtf-inspect placement "$files/lookups/graph.json" --workers 3
    same "${lines[0]}" "train, allreduce, 3 replicas"
    graph "$files/initializers.meta"
    exits 0 dtf-inspect placement graph.json --ps 1 --workers 2
    same "${lines[0]}" "train, sync, 2 replicas"
    train
    contains "$stderr" "on both /job:worker/task:0 and /job:worker/task:1; here each worker runs them all"
}
