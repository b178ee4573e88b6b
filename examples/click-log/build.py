#!/usr/bin/env python3
"""Writes graph.json."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
from dtf_graph import Graph, normal

COUNTS, TEXTS = 13, 26
BUCKETS = 100_000
WIDTH = 8

graph = Graph("Wide-and-deep on a log in Criteo's layout: a label, 13 counts and 26 texts.")
clicked = graph.placeholder("clicked", [-1, 1])
counts = graph.placeholder("counts", [-1, COUNTS])
ids = graph.placeholder("ids", [-1, TEXTS], "int64")

weights = graph.embedding("wide/weights", ids, BUCKETS, 1, "zeros")
wide = graph.op("wide", "Sum", weights, axis=1)

# A count runs from just below 0 into the millions.
sizes = graph.op("sizes", "Log", graph.op("sizes/shifted", "Add", graph.op("sizes/floored", "Relu", counts), 1))
sizes = graph.op("sizes/scaled", "Mul", sizes, 0.25)
x = graph.embedding("deep/embedding", ids, BUCKETS, WIDTH, normal(0.01))
x = graph.reshape("deep/flat", x, [-1, TEXTS * WIDTH])
x = graph.op("deep/inputs", "Concat", x, sizes, axis=1, width=TEXTS * WIDTH + COUNTS)
x = graph.dense("deep/hidden1", x, 64, "Relu")
x = graph.dense("deep/hidden2", x, 32, "Relu")
deep = graph.dense("deep", x, 1)

logits = graph.op("logits", "Add", wide, deep)
loss = graph.sigmoid_loss("loss", logits, clicked)
auc = graph.op("auc", "AUC", graph.op("probability", "Sigmoid", logits), clicked)


def sources(path: str) -> dict[str, object]:
    return {
        "clicked": {"path": path, "columns": 0},
        "counts": {"path": path, "columns": "1-13", "missing": 0, "round": True},
        "ids": {"path": path, "columns": "14-39", "hash_buckets": BUCKETS, "missing": 0},
    }


# The loss is a mean, so a row's gradient is small, and the usual accumulators of 0.1 would hold it still.
graph.write(
    Path(__file__).with_name("graph.json"),
    data={"train": sources("train.tsv"), "eval": sources("test.tsv")},
    train={
        "loss": loss,
        "optimizer": [
            {"variables": ["wide/*"], "type": "ftrl", "learning_rate": 0.05, "initial_accumulator_value": 1e-5},
            {"variables": ["deep/*"], "type": "adagrad", "learning_rate": 0.02, "initial_accumulator_value": 1e-4},
        ],
        "batch_size": 256,
        "epochs": 1,
    },
    eval={"metrics": [auc, loss]},
)
