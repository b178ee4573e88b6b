#!/usr/bin/env python3
"""Writes one day of a synthetic click log in Criteo's layout to train.tsv and test.tsv.

A row has a label, 13 counts and 26 texts, parted by tabs, and some cells are empty. Each count and text moves the odds
of a click. The seed settles by how much, and the day settles which rows are drawn.
"""

import argparse
import itertools
import math
import random
from collections.abc import Iterator
from pathlib import Path

COUNTS = 13
VOCABULARIES = [(4, 30, 200, 1500)[column % 4] for column in range(26)]
EMPTY_SHARE = 0.1
BASE_LOG_ODDS = -1.5


def impressions(seed: int, day: int) -> Iterator[str]:
    world, rng = random.Random(seed), random.Random(f"{seed}/{day}")
    slopes = [world.gauss(0, 0.2) for _ in range(COUNTS)]
    texts = [[(f"{world.getrandbits(32):08x}", world.gauss(0, 0.25)) for _ in range(size)] for size in VOCABULARIES]
    while True:
        cells, log_odds = [], BASE_LOG_ODDS
        for slope in slopes:
            size, empty = rng.gauss(0, 1), rng.random() < EMPTY_SHARE
            cells.append("" if empty else str(int(math.exp(2 + 2 * size))))
            log_odds += slope * size
        for values in texts:
            # A few values are common and most are rare, as in a real log.
            text, effect = ("", 0.0) if rng.random() < EMPTY_SHARE else values[int(len(values) * rng.random() ** 3)]
            cells.append(text)
            log_odds += effect
        clicked = rng.random() < 1 / (1 + math.exp(-log_odds))
        yield "\t".join([str(int(clicked)), *cells]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--day", type=int, default=1)
    parser.add_argument("--train", type=int, default=30_000, metavar="ROWS", help="default: %(default)s")
    parser.add_argument("--test", type=int, default=10_000, metavar="ROWS", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    rows = impressions(arguments.seed, arguments.day)
    for name, count in (("train.tsv", arguments.train), ("test.tsv", arguments.test)):
        with open(arguments.folder / name, "w", encoding="utf-8") as file:
            file.writelines(itertools.islice(rows, count))


if __name__ == "__main__":
    main()
