#!/usr/bin/env python3
"""dtf-run's flags and JSON lines, carried out by PyTorch: DistributedDataParallel over Gloo on loopback.

A peer for speed only, on the ops that the graphs in ../graphs use.
"""

import os
from argparse import Namespace
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import Json, emit, free_ports, load_graph, load_split, parse_flags


def planes(x: torch.Tensor) -> torch.Tensor:
    """NHWC as a channels-last NCHW view, without a copy."""
    return x.permute(0, 3, 1, 2)


OPS: dict[str, Callable[..., torch.Tensor]] = {
    "Mul": lambda a, x, y: x * y,
    "MatMul": lambda a, x, y: x @ y,
    "BiasAdd": lambda a, x, b: x + b,
    "Relu": lambda a, x: F.relu(x),
    "Mean": lambda a, x: x.mean(),
    "L2Loss": lambda a, x: x.square().sum() / 2,
    "Reshape": lambda a, x: x.reshape(a["shape"]),
    "Dropout": lambda a, x: F.dropout(x, a["rate"]),
    "Conv2D": lambda a, x, f: F.conv2d(planes(x), f, padding=a["padding"].lower()).permute(0, 2, 3, 1),
    "MaxPool": lambda a, x: F.max_pool2d(planes(x), a["ksize"]).permute(0, 2, 3, 1),
    "SparseSoftmaxCrossEntropy": lambda a, z, y: F.cross_entropy(z, y, reduction="none"),
}


class Model(torch.nn.Module):
    def __init__(self, graph: Json) -> None:
        super().__init__()
        self.nodes = {node["name"]: node for node in graph["nodes"]}
        self.loss = graph["train"]["loss"]
        self.weights = torch.nn.ParameterDict(
            {name: self.weight(node["shape"]) for name, node in self.nodes.items() if node["op"] == "Variable"}
        )

    @staticmethod
    def weight(shape: list[int]) -> torch.Tensor:
        value = torch.randn(shape) * 0.02
        return value.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last) if len(shape) == 4 else value

    def value(self, name: str | float, known: dict[str, torch.Tensor]) -> torch.Tensor | float:
        if not isinstance(name, str):
            return name
        if name not in known:
            node = self.nodes[name]
            known[name] = OPS[node["op"]](node, *(self.value(i, known) for i in node["inputs"]))
        return known[name]

    def forward(self, fed: dict[str, torch.Tensor]) -> torch.Tensor | float:
        return self.value(self.loss, {**self.weights, **fed})


def work(rank: int, flags: Namespace, port: int) -> None:
    graph = load_graph(flags)
    train, workers = graph["train"], max(flags.workers, 1)
    if flags.threads:
        torch.set_num_threads(flags.threads)
    model = Model(graph)
    dtypes = {name: getattr(torch, node.get("dtype", "float32")) for name, node in model.nodes.items()}
    a = train["optimizer"]
    if a["type"] == "adam":
        opt = torch.optim.Adam(model.parameters(), a["learning_rate"], fused=True)
    else:
        opt = torch.optim.SGD(model.parameters(), a["learning_rate"], a.get("momentum", 0), fused=True)
    if workers > 1:
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=workers)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    data = {name: torch.from_numpy(x[rank::workers].copy()) for name, x in load_split(graph, flags, "train").items()}
    batch = train.get("batch_size", workers) // workers
    for step in range(1, train["steps"] + 1):
        fed = {name: x[step % (len(x) // batch) * batch :][:batch].to(dtypes[name]) for name, x in data.items()}
        opt.zero_grad()
        loss = model(fed)
        loss.backward()
        opt.step()
        if rank == 0 and step % flags.log_every == 0:
            emit("step", step=step, loss=loss.item())
    if rank == 0:
        emit("done", step=train["steps"])


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    flags = parse_flags(__doc__)
    if flags.workers > 1:
        torch.multiprocessing.spawn(work, (flags, free_ports(1)[0]), flags.workers)
    else:
        work(0, flags, 0)
