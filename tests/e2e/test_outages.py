"""Restarts and failing servers: nothing is lost, and nothing is written twice."""

from pathlib import Path

import pytest

from lab import wait_equal, wait_for
from lab.network import dropping_packets

BOTH = {"web-0-web": "passing", "web-1-web": "passing"}
KUBERNETES, CONSUL = "(?i)kubernetes", "(?i)consul"


@pytest.fixture
def pods(ns, node):
    ns.service("web")
    for name in ("web-0", "web-1"):
        ns.pod(name, node, mesh=True)


@pytest.fixture
def api(lab):
    return lab.http_proxy(lab.cluster)


@pytest.fixture
def agent(lab, pods, node, consul, api):
    """It has registered both pods, and reaches the API server over HTTP/1.1 through `api`."""
    started = lab.agent({"consul.resync": "1s"}, node=node, consul=consul, api=api)
    wait_equal(consul.health, BOTH)
    started.cli("wait")
    return started


def removals(consul):
    return [call.partition("?")[0].rpartition("/")[2] for call in consul.writes()
            if "/deregister/" in call]


def await_resync(consul):
    """Waits until the agent has compared its caches with a list that it asked for after now."""
    def lists():
        return sum(call.startswith("GET /v1/agent/services") for call in consul.requests())

    before = lists()
    wait_for(lambda: lists() >= before + 2, "two more lists of Consul's services")


def test_a_restart_writes_nothing(cluster, ns, node, consul, agent):
    ns.service("api", sync=True, annotations={"~/service-weight": "3", "~/service-tags": "a,b"})
    ns.pod("api-0", node, app="api", ready=False)
    ns.pod("rich", node, mesh=True, annotations={
        "~/connect-service-upstreams": "db:5432,prepared_query:near:5433",
        "~/enable-metrics": "true", "~/service-meta-team": "shop"})
    ns.terminate("web-1")
    wait_equal(consul.health, {"web-0-web": "passing", "web-1-web": "critical",
                               "rich-web": "passing", f"{ns}_api-0_api": "critical"})
    agent.cli("wait")
    services, writes = consul.services(), consul.writes()

    # Where the CRD is there, the first sync has recorded each name once.
    recorded = agent.writes()
    assert sorted((each.resource, each.name) for each in recorded) == (
        [("consulnames", "api"), ("consulnames", "web")] if cluster.has_crds("meshlet") else [])

    for end in (agent.stop, agent.kill):
        end()
        assert consul.services() == services
        agent.start()
        agent.cli("wait")
        await_resync(consul)
        assert consul.writes() == writes
    assert agent.writes() == recorded


def test_changes_during_downtime_are_caught_up(ns, node, consul, agent):
    agent.kill()
    ns.delete("Pod", "web-0")
    ns.set_ready("web-1", False)
    ns.pod("web-2", node, mesh=True)
    agent.start()
    wait_equal(consul.health, {"web-1-web": "critical", "web-2-web": "passing"})
    assert removals(consul) == ["web-0-web-sidecar-proxy", "web-0-web"]
    assert ("get", "pods", "web-0") in [(each.verb, each.resource, each.name)
                                        for each in agent.requests()]


@pytest.mark.parametrize("kind", ["pods", "services"])
def test_nothing_is_removed_before_the_first_list(ns, consul, api, agent, kind):
    agent.stop()
    writes = consul.writes()
    held = api.fault(rf"GET \S*/{kind}\?", hold=True)
    agent.start()
    wait_for(lambda: held.hits, "the list to be asked for")
    await_resync(consul)
    assert not agent.status()["synced"]
    held.clear()
    agent.cli("wait")
    assert consul.writes() == writes


