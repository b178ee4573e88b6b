#!/usr/bin/env bats
# PyTorch's nn.EmbeddingBag, as its two exporters write it (test/fixtures/bags/generate.py); and TopK on such scores.
# The table is [[8, 8], [1, -1], [2, -4], [6, -7], [9, 9]], and the padding_idx of the outputs padded_* is 1.
# shellcheck disable=SC2154 # the helpers set variables

# bats file_tags=sweep

load helpers
load values
load models

# use_export NAME [OUTPUT]: the loss is the sum of that output.
use_export() {
    cp "$top/test/fixtures/bags/$1.onnx" m.onnx
    column ids int64 '[[1, 2, 3], [2, 2, 1], [1, 1, 1], [3, 0, 3]]'
    column weights float32 '[range(4) | [1, 2, 0.5]]'
    write_graph '{nodes: [{name: "loss", op: "Sum", inputs: ["'"${2:-sum}"'"]}]}'
}

@test "each mode pools a row of ids, with weights or by offsets that count the batch" {
    local sums='[9, -12, 5, -9, 3, -3, 20, -6]'
    for exporter in older newer; do
        use_export $exporter
        near "$(predicted sum)" "$sums"
        near "$(predicted counted)" "$sums"
        near "$(predicted mean)" "$sums | map(. / 3)"
        near "$(predicted max)" '[6, -1, 2, -1, 1, -1, 8, 8]'
        near "$(predicted weighted)" '[8, -12.5, 6.5, -12.5, 3.5, -3.5, 25, 5.5]'
    done
}

@test "the padding_idx does not count, and its row is not trained" {
    use_export newer padded_mean
    near "$(predicted padded_sum)" '[8, -11, 4, -8, 0, 0, 20, -6]'
    near "$(predicted padded_mean)" '[4, -5.5, 2, -4, 0, 0, 20 / 3, -2]'
    near "$(predicted padded_max)" '[6, -4, 2, -4, 0, 0, 8, 8]'
    train
    near "$(trained '.table | map(first)')" '[8 - 1 / 3, 1, 2 - 3 / 2, 6 - 7 / 6, 9]'
}

@test "nor does the padding of lists" {
    printf '{"ids": %s}\n' '[1, 2]' '[3]' '[]' '[2, 2, 3]' >lists.jsonl
    for exporter in older newer; do
        use_export $exporter
        jq '.data = {eval: {ids: {path: "lists.jsonl", columns: "ids"}}}' graph.json >lists.json
        mv lists.json graph.json
        near "$(predicted sum)" '[3, -5, 6, -7, 0, 0, 10, -15]'
        near "$(predicted mean)" '[1.5, -2.5, 6, -7, 0, 0, 10 / 3, -5]'
        near "$(predicted max)" '[2, -1, 6, -7, 0, 0, 6, -4]'
    done
}

@test "as a model, dtf's own export gets the mask of its lists by itself, unless it is given" {
    use_export older mean
    jq '.outputs = ["mean"]' graph.json >exporting.json
    exits 0 dtf-run exporting.json --steps 0 --export own.onnx
    printf '{"ids": %s}\n' '[1, 2]' '[3]' >lists.jsonl
    jq -n '{model: "own.onnx", data: {eval: "lists.jsonl"}}' >graph.json
    near "$(predicted mean)" '[1.5, -2.5, 6, -7]'
    column given float32 '[range(4) | [0, 1, 0]]'
    jq -n '{model: "own.onnx", data: {eval: {ids: "ids.npy", "ids/mask": "given.npy"}}}' >graph.json
    near "$(predicted mean)" '[2, -4, 2, -4, 1, -1, 8, 8]'
}

@test "a number of the newer exporter's own is not taken for a parameter" {
    model <<END
x = input(float32, "batch", 1, data=[[1]] * 4)
w = weight([2], mark="PARAMETER")
val_7 = weight([3])
loss = ReduceMean(x * w * val_7, keepdims=0)
output(loss)
END
    write_graph
    train
    near "$(trained .w)" '[2 - 3]'
}

@test "sorting the batch to pack it is refused, with the way out" {
    model <<END
lengths = input(int64, "batch", data=[1, 3, 2, 2])
longest, order = TopK(lengths, Shape(lengths))
output(order)
END
    write_graph '{train: null}'
    exits 2 dtf-run graph.json --predict order --output order.npy
    contains "$stderr" "it sorts the batch, as pack_padded_sequence does with enforce_sorted=False"
}

@test "on a cluster each worker pools its own bags, and only their rows travel" {
    for exporter in older newer; do
        use_export $exporter weighted
        train --ps 1 --workers 2
        near "$(trained '.table | map(first)')" '[8 - 2, 1 - 5, 2 - 5, 6 - 2, 9]'
        exits 0 dtf-inspect placement graph.json --ps 1 --workers 2 --json
        same "$(jq -c '[.collectives[].kind] | unique' <<<"$output")" '["sum"]'
    done
}

@test "other offsets are refused, with the way out" {
    for exporter in older newer; do
        for name in uneven given; do
            use_export $exporter $name
            exits 2 dtf-run graph.json
            contains "$stderr" "an nn.EmbeddingBag whose offsets do not cut the ids into equal bags" "give it 2-D ids"
        done
    done
}

@test "a loop that only looks like one is not taken for it" {
    for exporter in older newer; do
        for change in s/ReduceMax/ReduceMin/g s/Slice/Where/g; do
            use_export $exporter max
            LC_ALL=C sed -i $change m.onnx
            exits 2 dtf-run graph.json
            [[ $stderr == *"needs what dtf lacks"* && $stderr != *EmbeddingBag* ]]
        done
    done
}

@test "TopK gives the largest, and as :1 their indexes, to other nodes and to predictions" {
    column x float32 '[[1, 5, 3], [9, 2, 9], [0, -1, 4]]'
    jq -n '{nodes: [{name: "x", op: "Placeholder", shape: [-1, 3]}, {name: "top", op: "TopK", inputs: ["x"], k: 2},
                    {name: "next", op: "Add", inputs: ["top:1", 1]}], data: {eval: {x: "x.npy"}}}' >graph.json
    near "$(predicted top)" '[5, 3, 9, 9, 4, 0]'
    near "$(predicted top:1 --ps 1 --workers 2)" '[1, 2, 0, 2, 2, 0]'
    near "$(predicted next)" '[2, 3, 1, 3, 3, 1]'
}
