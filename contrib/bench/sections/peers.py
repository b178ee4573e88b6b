"""dtf beside TensorFlow and PyTorch on the same graph files: on a cluster, and in one process."""

import json
import os
import signal
import statistics
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from .bench import ROOT, TOP, Argument, Bench, Failure, Json, Table, run_to_end
from .cost import step_cost
from .kernel import proportional_bytes
from .limits import least_seconds
from .live import FOREVER, WARM_UP, Run, first_step_seconds, steady

PEER_WARM_UP = 1.5  # seconds
TRIAL = 0.6  # of a timed window, for choosing a peer's setting
COMPARED_STEPS, LOSS_TOLERANCE = 10, 1e-3


class Setting(NamedTuple):
    name: str
    flags: str = ""
    environment: str = ""


class Peer(NamedTuple):
    name: str
    python: str  # the environment variable that names its interpreter
    runner: str
    settings: list[Setting]

    def command(self, setting: Setting, job: list[Argument]) -> list[Argument]:
        program: list[Argument] = [os.environ.get(self.python, sys.executable), ROOT / "peers" / self.runner]
        return ["env", *setting.environment.split(), *program, *job, *setting.flags.split()]


THREADS = [Setting("default"), Setting("1 thread", "--threads 1")]
ONEDNN = "TF_ENABLE_ONEDNN_OPTS=1"
TF = Peer("TensorFlow", "TF_PYTHON", "tf_run.py", THREADS)
TORCH = Peer("PyTorch", "TORCH_PYTHON", "torch_run.py", THREADS)
TF_ALONE = TF._replace(
    settings=[
        Setting("default", "--timed"),
        Setting("1 thread an op", "--timed --threads 1"),
        Setting("oneDNN", "--timed", ONEDNN),
        Setting("XLA", "--timed --compile"),
    ]
)
TORCH_ALONE = TORCH._replace(settings=[*THREADS, Setting("compiled", "--compile")])


@dataclass(frozen=True)
class Case:
    graph: Path
    peer: Peer
    goal: float  # as a multiple of the peer
    log_every: int
    mode: str = "sync"
    ps: int = 0
    workers: int = 0

    def job(self, bench: Bench) -> list[Argument]:
        cluster: list[Argument] = ["--mode", self.mode, "--workers", self.workers] if self.workers else []
        cluster += ["--ps", self.ps] if self.ps else []
        return [self.graph, "--json", "--data-dir", bench.data, *cluster]

    def command(self, bench: Bench) -> list[Argument]:
        return [bench.programs / "dtf-run", *self.job(bench), *(["--transport", "tcp"] if self.workers else [])]


def own(name: str) -> Path:
    return ROOT / "graphs" / f"{name}.json"


def example(name: str) -> Path:
    return TOP / "examples" / name / "graph.json"


ON_CLUSTERS = {
    "null": Case(own("null"), TF, 20, 200, "async", 1, 1),
    "dense": Case(own("dense"), TF, 2, 1, "async", 1, 1),
    "mlp-async": Case(own("mlp"), TF, 6, 50, "async", 1, 2),
    "mlp-sync": Case(own("mlp"), TF, 8, 50, "sync", 1, 2),
    "wide-sync": Case(own("wide"), TF, 1.4, 1, "sync", 2, 2),
    "cnn-sync": Case(own("cnn"), TF, 1.25, 1, "sync", 1, 2),
    "embedding-async": Case(own("embedding"), TF, 3, 10, "async", 2, 2),
    "mlp-allreduce": Case(own("mlp"), TORCH, 8, 50, "allreduce", 0, 2),
    "wide-allreduce": Case(own("wide"), TORCH, 1.6, 1, "allreduce", 0, 2),
    "cnn-allreduce": Case(own("cnn"), TORCH, 1.15, 1, "allreduce", 0, 2),
}
ALONE = {
    "mlp": Case(own("mlp"), TORCH_ALONE, 1, 50),
    "wide": Case(own("wide"), TORCH_ALONE, 1, 1),
    "cnn": Case(own("cnn"), TORCH_ALONE, 1, 1),
    "transformer": Case(example("transformer"), TF_ALONE, 1, 2),
    "resnet": Case(example("resnet"), TF_ALONE, 1, 1),
}


class Figures(NamedTuple):
    rate: float  # steps a second
    megabytes: float
    first_step: float  # seconds after the command


def medians(rounds: list[Figures]) -> Figures:
    return Figures(*(float(statistics.median(column)) for column in zip(*rounds, strict=True)))


def take_turn(run: Run, seconds: float, warm_up: float) -> float:
    """Steps a second. A peer takes long to start, so it is stopped between its turns."""
    run.signal_all(signal.SIGCONT)
    time.sleep(warm_up)
    (step_seconds,) = run.per_step(seconds)
    run.signal_all(signal.SIGSTOP)
    return 1 / step_seconds


def time_dtf(bench: Bench, case: Case) -> Figures:
    first_step = first_step_seconds(case.command(bench))
    with steady([*case.command(bench), "--log-every", case.log_every]) as run:
        (step_seconds,) = run.per_step(bench.seconds)
        return Figures(1 / step_seconds, proportional_bytes(run.child.pid) / 1e6, first_step)


def at_best_setting(stack: ExitStack, bench: Bench, peer: Peer, job: list[Argument]) -> tuple[Setting, Run]:
    """Tries each, and keeps the fastest run, stopped."""
    trials = []
    for setting in peer.settings:
        run = stack.enter_context(Run(peer.command(setting, job)))
        run.first("step")
        trials.append((take_turn(run, TRIAL * bench.seconds, PEER_WARM_UP), setting, run))
        print(f"bench:   {peer.name}, {setting.name}: {trials[-1][0]:.1f} steps/s", file=sys.stderr)
    _, setting, best = max(trials, key=lambda trial: trial[0])
    for _, _, run in trials:
        if run is not best:
            run.kill()
    return setting, best


