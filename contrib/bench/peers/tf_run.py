#!/usr/bin/env python3
"""dtf-run's flags and JSON lines, carried out by TensorFlow.

Without --workers it is the reference for results: one process, examples in file order.
With --timed it is the peer for speed in one process: a step is one call, with nothing fed.
With --ps and --workers it is the peer for speed on a cluster: real gRPC servers on loopback,
between-graph replication, replica_device_setter and, in sync mode, SyncReplicasOptimizer.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from argparse import Namespace
from functools import partial

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
from common import Json, emit, free_ports, load_graph, load_split, parse_flags


def fetch_once(graph: Json, flags: Namespace) -> None:
    model = tfg.Model(graph, training=False)
    names = flags.fetch or graph["fetch"]
    tensors = [model[name] for name in names]
    feeds = {model[name]: np.load(path) for name, path in (f.split("=", 1) for f in flags.feed)}
    with tf.Session() as session:
        initialize(session, model.variables, flags)
        for name, tensor, value in zip(names, tensors, session.run(tensors, feeds), strict=True):
            value = np.asarray(value.decode() if isinstance(value, bytes) else value)
            emit("fetch", name=name, dtype=tensor.dtype.base_dtype.name, shape=value.shape, value=value.tolist())


def initialize(session: tf.Session, variables: dict[str, tfg.Tensor], flags: Namespace) -> None:
    session.run(tf.global_variables_initializer())
    if flags.init:
        for name, value in load_file(flags.init).items():
            if name in variables:
                variables[name].load(value, session)


def train_alone(graph: Json, flags: Namespace) -> None:
    train = graph["train"]
    model = tfg.Model(graph, training=True)
    # The step as a feed and the loss in a run of its own: neither can race with the update.
    fed_step = tf.placeholder(tf.int64, [])
    update = tfg.reference_update(train, model, fed_step)
    watched = {name: model[name] for name in [train["loss"], *train.get("metrics", [])]}
    averages, average = {}, tf.no_op()
    if "ema_decay" in train:
        ema = tf.train.ExponentialMovingAverage(train["ema_decay"])
        trainable = {name: v for name, v in model.variables.items() if v.trainable}
        average = ema.apply(list(trainable.values()))
        averages = {name: ema.average(v) for name, v in trainable.items()}
    data = load_split(graph, flags, "train")
    with tf.Session() as session:
        initialize(session, model.variables, flags)
        for name, shadow in averages.items():
            shadow.load(session.run(model.variables[name]), session)
        for done in range(train["steps"]):
            rows = np.arange(train.get("batch_size", 0)) + done * train.get("batch_size", 0)
            feeds = {fed_step: done, **{model[name]: array[rows % len(array)] for name, array in data.items()}}
            if (done + 1) % flags.log_every == 0:
                values = {name: float(value) for name, value in session.run(watched, feeds).items()}
                emit("step", step=done + 1, loss=values.pop(train["loss"]), metrics=values)
            session.run(update, feeds)
            session.run(average)
        if "eval" in graph:
            evaluate(session, graph, flags, {**model.variables, **averages})
        if flags.export:
            saved = {**model.variables, **{f"{name}/ema": shadow for name, shadow in averages.items()}}
            save_file({name: np.asarray(value) for name, value in session.run(saved).items()}, flags.export)
    emit("done", step=train["steps"])


def evaluate(session: tf.Session, graph: Json, flags: Namespace, variables: dict[str, tfg.Tensor]) -> None:
    model = tfg.Model(graph, training=False, variables=variables)
    metrics = {name: model[name] for name in graph["eval"]["metrics"]}
    data = load_split(graph, flags, "eval")
    count = len(next(iter(data.values())))
    totals = dict.fromkeys(metrics, 0.0)
    for start in range(0, count, 500):
        feeds = {model[name]: array[start : start + 500] for name, array in data.items()}
        for name, value in session.run(metrics, feeds).items():
            totals[name] += float(value) * min(500, count - start) / count
    emit("eval", step=graph["train"]["steps"], examples=count, metrics=totals)


def preloaded(graph: Json, flags: Namespace, batch: int, share: slice) -> tuple[Json, dict[tf.Operation, Json]]:
    """Batches sliced from variables, TensorFlow's cheapest way in; and the ops and feeds that fill those."""
    nodes = {node["name"]: node for node in graph["nodes"]}
    fed, preload = {}, {}
    cursor = tf.Variable(np.int64(-1), trainable=False, collections=[tf.GraphKeys.LOCAL_VARIABLES])
    position = tf.assign_add(cursor, 1)
    for name, array in load_split(graph, flags, "train").items():
        array = array[share]
        source = tf.placeholder(array.dtype, array.shape)
        held = tf.Variable(source, trainable=False, collections=[], use_resource=False)
        preload[held.initializer] = {source: array}
        start = position % (len(array) // batch) * batch
        part = tf.ensure_shape(held[start : start + batch], [batch, *array.shape[1:]])
        fed[name] = tf.cast(part, nodes[name].get("dtype", "float32"))
    return fed, preload


def train_timed(graph: Json, flags: Namespace) -> None:
    train = graph["train"]
    if flags.compile:
        tf.enable_resource_variables()  # XLA compiles no other kind
    fed, preload = preloaded(graph, flags, train.get("batch_size", 1), slice(None))
    model = tfg.TimedModel(graph, training=True, fed=fed)
    step = tf.train.get_or_create_global_step()
    update = tfg.minimize(train, model, tfg.optimizer(train["optimizer"], step), step)
    config = tf.ConfigProto(intra_op_parallelism_threads=flags.threads, inter_op_parallelism_threads=flags.inter_op)
    with tf.Session(config=config) as session:
        session.run(tf.local_variables_initializer())
        initialize(session, model.variables, flags)
        for op, feeds in preload.items():
            session.run(op, feeds)
        run = session.make_callable([model[train["loss"]], update])
        for done in range(1, train["steps"] + 1):
            loss, _ = run()
            if done == 1 or done % flags.log_every == 0:
                emit("step", step=done, loss=float(loss))
    emit("done", step=train["steps"])


def serve_task(graph: Json, flags: Namespace) -> None:
    task = json.loads(flags.task)
    cluster, job, index = tf.train.ClusterSpec(task["cluster"]), task["job"], task["index"]
    config = tf.ConfigProto(intra_op_parallelism_threads=flags.threads)
    server = tf.train.Server(cluster, job_name=job, task_index=index, config=config)
    if job == "ps":
        server.join()
    train, chief = graph["train"], index == 0
    sync = train.get("mode", "sync") == "sync"
    batch = train.get("batch_size", 1) // (flags.workers if sync else 1)
    here = f"/job:worker/task:{index}"
    with tf.device(here):
        fed, preload = preloaded(graph, flags, batch, slice(index, None, flags.workers))
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=here)):
        step = tf.train.get_or_create_global_step()
        model = tfg.Model(graph, training=True, fed=fed, partition=True)
        opt = tfg.optimizer(train["optimizer"], step)
        if sync:
            opt = tf.train.SyncReplicasOptimizer(opt, flags.workers, flags.workers)
        with tf.control_dependencies([tfg.minimize(train, model, opt, step)]):
            reached = step.read_value()
        loss = model[train["loss"]]
        hooks = [opt.make_session_run_hook(chief, num_tokens=0)] if sync else []
        creator = tf.train.ChiefSessionCreator if chief else tf.train.WorkerSessionCreator
        # By default a worker that comes up before the chief sleeps 30 s.
        session_manager.SessionManager = partial(session_manager.SessionManager, recovery_wait_secs=0.1)
        config.device_filters.extend(["/job:ps", here])
        with tf.train.MonitoredSession(creator(master=server.target, config=config), hooks) as monitored:
            session = monitored._tf_sess()
            for op, feeds in preload.items():
                session.run(op, feeds)
            run, logged, now = session.make_callable([reached, loss]), -flags.log_every, 0
            while now < train["steps"]:
                now, value = run()
                if chief and now - logged >= flags.log_every:
                    logged = now
                    emit("step", step=int(now), loss=float(value))
            if chief:
                emit("done", step=int(now))
            os._exit(0)


def launch_cluster(flags: Namespace) -> int:
    ports = [f"127.0.0.1:{port}" for port in free_ports(flags.ps + flags.workers)]
    cluster = {"worker": ports[flags.ps :], "ps": ports[: flags.ps]}
    tasks = [
        subprocess.Popen(
            [sys.executable, *sys.argv, "--task", json.dumps({"cluster": cluster, "job": job, "index": i})]
        )
        for job in cluster
        for i in range(len(cluster[job]))
    ]
    try:
        return tasks[0].wait()
    finally:
        for task in tasks:
            task.kill()


if __name__ == "__main__":
    flags = parse_flags(__doc__)
    graph = load_graph(flags)
    if flags.workers and not flags.task:
        sys.exit(launch_cluster(flags))
    if flags.compile:
        os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"

    import tensorflow.compat.v1 as tf
    import tf_graph as tfg
    from safetensors.numpy import load_file, save_file
    from tensorflow.python.training import session_manager

    tf.logging.set_verbosity(tf.logging.ERROR)
    if flags.task:
        serve_task(graph, flags)
    elif flags.fetch or "train" not in graph:
        fetch_once(graph, flags)
    elif flags.timed:
        train_timed(graph, flags)
    else:
        train_alone(graph, flags)
