"""Whether memory and descriptors stay flat in the agents that live through the whole campaign.

Both follow the leases that a node holds and the connections that it has pooled, by more than a slow
leak would add. So they are compared at rest: with no lease, and every connection new."""

import re
import time
from pathlib import Path
from statistics import median_low
from typing import NamedTuple, Sequence

from lab import wait_for

from .record import Record, say
from .site import Member


class Usage(NamedTuple):
    kib: int
    descriptors: int


# The allocator takes a while to reach its size, so a short campaign can show only a fast leak.
# A second pool for the API server, once made, keeps two descriptors.
SPARE_WARM, SPARE_COLD = Usage(256, 4), Usage(2048, 4)

# In seconds: meshlet returns free memory every 30, and empties an unused pool after 15.
MEMORY_WINDOW, DESCRIPTOR_WINDOW = 35, 20
LAST_SAMPLES = 8


def usage(node: Member) -> Usage:
    descriptors = len(list(Path(f"/proc/{node.agent.pid}/fd").iterdir()))
    return Usage(node.agent.memory()["RssAnon"], descriptors)


def _by_chance(node: Member) -> int:
    """The connections whose number no leak is needed to change. A pool has as many idle ones as
    there have been calls at once, and the namespaces with a pod here come and go. One that leaked
    before the stock was taken has been broken since, so no proxy lists it."""
    idle = [request for link in (node.api_link, node.consul_link)
            for request in link.latest_requests(answered=True)]
    namespaces = {match[1] for request in node.api_link.latest_requests(answered=False)
                  if (match := re.search(r"/namespaces/([^/]+)/services\?watch", request))}
    return len(idle) + len(namespaces)


def _steady_usage(node: Member) -> Usage:
    """A connection that opens or closes meanwhile can only raise the count."""
    before = _by_chance(node)
    kib, descriptors = usage(node)
    return Usage(kib, descriptors - min(before, _by_chance(node)))


def _is_watching(node: Member) -> bool:
    return bool(node.agent.component("kubernetes")["state"] == "ok" and
                node.agent.status()["synced"])


class Resources:
    def __init__(self, nodes: Sequence[Member]) -> None:
        self._nodes = nodes
        self._at_rest: dict[str, list[Usage]] = {node.name: [] for node in nodes}
        # AddressSanitizer holds freed memory back. It finds the leaks at exit instead.
        self._sanitized = b"__asan_init" in Path(f"/proc/{nodes[0].agent.pid}/exe").read_bytes()

    def now(self) -> str:
        return "; ".join("%d KiB, %d fds" % usage(node) for node in self._nodes)

    def take_stock(self) -> None:
        """The agents need to converge afterwards."""
        for node in self._nodes:
            for link in node.redis_links:
                link.refuse()
        for node in self._nodes:
            wait_for(lambda: not node.leases(), f"{node.name} to lose its leases")
            before = node.api_link.connections
            node.api_link.disconnect()
            node.consul_link.disconnect()
            wait_for(lambda: node.api_link.connections > before and _is_watching(node),
                     f"{node.name} to connect again")

        seen: list[list[Usage]] = []
        end = time.monotonic() + (DESCRIPTOR_WINDOW if self._sanitized else MEMORY_WINDOW)
        while time.monotonic() < end:
            time.sleep(0.5)
            seen.append([_steady_usage(node) for node in self._nodes])
        for node, samples in zip(self._nodes, zip(*seen)):
            # Some watches are still away at first, so the descriptors are those of the end.
            descriptors = median_low(each.descriptors for each in samples[-LAST_SAMPLES:])
            self._at_rest[node.name].append(Usage(min(each.kib for each in samples), descriptors))
            say("  at rest, %s: %d KiB, %d fds" % (node.name, *self._at_rest[node.name][-1]))
            for link in node.redis_links:
                link.restore()

    def judge(self, record: Record) -> list[str]:
        """Judges the last stock, of two or three. Returns lines for the summary."""
        lines = []
        for name, stocks in self._at_rest.items():
            spare = SPARE_WARM if len(stocks) > 2 else SPARE_COLD
            for measure, values, most in zip(Usage._fields, zip(*stocks), spare):
                if len(values) > 1 and not (measure == "kib" and self._sanitized):
                    lines.append(f"{name}, {measure} at rest: {', '.join(map(str, values))}")
                    if values[-1] - max(values[:-1]) > most:
                        record.violate("growth", lines[-1])
        return lines
