"""Trains the models of tensorflow_recurrent.py with dtf, and compares with TensorFlow and with ONNX Runtime.

tensorflow_recurrent_check.py FOLDER...
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from safetensors.numpy import load_file


def run(*command: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_close(got: Any, expected: Any) -> bool:
    return bool(np.shape(got) == np.shape(expected) and np.allclose(got, expected, rtol=1e-4, atol=1e-5))


def check_training(folder: Path, expected: Any, *cluster: str) -> None:
    graph, trained = folder / "graph.json", folder / "trained.safetensors"
    log = run("dtf-run", graph, "--json", "--log-every", 1, "--export", trained, *cluster)
    losses = [event["loss"] for event in map(json.loads, log.splitlines()) if event["event"] == "step"]
    assert is_close(losses, expected["losses"]), f"the losses are {losses}, and not {expected['losses']}"
    variables = load_file(trained).values()
    for name in expected:
        assert not name.startswith("variable") or any(is_close(own, expected[name]) for own in variables), name
    run("dtf-run", graph, "--init", trained, "--predict", "out", "--output", folder / "out.npy", *cluster)
    assert is_close(np.load(folder / "out.npy"), expected["out"]), "other predictions"


def check_onnx(folder: Path, expected: Any) -> None:
    run("dtf-run", folder / "graph.json", "--export", folder / "trained.onnx")
    session = onnxruntime.InferenceSession(folder / "trained.onnx")
    (out,) = session.run(None, {given.name: np.load(folder / f"{given.name}.npy") for given in session.get_inputs()})
    assert is_close(out, expected["out"]), "other predictions from ONNX Runtime"


def check(folder: Path) -> None:
    expected = np.load(folder / "expected.npz")
    check_training(folder, expected)
    check_training(folder, expected, "--ps", "2", "--workers", "3")
    check_onnx(folder, expected)
    placement = run("dtf-inspect", "placement", folder / "graph.json", "--all", "--ps", 2, "--workers", 3)
    assert not re.search(r"\bGatherSlices\b", placement), "a tensor is gathered"
    assert bool(re.search(r"\b(LSTM|GRU|RNN)Grad\b", placement)) != ("written" in folder.name), "other ops"


failures = 0
for each in sys.argv[1:]:
    try:
        check(Path(each))
    except AssertionError as error:
        failures += 1
        print(f"{Path(each).name}: {error}", flush=True)
sys.exit(failures > 0)
