"""Saves recurrent models with TensorFlow, trains each there for a few steps, and keeps what it got.

    tensorflow_recurrent.py FOLDER [GLOB...]

Each model gets a folder with a graph file, its data, and expected.npz for tensorflow_recurrent_check.py.
"""

import json
import os
import sys
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import keras
import numpy as np
import tensorflow as tf
import tf_keras

v1 = tf.compat.v1
cells = v1.nn.rnn_cell
BATCH, LENGTH, WORDS, STEPS, RATE = 7, 6, 11, 3, 0.3

generator = np.random.default_rng(1)
ids = generator.integers(1, WORDS, (BATCH, LENGTH)).astype(np.int32)
ids[0, :2] = ids[1, 3:] = ids[2] = ids[3, 1::2] = ids[4, :5] = 0
lengths = np.array([5, 3, 0, 1, 4, 5, 2], np.int32)


def is_wanted(name: str) -> bool:
    return any(fnmatch(name, glob) for glob in sys.argv[2:] or ["*"])


def keep(folder: Path, graph: dict[str, Any], data: dict[str, Any], expected: dict[str, Any]) -> None:
    for name, values in data.items():
        np.save(folder / f"{name}.npy", values)
    sources = {name: f"{name}.npy" for name in data}
    optimizer = {"type": "sgd", "learning_rate": RATE}
    train = {"loss": "loss", "optimizer": optimizer, "batch_size": BATCH, "steps": STEPS, "shuffle": False}
    (folder / "graph.json").write_text(
        json.dumps(graph | {"data": {"train": sources, "eval": sources}, "train": train})
    )
    np.savez(folder / "expected.npz", **expected)


def from_keras(name: str, layers: Callable[[Any, Any], Any], *, length: int | None = None, masks: bool = True) -> None:
    for version, k in (("keras2", tf_keras), ("keras3", keras)):
        if not is_wanted(f"{version}-{name}"):
            continue
        k.utils.set_random_seed(1)
        x = k.Input((length,), dtype="int32", name="ids")
        embedded = k.layers.Embedding(WORDS, 3, "glorot_normal", mask_zero=masks)(x)
        model = k.Model(x, k.layers.Dense(2, name="y")(layers(k.layers, embedded)))
        for weight in model.trainable_weights:
            weight.assign(generator.uniform(-0.8, 0.8, weight.shape))
        folder = Path(sys.argv[1], f"{version}-{name}")
        if k is keras:
            model.export(str(folder / "saved"), verbose=False)
        else:
            model.save(folder / "saved")
        losses = []
        for _ in range(STEPS):
            with tf.GradientTape() as tape:
                losses.append(tf.reduce_mean(tf.sin(model(ids))))
            weights = model.trainable_weights
            for weight, gradient in zip(weights, tape.gradient(losses[-1], weights), strict=True):
                weight.assign_sub(RATE * tf.convert_to_tensor(gradient))
        nodes = [
            {"name": "out", "op": "Identity", "inputs": ["output_0" if k is keras else "y"]},
            {"name": "terms", "op": "Sin", "inputs": ["out"]},
            {"name": "loss", "op": "Mean", "inputs": ["terms"]},
        ]
        expected = {f"variable {i}": weight.numpy() for i, weight in enumerate(model.trainable_weights)}
        graph = {"model": "saved", "nodes": nodes, "outputs": ["out"]}
        keep(folder, graph, {"ids": ids}, expected | {"losses": losses, "out": model(ids)})


def from_script(name: str, layers: Callable[[Any, Any], Any], *, length: int | None = None) -> None:
    """With TensorFlow 1's control flow and variables, and with TensorFlow 2's. The file has its own gradients."""
    for version in ("v1", "v2"):
        if not is_wanted(f"{version}-{name}"):
            continue
        (v1.disable_control_flow_v2 if version == "v1" else v1.enable_control_flow_v2)()
        folder = Path(sys.argv[1], f"{version}-{name}")
        scope = v1.variable_scope(
            "model", use_resource=version == "v2", initializer=v1.random_uniform_initializer(-1, 1)
        )
        with tf.Graph().as_default(), scope, v1.name_scope(""), v1.Session() as session:
            v1.set_random_seed(1)
            x, n = v1.placeholder(tf.int32, [None, length], "ids"), v1.placeholder(tf.int32, [None], "lengths")
            out = tf.identity(layers(tf.gather(v1.get_variable("table", [WORDS, 3]), x), n), "out")
            loss = tf.reduce_mean(tf.sin(out), name="loss")
            step = v1.train.GradientDescentOptimizer(RATE).minimize(loss)
            session.run(v1.global_variables_initializer())
            folder.mkdir(parents=True, exist_ok=True)
            v1.train.Saver().save(session, str(folder / "model.ckpt"))
            feeds = {x: ids, n: lengths}
            losses = [session.run([loss, step], feeds)[0] for _ in range(STEPS)]
            expected = {f"variable {i}": value for i, value in enumerate(session.run(v1.trainable_variables()))}
            data = {"ids": ids} | ({"lengths": lengths} if n.consumers() else {})
            graph = {"model": "model.ckpt.meta", "outputs": ["out"]}
            keep(folder, graph, data, expected | {"losses": losses, "out": session.run(out, feeds)})


def encoder_decoder(k: Any, x: Any) -> Any:
    _, h, c = k.LSTM(4, return_state=True)(x)
    ys, _, last = k.LSTM(4, return_sequences=True, return_state=True)(x, initial_state=[h, c])
    return k.Concatenate()([k.GRU(4)(ys, initial_state=last), c])


