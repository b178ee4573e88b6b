"""What the checks of pytorch.bats share. They run in an empty folder, with dtf's programs in PATH."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))

torch.set_num_threads(1)


def dtf_run(graph, *flags):
    """Its events."""
    Path("graph.json").write_text(json.dumps(graph))
    command = ["dtf-run", "graph.json", "--json", "--threads", "1", "--log-every", "1", *flags]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def sources(examples):
    for name, values in examples.items():
        np.save(f"{name}.npy", values)
    return {name: f"{name}.npy" for name in examples}


def train_dtf(model, examples, batch, optimizer, *flags, **keys):
    """The losses of one pass over the examples in order, on two workers."""
    train = {"loss": "loss", "batch_size": batch, "epochs": 1, "shuffle": False, "optimizer": optimizer}
    graph = {"model": model, "data": {"train": sources(examples)}, "train": train, **keys}
    return [event["loss"] for event in dtf_run(graph, "--workers", "2", *flags) if event["event"] == "step"]


def train_torch(loss_of, examples, batch, optimizer):
    losses = []
    for parts in zip(*(values.split(batch) for values in examples.values()), strict=True):
        loss = loss_of(**dict(zip(examples, parts, strict=True)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def predict(graph, node, examples, *flags):
    dtf_run({**graph, "data": {"eval": sources(examples)}}, "--predict", node, "--output", "predicted.npy", *flags)
    return np.load("predicted.npy")


def copy_of_state(module):
    return {name: value.clone() for name, value in module.state_dict().items()}
