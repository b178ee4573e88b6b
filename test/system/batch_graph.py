"""Random graphs that do all they can with the batch axis, and their data. whole_batch.py runs them.

A graph grows by moves, each of which makes a new value from earlier ones. Each value is then boiled down to a scalar
that is reported, and most of those are in the loss.

Two runs differ in the order of their sums, and that must not grow into more than rounding. So values stay near 1,
and an op that jumps (a comparison, ArgMax, Cast, AUC) is given only multiples of 1/4, whose sums are exact, or those
plus a trained value that is too small to reach the jump. An op with a kink (Relu, Max) takes any value: all variables
start at random, so a tie there holds whatever the variables are, and both of its sides have the same gradient.
"""

import enum
import math
import random
from typing import Any, NamedTuple

STEPS = 2
MOST_ELEMENTS = 1000
CLASSES = 5


class Trait(enum.Flag):
    """What evaluation may expect of a value. A node has the traits of all its inputs."""

    NONE = 0
    PAIRS = enum.auto()  # it depends on which examples share a batch, or on their places in it
    FIXED = enum.auto()  # it needs training's sizes, or assigns
    NEEDS_BOTH = enum.auto()  # it is NaN unless the mask has both a 0 and a 1


class Dim(NamedTuple):
    """A factor times some named sizes. The name "part" is 1, and marks a number that was made from a named size."""

    factor: int
    names: tuple[str, ...] = ()

    def times(self, other: "Dim") -> "Dim":
        return Dim(self.factor * other.factor, tuple(sorted(self.names + other.names)))

    def has_examples(self) -> bool:
        return "batch" in self.names or "part" in self.names

    def written(self) -> int | str:
        names = [name for name in self.names if name != "part"]
        return "*".join([str(self.factor)] * (self.factor > 1) + names) if names else self.factor


ONE, BATCH, LENGTH = Dim(1), Dim(1, ("batch",)), Dim(1, ("length",))
Shape = tuple[Dim, ...]


class Value(NamedTuple):
    name: str
    shape: Shape
    traits: Trait = Trait.NONE

    @property
    def rank(self) -> int:
        return len(self.shape)


class UnfitError(Exception):
    """The move does not suit the value that it was given."""


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def replaced(shape: Shape, axis: int, *dims: Dim) -> Shape:
    return (*shape[:axis], *dims, *shape[axis + 1 :])


def nested(sizes: list[int], element: Any) -> Any:
    return [nested(sizes[1:], element) for _ in range(sizes[0])] if sizes else element()


def static(*sizes: int) -> Shape:
    return tuple(Dim(size) for size in sizes)


