#!/usr/bin/env bats
# Parquet through the real programs. Its corners are in the unit tests, and other writers' files in test/slow.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers

setup() {
    setup_scratch
    made=$top/test/fixtures/parquet
    cp "$made/dictionary.parquet" t.parquet
    cat >graph.json <<'JSON'
{"nodes": [{"name": "features", "op": "Placeholder", "shape": [-1, 2]},
           {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "w", "op": "Variable", "shape": [2, 3], "init": "glorot_uniform"},
           {"name": "logits", "op": "MatMul", "inputs": ["features", "w"]},
           {"name": "each", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "y"]},
           {"name": "loss", "op": "Mean", "inputs": ["each"]}],
 "data": {"train": {"features": {"path": "t.parquet", "except": ["word", "flag", "ids"], "missing": 0},
                    "y": {"path": "t.parquet", "columns": "word", "classes": "auto"}}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.001}, "batch_size": 8, "steps": 6}}
JSON
}

@test "a table trains alike from Parquet, from its own output in another order, and from CSV" {
    exits 0 dtf-run graph.json --export expected.safetensors --checkpoint-dir ckpt
    local predict=(dtf-run graph.json --checkpoint-dir ckpt --predict logits)
    exits 0 "${predict[@]}" --input t.parquet --carry word --carry x --carry n --output turned.parquet
    exits 0 "${predict[@]}" --input t.parquet --output expected.npy
    exits 0 "${predict[@]}" --input turned.parquet --output found.npy
    cmp expected.npy found.npy

    exits 0 "${predict[@]}" --input "$made/delta.parquet" --carry n --carry x --carry word --output all.csv
    cut -d, -f1-3 all.csv >t.csv
    sed 's/t\.parquet/t.csv/' graph.json >csv.json
    exits 0 dtf-run csv.json --export found.safetensors
    cmp expected.safetensors found.safetensors
}

@test "a file that is cut off is refused before training" {
    truncate -s -100 t.parquet
    refuses "t.parquet is cut off" dtf-run graph.json
}
