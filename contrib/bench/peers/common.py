"""What the peer runners share: dtf-run's flags, its graph file, its data files and its JSON lines."""

import argparse
import gzip
import json
import socket
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]


def parse_flags(description: str) -> argparse.Namespace:
    p = argparse.ArgumentParser(description=description)
    p.add_argument("graph", type=Path)
    p.add_argument("--ps", type=int, default=0)
    p.add_argument("--workers", type=int, default=0)
    p.add_argument("--mode", choices=["sync", "async", "allreduce"])
    p.add_argument("--steps", type=int)
    p.add_argument("--threads", type=int, default=0, help="per task; 0 leaves the peer's default")
    p.add_argument("--log-every", type=int, default=100)
    p.add_argument("--data-dir", type=Path)
    p.add_argument("--init", type=Path)
    p.add_argument("--export", type=Path)
    p.add_argument("--fetch", action="append", default=[])
    p.add_argument("--feed", action="append", default=[], metavar="NAME=FILE.npy")
    p.add_argument("--set", action="append", default=[], metavar="KEY.PATH=JSON")
    p.add_argument("--json", action="store_true", help="accepted; the output is always JSON lines")
    p.add_argument("--task", help=argparse.SUPPRESS)
    return p.parse_args()


def load_graph(flags: argparse.Namespace) -> Json:
    graph = json.loads(flags.graph.read_text(encoding="utf-8-sig"))
    for item in flags.set:
        path, text = item.split("=", 1)
        *parents, key = path.split(".")
        place = graph
        for parent in parents:
            place = place.setdefault(parent, {})
        try:
            place[key] = json.loads(text)
        except ValueError:
            place[key] = text
    for key in ("steps", "mode"):
        if getattr(flags, key) is not None:
            graph["train"][key] = getattr(flags, key)
    return graph


def read_array(path: Path) -> NDArray[Any]:
    """A .npy file, or an IDX file of bytes (gzipped or not)."""
    if path.suffix == ".npy":
        return np.load(path)
    raw = path.read_bytes()
    if raw[:2] == b"\x1f\x8b":
        raw = gzip.decompress(raw)
    rank = raw[3]
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * rank).reshape(struct.unpack(f">{rank}I", raw[4 : 4 + 4 * rank]))


def load_split(graph: Json, flags: argparse.Namespace, split: str) -> dict[str, NDArray[Any]]:
    """Each placeholder's examples, in the file's dtype and the placeholder's shape."""
    folder = flags.data_dir or flags.graph.parent
    nodes = {node["name"]: node for node in graph["nodes"]}
    arrays = {}
    for name, source in graph.get("data", {}).get(split, {}).items():
        array = read_array(folder / (source if isinstance(source, str) else source["path"]))
        arrays[name] = array.reshape(len(array), *nodes[name]["shape"][1:])
    return arrays


def emit(event: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
    sys.stdout.flush()


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports
