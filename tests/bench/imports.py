"""500 imports with 10,000 instances, and a tenth of that."""

import random
import time
from typing import Callable, Iterator

from lab import Agent, Consul, Json, Lab, Namespace, manifests, wait_equal

from .figures import Figure, against, duration, exactly, mib, progress
from .probes import BlockingQuery, Line, Watch, arrivals
from .workload import QUIET, in_parallel

INSTANCES = 20


def _instance(name: str, number: int, healthy: bool = True) -> Json:
    return {"Node": f"vm-{number}", "Address": f"10.9.{number // 200}.{number % 200 + 1}",
            "Service": {"ID": name, "Service": name, "Port": 5432},
            "Check": {"CheckID": name, "Name": "up", "ServiceID": name,
                      "Status": "passing" if healthy else "critical"}}


def _fill(lab: Lab, count: int) -> tuple[Consul, Namespace]:
    progress(f"creating {count} imports with {count * INSTANCES:,} instances")
    consul = lab.consul(config=QUIET)
    space = lab.namespace(annotations={"meshlet.io/consul-imports": "*"})
    in_parallel(lambda i: consul.put("/v1/catalog/register", _instance(f"db-{i // INSTANCES}", i)),
                range(count * INSTANCES))
    in_parallel(lambda i: space.create(manifests.service(
        f"db-{i}", selector={}, clusterIP="None", annotations={"meshlet.io/import": f"db-{i}"})),
        range(count))
    return consul, space


def _slice_writes(agent: Agent) -> int:
    return sum(each.resource == "endpointslices" for each in agent.writes())


def _changes(lab: Lab, consul: Consul, space: Namespace, agent: Agent, count: int,
             samples: int) -> Iterator[Figure]:
    """The reference hears of the same change by a blocking query, and then writes a slice of its
    own; the two are timed apart, so that they do not compete."""
    progress("changing one instance's health at a time")
    register, api, query = Line(consul.client), Line(lab.kube.client), BlockingQuery(consul)
    other = lab.namespace()
    model = space.list("EndpointSlice")[0]
    other.create({**model, "metadata": {"name": "direct", "labels": {
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}}})
    ours, direct = Watch(lab.kube, "EndpointSlice", space.name), Watch(
        lab.kube, "EndpointSlice", other.name)
    for number in range(INSTANCES):
        consul.put("/v1/catalog/register", _instance("reference", number))

    def fail(name: str, number: int, healthy: bool) -> float:
        time.sleep(0.05)
        sent = time.perf_counter()
        register.send("PUT", "/v1/catalog/register", _instance(name, number, healthy))
        return sent

    taken, reference = [], []
    written = _slice_writes(agent)
    for turn, number in enumerate(random.Random(1).sample(range(count * INSTANCES), samples)):
        for healthy in (False, True):
            sent = fail(f"db-{number // INSTANCES}", number, healthy)
            ours.event()
            taken.append(time.perf_counter() - sent)
            register.reply().read()

        query.arm("/v1/health/service/reference")
        sent = fail("reference", 0, turn % 2 == 1)
        arrivals({"query": query})
        model["endpoints"][0]["conditions"]["ready"] = turn % 2 == 1
        api.send("PATCH", lab.kube.path("EndpointSlice", "direct", other.name),
                 {"endpoints": model["endpoints"]})
        direct.event()
        reference.append(time.perf_counter() - sent)
        query.result()
        register.reply().read()
        api.reply().read()

    agent.cli("wait")
    written = _slice_writes(agent) - written
    yield against(f"A health change among {count} imports, to its slice", taken,
                  "A blocking query and a direct write", reference, 3)
    yield exactly("Slices written for it", f"{written / len(taken):g} a change", "", "One",
                  written - len(taken))


def _slice_bytes(lab: Lab, node: Agent) -> int:
    """What the node's own lists of EndpointSlices give now."""
    return sum(len(str(item)) for each in node.requests()
               if each.resource == "endpointslices" and each.verb == "list"
               for item in lab.kube.client.call("GET", each.uri)["items"])


def _growth(name: str, show: Callable[[float], str], small: float, large: float) -> Figure:
    return Figure(name, f"{show(large)}: {large / small:.1f}×", f"A tenth of them: {show(small)}",
                  "10×", large / small / 10)


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    largest = 60 if quick else 500
    seconds, memory = [], []
    for count in (largest // 10, largest):
        consul, space = _fill(lab, count)
        agent = lab.agent({"agent.role": "cluster", "import.enabled": True,
                           "redis.url": lab.redis().url}, consul=consul, start=False)
        started = time.perf_counter()
        agent.start()
        agent.cli("wait", "--timeout", "10m", timeout=660)
        wait_equal(lambda: agent.status()["counts"]["imported_endpoints"], count * INSTANCES, 600)
        seconds.append(time.perf_counter() - started)
        memory.append(agent.memory()["RssAnon"])
        yield from _changes(lab, consul, space, agent, count, 5 if quick else 50)

        if count == largest:
            received = _slice_bytes(lab, lab.agent({"agent.role": "node"}, consul=consul))
            yield exactly("Imported slices that reach a node", f"{received} bytes", "", "None",
                          received)
        agent.stop()
        space.annotate("Namespace", space.name, {"meshlet.io/consul-imports": None})
        for kind in ("Service", "EndpointSlice"):
            lab.kube.client.call("DELETE", lab.kube.path(kind, "", space.name))

    instances = f"{largest * INSTANCES:,} imported instances"
    yield _growth(f"First sync of {instances}", duration, *seconds)
    yield _growth(f"Private memory with {instances}", mib, *memory)
