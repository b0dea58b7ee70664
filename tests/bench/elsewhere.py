"""What pod churn on other nodes sends to this one."""

import asyncio
import collections
import re
import threading
from contextlib import closing
from typing import Any, Iterator

from lab import ControlPlane, HttpProxy, Lab, wait_equal, wait_for

from .figures import Figure, exactly, progress
from .probes import Watch
from .workload import Pod, add_pods, add_services, in_parallel


class Tap(HttpProxy):
    """Keeps all that the API server sends to a client."""

    def __init__(self, cluster: ControlPlane) -> None:
        super().__init__(cluster.port, cluster.serving.server_context(),
                         cluster.ca.client_context())
        self.seen = bytearray()
        self.restore()

    async def _pass_replies(self, link: Any, source: asyncio.StreamReader,
                            sink: asyncio.StreamWriter) -> None:
        while data := await source.read(65536):
            self.seen += data
            sink.write(data)


def _churn(pod: Pod, times: int) -> None:
    for i in range(times):
        pod.namespace.set_ready(pod.name, bool(i % 2))


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    lab.crds("meshlet")
    pods = add_pods(lab.node(), add_services(lab, 1, 20), 100)
    space, node = pods[0].namespace, lab.node()
    space.pod("here", node, app=pods[0].service, mesh=True)  # It shares their Service.
    lab.cluster.start_controllers()
    wait_equal(lambda: sum(len(each["endpoints"] or ()) for each in space.list("EndpointSlice")),
               len(pods) + 1)

    with closing(Tap(lab.cluster)) as tap:
        agent = lab.agent(node=node, api=tap)
        wait_for(lambda: sum("watch=true" in each for each, _ in tap.requests) >= 5, "its watches")
        agent.cli("wait")
        wait_for(agent.report_writes, "its NodeReport")
        slices, slice_bytes = Watch(lab.kube, "EndpointSlice"), [0]

        def read_slices() -> None:
            while (line := slices.line()) and b'"name":"the-end' not in line:
                slice_bytes[0] += len(line)

        reader = threading.Thread(target=read_slices)
        reader.start()
        changes = 200 if quick else 2000
        progress(f"changing pods on another node {changes:,} times")
        tap.seen.clear()
        tap.requests.clear()
        in_parallel(lambda pod: _churn(pod, changes // len(pods)), pods)
        seen, requests = bytes(tap.seen), [each for each, _ in tap.requests]
        space.service("the-end")
        reader.join()
        space.set_ready("here", False)
        wait_for(lambda: b'{"type":"MODIFIED","object"' in tap.seen[len(seen):],
                 "a change here, to show that the watch and the tap work")

    kinds = collections.Counter(re.findall(rb'\{"type":"([A-Z]+)","object"', seen))
    bookmarks, probes = kinds.pop(b"BOOKMARK", 0), requests.count("GET /version")
    renewals = sum("watch=true" in each for each in requests)  # Through the tap, each lasts 25 s.
    others = [each for each in requests if each != "GET /version" and "watch=true" not in each]
    events = sum(kinds.values())
    yield exactly(f"Bytes received during {changes:,} pod changes on other nodes",
                  f"{len(seen):,} bytes: {events} events, {bookmarks} bookmarks, replies to "
                  f"{probes} liveness probes, {renewals} renewed watches and "
                  f"{', '.join(others) or 'nothing else'}",
                  f"A watcher of all EndpointSlices: {slice_bytes[0]:,} bytes",
                  "Only bookmarks, probes and renewals", events + len(others))
