"""Consul's routing of one service, as its discovery chain gives it to every proxy."""

import json
import re
import threading
import time

from lab import Consul, Json, Kube
from lab.manifests import merge

from .history import CHAIN, Event, History
from .traffic import STEERED


def _targets(chain: Json, node_name: str, weight: int = 100) -> list[Json]:
    node = chain["Nodes"][node_name]
    if node["Type"] == "splitter":
        return [target for split in node["Splits"]
                for target in _targets(chain, split["NextNode"], split["Weight"])]
    target = chain["Targets"][node["Resolver"]["Target"]]
    subset, expression = target.get("ServiceSubset", ""), target["Subset"].get("Filter", "")
    found = re.search(r'Service\.Meta\["rollout-hash"\] == "(\w+)"', expression)
    assert expression or not subset, f"the subset {subset} has no filter"
    return [{"subset": subset.partition("-")[0], "weight": weight, "filter": expression,
             "hash": found[1] if found else ""}]


def routes(chain: Json) -> dict[str, list[Json]]:
    """The targets of each route. The last takes what no other matches."""
    start = chain["Nodes"][chain["StartNode"]]
    nodes = [each["NextNode"] for each in start.get("Routes") or []] or [chain["StartNode"]]
    names = [*(f"route-{index}" for index in range(len(nodes) - 1)), STEERED]
    return {name: _targets(chain, node) for name, node in zip(names, nodes)}


class ChainWatch:
    """Adds each change to a history, with how many passing proxies Consul finds by each filter.

    Consul's changes have no resourceVersion. Each is placed after all that Kubernetes had stored
    when it was seen, which is a little late.
    """

    def __init__(self, consul: Consul, service: str, kube: Kube, history: History) -> None:
        self._consul, self._service, self._kube, self._history = consul, service, kube, history
        self._index, self._routes = "0", dict[str, list[Json]]()
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._look()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                self._look()
        except Exception as error:
            self._failure = error

    def _look(self) -> None:
        reply = self._consul.client.request("GET", f"/v1/discovery-chain/{self._service}",
                                            query={"index": self._index, "wait": "1s"})
        assert reply.status == 200, reply.text
        self._index = reply.headers["X-Consul-Index"]
        if (found := routes(json.loads(reply.text)["Chain"])) == self._routes:
            return
        self._routes = found
        listed = self._kube.client.call("GET", self._kube.path("Node"), query={"limit": 1})
        self._history.append(Event(
            int(listed["metadata"]["resourceVersion"]), time.monotonic(), CHAIN, self._service,
            {name: [self._counted(each) for each in targets] for name, targets in found.items()}))

    def _counted(self, target: Json) -> Json:
        """It names the checks that fail, so that a report shows why a count is low."""
        failing = [[check["Name"] for check in each["Checks"] if check["Status"] != "passing"]
                   for each in self._consul.get(f"/v1/health/connect/{self._service}",
                                                filter=target["filter"])]
        return merge(target, {"filter": None, "passing": failing.count([]),
                              "failing": [each for each in failing if each] or None})
