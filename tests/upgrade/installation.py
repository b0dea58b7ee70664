"""Two nodes with every job on, under a release's own CRDs, RBAC and Consul policy.

Helm does not upgrade CRDs, and a user may upgrade the image alone, so these stay as they are when
the agents change. What is stored is read from the servers, never from an agent.
"""

import contextlib
import re
from typing import Iterator

from gateway_api import KINDS
from lab import Account, Agent, Consul, Json, Lab, wait_equal, wait_for
from lab.consul import TTL_CHECK
from lab.network import free_port

from .version import Version, render

MASTER = "the-lab-s-master-token"
ACLS = {"primary_datacenter": "dc1", "acl": {"enabled": True, "default_policy": "deny",
                                             "tokens": {"master": MASTER, "agent": MASTER}}}
GRANTS = ("CustomResourceDefinition", "ServiceAccount", "ClusterRole", "ClusterRoleBinding")
WRITTEN = ("VirtualService", "DestinationRule", "GatewayClass", "Gateway", "HTTPRoute", "Pod",
           "Service", "NodeProfile", "NodeSummary", "NodeConfiguration")
# Writes that replace nothing of a release's: Events, questions, and kinds that it did not have.
FREE = r"events|selfsubject\w+|(consulnames|nodereports)(/status)?"
# An agent may say what it lacks of a later chart.
LACKING = r"\bCRDs?\b|[Ff]orbidden|\brights?\b"
# In the release 65f2d1f a splitter's delete can cross a router's write, and Consul refuses it.
IN_USE = r"^service-splitter/meshlet-.*DeleteRefused"


