"""One agent's side of NodeProfiles, when it restarts or the API server does not oblige."""

import pytest

from lab import HttpError, wait_equal, wait_for
from profiles import (ALL_RULES, PROFILES_RULES, READ, SERVICES_RULES, TAGS, Fleet, rule, setting,
                      wait_tags)


@pytest.fixture
def fleet(lab):
    return Fleet(lab)


def tagged(consul):
    return {name: "edge" in (each["Tags"] or []) for name, each in consul.services().items()
            if not name.endswith("-proxy")}


def test_a_restart_changes_no_registration(lab, ns, cluster, consul, fleet):
    api = lab.http_proxy(cluster)
    agent = fleet.agent("edge", consul=consul, api=api)
    ns.service("web")
    ns.pod("web-0", agent.node, mesh=True)
    fleet.profile("p", "pool=edge", "edge").wait("Applied", 1, 1)
    wait_equal(lambda: tagged(consul), {"web-0-web": True})
    agent.cli("wait")
    agent.stop()
    before = consul.writes(), agent.writes()

    # The summaries arrive last, after the agent has seen both its pods and Consul.
    held = api.fault("nodesummaries", hold=True)
    reads = len(consul.requests())
    api.requests.clear()
    agent.start()
    wait_for(lambda: any(f"{ns}/services" in line and "watch" in line for line, _ in api.requests))
    wait_for(lambda: len(consul.requests()) > reads)
    assert held.hits and not agent.status()["synced"]
    api.clear()
    agent.cli("wait")
    assert setting(agent) == ("edge", "profile p")
    assert (consul.writes(), agent.writes()) == before


def test_an_outage_at_start_up_is_no_reason_to_go_without_the_profiles(lab, ns, cluster, consul,
                                                                       fleet):
    api = lab.http_proxy(cluster)
    agent = fleet.agent("edge", consul=consul, api=api, allow=["is failing"])
    fleet.profile("p", "*", "", settings={"sync.deny_namespaces": str(ns)}).wait("Applied", 1, 1)
    agent.stop()
    ns.service("web")
    ns.pod("web-0", agent.node, mesh=True)

    # All fails at first, and then the summaries are the last to arrive.
    api.fault("nodesummaries", status=503, times=1)
    held = api.fault("nodesummaries", hold=True)
    outage = api.fault("", status=503)
    agent.start()
    wait_for(lambda: held.hits)
    outage.times = 0
    wait_equal(lambda: agent.component("services")["detail"], "waiting for this node's profiles")
    api.clear()
    agent.wait_synced()
    assert consul.services() == {}


def test_unreadable_summaries_rewrite_nothing(lab, ns, consul, fleet):
    agent = fleet.agent("edge", consul=consul, allow=["cannot list nodesummaries"])
    ns.service("web")
    for name in ("web-0", "web-1"):
        ns.pod(name, agent.node, mesh=True)
    fleet.profile("p", "pool=edge", "edge")
    wait_equal(lambda: tagged(consul), {"web-0-web": True, "web-1-web": True})

    agent.stop()
    lab.grant(agent.account, SERVICES_RULES)
    ns.set_ready("web-0", False)
    ns.delete("Pod", "web-1")
    ns.pod("web-2", agent.node, mesh=True)
    agent.start()
    wait_equal(consul.health, {"web-0-web": "critical", "web-2-web": "passing"})
    assert tagged(consul) == {"web-0-web": True, "web-2-web": False}
    component = agent.component("profiles")
    assert component["state"] == "failing" and "forbidden" in component["detail"]

    lab.grant(agent.account, ALL_RULES)
    wait_equal(lambda: tagged(consul), {"web-0-web": True, "web-2-web": True})
    agent.wait_synced()


def test_each_agent_checks_its_summaries_again(lab, kube, fleet):
    """With no Redis nobody plans, so the test can write what no planner would."""
    agent = lab.agent({"profiles.enabled": True}, consul=fleet.consul, allow=["InvalidSettings"])
    assert "redis.url" in agent.component("profiles")["detail"]
    address = setting(agent, "consul.address")
    kube.create({"kind": "NodeSummary", "metadata": {"name": "s"}, "spec": {
        "nodeName": agent.node, "profile": "p", "applied": {"settings": {TAGS: "good"}}}})
    wait_for(lambda: kube.get("NodeSummary", "s")["status"]["applied"])

    kube.patch("NodeSummary", "s", {"spec": {"applied": {"settings": {
        TAGS: "bad", "consul.address": "localhost:1"}}}})
    wait_equal(lambda: kube.get("NodeSummary", "s")["status"]["observedGeneration"], 2)
    status = kube.get("NodeSummary", "s")["status"]
    assert not status["applied"] and "consul.address is not a live key" in status["message"]
    assert setting(agent) == ("good", "profile p")

    agent.restart()
    agent.wait_synced()
    assert (setting(agent)[0], setting(agent, "consul.address")) == ("good", address)
    assert [each["object"] for each in agent.problems()] == ["NodeSummary/s"]


