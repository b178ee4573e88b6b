"""Just enough of .npy and safetensors, on a little-endian machine."""

import json
import struct
from array import array
from collections.abc import Iterable
from pathlib import Path


def write_npy(path: Path, descr: str, shape: tuple[int, ...], chunks: Iterable[bytes]) -> None:
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).ljust(117).encode() + b"\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header)
        file.writelines(chunks)


def read_npy_int64(path: Path) -> "array[int]":
    raw = path.read_bytes()
    return array("q", raw[10 + struct.unpack_from("<H", raw, 8)[0] :])


def read_exported_floats(path: Path, name: str) -> "array[float]":
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    first, end = json.loads(raw[8:start])[name]["data_offsets"]
    return array("f", raw[start + first : start + end])