def test_an_api_error_is_not_an_absent_pod(ns, consul, api, agent):
    agent.allow(KUBERNETES, "web-[01]")
    agent.stop()
    writes = consul.writes()
    faults = [api.fault(r"GET \S*/pods\?", times=1, **effect) for effect in (
        {"status": 500}, {"status": 429, "headers": {"Retry-After": "1"}}, {"cut": 150})]
    agent.start()
    agent.wait_synced()
    assert [fault.hits for fault in faults] == [1, 1, 1]

    # A stale cache leaves out live pods, and the reads that would confirm that all fail.
    agent.stop()
    api.fault(r"GET \S*/pods\?(?!.*watch)", status=200, times=1, body=(
        b'{"kind": "PodList", "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, '
        b'"items": []}'))
    api.fault(r"GET \S*/pods\?.*watch", hold=True)
    reads = [api.fault("GET .*/pods/web-0", status=500),
             api.fault("GET .*/pods/web-1", status=404, body=b"<html>no such route</html>")]
    agent.start()
    wait_for(lambda: all(fault.hits >= 2 for fault in reads), "each read to be tried again")
    api.clear()
    agent.wait_synced()
    await_resync(consul)
    assert consul.writes() == writes


def test_consul_is_killed_and_comes_back_empty(lab, pods, ns, node, consul):
    # With no resync to fall back on, only noticing the restart can refill it.
    agent = lab.agent({"consul.resync": "1h"}, node=node, consul=consul, allow=[CONSUL])
    wait_equal(consul.health, BOTH)
    agent.cli("wait")
    services = consul.services()
    consul.kill()
    consul.start()
    wait_equal(consul.services, services)
    wait_equal(consul.health, BOTH)

    consul.kill()
    wait_for(lambda: not agent.status()["healthy"], "the agent to notice")
    assert "consul" in agent.cli("status", expect=1).stdout
    ns.delete("Pod", "web-0")
    ns.set_ready("web-1", False)
    consul.start()
    wait_equal(consul.health, {"web-1-web": "critical"})
    agent.wait_synced()


def test_consul_is_killed_and_remembers(lab, pods, ns, node):
    consul = lab.consul(join=lab.consul())
    agent = lab.agent(node=node, consul=consul, allow=[CONSUL])
    wait_equal(consul.health, BOTH)
    agent.cli("wait")
    consul.kill()
    ns.delete("Pod", "web-0")
    consul.start()
    wait_equal(consul.health, {"web-1-web": "passing"})
    assert removals(consul) == ["web-0-web-sidecar-proxy", "web-0-web"]


def test_failed_consul_writes_are_made_good(lab, ns, node, consul):
    proxy = lab.http_proxy(consul)
    lab.agent({"consul.address": proxy.url}, node=node, consul=consul, allow=[CONSUL, "web-0"])
    faults = [proxy.fault("PUT .*/register", status=500, times=1),
              proxy.fault("PUT .*/check/update", status=429, times=1),
              proxy.fault("PUT .*/deregister", status=500, times=1)]
    ns.service("web")
    ns.pod("web-0", node, mesh=True)
    wait_equal(lambda: consul.ttl_checks()["web-0-web"]["Output"],
               "Kubernetes health checks passing")
    ns.delete("Pod", "web-0")
    wait_equal(consul.services, {})
    assert [fault.hits for fault in faults] == [1, 1, 1]


def test_an_abandoned_write_does_not_arrive_later(ns, consul, agent):
    def unacknowledged():
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
        return any(int(row[2][-4:], 16) == consul.port and int(row[4][:8], 16) > 1 for row in rows)

    agent.settings["consul.resync"] = "1h"
    agent.restart()
    agent.cli("wait")
    with dropping_packets(consul.port):
        ns.set_ready("web-0", False)
        wait_for(unacknowledged, "the write to be sent")
        agent.kill()
        ns.set_ready("web-0")
    wait_for(lambda: not unacknowledged(), "the kernel to deliver the write, or to drop it")
    assert [call for call in consul.writes() if "/check/update/" in call][2:] == []
    assert consul.health() == BOTH


