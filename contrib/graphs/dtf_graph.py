"""Builds dtf's graph files from layers. It needs nothing but Python 3.10.

    graph = Graph("Logistic regression.")
    pixels = graph.placeholder("pixels", [-1, 784])
    labels = graph.placeholder("labels", [-1], "int64")
    loss = graph.softmax_loss("loss", graph.dense("logits", pixels, 10), labels)
    graph.write("graph.json", data=..., train={"loss": loss, ...})

A layer's result is the node NAME, and whatever else it adds is NAME/SOMETHING, so that an optimizer's "variables"
can pick a layer with the glob NAME/*. Shapes are left for dtf to check: `dtf-inspect placement graph.json`.
A size is a number, or a name that the data gives its value: a placeholder of [-1, "length"] takes any length.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

LINE_WIDTH = 120

Init = str | dict[str, Any]
Size = int | str  # a Reshape's may also be a product, such as "batch*length"


@dataclass(frozen=True)
class Node:
    """A node's output. `width` is the size of its last axis, from which a layer sizes its variables."""

    name: str
    width: int | None = None


def normal(stddev: float) -> Init:
    return {"type": "normal", "stddev": stddev}


def cosine(initial: float, steps: int, warmup_steps: int = 0) -> dict[str, Any]:
    """A learning rate that falls to 0 over `steps`."""
    return {"schedule": "cosine", "initial": initial, "decay_steps": steps, "warmup_steps": warmup_steps}


