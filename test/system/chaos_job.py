"""What chaos.py needs to know of a kind of run: how to start one, when to strike, and what it must give."""

import random
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

from chaos_cluster import Cluster
from chaos_processes import ChaosError, Client


def graph_flags(name: str) -> list[str]:
    return [str(Path(__file__).resolve().parent / "recovery" / f"{name}.json"), "--data-dir", "."]


def write_data() -> None:
    Path("numbers.txt").write_text("".join(f"{number}\n" for number in range(1, 1501)))
    Path("many_numbers.txt").write_text("".join(f"{number}\n" for number in range(1, 12001)))
    Path("same.txt").write_text("7" * 1000)
    rows = (f"{number},{-1 - number // 10},{number % 10}\n" for number in range(4000))
    Path("keys.csv").write_text("key,tens,digit\n" + "".join(rows))


def expect_same_bytes(found: Path, calm: Path) -> None:
    if subprocess.run(["cmp", found, calm], check=False).returncode:
        raise ChaosError(f"{found} differs from {calm}")


class Job(ABC):
    ps = 2
    faults_a_run = 12
    # Its work begins anew after each loss, and a run rightly gives up once a time-out has passed in such tries.
    starts_over = False

    cluster: Cluster
    client: Client

    def prepare(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @abstractmethod
    def begin(self) -> None:
        """Starts a run, as `client`, and returns once it should survive any fault."""

    @abstractmethod
    def aim(self, chance: random.Random) -> None:
        """Lets the run get on, up to a random moment, which may be past its end."""

    @abstractmethod
    def is_in_progress(self) -> bool:
        """Whether the work under test has begun, and has not given all of its result."""

    @abstractmethod
    def finish(self) -> None:
        """Sees the run to its end, and compares its result with a calm run's."""
