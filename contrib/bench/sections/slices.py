"""What slices in turn save of memory, and what a loss that is no plain mean costs of speed."""

import json
import os
import signal
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from .bench import Argument, Bench, Json, Table, run_to_end
from .kernel import memory_bytes, with_children
from .live import FOREVER, Run, steady
from .peers import example

BIG_BATCH, SLICES = 256, 16
SETTLED = 3  # steps, after which a run has all its buffers
SPEED_MARGIN = 0.03
TURN = 0.1  # seconds


def with_masked_loss(graph: Json) -> Json:
    """Only the bytes above a space count."""
    graph["nodes"] = [node for node in graph["nodes"] if node["name"] != "loss"] + [
        {"name": "loss/visible", "op": "Greater", "inputs": ["next", ord(" ")]},
        {"name": "loss/mask", "op": "Cast", "inputs": ["loss/visible"], "dtype": "float32"},
        {"name": "loss/kept", "op": "Mul", "inputs": ["loss/each", "loss/mask"]},
        {"name": "loss/total", "op": "Sum", "inputs": ["loss/kept"]},
        {"name": "loss/count", "op": "Sum", "inputs": ["loss/mask"]},
        {"name": "loss", "op": "Div", "inputs": ["loss/total", "loss/count"]},
    ]
    return graph


def command(bench: Bench, graph: Path, *flags: Argument) -> list[Argument]:
    return [bench.programs / "dtf-run", graph, "--json", "--data-dir", bench.data, "--log-every", 1, *flags]


def peak_bytes(bench: Bench, graph: Path, batch: int, count: int) -> int:
    flags = "--set", f"train.batch_size={batch}", "--set", f"train.replicas={count}"
    with Run(command(bench, graph, *flags, *FOREVER)) as run:
        event = run.first("step")
        while event["step"] < SETTLED:
            event = run.first("step", event["index"] + 1)
        peak = memory_bytes(run.child.pid, "VmHWM")
        if not peak:
            raise run.failure("it ended before its memory was read")
    return peak


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        os.kill(pid, number)


def rates_in_turns(bench: Bench, graphs: list[Path], flags: list[Argument]) -> dict[Path, float]:
    """Steps a second. The machine's speed drifts by far more than the margin within seconds, so turns are short."""
    with ExitStack() as stack:
        runs, pids = {}, {}
        for graph in graphs:
            runs[graph] = stack.enter_context(steady(command(bench, graph, *flags)))
            pids[graph] = with_children(runs[graph].child.pid)
            stack.callback(signal_each, pids[graph], signal.SIGCONT)  # a stopped task would outlive its client
            signal_each(pids[graph], signal.SIGSTOP)
        spent = dict.fromkeys(graphs, 0.0)
        samples: dict[Path, list[tuple[float, int]]] = {graph: [] for graph in graphs}
        for graph in graphs * max(round(bench.seconds / TURN), 2):
            began = time.monotonic()
            signal_each(pids[graph], signal.SIGCONT)
            time.sleep(TURN)
            event = runs[graph].fresh_step()
            signal_each(pids[graph], signal.SIGSTOP)
            samples[graph].append((spent[graph] + event["at"] - began, event["step"]))
            spent[graph] += time.monotonic() - began
        for run in runs.values():
            run.require_undisturbed()
    return {graph: statistics.linear_regression(*zip(*samples[graph], strict=True)).slope for graph in graphs}


def slices(bench: Bench) -> Table:
    table = Table(["Case", "Figure", "Compared with", "Its figure", "Ratio", "Range of the rounds"])
    plain = example("transformer")
    masked = bench.write_graph(with_masked_loss(json.loads(plain.read_text())))
    run_to_end([bench.programs / "dtf-inspect", "data", masked, "--data-dir", bench.data])  # fills the cache

    cut, whole = (peak_bytes(bench, masked, BIG_BATCH, n) - peak_bytes(bench, masked, 1, n) for n in (SLICES, 1))
    name, share = f"activations in {SLICES} slices", f"{cut / whole:.1%}"
    table.row(name, f"{cut / 1e6:.1f} MB", "one slice", f"{whole / 1e6:.1f} MB", share, "")
    table.goal("they take under an eighth of the memory", share, cut < whole / 8, name)

    clusters: dict[str, list[Argument]] = {"in one process": [], "on 2 workers": ["--workers", 2, "--transport", "tcp"]}
    for place, flags in clusters.items():
        orders = [plain, masked], [masked, plain]
        rounds = [rates_in_turns(bench, orders[number % 2], flags) for number in range(bench.rounds)]
        ratios = [rates[masked] / rates[plain] for rates in rounds]
        name, ratio = f"a masked loss {place}", statistics.median(ratios)
        ours, theirs = (f"{statistics.median(r[graph] for r in rounds):.1f} steps/s" for graph in (masked, plain))
        table.row(name, ours, "a plain mean", theirs, f"{ratio:.1%}", f"{min(ratios):.1%} to {max(ratios):.1%}")
        table.goal(f"it is within {SPEED_MARGIN:.0%} of the speed", f"{ratio:.1%}", ratio >= 1 - SPEED_MARGIN, name)
    return table
