#!/usr/bin/env python3
"""Makes a case's stored answer with TensorFlow, after any seeded data and initial values that it lacks.

It needs a Python with TensorFlow, such as the one that contrib/bench/peers/setup installs. See README.md.
"""

import argparse
import json
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent.parent / "contrib/bench/peers"))

import check  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow.compat.v1 as tf  # noqa: E402
import tf_graph  # noqa: E402
from numpy.typing import NDArray  # noqa: E402
from safetensors.numpy import load_file, save  # noqa: E402

Json = dict[str, Any]
Arrays = dict[str, NDArray[Any]]

EXAMPLES = {"train": 50, "eval": 37}  # so that a batch spans two epochs, and an evaluation ends with a short one
DEFAULT_STDDEV = {"Placeholder": 1.0, "Variable": 0.5}


def draw(node: Json, shape: list[int], recipe: Json, seed: str) -> NDArray[Any]:
    how, dtype = recipe.get("values", {}).get(node["name"], {}), node.get("dtype", "float32")
    if unknown := how.keys() - {"below", "uniform", "normal", "zeros"}:
        sys.exit(f"{seed}: recipe.json has the unknown keys {sorted(unknown)}")
    random = np.random.RandomState(zlib.crc32(seed.encode()))  # whose streams NumPy never changes
    if "below" in how:
        values = random.randint(how["below"], size=shape)
    elif dtype != "float32":
        sys.exit(f'{seed}: recipe.json must give "below" for {dtype} values')
    elif "uniform" in how:
        values = random.uniform(*how["uniform"], size=shape)
    else:
        values = random.normal(*how.get("normal", [0, DEFAULT_STDDEV[node["op"]]]), size=shape)
    for start, stop in how.get("zeros", []):
        values[start:stop] = 0
    return np.asarray(values, dtype)


def make_inputs(case: Path, graph: Json) -> None:
    recipe = json.loads((case / "recipe.json").read_text()) if (case / "recipe.json").exists() else {}
    nodes = {node["name"]: node for node in graph["nodes"]}
    for split, sources in graph.get("data", {}).items():
        sizes = {"examples": EXAMPLES[split], **recipe.get("sizes", {}).get(split, {})}
        for name, path in sources.items():
            if (case / path).exists():
                continue
            shape = [sizes.get(n, n) for n in ["examples", *nodes[name]["shape"][1:]]]
            if any(isinstance(n, str) for n in shape):
                sys.exit(f'{case.name}: recipe.json must give the "sizes" of {shape} in {split}')
            np.save(case / path, draw(nodes[name], shape, recipe, f"{case.name}/{path}"))
    if not (case / "init.safetensors").exists():
        variables = {name: node for name, node in nodes.items() if node["op"] == "Variable"}
        values = {name: draw(node, node["shape"], recipe, f"{case.name}/{name}") for name, node in variables.items()}
        (case / "init.safetensors").write_bytes(save(values))


def read_split(case: Path, graph: Json, split: str) -> Arrays:
    nodes = {node["name"]: node for node in graph["nodes"]}
    arrays = {}
    for name, path in graph.get("data", {}).get(split, {}).items():
        array, shape = np.load(case / path), nodes[name]["shape"]
        if array.ndim != len(shape):
            array = array.reshape(len(array), *(-1 if isinstance(n, str) else n for n in shape[1:]))
        arrays[name] = array
    return arrays


