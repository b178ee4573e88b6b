#!/usr/bin/env python3
"""Checks exported Tables against ONNX Runtime, for lookups and bags. Run it with a Python that has onnxruntime.

onnx_tables.py build/bin/dtf-run
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

sys.dont_write_bytecode = True
from onnx_export import PATIENCE, write_safetensors  # noqa: E402

DIM, BATCH, BAG = 3, 4096, 5
SIZES = [0, 1, 2, 3, 4, 7, 8, 9, 1000, 1_000_003]
ENDS = np.array([-(2**63), 2**63 - 1, 0, -1], np.int64)
MOST_MEMORY = 2e9  # bytes; comparing each id with each key would take ten times that

GRAPH = {
    "nodes": [
        {"name": "ids", "op": "Placeholder", "dtype": "int64", "shape": [-1, BAG]},
        {"name": "narrow", "op": "Placeholder", "dtype": "int32", "shape": [-1]},
        {"name": "weights", "op": "Placeholder", "shape": [-1, BAG]},
        {"name": "table", "op": "Table", "dim": DIM},
        {"name": "turned", "op": "Transpose", "inputs": ["ids"], "perm": [1, 0]},
        {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "turned"]},
        {"name": "narrow_rows", "op": "EmbeddingLookup", "inputs": ["table", "narrow"]},
        {"name": "means", "op": "EmbeddingBag", "inputs": ["table", "ids"]},
        {"name": "sums", "op": "EmbeddingBag", "inputs": ["table", "ids", "weights"], "combiner": "sum"},
    ],
    "outputs": ["rows", "narrow_rows", "means", "sums"],
}


def check(program: str, folder: Path, size: int) -> None:
    draw = np.random.default_rng(size)
    keys = np.concatenate([ENDS[size % 3 :], draw.integers(-(2**63), 2**63, size)])[:size]
    rows = draw.standard_normal((size, DIM), np.float32)
    asked = np.concatenate([keys, keys + 1, keys - 1, ENDS])
    inputs = {
        "ids": draw.choice(asked, (BATCH, BAG)),
        "narrow": draw.integers(-2, 2, BATCH, np.int32),
        "weights": draw.random((BATCH, BAG), np.float32),
    }
    write_safetensors(folder / "start.safetensors", {"table/keys": keys, "table": rows})
    (folder / "graph.json").write_text(json.dumps(GRAPH))
    flags = ["--init", "start.safetensors", "--ps", "2", "--workers", "1", "--export", "model.onnx", "--fetch", "rows"]
    np.save(folder / "ids.npy", inputs["ids"][:1])
    command = [program, "graph.json", *flags, "--feed", "ids=ids.npy"]
    subprocess.run(command, cwd=folder, check=True, timeout=PATIENCE, stdout=subprocess.DEVNULL)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)

    places = {key: place for place, key in enumerate(keys.tolist())}
    padded = np.vstack([rows, np.zeros((1, DIM), np.float32)])

    def look_up(ids: np.ndarray) -> np.ndarray:
        return padded[[places.get(key, size) for key in ids.ravel().tolist()]].reshape(*ids.shape, DIM)

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    found = session.run(GRAPH["outputs"], inputs)
    np.testing.assert_array_equal(found[0], look_up(inputs["ids"].T))
    np.testing.assert_array_equal(found[1], look_up(inputs["narrow"]))
    np.testing.assert_allclose(found[2], look_up(inputs["ids"]).mean(1), atol=1e-5)
    np.testing.assert_allclose(found[3], (look_up(inputs["ids"]) * inputs["weights"][..., None]).sum(1), atol=1e-5)


def main() -> None:
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            check(sys.argv[1] if "/" not in sys.argv[1] else str(Path(sys.argv[1]).resolve()), Path(folder), size)
    if (peak := resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024) > MOST_MEMORY:
        sys.exit(f"the lookups took {peak / 1e9:.1f} GB")
    print(f"tables of {len(SIZES)} sizes agree")


if __name__ == "__main__":
    main()
