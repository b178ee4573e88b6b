"""Trains TensorFlow's models in dtf, and compares the losses, variables and predictions with TensorFlow's own.

The models are those of tensorflow_zoo.py. One that the folder already has is not made again. dtf's programs must be in
PATH.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

SHAPES = ("", "--ps 2 --workers 3")
TOLERANCES = {
    "loss": 2e-4,  # relative
    "variables": 2e-3,  # of the distance that each moved
    "predictions": 1e-4,
}
ROUNDING = 1e-6  # by which any variable may differ besides


def run(*command: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"{command[0]} exits with {done.returncode}: {done.stderr.strip()[-1500:]}")
    return done.stdout


def floats_in(path: Path) -> dict[str, Any]:
    raw = path.read_bytes()
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    return {
        name: np.frombuffer(raw[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]], np.float32)
        for name, entry in json.loads(raw[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def save_floats(path: Path, values: dict[str, Any]) -> None:
    header, end = {}, 0
    for name, value in values.items():
        header[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": [end, end := end + value.nbytes]}
    text = json.dumps(header).encode()
    path.write_bytes(b"".join([struct.pack("<Q", len(text)), text, *(value.tobytes() for value in values.values())]))


def variable_error(expected: Any, found: dict[str, Any]) -> tuple[float, str]:
    worst = (0.0, "")
    for name in (key.removeprefix("end/") for key in expected if key.startswith("end/")):
        if name not in found and not expected[f"moved/{name}"]:
            continue
        if name not in found:
            raise ValueError(f"the export has no {name}")
        error = np.linalg.norm(found[name] - expected[f"end/{name}"].ravel())
        share = error / (expected[f"moved/{name}"] + ROUNDING / TOLERANCES["variables"])
        worst = max(worst, (float(np.nan_to_num(share, nan=np.inf)), name))
    return worst


def errors_of(case: Path, flags: list[str], scratch: Path) -> dict[str, tuple[float, str]]:
    graph, expected = json.loads((case / "graph.json").read_text()), np.load(case / "expected.npz")
    command, trained, errors = ["dtf-run", case / "graph.json", *flags], scratch / "trained.safetensors", {}
    if "train" in graph:
        events = map(json.loads, run(*command, "--json", "--log-every", 1, "--export", trained).splitlines())
        losses = np.array([event["loss"] for event in events if event["event"] == "step"], float)
        errors["loss"] = (np.abs(losses / expected["losses"] - 1).max(), f"{losses} for {expected['losses']}")
        found = floats_in(trained)
        errors["variables"] = variable_error(expected, found)
        # Predictions are compared on the same weights.
        save_floats(trained, {name: expected[f"end/{name}"] for name in found if f"end/{name}" in expected})
        command += ["--init", trained]
    run(*command, "--predict", graph["outputs"][0], "--output", scratch / "predicted.npy")
    errors["predictions"] = (np.abs(np.load(scratch / "predicted.npy") - expected["predictions"]).max(), "")
    return errors


def gathers_in(case: Path) -> int:
    """How many values are brought together from the slices, which no layer should need."""
    lines = run("dtf-inspect", "placement", case / "graph.json", "--workers", 2).splitlines()
    return sum(line.startswith("gather ") for line in lines)


def check(case: Path) -> bool:
    passed = True
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            errors = errors_of(case, shape.split(), Path(scratch))
        figures = ", ".join(f"{what} {error:.1e}" for what, (error, _) in errors.items())
        print(f"{case.name} [{shape or 'one process'}]: {figures}", flush=True)
        for what, (error, detail) in errors.items():
            if not error <= TOLERANCES[what]:
                print(f"  {what}: over {TOLERANCES[what]} {detail}")
                passed = False
    if gathers := gathers_in(case):
        print(f"  {gathers} values are gathered from the slices")
    return passed and not gathers


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(), help="where the models are kept")
    parser.add_argument("names", nargs="+", metavar="MODEL")
    flags = parser.parse_args()
    if missing := [name for name in flags.names if not (flags.folder / name / "expected.npz").exists()]:
        run(sys.executable, "-B", Path(__file__).with_name("tensorflow_zoo.py"), flags.folder, *missing)
    failed = 0
    for name in flags.names:
        try:
            failed += not check(flags.folder / name)
        except ValueError as error:
            print(f"{name}: {error}", flush=True)
            failed += 1
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
