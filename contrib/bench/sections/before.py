"""This build beside an earlier one, on the cases of `peers` and `alone`."""

import statistics
import sys
from dataclasses import replace

from .bench import ROOT, TOP, Argument, Bench, Table, run_to_end
from .kernel import proportional_bytes
from .live import first_step_seconds, steady
from .peers import ALONE, ON_CLUSTERS, Case, Figures, chosen, medians
from .turns import rates_in_turns

LEAST_NOISE = 0.02  # a few rounds can agree by chance


def with_own_cache(bench: Bench, case: Case, side: str) -> list[Argument]:
    """The case's command, once its data is in a cache that the other build does not share."""
    environment: list[Argument] = ["env", f"DTF_CACHE_DIR={bench.scratch / side}"]
    run_to_end([*environment, bench.programs / "dtf-inspect", "data", case.graph, "--data-dir", bench.data])
    return [*environment, *case.command(bench)]


def start_cost(command: list[Argument], log_every: int) -> tuple[float, float]:
    """Megabytes once warm, and seconds to the first step. It runs alone, or it would share pages with the other."""
    with steady([*command, "--log-every", log_every]) as run:
        megabytes = proportional_bytes(run.child.pid) / 1e6
    return megabytes, first_step_seconds(command)


def measure_rounds(bench: Bench, old: list[Argument], new: list[Argument], log_every: int) -> list[list[Figures]]:
    """Each build's figures, a round at a time."""
    rates = rates_in_turns(bench, [*old, "--log-every", log_every], [*new, "--log-every", log_every])
    rounds = [
        (Figures(old_rate, *start_cost(old, log_every)), Figures(new_rate, *start_cost(new, log_every)))
        for old_rate, new_rate in zip(*rates, strict=True)
    ]
    return [list(side) for side in zip(*rounds, strict=True)]


def add_case(table: Table, name: str, earlier: list[Figures], later: list[Figures]) -> None:
    old, new = medians(earlier), medians(later)
    ratios = [figures.rate / base.rate for base, figures in zip(earlier, later, strict=True)]
    ratio, noise = statistics.median(ratios), max((max(ratios) - min(ratios)) / 2, LEAST_NOISE)
    table.row(
        name, f"{old.rate:.1f}", f"{new.rate:.1f}", f"{ratio:.3f}x", f"{min(ratios):.2f}x to {max(ratios):.2f}x",
        f"{old.megabytes:.0f}", f"{new.megabytes:.0f}", f"{old.first_step:.2f}", f"{new.first_step:.2f}",
    )  # fmt: skip
    table.goal("it is no slower, beyond noise", f"{ratio:.3f}x with {noise:.1%} of noise", ratio >= 1 - noise, name)


def before(bench: Bench) -> Table:
    assert bench.before
    speed = ["Before, steps/s", "Now, steps/s", "Ratio", "Range of the rounds"]
    table = Table(["Case", *speed, "Before, MB", "Now, MB", "First step before, s", "Now, s"])
    old_bench = replace(bench, programs=bench.before / "build/bin")
    for name, case in chosen(bench, ON_CLUSTERS | ALONE).items():
        print(f"bench: {name}", file=sys.stderr)
        # An example may use what the earlier build cannot read.
        old_graph = case.graph if case.graph.is_relative_to(ROOT) else bench.before / case.graph.relative_to(TOP)
        old = with_own_cache(old_bench, replace(case, graph=old_graph), "before")
        new = with_own_cache(bench, case, "now")
        add_case(table, name, *measure_rounds(bench, old, new, case.log_every))
    return table
