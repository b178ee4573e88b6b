#!/usr/bin/env python3
"""Prints the topic of each line of standard input. It needs onnxruntime and tokenizers, and neither PyTorch nor dtf."""

import argparse
import sys
from pathlib import Path

import numpy
import onnxruntime
import tokenizers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="from dtf-run --export; the current folder must have prepare.py's files")
    session = onnxruntime.InferenceSession(parser.parse_args().model)
    tokenizer = tokenizers.Tokenizer.from_file("tokenizer.json")
    topics = Path("topics.txt").read_text().split()
    for line in sys.stdin:
        tokens = tokenizer.encode(line)
        inputs = {"ids": numpy.array([tokens.ids]), "mask": numpy.array([tokens.attention_mask])}
        logits = session.run(["logits"], inputs)[0][0]
        probability = 1 / numpy.exp(logits - logits.max()).sum()
        print(f"{topics[logits.argmax()]:<10} {probability:.2f}  {line.strip()}", flush=True)


if __name__ == "__main__":
    main()
