"""Moves of batch_graph.py's random graphs: indexes, scans and recurrent layers."""

from typing import Any

from batch_graph import BATCH, ONE, Dim, Tangle, Trait, Value, crossing, move, need, replaced


def whole_numbers(tangle: Tangle, like: Value, low: int, high: int) -> Value:
    """Integers in a range, shaped as a value, that differ along each of its axes and follow the examples."""
    shape = tuple(ONE if dim.names else dim for dim in like.shape)
    scores = tangle.add("Const", gives=shape, value=tangle.numbers(shape, 0, 9))
    scores = tangle.add("Add", scores, tangle.add("Mul", tangle.add("StopGradient", like), 0))
    for data in tangle.labels, tangle.tokens:
        scores = tangle.add("Add", scores, tangle.fitted(tangle.cast(data), like.shape, "Max"))
    numbers, count = tangle.cast(scores, "int64"), high - low + 1
    multiples = tangle.cast(tangle.add("Div", tangle.add("Add", tangle.cast(numbers), 0.5), count), "int64")
    return tangle.add("Add", tangle.add("Sub", numbers, tangle.add("Mul", multiples, count)), low)


def indexes_into(tangle: Tangle, x: Value, axis: int, like: Value) -> Value:
    """A named size is at least 2, and places along it mean something only in one batch."""
    dim = x.shape[axis]
    size = min(tangle.size(dim), 2) if dim.names else tangle.size(dim)
    indexes = whole_numbers(tangle, like, -size, size - 1)
    return indexes._replace(traits=indexes.traits | (Trait.FIXED if dim.has_examples() else Trait.NONE))


def with_other_length(tangle: Tangle, x: Value, axis: int) -> Value:
    """x, or a value that differs from it in the size of one axis."""
    if tangle.chance(0.4):
        return x
    mean = tangle.reduced("Mean", x, [axis], keep=True)
    dim = tangle.pick(Dim(3), BATCH)
    spread = tangle.cast(tangle.labels) if dim == BATCH else tangle.variable(dim)
    spread = tangle.reshaped(spread, *replaced((ONE,) * x.rank, axis, dim))
    return tangle.add("Tanh", tangle.add("Add", mean, tangle.add("Mul", spread, 0.3)))


@move
def take_along(tangle: Tangle, x: Value) -> Value:
    axis = tangle.draw.randrange(x.rank) if x.rank else tangle.axis(x)
    indexes = indexes_into(tangle, x, axis, with_other_length(tangle, x, axis))
    return tangle.add("TakeAlong", x, indexes, gives=indexes.shape, axis=tangle.either_end(x, axis))


@move
def scatter_along(tangle: Tangle, x: Value) -> Value:
    axis = tangle.draw.randrange(x.rank) if x.rank else tangle.axis(x)
    updates = with_other_length(tangle, tangle.add("Neg", x), axis)
    indexes = indexes_into(tangle, x, axis, updates)
    reduction = tangle.pick("none", "add", "add", "mul", "max", "min")
    trait = crossing(updates.shape[axis]) if reduction == "none" else Trait.NONE
    inputs = x, indexes, tangle.add("Tanh", updates)
    y = tangle.add("ScatterAlong", *inputs, gives=x.shape, trait=trait, axis=axis, reduction=reduction)
    return tangle.shrunk(y, tangle.size(updates.shape[axis])) if reduction == "add" else y


@move
def running_sum(tangle: Tangle, x: Value) -> Value:
    axis = tangle.axis(x)
    how = {"exclusive": tangle.chance(0.5), "reverse": tangle.chance(0.5)}
    y = tangle.add("CumSum", x, trait=crossing(x.shape[axis]), axis=tangle.either_end(x, axis), **how)
    return tangle.shrunk(y, tangle.size(x.shape[axis]))


@move
def multiply_out(tangle: Tangle, x: Value) -> Value:
    first = tangle.axis(x)
    axes = [axis for axis in range(x.rank) if axis == first or tangle.chance(0.3)]
    terms = tangle.size(*(x.shape[axis] for axis in axes))
    factors = tangle.add("Add", tangle.add("Mul", tangle.add("Tanh", x), round(0.9 / terms, 4)), 1)
    return tangle.perhaps_joined(x, tangle.reduced("Prod", factors, axes, keep=tangle.chance(0.5)))


@move
def top_k(tangle: Tangle, x: Value) -> Value:
    """The values have only kinks. The indexes jump, so they are taken of exact numbers."""
    of_indexes = tangle.chance(0.3)
    y = tangle.exact() if of_indexes else x
    y = tangle.moved(y, tangle.axis(y), -1)
    dim = y.shape[-1]
    k = min(tangle.size(dim), tangle.pick(1, 2))
    trait = Trait.FIXED if dim.names else Trait.NONE
    best = tangle.add("TopK", y, gives=(*y.shape[:-1], Dim(k)), trait=trait, k=k, smallest=tangle.chance(0.5))
    if not of_indexes:
        return best
    indexes = tangle.cast(best._replace(name=f"{best.name}:1"))
    return tangle.joined(x, tangle.add("Log", tangle.add("Add", indexes, 1)))


def sequences(tangle: Tangle, x: Value) -> Value:
    """Sometimes the examples lie along the time steps or the features."""
    need(x.rank)
    if x.rank < 3:
        steps = tangle.reshaped(tangle.cast(tangle.tokens), *tangle.tokens.shape, ONE)
        x = tangle.joined(tangle.add("Tanh", tangle.add("Mul", steps, tangle.variable(Dim(2)))), x)
    while x.rank > 3:
        x = tangle.merged(x, tangle.draw.randrange(x.rank - 1))
    return tangle.transpose(x) if tangle.chance(0.3) else x


def recur(tangle: Tangle, x: Value, op: str, gates: int, **attributes: Any) -> Value:
    x, hidden = sequences(tangle, x), Dim(tangle.pick(2, 3))
    rows, steps, features = x.shape
    width, state_count = Dim(gates).times(hidden), 2 if op == "LSTM" else 1
    shapes = (width, features), (width, hidden), (width.times(Dim(2)),)
    inputs = [tangle.variable(*shape, low=-0.5, high=0.5) for shape in shapes]
    summary = tangle.reshaped(tangle.reduced("Mean", x, [1, 2]), rows, ONE)
    inputs += [tangle.add("Mul", summary, tangle.variable(hidden)) for _ in range(tangle.draw.randint(0, state_count))]
    if tangle.chance(0.5):
        most = min(tangle.size(steps), 2) if steps.names else tangle.size(steps)
        lengths = whole_numbers(tangle, tangle.reshaped(summary, rows), 0, most)
        inputs.append(lengths._replace(traits=lengths.traits | Trait.FIXED) if steps.has_examples() else lengths)
    attributes["reverse"] = tangle.chance(0.5)
    y = tangle.add(op, x, *inputs, gives=(rows, steps, hidden), trait=crossing(steps), **attributes)
    last = Value(f"{y.name}:{tangle.draw.randint(1, state_count)}", (rows, hidden), y.traits)
    return tangle.add("Tanh", y if tangle.chance(0.4) else last if tangle.chance(0.5) else tangle.joined(y, last))


@move
def lstm(tangle: Tangle, x: Value) -> Value:
    return recur(tangle, x, "LSTM", 4)


@move
def gru(tangle: Tangle, x: Value) -> Value:
    return recur(tangle, x, "GRU", 3, linear_before_reset=tangle.chance(0.5))


@move
def rnn(tangle: Tangle, x: Value) -> Value:
    return recur(tangle, x, "RNN", 1, activation=tangle.pick("tanh", "relu"))
