"""The invariant, checked at every event.

Each destination with weight selects ready pods of the hash that is meant, and its weight is not
raised past what they can carry.

A write to the routing that breaks it is a violation by its writer. The world can also move from
under a routing that was right: pods fail, or Argo turns to another revision. That opens a *gap*,
which no router can prevent, and which is a violation only if it is still open at rest.
"""

from dataclasses import dataclass, field
from typing import Iterable

from lab import Json

from . import traffic
from .history import ARGO, CHAIN, ISTIO_KINDS, MESHLET, NOTE, USER, Event, World
from .traffic import ARM, CANARY, STABLE, Destination, Pods

NO_PODS, WRONG_REVISION, OVERLOAD = "NoPods", "WrongRevision", "Overload"
INTERFERENCE, UNSETTLED = "Interference", "Unsettled"
# Notes that the checker acts on.
REST, ARGO_DOWN, ARGO_UP = "rest", "Argo is down", "Argo is up"


@dataclass
class Violation:
    rule: str
    writer: str
    version: int
    detail: str

    def __str__(self) -> str:
        return f"v{self.version}: {self.rule} by {self.writer}: {self.detail}"


@dataclass
class Gap:
    rule: str
    cause: str
    opened: float
    seconds: float = 0


@dataclass
class Verdict:
    events: int = 0
    violations: list[Violation] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # How often meshlet put back the weight that Argo had just replaced.
    reversals: int = 0

    def by(self, writer: str) -> list[Violation]:
        return [each for each in self.violations if each.writer == writer]


def _is_meant(status: Json, role: str, pods: Pods) -> bool:
    if role == ARM or pods.owner == "Experiment":
        return role == ARM and pods.owner == "Experiment"
    if pods.owner != "Rollout" or not status.get("stableRS"):  # It is still taking over.
        return True
    return pods.hash == status["stableRS"] or (role == CANARY and
                                               pods.hash == status.get("currentPodHash"))


def faults(world: World) -> dict[tuple[str, str], float]:
    """By (rule, route), the percentage of requests that reach no pod, or one that is not meant."""
    found: dict[tuple[str, str], float] = {}
    if not traffic.pods(world):  # No routing could do better.
        return found
    for name, destinations in traffic.routes(world).items():
        found[NO_PODS, name] = sum(each.weight for each in destinations if not each.pods)
        found[WRONG_REVISION, name] = sum(
            each.weight * pods.ready / each.ready for each in destinations for pods in each.pods
            if not _is_meant(world.rollout["status"], each.role, pods))
    return {key: round(share, 3) for key, share in found.items() if share}


def _describe(destinations: list[Destination]) -> str:
    return ", ".join(
        f"{each.role} {each.weight}% on " +
        (" and ".join(f"{pods.ready} of {pods.hash}" for pods in each.pods) or "nothing")
        for each in destinations)


def _is_dynamic(world: World) -> bool:
    return bool(world.rollout["spec"]["strategy"]["canary"].get("dynamicStableScale"))


