"""Usage: tensorflow_zoo.py FOLDER MODEL...

Saves models with random weights, each with a graph file, data, and what TensorFlow makes of them in a few steps.
"""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # for tf.compat.v1.layers

import keras
import numpy as np
import tensorflow as tf
import tf_keras

v1 = tf.compat.v1
BATCH, STEPS, CLASSES, WORDS = 8, 3, 5, 50
EXAMPLES = BATCH * STEPS


@dataclass
class Trainee:
    """A model in TensorFlow. The functions take a batch's x and y."""

    keys: dict[str, Any]  # of the graph file
    values: Callable[[], dict[str, Any]]
    slope: Callable[[Any, Any], Any]  # how fast the loss falls with the learning rate, as a share of itself
    step: Callable[[Any, Any, float], Any]  # gives the loss
    predict: Callable[[Any], Any]


def images(height: int, width: int) -> Any:
    """Noise over a colour of each one's own, which no pooling averages away."""
    normal = np.random.default_rng(1).standard_normal
    return (normal((EXAMPLES, height, width, 3)) / 2 + normal((EXAMPLES, 1, 1, 3))).astype(np.float32)


def texts(length: int = 12) -> Any:
    """Of different lengths, padded with 0."""
    generator = np.random.default_rng(1)
    ids = generator.integers(1, WORDS, (EXAMPLES, length), np.int32)
    return ids * (np.arange(length) < generator.integers(2, length + 1, (EXAMPLES, 1)))


def record(folder: Path, x: Any, trainee: Trainee) -> None:
    y = np.random.default_rng(2).integers(0, CLASSES, EXAMPLES)
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    batches = list(zip(np.split(x, STEPS), np.split(y, STEPS), strict=True))
    start, rate = trainee.values(), min(0.1, float(f"{0.1 / trainee.slope(*batches[0]):.2g}"))
    expected = {"losses": np.array([trainee.step(*batch, rate) for batch in batches])}
    expected["predictions"] = np.concatenate([trainee.predict(part) for part, _ in batches])
    spread = expected["predictions"].std(axis=0).mean()
    assert 1e-2 < spread < 1e2, f"the predictions of {folder.name} vary by {spread}, so they show nothing"
    for name, value in trainee.values().items():
        expected |= {f"end/{name}": value, f"moved/{name}": np.linalg.norm(value - start[name])}
    sources, optimizer = {"x": "x.npy", "y": "y.npy"}, {"type": "sgd", "learning_rate": rate}
    train = {"loss": "loss", "batch_size": BATCH, "steps": STEPS, "shuffle": False, "optimizer": optimizer}
    graph = {**trainee.keys, "data": {"train": sources, "eval": sources}, "train": train}
    (folder / "graph.json").write_text(json.dumps(graph))
    np.savez(folder / "expected.npz", **expected)


# --- SavedModels of Keras 2 and 3


def liven(model: Any, x: Any, training: bool) -> None:
    """Gives vectors other values than 0 and 1, and batch norms the statistics of the data.

    Their offsets keep most units off a ReLU's kink, where rounding decides the gradient.
    """
    generator = np.random.default_rng(3)
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight + generator.normal(0, 0.1, weight.shape).astype(np.float32))
    norms = [layer for layer in model._flatten_layers() if hasattr(layer, "moving_mean")]
    for norm in norms:
        norm.momentum = 0.0
        if norm.center:
            norm.beta.assign(norm.beta + 2)
    model(x, training=True)
    for norm in norms:
        norm.moving_variance.assign(norm.moving_variance * generator.uniform(0.9, 1.1, norm.moving_variance.shape))
        if training:  # so that a few steps move the statistics by more than rounding does
            norm.momentum = 0.5
            norm.moving_mean.assign(norm.moving_mean + generator.normal(0, 0.1 * np.sqrt(norm.moving_variance)))


