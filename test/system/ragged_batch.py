#!/usr/bin/env python3
"""Checks that lists are padded to each batch's longest, on the random graphs of batch_graph.py.

A graph's tokens are cut to lists of any length, and a batch of longer ones, which training never reaches, is put after
them. So each step is smaller than was planned. In one slice it must give what the same tokens give from an array.
Then the second batch is made longer than the first, and several slices must give what one gives.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
from batch_graph import CLASSES, STEPS, Case, make_case  # noqa: E402
from whole_batch import CLUSTERS, MismatchError, compare_training, mismatch, train, write_case  # noqa: E402

TOKENS = "train-tokens.npy"


def takes_any_length(case: Case) -> bool:
    """What is evaluated does, since the two splits' lengths differ."""
    section = case.graph["train"]
    return {section["loss"], *section["metrics"]} <= set(case.graph["eval"]["metrics"])


def batch_of_lists(draw: random.Random, count: int, longest: int) -> list[list[int]]:
    lengths = [draw.randint(0, longest) for _ in range(count)]
    lengths[draw.randrange(count)] = longest
    return [[draw.randrange(CLASSES + 2) for _ in range(length)] for length in lengths]


def write_lists(case: Case, folder: Path, lists: list[list[int]]) -> None:
    """The other sources get as many examples."""
    arrays = {
        file: (dtype, (2 * rows)[: len(lists)] if file.startswith("train") else rows)
        for file, (dtype, rows) in case.arrays.items()
    }
    data = case.graph["data"] | {"train": case.graph["data"]["train"] | {"tokens": "tokens.jsonl"}}
    write_case(Case(case.graph | {"data": data}, arrays, case.pairing), folder)
    (folder / "tokens.jsonl").write_text("".join(json.dumps({"tokens": row}) + "\n" for row in lists))


def check(program: str, seed: int, case: Case, folder: Path, cluster: list[str]) -> None:
    draw = random.Random(f"lists {seed}")
    batch, length = case.graph["train"]["batch_size"], len(case.arrays[TOKENS][1][0])
    lists = [row for _ in range(STEPS) for row in batch_of_lists(draw, batch, length)]
    unreached = batch_of_lists(draw, batch, length + draw.choice([1, 2, 5]))
    padded = [row + [0] * (length - len(row)) for row in lists]
    sees_padding = any(node["op"] in ("Mask", "EmbeddingBag") for node in case.graph["nodes"])
    case.arrays[TOKENS] = ("int32", padded)
    write_case(case, folder)
    from_array = train(program, folder, "--set train.replicas=1")
    write_lists(case, folder, (padded if sees_padding else lists) + unreached)
    compare_training(case, train(program, folder, "--set train.replicas=1"), from_array)

    write_lists(case, folder, lists[:batch] + batch_of_lists(draw, batch, length + 1) + unreached)
    whole = train(program, folder, "--set train.replicas=1")
    slices = f"--set train.replicas={draw.randint(2, 7)}"
    alike = [train(program, folder, f"{slices} {flags}") for flags in cluster]
    for found in alike:
        compare_training(case, found, whole)
        if (found.steps, found.variables) != (alike[0].steps, alike[0].variables):
            raise mismatch("the bits depend on the number of workers", found, alike[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="dtf-run")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last")
    parser.add_argument("--cluster-every", type=int, default=5, metavar="N", help="each Nth seed has a cluster (5)")
    options = parser.parse_args()
    tried = failed = 0
    for seed in range(options.first, options.last + 1):
        case = make_case(seed)
        if TOKENS not in case.arrays or not takes_any_length(case):
            continue
        turn, rest = divmod(tried, options.cluster_every)
        tried += 1
        folder = Path(tempfile.mkdtemp(prefix=f"ragged-batch-{seed}-"))
        try:
            check(options.program, seed, case, folder, [""] if rest else CLUSTERS[turn % len(CLUSTERS)])
            shutil.rmtree(folder)
        except MismatchError as error:
            failed += 1
            print(f"seed {seed}: {error}", flush=True)
    print(f"{tried - failed} of {tried} graphs agree")
    return 0 if tried and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
