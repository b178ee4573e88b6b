#!/usr/bin/env python3
"""Usage: dlrm.py FOLDER ROWS. Writes table.json and variable.json, for the data of peers/make_dlrm.py.

The model is the reference DLRM for Criteo's Kaggle set, with a bag of ids for each of its 26 tables.
"""

import json
import sys
from pathlib import Path
from typing import Any

TABLES, DIM, DENSE = 26, 16, 13
BELOW, ABOVE = [512, 256, 64, DIM], [512, 256, 1]
BATCH, LEARNING_RATE, ACCUMULATOR = 2048, 0.01, 0.1

Node = dict[str, Any]


def node(name: str, op: str, *inputs: str, **attributes: Any) -> Node:
    return {"name": name, "op": op, "inputs": list(inputs), **attributes}


def layers(stem: str, x: str, width: int, sizes: list[int]) -> list[Node]:
    nodes = []
    for number, size in enumerate(sizes):
        name = f"{stem}{number}"
        nodes += [
            node(f"{name}/w", "Variable", shape=[width, size], init="glorot_uniform"),
            node(f"{name}/b", "Variable", shape=[size]),
            node(f"{name}/product", "MatMul", x, f"{name}/w"),
            node(f"{name}/sum", "BiasAdd", f"{name}/product", f"{name}/b"),
            node(name, "Relu" if size > 1 else "Identity", f"{name}/sum"),
        ]
        x, width = name, size
    return nodes


def graph(rows: int | None) -> dict[str, Any]:
    """Without `rows`, the tables are Tables."""
    init = {"type": "uniform", "min": -0.05, "max": 0.05}
    nodes = [node("dense", "Placeholder", shape=[-1, DENSE]), node("clicked", "Placeholder", shape=[-1, 1])]
    for number in range(TABLES):
        table = f"table{number}"
        nodes += [
            node(f"ids{number}", "Placeholder", dtype="int64", shape=[-1, f"length{number}"]),
            node(table, "Variable", shape=[rows, DIM], init=init) if rows else node(table, "Table", dim=DIM, init=init),
            node(f"bag{number}", "EmbeddingBag", table, f"ids{number}", combiner="sum"),
        ]
    below, count = f"below{len(BELOW) - 1}", TABLES + 1
    pairs = [first * count + second for first in range(count) for second in range(first + 1, count)]
    nodes += [
        *layers("below", "dense", DENSE, BELOW),
        node("joined", "Concat", below, *(f"bag{number}" for number in range(TABLES)), axis=1),
        node("vectors", "Reshape", "joined", shape=[-1, count, DIM]),
        node("products", "MatMul", "vectors", "vectors", transpose_b=True),
        node("flat", "Reshape", "products", shape=[-1, count * count]),
        node("pairs", "Const", dtype="int32", value=pairs),
        node("interactions", "Gather", "flat", "pairs", axis=1),
        node("features", "Concat", below, "interactions", axis=1),
        *layers("above", "features", DIM + len(pairs), ABOVE),
        node("losses", "SigmoidCrossEntropy", f"above{len(ABOVE) - 1}", "clicked"),
        node("loss", "Mean", "losses"),
    ]
    optimizer = {"type": "adagrad", "learning_rate": LEARNING_RATE, "initial_accumulator_value": ACCUMULATOR}
    return {
        "nodes": nodes,
        "data": {
            "train": {
                node["name"]: {"path": "clicks.jsonl", "columns": [node["name"]]}
                for node in nodes
                if node["op"] == "Placeholder"
            }
        },
        "train": {"loss": "loss", "optimizer": optimizer, "batch_size": BATCH, "steps": 100},
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "table.json").write_text(json.dumps(graph(None)))
    (folder / "variable.json").write_text(json.dumps(graph(int(sys.argv[2]))))
