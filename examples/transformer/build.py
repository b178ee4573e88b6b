#!/usr/bin/env python3
"""Writes graph.json, the transformer, and bigram.json, its baseline."""

import sys
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
from dtf_graph import Graph, Node, cosine

BYTES = 256
TRAIN_LENGTH = 64
EVAL_LENGTH = 128
WIDTH = 64
HEADS = 4
BLOCKS = 2
SLOPES = [2 / 2**head for head in range(HEADS)]  # steeper than for words, since the nearest bytes tell the most

TRAIN_FILES = ["computers", "cookie", "definitions", "people", "politics", "science", "work"]
EVAL_FILES = ["education", "wisdom"]


def transformer(graph: Graph, text: Node) -> Node:
    x = graph.embedding("characters", text, BYTES, WIDTH)
    mask = graph.causal_mask("mask", text, SLOPES)
    for number in range(1, BLOCKS + 1):
        name = f"block{number}"
        seen = graph.attention(f"{name}/attention", graph.layer_norm(f"{name}/norm1", x), "length", HEADS, mask)
        x = graph.op(f"{name}/attended", "Add", x, seen)
        hidden = graph.dense(f"{name}/hidden", graph.layer_norm(f"{name}/norm2", x), 4 * WIDTH, "Gelu")
        x = graph.op(name, "Add", x, graph.dense(f"{name}/output", hidden, WIDTH))
    return graph.dense("logits", graph.layer_norm("norm", x), BYTES)


def bigram(graph: Graph, text: Node) -> Node:
    return graph.embedding("logits", text, BYTES, BYTES, "zeros")


def sources(files: list[str], length: int) -> dict[str, object]:
    return {
        "text": {"path": files, "format": "bytes", "window": length},
        "next": {"path": files, "format": "bytes", "window": length, "offset": 1},
    }


def write(file: str, description: str, model: Callable[[Graph, Node], Node], rate: float, steps: int) -> None:
    graph = Graph(description)
    text = graph.placeholder("text", [-1, "length"], "int64")
    following = graph.placeholder("next", [-1, "length"], "int64")
    logits = model(graph, text)
    loss = graph.softmax_loss("loss", logits, following)
    accuracy = graph.accuracy("accuracy", logits, following)
    graph.write(
        Path(__file__).with_name(file),
        data={"train": sources(TRAIN_FILES, TRAIN_LENGTH), "eval": sources(EVAL_FILES, EVAL_LENGTH)},
        train={
            "loss": loss,
            "optimizer": {"type": "adam", "learning_rate": cosine(rate, steps, warmup_steps=100), "beta2": 0.99},
            "clip_global_norm": 1,
            "batch_size": 32,
            "steps": steps,
        },
        eval={"metrics": [loss, accuracy]},
    )


write("graph.json", "Predicts a text's next byte from those before it, with a transformer.", transformer, 0.01, 2500)
write("bigram.json", "Predicts a text's next byte from the one before it.", bigram, 0.1, 2500)
