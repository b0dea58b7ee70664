"""Pods with the readiness gate, for a stand-in kubelet to run."""

from lab import manifests, wait_equal

GATE = "meshlet.io/registered"


def gated_pod(ns, name, node, *others, **options):
    gates = [{"conditionType": each} for each in (GATE, *others)]
    return ns.create(manifests.pod(name, node, spec={"readinessGates": gates}, **options))


def condition(ns, name, kind=GATE):
    return {each["type"]: each for each in ns.get("Pod", name)["status"]["conditions"]}[kind]


def wait_gate(ns, name, status, reason, timeout=30):
    """Returns the condition's message."""
    wait_equal(lambda: [condition(ns, name)[key] for key in ("status", "reason")],
               [status, reason], timeout)
    return condition(ns, name)["message"]


def gate_writes(agent, pod):
    return [each for each in agent.writes() if f"/pods/{pod}/status" in each.uri]
