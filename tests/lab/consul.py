"""A real Consul agent, and what a test wants to ask of it."""

import json
import re
import secrets
import shutil
import uuid
from pathlib import Path
from typing import Any

from .manifests import merge
from .network import free_port
from .process import Process
from .programs import LabError, program
from .web import Client, Json

TTL_CHECK = "/kubernetes-health-check"
_REQUEST = re.compile(r'Request finished: method=(\w+) url="?([^\s"]+)')


class Consul(Process):
    """By default a development server: alone in its datacenter, and empty after each start.

    `persistent` keeps its state over restarts. `join` makes it a client of that server, which
    forgets its services only on wipe(). `config` is merged into its configuration; with ACLs, the
    lab itself uses the master token found there. The plain `port` always serves the lab; for TLS
    add `ports.https`. With hundreds of instances, set `log_level` to "warn": at the default, which
    requests() needs, Consul logs every instance on every change.
    """

    def __init__(self, name: str, folder: Path, *, oldest: bool = False, persistent: bool = False,
                 join: "Consul | None" = None, config: Json | None = None,
                 token: str = "") -> None:
        super().__init__(name, folder, ready=self._is_ready)
        self.port = free_port()
        self.config: Json = {
            "node_name": name, "node_id": str(uuid.uuid4()), "bind_addr": "127.0.0.1",
            "disable_update_check": True, "disable_coordinates": True, "log_level": "debug",
            "connect": {"enabled": True}, "leave_on_terminate": False,
            "enable_central_service_config": True,  # As in consul-k8s's chart.
            "ports": {"http": self.port, "server": free_port(), "serf_lan": free_port(),
                      "serf_wan": -1, "dns": -1, "grpc": -1},
        }
        self.argv = [program("consul-oldest" if oldest else "consul"), "agent",
                     f"-config-file={folder}/config.json"]
        if join:
            self.config.update(retry_join=[f"127.0.0.1:{join.config['ports']['serf_lan']}"],
                               retry_interval="200ms", data_dir=str(folder / "data"))
        elif persistent:
            self.config.update(server=True, bootstrap=True, performance={"raft_multiplier": 1},
                               data_dir=str(folder / "data"))
        else:
            self.argv.append("-dev")
            # As in production. Its own would give a node up after a stall of under a second.
            self.config["gossip_lan"] = {
                "probe_interval": "1s", "probe_timeout": "500ms", "suspicion_mult": 4}
        self.config = merge(self.config, config)
        self.url = f"http://127.0.0.1:{self.port}"
        token = token or self.config.get("acl", {}).get("tokens", {}).get("master", "")
        self.client = Client(self.url, headers={"X-Consul-Token": token} if token else {})

    def start(self, wait: bool = True) -> None:
        if not self.running:  # One that is starting may be reading the file.
            (self.folder / "config.json").write_text(json.dumps(self.config, indent=2))
        super().start(wait)

    def _is_ready(self) -> bool:
        if self.config.get("acl", {}).get("enabled") and self.client.headers:
            self.get("/v1/acl/token/self")
        return bool(self.get("/v1/status/leader"))

    def wipe(self) -> None:
        """Forgets what a stopped agent had stored."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)

    def call(self, method: str, path: str, body: Any = None, **query: object) -> Any:
        # The extra parameter tells the lab's own requests apart in Consul's log.
        return self.client.call(method, path, body, {**query, "lab": 1})

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, **query)

    def put(self, path: str, body: Any = None, **query: object) -> Any:
        return self.call("PUT", path, body, **query)

    def register(self, body: Json) -> None:
        self.put("/v1/agent/service/register", body)

    def deregister(self, service_id: str) -> None:
        self.put(f"/v1/agent/service/deregister/{service_id}")

    def services(self) -> dict[str, Json]:
        """This agent's instances, by ID."""
        return self.get("/v1/agent/services")

    def checks(self) -> dict[str, Json]:
        return self.get("/v1/agent/checks")

    def ttl_checks(self) -> dict[str, Json]:
        """The checks that follow pods' readiness, by the ID of their instance."""
        return {check["ServiceID"]: check for check_id, check in self.checks().items()
                if check_id.endswith(TTL_CHECK)}

    def health(self) -> dict[str, str]:
        """{instance ID: "passing" or "critical"}, by those checks. Proxies have none."""
        return {key: check["Status"] for key, check in self.ttl_checks().items()}

    def version(self) -> str:
        return self.get("/v1/agent/self")["Config"]["Version"]

    def requests(self) -> list[str]:
        """All requests but the lab's own, as "METHOD /path?query", from Consul's log."""
        if self.config["log_level"] != "debug":
            raise LabError("Consul logs its requests only at the level debug")
        if self.running:
            marker = secrets.token_hex(8)
            self.get("/v1/status/leader", marker=marker)
            self.wait_until(lambda: marker in self.log(), "to log a request")
        return [f"{method} {url}" for method, url in _REQUEST.findall(self.log())
                if not url.endswith("lab=1")]

    def writes(self) -> list[str]:
        return [each for each in self.requests() if not each.startswith("GET ")]