def test_the_api_server_is_killed_and_forgets_its_history(lab, cluster, pods, ns, node, consul):
    link = lab.tcp_proxy(cluster)
    direct = lab.agent(node=node, consul=consul, allow=[KUBERNETES, CONSUL])
    cut_off = lab.agent(node=node, api=link, allow=[KUBERNETES])
    agents = (direct, cut_off)
    for agent in agents:
        wait_equal(agent.consul.health, BOTH)
    assert link.connections == 1, "the watches share one HTTP/2 connection"

    link.refuse()
    ns.pod("web-2", node, mesh=True)
    ns.delete("Pod", "web-0")
    now = {"web-1-web": "passing", "web-2-web": "passing"}
    wait_equal(consul.health, now)
    cluster.apiserver.kill()
    cluster.compact()
    wait_for(lambda: not direct.status()["healthy"], "the agent to notice")

    # The last known state stays in force, even for a Consul that needs refilling.
    consul.kill()
    consul.start()
    wait_equal(consul.health, now)
    assert cut_off.consul.health() == BOTH

    def pod_lists():
        return sum((each.verb, each.resource) == ("list", "pods") for each in cut_off.requests())

    lists = pod_lists()
    cluster.apiserver.start()
    link.restore()
    ns.set_ready("web-1", False)
    for agent in agents:
        wait_equal(agent.consul.health, {**now, "web-1-web": "critical"}, timeout=60)
        agent.wait_synced()
        assert removals(agent.consul) == ["web-0-web-sidecar-proxy", "web-0-web"]
    assert pod_lists() > lists, "a 410 makes it list again"


def test_a_broken_watch_resumes_without_a_list(ns, consul, api, agent):
    def pod_lists():
        return [line for line, _ in api.requests if "/pods?" in line and "watch=" not in line]

    agent.allow(KUBERNETES)
    lists = pod_lists()
    cut = api.fault(r"/pods\?.*watch=", cut=200, times=1)
    api.refuse()
    ns.set_ready("web-0", False)
    api.restore()
    wait_equal(consul.health, {**BOTH, "web-0-web": "critical"})
    assert (cut.hits, pod_lists()) == (1, lists)

    api.fault(r"/pods\?.*watch=", status=410, times=1)
    api.disconnect()
    ns.set_ready("web-0")
    wait_equal(consul.health, BOTH)
    assert len(pod_lists()) == len(lists) + 1 and removals(consul) == []


def test_a_pod_past_the_size_limits_is_unknown_not_absent(ns, node, consul, agent):
    agent.allow("web-0")
    ns.patch("Pod", "web-0", {"spec": {"tolerations": [
        {"key": f"k{index}", "operator": "Exists"} for index in range(31000)]}})
    for restart in (False, True):  # It arrives as an event, and then in a list.
        if restart:
            agent.restart()
        wait_equal(lambda: [each["object"] for each in agent.problems()], [f"Pod/{ns}/web-0"])
        ns.set_ready("web-1", restart)
        wait_equal(consul.health, {**BOTH, "web-1-web": "passing" if restart else "critical"})
        await_resync(consul)
        assert removals(consul) == []
    assert sum((each.verb, each.resource) == ("list", "pods") for each in agent.requests()) == 2

    ns.delete("Pod", "web-0")
    wait_equal(consul.health, {"web-1-web": "passing"})
    wait_equal(agent.problems, [])


def test_watches_that_only_ever_get_429_are_not_healthy(api, agent):
    agent.allow("is failing")
    api.fault("pods.*watch=true", status=429)
    api.disconnect()
    wait_for(lambda: "cannot watch pods: 429" in agent.component("kubernetes")["detail"])
    assert not agent.status()["healthy"]


def test_retry_after_outlasts_a_failing_watch_of_services(lab, ns, node, consul, api, pods):
    proxy = lab.http_proxy(consul)
    agent = lab.agent({"consul.address": proxy.url}, node=node, consul=consul, api=api,
                      allow=["is failing", "429"])
    agent.cli("wait")
    refused = proxy.fault("check/update/.*web-0", status=429, headers={"Retry-After": "200"})
    ns.set_ready("web-0", False)
    wait_for(lambda: "429" in agent.component("services")["detail"])

    away = api.fault("/services", status=500)
    api.disconnect()
    wait_for(lambda: "cannot see Kubernetes" in agent.component("services")["detail"])
    tries = refused.hits
    away.clear()
    wait_for(lambda: "429" in agent.component("services")["detail"], timeout=60)
    ns.set_ready("web-1", False)
    wait_equal(lambda: consul.health()["web-1-web"], "critical")
    assert refused.hits == tries == 1
