"""Newer and Enterprise Consuls, against a stand-in or a proxy that answers as they do."""

from gateway_api import Site, on_service, route, rule
from lab import run_meshlet, wait_equal, wait_for
from secured import wait_failing
from stand_in import StandIn


def assert_restart_writes_nothing(agent, consul):
    agent.wait_synced()
    writes = list(consul.writes)
    agent.restart()
    agent.wait_synced()
    assert consul.writes == writes


def test_an_upgrade_lets_a_waiting_pod_in(lab, ns, node, consul):
    cluster_ip = ns.service("web")["spec"]["clusterIP"]
    ns.pod("web-0", node, mesh=True, annotations={
        "~/transparent-proxy": "true", "~/connect-service-upstreams": "db.svc.west.peer:5432"})
    proxy = lab.tcp_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url, "consul.resync": "1h"}, node=node,
                      consul=consul, allow=["Pod/.*/web-0"], start=False)
    with StandIn("1.9.17") as newer:
        proxy.target = int(newer.url.rpartition(":")[2])
        agent.start()
        message = " ".join(each["message"] for each in wait_for(agent.problems))
        assert "1.9.17" in message and ("1.10" in message or "1.13" in message)
        assert not newer.services

        newer.version = "1.16.2"
        proxy.disconnect()
        wait_equal(newer.health, {("default", "web-0-web"): "passing"})
        sidecar = wait_for(lambda: newer.services["default", "web-0-web-sidecar-proxy"])
        assert sidecar["Proxy"]["Mode"] == "transparent"
        assert sidecar["Proxy"]["Upstreams"][0]["DestinationPeer"] == "west"
        assert sidecar["TaggedAddresses"]["virtual"] == {"Address": cluster_ip, "Port": 80}
        wait_equal(agent.problems, [])
        assert_restart_writes_nothing(agent, newer)
        agent.stop()


def test_namespaces_and_a_partition(lab, ns, node, consul):
    other = lab.namespace()
    ns.service("web")
    ns.pod("web-0", node, mesh=True,
           annotations={"~/connect-service-upstreams": "db.data.blue:5432, cache:6379"})
    other.service("web", sync=True)
    other.pod("web-0", node)
    mesh, plain = (f"k8s-{ns}", "web-0-web"), (f"k8s-{other}", f"{other}_web-0_web")
    sidecar = (f"k8s-{ns}", "web-0-web-sidecar-proxy")
    with StandIn("1.14.4+ent", partition="red") as enterprise:
        enterprise.namespaces[plain[0]] = existing = {"Name": plain[0], "Description": "theirs"}
        agent = lab.agent({
            "consul.address": enterprise.url, "consul.namespaces": True, "consul.partition": "red",
            "consul.namespace_mirroring": True, "consul.mirroring_prefix": "k8s-",
            "consul.cross_namespace_policy": "cross"}, node=node, consul=consul)
        assert enterprise.health() == {mesh: "passing", plain: "passing"}
        assert enterprise.namespaces[mesh[0]]["ACLs"] == {"PolicyDefaults": [{"Name": "cross"}]}
        assert enterprise.namespaces[plain[0]] == existing
        upstream = enterprise.services[sidecar]["Proxy"]["Upstreams"][0]
        assert [upstream[f"Destination{part}"] for part in ("Name", "Namespace", "Partition")] == [
            "db", "data", "blue"]
        assert_restart_writes_nothing(agent, enterprise)

        other.set_ready("web-0", False)
        wait_equal(enterprise.health, {mesh: "passing", plain: "critical"})
        ns.delete("Pod", "web-0")
        wait_equal(lambda: list(enterprise.services), [plain])

        agent.stop()
        run_meshlet("purge", *agent.options())
        assert not enterprise.services


def test_a_delete_spares_an_entry_that_someone_has_just_taken_over(lab):
    site = Site(lab)
    site.services("web", "api", "a")
    with StandIn("1.11.0") as newer:
        def take_over(place):
            if place[1].startswith("service-router/"):
                newer.put_entry("default", {"Kind": "service-router", "Name": place[1][15:]})

        def routers():
            return {name: "Meta" in newer.entries["default", f"service-router/{name}"]
                    for name in ("web", "api")}

        agent = site.agent({"consul.address": newer.url})
        for name in ("web", "api"):
            site.add(route(name, on_service(name), rule("/", "a")))
        wait_equal(routers, {"web": True, "api": True})
        newer.before_delete = take_over
        site.ns.delete("HTTPRoute", "web")
        wait_equal(routers, {"web": False, "api": True})
        agent.wait_synced()
        agent.stop()
        assert "deleted service-router/web" not in agent.log()

        assert "has changed" in run_meshlet("purge", "--routes", *agent.options(), expect=1).stdout
        assert routers() == {"web": False, "api": False}


def test_hidden_instances_keep_a_name_from_a_newcomer(lab, ns, node, consul):
    lab.crds("meshlet")
    proxy = lab.http_proxy(consul)
    hidden = proxy.fault("GET /v1/catalog/service/web", status=200, body=b"[]",
                         headers={"X-Consul-Results-Filtered-By-ACLs": "true"})
    agent = lab.agent({"consul.address": proxy.url, "consul.resync": "300ms"}, node=node,
                      consul=consul, allow=["NameConflict"])
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    assert "ACLs hide" in wait_for(agent.problems)[0]["message"]
    assert not consul.services() and not lab.kube.find("ConsulName", "web")
    hidden.clear()
    wait_equal(consul.health, {"web-0-web": "passing"})


def test_a_hidden_outsider_has_not_left(lab, ns, node, consul, redis):
    lab.crds("meshlet")
    proxy = lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url, "consul.resync": "300ms",
                       "redis.url": redis.url}, node=node, consul=consul,
                      allow=["NameShared", "ACLs hide"])
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_for(consul.health)
    consul.register({"ID": "vm", "Name": "web", "Port": 1})
    shared = wait_for(agent.problems)

    hidden = proxy.fault("GET /v1/catalog/service/web.*filter", status=200, body=b"[]",
                         headers={"X-Consul-Results-Filtered-By-ACLs": "true"})
    wait_for(lambda: hidden.hits >= 2)
    assert "ACLs hide" in agent.component("name-audit")["detail"]
    assert agent.problems() == shared

    consul.deregister("vm")
    hidden.clear()
    wait_equal(agent.problems, [])


def test_a_404_for_our_token_means_that_it_is_gone(lab, consul):
    proxy = lab.http_proxy(consul)
    gone = proxy.fault("GET /v1/acl/token/self", status=404, body=b"token does not exist")
    agent = lab.agent({"consul.address": proxy.url, "consul.token": "deleted"}, consul=consul,
                      allow=["is failing"], synced=False)
    wait_failing(agent, "consul", "token does not exist")
    gone.clear()  # This Consul has no ACLs, and answers 401.
    agent.wait_synced()


def test_a_pod_of_consul_k8s_1_is_left_alone(lab, ns, node, consul):
    ns.service("web")
    ns.service("db", sync=True)
    ns.pod("web-0", node, mesh=True, annotations={"~/consul-k8s-version": "v1.4.0"})
    ns.pod("db-0", node, app="db")
    agent = lab.agent(node=node, consul=consul, allow=["UnsupportedInjector"])
    assert [each["reason"] for each in agent.problems()] == ["UnsupportedInjector"]
    assert consul.health() == {f"{ns}_db-0_db": "passing"}
