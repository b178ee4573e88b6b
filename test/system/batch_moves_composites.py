"""Moves of batch_graph.py's random graphs: gathers, Einsum, resizing, norms and losses."""

from batch_graph import BATCH, CLASSES, ONE, Dim, Tangle, Trait, Value, crossing, move, need, replaced, static

# --- Copying and reordering


@move
def gather(t: Tangle, x: Value) -> Value:
    axis = t.axis(x)
    dim = x.shape[axis]
    count = 2 if dim.names else t.size(dim)  # the data never has fewer
    if t.chance(0.4):
        indices = t.add("Sub", t.add("Minimum", t.pick(t.labels, t.tokens), count - 1), t.pick(0, count))
    else:
        shape = static(*t.pick([], [3], [2, 2]))
        values = [t.draw.randrange(-count, count) for _ in range(t.size(*shape))]
        sizes = [dim.factor for dim in shape]
        indices = t.add("Const", gives=shape, dtype="int64", value=values if shape else values[0], shape=sizes)
    trait = Trait.FIXED if dim.has_examples() else Trait.NONE
    shape = replaced(x.shape, axis, *indices.shape)
    return t.add("Gather", t.add("Tanh", x), indices, gives=shape, trait=trait, axis=t.either_end(x, axis))


@move
def tile(t: Tangle, x: Value) -> Value:
    first = t.axis(x)
    multiples = [2 if axis == first else t.pick(1, 1, 3) for axis in range(x.rank)]
    shape = tuple(dim.times(Dim(multiple)) for dim, multiple in zip(x.shape, multiples, strict=True))
    return t.add("Tile", x, gives=shape, multiples=multiples)


@move
def broadcast(t: Tangle, x: Value) -> Value:
    """A statistic is spread over the axes that it was taken along, and perhaps over a new one."""
    first = t.axis(x)
    statistic = t.reduced("Mean", x, [axis for axis in range(x.rank) if axis == first or t.chance(0.3)], keep=True)
    new = static(*t.pick([], [], [2]))
    wanted = [ONE if dim == kept and t.chance(0.5) else dim for dim, kept in zip(x.shape, statistic.shape, strict=True)]
    return t.add("Broadcast", statistic, gives=(*new, *x.shape), shape=[dim.written() for dim in (*new, *wanted)])


@move
def triangle(t: Tangle, x: Value) -> Value:
    need(x.rank > 1)
    trait = crossing(x.shape[-2]) | crossing(x.shape[-1])
    return t.add("Triangle", x, trait=trait, upper=t.chance(0.5), diagonal=t.pick(-1, 0, 1))


@move
def reverse(t: Tangle, x: Value) -> Value:
    axis = t.axis(x)
    return t.add("Reverse", x, trait=crossing(x.shape[axis]), axis=t.either_end(x, axis))


@move
def shuffle_pixels(t: Tangle, x: Value) -> Value:
    x = t.pictures(x)
    images, height, width, channels = x.shape
    x = t.add("Tile", x, gives=(images, height, width, channels.times(Dim(4))), multiples=[1, 1, 1, 4])
    spread = (images, height.times(Dim(2)), width.times(Dim(2)), channels)
    attributes = {"block": 2, "channel_major": t.chance(0.5), "trait": crossing(channels)}
    y = t.add("DepthToSpace", t.weigh(x), gives=spread, **attributes)
    return t.add("SpaceToDepth", t.weigh(y), gives=x.shape, **attributes) if t.chance(0.7) else y


@move
def resize(t: Tangle, x: Value) -> Value:
    x = t.pictures(x)
    method = t.pick("nearest", "linear", "cubic")
    attributes = {"method": method, "align_corners": method != "nearest" and t.chance(0.3)}
    images, height, width, channels = x.shape
    trait = crossing(height) | crossing(width)
    if t.chance(0.5):
        return t.add(
            "Resize", x, gives=(images, height.times(Dim(2)), width, channels), trait=trait, scale=[2, 1], **attributes
        )
    size = [t.pick(2, 3, 5), t.pick(1, 4)]
    trait = Trait.FIXED if trait else Trait.NONE
    return t.add("Resize", x, gives=(images, *static(*size), channels), trait=trait, size=size, **attributes)


