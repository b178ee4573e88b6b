"""Training between network namespaces, each on a link of 1 Gbit/s to one switch."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .bench import Argument, Bench, Failure, Json, Table, run_to_end
from .cost import step_cost
from .live import Process, steady
from .peers import ON_CLUSTERS, Case

LINK_BITS = 10**9  # a second, each way
SHAPER = f"root tbf rate {LINK_BITS}bit burst 256kb latency 50ms"
PORT = 2222


def address(host: int) -> str:
    """Host 0 is the switch."""
    return f"10.77.0.{host + 1}"


@contextmanager
def network(hosts: int) -> Iterator[list[list[Argument]]]:
    """Gives the words that run a command on the switch, and then on each host."""
    if os.geteuid():
        raise Failure("making network namespaces needs root")
    switch, *_ = names = [f"dtf-bench-{os.getpid()}-{host}" for host in range(hosts + 1)]
    with ExitStack() as stack:
        for name in names:
            run_to_end(["ip", "netns", "add", name])
            stack.callback(run_to_end, ["ip", "netns", "delete", name])
        script = [f"ip -n {switch} link add eth0 type bridge"]
        for host, name in enumerate(names):
            if host:
                script += [
                    f"ip -n {switch} link add port{host} type veth peer name eth0 netns {name}",
                    f"ip -n {switch} link set port{host} master eth0 up",
                    f"tc -n {switch} qdisc add dev port{host} {SHAPER}",
                    f"tc -n {name} qdisc add dev eth0 {SHAPER}",
                ]
            script += [f"ip -n {name} address add {address(host)}/24 dev eth0"]
            script += [f"ip -n {name} link set {device} up" for device in ("lo", "eth0")]
        for line in script:
            run_to_end([*line.split()])
        yield [["ip", "netns", "exec", name] for name in names]


def threads_a_task(case: Case) -> int:
    return max(len(os.sched_getaffinity(0)) // case.workers, 1)


def step_seconds(bench: Bench, command: list[Argument]) -> float:
    with steady([*command, "--json", "--data-dir", bench.data, "--log-every", 1]) as run:
        return run.per_step(bench.seconds)[0]


def step_over_links(bench: Bench, case: Case, graph: Path) -> float:
    tasks = [("ps", index) for index in range(case.ps)] + [("worker", index) for index in range(case.workers)]
    spec: dict[str, list[str]] = {}
    for number, (job, _) in enumerate(tasks, 1):
        spec.setdefault(job, []).append(f"{address(number)}:{PORT}")
    master, cluster = f"{address(0)}:{PORT}", ["--cluster_spec", json.dumps(spec)]
    with network(len(tasks)) as (switch, *hosts), ExitStack() as stack:
        for host, (job, index) in zip(hosts, tasks, strict=True):
            flags: list[Argument] = ["--task_index", index, "--threads", threads_a_task(case), "--transport", "tcp"]
            stack.enter_context(Process([*host, bench.programs / f"dtf-{job}", *cluster, *flags]))
        stack.enter_context(Process([*switch, bench.programs / "dtf-master", *cluster, "--listen", master]))
        seconds = step_seconds(
            bench, [*switch, bench.programs / "dtf-run", graph, "--master", master, "--mode", case.mode]
        )
    return seconds


def without_arithmetic(graph: Json) -> Json:
    """The same variables and optimizer, so the same tensors travel. As in the model, each gradient needs them all."""
    variables = [node for node in graph["nodes"] if node["op"] == "Variable"]
    norms = [{"name": f"{node['name']}/norm", "op": "L2Loss", "inputs": [node["name"]]} for node in variables]
    total = {"name": "total", "op": "AddN", "inputs": [node["name"] for node in norms]}
    nodes = [*variables, *norms, total, {"name": "loss", "op": "Sqrt", "inputs": ["total"]}]
    return {"nodes": nodes, "train": {"loss": "loss", "optimizer": graph["train"]["optimizer"], "steps": 1}}


def arithmetic_alone(bench: Bench, case: Case) -> float:
    """One process, with one worker's threads and its slice of the batch."""
    batch = json.loads(case.graph.read_text())["train"]["batch_size"] // case.workers
    flags: list[Argument] = ["--threads", threads_a_task(case), "--set", f"train.batch_size={batch}"]
    return step_seconds(bench, [bench.programs / "dtf-run", case.graph, *flags])


def link(bench: Bench) -> Table:
    columns = ["Its bytes at 1 Gbit/s, ms", "Transfers alone, ms", "Arithmetic alone, ms", "Step, ms", "Result"]
    table = Table(["Case", *columns])
    for name in ("dense", "wide-sync", "wide-allreduce"):
        case = ON_CLUSTERS[name]
        if name not in (bench.cases or [name]):
            continue
        # Parameters come and then their gradients go, but a worker in all-reduce sends and receives at once.
        wire = step_cost(case.graph, bench.data, case.mode, case.workers).sent / case.workers * 8 / LINK_BITS
        step = step_over_links(bench, case, case.graph)
        if name == "dense":
            table.row(name, f"{wire * 1e3:.0f}", "", "", f"{step * 1e3:.0f}", f"{wire / step:.1%} of the link")
            table.goal("90% of the link is filled", f"{wire / step:.1%}", wire / step >= 0.9, name)
            continue
        bare = bench.write_graph(without_arithmetic(json.loads(case.graph.read_text())))
        parts = step_over_links(bench, case, bare), arithmetic_alone(bench, case)
        ratio = step / max(parts)
        table.row(name, *(f"{seconds * 1e3:.0f}" for seconds in (wire, *parts, step)), f"{ratio:.2f}x the longer")
        table.goal("a step takes at most 1.15 times the longer of its parts", f"{ratio:.2f}x", ratio <= 1.15, name)
    return table
