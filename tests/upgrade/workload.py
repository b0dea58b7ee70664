"""Work for every job, in each form that leaves a mark of its own on a server."""

import json

from gateway_api import (Mesh, Request, backend, gateway, gateway_class, listener, match,
                         on_gateway, on_service, our_parents, rewrite, route, rule, summarise,
                         verdict)
from lab import Json, wait_equal, wait_for
from lab.argo import CANARY, HASH_LABEL, STABLE, Canary, header_step

from .installation import Installation

MESH: dict[str, Json] = {
    "web": {},
    "web-v2": {"~/service-tags": r"v2,a\,b,$POD_NAME", "~/connect-service-tags": "older",
               "~/service-meta-team": "shop", "~/service-meta-pod": "$POD_NAME",
               "~/service-meta-empty": ""},
    "renamed": {"~/connect-service": "billing", "~/connect-service-port": "9000",
                "~/kubernetes-service": "renamed"},
    "caller": {"~/connect-service-upstreams":
               "web:1234, billing.svc:1235,prepared_query:near:1236,db.svc.dc2.dc:1237"},
    "scraped": {"~/enable-metrics": "true", "~/prometheus-scrape-port": "20300",
                "~/use-proxy-health-check": "true"},
    "portless": {"~/connect-service-port": None},
    "multi": {"~/connect-service": "multi,multi-admin", "~/connect-service-port": "http,9090",
              "~/connect-service-upstreams": "web:1234"},
}
PLAIN: dict[str, Json] = {
    "cache": {},
    "queue": {"~/service-name": "jobs", "~/service-port": "admin", "~/service-tags": "a,$POD_NAME",
              "~/service-meta-tier": "back", "~/service-weight": "7"},
}
MIRROR = {"setMirrorRoute": {"name": "shadow", "percentage": 35,
                             "match": [{"method": {"exact": "GET"}}]}}
EXPERIMENT = {"experiment": {"templates": [{"name": "trial", "specRef": "canary", "weight": 5}]}}


def _steps(*first: Json) -> list[Json]:
    """A pause at weight 10 after these steps, and then one each at 20, 30 and so on."""
    steps: list[Json] = [{"setWeight": 10}, *first, {"pause": {}}]
    for weight in range(20, 60, 10):
        steps += [{"setWeight": weight}, {"pause": {}}]
    return steps


