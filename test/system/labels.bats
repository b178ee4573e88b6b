#!/usr/bin/env bats
# Ids, classes and labels that a node cannot take are refused, by file and example where they come straight from data.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# labelled DTYPE OP NODES: a graph whose node "use" is OP of the logits and of "labels", which NODES make from "y".
labelled() {
    printf 'x,y\n1,1\n2,1\n-1,0\n-2,0\n' >good.csv
    cat >graph.json <<JSON
{"nodes": [{"name": "x", "op": "Placeholder", "shape": [-1]},
           {"name": "y", "op": "Placeholder", "dtype": "$1", "shape": [-1]},
           {"name": "w", "op": "Variable", "shape": []}, {"name": "logits", "op": "Mul", "inputs": ["x", "w"]}, $3,
           {"name": "use", "op": "$2", "inputs": ["logits", "labels"]},
           {"name": "metric", "op": "Mean", "inputs": ["use"]}, {"name": "loss", "op": "Mean", "inputs": ["logits"]}],
 "data": {"train": {"x": {"path": "good.csv", "columns": "x"}, "y": {"path": "good.csv", "columns": "y"}},
          "eval": {"x": {"path": "good.csv", "columns": "x"}, "y": {"path": "good.csv", "columns": "y"}}},
 "train": {"loss": "loss", "metrics": ["metric"], "optimizer": {"type": "sgd", "learning_rate": 0.1},
           "batch_size": 4, "steps": 2},
 "eval": {"metrics": ["metric"]}}
JSON
}

@test "a label outside 0 to 1 is refused by its file and example, in training and evaluation" {
    printf 'x,y\n1,1\n2,1\n-1,-1\n-2,-1\n' >signs.csv
    printf 'x,y\n1,1\n2,2\n-1,1\n-2,1\n' >from-one.csv
    for op in SigmoidCrossEntropy AUC; do
        for dtype in float32 int64; do
            labelled $dtype $op '{"name": "real", "op": "Cast", "dtype": "float32", "inputs": ["y"]},
                {"name": "column", "op": "Reshape", "shape": [-1, 1], "inputs": ["real"]},
                {"name": "row", "op": "Transpose", "inputs": ["column"]},
                {"name": "labels", "op": "Reshape", "shape": [-1], "inputs": ["row"]}'
            exits 0 dtf-run graph.json
            refuses 'signs.csv: example 2 has the value -1 for "y", but node "use" needs one from 0 to 1' \
                dtf-run graph.json --set data.train.y.path=signs.csv
            refuses 'from-one.csv: example 1 has the value 2 for "y"' \
                dtf-run graph.json --set data.eval.y.path=from-one.csv
        done
    done
}

@test "labels that the graph mends are taken, and those that it spoils or is fed end the run" {
    printf 'x,y\n1,1\n2,1\n-1,-1\n-2,-1\n' >signs.csv
    for op in SigmoidCrossEntropy AUC; do
        labelled float32 $op '{"name": "labels", "op": "Maximum", "inputs": ["y", 0]}'
        exits 0 dtf-run graph.json --set data.train.y.path=signs.csv
        labelled float32 $op '{"name": "twice", "op": "Mul", "inputs": ["y", 2]},
                              {"name": "labels", "op": "Sub", "inputs": ["twice", 1]}'
        exits 1 dtf-run graph.json
        contains "$stderr" '"use"' 'label -1 is out of range'
    done
    labelled float32 SigmoidCrossEntropy '{"name": "labels", "op": "Add", "inputs": ["y", 2]}'
    exits 1 dtf-run graph.json --set train.loss=metric --fetch w/grad
    contains "$stderr" 'is out of range: expected one from 0 to 1'
    cat >fed.json <<'JSON'
{"nodes": [{"name": "y", "op": "Placeholder"}, {"name": "a", "op": "SigmoidCrossEntropy", "inputs": [0, "y"]}]}
JSON
    arrays npy y.npy float32 2
    exits 1 dtf-run fed.json --fetch a --feed y=y.npy
    contains "$stderr" 'label 2 is out of range'
}

@test "a class in a float column is refused by its file and example" {
    printf '0\n2.5\n3\n' >y.csv
    cat >graph.json <<'JSON'
{"nodes": [{"name": "y", "op": "Placeholder", "shape": [-1]}, {"name": "table", "op": "Variable", "shape": [3, 2]},
           {"name": "ids", "op": "Cast", "dtype": "int32", "inputs": ["y"]},
           {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "ids"]},
           {"name": "loss", "op": "Mean", "inputs": ["rows"]}],
 "data": {"train": {"y": "y.csv"}},
 "train": {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.1}, "batch_size": 1, "steps": 1}}
JSON
    refuses 'y.csv: example 2 has the value 3 for "y", but node "rows" needs one from 0 to 2' dtf-run graph.json
}
