"""A dtf graph file, built out of TensorFlow's own ops and optimizers: the meaning of each op and key."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from common import Json
from numpy.typing import NDArray

tf.disable_v2_behavior()

Tensor = Any  # also a variable, IndexedSlices or a number: TensorFlow has no one type for them
Op = Callable[..., Tensor]

PLAIN: dict[str, Op] = {
    "Add": tf.add, "Sub": tf.subtract, "Mul": tf.multiply, "Div": tf.truediv, "Pow": tf.pow,
    "Maximum": tf.maximum, "Minimum": tf.minimum, "SquaredDifference": tf.squared_difference,
    "Equal": tf.equal, "Greater": tf.greater, "Less": tf.less, "Select": tf.where_v2,
    "Neg": tf.negative, "Abs": tf.abs, "Square": tf.square, "Sqrt": tf.sqrt, "Rsqrt": tf.rsqrt,
    "Exp": tf.exp, "Log": tf.log, "Tanh": tf.tanh, "Sigmoid": tf.sigmoid, "Relu": tf.nn.relu,
    "Softplus": tf.nn.softplus, "Silu": tf.nn.silu,
    "Softmax": tf.nn.softmax, "LogSoftmax": tf.nn.log_softmax, "L2Loss": tf.nn.l2_loss,
    "BiasAdd": tf.nn.bias_add, "Identity": tf.identity, "StopGradient": tf.stop_gradient,
    "Assign": tf.assign, "AssignAdd": tf.assign_add, "NoOp": tf.no_op,
}  # fmt: skip


def reduction(op: Op) -> Op:
    return lambda a, x: op(x, axis=a.get("axis"), keepdims=a.get("keepdims", False))


def pool(op: Op) -> Op:
    return lambda a, x: op(x, a["ksize"], a.get("strides", a["ksize"]), a.get("padding", "VALID"))


def gelu(_: Json, x: Tensor) -> Tensor:
    return 0.5 * x * (1 + tf.math.erf(x / math.sqrt(2)))


def layer_norm(a: Json, x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    mean = tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(tf.square(x - mean), -1, keepdims=True)
    return (x - mean) * tf.rsqrt(variance + a.get("epsilon", 1e-3)) * scale + offset


def auc(_: Json, scores: Tensor, labels: Tensor) -> Tensor:
    """Exact: the share of pairs of a positive and a negative that the scores put in order. A tie counts half."""
    scores, positive = tf.reshape(scores, [-1]), tf.cast(tf.reshape(labels, [-1]), tf.bool)
    positives, negatives = tf.boolean_mask(scores, positive), tf.sort(tf.boolean_mask(scores, ~positive))
    below, up_to = (tf.cast(tf.searchsorted(negatives, positives, side), tf.float64) for side in ("left", "right"))
    return tf.cast(tf.reduce_mean(below + up_to) / 2 / tf.cast(tf.size(negatives), tf.float64), tf.float32)


def random_crop(a: Json, x: Tensor, training: bool) -> Tensor:
    for axis, size in enumerate(a["size"], 1):
        room = int(x.shape[axis]) - size
        if training:
            first = tf.random_uniform([tf.shape(x)[0], 1], 0, room + 1, tf.int32)
            x = tf.gather(x, first + tf.range(size), axis=axis, batch_dims=1)
        else:
            x = tf.gather(x, room // 2 + tf.range(size), axis=axis)
    return x


WITH_ATTRS: dict[str, Op] = {
    "AddN": lambda a, *xs: tf.add_n(list(xs)),
    "Sum": reduction(tf.reduce_sum),
    "Mean": reduction(tf.reduce_mean),
    "Max": reduction(tf.reduce_max),
    "Min": reduction(tf.reduce_min),
    "Variance": reduction(tf.math.reduce_variance),
    "ArgMax": lambda a, x: tf.argmax(x, a.get("axis", -1)),
    "Cast": lambda a, x: tf.cast(x, a["dtype"]),
    "Range": lambda a, x: tf.range(tf.shape(x, out_type=tf.int64)[a["axis"]]),
    "Transpose": lambda a, x: tf.transpose(x, a.get("perm")),
    "Concat": lambda a, *xs: tf.concat(list(xs), a["axis"]),
    "Split": lambda a, x: tf.split(x, a["num"], a["axis"]),
    "Slice": lambda a, x: tf.slice(x, a["begin"], a["size"]),
    "Pad": lambda a, x: tf.pad(x, a["paddings"]),
    "OneHot": lambda a, x: tf.one_hot(x, a["depth"]),
    "EmbeddingLookup": lambda a, table, ids: tf.nn.embedding_lookup(table, ids, partition_strategy="div"),
    "Conv2D": lambda a, x, f: tf.nn.conv2d(x, f, [1, *a.get("strides", [1, 1]), 1], a.get("padding", "VALID")),
    "MaxPool": pool(tf.nn.max_pool2d),
    "AvgPool": pool(tf.nn.avg_pool2d),
    "Gelu": gelu,
    "LeakyRelu": lambda a, x: tf.nn.leaky_relu(x, a.get("alpha", 0.2)),
    "LayerNorm": layer_norm,
    "AUC": auc,
    "SparseSoftmaxCrossEntropy": lambda a, z, y: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=z),
    "SigmoidCrossEntropy": lambda a, z, y: tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=z),
}


def initializer(init: str | Json) -> Op:
    a: Json = {"type": init} if isinstance(init, str) else init
    return {
        "zeros": tf.zeros_initializer,
        "ones": tf.ones_initializer,
        "glorot_uniform": tf.glorot_uniform_initializer,
        "he_normal": lambda: tf.variance_scaling_initializer(2.0),
        "constant": lambda: tf.constant_initializer(a["value"]),
        "uniform": lambda: tf.random_uniform_initializer(a["min"], a["max"]),
        "normal": lambda: tf.random_normal_initializer(a.get("mean", 0.0), a["stddev"]),
        "truncated_normal": lambda: tf.truncated_normal_initializer(a.get("mean", 0.0), a["stddev"]),
    }[a["type"]]()


class Model:
    """Builds nodes on demand. `fed` replaces nodes by tensors; `variables` is shared between models."""

    def __init__(
        self,
        graph: Json,
        training: bool,
        fed: dict[str, Tensor] | None = None,
        variables: dict[str, Tensor] | None = None,
        partition: bool = False,
    ) -> None:
        self.nodes = {node["name"]: node for node in graph["nodes"]}
        self.training, self.partition = training, partition
        self.built = dict(fed or {})
        self.variables = {} if variables is None else variables
        self.updates: list[Tensor] = []
        for name, node in self.nodes.items():
            if node["op"] == "Variable" and name not in self.variables:
                self.variables[name] = self.variable(node)

    def variable(self, a: Json) -> Tensor:
        parts = a.get("partitions", 1) if self.partition else 1
        return tf.get_variable(
            a["name"], a["shape"], a.get("dtype", "float32"), initializer(a.get("init", "zeros")),
            trainable=a.get("trainable", True), partitioner=tf.fixed_size_partitioner(parts) if parts > 1 else None,
        )  # fmt: skip

    def __getitem__(self, reference: str) -> Tensor:
        name, _, port = reference.partition(":")
        if name in self.variables:
            return self.variables[name]
        if name not in self.built:
            self.built[name] = self.build(self.nodes[name])
        value = self.built[name]
        return value[int(port or 0)] if isinstance(value, list) else value

    def build(self, a: Json) -> Tensor:
        op, inputs = a["op"], a.get("inputs", [])
        after = [self[i[1:]] for i in inputs if isinstance(i, str) and i.startswith("^")]
        xs = [self[i] if isinstance(i, str) else i for i in inputs if not str(i).startswith("^")]
        dtypes = [tf.as_dtype(x.dtype).base_dtype for x in xs if hasattr(x, "dtype")]
        like = next((dtype for dtype in dtypes if dtype != tf.bool), tf.float32)
        xs = [x if hasattr(x, "dtype") else tf.constant(x, like) for x in xs]
        with tf.control_dependencies(after):
            if op == "Const":
                return tf.constant(a["value"], a.get("dtype", "float32"), a.get("shape"))
            if op == "Placeholder":
                shape = [None if isinstance(n, str) or n < 0 else n for n in a.get("shape", [])]
                return tf.placeholder(a.get("dtype", "float32"), shape)
            if op == "Training":
                return tf.constant(self.training)
            if op == "Reshape":
                return tf.reshape(xs[0], [self.size(n) for n in a["shape"]])
            if op == "SoftmaxCrossEntropy":
                return self.cross_entropy(xs[0], tf.stop_gradient(xs[1]))
            if op == "Dropout":
                return tf.nn.dropout(xs[0], rate=a["rate"]) if self.training else xs[0]
            if op == "RandomCrop":
                return random_crop(a, xs[0], self.training)
            if op == "RandomFlip":
                return tf.image.random_flip_left_right(xs[0]) if self.training else xs[0]
            if op == "MatMul":
                return self.product(a, *xs)
            if op == "BatchNorm":
                return self.batch_norm(a, *xs)
            return PLAIN[op](*xs) if op in PLAIN else WITH_ATTRS[op](a, *xs)

    def size(self, entry: int | str) -> Tensor:
        """A number, an axis's name, or a product of those such as "4*length"."""
        if not isinstance(entry, str):
            return entry
        factors = [factor.strip() for factor in entry.split("*")]
        return math.prod(int(factor) if factor.isdigit() else self.axis_size(factor) for factor in factors)

    def axis_size(self, name: str) -> Tensor:
        places = [
            (node["name"], axis)
            for node in self.nodes.values()
            if node["op"] == "Placeholder"
            for axis, n in enumerate(node.get("shape", []))
            if n == name or (name, axis, n) == ("batch", 0, -1)
        ]
        # One that is needed anyway, since a split need not have data for the others.
        placeholder, axis = next((place for place in places if place[0] in self.built), places[0])
        return self[placeholder].shape.as_list()[axis] or tf.shape(self[placeholder])[axis]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        # TensorFlow's own op has the gradient softmax - labels, which is only true for labels that sum to 1.
        return -tf.reduce_sum(tf.math.multiply_no_nan(tf.nn.log_softmax(logits), labels), -1)

    def product(self, a: Json, x: Tensor, y: Tensor) -> Tensor:
        return tf.matmul(x, y, a.get("transpose_a", False), a.get("transpose_b", False))

    def batch_norm(
        self, a: Json, x: Tensor, scale: Tensor, offset: Tensor, moving_mean: Tensor, moving_variance: Tensor
    ) -> Tensor:
        mean, variance = moving_mean, moving_variance
        if self.training and a.get("statistics") != "moving":  # in one process, a slice is the batch
            mean, variance = tf.nn.moments(x, list(range(len(x.shape) - 1)))
            n = tf.cast(tf.size(x) // tf.size(mean), tf.float32)
            rate = 1 - a.get("momentum", 0.99)
            self.updates.append(tf.assign_sub(moving_mean, (moving_mean - mean) * rate))
            self.updates.append(tf.assign_sub(moving_variance, (moving_variance - variance * n / (n - 1)) * rate))
        return tf.nn.batch_normalization(x, mean, variance, offset, scale, a.get("epsilon", 1e-3))


class TimedModel(Model):
    """For training with static shapes, in the forms that TensorFlow runs fastest."""

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits)

    def product(self, a: Json, x: Tensor, y: Tensor) -> Tensor:
        if len(x.shape) == 2 or len(y.shape) > 2 or a.get("transpose_a"):
            return super().product(a, x, y)
        # One product, as in Keras's Dense. A batched one makes a gradient of y for each example, and then sums them.
        flat = super().product(a, tf.reshape(x, [-1, x.shape[-1]]), y)
        return tf.reshape(flat, [*x.shape[:-1], flat.shape[-1]])

    def batch_norm(
        self, a: Json, x: Tensor, scale: Tensor, offset: Tensor, moving_mean: Tensor, moving_variance: Tensor
    ) -> Tensor:
        if len(x.shape) != 4 or a.get("statistics") == "moving":
            return super().batch_norm(a, x, scale, offset, moving_mean, moving_variance)
        y, *statistics = tf.nn.fused_batch_norm(x, scale, offset, epsilon=a.get("epsilon", 1e-3))
        for moving, statistic in zip((moving_mean, moving_variance), statistics, strict=True):
            self.updates.append(tf.assign_sub(moving, (moving - statistic) * (1 - a.get("momentum", 0.99))))
        return y


