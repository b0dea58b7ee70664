"""A canary in Consul, whose TrafficIntent the campaign writes in the plugin's place."""

import socket
import threading
from random import Random
from typing import Iterator

from gateway_api import PodMesh, Request
from lab import Namespace
from lab.argo import CANARY, STABLE
from rollouts import Plugged

from .history import State
from .record import Record
from .site import Site

NAME = "checkout"


def _answer_checks(sidecar: socket.socket) -> None:
    while True:
        sidecar.accept()[0].close()


class Intent:
    def __init__(self, site: Site, ns: Namespace, rng: Random, record: Record) -> None:
        self._consul, self._ns, self._rng, self._record = site.consul, ns, rng, record
        self._consul.call("PUT", "/v1/config",
                          {"Kind": "service-defaults", "Name": NAME, "Protocol": "http"})
        ns.service(NAME)
        self._canary = Plugged(ns, NAME, istio=False, service=NAME)
        self._pods = []
        for node, revision in zip(site.nodes[1:], (STABLE, CANARY)):
            pod = self._canary.mesh_pod(node.name, revision, NAME)
            node.history.add([f"{pod}-{NAME}", f"{pod}-{NAME}-sidecar-proxy"],
                             State(ns.get("Pod", pod)["status"]["podIP"], ready=True))
            self._pods.append(pod)
        for sidecar in self._canary.sidecars:
            threading.Thread(target=_answer_checks, args=(sidecar,), daemon=True).start()
        self._canary.step(0)
        self._weight = 0
        self.prod()

    def churn(self) -> None:
        self.prod()
        self._record.counts["intent changes"] += 1

    def prod(self) -> None:
        self._weight = self._rng.choice([each for each in range(1, 100) if each != self._weight])
        self._canary.intend(self._weight)

    def lagging(self) -> Iterator[str]:
        """Argo goes on at Applied, so the split must be in force by then."""
        intent = self._ns.get("TrafficIntent", NAME)
        status = intent.get("status", {})
        applied = (status.get("observedGeneration") == intent["metadata"]["generation"]
                   and [each["status"] for each in status["conditions"]] == ["True"])
        if not applied:
            yield f"the intent's status is {status}"
        leader = self._consul.leader()
        splits = [each.get("Weight", 0) for node in
                  leader.get(f"/v1/discovery-chain/{NAME}")["Chain"]["Nodes"].values()
                  for each in node.get("Splits") or []]
        wanted = [100 - self._weight, self._weight]
        if applied and splits != wanted:
            self._record.violate("intent", f"{wanted} is Applied, but Consul splits by {splits}")
        shares = PodMesh(leader).call(NAME, Request()).shares if splits == wanted else splits
        if shares != dict(zip(self._pods, wanted)):
            yield f"the canary's shares are {shares}, not {wanted}"

    def checkpoint(self) -> None:
        pass
