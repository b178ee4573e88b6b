"""The least that a step must do, from its graph file alone."""

import json
import math
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path

from .arrays import read_npy_int64
from .bench import Json

Shape = tuple[int, ...]
FLOAT, ID = 4, 8  # bytes
SLOTS = {"sgd": 0, "momentum": 1, "adagrad": 1, "adam": 2}


@dataclass(frozen=True)
class Cost:
    operations: float  # of products and convolutions, forward and backward
    message: float  # bytes of one gradient, or of the parameters that it needs
    sent: float  # bytes, by all tasks
    updated: float  # bytes that the optimizer reads and writes
    held: float  # bytes among which it does that


def broadcast(*shapes: Shape) -> Shape:
    return tuple(max(lengths) for lengths in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1))[::-1]


def slide(a: Json, x: Shape, window: Shape, strides: Shape, depth: int) -> Shape:
    lost = (0, 0) if a.get("padding") == "SAME" else (window[0] - 1, window[1] - 1)
    return (x[0], *(math.ceil((x[1 + i] - lost[i]) / strides[i]) for i in range(2)), depth)


def named_sizes(graph: Json) -> dict[str, int]:
    """In training. The timed graphs name only an axis that is a window of bytes."""
    sizes = {"batch": graph["train"].get("batch_size", 1)}
    for a in graph["nodes"]:
        if a["op"] == "Placeholder":
            sizes |= {n: graph["data"]["train"][a["name"]]["window"] for n in a["shape"] if isinstance(n, str)}
    return sizes


def evaluated(size: int | str, sizes: dict[str, int]) -> int:
    """A number, a name, or a product such as "4*length"."""
    factors = [factor.strip() for factor in str(size).split("*")]
    return math.prod(sizes[factor] if factor in sizes else int(factor) for factor in factors)


def infer(a: Json, xs: list[Shape], sizes: dict[str, int]) -> Shape:
    """Knows the ops of the timed graphs. Any other is taken to work element by element."""
    match a["op"]:
        case "Placeholder" | "Variable":
            return tuple(sizes["batch"] if n == -1 else evaluated(n, sizes) for n in a["shape"])
        case "Const":
            return tuple(a.get("shape", [len(a["value"])] if isinstance(a["value"], list) else []))
        case "MatMul":
            rows, columns = xs[0][-1 if a.get("transpose_a") else -2], xs[1][-2 if a.get("transpose_b") else -1]
            return (*broadcast(xs[0][:-2], xs[1][:-2]), rows, columns)
        case "Conv2D":
            return slide(a, xs[0], xs[1], a.get("strides", (1, 1)), xs[1][3])
        case "MaxPool" | "AvgPool":
            return slide(a, xs[0], a["ksize"], a.get("strides", a["ksize"]), xs[0][3])
        case "Reshape":
            shape = [evaluated(n, sizes) for n in a["shape"]]
            return tuple(math.prod(xs[0]) // -math.prod(shape) if n < 0 else n for n in shape)
        case "Range":
            return (xs[0][a["axis"]],)
        case "Transpose":
            return tuple(xs[0][axis] for axis in a["perm"])
        case "Pad":
            return tuple(n + sum(added) for n, added in zip(xs[0], a["paddings"], strict=True))
        case "RandomCrop":
            return (xs[0][0], *a["size"], xs[0][3])
        case "EmbeddingLookup":
            return (*xs[1], *xs[0][1:])
        case "Mean" if "axis" in a:
            return tuple(n for axis, n in enumerate(xs[0]) if axis not in a["axis"])
        case "Mean" | "L2Loss":
            return ()
        case "SparseSoftmaxCrossEntropy":
            return xs[1]
    return broadcast(*xs)


def operations(graph: Json) -> float:
    """A product is done once forward, and once more for each of its inputs that takes a gradient."""
    nodes = {node["name"]: node for node in graph["nodes"]}
    sizes, total = named_sizes(graph), 0

    @cache
    def visit(name: str | float) -> tuple[Shape, bool]:
        nonlocal total
        if not isinstance(name, str):
            return (), False
        a = nodes[name]
        inputs = [visit(source) for source in a.get("inputs", [])]
        xs, gradients = [shape for shape, _ in inputs], sum(trained for _, trained in inputs)
        shape = infer(a, xs, sizes)
        if a["op"] in ("MatMul", "Conv2D"):
            terms = math.prod(xs[1][:3]) if a["op"] == "Conv2D" else xs[0][-2 if a.get("transpose_a") else -1]
            total += 2 * math.prod(shape) * terms * (1 + gradients)
        return shape, gradients > 0 or (a["op"] == "Variable" and a.get("trainable", True))

    visit(graph["train"]["loss"])
    return total


def rows_a_batch(graph: Json, data: Path) -> dict[str, int]:
    """For each table whose ids come from a .npy file, how many distinct rows its first batch names."""
    nodes, rows = {node["name"]: node for node in graph["nodes"]}, {}
    for table, ids in (node["inputs"] for node in graph["nodes"] if node["op"] == "EmbeddingLookup"):
        if str(source := graph["data"]["train"][ids]).endswith(".npy"):
            count = graph["train"]["batch_size"] * math.prod(nodes[ids]["shape"][1:])
            rows[table] = len(set(read_npy_int64(data / source)[:count]))
    return rows


def step_cost(path: Path, data: Path, mode: str, workers: int) -> Cost:
    """With no workers, of one process."""
    graph = json.loads(path.read_text())
    shapes = {a["name"]: a["shape"] for a in graph["nodes"] if a["op"] == "Variable" and a.get("trainable", True)}
    rows = rows_a_batch(graph, data)
    model = FLOAT * sum(map(math.prod, shapes.values()))
    touched = FLOAT * sum(rows.get(name, shape[0]) * math.prod(shape[1:]) for name, shape in shapes.items())
    copies = 1 + SLOTS[graph["train"]["optimizer"]["type"]]
    gradients = 1 if mode == "async" else max(workers, 1)
    travelling = 0 if not workers else workers - 1 if mode == "allreduce" else gradients
    sent = travelling * (2 * touched + ID * sum(rows.values()))
    return Cost(operations(graph), touched, sent, touched * (gradients + 2 * copies), model * copies + touched)
