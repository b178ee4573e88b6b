"""What the machine can do without dtf, and the fastest step that this allows."""

import json
import os

from .bench import ROOT, Bench, Json, Table, run_to_end
from .cost import Cost

# Below these sizes a call costs more than its bytes, and above them no cache helps.
SMALLEST, LARGEST = 2**16, 2**26


def probe(bench: Bench, updated: float, message: float) -> Json:
    program = bench.scratch / "limits"
    if not program.exists():
        flags = ["-O3", "-march=native", "-D_GNU_SOURCE", "-pthread"]
        run_to_end([*os.environ.get("CC", "cc").split(), *flags, ROOT / "limits.c", "-ldl", "-o", program])
    return json.loads(run_to_end([program, *(int(min(max(n, SMALLEST), LARGEST)) for n in (updated, message))])[0])


def least_seconds(bench: Bench, cost: Cost) -> float:
    """The step's CPU time at the rates of this moment, shared by all cores; and a round trip, if it sends anything."""
    rates = probe(bench, cost.held / len(os.sched_getaffinity(0)), cost.message)
    cpu = cost.operations / rates["gemm"] + cost.sent / rates["loopback"] + cost.updated / rates["memory"]
    return max(cpu / rates["cores"], rates["round_trip"] if cost.sent else 0)


def limits(bench: Bench) -> Table:
    table = Table(["Limit", "Measured"])
    by_size = {size: probe(bench, size * 2**20, size * 2**20) for size in (0.25, 4, 64)}
    table.row("Matrix products, a core", f"{max(rates['gemm'] for rates in by_size.values()) / 1e9:.0f} GFLOP/s")
    table.row("A round trip on loopback", f"{min(rates['round_trip'] for rates in by_size.values()) * 1e6:.1f} µs")
    for kind, text in {"memory": "An update of {} MiB, a core", "loopback": "Messages of {} MiB, a busy core"}.items():
        for size, rates in by_size.items():
            table.row(text.format(size), f"{rates[kind] / 1e9:.1f} GB/s")
    return table
