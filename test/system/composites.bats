#!/usr/bin/env bats
# What the op cases cannot see of gathers, Einsum and the like: which parts they choose, and what then travels.
# shellcheck disable=SC2154 # run and the helpers set variables

load helpers

# chain OP...: a graph that takes images of any size through each in turn. An OP is a node without its name, whose
# inputs come after the one before it.
chain() {
    printf '%s\n' "$@" | jq -s '
        {nodes: ([{name: "images", op: "Placeholder", shape: [-1, "height", "width", 4]},
                  {name: "labels", op: "Placeholder", dtype: "int32", shape: [-1]},
                  {name: "w", op: "Variable", shape: [4]}, {name: "filter", op: "Variable", shape: [3, 4, 4]},
                  {name: "some", op: "Const", dtype: "int64", value: [0, -1]},
                  {name: "last", op: "Const", dtype: "int64", value: -1},
                  {name: "0", op: "Mul", inputs: ["images", "w"]}]
                 + [to_entries[] | .value + {name: "\(.key + 1)", inputs: (["\(.key)"] + .value.inputs)}]),
         data: {train: {images: "images.npy", labels: "labels.npy"}},
         train: {loss: "\(length)", batch_size: 6, steps: 1, optimizer: {type: "sgd", learning_rate: 0.1}}}' >graph.json
}

# fetch NODE...: runs a graph of these, and sets $found to the last one's value.
fetch() {
    printf '%s\n' "$@" | jq -s '{nodes: .}' >graph.json
    exits 0 dtf-run graph.json --json --fetch y
    found=$(jq -c 'select(.event == "fetch") | .value' <<<"$output")
}

@test "composites leave the examples in their slices" {
    chain '{"op": "GroupNorm", "inputs": ["w", "w"], "groups": 2}' '{"op": "Resize", "scale": 2}' \
        '{"op": "SpaceToDepth", "block": 2}' '{"op": "DepthToSpace", "block": 2}' \
        '{"op": "Resize", "scale": 1.5, "method": "linear"}' '{"op": "Resize", "size": 5}' \
        '{"op": "Tile", "multiples": [1, 2, 1, 1]}' '{"op": "Reverse", "axis": [1, 2]}' '{"op": "Triangle"}' \
        '{"op": "Gather", "inputs": ["some"], "axis": 1}' '{"op": "Gather", "inputs": ["last"], "axis": 1}' \
        '{"op": "Conv1D", "inputs": ["filter"], "padding": "SAME"}' '{"op": "RmsNorm", "inputs": ["w"]}' \
        '{"op": "Einsum", "inputs": ["filter", "0"], "equation": "blc,kcd,bhwe->lbde"}' \
        '{"op": "Gather", "inputs": ["some"]}' '{"op": "Einsum", "equation": "lbdd->bd"}' \
        '{"op": "CrossEntropy", "inputs": ["labels", "w"], "ignore": -100}'
    exits 0 dtf-inspect placement graph.json --workers 2 --json
    same "$(jq -c '.collectives | map(.kind) | unique' <<<"$output")" '["sum"]'
    same "$(jq '[.collectives[] | select(.tensor | contains("grad") | not) | .bytes] | max' <<<"$output")" 4
}

@test "so does a Gather across an axis on which time steps are merged with the batch" {
    chain '{"op": "Transpose", "perm": [1, 2, 0, 3]}' '{"op": "Reshape", "shape": [-1, 4]}' \
        '{"op": "Gather", "inputs": ["some"], "axis": 1}' '{"op": "Mean"}'
    exits 0 dtf-inspect placement graph.json --workers 2 --json --set data.train.labels=null
    same "$(jq -c '.collectives | map(.kind) | unique' <<<"$output")" '["sum"]'
}

@test "Gather counts a negative index from the end, except in the rows of a variable" {
    local table='"value": [[1, 2], [3, 4], [5, 6]]'
    local ids='{"name": "ids", "op": "Const", "dtype": "int32", "value": [-1, 0]}'
    local last='{"name": "ids", "op": "Const", "dtype": "int32", "value": -1}'
    fetch "{\"name\": \"x\", \"op\": \"Const\", $table}" "$last" \
        '{"name": "y", "op": "Gather", "inputs": ["x", "ids"], "axis": 1}'
    same "$found" '[2,4,6]'
    exits 1 dtf-run graph.json --fetch y --set nodes.ids.value=-3
    contains "$stderr" "-3 is out of range"

    fetch "{\"name\": \"x\", \"op\": \"Const\", $table}" "$ids" '{"name": "y", "op": "Gather", "inputs": ["x", "ids"]}'
    same "$found" '[[5,6],[1,2]]'
    exits 1 dtf-run graph.json --fetch y --set 'nodes.ids.value=[-4]'
    contains "$stderr" "-4 is out of range"
    exits 1 dtf-run graph.json --fetch y --set nodes.x.op=Variable --set nodes.x.value=null --set 'nodes.x.shape=[3, 2]'
    contains "$stderr" "-1 is out of range"
}
