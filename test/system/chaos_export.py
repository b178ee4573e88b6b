"""The export at the end of a short training run, under chaos.py."""

import random
import shutil
from pathlib import Path

from chaos_cluster import Cluster
from chaos_job import Job, expect_same_bytes, graph_flags
from chaos_processes import ChaosError

FOUND, CALM = Path("out/found.safetensors"), Path("calm.safetensors")


class Exporting(Job):
    faults_a_run, starts_over = 3, True

    def __init__(self, mode: str) -> None:
        self.ps = 0 if mode == "allreduce" else 2
        self.model = [*graph_flags("sparse"), "--mode", mode, "--steps", "5", "--set", "nodes.table.shape=[400000,4]"]

    def prepare(self, cluster: Cluster) -> None:
        super().prepare(cluster)
        FOUND.parent.mkdir()
        self.calm = cluster.run_calmly([*self.model, "--export", str(CALM)])

    def begin(self) -> None:
        shutil.rmtree("ckpt", ignore_errors=True)
        self.client = self.cluster.start_client([*self.model, "--checkpoint-dir", "ckpt", "--export", str(FOUND)])
        self.client.wait_for("checkpoint")

    def aim(self, chance: random.Random) -> None:
        folder, goal = FOUND.parent.resolve(), chance.choice([0, 0, CALM.stat().st_size / 2])
        self.client.wait_until("the export", lambda: self.client.bytes_written(folder) >= goal or FOUND.exists())

    def is_in_progress(self) -> bool:
        return not FOUND.exists()

    def finish(self) -> None:
        self.client.expect_status(0)
        expect_same_bytes(FOUND, CALM)
        FOUND.unlink()
        if self.client.events("eval") != self.calm.events("eval"):
            raise ChaosError(f"the last evaluations are {self.client.events('eval')}, not {self.calm.events('eval')}")
