#!/usr/bin/env python3
"""Usage: big_graph.py KIND SIZE

Prints a graph file that is big in one way. Those with data read x.csv, a column of 0s and 1s.
"""

import json
import sys


def node(name: str, op: str, *inputs: object, **attributes: object) -> dict:
    return {"name": name, "op": op, "inputs": inputs, **attributes}


def graph(nodes: list[dict], towers: int = 1, **train: object) -> dict:
    train = {"loss": "loss", "optimizer": {"type": "adam", "learning_rate": 0.1}, "steps": 1, **train}
    document = {"nodes": nodes, "train": train, "config": {"device_count": {"CPU": towers}}}
    if any(each["op"] == "Placeholder" for each in nodes):
        document["data"] = {"train": {"x": "x.csv"}}
        train.setdefault("batch_size", 65536)
    return document


WEIGHT = node("w", "Variable", shape=[])
WIDE = (node("w", "Variable", shape=[4_000_000]), node("n0", "Neg", "w"))
ON_DATA = (WEIGHT, node("x", "Placeholder", shape=[-1]), node("n0", "Mul", "x", "w"))


def chain(length: int, op: str = "Tanh", start: tuple = ON_DATA, **attributes: object) -> list[dict]:
    links = [node(f"n{i + 1}", op, f"n{i}", **attributes) for i in range(length)]
    return [*start, *links, node("loss", "Mean", f"n{length}")]


def in_parts(count: int, variables: int = 1) -> list[dict]:
    tables = [node(f"v{i}", "Variable", shape=[count], partitions=count) for i in range(variables)]
    return [*tables, node("loss", "Sum", "v0")]


def outputs(count: int) -> list[dict]:
    splits = [node(f"s{i}", "Split", "v", num=65536, axis=0) for i in range(count)]
    firsts = node("all", "AddN", *[split["name"] for split in splits])
    return [node("v", "Variable", shape=[65536]), *splits, firsts, node("loss", "Sum", "all")]


KINDS = {
    "inputs": lambda size: graph([WEIGHT, node("loss", "AddN", *["w"] * size)]),
    "outputs": lambda size: graph(outputs(size)),
    "parts": lambda size: graph(in_parts(size)),
    "tables": lambda size: graph(in_parts(size, variables=100)),
    "towers": lambda size: graph(chain(size), towers=256),
    "backups": lambda size: graph(chain(size), replicas=65536, replicas_to_aggregate=2),
    "quorum": lambda size: graph(in_parts(size), replicas=65536, replicas_to_aggregate=65535),
    "draws": lambda size: graph(chain(size, "Dropout", rate=0.5), replicas=65536),
    "tensors": lambda size: graph(chain(size, start=WIDE)),
}

json.dump(KINDS[sys.argv[1]](int(sys.argv[2])), sys.stdout)
