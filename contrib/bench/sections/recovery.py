"""How long training pauses when a process is killed."""

import socket
import statistics
import tempfile
import time
from contextlib import ExitStack

from .bench import Argument, Bench, Table
from .live import Process, steady

DOWNTIME = 0.5  # seconds before a ps or master is started again


def free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        addresses = [f"127.0.0.1:{own.getsockname()[1]}" for own in sockets]
    return addresses


def pause(bench: Bench, victim: str) -> float:
    """Seconds to the first step after the recovery: from a worker's death, or from another process's restart."""
    master, ps, *workers = free_addresses(4)
    common: list[Argument] = ["--cluster_spec", f"ps|{ps},worker|{';'.join(workers)}", "--threads", 1]
    commands: dict[str, list[Argument]] = {
        "master": [bench.programs / "dtf-master", *common, "--listen", master],
        "ps": [bench.programs / "dtf-ps", *common],
        **{f"worker {i}": [bench.programs / "dtf-worker", *common, "--task_index", i] for i in range(len(workers))},
    }
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=bench.scratch))
        servers = {name: stack.enter_context(Process(command)) for name, command in commands.items()}
        saving: list[Argument] = ["--checkpoint-dir", folder, "--checkpoint-every", 500]
        run = stack.enter_context(steady(bench.training("mlp", "--master", master, "--log-every", 5, *saving)))
        run.first("checkpoint")
        began = time.monotonic()
        servers[victim].kill()
        if not victim.startswith("worker"):
            time.sleep(DOWNTIME)
            began = time.monotonic()
            stack.enter_context(Process(commands[victim]))
        resumed = run.first("step", run.first("recovered")["index"])["at"]
    return resumed - began


def recovery(bench: Bench) -> Table:
    table = Table(["Killed", "Timed from", "Median, s", "Worst, s"])
    worst = 0.0
    for victim, since in {"worker 0": "its death", "ps": "its restart", "master": "its restart"}.items():
        pauses = [pause(bench, victim) for _ in range(bench.rounds)]
        table.row(victim, since, f"{statistics.median(pauses):.3f}", f"{max(pauses):.3f}")
        worst = max(worst, *pauses)
    table.goal("steps resume within 1 s", f"{worst:.3f} s", worst <= 1)
    return table
