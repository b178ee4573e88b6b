"""TensorFlow trains, dtf goes on from its checkpoint, and TensorFlow from dtf's. That must equal TensorFlow alone.

Run in an empty folder, with dtf-run in PATH.
"""

import json
import subprocess
import unittest
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

v1 = tf.compat.v1
PART, TOLERANCE = 6, 2e-4  # steps, and a relative difference
RANDOM = np.random.default_rng(1)
X, Y = RANDOM.normal(size=(12, 4)).astype(np.float32), RANDOM.normal(size=(12, 2)).astype(np.float32)
IDS = RANDOM.integers(0, 9, 12)
DECAY = {"schedule": "exponential", "initial": 0.1, "decay_steps": 10, "decay_rate": 0.5}
Json = dict[str, Any]


def in_dtf(graph: Json, optimizer: Json, *flags: str, **train: Any) -> list[float]:
    train |= {"loss": "loss", "optimizer": optimizer, "batch_size": len(X), "steps": PART}
    Path("graph.json").write_text(json.dumps(graph | {"train": train}))
    command = ["dtf-run", "graph.json", "--ps", "2", "--workers", "2", "--json", "--log-every", "1", *flags]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return [event["loss"] for event in map(json.loads, lines) if event["event"] == "step"]


class Graphs(unittest.TestCase):
    """With a partitioned table and moving averages. The variables and all else that the Saver keeps are compared."""

    def check(self, make: Any, optimizer: Json, scope: str = "", has_step: bool = True) -> None:
        with tf.Graph().as_default():
            v1.set_random_seed(1)
            x, y = v1.placeholder(tf.float32, [None, 4], "x"), v1.placeholder(tf.float32, [None, 2], "y")
            table = v1.get_variable("table", [9, 2], partitioner=v1.fixed_size_partitioner(2))
            rows = v1.nn.embedding_lookup(table, v1.placeholder(tf.int64, [None], "ids"))
            loss = tf.reduce_mean(tf.square(tf.tanh(x @ v1.get_variable("w", [4, 2])) + rows - y), name="loss")
            step = v1.train.get_or_create_global_step() if has_step else None
            with v1.variable_scope(scope):
                update = make(step).minimize(loss, step)
            average = v1.train.ExponentialMovingAverage(0.8).apply(v1.trainable_variables())
            saver, feeds = v1.train.Saver(), {x: X, y: Y, "ids:0": IDS}

            def train(session: Any) -> list[float]:
                losses = []
                for _ in range(PART):
                    losses.append(session.run(loss, feeds))
                    session.run(update, feeds)
                    session.run(average)
                return losses

            with v1.Session() as session:
                session.run(v1.global_variables_initializer())
                train(session)
                saver.save(session, "./first")
                alone, state = train(session) + train(session), session.run(v1.global_variables())
                graph = {"model": "first.meta", "data": {"train": {name: f"{name}.npy" for name in ("x", "y", "ids")}}}
                moved = in_dtf(graph, optimizer, "--export", "second.ckpt", ema_decay=0.8)
                saver.restore(session, "./second.ckpt")
                np.testing.assert_allclose(moved + train(session), alone, rtol=TOLERANCE)
                for variable, expected in zip(v1.global_variables(), state, strict=True):
                    np.testing.assert_allclose(session.run(variable), expected, TOLERANCE, 1e-5, err_msg=variable.name)

    def test_adam_with_a_decay_in_a_scope(self) -> None:
        def make(step: tf.Variable) -> Any:
            return v1.train.AdamOptimizer(v1.train.exponential_decay(0.1, step, 10, 0.5))

        self.check(make, {"type": "adam", "learning_rate": DECAY}, "training")

    def test_adam_without_a_global_step(self) -> None:
        optimizer = {"type": "adam", "learning_rate": 0.1, "beta1": 1e-8}  # whose power underflows
        self.check(lambda _: v1.train.AdamOptimizer(0.1, 1e-8), optimizer, has_step=False)

    def test_momentum_under_another_name(self) -> None:
        optimizer = {"type": "momentum", "learning_rate": 0.1, "momentum": 0.9, "use_nesterov": True}
        self.check(lambda _: v1.train.MomentumOptimizer(0.1, 0.9, name="own", use_nesterov=True), optimizer)

    def test_adagrad(self) -> None:
        self.check(lambda _: v1.train.AdagradOptimizer(0.1), {"type": "adagrad", "learning_rate": 0.1})

    def test_rmsprop(self) -> None:
        for centered in False, True:
            rule = v1.train.RMSPropOptimizer(0.05, momentum=0.5, centered=centered)
            optimizer = {"type": "rmsprop", "learning_rate": 0.05, "momentum": 0.5, "centered": centered}
            self.check(lambda _, rule=rule: rule, optimizer)

    def test_ftrl(self) -> None:
        self.check(lambda _: v1.train.FtrlOptimizer(0.1), {"type": "ftrl", "learning_rate": 0.1})


class Keras(unittest.TestCase):
    """The model is a SavedModel of another instance, so that its layers have other names, where Keras allows that."""

    def check(self, library: Any, rule: Any, optimizer: Json) -> None:
        def build() -> Any:
            layers = [library.layers.Dense(4, "tanh"), library.layers.Dense(4, "tanh"), library.layers.Dense(2)]
            return library.Sequential([library.Input((4,), name="x"), *layers])

        def train() -> list[float]:
            return [model.fit(X, Y, len(X), verbose=0).history["loss"][0] for _ in range(PART)]

        model = build()
        if library is keras:
            model.export("saved", verbose=False)
        else:
            build().save("saved")
        (output,) = tf.saved_model.load("saved").signatures["serving_default"].structured_outputs
        model.compile(rule, "mse")
        checkpoint = tf.train.Checkpoint(model=model, optimizer=rule)
        train()
        checkpoint.write("first")
        alone = train() + train()
        nodes = [
            {"name": "y", "op": "Placeholder", "shape": [-1, 2]},
            {"name": "errors", "op": "SquaredDifference", "inputs": [output, "y"]},
            {"name": "loss", "op": "Mean", "inputs": ["errors"]},
        ]
        graph = {"model": "saved", "nodes": nodes, "data": {"train": {"x": "x.npy", "y": "y.npy"}}}
        moved = in_dtf(graph, optimizer, "--init", "first", "--export", "second.ckpt")
        checkpoint.read("second.ckpt").assert_consumed()
        np.testing.assert_allclose(moved + train(), alone, rtol=TOLERANCE)
        self.assertEqual(int(rule.iterations), 3 * PART)

    def check_family(self, library: Any, kinds: Any) -> None:
        self.check(library, kinds.Adam(0.05), {"type": "adam", "learning_rate": 0.05, "epsilon": 1e-7})
        self.check(library, kinds.SGD(0.1, 0.9), {"type": "momentum", "learning_rate": 0.1, "momentum": 0.9})
        rmsprop = {"type": "rmsprop", "learning_rate": 0.01, "momentum": 0.5, "epsilon": 1e-7}
        self.check(library, kinds.RMSprop(0.01, momentum=0.5), rmsprop)

    def test_keras_3(self) -> None:
        self.check_family(keras, keras.optimizers)

    def test_keras_2(self) -> None:
        self.check_family(tf_keras, tf_keras.optimizers)

    def test_legacy_optimizers(self) -> None:
        self.check_family(tf_keras, tf_keras.optimizers.legacy)


if __name__ == "__main__":
    for name, array in {"x": X, "y": Y, "ids": IDS}.items():
        np.save(name, array)
    unittest.main()
