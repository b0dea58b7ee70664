"""A change to one of 1,000 HTTPRoutes on Services."""

import random
import time
from dataclasses import dataclass
from typing import Callable, Iterator

from lab import Agent, Consul, Json, Lab, Namespace, wait_equal

from .figures import Figure, exactly, mib, progress, within
from .probes import BlockingQuery, Line, arrivals
from .workload import QUIET, in_parallel

ROUTES_PER_SERVICE = 5
KINDS = ("service-defaults", "service-resolver", "service-splitter", "service-router",
         "ingress-gateway")


def _service(number: int) -> str:
    return f"web-{number // ROUTES_PER_SERVICE}"


def _rules(number: int, path: str) -> list[Json]:
    return [{"matches": [{"path": {"type": "PathPrefix", "value": path}}],
             "backendRefs": [{"name": _service(number), "port": 80, "weight": 9},
                             {"name": f"{_service(number)}-next", "port": 80, "weight": 1}]}]


def _versions(consul: Consul) -> dict[str, int]:
    return {f"{kind}/{entry['Name']}": entry["ModifyIndex"]
            for kind in KINDS for entry in consul.get(f"/v1/config/{kind}")}


def _routers(consul: Consul) -> dict[str, str]:
    """The entry that serves each path."""
    return {path: f"service-router/{entry['Name']}"
            for entry in consul.get("/v1/config/service-router") for route in entry["Routes"]
            if (path := route["Match"]["HTTP"].get("PathExact"))}


@dataclass
class Changes:
    """Their times, and the entries written for them: all, and those besides their routers."""

    samples: list[float]
    written: int
    strays: int

    def figure(self) -> Figure:
        return exactly("Config entries written for it",
                       f"{self.written / len(self.samples):g} a change; {self.strays} besides "
                       "that route's router", "", "Only its parent's", self.strays)


def on_service(number: int) -> Json:
    return {"parentRefs": [{"group": "", "kind": "Service", "name": _service(number)}]}


def add_routes(space: Namespace, count: int, attachment: Callable[[int], Json]) -> list[str]:
    """`attachment` gives the part of a route's spec that names its parent. Returns the apps, each
    of which has a Service for the version v1 and one for v2."""
    progress(f"creating {count:,} routes")
    apps = sorted({_service(i) for i in range(count)})
    for suffix, version in ("", "v1"), ("-next", "v2"):
        in_parallel(lambda app: space.service(app + suffix, clusterIP="None",
                                              selector={"app": app, "version": version}), apps)
    in_parallel(lambda i: space.create({"kind": "HTTPRoute", "metadata": {"name": f"route-{i}"},
                                        "spec": {**attachment(i), "rules": _rules(i, f"/{i}")}}),
                range(count))
    return apps


def start_leader(lab: Lab, count: int) -> Agent:
    consul = lab.consul(config=QUIET)
    agent = lab.agent({"redis.url": lab.redis().url, "routes.enabled": True}, consul=consul,
                      synced=False)
    wait_equal(lambda: len(_routers(consul)), count, 600)
    agent.cli("wait", "--timeout", "10m", timeout=660)
    return agent


def time_changes(lab: Lab, space: Namespace, agent: Agent, count: int) -> Changes:
    """Changes 100 routes that still have their first path."""
    progress("changing one route at a time")
    consul = agent.consul
    api, router, routers = Line(lab.kube.client), BlockingQuery(consul), _routers(consul)
    samples, written, strays = [], 0, 0
    for number in random.Random(1).sample([i for i in range(count) if f"/{i}" in routers], 100):
        before, entry = _versions(consul), routers[f"/{number}"]
        router.arm(f"/v1/config/{entry}")
        time.sleep(0.05)
        path = f"/changed-{number}"
        sent = time.perf_counter()
        api.send("PATCH", lab.kube.path("HTTPRoute", f"route-{number}", space.name),
                 {"spec": {"rules": _rules(number, path)}})
        arrived = arrivals({"router": router})["router"]
        while f"{path}/" not in str(router.result()):
            router.again()
            arrived = arrivals({"router": router})["router"]
        samples.append(arrived - sent)
        api.reply().read()

        agent.cli("wait")
        touched = {name for name, _ in _versions(consul).items() ^ before.items()}
        written += len(touched)
        strays += len(touched - {entry})
    return Changes(samples, written, strays)


def change_routes(lab: Lab, space: Namespace, count: int, where: str,
                  attachment: Callable[[int], Json]) -> Iterator[Figure]:
    add_routes(space, count, attachment)
    agent = start_leader(lab, count)
    changes = time_changes(lab, space, agent, count)
    yield within(f"Change to one of {count:,} routes on {where}, to Consul", changes.samples, 0.1)
    yield changes.figure()
    memory = agent.memory()
    yield Figure("Memory of that leader",
                 f"{mib(memory['RssAnon'])} private, {mib(memory['VmHWM'])} peak resident")


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    count = 200 if quick else 1000
    lab.crds("gateway")
    space = lab.namespace(labels={"meshlet.io/routes": "true"})
    yield from change_routes(
        lab, space, count, f"{count // ROUTES_PER_SERVICE} Services", on_service)
