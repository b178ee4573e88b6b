#!/usr/bin/env python3
"""Checks dtf's exports against ONNX Runtime. Run it with any Python that has onnx and onnxruntime.

Each graph is trained a little and exported. The file must pass onnx.checker, hold the variables that a safetensors
export holds, and give what dtf-run --fetch gives, at two batch sizes. Inputs are rows of the graph's .npy files where
it has them, and otherwise random. Flags after -- go to dtf-run.

    onnx_export.py build/bin/dtf-run examples/cnn/graph.json -- --data-dir /usr/share/datasets/fashion-mnist
    onnx_export.py build/bin/dtf-run --random 1 300 --corners 1 300
"""

import argparse
import json
import os
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).resolve().parent.parent / "system"))
from onnx_corners import make_corner  # noqa: E402
from whole_batch import make_case, write_case  # noqa: E402

TOLERANCE = 1e-4  # of an element's size, or of 1
PATIENCE = 600  # seconds, for a run
SAFETENSORS = {"float32": "F32", "int32": "I32", "int64": "I64", "uint8": "U8", "bool": "BOOL"}
MASK = "/mask"  # ends the name of an input that says where another is not padded; what dtf is fed never is
IDLE = "export-check/idle"
DRAWING_OPS = {"RandomUniform", "RandomNormal"}

Arrays = dict[str, np.ndarray]


class MismatchError(Exception):
    pass


class Input(NamedTuple):
    dtype: str
    shape: list[int | str]


