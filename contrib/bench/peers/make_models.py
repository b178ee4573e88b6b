#!/usr/bin/env python3
"""usage: make_models.py FOLDER

Writes FOLDER/NAME for each model of torch_modules.py: its data, its export with and without dropout, and its weights
as ../graphs/models.py names them and lays them out.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import nn
from torch_modules import MODELS, made

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "graphs"))
import dtf_torch

EXAMPLES = 64
OF_NORMS = {"weight": "scale", "bias": "offset", "running_mean": "moving_mean", "running_var": "moving_variance"}


def as_written(module: nn.Module) -> dict[str, torch.Tensor]:
    found = {}
    statistics = [(name, tensor) for name, tensor in module.named_buffers() if "running_" in name]
    for name, tensor in [*module.named_parameters(), *statistics]:
        path, _, role = name.rpartition(".")
        layer = module.get_submodule(path)
        if isinstance(layer, nn.LayerNorm | nn.BatchNorm2d):
            role = OF_NORMS[role]
        elif role == "weight":
            role = "table" if isinstance(layer, nn.Embedding) else "weights"
            order = {nn.Linear: (1, 0), nn.Conv2d: (2, 3, 1, 0)}.get(type(layer))
            tensor = tensor.permute(order) if order else tensor
        found[f"{path}/{role}"] = tensor.detach().contiguous()
    return found


def without_dropout(model: onnx.ModelProto) -> onnx.ModelProto:
    for node in model.graph.node:
        if node.op_type == "Dropout":
            del node.input[1:]  # without its training_mode it does nothing
    return model


def write(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    module, data = made(name), MODELS[name].examples(EXAMPLES)
    for key, values in data.items():
        np.save(folder / f"{key}.npy", values.numpy())
    if "pixels" in data:
        np.save(folder / "pixels-channels-last.npy", data["pixels"].permute(0, 2, 3, 1).contiguous().numpy())
    few = {key: values[:2] for key, values in data.items()}
    dtf_torch.export(module, few, folder / "model.onnx", forward=MODELS[name].loss)
    onnx.save(without_dropout(onnx.load(folder / "model.onnx")), folder / "model-fixed.onnx")
    safetensors.torch.save_file(as_written(module), folder / "written.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for model_name in MODELS:
        write(model_name, Path(sys.argv[1], model_name))
