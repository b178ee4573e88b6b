#!/usr/bin/env bats
# TensorFlow's files and names as people have and type them.
# shellcheck disable=SC2154 # helpers.bash and run set the variables

load helpers

setup() {
    setup_scratch
    fixtures=$top/test/fixtures/tensorflow
    cp -r "$fixtures"/exports/{script,saved} .
    cat >script.json <<'END'
{"model": "script/model.ckpt-5.meta", "train": {"loss": "loss", "steps": 2, "optimizer": {"type": "sgd", "learning_rate": 1}}}
END
    cp -r "$fixtures"/variables/lookups .
}

# is_refused MESSAGE MODEL
is_refused() {
    refuses "$1" dtf-run script.json --set "model=\"$2\""
}

# fetched ARGUMENT...: the loss of the model with lookups
fetched() {
    dtf-run lookups/graph.json --fetch loss "$@" 2>/dev/null
}

@test "a model is found by its checkpoint, its folder or a link, and a SavedModel among its versions" {
    expected=$(dtf-run script.json --fetch w)
    ln -s script/model.ckpt-5.meta latest.meta
    for path in script script/ script/checkpoint script/model.ckpt-5{,.index} latest.meta; do
        same "$(dtf-run script.json --fetch w --set "model=$path")" "$expected"
    done
    mkdir serving
    cp -r saved serving/9
    cp -r saved serving/10
    same "$(dtf-inspect model serving --json | jq -r '.models[0].path')" serving/10
    same "$(dtf-inspect checkpoint serving --json | jq -r '.checkpoints[0].path')" serving/10/variables/variables
    same "$(dtf-inspect model saved/variables --json | jq -r '.models[0].format')" SavedModel
}

@test "what is no model is told what to give" {
    mkdir empty
    touch m.h5 m.tflite
    echo 'node {' | tee text.pb >script/graph.pbtxt
    cp script/*.meta meta.pb
    cp saved/saved_model.pb renamed.pb
    is_refused 'the folder empty has no saved_model.pb and no TensorFlow checkpoint' empty
    is_refused 'cannot open absent' absent
    is_refused 'model.export' m.h5
    is_refused 'TensorFlow Lite' m.tflite
    is_refused 'as_text=False' text.pb
    is_refused 'give script/model.ckpt-5.meta' script/graph.pbtxt
    is_refused 'but there is script/model.ckpt-5.meta' script/model.ckpt.meta
    is_refused 'found a MetaGraph; name it PREFIX.meta' meta.pb
    is_refused 'found a SavedModel; name it saved_model.pb' renamed.pb
    refuses "found a model's path" dtf-run saved
    mv script/model.ckpt{-5,}.meta
    is_refused 'give script/model.ckpt.meta as the model, and the checkpoint as --init' script
    echo 'version https://git-lfs.github.com/spec/v1' >saved/variables/variables.index
    is_refused 'variables.index: the file is a Git LFS pointer' saved
}

@test "a .meta file without the collections of its variables is cut off" {
    meta=script/model.ckpt-5.meta
    cp $meta whole
    # A collection starts with its field's number and two bytes of length, and then those of its key.
    key=$(LC_ALL=C grep -zabo $'\tvariables' whole | tr -d '\0' | cut -d: -f1)
    head -c $((key - 4)) whole >$meta
    is_refused 'model.ckpt-5.meta: the file is cut off, or was written with a collection_list' $meta
    LC_ALL=C sed s/trainable_variables/some_other_matters_/ whole >$meta
    is_refused 'it lacks the collection "trainable_variables"' $meta
}

@test "a name means the same with and without :0, in data and in feeds" {
    python3 - <<'END'
from pathlib import Path

labels = Path("lookups/y.npy").read_bytes()
Path("zeros.npy").write_bytes(labels[:128] + bytes(len(labels) - 128))
END
    fed=$(fetched --feed ids=lookups/ids.npy --feed y=zeros.npy)
    [[ $fed != "$(fetched --feed ids=lookups/ids.npy --feed y=lookups/y.npy)" ]]
    same "$(fetched --feed ids:0=lookups/ids.npy --feed y:0=zeros.npy)" "$fed"
    evaluation=(dtf-run lookups/graph.json --eval --json --set 'eval={"metrics": ["loss"]}' --set)
    exits 0 "${evaluation[@]}" 'data.eval={"ids": "ids.npy", "y": "y.npy"}'
    expected=$(grep '"eval"' <<<"$output" | jq -e .metrics.loss)
    exits 0 "${evaluation[@]}" 'data.eval={"ids:0": "ids.npy", "y:0": "y.npy"}'
    same "$(grep '"eval"' <<<"$output" | jq .metrics.loss)" "$expected"
    refuses 'are the same placeholder' "${evaluation[@]}" 'data.eval={"y": "y.npy", "y:0": "y.npy"}'
}

@test "a value within a model is neither fed in vain nor replaced by accident" {
    refuses 'did you mean "Sum"' dtf-run script.json --fetch Summ
    refuses '"Sum" is a value within script/model.ckpt-5.meta' dtf-run script.json --fetch loss --feed Sum=lookups/y.npy
    refuses 'call it "Sum:0"' dtf-run script.json --set 'train.metrics=["Sum"]' \
        --set 'nodes=[{"name": "Sum", "op": "Mean", "inputs": ["w"]}]'
    exits 0 dtf-run script.json --set 'train.metrics=["Sum:0"]' \
        --set 'nodes=[{"name": "Sum:0", "op": "Mean", "inputs": ["w"]}]'
    exits 0 dtf-run script.json --set 'nodes=[{"name": "Sum", "op": "Mean", "inputs": ["w"]}]'
    contains "$output$stderr" 'the node "Sum" takes the place of its Sum'
}

@test "no safetensors file takes a name of TensorFlow's" {
    for path in script/checkpoint saved/saved_model.pb saved/variables/variables saved new.h5; do
        refuses "$path would be a safetensors file" dtf-run script.json --export $path
    done
    diff -r saved "$fixtures/exports/saved"
}

@test "a folder with checkpoints of both kinds keeps TensorFlow's, and --init asks which is meant" {
    cp -r "$fixtures/resume/trained" logs
    exits 0 dtf-run script.json --checkpoint-dir logs
    contains "$output$stderr" 'to start from those in logs, give it as --init'
    refuses 'give logs/ckpt-2 or logs/ckpt-1' dtf-run script.json --init logs
    diff -r -x ckpt-2 -x .lock logs "$fixtures/resume/trained"
}
