"""Small seeded graphs where ONNX and its runtimes are most likely to differ from dtf. onnx_export.py runs them.

They have what the random graphs of test/system have little of: windows over images of named sizes, arithmetic in every
dtype, infinities, and rows without steps. Each comes with two sets of inputs, and all its nodes are outputs.
"""

import random
from itertools import pairwise
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


class Corner:
    def __init__(self, seed: int) -> None:
        self.draw, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes: list[dict[str, Any]] = []
        self.feeds: list[Arrays] = [{}, {}]
        self.sizes = [{-1: batch, "height": self.between(9, 14), "width": self.between(9, 14)} for batch in (1, 3)]
        self.outputs: list[str] = []

    def pick(self, *choices: Any) -> Any:
        return self.draw.choice(choices)

    def between(self, low: int, high: int) -> int:
        return self.draw.randint(low, high)

    def pair(self, low: int, high: int) -> list[int]:
        return [self.between(low, high), self.between(low, high)]

    def add(self, op: str, *inputs: str | float, ports: int = 1, **attributes: Any) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append({"name": name, "op": op, "inputs": list(inputs), **attributes})
        self.outputs += [name, *(f"{name}:{port}" for port in range(1, ports))]
        return name

    def fed(self, shape: list[int | str], dtype: str = "float32", among: Any = None) -> str:
        name = self.add("Placeholder", shape=shape, dtype=dtype)
        for feeds, sizes in zip(self.feeds, self.sizes, strict=True):
            dims = [sizes.get(size, size) for size in shape]
            values = self.numbers.normal(size=dims) if among is None else self.numbers.choice(among, dims)
            feeds[name] = np.asarray(values).astype(dtype)
        return name

    def variable(self, *shape: int) -> str:
        return self.add("Variable", shape=shape, init={"type": "normal", "stddev": 0.5})

    def shuffled(self, shape: list[int | str], dtype: str = "float32", among: Any = None) -> str:
        """A value of this shape, which the file holds with its axes in another order."""
        order = [0, *self.draw.sample(range(1, len(shape)), len(shape) - 1)]
        x = self.fed([shape[axis] for axis in order], dtype, among)
        return self.add("Transpose", x, perm=[order.index(axis) for axis in range(len(shape))])

    def padding(self, most: list[int]) -> dict[str, Any]:
        explicit = {"paddings": [self.pair(0, cells) for cells in most]}
        return self.pick({}, {"padding": "SAME"}, {"padding": "SAME_LOWER"}, explicit, explicit)

    def windows(self) -> None:
        x = self.shuffled([-1, self.pick("height", 10, 11), self.pick("width", 9, 12), 4])
        for op in "MaxPool", "AvgPool":
            size, dilations = self.pair(1, 3), self.pair(1, 3) if op == "MaxPool" else [1, 1]
            options = self.padding([(cells - 1) * gap for cells, gap in zip(size, dilations, strict=True)])
            options |= {"dilations": dilations} if op == "MaxPool" else {"count_padding": self.pick(False, True)}
            options |= {} if "padding" in options else {"ceil_mode": self.pick(False, True)}
            self.add(op, x, ksize=size, strides=self.pair(1, 4), **options)
        for op in "Conv2D", "Conv2DTranspose":
            size, groups, strides = self.pair(1, 3), self.pick(1, 2, 4), self.pair(1, 4)
            options = self.padding([3, 3]) | {"dilations": self.pick([1, 1], self.pair(1, 3)), "groups": groups}
            if op == "Conv2DTranspose":
                options["output_padding"] = [self.between(0, stride - 1) for stride in strides]
            layout = self.pick("HWIO", "OIHW")
            weights = self.variable(*([*size, 4 // groups, 4] if layout == "HWIO" else [4, 4 // groups, *size]))
            y = self.add(op, x, weights, strides=strides, filter_layout=layout, **options)
            if self.pick(False, True):
                self.outputs.pop()
                self.add("BiasAdd", y, self.variable(4))
        self.add("RandomCrop", x, size=self.pair(1, 9))

    def dtypes(self) -> None:
        dtype = self.pick("int32", "int64", "uint8", "float32")
        values, shape = range(0, 256, 15) if dtype == "uint8" else range(-9, 10), [-1, "height", 1, 3]
        x, y = self.shuffled(shape, dtype, values), self.shuffled(shape, dtype, values)
        for op in "Neg", "Abs", "Square", "Relu", "Sign":
            self.add(op, x)
        for op in "Add", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference", "AddN", "Equal", "Greater", "Less":
            self.add(op, x, y)
        for op in "FloorDiv", "Mod":
            self.add(op, x, self.fed([3], dtype, [value for value in values if value]))
        self.add("Pow", x, self.fed([3], dtype, range(4)))
        self.add("MatMul", x, y, transpose_a=True)
        for op in "Sum", "Mean", "Max", "Min":
            self.add(op, x, axis=self.draw.sample(range(4), self.between(0, 4)), keepdims=self.pick(False, True))
        self.add("Prod", x, axis=self.pick(2, 3))
        self.add("ArgMax", x, axis=self.between(-4, 3))
        self.add(
            "CumSum", x, axis=self.between(-4, 3), exclusive=self.pick(False, True), reverse=self.pick(False, True)
        )
        self.add("TopK", x, k=2, smallest=self.pick(False, True), ports=2)
        places, flags = self.shuffled(shape, "int32", range(-3, 3)), self.shuffled(shape, "bool", [0, 1])
        self.add("ScatterAlong", x, places, y, axis=3, reduction=self.pick("none", "add", "mul", "max", "min"))
        self.add("OneHot", places, depth=2)
        for op in "And", "Or", "NotEqual":
            self.add(op, flags, self.add("Less", x, y))
        for value in x, flags:
            self.add("TakeAlong", value, places, axis=self.pick(1, -1))
            self.add(
                "Select",
                self.shuffled(shape, "bool", [0, 1]),
                value,
                self.add("Cast", y, dtype=dtype if value == x else "bool"),
            )
            self.add("Pad", value, paddings=[self.pair(0, 1) for _ in shape])
            self.add("Broadcast", value, shape=[2, 1, "height", 2, 1])
            self.add("Cast", value, dtype=self.pick("float32", "int32", "int64", "uint8", "bool"))

    def extremes(self) -> None:
        x = self.fed([-1, 40], among=[-np.inf, np.inf, np.nan, -300.5, 300.5, -2.5, -0.5, 0, 1e-6, 0.019, 0.021, 3.5])
        finite = self.add("Select", self.add("IsInf", x), 7, x)
        self.add("Cast", x, dtype="uint8")
        self.add("Cast", finite, dtype=self.pick("int32", "int64"))
        for op in "Round", "Floor", "Softplus", "Tanh", "Erf", "Atan":
            self.add(op, x)
        for op in "Log1p", "Expm1":
            self.add("Div", self.add(op, finite), finite)
        self.add("Gelu", finite, approximate=self.pick(False, True))
        logits = self.shuffled([-1, 6, 3], among=[-np.inf, -np.inf, -1, 2, 40])
        labels = self.add("Cast", self.add("Greater", logits, 0), dtype="float32")
        self.add("Softmax", logits, masked=True)
        self.add("SigmoidCrossEntropy", logits, labels)
        self.add("SoftmaxCrossEntropy", logits, labels)
        self.add("AUC", self.fed([-1, 9], among=[-1, 0, 0.5, 2]), self.fed([-1, 9], "bool", [0, 1]))
        many = self.add("Const", value=0.1, shape=[2000, 1000])
        self.outputs.pop()
        self.add(self.pick("Sum", "L2Loss"), many)
        names = self.add("Const", value=["one", "", "três"], dtype="string")
        self.add("EmbeddingLookup", names, self.fed([-1], "uint8", range(3)))

    def recurrences(self) -> None:
        op, gates, states = self.pick(("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1))
        inputs = [self.shuffled([-1, "height", 2]), self.variable(3 * gates, 2), self.variable(3 * gates, 3)]
        inputs += [self.variable(6 * gates), *(self.fed([-1, 3]) for _ in range(self.between(0, states)))]
        inputs += self.pick([], [self.fed([-1], self.pick("int32", "int64"), [0, 1, 5, 9])])
        options = {"LSTM": {}, "GRU": {"linear_before_reset": self.pick(False, True)}}
        own = options.get(op, {"activation": self.pick("tanh", "relu")})
        self.add(op, *inputs, ports=1 + states, reverse=self.pick(False, True), **own)

    def reshapes(self) -> None:
        factors: list[int | str] = [self.pick(1, 2, 3) for _ in range(4)]
        factors.insert(self.between(0, 4), "height")
        factors.insert(self.between(0, 5), "width")
        x = self.shuffled([-1, *factors])
        factors.insert(0, "batch")
        for _ in range(4):
            cuts = [0, *sorted(self.draw.choices(range(8), k=self.between(0, 5))), 7]
            groups = [factors[start:end] or [1] for start, end in pairwise(cuts)]
            shape: list[int | str] = ["*".join(map(str, group)) for group in groups]
            if self.pick(False, True):
                shape[self.between(0, len(shape) - 1)] = -1
            x = self.add("Tanh", self.add("Reshape", x, shape=shape))


def make_corner(seed: int) -> tuple[dict[str, Any], list[Arrays]]:
    corner = Corner(seed)
    kinds = corner.windows, corner.dtypes, corner.windows, corner.recurrences, corner.reshapes, corner.extremes
    kinds[seed % len(kinds)]()
    return {"nodes": corner.nodes, "outputs": corner.outputs}, corner.feeds