def _pods_needed(before: World, route: str, pods: Pods, share: float) -> int:
    """To take traffic off a canary that is given up or gone, half of stable is enough."""
    status, replicas = before.rollout["status"], before.rollout["spec"].get("replicas", 0)
    needed = int(share * replicas / 100 + 1e-6)
    if pods.hash != status.get("stableRS") or _is_dynamic(before):
        return needed
    others = {each.hash for each in traffic.pods(before)} - {pods.hash}
    leaving = traffic.weight(before, CANARY, route) > 0 and (
        status.get("abort") or status.get("currentPodHash") not in others or
        (WRONG_REVISION, route) in faults(before))
    return min(needed, replicas // 2) if leaving else needed


def _canary_lags(world: World, route: str) -> bool:
    """Whether it selects stable alone. Its weight would land on the new pods, however few."""
    status = world.rollout["status"]
    return status.get("stableRS") != status.get("currentPodHash") and any(
        [pods.hash for pods in each.pods] == [status.get("stableRS")]
        for each in traffic.routes(world)[route] if each.role == CANARY)


def _short_in_catalog(world: World, route: str, detail: str) -> Iterable[tuple[str, str]]:
    """Consul sends requests only to the proxies whose checks pass, which lags their readiness."""
    for target in traffic.consul_routes(world).get(route, []):
        needed = max(1, target["weight"] * world.rollout["spec"]["replicas"] // 100)
        if target["subset"] == CANARY and (passing := target["passing"]) < needed:
            yield OVERLOAD if passing else NO_PODS, f"{detail}, with {passing} passing in Consul"


def _harm(before: World, after: World) -> Iterable[tuple[str, str]]:
    """What a write to the routing made worse."""
    old, new = faults(before), faults(after)
    old_routes = traffic.routes(before)
    for name, destinations in traffic.routes(after).items():
        # A new route takes its requests from the steered one.
        was = name if name in old_routes else traffic.steered(name)
        detail = (f"route {name} went from [{_describe(old_routes.get(was, []))}] "
                  f"to [{_describe(destinations)}]")
        if new.get((NO_PODS, name), 0) < old.get((NO_PODS, was), 0):
            continue  # Any pod is better than none.
        for rule in NO_PODS, WRONG_REVISION:
            if new.get((rule, name), 0) > old.get((rule, was), 0):
                yield rule, detail
        if name == traffic.steered(name) and name in old_routes:
            rose = traffic.weight(after, CANARY, name) > traffic.weight(before, CANARY, name)
            if rose and _canary_lags(after, name):
                yield WRONG_REVISION, detail
            if rose:
                yield from _short_in_catalog(after, name, detail)
            had = traffic.shares(old_routes[name])
            for pods, share in traffic.shares(destinations).items():
                if (share > had.get(pods, 0) + 1e-6 and pods.owner != "Experiment" and
                        pods.ready < _pods_needed(before, name, pods, share)):
                    yield OVERLOAD, detail


def _interferes(before: World, after: World) -> bool:
    """Whether a write did more than to add a route, or to carry out a plain abort."""
    if before.rollout["status"].get("abort") and not _is_dynamic(before):
        return traffic.weight(after, STABLE) < traffic.weight(before, STABLE)
    old, new = traffic.http_routes(before), traffic.http_routes(after)
    return (traffic.subsets(before) != traffic.subsets(after) or
            any(new.get(name) != route for name, route in old.items()))


def check(events: Iterable[Event], mode: str, sole_writer: bool) -> Verdict:
    """Judges one namespace's events. `mode` is meshlet's."""
    verdict, world = Verdict(), World()
    argo_is_up = True
    last_writer: dict[str, str] = {}
    replaced_by_argo: int | None = None
    gaps: dict[tuple[str, str], Gap] = {}

    def report(rule: str, writer: str, detail: str) -> None:
        verdict.violations.append(Violation(rule, writer, event.version, detail))

    for event in events:
        if event.kind == NOTE:
            assert event.item is not None
            argo_is_up = {ARGO_DOWN: False, ARGO_UP: True}.get(event.name, argo_is_up)
            if event.name == REST:
                argos = not sole_writer and (mode == "observe" or traffic.has_hostless_arm(world))
                ours = sole_writer or (MESHLET in last_writer.values() and not argos)
                for rule, name in faults(world):
                    if rule not in event.item.get("despite", "").split():
                        report(rule, MESHLET if ours else ARGO, f"at rest, route {name} is "
                               f"[{_describe(traffic.routes(world)[name])}]")
                if missed := event.item.get("missed"):
                    report(UNSETTLED, ARGO if argos else MESHLET, missed)
            continue

        before, world = world, world.after(event)
        verdict.events += 1
        if event.kind in (*ISTIO_KINDS, CHAIN, "Service") and event.writer != USER:
            for rule, detail in _harm(before, world):
                report(rule, event.writer, detail)
        if event.writer == MESHLET:
            guarding = mode == "guard" and argo_is_up and last_writer.get(event.kind) != USER
            if mode == "observe" or (guarding and _interferes(before, world)):
                report(INTERFERENCE, MESHLET, f"it changed the {event.kind} in {mode} mode")
        if (was := traffic.weight(before)) != (weight := traffic.weight(world)):
            verdict.reversals += (event.writer == MESHLET and weight == replaced_by_argo and
                                  not world.rollout["status"].get("abort"))
            replaced_by_argo = was if event.writer == ARGO else None
        if event.kind in ISTIO_KINDS:
            last_writer[event.kind] = event.writer

        now = faults(world)
        for gap in gaps.values():
            gap.seconds = max(0, event.time - gap.opened)
        for key in now.keys() - gaps.keys():
            gaps[key] = Gap(key[0], event.writer, event.time)
            verdict.gaps.append(gaps[key])
        gaps = {key: gap for key, gap in gaps.items() if key in now}
    return verdict