class Installation:
    """With `secured`, Consul has ACLs, and the checks have a TTL that needs refreshing.

    `account` is for a release that is installed already. `others` are agents of no node.
    """

    def __init__(self, lab: Lab, release: Version, secured: bool,
                 account: Account | None = None) -> None:
        self.lab, self.secured = lab, secured
        lab.crds("argo", "istio", "gateway")
        self.account = account or self._grant(release)
        for kind in WRITTEN:
            wait_for(lambda: lab.kube.list(kind) is not None, f"{kind} to be served")
        wait_for(lambda: lab.cluster.allowed(self.account.user, "update", "virtualservices",
                                             "networking.istio.io"), "RBAC to follow")
        self.others: list[Agent] = []
        self.redis = lab.redis()
        self.server = lab.consul(config=ACLS if secured else {})
        client = lab.consul(join=self.server, config=ACLS if secured else {})
        settings = {"redis.url": self.redis.url, "redis.lease_ttl": "20s", "routes.enabled": True,
                    "profiles.enabled": True, "consul.resync": "1s", "rollouts.guard_delay": "1s"}
        if secured:
            settings |= {"consul.token": self._token(release), "consul.check_ttl": "2h"}
        self.agents = [
            lab.agent({**settings, "status.listen": f"127.0.0.1:{free_port()}"},
                      node=lab.node(labels={"pool": pool}), consul=consul, account=self.account,
                      allow=[LACKING, IN_USE], start=False)
            for pool, consul in (("edge", self.server), ("core", client))]

    def _grant(self, release: Version) -> Account:
        home = self.lab.namespace().name
        for item in render(release.chart, f"--namespace={home}"):
            if item["kind"] in GRANTS:
                self.lab.kube.apply(item)
        return Account(home, "meshlet", self.lab.cluster.token(home, "meshlet"))

    def _token(self, release: Version) -> str:
        names = ("meshlet", "meshlet-routes")
        for name in names:
            self.server.put("/v1/acl/policy", {"Name": name, "Rules": release.consul_policy(name)})
        self.server.put("/v1/acl/auth-method", {"Name": "pods", "Type": "kubernetes", "Config": {
            "Host": self.lab.cluster.url, "CACert": self.lab.cluster.ca.cert.read_text(),
            "ServiceAccountJWT": self.account.token}})
        token = self.server.put("/v1/acl/token", {"Policies": [{"Name": name} for name in names]})
        return str(token["SecretID"])

    def run(self, agent: Agent, version: Version) -> None:
        """Replaces a node's agent as the DaemonSet would: the old one stops first."""
        agent.stop()
        with version.chosen():
            agent.start()
        agent.wait_synced()

    def cluster_agent(self, name: str, account: Account) -> Agent:
        """One that is not yet started, with the first node's settings and Consul."""
        settings = {key: value for key, value in self.agents[0].settings.items()
                    if not key.startswith(("node.", "kubernetes.", "status."))}
        self.others.append(self.lab.agent({**settings, "agent.role": "cluster"}, node=name,
                                          consul=self.server, account=account, start=False))
        return self.others[-1]

    def leases(self) -> dict[str, str]:
        """The node that holds each key in Redis."""
        return {key: (self.redis.command("GET", key) or "").partition("/")[0]
                for key in self.redis.command("KEYS", "*lease*")}

    def start_all(self, version: Version) -> None:
        """The first node's agent starts first, and so holds every lease."""
        self.run(self.agents[0], version)
        wait_for(lambda: len(self.leases()) >= 6, "leases for four Rollouts, routes and profiles")
        self.run(self.agents[1], version)

    def settle(self) -> None:
        """Returns once each agent has compared everything anew, and the catalog has followed."""
        running = [agent for agent in self.agents + self.others if agent.running]
        before = [_resyncs(agent.consul) for agent in running]
        for agent, count in zip(running, before):
            wait_for(lambda: _resyncs(agent.consul) >= count + 2, "a whole resync")
            wait_for(lambda: _at_rest(agent), f"{agent.name} to rest")
            wait_equal(lambda: self._catalog_health(agent.consul),
                       {key: agent.consul.health().get(key) for key in agent.consul.services()})

    def _catalog(self, consul: Consul) -> tuple[Json, list[Json]]:
        node = consul.config["node_name"]
        services = self.server.get(f"/v1/catalog/node/{node}")["Services"]
        services.pop("consul", None)
        return services, self.server.get(f"/v1/health/node/{node}")

    def _catalog_health(self, consul: Consul) -> Json:
        services, checks = self._catalog(consul)
        return dict.fromkeys(services) | {each["ServiceID"]: each["Status"] for each in checks
                                          if each["CheckID"].endswith(TTL_CHECK)}

    def entries(self) -> Json:
        return {f"{kind}/{each['Name']}": each for kind in (*KINDS, "service-resolver")
                for each in self.server.get(f"/v1/config/{kind}") or []}

    def stored(self) -> dict[str, object]:
        """The index or resourceVersion of everything that meshlet may write."""
        found: dict[str, object] = {key: each["ModifyIndex"]
                                    for key, each in self.entries().items()}
        for agent in self.agents:
            services, checks = self._catalog(agent.consul)
            found |= {f"instance {key}": each["ModifyIndex"] for key, each in services.items()}
            # Consul runs the proxies' checks itself, and so changes them.
            found |= {f"check {each['CheckID']}": each[
                "ModifyIndex" if each["CheckID"].endswith(TTL_CHECK) else "CreateIndex"]
                for each in checks if each["ServiceID"]}
        return found | {f"{kind} {each['metadata']['name']}": each["metadata"]["resourceVersion"]
                        for kind in WRITTEN for each in self.lab.kube.list(kind)}

    def _writes(self) -> list[list[str]]:
        """The requests that write, from each server's own log. A TTL's refresh is free."""
        by_user = {agent.account.user: agent for agent in self.agents + self.others}
        kube = [[f"{each.verb} {each.uri}" for each in agent.writes()
                 if not re.fullmatch(FREE, each.resource)] for agent in by_user.values()]
        return kube + [[each for each in agent.consul.writes()
                        if not (self.secured and "/v1/agent/check/update/" in each)]
                       for agent in self.agents]

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[str]]:
        """Yields a list that, after the block, has each write and each change of what is stored."""
        found: list[str] = []
        stored, writes = self.stored(), self._writes()
        yield found
        self.settle()
        now = self.stored()
        found += [f"changed: {key}" for key in sorted(stored | now)
                  if stored.get(key) != now.get(key)]
        found += [each for old, new in zip(writes, self._writes()) for each in new[len(old):]]


def _resyncs(consul: Consul) -> int:
    return sum(each.startswith("GET /v1/agent/services") for each in consul.requests())


def _at_rest(agent: Agent) -> bool:
    status = agent.status()
    assert status["healthy"] and status["synced"] and status["ready"], status
    assert not status["pending_writes"], status
    # Guard mode waits before it writes, and meanwhile only shows the difference.
    for row in agent.get("/v1/rollouts"):
        assert row["role"] != "leader" or not row["changes"] and not row["reason"], row
    return True
