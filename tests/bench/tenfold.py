"""How the costs of a full node grow when it has ten times the pods and Services."""

import time
from dataclasses import dataclass
from typing import Iterator, Sequence

from lab import Lab

from .figures import Figure, against, duration, median, mib, progress, spread
from .probes import cpu_seconds, ready_within
from .workload import Flipper, Service, add_pods, add_services, cold_agent, cold_start

MESH_PATIENCE = 60


@dataclass
class Costs:
    starts: list[float]
    start_cpu: list[float]
    consul_cpu: list[float]
    event_cpu: list[float]
    memory: dict[str, int]


def _plain(lab: Lab, services: Sequence[Service], count: int, runs: int) -> Costs:
    node = lab.node()
    pods = add_pods(node, services, count, mesh=False)
    agent = cold_agent(lab, node)
    progress(f"{runs} cold starts, then readiness changes")
    costs = Costs([], [], [], [], {})
    for _ in range(runs):
        costs.starts.append(cold_start(agent, count))
        costs.start_cpu.append(cpu_seconds(agent))
        costs.consul_cpu.append(cpu_seconds(agent.consul))

    flipper = Flipper(lab, agent.consul)
    for i in range(200):
        before = cpu_seconds(agent)
        flipper.flip(pods[i % 5])
        costs.event_cpu.append(cpu_seconds(agent) - before)
    costs.memory = agent.memory()
    agent.stop()
    agent.consul.kill()
    return costs


def _mesh_start(lab: Lab, services: Sequence[Service], count: int) -> float:
    node = lab.node()
    add_pods(node, services, count)
    agent = cold_agent(lab, node)
    elapsed = median([cold_start(agent, 2 * count) for _ in range(3)])
    agent.stop()
    agent.consul.kill()
    return elapsed


def _mesh_try(lab: Lab, services: Sequence[Service], count: int, base: float) -> Figure:
    node = lab.node()
    add_pods(node, services, count)
    agent = cold_agent(lab, node)
    progress(f"giving their cold start {MESH_PATIENCE} s")
    started = time.perf_counter()
    agent.start(wait=False)
    finished = ready_within(agent, MESH_PATIENCE)
    elapsed = time.perf_counter() - started
    done = 2 * count if finished else agent.status()["counts"]["instances"]
    outcome = duration(elapsed) if finished else (
        f"Unfinished after {duration(elapsed)}, at {done:,} of {2 * count:,} instances")
    whole = elapsed * 2 * count / max(done, 1)  # Stopping early must not meet the target.
    return Figure(f"Cold start, {count:,} mesh pods",
                  f"{outcome}; CPU: Consul {duration(cpu_seconds(agent.consul))}, meshlet "
                  f"{duration(cpu_seconds(agent))}; {mib(agent.memory()['VmHWM'])} peak resident",
                  f"A tenth of it: {duration(base)}", "10×", whole / base / 10)


def measure(lab: Lab, quick: bool) -> Iterator[Figure]:
    scale = 5 if quick else 25  # Namespaces, each with 10 pods and 120 Services.
    few = add_services(lab, scale, scale * 120)
    base, base_mesh = _plain(lab, few, scale * 10, 5), _mesh_start(lab, few, scale * 10)
    many = add_services(lab, scale * 10, scale * 1200)
    ten = _plain(lab, many, scale * 100, 3)

    tenth = "A tenth of it"
    yield against(f"Cold start, {scale * 100:,} plain pods and {scale * 1200:,} Services",
                  ten.starts, tenth, base.starts, 10)
    yield against("meshlet's CPU for that start", ten.start_cpu, tenth, base.start_cpu, 10)
    growth = median(ten.consul_cpu) / median(base.consul_cpu)
    yield Figure("Consul's CPU for that start", f"{spread(ten.consul_cpu)}: {growth:.1f}×",
                 f"{tenth}: {spread(base.consul_cpu)}")
    for name, key in (("Private", "RssAnon"), ("Peak resident", "VmHWM")):
        ratio = ten.memory[key] / base.memory[key]
        yield Figure(f"{name} memory at that size", f"{mib(ten.memory[key])}: {ratio:.1f}×",
                     f"{tenth}: {mib(base.memory[key])}", "10×", ratio / 10)
    yield against("meshlet's CPU for one readiness change at that size", ten.event_cpu, tenth,
                  base.event_cpu, 1.25)
    yield _mesh_try(lab, many, scale * 100, base_mesh)
