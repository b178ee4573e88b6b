"""Folders of images: resizing them once, and cropping them at random in every step, beside Pillow."""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from .bench import ROOT, Argument, Bench, Failure, Json, Table, run_to_end
from .live import steady


class Folder(NamedTuple):
    name: str
    images_a_second: int  # of --seconds
    width: int
    height: int
    suffix: str


FOLDERS = [
    Folder("JPEG, 500 x 375", 700, 500, 375, "jpg"),
    Folder("JPEG, 2400 x 1600", 50, 2400, 1600, "jpg"),
    Folder("PNG, 500 x 375", 150, 500, 375, "png"),
]
BATCH = 64


def pillow(*arguments: Argument) -> bytes:
    return run_to_end([os.environ.get("MODELS_PYTHON", sys.executable), ROOT / "peers/images_run.py", *arguments])[0]


def graph(source: Json) -> Json:
    """It reads one pixel of each image, so that a step is the gathering."""
    nodes = [
        {"name": "x", "op": "Placeholder", "dtype": "uint8", "shape": [-1, 224, 224, 3]},
        {"name": "corner", "op": "Slice", "inputs": ["x"], "begin": [0, 0, 0, 0], "size": [-1, 1, 1, 1]},
        {"name": "real", "op": "Cast", "inputs": ["corner"], "dtype": "float32"},
        {"name": "w", "op": "Variable", "shape": []},
        {"name": "product", "op": "Mul", "inputs": ["real", "w"]},
        {"name": "loss", "op": "Mean", "inputs": ["product"]},
    ]
    train = {"loss": "loss", "optimizer": {"type": "sgd", "learning_rate": 1e-9}, "batch_size": BATCH}
    return {"nodes": nodes, "data": {"train": {"x": source}}, "train": train}


def first_run_seconds(bench: Bench, path: Path, images: int) -> float:
    times = []
    for _ in range(bench.rounds):
        shutil.rmtree(os.environ["DTF_CACHE_DIR"], ignore_errors=True)
        output, seconds = run_to_end([bench.programs / "dtf-inspect", "data", path])
        if not output.startswith(f"train: {images} examples".encode()):
            raise Failure(f"dtf did not read {images} images: {output[:100]!r}")
        times.append(seconds)
    return min(times)


def crops_a_second(bench: Bench, path: Path) -> float:
    with steady(bench.training(path, "--log-every", 1)) as run:
        return BATCH / min(run.per_step(bench.seconds / 2)[0] for _ in range(bench.rounds))


def megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*') if file.is_file()) / 1e6:.0f}"


def images(bench: Bench) -> Table:
    table = Table(["Case", "Files, MB", "Cache, MB", "First run, s", "Pillow, images/s", "dtf, images/s", "Ratio"])
    for kind in FOLDERS:
        folder, count = bench.scratch / "images", max(round(kind.images_a_second * bench.seconds), 12)
        shutil.rmtree(folder, ignore_errors=True)
        pillow("make", folder, count, kind.width, kind.height, kind.suffix)
        for verb in ("resize", "crop"):
            theirs = count / json.loads(pillow(verb, folder, bench.rounds))["seconds"]
            path = bench.write_graph(graph({"path": str(folder), "random_crop": verb == "crop"}))
            first = first_run_seconds(bench, path, count)
            ours = crops_a_second(bench, path) if verb == "crop" else count / first
            case, ratio = f"{kind.name}, {verb}", f"{ours / theirs:.2f}x"
            sizes = megabytes(folder), megabytes(Path(os.environ["DTF_CACHE_DIR"]))
            table.row(case, *sizes, f"{first:.2f}", f"{theirs:.0f}", f"{ours:.0f}", ratio)
            table.goal("dtf is at least as fast as Pillow", ratio, ours >= theirs, case)
    return table
