"""Results as JSON, and README.md's tables and chart from those."""

import json
import os
import platform
import re
from dataclasses import asdict
from pathlib import Path

from .bench import ROOT, Bench, Failure, Goal, Json, Table
from .chart import draw

PEER_PACKAGES = {"TF_PYTHON": ("TensorFlow", "tensorflow"), "TORCH_PYTHON": ("PyTorch", "torch")}


def describe_machine() -> str:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    features = cpu.get("flags", "").split()
    details = [f"family {cpu['cpu family']}, model {cpu['model']}"] if "cpu family" in cpu else []
    details += [f"{float(cpu['cpu MHz']) / 1000:.2f} GHz"] if "cpu MHz" in cpu else []
    details += [name for flag, name in {"avx512f": "AVX-512", "avx2": "AVX2"}.items() if flag in features][:1]
    details += ["a virtual machine"] if "hypervisor" in features else []
    model = cpu.get("model name", platform.machine())
    parts = [f"{len(os.sched_getaffinity(0))} cores of {model} ({', '.join(details)})"]
    parts.append(platform.freedesktop_os_release()["PRETTY_NAME"])
    for variable, (name, package) in PEER_PACKAGES.items():
        prefix = Path(os.environ.get(variable, "bin/python")).parent.parent
        installed = sorted(prefix.glob(f"lib/python*/site-packages/{package}-*.dist-info"))
        parts += [f"{name} {folder.stem.partition('-')[2]}" for folder in installed[:1]]
    return "; ".join(parts)


def load(path: Path) -> dict[str, Json]:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise Failure(f"cannot read results from {path}: {error}") from error


def table_of(saved: Json) -> Table:
    return Table(saved["columns"], saved["rows"], [Goal(*goal) for goal in saved["goals"]], saved["figures"])


def merged(old: Table, new: Table) -> Table:
    """The old table, with the cases that were measured again replaced."""
    fresh = {row[0]: row for row in new.rows}
    rows = {row[0]: row for row in old.rows} | fresh
    goals = [goal for goal in old.goals if goal.case and goal.case not in fresh] + new.goals
    return Table(new.columns, list(rows.values()), goals, old.figures | new.figures)


def save(path: Path, section: str, table: Table, bench: Bench) -> None:
    results = load(path) if path.exists() else {}
    method = {"machine": describe_machine(), "seconds": bench.seconds, "rounds": bench.rounds}
    old = results.get(section)
    if old and bench.cases and any(goal[-1] for goal in old["goals"]):
        if not method.items() <= old.items():
            raise Failure(f"not saved: {section} in {path} has another machine, --seconds or --rounds")
        table = merged(table_of(old), table)
    results[section] = method | asdict(table)
    path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")


def publish(path: Path) -> None:
    """Sections that the results lack stay as they are, so each one says where it was measured."""
    results, readme = load(path), ROOT / "README.md"
    text = readme.read_text()
    for section, saved in results.items():
        before, begin, rest = text.partition(f"<!-- {section} -->\n")
        _, end, after = rest.partition("<!-- end -->\n")
        if not end:
            raise Failure(f"{readme} has no place for the section {section}")
        method = f"{saved['machine']}. `--seconds {saved['seconds']:g} --rounds {saved['rounds']}`"
        text = f"{before}{begin}{table_of(saved).markdown()}\n<sub>{method}</sub>\n{end}{after}"
    titles = {"peers": "On local clusters, over TCP", "alone": "In one process"}
    if titles.keys() <= results.keys():
        (ROOT / "chart.svg").write_text(draw({title: results[name]["figures"] for name, title in titles.items()}))
    readme.write_text(text)