def evaluate(
    session: tf.Session, graph: Json, variables: dict[str, Tensor], data: dict[str, NDArray[Any]], metric: str
) -> float:
    """The value on all the data as one batch. A metric that pairs examples is averaged over consecutive batches."""
    model = Model(graph, training=False, variables=variables)
    value = model[metric]
    sizes = [tf.size(x) for x in tf.nest.flatten(list(model.built.values())) if isinstance(x, tf.Tensor)]
    count = len(next(iter(data.values())))
    batch = graph["eval"].get("batch_size", graph["train"].get("batch_size", 256))

    def run(fetches: Tensor, start: int, stop: int) -> Any:
        rows = np.arange(start, stop) % count
        return session.run(fetches, {model[name]: array[rows] for name, array in data.items()})

    # Only a tensor that has the batch on two axes grows faster than in a line.
    one, two, three = (np.array(run(sizes, 0, times * batch)) for times in (1, 2, 3))
    if np.array_equal(two - one, three - two):
        batch = count
    bounds = [(start, min(start + batch, count)) for start in range(0, count, batch)]
    return sum(float(run(value, start, stop)) * ((stop - start) / count) for start, stop in bounds)


def learning_rate(a: Any, step: Tensor) -> Tensor:
    if not isinstance(a, dict):
        return a
    rate = {
        "constant": lambda: a["initial"],
        "exponential": lambda: tf.train.exponential_decay(
            a["initial"], step, a["decay_steps"], a["decay_rate"], a.get("staircase", False)
        ),
        "piecewise": lambda: tf.train.piecewise_constant(step, [np.int64(b) for b in a["boundaries"]], a["values"]),
        "cosine": lambda: tf.train.cosine_decay(a["initial"], step, a["decay_steps"], a.get("alpha", 0.0)),
    }[a["schedule"]]()
    if "warmup_steps" in a:
        rate *= tf.minimum(1.0, tf.cast(step + 1, tf.float32) / a["warmup_steps"])
    return rate


