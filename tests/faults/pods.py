"""One node's pods, what Consul should hold of them, and what else the node's Consul agent holds."""

from dataclasses import dataclass, replace
from random import Random
from typing import Iterator, Sequence

from lab import Json, Namespace
from lab.network import pod_address

from .catalog import View, agent_view, servers_view
from .history import State
from .record import Record
from .servers import ConsulServers
from .site import Member

# Mesh and plain pods in one namespace, and so few in another that its watch of Services comes and
# goes.
MESH, PLAIN, RARE = "web", "api", "batch"
STEADY = (MESH, MESH, PLAIN)
CHURNING = (MESH, MESH, MESH, MESH, PLAIN, PLAIN, RARE)


def create_services(main: Namespace, other: Namespace) -> None:
    main.service(MESH)
    main.service(PLAIN, sync=True)
    other.service(RARE)


@dataclass
class Pod:
    ns: Namespace
    app: str
    name: str
    state: State = State()
    tag: str = ""

    @property
    def ids(self) -> list[str]:
        if self.app == PLAIN:
            return [f"{self.ns}_{self.name}_{self.app}"]
        return [f"{self.name}-{self.app}", f"{self.name}-{self.app}-sidecar-proxy"]


class Pods:
    def __init__(self, node: Member, servers: ConsulServers, main: Namespace, other: Namespace,
                 rng: Random, record: Record) -> None:
        self._node, self._servers, self._rng, self._record = node, servers, rng, record
        self._history = node.history
        self._namespaces = (main.name, other.name)
        self._serial = 0
        self._pods = [Pod(other if app == RARE else main, app, self._new_name(app))
                      for app in (*STEADY, *CHURNING)]
        for pod in self._pods:
            self._create(pod, ready=True)
        self._beacon = self._pods[0]
        self._foreign: Json = {}

    def _new_name(self, app: str) -> str:
        self._serial += 1
        return f"{app}-{self._node.name}-{self._serial}"

    def _become(self, pod: Pod, state: State) -> None:
        pod.state = state
        self._history.add(pod.ids, state)

    def _create(self, pod: Pod, ready: bool) -> None:
        self._become(pod, State(pod_address(), ready))
        pod.tag = ""
        pod.ns.pod(pod.name, self._node.name, app=pod.app, mesh=pod.app != PLAIN, ready=ready,
                   ip=pod.state.ip)

    def _delete(self, pod: Pod) -> None:
        self._become(pod, State())
        pod.ns.delete("Pod", pod.name)

    def _retag(self, pod: Pod) -> None:
        pod.tag = self._new_name("tag")
        pod.ns.annotate("Pod", pod.name, {"~/service-tags": pod.tag})

    def churn(self) -> None:
        pod = self._rng.choice(self._pods[len(STEADY):])
        state = pod.state
        change = self._rng.choices(("flip", "terminate", "delete", "replace", "relabel", "retag"),
                                   (8, 2, 1, 2, 1, 1))[0]
        if not state.ip:
            pod.name = self._new_name(pod.app)
            self._create(pod, self._rng.random() < 0.7)
        elif state.terminating or change == "delete":
            self._delete(pod)
        elif not state.selected or change == "relabel":
            self._become(pod, replace(state, selected=not state.selected))
            pod.ns.label("Pod", pod.name, {"app": pod.app if pod.state.selected else "none"})
        elif change == "replace":  # as a StatefulSet does
            self._delete(pod)
            self._create(pod, True)
        elif change == "terminate":
            self._become(pod, replace(state, terminating=True))
            pod.ns.terminate(pod.name)
        elif change == "retag" and pod.app != PLAIN:
            self._retag(pod)
        else:
            self._become(pod, replace(state, ready=not state.ready))
            pod.ns.set_ready(pod.name, pod.state.ready)
        self._record.counts["pod changes"] += 1

    def prod(self) -> None:
        """A watch keeps its order, so an agent that has seen this has seen all earlier changes."""
        self._retag(self._beacon)

    def _differences(self, pod: Pod, services: Json, health: dict[str, str]) -> Iterator[str]:
        state = pod.state
        # One that began to terminate before it was registered never is, and its tags may be old.
        for instance in pod.ids:
            found = services.get(instance)
            if not found and not state.terminating:
                yield f"{instance} is missing"
            elif found and found["Address"] != state.ip:
                yield f"{instance} has the address of a former pod"
            elif found and pod.tag and pod.tag not in found["Tags"] and not state.terminating:
                yield f"{instance} lacks the tag {pod.tag}"
        if pod.ids[0] in services and health.get(pod.ids[0]) != state.health:
            yield f"{pod.ids[0]} is not {state.health}"

    def _wrongs(self, view: View) -> Iterator[str]:
        if not view.alive:
            yield f"{self._node.name} is not alive"
        live = [pod for pod in self._pods if pod.state.live]
        for pod in live:
            yield from self._differences(pod, view.services, view.health)
        wanted = {instance for pod in live for instance in pod.ids}
        for instance in sorted(view.services.keys() - wanted - set(self._foreign_ids)):
            meta = view.services[instance]["Meta"]
            if meta.get("k8s-namespace", meta.get("external-k8s-ns")) in self._namespaces:
                yield f"{instance} is still there"

    def lagging(self) -> Iterator[str]:
        yield from self._wrongs(agent_view(self._node.consul))
        for each in self._wrongs(servers_view(self._servers.leader(), self._node.name)):
            yield f"in the catalog, {each}"

    def checkpoint(self) -> None:
        self._history.checkpoint()
        if not self._foreign or self._node.wiped:
            self._plant_foreign()
        elif (now := self._read_foreign()) != self._foreign:
            self._record.violate("foreign", f"{self._node.name} had {self._foreign}, and has {now}")
            self._plant_foreign()

    @property
    def _foreign_ids(self) -> Sequence[str]:
        return ["vm-database", f"gone-{self._node.name}-{MESH}"]

    def _plant_foreign(self) -> None:
        """A VM's service, one that looks like a gone pod's, and an operator's maintenance mode."""
        consul = self._node.consul
        machine, lookalike = self._foreign_ids
        consul.register({"ID": machine, "Name": "database", "Port": 5432, "Tags": ["k8s"],
                         "Check": {"TTL": "100h", "CheckID": machine}})
        consul.put(f"/v1/agent/check/pass/{machine}")  # An inline status is lost in a restart.
        consul.register({"ID": lookalike, "Name": MESH, "Address": "10.244.0.1", "Meta": {
            "pod-name": f"gone-{self._node.name}", "k8s-namespace": self._beacon.ns.name}})
        # The beacon is registered again in every round.
        consul.put(f"/v1/agent/service/maintenance/{self._beacon.ids[0]}", enable="true")
        self._foreign = self._read_foreign()
        self._node.wiped = False

    def _read_foreign(self) -> Json:
        services, checks = self._node.consul.services(), self._node.consul.checks()
        return {"services": [[services.get(each, {}).get(key) for key in ("Port", "Tags", "Meta")]
                             for each in self._foreign_ids],
                "checks": {key: check["Status"] for key, check in checks.items()
                           if check["ServiceID"] in self._foreign_ids or "maintenance" in key}}
