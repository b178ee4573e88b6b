"""Reading data: the speed of decoding, and the memory that a big data set takes."""

import json
import os
import random
import shutil
import sys
import time
from array import array
from typing import NamedTuple

from .arrays import read_exported_floats, write_npy
from .bench import PATIENCE, ROOT, Argument, Bench, Failure, Json, Table, run_to_end
from .kernel import memory_bytes, with_children
from .live import Run


class Column(NamedTuple):
    dtype: str
    width: int
    options: Json


LABEL = Column("int64", 1, {})
FILES = {
    "criteo.tsv": {
        "label": Column("float32", 1, {"columns": 0}),
        "dense": Column("float32", 13, {"columns": "1-13", "missing": 0}),
        "ids": Column("int64", 26, {"columns": "14-39", "hash_buckets": 1_000_000, "missing": 0}),
    },
    "floats.csv": {"x": Column("float32", 20, {})},
    "lists.tfrecord": {"label": LABEL, "dense": Column("float32", 13, {}), "ids": Column("int64", 26, {})},
    "scalars.tfrecord": {
        "label": LABEL,
        "dense": Column("float32", 13, {"feature": [f"I{i}" for i in range(13)]}),
        "ids": Column("int64", 26, {"feature": [f"C{i}" for i in range(26)]}),
    },
    "images.tfrecord": {"label": LABEL, "image": Column("uint8", 784, {"decode_raw": "uint8"})},
}


def placeholder(name: str, dtype: str, width: int) -> Json:
    return {"name": name, "op": "Placeholder", "dtype": dtype, "shape": [-1, width]}


def on_one_core(*command: Argument) -> tuple[Json, float]:
    output, seconds = run_to_end(["taskset", "-c", max(os.sched_getaffinity(0)), *command])
    return json.loads(output), seconds


def time_dtf(bench: Bench, file: str) -> tuple[int, float, float]:
    """The examples, and the best seconds with an empty cache and with a full one."""
    nodes = [placeholder(name, column.dtype, column.width) for name, column in FILES[file].items()]
    sources = {name: {"path": str(bench.data / file), **column.options} for name, column in FILES[file].items()}
    graph = bench.write_graph({"nodes": nodes, "data": {"train": sources}})
    cold: list[float] = []
    cached: list[float] = []
    for _ in range(bench.rounds):
        shutil.rmtree(os.environ["DTF_CACHE_DIR"], ignore_errors=True)
        for times in (cold, cached):
            found, seconds = on_one_core(bench.programs / "dtf-inspect", "data", graph, "--json")
            times.append(seconds)
    return found["train"]["examples"], min(cold), min(cached)


def decode(bench: Bench) -> Table:
    table = Table(["File", "MB", "Peer", "Peer, s", "dtf, s", "Ratio", "dtf from its cache, s"])
    slowest_start = 0.0
    for file in FILES:
        peer, python, goal = (
            ("tf.data", "TF_PYTHON", 3) if file.endswith(".tfrecord") else ("pyarrow.csv", "ARROW_PYTHON", 1)
        )
        path = bench.data / file
        megabytes = len(path.read_bytes()) / 1e6  # reading it also spares whoever goes first the disk
        theirs, _ = on_one_core(
            os.environ.get(python, sys.executable), ROOT / "peers/decode_run.py", path, bench.rounds
        )
        examples, cold, cached = time_dtf(bench, file)
        if examples != theirs["examples"]:
            raise Failure(f"{file}: dtf read {examples} examples, and {peer} {theirs['examples']}")
        ratio = theirs["seconds"] / cold
        table.row(
            file, f"{megabytes:.0f}", peer, f"{theirs['seconds']:.3f}", f"{cold:.3f}", f"{ratio:.2f}x", f"{cached:.3f}"
        )
        table.goal(f"{file} is decoded at over {goal}x the speed of {peer}", f"{ratio:.2f}x", ratio > goal)
        slowest_start = max(slowest_start, cached)
    table.goal("a second run has its data within 0.2 s", f"{slowest_start:.3f} s", slowest_start <= 0.2)
    return table


def counting_graph(examples: int, width: int, batch: int) -> Json:
    """Each use of an example takes 1 from its own row of `uses`."""
    nodes = [
        placeholder("x", "float32", width),
        placeholder("id", "int64", 1),
        {"name": "w", "op": "Variable", "shape": [width, 1]},
        {"name": "uses", "op": "Variable", "shape": [examples, 1]},
        {"name": "product", "op": "MatMul", "inputs": ["x", "w"]},
        {"name": "rows", "op": "EmbeddingLookup", "inputs": ["uses", "id"]},
        {"name": "mean_product", "op": "Mean", "inputs": ["product"]},
        {"name": "mean_row", "op": "Mean", "inputs": ["rows"]},
        {"name": "loss", "op": "Add", "inputs": ["mean_product", "mean_row"]},
    ]
    train = {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": batch}, "batch_size": batch, "epochs": 1}
    return {"nodes": nodes, "data": {"train": {"x": "x.npy", "id": "id.npy"}}, "train": train}


def bigdata(bench: Bench) -> Table:
    examples, width, batch = 1_000_000, 1000, 1000
    block = array("f", (random.random() for _ in range(batch * width))).tobytes()
    write_npy(bench.scratch / "x.npy", "<f4", (examples, width), [block] * (examples // batch))
    write_npy(bench.scratch / "id.npy", "<i8", (examples, 1), [array("q", range(examples)).tobytes()])
    graph, export = bench.write_graph(counting_graph(examples, width, batch)), bench.scratch / "model.safetensors"
    peak, began = 0, time.monotonic()
    with Run([bench.programs / "dtf-run", graph, "--json", "--ps", 1, "--workers", 2, "--export", export]) as run:
        while not run.ended and time.monotonic() < began + PATIENCE:
            peak = max(peak, *(memory_bytes(pid, "RssAnon") for pid in with_children(run.child.pid)))
            time.sleep(0.05)
        if not run.ended:
            raise run.failure(f"no end in {PATIENCE} s")
        seconds = run.first("done")["at"] - began
    once = sum(abs(use + 1) < 0.01 for use in read_exported_floats(export, "uses"))
    table = Table(["Data, GB", "Epoch, s", "Most anonymous memory in a process, MB", "Examples used once"])
    table.row(f"{examples * width * 4 / 1e9:.0f}", f"{seconds:.1f}", f"{peak / 1e6:.0f}", f"{once:,}")
    table.goal("each task has under 500 MB of anonymous memory", f"{peak / 1e6:.0f} MB", peak < 500e6)
    table.goal("each example is used exactly once", f"{once:,} of {examples:,}", once == examples)
    return table
