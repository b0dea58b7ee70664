"""The judgement of a run or a replay, and its report."""

import re
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Callable

from . import invariant, traffic
from .history import ARGO, MESHLET, Event, World, transcript
from .subject import Case, Subject


@dataclass
class Outcome:
    events: list[Event]
    verdict: invariant.Verdict
    # Why the scenario did not reach its end, and warnings that meshlet had no cause for.
    errors: list[str]

    @property
    def failed(self) -> bool:
        return bool(self.errors or self.verdict.by(MESHLET))

    def report(self) -> str:
        return "\n".join([*self.errors, *map(str, self.verdict.violations), "",
                          *transcript(self.events), ""])


def _argo_overrode_an_abort(events: list[Event]) -> bool:
    """A controller that is behind puts the canary's weight back after meshlet has taken it."""
    world = World()
    for event in events:
        before, world = world, world.after(event)
        if (event.writer == ARGO and before.rollout["status"].get("abort") and
                traffic.weight(world) > traffic.weight(before)):
            return True
    return False


def _warnings(subject: Subject, events: list[Event]) -> list[str]:
    """Takes over the agents' warnings about this subject."""
    # Argo sometimes writes an experiment's arm without a host.
    fair = ['weight [0-9]+ to ""', *subject.expected_warnings]
    both_drive = subject.form.mode == "drive" and not subject.form.sole_writer
    if both_drive or _argo_overrode_an_abort(events):
        fair.append("WriteReverted")
    about = rf"\b{subject.ns}/"
    for agent in subject.stage.agents:
        agent.allow(about)
    return [f"meshlet warned: {line}" for agent in subject.stage.agents for line in agent.warnings()
            if re.search(about, line) and not re.search("|".join(fair), line)]


def judge(subject: Subject, istio_writer: Callable[[int], str], errors: list[str]) -> Outcome:
    events = subject.events(istio_writer)
    verdict = invariant.check(events, subject.form.mode, subject.form.sole_writer)
    return Outcome(events, verdict, errors + _warnings(subject, events))


def summary(outcomes: dict[Case, Outcome]) -> list[str]:
    every = outcomes.values()
    writes = sum(event.writer == MESHLET for each in every for event in each.events)
    lines = [f"{len({case.scenario for case in outcomes})} scenarios, {len(outcomes)} runs, "
             f"{sum(each.verdict.events for each in every)} events, {writes} of them by meshlet"]
    for writer in MESHLET, ARGO:
        lines.append(f"Violations by {writer}: "
                     f"{sum(len(each.verdict.by(writer)) for each in every)}")
        for case, outcome in outcomes.items():
            if rules := Counter(each.rule for each in outcome.verdict.by(writer)):
                lines.append(f"  {case}: " + ", ".join(f"{n} {rule}" for rule, n in rules.items()))
    for name in dict.fromkeys(case.form.name for case in outcomes):
        if gaps := [gap.seconds for case, each in outcomes.items() if case.form.name == name
                    for gap in each.verdict.gaps]:
            lines.append(f"Gaps in {name}: {len(gaps)}, median {statistics.median(gaps):.1f} s")
    reversals = sum(each.verdict.reversals for case, each in outcomes.items()
                    if case.form.name == "drive")
    return [*lines, f"Weights of Argo's that meshlet reversed in drive: {reversals}"]