class Builder:
    """Nodes, with their shapes and traits."""

    def __init__(self, draw: random.Random, sizes: dict[str, int]) -> None:
        self.draw, self.sizes = draw, sizes | {"part": 1}
        self.nodes: list[dict[str, Any]] = []

    def chance(self, share: float) -> bool:
        return self.draw.random() < share

    def pick(self, *choices: Any) -> Any:
        return self.draw.choice(choices)

    def size(self, *dims: Dim) -> int:
        return math.prod(dim.factor * math.prod(self.sizes[name] for name in dim.names) for dim in dims)

    def add(self, op: str, *inputs: Value | float, gives: Shape | None = None, trait=Trait.NONE, **attributes) -> Value:
        """Without `gives`, the inputs broadcast."""
        values = [x for x in inputs if isinstance(x, Value)]
        if gives is None:
            rank = max((x.rank for x in values), default=0)
            columns = zip(*((ONE,) * (rank - x.rank) + x.shape for x in values), strict=True)
            gives = tuple(next((dim for dim in column if dim != ONE), ONE) for column in columns)
        need(self.size(*gives) <= MOST_ELEMENTS and len(gives) <= 5)
        for x in values:
            trait |= x.traits
        if sum(dim.names.count("batch") for dim in gives) > 1:
            trait |= Trait.PAIRS
        name = f"{op.lower()}{len(self.nodes)}"
        sources = {"inputs": [x.name if isinstance(x, Value) else x for x in inputs]} if inputs else {}
        self.nodes.append({"name": name, "op": op, **sources, **attributes})
        return Value(name, gives, trait)

    def numbers(self, shape: Shape, low: float, high: float) -> Any:
        return nested([self.size(dim) for dim in shape], lambda: round(self.draw.uniform(low, high), 4))

    def variable(self, *shape: Dim, low: float = -1, high: float = 1, **attributes: Any) -> Value:
        init = {"type": "constant", "value": self.numbers(shape, low, high)}
        trait = Trait.FIXED if any(dim.names for dim in shape) else Trait.NONE
        sizes = [self.size(dim) for dim in shape]
        return self.add("Variable", gives=shape, trait=trait, shape=sizes, init=init, **attributes)

    def cast(self, x: Value, dtype: str = "float32") -> Value:
        return self.add("Cast", x, dtype=dtype)

    def shrunk(self, x: Value, terms: int) -> Value:
        """A sum of so many terms, brought back near 1."""
        return self.add("Mul", x, round(terms**-0.75, 3))

    def positive(self, x: Value) -> Value:
        return self.add("Add", self.add("Tanh", x), 1.5)

    def axis(self, x: Value) -> int:
        """Mostly one that holds examples."""
        need(x.rank)
        return self.draw.choices(range(x.rank), [5 if dim.has_examples() else 1 for dim in x.shape])[0]

    def either_end(self, x: Value, axis: int) -> int:
        return self.pick(axis, axis - x.rank)

    def transposed(self, x: Value, order: list[int]) -> Value:
        if order == sorted(order):
            return x
        attributes = {} if order == sorted(order, reverse=True) and self.chance(0.5) else {"perm": order}
        return self.add("Transpose", x, gives=tuple(x.shape[axis] for axis in order), **attributes)

    def moved(self, x: Value, axis: int, place: int) -> Value:
        order = [other for other in range(x.rank) if other != axis]
        order.insert(place % x.rank, axis)
        return self.transposed(x, order)

    def reshaped(self, x: Value, *shape: Dim, trait=Trait.NONE) -> Value:
        need(all(len(set(dim.names)) == len(dim.names) for dim in shape))
        written = [dim.written() for dim in shape]
        if shape and self.chance(0.5):
            written[self.axis(Value("", shape))] = -1
        return self.add("Reshape", x, gives=shape, trait=trait, shape=written)

    def reduced(self, op: str, x: Value, axes: list[int], keep: bool = False) -> Value:
        if not axes:
            return x
        shape = tuple(ONE if axis in axes else dim for axis, dim in enumerate(x.shape) if keep or axis not in axes)
        attributes: dict[str, Any] = {"keepdims": True} if keep else {}
        if len(axes) < x.rank or self.chance(0.3):
            written = [self.either_end(x, axis) for axis in axes]
            attributes["axis"] = written[0] if len(axes) == 1 and self.chance(0.5) else written
        return self.add(op, x, gives=shape, **attributes)

    def total(self, op: str, x: Value) -> Value:
        return self.reduced(op, x, list(range(x.rank)))

    def fitted(self, x: Value, shape: Shape, op: str = "Mean") -> Value:
        """x, made to broadcast to a shape: the axes that it lacks are reduced, and the others lined up."""
        places: dict[int, int] = {}
        for axis, dim in enumerate(x.shape):
            if free := [place for place, other in enumerate(shape) if other == dim and place not in places.values()]:
                places[axis] = self.pick(*free)
        x = self.reduced(op, x, [axis for axis in range(x.rank) if axis not in places])
        taken = list(places.values())
        x = self.transposed(x, sorted(range(x.rank), key=taken.__getitem__))
        lined_up = tuple(dim if place in taken else ONE for place, dim in enumerate(shape))
        # Inputs of different rank may not make batch x batch.
        is_plain = sum(dim.has_examples() for dim in shape) < 2 or not taken
        if x.shape == lined_up or (is_plain and x.shape == lined_up[min(taken, default=len(shape)) :]):
            return x
        return self.reshaped(x, *lined_up)

    def as_matrix(self, x: Value, axis: int) -> Value:
        """That axis, by all the others."""
        x = self.moved(x, axis, 0)
        while x.rank > 2:
            x = self.merged(x, 1)
        return x if x.rank == 2 else self.reshaped(x, *x.shape, ONE)

    def merged(self, x: Value, axis: int) -> Value:
        outer, inner = x.shape[axis : axis + 2]
        return self.reshaped(x, *x.shape[:axis], outer.times(inner), *x.shape[axis + 2 :])

    def counted(self, x: Value, axis: int, count: int) -> tuple[Shape, Trait]:
        """The shape and trait of x with so many elements along an axis."""
        dim = x.shape[axis]
        shape = replaced(x.shape, axis, Dim(count, ("part",) if dim.has_examples() else ()))
        return shape, Trait.FIXED if dim.names else Trait.NONE

    def sliced(self, x: Value, axis: int, begin: int, size: int) -> Value:
        shape, trait = self.counted(x, axis, self.size(x.shape[axis]) - begin if size < 0 else size)
        begins, sizes = [0] * x.rank, [-1] * x.rank
        begins[axis], sizes[axis] = begin, size
        return self.add("Slice", x, gives=shape, trait=trait, begin=begins, size=sizes)

    def padded(self, x: Value, axis: int, before: int, after: int) -> Value:
        shape, trait = self.counted(x, axis, self.size(x.shape[axis]) + before + after)
        paddings = [[before, after] if other == axis else [0, 0] for other in range(x.rank)]
        return self.add("Pad", x, gives=shape, trait=trait, paddings=paddings)

    def places(self, x: Value, axis: int) -> Value:
        trait = Trait.PAIRS if x.shape[axis].has_examples() else Trait.NONE
        return self.add("Range", x, gives=(x.shape[axis],), trait=trait, axis=self.either_end(x, axis))


