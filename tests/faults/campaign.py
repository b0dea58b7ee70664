"""Rounds: strike while the churn goes on, heal, and wait until everything has converged."""

import time
from contextlib import ExitStack
from random import Random
from typing import Callable, Iterable, Iterator, Sequence

from lab import HttpError, Json, Lab, wait_equal

from .catalog import Honesty
from .imports import Import
from .intents import Intent
from .kinds import PROMPT, Kind, Strike
from .names import NAMESPACES, Names
from .others import Profile, Route
from .pods import Pods, create_services
from .record import Record, say
from .resources import Resources
from .rollouts import Rollouts
from .site import Member, Site
from .workload import Workload

CHANGES_PER_SECOND = 5
GIVE_UP_AFTER = 120  # Seconds past the deadline.
WARM_UP = 600  # Seconds, after which memory has reached its size.
TRIES = 6  # For a kind to take effect in the first pass.
WORTH_A_LINE = 5  # Seconds of waiting, after which the log says what for.
SWEEP = 30  # Seconds between the audit's visits to a ConsulName.
RESYNC = 10  # Seconds between a refused namespace's tries for a name.
PERIOD_SPARE = 5
CLUSTER_LEASES = ["import", "names", "profiles", "routes"]
WRITABLE = {
    "node": ("events", "consulnames", "consulnames/status", "virtualservices", "destinationrules",
             "trafficintents/status", "nodesummaries/status", "nodeconfigurations"),
    "cluster": ("events", "consulnames", "consulnames/status", "httproutes/status", "nodeprofiles",
                "nodeprofiles/status", "nodesummaries", "nodesummaries/status",
                "nodeconfigurations", "endpointslices")}


class Stuck(Exception):
    """There is no going on."""


