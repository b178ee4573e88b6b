"""Runs that share the machine in short turns, since its speed drifts by tens of percent within seconds."""

import os
import signal
import statistics
import time
from contextlib import ExitStack

from .bench import PATIENCE, Argument, Bench
from .kernel import with_children
from .live import Run, steady

TURN = 0.1  # seconds
LEAST_LONG_STEPS = 4  # that end in a round


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        os.kill(pid, number)


def one_round(seconds: float, commands: list[list[Argument]]) -> list[float]:
    """Each command's steps a second, while the others are stopped."""
    with ExitStack() as stack:
        runs, pids = [], []
        for command in commands:
            runs.append(stack.enter_context(steady(command)))
            pids.append(with_children(runs[-1].child.pid))
            stack.callback(signal_each, pids[-1], signal.SIGCONT)  # a stopped task would outlive its client
            signal_each(pids[-1], signal.SIGSTOP)
        spent = [0.0 for _ in runs]
        samples: list[list[tuple[float, int]]] = [[] for _ in runs]
        for _ in range(max(round(seconds / TURN), 2)):
            for side, run in enumerate(runs):
                began = time.monotonic()
                signal_each(pids[side], signal.SIGCONT)
                time.sleep(TURN)
                event = run.fresh_step()
                signal_each(pids[side], signal.SIGSTOP)
                samples[side].append((spent[side] + event["at"] - began, event["step"]))
                spent[side] += time.monotonic() - began
        for run in runs:
            run.require_undisturbed()
    return [statistics.linear_regression(*zip(*own, strict=True)).slope for own in samples]


def rates_in_turns(bench: Bench, base: list[Argument], other: list[Argument]) -> tuple[list[float], list[float]]:
    """The steps a second of two commands in each round, which they begin by turns."""
    base_rates, other_rates = [], []
    for number in range(bench.rounds):
        if number % 2:
            other_rate, base_rate = one_round(bench.seconds, [other, base])
        else:
            base_rate, other_rate = one_round(bench.seconds, [base, other])
        base_rates.append(base_rate)
        other_rates.append(other_rate)
    return base_rates, other_rates


def rate_while_running(turns: list[tuple[float, float]], steps: list[tuple[float, int]]) -> float:
    """Steps a second, from when each ended, by a clock that goes only from the start to the end of each turn."""
    times = [sum(min(at, end) - start for start, end in turns if start < at) for at, _ in steps]
    return 1 / statistics.linear_regression([step for _, step in steps], times).slope


def long_steps_in_turns(seconds: float, runs: list[Run]) -> list[float]:
    """The steps a second of stopped runs, each of one process, whose steps last many turns. They end up stopped."""
    turns: list[list[tuple[float, float]]] = [[] for _ in runs]
    began = time.monotonic()

    def steps_of(run: Run) -> list[tuple[float, int]]:
        # A line from before the round may be read within its first turn.
        fresh = [event for event in run.events if event["event"] == "step" and event["at"] > began + TURN]
        return [(event["at"], event["step"]) for event in fresh]

    while (behind := [run for run in runs if len(steps_of(run)) < LEAST_LONG_STEPS]) or len(turns[0]) * TURN < seconds:
        if behind and len(turns[0]) * TURN > max(seconds, PATIENCE):
            raise behind[0].failure(f"under {LEAST_LONG_STEPS} steps in {PATIENCE} s")
        for run, own in zip(runs, turns, strict=True):
            if run.ended:
                raise run.failure("it ended while it was timed")
            start = time.monotonic()
            run.signal_all(signal.SIGCONT)
            time.sleep(TURN)
            run.signal_all(signal.SIGSTOP)
            own.append((start, time.monotonic()))
    return [rate_while_running(own, steps_of(run)) for run, own in zip(runs, turns, strict=True)]
