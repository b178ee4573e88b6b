#!/usr/bin/env python3
"""Kills, ends and pauses the processes of a cluster while it works, and compares each result with a calm run's.

A fault counts only if it lands while the case's work is in progress. A pause of all processes, of the client, or a
brief one of any must go unnoticed. The programs come from PATH. The seed fixes the order of the faults, though not the
moments that they meet. A case that fails leaves its folder, with the logs.
"""

import argparse
import os
import random
import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path

from chaos_cluster import Cluster
from chaos_export import Exporting
from chaos_faults import Striker
from chaos_job import Job, write_data
from chaos_processes import ChaosError
from chaos_reading import Evaluating, Fetching, Predicting
from chaos_torment import Tally, Torment
from chaos_training import Detached, Quorum, Training

INSIDE = "DTF_CHAOS_INSIDE"  # set once this script runs in its own network namespace

CASES: dict[str, Callable[[], Job]] = {
    "dense-sync": lambda: Training("dense", "sync"),
    "sparse-sync": lambda: Training("sparse", "sync"),
    "masked-sync": lambda: Training("masked", "sync"),
    "dense-allreduce": lambda: Training("dense", "allreduce"),
    "sparse-allreduce": lambda: Training("sparse", "allreduce"),
    "masked-allreduce": lambda: Training("masked", "allreduce", "--set", "train.replicas=5"),
    "table-sync": lambda: Training("keyed", "sync"),
    "table-allreduce": lambda: Training("keyed", "allreduce"),
    "dense-async": lambda: Training("dense", "async"),
    "quorum": Quorum,
    "detached": Detached,
    "predict": lambda: Predicting("logits"),
    "predict-in-parts": lambda: Predicting("wide"),  # over twice what the tasks hold at a time
    "eval": Evaluating,
    "fetch": Fetching,
    "export": lambda: Exporting("sync"),
    "export-allreduce": lambda: Exporting("allreduce"),
    "export-ckpt": lambda: Exporting("sync", "model.ckpt", "checkpoint"),
}


def run_case(name: str, options: argparse.Namespace) -> Tally:
    job, chance = CASES[name](), random.Random(f"{name} {options.seed}")
    write_data()
    with ExitStack() as cleanup:
        cluster = Cluster(cleanup, job.ps, options.links, options.timeout)
        job.prepare(cluster)
        striker = Striker(cluster, chance, options.spare)
        tally = Torment(job, striker, striker.faults(options.only), chance).run(options.faults)
        for server in cluster.servers:
            if server.name in options.spare:
                print(f"{server.name} holds {server.resident()}")
        cluster.shut_down()
    return tally


def show_logs(folder: Path) -> None:
    for log in [*folder.glob("faults.log"), *sorted(folder.glob("*.err"))]:
        lines = log.read_text().splitlines()[-15 if log.stem in ("faults", "client") else -3 :]
        print(f"--- {log}", *lines, sep="\n", file=sys.stderr)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"by default all: {', '.join(CASES)}")
    parser.add_argument("--faults", type=int, default=12, help="for each case")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", metavar="REGEX", help='of faults such as "kill ps" or "long-pause all"')
    parser.add_argument("--timeout", type=float, default=8, help="the runs', which sets the length of long faults")
    parser.add_argument("--spare", nargs="*", default=[], help="servers to leave alone, so that their leaks add up")
    parser.add_argument("--links", action="store_true", help="cut links between namespaces, and harm no process")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    if options.links and len(options.cases) != 1:
        parser.error("--links takes one case")
    return options


def main() -> int:
    options = parse_options()
    if options.links and INSIDE not in os.environ:
        command = ["unshare", "--user", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, {**os.environ, INSIDE: "1"})
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ["PATH"] = os.pathsep.join(map(os.path.abspath, os.get_exec_path()))  # each case has its own folder
    os.environ["DTF_TOKEN"] = secrets.token_hex(16)
    total = Tally()
    for name in options.cases:
        folder = Path(tempfile.mkdtemp(prefix=f"chaos-{name}-"))
        os.environ["DTF_CACHE_DIR"] = str(folder / "cache")
        try:
            with chdir(folder):
                tally = run_case(name, options)
        except ChaosError as error:
            show_logs(folder)
            print(f"chaos.py: {name}: {error}", file=sys.stderr)
            return 1
        shutil.rmtree(folder)
        print(f"{name} passed: {tally}", flush=True)
        total.add(tally)
    if len(options.cases) > 1:
        print(f"all passed: {total}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
