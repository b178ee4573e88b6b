#!/usr/bin/env python3
"""A between-graph training script, as TensorFlow 1 had them written. It knows nothing of dtf.

Start one copy for each task. The workers train until the global step is --last_step, and go on from --logdir.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

BATCH = 40


def dense(name: str, x: tf.Tensor, units: int) -> tf.Tensor:
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [x.shape[1], units])
        return tf.matmul(x, kernel) + tf.get_variable("bias", [units], initializer=tf.zeros_initializer())


def train(flags: argparse.Namespace, cluster: tf.train.ClusterSpec, target: str) -> None:
    table = np.loadtxt(Path(__file__).with_name("spirals.csv"), delimiter=",", skiprows=1)
    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{flags.task}")):
        points = tf.placeholder(tf.float32, [None, 2], "points")
        arms = tf.placeholder(tf.int64, [None], "arms")
        logits = dense("out", tf.tanh(dense("second", tf.tanh(dense("first", points, 16)), 16)), 3)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=arms, logits=logits), name="loss")
        global_step = tf.train.get_or_create_global_step()
        rate = tf.train.exponential_decay(0.03, global_step, decay_steps=100, decay_rate=0.5)
        update = tf.train.AdamOptimizer(rate).minimize(loss, global_step)

    hooks = [tf.train.StopAtStepHook(last_step=flags.last_step)]
    with tf.train.MonitoredTrainingSession(
        target, flags.task == 0, flags.logdir, hooks=hooks, save_summaries_steps=None, log_step_count_steps=None
    ) as session:
        while not session.should_stop():
            step = session.run_step_fn(lambda step_context: step_context.session.run(global_step))
            batch = table[np.arange(step * BATCH, (step + 1) * BATCH) % len(table)]
            value, _ = session.run([loss, update], {points: batch[:, :2], arms: batch[:, 2]})
            print(f"step {step + 1} loss {value:.7f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ps_hosts", default="127.0.0.1:2222")
    parser.add_argument("--worker_hosts", default="127.0.0.1:2223")
    parser.add_argument("--job", choices=["ps", "worker"], required=True)
    parser.add_argument("--task", type=int, default=0)
    parser.add_argument("--logdir", default="logs")
    parser.add_argument("--last_step", type=int, default=50)
    flags = parser.parse_args()
    tf.disable_v2_behavior()
    cluster = tf.train.ClusterSpec({"ps": flags.ps_hosts.split(","), "worker": flags.worker_hosts.split(",")})
    server = tf.distribute.Server(cluster, flags.job, flags.task)
    if flags.job == "ps":
        server.join()
    train(flags, cluster, server.target)


if __name__ == "__main__":
    main()
