"""Servers that are slow, silent or unreadable hold up only what depends on them."""

from lab import wait_equal, wait_for


def reasons(agent):
    return sorted((each["object"].rpartition("/")[2], each["reason"]) for each in agent.problems())


def test_a_stuck_catalog_holds_up_only_new_names(lab, ns, node, consul):
    proxy = lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url}, node=node, consul=consul, allow=["Pod/"])
    ns.service("web")
    for name in ("web-0", "web-1"):
        ns.pod(name, node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing", "web-1-web": "passing"})

    # As when the servers have no leader. Even a pod that waits for a name keeps its health true.
    stuck = proxy.fault("GET /v1/catalog/service/", hold=True)
    for index in range(5):
        ns.pod(f"new-{index}", node, mesh=True, app="web",
               annotations={"~/connect-service": f"name-{index % 4}"})
    ns.annotate("Pod", "web-0", {"~/connect-service": "name-0", "~/prometheus-scrape-port": "x"})
    wait_equal(lambda: reasons(agent), [("web-0", "InvalidPort")])
    ns.set_ready("web-0", False)
    ns.delete("Pod", "web-1")
    wait_equal(consul.health, {"web-0-web": "critical"})
    assert stuck.hits == 2, "no read had to time out first"

    failing = proxy.fault("GET /v1/catalog/service/name-0", status=500, body=b"No cluster leader")
    stuck.clear()
    wait_for(lambda: len(consul.health()) >= 4, "the other names")
    failing.clear()
    wait_equal(lambda: sorted(consul.health()),
               [f"new-{index}-name-{index % 4}" for index in range(5)] + ["web-0-name-0"])

    # A failed read is one more problem, beside those that the pod has.
    proxy.fault("GET /v1/catalog/service/other", status=500, body=b"No cluster leader")
    ns.annotate("Pod", "web-0", {"~/connect-service": "other"})
    wait_equal(lambda: reasons(agent), [("web-0", "CatalogUnreadable"), ("web-0", "InvalidPort")])
    ns.delete("Pod", "web-0")
    wait_equal(agent.problems, [])
    agent.cli("wait")
    assert sum("InvalidPort" in each for each in agent.warnings()) == 1


def test_a_frozen_consul_is_found_by_its_silence(lab, ns, node, consul):
    agent = lab.agent({"consul.resync": "1h", "log.level": "debug"}, node=node, consul=consul,
                      allow=["(?i)consul"])
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_equal(consul.health, {"web-0-web": "passing"})
    agent.cli("wait")

    consul.freeze()
    ns.set_ready("web-0", False)
    wait_equal(lambda: agent.component("consul")["state"], "failing")
    assert "no answer within 10s" not in agent.log(), "the write did not have to time out"
    consul.thaw()
    wait_equal(consul.health, {"web-0-web": "critical"})
    agent.wait_synced()


def test_a_namespace_past_the_size_limits_rewrites_nothing(lab, kube, ns, node, consul):
    """Consul 1.8 has no transparent proxy, so only the label lets this pod be registered."""
    kube.patch("Namespace", str(ns), {"metadata": {"labels": {
        "consul.hashicorp.com/transparent-proxy": "false"}}})
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent = lab.agent({"mesh.transparent_proxy": True}, node=node, consul=consul,
                      allow=["ObjectTooLarge", "NamespaceUnreadable"])
    wait_equal(consul.health, {"web-0-web": "passing"})
    agent.stop()

    api = lab.http_proxy(lab.cluster)
    lab.cluster.kubeconfig(agent.kubeconfig, agent.account.token, {"server": api.url})
    api.fault(r"GET \S*/namespaces\?.*watch", hold=True)
    api.fault(r"GET \S*/namespaces\?", status=200, body=(
        '{"kind": "NamespaceList", "metadata": {"resourceVersion": "1"}, "items": '
        f'[{{"metadata": {{"name": "{ns}"}}, "spec": [{"[]," * 31000}[]]}}]}}').encode())
    services = consul.services()
    agent.start()
    wait_equal(lambda: reasons(agent),
               sorted([(str(ns), "ObjectTooLarge"), ("web-0", "NamespaceUnreadable")]))
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {"web-0-web": "critical"})
    assert consul.services() == services
