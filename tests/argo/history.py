"""What happened in one namespace: every version of its objects, cut down to what routing needs."""

import json
import threading
import time
from dataclasses import dataclass
from typing import Any, Iterable

from lab import Json, Kube
from lab.watch import Watch

ISTIO_KINDS = ("VirtualService", "DestinationRule")
KINDS = ("Rollout", "ReplicaSet", "Service", *ISTIO_KINDS)
# The kind of an event that gives Consul's routing; see chain.py.
CHAIN = "DiscoveryChain"
# The kind of an event that is the test's own remark.
NOTE = "Note"
# Who wrote. PODS is the ReplicaSet controller, reporting that pods came or went.
USER, ARGO, MESHLET, PODS = "user", "argo", "meshlet", "pods"

_STATUS = ("observedGeneration", "workloadObservedGeneration", "stableRS", "currentPodHash",
           "currentStepIndex", "abort", "promoteFull", "canary", "restartedAt")
_ANNOTATIONS = ("meshlet.io/", "argo-rollouts.argoproj.io/managed-by-rollouts",
                "rollout.argoproj.io/workload-generation")


@dataclass
class Event:
    """`item` is the object after the event, or None if it was deleted."""

    version: int
    time: float
    kind: str
    name: str
    item: Json | None
    writer: str = ""


class World:
    """The objects at one moment."""

    def __init__(self, objects: dict[tuple[str, str], Json] | None = None) -> None:
        self.objects = objects or {}

    def after(self, event: Event) -> "World":
        objects = dict(self.objects)
        if event.item is None:
            objects.pop((event.kind, event.name), None)
        elif event.kind != NOTE:
            objects[event.kind, event.name] = event.item
        return World(objects)

    def find(self, kind: str, name: str) -> Json | None:
        return self.objects.get((kind, name))

    def all(self, kind: str) -> list[Json]:
        return [item for (each, _), item in self.objects.items() if each == kind]

    @property
    def rollout(self) -> Json:
        """A namespace has one Rollout at most."""
        return next(iter(self.all("Rollout")), {"spec": {}, "status": {}})


def _only(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key) or item.get(key) == 0}


def essence(kind: str, item: Json) -> Json:
    """The object without times, identities and whatever else no router reads."""
    meta, spec, status = item["metadata"], item["spec"], item.get("status", {})
    kept: Json = {"metadata": _only(meta, "name", "labels"), "spec": spec}
    annotations = {key: value for key, value in meta.get("annotations", {}).items()
                   if key.startswith(_ANNOTATIONS)}
    if annotations and kind not in ("ReplicaSet", "Service"):
        kept["metadata"]["annotations"] = annotations
    if kind == "Rollout":
        kept["metadata"]["generation"] = meta["generation"]
        kept["status"] = _only(status, *_STATUS)
        if status.get("pauseConditions"):
            kept["status"]["controllerPause"] = True
        if invalid := [_only(each, "type", "status", "reason", "message")
                       for each in status.get("conditions", []) if each["type"] == "InvalidSpec"]:
            kept["status"]["conditions"] = invalid
    elif kind == "ReplicaSet":
        kept["metadata"]["ownerReferences"] = [_only(each, "kind", "name")
                                               for each in meta.get("ownerReferences", [])]
        kept["spec"] = {"replicas": spec["replicas"],
                        "image": spec["template"]["spec"]["containers"][0]["image"]}
        kept["status"] = {"availableReplicas": status.get("availableReplicas", 0)}
    elif kind == "Service":
        kept["spec"] = _only(spec, "selector")
    return kept


def difference(old: Json, new: Json) -> Json:
    """The JSON merge patch from one to the other."""
    patch: dict[str, Any] = {key: None for key in old if key not in new}
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := difference(old[key], value):
                patch[key] = inner
        elif key not in old or old[key] != value:
            patch[key] = value
    return patch


class History:
    """Filled by the Recorder's threads. `world` is the latest state."""

    def __init__(self) -> None:
        self.world = World()
        self.changed_at = time.monotonic()
        self._events: list[Event] = []
        self._seen: set[int] = set()
        self._lock = threading.Lock()

    def add(self, kind: str, item: Json, deleted: bool = False) -> None:
        meta = item["metadata"]
        event = Event(int(meta["resourceVersion"]), time.monotonic(), kind, meta["name"],
                      None if deleted else essence(kind, item))
        self.append(event)
        self._seen.add(event.version)

    def append(self, event: Event) -> None:
        with self._lock:
            if event.item != self.world.find(event.kind, event.name):
                self._events.append(event)
                self.world, self.changed_at = self.world.after(event), event.time

    def has_seen(self, versions: Iterable[int]) -> bool:
        return self._seen.issuperset(versions)

    def note(self, name: str, **facts: object) -> None:
        """Places a remark after all that has been seen so far."""
        with self._lock:
            version = max((each.version for each in self._events), default=0)
            self._events.append(Event(version, time.monotonic(), NOTE, name, facts, USER))

    def events(self) -> list[Event]:
        """In the order of their commits: one etcd numbers the versions of all kinds."""
        with self._lock:
            return sorted(self._events, key=lambda each: each.version)


class Recorder:
    """One watch of each kind, which feeds the histories of all namespaces."""

    def __init__(self, kube: Kube) -> None:
        self._histories: dict[str, History] = {}
        self._lists = 0
        self._watches = [self._watch(kube, kind) for kind in KINDS]

    def _watch(self, kube: Kube, kind: str) -> Watch:
        def listed(_: list[Json]) -> None:
            self._lists += 1

        def changed(event: Json) -> None:
            if history := self._histories.get(event["object"]["metadata"]["namespace"]):
                history.add(kind, event["object"], event["type"] == "DELETED")

        return Watch(kube, kind, listed, changed)

    def follow(self, namespace: str) -> History:
        return self._histories.setdefault(namespace, History())

    def forget(self, namespace: str) -> None:
        del self._histories[namespace]

    def close(self) -> None:
        for watch in self._watches:
            watch.close()
        assert self._lists == len(KINDS), "a watch lost events"


def transcript(events: Iterable[Event]) -> list[str]:
    """One line for each event, with what it changed."""
    lines, world, start = [], World(), None
    for event in events:
        start = start or event.time
        old = world.find(event.kind, event.name) or {}
        change = "deleted" if event.item is None else json.dumps(difference(old, event.item))
        lines.append(f"{event.time - start:6.2f}s v{event.version} {event.writer:7} "
                     f"{event.kind}/{event.name} {change}")
        world = world.after(event)
    return lines
