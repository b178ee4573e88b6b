#!/usr/bin/env python3
"""Usage: tensorflow_export.py DTF_RUN CASE...

TensorFlow saves a model in the working folder, dtf trains and exports it, and TensorFlow takes the export back.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

v1 = tf.compat.v1
STEPS = 6
RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(8, 4)).astype("float32")
Y = RANDOM.normal(size=(8, 3)).astype("float32")
IDS = RANDOM.integers(0, 70, size=8)
ADAM = {"type": "adam", "learning_rate": 0.01}
SQUARED_ERROR = [
    {"name": "y", "op": "Placeholder", "shape": [-1, 3]},
    {"name": "error", "op": "Sub", "inputs": ["output_0", "y"]},
    {"name": "squares", "op": "Square", "inputs": ["error"]},
    {"name": "loss", "op": "Mean", "inputs": ["squares"]},
]


def close(found: Any, expected: Any, what: str) -> None:
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), 0, 1e-4, err_msg=what)


def dtf(*flags: str) -> None:
    subprocess.run([sys.argv[1], "graph.json", *flags], check=True, stdout=subprocess.DEVNULL)


def write_graph(model: str, data: dict[str, Any], nodes: list[Any], **train: Any) -> None:
    for name, values in data.items():
        np.save(name, values)
    files = {name: f"{name}.npy" for name in data}
    train = {"loss": "loss", "optimizer": ADAM, "batch_size": 8, "steps": STEPS, "shuffle": False} | train
    graph = {"model": model, "nodes": nodes, "data": {"train": files, "eval": files}, "train": train}
    Path("graph.json").write_text(json.dumps(graph))


def assert_same_form(found: str, expected: str) -> None:
    readers = [tf.train.load_checkpoint(path) for path in (found, expected)]
    assert readers[0].get_variable_to_shape_map() == readers[1].get_variable_to_shape_map()
    assert readers[0].get_variable_to_dtype_map() == readers[1].get_variable_to_dtype_map()


def script(resources: bool) -> tuple[Any, dict[Any, Any]]:
    """Builds a graph with variables that are cut along either axis, and others that dtf has no use for."""
    x, y = v1.placeholder("float32", [None, 4], "x"), v1.placeholder("float32", [None, 3], "y")
    ids = v1.placeholder("int64", [None], "ids")
    with v1.variable_scope("net", use_resource=resources):
        table = v1.get_variable("table", [70, 3], partitioner=v1.fixed_size_partitioner(3))
        kernel = v1.get_variable("kernel", [4, 3], partitioner=v1.fixed_size_partitioner(2, axis=1))
        bias = v1.get_variable("bias", [3])
        v1.get_variable("precise", initializer=np.float64(0.1), trainable=False)
        v1.get_variable("half", initializer=np.float16(0.1), trainable=False)
    rows = v1.nn.embedding_lookup(table, ids)
    loss = tf.reduce_mean(tf.square(tf.matmul(x, kernel) + bias + rows - y), name="loss")
    step = v1.train.AdamOptimizer(0.01).minimize(loss, v1.train.get_or_create_global_step())
    return step, {x: X, y: Y, ids: IDS}


def saver() -> None:
    for resources in (False, True):
        with tf.Graph().as_default(), v1.Session() as session:
            step, feeds = script(resources)
            v1.Variable(["carried", "over"], name="words")
            session.run(v1.global_variables_initializer())
            keeper = v1.train.Saver(sharded=True)
            for _ in range(3):
                session.run(step, feeds)
            folder = os.path.abspath(f"run{resources}")
            os.mkdir(folder)
            first = keeper.save(session, f"{folder}/model.ckpt", 3)
            for _ in range(STEPS):
                session.run(step, feeds)
            expected = session.run({variable.name: variable for variable in v1.global_variables()})

            write_graph(f"{first}.meta", {"x": X, "y": Y, "ids": IDS}, [])
            dtf("--ps", "2", "--workers", "2", "--export", f"{folder}/model.ckpt-9")
            assert tf.train.latest_checkpoint(folder) == f"{folder}/model.ckpt-9"
            assert tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths == [first, f"{folder}/model.ckpt-9"]
            assert_same_form(folder, first)
            session.run(v1.global_variables_initializer())
            keeper.restore(session, tf.train.latest_checkpoint(folder))
            for variable in v1.global_variables():
                if variable.op.name in ("words", "net/precise", "net/half", "global_step"):
                    np.testing.assert_array_equal(session.run(variable), expected[variable.name])
                else:
                    close(session.run(variable), expected[variable.name], variable.name)
            with v1.train.MonitoredTrainingSession(checkpoint_dir=folder, save_checkpoint_secs=None) as monitored:
                assert monitored.run(v1.train.get_global_step()) == 3 + STEPS


def saver_without_checkpoint() -> None:
    with tf.Graph().as_default(), v1.Session() as session:
        _, feeds = script(True)
        keeper = v1.train.Saver()
        keeper.export_meta_graph("bare.meta")
        for optimizer in (ADAM, {"type": "sgd", "learning_rate": 0.1}):
            write_graph("bare.meta", {"x": X, "y": Y, "ids": IDS}, [], optimizer=optimizer)
            dtf("--export", "bare/model.ckpt")
            dtf("--init", "bare", "--predict", "Square", "--output", "squares.npy")
            keeper.restore(session, "bare/model.ckpt")
            close(session.run("Square:0", feeds), np.load("squares.npy"), "the squares")
            assert session.run(v1.train.get_global_step()) == STEPS
            close(session.run("beta1_power/Read/ReadVariableOp:0"), 0.9 ** (1 + STEPS * (optimizer is ADAM)), "beta")


def own_graph() -> None:
    nodes = [
        {"name": "x", "op": "Placeholder", "shape": [-1, 4]},
        {"name": "w", "op": "Variable", "shape": [4, 3], "init": "glorot_uniform"},
        {"name": "output_0", "op": "MatMul", "inputs": ["x", "w"]},
    ]
    write_graph("", {"x": X, "y": Y}, nodes + SQUARED_ERROR)
    graph = json.loads(Path("graph.json").read_text())
    Path("graph.json").write_text(json.dumps({key: graph[key] for key in graph if key != "model"}))
    dtf("--export", "own/model.ckpt")
    dtf("--init", "own", "--predict", "output_0", "--output", "own.npy")
    with tf.Graph().as_default(), v1.Session() as session:
        output = tf.matmul(X, v1.get_variable("w", [4, 3]))
        v1.train.AdamOptimizer().minimize(output, v1.train.get_or_create_global_step())
        v1.train.Saver().restore(session, tf.train.latest_checkpoint("own"))
        close(session.run(output), np.load("own.npy"), "the predictions")


def layered(package: Any) -> Any:
    layers = package.layers
    x = package.Input((4,), name="x")
    hidden = layers.BatchNormalization(name="norm")(layers.Dense(5, "tanh", name="hidden")(x))
    return package.Model(x, layers.Dense(3, name="output_0")(hidden))


def check_saved_model(folder: str, **train: Any) -> Any:
    """Gives dtf's predictions, which come from a checkpoint of its own and not from the export."""
    write_graph(folder, {"x": X, "y": Y}, SQUARED_ERROR, **train)
    dtf("--checkpoint-dir", f"{folder}-own", "--export", f"{folder}-new/1/")
    dtf("--checkpoint-dir", f"{folder}-own", "--predict", "output_0", "--output", "new.npy")
    predictions = np.load("new.npy")
    old, new = (tf.saved_model.load(path) for path in (folder, f"{folder}-new/1"))
    assert np.abs(old.signatures["serving_default"](x=X)["output_0"] - predictions).max() > 1e-3
    close(new.signatures["serving_default"](x=X)["output_0"], predictions, folder)
    assert_same_form(f"{folder}-new/1/variables/variables", f"{folder}/variables/variables")
    return predictions


