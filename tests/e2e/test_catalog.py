"""Following the catalog. Faults that take long to show are in tests/slow/test_catalog_faults.py."""

import pytest

from gates import gated_pod, wait_gate
from lab import wait_equal, wait_for
from secured import VERSIONS, acl_consul, add_policy, catalog, manual_policy, new_token

WRITE = 'service_prefix "" { policy = "write" }'
NODES = 'node_prefix "" { policy = "read" }'
SELF = 'agent_prefix "" { policy = "read" }'


def with_policy(lab, consul, node, rules, **options):
    """A meshlet whose token has the policy "own"."""
    add_policy(consul, "own", rules)
    token = lab.folder / "token"
    token.write_text(new_token(consul, "own")["SecretID"])
    return lab.agent({"consul.token_file": token, "consul.version": "1.7.0"}, node=node,
                     consul=consul, **options)


def change_policy(consul, rules):
    own = next(each for each in consul.get("/v1/acl/policies") if each["Name"] == "own")
    consul.put(f"/v1/acl/policy/{own['ID']}", {"Name": "own", "Rules": rules})


@pytest.mark.parametrize(**VERSIONS)
def test_what_only_the_catalog_has_goes_if_it_is_ours_and_its_pod_is_gone(lab, ns, node, oldest):
    def plant(instance, **meta):
        consul.put("/v1/catalog/register", {
            "Node": consul.name, "SkipNodeUpdate": True,
            "Service": {"ID": instance, "Service": "web", "Address": "10.244.9.9", "Meta": meta}})

    def of(pod):
        return {"synced-by": "meshlet", "external-k8s-ns": ns.name, "external-k8s-ref-name": pod}

    # The agent's own token may write no service, so it cannot clear these away itself.
    consul = acl_consul(lab, oldest)
    add_policy(consul, "agent", 'node_prefix "" { policy = "write" }')
    consul.put("/v1/agent/token/agent", {"Token": new_token(consul, "agent")["SecretID"]})
    agent = with_policy(lab, consul, node, manual_policy("meshlet"), allow=["another node"])
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    ns.pod("far", lab.node(), ip="10.244.9.9")
    ours = f"{ns}_web-0_web"
    wait_equal(lambda: catalog(consul, "web"), {ours: "passing"})
    agent.cli("wait")
    steps = agent.get(f"/v1/explain/pod/{ns}/web-0")["steps"]
    assert {"check": "catalog", "ok": True, "detail": "Consul's servers show the same."} in steps

    plant("foreign")
    plant("dead", **of("dead"))
    plant("earlier", **of("web-0"), **{"pod-uid": "an-earlier-one"})
    plant("far", **of("far"))
    wait_equal(lambda: set(catalog(consul, "web")), {ours, "foreign", "far"})
    wait_equal(lambda: [each["reason"] for each in agent.problems()], ["LeftInCatalog"])
    agent.cli("wait", "--timeout", "100ms", expect=1)
    wait_for(lambda: "meshlet_catalog_differences 1" in agent.get("/metrics"))

    ns.delete("Pod", "far")
    consul.put("/v1/catalog/deregister", {"Node": consul.name, "ServiceID": "far"})
    agent.cli("wait")
    wait_equal(agent.problems, [])


def test_writes_that_consul_applies_after_meshlet_has_given_them_up(lab, ns, node):
    """As it does once a leader is back. Here the proxy fails them, and the test makes them."""
    def apply_late(verb, change, meanwhile=lambda: None):
        fault = proxy.fault(f"^PUT /v1/agent/service/{verb}", status=503)
        change()
        wait_for(lambda: fault.hits)
        request, body = next(each for each in reversed(proxy.requests) if f"/{verb}" in each[0])
        meanwhile()
        consul.put(request.split()[1], body or None)
        fault.clear()
        wait_equal(consul.services, {})
        agent.cli("wait")

    def delete():
        ns.delete("Pod", "web-0")

    def delete_and_wait():
        delete()
        wait_equal(lambda: agent.status()["pending_writes"], 0)

    consul = acl_consul(lab)
    proxy = lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url, "consul.resync": "1h",
                       "consul.token": new_token(consul, "meshlet")["SecretID"]},
                      node=node, consul=consul, allow=["is failing.*injected fault"])
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    wait_for(consul.health)
    apply_late("deregister", delete)
    apply_late("register", lambda: ns.pod("web-0", node), delete_and_wait)
    assert catalog(consul, "web") == {} and agent.problems() == []
    assert not [request for request, _ in proxy.requests if "/catalog/deregister" in request]


