"""Runs that read a checkpoint under chaos.py, while a newer one appears beside it."""

import random
import time
from abc import abstractmethod
from pathlib import Path

from chaos_cluster import Cluster
from chaos_job import Job, expect_same_bytes, graph_flags
from chaos_processes import ChaosError, Client


class Reading(Job):
    """Nothing is pruned, so every run can end with the checkpoint that it began with."""

    NEWER, HIDDEN = Path("ckpt/ckpt-20"), Path("ckpt-20")
    faults_a_run, starts_over = 3, True
    action: tuple[str, ...]
    calm: Client

    def prepare(self, cluster: Cluster) -> None:
        super().prepare(cluster)
        model = [*graph_flags("reading"), "--checkpoint-dir", "ckpt"]
        cluster.run_calmly([*model, "--checkpoint-every", "10"], "trainer")
        self.flags = [*model, *self.action]
        self.NEWER.rename(self.HIDDEN)
        self.calm = cluster.start_client(self.flags, "calm")
        self.calm.wait_for("start")
        began = time.monotonic()
        self.calm.expect_status(0)
        self.calm_seconds = time.monotonic() - began

    def begin(self) -> None:
        self.client = self.cluster.start_client(self.flags)
        self.client.wait_for("start")
        self.HIDDEN.rename(self.NEWER)
        self.is_untouched = True

    def aim(self, chance: random.Random) -> None:
        """By the clock, since it reports nothing on its way. A run that gets away shows how long one takes now."""
        began, delay = time.monotonic(), chance.uniform(0, self.calm_seconds)
        self.client.wait_until("the moment to strike", lambda: time.monotonic() >= began + delay)
        if self.is_untouched and self.client.has_ended():
            self.calm_seconds = time.monotonic() - began
        self.is_untouched = False

    def finish(self) -> None:
        self.client.expect_status(0)
        self.compare()
        self.NEWER.rename(self.HIDDEN)

    @abstractmethod
    def compare(self) -> None: ...

    def compare_events(self, kind: str) -> None:
        found, calm = self.client.events(kind), self.calm.events(kind)
        if not calm or found != calm:
            raise ChaosError(f"the {len(found)} {kind} events differ from a calm run's {len(calm)}")


class Predicting(Reading):
    FOUND, CALM = Path("found.npy"), Path("calm.npy")

    def __init__(self, node: str) -> None:
        self.action = ("--predict", node, "--output", str(self.FOUND))

    def prepare(self, cluster: Cluster) -> None:
        super().prepare(cluster)
        self.FOUND.rename(self.CALM)

    def is_in_progress(self) -> bool:
        return not self.FOUND.exists()

    def compare(self) -> None:
        expect_same_bytes(self.FOUND, self.CALM)
        self.FOUND.unlink()


class Evaluating(Reading):
    action = ("--eval",)

    def is_in_progress(self) -> bool:
        return not self.client.events("eval")

    def compare(self) -> None:
        self.compare_events("eval")


class Fetching(Reading):
    REPEATS = 150
    faults_a_run, starts_over = 12, False
    action = ("--fetch", "w2_sum", "--fetch", "b2", "--fetch", "table_sum", "--repeat", str(REPEATS))

    def aim(self, chance: random.Random) -> None:
        self.client.wait_for_more("fetch", chance.randint(4, 2 * len(self.calm.events("fetch")) // self.faults_a_run))

    def is_in_progress(self) -> bool:
        return len(self.client.events("fetch")) < len(self.calm.events("fetch"))

    def compare(self) -> None:
        self.compare_events("fetch")
