"""Moves of batch_graph.py's random graphs: elementwise functions, logic and random draws."""

from batch_graph import Tangle, Value, crossing, move, replaced

UNGUARDED = ["Erf", "Sin", "Cos", "Atan", "Elu", "Selu", "HardSigmoid", "HardSwish", "Mish", "Softsign"]


@move
def several_functions(tangle: Tangle, x: Value) -> Value:
    for op in tangle.draw.sample(UNGUARDED, 4):
        x = tangle.add(op, x)
    return tangle.add("Gelu", x, approximate=True) if tangle.chance(0.3) else x


@move
def guarded_functions(tangle: Tangle, x: Value) -> Value:
    y = tangle.add("Log1p", tangle.add("Reciprocal", tangle.positive(x)))
    return tangle.add("Expm1", tangle.add("Asin", tangle.add("Mul", y, 0.7)))


@move
def bend(tangle: Tangle, x: Value) -> Value:
    y = tangle.add("PRelu", x, tangle.add("Tanh", tangle.fitted(tangle.other(), x.shape)))
    return tangle.add("Clip", y, -0.6, tangle.positive(tangle.fitted(tangle.other(), x.shape)))


@move
def round_off(tangle: Tangle, x: Value) -> Value:
    y = tangle.exact()
    quotient = tangle.add("FloorDiv", y, tangle.pick(2, 3))
    remainder = tangle.add("Mod", y, tangle.pick(2, -3), truncated=tangle.chance(0.5))
    whole = [tangle.add(op, tangle.cast(y)) for op in ("Floor", "Ceil", "Round", "Sign")]
    terms = tangle.add("AddN", tangle.cast(quotient), tangle.cast(remainder), *whole)
    return tangle.joined(x, tangle.add("Sin", terms))


@move
def reason(tangle: Tangle, x: Value) -> Value:
    y = tangle.cast(tangle.exact())
    sums = tangle.reduced("Sum", y, [tangle.axis(y)], keep=True)
    ratio = tangle.add("Div", sums, y)
    ordered = tangle.add("Or", tangle.add("GreaterEqual", y, sums), tangle.add("LessEqual", y, 1))
    undefined = tangle.add("Or", tangle.add("IsNaN", ratio), tangle.add("IsInf", ratio))
    holds = tangle.add("And", ordered, tangle.add("Not", undefined))
    return tangle.joined(x, tangle.cast(tangle.add("NotEqual", holds, tangle.add("Greater", y, 2))))


@move
def summarize(tangle: Tangle, x: Value) -> Value:
    y = tangle.exact()
    axis = tangle.axis(y)
    shape, trait = replaced(y.shape, axis), crossing(y.shape[axis])
    index = tangle.add("ArgMin", y, gives=shape, trait=trait, axis=tangle.either_end(y, axis))
    total = tangle.reduced("LogSumExp", x, [tangle.axis(x)], keep=tangle.chance(0.5))
    return tangle.joined(tangle.add("Mul", total, 0.4), tangle.add("Log1p", tangle.cast(index)))


@move
def add_noise(tangle: Tangle, x: Value) -> Value:
    like = tangle.pick(x, x, tangle.tokens, tangle.transposed(tangle.tokens, [1, 0]))
    noise = tangle.add("Mul", tangle.add("RandomUniform", like), tangle.add("RandomNormal", like))
    return tangle.joined(x, noise)
