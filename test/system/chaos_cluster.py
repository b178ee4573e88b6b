"""The cluster that chaos.py strikes: on loopback, or with a network namespace for each server."""

import os
import random
import signal
import socket
import subprocess
from contextlib import ExitStack

from chaos_processes import ChaosError, Client, Server, wait_until

WORKERS = 3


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


class Cluster:
    """Whatever it starts is killed by `cleanup`."""

    def __init__(self, cleanup: ExitStack, ps: int, on_hosts: bool, timeout: float) -> None:
        self.cleanup, self.timeout = cleanup, timeout
        self.hosts = make_hosts(1 + ps + WORKERS) if on_hosts else []
        self.servers: list[Server] = []
        self.master, *addresses = [f"{host.ip}:2222" for host in self.hosts] or free_addresses(1 + ps + WORKERS)
        jobs = {"ps": addresses[:ps], "worker": addresses[ps:]}
        spec = ["--cluster_spec", ",".join(f"{job}|{';'.join(tasks)}" for job, tasks in jobs.items() if tasks)]
        self.serve("master", 0, [*spec, "--listen", self.master])
        for job, tasks in jobs.items():
            for index in range(len(tasks)):
                self.serve(job, index, [*spec, "--task_index", str(index), "--threads", "1", "--grace", "2"])
        self.await_servers()
        self.idle_descriptors = [len(server.descriptors()) for server in self.servers]

    def serve(self, role: str, index: int, flags: list[str]) -> None:
        enter = self.hosts[len(self.servers)].enter if self.hosts else ()
        self.servers.append(Server(role, index, [*enter, f"dtf-{role}", *flags]))
        self.cleanup.callback(self.servers[-1].destroy)

    def await_servers(self) -> None:
        for server in self.servers:
            wait_until(f"{server.name} to listen", server.is_listening)

    def start_client(self, flags: list[str], name: str = "client") -> Client:
        self.await_servers()
        client = Client(name, ["dtf-run", "--master", self.master, "--json", "--timeout", str(self.timeout), *flags])
        self.cleanup.callback(client.destroy)
        return client

    def run_calmly(self, flags: list[str], name: str = "calm") -> Client:
        client = self.start_client(flags, name)
        client.expect_status(0)
        return client

    def shut_down(self) -> None:
        """In good order, so that a sanitized build looks for leaks."""
        self.await_servers()
        for server, idle in zip(self.servers, self.idle_descriptors, strict=True):
            await_descriptors(server, idle)
        for server in self.servers:
            server.process.send_signal(signal.SIGTERM)
        for server in self.servers:
            server.await_end()


def await_descriptors(server: Server, idle: int) -> None:
    wait_until(f"{server.name} to be back at {idle} descriptors", lambda: len(server.descriptors()) <= idle)
