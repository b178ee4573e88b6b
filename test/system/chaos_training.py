"""Runs that train, save and evaluate under chaos.py."""

import random
import shutil
import signal
import time
from pathlib import Path

from chaos_cluster import Cluster
from chaos_job import Job, expect_same_bytes, graph_flags
from chaos_processes import ChaosError, Client

ASYNC_LOSS_MARGIN = 0.25
STEPS_A_CHECKPOINT = 60
FOUND, CALM = Path("found.safetensors"), Path("calm.safetensors")


class Training(Job):
    """It is stopped after its faults. Its variables must have a calm run's bits, or in async nearly its loss."""

    def __init__(self, graph: str, mode: str, *flags: str) -> None:
        self.mode, self.ps = mode, 0 if mode == "allreduce" else 2
        self.model = [*graph_flags(graph), "--mode", mode, *flags]

    def flags(self, steps: int) -> list[str]:
        saving = ["--checkpoint-dir", "ckpt", "--checkpoint-every", str(STEPS_A_CHECKPOINT), "--keep", "3"]
        return [*self.model, *saving, "--set", "eval.every=45", "--log-every", "10", "--steps", str(steps)]

    def start_client(self) -> Client:
        return self.cluster.start_client(self.flags(2_000_000_000))

    def begin(self) -> None:
        shutil.rmtree("ckpt", ignore_errors=True)
        self.client = self.start_client()
        self.client.wait_for("checkpoint")

    def aim(self, chance: random.Random) -> None:
        self.client.wait_for_more("checkpoint", 2)  # one may have been on its way at the last fault
        time.sleep(chance.uniform(0, 0.05))

    def is_in_progress(self) -> bool:
        return not self.client.has_ended()

    def finish(self) -> None:
        self.client.wait_for_more("checkpoint", 2)
        self.client.process.send_signal(signal.SIGINT)
        self.client.expect_status(128 + signal.SIGINT)
        step = self.client.events("checkpoint")[-1]["step"]
        found, calm = self.export_checkpoint(step), self.train_calmly(step)
        if self.mode != "async":
            expect_same_bytes(FOUND, CALM)
            return
        loss, calm_loss = (client.events("eval")[-1]["metrics"]["loss"] for client in (found, calm))
        if not loss < calm_loss + ASYNC_LOSS_MARGIN:
            raise ChaosError(f"at step {step} the loss is {loss}, and a calm run's {calm_loss}")

    def train_calmly(self, steps: int) -> Client:
        return self.cluster.run_calmly([*self.model, "--steps", str(steps), "--export", str(CALM)])

    def export_checkpoint(self, step: int) -> Client:
        flags = [*self.model, "--steps", str(step), "--checkpoint-dir", "ckpt", "--export", str(FOUND)]
        client = self.cluster.run_calmly(flags, "resumed")
        if (resumed := client.events("start")[0]["step"]) != step:
            raise ChaosError(f"the checkpoint of step {step} resumed at step {resumed}")
        return client


class Quorum(Training):
    """Timing decides whose examples an update takes, so all examples are the same."""

    def __init__(self) -> None:
        super().__init__("quorum", "sync")

    def finish(self) -> None:
        super().finish()
        if not any(event["dropped"] for event in self.client.events("step")):
            raise ChaosError("no gradient was dropped, so no worker was a backup")


class Detached(Training):
    """Only the tasks can give it to a new master. It comes to its own end, which the client that watches must see."""

    STEPS = 20 * STEPS_A_CHECKPOINT

    def __init__(self) -> None:
        super().__init__("dense", "sync")

    def prepare(self, cluster: Cluster) -> None:
        super().prepare(cluster)
        self.train_calmly(self.STEPS)

    def start_client(self) -> Client:
        starter = self.cluster.run_calmly([*self.flags(self.STEPS), "--detach"], "starter")
        return self.cluster.start_client(["--attach", starter.events("start")[0]["run"]])

    def is_in_progress(self) -> bool:
        return all(event["step"] < self.STEPS for event in self.client.events("checkpoint"))

    def finish(self) -> None:
        self.client.expect_status(0)
        self.export_checkpoint(self.STEPS)
        expect_same_bytes(FOUND, CALM)
