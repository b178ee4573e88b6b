#!/usr/bin/env bats
# The user's files: what dtf-run writes, what it must leave alone, and what it refuses to start from.
# shellcheck disable=SC2154 # helpers.bash and run set the variables

load helpers

setup() {
    setup_scratch
    cat >graph.json <<'END'
{"nodes": [
    {"name": "id", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "x", "op": "Placeholder", "shape": [-1, 2]},
    {"name": "pet", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
    {"name": "body/w", "op": "Variable", "shape": [2, 2], "init": "glorot_uniform"},
    {"name": "head/b", "op": "Variable", "shape": [2], "init": "zeros"},
    {"name": "product", "op": "MatMul", "inputs": ["x", "body/w"]},
    {"name": "logits", "op": "Add", "inputs": ["product", "head/b"]},
    {"name": "guess", "op": "ArgMax", "inputs": ["logits"]},
    {"name": "flat", "op": "Reshape", "inputs": ["x"], "shape": [-1]},
    {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "pet"]},
    {"name": "loss", "op": "Mean", "inputs": ["losses"]}],
 "data": {"train": {"id": {"path": "train.csv", "columns": "id"},
                    "x": {"path": "train.csv", "columns": ["a", "b"]},
                    "pet": {"path": "train.csv", "columns": "pet", "classes": ["cat", "dog"]}},
          "eval": {"id": {"path": "test.csv", "columns": "id"},
                   "x": {"path": "test.csv", "columns": ["a", "b"]},
                   "pet": {"path": "test.csv", "columns": "pet", "classes": ["cat", "dog"]}}},
 "train": {"loss": "loss", "batch_size": 2, "steps": 4, "optimizer": {"type": "sgd", "learning_rate": 0.1}},
 "eval": {"metrics": ["loss"], "batch_size": 2}}
END
    printf 'id,a,b,pet\n0,1,2,dog\n1,4,3,cat\n9,5,6,cat\n' | tee train.csv >test.csv
    arrays safetensors model.safetensors 'body/w=[[1, 0], [0, 1]]' 'head/b=[0, 0.5]'
    trained=(dtf-run graph.json --init model.safetensors)
}

# --- Flags

@test "a repeated --predict writes each node's columns side by side" {
    for where in --threads=1 --workers=2; do
        exits 0 "${trained[@]}" "$where" --predict id --predict logits --predict guess --predict pet --output out.csv
        same "$(cat out.csv)" $'id,cat,dog,guess,pet\n0,1,2.5,dog,dog\n1,4,3.5,cat,cat\n9,5,6.5,dog,cat'
    done
    exits 0 "${trained[@]}" --predict logits --predict product --output out.csv
    same "$(head -n 2 out.csv)" $'logits_cat,logits_dog,product_cat,product_dog\n1,2.5,1,2'
}

@test "predictions that cannot go side by side are refused" {
    refuses "holds one array" "${trained[@]}" --predict id --predict guess --output out.npy
    refuses '"guess:0" is given twice' "${trained[@]}" --predict guess --predict guess:0 --output out.csv
    refuses "with 1 and 2 rows for each example" "${trained[@]}" --predict id --predict flat --output out.csv
    [[ ! -e out.npy && ! -e out.csv ]]
}

@test "a second file for a flag is refused, and a second value of a setting overrides the first" {
    for flag in --init --export --checkpoint-dir --input --output --trace --attach --cancel --reset; do
        refuses "$flag is given twice" dtf-run graph.json "$flag" one "$flag" other
    done
    exits 0 "${trained[@]}" --init model.safetensors --json --steps 9 --data-dir nowhere --steps 2 --data-dir .
    same "$(field "done" .step)" 2
}

@test "--continue needs a checkpoint folder, and training" {
    refuses "needs --checkpoint-dir" dtf-run graph.json --continue
    refuses "--continue goes with training" dtf-run graph.json --continue --checkpoint-dir ckpt --eval
}
