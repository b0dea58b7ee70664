"""Every cause of a missing or wrong instance, planted at once, and the command that names it."""

import os
import re
import threading
from dataclasses import dataclass
from typing import Any, Callable

import gateway_api
from doctor import AGENT_LABELS, Laptop, reported
from lab import Agent, Json, Lab, Namespace, manifests, wait_equal, wait_for
from secured import MASTER, add_policy, catalog, new_token

ACLS = {"primary_datacenter": "dc1", "acl": {"enabled": True, "default_policy": "allow"}}
GATE = {"readinessGates": [{"conditionType": "meshlet.io/registered"}]}


class Clinic:
    """A Consul server, and nodes that each have a Consul client, an agent and that agent's pod."""

    def __init__(self, lab: Lab) -> None:
        lab.crds("meshlet", "gateway")
        self.lab = lab
        self.server = lab.consul(
            config=manifests.merge(ACLS, {"acl": {"tokens": {"master": MASTER}}}))
        self.system = lab.namespace()
        self.well = self.agent({"routes.enabled": True, "redis.url": lab.redis().url,
                                "rollouts.mode": "off", "sync.deny_namespaces": "denied"})
        self.node = self.well.node

    def agent(self, settings: Json | None = None, **options: Any) -> Agent:
        acls = "consul.token" in (settings or {})
        consul = self.lab.consul(join=self.server, config=ACLS if acls else None,
                                 token=MASTER if acls else "")
        agent = self.lab.agent(settings, consul=consul, allow=["."], **options)
        self.system.pod(agent.node, agent.node, app=None, labels=AGENT_LABELS)
        return agent

    def service(self, ns: Namespace, **annotations: str) -> None:
        """The Service web, whose Consul name is that of its namespace."""
        ns.service("web", sync=True, annotations={"~/service-name": ns.name, **annotations})

    def registered(self, ns: Namespace, agent: Agent) -> Agent:
        self.service(ns)
        ns.pod("web-0", agent.node)
        wait_for(lambda: catalog(self.server, ns.name) and reported(self.lab, agent))
        return agent

    def dead(self, ns: Namespace) -> Agent:
        agent = self.registered(ns, self.agent())
        agent.kill()
        return agent

    def token(self, rules: str) -> str:
        name = self.lab.unique("policy")
        add_policy(self.server, name, rules)
        return new_token(self.server, name)["SecretID"]

    def vm(self, name: str) -> None:
        self.server.put("/v1/catalog/register", {"Node": "vm", "Address": "10.244.9.9",
                                                 "Service": {"Service": name, "Port": 80}})


@dataclass
class Cause:
    plant: Callable[[Clinic, Namespace], str | None]  # Returns the node, for a finding on it.
    reason: str  # Empty for a choice, which is no finding: "explain service" tells it.
    words: str
    remedy: str


CAUSES: list[Cause] = []


def cause(reason: str, words: str, remedy: str) -> Callable[[Any], None]:
    return lambda plant: CAUSES.append(Cause(plant, reason, words, remedy))


@cause("InstanceMissing", "may be dead", "meshlet and Consul's agent are running")
def dead_agent_and_a_new_pod(clinic, ns):
    ns.pod("web-1", clinic.dead(ns).node)


@cause("InstanceOrphaned", "the pod is gone.*passing", "Get meshlet running")
def dead_agent_and_a_deleted_pod(clinic, ns):
    clinic.dead(ns)
    ns.delete("Pod", "web-0")


