"""Steps a second: with a slow worker, and as workers are added."""

import os
import signal
import threading
import time
from functools import partial

from .bench import Argument, Bench, Failure, Table
from .kernel import cpu_seconds, with_children
from .live import Run, steady

SLOWDOWN = 10
BURST = 0.003  # seconds that a slowed worker runs at a time
SLICE = 32  # examples in a worker's gradient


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
