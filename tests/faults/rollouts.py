"""Rollouts that move from step to step and from node to node, beside another writer of their Istio
objects; and the judge of every version that those objects have."""

import http.client
import threading
from contextlib import suppress
from random import Random
from typing import Any, Iterator

from lab import Json, Namespace
from lab.argo import HASH_LABEL, STEPS, Canary, header_step

from .record import Record
from .site import Site

HEADER_ROUTE = "qa"
PLAN = [*STEPS[:2], header_step(HEADER_ROUTE), *STEPS[2:]]
STOPS = (0, 3, len(PLAN))  # The steps that a revision rests at.
HEADER_FROM = 2
EDITS = "example.com/edits"


def foreign_route(edits: int) -> Json:
    return {"name": "other", "timeout": f"{edits + 1}s", "match": [{"uri": {"prefix": "/other"}}],
            "route": [{"destination": {"host": "old"}, "weight": 30},
                      {"destination": {"host": "older"}, "weight": 70}]}


def foreign_part(item: Json) -> Json:
    """An Istio object's spec without what meshlet may change."""
    spec = item["spec"]
    if item["kind"] == "DestinationRule":
        return {**spec, "subsets": [
            {**each, "labels": {**each["labels"], HASH_LABEL: None}} for each in spec["subsets"]]}
    return {**spec, "http": [
        {**route, "route": [{**each, "weight": None} for each in route["route"]]}
        if route["name"] == "main" else route
        for route in spec["http"] if route["name"] != HEADER_ROUTE]}


class Rollout:
    def __init__(self, ns: Namespace, name: str, **options: Any) -> None:
        self.canary = Canary(ns, name, steps=PLAN, managed=[HEADER_ROUTE], **options)
        self.canary.set_http([foreign_route(0), {**self.canary.route(), "timeout": "3s"}])
        self.index: int | None = None  # None once promoted or aborted.
        self.edits = 0
        self.pods: list[str] = []
        self._revisions = [self.canary.stable]
        self._serial = 0

    @property
    def weight(self) -> int:
        return 0 if self.index is None else self.canary.weight_at(self.index)

    def advance(self, abort: bool) -> None:
        """Always changes the weight."""
        canary = self.canary
        if self.index is None:
            self._start_revision()
        elif abort:
            self.index = None
            canary.abort()
        elif self.index == STOPS[-1]:
            self.index = None
            canary.promote()
        else:
            self.index = STOPS[STOPS.index(self.index) + 1]
            canary.step(self.index, canary.current)

    def _start_revision(self) -> None:
        canary = self.canary
        self._serial += 1
        self.index = STOPS[0]
        canary.step(self.index, f"r{self._serial}")
        for old in set(self._revisions) - {canary.stable}:
            canary.ns.delete("ReplicaSet", f"{canary.name}-{old}")
        self._revisions = [canary.stable, canary.current]

    def move(self, node: str, keep: int) -> None:
        self.pods.append(self.canary.pod(node))
        while len(self.pods) > keep:
            self.canary.ns.delete("Pod", self.pods.pop(0))

    def edit(self) -> None:
        """Changes the route that is not the Rollout's, and counts that in the same write."""
        self.edits += 1
        ns = self.canary.ns
        # The header route comes right before the steered one, or beside Argo first of all.
        place = 0 if self.canary.annotated else -2
        ns.kube.client.call(
            "PATCH", ns.kube.path("VirtualService", self.canary.name, ns.name),
            [{"op": "replace", "path": f"/spec/http/{place}", "value": foreign_route(self.edits)},
             {"op": "add", "path": "/metadata/annotations", "value": {EDITS: str(self.edits)}}],
            headers={"Content-Type": "application/json-patch+json"})


class Rollouts:
    def __init__(self, site: Site, ns: Namespace, rng: Random, record: Record) -> None:
        self._site, self._rng, self._record = site, rng, record
        drive = {"metadata": {"annotations": {"meshlet.io/routing-mode": "drive"}}}
        self._rollouts = [Rollout(ns, "by-service", annotated=True),
                          Rollout(ns, "by-subset", subsets=True, extra=drive),
                          Rollout(ns, "guarded", subsets=True)]
        for rollout in self._rollouts:
            for node in rng.sample(site.nodes, 2):
                rollout.move(node.name, 2)

        self._latest = {(kind, item["metadata"]["name"]): item
                        for kind in ("VirtualService", "DestinationRule") for item in ns.list(kind)}
        versions = site.cluster.stored_versions("networking.istio.io")
        threading.Thread(target=self._follow, args=(versions,), daemon=True).start()

    def spread(self) -> None:
        """Gives each Rollout one pod on every node, so that every agent watches them all."""
        for rollout in self._rollouts:
            for node in self._site.nodes:
                rollout.move(node.name, len(self._site.nodes))

    def _follow(self, versions: Iterator[Json]) -> None:
        """If this ends early the Rollouts never converge, since lagging() reads what it saw."""
        with suppress(OSError, http.client.HTTPException):
            for item in versions:
                key = item["kind"], item["metadata"]["name"]
                self._judge(" ".join(key), self._latest[key], item)
                self._latest[key] = item

    def _judge(self, name: str, before: Json, item: Json) -> None:
        self._record.counts["Istio versions judged"] += 1
        for route in item["spec"].get("http", []):
            weights = [each.get("weight", 0) for each in route["route"]]
            if sum(weights) != 100 or min(weights) < 0:
                self._record.violate("weights", f"{name}, route {route['name']}, has {weights}")

        old, new = (int(each["metadata"].get("annotations", {}).get(EDITS, 0))
                    for each in (before, item))
        expected = foreign_part(before)
        if new == old + 1:
            expected["http"][0] = foreign_route(new)
        if new not in (old, old + 1) or foreign_part(item) != expected:
            self._record.violate("foreign", f"{name} went from {before['spec']} to {item['spec']}")

    def churn(self) -> None:
        rollout, chance = self._rng.choice(self._rollouts), self._rng.random()
        if chance < 0.55:
            rollout.advance(abort=chance < 0.1)
        elif chance < 0.8:
            rollout.move(self._rng.choice(self._site.nodes).name, self._rng.randint(1, 3))
        else:
            rollout.edit()
        self._record.counts["rollout changes"] += 1

    def prod(self) -> None:
        for rollout in self._rollouts:
            rollout.advance(abort=False)

    def _differences(self, rollout: Rollout) -> Iterator[str]:
        canary = rollout.canary
        routes = {route["name"]: route["route"]
                  for route in self._latest["VirtualService", canary.name]["spec"]["http"]}
        if (weight := routes["main"][1].get("weight", 0)) != rollout.weight:
            yield f"the weight is {weight}, not {rollout.weight}"
        if (HEADER_ROUTE in routes) != ((rollout.index or 0) >= HEADER_FROM):
            yield f"the routes are {list(routes)}"
        if canary.subsets:
            stable, current = (each["labels"].get(HASH_LABEL) for each in
                               self._latest["DestinationRule", canary.name]["spec"]["subsets"])
            if stable != canary.stable or (rollout.weight and current != canary.current):
                yield f"the subsets select {stable} and {current}"

    def lagging(self) -> Iterator[str]:
        held = [lease for node in self._site.nodes for lease in node.leases()]
        for rollout in self._rollouts:
            key = f"{rollout.canary.ns}/{rollout.canary.name}"
            yield from (f"Rollout {key}: {each}" for each in self._differences(rollout))
            if (leaders := held.count(f"rollout/{key}")) != 1:
                yield f"Rollout {key} has {leaders} leaders"

    def checkpoint(self) -> None:
        pass
