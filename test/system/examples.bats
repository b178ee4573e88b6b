#!/usr/bin/env bats
# The examples, on tiny data. Their notes give what a whole run reaches.
# shellcheck disable=SC2154 # the helpers set top and stderr

# bats file_tags=sweep

load helpers

examples=$top/examples

# Fashion-MNIST's four files, with 20 images each: an image's class is the height of its one bright band.
write_images() {
    python3 - <<'PYTHON'
import gzip, struct
classes = [index % 10 for index in range(20)]
pixels = bytes(255 * (row // 2 == label + 2) for label in classes for row in range(28) for _ in range(28))
for split in "train", "t10k":
    with gzip.open(f"{split}-images-idx3-ubyte.gz", "wb") as file:
        file.write(struct.pack(">4I", 0x803, len(classes), 28, 28) + pixels)
    with gzip.open(f"{split}-labels-idx1-ubyte.gz", "wb") as file:
        file.write(struct.pack(">2I", 0x801, len(classes)) + bytes(classes))
PYTHON
}

write_texts() {
    local file
    for file in $(jq -r '.data[].text.path[]' "$examples/transformer/graph.json"); do
        printf 'The quick brown fox jumps over the lazy dog.\n%.0s' {1..8} >"$file"
    done
}

# learns GRAPH EVAL_EXAMPLES [FLAG...]: on a cluster, eight steps lower the loss, and the evaluation gives numbers.
learns() {
    exits 0 dtf-run "$examples/$1" --data-dir . --ps 1 --workers 2 --threads 1 --steps 8 --log-every 1 --json \
        --set train.batch_size=20 "${@:3}"
    same "$(jq -s 'map(select(.event == "step").loss) | length == 8 and last < first' <<<"$output")" true
    same "$(field eval .examples)" "$2"
    same "$(field eval '[.metrics[] | type]')" '["number","number"]'
}

@test "each build.py writes the graphs that are checked in" {
    mkdir contrib
    cp -r "$top/contrib/graphs" contrib
    cp -r "$examples" .
    for script in examples/*/build.py; do
        find "${script%/*}" -name '*.json' ! -name adult.json -delete
        "$script"
    done
    diff -r "$examples" examples
}

@test "the graph builder names what is wrong" {
    build() { PYTHONPATH=$top/contrib/graphs exits 1 python3 -Bc "from dtf_graph import Graph; g = Graph(''); $1"; }
    build 'g.variable("w", [1]); g.variable("w", [2])'
    contains "$stderr" 'already a node named "w"'
    build 'g.dense("y", g.placeholder("x", [-1]), 3)'
    contains "$stderr" 'last axis of "x" is not known'
    build 'g.attention("a", g.placeholder("x", [-1, 5, 8]), 5, 3)'
    contains "$stderr" 'a width of 8 cannot be split among 3 heads'
}

@test "the MLP learns" {
    write_images
    learns mlp/graph.json 20
}

@test "the CNN learns" {
    write_images
    learns cnn/graph.json 20
}

@test "the ResNet learns" {
    write_images
    learns resnet/graph.json 20
}

@test "wide-and-deep learns, and so does its wide half" {
    "$examples/wide-and-deep/clicks.py" . --train 20 --test 100
    learns wide-and-deep/graph.json 100
    learns wide-and-deep/graph.json 100 --set 'nodes.logits.inputs=["wide"]'
}

# Adult's layout and labels, around made-up people: those who work long hours earn more.
write_census() {
    python3 - <<'PYTHON'
import gzip, random
random.seed(0)
for name, first_line, stop in ("adult.data.gz", "", ""), ("adult.test.gz", "|a title\n", "."):
    with gzip.open(name, "wt") as file:
        file.write(first_line)
        for _ in range(100):
            cells = [str(random.randrange(5)) if i in (0, 2, 4, 10, 11, 12) else random.choice("abc?") for i in range(14)]
            print(*cells, (">50K" if cells[12] > "2" else "<=50K") + stop, sep=", ", file=file)
        print(file=file)
PYTHON
}

@test "wide-and-deep learns files laid out as Adult's" {
    write_census
    exits 0 dtf-run "$examples/wide-and-deep/adult.json" --data-dir . --ps 1 --workers 2 --threads 1 --steps 20 --json
    same "$(field eval '[.examples, .metrics.auc > 0.9]')" '[100,true]'
}

@test "the synthetic clicks depend on the seed alone" {
    "$examples/wide-and-deep/clicks.py" first --train 50 --test 50
    "$examples/wide-and-deep/clicks.py" again --train 50 --test 50
    "$examples/wide-and-deep/clicks.py" other --train 50 --test 50 --seed 1
    diff -r first again
    exits 1 cmp first/train.csv other/train.csv
    exits 1 cmp first/train.csv first/test.csv
}

@test "the transformer and the bigram model learn, and are evaluated on longer windows" {
    write_texts
    learns transformer/graph.json $((2 * 8 * 45 / 128))
    learns transformer/bigram.json $((2 * 8 * 45 / 128))
}

@test "the transformer sees the past and not the future, at any length" {
    changed='.value | transpose | map(transpose | map(.[0] - .[1] | fabs) | max > 1e-4) | indices(true)'
    for length in 20 100; do
        arrays npy text.npy int64 "$(jq -nc "[range($length)] | [., (.[-8] = 200)]")"
        exits 0 dtf-run "$examples/transformer/graph.json" --fetch logits --feed text=text.npy --json
        same "$(field fetch "$changed")" "$(jq -nc "[range($length - 8; $length)]")"
    done
}
