"""One HTTPRoute and one NodeProfile, so that these two leased jobs meet the faults too."""

from random import Random
from typing import Iterator

from gateway_api import Mesh, Request, backend, on_service, our_parents, route, rule
from lab import Namespace
from profiles import TAGS, setting

from .record import Record
from .site import Site

FOREIGN_ENTRY = "/v1/config/service-defaults/database"


class Route:
    def __init__(self, site: Site, ns: Namespace, rng: Random, record: Record) -> None:
        self._consul, self._ns, self._rng, self._record = site.consul, ns, rng, record
        for name in ("cart", "cart-v2"):
            ns.service(name, clusterIP="None")
        self._consul.call("PUT", "/v1/config",
                          {"Kind": "service-defaults", "Name": "database", "Protocol": "tcp"})
        self._foreign = self._consul.call("GET", FOREIGN_ENTRY)
        self._weight = 50
        self.prod()

    def churn(self) -> None:
        self.prod()
        self._record.counts["route changes"] += 1

    def prod(self) -> None:
        self._weight = self._rng.choice([each for each in range(1, 100) if each != self._weight])
        self._ns.apply(route("cart", on_service("cart"), rule(
            "/", backend("cart", 100 - self._weight), backend("cart-v2", self._weight))))

    def lagging(self) -> Iterator[str]:
        shares = Mesh(self._consul.leader()).call("cart", Request()).shares
        if shares != {"cart": 100 - self._weight, "cart-v2": self._weight}:
            yield f"the route's shares are {shares}, not {self._weight} for cart-v2"
        item = self._ns.get("HTTPRoute", "cart")
        said = {(each["status"], each["observedGeneration"])
                for parent in our_parents(item) for each in parent["conditions"]}
        if said != {("True", item["metadata"]["generation"])}:
            yield f"the route's status is {item.get('status')}"

    def checkpoint(self) -> None:
        """The entry's ModifyIndex would also show a change that was undone."""
        now = self._consul.call("GET", FOREIGN_ENTRY)
        if now != self._foreign:
            self._record.violate("foreign", f"{self._foreign} has become {now}")
        self._foreign = now


class Profile:
    """It sets a tag, so each change has every instance registered again."""

    def __init__(self, site: Site, record: Record) -> None:
        self._site, self._record = site, record
        self._serial = 0
        self.prod()

    @property
    def _tag(self) -> str:
        return f"profile-{self._serial}"

    def churn(self) -> None:
        self.prod()
        self._record.counts["profile changes"] += 1

    def prod(self) -> None:
        self._serial += 1
        self._site.lab.kube.apply({"kind": "NodeProfile", "metadata": {"name": "tags"}, "spec": {
            "nodeSelector": "pool=main", "settings": {TAGS: self._tag}}})

    def lagging(self) -> Iterator[str]:
        for node in self._site.nodes:
            if setting(node.agent)[0] != self._tag:
                yield f"{node.name} has not applied {self._tag}"
        profile = self._site.lab.kube.get("NodeProfile", "tags")
        status = profile.get("status", {})
        if (status.get("observedGeneration"), status.get("applied")) != (
                profile["metadata"]["generation"], len(self._site.nodes)):
            yield f"the profile's status is {status}"

    def checkpoint(self) -> None:
        pass
