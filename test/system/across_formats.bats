#!/usr/bin/env bats
# One table gives the same numbers in every format and cut into files, or is refused.
# shellcheck disable=SC2154 # the helpers set top and stderr

# bats file_tags=sweep

load helpers

setup() {
    setup_scratch
    made=$top/test/fixtures
}

# graph DTYPE SHAPE DATA: a placeholder x, and an int64 y.
graph() {
    cat >graph.json <<JSON
{"nodes": [{"name": "x", "op": "Placeholder", "dtype": "$1", "shape": $2},
           {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]}], "data": $3}
JSON
}

# gives VALUES FLAG...
gives() {
    exits 0 dtf-run graph.json --predict x --output out.csv "${@:2}"
    same "$(tail -n +2 out.csv | xargs)" "$1"
}

# balks MESSAGE_PART FLAG...
balks() {
    refuses "$1" dtf-run graph.json --predict x --output out.csv "${@:2}"
}

records() {
    printf '%s\n' "${@:2}" | python3 "$top/test/system/records.py" "$1"
}

# masks FILE...: the indexes 0, 1, 2 and 3 in a square.
masks() {
    PYTHONPATH=$top/test/system python3 -B -c 'import pictures, sys; pictures.write_masks(sys.argv[1:])' "$@"
}

