"""Bytes on the network: for an embedding table as it grows, and in all-reduce."""

import json
import math
from array import array

from .arrays import read_npy_int64, write_npy
from .bench import ROOT, Argument, Bench, Table
from .kernel import SentBytes, memory_bytes
from .live import Run, steady

GROWTH = 10


def shapes_of(graph: str, op: str) -> dict[str, list[int]]:
    nodes = json.loads((ROOT / "graphs" / f"{graph}.json").read_text())["nodes"]
    return {node["name"]: node["shape"] for node in nodes if node["op"] == op}


def embedding(bench: Bench) -> Table:
    table = Table(["Rows", "Step, ms", "Bytes a step", "Table and slots, MB", "Peak of the ps tasks, MB", "Ratio"])
    rows, width = shapes_of("embedding", "Variable")["table"]
    ids_an_example = shapes_of("embedding", "Placeholder")["ids"][1]
    # One to one, so that a batch has as many distinct ids as before.
    spread = array("q", (row * GROWTH + row % GROWTH for row in read_npy_int64(bench.data / "click-ids.npy")))
    write_npy(bench.scratch / "ids.npy", "<i8", (len(spread) // ids_an_example, ids_an_example), [spread.tobytes()])
    times, traffic, overheads = [], [], []
    for size, ids in ((rows, bench.data / "click-ids.npy"), (rows * GROWTH, bench.scratch / "ids.npy")):
        changes = ["--set", f"nodes.table.shape=[{size},{width}]", "--set", f"data.train.ids={ids}"]
        with steady(bench.training("embedding", "--ps", 2, "--workers", 2, "--log-every", 1, *changes)) as run:
            seconds, sent = run.per_step(2 * bench.seconds, SentBytes(run.pids()))
            held = sum(memory_bytes(pid, "VmHWM") for pid in run.pids("ps"))
        needed = size * width * 4 * 2  # float32, and Adagrad's one slot
        table.row(
            f"{size:,}",
            f"{seconds * 1e3:.2f}",
            f"{sent:,.0f}",
            f"{needed / 1e6:.0f}",
            f"{held / 1e6:.0f}",
            f"{held / needed:.2f}",
        )
        times.append(seconds)
        traffic.append(sent)
        overheads.append(held / needed)
    for what, (small, large) in {"step time changes": times, "bytes a step change": traffic}.items():
        table.goal(f"{what} by under 20%", f"{large / small - 1:+.1%}", abs(large / small - 1) < 0.2)
    worst = max(overheads)
    table.goal("the ps tasks hold under 1.2 times the table and its slots", f"{worst:.2f}x", worst < 1.2)
    return table


def all_reduce(bench: Bench, workers: int, precision: str) -> list[Argument]:
    return bench.training("mlp", "--workers", workers, "--mode", "allreduce", "--set", f"train.wire={precision}")


def wire(bench: Bench) -> Table:
    table = Table(
        ["Workers", "Wire", "Ideal bytes a step", "Sent by the mean worker", "By the busiest", "Busiest to ideal"]
    )
    values = sum(math.prod(shape) for shape in shapes_of("mlp", "Variable").values())
    accuracy = {}
    for precision, value_bytes in {"float32": 4, "bfloat16": 2}.items():
        errors = []
        for workers in (2, 3, 4):
            with steady([*all_reduce(bench, workers, precision), "--log-every", 5]) as run:
                counter = SentBytes(run.pids("worker"))
                _, sent = run.per_step(bench.seconds, counter)
            ideal = 2 * (workers - 1) / workers * values * value_bytes
            mean, most = sent / workers, sent * counter.busiest_share()
            table.row(workers, precision, f"{ideal:,.0f}", f"{mean:,.0f}", f"{most:,.0f}", f"{most / ideal:.3f}")
            errors += [mean / ideal - 1, most / ideal - 1]
        worst = max(errors, key=abs)
        model = "the model" if value_bytes == 4 else "half the model"
        table.goal(
            f"in {precision}, a worker sends within 5% of 2(n-1)/n times {model}", f"{worst:+.1%}", abs(worst) <= 0.05
        )
        with Run(all_reduce(bench, 2, precision)) as run:
            accuracy[precision] = run.first("eval")["metrics"]["accuracy"]
    full, half = accuracy.values()
    table.goal("bfloat16 costs the MLP under 0.01 of accuracy", f"{half:.4f} against {full:.4f}", full - half < 0.01)
    return table
