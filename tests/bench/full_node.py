"""A full node: cold start, a change during it, idling, and memory."""

import time
from typing import Iterator

from lab import Agent, Lab, wait_for

from .figures import Figure, against, mib, progress
from .probes import cpu_seconds, is_ready
from .workload import Flipper, Pod, add_pods, add_services, cold_agent, cold_start, empty_consul

Call = tuple[str, bytes]


def _record(lab: Lab, agent: Agent, pods: int) -> list[Call]:
    """The calls to Consul that a cold start makes."""
    proxy = lab.http_proxy(agent.consul)
    agent.settings.update({"consul.address": proxy.url, "consul.resync": "1h"})
    cold_start(agent, 2 * pods)
    agent.settings.update({"consul.address": agent.consul.url, "consul.resync": None})
    return list(proxy.requests)


def _replay(agent: Agent, calls: list[Call]) -> float:
    empty_consul(agent)
    started = time.perf_counter()
    for request, body in calls:
        method, path = request.split()
        if "index=" not in path:  # A query that follows the catalog would be held.
            assert agent.consul.client.request(method, path, body or None).status == 200
    return time.perf_counter() - started


def _flips_in_burst(lab: Lab, agent: Agent, pod: Pod) -> list[float]:
    """Flips a pod, which must be among the first registered, until the cold start is over."""
    empty_consul(agent)
    flipper = Flipper(lab, agent.consul)
    agent.start(wait=False)
    wait_for(lambda: pod.instance in agent.consul.health(), "the first pod")
    samples = []
    while not is_ready(agent):
        samples.append(flipper.flip(pod)["catalog"])
    return samples[:-1]  # The last one may have outlasted the burst.


def _idle(agent: Agent, seconds: int, windows: int) -> Figure:
    progress(f"idling for {seconds * windows} s")
    shares = []
    for _ in range(windows):
        before = cpu_seconds(agent)
        time.sleep(seconds)
        shares.append((cpu_seconds(agent) - before) / seconds * 100)
    mean = sum(shares) / windows
    return Figure("Idle CPU, 250 mesh pods",
                  f"{mean:.3f}% of a core ({min(shares):.3f} to {max(shares):.3f} over {windows} "
                  f"windows of {seconds} s)", "", "0.3%", mean / 0.3)


def _controller_memory(lab: Lab, services: int) -> dict[str, int]:
    progress("letting kube-controller-manager handle the same objects")
    controllers = lab.cluster.start_controllers()

    def slices() -> int:
        page = lab.kube.client.call("GET", lab.kube.path("EndpointSlice"), None, {"limit": 1})
        return page["metadata"].get("remainingItemCount", 0) + 1

    wait_for(lambda: slices() >= services, "a slice for each Service", 600)
    memory = controllers.memory()
    controllers.kill()
    return memory


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    node = lab.node()
    pods = add_pods(node, add_services(lab, 25, 3000), 250)
    agent = cold_agent(lab, node)
    calls = _record(lab, agent, len(pods))

    runs = 2 if quick else 5
    progress(f"{runs} cold starts, each beside a replay of its {len(calls)} calls")
    oldest = min(pods, key=lambda pod: (
        pod.namespace.get("Pod", pod.name)["metadata"]["creationTimestamp"], pod.namespace.name,
        pod.name))
    replays, bursts, starts = [], [], []
    for _ in range(runs):
        replays.append(_replay(agent, calls))
        bursts += _flips_in_burst(lab, agent, oldest)
        starts.append(cold_start(agent, 2 * len(pods)))
    yield against("Cold start, 250 mesh pods", starts, "Its Consul calls, replayed one at a time",
                  replays, 1.5)

    flipper = Flipper(lab, agent.consul)
    at_rest = [flipper.flip(oldest)["catalog"] for _ in range(100 if quick else 300)]
    yield against("Readiness change during that start", bursts, "At rest", at_rest, 5)
    ours = agent.memory()  # Before it idles and returns memory, as the reference does not.
    yield _idle(agent, 10 if quick else 20, 3)

    agent.stop()
    agent.consul.kill()
    theirs = _controller_memory(lab, 3000)
    for name, key, most in (("Private", "RssAnon", 10), ("Peak resident", "VmHWM", 32)):
        yield Figure(f"{name} memory, 250 mesh pods and 3,000 Services", mib(ours[key]),
                     f"Endpoint controllers: {mib(theirs[key])}", f"{most} MiB",
                     ours[key] / 1024 / most)
