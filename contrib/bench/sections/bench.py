"""What a section is given, and the table that it gives back."""

import json
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TOP = ROOT.parent.parent  # of the source tree
PATIENCE = 180  # seconds, for anything to happen

Json = dict[str, Any]
Argument = str | int | Path


class Failure(Exception):
    """A measurement could not be taken."""


@dataclass(frozen=True)
class Bench:
    programs: Path
    data: Path
    scratch: Path
    seconds: float
    rounds: int
    cases: list[str]
    before: Path | None = None  # another source tree, built

    def training(self, graph: str | Path, *flags: Argument) -> list[Argument]:
        """The command that trains a file, or one of graphs/ by name."""
        path = ROOT / "graphs" / f"{graph}.json" if isinstance(graph, str) else graph
        return [self.programs / "dtf-run", path, "--json", "--data-dir", self.data, "--transport", "tcp", *flags]

    def write_graph(self, graph: Json) -> Path:
        path = self.scratch / "graph.json"
        path.write_text(json.dumps(graph))
        return path


class Goal(NamedTuple):
    text: str
    found: str
    met: bool
    case: str  # or empty, for the whole section


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)
    figures: dict[str, Json] = field(default_factory=dict)  # by case, for the chart

    def row(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells])

    def goal(self, text: str, found: str, met: bool, case: str = "") -> None:
        self.goals.append(Goal(text, found, met, case))

    def all_met(self) -> bool:
        return all(goal.met for goal in self.goals)

    def markdown(self) -> str:
        rule = ["---"] + ["---:"] * (len(self.columns) - 1)
        lines = [f"| {' | '.join(cells)} |" for cells in [self.columns, rule, *self.rows]]
        alike: dict[tuple[str, bool], list[str]] = {}
        for text, found, met, case in self.goals:
            alike.setdefault((text, met), []).append(f"{case} {found}".strip())
        lines.append("")
        for (text, met), findings in alike.items():
            detail = f"{len(findings)} cases" if met and len(findings) > 4 else "; ".join(findings)
            lines.append(f"- {'Met' if met else '**MISSED**'}: {text} ({detail}).")
        return "\n".join(lines).rstrip() + "\n"


def run_to_end(command: list[Argument]) -> tuple[bytes, float]:
    """Its standard output, and the seconds that it took."""
    words = [str(word) for word in command]
    began = time.monotonic()
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE, check=False)
    seconds = time.monotonic() - began
    if done.returncode:
        raise Failure(f"exit {done.returncode} from {' '.join(words)}\n{done.stderr.decode(errors='replace')[-2000:]}")
    return done.stdout, seconds
