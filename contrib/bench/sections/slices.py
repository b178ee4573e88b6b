"""What slices in turn save of memory, and what a loss that is no plain mean costs of speed."""

import json
import statistics
from pathlib import Path

from .bench import Argument, Bench, Json, Table, run_to_end
from .kernel import memory_bytes
from .live import FOREVER, Run
from .peers import example
from .turns import rates_in_turns

BIG_BATCH, SLICES = 256, 16
SETTLED = 3  # steps, after which a run has all its buffers
SPEED_MARGIN = 0.03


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
        commands = command(bench, plain, *flags), command(bench, masked, *flags)
        plain_rates, masked_rates = rates_in_turns(bench, *commands)
        ratios = [rate / base for base, rate in zip(plain_rates, masked_rates, strict=True)]
        name, ratio = f"a masked loss {place}", statistics.median(ratios)
        ours, theirs = (f"{statistics.median(rates):.1f} steps/s" for rates in (masked_rates, plain_rates))
        table.row(name, ours, "a plain mean", theirs, f"{ratio:.1%}", f"{min(ratios):.1%} to {max(ratios):.1%}")
        table.goal(f"it is within {SPEED_MARGIN:.0%} of the speed", f"{ratio:.1%}", ratio >= 1 - SPEED_MARGIN, name)
    return table
