#!/usr/bin/env python3
"""Kills, stops and restarts random processes of a cluster while it trains, saves, evaluates and recovers.

The run is then stopped. In sync and allreduce its variables must have the same bits as those of a calm run to that
step; in async its loss must be near that run's. The programs come from PATH, and the data from the working folder,
which also takes the logs. With --links each process has a network namespace of its own, and the faults are cuts.
The seed fixes the faults, though not the moments that they meet.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PATIENCE = 60  # seconds, for anything that should happen soon
TIMEOUT = 8  # the run's; a stopped process counts as silent after about half of it
SILENCE = TIMEOUT / 2 + 1.3
WORKERS = 3
ASYNC_LOSS_MARGIN = 0.25
INSIDE = "DTF_CHAOS_INSIDE"  # set once this script runs in its own network namespace

Event = dict[str, Any]


class ChaosError(Exception):
    pass


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise ChaosError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.005)


def free_addresses(count: int) -> list[str]:
    """Below the ports that outgoing connections take, since each is unbound whenever its process is dead."""
    ports: set[int] = set()
    # Test files that run side by side have different slots, as in helpers.bash.
    first = 10000 + int(os.environ.get("DTF_TEST_SLOT", random.SystemRandom().randrange(40))) % 40 * 500
    while len(ports) < count:
        port = random.SystemRandom().randrange(first, first + 500)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        ports.add(port)
    return [f"127.0.0.1:{port}" for port in ports]


def ip(*commands: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Host:
    """A network namespace on the bridge. It lasts as long as a process that reads this script's pipe."""

    def __init__(self, number: int) -> None:
        self.port, self.ip = f"port{number}", f"10.77.0.{number}"
        self.keeper = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read -r _"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        if not self.keeper.stdout or not self.keeper.stdout.readline():
            raise ChaosError("cannot make a network namespace")
        self.enter = ("nsenter", "--target", str(self.keeper.pid), "--net")
        ip(f"link add {self.port} master hub up type veth peer name wire netns {self.keeper.pid}")
        ip(f"address add {self.ip}/24 dev wire", "link set wire up", "link set lo up", prefix=self.enter)


def make_hosts(count: int) -> list[Host]:
    ip("link add hub up type bridge", "address add 10.77.0.254/24 dev hub", "link set lo up")
    return [Host(number) for number in range(1, count + 1)]


class Server:
    def __init__(self, name: str, command: list[str]) -> None:
        self.name, self.command, self.log = name, command, Path(f"{name}.err")
        self.log.write_text("")
        self.start()

    def start(self) -> None:
        self.log_start = self.log.stat().st_size
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def is_listening(self) -> bool:
        self.check_alive()
        return b" is listening on " in self.log.read_bytes()[self.log_start :]

    def check_alive(self) -> None:
        if self.process.poll() is not None:
            raise ChaosError(f"{self.name} ended by itself, with status {self.process.returncode}")

    def end(self, number: int) -> None:
        self.process.send_signal(number)
        wait_until(f"{self.name} to end", lambda: self.process.poll() is not None)

    def descriptors(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def resident(self) -> str:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(line for line in lines if line.startswith("VmRSS")).split(None, 1)[1]


class Client:
    def __init__(self, command: list[str]) -> None:
        self.counts: dict[str, int] = {}
        self.last: dict[str, Event] = {}
        with Path("run.err").open("w") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self) -> None:
        for line in self.process.stdout or []:
            event = json.loads(line)
            self.last[event["event"]] = event
            self.counts[event["event"]] = self.counts.get(event["event"], 0) + 1

    def wait_for(self, kind: str, more: int = 1) -> None:
        goal = self.counts.get(kind, 0) + more

        def has_come() -> bool:
            if self.process.poll() is not None:
                raise ChaosError(f"the run ended with status {self.process.returncode}")
            return self.counts.get(kind, 0) >= goal

        wait_until(f"a {kind} event", has_come)


def start_cluster(ps: int, hosts: list[Host], servers: list[Server]) -> str:
    def serve(name: str, command: list[str]) -> None:
        servers.append(Server(name, [*(hosts[len(servers)].enter if hosts else ()), *command]))

    master, *addresses = [f"{host.ip}:2222" for host in hosts] or free_addresses(1 + ps + WORKERS)
    jobs = {"ps": addresses[:ps], "worker": addresses[ps:]}
    spec = ["--cluster_spec", ",".join(f"{job}|{';'.join(tasks)}" for job, tasks in jobs.items() if tasks)]
    serve("master", ["dtf-master", *spec, "--listen", master])
    for job, tasks in jobs.items():
        for index in range(len(tasks)):
            flags = ["--task_index", str(index), "--threads", "1", "--grace", "2"]
            serve(f"{job}{index}", [f"dtf-{job}", *spec, *flags])
    for server in servers:
        wait_until(f"{server.name} to listen", server.is_listening)
    return master


def inject(chance: random.Random, victim: Server, client: Client) -> str:
    fault = chance.choices(["kill", "term", "stall", "silence"], [60, 15, 22, 3])[0]
    pause = chance.uniform(0, 0.1)
    victim.check_alive()
    if fault in ("kill", "term"):
        victim.end(signal.SIGKILL if fault == "kill" else signal.SIGTERM)
        time.sleep(pause)
        victim.start()
    else:
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(pause if fault == "stall" else SILENCE)
        victim.process.send_signal(signal.SIGCONT)
    # Often the next fault comes in the middle of this one's recovery, but not after one that used up the time-out.
    if chance.random() < 0.6 or fault in ("silence", "term"):
        client.wait_for("checkpoint", 2)
    time.sleep(chance.uniform(0, 0.05))
    return fault


