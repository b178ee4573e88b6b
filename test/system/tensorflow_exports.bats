#!/usr/bin/env bats
# --export to TensorFlow's files, and dtf-inspect on those. In test/slow/tensorflow_export.bats TensorFlow reads them.
# shellcheck disable=SC2154 # helpers.bash and run set the variables

load helpers

setup() {
    setup_scratch
    cp -r "$top"/test/fixtures/tensorflow/exports/{script,saved} .
    # After two steps "w" is 2.5, and its momentum -1.5.
    cat >script.json <<'END'
{"model": "script/model.ckpt-5.meta",
 "train": {"loss": "loss", "steps": 2, "optimizer": {"type": "momentum", "learning_rate": 1, "momentum": 0.5}}}
END
    # After step N, both weights are N.
    cat >saved.json <<'END'
{"model": "saved",
 "nodes": [{"name": "x", "op": "Const", "value": [[1.0]]},
           {"name": "total", "op": "Sum", "inputs": ["output_0"]},
           {"name": "loss", "op": "Neg", "inputs": ["total"]}],
 "train": {"loss": "loss", "steps": 2, "optimizer": {"type": "sgd", "learning_rate": 1}}}
END
}

# listed CHECKPOINT FILTER
listed() {
    dtf-inspect checkpoint "$1" --json | jq -c ".checkpoints[0] | $2"
}

# count_of_real VALUE FILE: how often a float32 is at a multiple of four bytes.
count_of_real() {
    od -An -v -t f4 -w4 "$2" | grep -cx " *$1"
}

