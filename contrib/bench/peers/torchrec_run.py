#!/usr/bin/env python3
"""Trains TorchRec's own DLRM with the sizes of graphs/dlrm.py's variable.json, from --init, in file order.

Each table is on one trainer, with Adagrad fused into FBGEMM's backward pass. The batches are made beforehand.
"""

import os
from argparse import Namespace

import numpy as np
import torch
import torch.distributed as dist
from common import Json, emit, free_ports, load_graph, parse_flags, read_safetensors
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.sharding_plan import construct_module_sharding_plan, table_wise
from torchrec.distributed.types import ShardingPlan
from torchrec.models.dlrm import DLRM

LOGGED_STEPS = 10  # whatever --log-every says

Batch = tuple[torch.Tensor, KeyedJaggedTensor, torch.Tensor]


def bags_of(graph: Json) -> dict[str, str]:
    """Each table's ids."""
    return dict(node["inputs"] for node in graph["nodes"] if node["op"] == "EmbeddingBag")


def read_batches(graph: Json, flags: Namespace, rank: int) -> list[Batch]:
    log = dict(np.load(flags.graph.parent / "clicks.npz"))
    names, whole = list(bags_of(graph).values()), graph["train"]["batch_size"]
    starts = {name: np.concatenate([[0], log[f"{name}/lengths"].cumsum()]) for name in names}
    size, batches = whole // flags.workers, []
    for first in range(rank * size, len(log["dense"]) // whole * whole, whole):
        own = slice(first, first + size)
        ids = np.concatenate([log[name][starts[name][own.start] : starts[name][own.stop]] for name in names])
        lengths = np.concatenate([log[f"{name}/lengths"][own] for name in names]).astype(np.int32)
        bags = KeyedJaggedTensor.from_lengths_sync(names, torch.from_numpy(ids), torch.from_numpy(lengths))
        batches.append((torch.from_numpy(log["dense"][own]).float(), bags, torch.from_numpy(log["clicked"][own])))
    return batches


def make_model(graph: Json, flags: Namespace) -> DistributedModelParallel:
    start = {name: torch.from_numpy(value) for name, value in read_safetensors(flags.init).items()}
    rule, bags = graph["train"]["optimizer"], bags_of(graph)
    tables = [EmbeddingBagConfig(*start[name].shape, name=name, feature_names=[ids]) for name, ids in bags.items()]
    collection = EmbeddingBagCollection(tables, device=torch.device("meta"))
    layers = [name.removesuffix("/w") for name in start if name.endswith("/w")]
    below, above = ([len(start[f"{name}/b"]) for name in layers if stem in name] for stem in ("below", "above"))
    dlrm = DLRM(collection, len(start["below0/w"]), below, above, torch.device("cpu"))
    with torch.no_grad():
        for name, linear in zip(layers, (m for m in dlrm.modules() if isinstance(m, torch.nn.Linear)), strict=True):
            linear.weight.copy_(start[f"{name}/w"].T)
            linear.bias.copy_(start[f"{name}/b"])
    _apply_optimizer_in_backward(torch.optim.Adagrad, collection.parameters(), {"lr": rule["learning_rate"], "eps": 0})
    owners = {name: table_wise(rank=number % flags.workers) for number, name in enumerate(bags)}
    sharder = EmbeddingBagCollectionSharder()
    plan = construct_module_sharding_plan(collection, owners, sharder, flags.workers, flags.workers, "cpu")
    model = DistributedModelParallel(
        dlrm,
        device=torch.device("cpu"),
        plan=ShardingPlan({"sparse_arch.embedding_bag_collection": plan}),
        sharders=[sharder],
    )
    for name, tensor in model.state_dict().items():
        for shard in tensor.local_shards() if "embedding_bags" in name else []:
            shard.tensor.copy_(start[name.split(".")[-2]])
    for slots in model.fused_optimizer.state.values():
        for slot in slots.values():
            for shard in slot.local_shards():
                shard.tensor.fill_(rule["initial_accumulator_value"])
    return model


def work(rank: int, flags: Namespace, port: int) -> None:
    graph = load_graph(flags)
    if flags.threads:
        torch.set_num_threads(flags.threads)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=flags.workers)
    model, batches, rule = make_model(graph, flags), read_batches(graph, flags, rank), graph["train"]["optimizer"]
    weights = [weight for name, weight in model.named_parameters() if "embedding_bags" not in name]
    opt = torch.optim.Adagrad(
        weights, rule["learning_rate"], initial_accumulator_value=rule["initial_accumulator_value"], eps=0, fused=True
    )
    for step in range(1, graph["train"]["steps"] + 1):
        dense, bags, clicked = batches[(step - 1) % len(batches)]
        opt.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(model(dense, bags), clicked)
        loss.backward()
        opt.step()
        if step <= LOGGED_STEPS or step % flags.log_every == 0:
            total = loss.detach()
            dist.all_reduce(total)
            if rank == 0:
                emit("step", step=step, loss=total.item() / flags.workers)
    if rank == 0:
        emit("done", step=graph["train"]["steps"])


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    flags = parse_flags(__doc__)
    torch.multiprocessing.spawn(work, (flags, free_ports(1)[0]), flags.workers)