# --- Products and layers


@move
def einsum(t: Tangle, x: Value) -> Value:
    """Axes of one size may share a letter, within a value as well."""
    need(x.rank)
    operands = [x, *(t.pick(t.other(), t.like(x)) for _ in range(t.pick(0, 1, 1, 2)))]
    dims: dict[str, Dim] = {}
    terms, trait = [], Trait.NONE
    for operand in operands:
        term = ""
        for dim in operand.shape:
            alike = [letter for letter in dims if dims[letter] == dim and (letter not in term or t.chance(0.3))]
            letter = t.pick(*alike) if alike and t.chance(0.9) else chr(ord("a") + len(dims))
            dims[letter] = dim
            term += letter
        terms.append(term)
    need(len(dims) <= 6 and t.size(*dims.values()) <= 5000)
    if sum(dim.has_examples() for dim in dims.values()) > 1:
        trait = Trait.PAIRS
    kept = t.draw.sample(sorted(dims), t.draw.randint(1, len(dims)))
    equation = f"{','.join(terms)}->{''.join(kept)}"
    y = t.add("Einsum", *operands, gives=tuple(dims[letter] for letter in kept), trait=trait, equation=equation)
    return t.add("Tanh", t.shrunk(y, t.size(*(dims[letter] for letter in dims if letter not in kept))))


@move
def convolve_sequences(t: Tangle, x: Value) -> Value:
    x = x if x.rank == 3 else t.merged(t.pictures(x), 1)
    x = t.transpose(x) if t.chance(0.5) else x
    sequences, length, channels = x.shape
    layout = t.pick("WIO", "OIW")
    weights = t.variable(Dim(2), channels, Dim(2))
    padding = t.pick({"padding": "SAME"}, {"paddings": [2, 0], "dilation": 2})
    shape = (sequences, length, Dim(2))
    y = t.add("Conv1D", x, weights, gives=shape, trait=crossing(length), filter_layout=layout, **padding)
    return t.shrunk(y, 2 * t.size(channels))


@move
def group_norm(t: Tangle, x: Value) -> Value:
    need(x.rank > 1)
    x = t.channels_last(x)
    channels = x.shape[-1]
    groups = t.pick(*(n for n in range(1, channels.factor + 1) if channels.factor % n == 0))
    return t.add("GroupNorm", x, t.variable(channels), t.variable(channels), groups=groups, epsilon=0.2)


@move
def rms_norm(t: Tangle, x: Value) -> Value:
    x = t.channels_last(x)
    return t.add("RmsNorm", x, t.variable(x.shape[-1]), epsilon=0.2)


# --- Losses


@move
def cross_entropy(t: Tangle, x: Value) -> Value:
    """The mask decides which labels are ignored."""
    need(BATCH in x.shape)
    rows = t.as_matrix(x, x.shape.index(BATCH))
    inputs = [t.product(rows, t.variable(rows.shape[1], Dim(CLASSES))), t.labels]
    reduction, ignored, trait = t.pick("mean", "mean", "sum", "none"), {}, Trait.NONE
    if t.chance(0.7):
        inputs[1], ignored = t.add("Select", t.mask, t.labels, -100), {"ignore": -100}
        trait = Trait.NEEDS_BOTH if reduction == "mean" else Trait.NONE
    if t.chance(0.5):
        inputs.append(t.add("Const", gives=static(CLASSES), value=t.numbers(static(CLASSES), 0.2, 2)))
    shape = (BATCH,) if reduction == "none" else ()
    y = t.add("CrossEntropy", *inputs, gives=shape, trait=trait, reduction=reduction, **ignored)
    return t.perhaps_joined(x, t.shrunk(y, t.size(BATCH)) if reduction == "sum" else y)
