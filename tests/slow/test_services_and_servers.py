"""What the services job rests on in Consul's servers: their DNS, and their defaults for proxies."""

import re

from lab import wait_equal, wait_for
from lab.datacenter import Datacenter
from secured import manual_policy


def test_dns_names_and_a_proxy_that_must_wait_for_the_servers(lab, ns, node):
    datacenter = Datacenter(lab)
    datacenter.set_policy("meshlet", manual_policy("meshlet"))
    client = datacenter.client()
    ns.service("web", sync=True, annotations={"~/service-name": "My_App"})
    ns.service("dotted", selector={"app": "web"}, sync=True,
               annotations={"~/service-name": "My_App.v1"})
    ns.service("api")
    ns.pod("web-0", node)
    ip = ns.pod("web-1", node, annotations={"~/service-tags": "v2"})["status"]["podIP"]
    agent = lab.agent({**datacenter.settings(client, "meshlet"), "sync.name_guard": False},
                      node=node, consul=client, allow=["NameNotInDNS", "is failing"])
    wait_equal(lambda: len(datacenter.resolve("My_App")), 2)
    wait_equal(lambda: [each["ServiceAddress"] for each in
                        client.get("/v1/catalog/service/My_App.v1", tag="v2")], [ip])
    problems = agent.problems()
    assert [(each["object"], each["reason"]) for each in problems] == [
        (f"Service/{ns}/dotted", "NameNotInDNS")]

    assert client.health(), "which also has the client cache the lab's own token"
    datacenter.server.kill()
    ns.pod("api-0", node, app="api", mesh=True)
    wait_for(lambda: "cannot register api-0-api-sidecar-proxy" in
             agent.component("services")["detail"], timeout=60)
    ns.set_ready("web-0", False)
    wait_equal(lambda: client.health()[f"{ns}_web-0_web"], "critical")
    datacenter.server.start()
    wait_for(lambda: "api-0-api-sidecar-proxy" in client.services(), timeout=90)
    assert "ConsulRefused" not in agent.log()


def test_an_agent_that_starts_without_the_servers_turns_ready(lab, ns, node):
    server = lab.consul(persistent=True)
    client = lab.consul(join=server, config={"enable_central_service_config": True})
    server.kill()
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent = lab.agent({"sync.name_guard": False, "consul.resync": "1s"}, node=node, consul=client,
                      synced=False, allow=["is failing"])
    wait_equal(lambda: agent.client.request("GET", "/readyz").status, 200, timeout=60)
    assert list(client.services()) == ["web-0-web"]


def test_so_does_one_whose_token_they_must_vouch_for(lab, ns, node):
    datacenter = Datacenter(lab)
    datacenter.set_policy("meshlet", manual_policy("meshlet"))
    client = datacenter.client()
    settings = datacenter.settings(client, "meshlet")
    datacenter.server.kill()
    agent = lab.agent(settings, node=node, consul=client, synced=False, allow=["is failing"])
    wait_equal(lambda: agent.client.request("GET", "/readyz").status, 200, timeout=60)
    wait_equal(lambda: agent.component("catalog")["state"], "failing")
    assert "servers do not answer" in agent.component("catalog")["detail"]
    assert not agent.status()["healthy"]


def test_a_mesh_pod_without_a_service_gets_an_event(ns, node, agent):
    agent.allow("NoService")
    ns.pod("web-0", node, mesh=True)
    (event,) = wait_for(lambda: ns.events("web-0"), timeout=60)
    assert event["reason"] == "NoService"
    ns.service("web")
    wait_equal(agent.problems, [])


def test_held_queries_grow_shorter_where_long_ones_are_cut(lab, ns, node, consul):
    proxy = lab.http_proxy(consul)
    proxy.fault("wait=120s", delay=9, status=504)
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent({"consul.address": proxy.url}, node=node, consul=consul, synced=False)
    wait_for(lambda: any("wait=25s" in request for request, _ in proxy.requests))
    agent.wait_synced()
    assert not [each for each in agent.messages() if "504" in each]


def test_the_audit_of_names_recovers_before_its_next_round(lab, ns, node, consul, redis):
    """Rounds are 30 s apart."""
    lab.crds("meshlet")
    proxy = lab.http_proxy(consul)
    fault = proxy.fault("^GET /v1/catalog/service/.*filter", status=500, body=b"No cluster leader")
    agent = lab.agent({"consul.address": proxy.url, "redis.url": redis.url}, node=node,
                      consul=consul, allow=["name-audit is failing"])
    for name in ("a", "b", "c"):
        ns.service(name)
        ns.pod(f"{name}-0", node, app=name, mesh=True)
    wait_equal(lambda: agent.component("name-audit")["state"], "failing", timeout=60)
    fault.clear()
    wait_equal(lambda: agent.component("name-audit")["state"], "ok", timeout=20)


def test_connections_that_are_not_used_are_closed(lab, ns, node, consul):
    ns.service("web", sync=True)
    for i in range(8):
        ns.pod(f"web-{i}", node)
    proxy = lab.http_proxy(consul)
    lab.agent({"consul.address": proxy.url, "consul.resync": "5m"}, node=node, consul=consul)
    wait_equal(lambda: len(consul.health()), 8)

    def idle(pattern):
        return [each for each in proxy.latest_requests(answered=True) if re.search(pattern, each)]

    wait_for(lambda: idle("/agent/(service|check)"))
    wait_equal(lambda: idle("/agent/(service|check)"), [], 60)
    assert idle("/agent/self"), "the one that tells of a restart stays"
    ns.set_ready("web-0", False)
    wait_equal(lambda: consul.health()[f"{ns}_web-0_web"], "critical")
