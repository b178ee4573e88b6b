"""A DLRM with 26 tables of bags, on two trainers: beside TorchRec, beside plain variables, and with more rows."""

import os
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path

from .bench import ROOT, Argument, Bench, Table, run_to_end
from .live import FOREVER, WARM_UP, Run, steady
from .peers import COMPARED_STEPS, PEER_WARM_UP, Peer, Setting, losses, take_turn
from .turns import rates_in_turns

ROWS, EXAMPLES, BATCH = 40_000, 65_536, 2048  # rows in each table
LEAD, SHARE_OF_VARIABLE, MORE_ROWS, SLOWDOWN, LOSS_TOLERANCE = 3, 0.8, 10, 1.2, 1e-4
SHARDED: list[Argument] = ["--ps", 2, "--workers", 2]
MIRRORED: list[Argument] = ["--workers", 2]
TORCHREC = Peer("TorchRec", "TORCHREC_PYTHON", "torchrec_run.py", [Setting("1 thread", "--threads 1")])
if len(os.sched_getaffinity(0)) > 3:
    TORCHREC.settings.append(Setting("half the cores", f"--threads {len(os.sched_getaffinity(0)) // 2}"))


def prepare(bench: Bench, rows: int) -> Path:
    folder = bench.scratch / str(rows)
    folder.mkdir()
    run_to_end([sys.executable, ROOT / "graphs/dlrm.py", folder, rows])
    run_to_end([os.environ.get(TORCHREC.python, sys.executable), ROOT / "peers/make_dlrm.py", folder, rows, EXAMPLES])
    return folder


def job(folder: Path, graph: str, cluster: list[Argument]) -> list[Argument]:
    """Both sides take the examples in file order."""
    return [folder / f"{graph}.json", "--json", "--log-every", 1, "--set", "train.shuffle=false", *cluster]


def start(folder: Path) -> list[Argument]:
    return ["--init", folder / "start.safetensors"]


def in_dtf(bench: Bench, folder: Path, graph: str, cluster: list[Argument]) -> list[Argument]:
    """A Table has all its rows from the first step on, as a variable does."""
    rows = start(folder) if graph == "table" else []
    return [bench.programs / "dtf-run", *job(folder, graph, cluster), *rows, "--transport", "tcp"]


def time_dtf(bench: Bench, command: list[Argument]) -> float:
    with steady(command) as run:
        return 1 / run.per_step(bench.seconds)[0]


def beside_torchrec(bench: Bench, folder: Path, table: Table) -> None:
    ours = losses([*in_dtf(bench, folder, "table", SHARDED), "--steps", COMPARED_STEPS])
    with ExitStack() as stack:
        trials = []
        for setting in TORCHREC.settings:
            command = TORCHREC.command(
                setting, [*job(folder, "variable", MIRRORED), *start(folder), *FOREVER, "--log-every", 4]
            )
            run = stack.enter_context(Run(command))
            while run.first("step", len(run.events))["step"] < COMPARED_STEPS:
                pass
            trials.append((take_turn(run, bench.seconds, PEER_WARM_UP), setting, run))
        _, setting, peer = max(trials, key=lambda trial: trial[0])
        theirs = [event["loss"] for event in peer.events if event["event"] == "step"][:COMPARED_STEPS]
        rounds = [
            [
                *(time_dtf(bench, in_dtf(bench, folder, "table", cluster)) for cluster in (SHARDED, MIRRORED)),
                take_turn(peer, bench.seconds, WARM_UP),
            ]
            for _ in range(bench.rounds)
        ]
    sharded, mirrored, torchrec = (list(side) for side in zip(*rounds, strict=True))
    name = f"TorchRec, {setting.name}"
    lead = add_row(table, "Tables on 2 ps tasks", sharded, name, torchrec)
    add_row(table, "Tables in all-reduce", mirrored, name, torchrec)
    difference = max(abs(other / loss - 1) for other, loss in zip(theirs, ours, strict=True))
    table.goal(f"the losses agree to {LOSS_TOLERANCE:g}", f"{difference:.1e}", difference <= LOSS_TOLERANCE)
    table.goal(f"on ps tasks it has {LEAD}x TorchRec's speed", f"{lead:.2f}x", lead >= LEAD)


def add_row(table: Table, case: str, rates: list[float], base: str, base_rates: list[float]) -> float:
    ratio = statistics.median(rate / other for rate, other in zip(rates, base_rates, strict=True))
    ours, theirs = (f"{BATCH * statistics.median(side):,.0f}" for side in (rates, base_rates))
    table.row(case, ours, base, theirs, f"{ratio:.2f}x")
    return ratio


def dlrm(bench: Bench) -> Table:
    table = Table(["Case", "Examples/s", "Beside", "Its examples/s", "Ratio"])
    usual, big = prepare(bench, ROWS), prepare(bench, MORE_ROWS * ROWS)
    beside_torchrec(bench, usual, table)
    tables = in_dtf(bench, usual, "table", SHARDED)

    plain, keyed = rates_in_turns(bench, in_dtf(bench, usual, "variable", SHARDED), tables)
    share = add_row(table, "Tables", keyed, "Variables", plain)
    table.goal(
        f"a Table keeps {SHARE_OF_VARIABLE:.0%} of a variable's speed", f"{share:.0%}", share >= SHARE_OF_VARIABLE
    )

    few, many = rates_in_turns(bench, tables, in_dtf(bench, big, "table", SHARDED))
    longer = 1 / add_row(table, f"Tables of {MORE_ROWS * ROWS:,} rows", many, f"{ROWS:,} rows", few)
    text = f"{MORE_ROWS} times the rows make a step at most {SLOWDOWN}x as long"
    table.goal(text, f"{longer:.2f}x", longer <= SLOWDOWN)
    return table
