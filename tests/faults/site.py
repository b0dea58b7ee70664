"""The servers, the three agents, and a link of its own from each agent to each server."""

from dataclasses import dataclass

from lab import Agent, Consul, HttpProxy, Lab, TcpProxy, wait_for

QUIET = {"log_level": "warn"}


@dataclass
class Node:
    name: str
    agent: Agent
    consul: Consul
    api_link: TcpProxy
    consul_link: HttpProxy
    redis_link: TcpProxy
    mortal: bool  # The others' agents are never killed, so that a leak has time to show.
    wiped: bool = False  # Its Consul agent has lost what the campaign put there.

    def link(self, server: str) -> TcpProxy:
        return {"api": self.api_link, "consul": self.consul_link, "redis": self.redis_link}[server]


class Site:
    """The agents have the default timings, but for a shorter rollouts.guard_delay."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.cluster = lab.cluster
        lab.crds("argo", "istio", "gateway", "meshlet")
        self.redis = lab.redis()
        self.consul_server = lab.consul("consul-server", config=QUIET)
        self.nodes = [self._node("node-a", http2=True), self._node("node-b"),
                      self._node("node-c", mortal=True)]

    def _node(self, name: str, http2: bool = False, mortal: bool = False) -> Node:
        lab = self.lab
        consul = lab.consul(name, join=self.consul_server, config=QUIET)
        api_link = lab.tcp_proxy(self.cluster) if http2 else lab.http_proxy(self.cluster)
        consul_link, redis_link = lab.http_proxy(consul), lab.tcp_proxy(self.redis)
        settings = {"consul.address": consul_link.url, "redis.url": redis_link.url,
                    "rollouts.guard_delay": "1s", "log.level": "debug",
                    "routes.enabled": True, "profiles.enabled": True, "import.enabled": True}
        agent = lab.agent(settings, node=lab.node(name, {"pool": "main"}), consul=consul,
                          api=api_link, allow=[""], start=False)
        return Node(name, agent, consul, api_link, consul_link, redis_link, mortal)

    def start_agents(self) -> None:
        for node in self.nodes:
            node.agent.start()
        for node in self.nodes:
            wait_for(lambda: node.agent.status()["synced"], f"{node.name} to be synced", 120)