def cut(chance: random.Random, victim: Host, hosts: list[Host], client: Client) -> str:
    """Drops packets without a word: all of a host's, or those that it sends to one other."""
    seconds = SILENCE if chance.random() < 0.3 else chance.uniform(0, 0.5)
    peer = chance.choice(hosts)
    if peer is victim or chance.random() < 0.5:
        ip(f"link set {victim.port} nomaster")
        time.sleep(seconds)
        ip(f"link set {victim.port} master hub")
        fault = "cut off"
    else:
        ip(f"neighbour replace {peer.ip} lladdr 02:00:00:00:00:01 dev wire", prefix=victim.enter)
        time.sleep(seconds)
        ip(f"neighbour delete {peer.ip} dev wire", prefix=victim.enter)
        fault = f"cut from {peer.ip}"
    client.wait_for("checkpoint", 2)
    return f"{fault} for {seconds:.1f} s"


def finish(command: list[str], export: str) -> dict[str, Event]:
    done = subprocess.run([*command, "--export", export], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChaosError(f"{' '.join(command)} ended with status {done.returncode}: {done.stderr}")
    return {event["event"]: event for event in map(json.loads, done.stdout.splitlines())}


def compare_with_calm_run(run: list[str], mode: str, step: int) -> None:
    run = [*run, "--steps", str(step)]
    found = finish([*run, "--checkpoint-dir", "ckpt"], "found.safetensors")
    calm = finish(run, "calm.safetensors")
    if found["start"]["step"] != step:
        raise ChaosError(f"the checkpoint of step {step} resumed at step {found['start']['step']}")
    if mode != "async":
        if Path("found.safetensors").read_bytes() != Path("calm.safetensors").read_bytes():
            raise ChaosError(f"at step {step} the variables differ from a calm run's")
    elif not found["eval"]["metrics"]["loss"] < calm["eval"]["metrics"]["loss"] + ASYNC_LOSS_MARGIN:
        raise ChaosError(f"the evaluation is {found['eval']}, and a calm run's {calm['eval']}")


def check_descriptors(server: Server, idle: int) -> None:
    wait_until(f"{server.name} to listen", server.is_listening)
    wait_until(f"{server.name} to be back at {idle} descriptors", lambda: server.descriptors() <= idle)


def torment(options: argparse.Namespace, servers: list[Server], clients: list[Client]) -> None:
    ps = 0 if options.mode == "allreduce" else 2
    hosts = make_hosts(1 + ps + WORKERS) if options.links else []
    master = start_cluster(ps, hosts, servers)
    idle = [server.descriptors() for server in servers]
    run = ["dtf-run", options.graph, "--master", master, "--data-dir", ".", "--mode", options.mode, "--json"]
    run += ["--set", f"train.replicas={options.slices}"] if options.slices else []
    saving = ["--checkpoint-dir", "ckpt", "--checkpoint-every", "60", "--keep", "3", "--set", "eval.every=45"]
    client = Client([*run, *saving, "--steps", "2000000000", "--log-every", "10", "--timeout", str(TIMEOUT)])
    clients.append(client)
    client.wait_for("checkpoint")

    chance = random.Random(options.seed)
    victims = [server for server in servers if server.name not in options.spare]
    for number in range(1, options.faults + 1):
        victim = chance.choice(victims)
        print(f"{number}: {victim.name}, near step {client.last['step']['step']}:", end=" ", flush=True)
        print(cut(chance, hosts[servers.index(victim)], hosts, client) if hosts else inject(chance, victim, client))
        if options.spare and number % 100 == 0:
            print(*(f"{server.name} holds {server.resident()}" for server in servers if server not in victims))
    client.wait_for("checkpoint", 2)
    client.process.send_signal(signal.SIGINT)
    wait_until("the run to stop", lambda: client.process.poll() is not None)
    client.reader.join()
    if client.process.returncode != 128 + signal.SIGINT:
        raise ChaosError(f"the run was stopped, and ended with status {client.process.returncode}")

    for server, count in zip(servers, idle, strict=True):
        check_descriptors(server, count)
    step = client.last["checkpoint"]["step"]
    compare_with_calm_run(run, options.mode, step)
    for server in servers:
        server.end(signal.SIGTERM)  # in good order, so that a sanitized build looks for leaks
    print(f"passed: {options.faults} faults, {client.counts.get('recovered', 0)} recoveries, {step} steps")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph")
    parser.add_argument("--mode", choices=["sync", "allreduce", "async"], default="sync")
    parser.add_argument("--faults", type=int, default=12)
    parser.add_argument("--slices", type=int, help="of a batch; by default one a worker")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--spare", nargs="*", default=[], help="processes to leave alone, so that their leaks add up")
    parser.add_argument("--links", action="store_true", help="cut and mend links, and harm no process")
    options = parser.parse_args()
    if options.links and INSIDE not in os.environ:
        command = ["unshare", "--user", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(command[0], command, {**os.environ, INSIDE: "1"})
    servers: list[Server] = []
    clients: list[Client] = []
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        torment(options, servers, clients)
    except ChaosError as error:
        print(f"\nchaos.py: {error}", file=sys.stderr)
        return 1
    finally:
        for process in [client.process for client in clients] + [server.process for server in servers]:
            process.kill()
            process.wait()
    return 0


if __name__ == "__main__":
    sys.exit(main())
