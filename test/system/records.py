#!/usr/bin/env python3
"""Usage: records.py FILE.tfrecord <LINES

Writes a tf.train.Example for each line of JSON, whose members are integers from 0 or texts.
"""

import json
import struct
import sys
from pathlib import Path


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, body: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(body)) + body


def feature(value: int | str) -> bytes:
    return field(1, field(1, value.encode())) if isinstance(value, str) else field(3, field(1, varint(value)))


def checked(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF)


def record(line: str) -> bytes:
    entries = (field(1, name.encode()) + field(2, feature(value)) for name, value in json.loads(line).items())
    example = field(1, b"".join(field(1, entry) for entry in entries))
    return checked(struct.pack("<Q", len(example))) + checked(example)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(b"".join(map(record, sys.stdin)))
