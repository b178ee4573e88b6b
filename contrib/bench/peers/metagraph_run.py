#!/usr/bin/env python3
"""Between-graph models as TensorFlow saves them, and TensorFlow's own cluster training on from those files.

With --write FOLDER it saves each CASE there: its MetaGraph and checkpoint, dtf's graph file, and the first losses.
Otherwise it takes one of those graph files, and runs the MetaGraph's own train op on a ps task and two workers.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing.connection
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow.compat.v1 as tf
from common import Json, emit, free_ports, read_array

WORKERS, COMPARED_STEPS = 2, 10
IMAGES = {"x": "train-images-idx3-ubyte.gz", "y": "train-labels-idx1-ubyte.gz"}


def dense(name: str, x: tf.Tensor, units: int) -> tf.Tensor:
    product = tf.matmul(x, tf.get_variable(f"{name}/kernel", [x.shape[1], units]))
    return tf.nn.bias_add(product, tf.get_variable(f"{name}/bias", [units], initializer=tf.zeros_initializer()))


def convolve_and_pool(name: str, x: tf.Tensor, channels: int) -> tf.Tensor:
    x = tf.nn.conv2d(x, tf.get_variable(f"{name}/kernel", [3, 3, x.shape[3], channels]), 1, "VALID")
    x = tf.nn.bias_add(x, tf.get_variable(f"{name}/bias", [channels], initializer=tf.zeros_initializer()))
    return tf.nn.max_pool2d(tf.nn.relu(x), 2, 2, "VALID")


def image_losses(features: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    logits = dense("out", features(tf.placeholder(tf.float32, [None, 28, 28], "x") * (1 / 255)), 10)
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.placeholder(tf.int64, [None], "y"), logits=logits)


def one_layer(pixels: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(dense("hidden", tf.reshape(pixels, [-1, 784]), 100))


def two_convolutions(pixels: tf.Tensor) -> tf.Tensor:
    first = convolve_and_pool("first", tf.reshape(pixels, [-1, 28, 28, 1]), 32)
    return tf.reshape(convolve_and_pool("second", first, 64), [-1, 5 * 5 * 64])


def click_losses() -> tf.Tensor:
    start = tf.random_uniform_initializer(-0.01, 0.01)
    table = tf.get_variable("table", [2_000_000, 32], initializer=start, partitioner=tf.fixed_size_partitioner(2))
    rows = tf.reshape(tf.nn.embedding_lookup(table, tf.placeholder(tf.int64, [None, 26], "x")), [-1, 26 * 32])
    logits = dense("out", tf.nn.relu(dense("hidden", rows, 64)), 1)
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.placeholder(tf.float32, [None, 1], "y"), logits=logits)


class Case(NamedTuple):
    losses: Callable[[], tf.Tensor]
    data: dict[str, str]
    batch: int
    optimizer: str
    rate: float


OPTIMIZERS = {"adam": tf.train.AdamOptimizer, "adagrad": tf.train.AdagradOptimizer}
CASES = {
    "tf-dense": Case(partial(image_losses, one_layer), IMAGES, 100, "adam", 0.001),
    "tf-embedding": Case(click_losses, {"x": "click-ids.npy", "y": "click-labels.npy"}, 1024, "adagrad", 0.1),
    "tf-conv": Case(partial(image_losses, two_convolutions), IMAGES, 128, "adam", 0.001),
}


def examples(files: dict[str, str], folder: Path) -> dict[str, Any]:
    return {f"{name}:0": read_array(folder / path) for name, path in files.items()}


def write(name: str, folder: Path, data_dir: Path, target: str) -> None:
    case = CASES[name]
    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(ps_tasks=1)):
        loss = tf.reduce_mean(case.losses(), name="loss")
        update = OPTIMIZERS[case.optimizer](case.rate).minimize(loss, tf.train.get_or_create_global_step())
    saver, data, losses = tf.train.Saver(), examples(case.data, data_dir), []
    with tf.Session(target) as session:
        session.run(tf.global_variables_initializer())
        saver.save(session, str(folder / f"{name}.ckpt"), write_state=False)
        for start in range(0, COMPARED_STEPS * case.batch, case.batch):
            shape = {key: [-1, *session.graph.get_tensor_by_name(key).shape[1:]] for key in data}
            feeds = {key: array[start : start + case.batch].reshape(shape[key]) for key, array in data.items()}
            losses.append(float(session.run(loss, feeds)))
            session.run(update, feeds)
    optimizer = {"type": case.optimizer, "learning_rate": case.rate}
    train = {"loss": "loss", "optimizer": optimizer, "batch_size": case.batch, "steps": COMPARED_STEPS}
    graph = {"model": f"{name}.ckpt.meta", "data": {"train": case.data}, "train": train}
    (folder / f"{name}.json").write_text(json.dumps(graph))
    (folder / f"{name}-losses.json").write_text(json.dumps(losses))


def write_all(flags: argparse.Namespace) -> None:
    cluster = {job: [f"127.0.0.1:{port}"] for job, port in zip(("ps", "worker"), free_ports(2), strict=True)}
    servers = {job: tf.train.Server(cluster, job, 0) for job in cluster}
    for name in flags.names:
        with tf.Graph().as_default():
            write(name.name, flags.write, flags.data_dir, servers["worker"].target)
        tf.Session.reset(servers["worker"].target)


def preloaded(graph: Json, meta: tf.MetaGraphDef, data_dir: Path, index: int) -> tuple[Json, dict[tf.Operation, Json]]:
    """Batches sliced from variables, TensorFlow's cheapest way in; and the ops and feeds that fill those."""
    placeholders = {f"{node.name}:0": node.attr for node in meta.graph_def.node if node.op == "Placeholder"}
    cursor = tf.Variable(np.int64(-1), collections=[])
    position, batch, fed = tf.assign_add(cursor, 1), graph["train"]["batch_size"], {}
    preload: dict[tf.Operation, Json] = {cursor.initializer: {}}
    for name, whole in examples(graph["data"]["train"], data_dir).items():
        share = whole[index::WORKERS].reshape(-1, *(axis.size for axis in placeholders[name]["shape"].shape.dim[1:]))
        source = tf.placeholder(share.dtype, share.shape)
        held = tf.Variable(source, collections=[], trainable=False)
        preload[held.initializer] = {source: share}
        start = position % (len(share) // batch) * batch
        part = tf.ensure_shape(held[start : start + batch], [batch, *share.shape[1:]])
        fed[name] = tf.cast(part, placeholders[name]["dtype"].type)
    return fed, preload


def serve(flags: argparse.Namespace, cluster: Json, job: str, index: int, restored: Any) -> None:
    config = tf.ConfigProto(intra_op_parallelism_threads=flags.threads)
    server = tf.train.Server(cluster, job, index, config=config)
    if job == "ps":
        server.join()
    graph, here, meta = json.loads(flags.names[0].read_text()), f"/job:worker/task:{index}", tf.MetaGraphDef()
    path = flags.names[0].with_name(graph["model"])
    meta.ParseFromString(path.read_bytes())
    with tf.device(here):
        fed, preload = preloaded(graph, meta, flags.data_dir, index)
        saver = tf.train.import_meta_graph(meta, input_map=fed)
    config.device_filters.extend(["/job:ps", here])
    with tf.Session(server.target, config=config) as session:
        for op, feeds in preload.items():
            session.run(op, feeds)
        if index == 0:
            saver.restore(session, str(path.with_suffix("")))
            restored.set()
        restored.wait()
        (update,) = tf.get_collection(tf.GraphKeys.TRAIN_OP)  # it ends by adding to the global step
        run, logged = session.make_callable([update.outputs[0], session.graph.get_tensor_by_name("loss:0")]), 0
        while True:
            step, loss = run()
            if index == 0 and step - logged >= flags.log_every:
                logged = step
                emit("step", step=int(step), loss=float(loss))


def launch(flags: argparse.Namespace) -> None:
    """The tasks are forked, which spares each the import; so nothing of TensorFlow's may have run yet."""
    addresses = [f"127.0.0.1:{port}" for port in free_ports(1 + WORKERS)]
    cluster, forking = {"worker": addresses[1:], "ps": addresses[:1]}, multiprocessing.get_context("fork")
    restored = forking.Event()
    tasks = [
        forking.Process(target=serve, args=(flags, cluster, job, index, restored), daemon=True)
        for job in cluster
        for index in range(len(cluster[job]))
    ]
    for task in tasks:
        task.start()
    multiprocessing.connection.wait([task.sentinel for task in tasks])
    raise SystemExit("a task has ended")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", type=Path, metavar="CASE | GRAPH")
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=0, help="per task; 0 leaves TensorFlow's default")
    parser.add_argument("--log-every", type=int, default=100)
    arguments = parser.parse_args()
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    (write_all if arguments.write else launch)(arguments)
