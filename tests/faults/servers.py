"""Consul's three servers, and Redis under Sentinel: who leads, and when each has recovered."""

import contextlib
import re
from typing import Any

from lab import SOURCE, Consul, HttpError, Lab, Redis, TcpProxy, wait_for
from lab.datacenter import Datacenter
from lab.redis import MASTER_NAME

RECOVERY = 180  # Seconds, for what is the servers' own business.
REDIS_PASSWORD = "the-campaign-s-password"


class ConsulServers:
    """The campaign reads and writes through the leader, so that it never meets an old copy."""

    def __init__(self, lab: Lab) -> None:
        # Autopilot would drop a dead server from Raft, and the next fault would find only two.
        self.datacenter = Datacenter(lab, 3, {"autopilot": {"cleanup_dead_servers": False}})
        self.members = self.datacenter.servers
        self.struck: list[Consul] = []

    @property
    def has_quorum(self) -> bool:
        return len(self.struck) < 2

    def find_leader(self) -> Consul | None:
        for server in self.members:
            with contextlib.suppress(OSError, HttpError):
                if server not in self.struck and server.get("/v1/status/leader").endswith(
                        f":{server.config['ports']['server']}"):
                    return server
        return None

    def leader(self) -> Consul:
        return wait_for(self.find_leader, "a leader of Consul", RECOVERY)

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Outlasts an election, which a busy machine can cause at any time."""
        return wait_for(lambda: [self.leader().call(method, path, body)], path, RECOVERY)[0]

    def is_ready(self) -> bool:
        """Every member reaches the leader, which holds them all to be alive."""
        leader = self.leader()
        alive = {check["Node"] for check in leader.get("/v1/health/state/passing",
                                                       filter="CheckID == serfHealth")}
        members = self.members + self.datacenter.clients
        absent = [member for member in members if member.name not in alive]
        for member in absent:
            self.datacenter.rejoin(member)
        return not absent and all(each.get("/v1/catalog/nodes", consistent="") for each in members)


def _manual_redis_user() -> str:
    """The ACL user of docs/leases.md, as a line of redis.conf."""
    rules = re.findall(r"^ACL SETUSER (.*)", (SOURCE / "docs" / "leases.md").read_text(), re.M)[0]
    return f"user {rules.replace('PASSWORD', REDIS_PASSWORD)} +role"


class RedisServers:
    """A primary, a replica, and three Sentinels of which two must agree."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        config = [_manual_redis_user()]
        first = lab.redis(config=config)
        self.members = [first, lab.redis(config=config, replica_of=first)]
        wait_for(lambda: self.members[1].command("ROLE")[3] == "connected", "replication")
        self.sentinels = [lab.sentinel(first) for _ in range(3)]
        for sentinel in self.sentinels:
            sentinel.command("SENTINEL", "SET", MASTER_NAME, "quorum", 2)
        self.struck: list[Redis] = []
        self._links: list[tuple[Redis, TcpProxy]] = []

    def new_links(self) -> dict[Redis, TcpProxy]:
        """One agent's way to each server. Its Sentinels name the primary by its link, as if
        behind a NAT, so that a fault can part this agent alone from Redis."""
        links = {server: self._lab.tcp_proxy(server) for server in (*self.members, *self.sentinels)}
        ports = {b"%d" % server.port: b"%d" % links[server].port for server in self.members}
        for sentinel in self.sentinels:
            links[sentinel].edit_reply = lambda data: re.sub(
                rb"\d{5}", lambda port: ports.get(port[0], port[0]), data)
        self._links += links.items()
        return links

    def links_to(self, server: Redis) -> list[TcpProxy]:
        return [link for target, link in self._links if target is server]

    def find_primary(self) -> Redis | None:
        """The one that all Sentinels name and reach, with no failover under way."""
        views = {(view["port"], view["flags"]) for view in (
            each.master() for each in self.sentinels if each not in self.struck)}
        return next((server for server in self.members if server not in self.struck
                     and views == {(str(server.port), "master")}
                     and server.command("ROLE")[0] == "master"), None)

    def primary(self) -> Redis:
        return wait_for(self.find_primary, "a primary of Redis", RECOVERY)

    def can_fail_over(self) -> bool:
        return all(each.replicas_in_sync() and each.master()["num-other-sentinels"] == "2"
                   for each in self.sentinels if each not in self.struck)

    def is_ready(self) -> bool:
        """There is a primary, and no agent is left with a former one that is yet to be demoted."""
        primary = self.find_primary()
        return primary is not None and not any(
            server.command("ROLE")[0] == "master"
            and any(link.client_ports() for link in self.links_to(server))
            for server in self.members if server is not primary and server not in self.struck)