def keras3() -> None:
    layered(keras).export("keras3", verbose=False)
    predictions = check_saved_model("keras3")
    loaded = tf.saved_model.load("keras3-new/1")
    close(loaded.serve(X), predictions, "serve")
    close(keras.layers.TFSMLayer("keras3-new/1")(X), predictions, "TFSMLayer")
    sums = [sorted(float(tf.reduce_sum(each)) for each in held) for held in (loaded.variables, loaded._all_variables)]
    assert sums[0] == sums[1]


def keras2() -> None:
    model = layered(tf_keras)
    model.compile(tf_keras.optimizers.Adam(0.01), "mse")
    model.train_on_batch(X, Y)
    model.save("keras2")
    predictions = check_saved_model("keras2")
    close(tf_keras.models.load_model("keras2-new/1")(X), predictions, "load_model")

    model.save_weights("weights/keras2")
    dtf("--init", "weights", "--export", "weights/keras2.ckpt")
    model.load_weights(tf.train.latest_checkpoint("weights")).assert_consumed()
    close(model(X), predictions, "load_weights")
    assert model.optimizer.iterations.numpy() == 1 + STEPS


class Affine(tf.Module):
    def __init__(self) -> None:
        self.kernel = tf.Variable(RANDOM.normal(size=(4, 3)).astype("float32"), name="kernel")
        self.bias = tf.Variable(tf.zeros(3), name="bias")

    @tf.function(input_signature=[tf.TensorSpec([None, 4], name="x")])
    def __call__(self, x: Any) -> Any:
        return x @ self.kernel + self.bias


