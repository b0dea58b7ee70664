"""A rolling update under each fault that parts Consul's catalog from Kubernetes, judged by DNS."""

import contextlib
import time
from dataclasses import dataclass
from typing import Callable, ContextManager, Iterator, Literal, Sequence

from lab import Json, Lab, manifests, wait_for
from lab.datacenter import Datacenter
from lab.watch import Watch

from .dns_client import DnsClient
from .record import Record, say

REPLICAS = 10
NODES = ("node-a", "node-b", "node-c")
VICTIM = NODES[0]
CHECK_INTERVAL = 5  # The default of sync.plain_check_interval.
RECOVERY = 180  # Seconds. Consul's agent may wait for its next full sync.
POLICY = """service_prefix "" { policy = "write" }
node_prefix "" { policy = "read" }
agent_prefix "" { policy = "read" }
"""


class Estate:
    """Two Consul servers and three nodes, with ACLs and TLS, under the real controllers."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.ns = lab.namespace("shop")
        self.datacenter = datacenter = Datacenter(lab, servers=2)
        datacenter.set_policy("meshlet", POLICY)
        self.api_link = lab.tcp_proxy(lab.cluster)
        self.agents = {}
        for node in NODES:
            client = datacenter.client(node)
            self.agents[node] = lab.agent(
                {**datacenter.settings(client, "meshlet"), "consul.check_ttl": "100000h"},
                node=lab.node(node), consul=client, allow=[""],
                api=self.api_link if node == VICTIM else None)
        self.kubelet = lab.kubelet(NODES, startup=1)
        lab.cluster.start_controllers("deployment", "replicaset")

    def set_check_ttl(self, ttl: str) -> None:
        for agent in self.agents.values():
            if agent.settings["consul.check_ttl"] != ttl:
                agent.settings["consul.check_ttl"] = ttl
                agent.restart()
            agent.wait_synced()


@contextlib.contextmanager
def _gossip_cut(estate: Estate, _: str) -> Iterator[None]:
    """An update is over sooner than the servers notice, so it starts only then."""
    datacenter = estate.datacenter
    with datacenter.gossip_cut(estate.agents[VICTIM].consul):
        wait_for(lambda: datacenter.server.get(
            f"/v1/health/node/{VICTIM}", filter="CheckID == serfHealth and Status == critical"),
            f"{VICTIM} to be held failed", RECOVERY)
        yield


@contextlib.contextmanager
def _client_wiped(estate: Estate, _: str) -> Iterator[None]:
    client = estate.agents[VICTIM].consul
    client.kill()
    client.wipe()
    yield
    client.start()


@contextlib.contextmanager
def _policy_narrowed(estate: Estate, service: str) -> Iterator[None]:
    estate.datacenter.set_policy("meshlet", POLICY + f'service "{service}" {{ policy = "deny" }}')
    yield
    estate.datacenter.set_policy("meshlet", POLICY)


@contextlib.contextmanager
def _meshlets_down(estate: Estate, _: str) -> Iterator[None]:
    for agent in estate.agents.values():
        agent.kill()
    yield
    for agent in estate.agents.values():
        agent.start()


@contextlib.contextmanager
def _api_cut(estate: Estate, _: str) -> Iterator[None]:
    estate.api_link.blackhole()
    yield
    estate.api_link.restore()


@contextlib.contextmanager
def _api_down(estate: Estate, _: str) -> Iterator[None]:
    estate.lab.cluster.apiserver.kill()
    yield
    estate.lab.cluster.start()


@dataclass(frozen=True)
class Outage:
    name: str
    inject: Callable[[Estate, str], ContextManager[None]]
    seconds: float = 20

    # Whose changes the servers do not take meanwhile, so that no check can help.
    unheard: Literal["nobody", "victim", "all"] = "nobody"
    check_ttl: str = "100000h"
    stops_kubernetes: bool = False


OUTAGES = (
    Outage("cut-gossip", _gossip_cut, 30, unheard="victim"),
    Outage("lose-quorum", lambda estate, _: estate.datacenter.out_of_quorum(), 30, unheard="all"),
    Outage("wipe-client", _client_wiped, 5, unheard="victim"),
    Outage("narrow-policy", _policy_narrowed, unheard="all"),
    Outage("stop-meshlets", _meshlets_down),
    Outage("cut-api", _api_cut, 50, check_ttl="30s"),
    Outage("stop-api", _api_down, 10, stops_kubernetes=True),
)


class PodLog:
    """Where each address was, and which running pods lost their readiness."""

    def __init__(self, lab: Lab) -> None:
        self.nodes: dict[str, str] = {}
        self.turned_unready: set[str] = set()
        self._ready: set[str] = set()
        self._watch = Watch(lab.kube, "Pod", self._see_all,
                            lambda event: self._see(event["object"]))

    def close(self) -> None:
        self._watch.close()

    def _see_all(self, pods: list[Json]) -> None:
        for pod in pods:
            self._see(pod)

    def _see(self, pod: Json) -> None:
        name, status = pod["metadata"]["name"], pod["status"]
        if "podIP" in status:
            self.nodes[status["podIP"]] = pod["spec"]["nodeName"]
        if any((each["type"], each["status"]) == ("Ready", "True")
               for each in status.get("conditions", [])):
            self._ready.add(name)
        elif name in self._ready and "deletionTimestamp" not in pod["metadata"]:
            self.turned_unready.add(name)


class Update:
    """One Deployment's update. `guarded` gives it the gate and the TCP check."""

    def __init__(self, estate: Estate, outage: Outage, guarded: bool) -> None:
        self._estate, self._outage, self._guarded = estate, outage, guarded
        self._ns = estate.ns
        self._name = name = estate.lab.unique("web")
        estate.set_check_ttl(outage.check_ttl)
        self._ns.service(name, sync=True,
                         annotations={"meshlet.io/check": "tcp" if guarded else "off"})
        gates = [{"conditionType": "meshlet.io/registered"}] if guarded else []
        template = manifests.pod("", "", app=name, spec={"readinessGates": gates})
        self._ns.create({"kind": "Deployment", "metadata": {"name": name}, "spec": {
            "replicas": REPLICAS, "selector": {"matchLabels": {"app": name}},
            "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
            "template": {key: template[key] for key in ("metadata", "spec")}}})
        wait_for(self._is_settled, f"{name} to start", RECOVERY)

    def _pods(self) -> list[Json]:
        return self._ns.list("Pod", labelSelector=f"app={self._name}")

    def _is_rolled_out(self) -> bool:
        deployment = self._ns.get("Deployment", self._name)
        status = deployment["status"]
        return status.get("observedGeneration") == deployment["metadata"]["generation"] and all(
            status.get(key) == REPLICAS for key in ("replicas", "updatedReplicas", "readyReplicas"))

    def _is_settled(self) -> bool:
        return self._is_rolled_out() and self._estate.datacenter.resolve(self._name) == {
            pod["status"]["podIP"] for pod in self._pods()}

    def _change(self) -> None:
        """Starts the update, and evicts a pod of the victim, which no gate can hold back."""
        evicted = next(pod for pod in self._pods() if pod["spec"]["nodeName"] == VICTIM)
        self._ns.patch("Deployment", self._name,
                       {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        self._ns.kube.delete("Pod", evicted["metadata"]["name"], self._ns.name, grace=30)

    def run(self, record: Record, longest: float) -> list[str]:
        """Returns the row of figures."""
        outage = self._outage
        with (contextlib.closing(PodLog(self._estate.lab)) as pods,
              contextlib.closing(DnsClient(self._estate.datacenter, self._name)) as client):
            if outage.stops_kubernetes:
                self._change()
                time.sleep(2)
            with outage.inject(self._estate, self._name):
                if not outage.stops_kubernetes:
                    self._change()
                time.sleep(min(outage.seconds, longest))
                finished = not outage.stops_kubernetes and self._is_rolled_out()
            healed = time.monotonic()
            wait_for(self._is_settled, f"{self._name} to recover from {outage.name}", RECOVERY)
            recovery = time.monotonic() - healed

        if self._guarded:
            self._judge(record, client, pods)
        for name in pods.turned_unready:
            record.violate("unready", f"{outage.name} made the running pod {name} unready")
        self._ns.patch("Deployment", self._name, {"spec": {"replicas": 0}})
        wait_for(lambda: not self._pods(), f"{self._name} to end", RECOVERY)
        return [outage.name, "yes" if self._guarded else "no", "finished" if finished else "waited",
                f"{client.without_live} of {client.answers}", str(client.most_dead),
                f"{max(client.dead_for.values(), default=0):.1f} s", f"{recovery:.0f} s"]

    def _judge(self, record: Record, client: DnsClient, pods: PodLog) -> None:
        outage = self._outage
        if client.without_live or not client.answers:
            record.violate("dns", f"{outage.name}: {client.without_live} of {client.answers} "
                                  "answers had no live address")
        unheard = {"nobody": (), "victim": (VICTIM,), "all": NODES}[outage.unheard]
        for address, seconds in client.dead_for.items():
            if seconds > 2 * CHECK_INTERVAL and pods.nodes[address] not in unheard:
                record.violate("dns", f"{outage.name}: {address} was dead for {seconds:.1f} s")


def run_updates(lab: Lab, outages: Sequence[Outage], brief: bool, record: Record) -> list[str]:
    """Returns the summary. A brief run cuts the outages short, and has no update without a gate."""
    estate = Estate(lab)
    rows = [["Outage", "Gate and check", "The update", "Answers with no live address",
             "Most dead", "Longest dead", "Settled after"]]
    for outage in outages:
        for guarded in (True,) if brief else (False, True):
            rows.append(Update(estate, outage, guarded).run(record, 12 if brief else 60))
            say("; ".join(rows[-1]))
    for fault in lab.stop_agents():
        record.violate("crash", fault)
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
