"""Everything that one test, or the demo, starts and creates; it all goes when the scope closes."""

import contextlib
import itertools
import subprocess
from pathlib import Path
from typing import Any, Callable, Sequence, TypeVar

from . import manifests
from .agent import Agent
from .cluster import TRUSTED_NAMESPACE, Account, ControlPlane, binding
from .consul import Consul
from .kube import AT_ONCE, Kube, Namespace, ignoring
from .kubelet import Kubelet
from .pki import Authority
from .process import Process
from .programs import program
from .proxy import HttpProxy, TcpProxy
from .redis import Redis, Sentinel
from .waiting import wait_for
from .web import Json

P = TypeVar("P", bound=Process)
X = TypeVar("X", bound=TcpProxy)
OUR_KINDS = ("ConsulName", "NodeProfile", "NodeSummary", "NodeConfiguration", "NodeReport")
_serial = itertools.count(1)


class Lab:
    """`cluster` is called for the control plane when it is first needed."""

    def __init__(self, folder: Path, cluster: Callable[[], ControlPlane]) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.processes: list[Process] = []
        self._get_cluster = cluster
        self._kube: Kube | None = None
        self._proxies: list[TcpProxy] = []
        self._kubelets: list[Kubelet] = []

    @property
    def cluster(self) -> ControlPlane:
        cluster = self._get_cluster()
        self._kube = self._kube or Kube(cluster.kube.client)
        return cluster

    @property
    def kube(self) -> Kube:
        """An administrator's client. What it creates is removed when the scope closes."""
        self.cluster
        assert self._kube
        return self._kube

    def unique(self, prefix: str) -> str:
        """A name that no other test on this control plane has had. They sort in order made."""
        return f"{prefix}-{next(_serial):04}"

    def namespace(self, name: str = "", labels: Json | None = None,
                  annotations: Json | None = None) -> Namespace:
        name = name or self.unique("ns")
        self.kube.create({"kind": "Namespace",
                          "metadata": manifests.metadata(name, labels, annotations)})
        return Namespace(self.kube, name)

    def node(self, name: str = "", labels: Json | None = None, ready: bool = True) -> str:
        """Creates a Node, and returns its name."""
        name = name or self.unique("node")
        self.kube.create({"kind": "Node", "metadata": manifests.metadata(name, labels),
                          "status": {"conditions": [manifests.condition("Ready", ready)]}})
        return name

    def kubelet(self, nodes: Sequence[str] = (), **options: float) -> Kubelet:
        """Runs pods on these nodes, or on a new one; see Kubelet for the options.

        For Deployments, also call cluster.start_controllers("deployment", "replicaset").
        """
        self._kubelets.append(Kubelet(self.kube, nodes or [self.node()], **options))
        return self._kubelets[-1]

    def account(self, rules: Sequence[Json] | None = None) -> Account:
        """A service account that may do anything, or what a ClusterRole of its name allows."""
        name = self.unique("account")
        namespace = TRUSTED_NAMESPACE if rules is None else "default"
        self.kube.create({"kind": "ServiceAccount", "metadata": {"name": name}}, namespace)
        account = Account(namespace, name, self.cluster.token(namespace, name))
        if rules is not None:
            self.kube.create(binding(name, name, {"kind": "ServiceAccount", "name": name,
                                                  "namespace": namespace}))
            self.grant(account, rules)
        return account

    def grant(self, account: Account, rules: Sequence[Json]) -> None:
        """Replaces the rules of an account that was made with some, and waits for the effect."""
        marker = self.unique("marker")
        self.kube.apply({"kind": "ClusterRole", "metadata": {"name": account.name}, "rules": [
            *rules, {"apiGroups": [""], "resources": [marker], "verbs": ["get"]}]})
        wait_for(lambda: self.cluster.allowed(account.user, "get", marker), "RBAC to follow")

    def crds(self, *families: str) -> None:
        """Makes sure that the CRDs of "argo", "istio", "gateway" or "meshlet" are there."""
        self.cluster.install_crds(*families)

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        return subprocess.run(
            [program("kubectl"), f"--kubeconfig={self.cluster.admin_kubeconfig}",
             f"--cache-dir={self.folder}/kubectl", *map(str, arguments)],
            input=stdin, text=True, stdout=subprocess.PIPE, check=True).stdout

    def authority(self) -> Authority:
        return Authority(self.folder / self.unique("ca"))

    def adopt(self, process: P, start: bool = True) -> P:
        """Ends any process with the scope, and shows its log when the test fails."""
        self.processes.append(process)
        if start:
            process.start()
        return process

    def consul(self, name: str = "", start: bool = True, **options: Any) -> Consul:
        """See Consul for the options."""
        folder = self.folder / self.unique("consul")
        return self.adopt(Consul(name or folder.name, folder, **options), start)

    def redis(self, start: bool = True, **options: Any) -> Redis:
        name = self.unique("redis")
        return self.adopt(Redis(name, self.folder / name, **options), start)

    def sentinel(self, master: Redis, config: Sequence[str] = ()) -> Sentinel:
        name = self.unique("sentinel")
        return self.adopt(Sentinel(name, self.folder / name, master, config))

    def agent(self, settings: Json | None = None, *, node: str = "", consul: Consul | None = None,
              account: Account | None = None, api: TcpProxy | None = None,
              allow: Sequence[str] = (), start: bool = True, synced: bool = True) -> Agent:
        """Starts a meshlet and waits until it is synced.

        Unless they are given, it gets a new Node, Consul and account. `api` is a proxy through
        which it reaches the API server.
        """
        agent = Agent(node or self.node(), self.folder / self.unique("meshlet"), self.cluster,
                      account or self.account(), consul or self.consul())
        if api:
            self.cluster.kubeconfig(agent.kubeconfig, agent.account.token, {"server": api.url})
        agent.settings.update(settings or {})
        agent.allow(*allow)
        self.adopt(agent, start)
        if start and synced:
            agent.wait_synced()
        return agent

    def proxy(self, proxy: X) -> X:
        """Opens any proxy, and closes it with the scope."""
        self._proxies.append(proxy)
        proxy.restore()
        return proxy

    def tcp_proxy(self, server: ControlPlane | Consul | Redis) -> TcpProxy:
        return self.proxy(TcpProxy(server.port, server.url.partition(":")[0]))

    def http_proxy(self, server: ControlPlane | Consul) -> HttpProxy:
        if isinstance(server, Consul):
            return self.proxy(HttpProxy(server.port))
        return self.proxy(HttpProxy(server.port, server.serving.server_context(),
                                    server.ca.client_context()))

    def stop_agents(self) -> list[str]:
        """Stops every meshlet, and returns what they did wrong."""
        agents = [each for each in self.processes if isinstance(each, Agent)]
        for agent in agents:
            agent.stop()
        return [f"{agent.name}: {fault}" for agent in agents for fault in agent.faults()]

    def close(self, tidy: bool = True) -> None:
        """Ends all processes. With `tidy`, also readies the control plane for the next scope."""
        for process in reversed(self.processes):
            process.kill()
        while self._proxies:
            self._proxies.pop().close()
        by_controllers = ["Event", "Endpoints", "EndpointSlice"]
        if self._kubelets:
            by_controllers += ["ReplicaSet", "Pod"]
        try:
            while self._kubelets:
                self._kubelets.pop().close()
        finally:
            if tidy and self._kube:
                self.cluster.controllers.kill()
                self.cluster.start()
                _remove_created(self._kube, by_controllers, self.cluster.has_crds("meshlet"))