@test "a checkpoint of the first release gives its trained rows, and refuses values that have no spelling" {
    cp -r "$made"/hashed-v1/* .
    run_old=(dtf-run graph.json --checkpoint-dir ckpt --predict logits --output out.csv)
    verbatim=(--set data.train.x.verbatim=true)
    printf '{"code": "%s"}\n' 1005.0 True 2024-02-01T03:04:05 ' Bern' >texts.jsonl
    for input in t.csv texts.jsonl; do
        exits 0 "${run_old[@]}" "${verbatim[@]}" --input $input
        same "$(tail -n +2 out.csv | xargs)" "1,-1 -1,1 -1,1 1,-1"
    done
    echo '{"code": 1005.0}' >real.jsonl
    echo '{"code": true}' >bool.jsonl
    refuses '"1005" as a real number, but the model is from the first release' "${run_old[@]}" --input real.jsonl
    refuses "as a boolean" "${run_old[@]}" "${verbatim[@]}" --input bool.jsonl
    refuses "as a date or time" "${run_old[@]}" --input "$made/parquet/types.parquet" --set data.train.x.columns=day
    exits 0 dtf-run graph.json --checkpoint-dir ckpt --steps 2 "${verbatim[@]}"
    refuses "as a real number" "${run_old[@]}" --input real.jsonl
}

@test "features and columns are matched by name across formats" {
    records t.tfrecord '{"a": 1, "b": 2}'
    printf '%s\n' a,b 1,2 >t.csv
    printf '%s\n' b,a 4,3 >turned.csv
    graph int64 '[-1, 2]' '{"train": {"x": {"path": "t.tfrecord", "feature": ["a", "b"]}}, "eval": {"x": "turned.csv"}}'
    gives 3,4
    gives 3,4 --set data.eval=turned.csv
    gives 3,4 --set 'data.eval={}' --input turned.csv
    balks '"a"' --set 'data.eval.x={"path": "t.csv", "columns": [1, 0]}'
    balks "another order" --set data.train.x=t.csv --set 'data.eval.x={"path": "t.tfrecord", "feature": ["b", "a"]}'
    balks "another order" --set data.train.x=t.csv --set 'data.eval.x={"path": "t.csv", "columns": ["b", "a"]}'
    gives 3,4 --set data.train.x=t.csv --set 'data.eval.x={"path": "turned.csv", "columns": ["a", "b"]}'
}

@test "a checkpoint knows the features that it was trained on" {
    records t.tfrecord '{"a": 1, "b": 2, "y": 0}'
    printf '%s\n' b,a 4,3 >turned.csv
    jq '.nodes[0].shape = [-1, 2] | del(.nodes[4]) | .nodes[4].inputs = ["logits"] | .data = {eval: {x: "turned.csv"},
        train: {x: {path: "t.tfrecord", feature: ["a", "b"]}}} |
        .train.batch_size = 1' "$made/hashed-v1/graph.json" >graph.json
    exits 0 dtf-run graph.json --checkpoint-dir ckpt
    gives 3,4 --checkpoint-dir ckpt --set 'data.train={}'
}

@test "evaluation's classes may spell training's numbers otherwise, but not swap them" {
    printf '%s\n' x 0 1 >t.csv
    printf '%s\n' x 1 2 >shifted.csv
    graph int64 '[-1]' '{"train": {"x": "t.csv"}, "eval": {"x": {"path": "t.csv", "classes": [1, 0]}}}'
    balks "1 is class 0 in data.eval, but data.train reads it as the number 1"
    balks "is class 0" --set 'data.eval.x.classes=["True", "False"]'
    exits 0 dtf-inspect data graph.json --json --set 'data.eval.x={"path": "shifted.csv", "classes": [1, 2]}'
    same "$(jq -c '.eval.placeholders[0].first' <<<"$output")" '[[0],[1]]'
}

@test "files that are paired one to one must be numbered alike" {
    for name in x-1 x-2 x-4 y-1 y-3 y-4 z-7 z-8 z-9; do printf '%s\n' a "${name#*-}" >$name.csv; done
    graph int64 '[-1]' '{"eval": {"x": "x-*.csv", "y": "y-*.csv"}}'
    balks "x-2.csv would be paired with" --predict y
    gives "1,7 2,8 4,9" --predict y --set 'data.eval.y=z-*.csv'
    gives "1,1 2,3 4,4" --predict y \
        --set 'data.eval={"x": ["x-1.csv", "x-2.csv", "x-4.csv"], "y": ["y-1.csv", "y-3.csv", "y-4.csv"]}'
}

@test "images must line up with their masks, and with labels from a table" {
    masks {photos,alike}/{1,2,10}.png suffixed/{1,2,10}_mask.png gap/{1,3,10}.png
    graph int64 '[-1, 2, 2]' '{"eval": {"x": "photos", "y": "alike"}}'
    both=(--predict y --set 'nodes.y.shape=[-1, 1, 1]')
    exits 0 dtf-run graph.json --predict x --output out.csv "${both[@]}"
    balks "photos/1.png would be paired with" "${both[@]}" --set data.eval.y=suffixed
    balks "photos/2.png would be paired with" "${both[@]}" --set data.eval.y=gap
    printf '%s\n' y 1 2 10 >y.csv
    balks "10.png comes before" --predict y --set data.eval.y=y.csv
    gives "0,1,2,3,1 0,1,2,3,2 0,1,2,3,10" --predict y \
        --set 'data.eval={"x": ["photos/?.png", "photos/??.png"], "y": "y.csv"}'
}

@test "a mask gives its palette's indexes, which resizing does not blend" {
    masks masks/a.png
    graph int64 '[-1, 2, 2]' '{"eval": {"x": "masks"}}'
    gives 0,1,2,3
    gives 0,0,1,1,2,2,3,3 --set 'nodes.x.shape=[-1, 2, 4]'
    gives 0,0,1,1,0,0,1,1,2,2,3,3,2,2,3,3 --set 'nodes.x.shape=[-1, 4, 4]' \
        --set 'data.eval.x={"path": "masks", "random_crop": true}'
    gives 0,76,150,29 --set nodes.x.dtype=uint8
}

@test "a class's folder without an image is refused, unless the classes are listed" {
    masks pets/{ant,cat}/1.png
    mkdir pets/bee pets/.cache
    graph int64 '[-1]' '{"eval": {"x": {"path": "pets", "label": "folder"}}}'
    balks "pets/bee has no image"
    exits 0 dtf-inspect data graph.json --json --set 'data.eval.x.classes=["ant", "bee", "cat"]'
    same "$(jq -c '.eval.placeholders[0].first' <<<"$output")" '[[0],[2]]'
}

@test "a shard that has lost a key or a feature is refused, and a sparse one is not" {
    printf '%s\n' '{"x": 1}' '{"x": 2}' >a.jsonl
    echo '{"renamed": 3}' >b.jsonl
    graph int64 '[-1]' '{"eval": {"x": {"path": "*.jsonl", "columns": "x", "missing": 0}}}'
    balks 'b.jsonl: no record has the key "x"'
    echo '{}' >>a.jsonl
    gives "1 2 0 0"
    graph int64 '[-1]' '{"eval": {"x": {"path": "*.tfrecord", "missing": 0}}}'
    records a.tfrecord '{"x": 1}' '{"x": 2}'
    records b.tfrecord '{"renamed": 3}'
    gives "1 2 0"
    records a.tfrecord '{"x": '{1..20}'}'
    records b.tfrecord '{"renamed": '{1..20}'}'
    balks 'b.tfrecord: no record has the feature "x"'
}

@test "spaces and the words for a missing value mean the same with types as without" {
    printf '%s\n' x,y ' 5,1' '6 ,1' ,1 NA,1 >t.csv
    printf '{"x": "%s"}\n' ' 5' '6 ' '' NA >t.jsonl
    records t.tfrecord '{"x": "'{' 5','6 ','',NA}'"}'
    graph int64 '[-1]' '{"eval": {"path": "t.csv", "keys": true, "missing": -1}}'
    for input in t.csv t.jsonl t.tfrecord; do
        gives "5 6 -1 -1" --set data.eval.path=$input
    done
    # The FNV-1a hashes of "0: 5", "0:6 ", "0:" and "0:NA".
    gives "208 89 383 966" --set 'data.eval={"path": "t.tfrecord", "hash_buckets": 1000, "missing": 0}'
}

@test "dates among plain numbers are refused, and beside them are not" {
    graph float32 '[-1, 2]' '{"eval": {"x": {"path": "t.csv", "round": true}}}'
    printf '%s\n' a,b 1,1.5 2,1.5.2024 3,2.5 >t.csv
    balks 'column "b" has both plain numbers and dates, of which the first reads as 2024-05-01'
    printf '%s\n' '{"a": 1, "b": "2024-02-01"}' '{"a": 2, "b": 45323}' >t.jsonl
    balks 'column "b" has both' --input t.jsonl
    printf '%s\n' a,b 1,1970-01-02 2, >t.csv
    gives "1,86400 2,0" --set data.eval.x.missing=0
}

@test "durations are seconds, whatever their unit" {
    cp "$made/parquet/durations.parquet" t.parquet
    graph float32 '[-1, 6]' '{"eval": {"x": "t.parquet"}}'
    gives "5,5,5,5,0.25,1.5 7,-90,-90,-90,86400,2"
}

@test "a last row of totals is refused in formats with types too, until odd_rows settles it" {
    cp "$made/parquet/totals.parquet" t.parquet
    printf '{"shop": "%s", "sales": %s, "staff": %s}\n' \
        North 120.5 4 South 98.25 7 East 310.0 3 West 45.75 9 Total 574.5 23 >t.jsonl
    graph int64 '[-1]' '{"eval": {"x": {"path": "t.parquet", "columns": "staff"}}}'
    for input in t.parquet t.jsonl; do
        balks "the last row looks like a row of totals" --input $input
        gives "4 7 3 9 23" --input $input --set data.eval.x.odd_rows=keep
        gives "North,4 South,7 East,3 West,9" --input $input --set data.eval.x.odd_rows=skip --carry shop
    done
    gives "1,0 2,3 0,0 4,0" --set 'nodes.x.shape=[-1, "n"]' \
        --set 'data.eval.x={"path": "t.parquet", "columns": "ids", "odd_rows": "skip"}'
}

@test "--input of another format does without the first one's layout" {
    graph float32 '[-1]' \
        '{"eval": {"x": {"path": "t.csv", "format": "csv", "columns": "x", "decimal": ",", "skip_lines": 1}}}'
    echo '{"id": "a", "x": 1.5}' >t.jsonl
    records t.tfrecord '{"x": 2}'
    gives a,1.5 --input t.jsonl --carry id
    gives 2 --input t.tfrecord
}

@test "a list in one cell needs split, and messages name what the user wrote" {
    printf '%s\n' x,y '1|2,1' 3,2 >t.csv
    graph int64 '[-1, "n"]' '{"eval": {"x": {"path": "t.csv", "columns": "x"}}}'
    balks 'set "split" to "|"'
    balks 'set "split" to "|"' --set data.eval.x.keys=true
    balks 'set "split" to "|"' --set data.eval.x.keys=true --set 'nodes.x.shape=[-1, 2]' --set data.eval.x.pad=0
    exits 0 dtf-run graph.json --predict x --output out.csv --set data.eval.x.keys=true --set 'nodes.x.shape=[-1, 1]'
    gives "1,2 3,0" --set 'data.eval.x.split=|'
    balks 'for --carry: no column is named "z"' --set 'data.eval.x.split=|' --carry z
    arrays npy t.npy int64 '[[1, 2]]'
    balks '"pad" is an option of formats csv, tfrecord, parquet and jsonl, not of npy' \
        --set 'data.eval.x={"path": "t.npy", "pad": 0}'
}

@test "an id with points between its thousands is that integer, unless it is an IP address" {
    printf 'id;price\n7.000.000.053;1,5\n7000000053;2,5\n192.168.100.200;3,5\n192168100200;4,5\n' >t.csv
    jq -n '{nodes: [{name: "id", op: "Placeholder", dtype: "int64", shape: [-1]}],
            data: {eval: {path: "t.csv", keys: true}}}' >ids.json
    exits 0 dtf-run ids.json --predict id --output ids.jsonl
    same "$(jq -sc 'map(.id) | [.[0], .[1], .[2] == .[3]]' ids.jsonl)" '[7000000053,7000000053,false]'
}
