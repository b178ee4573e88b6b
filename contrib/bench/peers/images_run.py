#!/usr/bin/env python3
"""Writes folders of photographs, and times Pillow on them with a process for each core.

usage: images_run.py make FOLDER COUNT WIDTH HEIGHT jpg|png
       images_run.py resize|crop FOLDER ROUNDS
The second prints the images and the best seconds as JSON. Imports and the processes' start are not timed.
"""

import json
import math
import multiprocessing
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

from PIL import Image

PHOTOGRAPHS = Path("/usr/share/backgrounds/mate/nature")  # Debian's mate-backgrounds
SIDE = 224


def make(folder: Path, count: int, size: tuple[int, int], suffix: str) -> None:
    """Windows of each photograph, in a folder of its name. Each shows half or more, and so has its detail."""
    chance, paths = random.Random(1), sorted(PHOTOGRAPHS.glob("*.jpg"))
    if not paths:
        sys.exit(f"{PHOTOGRAPHS} has no photographs: install mate-backgrounds")
    for number, path in enumerate(paths):
        (folder / path.stem).mkdir(parents=True)
        whole = Image.open(path).resize((size[0] + 500, size[1] + 375))
        for index in range(number, count, len(paths)):
            left, top = chance.randrange(500), chance.randrange(375)
            window = whole.crop((left, top, left + size[0], top + size[1]))
            window.save(folder / path.stem / f"{index}.{suffix}", quality=95, compress_level=3)


def resize(path: Path) -> int:
    image = Image.open(path)
    image.draft("RGB", (2 * SIDE, 2 * SIDE))  # as Image.thumbnail does
    return len(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes())


def crop(path: Path) -> int:
    image = Image.open(path)
    box = (0, 0, *image.size)
    for _ in range(10):
        area, ratio = image.width * image.height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if width <= image.width and height <= image.height:
            left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
            box = (left, top, left + width, top + height)
            break
    return len(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box).tobytes())


def best_seconds(work: Callable[[Path], int], paths: list[Path], rounds: int) -> float:
    times = []
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        for _ in range(rounds):
            began = time.monotonic()
            sizes = pool.map(work, paths, chunksize=max(len(paths) // 100, 1))
            times.append(time.monotonic() - began)
            assert set(sizes) == {SIDE * SIDE * 3}
    return min(times)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["make", name, total, across, down, kind]:
            make(Path(name), int(total), (int(across), int(down)), kind)
        case ["resize" | "crop" as verb, name, repeats]:
            files = sorted(Path(name).glob("*/*"))
            seconds = best_seconds(resize if verb == "resize" else crop, files, int(repeats))
            print(json.dumps({"images": len(files), "seconds": seconds}))
        case _:
            sys.exit(__doc__)
