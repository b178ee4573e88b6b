#!/usr/bin/env python3
"""Trains `bert` in PyTorch on a graph file's texts, in batches of like length that are padded before the first step.

A model whose name ends in -fixed has no dropout. The batches are taken from the shortest to the longest.
"""

import json
from argparse import Namespace
from pathlib import Path

import torch
from common import Json, emit, load_graph, parse_flags
from torch.nn.utils.rnn import pad_sequence
from torch_modules import made, text_loss


def padded(texts: list[Json]) -> dict[str, torch.Tensor]:
    rows = [torch.tensor(text["ids"]) for text in texts]
    return {
        "ids": pad_sequence(rows, batch_first=True),
        "mask": pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        "labels": torch.tensor([text["labels"] for text in texts]),
    }


def train(flags: Namespace) -> None:
    graph = load_graph(flags)
    size, rule = graph["train"]["batch_size"], graph["train"]["optimizer"]
    torch.set_flush_denormal(True)
    module = made("bert").train(not Path(graph["model"]).stem.endswith("-fixed"))
    opt = torch.optim.AdamW(module.parameters(), rule["learning_rate"], weight_decay=rule["weight_decay"], fused=True)
    lines = (flags.graph.parent / graph["data"]["train"]).read_text().splitlines()
    texts = sorted(map(json.loads, lines), key=lambda text: len(text["ids"]))
    batches = [padded(texts[first : first + size]) for first in range(0, len(texts), size)]
    for step in range(1, graph["train"]["steps"] + 1):
        opt.zero_grad()
        loss = text_loss(module, **batches[(step - 1) % len(batches)])
        loss.backward()
        opt.step()
        if step % flags.log_every == 0:
            emit("step", step=step, loss=loss.item())
    emit("done", step=graph["train"]["steps"])


if __name__ == "__main__":
    train(parse_flags(__doc__))