def optimizer(a: Json, step: Tensor) -> tf.train.Optimizer:
    """Every key but dtf's own is the TensorFlow optimizer's argument of that name. Adam's `lazy` is not mapped."""
    kind = {
        "sgd": tf.train.GradientDescentOptimizer,
        "momentum": tf.train.MomentumOptimizer,
        "adagrad": tf.train.AdagradOptimizer,
        "rmsprop": tf.train.RMSPropOptimizer,
        "adam": tf.train.AdamOptimizer,
        "ftrl": tf.train.FtrlOptimizer,
    }[a["type"]]
    own = ("type", "learning_rate", "variables", "l2", "weight_decay")
    rest = {key: value for key, value in a.items() if key not in own}
    return kind(learning_rate(a["learning_rate"], step), **rest)


def sum_repeated_rows(gradient: Tensor) -> Tensor:
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, position = tf.unique(gradient.indices)
    values = tf.unsorted_segment_sum(gradient.values, position, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def minimize(train: Json, model: Model, opt: tf.train.Optimizer, step: Tensor) -> tf.Operation:
    """The timed path: one optimizer, as TensorFlow's users write it."""
    pairs = opt.compute_gradients(model[train["loss"]])
    if train["optimizer"]["type"] == "adam":  # it moves every row anyway, and only its dense update is one kernel
        pairs = [(g if g is None else tf.convert_to_tensor(g), v) for g, v in pairs]
    if "clip_global_norm" in train:
        clipped, _ = tf.clip_by_global_norm([sum_repeated_rows(g) for g, _ in pairs], train["clip_global_norm"])
        pairs = [(g, v) for g, (_, v) in zip(clipped, pairs, strict=True)]
    return tf.group(opt.apply_gradients(pairs, step), *model.updates)


def reference_update(train: Json, model: Model, step: Tensor) -> tf.Operation:
    """The path for results: every key of `train`, in a fixed order, with no update racing a read."""
    rules = train["optimizer"] if isinstance(train["optimizer"], list) else [train["optimizer"]]
    trainable = {name: v for name, v in model.variables.items() if v.trainable}
    rule_of, gradients = {}, {}
    for name, g in zip(trainable, tf.gradients(model[train["loss"]], list(trainable.values())), strict=True):
        if g is None:
            continue
        rule_of[name] = rule = next(r for r in rules if any(fnmatchcase(name, p) for p in r.get("variables", ["*"])))
        g, w = sum_repeated_rows(g), trainable[name]
        sparse = isinstance(g, tf.IndexedSlices)
        values = g.values + rule.get("l2", 0) * tf.gather(w, g.indices) if sparse else g + rule.get("l2", 0) * w
        if "clip_value" in train:
            values = tf.clip_by_value(values, -train["clip_value"], train["clip_value"])
        gradients[name] = tf.IndexedSlices(values, g.indices, g.dense_shape) if sparse else values
    if "clip_global_norm" in train:
        clipped, _ = tf.clip_by_global_norm(list(gradients.values()), train["clip_global_norm"])
        gradients = dict(zip(gradients, clipped, strict=True))
    with tf.control_dependencies([getattr(g, "values", g) for g in gradients.values()]):
        decays = [decay(trainable[name], g, rule_of[name], step) for name, g in gradients.items()]
    with tf.control_dependencies(decays):
        groups = [(r, [(g, trainable[name]) for name, g in gradients.items() if rule_of[name] is r]) for r in rules]
        return tf.group(*(optimizer(r, step).apply_gradients(pairs) for r, pairs in groups if pairs), *model.updates)


def decay(w: Tensor, gradient: Tensor, rule: Json, step: Tensor) -> Tensor:
    share = rule.get("weight_decay", 0) * learning_rate(rule["learning_rate"], step)
    if isinstance(gradient, tf.IndexedSlices):
        return tf.scatter_sub(w, gradient.indices, share * tf.gather(w, gradient.indices))
    return tf.assign_sub(w, share * w)
