"""Steps a second: against the peers, with a slow worker, and as workers are added."""

import os
import signal
import sys
import threading
import time
from functools import partial

from peers.side_by_side import CASES, TF, compare

from .bench import Argument, Bench, Failure, Table, run_to_end
from .kernel import cpu_seconds, with_children
from .live import Run, steady

SLOWDOWN = 10
BURST = 0.003  # seconds that a slowed worker runs at a time
SLICE = 32  # examples in a worker's gradient


def peers(bench: Bench) -> Table:
    table = Table(
        [
            "Case",
            "Peer",
            "Peer, steps/s",
            "dtf, steps/s",
            "Ratio",
            "Goal",
            "Peer, MB",
            "dtf, MB",
            "Peer, first step",
            "dtf, first step",
        ]
    )
    run_to_end(bench.training("mlp", "--steps", 1))  # fills the cache
    speed, memory, first_step = {}, {}, {}
    for case in bench.cases or CASES:
        graph, _, _, runner, goal = CASES[case]
        print(f"bench: {case}", file=sys.stderr)
        figures = compare(case, str(bench.data), str(bench.programs / "dtf-run"), bench.seconds, bench.rounds)
        dtf = figures.pop("dtf")
        peer = max(figures.values(), key=lambda own: own.rate)
        table.row(
            case, "TensorFlow" if runner is TF else "PyTorch", f"{peer.rate:.1f}", f"{dtf.rate:.1f}",
            f"{dtf.rate / peer.rate:.2f}x", f"{goal}x", f"{peer.megabytes:.0f}", f"{dtf.megabytes:.0f}",
            f"{peer.first_line:.2f} s", f"{dtf.first_line:.2f} s",
        )  # fmt: skip
        speed[case] = dtf.rate / peer.rate >= goal
        memory[case] = dtf.megabytes < peer.megabytes / (4 if graph in ("null", "mlp") else 2)
        if graph == "mlp":
            first_step[case] = dtf.first_line <= 0.2
    for text, verdicts in {
        "each ratio reaches its goal": speed,
        "memory is under a quarter of the peer's for null and the MLP, and under half elsewhere": memory,
        "the MLP's first step comes within 0.2 s": first_step,
    }.items():
        short = [case for case, met in verdicts.items() if not met]
        if verdicts:
            table.goal(text, f"not {', '.join(short)}" if short else f"{len(verdicts)} of {len(verdicts)}", not short)
    return table


def time_slowed(run: Run, pid: int, seconds: float) -> tuple[float, float]:
    """Seconds a step while a process is stopped and continued, and the share of the time that it was let run."""
    over, bursts = threading.Event(), []

    def throttle() -> None:
        while not over.is_set():
            began = time.monotonic()
            time.sleep(BURST)
            os.kill(pid, signal.SIGSTOP)
            bursts.append(time.monotonic() - began)
            time.sleep(bursts[-1] * (SLOWDOWN - 1))
            os.kill(pid, signal.SIGCONT)

    thread, start = threading.Thread(target=throttle), time.monotonic()
    thread.start()
    try:
        (step_seconds,) = run.per_step(seconds)
    finally:
        over.set()
        thread.join()
    return step_seconds, sum(bursts) / (time.monotonic() - start)


def backup(bench: Bench) -> Table:
    table = Table(["Gradients an update", "Steps/s", "With one slow worker", "Kept", "The slow one ran"])
    for quorum in (4, 3):
        flags: list[Argument] = [
            "--ps",
            1,
            "--workers",
            4,
            "--log-every",
            10,
            "--set",
            f"train.batch_size={quorum * SLICE}",
        ]
        if quorum < 4:
            flags += ["--set", f"train.replicas_to_aggregate={quorum}"]
        with steady(bench.training("mlp", *flags)) as run:
            (calm,) = run.per_step(bench.seconds)
            slowed, share = time_slowed(run, run.pids("worker")[-1], bench.seconds)
        kept = calm / slowed
        table.row(f"{quorum} of 4", f"{1 / calm:.0f}", f"{1 / slowed:.0f}", f"{kept:.0%}", f"{share:.0%} of the time")
    table.goal("one backup worker keeps 80% of the unslowed speed", f"{kept:.0%}", kept >= 0.8)
    return table


def scaling(bench: Bench) -> Table:
    table = Table(["Workers", "Steps/s", "CPU a step, µs", "CPU a step and worker, µs"])
    cost = {}
    for workers in (1, 2, 4, 8, 16, 32, 64):
        flags: list[Argument] = ["--ps", 1, "--workers", workers, "--mode", "sync", "--log-every", 640 // workers]
        with steady(bench.training("null", *flags)) as run:
            if len(run.pids("worker")) != workers:
                raise Failure(f"the run has {len(run.pids('worker'))} of {workers} workers")
            seconds, cpu = run.per_step(bench.seconds, partial(cpu_seconds, with_children(run.child.pid)))
        cost[workers] = cpu / workers
        table.row(workers, f"{1 / seconds:.0f}", f"{cpu * 1e6:.1f}", f"{cost[workers] * 1e6:.1f}")
    growth = cost[64] / cost[4]
    table.goal("the cost a worker at 64 is at most twice that at 4", f"{growth:.2f}x", growth <= 2)
    return table
