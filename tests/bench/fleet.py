"""What each of 50 idle agents in the role node asks of the servers that they share."""

import collections
import re
import time
from pathlib import Path
from typing import Iterator, Sequence

from lab import Lab, Redis

from .figures import Figure, median, progress
from .workload import QUIET

CLUSTER = 5000


def _connections(port: int) -> int:
    """Established ones, to this port."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(row[2].partition(":")[2], 16) == port and row[3] == "01" for row in rows)


def _redis_calls(redis: Redis) -> collections.Counter[str]:
    found = re.findall(r"cmdstat_(\w+):calls=(\d+)", redis.command("INFO", "commandstats"))
    return collections.Counter({name: int(calls) for name, calls in found if name != "info"})


def _row(name: str, each: float, detail: str = "") -> Figure:
    return Figure(f"Per agent: {name}", f"{each:.3g}{detail}",
                  f"{CLUSTER:,} nodes, if linear: {each * CLUSTER:,.0f}")


def _range(counts: Sequence[float]) -> str:
    return f" ({min(counts):.3g} to {max(counts):.3g})"


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    count, seconds = (10, 30) if quick else (50, 75)
    lab.crds("argo", "istio", "gateway", "meshlet")
    # They share one Consul agent, which by default takes 200 connections from one address.
    consul = lab.consul(config={**QUIET, "limits": {"http_max_conns_per_client": 2000}})
    redis, space = lab.redis(), lab.namespace()
    progress(f"starting {count} agents, each with a pod that no Service selects")
    settings = {"redis.url": redis.url, "routes.enabled": True, "profiles.enabled": True,
                "agent.role": "node"}
    agents = []
    for i in range(count):
        node = lab.node()
        space.pod(f"pod-{i}", node)
        agents.append(lab.agent(settings, node=node, consul=consul))
    lab.kube.client.close()
    at_start = [lab.cluster.requests(agent.account.user) for agent in agents]

    progress(f"watching them for {seconds} s")
    calls_before, began = _redis_calls(redis), time.monotonic()
    time.sleep(seconds)
    calls, elapsed = _redis_calls(redis) - calls_before, time.monotonic() - began
    later = [len(lab.cluster.requests(agent.account.user)) - len(first)
             for agent, first in zip(agents, at_start)]
    rates = [each / (time.monotonic() - began) for each in later]

    watches = [sum(each.verb == "watch" for each in requests) for requests in at_start]
    lists = [sum(each.verb == "list" for each in requests) for requests in at_start]
    yield _row("connections to the API server", _connections(lab.cluster.port) / count)
    yield _row("lists at start", median(lists), _range(lists))
    yield _row("watches", median(watches), _range(watches))
    yield _row("other API requests a second", sum(rates) / count, _range(rates))
    yield _row("connections to Redis", _connections(redis.port) / count)
    trips = (calls["eval"] + calls["evalsha"] + calls["ping"]) / elapsed / count
    yield _row("Redis commands a second", sum(calls.values()) / elapsed / count,
               f", in {trips:.2g} round trips")
