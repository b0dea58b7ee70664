"""Where a client's requests would go, worked out from the objects as Istio or Consul would.

Nothing here knows Argo's steps or meshlet's rules.
"""

from dataclasses import dataclass

from lab import Json
from lab.argo import HASH_LABEL

from .history import CHAIN, World

STABLE, CANARY, ARM = "stable", "canary", "arm"
# The route of our manifests that the Rollout steers, and one that is another application's.
STEERED, FOREIGN = "main", "billing"
# Starts the names of Consul's routes.
IN_CONSUL = "consul/"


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


def _istio_routes(world: World) -> dict[str, list[Destination]]:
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


def consul_routes(world: World) -> dict[str, list[Json]]:
    return {IN_CONSUL + name: targets for chain in world.all(CHAIN)
            for name, targets in chain.items()}


def _consul_destination(world: World, target: Json) -> Destination:
    """Requests that fail over count as lost: no routing should rest on that."""
    selector = {HASH_LABEL: target["hash"]} if target["hash"] else {}
    return Destination(CANARY if target["subset"] == CANARY else STABLE, target["weight"],
                       pods(world, selector))


def routes(world: World) -> dict[str, list[Destination]]:
    """The destinations with weight, of each route that leads to the Rollout."""
    return _istio_routes(world) | {
        name: [_consul_destination(world, each) for each in targets if each["weight"]]
        for name, targets in consul_routes(world).items()}


def steered(route: str) -> str:
    """The steered route in the same mesh."""
    return IN_CONSUL + STEERED if route.startswith(IN_CONSUL) else STEERED


def weight(world: World, role: str = CANARY, route: str = STEERED) -> int:
    return sum(each.weight for each in routes(world).get(route, []) if each.role == role)


def canary_weights(world: World) -> list[int]:
    """One for each mesh."""
    return [weight(world, CANARY, name) for name in routes(world) if name == steered(name)]


def shares(destinations: list[Destination]) -> dict[Pods, float]:
    """The percentage of a route's requests that each ReplicaSet gets."""
    found: dict[Pods, float] = {}
    for destination in destinations:
        for each in destination.pods:
            found[each] = found.get(each, 0) + destination.weight * each.ready / destination.ready
    return found
