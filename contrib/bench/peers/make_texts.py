#!/usr/bin/env python3
"""usage: make_texts.py FOLDER COUNT

Writes texts.jsonl, of so many texts of mixed length, and the model `bert` with a length axis, with and without dropout.
"""

import json
import sys
from pathlib import Path

import onnx
import torch
from make_models import dtf_torch, without_dropout
from torch_modules import made, sorted_texts, text_loss

MEDIAN, SPREAD, SHORTEST, LONGEST = 40, 0.7, 4, 256  # of a log-normal length, in tokens


def write(folder: Path, count: int) -> None:
    module = made("bert")
    lengths = (MEDIAN * (SPREAD * torch.randn(count)).exp()).clamp(SHORTEST, LONGEST).long().tolist()
    texts = [{"ids": torch.randint(30000, (n,)).tolist(), "labels": int(torch.randint(2, ()))} for n in lengths]
    (folder / "texts.jsonl").write_text("".join(json.dumps(text) + "\n" for text in texts))
    axes = {name: ["batch", "length"] for name in ("ids", "mask")}
    dtf_torch.export(module, sorted_texts(2), folder / "model.onnx", forward=text_loss, axes=axes)
    onnx.save(without_dropout(onnx.load(folder / "model.onnx")), folder / "model-fixed.onnx")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(Path(sys.argv[1]), int(sys.argv[2]))
