"""A node as its Consul agent and as the servers have it, and whether meshlet owns up to a gap."""

import contextlib
import threading
import time
from typing import NamedTuple

from lab import Consul, HttpError, Json
from lab.consul import TTL_CHECK

from .record import Record
from .servers import ConsulServers
from .site import Member

PERIOD = 0.5
GRACE = 5  # Seconds. docs/catalog.md gives a change 2.


class View(NamedTuple):
    services: dict[str, Json]  # by instance ID
    health: dict[str, str]  # of those that follow a pod's readiness
    alive: bool = True  # If not, clients get none of them.

    def facts(self) -> set[tuple[str, ...]]:
        """Of meshlet's instances."""
        return {("alive", str(self.alive))} | {
            (key, each["Address"], self.health.get(key, ""))
            for key, each in self.services.items() if "synced-by" in (each["Meta"] or {})}


def agent_view(client: Consul) -> View:
    return View(client.services(), client.health())


def servers_view(leader: Consul, node: str) -> View:
    checks = {each["CheckID"]: each for each in leader.get(f"/v1/health/node/{node}")}
    return View((leader.get(f"/v1/catalog/node/{node}") or {}).get("Services", {}),
                {each["ServiceID"]: each["Status"] for key, each in checks.items()
                 if key.endswith(TTL_CHECK)},
                checks.get("serfHealth", {}).get("Status") == "passing")


class Honesty:
    """Looks on during the faults too. An agent may not go on saying that it is healthy and synced
    while the servers differ from its Consul agent."""

    def __init__(self, node: Member, servers: ConsulServers, record: Record, slack: float) -> None:
        self._node, self._servers, self._record = node, servers, record
        self._grace = GRACE * slack
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        if not self._thread.is_alive():
            self._record.violate("coverage", f"the judge of {self._node.name}'s status has died")
        self._closed.set()
        self._thread.join()

    def _is_green(self) -> bool:
        status = self._node.agent.status()
        return bool(status["healthy"] and status["synced"])

    def _hidden(self) -> set[tuple[str, ...]]:
        """The differences that were there between two good statuses."""
        with contextlib.suppress(OSError, HttpError):
            if self._is_green() and (leader := self._servers.find_leader()):
                found = (agent_view(self._node.consul).facts() ^
                         servers_view(leader, self._node.name).facts())
                if self._is_green():
                    self._record.counts["good statuses judged"] += 1
                    return found
        return set()

    def _run(self) -> None:
        since: dict[tuple[str, ...], float] = {}
        while not self._closed.wait(PERIOD):
            began = time.monotonic()
            hidden = self._hidden()
            now = time.monotonic()
            if now - began > self._grace:  # Something was frozen between the two reads.
                hidden = set()
            since = {each: since.get(each, now) for each in hidden}
            if old := sorted(each for each in since if began - since[each] > self._grace):
                self._record.violate("status", f"{self._node.name} was healthy and synced for "
                                               f"{self._grace:g} s while only one side had {old}")
                since = {}
