#!/usr/bin/env python3
"""Decodes one of make_logs.py's files on one thread, and prints the examples and the best seconds as JSON.

usage: decode_run.py FILE ROUNDS
A .tsv or .csv is read by pyarrow.csv, and a .tfrecord by tf.data with parse_example. Imports are not timed.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path


def arrow_reader(path: Path) -> Callable[[], int]:
    import pyarrow
    from pyarrow import csv

    pyarrow.set_cpu_count(1)
    if path.stem == "floats":
        delimiter, types = ",", {f"x{i}": pyarrow.float32() for i in range(20)}
        reading = csv.ReadOptions(use_threads=False)
    else:
        delimiter, types = "\t", {str(i): pyarrow.int32() if i < 14 else pyarrow.string() for i in range(40)}
        reading = csv.ReadOptions(use_threads=False, column_names=list(types))
    parsing, converting = csv.ParseOptions(delimiter=delimiter), csv.ConvertOptions(column_types=types)
    return lambda: csv.read_csv(path, reading, parsing, converting).num_rows


def tf_reader(path: Path) -> Callable[[], int]:
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    fixed = tf.io.FixedLenFeature
    features = {
        "lists": {"dense": fixed([13], tf.float32), "ids": fixed([26], tf.int64)},
        "scalars": {f"I{i}": fixed([], tf.float32) for i in range(13)}
        | {f"C{i}": fixed([], tf.int64) for i in range(26)},
        "images": {"image": fixed([], tf.string)},
    }[path.stem] | {"label": fixed([], tf.int64)}

    def parse(records: tf.Tensor) -> dict[str, tf.Tensor]:
        parsed = tf.io.parse_example(records, features)
        return {name: tf.io.decode_raw(x, tf.uint8) if x.dtype == tf.string else x for name, x in parsed.items()}

    options = tf.data.Options()
    options.threading.private_threadpool_size = 1
    options.threading.max_intra_op_parallelism = 1
    batches = tf.data.TFRecordDataset(str(path), buffer_size=1 << 20).batch(4096).map(parse).with_options(options)
    return lambda: sum(len(batch["label"]) for batch in batches)


def main(path: Path, rounds: int) -> None:
    read = tf_reader(path) if path.suffix == ".tfrecord" else arrow_reader(path)
    seconds = []
    for _ in range(rounds):
        began = time.monotonic()
        examples = read()
        seconds.append(time.monotonic() - began)
    print(json.dumps({"examples": examples, "seconds": min(seconds)}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
