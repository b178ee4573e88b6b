#!/usr/bin/env python3
"""Writes one day of a synthetic shop's log to clicks.csv, held-out.csv and requests.csv.

Items and users keep arriving, and old items leave. A user likes one kind of item, which shows in their history.
The seed settles the shop, and the day settles who comes and what they see.
"""

import argparse
import csv
import math
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

KINDS = 8
ITEMS, NEW_ITEMS = 600, 150  # on sale on one day; and how many of those are new
USERS, NEW_USERS = 3000, 1000
FIRST_ITEM = 7_000_000_000  # too large for int32, as real ids are
LONGEST_HISTORY = 30
OPENING = datetime(2025, 3, 1)


class Shop:
    def __init__(self, seed: int, day: int) -> None:
        self.seed, self.day, self.rng = seed, day, random.Random(f"{seed}/{day}")
        self.items = [FIRST_ITEM + number for number in range((day - 1) * NEW_ITEMS, (day - 1) * NEW_ITEMS + ITEMS)]
        self.kind, self.appeal, self.price = {}, {}, {}
        for item in self.items:
            own = random.Random(f"{seed}/item/{item}")
            self.kind[item], self.appeal[item] = own.randrange(KINDS), own.gauss(0, 0.7)
            self.price[item] = round(own.uniform(5, 200), 2)
        self.of_kind = [[item for item in self.items if self.kind[item] == kind] for kind in range(KINDS)]

    def visitor(self) -> tuple[str, int, str]:
        """A name, the kind that they like, and what they have bought."""
        user = f"u{self.rng.randrange(USERS + (self.day - 1) * NEW_USERS)}"
        taste = random.Random(f"{self.seed}/user/{user}").randrange(KINDS)
        count = min(int(self.rng.expovariate(1 / 6)), LONGEST_HISTORY)
        bought = [self.rng.choice(self.of_kind[taste] if self.rng.random() < 0.8 else self.items) for _ in range(count)]
        return user, taste, "|".join(map(str, bought))

    def impressions(self, prefix: str, count: int) -> Iterator[list[object]]:
        yield ["impression", "time", "user", "history", "item", "price", "clicked"]
        for number in range(count):
            user, taste, history = self.visitor()
            item = self.rng.choice(self.of_kind[taste] if self.rng.random() < 0.3 else self.items)
            log_odds = -1.5 + self.appeal[item] + 2.5 * (self.kind[item] == taste) - self.price[item] / 200
            clicked = self.rng.random() < 1 / (1 + math.exp(-log_odds))
            time = OPENING + timedelta(days=self.day - 1, seconds=number * 86400 // count)
            yield [f"{prefix}{self.day}-{number:06}", time, user, history, item, self.price[item], int(clicked)]

    def requests(self, count: int) -> Iterator[list[object]]:
        yield ["request", "user", "history", "candidates"]
        for number in range(count):
            user, _, history = self.visitor()
            candidates = self.rng.sample(self.items, self.rng.randint(10, 40))
            yield [f"{number:06}", user, history, "|".join(map(str, candidates))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--day", type=int, default=1)
    parser.add_argument("--rows", type=int, default=100_000, help="to train on (%(default)s); a tenth more is held out")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    shop = Shop(arguments.seed, arguments.day)
    tables = {
        "clicks.csv": shop.impressions("c", arguments.rows),
        "held-out.csv": shop.impressions("h", arguments.rows // 10),
        "requests.csv": shop.requests(arguments.rows // 100),
    }
    for name, rows in tables.items():
        with open(arguments.folder / name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