def module() -> None:
    net = Affine()
    Path("words.txt").write_text("one\n")
    net.words = tf.saved_model.Asset("words.txt")
    tf.saved_model.save(net, "module", net.__call__)
    check_saved_model("module", ema_decay=0.5)
    assert tf.io.read_file(tf.saved_model.load("module-new/1").words) == b"one\n"


def training_checkpoint() -> None:
    for package in (keras.optimizers, tf_keras.optimizers, tf_keras.optimizers.legacy):
        net, optimizer = Affine(), package.Adam(0.01, epsilon=1e-8)
        examples = iter(tf.data.Dataset.range(9))
        checkpoint = tf.train.Checkpoint(net=net, optimizer=optimizer, examples=examples)
        manager = tf.train.CheckpointManager(checkpoint, package.__name__, 3)
        tf.saved_model.save(net, "net", net.__call__)
        for step in range(2 + STEPS):
            if step == 2:
                next(examples)
                manager.save()
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(net(X) - Y))
            optimizer.apply_gradients(zip(tape.gradient(loss, net.variables), net.variables, strict=True))
        variables = optimizer.variables() if package is tf_keras.optimizers.legacy else optimizer.variables
        expected = [(variable, variable.numpy()) for variable in (*net.variables, *variables)]
        write_graph("net", {"x": X, "y": Y}, SQUARED_ERROR)
        dtf("--init", package.__name__, "--export", f"{package.__name__}/dtf.ckpt")
        checkpoint.restore(manager.latest_checkpoint)
        next(examples)
        manager = tf.train.CheckpointManager(checkpoint, package.__name__, 3)
        assert [Path(path).name for path in manager.checkpoints] == ["ckpt-1", "dtf.ckpt"]
        checkpoint.restore(manager.latest_checkpoint).assert_consumed()
        assert next(examples) == 1
        for variable, value in expected:
            close(variable.numpy(), value, f"{package.__name__}: {variable.name}")


CASES: list[Callable[[], None]] = [
    saver,
    saver_without_checkpoint,
    own_graph,
    keras3,
    keras2,
    module,
    training_checkpoint,
]

if __name__ == "__main__":
    for name in sys.argv[2:]:
        {case.__name__: case for case in CASES}[name]()
