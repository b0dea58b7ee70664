"""The readiness gate of a full node, and what following the catalog costs Consul's servers."""

import json
import time
from typing import Iterator

from lab import Agent, HttpProxy, Lab, Namespace, manifests, wait_for
from lab.network import pod_address

from .figures import Figure, against, exactly, mib, progress
from .probes import Line, Watch, wait_ready
from .workload import Flipper, add_pods, add_services, cold_agent, empty_consul

PODS = 110
GATE = "meshlet.io/registered"


def _open_gate(lab: Lab, agent: Agent, space: Namespace, service: str, name: str) -> float:
    """Seconds from sending that a registered pod's containers are ready, until its gate is open."""
    pod = manifests.pod(name, agent.node, app=service,
                        spec={"readinessGates": [{"conditionType": GATE}]})
    space.create({**pod, "status": manifests.pod_status(pod_address(), False)})
    wait_for(lambda: any(each["type"] == GATE
                         for each in space.get("Pod", name)["status"]["conditions"]))
    changes, api = Watch(lab.kube, "Pod", space.name), Line(lab.kube.client)
    time.sleep(0.01)

    sent = time.perf_counter()
    api.send("PATCH", lab.kube.path("Pod", name, space.name) + "/status",
             {"status": {"conditions": [manifests.condition("ContainersReady", True)]}})
    while True:
        line, arrived = changes.line(), time.perf_counter()
        if any((each["type"], each["status"]) == (GATE, "True")
               for each in json.loads(line)["object"]["status"]["conditions"]):
            break
    api.reply().read()
    changes.close()
    api.close()
    space.delete("Pod", name)
    return arrived - sent


def _follows(proxy: HttpProxy, agent: Agent) -> list[str]:
    return [request for request, _ in proxy.requests if f"/{agent.consul.name}?" in request]


def _load(lab: Lab, agent: Agent, seconds: int) -> Iterator[Figure]:
    empty_consul(agent)
    proxy = lab.http_proxy(agent.consul)
    agent.settings["consul.address"] = proxy.url
    agent.start()
    agent.wait_synced()
    yield Figure(f"Reads of the node's catalog entry in a cold start, {PODS} mesh pods",
                 str(len(_follows(proxy, agent))), f"Changes to it: {2 * PODS} or more")

    progress(f"idling for {seconds} s")
    time.sleep(15)  # Until Consul has run each proxy's check once.
    before = len(proxy.requests)
    time.sleep(seconds)
    requests = [request for request, _ in proxy.requests[before:] if "/v1/agent/" not in request]
    writes = [each for each in requests if not each.startswith("GET ")]
    held = {each.partition("?")[0] for each, _ in proxy.requests if "index=" in each}
    yield exactly(f"An idle node's load on Consul's servers, over {seconds} s",
                  f"{len(writes)} writes, {len(held)} held queries, {len(requests)} requests", "",
                  "no write, 2 held", len(writes) + max(len(held) - 2, 0))


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    node = lab.node()
    services = add_services(lab, 1, PODS // 5 + 1)
    pods = add_pods(node, services, PODS)
    agent = cold_agent(lab, node)
    agent.start()
    wait_ready(agent)
    time.sleep(15)  # Until Consul has run each proxy's check once.

    count = 5 if quick else 100
    progress(f"opening {count} gates, in turn with a change of readiness")
    flipper = Flipper(lab, agent.consul)
    gates, flips = [], []
    for i in range(count):
        flips.append(flipper.flip(pods[i % PODS])["catalog"])
        gates.append(_open_gate(lab, agent, *services[-1], f"gated-{i}"))
    yield against(f"Containers ready to gate open, beside {PODS} mesh pods", gates,
                  "A readiness change reaches the catalog", flips, 3)
    private = agent.memory()["RssAnon"]
    yield Figure("Private memory after that", mib(private), "", "10 MiB", private / 1024 / 10)
    yield from _load(lab, agent, 20 if quick else 60)
