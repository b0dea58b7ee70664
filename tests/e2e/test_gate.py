"""The readiness gate. Faults of Consul's servers are in tests/slow/test_catalog_faults.py."""

import socket

from gates import condition, gate_writes, gated_pod, wait_gate
from lab import wait_equal, wait_for
from lab.kubelet import named

READS = {"apiGroups": ["", "discovery.k8s.io", "coordination.k8s.io"],
         "verbs": ["get", "list", "watch"],
         "resources": ["pods", "services", "namespaces", "endpointslices", "leases"]}
EVENTS = {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}
STATUS = {"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]}


def test_a_gate_opens_when_clients_find_the_pod_and_never_closes(lab, ns, node, consul, agent):
    agent.allow("consul is failing", "readiness gate stays closed", "70000")
    kubelet = lab.kubelet([node])
    ns.service("web", sync=True)
    ns.service("api")
    consul.put("/v1/agent/maintenance", enable="true")
    ns.pod("ungated", node, ip=None)
    gated_pod(ns, "alone", node, app="none")
    gated_pod(ns, "other-gate", node, "example.com/balancer")
    gated_pod(ns, "bad", node, app="api", mesh=True,
              annotations={"~/connect-service-port": "70000"})
    with kubelet.fail(named("slow")):
        gated_pod(ns, "slow", node)
        wait_gate(ns, "slow", "False", "PodNotReady")
    wait_gate(ns, "slow", "True", "Registered")
    wait_equal(lambda: condition(ns, "slow", "Ready")["status"], "True")
    assert "Service" in wait_gate(ns, "alone", "True", "NotToBeRegistered")
    wait_gate(ns, "other-gate", "False", "PodNotReady")
    assert "70000" in wait_gate(ns, "bad", "False", "InvalidPort")
    wait_equal(lambda: agent.status()["counts"]["gates_closed"], 1)

    consul.put("/v1/agent/check/register", {"Name": "disk", "TTL": "1h"})
    gated_pod(ns, "late", node)
    assert '"disk" on the node' in wait_gate(ns, "late", "False", "CheckNotPassing")
    explained = agent.cli("explain", "pod", f"{ns}/late", expect=None).stdout
    assert "Its readiness gate is closed" in explained

    writes = len(gate_writes(agent, "slow"))
    consul.kill()
    wait_gate(ns, "late", "False", "ConsulAgentAway")
    wait_for(lambda: "ConsulAgentAway" in lab.kubectl("-n", ns, "describe", "pod", "late"))
    gated_pod(ns, "alone-too", node, app="none")
    wait_gate(ns, "alone-too", "True", "NotToBeRegistered")
    agent.restart()
    consul.start()
    wait_gate(ns, "late", "True", "Registered")
    assert len(gate_writes(agent, "slow")) == writes and not gate_writes(agent, "ungated")
    assert condition(ns, "slow", "Ready")["status"] == "True"


def test_a_mesh_pod_waits_for_its_proxy(lab, ns, node, consul, agent):
    agent.allow("readiness gate stays closed")
    lab.kubelet([node])
    ns.service("web")
    gated_pod(ns, "web-0", node, mesh=True)
    message = wait_gate(ns, "web-0", "False", "CheckNotPassing")
    assert '"Proxy Public Listener" on web-0-web-sidecar-proxy' in message

    # Maintenance also turns the proxy's alias check critical.
    consul.put("/v1/agent/service/maintenance/web-0-web", enable="true")
    with socket.create_server((ns.get("Pod", "web-0")["status"]["podIP"], 20000)):
        wait_gate(ns, "web-0", "True", "Registered")


def test_a_dry_run_or_a_missing_right_opens_no_gate_and_says_so(lab, ns, node, consul):
    def reasons():
        return [each["reason"] for each in agent.problems()]

    account = lab.account([READS, EVENTS])
    agent = lab.agent(node=node, consul=consul, account=account, start=False,
                      allow=["readiness gate stays closed", "dry"])
    agent.drop_in("dry.conf", "[sync]\ndry_run = true\n")
    agent.start()
    lab.kubelet([node])
    ns.service("web", sync=True)
    gated_pod(ns, "web-0", node)
    wait_equal(reasons, ["GateDryRun"])
    agent.cli("wait")
    assert not agent.writes()

    agent.drop_in("dry.conf", "")
    wait_equal(reasons, ["GateRefused"])
    wait_equal(consul.health, {f"{ns}_web-0_web": "passing"})
    wait_for(lambda: "pods/status" in agent.component("catalog")["detail"])
    agent.cli("wait")
    agent.cli("status")

    lab.grant(account, [READS, EVENTS, STATUS])
    wait_gate(ns, "web-0", "True", "Registered", timeout=60)
    wait_equal(reasons, [])
