"""One MetaGraph, trained by the TensorFlow that saved it and by dtf, each on a ps task and two workers."""

import json
import statistics
import sys
from contextlib import ExitStack
from typing import NamedTuple

from .bench import Argument, Bench, Table, run_to_end
from .live import WARM_UP, steady
from .peers import LOSS_TOLERANCE, ONEDNN, THREADS, Peer, Setting, at_best_setting, losses, take_turn

TF = Peer("TensorFlow", "TF_PYTHON", "metagraph_run.py", THREADS)
WITH_ONEDNN = [Setting("oneDNN", "", ONEDNN), Setting("oneDNN, 1 thread", "--threads 1", ONEDNN)]


class Case(NamedTuple):
    goal: float  # as a multiple of TensorFlow
    log_every: int
    peer: Peer = TF


CASES = {
    "tf-dense": Case(5, 50),
    "tf-embedding": Case(5, 10),
    "tf-conv": Case(2, 5, TF._replace(settings=THREADS + WITH_ONEDNN)),
}


def in_dtf(bench: Bench, name: str, *flags: Argument) -> list[Argument]:
    return bench.training(bench.scratch / f"{name}.json", "--ps", 1, "--workers", 2, *flags)


def largest_difference(bench: Bench, name: str) -> float:
    """Only synchronous steps can be compared."""
    theirs = json.loads((bench.scratch / f"{name}-losses.json").read_text())
    ours = losses(in_dtf(bench, name, "--mode", "sync", "--set", "train.shuffle=false", "--log-every", 1))
    return float(max(abs(loss / other - 1) for loss, other in zip(ours, theirs, strict=True)))


def add_case(bench: Bench, table: Table, name: str, case: Case) -> None:
    difference, ours, theirs = largest_difference(bench, name), [], []
    job: list[Argument] = [bench.scratch / f"{name}.json", "--data-dir", bench.data, "--log-every", case.log_every // 5]
    with ExitStack() as stack:
        setting, peer = at_best_setting(stack, bench, case.peer, job)
        for _ in range(bench.rounds):
            with steady(in_dtf(bench, name, "--mode", "async", "--log-every", case.log_every)) as run:
                ours.append(1 / run.per_step(bench.seconds)[0])
            theirs.append(take_turn(peer, bench.seconds, WARM_UP))
    rate, peer_rate = statistics.median(ours), statistics.median(theirs)
    ratio = f"{rate / peer_rate:.3g}x"
    table.row(name, f"{difference:.1e}", setting.name, f"{peer_rate:.1f}", f"{rate:.1f}", ratio, f"{case.goal}x")
    table.goal(f"the losses agree to {LOSS_TOLERANCE:g}", f"{difference:.1e}", difference <= LOSS_TOLERANCE, name)
    table.goal("the ratio reaches its goal", ratio, rate / peer_rate >= case.goal, name)


def metagraphs(bench: Bench) -> Table:
    speed = ["TensorFlow's setting", "TensorFlow, steps/s", "dtf, steps/s", "Ratio", "Goal"]
    table = Table(["Case", "Difference of losses", *speed])
    names = [name for name in CASES if name in (bench.cases or CASES)]
    if names:
        run_to_end(TF.command(THREADS[0], [*names, "--write", bench.scratch, "--data-dir", bench.data]))
    for name in names:
        print(f"bench: {name}", file=sys.stderr)
        add_case(bench, table, name, CASES[name])
    return table