def run_case(case: Path, graph: Json, session: tf.Session, export: Path) -> Iterator[Json]:
    """The events of `dtf-run --json --log-every 1 --export`, from one process."""
    train, model = graph["train"], tf_graph.Model(graph, training=True)
    # The step as a feed and the loss in a run of its own: neither can race with the update.
    step = tf.placeholder(tf.int64, [])
    update = tf_graph.reference_update(train, model, step)
    loss, metrics = model[train["loss"]], {name: model[name] for name in train.get("metrics", [])}
    averages, average = {}, tf.no_op()
    if "ema_decay" in train:
        ema = tf.train.ExponentialMovingAverage(train["ema_decay"])
        trainable = {name: variable for name, variable in model.variables.items() if variable.trainable}
        average = ema.apply(list(trainable.values()))
        averages = {name: ema.average(variable) for name, variable in trainable.items()}

    session.run(tf.global_variables_initializer())
    initial = load_file(case / "init.safetensors")
    for name, variable in [*model.variables.items(), *averages.items()]:
        variable.load(initial[name], session)
    data, batch = read_split(case, graph, "train"), train.get("batch_size", 0)
    for done in range(train["steps"]):
        rows = np.arange(done * batch, (done + 1) * batch)
        feeds = {step: done, **{model[name]: array[rows % len(array)] for name, array in data.items()}}
        value, values = session.run((loss, metrics), feeds)
        figures = {name: float(figure) for name, figure in values.items()}
        yield {"event": "step", "step": done + 1, "loss": float(value), "metrics": figures}
        session.run(update, feeds)
        session.run(average)

    if "eval" in graph:
        data, variables = read_split(case, graph, "eval"), model.variables | averages
        figures = {name: tf_graph.evaluate(session, graph, variables, data, name) for name in graph["eval"]["metrics"]}
        yield {"event": "eval", "step": train["steps"], "examples": len(next(iter(data.values()))), "metrics": figures}
    saved = model.variables | {f"{name}/ema": variable for name, variable in averages.items()}
    export.write_bytes(save({name: np.asarray(value) for name, value in session.run(saved).items()}))
    yield {"event": "done", "step": train["steps"]}


def answer(case: Path, graph: Json, export: Path) -> str:
    """Writes the final variables, and returns the events. A figure that is not finite could not be compared."""
    with tf.Graph().as_default(), tf.Session() as session:
        return "".join(json.dumps(event, allow_nan=False) + "\n" for event in run_case(case, graph, session, export))


def read_graph(case: Path) -> Json:
    graph = json.loads((case / "graph.json").read_text())
    if "steps" not in graph["train"] or ("data" in graph and graph["train"].get("shuffle", True)):
        sys.exit(f'{case.name}: "train" must have "steps", and "shuffle": false')
    for sources in graph.get("data", {}).values():
        if not all(isinstance(path, str) and path.endswith(".npy") for path in sources.values()):
            sys.exit(f"{case.name}: each source must be the path of one .npy file")
    if random := {node["op"] for node in graph["nodes"]} & {"Dropout", "RandomCrop", "RandomFlip"}:
        sys.exit(f"{case.name}: TensorFlow does not draw dtf's numbers for {', '.join(sorted(random))}")
    return graph


def reproduces(case: Path) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch) / "out.safetensors"
        try:
            check.compare_events(case, answer(case, read_graph(case), export))
            check.compare_variables(case, export)
        except check.MismatchError as mismatch:
            print(f"{case.name}: {mismatch}", flush=True)
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and compare with the stored answers")
    parser.add_argument("cases", nargs="*", type=Path, help="folders with a graph.json; with --check, all by default")
    flags = parser.parse_args()
    tf.logging.set_verbosity(tf.logging.ERROR)
    if flags.check:
        graphs = [*HERE.glob("*/graph.json"), *HERE.parent.glob("fixtures/distribute/*/graph.json")]
        results = [reproduces(case) for case in flags.cases or sorted(path.parent for path in graphs)]
        print(f"{sum(results)} passed, {len(results) - sum(results)} failed")
        return 0 if results and all(results) else 1
    if not flags.cases:
        parser.error("name the cases whose answers are to be written")
    for case in map(Path.resolve, flags.cases):
        graph = read_graph(case)
        make_inputs(case, graph)
        (case / "expected.jsonl").write_text(answer(case, graph, case / "expected.safetensors"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
