"""What the machine can do without dtf, and the fastest step that this allows."""

import json
import os

from .bench import ROOT, Bench, Json, Table, run_to_end
from .cost import Cost

measured: Json = {}  # once for all sections


def machine(bench: Bench) -> Json:
    if not measured:
        probe = bench.scratch / "limits"
        flags = ["-O3", "-march=native", "-D_GNU_SOURCE", "-pthread"]
        run_to_end([*os.environ.get("CC", "cc").split(), *flags, ROOT / "limits.c", "-ldl", "-o", probe])
        measured.update(json.loads(run_to_end([probe])[0]))
    return measured


def least_seconds(bench: Bench, cost: Cost) -> float:
    """The step's CPU time, shared evenly by all cores; and a round trip at least, if it sends anything."""
    rates = machine(bench)

    def rate(kind: str, size: float) -> float:
        return [rates["sizes"][0], *(row for row in rates["sizes"] if row["bytes"] <= size)][-1][kind]

    cpu = cost.operations / rates["gemm"]
    cpu += cost.sent / rate("loopback", cost.message) + cost.updated / rate("memory", cost.held / rates["cores"])
    return max(cpu / rates["cores"], rates["round_trip"] if cost.sent else 0)


def limits(bench: Bench) -> Table:
    rates, table = machine(bench), Table(["Limit", "Measured"])
    table.row("Matrix products, a core", f"{rates['gemm'] / 1e9:.0f} GFLOP/s")
    table.row("A round trip on loopback", f"{rates['round_trip'] * 1e6:.1f} µs")
    for kind, text in {"memory": "An update of {} MiB, a core", "loopback": "Messages of {} MiB, a busy core"}.items():
        for row in rates["sizes"]:
            table.row(text.format(f"{row['bytes'] / 2**20:g}"), f"{row[kind] / 1e9:.1f} GB/s")
    return table
