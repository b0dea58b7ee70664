"""What meshlet says, and what the gate does, when Consul's servers do not hear a node.

tests/faults/rolling.py has the same faults strike a rolling update.
"""

import time

import pytest
from gates import condition, gated_pod, wait_gate
from secured import catalog, manual_policy

from lab import wait_equal, wait_for
from lab.datacenter import Datacenter

EXPECTED = ["catalog is failing", "readiness gate stays closed", "whose name", "cannot list"]


@pytest.fixture
def site(lab, ns, node):
    """Two servers, and a client whose meshlet has opened the gate of web-0."""
    datacenter = Datacenter(lab, servers=2)
    datacenter.set_policy("meshlet", manual_policy("meshlet"))
    client = datacenter.client()
    agent = lab.agent(datacenter.settings(client, "meshlet"), node=node, consul=client,
                      allow=EXPECTED)
    lab.kubelet([node])
    ns.service("web", sync=True)
    gated_pod(ns, "web-0", node)
    wait_gate(ns, "web-0", "True", "Registered")
    # DNS may ask the other server, which can be a heartbeat behind the one that meshlet read.
    wait_equal(lambda: datacenter.resolve("web"), {ns.get("Pod", "web-0")["status"]["podIP"]})
    return datacenter, client, agent


def expect_the_truth(ns, agent, words):
    """It fails within 30 s, says why, and leaves the running pod alone."""
    wait_equal(lambda: agent.component("catalog")["state"], "failing", timeout=30)
    explain = f"/v1/explain/pod/{ns}/web-0"
    assert not agent.get(explain)["synced"]
    assert 'state{component="catalog",state="failing"} 1' in agent.get("/metrics")

    # The cause is another for a moment whenever the Consul agent tries a server that is gone.
    wait_for(lambda: words in agent.component("catalog")["detail"])
    wait_for(lambda: words in agent.cli("wait", "--timeout", "100ms", expect=1).stderr)
    wait_for(lambda: words in agent.get(explain)["summary"])
    assert condition(ns, "web-0", "Ready")["status"] == "True"


def expect_one_recovery(ns, agent):
    wait_gate(ns, "web-1", "True", "Registered", timeout=120)
    agent.wait_synced()
    changes = [each.partition(":")[0] for each in agent.messages() if each.startswith("catalog is")]
    failing = [i for i, each in enumerate(changes) if each == "catalog is failing"]
    assert failing == list(range(failing[0], failing[-1] + 1)), changes


def test_servers_out_of_quorum(lab, ns, node, site):
    datacenter, _, agent = site
    with datacenter.out_of_quorum():
        wait_equal(lambda: datacenter.server.get("/v1/status/leader"), "")
        gated_pod(ns, "web-1", node)
        ns.pod("mesh-0", node, mesh=True, ip=None)  # Its proxy needs the servers' defaults.
        wait_gate(ns, "web-1", "False", "NoConsulLeader")
        expect_the_truth(ns, agent, "no leader")
        wait_for(lambda: "no leader" in lab.kubectl("-n", ns, "describe", "pod", "web-1"))
    expect_one_recovery(ns, agent)
    wait_for(lambda: catalog(datacenter.server, "web-sidecar-proxy"), timeout=60)
    assert not [each for each in agent.messages() if "ConsulRefused" in each]


def test_gossip_cut(ns, node, site):
    datacenter, client, agent = site
    with datacenter.gossip_cut(client):
        wait_equal(lambda: datacenter.resolve("web"), set(), timeout=60)
        gated_pod(ns, "web-1", node)
        expect_the_truth(ns, agent, "Consul's servers")
        assert condition(ns, "web-1")["status"] == "False"
    expect_one_recovery(ns, agent)


def test_a_client_restarts_empty_while_pods_are_deleted(ns, node, site):
    """One is gone at once, and the other stays terminating."""
    datacenter, client, agent = site
    agent.allow("consul is failing")
    gated_pod(ns, "web-1", node)
    wait_gate(ns, "web-1", "True", "Registered")
    ns.patch("Pod", "web-1", {"metadata": {"finalizers": ["example.com/slow"]}})
    client.kill()
    client.wipe()
    ns.delete("Pod", "web-0")
    ns.terminate("web-1")
    client.start()
    wait_equal(lambda: catalog(datacenter.server, "web"), {})
    assert ns.get("Pod", "web-1")["status"]["phase"] == "Running"
    agent.wait_log("which only Consul's catalog still had")


def test_a_catalog_that_long_differs(ns, node, site):
    """The client has forgotten the instance, and the servers refuse to let meshlet remove it."""
    datacenter, client, agent = site
    agent.allow("denied", "consul is failing")
    client.kill()
    client.wipe()
    datacenter.set_policy("meshlet", manual_policy("meshlet") + 'service "web" {policy = "read"}')
    ns.delete("Pod", "web-0")
    started = time.monotonic()
    client.start()
    wait_equal(lambda: [each["reason"] for each in agent.problems()], ["LeftInCatalog"])
    wait_equal(lambda: agent.component("catalog")["state"], "failing")
    assert time.monotonic() - started > 15
    assert f"still has {ns}_web-0_web" in agent.component("catalog")["detail"]


def test_checks_that_keep_ready_pods_from_clients(lab, ns, node, consul, agent):
    """Nothing listens on the pod's port, which to Consul is as if a NetworkPolicy kept it out."""
    agent.allow("CheckNotPassing", "catalog is failing")
    ns.service("web", sync=True, annotations={"meshlet.io/check": "tcp"})
    ns.pod("web-0", node)
    consul.put("/v1/agent/check/register", {"Name": "disk", "TTL": "1h"})
    wait_equal(lambda: [each["reason"] for each in agent.problems()], ["CheckNotPassing"], 60)
    assert '"Pod TCP Check"' in agent.problems()[0]["message"]
    assert "meshlet_instances_unfound 1" in agent.get("/metrics")
    assert '"disk" on this node is critical' in agent.cli("status", expect=1).stdout

    consul.put("/v1/agent/check/pass/disk")
    ns.set_ready("web-0", False)
    wait_equal(agent.problems, [])
    agent.wait_synced()