def compare(bench: Bench, case: Case) -> tuple[Figures, Figures, Setting, float]:
    """The medians of dtf and of the peer at its best setting, which take turns, and of the limit's steps a second."""
    run_to_end([bench.programs / "dtf-inspect", "data", case.graph, "--data-dir", bench.data])  # fills the cache
    job: list[Argument] = [*case.job(bench), *FOREVER, "--log-every", max(case.log_every // 5, 1)]  # a peer is slower
    cost = step_cost(case.graph, bench.data, case.mode, case.workers)
    with ExitStack() as stack:
        setting, best = at_best_setting(stack, bench, case.peer, job)
        ours, rates, limits = [], [], []
        for _ in range(bench.rounds):
            ours.append(time_dtf(bench, case))
            limits.append(1 / least_seconds(bench, cost))
            rates.append(take_turn(best, bench.seconds, WARM_UP))
        dtf = medians(ours)
        first_step = best.first("step")["at"] - best.began
        peer = Figures(statistics.median(rates), proportional_bytes(best.child.pid) / 1e6, first_step)
    return dtf, peer, setting, statistics.median(limits)


def chosen(bench: Bench, cases: dict[str, Case]) -> dict[str, Case]:
    return {name: case for name, case in cases.items() if name in (bench.cases or cases)}


def measure(bench: Bench, cases: dict[str, Case]) -> Table:
    speed = ["Peer, steps/s", "dtf, steps/s", "Ratio", "Goal", "Limit", "Share of the limit"]
    table = Table(["Case", "Peer", *speed, "Peer, MB", "dtf, MB", "Peer's first step, s", "dtf's, s"])
    for name, case in chosen(bench, cases).items():
        print(f"bench: {name}", file=sys.stderr)
        dtf, peer, setting, fastest = compare(bench, case)
        ratio, limit, share = dtf.rate / peer.rate, fastest / peer.rate, dtf.rate / fastest
        table.row(
            name, case.peer.name + ("" if setting.name == "default" else f", {setting.name}"), f"{peer.rate:.1f}",
            f"{dtf.rate:.1f}", f"{ratio:.3g}x", f"{case.goal}x", f"{limit:.3g}x", f"{share:.0%}",
            f"{peer.megabytes:.0f}", f"{dtf.megabytes:.0f}", f"{peer.first_step:.1f}", f"{dtf.first_step:.2f}",
        )  # fmt: skip
        table.figures[name] = {"peer": case.peer.name, "peer_rate": peer.rate, "rate": dtf.rate, "limit": fastest}
        if case.workers and ratio < case.goal and case.goal > 0.9 * limit:
            text = "a case whose goal is above 90% of the limit reaches 80% of the limit"
            table.goal(text, f"{share:.0%}", share >= 0.8, name)
        else:
            table.goal("the ratio reaches its goal", f"{ratio:.3g}x", ratio >= case.goal, name)
        if case.workers:
            memory, small = dtf.megabytes / peer.megabytes, case.graph.stem in ("null", "mlp")
            text = f"memory is under {'a quarter' if small else 'half'} of the peer's"
            table.goal(text, f"{memory:.0%}", memory < (0.25 if small else 0.5), name)
        if case.graph.stem == "mlp":
            table.goal("the first step comes within 0.2 s", f"{dtf.first_step:.2f} s", dtf.first_step <= 0.2, name)
    return table


def peers(bench: Bench) -> Table:
    return measure(bench, ON_CLUSTERS)


def alone(bench: Bench) -> Table:
    return measure(bench, ALONE)


def without_chance(graph: Json) -> Json:
    """No two programs draw the same numbers, so examples come in file order and random ops are made fixed."""
    for node in graph["nodes"]:
        if node["op"] in ("Dropout", "RandomFlip"):
            node.pop("rate", None)
            node["op"] = "Identity"
        elif node["op"] == "RandomCrop":
            node.update(op="Slice", begin=[0, 0, 0, 0], size=[-1, *node.pop("size"), -1])
    graph["train"] |= {"shuffle": False, "steps": COMPARED_STEPS}
    del graph["eval"]
    return graph


def losses(command: list[Argument], count: int = COMPARED_STEPS) -> list[float]:
    events = map(json.loads, run_to_end(command)[0].splitlines())
    found = [event["loss"] for event in events if event["event"] == "step"]
    if len(found) != count:
        raise Failure(f"{len(found)} losses, and not {count}, from {' '.join(map(str, command))}")
    return found


def agreement(bench: Bench) -> Table:
    table = Table(["Case", "Peer", "dtf's first loss", "Its last", "Largest relative difference"])
    for name, case in chosen(bench, ALONE).items():
        graph, start = bench.write_graph(without_chance(json.loads(case.graph.read_text()))), bench.scratch / "start"
        job: list[Argument] = [graph, "--json", "--data-dir", bench.data, "--log-every", 1]
        run_to_end([bench.programs / "dtf-run", *job, "--steps", 1, "--export", start])
        job += ["--init", start]
        ours = losses([bench.programs / "dtf-run", *job])
        runs = (losses(case.peer.command(setting, job)) for setting in case.peer.settings)
        worst = max(abs(theirs / loss - 1) for run in runs for theirs, loss in zip(run, ours, strict=True))
        table.row(name, case.peer.name, f"{ours[0]:.4f}", f"{ours[-1]:.4f}", f"{worst:.1e}")
        table.goal(f"the losses agree to {LOSS_TOLERANCE:g}", f"{worst:.1e}", worst <= LOSS_TOLERANCE, name)
    return table
