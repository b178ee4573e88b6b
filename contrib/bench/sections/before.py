"""This build beside an earlier one, on the cases of `peers` and `alone`."""

import os
import statistics
import sys
from dataclasses import replace

from .bench import ROOT, TOP, Bench, Table, run_to_end
from .peers import ALONE, ON_CLUSTERS, Case, Figures, chosen, medians, time_dtf

LEAST_NOISE = 0.02  # a few rounds can agree by chance


def spread(rates: list[float]) -> float:
    return (max(rates) - min(rates)) / statistics.median(rates)


def add_case(table: Table, name: str, earlier: list[Figures], later: list[Figures]) -> None:
    old, new = medians(earlier), medians(later)
    old_spread, new_spread = (spread([figures.rate for figures in rounds]) for rounds in (earlier, later))
    ratio, noise = new.rate / old.rate, max((old_spread + new_spread) / 2, LEAST_NOISE)
    table.row(
        name, f"{old.rate:.1f}", f"{old_spread:.1%}", f"{new.rate:.1f}", f"{new_spread:.1%}", f"{ratio:.3f}x",
        f"{old.megabytes:.0f}", f"{new.megabytes:.0f}", f"{old.first_step:.2f}", f"{new.first_step:.2f}",
    )  # fmt: skip
    table.goal("it is no slower, beyond noise", f"{ratio:.3f}x with {noise:.1%} of noise", ratio >= 1 - noise, name)


def take_turn(bench: Bench, case: Case, side: str) -> Figures:
    os.environ["DTF_CACHE_DIR"] = str(bench.scratch / side)
    run_to_end([bench.programs / "dtf-inspect", "data", case.graph, "--data-dir", bench.data])  # fills that cache
    return time_dtf(bench, case)


def before(bench: Bench) -> Table:
    assert bench.before
    speed = ["Before, steps/s", "Spread", "Now, steps/s", "Spread", "Ratio"]
    table = Table(["Case", *speed, "Before, MB", "Now, MB", "First step before, s", "Now, s"])
    old_bench = replace(bench, programs=bench.before / "build/bin")
    for name, case in chosen(bench, ON_CLUSTERS | ALONE).items():
        print(f"bench: {name}", file=sys.stderr)
        # An example may use what the earlier build cannot read.
        old_graph = case.graph if case.graph.is_relative_to(ROOT) else bench.before / case.graph.relative_to(TOP)
        sides = {"before": (old_bench, replace(case, graph=old_graph)), "now": (bench, case)}
        rounds: dict[str, list[Figures]] = {side: [] for side in sides}
        for number in range(bench.rounds):
            for side in sorted(sides, reverse=number % 2 == 1):
                rounds[side].append(take_turn(*sides[side], side))
        add_case(table, name, rounds["before"], rounds["now"])
    return table
