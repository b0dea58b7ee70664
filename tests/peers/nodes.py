"""Nodes as consul-k8s expects them: each has a Consul agent at its own address, all on one port."""

import socket
import threading
from dataclasses import dataclass

from lab import Consul, Json, Lab
from lab.manifests import pod_status
from lab.network import pod_address
from lab.web import Client

SIDECAR_PORT = 20000


@dataclass
class Node:
    name: str
    address: str
    consul: Consul

    def running(self, ready: bool = True, ip: str = "") -> Json:
        """The status of a pod here."""
        return {**pod_status(ip or pod_address(), ready), "hostIP": self.address}


def add_nodes(lab: Lab, server: Consul, count: int, config: Json) -> list[Node]:
    nodes = []
    for _ in range(count):
        address = pod_address()
        consul = lab.consul(join=server, start=False, config={
            **config, "client_addr": address, "ports": {"http": server.port}})
        consul.port, consul.url = server.port, f"http://{address}:{server.port}"
        consul.client = Client(consul.url, headers=server.client.headers)
        consul.start(wait=False)
        nodes.append(Node(lab.node(), address, consul))
    for node in nodes:
        node.consul.start()
    return nodes


class Sidecars:
    """Accepts Consul's probes at every pod's address, so that the proxies' checks pass."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("", SIDECAR_PORT))
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        try:
            while True:
                self._listener.accept()[0].close()
        except OSError:
            self._listener.close()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
