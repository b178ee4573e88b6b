#!/usr/bin/env python3
"""Usage: make_dlrm.py FOLDER ROWS EXAMPLES. Writes a synthetic click log and first values, for the folder's graphs.

A bag has 1 to 10 ids, as in the reference DLRM's random data, and the ids follow Zipf's law over a table's rows. The
log is clicks.jsonl for dtf, and clicks.npz for TorchRec. start.safetensors has every row, and the keys of a Table.
"""

import json
import math
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LONGEST_BAG = 10


def write_log(folder: Path, nodes: list[dict[str, Any]], rows: int, examples: int) -> None:
    draw = np.random.default_rng(1)
    arrays: dict[str, NDArray[Any]] = {}
    columns = {}
    for node in (node for node in nodes if node["op"] == "Placeholder"):
        name = node["name"]
        if node.get("dtype") == "int64":
            lengths = arrays[f"{name}/lengths"] = draw.integers(1, LONGEST_BAG + 1, examples)
            ranks = np.exp(draw.uniform(0, math.log(rows + 1), lengths.sum())).astype(np.int64) - 1
            arrays[name] = draw.permutation(rows)[ranks]
            ids, ends = arrays[name].tolist(), lengths.cumsum().tolist()
            columns[name] = [ids[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        else:
            values = draw.random((examples, node["shape"][1]))
            arrays[name] = (values < 0.25).astype(np.float32) if name == "clicked" else values.round(3)
            columns[name] = arrays[name].tolist()
    np.savez(folder / "clicks.npz", allow_pickle=False, **arrays)
    with (folder / "clicks.jsonl").open("w") as log:
        for cells in zip(*columns.values(), strict=True):
            print(json.dumps(dict(zip(columns, cells, strict=True)), separators=(",", ":")), file=log)


def write_start(folder: Path, nodes: list[dict[str, Any]]) -> None:
    draw = np.random.default_rng(2)
    tensors: dict[str, NDArray[Any]] = {}
    for node in (node for node in nodes if node["op"] == "Variable"):
        name, shape, init = node["name"], node["shape"], node.get("init")
        limit = init["max"] if isinstance(init, dict) else math.sqrt(6 / sum(shape)) if init else 0
        tensors[name] = (2 * draw.random(shape, np.float32) - 1) * np.float32(limit)
        if isinstance(init, dict):
            tensors[f"{name}/keys"] = np.arange(shape[0])
    entries, size = {}, 0
    for name, tensor in tensors.items():
        dtype = "F32" if tensor.dtype == np.float32 else "I64"
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [size, size + tensor.nbytes]}
        size += tensor.nbytes
    header = json.dumps(entries).encode()
    with (folder / "start.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for tensor in tensors.values():
            tensor.tofile(file)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    nodes = json.loads((folder / "variable.json").read_text())["nodes"]
    write_log(folder, nodes, int(sys.argv[2]), int(sys.argv[3]))
    write_start(folder, nodes)