def _remove_all(kube: Kube, kind: str, namespace: str | None) -> None:
    with ignoring(404), contextlib.suppress(KeyError):  # Its CRD is gone.
        kube.client.call("DELETE", kube.path(kind, "", namespace), AT_ONCE)
        for item in kube.list(kind, namespace):
            _remove(kube, kind, item["metadata"]["name"], namespace)


def _remove(kube: Kube, kind: str, name: str, namespace: str | None) -> None:
    with ignoring(404), contextlib.suppress(KeyError):
        kube.delete(kind, name, namespace)
        if kind == "CustomResourceDefinition":
            # One that is applied again before it has gone would go all the same.
            wait_for(lambda: not kube.find(kind, name), f"the CRD {name} to go", 120)
        else:
            left = kube.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
            if kind == "Namespace":
                kube.replace({**left, "spec": {"finalizers": []}}, "finalize")


def _remove_created(kube: Kube, by_controllers: Sequence[str], has_profiles: bool) -> None:
    """Does the work of the namespace controller and the garbage collector, which do not run."""
    namespaces = {name for kind, name, _ in kube.created if kind == "Namespace"}
    collections: set[tuple[str, str | None]] = {
        (kind, namespace) for kind, _, namespace in kube.created if namespace in namespaces}
    collections |= {(kind, namespace) for namespace in namespaces for kind in by_controllers}
    if has_profiles:
        collections |= {(kind, None) for kind in OUR_KINDS}
    for kind, namespace in collections:
        _remove_all(kube, kind, namespace)
    for kind, name, namespace in dict.fromkeys(reversed(kube.created)):
        if (kind, namespace) not in collections:
            _remove(kube, kind, name, namespace)
    kube.created.clear()
