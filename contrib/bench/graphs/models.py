#!/usr/bin/env python3
"""usage: models.py NAME FOLDER MODELS

Writes one of the models of the section `models` into FOLDER, as four graph files: imported.json, which names the ONNX
file that peers/torch_models.py has left under MODELS; written.json, the same model in layers; and each again as
*-fixed.json, with nothing left to chance. A layer has the name of PyTorch's module, so weights can be matched.
"""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "graphs"))
from dtf_graph import Graph, Node, normal

LENGTH, BLOCKS, HEADS = 128, 6, 12
INIT = normal(0.02)


class Layers(Graph):
    def __init__(self, description: str, dropout_rate: float) -> None:
        super().__init__(description)
        self.dropout_rate = dropout_rate

    def dropout(self, name: str, x: Node) -> Node:
        return self.op(f"{name}/dropout", "Dropout", x, rate=self.dropout_rate) if self.dropout_rate else x

    def first_rows(self, name: str, count: int, rows: int, width: int) -> Node:
        """Of a table whose ids are the same in every example, so that nothing need be looked up."""
        table = self.variable(f"{name}/table", [rows, width], INIT)
        return self.op(name, "Slice", table, begin=[0, 0], size=[count, -1])

    def visible_keys(self) -> Node:
        return self.op("visible", "Greater", self.reshape("keys", self.tokens("mask"), [-1, 1, 1, LENGTH]), 0)

    def tokens(self, name: str) -> Node:
        return self.placeholder(name, [-1, LENGTH], "int64")

    def attend(self, name: str, projections: list[Node], width: int, mask: Node) -> Node:
        """Graph.attention between its projections, with dropout on the shares."""
        depth = width // HEADS
        queries, keys, values = (
            self.op(
                f"{name}/{role}/by_head",
                "Transpose",
                self.reshape(f"{name}/{role}/split", x, [-1, LENGTH, HEADS, depth]),
                perm=[0, 2, 1, 3],
            )
            for role, x in zip("qkv", projections, strict=True)
        )
        queries = self.op(f"{name}/scaled", "Mul", queries, 1 / math.sqrt(depth))
        scores = self.op(f"{name}/scores", "MatMul", queries, keys, transpose_b=True)
        shares = self.op(f"{name}/shares", "Softmax", self.op(f"{name}/masked", "Add", scores, mask))
        mixed = self.op(f"{name}/mixed", "MatMul", self.dropout(name, shares), values)
        by_position = self.op(f"{name}/by_position", "Transpose", mixed, perm=[0, 2, 1, 3])
        return self.reshape(name, by_position, [-1, LENGTH, width])

    def add_projected(self, name: str, x: Node, branch: Node) -> Node:
        assert x.width
        return self.op(f"{name}/residual", "Add", x, self.dropout(name, self.dense(name, branch, x.width, init=INIT)))


def bert(graph: Layers) -> None:
    width, epsilon = 384, 1e-12
    mask = graph.op("attention_mask", "Select", graph.visible_keys(), 0, -1e9)
    words = graph.embedding("bert.embeddings.word_embeddings", graph.tokens("ids"), 30522, width, INIT)
    places = graph.first_rows("bert.embeddings.position_embeddings", LENGTH, 512, width)
    segment = graph.first_rows("bert.embeddings.token_type_embeddings", 1, 2, width)
    x = graph.op("embedded", "Add", words, graph.op("places", "Add", places, segment))
    x = graph.dropout("embedded", graph.layer_norm("bert.embeddings.LayerNorm", x, epsilon))
    for block in (f"bert.encoder.layer.{number}" for number in range(BLOCKS)):
        own = f"{block}.attention.self"
        projections = [graph.dense(f"{own}.{role}", x, width, init=INIT) for role in ("query", "key", "value")]
        x = graph.add_projected(f"{block}.attention.output.dense", x, graph.attend(own, projections, width, mask))
        x = graph.layer_norm(f"{block}.attention.output.LayerNorm", x, epsilon)
        hidden = graph.dense(f"{block}.intermediate.dense", x, 4 * width, "Gelu", INIT)
        x = graph.add_projected(f"{block}.output.dense", x, hidden)
        x = graph.layer_norm(f"{block}.output.LayerNorm", x, epsilon)
    x = graph.reshape("first", graph.op("first/slice", "Slice", x, begin=[0, 0, 0], size=[-1, 1, -1]), [-1, width])
    x = graph.dropout("pooled", graph.dense("bert.pooler.dense", x, width, "Tanh", INIT))
    graph.softmax_loss("loss", graph.dense("classifier", x, 2, init=INIT), graph.placeholder("labels", [-1], "int64"))


