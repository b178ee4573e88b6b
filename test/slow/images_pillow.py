#!/usr/bin/env python3
"""Usage: images_pillow.py PHOTOGRAPH...

Saves the photographs in the ways that Pillow can, and compares what dtf-run, from the PATH, makes of them with what
Pillow does. Prints each comparison's mean difference, the worst image's, and the largest, in levels of 255.
Exits 1 if one is too large.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

SIDE = 224
BILINEAR = Image.Resampling.BILINEAR
PLAIN: dict[str, Any] = {}


def turned(orientation: int) -> dict[str, Any]:
    exif = Image.Exif()
    exif[0x112] = orientation
    return {"exif": exif}


# The suffix, Pillow's mode, and its options for saving.
KINDS: list[tuple[str, str, dict[str, Any]]] = [
    *(("jpg", mode, PLAIN) for mode in ("RGB", "L", "CMYK")),
    *(("jpg", "RGB", {"subsampling": sampling, "progressive": True}) for sampling in (0, 1, 2)),
    ("jpg", "RGB", {"keep_rgb": True}),
    ("jpg", "RGB", {"restart_marker_rows": 1, "optimize": True}),
    *(("png", mode, PLAIN) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
    ("png", "P", {"transparency": 3}),
    *((suffix, "RGB", turned(orientation)) for suffix in ("jpg", "png") for orientation in range(2, 9)),
]


def stretch(image: Image.Image) -> Image.Image:
    return image.resize((SIDE, SIDE), BILINEAR)


def resize_and_crop(image: Image.Image) -> Image.Image:
    """torchvision's Resize(256) and CenterCrop(224)."""
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = round((width - SIDE) / 2), round((height - SIDE) / 2)
    return image.resize((width, height), BILINEAR).crop((left, top, left + SIDE, top + SIDE))


WAYS: list[tuple[str | int, Callable[[Image.Image], Image.Image], str]] = [
    ("stretch", stretch, "RGB"),
    (256, resize_and_crop, "RGB"),
    (256, resize_and_crop, "L"),
]


def read_by_dtf(folder: Path, resize: str | int, channels: int) -> np.ndarray:
    graph, output = folder.parent / "graph.json", folder.parent / "pixels.npy"
    node = {"name": "x", "op": "Placeholder", "dtype": "uint8", "shape": [-1, SIDE, SIDE, channels]}
    graph.write_text(json.dumps({"nodes": [node], "data": {"eval": {"x": {"path": folder.name, "resize": resize}}}}))
    flags = ["--predict", "x", "--output", str(output), "--cache-dir", str(folder.parent / "cache")]
    subprocess.run(["dtf-run", str(graph), *flags], check=True)
    return np.load(output).astype(int)


def compare(folder: Path, resize: str | int, by_pillow: Callable[[Image.Image], Image.Image], mode: str) -> np.ndarray:
    ours = read_by_dtf(folder, resize, len(mode))
    theirs = [by_pillow(ImageOps.exif_transpose(Image.open(path)).convert(mode)) for path in sorted(folder.iterdir())]
    return np.abs(ours - np.array(theirs).reshape(ours.shape))


def main(photographs: list[str]) -> int:
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("small", "tiny", "large")}
        for name, size in ("small", (501, 374)), ("tiny", (33, 50)):
            folders[name].mkdir()
            for index, (suffix, mode, options) in enumerate(KINDS):
                image = Image.open(photographs[index % len(photographs)]).resize(size)
                image.convert(mode).save(folders[name] / f"{index:02}.{suffix}", **options)
        folders["large"].mkdir()
        for path in map(Path, photographs):
            (folders["large"] / path.name).symlink_to(path.resolve())
        for name, folder in folders.items():
            for resize, by_pillow, mode in WAYS:
                difference = compare(folder, resize, by_pillow, mode)
                worst = difference.mean(axis=(1, 2, 3)).max()
                print(f"{name}, {resize}, {mode}: {difference.mean():.2f}, {worst:.2f}, {difference.max()}")
                exact = name != "large" and mode == "RGB"  # a large JPEG is reduced, and a JPEG's grey is its own
                failed |= difference.max() > 1 if exact else worst > 1
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
