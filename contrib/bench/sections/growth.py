"""What ten times the steps, the examples or the nodes cost."""

import os
import shutil
import statistics
from collections.abc import Callable
from functools import partial

from .bench import Argument, Bench, Json, Table, run_to_end
from .kernel import memory_bytes, with_children
from .live import Run

STEPS, EXAMPLES, NODES = 100_000, 500_000, 10_000  # and ten times as many
FLAT = 1e6  # bytes, about one a step
SGD = {"type": "sgd", "learning_rate": 1e-3}


def chain(size: int) -> list[Json]:
    links = [{"name": f"n{i}", "op": "Tanh", "inputs": [f"n{i - 1}"]} for i in range(1, size - 1)]
    loss = {"name": "loss", "op": "L2Loss", "inputs": [links[-1]["name"]]}
    return [{"name": "n0", "op": "Variable", "shape": [4]}, *links, loss]


def side_by_side(size: int) -> list[Json]:
    branches = range(size // 2)
    return [
        *({"name": f"w{i}", "op": "Variable", "shape": [4]} for i in branches),
        *({"name": f"n{i}", "op": "L2Loss", "inputs": [f"w{i}"]} for i in branches),
        {"name": "loss", "op": "AddN", "inputs": [f"n{i}" for i in branches]},
    ]


LAYOUTS = {"in a chain": chain, "side by side": side_by_side}
VERBS = {"placed": ["dtf-inspect", "placement"], "trained": ["dtf-run"]}


def regression(bench: Bench, examples: int, train: Json) -> list[Argument]:
    """The command that fits a plane to a CSV file."""
    block = "".join(f"{i % 7},{i % 11 / 4},{i % 13 / 8},{i % 17 / 2}\n" for i in range(1000))
    (bench.scratch / "points.csv").write_text(block * (examples // 1000))
    nodes = [
        {"name": "x", "op": "Placeholder", "shape": [-1, 3]},
        {"name": "y", "op": "Placeholder", "shape": [-1, 1]},
        {"name": "w", "op": "Variable", "shape": [3, 1]},
        {"name": "guess", "op": "MatMul", "inputs": ["x", "w"]},
        {"name": "errors", "op": "SquaredDifference", "inputs": ["guess", "y"]},
        {"name": "loss", "op": "Mean", "inputs": ["errors"]},
    ]
    data = {"train": {"x": {"path": "points.csv", "columns": "0-2"}, "y": {"path": "points.csv", "columns": 3}}}
    path = bench.write_graph({"nodes": nodes, "data": data, "train": {"loss": "loss", "optimizer": SGD, **train}})
    return [bench.programs / "dtf-run", path, "--json", "--ps", 1, "--workers", 1]


def long_run(bench: Bench) -> tuple[list[float], list[int]]:
    """The seconds from the command to step STEPS and to ten times that, and the anonymous memory at each."""
    seconds, memory = [], []
    with Run(regression(bench, 1000, {"batch_size": 10, "steps": 20 * STEPS})) as run:
        event = run.first("step")
        for steps in (STEPS, 10 * STEPS):
            while event["step"] < steps:
                event = run.first("step", event["index"] + 1)
            seconds.append(event["at"] - run.began)
            memory.append(sum(memory_bytes(pid, "RssAnon") for pid in with_children(run.child.pid)))
    return seconds, memory


def one_epoch(bench: Bench, examples: int) -> list[Argument]:
    return regression(bench, examples, {"batch_size": 100, "epochs": 1})


def on_graph(verb: list[str], shape: Callable[[int], list[Json]], bench: Bench, size: int) -> list[Argument]:
    path = bench.write_graph({"nodes": shape(size), "train": {"loss": "loss", "optimizer": SGD, "steps": 10}})
    return [bench.programs / verb[0], *verb[1:], path, "--ps", 2, "--workers", 1, "--json"]


def uncached_seconds(command: list[Argument]) -> float:
    shutil.rmtree(os.environ["DTF_CACHE_DIR"], ignore_errors=True)
    return run_to_end(command)[1]


def growth(bench: Bench) -> Table:
    table = Table(["What grows", "From", "Seconds", "Seconds for ten times that", "Growth"])

    def add(name: str, size: int, small: float, large: float) -> None:
        table.row(name, f"{size:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}x")
        table.goal("the time grows at most twelve times", f"{large / small:.1f}x", large <= 12 * small, name)

    seconds, (early, late) = long_run(bench)
    add("steps", STEPS, *seconds)
    found = f"{early / 1e6:.2f} MB at step {STEPS:,}, and {late / 1e6:.2f} MB at step {10 * STEPS:,}"
    table.goal("memory stays within 1 MB", found, late - early <= FLAT)
    jobs: dict[str, tuple[int, Callable[[Bench, int], list[Argument]]]] = {"examples": (EXAMPLES, one_epoch)}
    for layout, shape in LAYOUTS.items():
        for action, verb in VERBS.items():
            jobs[f"nodes {layout}, {action}"] = NODES, partial(on_graph, verb, shape)
    for name, (size, prepare) in jobs.items():
        # The two sizes take turns, so that a drift in the machine's speed falls on both.
        rounds = [[uncached_seconds(prepare(bench, count)) for count in (size, 10 * size)] for _ in range(bench.rounds)]
        add(name, size, statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds))
    return table
