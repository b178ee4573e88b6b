"""Runs pretrained models from the Hugging Face hub beside ONNX Runtime and PyTorch, and prints the differences.

Usage: pytorch_pretrained.py published | distilgpt2 | resnet18 FASHION_MNIST_FOLDER
"""

import copy
import gzip
import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import torch
import transformers
from pytorch_common import copy_of_state, predict, train_dtf, train_torch
from torch.nn import functional

# isort: split
import dtf_torch

STEPS = 5
DISHES = ["soup", "bread", "a plate of noodles", "cheese", "roast potatoes", "rice and beans", "cake", "an omelette"]
GAMES = ["tennis", "football", "a round of golf", "cricket", "ice hockey", "rugby", "baseball", "beach volleyball"]
FRAMES = [
    "I like {}.",
    "We talked about {} all through the evening.",
    "Is there {} today?",
    "Nothing beats {}, he said.",
]


def within(limit, what, found, expected):
    assert np.shape(found) == np.shape(expected), what
    error = np.abs(np.subtract(found, expected)).max()
    print(f"{what}: within {error:.1e}")
    assert error <= limit, f"{what}: expected at most {limit}"


def sentences(pairs):
    """Of food and of sport by turns."""
    things = list(zip(DISHES, GAMES, strict=True))[pairs]
    return [frame.format(thing) for frame in FRAMES for pair in things for thing in pair]


