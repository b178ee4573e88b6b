#!/usr/bin/env python3
"""A small recommender whose embeddings are Tables, or variables with a row for each key.

table_job.py write                  table.json, variable.json and their data, in the working folder
table_job.py same TABLE VARIABLE    fails unless the two exports have the same bits, key by key
table_job.py near TABLE VARIABLE    the same, to rounding
table_job.py counted MIN_COUNT TTL  counted.json, and in counted.expected what it must export; a TTL of 0 is none
"""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True
from arrays import read_safetensors, write_npy  # noqa: E402

KEYS = 60
WIDTHS = {"items": 19, "users": 4}


def node(name: str, op: str, *inputs: str | float, **attributes: Any) -> dict[str, Any]:
    return {"name": name, "op": op, "inputs": list(inputs), **attributes}


def recommender(keyed: bool) -> dict[str, Any]:
    init = {"type": "normal", "stddev": 0.3}
    nodes = [
        node(name, "Table", dim=dim, init=init) if keyed else node(name, "Variable", shape=[KEYS, dim], init=init)
        for name, dim in WIDTHS.items()
    ]
    nodes += [
        node("user", "Placeholder", dtype="int32", shape=[-1]),
        node("item", "Placeholder", dtype="int64", shape=[-1]),
        node("history", "Placeholder", dtype="int64", shape=[-1, "length"]),
        node("age", "Placeholder", shape=[-1, "length"]),
        node("click", "Placeholder", shape=[-1]),
        node("fading", "Variable", shape=[], init={"type": "constant", "value": -0.5}),
        node("faded", "Mul", "age", "fading"),
        node("weights", "Exp", "faded"),
        node("taste", "EmbeddingBag", "items", "history", "weights"),
        node("offer", "EmbeddingLookup", "items", "item"),
        node("person", "EmbeddingLookup", "users", "user"),
        node("match", "Mul", "taste", "offer"),
        node("features", "Concat", "match", "person", axis=1),
        node("w", "Variable", shape=[sum(WIDTHS.values())], init=init),
        node("terms", "Mul", "features", "w"),
        node("score", "Sum", "terms", axis=1),
        node("losses", "SigmoidCrossEntropy", "score", "click"),
        node("loss", "Mean", "losses"),
    ]
    sources = {
        node["name"]: {"path": "log.jsonl", "columns": [node["name"]]} for node in nodes if node["op"] == "Placeholder"
    }
    optimizer = {"type": "adagrad", "learning_rate": 0.1}
    return {
        "nodes": nodes,
        "data": {"train": sources, "eval": sources},
        "train": {"loss": "loss", "optimizer": optimizer, "batch_size": 12, "steps": 20},
        "eval": {"metrics": ["loss"]},
    }


def write() -> None:
    """Training meets every key of the data, and the data never has key 0, which lists are padded with."""
    draw = random.Random(1)
    with Path("log.jsonl").open("w") as log:
        for _ in range(96):
            history = [draw.randrange(1, KEYS) for _ in range(draw.randrange(6))]
            example = {"user": draw.randrange(1, KEYS), "item": draw.randrange(1, KEYS), "history": history}
            print(json.dumps(example | {"age": [draw.random() for _ in history], "click": draw.randrange(2)}), file=log)
    Path("table.json").write_text(json.dumps(recommender(keyed=True)))
    Path("variable.json").write_text(json.dumps(recommender(keyed=False)))


def flat(value: Any) -> list[float]:
    return [number for item in value for number in flat(item)] if isinstance(value, list) else [value]


def compare(table_file: str, variable_file: str, tolerance: float) -> None:
    table, variable = (read_safetensors(Path(name).read_bytes()) for name in (table_file, variable_file))
    examples = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    met = {
        "users": {example["user"] for example in examples},
        "items": {key for example in examples for key in (example["item"], *example["history"])},
    }
    for name, expected in variable.items():
        if (owner := name.removesuffix("/ema")) in met:
            keys = table[f"{owner}/keys"]
            if keys != sorted(met[owner]):
                sys.exit(f"{owner} has the keys {keys}, and not {sorted(met[owner])}")
            expected = [expected[key] for key in keys]
        if not math.dist(flat(table[name]), flat(expected)) <= tolerance:
            sys.exit(f"{name} differs:\n{table[name]}\n{expected}")


def write_counted(min_count: int, ttl: int) -> None:
    """A row starts at 1000, and falls by 1 for each sighting in a step that reads it."""
    draw, batch, steps = random.Random(2), 6, 40
    keys = [-(2**63), -1, 0, 2**63 - 1, *(draw.getrandbits(64) - 2**63 for _ in range(36))]
    ids = draw.choices(keys, [1 / rank for rank in range(1, len(keys) + 1)], k=batch * steps)
    rows: dict[int, int] = {}
    sightings: dict[int, int] = {}
    last_seen: dict[int, int] = {}
    losses = []
    for step in range(steps):
        taken = ids[step * batch : (step + 1) * batch]
        read = {key: rows.get(key, 1000) for key in taken if key in rows or sightings.get(key, 0) + 1 >= min_count}
        losses.append(sum(read.get(key, 0) for key in taken))
        for key in set(taken):
            sightings[key], last_seen[key] = sightings.get(key, 0) + taken.count(key), step
            if sightings[key] >= min_count:
                rows[key] = read[key] - taken.count(key) if key in read else 1000
        for key in [key for key, seen in last_seen.items() if ttl and step - seen >= ttl]:
            for state in rows, sightings, last_seen:
                state.pop(key, None)
    rules = {"min_count": min_count} | ({"ttl": ttl} if ttl else {})
    optimizer = {"type": "sgd", "learning_rate": 1}
    graph = {
        "nodes": [
            node("ids", "Placeholder", dtype="int64", shape=[-1]),
            node("table", "Table", dim=1, init={"type": "constant", "value": 1000}, **rules),
            node("rows", "EmbeddingLookup", "table", "ids"),
            node("loss", "Sum", "rows"),
        ],
        "data": {"train": {"ids": "ids.npy"}, "eval": {"ids": "ids.npy"}},
        "train": {"loss": "loss", "optimizer": optimizer, "batch_size": batch, "steps": steps, "shuffle": False},
        "eval": {"metrics": ["loss"]},
    }
    write_npy(Path("ids.npy"), "int64", json.dumps(ids))
    Path("counted.json").write_text(json.dumps(graph))
    export = {"table": [[float(rows[key])] for key in sorted(rows)], "table/keys": sorted(rows)}
    lines = [*losses, sum(rows.get(key, 0) for key in ids), json.dumps(export, separators=(",", ":"))]
    Path("counted.expected").write_text("".join(f"{line}\n" for line in lines))


def main(arguments: list[str]) -> None:
    match arguments:
        case ["write"]:
            write()
        case ["same", table, variable]:
            compare(table, variable, 0)
        case ["near", table, variable]:
            compare(table, variable, 1e-4)
        case ["counted", min_count, ttl]:
            write_counted(int(min_count), int(ttl))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
