"""Pods that come and go, and a client of the catalog that holds it to those that live."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from lab import Consul, Namespace, manifests, wait_for

from .nodes import Node

SERVICES = ("web", "api")


class Churn:
    """Replaces the oldest pod with a new one, as a rolling update does, until it is closed.

    A pod lives from when the catalog first shows its instance and its proxy passing, until it is
    told to end. `faults` has each time that the catalog showed a live pod otherwise.
    """

    def __init__(self, ns: Namespace, nodes: Sequence[Node], server: Consul) -> None:
        self.ns, self.nodes, self.server = ns, nodes, server
        self.faults: list[str] = []
        self.replaced = 0
        self.live: list[str] = []
        self._serial = itertools.count()
        self._lock = threading.Lock()
        self._stop = threading.Event()
        for name in SERVICES:
            ns.service(name)
        first = [self.add() for _ in range(4 * len(nodes))]
        for pod in first:
            self._admit(pod)
        self.lasting = first[:2 * len(nodes)]
        self._pool = ThreadPoolExecutor(2)
        self._tasks = [self._pool.submit(each) for each in (self._replace, self._observe)]

    def add(self) -> str:
        """Creates a pod, which does not live until it is admitted."""
        number = next(self._serial)
        app, node = SERVICES[number // len(self.nodes) % 2], self.nodes[number % len(self.nodes)]
        name = f"{app}-{number}"
        pod = manifests.pod(name, node.name, app=app, annotations={
            "~/connect-inject": "true", "~/connect-service-upstreams": "db:5432"})
        # The webhook is away while its only replica restarts.
        wait_for(lambda: self.ns.create({**pod, "status": node.running()}), "the webhook", 60)
        return name

    def _admit(self, pod: str) -> None:
        wait_for(lambda: self.shown().get(pod) == "passing" * 3, f"{pod} to pass", 90)
        with self._lock:
            self.live.append(pod)

    def shown(self, checks: list[dict[str, str]] | None = None) -> dict[str, str]:
        """By pod, the statuses of its three checks, joined."""
        found: dict[str, str] = {}
        for each in self.server.get("/v1/health/state/any") if checks is None else checks:
            if pod := "-".join(each["ServiceID"].split("-")[:2]):
                found[pod] = found.get(pod, "") + each["Status"]
        return found

    def _replace(self) -> None:
        while not self._stop.is_set():
            batch = [self.add() for _ in self.nodes]
            for pod in batch:
                self._admit(pod)
                with self._lock:
                    old = self.live.pop(len(self.lasting))
                self.ns.terminate(old)
                self.ns.delete("Pod", old)
                self.replaced += 1

    def _observe(self) -> None:
        index = "0"
        while not self._stop.is_set():
            with self._lock:
                before = set(self.live)
            reply = self.server.client.request("GET", "/v1/health/state/any", None,
                                               {"index": index, "wait": "200ms"})
            index, shown = reply.headers["X-Consul-Index"], self.shown(json.loads(reply.text))
            with self._lock:
                self.faults += [f"{pod}: {shown.get(pod)}" for pod in before.intersection(self.live)
                                if shown.get(pod) != "passing" * 3]

    def wait_replaced(self, more: int) -> None:
        """Waits for that many more replacements, which only a working controller allows."""
        def done() -> bool:
            for task in self._tasks:
                assert not task.done() or task.result()
            return self.replaced >= wanted

        wanted = self.replaced + more
        wait_for(done, f"{more} more pods to be replaced", 120)

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown()
        for task in self._tasks:
            task.result()