@test "dtf-inspect lists a checkpoint by its keys and its variables' names, and finds damage" {
    exits 0 dtf-inspect checkpoint saved
    [[ $output =~ dense/kernel\ +variables/0/.ATTRIBUTES/VARIABLE_VALUE\ +float32\ \[1,\ 1\] ]]
    same "$(listed script '[.tensorflow, .step, (.tensors[] | select(.name == "w" or .name == "words") | .dtype, .parts)]')" \
        '["name-based",5,"float32",2,"string",1]'
    sed -i s/carried/married/ script/*.data-*
    refuses 'script/model.ckpt-5.data-00000-of-00001: tensor "words"' dtf-inspect checkpoint script
    refuses 'tensor "words"' dtf-run script.json --export new.ckpt
}

@test "a checkpoint has its source's form, the new values and step, and what the run did not use" {
    exits 0 dtf-run script.json --export script/model.ckpt-7
    same "$(listed script '[.path, .step]')" '["script/model.ckpt-7",7]'
    same "$(listed script .tensors)" "$(listed script/model.ckpt-5 .tensors)"
    data=script/model.ckpt-7.data-00000-of-00001
    same "$(count_of_real 2.5 $data) $(count_of_real -1.5 $data)" "6 6"
    grep -q carriedover $data
    contains "$(od -An -v -t x1 $data | xargs)" "9a 99 99 99 99 99 b9 3f" # 0.1 as float64
    same "$(grep -c all_model_checkpoint_paths script/checkpoint)" 2

    exits 0 dtf-run script.json --steps 4 --ps 2 --workers 2 --export four/model.ckpt
    exits 0 dtf-run script.json --set model=script/model.ckpt-7.meta --workers 2 --export twice/model.ckpt
    exits 0 dtf-run script.json --init script --export init/model.ckpt
    diff -r four twice
    diff -r four init
}

@test "a graph of dtf's own gets a checkpoint that training goes on from" {
    epochs=(--set train.batch_size=50)
    exits 0 dtf-run "${seeded[@]}" "${epochs[@]}" --steps 3 --export first.ckpt
    contains "$(listed first.ckpt '[.tensors[].name]')" '"beta1_power","beta2_power","global_step"' '"out/w/Adam_1"'
    exits 0 dtf-run "$small" "${epochs[@]}" --init first.ckpt --steps 2 --export through.ckpt
    exits 0 dtf-run "${seeded[@]}" "${epochs[@]}" --steps 5 --export direct.ckpt
    cmp {direct,through}.ckpt.index
}

@test "the best model's checkpoint has the slots and the step of that model" {
    best=(--set 'eval.best={"metric": "loss", "goal": "max"}' --set eval.every=2)
    exits 0 dtf-run "${seeded[@]}" --steps 2 --export second.ckpt
    exits 0 dtf-run "${seeded[@]}" --steps 4 --export best.ckpt --checkpoint-dir ckpt "${best[@]}"
    contains "$stderr" "that of step 2"
    cmp {second,best}.ckpt.index
}

@test "a checkpoint keeps a Table and how the data was coded" {
    printf 'id,colour\n7,red\n9,blue\n' >train.csv
    printf 'id,colour\n9,red\n' >new.csv
    cat >graph.json <<'END'
{"nodes": [{"name": "id", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "colour", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "table", "op": "Table", "dim": 1, "init": "zeros"},
           {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "id"]},
           {"name": "w", "op": "Variable", "shape": [3, 1]},
           {"name": "shade", "op": "EmbeddingLookup", "inputs": ["w", "colour"]},
           {"name": "both", "op": "Add", "inputs": ["rows", "shade"]},
           {"name": "loss", "op": "Sum", "inputs": ["both"]}],
 "data": {"train": {"id": {"path": "train.csv", "columns": "id", "keys": true},
                    "colour": {"path": "train.csv", "columns": "colour", "classes": "auto"}}},
 "train": {"loss": "loss", "steps": 1, "batch_size": 2, "optimizer": {"type": "sgd", "learning_rate": 1}}}
END
    exits 0 dtf-run graph.json --export model.ckpt
    rm train.csv
    exits 0 dtf-run graph.json --init model.ckpt --input new.csv --predict colour --predict both --output found.jsonl
    same "$(jq -c '[.colour, .both] | flatten' found.jsonl)" '["red",-2]'
}

@test "a SavedModel gets both copies of its weights, its assets, and no stale fingerprint" {
    mkdir -p saved/assets saved/assets.extra/deep
    echo words >saved/assets/words.txt
    echo warm >saved/assets.extra/deep/requests
    exits 0 dtf-run saved.json --export serving/1/
    same "$(ls -A serving)" 1
    same "$(diff -rq saved serving/1 | grep -o 'fingerprint\|variables\.[a-z]*' | uniq | xargs)" \
        "fingerprint variables.data variables.index"
    same "$(count_of_real 2 serving/1/variables/*.data-*)" 4

    echo mine >serving/1/notes.txt
    cp saved/fingerprint.pb serving/1
    exits 0 dtf-run saved.json --set train.ema_decay=0.5 --export serving/1/
    contains "$stderr" "moving averages"
    [[ -e serving/1/notes.txt && ! -e serving/1/fingerprint.pb ]]
    same "$(count_of_real 1.25 serving/1/variables/variables.data-00000-of-00001)" 4
    exits 0 dtf-run saved.json --init serving/1 --steps 1 --export again/
    same "$(count_of_real 2.25 again/variables/*.data-*)" 4
}

@test "a variable that a SavedModel cannot hold is named before training" {
    head=(--set 'nodes.3={"name": "head", "op": "Variable", "shape": [1, 1]}'
        --set 'nodes.4={"name": "sum", "op": "Add", "inputs": ["output_0", "head"]}' --set 'nodes.total.inputs=["sum"]')
    exits 0 dtf-run saved.json "${head[@]}" --export new/
    contains "${stderr_lines[0]}" '--export: new/' 'will lack "head"'
    same "$(listed new .tensors)" "$(listed saved .tensors)"
    exits 0 dtf-run saved.json "${head[@]}" --export new.ckpt
    exits 0 dtf-run saved.json "${head[@]}" --init new.ckpt --fetch total --json
    same "$(field fetch .value)" 6
}

@test "an export replaces neither its source nor another model" {
    refuses "the model's checkpoint" dtf-run script.json --export ./script/model.ckpt-5
    refuses "the model's" dtf-run saved.json --export saved/
    refuses "the model's checkpoint" dtf-run saved.json --export saved/variables/variables.index
    mkdir copy
    cp script/* copy
    refuses "the checkpoint of --init" dtf-run script.json --init copy --export copy/model.ckpt-5
    refuses 'names none' dtf-run script.json --export new/
    echo other >copy/saved_model.pb
    refuses "another graph" dtf-run saved.json --export copy/
    refuses "Not a directory" dtf-run saved.json --export saved.json/new/
    echo notes >checkpoint
    refuses "checkpoint: line 1" dtf-run script.json --export new.ckpt
}

@test "values that are not finite leave the older export, and no other file" {
    exits 0 dtf-run saved.json --export out/old/
    exits 0 dtf-run saved.json --export out/old.ckpt
    cp -r out before
    huge=(--set 'nodes.x.value=[[1e30]]' --set train.optimizer.learning_rate=1e30 --steps 1)
    for name in old/ new/ old.ckpt; do
        exits 1 dtf-run saved.json "${huge[@]}" --export "out/$name"
        contains "$stderr" "not finite"
    done
    diff -r before out
}
