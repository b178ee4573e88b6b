"""The processes that chaos.py strikes: servers, and a client with its events."""

import json
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds, for anything that should happen soon

Event = dict[str, Any]


class ChaosError(Exception):
    pass


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise ChaosError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.002)


class Process:
    process: subprocess.Popen[bytes]

    def __init__(self, name: str) -> None:
        self.name, self.log = name, Path(f"{name}.err")
        self.log.write_text("")

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def await_end(self) -> None:
        wait_until(f"{self.name} to end", self.has_ended)

    def destroy(self) -> None:
        self.process.kill()
        self.process.wait()

    def descriptors(self) -> list[Path]:
        with suppress(OSError):  # it may end at any time
            return list(Path(f"/proc/{self.process.pid}/fd").iterdir())
        return []


class Server(Process):
    def __init__(self, role: str, index: int, command: list[str]) -> None:
        super().__init__(role if role == "master" else f"{role}{index}")
        self.role, self.task, self.command = role, f"/job:{role}/task:{index}", command
        self.start()

    def start(self) -> None:
        self.log_start = self.log.stat().st_size
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def is_listening(self) -> bool:
        self.check_alive()
        return b" is listening on " in self.log.read_bytes()[self.log_start :]

    def check_alive(self) -> None:
        if self.has_ended():
            raise ChaosError(f"{self.name} ended by itself, with status {self.process.returncode}")

    def resident(self) -> str:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(line for line in lines if line.startswith("VmRSS")).split(None, 1)[1]


class Client(Process):
    """A dtf-run with --json. Its events are read when asked for, so no answer is out of date."""

    def __init__(self, name: str, command: list[str]) -> None:
        super().__init__(name)
        self.output, self.bytes_read = Path(f"{name}.out"), 0
        self.by_kind: dict[str, list[Event]] = defaultdict(list)
        with self.output.open("w") as output, self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)

    def events(self, kind: str) -> list[Event]:
        with self.output.open("rb") as output:
            output.seek(self.bytes_read)
            for line in output:
                if not line.endswith(b"\n"):
                    break
                self.bytes_read += len(line)
                event = json.loads(line)
                self.by_kind[event["event"]].append(event)
        return self.by_kind[kind]

    def wait_until(self, what: str, condition: Callable[[], bool]) -> None:
        """Or until the run has ended."""
        wait_until(what, lambda: self.has_ended() or condition())

    def wait_for(self, kind: str, count: int = 1) -> None:
        self.wait_until(f"{kind} event number {count}", lambda: len(self.events(kind)) >= count)

    def wait_for_more(self, kind: str, more: int) -> None:
        self.wait_for(kind, len(self.events(kind)) + more)

    def expect_status(self, status: int) -> None:
        self.await_end()
        if self.process.returncode != status:
            raise ChaosError(f"{self.name} ended with status {self.process.returncode}, not {status}")

    def bytes_written(self, folder: Path) -> int:
        """To the file that it has open there, which has no name until it is whole; -1 if there is none."""
        for descriptor in self.descriptors():
            with suppress(OSError):
                if Path(os.readlink(descriptor)).parent == folder:
                    return descriptor.stat().st_size
        return -1
