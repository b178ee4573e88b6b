"""Moves of batch_graph.py's random graphs: grouped, dilated and transposed convolutions and padded pools."""

from typing import Any

from batch_graph import Dim, Tangle, Value, move, need, replaced, static


def pair(t: Tangle, *choices: int) -> list[int]:
    return [t.pick(*choices), t.pick(*choices)]


def reaches(window: list[int], attributes: dict[str, Any]) -> list[int]:
    return [(cells - 1) * step + 1 for cells, step in zip(window, attributes.get("dilations", [1, 1]), strict=True)]


def resized(t: Tangle, x: Value, sides: list[int]) -> Value:
    """The shape and traits of x with that height and width."""
    for axis, side in zip((1, 2), sides, strict=True):
        need(side > 0)
        shape, trait = t.counted(x, axis, side)
        x = Value(x.name, shape, x.traits | trait)
    return x


def slid(t: Tangle, x: Value, window: list[int], attributes: dict[str, Any]) -> Value:
    sides = []
    for axis, reach in enumerate(reaches(window, attributes)):
        side, stride = t.size(x.shape[1 + axis]), attributes["strides"][axis]
        before, after = attributes["paddings"][axis]
        starts = range(0, before + side + after - reach + (stride if attributes.get("ceil_mode") else 1), stride)
        sides.append(len(starts) - bool(attributes.get("ceil_mode") and starts and starts[-1] >= before + side))
    return resized(t, x, sides)


def sliding(t: Tangle, x: Value) -> tuple[list[int], dict[str, Any]]:
    """A convolution's window and attributes."""
    channels = x.shape[3]
    groups = [count for count in (1, 2, 3) if count == 1 or (not channels.names and channels.factor % count == 0)]
    return pair(t, 1, 2, 3), {
        "strides": pair(t, 1, 2),
        "dilations": pair(t, 1, 1, 2),
        "paddings": [pair(t, 0, 1, 2), pair(t, 0, 1)],
        "groups": t.pick(*groups),
        "filter_layout": t.pick("HWIO", "OIHW"),
    }


def filter_for(t: Tangle, window: list[int], ins: Dim, outs: Dim, attributes: dict[str, Any]) -> Value:
    cells = static(*window)
    return t.variable(*((outs, ins, *cells) if attributes["filter_layout"] == "OIHW" else (*cells, ins, outs)))


@move
def convolve_in_groups(t: Tangle, x: Value) -> Value:
    x = t.pictures(x)
    window, attributes = sliding(t, x)
    ins = x.shape[3]._replace(factor=x.shape[3].factor // attributes["groups"])
    outs = Dim(attributes["groups"] * t.pick(1, 2))
    weights, left = filter_for(t, window, ins, outs, attributes), slid(t, x, window, attributes)
    y = t.add("Conv2D", x, weights, gives=replaced(left.shape, 3, outs), trait=left.traits, **attributes)
    return t.shrunk(y, t.size(*static(*window), ins))


@move
def convolve_transposed(t: Tangle, x: Value) -> Value:
    x = t.pictures(x)
    window, attributes = sliding(t, x)
    attributes["output_padding"] = pair(t, 0, 1)
    sides = [
        (t.size(x.shape[1 + axis]) - 1) * attributes["strides"][axis]
        + reach
        + attributes["output_padding"][axis]
        - sum(attributes["paddings"][axis])
        for axis, reach in enumerate(reaches(window, attributes))
    ]
    made, grown = t.pick(1, 2), resized(t, x, sides)
    weights = filter_for(t, window, Dim(made), x.shape[3], attributes)
    shape = replaced(grown.shape, 3, Dim(made * attributes["groups"]))
    y = t.add("Conv2DTranspose", x, weights, gives=shape, trait=grown.traits, **attributes)
    return t.shrunk(y, t.size(*static(*window), x.shape[3]))


@move
def pool_padded(t: Tangle, x: Value) -> Value:
    x, window, op = t.pictures(x), pair(t, 2, 3), t.pick("MaxPool", "AvgPool")
    attributes = {"strides": pair(t, 1, 2), "paddings": [pair(t, 0, 1), pair(t, 0, 1)], "ceil_mode": t.chance(0.5)}
    if op == "AvgPool":
        attributes["count_padding"] = t.chance(0.5)
    elif min(t.size(dim) for dim in x.shape[1:3]) > 1:  # or a window might miss the image, and give -inf
        attributes["dilations"] = pair(t, 1, 2)
    left = slid(t, x, window, attributes)
    return t.add(op, x, gives=left.shape, trait=left.traits, ksize=window, **attributes)
