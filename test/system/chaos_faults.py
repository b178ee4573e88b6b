"""The faults of chaos.py: which there are, how often each comes, and what it does."""

import random
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from chaos_cluster import Cluster, Host, ip
from chaos_processes import Client, Process, Server

SERVERS = ("ps", "worker", "master")


class Fault(NamedTuple):
    action: str
    target: str  # one of SERVERS, "client" or "all"

    def __str__(self) -> str:
        return f"{self.action} {self.target}"

    @property
    def is_long(self) -> bool:
        return self.action.startswith("long-")

    @property
    def is_harmless(self) -> bool:
        """The run must go on as if nothing had happened."""
        return self.action == "pause" or self.target not in SERVERS


def faults_of(action: str, targets: tuple[str, ...], copies: int) -> list[Fault]:
    return [Fault(action, target) for target in targets] * copies


PROCESS_FAULTS = [
    *faults_of("kill", SERVERS, 18),
    *faults_of("term", SERVERS, 7),
    *faults_of("pause", (*SERVERS, "client", "all"), 3),
    *faults_of("long-pause", (*SERVERS, "client", "all"), 1),
]
LINK_FAULTS = [*faults_of("cut", SERVERS, 2), *faults_of("long-cut", SERVERS, 1)]


class Deck:
    """Faults are dealt like cards, so that even the rare ones come in a short test."""

    def __init__(self, faults: list[Fault], chance: random.Random) -> None:
        self.faults, self.chance = faults, chance
        self.left: list[Fault] = []

    def draw(self, fits: Callable[[Fault], bool]) -> Fault | None:
        if not any(map(fits, self.faults)):
            return None
        if not any(map(fits, self.left)):
            self.left += self.chance.sample(self.faults, len(self.faults))
        fault = next(filter(fits, self.left))
        self.left.remove(fault)
        return fault


class Striker:
    def __init__(self, cluster: Cluster, chance: random.Random, spare: list[str]) -> None:
        self.cluster, self.chance = cluster, chance
        self.victims = [server for server in cluster.servers if server.name not in spare]

    def faults(self, pattern: str) -> list[Fault]:
        targets = {"client", "all", *(server.role for server in self.victims)}
        faults = LINK_FAULTS if self.cluster.hosts else PROCESS_FAULTS
        return [fault for fault in faults if fault.target in targets and re.search(pattern, str(fault))]

    def choose_victims(self, fault: Fault, client: Client) -> list[Process]:
        for server in self.cluster.servers:
            server.check_alive()
        if fault.target in SERVERS:
            return [self.chance.choice([server for server in self.victims if server.role == fault.target])]
        everyone: list[Process] = [client, *self.cluster.servers]
        return [client] if fault.target == "client" else self.chance.sample(everyone, len(everyone))

    def seconds(self, fault: Fault) -> float:
        timeout = self.cluster.timeout
        if not fault.is_long:
            return self.chance.uniform(0, 0.5 if fault.action == "cut" else 0.1)
        # A client waits only the time-out for its master. A task counts as lost after half of it, and is then
        # waited for.
        if fault.target == "master" or fault.action == "long-cut":
            return timeout * 2 / 3
        return timeout * (1.1 if fault.target in SERVERS else 1.5)

    @contextmanager
    def strike(self, fault: Fault, victims: list[Process]) -> Iterator[None]:
        """The body runs as soon as the fault has struck. Afterwards it is mended."""
        seconds = self.seconds(fault)
        if fault.action.endswith("pause"):
            send(signal.SIGSTOP, victims)
            yield
            time.sleep(seconds)
            send(signal.SIGCONT, victims)
            return
        (victim,) = victims
        assert isinstance(victim, Server)
        if fault.action.endswith("cut"):
            with self.cut(self.cluster.hosts[self.cluster.servers.index(victim)]):
                yield
                time.sleep(seconds)
            return
        send(signal.SIGKILL if fault.action == "kill" else signal.SIGTERM, victims)
        yield
        victim.await_end()
        time.sleep(seconds)
        victim.start()

    @contextmanager
    def cut(self, victim: Host) -> Iterator[None]:
        """Drops packets without a word: all of a host's, or those that it sends to one other."""
        peer = self.chance.choice(self.cluster.hosts)
        if peer is victim or self.chance.random() < 0.5:
            ip(f"link set {victim.port} nomaster")
            yield
            ip(f"link set {victim.port} master hub")
        else:
            ip(f"neighbour replace {peer.ip} lladdr 02:00:00:00:00:01 dev wire", prefix=victim.enter)
            yield
            ip(f"neighbour delete {peer.ip} dev wire", prefix=victim.enter)


def send(number: int, victims: list[Process]) -> None:
    for victim in victims:
        victim.process.send_signal(number)