class Workload:
    """Each change waits until the servers show what a client should get."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.lab, self.agents = installation.lab, installation.agents
        self.ns = self.lab.namespace(labels={"meshlet.io/routes": "true"})
        self.round = 0
        self._add_services()
        self._add_rollouts()
        self._add_routes()
        self._add_profiles()
        self.objects = [f"{kind} {self.ns}/{name}" for kind, names in (
            ("pod", "web-0 cache-0 legacy-0 broken absent"), ("rollout", "guarded annotated"),
            ("httproute", "inside outside")) for name in names.split()]

    def _add_services(self) -> None:
        ns = self.ns
        for name in (*MESH, "legacy", "broken"):
            ns.service(name)
        ns.service("multi-admin", selector={"app": "multi"})
        for name, annotations in PLAIN.items():
            ns.service(name, sync=True, annotations=annotations, ports=[
                {"name": "http", "port": 80, "targetPort": "http"}, {"name": "admin", "port": 81}])
        for index, agent in enumerate(self.agents):
            for name, annotations in MESH.items():
                ns.pod(f"{name}-{index}", agent.node, app=name, mesh=True, annotations=annotations)
            for name in PLAIN:
                ns.pod(f"{name}-{index}", agent.node, app=name)
            ns.pod(f"unready-{index}", agent.node, mesh=True, ready=False)
            ns.pod(f"six-{index}", agent.node, app="cache", ip=f"fd00:10:244::6:{index + 1}")
            ns.pod(f"leaving-{index}", agent.node, mesh=True)
            pod = ns.pod(f"legacy-{index}", agent.node, app="legacy",
                         annotations={"~/connect-inject-status": "injected"})
            agent.consul.register({"ID": f"legacy-{index}-legacy", "Name": "legacy",
                                   "Address": pod["status"]["podIP"]})
            agent.allow("/broken: InvalidPort")
        ns.pod("broken", self.agents[0].node, app="broken", mesh=True,
               annotations={"~/connect-service-port": "none"})

    def _add_rollouts(self) -> None:
        ns = self.ns
        identity = {"spec": {"template": {"metadata": {"annotations": {"identity": "cart"}}}}}
        self.canaries = [
            Canary(ns, "guarded", subsets=True, steps=_steps(header_step("qa"), MIRROR),
                   managed=["qa", "shadow"], extra=identity),
            Canary(ns, "annotated", annotated=True, steps=_steps(), managed=["qa"],
                   istio={"steps": {"0": header_step("qa")}}),
            Canary(ns, "subsets", annotated=True, subsets=True, steps=_steps())]
        self.trial = Canary(ns, "trial", subsets=True, steps=_steps(EXPERIMENT), extra={
            "metadata": {"annotations": {"meshlet.io/routing-mode": "drive"}}})
        for canary in (*self.canaries, self.trial):
            sides = {canary.name: {}} if canary.subsets else {
                f"{canary.name}-stable": {HASH_LABEL: STABLE},
                f"{canary.name}-canary": {HASH_LABEL: CANARY}}
            for name, selector in sides.items():
                ns.apply({"kind": "Service", "metadata": {"name": name, "annotations": {
                    "consul.hashicorp.com/service-sync": json.dumps(canary.name == "guarded")}},
                    "spec": {"selector": {"app": canary.name, **selector},
                             "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}})
            for agent, revision in zip(self.agents, (STABLE, CANARY)):
                canary.pod(agent.node, revision)
        self.trial.step(1)
        arm = {"serviceName": "trial-arm", "podTemplateHash": "6b7c8d9f4", "weight": 5}
        weights = self.trial.record(10)["weights"]
        weights["stable"]["weight"] -= 5
        self.trial.report(canary={"currentExperiment": "trial-1",
                                  "weights": {**weights, "additional": [arm]}})

    def _add_routes(self) -> None:
        name = self.lab.unique("class")
        self.lab.kube.create(gateway_class(name))
        self.ns.create(gateway("edge", name, listener("http", 8080, hostname="*.example.com")))
        self.ns.create(route(
            "outside", on_gateway("edge"),
            rule("/shop", "web", filters=[rewrite("/")], timeouts={"request": "5s"}),
            rule(match("/v[0-9]", "RegularExpression", query={"beta": "1"}, method="GET"),
                 backend("web", 1), backend("web-v2", 2)), hostnames=["shop.example.com"]))

    def _add_profiles(self) -> None:
        for name, spec in {
            "edge": {"nodeSelector": "pool=edge", "settings": {"sync.extra_tags": "edge"}},
            "once": {"nodeSelector": "*", "syncMode": "OneTime", "tier": 50,
                     "settings": {"mesh.metrics_port": "20250"}},
            "dry": {"nodeSelector": "*", "syncMode": "DryRun",
                    "settings": {"sync.extra_tags": "dry"}},
            "rolled": {"nodeSelector": "pool in (edge,core)", "maxUpdate": "50%",
                       "settings": {"sync.deny_namespaces": "none"}},
        }.items():
            self.lab.kube.create({"kind": "NodeProfile", "metadata": {"name": name}, "spec": spec})

    def advance(self) -> None:
        """Gives each job something to write. There are five rounds."""
        self.round += 1
        ns, weight = self.ns, 10 * self.round
        for index in range(len(self.agents)):
            for name in ("web", "cache", "legacy"):
                ns.set_ready(f"{name}-{index}", self.round % 2 == 1)
        for canary in self.canaries:
            canary.step(canary.steps.index({"pause": {}}) + 2 * (self.round - 1))
        ns.apply(route("inside", on_service("web"),
                       rule(match(headers={"x-canary": "~yes|always"}), "web-v2"),
                       rule("/", backend("web", 100 - weight), backend("web-v2", weight))))
        self.lab.kube.patch("NodeProfile", "rolled", {"spec": {"settings": {
            "sync.deny_namespaces": f"round-{self.round}"}}})

        for index, agent in enumerate(self.agents):
            wait_equal(lambda: {key: value for key, value in agent.consul.health().items()
                                if "guarded" not in key}, self._health(index))
        for canary in self.canaries:
            wait_equal(canary.weight, weight)
        wait_equal(lambda: Mesh(self.installation.server).call("web", Request()).shares,
                   {"web": 100 - weight, "web-v2": weight})
        for name in ("inside", "outside"):
            wait_equal(lambda: self._route_status(name), [verdict()])
        wait_equal(self._profiles, {"edge": "Applied", "once": "Applied", "rolled": "Applied",
                                    "dry": "DryRun"})
        wait_equal(lambda: [[each["name"] for each in canary.http()] for canary in self.canaries],
                   [["qa", "shadow", "main"], ["qa", "main"], ["main"]])
        wait_for(self._arms, "the experiment's arm")
        self.installation.settle()

    def _health(self, index: int) -> dict[str, str]:
        passing = [f"{name}-{index}-{name}" for name in MESH if name != "renamed"] + [
            f"renamed-{index}-billing", f"multi-{index}-multi-admin", f"leaving-{index}-web",
            f"{self.ns}_queue-{index}_queue", f"{self.ns}_six-{index}_cache"]
        flipping = [f"web-{index}-web", f"{self.ns}_cache-{index}_cache", f"legacy-{index}-legacy"]
        return {**dict.fromkeys(passing, "passing"), f"unready-{index}-web": "critical",
                **dict.fromkeys(flipping, "passing" if self.round % 2 else "critical")}

    def _route_status(self, name: str) -> list[dict[str, str]]:
        item = self.ns.get("HTTPRoute", name)
        return [{kind: value for kind, value in
                 summarise(each, item["metadata"]["generation"]).items() if kind in verdict()}
                for each in our_parents(item)]

    def _profiles(self) -> dict[str, str]:
        return {each["metadata"]["name"]: condition["reason"]
                for each in self.lab.kube.list("NodeProfile")
                for condition in each["status"]["conditions"] if condition["type"] == "Ready"
                and each["status"]["observedGeneration"] == each["metadata"]["generation"]}

    def _arms(self) -> list[Json]:
        return list(self.trial.http()[0]["route"][2:])

    def withdraw(self) -> None:
        """Takes work away. Only an agent that knows the marks as its own can clear up."""
        ns = self.ns
        for index, agent in enumerate(self.agents):
            for name in ("leaving", "multi", "queue"):
                ns.delete("Pod", f"{name}-{index}")
                wait_equal(lambda: [key for key in agent.consul.services()
                                    if f"{name}-{index}" in key], [])

        self.trial.report(currentStepIndex=2, canary={"currentExperiment": None,
                                                      "weights": {"additional": None}})
        wait_equal(self._arms, [])
        wait_equal(lambda: set(self.trial.hashes()), {"stable", "canary"})
        for canary in self.canaries:
            canary.abort()
            wait_equal(canary.http, [canary.route(0)])

        for kind, name in ("HTTPRoute", "inside"), ("HTTPRoute", "outside"), ("Gateway", "edge"):
            ns.delete(kind, name)
        wait_equal(lambda: [key for key in self.installation.entries()
                            if not key.startswith("service-defaults/")], [])

        for name in self._profiles():
            self.lab.kube.delete("NodeProfile", name)
        for kind in ("NodeProfile", "NodeSummary", "NodeConfiguration"):
            wait_equal(lambda: self.lab.kube.list(kind), [])