@cause("HealthDiffers", "not ready, but.*passing.*CrashLoopBackOff", "kubectl logs")
def crashing_agent_and_an_unready_pod(clinic, ns):
    clinic.system.patch_status("Pod", clinic.dead(ns).node, {
        "conditions": [manifests.condition("Ready", False)],
        "containerStatuses": [{"name": "app",
                               "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]})
    ns.set_ready("web-0", False)


@cause("InstanceDiffers", r":8080 instead of .*:9090.*the Node is not ready", "A node died")
def dead_node_and_a_changed_port(clinic, ns):
    node = clinic.dead(ns).node
    ns.kube.patch_status("Node", node, {"conditions": [manifests.condition("Ready", False)]})
    ns.annotate("Service", "web", {"~/service-port": "9090"})


@cause("InstanceMissing", "no meshlet pod runs here", "tolerations")
def node_without_an_agent(clinic, ns):
    clinic.service(ns)
    ns.pod("web-0", clinic.lab.node())


@cause("InstanceMissing", "consul is failing.*refused", "Repair what the message names")
def consul_client_down(clinic, ns):
    agent = clinic.registered(ns, clinic.agent())
    agent.consul.kill()
    ns.pod("web-1", agent.node)


@cause("ConsulNodeFailed", "to be failed", "gossip")
def consul_client_cut_off(clinic, ns):
    agent = clinic.registered(ns, clinic.agent())
    agent.consul.freeze()
    return agent.node


@cause("InstanceMissing", "sync.dry_run is on", "Set sync.dry_run to false")
def dry_run(clinic, ns):
    clinic.service(ns)
    ns.pod("web-0", clinic.agent({"sync.dry_run": True}).node)


@cause("InstanceMissing", "cannot list pods: 403", "the right that the message names")
def missing_kubernetes_right(clinic, ns):
    account = clinic.lab.account([{"apiGroups": ["meshlet.io"], "resources": ["*"], "verbs": ["*"]},
                                  {"apiGroups": ["*"], "verbs": ["get", "list", "watch"],
                                   "resources": ["namespaces", "services", "endpointslices",
                                                 "leases"]}])
    clinic.service(ns)
    ns.pod("web-0", clinic.agent(account=account, synced=False).node)


@cause("InstanceMissing", "ConsulRefused.*403", "token write that service")
def missing_consul_right(clinic, ns):
    token = clinic.token(f'service "{ns}" {{ policy = "read" }}')
    agent = clinic.registered(clinic.lab.namespace(), clinic.agent({"consul.token": token}))
    clinic.service(ns)
    ns.pod("web-0", agent.node)


@cause("ConsulForbidden", "ACL not found", "valid token")
def deleted_consul_token(clinic, ns):
    return clinic.agent({"consul.token": "0" * 32}, synced=False).node


@cause("TokenExpiring", "token expires at", "consul.token_file")
def token_near_expiry(clinic, ns):
    token = clinic.server.put("/v1/acl/token", {"ExpirationTTL": "1h"})
    return clinic.agent({"consul.token": token["SecretID"]}).node


@cause("ReportMissing", "keeps no NodeReport", "RBAC")
def agent_that_may_not_report(clinic, ns):
    node = clinic.lab.node()
    clinic.system.pod(node, node, app=None, labels=AGENT_LABELS)
    return node


@cause("SelectorMatchesNothing", "app=wbe matches no pod; the nearest is web-0, which has app=web",
       "selector and the pods' labels")
def typo_in_a_selector(clinic, ns):
    ns.service("web", sync=True, selector={"app": "wbe"})
    ns.pod("web-0", clinic.node)


@cause("NoPodEndpoints", "only outside addresses", "in Consul directly")
def only_outside_addresses(clinic, ns):
    ns.service("web", sync=True, selector={})
    ns.create({"kind": "EndpointSlice", "addressType": "IPv4",
               "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
               "endpoints": [{"addresses": ["192.0.2.1"]}],
               "ports": [{"name": "http", "port": 80}]})


@cause("ExternalName", "type ExternalName", "external service")
def external_name(clinic, ns):
    ns.service("web", sync=True, selector={}, type="ExternalName", externalName="db.example")


@cause("NoService", "no Service selects it", "Create a Service")
def injected_pod_without_a_service(clinic, ns):
    ns.pod("web-0", clinic.node, mesh=True)


@cause("NotInjected", "no sidecar", "injector")
def injector_down(clinic, ns):
    ns.service("web")
    ns.pod("web-0", clinic.node, annotations={"~/connect-inject": "true"})


@cause("InvalidPort", '"none"', "Name a port")
def bad_annotation(clinic, ns):
    clinic.service(ns, **{"~/service-port": "none"})
    ns.pod("web-0", clinic.node)


@cause("InstanceMissing", "NameConflict", "meshlet.io/consul-names")
def refused_name(clinic, ns):
    clinic.vm(ns.name)
    clinic.service(ns)
    ns.pod("web-0", clinic.node)


@cause("NameShared", "outside Kubernetes", "Remove the outsider")
def shared_name(clinic, ns):
    clinic.registered(ns, clinic.well)
    clinic.vm(ns.name)


@cause("InstanceMissing", "IDInUse", "Remove the other instance")
def id_in_use(clinic, ns):
    agent = clinic.agent({"consul.resync": "200ms"}, start=False)
    agent.consul.register({"ID": f"{ns}_web-0_web", "Name": "other"})
    clinic.service(ns)
    ns.pod("web-0", agent.node)
    agent.start()


@cause("InMaintenance", "maintenance mode", "consul maint -disable")
def maintenance(clinic, ns):
    clinic.registered(ns, clinic.well)
    clinic.well.consul.put(f"/v1/agent/service/maintenance/{ns}_web-0_web", enable="true")


@cause("GateShut", "readiness gate is shut; cause: .*may be dead", "take the gate out")
def shut_gate(clinic, ns):
    ns.pod("web-1", clinic.dead(ns).node, ready=False, spec=GATE)
    ns.patch_status("Pod", "web-1", {"conditions": [manifests.condition("ContainersReady", True),
                                                    manifests.condition("Ready", False)]})


def add_route(clinic, ns, backend):
    ns.kube.patch("Namespace", ns.name, {"metadata": {"labels": {"meshlet.io/routes": "true"}}})
    ns.service(ns.name)
    ns.create(gateway_api.route("r", gateway_api.on_service(ns.name),
                                gateway_api.rule("/", backend)))


@cause("RouteToNothing", "has no instance in Consul", "explain service")
def route_to_a_service_without_pods(clinic, ns):
    ns.service("empty")
    add_route(clinic, ns, "empty")


@cause("BackendNotFound", "absent", "Create that Service")
def route_to_no_service(clinic, ns):
    add_route(clinic, ns, "absent")


@cause("", "has not opted in", "annotate --overwrite service web")
def not_opted_in(clinic, ns):
    ns.service("web")
    ns.pod("web-0", clinic.node)


@cause("", "service-ignore=true", "label service web")
def ignored(clinic, ns):
    ns.service("web", sync=True, labels={"~/service-ignore": "true"})
    ns.pod("web-0", clinic.node)


@cause("", "left out by sync.deny_namespaces", "Take the namespace out")
def namespace_denied_by_a_profile(clinic, ns):
    agent = clinic.agent({"profiles.enabled": True})
    applied = {"tier": 0, "settings": {"sync.deny_namespaces": ns.name}}
    ns.kube.create({"kind": "NodeSummary", "metadata": {"name": ns.name},
                    "spec": {"nodeName": agent.node, "profile": "p", "applied": applied}})
    wait_for(lambda: reported(clinic.lab, agent).get("settings", {}).get("sync.deny_namespaces"))
    clinic.service(ns)
    ns.pod("web-0", agent.node)


@cause("", "critical, since it is not ready", "which probe fails")
def unready(clinic, ns):
    clinic.service(ns)
    ns.pod("web-0", clinic.node, ready=False)


@cause("", "no such Service; the nearest is wbe", "get services")
def no_such_service(clinic, ns):
    ns.service("wbe")


@cause("", "only if its Namespace has the label", "meshlet.io/routes=true")
def route_in_a_namespace_that_has_not_opted_in(clinic, ns):
    ns.service("web")
    ns.create(gateway_api.route("r", gateway_api.on_service("web"), gateway_api.rule("/", "web")))


def test_each_cause_is_named_with_its_remedy(lab):
    clinic = Clinic(lab)
    healthy = lab.namespace()
    clinic.registered(healthy, clinic.well)
    places = [(each, ns := lab.namespace(), each.plant(clinic, ns)) for each in CAUSES]
    laptop = Laptop(lab, clinic.server)
    findings: list[Json] = []

    def is_named(each, ns, node):
        if not each.reason:
            told = laptop.json("explain", "service", f"{ns}/web", expect=0)
            return (re.search(each.words, " ".join(step["detail"] for step in told["steps"]))
                    and re.search(each.remedy, " ".join(told["advice"])))
        return any((found["object"] == f"Node/{node}" if node else f"/{ns}/" in found["object"])
                   and found["reason"] == each.reason and re.search(each.words, found["message"])
                   and re.search(each.remedy, found["advice"]) for found in findings)

    def untold():
        findings[:] = laptop.json("doctor", expect=1)["findings"]
        return [each.plant.__name__ for each, *place in places if not is_named(each, *place)]

    try:
        wait_equal(untold, [], timeout=40)
    finally:
        screens = [laptop.screen("doctor", "-o", "wide"), laptop.screen("status", "--cluster"),
                   *(laptop.screen("explain", "service", f"{ns}/web") for _, ns, _ in places[:3])]
        print(*screens, sep="\n" + "=" * 80 + "\n")

    assert len(CAUSES) >= 20
    fine = [healthy, *(ns for each, ns, _ in places if not each.reason)]
    assert [each for each in findings if any(f"/{ns}/" in each["object"] for ns in fine)
            or each["object"] == f"Node/{clinic.node}"] == []
    assert [line for screen in screens for line in screen.splitlines()
            if len(line) > 80 and "kubectl -n" not in line] == []

    status = laptop.json("status", "--cluster", expect=1)
    states = [each["state"] for each in status["nodes"]]
    assert list(dict.fromkeys(states)) == ["down", "missing", "failing", "unready", "unreported",
                                           "dry-run", "ok"]
    assert {"name": "routes", "holder": clinic.node} in status["leases"]
    assert "InvalidPort" in [each["reason"] for each in status["problems"]]
    assert laptop.writes() == []


def test_a_healthy_cluster_in_mid_rollout_has_no_findings(lab, ns):
    lab.crds("meshlet")
    server = lab.consul()
    agents = [lab.agent(consul=lab.consul(join=server)) for _ in range(2)]
    lab.kubelet([agent.node for agent in agents], startup=0.3, shutdown=0.3)
    lab.cluster.start_controllers("deployment", "replicaset")
    ns.service("web", sync=True)
    pod = manifests.pod("web", "")
    ns.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
        "replicas": 6, "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod["spec"]}}})
    wait_equal(lambda: list(catalog(server, "web").values()), ["passing"] * 6)
    wait_for(lambda: all(reported(lab, agent) for agent in agents))
    laptop = Laptop(lab, server)

    done = threading.Event()

    def roll():
        while not done.wait(0.7):
            ns.patch("Deployment", "web", {"spec": {"template": {"metadata": {"annotations": {
                "version": os.urandom(4).hex()}}}}})

    roller = threading.Thread(target=roll)
    roller.start()
    seen: set[str] = set()
    try:
        while len(seen) < 30:
            assert laptop.json("doctor", expect=0) == {"findings": [], "skipped": []}
            seen |= set(catalog(server, "web"))
    finally:
        done.set()
        roller.join()
    assert [len(agent.report_writes()) <= 2 for agent in agents] == [True, True]
