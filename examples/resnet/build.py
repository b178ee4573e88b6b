#!/usr/bin/env python3
"""Writes graph.json."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
from dtf_graph import Graph, Node, cosine

STEPS = 2000

graph = Graph("Fashion-MNIST: a ResNet of three blocks, trained on shifted and mirrored images.")


def convolution(name: str, x: Node, filters: int, size: int, stride: int, activation: str | None) -> Node:
    x = graph.conv2d(f"{name}/conv", x, filters, size, stride=stride, bias=False, init="he_normal")
    return graph.batch_norm(name, x, activation, momentum=0.9)


def block(name: str, x: Node, filters: int, stride: int) -> Node:
    residual = convolution(f"{name}/first", x, filters, 3, stride, "Relu")
    residual = convolution(f"{name}/second", residual, filters, 3, 1, None)
    if stride != 1 or filters != x.width:
        x = convolution(f"{name}/shortcut", x, filters, 1, stride, None)
    return graph.op(name, "Relu", graph.op(f"{name}/sum", "Add", x, residual))


images = graph.placeholder("images", [-1, 28, 28, 1])
labels = graph.placeholder("labels", [-1], "int64")

x = graph.op("pixels", "Mul", images, round(1 / 255, 11))
x = graph.op("padded", "Pad", x, paddings=[[0, 0], [2, 2], [2, 2], [0, 0]])
x = graph.op("cropped", "RandomCrop", x, size=[28, 28])
x = graph.op("flipped", "RandomFlip", x)

x = convolution("stem", x, 16, 3, 1, "Relu")
x = block("block1", x, 16, 1)
x = block("block2", x, 32, 2)
x = block("block3", x, 64, 2)
logits = graph.dense("logits", graph.op("pooled", "Mean", x, axis=[1, 2]), 10)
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
        "optimizer": {"type": "adam", "learning_rate": cosine(0.01, STEPS, warmup_steps=100)},
        "batch_size": 128,
        "steps": STEPS,
    },
    eval={"metrics": [accuracy, loss]},
)