def published():
    name = "Xenova/all-MiniLM-L6-v2"
    shutil.copy(huggingface_hub.hf_hub_download(name, "onnx/model.onnx"), "model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def encode(texts, length):
        options = {"padding": "max_length", "max_length": length, "truncation": True, "return_token_type_ids": True}
        return dict(tokenizer(texts, return_tensors="np", **options))

    session = onnxruntime.InferenceSession("model.onnx")
    for length in 11, 40:
        inputs = encode(sentences(slice(1)), length)
        assert not inputs["attention_mask"].all()
        found = predict({"model": "model.onnx"}, "last_hidden_state", inputs)
        within(1e-4, f"ONNX Runtime's outputs at length {length}", found, session.run(None, inputs)[0])

    head = [
        {"name": "label", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
        {"name": "kept", "op": "Cast", "inputs": ["attention_mask"], "dtype": "float32"},
        {"name": "sums", "op": "Einsum", "inputs": ["last_hidden_state", "kept"], "equation": "blw,bl->bw"},
        {"name": "counts", "op": "Sum", "inputs": ["kept"], "axis": 1, "keepdims": True},
        {"name": "means", "op": "Div", "inputs": ["sums", "counts"]},
        {"name": "head", "op": "Variable", "shape": [384, 2], "init": "glorot_uniform"},
        {"name": "logits", "op": "MatMul", "inputs": ["means", "head"]},
        {"name": "losses", "op": "SparseSoftmaxCrossEntropy", "inputs": ["logits", "label"]},
        {"name": "loss", "op": "Mean", "inputs": ["losses"]},
    ]
    texts = sentences(slice(6)) * 2
    examples = {**encode(texts, 16), "label": np.arange(len(texts)) % 2}
    adamw = {"type": "adamw", "learning_rate": 1e-4}
    losses = train_dtf("model.onnx", examples, 8, adamw, "--export", "tuned.onnx", nodes=head, outputs=["logits"])
    unseen = encode(sentences(slice(6, None)), 20)
    served = onnxruntime.InferenceSession("tuned.onnx").run(None, unseen)[0]
    right = int((served.argmax(1) == np.arange(len(served)) % 2).sum())
    print(
        f"loss from {losses[0]:.3f} to {losses[-1]:.3f} in {len(losses)} steps; {right} of {len(served)} unseen right"
    )
    assert losses[-1] < losses[0] / 4 and right == len(served)


def follows(net, forward, examples, batch, settings, optimizer, drift, **options):
    start = copy.deepcopy(net)
    dtf_torch.export(net, {name: each[:2] for name, each in examples.items()}, "m.onnx", forward=forward, **options)
    net.train()
    expected = train_torch(lambda **inputs: forward(net, **inputs)["loss"], examples, batch, optimizer)
    print("PyTorch's losses:", *(f"{loss:.4f}" for loss in expected))
    assert len(expected) == STEPS
    trained, states = copy_of_state(net), []
    for path in "out.safetensors", "out.onnx":
        within(1e-3, "dtf's losses", train_dtf("m.onnx", examples, batch, settings, "--export", path), expected)
        loaded = copy.deepcopy(start).eval()
        dtf_torch.load(loaded, path)
        states.append(loaded.state_dict())
    torch.testing.assert_close(*states, rtol=0, atol=0)

    def share_of_move(names):
        def distance(state):
            return sum((state[name] - trained[name]).square().sum() for name in names) ** 0.5

        return distance(states[0]) / distance(start.state_dict())

    within(drift, "the loaded parameters, over PyTorch's whole move", share_of_move(dict(net.named_parameters())), 0)
    if statistics := [name for name in trained if "running_" in name]:
        within(0.01, "the moving statistics, likewise", share_of_move(statistics), 0)
    inputs = {name: each[:3] for name, each in examples.items()}
    session = onnxruntime.InferenceSession("out.onnx")
    served = session.run(["logits"], {each.name: inputs[each.name].numpy() for each in session.get_inputs()})[0]
    with torch.no_grad():
        logits = forward(loaded, **inputs)["logits"].numpy()
    scale = np.abs(logits).max()
    within(1e-4, "the loaded module's logits and ONNX Runtime's, over the largest", served / scale, logits / scale)


def distilgpt2():
    def forward(net, ids, mask):
        return net(input_ids=ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100), use_cache=False)

    name = "distilbert/distilgpt2"
    net = transformers.AutoModelForCausalLM.from_pretrained(name, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, pad_token="<|endoftext|>")
    tokens = tokenizer(sentences(slice(None))[::3][: 4 * STEPS], padding=True, return_tensors="pt")
    examples = {"ids": tokens.input_ids, "mask": tokens.attention_mask}
    settings, optimizer = {"type": "adamw", "learning_rate": 5e-5}, torch.optim.AdamW(net.parameters(), 5e-5)
    follows(net, forward, examples, 4, settings, optimizer, 0.01, axes=dict.fromkeys(examples, ("batch", "length")))


def resnet18():
    import timm

    def forward(net, image, label):
        logits = net(image)
        return {"loss": functional.cross_entropy(logits, label), "logits": logits}

    def read(name, header, size):
        with gzip.open(Path(sys.argv[2], name)) as file:
            return torch.frombuffer(bytearray(file.read(header + 8 * size)[header:]), dtype=torch.uint8)

    net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=10)
    pixels = read("t10k-images-idx3-ubyte.gz", 16, 28 * 28).view(-1, 1, 28, 28) / 127.5 - 1
    # Grey images leave the colour filters almost no variance, and BatchNorm then magnifies rounding until PyTorch's
    # own float32 and float64 part by 0.05 in five steps. Even with noise their parameters part by 3% of the move.
    images = functional.interpolate(pixels, 96, mode="bilinear") + 0.3 * torch.randn(8, 3, 96, 96)
    labels = read("t10k-labels-idx1-ubyte.gz", 8, 1).long()
    examples = {"image": torch.cat([images] * STEPS), "label": labels.repeat(STEPS)}  # so only updates move the loss
    settings = {"type": "momentum", "learning_rate": 0.001, "momentum": 0.9}
    follows(net, forward, examples, 8, settings, torch.optim.SGD(net.parameters(), 0.001, momentum=0.9), 0.1)


if __name__ == "__main__":
    torch.manual_seed(0)
    {"published": published, "distilgpt2": distilgpt2, "resnet18": resnet18}[sys.argv[1]]()
