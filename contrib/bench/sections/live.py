"""Processes in the background, and a training run that is watched from outside."""

import json
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .bench import PATIENCE, Argument, Failure, Json

FOREVER: list[Argument] = ["--steps", 2_000_000_000]
WARM_UP = 0.5  # seconds
SAMPLES = 8  # in a window


class Process:
    """It is killed, with its process group, at the end of a `with`. The tasks that a dtf-run started end with it."""

    def __init__(self, command: list[Argument]) -> None:
        self.words = [str(word) for word in command]
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        self.began = time.monotonic()
        self.child = subprocess.Popen(
            self.words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=self.errors, process_group=0
        )

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.errors.close()

    def signal_all(self, number: int) -> None:
        if self.child.returncode is None:  # once it has been waited for, its id may be another's
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def kill(self) -> None:
        self.signal_all(signal.SIGKILL)
        self.child.wait()

    def failure(self, what: str) -> Failure:
        self.errors.seek(0)
        return Failure(f"{what}: {' '.join(self.words)}\n{self.errors.read().decode(errors='replace')[-2000:]}")


class Run(Process):
    """A dtf-run --json, or a peer. Each event gets "at": when it arrived here."""

    def __init__(self, command: list[Argument]) -> None:
        super().__init__(command)
        self.events: list[Json] = []
        self.ended = False
        self.changed = threading.Condition()
        threading.Thread(target=self.read_events, daemon=True).start()

    def __enter__(self) -> "Run":
        return self

    def read_events(self) -> None:
        assert self.child.stdout
        for line in self.child.stdout:
            if line.startswith(b"{") and line.endswith(b"}\n"):  # Gloo also prints to standard output
                event = json.loads(line) | {"at": time.monotonic()}
                with self.changed:
                    self.events.append(event | {"index": len(self.events)})
                    self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def first(self, kind: str, since: int = 0) -> Json:
        """Waits for the first such event from an index on."""
        deadline = time.monotonic() + PATIENCE
        with self.changed:
            while True:
                for event in self.events[since:]:
                    if event["event"] == kind:
                        return event
                since = len(self.events)
                if self.ended:
                    raise self.failure(f"ended without a {kind} event")
                if not self.changed.wait(deadline - time.monotonic()):
                    raise self.failure(f"no {kind} event in {PATIENCE} s")

    def fresh_step(self) -> Json:
        """The last of the next burst of step events, since they arrive several at a time."""
        since = self.first("step", len(self.events))["index"]
        time.sleep(0.002)
        return next(event for event in reversed(self.events[since:]) if event["event"] == "step")

    def pids(self, job: str = "") -> list[int]:
        return [task["pid"] for task in self.first("start")["tasks"] if task["name"].startswith(f"/job:{job}")]

    def require_undisturbed(self) -> None:
        if any(event["event"] == "recovered" for event in self.events):
            raise self.failure("a task was lost while the run was timed")

    def per_step(self, seconds: float, *counters: Callable[[], float]) -> list[float]:
        """The seconds that a step takes, then what it adds to each counter: slopes over a window of samples."""
        steps, samples, began = [], [], time.monotonic()
        for sample in range(SAMPLES + 1):
            time.sleep(max(began + seconds * sample / SAMPLES - time.monotonic(), 0))
            event = self.fresh_step()
            steps.append(event["step"])
            samples.append([event["at"], *(counter() for counter in counters)])
        self.require_undisturbed()
        return [statistics.linear_regression(steps, column).slope for column in zip(*samples, strict=True)]


@contextmanager
def steady(command: list[Argument]) -> Iterator[Run]:
    """An endless run that has warmed up."""
    with Run([*command, *FOREVER]) as run:
        run.first("step")
        time.sleep(WARM_UP)
        yield run


def first_step_seconds(command: list[Argument]) -> float:
    with Run([*command, *FOREVER, "--log-every", 1]) as run:
        return float(run.first("step")["at"] - run.began)
