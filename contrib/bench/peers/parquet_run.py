#!/usr/bin/env python3
"""Writes a table as CODEC.parquet with pyarrow's defaults, or times reading one on all the cores that it may use.

usage: parquet_run.py write FOLDER criteo|histories|vectors CODEC...
       parquet_run.py read FILE ROUNDS
Reading prints the examples and the best seconds as JSON. Imports are not timed.
"""

import json
import os
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

rng = np.random.default_rng(0)


def ids(count: int) -> np.ndarray:
    return np.asarray(rng.zipf(1.2, count) * 2_654_435_761 % 2**32)


def criteo(rows: int = 2_000_000) -> dict[str, pa.Array]:
    """The values of make_logs.py's log, but no row repeats. Of the counts, six are floats."""
    columns = {"label": pa.array(rng.integers(0, 2, rows, np.int32))}
    for i in range(13):
        counts = np.minimum(rng.lognormal(2, 2.2, rows), 1e7)
        values = counts.astype(np.int32) if i < 7 else np.log1p(counts).astype(np.float32)
        columns[f"I{i}"] = pa.array(values, mask=rng.random(rows) < 0.2)
    for i in range(26):
        digits = ids(rows).astype(">u4").tobytes().hex().encode()
        columns[f"C{i}"] = pa.array(np.frombuffer(digits, "S8"), mask=rng.random(rows) < 0.12).cast(pa.string())
    return columns


def histories(rows: int = 2_000_000) -> dict[str, pa.Array]:
    ends = np.cumsum([0, *rng.geometric(1 / 20, rows) - 1])
    return {"history": pa.ListArray.from_arrays(ends, ids(ends[-1]) % 1_000_000)}


def vectors(rows: int = 500_000) -> dict[str, pa.Array]:
    return {"vector": pa.FixedSizeListArray.from_arrays(rng.standard_normal(rows * 64, np.float32), 64)}


def read(path: str, rounds: int) -> None:
    pa.set_cpu_count(len(os.sched_getaffinity(0)))
    seconds = []
    for _ in range(rounds):
        began = time.monotonic()
        table = pq.read_table(path)
        seconds.append(time.monotonic() - began)
        examples = table.num_rows
        del table
    print(json.dumps({"examples": examples, "seconds": min(seconds)}))


if __name__ == "__main__":
    if sys.argv[1] == "write":
        make = {"criteo": criteo, "histories": histories, "vectors": vectors}[sys.argv[3]]
        made = pa.table(make())
        for codec in sys.argv[4:]:
            pq.write_table(made, f"{sys.argv[2]}/{codec}.parquet", compression=codec)
    else:
        read(sys.argv[2], int(sys.argv[3]))