def test_a_server_that_cannot_select_by_node(kube, fleet):
    name = "nodesummaries.meshlet.io"
    versions = kube.get("CustomResourceDefinition", name)["spec"]["versions"]
    older = [{**each, "selectableFields": [{"jsonPath": ".spec.profile"}]} for each in versions]

    def selects():
        try:
            return kube.list("NodeSummary", fieldSelector="spec.nodeName=x") == []
        except HttpError:
            return False

    kube.patch("CustomResourceDefinition", name, {"spec": {"versions": older}})
    try:
        wait_equal(selects, False)
        agents = [fleet.agent("edge"), fleet.agent("core")]
        agents[1].wait_log("filtered here")
        fleet.profile("edge", "pool=edge", "edge").wait("Applied", 1, 1)
        fleet.profile("core", "pool=core", "core").wait("Applied", 1, 1)
        wait_tags(agents, "edge", "core")
    finally:
        kube.patch("CustomResourceDefinition", name, {"spec": {"versions": versions}})
        wait_equal(selects, True)


def test_a_planner_that_may_not_see_nodes_stands_back(lab, fleet):
    blind = fleet.agent("edge", account=lab.account([*SERVICES_RULES, *PROFILES_RULES]),
                        synced=False)
    blind.wait_log("cannot list nodes")
    agents = [blind, fleet.agent("edge")]
    fleet.profile("p", "*", "v1")
    wait_tags(agents, "v1", "v1")


def test_the_job_starts_when_its_crds_appear(lab, cluster, fleet):
    cluster.remove_crds("meshlet")
    agent = fleet.agent("edge")
    assert agent.component("profiles")["state"] == "idle"
    assert agent.get("/v1/leases") == []
    lab.crds("meshlet")
    fleet.profile("p", "*", "v1")
    wait_tags([agent], "v1")


def test_a_refused_write_is_shown_and_tried_again(lab, cluster, fleet):
    api = lab.http_proxy(cluster)
    agent = fleet.agent("edge", api=api, allow=["cannot write NodeSummary"])
    api.fault("POST .*/nodesummaries", status=403)
    profile = fleet.profile("p", "*", "v1")
    wait_for(lambda: "cannot write NodeSummary p-" in agent.component("profiles")["detail"])
    profile.wait("Progressing", 1, 0)
    assert not agent.status()["healthy"]
    api.clear()
    profile.wait("Applied", 1, 1)
    agent.wait_synced()


def test_a_planner_that_loses_kubernetes_hands_over_and_keeps_its_settings(lab, cluster, fleet):
    api = lab.tcp_proxy(cluster)
    agents = cut_off, _ = (fleet.agent("edge", api=api, allow=["kubernetes is failing"]),
                           fleet.agent("edge"))
    profile = fleet.profile("p", "*", "v1")
    profile.wait("Applied", 2, 2)
    api.refuse()
    profile.edit("v2")
    profile.wait("Progressing", 2, 1)
    assert setting(cut_off) == ("v1", "profile p")
    api.restore()
    wait_tags(agents, "v2", "v2")
    profile.wait("Applied", 2, 2)


@pytest.mark.parametrize("lost", ["nodesummaries", "/apis"])
def test_a_bare_404_drops_no_setting(lab, cluster, fleet, lost):
    api = lab.http_proxy(cluster)
    agent = fleet.agent("edge", api=api, allow=["is failing"])
    profile = fleet.profile("p", "*", "v1")
    profile.wait("Applied", 1, 1)

    api.fault(lost, status=404, body=b"404 page not found")
    api.disconnect()
    wait_for(lambda: "404" in agent.component("profiles")["detail"], "the 404 to be reported")
    assert setting(agent) == ("v1", "profile p")
    api.clear()
    profile.edit("v2")
    wait_tags([agent], "v2")


def test_a_planner_that_may_no_longer_write_hands_over(lab, fleet):
    first = fleet.agent("edge", allow=["profiles is failing"])
    second = fleet.agent("edge")
    lab.grant(first.account, [*SERVICES_RULES, rule("", "nodes", READ),
                              rule("meshlet.io", "*", READ)])
    fleet.profile("p", "*", "v1")
    wait_tags([first, second], "v1", "v1")
    assert [each["holder"] for each in second.get("/v1/leases")] == [second.node]
