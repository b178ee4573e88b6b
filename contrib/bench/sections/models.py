"""Models that are imported from ONNX, beside the same models written as graph files, and beside PyTorch."""

import os
import signal
import statistics
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .bench import ROOT, Argument, Bench, Failure, Table, run_to_end
from .kernel import memory_bytes
from .live import FOREVER, Run
from .peers import Figures, losses, medians
from .turns import long_steps_in_turns

MODELS = ["bert", "gpt2", "resnet18"]
MARGIN = 0.05  # of the written model's speed, and of its memory
LONGEST_START = {"bert": 1}  # seconds
COMPARED_STEPS, LOSS_TOLERANCE = 3, 1e-5
SETTLED = 2  # steps, after which a run has all its buffers


def in_dtf(bench: Bench, graph: str) -> list[Argument]:
    return [bench.programs / "dtf-run", bench.scratch / f"{graph}.json", "--json", "--log-every", 1]


def in_pytorch(bench: Bench, graph: str) -> list[Argument]:
    return [os.environ.get("MODELS_PYTHON", sys.executable), ROOT / "peers/models_run.py", *in_dtf(bench, graph)[1:]]


def largest_difference(bench: Bench, name: str) -> float:
    """Of the written model's losses and PyTorch's from the imported one's, relatively."""
    commands = [
        in_dtf(bench, "imported-fixed"),
        [*in_dtf(bench, "written-fixed"), "--init", bench.data / "exported" / name / "written.safetensors"],
        in_pytorch(bench, "imported-fixed"),
    ]
    imported, *others = (losses([*command, "--steps", COMPARED_STEPS], COMPARED_STEPS) for command in commands)
    return max(abs(theirs / loss - 1) for other in others for theirs, loss in zip(other, imported, strict=True))


@contextmanager
def settled(command: list[Argument]) -> Iterator[Run]:
    """An endless run, stopped after its first steps."""
    with Run([*command, *FOREVER]) as run:
        event = run.first("step")
        while event["step"] < SETTLED:
            event = run.first("step", event["index"] + 1)
        run.signal_all(signal.SIGSTOP)
        yield run


def figures_of(run: Run, rate: float) -> Figures:
    peak = memory_bytes(run.child.pid, "VmHWM")
    if not peak:
        raise run.failure("it ended before its memory was read")
    return Figures(rate, peak / 1e6, run.first("step")["at"] - run.began)


def measure_rounds(bench: Bench) -> list[list[Figures]]:
    """The imported model's figures, the written one's and PyTorch's, a round at a time."""
    rounds = []
    with settled(in_pytorch(bench, "imported")) as peer:  # it takes long to start, so it stays for all the rounds
        for _ in range(bench.rounds):
            with settled(in_dtf(bench, "imported")) as imported, settled(in_dtf(bench, "written")) as written:
                runs = [imported, written, peer]
                rounds.append(list(map(figures_of, runs, long_steps_in_turns(bench.seconds, runs))))
    return [list(side) for side in zip(*rounds, strict=True)]


def add_case(table: Table, name: str, difference: float, sides: list[list[Figures]]) -> None:
    imported, written, peer = map(medians, sides)
    ratios, peer_ratios = ([a.rate / b.rate for a, b in zip(sides[0], side, strict=True)] for side in sides[1:])
    speed, memory = statistics.median(ratios), imported.megabytes / written.megabytes
    start = statistics.median(figures.first_step - 1 / figures.rate for figures in sides[0])
    table.row(
        name, f"{difference:.1e}", f"{imported.rate:.2f}", f"{written.rate:.2f}", f"{speed:.3f}x",
        f"{min(ratios):.2f}x to {max(ratios):.2f}x", f"{imported.megabytes:.0f}", f"{written.megabytes:.0f}",
        f"{memory:.3f}x", f"{start:.2f}", f"{peer.rate:.2f}", f"{statistics.median(peer_ratios):.2f}x",
        f"{peer.megabytes:.0f}",
    )  # fmt: skip
    table.goal(f"the losses agree to {LOSS_TOLERANCE:g}", f"{difference:.1e}", difference <= LOSS_TOLERANCE, name)
    table.goal(f"it has at least {1 - MARGIN:g}x the written speed", f"{speed:.3f}x", speed >= 1 - MARGIN, name)
    table.goal(f"it takes at most {1 + MARGIN:g}x the written memory", f"{memory:.3f}x", memory <= 1 + MARGIN, name)
    if longest := LONGEST_START.get(name):
        table.goal(f"the first step comes within {longest} s and one step", f"{start:.2f} s", start <= longest, name)


def models(bench: Bench) -> Table:
    speed = ["Imported, steps/s", "Written, steps/s", "Ratio", "Range of the rounds"]
    memory = ["Imported, MB", "Written, MB", "Ratio"]
    peer = ["PyTorch, steps/s", "Imported over PyTorch", "PyTorch, MB"]
    table = Table(["Case", "Difference of losses", *speed, *memory, "Start, s", *peer])
    for name in (name for name in MODELS if name in (bench.cases or MODELS)):
        print(f"bench: {name}", file=sys.stderr)
        if not (bench.data / "exported" / name).is_dir():
            raise Failure(f"{bench.data} has no exported/{name}: run `. <({ROOT}/peers/setup)`")
        run_to_end([sys.executable, ROOT / "graphs/models.py", name, bench.scratch, bench.data / "exported"])
        add_case(table, name, largest_difference(bench, name), measure_rounds(bench))
    return table
