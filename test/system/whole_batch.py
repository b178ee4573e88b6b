#!/usr/bin/env python3
"""Checks that a graph means one whole batch, on the random graphs of batch_graph.py.

Each seed's graph is trained in one slice and in several, and must give the same losses, metrics and variables. It is
evaluated as one batch and in small ones. A failure is printed with the two commands that disagree.
"""

import argparse
import importlib
import json
import math
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

sys.dont_write_bytecode = True
from arrays import read_safetensors, write_npy  # noqa: E402
from batch_graph import STEPS, Case, make_case  # noqa: E402

# Each adds its moves to the random graphs.
for family in "composites", "functions", "indexes", "windows":
    importlib.import_module(f"batch_moves_{family}")

PATIENCE = 60  # seconds, for a run
TOLERANCE = 3e-5  # of a scalar's size, or of 1
SHARE_OF_MOVE = 3e-4  # of how far a variable moved
ROUNDING = 1e-6  # of each of its elements, however little it moved

# Each is tried in turn. Those in one list must give the same bits.
CLUSTERS = [
    ["--ps 2 --workers 2"],
    ["--workers 2", "--workers 3", ""],
    ["--set config.device_count.CPU=2"],
    ["--ps 1 --workers 3 --set train.replication=in_graph"],
    ["--workers 2 --set config.device_count.CPU=3", "--workers 3 --set config.device_count.CPU=3"],
    ["--ps 1 --workers 1 --mode async"],
    ["--ps 1 --workers 3 --set config.device_count.CPU=2"],
]


class MismatchError(Exception):
    pass


class Outcome(NamedTuple):
    command: str
    steps: dict[str, Any]  # each step's loss and metrics
    evaluation: dict[str, Any]
    variables: dict[str, list[float]]


def flat(value: Any) -> list[float]:
    return [number for item in value for number in flat(item)] if isinstance(value, list) else [value]


def write_case(case: Case, folder: Path) -> None:
    for file, (dtype, value) in case.arrays.items():
        write_npy(folder / file, dtype, json.dumps(value))
    sections = {key: json.dumps(value) for key, value in case.graph.items()}
    sections["nodes"] = "[\n  " + ",\n  ".join(map(json.dumps, case.graph["nodes"])) + "]"
    members = ",\n ".join(f'"{key}": {text}' for key, text in sections.items())
    (folder / "graph.json").write_text(f"{{{members}}}\n")


def train(program: str, folder: Path, flags: str) -> Outcome:
    export = folder / "trained.safetensors"
    export.unlink(missing_ok=True)
    words = [program, str(folder / "graph.json"), "--json", "--log-every", "1", "--threads", "1", *flags.split()]
    command = shlex.join(words)
    words += ["--export", str(export), "--cache-dir", str(folder / "cache")]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        raise MismatchError(f"no end in {PATIENCE} s\n  {command}") from None
    if done.returncode:
        raise MismatchError(f"exit {done.returncode}: {done.stderr.strip()}\n  {command}")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    steps, evaluations = ([event for event in events if event["event"] == kind] for kind in ("step", "eval"))
    if len(steps) != STEPS or len(evaluations) != 1:
        raise MismatchError(f"{len(steps)} steps and {len(evaluations)} evaluations\n  {command}")
    scalars = {
        f"{name} at step {event['step']}": value
        for event in steps
        for name, value in (event["metrics"] | {"the loss": event["loss"]}).items()
    }
    variables = {name: flat(value) for name, value in read_safetensors(export.read_bytes()).items()}
    return Outcome(command, scalars, evaluations[0]["metrics"], variables)


def mismatch(what: str, found: Outcome, expected: Outcome) -> MismatchError:
    return MismatchError(f"{what}\n  found by:    {found.command}\n  expected by: {expected.command}")


def is_close(found: Any, expected: Any) -> bool:
    """What is not finite comes as text, and is never right."""
    numbers = all(isinstance(value, int | float) for value in (found, expected))
    return numbers and abs(found - expected) <= TOLERANCE * max(abs(expected), 1)


