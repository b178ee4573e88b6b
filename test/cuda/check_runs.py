"""The parts of check-gpu that train with dtf-run."""

import argparse
import gzip
import importlib.util
import json
import math
import os
import queue
import random
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOP = Path(__file__).resolve().parent.parent.parent
CASES = TOP / "test/conformance"
BENCH = TOP / "contrib/bench"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")

INCOMPLETE = 77  # an exit status
PATIENCE = 600  # seconds for one event; PyTorch may be compiling
GOALS = {"mlp": 3.0, "wide": 1.0, "cnn": 1.0}  # times PyTorch's steps a second
ENDLESS = str(10**9)

# By the GPUs that they need.
SHAPES = {
    1: "local host-variables async-1 sync in-graph ps async-ps allreduce pinned",
    2: "towers async-towers nccl",
    4: "nccl-towers",
}


class CheckError(Exception):
    """A run that did not do as it should."""


class Run:
    """A program that prints JSON lines, each of which gets the time at which it came."""

    def __init__(self, *command: object) -> None:
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=self.errors, text=True)
        self.events: queue.SimpleQueue[Json | None] = queue.SimpleQueue()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout or ():
            if line.startswith("{"):
                self.events.put(json.loads(line) | {"came_at": time.monotonic()})
        self.events.put(None)

    def next(self, kind: str, wanted: Callable[[Json], bool] = lambda _: True) -> Json:
        deadline = time.monotonic() + PATIENCE
        try:
            while event := self.events.get(timeout=max(deadline - time.monotonic(), 0)):
                if event["event"] == kind and wanted(event):
                    return event
                if time.monotonic() > deadline:
                    raise queue.Empty
        except queue.Empty:
            raise CheckError(f"no {kind} event in {PATIENCE} s") from None
        status = self.process.wait(PATIENCE)
        self.errors.seek(0)
        raise CheckError(f"exit {status} before a {kind} event: {self.errors.read().strip()[-600:]}")

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
        self.errors.close()


def libraries(_: argparse.Namespace) -> int:
    """Prints the folders of NVIDIA's libraries that pip has installed."""
    package = importlib.util.find_spec("nvidia")
    roots = (package.submodule_search_locations or []) if package else []
    print(":".join(str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))))
    return 0


def conformance(flags: argparse.Namespace) -> int:
    listed = subprocess.check_output([flags.build / "bin/dtf-inspect", "devices", "--json"], timeout=PATIENCE)
    gpus = sum(device["type"] == "GPU" for device in json.loads(listed)["devices"])
    needs = {shape: needed for needed, shapes in SHAPES.items() for shape in shapes.split()}

    def check(shape: str) -> tuple[int, str]:
        if gpus < needs[shape]:
            return 0, f"skipped, since it needs {needs[shape]} GPUs"
        command = [sys.executable, CASES / "check.py", flags.build / "bin/dtf-run", "--shape", f"gpu-{shape}"]
        command += [CASES / case for case in flags.case]
        ended = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        return ended.returncode, ended.stdout.strip()

    failed = False
    # Most of a run's time goes into starting CUDA, in each of its processes.
    with ThreadPoolExecutor(max(flags.jobs, 1)) as pool:
        for shape, (status, said) in zip(needs, pool.map(check, needs), strict=True):
            print(f"{shape}: {said}", flush=True)
            failed |= status != 0
    return int(failed)


def on_one_gpu(flags: argparse.Namespace, graph: Path) -> list[object]:
    """Without a GPU this fails, where a plain run would use the CPU."""
    loss = json.loads(graph.read_text())["train"]["loss"]
    settings = ["config.device_count.GPU=1", "config.allow_soft_placement=false", f"nodes.{loss}.device=/gpu:0"]
    return [flags.build / "bin/dtf-run", graph, "--json", *(f"--set={setting}" for setting in settings)]


def recovery(flags: argparse.Namespace) -> int:
    """Kills a worker and a ps that has a variable on its GPU, stops, resumes, and compares with a run left in peace."""
    graph = CASES / "mlp-sgd/graph.json"
    variable = next(node["name"] for node in json.loads(graph.read_text())["nodes"] if node["op"] == "Variable")
    command = [*on_one_gpu(flags, graph), "--init", graph.with_name("init.safetensors")]
    command += ["--ps", 1, "--workers", 2, f"--set=nodes.{variable}.device=/job:ps/gpu:0", "--log-every", 20]
    with tempfile.TemporaryDirectory() as scratch:
        with Run(*command, "--steps", ENDLESS, "--checkpoint-dir", scratch, "--checkpoint-every", 20) as run:
            pids = {task["name"]: task["pid"] for task in run.next("start")["tasks"]}
            for victim in ("/job:worker/task:1", "/job:ps/task:0"):
                run.next("checkpoint")
                os.kill(pids[victim], signal.SIGKILL)
                while (event := run.next("recovered"))["lost"] != victim:
                    pass
                print(f"went on from step {event['step']} after losing {victim}", flush=True)
            run.next("checkpoint")
        steps = max(int(path.name.rpartition("-")[2]) for path in Path(scratch).glob("ckpt-*[0-9]")) + 20
        with Run(*command, "--steps", steps, "--checkpoint-dir", scratch) as run:
            resumed_at, found = run.next("start")["step"], run.next("eval")["metrics"]["loss"]
    with Run(*command, "--steps", steps) as run:
        expected = run.next("eval")["metrics"]["loss"]
    print(f"resumed at step {resumed_at}; at step {steps} the loss is {found}, and {expected} without faults")
    return int(resumed_at == 0 or not math.isclose(found, expected, rel_tol=1e-3))