class Campaign:
    """The seed fixes the faults and the changes; how they interleave with the agents varies."""

    def __init__(self, lab: Lab, seed: int, kinds: Sequence[Kind], slack: float) -> None:
        self.record = Record()
        self._kinds, self._slack = kinds, slack
        self._rng = rng = Random(seed)
        self._site = site = Site(lab, self.record)
        main, other = lab.namespace("shop"), lab.namespace("jobs")
        create_services(main, other)
        routed = lab.namespace("routed", {"meshlet.io/routes": "true"})
        # First, since Rollouts judges every Istio object that is written after it has begun.
        intent = Intent(site, lab.namespace("canary"), rng, self.record)
        self._rollouts = Rollouts(site, lab.namespace("releases"), rng, self.record)
        self._names = Names(site, rng, self.record)
        self._workloads: dict[Workload, int] = {  # with their shares of the churn
            **{Pods(node, site.consul, main, other, rng, self.record): 22 for node in site.nodes},
            self._rollouts: 28,
            Route(site, routed, rng, self.record): 5,
            intent: 5,
            self._names: 4,
            Import(site, rng, self.record): 3,
            Profile(site, self.record): 1}
        site.start_agents()
        self._resources = Resources([each for each in site.members if not each.mortal])
        self._judges = [Honesty(node, site.consul, self.record, slack) for node in site.nodes]

    def run(self, duration: float) -> list[str]:
        """Each brief kind once, however long that takes, then any. Returns the summary."""
        try:
            self._converge(GIVE_UP_AFTER)
            self._take_stock()
            start = time.monotonic()
            self._first_pass()
            deck: list[Kind] = []
            if duration >= WARM_UP * 2:
                self._rounds_until(start + WARM_UP, deck)
                self._take_stock()
            self._rounds_until(start + duration, deck)
            self._take_stock()
            self._await_names(self._names.unswept, SWEEP)
        except Stuck as stuck:
            self.record.violate("convergence", f"gave up: {stuck}")
        return self._finish()

    def _take_stock(self) -> None:
        self._rollouts.spread()
        self._converge(PROMPT * self._slack)
        self._resources.take_stock()
        self._converge(PROMPT * self._slack)

    def _await_names(self, pending: Callable[[], Iterable[str]], period: float) -> float:
        """For what meshlet does only once in each period, fault or not. Returns the time taken."""
        start = time.monotonic()
        try:
            wait_equal(lambda: list(pending()), [], (period + PERIOD_SPARE) * self._slack)
        except AssertionError as late:
            self.record.violate("names", str(late))
        return time.monotonic() - start

    def _rounds_until(self, end: float, deck: list[Kind]) -> None:
        while time.monotonic() < end:
            if not deck:
                deck.extend(self._rng.sample(self._kinds, len(self._kinds)))
            long = self._rng.random() < 0.3
            seconds = self._rng.uniform(11, 50) if long else self._rng.uniform(1, 6)
            self._round(deck, self._rng.choice((1, 2, 2, 3)), seconds, overlap=True)

    def _first_pass(self) -> None:
        def untried() -> list[Kind]:
            return [kind for kind in self._kinds
                    if kind.brief and not self.record.faults[kind.name]]

        for _ in range(TRIES):
            deck = self._rng.sample(untried(), len(untried()))
            deck.sort(key=lambda kind: kind.part != "api")  # They are the hardest to place.
            while deck:
                self._round(deck, 4, self._rng.uniform(3.5, 4.5), overlap=False)
        for kind in untried():
            self.record.violate("coverage", f"{kind.name} never took effect")

    def _deal(self, deck: list[Kind], most: int, overlap: bool) -> Iterator[tuple[Kind, Member]]:
        """Takes kinds that can strike together from the deck. Without `overlap`, a fault gets no
        node whose meshlet is down, where it would meet nothing."""
        nodes = self._site.members
        taken: set[tuple[str, str]] = set()

        def needs(kind: Kind, node: Member) -> set[tuple[str, str]]:
            parts = {kind.also or kind.part}
            if "meshlet" in parts and not overlap:
                parts |= {"api", "consul"}
            return {(part, node.name) for part in parts} | {
                (kind.part, each.name) for each in nodes if kind.everywhere}

        # Or a kind that must heal promptly would often borrow another's longer deadline.
        for kind in [each for each in deck if each.deadline == deck[0].deadline]:
            free = [node for node in nodes if kind.suits(node) and not needs(kind, node) & taken]
            if free and most:
                node = self._rng.choice(free)
                taken |= needs(kind, node)
                deck.remove(kind)
                most -= 1
                yield kind, node

    def _round(self, deck: list[Kind], most: int, seconds: float, overlap: bool) -> None:
        self.record.counts["rounds"] += 1
        with ExitStack() as lasting:
            strikes = [Strike(kind, self._site, node, self._rng, seconds, lasting)
                       for kind, node in self._deal(deck, most, overlap)]
            strikes.sort(key=lambda strike: strike.kind.stops_churn)
            self._churn(1)
            with ExitStack() as in_force:
                evidence = []
                for strike in strikes:
                    self._churn(min(seconds, 3) if strike.kind.stops_churn else 0.2)
                    evidence.append(in_force.enter_context(strike.kind.inject(strike)))
                say(f"round {self.record.counts['rounds']}, {seconds:.0f} s: "
                    + "; ".join(map(str, strikes)))
                if strikes[-1].kind.stops_churn:
                    time.sleep(seconds)
                else:
                    self._churn(seconds)

            healed = time.monotonic()
            self._site.wait_for_servers()
            waited = time.monotonic() - healed
            deadline = max(strike.kind.deadline for strike in strikes)
            took = self._converge(deadline * self._slack)
        self.record.recoveries[deadline].append(took)
        self.record.faults.update(
            strike.kind.name for strike, met in zip(strikes, evidence) if met())
        say(f"  the servers took {waited:.1f} s, and then meshlet {took:.1f} s of {deadline}; "
            + self._resources.now())

    def _churn(self, seconds: float) -> None:
        """The number of changes does not depend on the machine's speed. The last is followed by no
        pause, so that the next fault finds a write under way."""
        due = time.monotonic()
        for _ in range(round(seconds * CHANGES_PER_SECOND)):
            due += 1 / CHANGES_PER_SECOND
            time.sleep(max(due - time.monotonic(), 0))
            self._rng.choices(list(self._workloads), list(self._workloads.values()))[0].churn()

    def _lagging(self) -> list[str]:
        try:
            found = [each for workload in self._workloads for each in workload.lagging()]
            # Last, so that no write that was decided on earlier news is still on its way.
            for node in self._site.members:
                found += (f"{node.name}: {each}" for each in _unrest(node))
            held = sorted(lease for each in self._site.members if each.role == "cluster"
                          for lease in each.leases())
            if held != CLUSTER_LEASES:
                found.append(f"the cluster agents hold {held}")
            return found
        except (OSError, HttpError) as error:
            for node in self._site.members:
                if not node.agent.running:
                    raise Stuck(f"{node.agent.name} has died") from error
            return [repr(error)]

    def _converge(self, deadline: float) -> float:
        """First with no new event, which could hide a missed one; then to fresh changes."""
        start = time.monotonic()
        late = False
        for prod in (False, True):
            if prod:
                start += self._await_names(self._names.unsettled, RESYNC)
                for workload in self._workloads:
                    workload.prod()
            last, begun = [], time.monotonic()
            while lagging := self._lagging():
                last, waited = lagging, time.monotonic() - start
                if waited > deadline + GIVE_UP_AFTER:
                    raise Stuck("; ".join(lagging))
                if waited > deadline and not late:
                    late = True
                    self.record.violate("convergence", f"after {deadline:g} s: {lagging}")
                time.sleep(0.25)
            if (spent := time.monotonic() - begun) > WORTH_A_LINE:
                say(f"  {spent:.0f} s, in the end for: {'; '.join(last):.300}")
        took = time.monotonic() - start
        if took > deadline and not late:
            self.record.violate("convergence", f"it took {took:.1f} s, not {deadline:g}")
        for workload in self._workloads:
            workload.checkpoint()
        return took

    def _finish(self) -> list[str]:
        for judge in self._judges:
            judge.close()
        for fault in self._site.lab.stop_agents():
            self.record.violate("crash", fault)
        for node in self._site.members:
            for write in node.agent.writes():
                if write.resource not in WRITABLE[node.role]:
                    self.record.violate("foreign", f"{node.name} wrote {write.uri}")
        usage = self._resources.judge(self.record)
        return self.record.summary() + usage


def _is_intended(problem: Json) -> bool:
    """The churn takes pods out of their Service, and has namespaces vie for names."""
    return problem["reason"] == "NoService" or (
        problem["reason"] == "NameConflict" and problem["object"].split("/")[1] in NAMESPACES)


def _unrest(node: Member) -> Iterator[str]:
    status = node.agent.status()
    if not (status["healthy"] and status["synced"]):
        yield str([(each["name"], each["detail"]) for each in status["components"]
                   if each["state"] not in ("ok", "off")])
    if status["pending_writes"]:
        yield f"{status['pending_writes']} writes are pending"
    yield from (f"{each['object']}: {each['message']}" for each in status["problems"]
                if not _is_intended(each))
