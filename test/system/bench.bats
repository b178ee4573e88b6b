#!/usr/bin/env bats
# The benchmark's own arithmetic and bookkeeping. Nothing here is timed.
# shellcheck disable=SC2154 # the helpers set variables

load helpers

setup() {
    setup_scratch
    cp -r "$top/contrib/bench" .
}

# cost GRAPH MODE WORKERS: a step's operations, bytes sent and bytes updated.
cost() {
    PYTHONPATH=bench python3 -c 'import sys, pathlib, sections.cost
cost = sections.cost.step_cost(pathlib.Path(sys.argv[1]), pathlib.Path(), sys.argv[2], int(sys.argv[3]))
print(cost.operations, cost.sent, cost.updated)' "bench/graphs/$1.json" "$2" "$3"
}

@test "a step's cost follows from its graph" {
    local mlp=$((4 * (784 * 100 + 100 + 100 * 10 + 10))) products=$((2 * 100 * (2 * 784 * 100 + 3 * 100 * 10)))
    same "$(cost mlp sync 2)" "$products $((4 * mlp)) $((8 * mlp))"
    same "$(cost mlp async 2)" "$products $((2 * mlp)) $((7 * mlp))"
    same "$(cost mlp allreduce 3)" "$products $((4 * mlp)) $((9 * mlp))"
    products=$((2 * 128 * (2 * 28 * 28 * 25 * 32 + 3 * (14 * 14 * 25 * 32 * 64 + 3136 * 1024 + 1024 * 10))))
    same "$(cost cnn sync 0 | cut -d ' ' -f 1,2)" "$products 0"
}

@test "a named axis costs what its window of bytes does" {
    cp "$top/examples/transformer/graph.json" bench/graphs/transformer.json
    local block=$((4 * 64 * 64 + 2 * 64 * 256 + 2 * 64 * 64)) # a byte's projections, hidden layer and attention
    same "$(cost transformer sync 0 | cut -d ' ' -f 1)" $((2 * 3 * 32 * 64 * (2 * block + 64 * 256)))
}

@test "a build is slower than before only by more than its rounds' spread" {
    exits 0 env PYTHONPATH=bench python3 - <<'PYTHON'
from sections.before import Figures, Table, add_case

table = Table([])
for rates in [99, 99, 99], [97, 97, 97], [85, 95, 105], [80, 90, 95], [150, 150, 150]:
    add_case(table, "case", [Figures(100, 1, 1)] * 3, [Figures(rate, 1, 1) for rate in rates])
print(*(goal.met for goal in table.goals))
PYTHON
    same "$output" "True False True False True"
}

@test "a drift that falls on both builds does not hide a loss" {
    exits 0 env PYTHONPATH=bench python3 - <<'PYTHON'
from sections.before import Figures, Table, add_case

table = Table([])
for share in 0.9, 1:
    add_case(table, "case", *([Figures(rate * kept, 1, 1) for rate in (50, 100, 150)] for kept in (1, share)))
print(*(goal.met for goal in table.goals))
PYTHON
    same "$output" "False True"
}

@test "a case that is measured again replaces its row, and publishing shows a missed goal" {
    PYTHONPATH=bench python3 - <<'PYTHON'
from pathlib import Path
from sections.bench import Bench, Table
from sections.report import save

for cases, ratios in ([], {"first": 2, "second": 3}), (["first"], {"first": 0.5}):
    table = Table(["Case", "Ratio"])
    for name, ratio in ratios.items():
        table.row(name, ratio)
        table.goal("it is faster", f"{ratio}x", ratio > 1, name)
    save(Path("results.json"), "link", table, Bench(Path(), Path(), Path(), 3, 3, cases))
PYTHON
    exits 0 bench/run --publish results.json
    contains "$(<bench/README.md)" $'| first | 0.5 |\n| second | 3 |' '- Met: it is faster (second 3x).' \
        '- **MISSED**: it is faster (first 0.5x).'
    same "$(sed '/<!-- link/,/<!-- end/d' bench/README.md)" "$(sed '/<!-- link/,/<!-- end/d' "$top/contrib/bench/README.md")"
}

@test "the written models have the weights of the published ones, and dropout unless they are fixed" {
    local name weights dropouts
    while read -r name weights dropouts; do
        exits 0 python3 -B "$top/contrib/bench/graphs/models.py" "$name" . exported
        exits 0 dtf-inspect placement written.json
        exits 0 python3 - <<'PYTHON'
import json, math

usual, fixed = (json.load(open(f"written{suffix}.json"))["nodes"] for suffix in ("", "-fixed"))
print(sum(math.prod(node["shape"]) for node in usual if node["op"] == "Variable" and node.get("trainable", True)))
print(*(sum(node["op"] == "Dropout" for node in nodes) for nodes in (usual, fixed)))
PYTHON
        same "$output" "$weights"$'\n'"$dropouts 0"
    done <<'MODELS'
bert 22713986 20
gpt2 81912576 19
resnet18 11689512 0
MODELS
}

@test "a long step is timed only while its run has the machine" {
    exits 0 env PYTHONPATH=bench python3 - <<'PYTHON'
from sections.turns import rate_while_running

# A step takes 2.5 turns, and the last line is read after its turn has ended.
turns = [(0, 1), (3, 4), (5, 6), (20, 21), (22, 23), (30, 31), (32, 33), (34, 35)]
print(round(rate_while_running(turns, [(0.5, 7), (6, 8), (30.5, 9), (35.7, 10)]), 6))
PYTHON
    same "$output" 0.4
}

@test "an imported model misses each goal by itself, and its start leaves out one step" {
    exits 0 env PYTHONPATH=bench python3 - <<'PYTHON'
from sections.models import Figures, Table, add_case

for difference, *imported in (0, 1.92, 104, 1.5), (2e-5, 2, 100, 1), (0, 1.88, 100, 1), (0, 2, 106, 1), (0, 2, 100, 1.6):
    table = Table([])
    add_case(table, "bert", difference, [[Figures(*imported)], [Figures(2, 100, 9)], [Figures(9, 1, 9)]])
    print("".join("+" if goal.met else "-" for goal in table.goals), end=" ")
PYTHON
    same "$output" "++++ -+++ +-++ ++-+ +++- "
}
