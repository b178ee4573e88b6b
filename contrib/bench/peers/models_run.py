#!/usr/bin/env python3
"""Trains in PyTorch, in one process, the module that a graph file's ONNX model was exported from.

The model's folder names the module, and a file whose name ends in -fixed has no dropout. Data is taken in file order.
"""

from argparse import Namespace
from pathlib import Path

import torch
from common import emit, load_graph, parse_flags, read_array
from torch_modules import MODELS, made


def train(flags: Namespace) -> None:
    graph = load_graph(flags)
    path, a = Path(graph["model"]), graph["train"]["optimizer"]
    torch.set_flush_denormal(True)
    module = made(path.parent.name).to(memory_format=torch.channels_last)
    if path.stem.endswith("-fixed"):
        module.eval()  # attention's dropout is no module of its own
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.train()
    if a["type"] == "adamw":
        opt = torch.optim.AdamW(module.parameters(), a["learning_rate"], weight_decay=a["weight_decay"], fused=True)
    else:
        opt = torch.optim.SGD(module.parameters(), a["learning_rate"], a["momentum"], fused=True)
    batches = {}
    for name, source in graph["data"]["train"].items():
        x = torch.from_numpy(read_array(Path(source)))
        x = x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x
        batches[name] = x.split(graph["train"]["batch_size"])
    for step in range(1, graph["train"]["steps"] + 1):
        opt.zero_grad()
        loss = MODELS[path.parent.name].loss(module, **{name: x[(step - 1) % len(x)] for name, x in batches.items()})
        loss.backward()
        opt.step()
        if step % flags.log_every == 0:
            emit("step", step=step, loss=loss.item())
    emit("done", step=graph["train"]["steps"])


if __name__ == "__main__":
    train(parse_flags(__doc__))
