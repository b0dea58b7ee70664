"""The servers, the five agents, and links of its own from each agent to each server."""

from dataclasses import dataclass

from lab import Agent, Consul, HttpProxy, Lab, TcpProxy, wait_for
from lab.redis import MASTER_NAME
from secured import manual_policy

from .history import History
from .record import Record
from .servers import RECOVERY, REDIS_PASSWORD, ConsulServers, RedisServers

POLICIES = {"node": ["meshlet"], "cluster": ["meshlet", "meshlet-routes"]}


@dataclass
class Member:
    """One meshlet, and what is its own."""

    name: str
    role: str  # "node" or "cluster"
    agent: Agent
    consul: Consul  # That of a cluster agent is also a node's.
    api_link: TcpProxy
    consul_link: HttpProxy
    redis_links: list[TcpProxy]
    history: History
    mortal: bool  # The other agents are never killed, so that a leak has time to show.
    wiped: bool = False  # Its Consul agent has lost what the campaign put there.

    def links(self, server: str) -> list[TcpProxy]:
        return self.redis_links if server == "redis" else [
            {"api": self.api_link, "consul": self.consul_link}[server]]

    def leases(self) -> list[str]:
        return [lease["name"] for lease in self.agent.get("/v1/leases") if lease["held"]]


class Site:
    """The agents have the default timings, but for a shorter rollouts.guard_delay."""

    def __init__(self, lab: Lab, record: Record) -> None:
        self.lab, self._record = lab, record
        self.cluster = lab.cluster
        self.redis = RedisServers(lab)
        lab.crds("argo", "istio", "gateway", "meshlet")
        self.consul = ConsulServers(lab)
        datacenter = self.consul.datacenter
        for policy in POLICIES["cluster"]:
            datacenter.set_policy(policy, manual_policy(policy))
        a, b, c = (datacenter.client(lab.node(f"node-{each}", {"pool": "main"})) for each in "abc")
        self.nodes = [self._member(a.name, "node", a, http2=True), self._member(b.name, "node", b),
                      self._member(c.name, "node", c, mortal=True)]
        self.members = [*self.nodes, self._member("cluster-1", "cluster", a),
                        self._member("cluster-2", "cluster", b, mortal=True)]

    def _member(self, name: str, role: str, consul: Consul, http2: bool = False,
                mortal: bool = False) -> Member:
        lab, datacenter = self.lab, self.consul.datacenter
        api_link = lab.tcp_proxy(self.cluster) if http2 else lab.http_proxy(self.cluster)
        consul_link, redis_links = datacenter.http_proxy(consul), self.redis.new_links()
        history = History(name, self._record)
        consul_link.on_request = history.judge
        settings = {
            **datacenter.settings(consul, *POLICIES[role]), "consul.address": consul_link.url,
            "redis.url": f"redis://meshlet:{REDIS_PASSWORD}@{MASTER_NAME}",
            "redis.sentinels": ",".join(redis_links[each].address for each in self.redis.sentinels),
            "agent.role": role, "rollouts.guard_delay": "1s", "log.level": "debug",
            "routes.enabled": True, "profiles.enabled": True, "import.enabled": True}
        agent = lab.agent(settings, node=name, consul=consul, api=api_link, allow=[""], start=False)
        return Member(name, role, agent, consul, api_link, consul_link, list(redis_links.values()),
                      history, mortal)

    def start_agents(self) -> None:
        for member in self.members:
            member.agent.start()
        for member in self.members:
            wait_for(lambda: member.agent.status()["synced"], f"{member.name} to be synced", 120)

    def wait_for_servers(self) -> None:
        """Elections, gossip and failovers take a time that is not meshlet's."""
        wait_for(self.consul.is_ready, "Consul to recover", RECOVERY)
        wait_for(self.redis.is_ready, "Redis to recover", RECOVERY)
