"""Keeping checks fresh, leaving an operator's maintenance alone, and writing nothing at all."""

import socket
import time

import pytest

from lab import wait_equal, wait_for


def test_a_short_ttl_is_kept_fresh_and_maintenance_survives(lab, ns, node, each_consul):
    consul = each_consul
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    agent = lab.agent(node=node, consul=consul)
    wait_equal(consul.health, {"web-0-web": "passing"})
    ids = wait_for(lambda: len(consul.services()) == 2 and list(consul.services()), "the proxy")
    maintenance = {f"_service_maintenance:{key}" for key in ids}
    for key in ids:
        consul.put(f"/v1/agent/service/maintenance/{key}", enable="true")

    ns.annotate("Pod", "web-0", {"~/service-tags": "v2", "~/use-proxy-health-check": "true"})
    wait_equal(lambda: [each["Tags"] for each in consul.services().values()], [["v2"], ["v2"]])

    agent.drop_in("ttl.conf", "[consul]\ncheck_ttl = 3s\n")
    agent.cli("reload")
    before = len(consul.writes())
    wait_for(lambda: sum("/check/update/" in each for each in consul.writes()[before:]) >= 5,
             "refreshes for longer than the TTL")
    assert "missed TTL" not in consul.log()
    assert maintenance <= set(consul.checks())

    agent.stop()
    wait_equal(consul.health, {"web-0-web": "critical"})
    agent.start()
    wait_equal(consul.health, {"web-0-web": "passing"})
    assert maintenance <= set(consul.checks())


def test_a_dry_run_shows_services_and_writes_nothing(lab, ns, node, each_consul):
    consul = each_consul
    consul.register({"ID": "stale", "Name": "stale", "Meta": {
        "synced-by": "meshlet", "pod-uid": "gone", "pod-name": "gone", "k8s-namespace": ns.name}})
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    ns.pod("web-1", node, mesh=True, annotations={"~/enable-metrics": "maybe"})
    agent = lab.agent(node=node, consul=consul, start=False, allow=["InvalidBoolean"])
    agent.drop_in("dry.conf", "[sync]\ndry_run = true\n")
    agent.start()
    agent.cli("wait")
    wait_for(lambda: "web-0" in agent.cli("services").stdout, "the pod to be listed")
    wait_for(agent.problems, "the problem")
    assert (consul.writes(), agent.writes()) == ([], [])

    agent.drop_in("dry.conf", "")
    agent.cli("reload")
    wait_equal(lambda: sorted(consul.services()), ["web-0-web", "web-0-web-sidecar-proxy"])


def test_a_dry_run_keeps_checks_alive_by_the_ttl_that_they_carry(lab, ns, node, consul):
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    agent = lab.agent({"consul.check_ttl": "2s"}, node=node, consul=consul)
    wait_for(consul.health)
    agent.settings.update({"consul.check_ttl": "100000h", "sync.dry_run": "true"})
    agent.restart()
    before = len(consul.writes())
    wait_for(lambda: len(consul.writes()) >= before + 5, "refreshes for longer than the TTL")
    assert all("/check/update/" in each for each in consul.writes()[before:])
    assert consul.health() == {f"{ns}_web-0_web": "passing"}


def test_a_busy_consul_gets_its_retry_after_and_no_extra_list(lab, ns, node, consul):
    proxy = lab.http_proxy(consul)
    ns.service("web", sync=True)
    ns.pod("web-0", node)
    lab.agent({"consul.address": proxy.url, "consul.resync": "1h"}, node=node, consul=consul)
    lists = proxy.fault("GET /v1/agent/services")
    busy = proxy.fault("PUT .*/check/update", status=429, headers={"Retry-After": "1"}, times=2)
    start = time.monotonic()
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {f"{ns}_web-0_web": "critical"})
    assert time.monotonic() - start >= 2
    assert (busy.hits, lists.hits) == (2, 0)


def test_the_tcp_check_takes_a_dead_pod_out_while_meshlet_cannot_see(lab, ns, node, cluster,
                                                                     each_consul):
    consul, api = each_consul, lab.tcp_proxy(cluster)

    def tcp():
        return consul.checks()[f"{ns}/{ns}_web-0_web/tcp-check"]["Status"]

    ns.service("web", sync=True, annotations={"meshlet.io/check": "tcp", "~/service-port": "9000"})
    ip = ns.pod("web-0", node, ready=False)["status"]["podIP"]
    agent = lab.agent({"sync.plain_check_interval": "1h"}, node=node, consul=consul, api=api,
                      allow=["is failing"])
    assert tcp() == "critical"
    with socket.create_server((ip, 9000)):
        ns.set_ready("web-0")
        wait_equal(consul.health, {f"{ns}_web-0_web": "passing"})
        assert tcp() == "passing"

        agent.settings["sync.plain_check_interval"] = "1s"
        agent.restart()
        agent.cli("wait")
        writes = consul.writes()
        agent.restart()
        agent.wait_synced()
        assert consul.writes() == writes
        api.refuse()
        wait_for(lambda: "cannot see Kubernetes" in agent.component("services")["detail"])
    wait_equal(tcp, "critical")

    api.restore()
    ns.annotate("Service", "web", {"meshlet.io/check": "off"})
    wait_equal(lambda: len(consul.checks()), 1)


@pytest.mark.parametrize("config", [{"discard_check_output": True}, {"check_output_max_size": 8}],
                         ids=["discards", "cuts"])
def test_a_host_address_and_a_consul_that_keeps_no_whole_output(lab, ns, node, config):
    consul = lab.consul(config=config)
    service = ns.service("web", sync=True, type="NodePort",
                         annotations={"meshlet.io/address": "host"})
    ns.pod("web-0", node)
    ns.patch_status("Pod", "web-0", {"hostIP": "192.0.2.7", "hostIPs": [{"ip": "192.0.2.7"}]})
    agent = lab.agent(node=node, consul=consul)
    (instance,) = consul.services().values()
    assert (instance["Address"], instance["Port"]) == (
        "192.0.2.7", service["spec"]["ports"][0]["nodePort"])
    agent.cli("wait")
    writes = consul.writes()
    agent.restart()
    agent.wait_synced()
    assert consul.writes() == writes
    ns.set_ready("web-0", False)
    wait_equal(consul.health, {instance["ID"]: "critical"})


def test_no_instance_is_held_on_a_node_port_that_is_freed(lab, ns, node, consul):
    ns.pod("web-0", node)
    ns.patch_status("Pod", "web-0", {"hostIP": "192.0.2.7", "hostIPs": [{"ip": "192.0.2.7"}]})
    for name in ("freed", "faulty", "kept"):
        ns.service(name, sync=True, selector={"app": "web"}, type="NodePort",
                   annotations={"meshlet.io/address": "host"})
    ns.service("by-pod", sync=True, selector={"app": "web"})
    agent = lab.agent(node=node, consul=consul, allow=["^(Pod|Service)/"])
    assert len(consul.services()) == 4

    # Any other problem leaves an instance where its clients can still reach it.
    ns.annotate("Service", "by-pod", {"meshlet.io/address": "host"})
    for name in ("faulty", "kept"):
        ns.annotate("Service", name, {"~/service-weight": "heavy"})
    for name in ("faulty", "freed"):
        ns.patch("Service", name, {"spec": {"type": "ClusterIP"}})
    wait_equal(consul.health, {f"{ns}_web-0_{name}": "passing" for name in ("by-pod", "kept")})
    wait_for(lambda: "InvalidAddress" in [each["reason"] for each in agent.problems()])