def saved_model(library: Any, build: Callable[[Any], Any], x: Any, folder: Path, training: bool = False) -> None:
    library.backend.clear_session()
    library.utils.set_random_seed(1)
    model = build(library)
    liven(model, x, training)
    spec = tf.TensorSpec(model.inputs[0].shape, x.dtype, "x")
    output = "output_0"
    if library is keras:
        archive = keras.export.ExportArchive()
        archive.track(model)
        archive.add_endpoint("serve", lambda x: model(x, training=training), [spec])
        archive.write_out(str(folder / "saved"), verbose=False)
    else:
        serve = tf.function(lambda x: model(x, training=training), input_signature=[spec])
        model.save(folder / "saved", signatures=serve, save_traces=False)
    variables = [w.value if library is keras else w for w in model.weights]
    trained = [w.value if library is keras else w for w in model.trainable_weights]

    @tf.function
    def step(x: Any, y: Any, rate: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, model(x, training=training)))
        gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, trained)]
        for variable, gradient in zip(trained, gradients, strict=True):
            variable.assign_sub(rate * gradient)
        return loss, tf.linalg.global_norm(gradients) ** 2 / loss

    def slope(x: Any, y: Any) -> Any:
        weights, found = model.get_weights(), step(x, y, tf.constant(0.0))[1]
        model.set_weights(weights)
        return found

    nodes = [
        {"name": "y", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
        {"name": "loss", "op": "CrossEntropy", "inputs": [output, "y"]},
    ]
    trainee = Trainee(
        {"model": "saved", "nodes": nodes, "outputs": [output]},
        lambda: {variable.name.removesuffix(":0"): variable.numpy() for variable in variables},
        slope,
        lambda x, y, rate: step(x, y, tf.constant(rate))[0],
        lambda x: model(x, training=False),
    )
    record(folder, x, trainee)


def application(name: str, k: Any, **options: Any) -> Any:
    base = getattr(k.applications, name)(weights=None, include_top=False, pooling="avg", **options)
    return k.Model(base.input, k.layers.Dense(CLASSES)(k.layers.BatchNormalization(center=False)(base.output)))


def u_net(k: Any) -> Any:
    def block(x: Any, filters: int, **options: Any) -> Any:
        return k.layers.ReLU()(k.layers.BatchNormalization()(k.layers.Conv2D(filters, 3, padding="same", **options)(x)))

    x = k.Input((None, None, 3))
    top = block(x, 8)
    middle = block(k.layers.MaxPooling2D()(top), 16)
    y = k.layers.Conv2DTranspose(16, 3, 2, "same")(block(k.layers.AveragePooling2D(2)(middle), 16, dilation_rate=2))
    y = k.layers.SeparableConv2D(8, 3, padding="same", activation="elu")(k.layers.Concatenate()([y, middle]))
    # Keras 3 interpolates only images of a known size.
    y = k.layers.UpSampling2D(interpolation="nearest" if k is keras else "bilinear")(y)
    y = k.layers.Conv2D(CLASSES, 1)(block(k.layers.Concatenate()([y, top]), 8))
    return k.Model(x, k.layers.GlobalMaxPooling2D()(y))


def transformer(k: Any, length: int | None) -> Any:
    x = k.Input((length,), dtype="int32")
    y = k.layers.Embedding(WORDS, 32, mask_zero=True, embeddings_initializer="random_normal")(x)
    for causal in (False, True):
        attended = k.layers.MultiHeadAttention(4, 8)(y, y, use_causal_mask=causal)
        y = k.layers.LayerNormalization()(k.layers.Add()([y, attended]))
        fed = k.layers.Dense(32)(k.layers.Dropout(0.1)(k.layers.Dense(64, activation="gelu")(y)))
        y = k.layers.LayerNormalization(epsilon=1e-6)(k.layers.Add()([y, fed]))
    return k.Model(x, k.layers.Dense(CLASSES)(k.layers.GlobalAveragePooling1D()(y)))


def cnn_1d(k: Any) -> Any:
    layers = [
        k.Input((None,), dtype="int32"),
        k.layers.Embedding(WORDS, 16),
        k.layers.Conv1D(16, 3, padding="causal", activation="relu"),
        k.layers.BatchNormalization(),
        k.layers.Conv1D(16, 3, padding="causal", dilation_rate=2, activation="swish"),
        k.layers.MaxPooling1D(),
        k.layers.SeparableConv1D(16, 3, padding="same"),
        k.layers.GroupNormalization(4),
        k.layers.GlobalMaxPooling1D(),
        k.layers.Dense(CLASSES),
    ]
    return k.Sequential(layers)


def side_by_side(k: Any, x: Any, branches: list[Any]) -> Any:
    flat = [k.layers.Dense(8, activation="tanh")(k.layers.Flatten()(branch)) for branch in branches]
    return k.Model(x, k.layers.Dense(CLASSES)(k.layers.Concatenate()(flat)))


def image_layers(k: Any) -> Any:
    """Those that no other model here has."""
    layers = k.layers
    x = k.Input((12, 10, 3))
    y = layers.PReLU("random_uniform", shared_axes=[1, 2])(
        layers.Conv2D(4, 3, padding="same")(layers.Normalization(mean=0.1, variance=2.0)(x))
    )
    patches = layers.Lambda(lambda v: tf.image.extract_patches(v, [1, 4, 4, 1], [1, 4, 4, 1], [1] * 4, "VALID"))(y)
    frames = layers.Reshape((3, 4, 10, 4))(y)
    branches = [
        layers.Cropping2D(((1, 2), (0, 3)))(layers.ZeroPadding2D(((2, 0), (1, 1)))(y)),
        layers.Conv2DTranspose(2, 4, 3)(y),
        layers.Conv2DTranspose(2, 3, 2, "same", output_padding=1)(y),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, dilation_rate=2)(y),
        layers.SeparableConv2D(2, 3, dilation_rate=(2, 3))(y),
        layers.AveragePooling2D(3, 2, "same")(y),
        layers.Resizing(7, 13)(y),
        layers.Resizing(6, 6, "bicubic", crop_to_aspect_ratio=True)(y),
        layers.CenterCrop(6, 5)(y),
        layers.LayerNormalization(axis=[1, 2, 3])(y),
        layers.LayerNormalization(axis=1)(y),
        layers.LayerNormalization(center=False, scale=False)(y),
        layers.BatchNormalization(axis=1, scale=False)(y),
        layers.GroupNormalization(-1)(y),
        layers.UnitNormalization()(y),
        layers.MultiHeadAttention(2, 4)(patches, patches),
        layers.TimeDistributed(layers.Conv2D(2, 3))(frames),
        layers.ConvLSTM2D(2, 3)(frames),
    ]
    return side_by_side(k, x, branches)


def sequence_layers(k: Any) -> Any:
    layers = k.layers
    x = k.Input((12,), dtype="int32")
    y = layers.Embedding(WORDS, 8, embeddings_initializer="orthogonal")(x)
    branches = [
        layers.Conv1DTranspose(2, 3, 2, "same")(y),
        layers.DepthwiseConv1D(3, padding="same", dilation_rate=2)(y),
        layers.Conv1D(2, 3, 2)(layers.ZeroPadding1D((1, 2))(y)),
        layers.UpSampling1D()(layers.AveragePooling1D(3, 2, "same")(layers.Cropping1D()(y))),
        layers.Attention(use_scale=True)([y, y], use_causal_mask=True),
        layers.AdditiveAttention()([y, layers.Dense(8)(y)]),
        layers.Dot(-1, normalize=True)([y, layers.Dense(8)(y)]),
        layers.RepeatVector(2)(layers.GlobalAveragePooling1D()(layers.Permute((2, 1))(y))),
    ]
    if k is keras:
        branches += [layers.GroupQueryAttention(4, 4, 2)(y, y), layers.RMSNormalization()(y)]
    return side_by_side(k, x, branches)


def lstm(k: Any) -> Any:
    layers = [
        k.Input((12,), dtype="int32"),
        k.layers.Embedding(WORDS, 16, mask_zero=True, embeddings_initializer="orthogonal"),
        k.layers.Bidirectional(k.layers.LSTM(16, return_sequences=True)),
        k.layers.GRU(16),
        k.layers.Dense(CLASSES),
    ]
    return k.Sequential(layers)


# --- Graphs of TensorFlow 1


def residual_network(x: Any, training: Any, fused: bool) -> Any:
    def normalized(y: Any) -> Any:
        return v1.layers.batch_normalization(y, momentum=0.6, training=training, fused=fused)

    y = tf.nn.lrn(v1.layers.conv2d(x, 8, 5, padding="same", activation=tf.nn.relu), 2, 1, 0.01, 0.75)
    y = v1.layers.max_pooling2d(y, 3, 2, "same")
    for filters in (8, 16):
        inner = tf.pad(tf.nn.relu(normalized(y)), [[0, 0], [1, 1], [1, 1], [0, 0]])
        inner = tf.nn.relu6(normalized(v1.layers.conv2d(inner, filters, 3, 2, use_bias=False)))
        y = v1.layers.conv2d(y, filters, 1, 2) + v1.layers.separable_conv2d(inner, filters, 3, padding="same")
    y = tf.nn.relu(normalized(v1.layers.dense(v1.layers.flatten(y), 32, use_bias=False)))
    return tf.identity(v1.layers.dense(y, CLASSES), "logits")