def compare_training(case: Case, found: Outcome, expected: Outcome) -> None:
    for name, value in expected.steps.items():
        if not is_close(found.steps.get(name), value):
            raise mismatch(f"{name} is {found.steps.get(name)}, and not {value}", found, expected)
    for node in case.graph["nodes"]:
        if node["op"] == "Variable":
            name, start = node["name"], flat(node["init"]["value"])
            end = expected.variables[name]
            error, moved = math.dist(found.variables[name], end), math.dist(start, end)
            if not error <= SHARE_OF_MOVE * moved + ROUNDING * math.sqrt(len(end)):
                raise mismatch(f"{name} is {error:.3g} off, and moved by {moved:.3g}", found, expected)


def compare_evaluation(names: set[str], found: Outcome, expected: Outcome) -> None:
    for name in sorted(names):
        value, right = found.evaluation.get(name), expected.evaluation.get(name)
        if not is_close(value, right):
            raise mismatch(f"{name} is {value} in evaluation, and not {right}", found, expected)


def check(program: str, seed: int, case: Case, folder: Path, cluster: list[str]) -> None:
    draw = random.Random(f"flags {seed}")
    small = f"--set eval.batch_size={draw.randint(1, 5)}"
    whole = train(program, folder, "--set train.replicas=1")
    batched = train(program, folder, f"--set train.replicas=1 {small}") if case.pairing else whole

    def agreeing(flags: str) -> Outcome:
        found = train(program, folder, f"{flags} {small}")
        compare_training(case, found, whole)
        compare_evaluation(set(case.graph["eval"]["metrics"]) - case.pairing, found, whole)
        compare_evaluation(case.pairing, found, batched)
        return found

    counts = draw.sample(range(2, 8), 2)
    for slices in counts:
        agreeing(f"--set train.replicas={slices}")
    alike = [agreeing(f"--set train.replicas={counts[0]} {flags}") for flags in cluster]
    for found in alike[1:]:
        if (found.steps, found.variables) != (alike[0].steps, alike[0].variables):
            raise mismatch("the bits depend on the number of workers", found, alike[0])


def passes(options: argparse.Namespace, seed: int) -> bool:
    turn, rest = divmod(seed, options.cluster_every)
    case = make_case(seed)
    if options.keep:
        folder = options.keep / str(seed)
        folder.mkdir(parents=True, exist_ok=True)
    else:
        folder = Path(tempfile.mkdtemp(prefix=f"whole-batch-{seed}-"))
    write_case(case, folder)
    try:
        check(options.program, seed, case, folder, [] if rest else CLUSTERS[turn % len(CLUSTERS)])
    except MismatchError as error:
        if not options.keep:
            print((folder / "graph.json").read_text(), end="")
            shutil.rmtree(folder)
        print(f"seed {seed}: {error}", flush=True)
        return False
    shutil.rmtree(folder)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="dtf-run")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave each failure in DIR/SEED, and go on")
    parser.add_argument("--cluster-every", type=int, default=5, metavar="N", help="each Nth seed has a cluster too (5)")
    parser.add_argument("--ops", action="store_true", help="run nothing, and list the ops in these seeds' graphs")
    options = parser.parse_args()
    seeds = range(options.first, options.last + 1)
    if not seeds or options.cluster_every < 1:
        parser.error("expected at least one seed, and a --cluster-every of 1 or more")
    if options.ops:
        print(*sorted({node["op"] for seed in seeds for node in make_case(seed).graph["nodes"]}), sep="\n")
        return 0
    failed = []
    for seed in seeds:
        if not passes(options, seed):
            failed.append(seed)
            if not options.keep:
                print("--keep DIR leaves the graph and its data for these commands.")
                return 1
    print(f"{len(seeds) - len(failed)} of {len(seeds)} seeds agree", *(["but not", *failed] if failed else []))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
