"""meshlet and consul-k8s's endpoints controller, in turn on like work under one API server."""

import time
from typing import Callable, Iterator

from lab import Lab, wait_equal
from lab.process import Process
from peers.injector import BINARY, MISSING, Injector
from peers.nodes import add_nodes

from .figures import Figure, against, mib, progress
from .probes import cpu_seconds
from .workload import QUIET, Flipper, Pod, _manifest, in_parallel

THEIRS = "consul-k8s 0.49"
SERVICES, REPLICAS, ROLLED, WARM_UP = 22, 5, 100, 40
PODS = SERVICES * REPLICAS


class Side:
    """A Consul datacenter with client agents, a namespace of mesh pods, and what syncs the two."""

    def __init__(self, lab: Lab, agents: int, ours: bool) -> None:
        self.lab, self.space = lab, lab.namespace()
        self.server = lab.consul(config=QUIET)
        self.nodes = add_nodes(lab, self.server, agents, QUIET)
        self.syncers: list[Process] = []
        app = lab.unique("app")  # One namespace holds a name, whichever Consul has it.
        for i in range(SERVICES):
            self.space.service(f"{app}-{i}", clusterIP="None")
        # One Service after another: Kubernetes holds back a Service that has just changed.
        self.pods = [Pod(self.space, f"{app}-{i}-{replica}", f"{app}-{i}", True)
                     for replica in range(REPLICAS) for i in range(SERVICES)]
        self.homes = {pod.name: self.nodes[(i // SERVICES + i % SERVICES) % agents]
                      for i, pod in enumerate(self.pods)}
        in_parallel(lambda pod: self.space.create({
            **_manifest(pod.name, self.homes[pod.name].name, pod.service, True),
            "status": self.homes[pod.name].running()}), self.pods)

        if ours:
            self.syncers += [lab.agent({"sync.yield_to_lease": ""}, node=node.name,
                                       consul=node.consul) for node in self.nodes]
        else:
            injector = Injector(lab, self.server.url, [
                f"-allow-k8s-namespace={self.space}", "-default-enable-transparent-proxy=false",
                "-log-level=warn"])
            for node in self.nodes:
                injector.announce_agent(node.name, node.address)
            self.syncers.append(injector)
        wait_equal(lambda: sum(len(node.consul.health()) for node in self.nodes), PODS, 300)
        self._flipper = Flipper(lab, self.server)
        self._turn = self._revision = 0
        self.consul_cpu: list[float] = []  # for each rollout
        self.rest()

    def rest(self) -> None:
        """Waits until it has finished what a change began, so that no sample pays for another."""
        def used() -> float:
            return sum(map(cpu_seconds, self.syncers))

        before = -1.0
        while (now := used()) - before > 0.001:
            before = now
            time.sleep(0.02)

    def flip(self) -> float:
        """Of the next pod whose Consul agent is not the one that freeze() stops."""
        while True:
            self._turn += 1
            pod = self.pods[self._turn % PODS]
            if len(self.nodes) == 1 or self.homes[pod.name] is not self.nodes[-1]:
                break
        seconds = self._flipper.flip(pod)["catalog"]
        self.rest()
        return seconds

    def freeze(self) -> None:
        self.nodes[-1].consul.freeze()

    def roll(self) -> float:
        """Seconds from the first new pod's readiness until the catalog has just the new pods.

        Each new pod turns ready and an old one is deleted, as fast as the API server takes it.
        """
        if not self._revision:
            self.space.service("rolled", clusterIP="None")
        self._revision += 1
        names = {f"rolled-{self._revision}-{i}": self.nodes[i % len(self.nodes)]
                 for i in range(ROLLED)}
        in_parallel(lambda name: self.space.create(
            _manifest(name, names[name].name, "rolled", True)), names)
        self.rest()

        consuls = [self.server, *(node.consul for node in self.nodes)]
        cpu = sum(map(cpu_seconds, consuls))
        started = time.perf_counter()
        for i, (name, node) in enumerate(names.items()):
            self.space.patch_status("Pod", name, node.running())
            if self._revision > 1:
                self.space.delete("Pod", f"rolled-{self._revision - 1}-{i}")
        wanted = {(f"{name}-rolled", "passing") for name in names}
        while wanted != {(row["ServiceID"], row["Status"])
                         for row in self.server.get("/v1/health/checks/rolled")}:
            assert time.perf_counter() - started < 600, "the rollout never showed"
            time.sleep(0.02)
        elapsed = time.perf_counter() - started
        self.consul_cpu.append(sum(map(cpu_seconds, consuls)) - cpu)
        self.rest()
        return elapsed

    def reconnect(self) -> None:
        """The API server closes a connection that is idle throughout the rollouts."""
        self._flipper = Flipper(self.lab, self.server)

    def private_memory(self) -> list[int]:
        return [each.memory()["RssAnon"] for each in self.syncers]

    def close(self) -> None:
        for process in (*self.syncers, *(node.consul for node in self.nodes), self.server):
            process.kill()
        in_parallel(lambda pod: self.space.delete("Pod", pod.name), self.pods)
        for name in {pod.service for pod in self.pods}:
            self.space.delete("Service", name)


def _in_turn(count: int, step: Callable[[Side], float], ours: Side,
             theirs: Side) -> tuple[list[float], list[float]]:
    pairs = [(step(ours), step(theirs)) for _ in range(count)]
    return [each[0] for each in pairs], [each[1] for each in pairs]


def _sides(lab: Lab, agents: int) -> tuple[Side, Side, int]:
    """Ours, theirs, and its memory from before ours existed: it caches every pod of the cluster."""
    theirs = Side(lab, agents, ours=False)
    for _ in range(WARM_UP):
        theirs.flip()
    memory = theirs.private_memory()[0]
    return Side(lab, agents, ours=True), theirs, memory


def _memory(name: str, ours: int, theirs: int, most: float | None) -> Figure:
    return Figure(name, f"{mib(ours)}: {ours / theirs:.2f}×", f"{THEIRS}: {mib(theirs)}",
                  f"{most:g}×" if most else "", ours / theirs / most if most else None)


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    if not BINARY:
        progress(f"skipped: {MISSING}")
        return
    lab.crds("meshlet")
    lab.cluster.start_controllers("endpoint")
    count = 40 if quick else 220

    progress("one Consul agent")
    ours, theirs, memory = _sides(lab, 1)
    mine, other = _in_turn(count, Side.flip, ours, theirs)
    yield against("Readiness change to catalog, one Consul agent", mine, THEIRS, other, 0.6)
    yield _memory(f"Private memory, {PODS} pods on one node", ours.private_memory()[0], memory,
                  0.2)
    ours.close()
    theirs.close()

    progress("ten Consul agents")
    ours, theirs, memory = _sides(lab, 10)
    mine, other = _in_turn(count, Side.flip, ours, theirs)
    yield against("Readiness change to catalog, ten Consul agents", mine, THEIRS, other, 0.25)
    yield _memory("Private memory, all ten nodes' together", sum(ours.private_memory()), memory,
                  None)

    progress(f"rolling {ROLLED} pods")
    _in_turn(1, Side.roll, ours, theirs)
    mine, other = _in_turn(1 if quick else 3, Side.roll, ours, theirs)
    yield against(f"A rollout of {ROLLED} pods over ten nodes", mine, THEIRS, other, 0.5)
    yield against("CPU that the eleven Consul processes use in it", ours.consul_cpu[1:],
                  f"Under {THEIRS}", theirs.consul_cpu[1:], None)

    progress("freezing one Consul agent")
    ours.reconnect()
    usual = [ours.flip() for _ in range(count)]
    ours.freeze()
    mine = [ours.flip() for _ in range(count)]
    yield against("Readiness change on other nodes, one Consul agent frozen", mine,
                  "With none frozen", usual, 1.2)
    theirs.reconnect()
    theirs.freeze()
    yield against("The same beside consul-k8s", mine, THEIRS,
                  [theirs.flip() for _ in range(3 if quick else 5)], None)
