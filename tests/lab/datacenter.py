"""A Consul datacenter as it is run in production: servers, clients, ACLs and TLS."""

import contextlib
import socket
import struct
from typing import Iterator

from .consul import Consul
from .manifests import merge
from .network import dropping, free_port
from .proxy import HttpProxy
from .scope import Lab
from .waiting import wait_for
from .web import Json

MASTER = "the-datacenter-s-master-token"
AGENTS = "0a0a0a0a-0000-4000-8000-000000000001"
AGENTS_RULES = 'node_prefix "" { policy = "write" } service_prefix "" { policy = "read" }'


class Datacenter:
    """ACLs deny by default, and a client agent's own token may write no service. The first server
    answers DNS."""

    def __init__(self, lab: Lab, servers: int = 1, config: Json | None = None) -> None:
        self._lab = lab
        self._authority = lab.authority()
        self._dns_port = free_port()
        self._config = merge({
            "primary_datacenter": "dc1",
            "acl": {"enabled": True, "default_policy": "deny", "down_policy": "extend-cache"},
            "ca_file": str(self._authority.cert), "verify_outgoing": True,
            "verify_incoming_rpc": True, "verify_server_hostname": True,
            "log_level": "warn"}, config)
        self.servers: list[Consul] = []
        self.clients: list[Consul] = []
        for _ in range(servers):
            self.servers.append(self._server(servers))
        for server in self.servers:
            server.start(wait=False)
        for server in self.servers:
            server.start()
        self.server = self.servers[0]
        self.set_policy("agents", AGENTS_RULES)
        self.server.put("/v1/acl/token", {"SecretID": AGENTS, "Policies": [{"Name": "agents"}]})

    def _member(self, role: str, extra: Json) -> Json:
        identity = self._authority.issue(role, [f"{role}.dc1.consul", "127.0.0.1"])
        return merge(merge(self._config, {
            "cert_file": str(identity.cert), "key_file": str(identity.key),
            "ports": {"https": free_port()}}), extra)

    def _server(self, count: int) -> Consul:
        extra: Json = {"acl": {"tokens": {"master": MASTER, "agent": MASTER, "default": AGENTS}}}
        if count > 1:
            extra.update(bootstrap=False, bootstrap_expect=count)
        if self.servers:
            extra.update(retry_join=[_gossip_address(self.servers[0])], retry_interval="200ms")
        else:
            extra.update(ports={"dns": self._dns_port})
        return self._lab.consul(start=False, persistent=True, config=self._member("server", extra))

    def client(self, name: str = "") -> Consul:
        client = self._lab.consul(name, join=self.server, token=MASTER, config=self._member(
            "client", {"acl": {"tokens": {"agent": AGENTS}},
                       "telemetry": {"prometheus_retention_time": "1m"}}))
        # It starts with legacy ACLs, and the tokens that it caches until it leaves them are lost.
        # Its log and its gossip say so a second too early; this metric is only of the new way.
        client.wait_until(lambda: "consul_acl_ResolveToken_count" in
                          client.get("/v1/agent/metrics", format="prometheus"),
                          "to leave legacy ACLs")
        self.clients.append(client)
        return client

    def set_policy(self, name: str, rules: str) -> None:
        """Creates a policy, or replaces its rules."""
        ids = {each["Name"]: each["ID"] for each in self.server.get("/v1/acl/policies")}
        self.server.put(f"/v1/acl/policy/{ids[name]}" if name in ids else "/v1/acl/policy",
                        {"Name": name, "Rules": rules})

    def settings(self, client: Consul, *policies: str) -> Json:
        """What has a meshlet reach this client over TLS, with a new token of these policies."""
        token = client.folder / self._lab.unique("token")
        token.write_text(self.server.put("/v1/acl/token", {
            "Policies": [{"Name": name} for name in policies]})["SecretID"])
        return {"consul.address": f"https://127.0.0.1:{client.config['ports']['https']}",
                "consul.ca_file": self._authority.cert, "consul.token_file": token}

    def http_proxy(self, client: Consul) -> HttpProxy:
        """With TLS on both sides. Its `url` goes in the place of the settings' address."""
        return self._lab.proxy(HttpProxy(client.config["ports"]["https"],
                                         self._authority.issue("proxy").server_context(),
                                         self._authority.client_context()))

    def rejoin(self, member: Consul) -> None:
        """Gossip by itself can take minutes to find a member that it has given up."""
        other = next(each for each in self.servers if each is not member)
        member.put(f"/v1/agent/join/{_gossip_address(other)}")

    @contextlib.contextmanager
    def gossip_cut(self, client: Consul) -> Iterator[None]:
        """Drops a client's gossip, but not its calls to the servers. Whose TCP gossip a packet is
        cannot be told on one address, so the other members make do with UDP meanwhile."""
        port = client.config["ports"]["serf_lan"]
        everyone = ", ".join(str(each.config["ports"]["serf_lan"])
                             for each in self.servers + self.clients)
        with dropping(port, f"udp dport {port}", f"udp sport {port}",
                      f"tcp dport {{ {everyone} }}"):
            yield
        self.rejoin(client)

    @contextlib.contextmanager
    def out_of_quorum(self) -> Iterator[None]:
        """Kills all servers but the first, of two or more."""
        for server in self.servers[1:]:
            server.kill()
        yield
        for server in self.servers[1:]:
            server.start(wait=False)
        wait_for(lambda: self.server.get("/v1/status/leader"), "a leader", 120)

    def resolve(self, service: str) -> set[str]:
        """The addresses of SERVICE.service.consul. Over TCP, where the answer is whole."""
        labels = (service, "service", "consul", "")
        question = b"".join(bytes([len(each)]) + each.encode() for each in labels) + b"\0\1\0\1"
        query = struct.pack(">6H", 1, 0, 1, 0, 0, 0) + question
        with socket.create_connection(("127.0.0.1", self._dns_port), timeout=15) as connection:
            connection.sendall(struct.pack(">H", len(query)) + query)
            with connection.makefile("rb") as stream:
                reply = stream.read(int.from_bytes(stream.read(2), "big"))
        return set(_addresses(reply, len(query)))


def _gossip_address(member: Consul) -> str:
    return f"127.0.0.1:{member.config['ports']['serf_lan']}"


def _addresses(reply: bytes, at: int) -> Iterator[str]:
    """The A records of a DNS reply whose answers start at `at`."""
    for _ in range(int.from_bytes(reply[6:8], "big")):
        while 0 < reply[at] < 0xc0:  # The name's labels end in a zero, or in a pointer.
            at += 1 + reply[at]
        at += 2 if reply[at] else 1
        kind, _, _, length = struct.unpack_from(">HHIH", reply, at)
        at += 10 + length
        if kind == 1:
            yield socket.inet_ntoa(reply[at - 4:at])
