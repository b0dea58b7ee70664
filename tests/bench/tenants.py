"""What one tenant's costliest inputs take of an agent's memory, and of a bystander's time."""

import time
from typing import Callable, Iterator

import gateway_api as api
from lab import Agent, Json, Lab, LabError, Namespace, wait_for
from lab.argo import Canary

from .figures import Figure, duration, median, mib, progress
from .probes import wait_ready
from .workload import QUIET, Flipper, add_pods, add_services

LIMIT, MOST_PEAK_KIB, MOST_DELAY = 256 << 20, 128 << 10, 10
UPSTREAMS = "~/connect-service-upstreams"

# Makes its objects, and yields after each so that the bystander can be timed.
Input = Callable[[Lab, Namespace, str], Iterator[object]]


def _heavy_route(parent: Json) -> Json:
    return api.route("heavy", parent, *(
        api.rule([api.match(f"/{i}/{j}", headers={"x": "v" * 1000}) for j in range(8)], "web")
        for i in range(16)))


def _gateway(lab: Lab, space: Namespace, listeners: int, **fields: object) -> Json:
    name = lab.unique("class")
    lab.kube.create(api.gateway_class(name))
    return space.create(api.gateway("edge", name, *(
        api.listener(f"l{i}", 8000 + i, **fields) for i in range(listeners))))


def _hosts(number: int) -> Json:
    return api.route(f"hosts-{number}", api.on_gateway("edge"), api.rule("/", "web"),
                     hostnames=[f"h{number}-{i}.example" for i in range(16)])


def own_gateway(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """64 listeners, 16 hostnames and 128 long matches"""
    yield space.service("web")
    yield _gateway(lab, space, 64)
    yield space.create(_hosts(0))
    yield space.create(_heavy_route(api.on_gateway("edge")))


def shared_gateway(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """Those matches on another's Gateway of 1,008 hostnames"""
    owner = lab.namespace()
    owner.service("web")
    _gateway(lab, owner, 1, allowedRoutes={"namespaces": {"from": "All"}})
    for number in range(63):
        owner.create(_hosts(number))
    wait_for(lambda: all("status" in each for each in owner.list("HTTPRoute")), timeout=120)
    yield space.service("web")
    yield space.create(_heavy_route(api.on_gateway("edge", namespace=owner.name)))


def _upstreams(count: int) -> Json:
    return {UPSTREAMS: ",".join(f"u{i}:{1024 + i}" for i in range(count))}


def upstreams_by_services(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """A pod with 10,000 upstreams behind 40 Services"""
    for i in range(40):
        space.service(f"web-{i}", selector={"app": "web"})
    yield space.pod("web-0", node, mesh=True, annotations=_upstreams(10_000))


def upstreams(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """A pod with 16,000 upstreams"""
    space.service("web")
    yield space.pod("web-0", node, mesh=True, annotations=_upstreams(16_000))


def tags(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """A Service with 100,000 tags and 30 pods"""
    for i in range(30):
        space.pod(f"web-{i}", node)
    yield space.service("web", sync=True, annotations={"~/service-tags": "a," * 100_000})


def pods_by_services(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """50 pods behind 300 Services each"""
    for i in range(300):
        space.service(f"web-{i}", selector={"app": "web"}, sync=True, clusterIP="None")
    for i in range(50):
        yield space.pod(f"web-{i}", node)


def large_services(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """300 Services of 250 KB"""
    space.pod("web-0", node)
    for i in range(300):
        yield space.service(f"s{i}", clusterIP="None", annotations={"~/note": "x" * 250_000})


def small_services(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """20,000 small Services"""
    for i in range(20_000):
        made = space.service(f"s{i}", clusterIP="None", sync=True)
        if i % 100 == 0:
            yield made


def slices(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """120 hand-made EndpointSlices, each naming 1,000 pods of its own"""
    for i in range(120):
        endpoints = [{"addresses": [f"10.244.{j // 250}.{j % 250 + 1}"],
                      "targetRef": {"kind": "Pod", "name": f"{i}-{j}"}} for j in range(1000)]
        yield space.create({
            "kind": "EndpointSlice", "addressType": "IPv4", "endpoints": endpoints,
            "metadata": {"name": f"s{i}", "labels": {"kubernetes.io/service-name": "web"}}})


def rollouts(lab: Lab, space: Namespace, node: str) -> Iterator[object]:
    """30 Rollouts, each on a VirtualService of 3,000 routes"""
    for i in range(30):
        canary = Canary(space, f"r{i}", annotated=True)
        space.patch("VirtualService", canary.name, {"spec": {"http": [canary.route(), *(
            {"name": f"o{j}", "route": [{"destination": {"host": "x"}}]} for j in range(3000))]}})
        yield canary.pod(node)


INPUTS: tuple[Input, ...] = (own_gateway, shared_gateway, upstreams_by_services, upstreams, tags,
                             pods_by_services, large_services, small_services, slices, rollouts)


def _peak(agent: Agent) -> int:
    if not agent.running:
        raise LabError(f"{agent.name} died:\n{agent.tail()}")
    return agent.memory()["VmHWM"]


def _try(lab: Lab, make: Input) -> Iterator[Figure]:
    progress(str(make.__doc__))
    node, consul = lab.node(), lab.consul(config=QUIET)
    bystander = add_pods(node, add_services(lab, 1, 1), 5, mesh=False)[0]
    agent = lab.agent({"redis.url": lab.redis().url, "routes.enabled": True}, node=node,
                      consul=consul, allow=[""], start=False)
    agent.wrapper = ["prlimit", f"--data={LIMIT}"]
    agent.start()
    wait_ready(agent)
    flipper = Flipper(lab, consul)
    usual = median([flipper.flip(bystander)["catalog"] for _ in range(30)])

    space = lab.namespace()
    space.service("kept", sync=True)
    space.pod("kept-0", node, app="kept")
    kept = f"{space}_kept-0_kept"
    wait_for(lambda: kept in consul.services())

    delays = [flipper.flip(bystander)["catalog"] for _ in make(lab, space, node)]
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        delays += [flipper.flip(bystander)["catalog"] for _ in range(10)]
        if not agent.status()["pending_writes"]:
            break
    reasons = sorted({each["reason"] for each in agent.problems()})
    if "OverBudget" not in reasons:
        raise LabError(f"{make.__name__} reached no limit: {reasons}")
    peak = _peak(agent)
    agent.restart()
    agent.cli("wait", "--timeout", "2m", timeout=150)
    peak = max(peak, _peak(agent))
    if consul.health().get(kept) != "passing":
        raise LabError(f"{make.__name__} cost the tenant an instance that it had")

    ratio = max(delays) / usual
    yield Figure(
        f"Tenant: {make.__doc__}",
        f"{mib(peak)} peak; the bystander's slowest of {len(delays)} changes "
        f"{duration(max(delays))}: {ratio:.1f}×; {', '.join(reasons)}",
        f"Before it: {duration(usual)}", f"128 MiB, {MOST_DELAY}×",
        max(peak / MOST_PEAK_KIB, ratio / MOST_DELAY))


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    lab.crds("argo", "istio", "gateway", "meshlet")
    cluster = lab.cluster
    for make in INPUTS[:5] if quick else INPUTS:
        scope = Lab(lab.folder / make.__name__, lambda: cluster)
        try:
            yield from _try(scope, make)
        finally:
            scope.close()
