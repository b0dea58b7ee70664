"""What the tests of the rollouts job share."""

import socket

from lab import wait_equal, wait_for
from lab.argo import CANARY, HASH_LABEL, STABLE, STEPS, Canary

ISTIO = ("virtualservices", "destinationrules")


def start(lab, redis, settings=None, **options):
    lab.crds("argo", "istio")
    return lab.agent({"redis.url": redis.url, "rollouts.mode": "drive", **(settings or {})},
                     **options)


def row(agent, canary):
    return {(each["namespace"], each["name"]): each
            for each in agent.get("/v1/rollouts")}[canary.ns.name, canary.name]


def wait_row(agent, canary, **wanted):
    __tracebackhide__ = True
    wait_equal(lambda: {key: row(agent, canary)[key] for key in wanted}, wanted)


def wait_routed(agent, canary, weight):
    """Waits until the agent leads, and has seen the routing arrive at this weight."""
    __tracebackhide__ = True
    wait_row(agent, canary, role="leader", live_weight=weight, weight=weight, reason="", changes=[])


def wait_problem(agent, canary, reason):
    """Returns the message of the Rollout's only problem."""
    def found():
        own = [each for each in agent.problems()
               if each["object"] == f"Rollout/{canary.ns}/{canary.name}"]
        assert [each["reason"] for each in own] == [reason], own
        return own[0]["message"]
    agent.allow(f"^Rollout/{canary.ns}/{canary.name}: {reason}: ")
    return wait_for(found, reason)


def istio_writes(agent):
    """The resources of its accepted writes to Istio, in order."""
    return [each.resource for each in agent.writes()
            if each.resource in ISTIO and each.status in (0, 200)]


def holder(redis, canary):
    """The value of the Rollout's lease, which starts with a node's name; or ""."""
    return redis.command("GET", f"meshlet:lease:rollout/{canary.ns}/{canary.name}") or ""


class Plugged(Canary):
    """A Rollout that uses the plugin, and the intents that the plugin would write."""

    def __init__(self, ns, name="web", *, istio=True, service=None, steps=tuple(STEPS)):
        super().__init__(ns, name, subsets=True, steps=steps, managed=["qa"])
        if service:  # The catalog has one instance of each revision.
            self.replicas = 1
            ns.patch("Rollout", name, {"spec": {"replicas": 1}})
            self.scale(STABLE, 1)
        self.sidecars = []
        self.configure({**({"istio": self.router} if istio else {}),
                        **({"consul": {"service": service}} if service else {})})

    def configure(self, config):
        self.ns.patch("Rollout", self.name, {"spec": {"strategy": {"canary": {"trafficRouting": {
            "istio": None, "plugins": {"meshlet/router": config}}}}}})

    def begin(self):
        """As Argo starts an update, before it calls the plugin."""
        self.current = CANARY
        self.report(currentPodHash=CANARY, currentStepIndex=0)

    def intend(self, weight, canary=CANARY, stable=STABLE, routes=(), uid=None):
        owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "controller": True,
                 "name": self.name, "uid": uid or self.uid}
        self.ns.apply({
            "apiVersion": "meshlet.io/v1alpha1", "kind": "TrafficIntent",
            "metadata": {"name": self.name, "ownerReferences": [owner]},
            "spec": {"stableHash": stable, "canaryHash": canary, "weight": weight,
                     "managedRoutes": [{"name": "qa", "step": step} for step in routes]}})

    def answered(self, reason, weight):
        """Waits for this answer to the present intent, and returns its message."""
        def answer():
            intent = self.ns.get("TrafficIntent", self.name)
            status = intent["status"]
            condition, = status["conditions"]
            assert status["observedGeneration"] == intent["metadata"]["generation"]
            assert (condition["reason"], status["weight"]) == (reason, weight), status
            assert condition["status"] == str(reason == "Applied")
            return condition["message"]
        return wait_for(answer, reason)

    def mesh_pod(self, node, revision, service, ready=True):
        name = f"{self.name}-{revision}"
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True, "name": name,
                 "uid": revision}
        pod = self.ns.pod(name, node, app=service, mesh=True, ready=ready,
                          labels={HASH_LABEL: revision}, meta={"ownerReferences": [owner]})
        self.sidecars.append(socket.create_server((pod["status"]["podIP"], 20000)))
        return name
