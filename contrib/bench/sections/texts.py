"""BERT on texts of mixed length, in batches of like length, beside PyTorch."""

import json
import os
import signal
import statistics
import sys
import time
from contextlib import ExitStack

from .bench import ROOT, Argument, Bench, Table, run_to_end
from .live import FOREVER, Run
from .peers import losses

BATCH, BATCHES = 32, 12  # an epoch is timed whole, since its steps differ
GOAL = 1.5
COMPARED_STEPS, LOSS_TOLERANCE = 3, 1e-4
GRAPH = {
    "model": "model.onnx",
    "nodes": [{"name": "mask", "op": "Mask", "inputs": ["ids"], "dtype": "int64"}],
    "data": {"train": "texts.jsonl"},
    "train": {
        "loss": "loss",
        "batch_size": BATCH,
        "group_by_length": True,
        "optimizer": {"type": "adamw", "learning_rate": 3e-5, "weight_decay": 0.01},
    },
}


def next_epoch(run: Run) -> float:
    """Lets a stopped run go on to the end of an epoch, and gives its texts a second."""
    since, began = len(run.events), time.monotonic()
    run.signal_all(signal.SIGCONT)
    event = run.first("step", since)
    while event["step"] % BATCHES:
        event = run.first("step", event["index"] + 1)
    run.signal_all(signal.SIGSTOP)
    return BATCH * BATCHES / (event["at"] - began)


def texts(bench: Bench) -> Table:
    python = os.environ.get("MODELS_PYTHON", sys.executable)
    run_to_end([python, ROOT / "peers/make_texts.py", bench.scratch, BATCH * BATCHES])
    graph = bench.scratch / "graph.json"
    graph.write_text(json.dumps(GRAPH))
    job: list[Argument] = [graph, "--json", "--log-every", 1]
    commands: list[list[Argument]] = [[bench.programs / "dtf-run", *job], [python, ROOT / "peers/texts_run.py", *job]]

    fixed: list[Argument] = ["--set", "model=model-fixed.onnx", "--set", "train.shuffle=false"]
    ours, theirs = (losses([*command, *fixed, "--steps", COMPARED_STEPS], COMPARED_STEPS) for command in commands)
    difference = max(abs(a / b - 1) for a, b in zip(ours, theirs, strict=True))

    with ExitStack() as stack:
        runs = []
        for command in commands:
            runs.append(stack.enter_context(Run([*command, *FOREVER])))
            next_epoch(runs[-1])
        rounds = [[next_epoch(run) for run in runs] for _ in range(bench.rounds)]
    ratios = [own / peer for own, peer in rounds]
    ratio = statistics.median(ratios)
    own_rate, peer_rate = map(statistics.median, zip(*rounds, strict=True))
    table = Table(["Difference of losses", "PyTorch, texts/s", "dtf, texts/s", "Ratio", "Range of the rounds"])
    spread = f"{min(ratios):.2f}x to {max(ratios):.2f}x"
    table.row(f"{difference:.1e}", f"{peer_rate:.1f}", f"{own_rate:.1f}", f"{ratio:.2f}x", spread)
    table.goal(f"the losses agree to {LOSS_TOLERANCE:g}", f"{difference:.1e}", difference <= LOSS_TOLERANCE)
    table.goal(f"dtf is {GOAL}x as fast", f"{ratio:.2f}x", ratio >= GOAL)
    return table
