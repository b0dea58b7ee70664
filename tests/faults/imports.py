"""One Service that is filled from Consul, whose VMs come, go and change their health."""

from random import Random
from typing import Iterator

from lab import manifests

from .record import Record
from .site import Site

NAME = "mainframe"
STEADY = "10.9.0.1"


class Import:
    """The VM at STEADY never changes, so no version of the slices may ever lack it."""

    def __init__(self, site: Site, rng: Random, record: Record) -> None:
        self._consul, self._record = site.consul, record
        self._rng = Random(rng.random())  # Whether Consul has a leader is not fixed by the seed.
        self._ns = site.lab.namespace(annotations={"meshlet.io/consul-imports": NAME})
        self._ns.create(manifests.service(NAME, selector={}, clusterIP="None",
                                          annotations={"meshlet.io/import": NAME}))
        self._ready: dict[str, bool] = {}
        self._uid = ""
        self._put(STEADY, True)

    def _put(self, address: str, ready: bool) -> None:
        self._consul.call("PUT", "/v1/catalog/register", {
            "Node": f"vm-{address}", "Address": address,
            "Service": {"ID": NAME, "Service": NAME, "Port": 23},
            "Check": {"CheckID": "up", "Name": "up", "ServiceID": NAME,
                      "Status": "passing" if ready else "critical"}})
        self._ready[address] = ready

    def churn(self) -> None:
        if self._consul.has_quorum and self._consul.find_leader():
            self.prod()
            self._record.counts["import changes"] += 1

    def prod(self) -> None:
        address = f"10.9.0.{self._rng.randint(2, 6)}"
        if address in self._ready and self._rng.random() < 0.3:
            self._consul.call("PUT", "/v1/catalog/deregister", {"Node": f"vm-{address}"})
            del self._ready[address]
        else:
            self._put(address, not self._ready.get(address))

    def _served(self) -> dict[str, bool]:
        """A slice that was emptied would have been deleted, and its successor has another UID."""
        found = self._ns.list("EndpointSlice", labelSelector=(
            "endpointslice.kubernetes.io/managed-by=meshlet.io"))
        served = {endpoint["addresses"][0]: endpoint["conditions"]["ready"]
                  for each in found for endpoint in each["endpoints"]}
        uid = " ".join(each["metadata"]["uid"] for each in found)
        if self._uid and (uid != self._uid or not served.get(STEADY)):
            self._record.violate("import", f"the slices {uid!r}, once {self._uid}, have {served}")
        self._uid = uid
        return served

    def lagging(self) -> Iterator[str]:
        if (served := self._served()) != self._ready:
            yield f"the import has {served}, not {self._ready}"

    def checkpoint(self) -> None:
        self._served()
