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
