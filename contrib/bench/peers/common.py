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
    p.add_argument("--timed", action="store_true", help="TensorFlow in one process: the path for speed")
    p.add_argument("--inter-op", type=int, default=0, help="with --timed: ops at a time; 0 leaves the default")
    p.add_argument("--compile", action="store_true", help="in one process: XLA, or torch.compile")
    p.add_argument("--device", default="cpu", help="PyTorch in one process: cpu or cuda")
    p.add_argument("--tf32", action="store_true", help="PyTorch on cuda: let products and convolutions use TF32")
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


def read_windows(folder: Path, source: Json) -> NDArray[Any]:
    """The `bytes` format."""
    window, paths = source["window"], source["path"]
    files = [np.fromfile(folder / path, np.uint8) for path in ([paths] if isinstance(paths, str) else paths)]
    text = np.concatenate(files)[source.get("offset", 0) :]
    return np.lib.stride_tricks.sliding_window_view(text, window)[:: source.get("stride", window)].copy()


def read_safetensors(path: Path) -> dict[str, NDArray[np.float32]]:
    """Its float32 tensors."""
    raw = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    return {
        name: np.frombuffer(raw[start:][slice(*entry["data_offsets"])], np.float32).reshape(entry["shape"]).copy()
        for name, entry in json.loads(raw[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def example_shape(declared: list[int | str], found: tuple[int, ...]) -> list[int]:
    """A named axis has the size of the data's axis in its place, or else takes what is left."""
    sizes = found if len(found) == len(declared) else [-1] * len(declared)
    return [size if isinstance(axis, str) else axis for axis, size in zip(declared, sizes, strict=True)]


def load_split(graph: Json, flags: argparse.Namespace, split: str) -> dict[str, NDArray[Any]]:
    """Each placeholder's examples, in the file's dtype and the placeholder's shape."""
    folder = flags.data_dir or flags.graph.parent
    nodes = {node["name"]: node for node in graph["nodes"]}
    arrays = {}
    for name, source in graph.get("data", {}).get(split, {}).items():
        source = {"path": source} if isinstance(source, str) else source
        array = read_windows(folder, source) if source.get("format") == "bytes" else read_array(folder / source["path"])
        arrays[name] = array.reshape(len(array), *example_shape(nodes[name]["shape"][1:], array.shape[1:]))
    count = min(map(len, arrays.values()), default=0)
    return {name: array[:count] for name, array in arrays.items()}


def emit(event: str, **fields: object) -> None:
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
    sys.stdout.flush()


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports
