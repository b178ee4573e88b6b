#!/usr/bin/env python3
"""Fills a folder with synthetic files to decode: a log in Criteo's layout, floats, and TensorFlow's TFRecords."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def feature(value: Any) -> tf.train.Feature:
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
    if value.dtype == np.float32:
        return tf.train.Feature(float_list=tf.train.FloatList(value=value.ravel()))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=value.ravel()))


def write_records(path: Path, columns: dict[str, Any], distinct: int, copies: int) -> None:
    examples = ({name: feature(column[i]) for name, column in columns.items()} for i in range(distinct))
    records = [tf.train.Example(features=tf.train.Features(feature=e)).SerializeToString() for e in examples]
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records * copies:
            writer.write(record)


def cells(values: Any, form: str, empty_share: float) -> list[list[str]]:
    holed = np.where(rng.random(values.shape) < empty_share, -1, values)
    return [["" if value < 0 else format(value, form) for value in row] for row in holed.tolist()]


folder, rows = Path(sys.argv[1]), 100_000
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)
labels = rng.integers(0, 2, rows)
counts = np.minimum(rng.lognormal(2, 2.2, (rows, 13)), 1e7).astype(np.int64)
categories = rng.zipf(1.2, (rows, 26)) * 2_654_435_761 % 2**32
dense, ids = counts.astype(np.float32), categories % 1_000_000

write_records(folder / "lists.tfrecord", {"label": labels, "dense": dense, "ids": ids}, 20_000, 30)
scalars = {**{f"I{i}": dense[:, i] for i in range(13)}, **{f"C{i}": ids[:, i] for i in range(26)}}
write_records(folder / "scalars.tfrecord", {"label": labels, **scalars}, 5_000, 40)
write_records(
    folder / "images.tfrecord", {"label": labels, "image": [rng.bytes(784) for _ in range(20_000)]}, 20_000, 10
)

parts = zip(labels.tolist(), cells(counts, "d", 0.2), cells(categories, "08x", 0.12), strict=True)
(folder / "criteo.tsv").write_text("".join("\t".join([str(label), *a, *b]) + "\n" for label, a, b in parts) * 6)

# With all their digits, as pandas writes them.
floats = "".join(",".join(map(repr, row)) + "\n" for row in rng.normal(size=(rows, 20)).tolist())
(folder / "floats.csv").write_text(",".join(f"x{i}" for i in range(20)) + "\n" + floats * 3)
