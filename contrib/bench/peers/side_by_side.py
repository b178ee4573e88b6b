#!/usr/bin/env python3
"""Steps per second of dtf-run and its peers on the same graph files, by one outside clock, in turn.

usage: side_by_side.py --data-dir DIR [--dtf PATH] [--seconds S] [--rounds N] [CASE ...]
TF_PYTHON and TORCH_PYTHON name the interpreters that hold the peers (default: this one).
Each peer runs with its default threads and with one thread a task; its better figure counts.
Exits 1 if a ratio is under its goal.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
TF = [os.environ.get("TF_PYTHON", sys.executable), str(HERE / "tf_run.py")]
TORCH = [os.environ.get("TORCH_PYTHON", sys.executable), str(HERE / "torch_run.py")]

# name: graph, flags, steps between lines, peer, goal for dtf over TCP as a multiple of the peer
CASES = {
    "null": ("null", "--ps 1 --workers 1 --mode async", 200, TF, 20),
    "dense": ("dense", "--ps 1 --workers 1 --mode async", 1, TF, 2),
    "mlp-async": ("mlp", "--ps 1 --workers 2 --mode async", 50, TF, 6),
    "mlp-sync": ("mlp", "--ps 1 --workers 2 --mode sync", 50, TF, 8),
    "wide-sync": ("wide", "--ps 2 --workers 2 --mode sync", 2, TF, 1.4),
    "cnn-sync": ("cnn", "--ps 1 --workers 2 --mode sync", 2, TF, 1.25),
    "embedding-async": ("embedding", "--ps 2 --workers 2 --mode async", 10, TF, 3),
    "mlp-allreduce": ("mlp", "--workers 2 --mode allreduce", 50, TORCH, 8),
    "wide-allreduce": ("wide", "--workers 2 --mode allreduce", 2, TORCH, 1.6),
    "cnn-allreduce": ("cnn", "--workers 2 --mode allreduce", 2, TORCH, 1.15),
}


class Figures(NamedTuple):
    rate: float
    first_line: float
    megabytes: float


def tree_megabytes(pid: int) -> float:
    """Proportional set size of a process and its descendants."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    children = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, check=False).stdout
    return own + sum(tree_megabytes(int(child)) for child in children.split())


def measure(command: list[str], seconds: float) -> tuple[float, float, float]:
    """Steps a second after a second of warm-up, seconds to the first line, and megabytes held."""
    began = time.monotonic()
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    assert run.stdout
    watchdog = threading.Timer(seconds + 120, os.killpg, (run.pid, signal.SIGKILL))
    watchdog.start()
    seen: list[tuple[float, int]] = []
    try:
        for line in run.stdout:
            event = json.loads(line) if line.startswith(b"{") else {}  # Gloo prints to standard output
            if event.get("event") == "step":
                seen.append((time.monotonic(), event["step"]))
                if seen[-1][0] - seen[0][0] > seconds + 1 and seen[-2][0] - seen[0][0] >= 1:  # two warm lines
                    break
        else:
            sys.exit(f"ended before it was timed: {' '.join(command)}")
        memory = tree_megabytes(run.pid)
    finally:
        watchdog.cancel()
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    warm = [point for point in seen if point[0] - seen[0][0] >= 1]
    return (warm[-1][1] - warm[0][1]) / (warm[-1][0] - warm[0][0]), seen[0][0] - began, memory


def compare(case: str, data_dir: str, dtf: str | None, seconds: float, rounds: int) -> dict[str, Figures]:
    """The median figures of "peer", "peer, 1 thread" and "dtf", which take turns."""
    graph, shape, every, peer, _ = CASES[case]
    job = [str(HERE.parent / "graphs" / f"{graph}.json"), *shape.split(), "--data-dir", data_dir]
    job += ["--json", "--steps", "100000000", "--log-every", str(every)]
    commands = {"peer": peer + job, "peer, 1 thread": [*peer, *job, "--threads", "1"]}
    if dtf:
        commands["dtf"] = [dtf, *job, "--transport", "tcp"]
    taken = [{who: measure(c, seconds) for who, c in commands.items()} for _ in range(rounds)]
    return {who: Figures(*(statistics.median(r[who][i] for r in taken) for i in range(3))) for who in commands}


def main() -> int:
    p = argparse.ArgumentParser(usage=__doc__)
    p.add_argument("cases", nargs="*", default=list(CASES))
    p.add_argument("--data-dir", required=True)
    p.add_argument("--dtf", help="dtf-run; without it only the peers are timed")
    p.add_argument("--seconds", type=float, default=5)
    p.add_argument("--rounds", type=int, default=3)
    flags = p.parse_args()
    short = []
    for case in flags.cases:
        rates, goal = {}, CASES[case][-1]
        for who, (rate, first, memory) in compare(case, flags.data_dir, flags.dtf, flags.seconds, flags.rounds).items():
            rates[who] = rate
            print(f"{case:16} {who:15} {rate:9.1f} steps/s  first line {first:5.2f} s  {memory:5.0f} MB", flush=True)
        if flags.dtf:
            ratio = rates.pop("dtf") / max(rates.values())
            print(f"{case:16} dtf is {ratio:.2f}x the peer (goal {goal}x)", flush=True)
            if ratio < goal:
                short.append(case)
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