def make_images(folder: Path) -> None:
    """Noise in the shape of Fashion-MNIST, on which a step takes as long."""
    draws = random.Random(0)
    for prefix, count in (("train", 25600), ("t10k", 256)):
        images = struct.pack(">4I", 0x803, count, 28, 28) + draws.randbytes(count * 28 * 28)
        labels = struct.pack(">2I", 0x801, count) + bytes(draws.choices(range(10), k=count))
        (folder / f"{prefix}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images, 0))
        (folder / f"{prefix}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels, 0))


def steps_a_second(flags: argparse.Namespace, *command: object) -> float:
    """By this script's clock, over the same time for each program, after a warm-up."""
    with Run(*command, "--steps", ENDLESS, "--log-every", flags.log_every) as run:
        warm = run.next("step", lambda event: event["step"] >= flags.log_every)
        first = run.next("step", lambda event: event["came_at"] >= warm["came_at"] + flags.seconds / 4)
        last = run.next("step", lambda event: event["came_at"] >= first["came_at"] + flags.seconds)
    return float((last["step"] - first["step"]) / (last["came_at"] - first["came_at"]))


def torch_on_gpu() -> str | None:
    """PyTorch's version, if it can use a GPU."""
    script = "import numpy, torch; assert torch.cuda.is_available(); print(torch.__version__)"
    probe = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    return None if probe.returncode else probe.stdout.strip()


def peer_speed(flags: argparse.Namespace, graph: Path, data: Path) -> float:
    """The faster of PyTorch's two modes."""
    command = [sys.executable, BENCH / "peers/torch_run.py", graph, "--device", "cuda", "--data-dir", data]
    speeds = [steps_a_second(flags, *command)]
    print(f"  PyTorch: {speeds[0]:.1f}", flush=True)
    try:
        speeds.append(steps_a_second(flags, *command, "--compile"))
        print(f"  PyTorch, compiled: {speeds[1]:.1f}", flush=True)
    except CheckError as error:
        print(f"  PyTorch, compiled: did not run: {error}", flush=True)
    return max(speeds)


def speed(flags: argparse.Namespace) -> int:
    torch = torch_on_gpu()
    print(f"Steps a second in float32, beside PyTorch {torch}" if torch else "Steps a second in float32")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        data = FASHION_MNIST if FASHION_MNIST.is_dir() else Path(scratch)
        if data != FASHION_MNIST:
            print("Fashion-MNIST is not installed, so the images are noise")
            make_images(data)
        for model in flags.model or GOALS:
            graph = BENCH / f"graphs/{model}.json"
            own = steps_a_second(
                flags, *on_one_gpu(flags, graph), "--data-dir", data, "--cache-dir", f"{scratch}/cache"
            )
            print(f"{model}\n  dtf: {own:.1f}", flush=True)
            if torch:
                ratio = own / peer_speed(flags, graph, data)
                missed |= ratio < GOALS[model]
                print(f"  {ratio:.2f} times PyTorch; the goal of {GOALS[model]:g} is", end=" ")
                print("MISSED" if ratio < GOALS[model] else "met", flush=True)
    if not torch:
        print(f"The comparison is skipped, since {sys.executable} has no PyTorch that finds a GPU")
    return 1 if missed else 0 if torch else INCOMPLETE


def main() -> int:
    parts = {part.__name__: part for part in (libraries, conformance, recovery, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("build", type=Path)
    parser.add_argument("--case", action="append", default=[], help="for conformance; all by default")
    jobs = min(len(os.sched_getaffinity(0)) // 4, 3)
    parser.add_argument("--jobs", type=int, default=jobs, help="shapes at a time, each with up to 5 processes on a GPU")
    parser.add_argument("--model", action="append", choices=GOALS, help="for speed; all by default")
    parser.add_argument("--seconds", type=float, default=4, help="that each program is timed for")
    parser.add_argument("--log-every", type=int, default=100, help="steps between two readings of the clock")
    flags = parser.parse_args()
    try:
        status = parts[flags.part](flags)
    except (CheckError, OSError, subprocess.SubprocessError) as error:
        print(f"failed: {error}")
        return 1
    narrowed = flags.case if flags.part == "conformance" else flags.model if flags.part == "speed" else None
    return status or (INCOMPLETE if narrowed else 0)


if __name__ == "__main__":
    sys.exit(main())
