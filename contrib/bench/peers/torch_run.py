#!/usr/bin/env python3
"""dtf-run's flags and JSON lines, carried out by PyTorch: in one process, or as DistributedDataParallel over Gloo.

A peer for speed only, on the ops that the graphs in ../graphs use. The data lies on the device, and is taken in file
order. `--device cuda` has not been run on a GPU.
"""

import os
from argparse import Namespace
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import Json, emit, free_ports, load_graph, load_split, parse_flags, read_safetensors


def planes(x: torch.Tensor) -> torch.Tensor:
    """NHWC as a channels-last NCHW view, without a copy."""
    return x.permute(0, 3, 1, 2)


def conv2d(a: Json, x: torch.Tensor, f: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return F.conv2d(planes(x), f, bias, padding=a["padding"].lower()).permute(0, 2, 3, 1)


OPS: dict[str, Callable[..., torch.Tensor]] = {
    "Identity": lambda a, x: x,
    "Mul": lambda a, x, y: x * y,
    "MatMul": lambda a, x, y: x @ y,
    "BiasAdd": lambda a, x, b: x + b,
    "Relu": lambda a, x: F.relu(x),
    "Mean": lambda a, x: x.mean(),
    "L2Loss": lambda a, x: x.square().sum() / 2,
    "Reshape": lambda a, x: x.reshape(a["shape"]),
    "Dropout": lambda a, x: F.dropout(x, a["rate"]),
    "Conv2D": conv2d,
    "MaxPool": lambda a, x: F.max_pool2d(planes(x), a["ksize"]).permute(0, 2, 3, 1),
    "SparseSoftmaxCrossEntropy": lambda a, z, y: F.cross_entropy(z, y, reduction="none"),
    # Two ops in one call, as nn.Linear, nn.Conv2d and nn.CrossEntropyLoss make them.
    "MatMul+BiasAdd": lambda a, x, y, b: torch.addmm(b, x, y),
    "Conv2D+BiasAdd": conv2d,
    "SparseSoftmaxCrossEntropy+Mean": lambda a, z, y: F.cross_entropy(z, y),
}


def calls_for(name: str, nodes: dict[str, Json]) -> dict[str, Json]:
    """The nodes to run for this one, in order, with pairs joined."""
    node = nodes[name]
    if "inputs" not in node:
        return {}
    first, *rest = node["inputs"]
    if first in nodes and (pair := f"{nodes[first]['op']}+{node['op']}") in OPS:
        node = nodes[first] | {"op": pair, "inputs": nodes[first]["inputs"] + rest}
    calls: dict[str, Json] = {}
    for source in node["inputs"]:
        calls |= calls_for(source, nodes) if source in nodes else {}
    return calls | {name: node}


class Model(torch.nn.Module):
    def __init__(self, graph: Json, flags: Namespace) -> None:
        super().__init__()
        nodes = {node["name"]: node for node in graph["nodes"]}
        self.loss = graph["train"]["loss"]
        self.calls = calls_for(self.loss, nodes)
        given = read_safetensors(flags.init) if flags.init else {}
        self.weights = torch.nn.ParameterDict()
        for name, node in nodes.items():
            if node["op"] == "Variable":
                value = torch.from_numpy(given[name]) if name in given else torch.randn(node["shape"]) * 0.02
                if value.dim() == 4:
                    value = value.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
                self.weights[name] = value

    def forward(self, fed: dict[str, torch.Tensor]) -> torch.Tensor:
        known = dict(self.weights.items()) | fed
        for name, node in self.calls.items():
            known[name] = OPS[node["op"]](node, *(known[i] if isinstance(i, str) else i for i in node["inputs"]))
        return known[self.loss]


def work(rank: int, flags: Namespace, port: int) -> None:
    graph = load_graph(flags)
    train, workers = graph["train"], max(flags.workers, 1)
    if flags.threads:
        torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = flags.tf32
    model = Model(graph, flags).to(flags.device)
    dtypes = {node["name"]: getattr(torch, node.get("dtype", "float32")) for node in graph["nodes"]}
    a = train["optimizer"]
    if a["type"] == "adam":
        opt = torch.optim.Adam(model.parameters(), a["learning_rate"], fused=True)
    else:
        opt = torch.optim.SGD(model.parameters(), a["learning_rate"], a.get("momentum", 0), fused=True)
    if workers > 1:
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=workers)
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    if flags.compile:  # on a GPU, this mode replays CUDA graphs
        model = torch.compile(model, mode="default" if flags.device == "cpu" else "reduce-overhead", dynamic=False)
    batch = train.get("batch_size", workers) // workers
    batches = {
        name: torch.from_numpy(x[rank::workers].copy()).to(flags.device).split(batch)[: len(x) // workers // batch]
        for name, x in load_split(graph, flags, "train").items()
    }
    for step in range(1, train["steps"] + 1):
        opt.zero_grad()
        loss = model({name: x[(step - 1) % len(x)].to(dtypes[name]) for name, x in batches.items()})
        loss.backward()
        if a["type"] == "adam":  # PyTorch adds epsilon after correcting the bias, and a graph file's Adam before
            opt.param_groups[0]["eps"] = 1e-8 / (1 - 0.999**step) ** 0.5
        opt.step()
        if rank == 0 and (step == 1 or step % flags.log_every == 0):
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