def crossing(dim: Dim) -> Trait:
    return Trait.PAIRS if dim.has_examples() else Trait.NONE


MOVES = []


def move(method):
    MOVES.append(method)
    return method


class Tangle(Builder):
    """The moves. Each takes a float32 value near 1, and gives another. Those in REARRANGEMENTS take any dtype."""

    def __init__(self, draw: random.Random, sizes: dict[str, int]) -> None:
        super().__init__(draw, sizes)
        self.features = self.placeholder("features", "float32", Dim(self.pick(2, 3, 4, 6)))
        self.tokens = self.placeholder("tokens", "int32", LENGTH)
        self.images = self.placeholder("images", "uint8", *static(4, 3, 2))
        self.labels = self.placeholder("labels", "int64")
        self.mask = self.placeholder("mask", "bool")
        self.ranks = self.placeholder("ranks", "float32")  # distinct multiples of 1/4
        self.values = [self.add("Mul", self.features, self.variable(self.features.shape[1]))]

    def placeholder(self, name: str, dtype: str, *example: Dim) -> Value:
        shape = [-1, *(dim.written() for dim in example)]
        self.nodes.append({"name": name, "op": "Placeholder", "dtype": dtype, "shape": shape})
        return Value(name, (BATCH, *example))

    def other(self) -> Value:
        return self.pick(*self.values)

    def like(self, x: Value) -> Value:
        """Another value of the same shape."""
        twin = self.pick(*(y for y in [x, *self.values] if y.shape == x.shape))
        return self.add("Neg", x) if twin is x else twin

    def per_example(self, x: Value) -> Value:
        need(BATCH in x.shape)
        y = self.fitted(x, (BATCH,))
        return y if y.rank == 1 else self.reshaped(y, BATCH)

    def joined(self, x: Value, y: Value) -> Value:
        """y fed into x, where it fits."""
        y = self.fitted(y, x.shape, self.pick("Mean", "Mean", "Max"))
        op = self.pick("Add", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference")
        result = self.add(op, *self.draw.sample([x, y], 2))
        return self.add("Tanh", result) if op in ("Mul", "SquaredDifference") else result

    def perhaps_joined(self, x: Value, y: Value) -> Value:
        return self.joined(x, y) if self.chance(0.6) else y

    # --- Element by element

    @move
    def function(self, x: Value) -> Value:
        op = self.pick("Neg", "Abs", "Relu", "Gelu", "Sigmoid", "Tanh", "Softplus", "Silu", "LeakyRelu", "Identity")
        return self.add(op, x)

    @move
    def guarded_function(self, x: Value) -> Value:
        op = self.pick("Sqrt", "Rsqrt", "Log", "Exp", "Square")
        return self.add(op, self.add("Tanh", x) if op in ("Exp", "Square") else self.positive(x))

    @move
    def quotient(self, x: Value) -> Value:
        y = self.fitted(self.other(), x.shape)
        if self.chance(0.5):
            return self.add("Div", x, self.positive(y))
        return self.add("Pow", self.positive(x), self.add("Tanh", y))

    @move
    def mix(self, x: Value) -> Value:
        return self.joined(x, self.other())

    @move
    def weigh(self, x: Value) -> Value:
        shape = [dim if self.chance(0.2 if dim.names else 0.7) else ONE for dim in x.shape]
        return self.add(self.pick("Add", "Mul"), x, self.variable(*shape))

    @move
    def add_several(self, x: Value) -> Value:
        return self.shrunk(self.add("AddN", x, self.like(x), self.add("Tanh", x)), 3)

    @move
    def stop_gradient(self, x: Value) -> Value:
        return self.joined(x, self.add("StopGradient", self.other()))

    @move
    def while_training(self, x: Value) -> Value:
        return self.add("Select", self.add("Training"), x, self.fitted(self.other(), x.shape))

    @move
    def dropout(self, x: Value) -> Value:
        return self.add("Dropout", x, rate=0.3)

    @move
    def wait(self, x: Value) -> Value:
        earlier = self.draw.choices(self.values, k=2)
        gate = self.add("NoOp", *(y._replace(name=f"^{y.name}") for y in dict.fromkeys(earlier)), gives=())
        awaited = self.pick(gate, earlier[0])
        return self.add(self.pick("Identity", "Tanh"), x, awaited._replace(name=f"^{awaited.name}"), gives=x.shape)

    # --- Moving, merging and cutting axes

    @move
    def transpose(self, x: Value) -> Value:
        need(x.rank > 1)
        return self.transposed(x, self.draw.sample(range(x.rank), x.rank))

    @move
    def merge(self, x: Value) -> Value:
        need(x.rank > 1)
        return self.merged(x, self.draw.randrange(x.rank - 1))

    @move
    def unmerge(self, x: Value) -> Value:
        axis = self.axis(x)
        factor, names = x.shape[axis]
        inner = self.pick(*(n for n in range(1, factor + 1) if factor % n == 0))
        cut = self.draw.randint(min(len(names), 1), len(names))
        dims = Dim(factor // inner, names[:cut]), Dim(inner, names[cut:])
        return self.reshaped(x, *replaced(x.shape, axis, *dims))

    @move
    def refold(self, x: Value) -> Value:
        """The same elements in the same order, under axes that no longer part the examples."""
        need(x.rank > 1)
        return self.reshaped(x, *self.draw.sample(x.shape, x.rank), trait=Trait.PAIRS)

    @move
    def regroup(self, x: Value) -> Value:
        """Rows of a length that has nothing to do with an example's."""
        count = self.size(*x.shape)
        width = self.pick(*(n for n in range(1, count + 1) if count % n == 0))
        y = self.reshaped(x, Dim(count // width, ("part",)), Dim(width, ("part",)), trait=Trait.FIXED)
        return self.reshaped(self.transposed(y, [1, 0]), *x.shape) if self.chance(0.5) else y

    @move
    def shift(self, x: Value) -> Value:
        axis, by = self.axis(x), self.pick(1, 2)
        y = self.sliced(self.padded(x, axis, 0, by), axis, by, -1)
        return Value(y.name, x.shape, x.traits | crossing(x.shape[axis]))

    @move
    def rotate(self, x: Value) -> Value:
        axis = self.axis(x)
        need(self.size(x.shape[axis]) > 1)
        by = self.draw.randrange(1, self.size(x.shape[axis]))
        return self.add("Concat", self.sliced(x, axis, by, -1), self.sliced(x, axis, 0, by), gives=x.shape, axis=axis)

    @move
    def cut(self, x: Value) -> Value:
        axis = self.axis(x)
        count = self.size(x.shape[axis])
        begin = self.draw.randrange(count)
        return self.sliced(x, axis, begin, self.pick(-1, self.draw.randint(1, count - begin)))

    @move
    def pad(self, x: Value) -> Value:
        return self.padded(x, self.axis(x), self.pick(0, 1, 2), self.pick(1, 3))

    @move
    def concatenate(self, x: Value, y: Value | None = None) -> Value:
        axis = self.axis(x)
        shape = replaced(x.shape, axis, x.shape[axis].times(Dim(2)))
        return self.add("Concat", x, y or self.like(x), gives=shape, axis=self.either_end(x, axis))

    @move
    def split(self, x: Value) -> Value:
        axis, parts = self.axis(x), self.pick(2, 2, 3)
        dim = x.shape[axis]
        need(self.size(dim) % parts == 0)
        if dim.factor % parts:
            shape, trait = self.counted(x, axis, self.size(dim) // parts)
        else:
            shape, trait = replaced(x.shape, axis, dim._replace(factor=dim.factor // parts)), crossing(dim)
        whole = self.add("Split", x, gives=shape, trait=trait, num=parts, axis=self.either_end(x, axis))
        return self.add("Sub", *(whole._replace(name=f"{whole.name}:{n}") for n in self.draw.sample(range(parts), 2)))

    # --- Reductions, and layers along any axis

    @move
    def reduce(self, x: Value) -> Value:
        op, first = self.pick("Sum", "Mean", "Max", "Min", "Variance"), self.axis(x)
        axes = [axis for axis in range(x.rank) if axis == first or self.chance(0.3)]
        y = self.reduced(op, x, axes, keep=self.chance(0.5))
        y = self.shrunk(y, self.size(*(x.shape[axis] for axis in axes))) if op == "Sum" else y
        return self.perhaps_joined(x, self.add("Tanh", y) if op == "Variance" else y)

    @move
    def standardize(self, x: Value) -> Value:
        axes = [self.axis(x)]
        centred = self.add("Sub", x, self.reduced("Mean", x, axes, keep=True))
        spread = self.reduced("Mean", self.add("Square", centred), axes, keep=True)
        return self.add("Mul", centred, self.add("Rsqrt", self.add("Add", spread, 0.3)))

    @move
    def norm(self, x: Value) -> Value:
        half = self.add("Div", self.add("L2Loss", x, gives=()), self.size(*x.shape))
        return self.perhaps_joined(x, self.add("Tanh", half))

    @move
    def softmax(self, x: Value) -> Value:
        return self.add(self.pick("Softmax", "LogSoftmax"), self.moved(x, self.axis(x), -1))

    def channels_last(self, x: Value) -> Value:
        need(x.rank)
        return self.moved(x, self.draw.randrange(x.rank), -1)

    @move
    def bias(self, x: Value) -> Value:
        x = self.channels_last(x)
        return self.add("BiasAdd", x, self.variable(x.shape[-1]))

    @move
    def layer_norm(self, x: Value) -> Value:
        x = self.channels_last(x)
        return self.add("LayerNorm", x, self.variable(x.shape[-1]), self.variable(x.shape[-1]), epsilon=0.2)

    @move
    def batch_norm(self, x: Value) -> Value:
        x = self.channels_last(x)
        need(self.size(*x.shape[:-1]) > 1)
        learned = [self.variable(x.shape[-1]) for _ in range(2)]
        moving = [self.variable(x.shape[-1], low=0.5, trainable=False) for _ in range(2)]
        kind = self.pick({}, {}, {"statistics": "batch"}, {"statistics": "moving"})
        return self.add("BatchNorm", x, *learned, *moving, epsilon=0.2, momentum=0.6, **kind)

    # --- Products

    def product(self, a: Value, b: Value) -> Value:
        shape, terms = (*max(a.shape[:-2], b.shape[:-2], key=len), a.shape[-2], b.shape[-1]), self.size(a.shape[-1])
        inputs, attributes = [], {}
        for x, key in (a, "transpose_a"), (b, "transpose_b"):
            if self.chance(0.4):
                x, attributes[key] = self.moved(x, x.rank - 2, -1), True
            inputs.append(x)
        return self.add("Tanh", self.shrunk(self.add("MatMul", *inputs, gives=shape, **attributes), terms))

    @move
    def dense(self, x: Value) -> Value:
        need(x.rank > 1)
        weights = self.variable(x.shape[-1], Dim(self.pick(2, 3, 4)))
        return self.product(x, weights)

    @move
    def contract(self, x: Value) -> Value:
        axis = self.axis(x)
        y = self.pick(*(y for y in [x, *self.values] if x.shape[axis] in y.shape))
        right = self.as_matrix(y, y.shape.index(x.shape[axis]))
        left = self.as_matrix(x, axis)
        summed = self.product(self.transposed(left, [1, 0]), right)
        return self.product(left, summed) if self.chance(0.5) else summed

    @move
    def attend(self, x: Value) -> Value:
        """The rows of the last two axes look at each other, whether they are examples or parts of one."""
        need(x.rank > 1)
        x = self.moved(x, self.axis(x), -2)
        scores = self.product(x, self.moved(self.like(x), x.rank - 2, -1))
        return self.product(self.add("Softmax", scores), x) if self.chance(0.6) else scores

    @move
    def compare_examples(self, x: Value) -> Value:
        column = self.reshaped(self.per_example(x), BATCH, ONE)
        row = self.reshaped(self.per_example(self.other()), ONE, BATCH)
        return self.add(self.pick("Sub", "Mul", "Maximum"), column, row)

    # --- Losses

    @move
    def masked_mean(self, x: Value) -> Value:
        need(BATCH in x.shape)
        mask = self.fitted(self.mask, x.shape)
        weights = self.cast(mask)
        kept = self.add("Mul", x, weights) if self.chance(0.5) else self.add("Select", mask, x, 0)
        mean = self.add("Div", self.total("Sum", kept), self.total("Sum", weights), trait=Trait.NEEDS_BOTH)
        return self.perhaps_joined(x, self.shrunk(mean, self.size(*x.shape) // self.size(BATCH)))

    @move
    def classify(self, x: Value) -> Value:
        need(BATCH in x.shape)
        rows = self.as_matrix(x, x.shape.index(BATCH))
        logits = self.product(rows, self.variable(rows.shape[1], Dim(CLASSES)))
        losses = self.add("SparseSoftmaxCrossEntropy", logits, self.labels, gives=(BATCH,))
        if self.chance(0.5):
            return losses
        table = self.add("Const", gives=static(CLASSES), value=self.numbers(static(CLASSES), 0.2, 3))
        weights = self.add("EmbeddingLookup", table, self.labels, gives=(BATCH,))
        return self.add("Div", self.total("Sum", self.add("Mul", losses, weights)), self.total("Sum", weights))

    @move
    def soft_labels(self, x: Value) -> Value:
        if self.chance(0.5):
            return self.add("SigmoidCrossEntropy", x, self.add("Sigmoid", self.like(x)))
        axis = self.axis(x)
        logits, labels = self.moved(x, axis, -1), self.add("Softmax", self.moved(self.like(x), axis, -1))
        return self.add("SoftmaxCrossEntropy", logits, labels, gives=logits.shape[:-1])

    @move
    def in_batch_negatives(self, x: Value) -> Value:
        rows = self.as_matrix(x, self.axis(x))
        scores = self.product(rows, self.transposed(self.like(rows), [1, 0]))
        return self.add("SparseSoftmaxCrossEntropy", scores, self.places(rows, 0), gives=rows.shape[:1])

    def ranked(self, x: Value) -> Value:
        """A trained score for each example, in an order that rounding cannot change."""
        return self.add("Add", self.ranks, self.add("Mul", self.add("Tanh", self.per_example(x)), 0.1))

    @move
    def auc(self, x: Value) -> Value:
        tied = self.reduced("Max", self.features, [1])
        scores = tied if self.chance(0.3) else self.add("StopGradient", self.ranked(x))
        labels = self.pick(self.mask, self.cast(self.mask), self.cast(self.mask, "int64"))
        return self.perhaps_joined(x, self.add("AUC", scores, labels, gives=(), trait=Trait.NEEDS_BOTH))

    # --- Integers and bools

    def exact(self) -> Value:
        """Multiples of 1/4 in some dtype, rearranged."""
        x = self.pick(self.features, self.cast(self.features, "int32"), self.tokens, self.labels)
        for _ in range(self.draw.randrange(3)):
            rearrange = self.pick(*REARRANGEMENTS)
            x = rearrange(self, x, x) if rearrange is Tangle.concatenate else rearrange(self, x)
        return x

    @move
    def compare_with_statistic(self, x: Value) -> Value:
        y = self.exact()
        statistic = self.reduced(self.pick("Sum", "Max", "Min"), y, [self.axis(y)], keep=True)
        holds = self.add(self.pick("Equal", "Greater", "Less"), y, statistic)
        if self.chance(0.5):
            holds = self.pick(Tangle.transpose, Tangle.merge, Tangle.rotate)(self, holds)
        return self.joined(x, self.cast(holds))

    @move
    def count(self, x: Value) -> Value:
        hits = self.cast(self.add("Greater", self.exact(), 1), self.pick("int32", "int64"))
        counts = self.reduced("Sum", hits, [self.axis(hits)])
        return self.joined(x, self.add("Sqrt", self.cast(counts)))

    @move
    def select(self, x: Value) -> Value:
        holds = self.add(self.pick("Greater", "Less"), self.ranked(x), 0.125)
        return self.add("Select", self.fitted(holds, x.shape), x, self.fitted(self.other(), x.shape))

    @move
    def arg_max(self, x: Value) -> Value:
        y = self.ranked(x) if self.chance(0.3) else self.exact()
        axis = self.axis(y)
        trait = crossing(y.shape[axis])
        index = self.add("ArgMax", y, gives=replaced(y.shape, axis), trait=trait, axis=self.either_end(y, axis))
        return self.joined(x, self.add("Log", self.add("Add", self.cast(index), 1)))

    @move
    def one_hot(self, x: Value) -> Value:
        ids, depth = self.pick(self.labels, self.tokens), self.pick(3, CLASSES)
        return self.joined(self.add("OneHot", ids, gives=(*ids.shape, Dim(depth)), depth=depth), x)

    @move
    def position(self, x: Value) -> Value:
        axis = self.axis(x)
        return self.joined(x, self.add("Log", self.add("Add", self.cast(self.places(x, axis)), 1)))

    # --- Lookups

    @move
    def embed(self, x: Value) -> Value:
        """A table that is also penalized has a dense gradient."""
        parts = self.pick({}, {"partitions": 2}, {"partitions": 3})
        table = self.variable(*static(CLASSES + 2, self.pick(2, 3)), **parts)

        def rows(ids: Value) -> Value:
            return self.add("EmbeddingLookup", table, ids, gives=(*ids.shape, table.shape[1]))

        greatest, turned = self.reduced("Max", self.tokens, [0]), self.transposed(self.tokens, [1, 0])
        y = rows(self.pick(self.tokens, self.tokens, self.labels, greatest, turned))
        if self.chance(0.3):
            y = self.joined(y, rows(self.pick(self.labels, greatest)))
        if self.chance(0.3):
            y = self.add("Add", y, self.shrunk(self.add("L2Loss", table, gives=()), self.size(*table.shape)))
        return self.joined(y, x)

    def pooled(self, table: Value, width: Dim) -> Value:
        """Sometimes the examples are a bag."""
        ids = self.pick(self.tokens, self.tokens, self.transposed(self.tokens, [1, 0]))
        weights = [self.positive(self.joined(self.cast(ids), self.other()))] if self.chance(0.5) else []
        combiner = self.pick({}, {"combiner": "sum"}, {"combiner": "sqrtn"})
        y = self.add("EmbeddingBag", table, ids, *weights, gives=(ids.shape[0], width), **combiner)
        return self.shrunk(y, self.size(ids.shape[1])) if combiner else y

    @move
    def without_padding(self, x: Value) -> Value:
        ids = self.pick(self.tokens, self.transposed(self.tokens, [1, 0]))
        return self.joined(x, self.add("Mul", self.add("Mask", ids), self.add("Tanh", self.cast(ids))))

    @move
    def bag(self, x: Value) -> Value:
        table = self.variable(*static(CLASSES + 2, self.pick(2, 3)), **self.pick({}, {"partitions": 3}))
        y = self.pooled(table, table.shape[1])
        if self.chance(0.3):
            y = self.add("Add", y, self.shrunk(self.add("L2Loss", table, gives=()), self.size(*table.shape)))
        return self.joined(y, x)

    @move
    def look_up_keys(self, x: Value) -> Value:
        width = Dim(self.pick(2, 3))
        init = {"type": "uniform", "min": -1, "max": 1}
        rules = self.pick({}, {"min_count": 2}, {"min_count": 3}, {"ttl": 1})
        table = self.add("Table", gives=(), dim=width.factor, init=init, **rules)
        ids = self.pick(self.tokens, self.labels, self.reduced("Max", self.tokens, [0]))
        y = self.add("EmbeddingLookup", table, ids, gives=(*ids.shape, width))
        if self.chance(0.5):
            y = self.add("Add", y, self.fitted(self.pooled(table, width), y.shape))
        return self.add("Add", self.fitted(y, x.shape), x)

    @move
    def look_up_in_value(self, x: Value) -> Value:
        table = self.moved(x, self.axis(x), 0)
        rows = table.shape[0]
        last = self.total("Max", self.places(table, 0)) if rows.names else self.size(rows) - 1
        ids = self.add("Minimum", self.pick(self.labels, self.cast(self.tokens, "int64")), last)
        return self.add("EmbeddingLookup", table, ids, gives=(*ids.shape, *table.shape[1:]))

    # --- Images

    def pictures(self, x: Value) -> Value:
        """Sometimes the examples lie along the height, the width or the channels."""
        if x.rank != 4:
            x = self.joined(self.add("Mul", self.cast(self.images), 0.25), x)
        return self.transpose(x) if self.chance(0.3) else x

    def slid(self, x: Value, window: list[int], strides: list[int], padding: str) -> Value:
        """The shape and traits that a window leaves of x."""
        for axis, cells, stride in zip((1, 2), window, strides, strict=True):
            room = self.size(x.shape[axis]) - (cells - 1 if padding == "VALID" else 0)
            need(room > 0)
            shape, trait = self.counted(x, axis, math.ceil(room / stride))
            x = Value(x.name, shape, x.traits | trait)
        return x

    def window(self) -> tuple[list[int], dict[str, Any]]:
        strides = [self.pick(1, 2), self.pick(1, 2)]
        return [self.pick(2, 3), self.pick(1, 2)], {"strides": strides, "padding": self.pick("SAME", "VALID")}

    @move
    def convolve(self, x: Value) -> Value:
        x, (window, attributes) = self.pictures(x), self.window()
        weights = self.variable(*static(*window), x.shape[3], Dim(self.pick(2, 3)))
        left = self.slid(x, window, **attributes)
        shape = (*left.shape[:3], weights.shape[3])
        y = self.add("Conv2D", x, weights, gives=shape, trait=left.traits, **attributes)
        return self.shrunk(y, self.size(*weights.shape[:3]))

    @move
    def pool(self, x: Value) -> Value:
        x, (window, attributes) = self.pictures(x), self.window()
        left = self.slid(x, window, **attributes)
        op = self.pick("MaxPool", "AvgPool")
        return self.add(op, x, gives=left.shape, trait=left.traits, ksize=window, **attributes)

    @move
    def augment(self, x: Value) -> Value:
        x = self.pictures(x)
        if self.chance(0.5):
            return self.add("RandomFlip", x)
        left = self.slid(x, [2, 2], [1, 1], "VALID")
        size = [self.size(dim) for dim in left.shape[1:3]]
        return self.add("RandomCrop", x, gives=left.shape, trait=left.traits, size=size)

    # --- Variables

    @move
    def assign(self, x: Value) -> Value:
        """Keeps a statistic of the batch, or the batch itself."""
        y = self.reduced(self.pick("Mean", "Max"), x, [self.axis(x)]) if self.chance(0.7) else x
        parts = {"partitions": 2} if y.rank and self.size(y.shape[0]) > 1 and self.chance(0.3) else {}
        kept = self.variable(*y.shape, trainable=False, **parts)
        written = self.add(self.pick("Assign", "AssignAdd"), kept, self.add("StopGradient", y), trait=Trait.FIXED)
        return self.joined(x, written)

    @move
    def penalize(self, x: Value) -> Value:
        weights = self.variable(*(ONE if dim.names else dim for dim in x.shape))
        penalty = self.shrunk(self.add("L2Loss", weights, gives=()), self.size(*weights.shape))
        return self.add("Add", self.total("Mean", self.add("Mul", x, weights)), penalty)

    # --- The graph

    def probe(self, x: Value) -> Value:
        """A scalar that changes if any element of x changes, or changes places."""
        if not x.rank:
            return x
        shape = tuple(ONE if dim.names else dim for dim in x.shape)
        y = self.add("Mul", x, self.add("Const", gives=shape, value=self.numbers(shape, 0.3, 1)))
        if BATCH in x.shape:
            y = self.add("Add", y, self.fitted(self.add("Mul", self.ranks, 0.25), x.shape))
        for axis, dim in enumerate(x.shape):
            if dim.names and x.traits & (Trait.PAIRS | Trait.FIXED):
                ramp = self.add("Mul", self.cast(self.places(x, axis)), round(0.7 / self.size(dim), 4))
                y = self.add("Sub", y, self.reshaped(ramp, *replaced((ONE,) * x.rank, axis, dim)))
        y, op = self.add("Tanh", y), self.pick("Mean", "Mean", "Sum")
        return self.add("Div", self.total(op, y), self.size(*x.shape)) if op == "Sum" else self.total(op, y)

    def grow(self, banned: Trait) -> Value:
        """Makes one more value, and gives its probe."""
        while True:
            count = len(self.nodes)
            x = self.pick(*self.values[-2:]) if self.chance(0.7) else self.other()
            try:
                need(any(dim.names for dim in x.shape) or self.chance(0.3))
                y = self.pick(*MOVES, *FAVOURITES)(self, x)
                need(y is not x and not y.traits & banned)
                y = self.function(y) if self.chance(0.15) else y
                probe = self.probe(y)
            except UnfitError:
                del self.nodes[count:]
            else:
                self.values.append(y)
                return probe


FAVOURITES = [Tangle.reduce] * 4 + [Tangle.transpose, Tangle.merge, Tangle.mix, Tangle.weigh, Tangle.embed] * 2
REARRANGEMENTS = [
    Tangle.transpose, Tangle.merge, Tangle.unmerge, Tangle.refold, Tangle.regroup, Tangle.shift, Tangle.rotate,
    Tangle.cut, Tangle.pad, Tangle.concatenate, Tangle.split,
]  # fmt: skip


def examples(draw: random.Random, batches: int, batch: int, length: int, width: int) -> dict[str, tuple[str, Any]]:
    """Each placeholder's dtype and values. A batch's mask is one stretch of ones, so that some slices have none."""
    count, mask = batches * batch, []
    for _ in range(batches):
        ones = draw.randrange(1, batch)
        first = draw.randint(0, batch - ones)
        mask += [first <= index < first + ones for index in range(batch)]
    return {
        "features": ("float32", nested([count, width], lambda: draw.randint(-8, 8) / 4)),
        "tokens": ("int32", nested([count, length], lambda: draw.randrange(CLASSES + 2))),
        "images": ("uint8", nested([count, 4, 3, 2], lambda: draw.randrange(8))),
        "labels": ("int64", nested([count], lambda: draw.randrange(CLASSES))),
        "mask": ("bool", mask),
        "ranks": ("float32", [(rank - count // 2) / 4 for rank in draw.sample(range(count), count)]),
    }


def needed(nodes: list[dict[str, Any]], names: list[str]) -> list[dict[str, Any]]:
    wanted = set(names)
    for node in reversed(nodes):
        if node["name"] in wanted:
            wanted |= {x.lstrip("^").partition(":")[0] for x in node.get("inputs", []) if isinstance(x, str)}
    return [node for node in nodes if node["name"] in wanted]


class Case(NamedTuple):
    graph: dict[str, Any]  # its eval.batch_size is the whole set
    arrays: dict[str, tuple[str, Any]]  # by file
    pairing: set[str]  # the eval metrics that eval.batch_size may change


def make_case(seed: int) -> Case:
    draw = random.Random(seed)
    batch, length = draw.choice([2, 3, 4, 5, 6, 6, 8, 9, 12]), draw.choice([2, 3, 4])
    tangle = Tangle(draw, {"batch": batch, "length": length})
    # Traits spread, and a graph that has them all would only ever be gathered.
    banned = draw.choice([Trait.PAIRS | Trait.FIXED, Trait.FIXED, Trait.NONE, Trait.NONE])
    first = tangle.probe(tangle.values[0])
    probes = [tangle.grow(banned) for _ in range(draw.randint(2, 12))]
    terms = [first, *(probe for probe in probes if tangle.chance(0.75))]
    loss = tangle.add("AddN", *terms)
    if tangle.chance(0.3):
        loss = tangle.add("Sqrt", tangle.add("Add", tangle.add("Square", loss), 1))

    unsafe = Trait.PAIRS | Trait.NEEDS_BOTH
    evaluated = [x for x in [first, *probes, loss] if Trait.FIXED not in x.traits and unsafe not in x.traits]
    metrics = [probe.name for probe in probes]
    nodes = needed(tangle.nodes, [loss.name, *metrics])
    fed = [node["name"] for node in nodes if node["op"] == "Placeholder"]
    width, eval_size = tangle.size(tangle.features.shape[1]), draw.choice([7, 11, 13])
    splits = {
        "train": examples(draw, STEPS, batch, length, width),
        "eval": examples(draw, 1, eval_size, draw.choice([2, 3, 5]), width),
    }
    train = {"loss": loss.name, "metrics": metrics, "batch_size": batch, "steps": STEPS, "shuffle": False, "seed": seed}
    train["optimizer"] = {"type": "sgd", "learning_rate": 0.1} | ({"l2": 0.1} if tangle.chance(0.1) else {})
    for key, limit in ("clip_value", 0.05), ("clip_global_norm", 0.3):
        if tangle.chance(0.12):
            train[key] = limit
    graph = {
        "nodes": nodes,
        "data": {split: {name: f"{split}-{name}.npy" for name in fed} for split in splits},
        "train": train,
        "eval": {"metrics": [x.name for x in evaluated], "batch_size": eval_size},
    }
    arrays = {f"{split}-{name}.npy": splits[split][name] for split in splits for name in fed}
    return Case(graph, arrays, {x.name for x in evaluated if Trait.PAIRS in x.traits})
