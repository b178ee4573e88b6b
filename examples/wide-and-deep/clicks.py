#!/usr/bin/env python3
"""Writes synthetic clicks, the same ones for the same seed, to train.csv and test.csv.

Each user, ad, site, device and hour moves the odds of a click by its own amount, which a linear model can learn.
So does the match between the user's tastes and the ad's topics, which it cannot.
"""

import argparse
import itertools
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

COUNTS = {"user": 2000, "ad": 500, "site": 200, "device": 4, "hour": 24}
TOPICS = 3
BASE_LOG_ODDS = -1.8


class Value(NamedTuple):
    text: str
    log_odds: float
    topics: list[float]


def invent(rng: random.Random, feature: str, count: int) -> list[Value]:
    return [
        Value(f"{feature}{index}", rng.gauss(0, 0.4), [rng.gauss(0, 0.9) for _ in range(TOPICS)])
        for index in range(count)
    ]


def impressions(rng: random.Random) -> Iterator[str]:
    features = [invent(rng, feature, count) for feature, count in COUNTS.items()]
    # A few values are common and most are rare, as in a real log.
    popularity = [list(itertools.accumulate(1 / (rank + 10) for rank in range(len(values)))) for values in features]
    while True:
        row = [rng.choices(values, cum_weights=sums)[0] for values, sums in zip(features, popularity, strict=True)]
        user, ad, *_ = row
        match = sum(taste * topic for taste, topic in zip(user.topics, ad.topics, strict=True))
        log_odds = BASE_LOG_ODDS + sum(value.log_odds for value in row) + match
        clicked = rng.random() < 1 / (1 + math.exp(-log_odds))
        yield ",".join([*(value.text for value in row), str(int(clicked))]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--train", type=int, default=400_000, metavar="ROWS", help="default: %(default)s")
    parser.add_argument("--test", type=int, default=50_000, metavar="ROWS", help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    rows = impressions(random.Random(arguments.seed))
    for name, count in (("train.csv", arguments.train), ("test.csv", arguments.test)):
        with open(arguments.folder / name, "w", encoding="utf-8") as file:
            file.write(",".join([*COUNTS, "clicked"]) + "\n")
            file.writelines(itertools.islice(rows, count))


if __name__ == "__main__":
    main()