def test_the_catalog_shows_that_the_agent_has_lost_an_instance(lab, ns, node, consul):
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    lab.agent({"consul.resync": "1h"}, node=node, consul=consul).cli("wait")
    consul.deregister(f"{ns}_web-0_web")
    wait_equal(consul.health, {f"{ns}_web-0_web": "passing"})


def test_a_token_that_cannot_read_its_node(lab, ns, node):
    consul = acl_consul(lab)
    agent = with_policy(lab, consul, node, WRITE, allow=["readiness gate stays closed"])
    wait_for(lambda: "lacks agent:read" in agent.component("catalog")["detail"])

    # The first check on the agent tells the node's name.
    lab.kubelet([node])
    ns.service("web", sync=True)
    gated_pod(ns, "web-0", node)
    wait_for(lambda: f"lacks node:read on {consul.name}" in agent.component("catalog")["detail"])
    wait_gate(ns, "web-0", "False", "CatalogForbidden")
    assert catalog(consul, "web") == {f"{ns}_web-0_web": "passing"}
    assert agent.component("catalog")["state"] == "idle"
    agent.cli("wait")
    agent.cli("status")

    change_policy(consul, WRITE + NODES)
    wait_gate(ns, "web-0", "True", "Registered")
    wait_equal(lambda: agent.component("catalog")["state"], "ok")


@pytest.mark.parametrize("left", ["read", "deny"])
def test_a_dead_pod_that_the_token_may_no_longer_remove_stays_a_problem(lab, ns, node, left):
    def about_it():
        return [each for each in agent.problems() if each["object"] == f"Pod/{ns}/web-0"]

    consul = acl_consul(lab)
    agent = with_policy(lab, consul, node, WRITE + NODES + SELF, allow=["denied", "failing"])
    ns.service("web", sync=True)
    ns.service("api", sync=True)
    ns.pod("web-0", node)
    wait_for(lambda: catalog(consul, "web"))
    agent.cli("wait")

    change_policy(consul, WRITE + NODES + SELF + f'service "web" {{ policy = "{left}" }}')
    ns.delete("Pod", "web-0")
    ns.pod("api-0", node, app="api")
    wait_for(lambda: catalog(consul, "api"))
    if left == "deny":  # Both the agent and the servers now list as if it had gone.
        wait_for(lambda: "LeftInCatalog" in [each["reason"] for each in about_it()])
        agent.cli("wait", "--timeout", "100ms", expect=1)
    wait_for(about_it)
    assert catalog(consul, "web")

    change_policy(consul, WRITE + NODES + SELF)
    wait_equal(lambda: (catalog(consul, "web"), about_it()), ({}, []), timeout=60)


def test_other_nodes_changes_cost_nothing(lab, ns, node, consul):
    def queries():
        return [request for request, _ in proxy.requests if f"/{consul.name}?" in request]

    def change_here(pod):
        ns.pod(pod, node)
        wait_for(lambda: f"{ns}_{pod}_web" in catalog(consul, "web"))
        agent.cli("wait")

    proxy = lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url}, node=node, consul=consul)
    ns.service("web", sync=True)
    change_here("web-0")
    before = len(queries())
    for i in range(200):
        consul.put("/v1/catalog/register", {
            "Node": "vm", "Address": "10.244.9.9", "Service": {"ID": f"db-{i}", "Service": "db"},
            "Check": {"CheckID": f"db-{i}", "Name": "up", "ServiceID": f"db-{i}"}})
    change_here("web-1")
    assert 2 <= len(queries()) - before < 20
    assert all("stale" in each for each in queries())
