#!/usr/bin/env python3
"""Writes graph.json."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
from dtf_graph import Graph, cosine

STEPS = 3000

graph = Graph("Fashion-MNIST: two convolutions with pooling, a dense layer and dropout.")
images = graph.placeholder("images", [-1, 28, 28, 1])
labels = graph.placeholder("labels", [-1], "int64")

x = graph.op("pixels", "Mul", images, round(1 / 255, 11))
x = graph.op("pool1", "MaxPool", graph.conv2d("conv1", x, 32, 5, "Relu"), ksize=[2, 2])
x = graph.op("pool2", "MaxPool", graph.conv2d("conv2", x, 64, 5, "Relu"), ksize=[2, 2])
x = graph.dense("hidden", graph.reshape("flat", x, [-1, 7 * 7 * 64]), 1024, "Relu")
logits = graph.dense("logits", graph.op("thinned", "Dropout", x, rate=0.4), 10)
loss = graph.softmax_loss("loss", logits, labels)
accuracy = graph.accuracy("accuracy", logits, labels)

graph.write(
    Path(__file__).with_name("graph.json"),
    data={
        "train": {"images": "train-images-idx3-ubyte.gz", "labels": "train-labels-idx1-ubyte.gz"},
        "eval": {"images": "t10k-images-idx3-ubyte.gz", "labels": "t10k-labels-idx1-ubyte.gz"},
    },
    train={
        "loss": loss,
        "optimizer": {"type": "adam", "learning_rate": cosine(0.002, STEPS, warmup_steps=100)},
        "batch_size": 128,
        "steps": STEPS,
    },
    eval={"metrics": [accuracy, loss]},
)