def meta_graph(folder: Path, fused: bool) -> None:
    examples = images(16, 16)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(1)
        x, y = v1.placeholder(tf.float32, [None, 16, 16, 3], "x"), v1.placeholder(tf.int64, [None], "y")
        flag, rate = v1.placeholder(tf.bool, [], "is_training"), v1.placeholder(tf.float32, [])
        logits = residual_network(x, flag, fused)
        loss = tf.identity(v1.losses.sparse_softmax_cross_entropy(y, logits), "loss")
        slope = tf.linalg.global_norm(tf.gradients(loss, v1.trainable_variables())) ** 2 / loss
        with tf.control_dependencies(v1.get_collection(v1.GraphKeys.UPDATE_OPS)):
            step = v1.train.GradientDescentOptimizer(rate).minimize(loss)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(folder / "model.ckpt"))
        trainee = Trainee(
            {"model": "model.ckpt.meta", "nodes": [{"name": "is_training", "op": "Training"}], "outputs": ["logits"]},
            lambda: session.run({variable.op.name: variable for variable in v1.global_variables()}),
            lambda a, b: session.run(slope, {x: a, y: b, flag: True}),
            lambda a, b, given: session.run([loss, step], {x: a, y: b, flag: True, rate: given})[0],
            lambda a: session.run(logits, {x: a, flag: False}),
        )
        record(folder, examples, trainee)


def frozen(folder: Path) -> None:
    examples = images(16, 16)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.set_random_seed(1)
        x = v1.placeholder(tf.float32, [None, 16, 16, 3], "x")
        logits = residual_network(x, training=False, fused=True)
        session.run(v1.global_variables_initializer())
        constant = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["logits"])
        predictions = session.run(logits, {x: examples})
    (folder / "frozen.pb").write_bytes(constant.SerializeToString())
    np.save(folder / "x.npy", examples)
    keys = {"model": "frozen.pb", "data": {"eval": {"x": "x.npy"}}, "outputs": ["logits"]}
    (folder / "graph.json").write_text(json.dumps(keys))
    np.savez(folder / "expected.npz", predictions=predictions)


def pictured(name: str, side: int = 64, scale: float = 1, **options: Any) -> tuple[Any, Any]:
    return partial(application, name, input_shape=(side, side, 3), **options), images(side, side) * scale


KERAS = {
    "resnet50": pictured("ResNet50"),
    "mobilenet_v2": pictured("MobileNetV2"),
    "mobilenet_v3": pictured("MobileNetV3Small", scale=60),
    "efficientnet": pictured("EfficientNetB0", scale=60),
    "densenet": pictured("DenseNet121", 32),
    "xception": pictured("Xception", 71),
    "convnext": pictured("ConvNeXtTiny", 32, scale=60),
    "u_net": (u_net, images(16, 20)),
    "transformer": (partial(transformer, length=12), texts()),
    "transformer_any_length": (partial(transformer, length=None), texts()),
    "cnn_1d": (cnn_1d, texts()),
    "image_layers": (image_layers, images(12, 10)),
    "sequence_layers": (sequence_layers, texts()),
    "lstm": (lstm, texts()),
}

# Keras' models are named as in "keras3-resnet50", and "keras2-u_net-training" if they are saved in training mode.
MODELS: dict[str, Callable[[Path], None]] = {
    "tf1-fused": partial(meta_graph, fused=True),
    "tf1-spelt_out": partial(meta_graph, fused=False),
    "tf1-frozen": frozen,
}
MODELS |= {
    f"{version}-{name}{mode}": partial(saved_model, library, *model, training=bool(mode))
    for version, library in (("keras2", tf_keras), ("keras3", keras))
    for name, model in KERAS.items()
    for mode in ("", "-training")
}

if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        Path(sys.argv[1], wanted).mkdir(parents=True, exist_ok=True)
        MODELS[wanted](Path(sys.argv[1], wanted))
