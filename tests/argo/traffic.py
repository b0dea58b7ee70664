"""Where a client's requests would go, worked out from the objects as Istio would.

Nothing here knows Argo's steps or meshlet's rules.
"""

from dataclasses import dataclass

from lab import Json
from lab.argo import HASH_LABEL

from .history import World

STABLE, CANARY, ARM = "stable", "canary", "arm"
# The route of our manifests that the Rollout steers, and one that is another application's.
STEERED, FOREIGN = "main", "billing"


@dataclass(frozen=True)
class Pods:
    """The ready pods of one ReplicaSet. Those that it has been told to remove do not count."""

    hash: str
    owner: str
    ready: int


@dataclass(frozen=True)
class Destination:
    role: str
    weight: int
    pods: tuple[Pods, ...]

    @property
    def ready(self) -> int:
        return sum(each.ready for each in self.pods)


def pods(world: World, selector: Json | None = None) -> tuple[Pods, ...]:
    """The ReplicaSets with a ready pod that has these labels."""
    found = []
    for item in world.all("ReplicaSet"):
        meta = item["metadata"]
        ready = min(item["spec"]["replicas"], item["status"]["availableReplicas"])
        if ready and (selector or {}).items() <= meta["labels"].items():
            found.append(Pods(meta["labels"].get(HASH_LABEL, meta["name"]),
                              meta["ownerReferences"][0]["kind"], ready))
    return tuple(found)


def subsets(world: World) -> dict[str, Json]:
    return {subset["name"]: subset.get("labels") or {} for rule in world.all("DestinationRule")
            for subset in rule["spec"]["subsets"]}


def _selected(world: World, host: str, subset: str) -> tuple[Pods, ...]:
    service = world.find("Service", host)
    labels = subsets(world).get(subset) if subset else {}
    if not service or labels is None:
        return ()
    return tuple(each for each in pods(world, service["spec"]["selector"])
                 if each in pods(world, labels))


def _role(world: World, name: str) -> str:
    """Our manifests name each Service and subset after its part."""
    part = name.removeprefix("web-")
    if part in ("ping", "pong"):
        stable = world.rollout["status"].get("canary", {}).get("stablePingPong") or "pong"
        return STABLE if part == stable else CANARY
    return part if part in (STABLE, CANARY) else ARM


def http_routes(world: World) -> dict[str, Json]:
    return {route["name"]: route for item in world.all("VirtualService")
            for route in item["spec"]["http"]}


def has_hostless_arm(world: World) -> bool:
    """Under load Argo can write an experiment's arm with no host, and then adds it without end."""
    return any(not entry["destination"].get("host") for route in http_routes(world).values()
               for entry in route["route"])


def routes(world: World) -> dict[str, list[Destination]]:
    """The destinations with weight, of each route that leads to the Rollout."""
    found: dict[str, list[Destination]] = {}
    for name, route in http_routes(world).items():
        if name == FOREIGN:
            continue
        found[name] = []
        for entry in route["route"]:
            host, subset = (entry["destination"].get(key, "") for key in ("host", "subset"))
            host = host.partition(".")[0]
            if weight := 100 if len(route["route"]) == 1 else entry.get("weight", 0):
                found[name].append(Destination(_role(world, subset or host), weight,
                                               _selected(world, host, subset)))
    return found


def weight(world: World, role: str = CANARY) -> int:
    return sum(each.weight for each in routes(world).get(STEERED, []) if each.role == role)


def shares(destinations: list[Destination]) -> dict[Pods, float]:
    """The percentage of a route's requests that each ReplicaSet gets."""
    found: dict[Pods, float] = {}
    for destination in destinations:
        for each in destination.pods:
            found[each] = found.get(each, 0) + destination.weight * each.ready / destination.ready
    return found
