#!/usr/bin/env bats
# Lists of any length in batches: padding, Mask and group_by_length.
# shellcheck disable=SC2154 # the helpers set top and stderr

load helpers

# "cells" counts a batch's places, "items" those with data, and "total" adds up all of them.
write_graph() {
    cat >graph.json <<'JSON'
{"nodes": [
  {"name": "x", "op": "Placeholder", "shape": [-1, "length"]},
  {"name": "other", "op": "Placeholder", "shape": [-1, "length"]},
  {"name": "mask", "op": "Mask", "inputs": ["x"]},
  {"name": "items", "op": "Sum", "inputs": ["mask"]},
  {"name": "anywhere", "op": "Maximum", "inputs": ["mask", 1]},
  {"name": "cells", "op": "Sum", "inputs": ["anywhere"]},
  {"name": "total", "op": "Sum", "inputs": ["x"]},
  {"name": "others", "op": "Sum", "inputs": ["other"]},
  {"name": "w", "op": "Variable", "shape": []},
  {"name": "errors", "op": "SquaredDifference", "inputs": ["x", "w"]},
  {"name": "loss", "op": "Mean", "inputs": ["errors"]}],
 "data": {"train": "t.jsonl"},
 "train": {"loss": "loss", "metrics": ["cells", "items", "total"], "batch_size": 2, "epochs": 1, "shuffle": false,
           "optimizer": {"type": "sgd", "learning_rate": 0.1}}}
JSON
    cat >t.jsonl <<'JSON'
{"x": [1], "other": [1, 1, 1]}
{"x": [1, 2], "other": []}
{"x": [1, 2, 3, 4, 5], "other": [1]}
{"x": null, "other": [1]}
{"x": [], "other": []}
{"x": [], "other": []}
JSON
}

# steps FILTER [FLAG...]: the filter's result for the list of the steps' metrics.
steps() {
    dtf-run graph.json --json --log-every 1 --threads 1 "${@:2}" |
        jq -sc "map(select(.event == \"step\").metrics) | $1"
}

@test "lists are padded to the whole batch's longest, on any cluster" {
    write_graph
    for flags in "" "--workers 2" "--ps 1 --workers 2" "--set train.replicas=2"; do
        # shellcheck disable=SC2086 # several flags
        same "$(steps 'map([.cells, .items, .total])' $flags)" '[[4,3,4],[10,5,15],[2,0,0]]'
    done
}

@test "axes of one name are padded alike" {
    write_graph
    same "$(steps 'map([.cells, .others])' --set 'train.metrics=["cells", "others"]')" '[[6,3],[10,2],[2,0]]'
}

@test "pad fills and max_length cuts" {
    write_graph
    source='data.train={"path": "t.jsonl", "pad": -1, "max_length": 3}'
    same "$(steps 'map([.cells, .items, .total])' --set "$source")" '[[4,3,3],[6,3,3],[2,0,-2]]'
}

@test "a fixed axis takes short lists only with pad, and long ones only with max_length" {
    write_graph
    fixed=(--set 'nodes.x.shape=[-1, 4]')
    refuses '"pad"' dtf-run graph.json "${fixed[@]}"
    refuses '"max_length"' dtf-run graph.json "${fixed[@]}" --set 'data.train={"path": "t.jsonl", "pad": 0}'
    source='data.train={"path": "t.jsonl", "pad": 0, "max_length": 4}'
    same "$(steps 'map([.cells, .items])' "${fixed[@]}" --set "$source")" '[[8,3],[8,4],[8,0]]'
}

@test "an evaluation is padded as one batch, and a fetch as its first" {
    write_graph
    exits 0 dtf-run graph.json --json --set data.eval=t.jsonl --set 'eval={"metrics": ["cells"], "batch_size": 2}'
    same "$(field eval .metrics.cells)" 30
    exits 0 dtf-run graph.json --json --fetch mask
    same "$(field fetch .value)" '[[1,0],[1,1]]'
    arrays npy fed.npy float32 '[[0, 0, 0]]'
    exits 0 dtf-run graph.json --json --fetch mask --feed x=fed.npy
    same "$(field fetch .value)" '[[1,1,1]]'
}

@test "Mask follows elements that are moved, looked up or changed, and refuses any others" {
    write_graph
    jq '.nodes += [
      {name: "ids", op: "Cast", inputs: ["x"], dtype: "int64"},
      {name: "table", op: "Variable", shape: [6, 2]},
      {name: "rows", op: "EmbeddingLookup", inputs: ["table", "ids"]},
      {name: "turned", op: "Transpose", inputs: ["rows"], perm: [2, 0, 1]},
      {name: "top", op: "TopK", inputs: ["x"], k: 2},
      {name: "sums", op: "CumSum", inputs: ["x"], axis: 1},
      {name: "traced", op: "Mask", inputs: ["turned"], dtype: "int32"}]' graph.json >moved.json
    exits 0 dtf-run moved.json --json --fetch traced
    same "$(field fetch .value)" '[[[1,0],[1,1]],[[1,0],[1,1]]]'
    exits 0 dtf-run moved.json --json --fetch traced --set 'nodes.traced.inputs=["top:1"]'
    same "$(field fetch .value)" '[[1,0],[1,1]]'
    refuses 'cannot tell which elements of "sums"' dtf-run moved.json --fetch traced --set 'nodes.traced.inputs=["sums"]'
}

# 203 lists, so that batches span epochs. The first item tells each from all others by its square.
write_many() {
    write_graph
    jq -nc 'range(203) | {x: ([. * . + 1] + [range(. * 37 % 20) | 0])}' >t.jsonl
    grouped=(--set train.group_by_length=true --set train.shuffle=true --set train.batch_size=4)
}

@test "group_by_length leaves little padding, and every example once in each epoch" {
    write_many
    share='(map(.items) | add) / (map(.cells) | add)'
    same "$(steps "$share < 0.7" "${grouped[@]}" --set train.group_by_length=false)" true
    same "$(steps "$share > 0.95" "${grouped[@]}")" true
    same "$(steps 'map(.cells) | . != sort' "${grouped[@]}")" true
    same "$(steps 'map(.total) | add' "${grouped[@]}" --set train.epochs=4)" "$(jq -s '4 * (map(.x[0]) | add)' t.jsonl)"
}

@test "group_by_length gives the same bits on any cluster, and after a stop" {
    write_many
    grouped+=(--set train.replicas=2 --threads 1)
    exits 0 dtf-run graph.json "${grouped[@]}" --steps 70 --export alone.safetensors
    exits 0 dtf-run graph.json "${grouped[@]}" --steps 70 --export ring.safetensors --workers 2
    exits 0 dtf-run graph.json "${grouped[@]}" --steps 23 --checkpoint-dir saved
    refuses "grouped by length" dtf-run graph.json "${grouped[@]}" --checkpoint-dir saved --set train.batch_size=2
    refuses group_by_length dtf-run graph.json "${grouped[@]}" --checkpoint-dir saved --set train.group_by_length=false
    exits 0 dtf-run graph.json "${grouped[@]}" --steps 70 --checkpoint-dir saved --export ps.safetensors --ps 1 --workers 2
    cmp alone.safetensors ring.safetensors
    cmp alone.safetensors ps.safetensors
}
