"""Judges each write that an agent sends to Consul against the past of the pod that it is about.

An agent that is cut off acts on old news, so a write cannot be held against the pod's present. But
what an agent knows only moves forward. So each instance has a cursor into its pod's past: a write
must fit a state at or after the cursor, and moves the cursor to the first such state. A checkpoint,
where the agent is shown to be up to date, moves it to the end. No clock is involved: a state is
added before it is sent to the API server, and a write is judged as it reaches the proxy.
"""

import json
import threading
from dataclasses import dataclass
from typing import Callable, Sequence
from urllib.parse import unquote

from lab import Json
from lab.consul import TTL_CHECK

from .record import Record


@dataclass(frozen=True)
class State:
    ip: str = ""  # Empty while there is no such pod. One that is made again gets another.
    ready: bool = False
    selected: bool = True  # by its Service
    terminating: bool = False

    @property
    def live(self) -> bool:
        return bool(self.ip) and self.selected

    @property
    def health(self) -> str:
        return "passing" if self.ready and not self.terminating else "critical"


Fits = Callable[[State], bool]


def _claim(request: str, body: bytes) -> tuple[str, str, Fits] | None:
    """The instance that a write is about, what it does, and the states that would call for it."""
    path = unquote(request.partition("?")[0]).removeprefix("PUT /v1/agent/")
    if path == "PUT /v1/catalog/deregister":  # Without an ID it would remove the whole node.
        return json.loads(body).get("ServiceID", ""), "took from the catalog", lambda state: (
            not state.live or state.terminating)
    if path.startswith("service/deregister/"):
        return path.rpartition("/")[2], "deregistered", lambda state: not state.live
    if path.startswith("check/update/") and path.endswith(TTL_CHECK):
        status = json.loads(body)["Status"]
        return path.split("/")[-2], f"marked {status}", lambda state: state.health == status
    if path == "service/register":
        sent = json.loads(body)
        statuses = [check.get("Status", "critical") for check in sent["Checks"] if "TTL" in check]
        return sent["ID"], " ".join(["registered", *statuses]), lambda state: (
            state.ip == sent["Address"] and all(each == state.health for each in statuses))
    return None


class History:
    """Of one node's pods. A cluster agent has none, so it may write only config entries."""

    def __init__(self, node: str, record: Record) -> None:
        self._node = node
        self._record = record
        self._lock = threading.Lock()
        self._pasts: dict[str, list[State]] = {}  # by instance ID, from the cursor on
        self.on_register: Callable[[Json], None] = lambda sent: None

    def add(self, ids: Sequence[str], state: State) -> None:
        with self._lock:
            for each in ids:
                self._pasts.setdefault(each, [State()]).append(state)

    def checkpoint(self) -> None:
        with self._lock:
            for past in self._pasts.values():
                del past[:-1]

    def judge(self, request: str, body: bytes) -> None:
        if request.startswith("GET ") or " /v1/config" in request:
            return  # Config entries are judged by their indexes.
        if request.startswith("PUT /v1/agent/service/register"):
            self.on_register(json.loads(body))
        claim = _claim(request, body)
        with self._lock:
            if not claim or claim[0] not in self._pasts:
                self._record.violate("foreign", f"{self._node} sent {request} {body[:200]!r}")
                return
            instance, deed, fits = claim
            past = self._pasts[instance]
            self._record.counts["Consul writes judged"] += 1
            cursor = next((index for index, state in enumerate(past) if fits(state)), None)
            if cursor is None:
                self._record.violate("live pod", f"{self._node} {deed} {instance}, though all "
                                                 f"that it can have known is {past}")
            else:
                del past[:cursor]
