#!/usr/bin/env python3
"""Usage: pictures.py FOLDER COUNT CLASS...

Writes COUNT noisy PNGs of several sizes into FOLDER/CLASS, for classes among red, green and blue.
"""

import random
import struct
import sys
import zlib
from pathlib import Path

COLOURS = ["red", "green", "blue"]


def chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def picture(chance: random.Random, channel: int) -> bytes:
    width, height = chance.randint(10, 30), chance.randint(10, 30)
    rows = [
        bytes([0, *(chance.randrange(128) + 127 * (i % 3 == channel) for i in range(3 * width))]) for _ in range(height)
    ]
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"".join(rows))) + chunk(b"IEND", b"")


def write_masks(paths: list[str]) -> None:
    """Each has the indexes 0 to 3 in a square, in two bits: black, red, green and blue."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 2, 2, 3, 0, 0, 0))
    palette = chunk(b"PLTE", bytes([0, 0, 0, 255, 0, 0, 0, 255, 0, 0, 0, 255]))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, 0b0001_0000, 0, 0b1011_0000])))
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + palette + pixels + chunk(b"IEND", b""))


def main(folder: str, count: str, *classes: str) -> None:
    chance = random.Random(folder)
    for name in classes:
        Path(folder, name).mkdir(parents=True)
        for index in range(int(count)):
            Path(folder, name, f"{index}.png").write_bytes(picture(chance, COLOURS.index(name)))


if __name__ == "__main__":
    main(*sys.argv[1:])
