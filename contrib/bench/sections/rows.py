"""The memory of a ps that holds a large Table, and what a save writes after a hundredth of its rows have changed."""

import os
import random
import shutil
from array import array
from itertools import pairwise
from pathlib import Path

from .arrays import write_npy
from .bench import Argument, Bench, Json, Table
from .kernel import memory_bytes
from .live import FOREVER, Run

ROWS = int(os.environ.get("DTF_BENCH_ROWS", "50000000"))  # a multiple of 1,000
STEPS_A_HUNDREDTH, SAVES = 10, 5
BATCH = ROWS // 100 // STEPS_A_HUNDREDTH
KEY_SPACING = 2**64 // ROWS - 1  # so that they cover the whole range
MOST_MEMORY, MOST_WRITTEN = 1.3, 0.03
CASES = {"16 values, Adagrad": (16, "adagrad", 1), "4 values, SGD": (4, "sgd", 0), "1 value, FTRL": (1, "ftrl", 2)}


def write_keys(bench: Bench) -> None:
    keys = range(-(2**63), -(2**63) + ROWS * KEY_SPACING, KEY_SPACING)
    batches = (array("q", keys[first : first + BATCH]).tobytes() for first in range(0, ROWS, BATCH))
    write_npy(bench.scratch / "all.npy", "<i8", (ROWS,), batches)
    chance = random.Random(1)
    samples = (array("q", chance.sample(keys, ROWS // 100)).tobytes() for _ in range(SAVES))
    write_npy(bench.scratch / "some.npy", "<i8", (SAVES * ROWS // 100,), samples)


def training(bench: Bench, dim: int, optimizer: str, keys: str) -> list[Argument]:
    graph: Json = {
        "nodes": [
            {"name": "keys", "op": "Placeholder", "dtype": "int64", "shape": [-1]},
            {"name": "table", "op": "Table", "dim": dim, "init": {"type": "uniform", "min": -1, "max": 1}},
            {"name": "rows", "op": "EmbeddingLookup", "inputs": ["table", "keys"]},
            {"name": "loss", "op": "L2Loss", "inputs": ["rows"]},
        ],
        "data": {"train": {"keys": keys}},
        "train": {
            "loss": "loss",
            "optimizer": {"type": optimizer, "learning_rate": 0.1},
            "batch_size": BATCH,
            "shuffle": False,
        },
    }
    saving: list[Argument] = ["--checkpoint-dir", bench.scratch / "ckpt", "--keep", 1000, "--continue"]
    return [
        bench.programs / "dtf-run",
        bench.write_graph(graph),
        "--json",
        "--ps",
        1,
        "--workers",
        1,
        *saving,
        *FOREVER,
    ]


def peak_until_saved(command: list[Argument], every: int, last_step: int) -> int:
    """The most that the ps has had in memory when that step has been saved."""
    with Run([*command, "--checkpoint-every", every]) as run:
        ps = next(task["pid"] for task in run.first("start")["tasks"] if "job:ps" in task["name"])
        saved = run.first("checkpoint")
        while saved["step"] < last_step:
            saved = run.first("checkpoint", saved["index"] + 1)
        return memory_bytes(ps, "VmHWM")


def bytes_written(folder: Path, steps: range) -> list[int]:
    """For each checkpoint but the first: the sizes of its files that are not also in the one before."""
    sizes = [
        {file.stat().st_ino: file.stat().st_size for file in (folder / f"ckpt-{step}").iterdir()} for step in steps
    ]
    return [sum(size for inode, size in new.items() if inode not in old) for old, new in pairwise(sizes)]


def rows(bench: Bench) -> Table:
    columns = ["Row", "GB with keys and slots", "Peak, growing and saving", "Peak, restoring and saving", "A save"]
    table, folder, grown = Table(columns), bench.scratch / "ckpt", ROWS // BATCH
    write_keys(bench)
    for case, (dim, optimizer, slots) in CASES.items():
        shutil.rmtree(folder, ignore_errors=True)
        size = ROWS * (8 + 4 * dim * (1 + slots))
        growing = peak_until_saved(training(bench, dim, optimizer, "all.npy"), grown, grown) / size
        for later in set(folder.glob("ckpt-*")) - {folder / f"ckpt-{grown}"}:
            shutil.rmtree(later)
        steps = range(grown, grown + SAVES * STEPS_A_HUNDREDTH + 1, STEPS_A_HUNDREDTH)
        restoring = peak_until_saved(training(bench, dim, optimizer, "some.npy"), steps.step, steps[-1]) / size
        written, peak = max(bytes_written(folder, steps)) / size, max(growing, restoring)
        table.row(case, f"{size / 1e9:.2f}", f"{growing:.2f}x", f"{restoring:.2f}x", f"{written:.1%}")
        table.goal(f"{ROWS:,} rows take at most {MOST_MEMORY}x their bytes", f"{peak:.2f}x", peak <= MOST_MEMORY, case)
        text = f"a save after 1% of the rows changed writes under {MOST_WRITTEN:.0%}"
        table.goal(text, f"{written:.1%}", written < MOST_WRITTEN, case)
    return table
