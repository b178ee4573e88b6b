"""Strikes one run after another of a job, and counts the faults that land."""

import random
import re
import time
from collections import Counter

from chaos_faults import Deck, Fault, Striker
from chaos_job import Job
from chaos_processes import ChaosError, Server

MOST_RUNS_MISSED = 50  # in a row
HARMLESS_RUN_EVERY = 5


class Tally:
    def __init__(self) -> None:
        self.landed: Counter[Fault] = Counter()
        self.others: Counter[str] = Counter()

    def add(self, other: "Tally") -> None:
        self.landed += other.landed
        self.others += other.others

    def __str__(self) -> str:
        lines = [f"{self.landed.total()} faults; " + ", ".join(f"{n} {what}" for what, n in self.others.items())]
        for action in sorted({fault.action for fault in self.landed}):
            counts = [f"{fault.target} {n}" for fault, n in sorted(self.landed.items()) if fault.action == action]
            lines.append(f"  {action}: {', '.join(counts)}")
        return "\n".join(lines)


class Torment:
    def __init__(self, job: Job, striker: Striker, faults: list[Fault], chance: random.Random) -> None:
        self.job, self.striker, self.chance = job, striker, chance
        self.deck = Deck(faults, chance)
        self.harmless_deck = Deck([fault for fault in faults if fault.is_harmless], chance)
        self.tally = Tally()
        self.harmed: set[str] = set()  # the servers, in this run

    def strike(self, fault: Fault, recoveries_before: int | None = None) -> None:
        client = self.job.client
        victims = self.striker.choose_victims(fault, client)
        if not fault.is_harmless:
            cuts_master = fault.action.endswith("cut") and fault.target == "master"  # which then hears from no task
            harmed = [*victims, *(self.job.cluster.servers if cuts_master else [])]
            self.harmed.update(victim.task for victim in harmed if isinstance(victim, Server))
        with self.striker.strike(fault, victims):
            landed = self.job.is_in_progress()
            recovering = recoveries_before == len(client.events("recovered"))
            with open("faults.log", "a") as log:
                name = victims[0].name if len(victims) == 1 else "all"
                print(f"{time.monotonic():.3f}", fault.action, name, "" if landed else "(too late)", file=log)
        self.tally.landed.update([fault] * landed)
        self.tally.others["of them in mid-recovery"] += landed and recovering
        self.tally.others["more came too late"] += not landed

    def strike_run(self, deck: Deck, count: int) -> None:
        job, struck = self.job, 0
        while struck < count:
            job.aim(self.chance)
            fault = deck.draw(lambda fault: not (fault.is_long and job.starts_over and self.harmed))
            if job.client.has_ended() or not fault:
                return
            recoveries = len(job.client.events("recovered"))
            self.strike(fault)
            struck += 1
            if fault.is_long and job.starts_over:
                return
            while fault and fault.action in ("kill", "term") and struck < count and self.chance.random() < 0.4:
                time.sleep(self.chance.uniform(0, 0.03))
                if fault := deck.draw(lambda fault: not fault.is_long):
                    self.strike(fault, recoveries)
                    struck += 1

    def check_blame(self) -> None:
        client = self.job.client
        notes = client.log.read_text()
        if not self.harmed and (client.events("recovered") or re.search(r"\b(lost|again)\b", notes)):
            raise ChaosError("the run lost something or recovered, though no fault called for that")
        if innocent := set(re.findall(r"lost (/job:\w+/task:\d+)", notes)) - self.harmed:
            raise ChaosError(f"the run lost {', '.join(innocent)}, which no fault had harmed")

    def run_once(self, most_faults: int) -> None:
        self.tally.others["runs"] += 1
        harmless = self.tally.others["runs"] % HARMLESS_RUN_EVERY == 0 and self.harmless_deck.faults
        self.harmed.clear()
        with open("faults.log", "w"):
            pass
        self.job.begin()
        self.strike_run(self.harmless_deck if harmless else self.deck, min(most_faults, self.job.faults_a_run))
        self.job.finish()
        self.check_blame()
        self.tally.others["recoveries"] += len(self.job.client.events("recovered"))

    def run(self, faults: int) -> Tally:
        missed = 0
        while (landed := self.tally.landed.total()) < faults:
            self.run_once(faults - landed)
            missed = missed + 1 if self.tally.landed.total() == landed else 0
            if missed == MOST_RUNS_MISSED:
                raise ChaosError(f"no fault landed in {missed} runs")
        return self.tally
