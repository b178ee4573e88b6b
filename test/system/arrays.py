#!/usr/bin/env python3
"""Writes and shows small arrays, with no code in common with dtf.

arrays.py npy FILE DTYPE VALUE            VALUE is a JSON number or nested lists
arrays.py safetensors FILE NAME=VALUE...  float32, or another type with NAME:DTYPE=VALUE
arrays.py show FILE                       as JSON: a .npy's value, or an object of them by name
"""

import ast
import json
import math
import struct
import sys
from pathlib import Path
from typing import Any, NamedTuple


class Dtype(NamedTuple):
    code: str
    npy: str
    safetensors: str


DTYPES = {
    "float32": Dtype("f", "<f4", "F32"),
    "float64": Dtype("d", "<f8", "F64"),
    "int32": Dtype("i", "<i4", "I32"),
    "int64": Dtype("q", "<i8", "I64"),
    "uint8": Dtype("B", "|u1", "U8"),
    "bool": Dtype("?", "|b1", "BOOL"),
}
NPY_MAGIC = b"\x93NUMPY\x01\x00"


def shape_of(value: Any) -> list[int]:
    return [len(value), *(shape_of(value[0]) if value else [])] if isinstance(value, list) else []


def pack(value: Any, dtype: Dtype) -> bytes:
    if isinstance(value, list):
        return b"".join(pack(item, dtype) for item in value)
    return struct.pack("<" + dtype.code, value)


def nest(numbers: list[Any], shape: list[int]) -> Any:
    if not shape:
        return numbers[0]
    size = math.prod(shape[1:])
    return [nest(numbers[row * size : (row + 1) * size], shape[1:]) for row in range(shape[0])]


def unpack(raw: bytes, dtype: Dtype, shape: list[int]) -> Any:
    return nest(list(struct.unpack(f"<{math.prod(shape)}{dtype.code}", raw)), shape)


def write_npy(path: Path, dtype_name: str, text: str) -> None:
    value, dtype = json.loads(text), DTYPES[dtype_name]
    header = repr({"descr": dtype.npy, "fortran_order": False, "shape": tuple(shape_of(value))}).encode() + b"\n"
    path.write_bytes(NPY_MAGIC + struct.pack("<H", len(header)) + header + pack(value, dtype))


def write_safetensors(path: Path, *assignments: str) -> None:
    entries, data = {}, b""
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        name, _, dtype_name = key.partition(":")
        value, dtype = json.loads(text), DTYPES[dtype_name or "float32"]
        raw = pack(value, dtype)
        offsets = [len(data), len(data) + len(raw)]
        entries[name] = {"dtype": dtype.safetensors, "shape": shape_of(value), "data_offsets": offsets}
        data += raw
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)


def read_npy(raw: bytes) -> Any:
    start = len(NPY_MAGIC) + 2
    end = start + struct.unpack_from("<H", raw, len(NPY_MAGIC))[0]
    header = ast.literal_eval(raw[start:end].decode())
    dtype = next(dtype for dtype in DTYPES.values() if dtype.npy == header["descr"])
    return unpack(raw[end:], dtype, list(header["shape"]))


def read_safetensors(raw: bytes) -> dict[str, Any]:
    start = 8 + struct.unpack_from("<Q", raw)[0]
    values = {}
    for name, entry in json.loads(raw[8:start]).items():
        if name != "__metadata__":
            dtype = next(dtype for dtype in DTYPES.values() if dtype.safetensors == entry["dtype"])
            first, last = entry["data_offsets"]
            values[name] = unpack(raw[start + first : start + last], dtype, entry["shape"])
    return values


def show(path: Path) -> None:
    raw = path.read_bytes()
    value = read_npy(raw) if raw.startswith(NPY_MAGIC) else read_safetensors(raw)
    print(json.dumps(value, separators=(",", ":"), sort_keys=True))


def main(arguments: list[str]) -> None:
    match arguments:
        case ["npy", path, dtype, value]:
            write_npy(Path(path), dtype, value)
        case ["safetensors", path, *assignments]:
            write_safetensors(Path(path), *assignments)
        case ["show", path]:
            show(Path(path))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