def gpt2(graph: Layers) -> None:
    width, epsilon = 768, 1e-5
    x = graph.embedding("transformer.wte", graph.tokens("ids"), 50257, width, INIT)
    mask = graph.op("attention_mask", "Select", graph.visible_keys(), graph.causal_mask("causal", x), -1e9)
    x = graph.op("embedded", "Add", x, graph.first_rows("transformer.wpe", LENGTH, 1024, width))
    x = graph.dropout("embedded", x)
    for block in (f"transformer.h.{number}" for number in range(BLOCKS)):
        all_three = graph.dense(
            f"{block}.attn.c_attn", graph.layer_norm(f"{block}.ln_1", x, epsilon), 3 * width, init=INIT
        )
        parts = graph.op(f"{block}.attn/parts", "Split", all_three, num=3, axis=2)
        projections = [Node(f"{parts.name}:{port}") for port in range(3)]
        x = graph.add_projected(f"{block}.attn.c_proj", x, graph.attend(f"{block}.attn", projections, width, mask))
        hidden = graph.dense(f"{block}.mlp.c_fc", graph.layer_norm(f"{block}.ln_2", x, epsilon), 4 * width, init=INIT)
        x = graph.add_projected(
            f"{block}.mlp.c_proj", x, graph.op(f"{block}.mlp.act", "Gelu", hidden, approximate=True)
        )
    x = graph.layer_norm("transformer.ln_f", x, epsilon)
    logits = graph.op("logits", "MatMul", x, Node("transformer.wte/table"), transpose_b=True)
    graph.op("loss", "CrossEntropy", logits, graph.tokens("labels"), ignore=-100)


def resnet18(graph: Layers) -> None:
    def convolution(name: str, x: Node, filters: int, size: int, stride: int, activation: str | None) -> Node:
        # SAME would put a stride's odd cell of padding at the end, where PyTorch pads both sides alike.
        own, shape = f"{name}.convolution", [size, size, x.width or 0, filters]
        weights, paddings = graph.variable(f"{own}/weights", shape, "he_normal"), [[size // 2] * 2] * 2
        x = graph.op(own, "Conv2D", x, weights, width=filters, strides=[stride] * 2, paddings=paddings)
        x = graph.batch_norm(f"{name}.normalization", x, momentum=0.9)
        graph.nodes[x.name]["epsilon"] = 1e-5
        return graph.op(name, activation, x) if activation else x

    x = convolution("resnet.embedder.embedder", graph.placeholder("pixels", [-1, 224, 224, 3]), 64, 7, 2, "Relu")
    x = graph.op("pooled", "MaxPool", x, ksize=[3, 3], strides=[2, 2], paddings=[[1, 1], [1, 1]])
    for stage, filters in enumerate((64, 128, 256, 512)):
        for block in (f"resnet.encoder.stages.{stage}.layers.{number}" for number in range(2)):
            stride = 1 if filters == x.width else 2
            branch = convolution(f"{block}.layer.0", x, filters, 3, stride, "Relu")
            branch = convolution(f"{block}.layer.1", branch, filters, 3, 1, None)
            x = x if stride == 1 else convolution(f"{block}.shortcut", x, filters, 1, stride, None)
            x = graph.op(block, "Relu", graph.op(f"{block}/sum", "Add", x, branch))
    logits = graph.dense("classifier.1", graph.op("features", "Mean", x, axis=[1, 2]), 1000)
    graph.softmax_loss("loss", logits, graph.placeholder("labels", [-1], "int64"))


class Model(NamedTuple):
    description: str
    build: Callable[[Layers], None]
    batch_size: int
    optimizer: dict[str, Any]


ADAMW = {"type": "adamw", "learning_rate": 1e-5, "weight_decay": 0.01}
MODELS = {
    "bert": Model("A BERT of MiniLM's size that sorts texts into two classes.", bert, 16, ADAMW),
    "gpt2": Model("A GPT-2 of six blocks that predicts the next token.", gpt2, 4, ADAMW),
    "resnet18": Model("ResNet-18.", resnet18, 16, {"type": "momentum", "learning_rate": 1e-3, "momentum": 0.9}),
}


def write(model: Model, folder: Path, files: Path) -> None:
    for suffix, dropout_rate in ("", 0.1), ("-fixed", 0):
        graph = Layers(model.description, dropout_rate)
        model.build(graph)
        train = {"loss": "loss", "optimizer": model.optimizer, "batch_size": model.batch_size, "steps": 100}
        train |= {"shuffle": False} if suffix else {}
        data = {name: str(files / f"{name}.npy") for name, node in graph.nodes.items() if node["op"] == "Placeholder"}
        imported = {"model": str(files / f"model{suffix}.onnx"), "data": {"train": data}, "train": train}
        (folder / f"imported{suffix}.json").write_text(json.dumps(imported))
        if "pixels" in data:
            data["pixels"] = str(files / "pixels-channels-last.npy")
        graph.write(folder / f"written{suffix}.json", data={"train": data}, train=train)


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[1] not in MODELS:
        sys.exit(__doc__)
    write(MODELS[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3]).resolve() / sys.argv[1])