def with_states(outputs: Any, states: Any) -> Any:
    ys = tf.concat(tf.nest.flatten(outputs), 2)
    return ys + tf.reduce_sum(tf.sin(tf.concat(tf.nest.flatten(states), 1)), 1)[:, None, None]


def dynamic(cell: Callable[[], Any], *, ends: bool = True) -> Callable[[Any, Any], Any]:
    return lambda x, n: with_states(*v1.nn.dynamic_rnn(cell(), x, n if ends else None, dtype=tf.float32))


def both_ways(x: Any, n: Any) -> Any:
    return with_states(*v1.nn.bidirectional_dynamic_rnn(cells.LSTMCell(4), cells.GRUCell(3), x, n, dtype=tf.float32))


def static(x: Any, n: Any) -> Any:
    ys, states = v1.nn.static_rnn(cells.BasicLSTMCell(4), tf.unstack(x, axis=1), dtype=tf.float32, sequence_length=n)
    return with_states(tf.stack(ys, 1), states)


def stacked_cells() -> Any:
    inner = cells.DropoutWrapper(
        cells.LSTMCell(4), v1.placeholder_with_default(1.0, []), v1.placeholder_with_default(1.0, [])
    )
    return cells.MultiRNNCell([inner, cells.ResidualWrapper(cells.GRUCell(4)), cells.BasicRNNCell(2)])


def by_hand(x: Any, _: Any) -> Any:
    table = v1.get_variable("positions", [LENGTH, 3])

    def step(t: Any, total: Any) -> Any:
        return t + 1, tf.sin(total) + x[:, t] * tf.gather(table, t)

    return tf.while_loop(lambda t, _: t < LENGTH, step, (0, x[:, 0]))[1]


def folded(x: Any, _: Any) -> Any:
    rows = tf.transpose(x, [1, 0, 2])
    return tf.foldl(lambda total, row: tf.tanh(total) * row, tf.map_fn(tf.cos, rows)) + tf.foldr(tf.subtract, rows)


def time_major(x: Any, n: Any) -> Any:
    first = tf.tile(v1.get_variable("first", [1, 4]), [tf.shape(x)[0], 1])
    ys, state = v1.nn.dynamic_rnn(cells.GRUCell(4), tf.transpose(x, [1, 0, 2]), n, first, time_major=True)
    return with_states(tf.transpose(ys, [1, 0, 2]), state)


def python_loop(x: Any, _: Any) -> Any:
    @tf.function
    def sums(rows: Any) -> Any:
        total, totals = rows[0], tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for t in tf.range(LENGTH):
            total = tf.tanh(total) + rows[t] if t % 2 == 0 else total * rows[t]
            totals = totals.write(t, total)
        return totals.stack()

    return tf.transpose(sums(tf.transpose(x, [1, 0, 2])), [1, 0, 2])


def convolutional(k: Any, x: Any) -> Any:
    return k.ConvLSTM1D(2, 2, padding="same")(k.Reshape((LENGTH, 3, 1))(x))


def repeated(k: Any, x: Any) -> Any:
    return k.TimeDistributed(k.Dense(3))(k.GRU(4, return_sequences=True)(k.RepeatVector(3)(k.LSTM(4)(x))))


# A name with "written" is of a loop that is written out. All others must become dtf's recurrent ops.
from_keras("lstm", lambda k, x: k.LSTM(4)(x), masks=False)
from_keras("lstm-masked", lambda k, x: k.LSTM(4, return_sequences=True, dropout=0.5)(x))
from_keras("lstm-fixed", lambda k, x: k.LSTM(4, use_bias=False, go_backwards=True)(x), length=LENGTH)
from_keras("gru", lambda k, x: k.GRU(4, return_sequences=True, go_backwards=True)(x))
from_keras("gru-reset-before", lambda k, x: k.GRU(4, reset_after=False)(x))
from_keras("simple", lambda k, x: k.SimpleRNN(3, "relu")(k.SimpleRNN(4, return_sequences=True)(x)))
from_keras("both-ways", lambda k, x: k.Bidirectional(k.GRU(2))(k.Bidirectional(k.LSTM(4, return_sequences=True))(x)))
from_keras("states", encoder_decoder)
from_keras("masking", lambda k, x: k.LSTM(4, recurrent_dropout=0.5)(k.Masking()(k.ReLU()(x))), masks=False)
from_keras("cells", lambda k, x: k.RNN([k.LSTMCell(4), k.GRUCell(3)], return_sequences=True)(x))
from_keras("repeated", repeated)
from_keras("written-convolutional", convolutional, length=LENGTH, masks=False)
from_keras("written-softsign", lambda k, x: k.LSTM(4, "softsign", return_sequences=True)(x), length=LENGTH)
from_keras("written-unroll", lambda k, x: k.GRU(4, unroll=True)(x), length=LENGTH)
from_script("lstm", dynamic(lambda: cells.BasicLSTMCell(4), ends=False))
from_script("lstm-lengths", dynamic(lambda: cells.LSTMCell(4)))
from_script("gru-lengths", dynamic(lambda: cells.GRUCell(4)), length=LENGTH)
from_script("stacked", dynamic(stacked_cells))
from_script("both-ways", both_ways)
from_script(
    "keras",
    lambda x, n: tf_keras.layers.LSTM(4, dropout=0.5, return_sequences=True)(
        x, mask=tf.sequence_mask(n, tf.shape(x)[1]), training=False
    ),
)
from_script("time-major", time_major)
from_script("written-python", python_loop, length=LENGTH)
from_script("written-peepholes", dynamic(lambda: cells.LSTMCell(4, use_peepholes=True, num_proj=2)), length=LENGTH)
from_script("written-static", static, length=LENGTH)
from_script("written-by-hand", by_hand, length=LENGTH)
from_script("written-folded", folded, length=LENGTH)
