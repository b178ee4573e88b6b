"""The export at the end of a short training run, under chaos.py."""

import random
import shutil
from pathlib import Path

from chaos_cluster import Cluster
from chaos_job import Job, expect_same_bytes, graph_flags
from chaos_processes import ChaosError

FOLDER, CALM = Path("out"), Path("calm")


class Exporting(Job):
    faults_a_run, starts_over = 3, True

    def __init__(self, mode: str, name: str = "model.safetensors", last_file: str = "model.safetensors") -> None:
        self.name, self.last_file = name, FOLDER / last_file
        self.ps = 0 if mode == "allreduce" else 2
        self.model = [*graph_flags("sparse"), "--mode", mode, "--steps", "5", "--set", "nodes.table.shape=[400000,4]"]

    def prepare(self, cluster: Cluster) -> None:
        super().prepare(cluster)
        FOLDER.mkdir()
        CALM.mkdir()
        self.calm = cluster.run_calmly([*self.model, "--export", str(CALM / self.name)])

    def begin(self) -> None:
        shutil.rmtree("ckpt", ignore_errors=True)
        flags = ["--checkpoint-dir", "ckpt", "--export", str(FOLDER / self.name)]
        self.client = self.cluster.start_client([*self.model, *flags])
        self.client.wait_for("checkpoint")

    def aim(self, chance: random.Random) -> None:
        size = max(file.stat().st_size for file in CALM.iterdir())
        folder, goal = FOLDER.resolve(), chance.choice([0, 0, size / 2])
        self.client.wait_until(
            "the export", lambda: self.client.bytes_written(folder) >= goal or self.last_file.exists()
        )

    def is_in_progress(self) -> bool:
        return not self.last_file.exists()

    def finish(self) -> None:
        self.client.expect_status(0)
        for file in CALM.iterdir():
            expect_same_bytes(FOLDER / file.name, file)
            (FOLDER / file.name).unlink()
        if self.client.events("eval") != self.calm.events("eval"):
            raise ChaosError(f"the last evaluations are {self.client.events('eval')}, not {self.calm.events('eval')}")
