"""A stand-in for the scheduler and the kubelets of some nodes.

Pods run no program. While one lives, each of its TCP ports answers a connection with the pod's
name and a newline. One thread owns all state; the watch and the test hand it work.
"""

import contextlib
import queue
import selectors
import socket
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Callable, Literal, Sequence

from .kube import AT_ONCE, Kube, ignoring
from .manifests import condition
from .network import pod_address
from .watch import Watch
from .web import HttpError, Json

Chooser = Callable[[Json], bool]
Effect = Literal["hold", "fail", "hang"]
STRATEGIC_PATCH = {"Content-Type": "application/strategic-merge-patch+json"}
RETRY = 0.2


def named(*names: str) -> Chooser:
    return lambda pod: pod["metadata"]["name"] in names


def running_image(image: str, namespace: object = None) -> Chooser:
    return lambda pod: (pod["spec"]["containers"][0]["image"] == image and
                        (namespace is None or pod["metadata"]["namespace"] == str(namespace)))


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


@dataclass(eq=False)
class Rule:
    """Applies to the chosen pods, present and future, until release() or the end of a `with`."""

    effect: Effect
    chooses: Chooser
    release: Callable[[], None] = field(init=False)

    def __enter__(self) -> "Rule":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


@dataclass
class _Pod:
    latest: Json
    node: str = ""
    address: str = ""
    starts_at: float | None = None
    ends_at: float | None = None
    listeners: list[socket.socket] = field(default_factory=list)


class Kubelet:
    """Runs the pods of `nodes`, and spreads each owner's unbound pods evenly over them.

    A pod starts `startup` seconds after it is bound. A deleted one serves for `shutdown` seconds
    more, as with a preStop hook.
    """

    def __init__(self, kube: Kube, nodes: Sequence[str], startup: float = 0,
                 shutdown: float = 0) -> None:
        self.nodes, self.startup, self.shutdown = list(nodes), startup, shutdown
        self._kube = kube
        self._pods: dict[str, _Pod] = {}  # by UID
        self._due: dict[str, float] = {}
        self._rules: list[Rule] = []
        self._work: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._server = _Server()
        self._failure: Exception | None = None
        self._watch = Watch(kube, "Pod", lambda pods: self._work.put(lambda: self._listed(pods)),
                            lambda event: self._work.put(lambda: self._changed(event)))
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def hold(self, chooses: Chooser) -> Rule:
        """These pods do not start, as while an image is pulled. Started ones are not affected."""
        return self._add(Rule("hold", chooses))

    def fail(self, chooses: Chooser) -> Rule:
        """These pods refuse connections and are not ready."""
        return self._add(Rule("fail", chooses))

    def hang(self, chooses: Chooser) -> Rule:
        """These pods refuse connections, but their status does not say so."""
        return self._add(Rule("hang", chooses))

    def serving(self) -> dict[str, str]:
        """The name of the pod at each address that accepts connections now."""
        found: dict[str, str] = {}
        self._call(lambda: found.update({pod.address: pod.latest["metadata"]["name"]
                                         for pod in self._pods.values() if pod.listeners}))
        return found

    def close(self) -> None:
        """Stops serving, and raises the first unexpected error that it met."""
        self._watch.close()
        self._work.put(None)
        self._thread.join()
        self._server.close()
        if self._failure:
            raise self._failure

    def _call(self, action: Callable[[], object]) -> None:
        done: Future[object] = Future()
        self._work.put(lambda: done.set_result(action()))
        done.result(timeout=120)

    def _add(self, rule: Rule) -> Rule:
        def apply(present: bool) -> None:
            self._rules = [each for each in self._rules if each is not rule] + [rule] * present
            for uid in [uid for uid, pod in self._pods.items() if rule.chooses(pod.latest)]:
                self._try_sync(uid)

        rule.release = lambda: self._call(lambda: apply(False))
        self._call(lambda: apply(True))
        return rule

    def _run(self) -> None:
        while True:
            soonest = min(self._due, key=self._due.__getitem__, default=None)
            wait = None if soonest is None else max(0, self._due[soonest] - time.monotonic())
            try:
                try:
                    if (action := self._work.get(timeout=wait)) is None:
                        return
                    action()
                except queue.Empty:
                    assert soonest
                    self._try_sync(soonest)
            except Exception as error:
                self._failure = self._failure or error

    def _listed(self, pods: list[Json]) -> None:
        for uid in self._pods.keys() - {pod["metadata"]["uid"] for pod in pods}:
            self._forget(uid)
        for pod in pods:
            self._changed({"type": "MODIFIED", "object": pod})

    def _changed(self, event: Json) -> None:
        item = event["object"]
        uid, node = item["metadata"]["uid"], item["spec"].get("nodeName", "")
        if event["type"] == "DELETED" or (node and node not in self.nodes):
            self._forget(uid)
            return
        pod = self._pods.setdefault(uid, _Pod(item))
        # The reply to our own write can be ahead of the watch.
        if _version(item) >= _version(pod.latest):
            pod.latest, pod.node = item, node or pod.node
            self._due[uid] = time.monotonic()

    def _forget(self, uid: str) -> None:
        self._due.pop(uid, None)
        if pod := self._pods.pop(uid, None):
            self._serve(pod, False)

    def _try_sync(self, uid: str) -> None:
        self._due.pop(uid, None)
        try:
            with ignoring(404, 409):  # It has gone or changed, and the watch will say so.
                if again := self._sync(self._pods[uid]):
                    self._due[uid] = again
        except (OSError, HttpError) as error:
            if isinstance(error, HttpError) and error.status in (400, 422):
                raise
            self._due[uid] = time.monotonic() + RETRY

    def _sync(self, pod: _Pod) -> float | None:
        """Takes the pod's next step. Returns when to look again, if time alone calls for it."""
        meta, now = pod.latest["metadata"], time.monotonic()
        path = self._kube.path("Pod", meta["name"], meta["namespace"])
        effects = {rule.effect for rule in self._rules if rule.chooses(pod.latest)}

        if "deletionTimestamp" in meta:
            pod.ends_at = pod.ends_at or now + min(self.shutdown,
                                                   meta["deletionGracePeriodSeconds"])
            if now >= pod.ends_at or not pod.address:
                self._serve(pod, False)
                if meta["deletionGracePeriodSeconds"]:
                    self._kube.client.call("DELETE", path,
                                           {**AT_ONCE, "preconditions": {"uid": meta["uid"]}})
                return None
        elif not pod.node:
            self._bind(pod, path)
            return None
        elif not pod.address:
            pod.starts_at = pod.starts_at or now + self.startup
            if "hold" in effects:
                return None
            if now < pod.starts_at:
                return pod.starts_at
            pod.address = pod.latest["status"].get("podIP") or pod_address()

        self._serve(pod, not effects & {"fail", "hang"})
        if status := _status_change(pod, "fail" not in effects):
            pod.latest = self._kube.client.call(
                "PATCH", f"{path}/status", {"metadata": {"uid": meta["uid"]}, "status": status},
                headers=STRATEGIC_PATCH)
        return pod.ends_at

    def _bind(self, pod: _Pod, path: str) -> None:
        living = [each for each in self._pods.values() if each.ends_at is None]
        load = Counter(each.node for each in living)
        siblings = Counter(each.node for each in living if _owners(each) == _owners(pod))
        node = min(self.nodes, key=lambda name: (siblings[name], load[name]))
        self._kube.client.call("POST", f"{path}/binding", {
            "apiVersion": "v1", "kind": "Binding", "target": {"kind": "Node", "name": node},
            "metadata": {key: pod.latest["metadata"][key] for key in ("name", "uid")}})
        pod.node = node

    def _serve(self, pod: _Pod, alive: bool) -> None:
        if not alive:
            while pod.listeners:
                self._server.remove(pod.listeners.pop())
        elif not pod.listeners:
            ports = {port["containerPort"] for container in pod.latest["spec"]["containers"]
                     for port in container.get("ports", []) if port["protocol"] == "TCP"}
            pod.listeners = [self._server.add(pod.address, port, pod.latest["metadata"]["name"])
                             for port in ports]


