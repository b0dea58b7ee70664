"""A change to one of 1,000 HTTPRoutes whose backends are subsets of 2,000 pods."""

import os
import re
from contextlib import closing
from typing import Iterator
from unittest import mock

from lab import Lab, Namespace, wait_equal

from .elsewhere import Tap
from .figures import Figure, against, exactly, mib, progress
from .routes import add_routes, on_service, start_leader, time_changes
from .workload import in_parallel

PODS_PER_VERSION = 5


def _reference(lab: Lab, space: Namespace, count: int) -> tuple[str, list[float]]:
    """The same changes with no pods: by the binary in MESHLET_BENCH_RELEASE, if that is set."""
    release = os.environ.get("MESHLET_BENCH_RELEASE")
    with mock.patch.dict(os.environ, {"MESHLET_BIN": release} if release else {}):
        agent = start_leader(lab, count)
        samples = time_changes(lab, space, agent, count).samples
    agent.stop()
    agent.consul.stop()
    return "An earlier release" if release else "This build, with no pods", samples


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    count = 200 if quick else 1000
    lab.crds("gateway")
    space = lab.namespace(labels={"meshlet.io/routes": "true"})
    apps = add_routes(space, count, on_service)
    reference, before = _reference(lab, space, count)

    node = lab.node()
    pods = {f"{app}-{version}-{i}": (app, version)
            for app in apps for version in ("v1", "v2") for i in range(PODS_PER_VERSION)}
    progress(f"creating {len(pods):,} pods")
    in_parallel(lambda name: space.pod(name, node, app=pods[name][0], mesh=True,
                                       labels={"version": pods[name][1]},
                                       annotations={"~/connect-service": pods[name][0]}), pods)
    agent = start_leader(lab, count)

    def resolvers() -> str:
        return str(agent.consul.get("/v1/config/service-resolver"))

    assert resolvers().count("Filter") == 2 * len(apps)
    changes = time_changes(lab, space, agent, count)
    yield against(f"Change to one of {count:,} routes with {len(pods):,} backend pods, to Consul",
                  changes.samples, reference, before, 1.25)
    yield changes.figure()
    memory = agent.memory()
    yield Figure("Memory of that leader",
                 f"{mib(memory['RssAnon'])} private, {mib(memory['VmHWM'])} peak resident")

    with closing(Tap(lab.cluster)) as tap:
        standby = lab.agent({"redis.url": agent.settings["redis.url"], "routes.enabled": True},
                            consul=agent.consul, api=tap)
        tap.seen.clear()
        gone = [f"{app}-v1-0" for app in apps]
        in_parallel(lambda name: space.delete("Pod", name), gone)
        wait_equal(lambda: resolvers().count("-v1-0|"), 0, 120)
        seen = bytes(tap.seen)
        standby.stop()
    events = len(re.findall(rb'\{"type":"(?:ADDED|MODIFIED|DELETED)","object"', seen))
    yield exactly(f"Bytes that a node which does not lead receives while {len(gone)} of them go",
                  f"{len(seen):,} bytes: {events} events", "", "Only bookmarks and probes", events)