def read_safetensors(path: Path) -> Arrays:
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    dtypes = {code: dtype for dtype, code in SAFETENSORS.items()}
    return {
        name: raw[start:][slice(*entry["data_offsets"])].view(dtypes[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(bytes(raw[8:start])).items()
        if name != "__metadata__"
    }


def write_safetensors(path: Path, arrays: Arrays) -> None:
    header, offset = {}, 0
    for name, array in arrays.items():
        span = [offset, offset := offset + array.nbytes]
        header[name] = {"dtype": SAFETENSORS[array.dtype.name], "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for array in arrays.values():
            array.tofile(file)


def inputs_of(model: onnx.ModelProto, prefix: str = "") -> dict[str, Input]:
    variables = {tensor.name for tensor in model.graph.initializer}
    return {
        prefix + value.name: Input(
            onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            [dim.dim_param or dim.dim_value or "batch" for dim in value.type.tensor_type.shape.dim],
        )
        for value in model.graph.input
        if value.name not in variables
    }


def compare(name: str, found: np.ndarray, expected: np.ndarray, is_random: bool) -> float:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        raise MismatchError(f"{name} is {found.dtype} {found.shape}, and not {expected.dtype} {expected.shape}")
    if is_random or found.size == 0:
        return 0
    if found.dtype != np.float32:
        errors = np.asarray(found != expected, float)
    else:
        with np.errstate(invalid="ignore"):
            errors = np.abs(found - expected) / np.maximum(np.abs(expected), 1)
        errors = np.where((found == expected) | (np.isnan(found) & np.isnan(expected)), 0, errors)
    if not errors.max() <= TOLERANCE:
        place = np.unravel_index(errors.argmax(), errors.shape)
        raise MismatchError(f"{name}{list(map(int, place))} is {found[place]}, and not {expected[place]}")
    return float(errors.max())


class Subject:
    """A graph file, copied to a scratch folder."""

    def __init__(self, options: argparse.Namespace, path: Path, folder: Path) -> None:
        self.program, self.flags, self.folder, self.home = options.program, options.flags, folder, path.resolve().parent
        self.graph = json.loads(path.read_text())
        self.graph["nodes"] = [*self.graph.get("nodes", []), {"name": IDLE, "op": "NoOp"}]
        models = self.graph.get("model", [])
        self.models = [
            {"path": m} if isinstance(m, str) else m for m in (models if isinstance(models, list) else [models])
        ]
        for model in self.models:
            model["path"] = str(self.home / model["path"])
        if self.models:
            self.graph["model"] = self.models
        if "--data-dir" not in self.flags:
            self.flags = [*self.flags, "--data-dir", str(self.home)]

    def run(self, *flags: str | Path) -> list[dict[str, Any]]:
        (self.folder / "subject.json").write_text(json.dumps(self.graph))
        words = [self.program, self.folder / "subject.json", "--json", "--cache-dir", self.folder / "cache", *flags]
        done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
        if done.returncode:
            raise MismatchError(f"exit {done.returncode}: {done.stderr.strip()}\n  {shlex.join(map(str, words))}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def export(self, steps: int) -> onnx.ModelProto:
        """Leaves model.onnx, and its initializers as variables.safetensors."""
        path, plain = self.folder / "model.onnx", self.folder / "plain.safetensors"
        flags = [*self.flags, "--target", IDLE]
        if steps and "loss" in self.graph.get("train", {}):
            flags = [*self.flags, "--steps", str(steps), "--checkpoint-dir", self.folder / "checkpoints"]
        if (self.home / "init.safetensors").exists():
            flags += ["--init", self.home / "init.safetensors"]
        self.run(*flags, "--export", path)
        self.run(*flags, "--export", plain)
        onnx.checker.check_model(path, full_check=True)
        model, expected = onnx.load(path, load_external_data=False), read_safetensors(plain)
        expected = {name: expected.get(f"{name}/ema", value) for name, value in expected.items()}
        found = {t.name: onnx.numpy_helper.to_array(t, str(self.folder)) for t in model.graph.initializer}
        for name in expected:
            is_average = name.endswith("/ema") and name.removesuffix("/ema") in found
            if not is_average and not (name in found and np.array_equal(found[name], expected[name], equal_nan=True)):
                raise MismatchError(f"initializer {name} is missing, or is not the variable")
        write_safetensors(self.folder / "variables.safetensors", found)
        return model

    def all_inputs(self, model: onnx.ModelProto) -> dict[str, Input]:
        """dtf may want more than the export does, such as labels for their number."""
        inputs: dict[str, Input] = {}
        for source in self.models:
            inputs |= inputs_of(onnx.load(source["path"], load_external_data=False), source.get("prefix", ""))
        for node in self.graph["nodes"]:
            inputs.pop(node["name"], None)
            if node["op"] == "Placeholder":
                shape = ["batch" if size == -1 else size for size in node.get("shape", [])]
                inputs[node["name"]] = Input(node.get("dtype", "float32"), shape)
        return inputs | {name: value for name, value in inputs_of(model).items() if not name.endswith(MASK)}

    def draw(self, model: onnx.ModelProto, batch: int, other: int, below: int) -> Arrays:
        draw, feeds, sources = np.random.default_rng(batch), {}, self.graph.get("data", {}).get("train", {})
        inputs, sizes = self.all_inputs(model), {}
        for name, (dtype, shape) in inputs.items():
            source = sources.get(name) if isinstance(sources, dict) else None
            if isinstance(source, str) and source.endswith(".npy") and (self.home / source).exists():
                rows = np.load(self.home / source)
                if rows.ndim != len(shape):
                    rows = rows.reshape(-1, *shape[1:])
                feeds[name] = rows[np.arange(batch) % len(rows)].astype(dtype)
                sizes |= dict(zip(shape[1:], rows.shape[1:], strict=True))
        for name, (dtype, shape) in inputs.items():
            dims = [size if isinstance(size, int) else sizes.get(size, other) for size in shape]
            dims[:1] = [batch] if shape and isinstance(shape[0], str) else dims[:1]
            drawn = draw.random(dims) if dtype == "float32" else draw.integers(0, below, dims)
            feeds.setdefault(name, np.asarray(drawn).astype(dtype))
        return feeds

    def random_nodes(self) -> set[str]:
        names: set[str] = set()
        for node in self.graph["nodes"]:
            inputs = {x.partition(":")[0] for x in node.get("inputs", []) if isinstance(x, str)}
            if node["op"] in DRAWING_OPS or inputs & names:
                names.add(node["name"])
        return names

    def fetch(self, names: list[str], feeds: Arrays, has_variables: bool) -> Arrays:
        flags: list[str | Path] = ["--init", self.folder / "variables.safetensors"] if has_variables else []
        for number, (name, value) in enumerate(feeds.items()):
            np.save(self.folder / f"feed-{number}.npy", value)
            flags += ["--feed", f"{name}={self.folder}/feed-{number}.npy"]
        events = self.run(*flags, *(word for name in names for word in ("--fetch", name)))
        dtypes = {"string": "object"}
        return {
            event["name"]: np.array(event["value"], dtypes.get(event["dtype"], event["dtype"])).reshape(event["shape"])
            for event in events
            if event["event"] == "fetch"
        }

    def agreement(self, model: onnx.ModelProto, all_feeds: Iterable[Arrays]) -> float:
        """The greatest error."""
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level, settings.intra_op_num_threads = 3, 1
        session = onnxruntime.InferenceSession(self.folder / "model.onnx", settings, ["CPUExecutionProvider"])
        names, drawn, worst = [output.name for output in model.graph.output], self.random_nodes(), 0.0
        for feeds in all_feeds:
            expected = self.fetch(names, feeds, bool(model.graph.initializer))
            given = {name + MASK: np.ones(value.shape, np.float32) for name, value in feeds.items()} | feeds
            found = session.run(names, {name: given[name] for name in inputs_of(model)})
            for name, value in zip(names, found, strict=True):
                worst = max(worst, compare(name, value, expected[name], name.partition(":")[0] in drawn))
        return worst


def check_file(options: argparse.Namespace, path: Path, folder: Path) -> float:
    subject = Subject(options, path, folder)
    if options.outputs:
        subject.graph["outputs"] = options.outputs
    model = subject.export(options.steps)
    sizes = zip(options.batches, options.sizes, strict=True)
    worst = subject.agreement(model, (subject.draw(model, batch, other, options.below) for batch, other in sizes))
    ends = [", ".join(value.name for value in values) for values in (model.graph.input, model.graph.output)]
    print(f"{path}: {ends[0]} -> {ends[1]}; {len(model.graph.node)} nodes; off by at most {worst:.1e}", flush=True)
    return worst


def check_random(options: argparse.Namespace, seed: int, folder: Path) -> float:
    """All nodes on one of training's batches, and those that allow it on evaluation's other sizes."""
    case = make_case(seed)
    write_case(case, folder)
    subject, worst = Subject(options, folder / "graph.json", folder), 0.0
    everything = [node["name"] for node in case.graph["nodes"] if node["op"] not in ("NoOp", "Table")]
    steps = int(any(node["op"] == "Table" for node in case.graph["nodes"]))  # or it would have no rows
    for split, outputs in ("train", everything), ("eval", case.graph["eval"]["metrics"]):
        subject.graph["outputs"] = outputs
        files, batch = case.graph["data"][split], case.graph[split]["batch_size"]
        feeds = {name: np.load(folder / file)[:batch] for name, file in files.items()}
        worst = max(worst, subject.agreement(subject.export(steps), [feeds]))
    return worst


def check_corner(options: argparse.Namespace, seed: int, folder: Path) -> float:
    graph, all_feeds = make_corner(seed)
    (folder / "graph.json").write_text(json.dumps(graph))
    subject = Subject(options, folder / "graph.json", folder)
    return subject.agreement(subject.export(0), all_feeds)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    seeds: dict[str, Any] = {"nargs": 2, "type": int, "metavar": ("FIRST", "LAST"), "default": (1, 0)}
    pair: dict[str, Any] = {"nargs": 2, "type": int, "metavar": "N"}
    parser.add_argument("program", help="dtf-run")
    parser.add_argument("graphs", nargs="*", type=Path, help="graph files; an init.safetensors beside one is used")
    parser.add_argument("--random", **seeds, help="these seeds of test/system/batch_graph.py")
    parser.add_argument("--corners", **seeds, help="these seeds of onnx_corners.py")
    parser.add_argument("--steps", type=int, default=3, help="to train first (3); with 0 no data is read")
    parser.add_argument("--outputs", nargs="+", metavar="NODE", help="in place of the graph's own")
    parser.add_argument("--batches", **pair, default=(1, 7), help="the two batch sizes (1 7)")
    parser.add_argument("--sizes", **pair, default=(9, 4), help="of any other named axis of a random input (9 4)")
    parser.add_argument("--below", type=int, default=2, metavar="N", help="the bound of random integers (2)")
    parser.add_argument("--keep", action="store_true", help="leave each failure's folder")
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    return parser.parse_intermixed_args(sys.argv[1:end], argparse.Namespace(flags=sys.argv[end + 1 :]))


def main() -> int:
    options = parse_options()
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
    checks: dict[str, Callable[[Path], float]] = {
        str(path): partial(check_file, options, path) for path in options.graphs
    }
    for kind, check in ("random", check_random), ("corners", check_corner):
        first, last = getattr(options, kind)
        checks |= {f"--{kind} {seed}": partial(check, options, seed) for seed in range(first, last + 1)}
    errors = []
    for name, run in checks.items():
        folder = Path(tempfile.mkdtemp(prefix="onnx-export-"))
        try:
            errors.append(run(folder))
        except Exception as error:  # onnx and onnxruntime have many kinds, with no base of their own
            print(f"{name} FAILED: {type(error).__name__}: {error}", *[f"\n  in {folder}"] * options.keep, flush=True)
            if options.keep:
                continue
        shutil.rmtree(folder)
    print(f"{len(errors)} of {len(checks)} agree, within {max(errors, default=0):.1e}")
    return 0 if errors and len(errors) == len(checks) else 1


if __name__ == "__main__":
    sys.exit(main())
