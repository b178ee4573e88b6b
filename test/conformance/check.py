#!/usr/bin/env python3
"""Trains each case with dtf-run on several shapes of cluster, and compares with TensorFlow's stored answer.

A case is a folder with graph.json, its data, init.safetensors, and what TensorFlow made of them: the events in
expected.jsonl and the final variables in expected.safetensors. generate.py makes those.
"""

import argparse
import json
import math
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

LOSS_TOLERANCE = 2e-4  # relative
UPDATE_TOLERANCE = 2e-3  # of the distance that a variable moved
ABSOLUTE_TOLERANCE = 1e-6
TIME_LIMIT = 30  # seconds for one run
GPU_TIME_LIMIT = 180  # in which each process also starts CUDA, and may read a gigabyte of libraries


class Shape(NamedTuple):
    flags: str
    processes: int
    launcher: str = ""
    pin_over: int = 0  # workers, to which the graph's layers are pinned in turn
    gpus: int = 0  # a task
    variables_on: str = ""


SHAPES = {
    "local": Shape("", 1),
    "async-1": Shape("--ps 1 --workers 1 --mode async", 2),
    "sync": Shape("--ps 2 --workers 3", 5),
    "in-graph": Shape("--ps 1 --workers 4 --set train.replication=in_graph", 5),
    "allreduce": Shape("--workers 3 --mode allreduce", 3),
    "slices": Shape("--workers 2 --mode allreduce --set train.replicas=5", 2),
    "towers": Shape("--ps 1 --workers 2 --threads 2 --set config.device_count.CPU=2", 3),
    "async-towers": Shape("--ps 2 --workers 1 --mode async --set config.device_count.CPU=3", 3),
    "pinned": Shape("--ps 1 --workers 3", 4, pin_over=3),
    "mpi": Shape(
        "--cluster mpi --set train.collective=mpi", 3, launcher="mpirun --oversubscribe --allow-run-as-root -n 3"
    ),
}

MPIRUN = SHAPES["mpi"].launcher
GPU_SHAPES = {
    "gpu-local": Shape("", 1, gpus=1),
    "gpu-host-variables": Shape("", 1, gpus=1, variables_on="/cpu:0"),
    "gpu-async-1": Shape("--ps 1 --workers 1 --mode async", 2, gpus=1),
    "gpu-sync": Shape("--ps 2 --workers 3", 5, gpus=1),
    "gpu-in-graph": Shape("--ps 1 --workers 2 --set train.replication=in_graph", 3, gpus=1),
    "gpu-ps": Shape("--ps 2 --workers 2", 4, gpus=1, variables_on="/gpu:0"),
    "gpu-async-ps": Shape("--ps 1 --workers 1 --mode async", 2, gpus=1, variables_on="/gpu:0"),
    "gpu-allreduce": Shape("--workers 3 --mode allreduce", 3, gpus=1),
    "gpu-pinned": Shape("--ps 1 --workers 3", 4, pin_over=3, gpus=1),
    "gpu-mpi": Shape("--cluster mpi --set train.collective=mpi", 3, launcher=MPIRUN, gpus=1),
    # These need a host with two GPUs, and the last with four.
    "gpu-towers": Shape("", 1, gpus=2),
    "gpu-async-towers": Shape("--ps 2 --workers 1 --mode async", 3, gpus=2),
    "gpu-nccl": Shape("--workers 2 --set train.collective=nccl", 2, gpus=1),
    "gpu-nccl-towers": Shape("--workers 2 --set train.collective=nccl", 2, gpus=2),
}
ALL_SHAPES = SHAPES | GPU_SHAPES


class Tensor(NamedTuple):
    shape: list[int]
    values: tuple[float, ...]


class MismatchError(Exception):
    """A run that differs from the stored answer."""


def read_tensors(path: Path) -> dict[str, Tensor]:
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name != "__metadata__" and entry["dtype"] == "F32":
            first, last = entry["data_offsets"]
            tensors[name] = Tensor(entry["shape"], struct.unpack_from(f"<{(last - first) // 4}f", raw, start + first))
    return tensors


def read_figures(lines: str) -> dict[str, float]:
    figures = {}
    for event in map(json.loads, lines.splitlines()):
        if event["event"] == "step":
            values = {**event["metrics"], "loss": event["loss"]}
            figures.update({f"{name} at step {event['step']}": float(value) for name, value in values.items()})
        elif event["event"] == "eval":
            figures["examples evaluated"] = event["examples"]
            figures.update({f"eval {name}": float(value) for name, value in event["metrics"].items()})
        elif event["event"] == "done":
            figures["the last step"] = event["step"]
    return figures


def pins(case: Path, workers: int, device: str) -> list[str]:
    """Flags that deal the nodes which compute something to the workers, two at a time."""
    nodes = json.loads((case / "graph.json").read_text()).get("nodes", [])
    computing = [node["name"] for node in nodes if node.get("inputs")] if workers else []
    return [
        f"--set=nodes.{name}.device=/job:worker/task:{i // 2 % workers}{device}" for i, name in enumerate(computing)
    ]


def device_flags(case: Path, shape: Shape) -> list[str]:
    """The loss asks for the last of the shape's GPUs, so that a run without them fails."""
    graph = json.loads((case / "graph.json").read_text())
    settings = [f"config.device_count.GPU={shape.gpus}"]
    if shape.gpus:
        settings.append(f"nodes.{graph['train']['loss']}.device=/gpu:{shape.gpus - 1}")
    if shape.variables_on:
        variables = [node for node in graph["nodes"] if node["op"] == "Variable"]
        settings += [f"nodes.{node['name']}.device={shape.variables_on}" for node in variables]
    return [f"--set={setting}" for setting in settings]


def train(dtf_run: str, case: Path, shape: Shape, export: Path) -> str:
    command = [*shape.launcher.split(), dtf_run, str(case / "graph.json"), *device_flags(case, shape)]
    command += [*shape.flags.split(), *pins(case, shape.pin_over, "/gpu:0" if shape.gpus else "")]
    command += ["--json", "--log-every", "1"]
    command += ["--init", str(case / "init.safetensors"), "--export", str(export)]
    limit = GPU_TIME_LIMIT if shape.gpus else TIME_LIMIT
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=limit, check=False)
    except subprocess.TimeoutExpired:
        raise MismatchError(f"no end in {limit} s") from None
    if run.returncode:
        raise MismatchError(f"exit {run.returncode}: {run.stderr.strip()[-400:]}")
    processes = {task["pid"] for task in json.loads(run.stdout.partition("\n")[0])["tasks"]}
    if len(processes) < shape.processes:
        raise MismatchError(f"{len(processes)} processes, not {shape.processes}")
    return run.stdout


def compare_events(case: Path, events: str) -> None:
    found = read_figures(events)
    for name, expected in read_figures((case / "expected.jsonl").read_text()).items():
        if not math.isclose(found.get(name, math.nan), expected, rel_tol=LOSS_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE):
            raise MismatchError(f"{name} is {found.get(name)}, not {expected}")


def compare_variables(case: Path, export: Path) -> None:
    initial, found = read_tensors(case / "init.safetensors"), read_tensors(export)
    for name, expected in read_tensors(case / "expected.safetensors").items():
        if name not in found or found[name].shape != expected.shape:
            raise MismatchError(f"the export has no {name} of shape {expected.shape}")
        error = math.dist(found[name].values, expected.values)
        moved = math.dist(initial[name.removesuffix("/ema")].values, expected.values)
        if not error <= UPDATE_TOLERANCE * moved + ABSOLUTE_TOLERANCE:
            raise MismatchError(f"{name} is {error:.3g} off after moving {moved:.3g}")


def find_fault(dtf_run: str, case: Path, shape: Shape) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch) / "out.safetensors"
        try:
            compare_events(case, train(dtf_run, case, shape, export))
            compare_variables(case, export)
        except MismatchError as mismatch:
            return str(mismatch)
        except (ValueError, KeyError, OSError, struct.error) as error:
            return f"unreadable output: {error!r}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dtf_run")
    parser.add_argument("--shape", action="append", choices=ALL_SHAPES, help="all without GPUs by default")
    parser.add_argument("--flags", default="", help="more for dtf-run, written as --flags='--set KEY=VALUE'")
    parser.add_argument("cases", nargs="*", type=Path, help="those beside this script by default")
    flags = parser.parse_intermixed_args()
    passed = failed = 0
    for case in flags.cases or sorted(path.parent for path in Path(__file__).parent.glob("*/graph.json")):
        for name in flags.shape or SHAPES:
            shape = ALL_SHAPES[name]._replace(flags=f"{ALL_SHAPES[name].flags} {flags.flags}")
            if fault := find_fault(flags.dtf_run, case, shape):
                print(f"{case.name} [{name}]: {fault}", flush=True)
                failed += 1
            else:
                passed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
