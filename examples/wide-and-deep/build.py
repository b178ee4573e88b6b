#!/usr/bin/env python3
"""Writes graph.json."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
from dtf_graph import Graph, normal

FEATURES = ["user", "ad", "site", "device", "hour"]
BUCKETS = 200_000
WIDTH = 16

graph = Graph("Predicts clicks: a linear model trained by FTRL, plus a network on embeddings trained by Adagrad.")
ids = graph.placeholder("ids", [-1, len(FEATURES)], "int64")
clicked = graph.placeholder("clicked", [-1, 1])

weights = graph.embedding("wide/weights", ids, BUCKETS, 1, "zeros", partitions=2)
wide = graph.op("wide/sum", "Sum", weights, axis=1)
wide = graph.op("wide", "BiasAdd", wide, graph.variable("wide/bias", [1]))

x = graph.embedding("deep/embedding", ids, BUCKETS, WIDTH, normal(0.05), partitions=4)
x = graph.reshape("deep/flat", x, [-1, len(FEATURES) * WIDTH])
x = graph.dense("deep/hidden1", x, 128, "Relu")
x = graph.dense("deep/hidden2", x, 64, "Relu")
deep = graph.dense("deep", x, 1)

logits = graph.op("logits", "AddN", wide, deep)
loss = graph.sigmoid_loss("loss", logits, clicked)
auc = graph.op("auc", "AUC", graph.op("probability", "Sigmoid", logits), clicked)


def sources(path: str) -> dict[str, object]:
    return {
        "ids": {"path": path, "columns": FEATURES, "hash_buckets": BUCKETS},
        "clicked": {"path": path, "columns": ["clicked"]},
    }


# The loss is a mean, so a row's gradient is small, and the usual accumulators of 0.1 would hold it still.
graph.write(
    Path(__file__).with_name("graph.json"),
    data={"train": sources("train.csv"), "eval": sources("test.csv")},
    train={
        "loss": loss,
        "optimizer": [
            {
                "variables": ["wide/*"],
                "type": "ftrl",
                "learning_rate": 0.1,
                "initial_accumulator_value": 1e-5,
                "l1_regularization_strength": 0.001,
            },
            {"variables": ["deep/*"], "type": "adagrad", "learning_rate": 0.05, "initial_accumulator_value": 1e-5},
        ],
        "batch_size": 256,
        "epochs": 2,
    },
    eval={"metrics": [auc, loss]},
)
