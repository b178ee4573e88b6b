"""The models of the section `models` in PyTorch, with random weights. Each takes its data, and gives its loss."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

IGNORED = -100  # cross_entropy's default


def bert() -> nn.Module:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536, pad_token_id=None)
    return transformers.BertForSequenceClassification(config)


def gpt2() -> nn.Module:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, use_cache=False))


def resnet18() -> nn.Module:
    sizes = [64, 128, 256, 512]
    config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=sizes, num_labels=1000)
    return transformers.ResNetForImageClassification(config)


def text_loss(module: nn.Module, ids: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
    """Of a label for each text, or for each token."""
    return F.cross_entropy(module(input_ids=ids, attention_mask=mask).logits.flatten(0, -2), labels.flatten())


def image_loss(module: nn.Module, pixels: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(module(pixel_values=pixels).logits, labels)


def texts(count: int) -> dict[str, Tensor]:
    """Of 64 to 128 tokens, padded."""
    lengths = torch.randint(64, 129, (count, 1))
    return {"ids": torch.randint(30000, (count, 128)), "mask": (torch.arange(128) < lengths).long()}


def sorted_texts(count: int) -> dict[str, Tensor]:
    return texts(count) | {"labels": torch.randint(2, (count,))}


def continued_texts(count: int) -> dict[str, Tensor]:
    data = texts(count)
    return data | {"labels": torch.where(data["mask"] > 0, data["ids"].roll(-1, 1), IGNORED)}


def images(count: int) -> dict[str, Tensor]:
    return {"pixels": torch.randn(count, 3, 224, 224), "labels": torch.randint(1000, (count,))}


class Model(NamedTuple):
    module: Callable[[], nn.Module]
    loss: Callable[..., Tensor]
    examples: Callable[[int], dict[str, Tensor]]


MODELS = {
    "bert": Model(bert, text_loss, sorted_texts),
    "gpt2": Model(gpt2, text_loss, continued_texts),
    "resnet18": Model(resnet18, image_loss, images),
}


def made(name: str) -> nn.Module:
    """The same each time. Biases and scales are moved off 0 and 1, where leaving one out would change no loss."""
    torch.manual_seed(0)
    module = MODELS[name].module().train()
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter += 0.02 * torch.randn_like(parameter)
    return module
