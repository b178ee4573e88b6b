#!/usr/bin/env python3
"""Trains on TensorFlow's and Keras' losses in dtf, on a cluster, and compares each step with TensorFlow's own.

Usage: tensorflow_losses.py DTF-RUN FOLDER, with a Python that has TensorFlow, Keras 3 and tf_keras. Each loss has a
linear model of its own in one MetaGraph, so a wrong gradient shows in that loss's later steps.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf_keras

v1 = tf.compat.v1
BATCH, CLASSES, STEPS, RATE = 10, 4, 3, 0.2
Loss = Callable[[Any], Any]  # of the logits


def script_losses(ids: Any, hot: Any, weight: Any) -> Iterator[tuple[str, Loss]]:
    losses, column = v1.losses, weight[:, None]
    weighted: dict[str, tuple[Callable[..., Any], Any]] = {
        "absolute": (partial(losses.absolute_difference, hot), column),
        "cosine": (partial(losses.cosine_distance, hot, axis=1), column),
        "hinge": (partial(losses.hinge_loss, hot), column),
        "huber": (partial(losses.huber_loss, hot), column),
        "log": (lambda z, **given: losses.log_loss(hot, tf.sigmoid(z), **given), column),
        "squared": (partial(losses.mean_squared_error, hot), hot + column),
        "sigmoid": (partial(losses.sigmoid_cross_entropy, hot, label_smoothing=0.1), column),
        "softmax": (partial(losses.softmax_cross_entropy, hot, label_smoothing=0.1), weight),
        "sparse": (partial(losses.sparse_softmax_cross_entropy, ids), weight),
    }
    for name, (loss, weights) in weighted.items():
        yield name, loss
        for reduction in ("SUM", "MEAN", "SUM_OVER_BATCH_SIZE", "SUM_BY_NONZERO_WEIGHTS"):
            yield f"{name}_{reduction}", partial(loss, weights=weights, reduction=getattr(losses.Reduction, reduction))
    yield "pairwise", partial(losses.mean_pairwise_squared_error, hot)
    yield "nn_sigmoid", lambda z: tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(hot, z))
    yield "nn_weighted", lambda z: tf.reduce_mean(tf.nn.weighted_cross_entropy_with_logits(hot, z, 3.0))
    yield "nn_soft_labels", lambda z: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(tf.sigmoid(z), z))
    yield "nn_poisson", lambda z: tf.reduce_mean(tf.nn.log_poisson_loss(3 * hot, z, compute_full_loss=True))
    yield "nn_average", lambda z: tf.nn.compute_average_loss(tf.reduce_sum(z * z, 1), weight)
    yield "normalized", lambda z: tf.reduce_mean(hot * tf.math.l2_normalize(z, 1))
    yield "moments", lambda z: tf.reduce_sum(tf.multiply(*tf.nn.moments(z, [0])))
    yield "deviation", tf.math.reduce_std
    yield "by_batch", lambda z: tf.nn.l2_loss(z - hot) / tf.cast(tf.shape(z)[0], tf.float32)
    yield "by_class", lambda z: tf.nn.l2_loss(tf.math.unsorted_segment_mean(z, ids, CLASSES))
    yield "in_top", lambda z: tf.reduce_mean(z * z) + tf.reduce_mean(tf.cast(tf.math.in_top_k(ids, z, 2), tf.float32))


def keras_losses(library: Any, ids: Any, hot: Any, weight: Any) -> Iterator[tuple[str, Loss]]:
    def case(name: str, activation: Loss, **options: Any) -> Iterator[tuple[str, Loss]]:
        labels = ids if name.startswith("Sparse") else hot
        loss = tf.function(getattr(library.losses, name)(**options).__call__, autograph=False)
        title = "_".join([library.__name__, name, activation.__name__, *options])
        yield title, lambda z: loss(labels, activation(z))
        if name not in ("Dice", "Tversky"):
            yield f"{title}_weighted", lambda z: loss(labels, activation(z), weight)

    plain = """MeanSquaredError MeanAbsoluteError MeanSquaredLogarithmicError Huber LogCosh
        CategoricalHinge CosineSimilarity Poisson BinaryCrossentropy BinaryFocalCrossentropy"""
    for name in plain.split() + ["Dice", "Tversky"] * (library is keras):
        yield from case(name, tf.sigmoid)
    for name in ["CategoricalCrossentropy", "SparseCategoricalCrossentropy", "CategoricalFocalCrossentropy"]:
        yield from case(name, tf.nn.softmax)
        yield from case(name, tf.identity, from_logits=True)
    yield from case("KLDivergence", tf.nn.softmax)
    yield from case("BinaryCrossentropy", tf.identity, from_logits=True, label_smoothing=0.1)


def write_model(folder: Path) -> list[dict[str, float]]:
    """Gives each step's losses."""
    generator = np.random.default_rng(0)
    data = {
        "x": generator.normal(size=(BATCH * STEPS, 3)).astype(np.float32),
        "ids": generator.integers(0, CLASSES, BATCH * STEPS),
        "weight": generator.integers(0, 3, BATCH * STEPS).astype(np.float32) / 2,
    }
    for name, values in data.items():
        np.save(folder / name, values)
    with tf.Graph().as_default(), v1.Session() as session:
        x, ids, weight = (v1.placeholder(a.dtype, [None, *a.shape[1:]], name) for name, a in data.items())
        given = ids, tf.one_hot(ids, CLASSES), weight
        losses = {}
        for name, loss in (*script_losses(*given), *keras_losses(tf_keras, *given), *keras_losses(keras, *given)):
            w = v1.Variable(generator.normal(size=(3, CLASSES)).astype(np.float32), name=f"of/{name}")
            losses[name] = tf.identity(loss(x @ w), f"losses/{name}")
        step = v1.train.GradientDescentOptimizer(RATE).minimize(tf.add_n(list(losses.values()), "loss"))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
        train = {"loss": "loss", "metrics": [f"losses/{name}" for name in losses], "shuffle": False}
        train |= {"batch_size": BATCH, "steps": STEPS, "optimizer": {"type": "sgd", "learning_rate": RATE}}
        graph = {"model": "model.ckpt.meta", "data": {"train": {name: f"{name}.npy" for name in data}}, "train": train}
        (folder / "graph.json").write_text(json.dumps(graph))
        feeds = [{f"{name}:0": a[i * BATCH : (i + 1) * BATCH] for name, a in data.items()} for i in range(STEPS)]
        return [session.run([losses, step], feed)[0] for feed in feeds]


def main() -> int:
    program, folder = sys.argv[1], Path(sys.argv[2])
    expected, faults = write_model(folder), 0
    for cluster in ("", "--ps 2 --workers 3"):
        command = [program, str(folder / "graph.json"), "--json", "--log-every", "1", *cluster.split()]
        events = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
        for event, wanted in zip((e for e in events if e["event"] == "step"), expected, strict=True):
            for name, value in wanted.items():
                found = event["metrics"][f"losses/{name}"]
                if found is None or not abs(found - value) <= 1e-4 * (abs(value) + 0.1):
                    print(f"{name}, step {event['step']}, {cluster}: found {found}, expected {value}")
                    faults += 1
    print(f"{len(expected[0])} losses, {faults} faults")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
