"""Decoding Parquet, beside pyarrow.parquet.read_table on the same cores."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from .bench import ROOT, Argument, Bench, Failure, Json, Table, run_to_end


class Input(NamedTuple):
    dtype: str
    size: int | str
    options: Json


def criteo(ids: Json) -> dict[str, Input]:
    return {
        "label": Input("float32", 1, {"columns": 0}),
        "dense": Input("float32", 13, {"columns": "1-13", "missing": 0}),
        "ids": Input("int64", 26, {"columns": "14-39", "missing": 0, **ids}),
    }


CODECS = ["snappy", "zstd"]
# For each table, the ways to read it.
TABLES = {
    "criteo": {"ids as keys": criteo({"keys": True}), "ids hashed": criteo({"hash_buckets": 1_000_000})},
    "histories": {"lists of keys": {"history": Input("int64", "length", {"keys": True})}},
    "vectors": {"64 floats": {"vector": Input("float32", 64, {})}},
}


def time_dtf(bench: Bench, path: Path, inputs: dict[str, Input], pinning: list[Argument]) -> tuple[int, float]:
    """The examples, and the best seconds with an empty cache."""
    nodes = [{"name": name, "op": "Placeholder", "dtype": x.dtype, "shape": [-1, x.size]} for name, x in inputs.items()]
    sources = {name: {"path": str(path), **x.options} for name, x in inputs.items()}
    graph = bench.write_graph({"nodes": nodes, "data": {"train": sources}})
    times = []
    for _ in range(bench.rounds):
        shutil.rmtree(os.environ["DTF_CACHE_DIR"], ignore_errors=True)
        output, seconds = run_to_end([*pinning, bench.programs / "dtf-inspect", "data", graph, "--json"])
        times.append(seconds)
    return json.loads(output)["train"]["examples"], min(times)


def parquet(bench: Bench) -> Table:
    table = Table(["Table", "Read as", "Codec", "MB", "Cores", "pyarrow, s", "dtf, s", "Ratio"])
    peer: list[Argument] = [os.environ.get("ARROW_PYTHON", sys.executable), ROOT / "peers/parquet_run.py"]
    cores = sorted(os.sched_getaffinity(0))
    for name, readings in TABLES.items():
        run_to_end([*peer, "write", bench.scratch, name, *CODECS])
        for codec in CODECS:
            path = bench.scratch / f"{codec}.parquet"
            for count in sorted({1, len(cores)}):
                pinning: list[Argument] = ["taskset", "-c", ",".join(map(str, cores[-count:]))]
                theirs = json.loads(run_to_end([*pinning, *peer, "read", path, bench.rounds])[0])
                for reading, inputs in readings.items():
                    examples, seconds = time_dtf(bench, path, inputs, pinning)
                    if examples != theirs["examples"]:
                        raise Failure(f"{name}: dtf read {examples} examples, and pyarrow {theirs['examples']}")
                    ratio = theirs["seconds"] / seconds
                    figures = f"{theirs['seconds']:.3f}", f"{seconds:.3f}", f"{ratio:.2f}x"
                    table.row(name, reading, codec, f"{path.stat().st_size / 1e6:.0f}", count, *figures)
                    case = f"{name}, {reading}, {codec}, {count} core{'s' * (count > 1)}:"
                    table.goal("Parquet is decoded at least as fast as by pyarrow", figures[-1], ratio >= 1, case)
            path.unlink()
    return table