class Graph:
    def __init__(self, description: str) -> None:
        self.description = description
        self.nodes: dict[str, dict[str, Any]] = {}

    # --- Single nodes

    def op(self, name: str, op: str, *inputs: Node | float, width: int | None = None, **attributes: Any) -> Node:
        """Any op. Give `width` if the last axis is not the first input's. An attribute that is None is left out."""
        if name in self.nodes:
            raise ValueError(f'there is already a node named "{name}"')
        fields = {"name": name, "op": op, "inputs": list(inputs) or None, **attributes}
        self.nodes[name] = {key: value for key, value in fields.items() if value is not None}
        return Node(name, width or next((x.width for x in inputs if isinstance(x, Node)), None))

    def placeholder(self, name: str, shape: Sequence[Size], dtype: str | None = None) -> Node:
        return self.op(name, "Placeholder", width=_last(shape), dtype=dtype, shape=list(shape))

    def variable(self, name: str, shape: Sequence[int], init: Init | None = None, **attributes: Any) -> Node:
        return self.op(name, "Variable", width=_last(shape), shape=list(shape), init=init, **attributes)

    def reshape(self, name: str, x: Node, shape: Sequence[Size]) -> Node:
        self.op(name, "Reshape", x, shape=list(shape))
        return Node(name, _last(shape))

    # --- Layers. An activation is the name of an op, such as "Relu".

    def dense(
        self, name: str, x: Node, units: int, activation: str | None = None, init: Init = "glorot_uniform"
    ) -> Node:
        """Acts on the last axis, whatever the rank."""
        weights = self.variable(f"{name}/weights", [_width(x), units], init)
        return self._add_bias(name, self.op(f"{name}/product", "MatMul", x, weights, width=units), activation)

    def conv2d(
        self,
        name: str,
        x: Node,
        filters: int,
        size: int,
        activation: str | None = None,
        *,
        stride: int = 1,
        padding: str = "SAME",
        bias: bool = True,
        init: Init = "glorot_uniform",
    ) -> Node:
        weights = self.variable(f"{name}/weights", [size, size, _width(x), filters], init)
        strides = [stride, stride] if stride != 1 else None
        product_name = f"{name}/product" if bias or activation else name
        product = self.op(product_name, "Conv2D", x, weights, width=filters, strides=strides, padding=padding)
        return self._add_bias(name, product, activation) if bias else self._activate(name, product, activation)

    def batch_norm(self, name: str, x: Node, activation: str | None = None, momentum: float | None = None) -> Node:
        learned = self._scale_and_offset(name, x)
        mean = self.variable(f"{name}/moving_mean", [_width(x)], trainable=False)
        variance = self.variable(f"{name}/moving_variance", [_width(x)], "ones", trainable=False)
        normalized_name = f"{name}/normalized" if activation else name
        normalized = self.op(normalized_name, "BatchNorm", x, *learned, mean, variance, momentum=momentum)
        return self._activate(name, normalized, activation)

    def layer_norm(self, name: str, x: Node, epsilon: float | None = None) -> Node:
        return self.op(name, "LayerNorm", x, *self._scale_and_offset(name, x), epsilon=epsilon)

    def embedding(
        self, name: str, ids: Node, rows: int, width: int, init: Init | None = None, partitions: int | None = None
    ) -> Node:
        """Adds a last axis of `width`. Rows start at a length of about 1, unless `init` is given."""
        init = init or normal(round(1 / math.sqrt(width), 6))
        table = self.variable(f"{name}/table", [rows, width], init, partitions=partitions)
        return self.op(name, "EmbeddingLookup", table, ids)

    def causal_mask(self, name: str, x: Node, slopes: Sequence[float] = ()) -> Node:
        """For `attention` along axis 1 of x: a position sees itself and those before it.

        With a slope for each head, a score also falls by that much for each position between the two (ALiBi). That
        tells the order at any length, without a table of positions.
        """
        places = self.op(f"{name}/places", "Range", x, axis=1)
        keys = self.op(f"{name}/keys", "Cast", places, dtype="float32")
        ahead = self.op(f"{name}/ahead", "Sub", keys, self.reshape(f"{name}/queries", keys, [-1, 1]))
        bias: Node | float = 0
        if slopes:
            by_head = self.op(f"{name}/slopes", "Const", value=list(slopes), shape=[len(slopes), 1, 1])
            bias = self.op(f"{name}/bias", "Mul", ahead, by_head)
        self.op(name, "Select", self.op(f"{name}/future", "Greater", ahead, 0), -1e9, bias)
        return Node(name)

    def attention(self, name: str, x: Node, length: Size, heads: int, mask: Node | None = None) -> Node:
        """Multi-head self-attention on [batch, length, width]. `mask` is added to each [heads, length, length]."""
        width = _width(x)
        if width % heads:
            raise ValueError(f'"{name}": a width of {width} cannot be split among {heads} heads')
        depth = width // heads

        def by_head(role: str) -> Node:
            projected = self.dense(f"{name}/{role}", x, width)
            split = self.reshape(f"{name}/{role}/split", projected, [-1, length, heads, depth])
            return self.op(f"{name}/{role}/by_head", "Transpose", split, perm=[0, 2, 1, 3])

        queries = self.op(f"{name}/query/scaled", "Mul", by_head("query"), round(1 / math.sqrt(depth), 9))
        scores = self.op(f"{name}/scores", "MatMul", queries, by_head("key"), transpose_b=True)
        if mask:
            scores = self.op(f"{name}/masked", "Add", scores, mask)
        shares = self.op(f"{name}/shares", "Softmax", scores)
        mixed = self.op(f"{name}/mixed", "MatMul", shares, by_head("value"), width=depth)
        by_position = self.op(f"{name}/by_position", "Transpose", mixed, perm=[0, 2, 1, 3])
        return self.dense(name, self.reshape(f"{name}/joined", by_position, [-1, length, width]), width)

    def _scale_and_offset(self, name: str, x: Node) -> tuple[Node, Node]:
        return self.variable(f"{name}/scale", [_width(x)], "ones"), self.variable(f"{name}/offset", [_width(x)])

    def _add_bias(self, name: str, x: Node, activation: str | None) -> Node:
        bias = self.variable(f"{name}/bias", [_width(x)])
        return self._activate(name, self.op(f"{name}/sum" if activation else name, "BiasAdd", x, bias), activation)

    def _activate(self, name: str, x: Node, activation: str | None) -> Node:
        return self.op(name, activation, x) if activation else x

    # --- Losses and metrics, each a mean over the batch

    def mean(self, name: str, x: Node) -> Node:
        self.op(name, "Mean", x)
        return Node(name)

    def softmax_loss(self, name: str, logits: Node, classes: Node) -> Node:
        return self.mean(name, self.op(f"{name}/each", "SparseSoftmaxCrossEntropy", logits, classes))

    def sigmoid_loss(self, name: str, logits: Node, labels: Node) -> Node:
        return self.mean(name, self.op(f"{name}/each", "SigmoidCrossEntropy", logits, labels))

    def accuracy(self, name: str, logits: Node, classes: Node) -> Node:
        """`classes` is int64, as ArgMax's result is."""
        guess = self.op(f"{name}/guess", "ArgMax", logits)
        hit = self.op(f"{name}/hit", "Equal", guess, classes)
        return self.mean(name, self.op(f"{name}/each", "Cast", hit, dtype="float32"))

    # --- The file

    def write(self, path: str | Path, **sections: Any) -> None:
        """`sections` are the file's data, train, eval, fetch and config. A Node in them stands for its name."""
        nodes = ",\n".join(f"    {_one_line(node)}" for node in self.nodes.values())
        members = [
            _member("description", self.description, 1),
            f'  "nodes": [\n{nodes}\n  ]',
            *(_member(key, value, 1) for key, value in sections.items()),
        ]
        Path(path).write_text("{\n" + ",\n".join(members) + "\n}\n", encoding="utf-8")


def _last(shape: Sequence[Size]) -> int | None:
    return shape[-1] if shape and isinstance(shape[-1], int) and shape[-1] > 0 else None


def _width(x: Node) -> int:
    if x.width is None:
        raise ValueError(f'the size of the last axis of "{x.name}" is not known: give that node a width')
    return x.width


def _name_of(value: object) -> str:
    if not isinstance(value, Node):
        raise TypeError(f"a graph file cannot hold {value!r}")
    return value.name


def _one_line(value: Any) -> str:
    return json.dumps(value, default=_name_of, allow_nan=False)


def _member(key: str | None, value: Any, depth: int) -> str:
    """An object's member or a list's item, on one line if it fits."""
    indent = "  " * depth
    start = indent if key is None else f"{indent}{_one_line(key)}: "
    line = start + _one_line(value)
    if len(line) < LINE_WIDTH or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        opening, closing, parts = "{", "}", [_member(name, item, depth + 1) for name, item in value.items()]
    else:
        opening, closing, parts = "[", "]", [_member(None, item, depth + 1) for item in value]
    return f"{start}{opening}\n" + ",\n".join(parts) + f"\n{indent}{closing}"
