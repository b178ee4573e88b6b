"""usage: random_graph.py SEED: prints a tangle of elementwise ops to train, with repeats and control edges."""

import json
import random
import sys

draw = random.Random(int(sys.argv[1]))
nodes = []


def add(op, *inputs, **attrs):
    nodes.append({"name": f"n{len(nodes)}", "op": op, **({"inputs": list(inputs)} if inputs else {}), **attrs})
    return nodes[-1]["name"]


def variable(*shape):
    return add("Variable", shape=shape, init={"type": "normal", "stddev": 0.5})


def positive(x):
    return add("Add", add("Square", x), 0.5)


row, column = variable(37), variable(45, 1)
values = [variable(45, 37), variable(45, 37)]
for _ in range(60):
    x, y = draw.choice(values[-3:]), draw.choice([*values[-6:], row, column, 0.25])
    repeatable = [node for node in nodes if node["name"] in values[2:]] or None
    kind = draw.randrange(8)
    if kind == 0:
        after = [f"^{draw.choice(values)}"] * draw.randrange(2)
        new = add(draw.choice(["Neg", "Abs", "Relu", "Gelu", "Sigmoid"]), x, *after)
    elif kind == 1:
        new = add(draw.choice(["Sqrt", "Rsqrt", "Log"]), positive(x))
    elif kind == 2:
        new = add(draw.choice(["Div", "Pow"]), positive(x), add("Exp", add("Tanh", x)))
    elif kind == 3:
        new = add("AddN", add("BiasAdd", x, row), draw.choice(values))
    elif kind == 4 and repeatable:
        original = draw.choice(repeatable)
        new = add("Add", add(original["op"], *original["inputs"]), x)
    else:
        new = add(draw.choice(["Add", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference"]), x, y)
    values.append(add("Tanh", new) if kind == 2 or nodes[-1]["op"] in ("Mul", "SquaredDifference") else new)

loss = add("Mean", add("Square", add("Tanh", add("AddN", *values[2::5], values[-1]))))
train = {"loss": loss, "optimizer": {"type": "adam", "learning_rate": 0.01}, "steps": 5}
json.dump({"nodes": nodes, "train": train}, sys.stdout)
