"""What compiling costs, for many workers, many variables and many nodes."""

import statistics
import sys
from typing import NamedTuple

from .bench import ROOT, Argument, Bench, Json, Table, run_to_end
from .growth import LAYOUTS, VERBS, on_graph, side_by_side
from .kernel import memory_bytes, with_children
from .live import FOREVER, Run

BATCH, MANY_WORKERS = 4000, 1000
VARIABLES, WORKERS = 10_000, 16
NODES = 100_000
MB = 1e6

# A child's peak starts at its parent's size, so the parent is a new and small process.
MEASURE = """
import os, sys, time
began = time.monotonic()
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(time.monotonic() - began, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Use(NamedTuple):
    seconds: float
    largest_peak: float  # bytes
    peaks: float  # of all processes, added up
    resident: float | None = None  # likewise, after the steps


def to_the_end(command: list[Argument]) -> Use:
    """Of a command that is one process."""
    seconds, peak = map(float, run_to_end([sys.executable, "-S", "-c", MEASURE, *command])[0].split())
    return Use(seconds, peak, peak)


def to_the_first_step(command: list[Argument]) -> Use:
    with Run([*command, *FOREVER, "--log-every", 1]) as run:
        seconds = run.first("step")["at"] - run.began
        pids = with_children(run.child.pid)
        peaks, resident = ([memory_bytes(pid, key) for pid in pids] for key in ("VmHWM", "VmRSS"))
        if not all(peaks) or not set(run.pids()) <= set(pids):
            raise run.failure("a task was lost before its memory was read")
    return Use(seconds, max(peaks), sum(peaks), sum(resident))


def typical(uses: list[Use]) -> Use:
    """The median time, with the memory of the round that took most."""
    return max(uses, key=lambda use: use.peaks)._replace(seconds=statistics.median(use.seconds for use in uses))


def many_variables() -> Json:
    train = {"loss": "loss", "optimizer": {"type": "adam", "learning_rate": 1e-3}, "mode": "allreduce", "steps": 1}
    return {"nodes": side_by_side(2 * VARIABLES), "train": train}


def compiling(bench: Bench) -> Table:
    table = Table(["Case", "Seconds", "Largest peak, MB", "Sum of peaks, MB", "Sum after the first step, MB"])

    def add(name: str, use: Use, megabytes: int, seconds: int | None = None, in_all: bool = False) -> None:
        sizes = ("" if size is None else f"{size / MB:.0f}" for size in (use.largest_peak, use.peaks, use.resident))
        table.row(name, f"{use.seconds:.2f}", *sizes)
        if seconds:
            table.goal(f"it takes under {seconds} s", f"{use.seconds:.2f} s", use.seconds < seconds, name)
        what, size = ("the peaks add up to", use.peaks) if in_all else ("each process takes", use.largest_peak)
        table.goal(f"{what} under {megabytes:,} MB", f"{size / MB:.0f} MB", size < megabytes * MB, name)

    placing: list[Argument] = [bench.programs / "dtf-inspect", "placement", ROOT / "graphs/wide.json"]
    placing += ["--workers", MANY_WORKERS, "--set", "train.mode=allreduce", "--set", f"train.batch_size={BATCH}"]
    for form, command in {"tables": placing, "JSON": [*placing, "--json"]}.items():
        uses = [to_the_end(command) for _ in range(bench.rounds)]
        add(f"wide on {MANY_WORKERS:,} workers, placed as {form}", typical(uses), 200, 1)

    training = bench.training(bench.write_graph(many_variables()), "--workers", WORKERS)
    uses = [to_the_first_step(training) for _ in range(bench.rounds)]
    add(f"{VARIABLES:,} variables on {WORKERS} workers, trained", typical(uses), 1000, 5, in_all=True)

    for layout, shape in LAYOUTS.items():
        for action, measure in {"placed": to_the_end, "trained": to_the_first_step}.items():
            add(f"{NODES:,} nodes {layout}, {action}", measure(on_graph(VERBS[action], shape, bench, NODES)), 500)
    return table
