#!/usr/bin/env bats
# ONNX Runtime gives dtf's values on what --export writes. MODELS_PYTHON is any Python that has onnx and onnxruntime.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

with_onnx() {
    local python=${MODELS_PYTHON:-python3}
    "$python" -c 'import onnx, onnxruntime' 2>/dev/null || skip "$python lacks onnx or onnxruntime; set MODELS_PYTHON"
    "$python" "$top/test/slow/$1" dtf-run "${@:2}"
}

agree() {
    with_onnx onnx_export.py "$@"
}

@test "on the examples that train on Fashion-MNIST" {
    agree "$top"/examples/{mlp,cnn,resnet}/graph.json -- --data-dir "$fashion_mnist"
}

@test "on every example before training" {
    agree "$top"/examples/*/graph.json --steps 0
}

@test "on the conformance cases" {
    agree "$cases"/*/graph.json
}

@test "on random graphs that use every op" {
    agree --random 1 300
}

@test "on windows, dtypes and values at their extremes" {
    agree --corners 1 300
}

@test "on a model of over 2 GB" {
    cat >graph.json <<'END'
{"nodes": [{"name": "ids", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
           {"name": "bias", "op": "Variable", "shape": [3], "init": "he_normal"},
           {"name": "table", "op": "Variable", "shape": [2200000, 256], "init": {"type": "uniform", "min": -1, "max": 1}},
           {"name": "weights", "op": "Variable", "shape": [256, 3], "init": "glorot_uniform"},
           {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "ids"]},
           {"name": "product", "op": "MatMul", "inputs": ["rows", "weights"]},
           {"name": "y", "op": "BiasAdd", "inputs": ["product", "bias"]}]}
END
    agree graph.json --below 2200000
}

@test "on lookups and bags of Tables" {
    with_onnx onnx_tables.py
}
