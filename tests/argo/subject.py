"""One Rollout under observation, in a namespace of its own."""

import time
from dataclasses import dataclass
from typing import Callable

from lab import Json, wait_for
from lab.manifests import merge

from . import invariant, traffic
from .forms import Form
from .history import ARGO, CHAIN, ISTIO_KINDS, MESHLET, NOTE, PODS, USER, Event, World
from .stage import POLL, Stage

ANY = range(101)
# Seconds: how long the routing may take to follow, and how long nothing moves before it is at rest.
ROUTING_TIMEOUT, QUIET = 25, 0.4
Probe = Callable[[World], object]


@dataclass(frozen=True)
class Case:
    scenario: str
    form: Form
    split: str

    def __str__(self) -> str:
        return f"{self.scenario}-{self.form.name}-{self.split}"


class Subject:
    def __init__(self, stage: Stage, case: Case) -> None:
        self.stage, self.case, self.form = stage, case, case.form
        self.ns = stage.lab.namespace(str(case).replace("_", "-"))
        self.history = stage.recorder.follow(self.ns.name)
        self.expected_warnings: list[str] = []
        self._writers: dict[int, str] = {}

    def wrote(self, item: Json, writer: str = USER) -> Json:
        """Remembers that the test made this version."""
        self._writers[int(item["metadata"]["resourceVersion"])] = writer
        return item

    def catch_up(self) -> None:
        """Waits until the history holds all that the test wrote."""
        wait_for(lambda: self.history.has_seen(self._writers), "the watches")

    def overwrite(self, kind: str, name: str, changes: Json, writer: str = USER) -> None:
        """Patches an object that meshlet writes too, claiming no version that is meshlet's."""
        def attempt() -> bool:
            version = {"resourceVersion": self.ns.get(kind, name)["metadata"]["resourceVersion"]}
            item = self.ns.patch(kind, name, merge(changes, {"metadata": version}))
            if not version.items() <= item["metadata"].items():
                self.wrote(item, writer)
            return True

        wait_for(attempt, f"a write to the {kind}")

    def rest(self, weight: int | range, *, beside_argo: range | None = None,
             despite: str = "", also: Probe | None = None) -> None:
        """Waits until nothing moves, and the canary has this weight.

        `beside_argo` replaces the weight where Argo's router writes too. `despite` names the rules
        that no routing can keep now. A miss is noted for the checker, and the scenario goes on.
        """
        wanted = range(weight, weight + 1) if isinstance(weight, int) else weight
        if beside_argo is not None and not self.form.sole_writer:
            wanted = beside_argo
        self.catch_up()

        def at_rest() -> bool:
            world, changed_at = self.history.world, self.history.changed_at
            assert time.monotonic() > changed_at + QUIET + POLL, "objects keep changing"
            asked_at, rows = self.stage.rows()
            row = rows.get(self.ns.name, {"reason": "Loading"})
            said = f"meshlet says {row.get('rule')}/{row['reason']}: {row.get('detail')}"
            weights = traffic.canary_weights(world)
            assert weights and all(each in wanted for each in weights), \
                f"the canary has {weights}, not {wanted[0]} to {wanted[-1]}; {said}"
            assert not also or also(world), f"not so: {also.__doc__}; {said}"
            if self.form.sole_writer:
                assert {rule for rule, _ in invariant.faults(world)} <= set(despite.split()), said
            assert row["reason"] not in ("Loading", "GuardDelay", "WriteFailed"), said
            return asked_at > changed_at + QUIET and world is self.history.world

        facts: Json = {"despite": despite} if despite else {}
        try:
            wait_for(at_rest, "rest", ROUTING_TIMEOUT)
        except AssertionError as error:
            facts["missed"] = str(error).partition("AssertionError: ")[2] or str(error)
        self.history.note(invariant.REST, least=wanted[0], most=wanted[-1], **facts)

    def events(self, istio_writer: Callable[[int], str]) -> list[Event]:
        """The history, with writers. `istio_writer` tells who made an Istio object's version."""
        events, world = self.history.events(), World()
        for event in events:
            old = world.find(event.kind, event.name)
            if event.kind == NOTE:
                event.writer = USER
            elif event.kind == CHAIN:
                event.writer = MESHLET if old else USER
            elif event.version in self._writers:
                event.writer = self._writers[event.version]
            elif event.kind in ISTIO_KINDS:
                event.writer = istio_writer(event.version)
            elif event.kind == "ReplicaSet" and old and event.item:
                event.writer = PODS if old["status"] != event.item["status"] else ARGO
            else:
                event.writer = ARGO
            world = world.after(event)
        return events
