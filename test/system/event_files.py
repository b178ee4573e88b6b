"""Prints the event files of one folder as JSON, as TensorBoard would keep them. Usage: event_files.py FOLDER"""

import json
import struct
import sys
from pathlib import Path


def crc_of_byte(crc):
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 255]
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def records(data):
    """All whole ones: the file may still be growing."""
    at = 0
    while at + 12 <= len(data):
        assert data[at + 8 : at + 12] == checksum(data[at : at + 8])
        end = at + 12 + struct.unpack_from("<Q", data, at)[0]
        if end + 4 > len(data):
            return
        assert data[end : end + 4] == checksum(data[at + 12 : end])
        yield data[at + 12 : end]
        at = end + 4


def varint(data, at):
    value = shift = 0
    while data[at] > 127:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def fields(data):
    """{number: [value, ...]}"""
    found, at = {}, 0
    while at < len(data):
        key, at = varint(data, at)
        if key & 7 in (1, 5):
            form = "<d" if key & 7 == 1 else "<f"
            value, at = struct.unpack_from(form, data, at)[0], at + struct.calcsize(form)
        else:
            value, at = varint(data, at)
            if key & 7 == 2:
                value, at = data[at : at + value], at + value
        found.setdefault(key >> 3, []).append(value)
    return found


def histogram(data):
    found = fields(data)
    numbers = {name: found[i][0] for i, name in enumerate(["min", "max", "count", "sum", "squares"], 1)}
    edges, counts = ([number for (number,) in struct.iter_unpack("<d", found[i][0])] for i in (6, 7))
    return {**numbers, "edges": edges, "counts": counts}


def node(data):
    found = {number: [text.decode() for text in texts] for number, texts in fields(data).items()}
    return found[1][0], {"op": found[2][0], "inputs": found.get(3, []), "device": found[4][0]}


def read(folder):
    tags, graph, forgotten = {}, None, 0
    for path in sorted(folder.glob("events.out.tfevents.*")):
        events = [fields(record) for record in records(path.read_bytes())]
        assert not events or events[0][3] == [b"brain.Event:2"]
        for event in events:
            step = event[2][0]
            if 4 in event:
                graph = dict(node(each) for each in fields(event[4][0])[1])
            if 7 in event and fields(event[7][0])[1] == [1]:
                forgotten += sum(point["step"] >= step for point in tags.get("loss", []))
                tags = {tag: [point for point in points if point["step"] < step] for tag, points in tags.items()}
            for entry in map(fields, fields(event.get(5, [b""])[0]).get(1, [])):
                value = entry[2][0] if 2 in entry else histogram(entry[5][0])
                tags.setdefault(entry[1][0].decode(), []).append({"step": step, "time": event[1][0], "value": value})
    return {"tags": tags, "graph": graph, "forgotten": forgotten}


if __name__ == "__main__":
    print(json.dumps(read(Path(sys.argv[1]))))
