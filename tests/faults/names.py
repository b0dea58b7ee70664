"""Two namespaces that keep starting to use one new Consul name at the same moment."""

from dataclasses import dataclass
from random import Random
from typing import Iterator

from lab import Json, Namespace
from lab.network import pod_address

from .history import State
from .record import Record
from .site import Member, Site

NAMESPACES = ("rival-1", "rival-2")
PREFIX = "prize-"


@dataclass
class Rival:
    """A Service with one mesh pod."""

    ns: Namespace
    node: Member
    name: str
    uid: str = ""

    @property
    def pod(self) -> str:
        return f"{self.ns}-pod-{self.name}"

    def become(self, state: State) -> None:
        instance = f"{self.pod}-{self.name}"
        self.node.history.add([instance, f"{instance}-sidecar-proxy"], state)


class Names:
    def __init__(self, site: Site, rng: Random, record: Record) -> None:
        self._site, self._record = site, record
        self._rng = Random(rng.random())  # Who wins is not fixed by the seed.
        self._namespaces = [site.lab.namespace(name) for name in NAMESPACES]
        self._serial = 0
        self._rivals: list[Rival] = []
        self._winner = ""  # The namespace that a checkpoint found with the name.
        self._registered: dict[str, set[str]] = {}  # Namespaces by name, while both Services exist.
        for node in site.nodes:
            node.history.on_register = self._judge
        self.prod()

    @property
    def _name(self) -> str:
        return f"{PREFIX}{self._serial}"

    def _judge(self, sent: Json) -> None:
        if (users := self._registered.get(sent["Name"])) is not None:
            users.add(sent["Meta"]["k8s-namespace"])
            if len(users) > 1:
                self._record.violate("names", f"both namespaces registered {sent['Name']}")

    def _leave(self, rival: Rival) -> None:
        self._registered.clear()
        self._rivals.remove(rival)
        rival.become(State())
        rival.ns.delete("Pod", rival.pod)
        rival.ns.delete("Service", rival.name)

    def _start_contest(self) -> None:
        for rival in list(self._rivals):
            self._leave(rival)
        self._serial += 1
        self._winner = ""
        self._registered[self._name] = set()
        self._rivals = [Rival(ns, self._rng.choice(self._site.nodes), self._name)
                        for ns in self._namespaces]
        for rival in self._rivals:
            rival.uid = rival.ns.service(rival.name, clusterIP="None")["metadata"]["uid"]
        for rival in self._rivals:
            rival.become(state := State(pod_address(), ready=True))
            rival.ns.pod(rival.pod, rival.node.name, app=rival.name, mesh=True, ip=state.ip)
        self._record.counts["names contested"] += 1

    def churn(self) -> None:
        """The winner gives the name up to the loser, or both go on to another."""
        if self._winner and len(self._rivals) == 2:
            self._leave(next(each for each in self._rivals if each.ns.name == self._winner))
            self._record.counts["names given up"] += 1
        else:
            self._start_contest()

    def prod(self) -> None:
        self._start_contest()

    def _users(self, name: str) -> list[str]:
        return [each["ServiceMeta"]["k8s-namespace"]
                for each in self._site.consul.call("GET", f"/v1/catalog/service/{name}")]

    def lagging(self) -> Iterator[str]:
        for name in self._site.consul.call("GET", "/v1/catalog/services"):
            if name.startswith(PREFIX) and name.removesuffix("-sidecar-proxy") != self._name:
                yield f"the catalog still has {name}"
        if len(self._rivals) == 2:
            yield from self.unsettled()
        elif self._winner in self._users(self._name):
            yield f"{self._winner} still uses {self._name}"

    def unsettled(self) -> Iterator[str]:
        """A loser that is left alone gets the name only when it next looks, on a timer."""
        record = self._site.lab.kube.find("ConsulName", self._name) or {"spec": {"holders": []}}
        uids = {each["uid"] for each in
                record["spec"]["holders"] + record.get("status", {}).get("joined", [])}
        holders = [each.ns.name for each in self._rivals if each.uid in uids]
        if len(holders) != 1 or self._users(self._name) != holders:
            yield f"{self._name} is held by {holders}, and used by {self._users(self._name)}"
        for rival in self._rivals:
            told = any(each["reason"] == "NameConflict" and each["object"].endswith(rival.pod)
                       for each in rival.node.agent.problems())
            if told == (rival.ns.name in holders):
                yield f"{rival.pod} {'has' if told else 'lacks'} the problem NameConflict"

    def checkpoint(self) -> None:
        self._winner = "".join(self._users(self._name))

    def unswept(self) -> list[str]:
        """The records of names that nobody uses any more."""
        names = (each["spec"]["name"] for each in self._site.lab.kube.list("ConsulName"))
        return [name for name in names if name.startswith(PREFIX) and name != self._name]
