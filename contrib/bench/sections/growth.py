"""The time to load and place a graph as it grows."""

import statistics

from .bench import Argument, Bench, Json, Table, run_to_end

SMALL, LARGE = 10_000, 100_000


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


def placing_seconds(bench: Bench, nodes: list[Json], rounds: int) -> float:
    train = {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 0.1}, "steps": 1}
    path = bench.write_graph({"nodes": nodes, "train": train})
    command: list[Argument] = [bench.programs / "dtf-inspect", "placement", path, "--ps", 2, "--workers", 1, "--json"]
    return statistics.median(run_to_end(command)[1] for _ in range(rounds))


def graph(bench: Bench) -> Table:
    table = Table(["Shape", f"{SMALL:,} nodes, s", f"{LARGE:,} nodes, s", "Growth"])
    worst = 0.0
    for shape, build in {"chain": chain, "side by side": side_by_side}.items():
        small, large = placing_seconds(bench, build(SMALL), bench.rounds), placing_seconds(bench, build(LARGE), 1)
        table.row(shape, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}x")
        worst = max(worst, large / small)
    table.goal("ten times the nodes take at most twelve times the time", f"{worst:.1f}x", worst <= 12)
    return table
