#!/usr/bin/env python3
"""Writes what minilm.json and serve.py read into the current folder: a pretrained MiniLM with a new head, and sayings.

Every fifth saying is held out. Authors are cut off, since a name would give the topic away.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy
import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "contrib/graphs"))
import dtf_torch

TOPICS = ["computers", "education", "food", "law", "love", "politics", "science", "sports"]
MOST_TOKENS = 48


def read_sayings(folder: Path) -> dict[str, int]:
    """Each saying, once, with the index of its topic."""
    sayings = {}
    for index, topic in enumerate(TOPICS):
        for entry in (folder / topic).read_text(errors="replace").split("\n%\n"):
            if words := re.split(r"\n\s+-- ", entry)[0].split():
                sayings[" ".join(words)] = index
    return sayings


def classify(
    model: torch.nn.Module, ids: torch.Tensor, mask: torch.Tensor, label: torch.Tensor
) -> dict[str, torch.Tensor]:
    result = model(input_ids=ids, attention_mask=mask, labels=label)
    accuracy = (result.logits.argmax(1) == label).float().mean()
    return {"loss": result.loss, "accuracy": accuracy, "logits": result.logits}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub's name, or a folder")
    parser.add_argument("--fortunes", type=Path, default=Path("/usr/share/games/fortunes"), help="the sayings' folder")
    options = parser.parse_args()
    if not (options.fortunes / TOPICS[0]).is_file():
        parser.error(f"no sayings in {options.fortunes}: install the package fortunes, or give --fortunes")

    sayings = read_sayings(options.fortunes)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(list(sayings), padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
    columns = {"ids": tokens.input_ids, "mask": tokens.attention_mask, "label": torch.tensor(list(sayings.values()))}
    held_out = torch.arange(len(sayings)) % 5 == 0
    for name, column in columns.items():
        numpy.save(f"train-{name}.npy", column[~held_out])
        numpy.save(f"test-{name}.npy", column[held_out])
    tokenizer.backend_tokenizer.save("tokenizer.json")
    Path("topics.txt").write_text("".join(f"{topic}\n" for topic in TOPICS))

    torch.manual_seed(0)  # for the head
    model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model, num_labels=len(TOPICS))
    examples = {name: column[:4] for name, column in columns.items()}
    sentences = ["batch", "length"]
    dtf_torch.export(model, examples, "minilm.onnx", forward=classify, axes={"ids": sentences, "mask": sentences})
    print(f"Wrote minilm.onnx, {int((~held_out).sum())} sayings to train on and {int(held_out.sum())} to test on")


if __name__ == "__main__":
    main()