def _owners(pod: _Pod) -> list[str]:
    return [each["uid"] for each in pod.latest["metadata"].get("ownerReferences", [])]


def _version(item: Json) -> int:
    return int(item["metadata"]["resourceVersion"])


def _status_change(pod: _Pod, containers_ready: bool) -> Json:
    """A patch that touches only the conditions that a kubelet owns; empty if all is right."""
    spec, status = pod.latest["spec"], pod.latest["status"]
    have = {each["type"]: each["status"] == "True" for each in status.get("conditions", [])}
    gates_open = all(have.get(gate["conditionType"]) for gate in spec.get("readinessGates", []))
    want = {"Initialized": True, "ContainersReady": containers_ready,
            "Ready": containers_ready and gates_open}
    changed = [{**condition(kind, true), "lastTransitionTime": _now()}
               for kind, true in want.items() if have.get(kind) != true]
    if not changed:
        return {}
    started = status.get("startTime") or _now()
    return {"phase": "Running", "startTime": started, "conditions": changed,
            "podIP": pod.address, "podIPs": [{"ip": pod.address}],
            "containerStatuses": [
                {"name": each["name"], "image": each["image"], "imageID": "", "restartCount": 0,
                 "ready": containers_ready, "started": True,
                 "state": {"running": {"startedAt": started}}} for each in spec["containers"]]}


class _Server:
    """Answers on all pods' ports from a thread of its own, so a slow API server delays nothing."""

    def __init__(self) -> None:
        self._selector = selectors.EpollSelector()
        self._lock = threading.Lock()
        self._stop, stopped = socket.socketpair()
        self._selector.register(stopped, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, address: str, port: int, name: str) -> socket.socket:
        listener = socket.create_server((address, port))
        listener.setblocking(False)
        with self._lock:
            self._selector.register(listener, selectors.EVENT_READ, f"{name}\n".encode())
        return listener

    def remove(self, listener: socket.socket) -> None:
        with self._lock:
            self._selector.unregister(listener)
            listener.close()

    def _run(self) -> None:
        while True:
            for key, _ in self._selector.select():
                if key.data is None:
                    return
                assert isinstance(key.fileobj, socket.socket)
                with self._lock, contextlib.suppress(OSError), key.fileobj.accept()[0] as client:
                    client.sendall(key.data)

    def close(self) -> None:
        self._stop.close()
        self._thread.join()
        for key in list(self._selector.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._selector.close()
